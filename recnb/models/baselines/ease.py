"""EASE (Steck 2019): each item's column, regressed on all the others in closed form."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from recnb.compiled.sparse_products import add_sparse_product
from recnb.data.dataset import Dataset
from recnb.machine import map_blocks, require_memory, rows_per_block
from recnb.models.base import Positive, Ranker

PENALTIES = [1.0, 3.0, 10.0, 30.0, 100.0, 200.0, 400.0, 800.0, 1600.0, 3200.0, 1e4, 3e4, 1e5]


@dataclass
class EASE(Ranker):
    """Scores are XB, for the 0/1 matrix X and the item-to-item weights B that minimise

        |X - XB|^2 + regularization |B|^2,  with diag(B) = 0.

    For a user with no ratings every item scores 0.

    Settings:
        regularization: The penalty on the weights. Data with more users needs a larger one.
    """

    regularization: Positive = 500.0

    grid = {"regularization": PENALTIES}

    def learn(self, train: Dataset) -> None:
        self._regression = Regression(train.binary, self.regularization, type(self).__name__)

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        return self._regression.predict(rows)

    def item_similarities(self, column: int) -> np.ndarray:
        """The item's row of B: what having it adds to each item's score."""
        return self._regression.weights(column)


class Regression:
    """Ridge regression of each column of X on all the others.

    With P = (X'X + penalty I)^-1, the weights are B = I - P / diag(P) (equation 8). Where X has
    fewer rows than columns, the smaller Q = (XX' + penalty I)^-1 serves: XP = QX, and
    penalty P = I - X'QX.
    """

    def __init__(self, X: sparse.csr_array, penalty: float, name: str) -> None:
        self._X, self._columns, self._penalty = X, X.T.tocsr(), penalty
        self._is_wide = X.shape[0] < X.shape[1]
        require_memory(name, 8 * min(X.shape) ** 2)
        if self._is_wide:
            self._Q = _ridge_inverse(X, self._columns, penalty)
            blocks = map_blocks(self._explained, X.shape[1], rows_per_block(X.shape[0]))
            self._diagonal = (1 - np.concatenate(blocks)) / penalty
        else:
            self._P = _ridge_inverse(self._columns, X, penalty)
            self._diagonal = self._P.diagonal()

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """These rows of XB."""
        given = self._X[rows]
        XP = self._Q[rows] @ self._X if self._is_wide else given @ self._P
        XP /= -self._diagonal
        entries = given.tocoo()
        XP[entries.coords] += entries.data
        # Single precision drops the rounding noise that would part items with equal columns.
        return XP.astype(np.float32, order="C")

    def weights(self, column: int) -> np.ndarray:
        """This row of B."""
        if self._is_wide:
            P = -(self._columns[[column]] @ self._Q @ self._X)[0] / self._penalty
        else:
            P = self._P[column]
        B = -P / self._diagonal
        B[column] = 0
        return B.astype(np.float32)

    def _explained(self, start: int, stop: int) -> np.ndarray:
        """This part of the diagonal of X'QX."""
        columns = self._columns[start:stop]
        return (columns * (columns @ self._Q)).sum(axis=1)


def _ridge_inverse(A: sparse.csr_array, transposed: sparse.csr_array, penalty: float) -> np.ndarray:
    """(AA' + penalty I)^-1, in the memory of one matrix."""
    size = A.shape[0]
    gram = np.zeros((size, size))

    def fill(start: int, stop: int) -> None:
        add_sparse_product(A[start:stop], transposed, gram[start:stop])

    map_blocks(fill, size, rows_per_block(size))
    gram[np.diag_indices(size)] += penalty
    return linalg.inv(gram.T, overwrite_a=True, check_finite=False).T
