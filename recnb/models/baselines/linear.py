"""Two item-to-item baselines that later methods have found hard to beat."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from recnb.data.dataset import Dataset
from recnb.features.similarity import nearest, row_scaled
from recnb.machine import map_blocks, require_memory, rows_per_block
from recnb.models.base import Count, Natural, NonNegative, Positive, Ranker
from recnb.models.baselines.sparse_ranker import SparseFactors, SparseRanker


class Regression:
    """Ridge regression of each column of X on all the others, in closed form (Steck 2019, eq. 8).

    With P = (X'X + penalty I)^-1, the weights are I - P / diag(P). Where X has fewer rows than
    columns, the smaller Q = (XX' + penalty I)^-1 serves: XP = QX, and penalty P = I - X'QX.
    """

    def __init__(self, matrix: sparse.csr_array, penalty: float, name: str) -> None:
        self._matrix, self._is_wide = matrix, matrix.shape[0] < matrix.shape[1]
        size, columns = min(matrix.shape), matrix.T.tocsr()
        require_memory(name, 8 * size**2)
        left, right = (matrix, columns) if self._is_wide else (columns, matrix)
        gram = np.zeros((size, size))

        def fill(start: int, stop: int) -> None:
            (left[start:stop] @ right).toarray(out=gram[start:stop])

        map_blocks(fill, size, rows_per_block(size))
        gram[np.diag_indices(size)] += penalty
        self._inverse = linalg.inv(gram.T, overwrite_a=True, check_finite=False).T

        def explained(start: int, stop: int) -> np.ndarray:
            return (columns[start:stop] * (columns[start:stop] @ self._inverse)).sum(axis=1)

        if self._is_wide:
            blocks = map_blocks(explained, matrix.shape[1], rows_per_block(size))
            self._diagonal = (1 - np.concatenate(blocks)) / penalty
        else:
            self._diagonal = self._inverse.diagonal()

    def predict(self, rows: np.ndarray) -> np.ndarray:
        given = self._matrix[rows]
        solved = self._inverse[rows] @ self._matrix if self._is_wide else given @ self._inverse
        # Single precision drops the rounding noise that would part items with equal columns.
        return (given - solved / self._diagonal).astype(np.float32, order="C")


@dataclass
class EASE(Ranker):
    """Minimises |X - XB|^2 + regularization |B|^2 with diag(B) = 0, for the 0/1 matrix X.

    For a user with no ratings every item scores 0.
    """

    regularization: Positive = 500.0

    grid = {"regularization": [3.0, 10.0, 30.0, 100.0, 200.0, 300.0, 500.0, 1e3, 3e3, 1e4, 3e4]}

    def learn(self, train: Dataset) -> None:
        self._regression = Regression(train.binary, self.regularization, "EASE")

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        return self._regression.predict(rows)


@dataclass
class RP3beta(SparseRanker):
    """A walk from item to user to item, over the target's popularity^beta (Paudel et al. 2016).

    Each transition probability is raised to `alpha`, and each item keeps its `neighbours` largest
    links. For a user with no ratings every item scores 0.
    """

    alpha: NonNegative = 1.0
    beta: NonNegative = 0.4
    neighbours: Count = 200
    seed: Natural = 0

    grid = {
        "beta": [0.0, 0.2, 0.4, 0.6, 0.8, 1.0],
        "alpha": [0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5],
        "neighbours": [20, 50, 200, 800, 3200],
    }

    def learn(self, train: Dataset) -> None:
        size = len(train.items)
        paths = train.binary.T @ train.user_counts
        require_memory("RP3beta", 24.0 * np.minimum(paths, min(self.neighbours, size)).sum())
        to_users, to_items = row_scaled(train.binary.T), row_scaled(train.binary)
        to_users.data **= self.alpha
        to_items.data **= self.alpha
        to_items.data /= train.item_counts[to_items.indices] ** self.beta
        self._links = nearest(to_users, to_items, self.neighbours, self.seed)

    def sparse_factors(self, rows: np.ndarray) -> SparseFactors:
        return self.fitted_on.binary[rows], self._links
