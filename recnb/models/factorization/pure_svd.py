"""The truncated singular value decomposition of the 0/1 matrix."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import svds

from recnb.data.dataset import Dataset
from recnb.machine import require_memory
from recnb.models.base import Count, Ranker

_NOISE = 1e-7  # smaller entries of a unit vector are the solver's error


@dataclass
class PureSVD(Ranker):
    """Scores are the best approximation of R of rank `factors`, every missing cell being 0.

    Users and items without ratings score exactly 0, as do parts of the rating graph that no
    leading singular vector reaches.

    Settings:
        factors: The rank: how many singular vectors to keep.
    """

    factors: Count = 10

    grid = {"factors": [1, 2, 3, 5, 10, 20, 40, 80, 160]}

    def learn(self, train: Dataset) -> None:
        users, items = np.flatnonzero(train.user_counts), np.flatnonzero(train.item_counts)
        R = train.binary[users][:, items]
        if min(R.shape) <= 2 * self.factors + 1:
            require_memory("PureSVD", 32.0 * len(users) * len(items))
            left, values, _ = np.linalg.svd(R.toarray(), full_matrices=False)
        else:
            require_memory("PureSVD", 32.0 * sum(R.shape) * self.factors)
            start = np.random.default_rng(0).random(min(R.shape))
            left, values, _ = svds(R, self.factors, tol=1e-4, v0=start, return_singular_vectors="u")
        leading = np.argsort(-values, kind="stable")[: self.factors]
        left = left[:, leading[values[leading] > _NOISE * values.max()]]
        self.user_factors = np.zeros((len(train.users), left.shape[1]), dtype=np.float32)
        self.user_factors[users] = np.where(np.abs(left) < _NOISE, 0, left)
        # Projecting gives items with the same raters exactly the same factors.
        self.item_factors = train.binary.T.astype(np.float32) @ self.user_factors
