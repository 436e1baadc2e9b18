"""A bias for each user and each item, with no factors."""

from dataclasses import dataclass

import numpy as np

from recnb.data.dataset import Dataset
from recnb.models.base import Count, Positive
from recnb.models.baselines.scaled import Scaled


@dataclass
class Biases(Scaled):
    """The mean, plus a bias a_i for the user and b_j for the item (Koren 2008, section 2.1).

    Minimises sum (t_ij - mean - a_i - b_j)^2 + user_regularization |a|^2 + item_regularization
    |b|^2, by solving for each side in turn. A user or item without ratings has no bias.

    Settings:
        user_regularization: the penalty on a user's bias: as many imagined ratings at the mean.
        item_regularization: the same, for an item's.
        iterations: how often each side is solved for.
    """

    user_regularization: Positive = 4.0
    item_regularization: Positive = 4.0
    iterations: Count = 15

    grid = {
        "user_regularization": [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0],
        "item_regularization": [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0],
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
