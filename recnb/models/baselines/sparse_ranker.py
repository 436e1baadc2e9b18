"""Rankers that tell each user about few items, which the metrics then count without the rest."""

import numpy as np
from scipy import sparse

from recnb.models.base import Ranker

SparseFactors = tuple[sparse.csr_array, sparse.csr_array]


class SparseRanker(Ranker):
    """Scores are a product of two sparse matrices."""

    def sparse_factors(self, rows: np.ndarray) -> SparseFactors:
        """These rows by anything, such as their neighbours, and that by all items."""
        raise NotImplementedError(f"{type(self).__name__} must define sparse_factors(rows)")

    @property
    def is_sparse(self) -> bool:
        """False for a subclass that scores in its own way."""
        return type(self).score_rows is SparseRanker.score_rows

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        left, right = self.sparse_factors(rows)
        return (left @ right).astype(float, copy=False).toarray()
