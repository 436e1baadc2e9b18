"""What a model's errors on an item's neighbours say of its error on that item."""

import numpy as np
from scipy import sparse

from recnb.data.dataset import Dataset


class NearbyErrors:
    """The damped mean of a user's training errors on an item's neighbours.

    Row j of `closeness` weighs item j's neighbours. `damping` is the weight of an imagined
    neighbour that was predicted exactly.
    """

    def __init__(
        self, train: Dataset, errors: np.ndarray, closeness: sparse.csr_array, damping: float
    ) -> None:
        self.errors = sparse.csr_array((errors, (train.rows, train.columns)), train.shape)
        self.is_rated, self.closeness, self.damping = train.binary, closeness, damping

    def of_pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        links = self.closeness[columns].tocoo()
        if not links.nnz:
            return np.zeros(len(rows))
        # Each link leads from one of the pairs to the cell of its user and a neighbour of its item.
        cells = rows[links.row], links.col
        totals = np.bincount(links.row, links.data * self.errors[cells], len(rows))
        weights = np.bincount(links.row, links.data * self.is_rated[cells], len(rows))
        return totals / (weights + self.damping)

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        totals = self.errors[rows] @ self.closeness.T
        weights = self.is_rated[rows] @ self.closeness.T
        return totals.toarray() / (weights.toarray() + self.damping)
