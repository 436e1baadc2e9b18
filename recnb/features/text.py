"""From summaries and tags to item vectors and neighbours (Zhang, Cao and Yan 2016, section 2.1).

A study fits hundreds of models on the same text, so the slow steps remember their last results,
by content. What they return is shared: read it, and do not change it.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from recnb.data.dataset import Dataset
from recnb.errors import CannotRun
from recnb.features.similarity import nearest, row_scaled, unit_rows

Content = Literal["both", "tags", "summaries", "random"]

_HAN = re.compile("([\u3400-\u9fff\U00020000-\U0003134f]+)")
# First letters of jieba's parts of speech: conjunction, adverb, interjection, locative, prefix,
# suffix, numeral, onomatopoeia, preposition, classifier, pronoun, auxiliary, modal particle.
_FUNCTION_WORDS = frozenset("cdefhkmopqruy")
# Verbs and nouns that any summary may hold, such as "is", "has", "becomes" and "this book".
_CHINESE_STOP_WORDS = (
    "是 有 没有 无 为 说 要 会 能 可 可以 可能 能够 应该 让 使 到 去 来 出 做 成 成为 "
    "作为 进行 具有 这是 就是 还有 开始 时 时候 人 书 本书 该书 全书 作者 内容 简介"
)


class Terms(NamedTuple):
    """Items by terms, as TF-IDF in rows of unit length (equation 8), and each term's text."""

    matrix: sparse.csr_array
    names: np.ndarray


@lru_cache(1)
def _stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return ENGLISH_STOP_WORDS | frozenset(_CHINESE_STOP_WORDS.split())


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def _segments(text: str) -> Iterator[str]:
    for place, run in enumerate(_HAN.split(text)):
        if place % 2:
            import rjieba

            yield from (word for word, part in rjieba.tag(run) if part[:1] not in _FUNCTION_WORDS)
        else:
            # Not \w, which would cut words at the vowel signs of scripts such as Devanagari.
            gaps = {
                ord(sign): " " for sign in set(run) if unicodedata.category(sign)[0] not in "LM"
            }
            yield from (word for word in run.translate(gaps).split() if len(word) > 1)


def words(text: str) -> list[str]:
    """The content words: Chinese is segmented by jieba, and other scripts end at a non-letter."""
    stop_words = _stop_words()
    return [word for word in _segments(_folded(text)) if word not in stop_words]


@dataclass(frozen=True)
class _Keyed:
    """A sparse matrix that a cache can look up by its content."""

    digest: bytes
    matrix: sparse.csr_array = field(compare=False)


def _keyed(matrix: sparse.csr_array) -> _Keyed:
    digest = hashlib.sha256(repr(matrix.shape).encode())
    for part in (matrix.indptr, matrix.indices, matrix.data):
        digest.update(part.tobytes())
    return _Keyed(digest.digest(), matrix)


def _weighted(columns: np.ndarray, terms: pd.Series, counts: np.ndarray, items: int) -> Terms:
    codes, spellings = pd.factorize(terms)
    return _tf_idf(
        _keyed(sparse.csr_array((counts, (columns, codes)), shape=(items, len(spellings)))),
        tuple(spellings.tolist()),
    )


@lru_cache(8)
def _tf_idf(counts: _Keyed, spellings: tuple[str, ...]) -> Terms:
    from sklearn.feature_extraction.text import TfidfTransformer

    if not spellings:
        return Terms(counts.matrix, np.array([], dtype=object))
    folded = np.array([_folded(spelling) for spelling in spellings], dtype=object)
    codes, names = pd.factorize(folded, sort=True)
    merged = counts.matrix @ sparse.eye_array(len(names), format="csr")[codes]
    return Terms(sparse.csr_array(TfidfTransformer().fit_transform(merged.sorted_indices())), names)


def tag_terms(data: Dataset) -> Terms:
    """Each tag is one term, whatever its letter case, and occurs as often as it was given."""
    tags = data.require("tags", "Comparing items by their tags")
    counts = tags["count"].to_numpy(float)
    return _weighted(tags["column"].to_numpy(), tags["tag"], counts, len(data.items))


def summary_terms(data: Dataset) -> Terms:
    summaries = data.require("summaries", "Comparing items by their summaries")
    return _summary_terms(tuple(summaries.tolist()))


@lru_cache(2)
def _summary_terms(summaries: tuple[str, ...]) -> Terms:
    found = pd.Series([words(summary) for summary in summaries]).explode().dropna()
    return _weighted(found.index.to_numpy(), found, np.ones(len(found)), len(summaries))


def item_neighbours(
    data: Dataset, content: Content = "both", count: int = 25, tag_share: float = 0.5, seed: int = 0
) -> sparse.csr_array:
    """S: each item's `count` highest cosines (equation 9), scaled to sum to 1.

    "both" joins whichever of the two the data has, with `tag_share` of the squared length for the
    tags. A cosine of 0 makes no neighbour. "random" is a control that reads no content.
    """
    if content == "random":
        return _random_neighbours(len(data.items), count, seed)
    if content == "both" and data.tags is None and data.summaries is None:
        raise CannotRun("Item neighbours need a tags.* or summaries.* file, and this data has none")
    parts = []
    if content == "tags" or (content == "both" and data.tags is not None):
        parts.append(_keyed(tag_terms(data).matrix))
    if content == "summaries" or (content == "both" and data.summaries is not None):
        parts.append(_keyed(summary_terms(data).matrix))
    shares = (tag_share, 1 - tag_share) if len(parts) == 2 else (1.0,)
    return _nearest(tuple(zip(parts, shares, strict=True)), count, seed)


@lru_cache(16)
def _nearest(parts: tuple[tuple[_Keyed, float], ...], count: int, seed: int) -> sparse.csr_array:
    joined = sparse.hstack([part.matrix * share**0.5 for part, share in parts], format="csr")
    vectors = unit_rows(joined)
    return row_scaled(nearest(vectors, vectors.T.tocsr(), count, seed))


@lru_cache(2)
def _random_neighbours(items: int, count: int, seed: int) -> sparse.csr_array:
    random, count = np.random.default_rng(seed), min(count, items - 1)
    rows = np.repeat(np.arange(items), count)
    gaps = np.concatenate([random.choice(items - 1, count, replace=False) for _ in range(items)])
    links = np.ones(len(rows)), (rows, (rows + 1 + gaps) % items)
    return row_scaled(sparse.csr_array(links, shape=(items, items)))
