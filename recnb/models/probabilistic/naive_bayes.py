"""Naive Bayes, with each item in turn as the class and all the others as its features."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from recnb.data.dataset import Dataset
from recnb.machine import map_blocks, require_memory, rows_per_block
from recnb.models.base import Positive, Ranker
from recnb.models.probabilistic.dependence import DECIMALS, base_rates


@dataclass
class NaiveBayes(Ranker):
    """The log-odds of P(x_i) prod_j P(x_j | x_i), over the items j that the user has or lacks.

    A user without ratings is one who lacks every item.

    Settings:
        smoothing: Added to both counts of each P(x_j | x_i); 1 is Laplace's rule.
    """

    smoothing: Positive = 1e-4

    grid = {"smoothing": [1e-15, 1e-12, 1e-9, 1e-6, 1e-4, 0.01, 0.1, 1.0, 10.0, 100.0]}

    def learn(self, train: Dataset) -> None:
        users, items = train.shape
        require_memory(type(self).__name__, 8 * items**2)
        counts, raters = train.item_counts, train.binary.T.tocsr()
        self.weights = np.empty((items, items))

        def log_ratio(with_item: np.ndarray, without: np.ndarray) -> np.ndarray:
            present = (with_item + self.smoothing) / (counts + 2 * self.smoothing)
            return np.log(
                present * (users - counts + 2 * self.smoothing) / (without + self.smoothing)
            )

        def weigh(start: int, stop: int) -> np.ndarray:
            features = slice(start, stop)
            both = (raters[features] @ train.binary).toarray()
            alone = counts[features, None] - both
            has, lacks = log_ratio(both, alone), log_ratio(counts - both, users - counts - alone)
            for evidence in (has, lacks):
                np.fill_diagonal(evidence[:, features], 0)
            self.weights[features] = has - lacks
            return lacks.sum(axis=0)

        self.biases = logit(base_rates(train)) + sum(
            map_blocks(weigh, items, rows_per_block(items))
        )

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        return (self.fitted_on.binary[rows] @ self.weights + self.biases).round(DECIMALS)

    def item_similarities(self, column: int) -> np.ndarray:
        """What having this item adds to each item's log-odds."""
        return self.weights[column].round(DECIMALS)
