"""Ratings and their side data, numbered once and shared by every part of a split."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from recnb.data import filters
from recnb.errors import InputError, NotTestable


class Decomposition(NamedTuple):
    """One way to group the items, such as genres: block names, and items by blocks (0 or 1)."""

    names: pd.Index
    matrix: sparse.csr_array


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Rating k is `values[k]`, given by `users[rows[k]]` to `items[columns[k]]`; no pair twice."""

    users: pd.Index
    items: pd.Index
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    one_class: bool = False  # no rating column: every value is 1
    has_dislikes: bool = False  # only 0 and 1, or -1 and 1: the lower is no positive in ranking
    times: np.ndarray | None = None  # one datetime64[ms] per rating, where the file has dates
    times_problem: str | None = None  # why the file's dates could not be read, if they could not
    given_test: np.ndarray | None = None  # True for the ratings of the user's own test file
    decompositions: dict[str, Decomposition] = field(default_factory=dict)
    tags: pd.DataFrame | None = None  # column, tag, count, row (or -1), time (or NaT)
    summaries: pd.Series | None = None  # one text per item, in matrix order; "" for none
    trust: sparse.csr_array | None = None  # 1 where the row's user trusts the column's; no loops
    titles: pd.Series | None = None  # one per item, for display only
    name: str = "data"
    synthetic: bool = False
    predefined_folds: int = 0  # if k, the file's k consecutive parts are its published test sets
    checksums: dict[str, str] = field(default_factory=dict)  # file name to SHA-256
    notes: tuple[str, ...] = ()  # what the reader understood, merged or dropped

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        users, items = self.shape
        return f"<Dataset {self.name}: {len(self):,} ratings, {users:,} users, {items:,} items>"

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of users and of items."""
        return len(self.users), len(self.items)

    @property
    def ratings(self) -> pd.DataFrame:
        """Columns user, item, rating and, where the data has dates, time; in file order."""
        user, item = self.users.take(self.rows), self.items.take(self.columns)
        table = {"user": user, "item": item, "rating": self.values}
        if self.times is not None:
            table["time"] = self.times
        return pd.DataFrame(table)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """Users by items, with sorted indices. A rating of 0 is a stored zero."""
        return sparse.csr_array((self.values, (self.rows, self.columns)), shape=self.shape)

    @cached_property
    def binary(self) -> sparse.csr_array:
        """Users by items: 1 wherever there is a rating, whatever its value."""
        layout = self.matrix.indices, self.matrix.indptr
        return sparse.csr_array((np.ones(len(self)), *layout), shape=self.shape)

    @cached_property
    def user_counts(self) -> np.ndarray:
        """Each user's number of ratings."""
        return np.bincount(self.rows, minlength=len(self.users))

    @cached_property
    def item_counts(self) -> np.ndarray:
        """Each item's number of ratings."""
        return np.bincount(self.columns, minlength=len(self.items))

    @property
    def blocks(self) -> sparse.csr_array | None:
        """Items by blocks, of the first decomposition."""
        return next((found.matrix for found in self.decompositions.values()), None)

    @property
    def scale(self) -> tuple[float, float]:
        """The lowest and highest rating of this part alone, so a test set cannot move it."""
        return float(self.values.min()), float(self.values.max())

    @property
    def liked(self) -> Self:
        """The data without its dislikes, with all its users and items; itself if it has none."""
        return self._without_dislikes if self.has_dislikes else self

    @cached_property
    def _without_dislikes(self) -> Self:
        return replace(self.subset(self.values > 0), has_dislikes=False, one_class=True)

    def require(self, side: str, who: str) -> Any:
        """The data's "blocks", "tags", "summaries", "trust" or "times", as `side` names it.

        If there are none, raises `NotTestable`, with a message that says that `who` needs them.
        """
        if side == "times":
            return self._require_times(who)
        found = getattr(self, side)
        if found is None:
            raise NotTestable(f"{who} needs a {side} file ({side}.*), and this data has none")
        if side == "trust" and not found.nnz:
            raise NotTestable(f"{who} needs trust links, and none is left in this data")
        if side == "blocks" and not found.nnz:
            raise NotTestable(f"{who} needs blocks, and no item of this data is in one")
        return found

    def _require_times(self, who: str) -> np.ndarray:
        if self.times is None:
            reason = self.times_problem or "this data has none: add a `time` column to the ratings"
            raise NotTestable(f"{who} needs the ratings' dates, but {reason}")
        if undated := np.isnat(self.times).sum():
            raise NotTestable(
                f"{who} needs a date for every rating, but {undated:,} of {len(self):,} have none: "
                "date them or remove them"
            )
        return self.times

    def user_rows(self, users: Any) -> np.ndarray:
        """The matrix rows of one user's id or of many. An unknown id is an error."""
        return _positions(self.users, users, "user")

    def item_columns(self, items: Any) -> np.ndarray:
        """The matrix columns of one item's id or of many. An unknown id is an error."""
        return _positions(self.items, items, "item")

    def filtered(self, min_rating: float | None = None, core: int | None = None) -> "Dataset":
        """The data after two filters, in this order; itself if neither is given.

        `min_rating` keeps the ratings of at least that value. `core` keeps the largest part in
        which every user and item has at least that many ratings; where the data has a test file,
        only the training file's are counted. Users and items that lose all their ratings go,
        with their side data. The last of the result's `notes` has the counts before and after.
        """
        return filters.filtered(self, min_rating, core)

    def subset(self, is_kept: np.ndarray) -> Self:
        """The ratings that a Boolean mask marks. All users and items stay; others' tags go."""
        given_test = None if self.given_test is None else self.given_test[is_kept]
        return replace(self.split(~is_kept)[0], given_test=given_test)

    def split(self, is_test: ArrayLike) -> tuple[Self, Self]:
        """Training and test parts, from one Boolean for each rating.

        Both keep all users and items, and a tag goes with its user's rating of its item.
        """
        mask = np.asarray(is_test)
        if mask.dtype != bool or mask.shape != (len(self),):
            raise InputError(
                f"split takes one Boolean for each of the {len(self):,} ratings, "
                f"not {mask.dtype} values of shape {mask.shape}"
            )
        kept = held = None
        if self.tags is not None:
            width = np.int64(len(self.items))
            tagged = self.tags["row"] * width + self.tags["column"]
            is_held = tagged.isin(self.rows[mask] * width + self.columns[mask])
            kept, held = self.tags[~is_held], self.tags[is_held]
        return self._part(~mask, kept), self._part(mask, held)

    def _part(self, mask: np.ndarray, tags: pd.DataFrame | None) -> Self:
        return replace(
            self,
            rows=self.rows[mask],
            columns=self.columns[mask],
            values=self.values[mask],
            times=None if self.times is None else self.times[mask],
            given_test=None,
            tags=tags,
            predefined_folds=0,
        )

    @cached_property
    def fingerprint(self) -> str:
        """A digest of everything that a model or a split can read."""
        parts: list[Any] = [self.shape, self.one_class, self.has_dislikes, self.predefined_folds]
        parts += [self.rows, self.columns, self.values, self.times, self.given_test]
        parts.append(list(self.decompositions))
        for graph in [*(found.matrix for found in self.decompositions.values()), self.trust]:
            parts += [None] if graph is None else [graph.shape, graph.indptr, graph.indices]
        for table in (self.tags, self.summaries):
            parts.append(None if table is None else pd.util.hash_pandas_object(table).to_numpy())
        digest = hashlib.sha256()
        for part in parts:
            digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
            digest.update(b"|")
        return digest.hexdigest()


def is_many(ids: Any) -> bool:
    """Whether `ids` is a list of ids, or the like, and not one id."""
    return isinstance(ids, Iterable) and not isinstance(ids, str)


def _positions(known: pd.Index, ids: Any, kind: str) -> np.ndarray:
    """Matrix positions of one id or many. Ids are text, so 196 and "196" are the same."""
    asked = [str(each) for each in (ids if is_many(ids) else [ids])]
    positions = known.get_indexer(asked)
    if (positions < 0).any():  # the reader stores a spreadsheet's 12.0 as "12"
        whole = known.get_indexer([each.removesuffix(".0") for each in asked])
        positions = np.where(positions < 0, whole, positions)
    if (positions < 0).any():
        raise InputError(f"There is no {kind} {asked[positions.argmin()]!r} in this data")
    return positions
