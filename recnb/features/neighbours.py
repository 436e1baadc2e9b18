"""Each item's neighbours by content: the matrix S of Zhang, Cao and Yan (2016, section 2.1)."""

from collections.abc import Callable
from functools import lru_cache
from typing import Literal, get_args

import numpy as np
import pandas as pd
from scipy import sparse

from recnb.data.dataset import Dataset
from recnb.errors import InputError, suggestion
from recnb.features.keyed import Keyed, keyed
from recnb.features.similarity import nearest, row_scaled, unit_rows
from recnb.features.text import shared_summary_terms, shared_tag_terms
from recnb.machine import rows_per_block

Content = Literal["both", "tags", "summaries", "random"]
Weights = Literal["scaled", "cosines"]


def item_neighbours(
    data: Dataset,
    content: Content = "both",
    count: int = 25,
    tag_share: float = 0.5,
    seed: int = 0,
    weights: Weights = "scaled",
) -> sparse.csr_array:
    """S, items by items: row j has the weights of the items most like j by cosine (equation 9).

    A cosine of 0 makes no neighbour, and equal cosines are chosen by a fixed lot.

    Args:
        data: The training data.
        content: Compare the TF-IDF of the "tags" or of the "summaries". "both" joins whichever of
            the two the data has. "random" is a control that reads no content.
        count: How many neighbours an item has at most.
        tag_share: With "both", the tags' share of the joined vector's squared length.
        seed: Of the random neighbours.
        weights: "scaled" makes each row sum to 1, and "cosines" leaves them as they are. Random
            neighbours have no cosines, and are always scaled.
    """
    _check_choice("content", content, Content)
    _check_choice("weights", weights, Weights)
    _check_count(count)
    if not 0 <= tag_share <= 1:
        raise InputError(f"tag_share must be from 0 to 1, not {tag_share}")
    if content == "random":
        return _random_neighbours(len(data.items), count, seed).copy()

    if content != "both":
        data.require(content, f"Comparing items by their {content}")
    elif data.summaries is None:
        data.require("tags", "Without summaries, comparing items by their content")
    tags = summaries = None
    if content != "summaries" and data.tags is not None:
        tags = keyed(data.tags)
    if content != "tags" and data.summaries is not None:
        summaries = keyed(data.summaries)
    cosines = _highest_cosines(tags, summaries, len(data.items), count, tag_share)
    return row_scaled(cosines) if weights == "scaled" else cosines.copy()


@lru_cache(64)  # ten folds and their validation splits, by three kinds of content
def _highest_cosines(
    tags: Keyed | None, summaries: Keyed | None, items: int, count: int, tag_share: float
) -> sparse.csr_array:
    parts = []
    if tags is not None:
        parts.append(shared_tag_terms(tags, items).matrix)
    if summaries is not None:
        parts.append(shared_summary_terms(summaries).matrix)
    if len(parts) == 2:
        parts = [parts[0] * tag_share**0.5, parts[1] * (1 - tag_share) ** 0.5]
    vectors = unit_rows(sparse.hstack(parts, format="csr"))
    return nearest(vectors, vectors.T.tocsr(), count)


@lru_cache(16)
def _random_neighbours(items: int, count: int, seed: int) -> sparse.csr_array:
    random, count = np.random.default_rng(seed), min(count, items - 1)
    rows = np.repeat(np.arange(items), count)
    gaps = np.concatenate([random.choice(items - 1, count, replace=False) for _ in range(items)])
    links = np.ones(len(rows)), (rows, (rows + 1 + gaps) % items)
    return row_scaled(sparse.csr_array(links, shape=(items, items)))


def from_embeddings(
    embeddings: pd.DataFrame, count: int = 25, weights: Weights = "scaled"
) -> Callable[[Dataset], sparse.csr_array]:
    """A function for ICPMF's `similarity`, which finds neighbours by your own vectors of items.

    Args:
        embeddings: One row of numbers for each item, with the item's id as its index. An item that
            has no row gets no neighbours, and rows of items that the data lacks are left out.
        count: How many neighbours an item has at most. Only a positive cosine makes one.
        weights: "scaled" makes each row sum to 1, and "cosines" leaves them as they are.
    """
    _check_choice("weights", weights, Weights)
    _check_count(count)
    if not isinstance(embeddings, pd.DataFrame) or embeddings.empty:
        raise InputError("embeddings must be a DataFrame with a row for each item, indexed by id")
    if not all(map(pd.api.types.is_numeric_dtype, embeddings.dtypes)):
        raise InputError("embeddings must hold only numbers: make the ids its index, by set_index")
    table = embeddings.astype(float).rename(index=str)
    if not np.isfinite(table.to_numpy()).all():
        raise InputError("embeddings holds NaN or an infinite value: drop those items' rows")
    if table.index.has_duplicates:
        twice = table.index[table.index.duplicated()][0]
        raise InputError(f"embeddings has two rows for the item {twice!r}: keep one")

    def embedding_neighbours(train: Dataset) -> sparse.csr_array:
        if not table.index.isin(train.items).any():
            raise InputError(
                f"No row of embeddings has an id of this data, such as {train.items[0]!r}: "
                "make the ids its index, by set_index"
            )
        vectors = table.reindex(train.items, fill_value=0.0).to_numpy()
        cosines = _highest_dense_cosines(keyed(vectors), count)
        return row_scaled(cosines) if weights == "scaled" else cosines.copy()

    return embedding_neighbours


@lru_cache(4)
def _highest_dense_cosines(vectors: Keyed, count: int) -> sparse.csr_array:
    items = len(vectors.value)
    count = min(count, items)
    # In a shuffled order, so that an item's place in the file wins it no tie.
    order = np.random.default_rng(0).permutation(items)
    units, blocks = _dense_unit_rows(vectors.value)[order], []
    size = rows_per_block(items)
    for start in range(0, items, size):
        cosines = (units[start : start + size] @ units.T).round(10)  # noise decides nothing
        np.fill_diagonal(cosines[:, start:], 0)
        columns = np.argpartition(cosines, -count)[:, -count:].ravel()
        rows = np.repeat(np.arange(len(cosines)), count)
        entries = np.maximum(cosines[rows, columns], 0), (rows, order[columns])
        blocks.append(sparse.csr_array(entries, cosines.shape))
    found = sparse.vstack(blocks, format="csr")[np.argsort(order)]
    found.eliminate_zeros()
    return found


def cosines_with(vectors: np.ndarray, row: int) -> np.ndarray:
    """The cosine of each row of a dense matrix with this one; 0 for a row of zeros."""
    units = _dense_unit_rows(vectors)
    return units @ units[row]


def _dense_unit_rows(vectors: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths == 0, 1, lengths)


def _check_choice(name: str, value: str, choices: object) -> None:
    if value not in get_args(choices):
        raise InputError(f"{name} cannot be {value!r}. {suggestion(str(value), get_args(choices))}")


def _check_count(count: int) -> None:
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"count must be a whole number from 1 up, not {count!r}")
