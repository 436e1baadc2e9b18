"""What the walks share: a random walk on the items that restarts at the user's ratings."""

import numpy as np
from scipy import sparse

from recnb.compiled.sparse_products import add
from recnb.data.dataset import Dataset
from recnb.errors import CannotRun
from recnb.features.item_matrices import most_pairs
from recnb.features.similarity import row_scaled
from recnb.machine import require_memory
from recnb.models.base import Ranker
from recnb.models.graph.fast_links import FastLinks
from recnb.models.graph.solvers import DenseSolver, SplitSolver, is_rare, set_aside
from recnb.models.graph.transition import Factors, Transition

_SPARE_BITS = 14  # of a score's 52; they hold only rounding noise
_DENSE_SHARE = 0.1  # links that fill more of their matrix than this are stored dense
_WORK_PER_CELL = 500  # past this, computing each user's links anew is slower than storing all


class Walk(Ranker):
    """From p = w, repeat p <- pT and put the mass that is missing from 1 back along w (3.8).

    A subclass says what T is, by `links` and `jumps`. Once fitted, `restarts` holds each user's w.
    For a user with no ratings every item scores 0.
    """

    steps: int | None
    _solvers = 1  # how many a converged walk keeps

    def links(self, train: Dataset) -> sparse.csr_array:
        """The part of T that comes from the ratings of `train`: items by items."""
        raise NotImplementedError

    def fast_links(self, train: Dataset) -> FastLinks | None:
        """The same matrix as `links`, by a quicker way, if there is one."""
        return None

    def jumps(self, train: Dataset) -> list[Factors]:
        """The rest of T, as pairs of factors."""
        return []

    def learn(self, train: Dataset) -> None:
        self.restarts = _restarts(train, type(self).__name__)
        if self.steps is None:  # no solver is smaller than this, so refuse before any work
            require_memory(type(self).__name__, self._solvers * 8 * np.sum(~is_rare(train)) ** 2)
        jumps = self.jumps(train)
        self._T = Transition(self._stored_links(train), jumps, len(train.items))
        if self.steps is None:
            self._solver = self.solver(train)

    def solver(self, train: Dataset, scale: float = 1.0) -> DenseSolver | SplitSolver:
        """The cheaper solver of x (I - `scale` T) = w, if it fits in memory."""
        aside = set_aside(self._T, is_rare(train))
        size = self._T.size if aside is None else np.sum(~aside) + self._T.block_count
        require_memory(type(self).__name__, self._solvers * 8 * size**2)
        if aside is None:
            matrix = self._T.toarray()
            matrix *= scale
            return DenseSolver(matrix)
        return SplitSolver(self._T, aside, scale)

    def walk(self, w: sparse.csr_array) -> np.ndarray:
        """The mass p on each item, for each row of `w`."""
        if self.steps is None:  # the limit is proportional to w (I - T)^-1
            visits = self._solver.solve(w.toarray())
            return visits / totals(visits)
        p = w
        for _ in range(self.steps):
            p = self._T.move(p)
            add(p, w * (1 - p.sum(axis=1, keepdims=True)))
        return p

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        has_ratings = self.fitted_on.user_counts[rows] > 0
        if self.steps is None and not has_ratings.all():  # a solve costs as much for a row of zeros
            scores = np.zeros((len(rows), self._T.size))
            scores[has_ratings] = self.walk(self.restarts[rows[has_ratings]])
        else:
            scores = np.ascontiguousarray(self.walk(self.restarts[rows]))
        # Items that the walk cannot tell apart must tie, so the last bits are rounded away. Each
        # score keeps 11 digits of its own, however small it is.
        bits = scores.view(np.int64)
        bits += 1 << (_SPARE_BITS - 1)
        bits &= -1 << _SPARE_BITS
        return scores

    def transition(self) -> np.ndarray:
        """The fitted walk's T, as a dense matrix of items by items."""
        require_memory(type(self).__name__, 8 * len(self.fitted_on.items) ** 2)
        return self._T.toarray()

    def item_similarities(self, column: int) -> np.ndarray:
        """The item's row of T: the chance of a step from it to each item."""
        start = sparse.csr_array(([1.0], ([0], [column])), (1, self._T.size))
        return self._T.move(start)[0]

    def _stored_links(self, train: Dataset) -> np.ndarray | sparse.csr_array | FastLinks:
        """The links in the form that is quickest for this data and this number of steps."""
        cells, fast = len(train.items) ** 2, self.fast_links(train)
        if fast is not None and self.steps == 1 and not repays_storing(train):
            return fast
        is_dense = most_pairs(train) > _DENSE_SHARE * cells
        if fast is not None and (is_dense or self.steps == 1):
            links = fast
        else:
            links = self.links(train)
            if not is_dense and links.nnz <= _DENSE_SHARE * cells:
                return links
        if self.steps is None and fast is links:
            return links  # the solver makes the one dense copy
        require_memory(type(self).__name__, 8 * cells * (2 if self.steps is None else 1))
        return links.toarray()


def repays_storing(train: Dataset) -> bool:
    """Whether computing each user's rows of H and S anew would cost far more than keeping all."""
    work = train.item_counts @ (train.binary.T @ train.user_counts)
    return bool(work > _WORK_PER_CELL * len(train.items) ** 2)


def totals(visits: np.ndarray) -> np.ndarray:
    """What to divide each row by. With negative links a sum can be below 0; the order must stay."""
    sums = np.abs(visits.sum(axis=1, keepdims=True))
    return np.where(sums == 0, 1, sums)


def _restarts(train: Dataset, name: str) -> sparse.csr_array:
    """The vector w of each user: their ratings scaled to sum to 1, or equal shares if all are 0."""
    if train.scale[0] < 0:
        raise CannotRun(
            f"{name} reads ratings as probabilities, so it cannot take negative ones "
            f"(the lowest is {train.scale[0]:g}): shift the scale to start at 0 or above"
        )
    all_zero = sparse.diags_array(train.matrix.sum(axis=1) == 0, dtype=float)
    return row_scaled(train.matrix + all_zero @ train.binary).sorted_indices()
