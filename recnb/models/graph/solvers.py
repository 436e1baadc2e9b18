"""Where a walk converges, by direct solves. The thesis's own way is `models.power_method`."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from recnb.compiled.sparse_products import add_sparse_product
from recnb.models.graph.transition import Transition

_LARGEST_GROUP = 2_000  # of rare items that are linked to each other, and so inverted together


class DenseSolver:
    """Solves x (I - T) = w, by one LU factorisation in the memory of the dense T."""

    def __init__(self, transition: np.ndarray) -> None:
        transition *= -1
        transition[np.diag_indices_from(transition)] += 1
        self._factors, self._pivots = linalg.lu_factor(
            transition.T, overwrite_a=True, check_finite=False
        )

    def solve(self, rows: np.ndarray) -> np.ndarray:
        """x for each row w of `rows`, which may be overwritten."""
        # LAPACK's wrapper shifts the pivots, so threads cannot share them.
        factorised = self._factors, self._pivots.copy()
        return linalg.lu_solve(factorised, rows.T, overwrite_b=True, check_finite=False).T


class SplitSolver:
    """Solves x (I - T) = w for sparse links, with a dense matrix of the common items only.

    Each block becomes a node between its items, which keeps T sparse. The rare items r are linked
    to each other only in small groups, so N = (I - T_rr)^-1 is sparse too. With c for the common
    items and the blocks (a Schur complement),

        x_c (I - T_cc - T_cr N T_rc) = w_c + w_r N T_rc,    x_r = (w_r + x_c T_cr) N.
    """

    def __init__(self, transition: Transition, is_rare: np.ndarray, scale: float) -> None:
        self._rare, self._common = np.flatnonzero(is_rare), np.flatnonzero(~is_rare)
        none = sparse.csr_array((transition.size, 0))
        X = sparse.hstack([none, *(X for X, _ in transition.jumps)], format="csr")
        Y = sparse.vstack([none.T, *(Y for _, Y in transition.jumps)], format="csr")
        corner = sparse.csr_array((X.shape[1], X.shape[1]))
        T = sparse.block_array([[scale * transition.links, scale * X], [Y, corner]], format="csr")
        T.sort_indices()  # so that equal matrices give equal bits
        rare, common = self._rare, np.append(self._common, transition.size + np.arange(X.shape[1]))
        from_rare, from_common = T[rare], T[common]
        self._inverse = _inverse_by_groups(from_rare[:, rare])
        self._to_common, self._to_rare = from_rare[:, common], from_common[:, rare]
        core = from_common[:, common].toarray()
        add_sparse_product(self._to_rare, self._inverse @ self._to_common, core)
        self._core = DenseSolver(core)

    def solve(self, rows: np.ndarray) -> np.ndarray:
        """x for each row w of `rows`, which may be overwritten."""
        rare, count = rows[:, self._rare], len(self._common)
        common = np.zeros((len(rows), self._to_common.shape[1]))
        common[:, :count] = rows[:, self._common]
        add_sparse_product(sparse.csr_array(rare) @ self._inverse, self._to_common, common)
        common = self._core.solve(common)
        rows[:, self._common] = common[:, :count]
        rows[:, self._rare] = (rare + common @ self._to_rare) @ self._inverse
        return rows


def rare_items(transition: Transition, item_counts: np.ndarray) -> np.ndarray | None:
    """The mask of the items that `SplitSolver` can set aside, or None if that would not pay."""
    if not isinstance(transition.links, sparse.csr_array):
        return None
    # An item with one rater shares a rater only with that user's other items.
    is_rare = item_counts <= 1
    among_rare = transition.links[is_rare][:, is_rare]
    groups = csgraph.connected_components(among_rare, directed=False)[1]
    is_rare[is_rare] = np.bincount(groups)[groups] <= _LARGEST_GROUP
    common = np.sum(~is_rare) + transition.block_count
    return is_rare if 0 < common < 0.75 * transition.size else None


def _inverse_by_groups(links: sparse.csr_array) -> sparse.csr_array:
    """(I - links)^-1, one connected group of items at a time."""
    groups = csgraph.connected_components(links, directed=False)[1]
    order = np.argsort(groups, kind="stable")
    grouped = links[order][:, order]
    inverses, start, diagonal = [], 0, grouped.diagonal()
    for size in np.bincount(groups):
        group = slice(start, start + size)
        among = diagonal[group, None] if size == 1 else grouped[group, group].toarray()
        inverses.append(np.linalg.inv(np.eye(size) - among))
        start += size
    back = np.argsort(order)
    return sparse.csr_array(sparse.block_diag(inverses, format="csr"))[back][:, back]
