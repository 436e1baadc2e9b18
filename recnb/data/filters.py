"""The filters that come before a split: a lowest rating, and the k-core."""

from __future__ import annotations

from dataclasses import replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from recnb.errors import InputError
from recnb.machine import kernel

if TYPE_CHECKING:
    from recnb.data.dataset import Dataset


def filtered(data: Dataset, min_rating: float | None, core: int | None) -> Dataset:
    """What `Dataset.filtered` returns."""
    _check(data, min_rating, core)
    if min_rating is None and core is None:
        return data
    is_kept = np.ones(len(data), dtype=bool)
    steps = []
    if min_rating is not None:
        is_kept = data.values >= min_rating
        steps.append(f"min_rating={min_rating:g}")
        _require_ratings(data, is_kept, steps, f"the highest rating is {data.scale[1]:g}")
    if core is not None:
        is_kept = _in_core(data, is_kept, core)
        steps.append(f"core={core}")
        if data.given_test is not None:
            steps[-1] += " (counted in the training file)"
        _require_ratings(data, is_kept, steps, "too few users and items have that many ratings")

    kept = data.subset(is_kept)
    if kept.has_dislikes and kept.values.min() > 0:
        kept = kept.liked
    users, items = kept.user_counts > 0, kept.item_counts > 0
    if core is None:  # those whom only a side file names have lost nothing
        users |= data.user_counts == 0
        items |= data.item_counts == 0
    kept = _renumbered(kept, users, items)
    note = f"filters: {' and '.join(steps)} left {_counts(kept)}, of {_counts(data)}."
    folds = data.predefined_folds if is_kept.all() else 0  # they are places in the whole file
    return replace(kept, notes=(*data.notes, note), predefined_folds=folds)


def _check(data: Dataset, min_rating: Any, core: Any) -> None:
    if min_rating is not None:
        if not isinstance(min_rating, Real) or np.isnan(float(min_rating)):
            raise InputError(f"min_rating must be a number, not {min_rating!r}")
        if data.one_class:
            raise InputError(
                f"min_rating needs rating values, and {data.name} only says who has which item: "
                "leave min_rating out"
            )
    if core is not None and (isinstance(core, bool) or not isinstance(core, Integral) or core < 1):
        raise InputError(f"core must be a whole number of at least 1, not {core!r}")


def _in_core(data: Dataset, is_kept: np.ndarray, core: int) -> np.ndarray:
    """Of the kept ratings, those whose user and item both stay with at least `core` ratings."""
    # A test file must not decide what is trained on, so its ratings are not counted.
    is_counted = is_kept if data.given_test is None else is_kept & ~data.given_test
    # One graph, whose nodes are the users and then the items, with a link each way for a rating.
    users, items, size = data.rows, data.columns + len(data.users), sum(data.shape)
    links = users[is_counted], items[is_counted]
    graph = sparse.csr_array((np.ones(len(links[0]), bool), links), shape=(size, size))
    graph = graph + graph.T
    stays = _peel(graph.indptr, graph.indices, min(int(core), size))
    return is_kept & stays[users] & stays[items]


@kernel()
def _peel(starts: np.ndarray, neighbours: np.ndarray, core: int) -> np.ndarray:
    """Which nodes stay, when those with fewer than `core` links are removed one by one."""
    degrees = starts[1:] - starts[:-1]
    leaving = [node for node in range(len(degrees)) if degrees[node] < core]
    while leaving:
        node = leaving.pop()
        for other in neighbours[starts[node] : starts[node + 1]]:
            degrees[other] -= 1
            if degrees[other] == core - 1:  # it has just fallen short
                leaving.append(other)
    return degrees >= core


def _require_ratings(data: Dataset, is_kept: np.ndarray, steps: list[str], reason: str) -> None:
    """Refuse a result with no rating, or with none in one of the user's two files."""
    filters, remedy = " and ".join(steps), "Lower that filter, or leave it out"
    if not is_kept.any():
        raise InputError(f"{filters} left none of {_counts(data)}: {reason}. {remedy}")
    if data.given_test is not None:
        for name, is_in_file in {"training": ~data.given_test, "test": data.given_test}.items():
            if not is_kept[is_in_file].any():
                raise InputError(
                    f"{filters} left none of the {name} file's {is_in_file.sum():,} ratings. "
                    f"{remedy}"
                )


def _counts(data: Dataset) -> str:
    return f"{len(data):,} ratings by {len(data.users):,} users on {len(data.items):,} items"


def _renumbered(data: Dataset, users: np.ndarray, items: np.ndarray) -> Dataset:
    """The data with only the users and items that these masks mark, in the same order."""
    new_row = np.cumsum(users, dtype=np.int32) - 1
    new_column = np.cumsum(items, dtype=np.int32) - 1
    side: dict[str, Any] = {"decompositions": {}}
    for name, found in data.decompositions.items():
        matrix = found.matrix[items]
        in_use = matrix.sum(axis=0) > 0
        side["decompositions"][name] = found._replace(
            names=found.names[in_use], matrix=matrix[:, in_use]
        )
    if data.tags is not None:
        # A tag with no user has row -1, which reads the entry appended here.
        tags = data.tags[items[data.tags["column"]] & np.append(users, True)[data.tags["row"]]]
        row = np.append(new_row, np.int32(-1))[tags["row"]]
        side["tags"] = tags.assign(row=row, column=new_column[tags["column"]])
    for name in ("summaries", "titles"):
        if (texts := getattr(data, name)) is not None:
            side[name] = texts[items].reset_index(drop=True)
    if data.trust is not None:
        side["trust"] = data.trust[users][:, users]
    return replace(
        data,
        users=data.users[users],
        items=data.items[items],
        rows=new_row[data.rows],
        columns=new_column[data.columns],
        **side,
    )
