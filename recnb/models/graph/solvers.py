"""Where a walk converges, by direct solves. The thesis's own way is `models.power_method`."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from recnb.compiled.sparse_products import add_sparse_product, dense_times_sparse
from recnb.data.dataset import Dataset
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

    def __init__(self, transition: Transition, aside: np.ndarray, scale: float) -> None:
        self._rare, self._common = np.flatnonzero(aside), np.flatnonzero(~aside)
        none = sparse.csr_array((transition.size, 0))
        X = sparse.hstack([none, *(X for X, _ in transition.jumps)], format="csr")
        Y = sparse.vstack([none.T, *(Y for _, Y in transition.jumps)], format="csr")
        corner = sparse.csr_array((X.shape[1], X.shape[1]))
        links = sparse.csr_array(transition.links)
        T = sparse.block_array([[scale * links, scale * X], [Y, corner]], format="csr")
        T.sort_indices()  # so that equal matrices give equal bits
        rare, common = self._rare, np.append(self._common, transition.size + np.arange(X.shape[1]))
        from_rare, from_common = T[rare], T[common]
        N = _inverse_by_groups(from_rare[:, rare])
        T_cr, N_T_rc = from_common[:, rare], N @ from_rare[:, common]
        core = from_common[:, common].toarray()
        add_sparse_product(T_cr, N_T_rc, core)
        self._core = DenseSolver(core)
        self._N, self._T_cr, self._N_T_rc = N.tocsc(), T_cr.tocsc(), N_T_rc

    def solve(self, rows: np.ndarray) -> np.ndarray:
        """x for each row w of `rows`, which may be overwritten."""
        rare, count = rows[:, self._rare], len(self._common)
        common = np.zeros((len(rows), self._T_cr.shape[0]))
        common[:, :count] = rows[:, self._common]
        add_sparse_product(sparse.csr_array(rare), self._N_T_rc, common)
        common = self._core.solve(common)
        rows[:, self._common] = common[:, :count]
        rare += dense_times_sparse(common, self._T_cr)
        rows[:, self._rare] = dense_times_sparse(rare, self._N)
        return rows


def is_rare(train: Dataset) -> np.ndarray:
    """The items with at most one rater. Each shares a rater only with that user's other items."""
    return train.item_counts <= 1


def set_aside(transition: Transition, rare: np.ndarray) -> np.ndarray | None:
    """Those of the `rare` items that `SplitSolver` can set aside, or None if that would not pay."""
    if not isinstance(transition.links, sparse.csr_array):
        return None
    groups = csgraph.connected_components(transition.links[rare][:, rare], directed=False)[1]
    aside = rare.copy()
    aside[rare] = np.bincount(groups)[groups] <= _LARGEST_GROUP
    common = np.sum(~aside) + transition.block_count
    return aside if 0 < common < 0.75 * transition.size else None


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
