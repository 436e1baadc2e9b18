"""Biases, corrected by the user's ratings of items with similar text (after Koren 2008)."""

from dataclasses import dataclass

import numpy as np

from recnb.data.dataset import Dataset
from recnb.features.nearby_errors import NearbyErrors
from recnb.features.neighbours import item_neighbours
from recnb.models.base import Count, Positive
from recnb.models.baselines.biases import Biases


@dataclass
class ContentKNN(Biases):
    """`Biases`, plus a damped mean of the user's training errors e_il on the item's neighbours l:

        sum_l cos_jl^power e_il / (sum_l cos_jl^power + damping)

    The sums run over the neighbours that the user rated, which are found by tags and summaries as
    ICPMF's are. Where the user rated none, the prediction is that of `Biases`.

    Settings:
        neighbours: how many an item has at most.
        power: of the cosines. A larger one leaves more to the nearest neighbours.
        damping: the weight of an imagined neighbour that the biases predict exactly.
    """

    neighbours: Count = 50
    power: Positive = 2.0
    damping: Positive = 0.3

    grid = Biases.grid | {
        "neighbours": [10, 25, 50, 100, 200, 400],
        "power": [0.5, 1.0, 1.5, 2.0, 3.0, 4.0],
        "damping": [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0],
    }

    def learn(self, train: Dataset) -> None:
        super().learn(train)
        errors = self.targets(train) - super().predict_targets(train.rows, train.columns)
        cosines = item_neighbours(train, "both", self.neighbours, weights="cosines")
        self.nearby = NearbyErrors(train, errors, cosines.power(self.power), self.damping)

    def predict_targets(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return super().predict_targets(rows, columns) + self.nearby.of_pairs(rows, columns)

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        biases = self.mean + self.user_biases[rows, None] + self.item_biases
        return self.low + (self.high - self.low) * (biases + self.nearby.of_rows(rows)).clip(0, 1)
