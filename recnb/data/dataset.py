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

from recnb.errors import CannotRun, InputError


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
    tags: pd.DataFrame | None = None  # column, tag, count, row (-1 where no user is known)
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
        return len(self.users), len(self.items)

    @property
    def ratings(self) -> pd.DataFrame:
        """Columns user, item and rating, in file order."""
        user, item = self.users.take(self.rows), self.items.take(self.columns)
        return pd.DataFrame({"user": user, "item": item, "rating": self.values})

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
        return np.bincount(self.rows, minlength=len(self.users))

    @cached_property
    def item_counts(self) -> np.ndarray:
        return np.bincount(self.columns, minlength=len(self.items))

    @property
    def blocks(self) -> sparse.csr_array | None:
        """Items by blocks, of the first decomposition."""
        return next((found.matrix for found in self.decompositions.values()), None)

    @property
    def scale(self) -> tuple[float, float]:
        """The lowest and highest rating of this part alone, so a test set cannot move it."""
        return float(self.values.min()), float(self.values.max())

    def require(self, side: str, user: str) -> Any:
        """The `blocks`, `tags`, `summaries` or `trust`, or an error that names the missing file."""
        found = getattr(self, side)
        if found is None:
            raise CannotRun(f"{user} needs a {side} file ({side}.*), and this data has none")
        return found

    def user_rows(self, users: Any) -> np.ndarray:
        return _positions(self.users, users, "user")

    def item_columns(self, items: Any) -> np.ndarray:
        return _positions(self.items, items, "item")

    def split(self, is_test: ArrayLike) -> tuple[Self, Self]:
        """Training and test parts. Both keep all users and items; tags follow their rating."""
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
        parts: list[Any] = [self.shape, self.one_class, self.predefined_folds]
        parts += [self.rows, self.columns, self.values, list(self.decompositions)]
        for graph in [*(found.matrix for found in self.decompositions.values()), self.trust]:
            parts += [None] if graph is None else [graph.shape, graph.indptr, graph.indices]
        for table in (self.tags, self.summaries):
            parts.append(None if table is None else pd.util.hash_pandas_object(table).to_numpy())
        digest = hashlib.sha256()
        for part in parts:
            digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
            digest.update(b"|")
        return digest.hexdigest()


def _positions(known: pd.Index, ids: Any, kind: str) -> np.ndarray:
    """Matrix positions of one id or many. Ids are text, so 196 and "196" are the same."""
    many = isinstance(ids, Iterable) and not isinstance(ids, str)
    asked = [str(each) for each in (ids if many else [ids])]
    positions = known.get_indexer(asked)
    if (positions < 0).any():
        raise InputError(f"There is no {kind} {asked[positions.argmin()]!r} in this data")
    return positions
