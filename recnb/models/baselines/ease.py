"""EASE (Steck 2019): each item's column, regressed on all the others in closed form."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from recnb.compiled.products import sparse_times_dense
from recnb.compiled.sparse_products import add, add_sparse_product, dense_times_sparse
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

    With P = (X'X + penalty I)^-1, the weights are B = I - P / diag(P) (equation 8).

    A row with one entry adds only to the diagonal, so P = (Z'Z + L)^-1 for the other rows Z and a
    diagonal L. Where Z has fewer rows than columns, a smaller inverse serves (Woodbury's identity):

        A = Z L^-1,    Q = (AZ' + I)^-1,    P = L^-1 - A'QA,    ZP = QA.
    """

    def __init__(self, X: sparse.csr_array, penalty: float, name: str) -> None:
        self._X, self._is_lone = X, np.diff(X.indptr) <= 1
        Z = X[~self._is_lone]
        self._L = penalty + X[self._is_lone].power(2).sum(axis=0)
        self._is_wide = Z.shape[0] < Z.shape[1]
        require_memory(name, 8 * min(Z.shape) ** 2)
        if self._is_wide:
            self._A = (Z @ sparse.diags_array(1 / self._L)).tocsc()
            self._Q = _inverse(Z, self._A.T, 1.0)
            self._in_Z = sparse.eye_array(X.shape[0], format="csr")[:, ~self._is_lone]
            blocks = map_blocks(self._explained, X.shape[1], rows_per_block(Z.shape[0]))
            self._diagonal = 1 / self._L - np.concatenate(blocks)
        else:
            self._P = _inverse(Z.T.tocsr(), Z, self._L)
            self._diagonal = self._P.diagonal()

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """These rows of XB."""
        given = self._X[rows]
        if self._is_wide:
            lone = sparse.diags_array(self._is_lone[rows], dtype=float) @ given
            XP = dense_times_sparse((self._in_Z[rows] - lone @ self._A.T) @ self._Q, self._A)
            add(XP, lone / self._L)
        else:
            XP = sparse_times_dense(given, self._P)
        XP /= -self._diagonal
        add(XP, given)
        # Single precision drops the rounding noise that would part items with equal columns.
        return XP.astype(np.float32, order="C")

    def weights(self, column: int) -> np.ndarray:
        """This row of B."""
        P = -(self._A.T[[column]] @ self._Q @ self._A)[0] if self._is_wide else self._P[column]
        B = -P / self._diagonal
        B[column] = 0
        return B.astype(np.float32)

    def _explained(self, start: int, stop: int) -> np.ndarray:
        """This part of the diagonal of A'QA."""
        columns = self._A.T[start:stop]
        return (columns * (columns @ self._Q)).sum(axis=1)


def _inverse(
    left: sparse.csr_array, right: sparse.csr_array, diagonal: float | np.ndarray
) -> np.ndarray:
    """The inverse of the symmetric left @ right + `diagonal`, in the memory of one matrix."""
    size = left.shape[0]
    matrix = np.zeros((size, size))

    def fill(start: int, stop: int) -> None:
        add_sparse_product(left[start:stop], right, matrix[start:stop])

    map_blocks(fill, size, rows_per_block(size))
    matrix[np.diag_indices(size)] += diagonal
    return linalg.inv(matrix.T, overwrite_a=True, check_finite=False).T
