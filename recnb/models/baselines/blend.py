"""A plain blend of two strong baselines."""

from dataclasses import dataclass

import numpy as np

from recnb.data.dataset import Dataset
from recnb.models.base import Count, Natural, Positive, Ranker, Share
from recnb.models.baselines.ease import EASE
from recnb.models.factorization.wals import WALS


@dataclass
class Blend(Ranker):
    """weight z(WALS) + (1 - weight) z(EASE), where z standardises a user's scores over all items.

    For a user with no ratings every item scores 0.

    Settings:
        weight: The share of WALS.
        factors: WALS's number of factors.
        regularization: WALS's penalty on the factors.
        confidence: WALS's weight of a rated cell.
        iterations: WALS's number of iterations.
        ease_regularization: EASE's penalty on its weights.
        seed: Of WALS's starting values.
    """

    weight: Share = 0.5
    factors: Count = 32
    regularization: Positive = 40.0
    confidence: Positive = 5.0
    iterations: Count = 15
    ease_regularization: Positive = 500.0
    seed: Natural = 0

    # Without the values that switch one part off. There its settings change nothing, so a search
    # stalls; and each part is a rival of its own.
    grid = {
        "weight": [0.15, 0.3, 0.5, 0.7, 0.85],
        "ease_regularization": [15.0, 50.0, 150.0, 500.0, 1500.0, 5000.0, 15e3],
        "regularization": [1.0, 3.0, 10.0, 20.0, 40.0, 100.0, 300.0, 1e3, 3e3],
        "confidence": [2.0, 5.0, 10.0, 30.0, 100.0, 300.0, 1e3],
        "factors": [8, 16, 32, 64, 128, 256],
    }

    def learn(self, train: Dataset) -> None:
        self._ease = EASE(self.ease_regularization).fit(train)  # first, since it may be refused
        self._wals = WALS(
            factors=self.factors,
            regularization=self.regularization,
            confidence=self.confidence,
            iterations=self.iterations,
            seed=self.seed,
        ).fit(train)

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        # A product in double precision, rounded once, gives equal items equal scores.
        U, V = self._wals.user_factors[rows].astype(float), self._wals.item_factors.astype(float)
        scores = self.weight * _standardised((U @ V.T).astype(np.float32))
        scores += (1 - self.weight) * _standardised(self._ease.score_rows(rows))
        return scores


def _standardised(scores: np.ndarray) -> np.ndarray:
    """Rows of mean 0 and deviation 1, in place. A constant row becomes 0."""
    scores -= scores.mean(axis=1, keepdims=True)
    deviations = np.sqrt(np.einsum("ij,ij->i", scores, scores) / scores.shape[1])
    scores /= np.where(deviations > 0, deviations, 1)[:, None]
    return scores
