"""The routes from a user to their peers, which `SOCCFPlus` mixes."""

import numpy as np
from scipy import sparse

from recnb.compiled.products import Layout, layout
from recnb.data.dataset import Dataset
from recnb.features.similarity import row_scaled
from recnb.machine import kernel

ROUTES = ["anybody", "co-raters", "close co-raters", "friends", "friends' friends"]
MOST_ONWARD = 300  # users that one item or one friend leads to, which bounds the work for a user


class Peers:
    """The steps between the users and items of one training part."""

    def __init__(self, train: Dataset, links: sparse.csr_array, seed: int) -> None:
        is_active = train.user_counts > 0
        order = np.random.default_rng(seed).permutation(np.flatnonzero(is_active))
        self._rated = train.binary.astype(float)
        self._raters = row_scaled(_first_users(self._rated.T, order))
        self._rarities = self._raters.sqrt()
        self._links = links.astype(float)
        self._friends = sparse.csr_array(self._links * is_active)
        self._their_friends = row_scaled(_first_users(self._links, order))
        items = row_scaled(self._rated)
        self._items = layout(items)
        self.anybody = (items.sum(axis=0) / is_active.sum()).astype(np.float32)

    def of(self, rows: np.ndarray) -> list[sparse.csr_array]:
        """For each route but "anybody", the chance that it leads each of `rows` to each user."""
        rated = self._rated[rows]
        co_raters, overlaps = rated @ self._raters, rated @ self._rarities
        overlaps.data **= 3
        routes = co_raters, overlaps, self._friends[rows], self._links[rows] @ self._their_friends
        for route in routes:
            _share_among_others(route.indptr, route.indices, route.data, rows)
        return list(routes)

    def add_items(self, peers: sparse.csr_array, out: np.ndarray) -> None:
        """Add to `out` the chance of each item, if one of a peer's items is picked at random."""
        _add_product(layout(peers), self._items, out)


def _first_users(matrix: sparse.sparray, order: np.ndarray) -> sparse.csr_array:
    """A matrix whose columns are users, with each row cut to its first MOST_ONWARD in `order`."""
    ranked = sparse.csr_array(matrix)[:, order].sorted_indices().tocoo()
    kept = np.arange(ranked.nnz) - np.searchsorted(ranked.row, ranked.row) < MOST_ONWARD
    places = ranked.row[kept], order[ranked.col[kept]].astype(ranked.row.dtype)
    return sparse.csr_array((ranked.data[kept], places), matrix.shape)


@kernel()
def _share_among_others(
    starts: np.ndarray, peers: np.ndarray, weights: np.ndarray, users: np.ndarray
) -> None:
    """Give each user no weight as their own peer, and scale the others' to a sum of 1."""
    for row, user in enumerate(users):
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            if peers[k] == user:
                weights[k] = 0
            total += weights[k]
        if total > 0:
            for k in range(starts[row], starts[row + 1]):
                weights[k] /= total


@kernel()
def _add_product(left: Layout, right: Layout, out: np.ndarray) -> None:
    """out += left @ right. SciPy would build a sparse result first, which takes far longer."""
    (starts, middles, weights), (ends, columns, values) = left, right
    for row in range(len(out)):
        for k in range(starts[row], starts[row + 1]):
            middle, weight = middles[k], weights[k]
            for place in range(ends[middle], ends[middle + 1]):
                out[row, columns[place]] += weight * values[place]
