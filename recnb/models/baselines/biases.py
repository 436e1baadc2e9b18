"""What the rating models share, and the two that need no factors."""

from dataclasses import dataclass

import numpy as np

from recnb.data.dataset import Dataset
from recnb.errors import CannotRun
from recnb.models.base import Count, Positive, Predictor


class Scaled(Predictor):
    """Learns ratings mapped to t in [0, 1], so that its settings suit any scale."""

    def targets(self, train: Dataset) -> np.ndarray:
        """The training ratings as t. The scale is the training data's own."""
        if train.one_class:
            raise CannotRun(f"{type(self).__name__} predicts ratings, and this data is one-class")
        self.low, self.high = train.scale
        return (train.values - self.low) / (self.high - self.low or 1)

    def predict_targets(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def predict_pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        targets = self.predict_targets(rows, columns).astype(float)
        return self.low + (self.high - self.low) * targets.clip(0, 1)


@dataclass
class Mean(Scaled):
    """The mean training rating, for everyone and everything."""

    def learn(self, train: Dataset) -> None:
        self.mean = self.targets(train).mean()

    def predict_targets(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.full(len(rows), self.mean)


@dataclass
class Biases(Scaled):
    """The mean, plus a bias a_i for the user and b_j for the item (Koren 2008, section 2.1).

    Minimises sum (t_ij - mean - a_i - b_j)^2 + user_regularization |a|^2 + item_regularization
    |b|^2, by solving for each side in turn. A user or item without ratings has no bias.
    """

    user_regularization: Positive = 4.0
    item_regularization: Positive = 4.0
    iterations: Count = 15

    grid = {
        "user_regularization": [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0],
        "item_regularization": [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0],
    }

    def learn(self, train: Dataset) -> None:
        targets = self.targets(train)
        self.mean = targets.mean()
        user_totals = np.bincount(train.rows, targets - self.mean, len(train.users))
        item_totals = np.bincount(train.columns, targets - self.mean, len(train.items))
        user_weights = train.user_counts + self.user_regularization
        item_weights = train.item_counts + self.item_regularization
        self.user_biases = np.zeros(len(train.users))
        for _ in range(self.iterations):
            self.item_biases = (item_totals - self.user_biases @ train.binary) / item_weights
            self.user_biases = (user_totals - train.binary @ self.item_biases) / user_weights

    def predict_targets(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.mean + self.user_biases[rows] + self.item_biases[columns]
