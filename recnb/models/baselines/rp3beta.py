"""RP3beta (Paudel, Christoffel, Newell and Bernstein 2016)."""

from dataclasses import dataclass

import numpy as np

from recnb.data.dataset import Dataset
from recnb.features.similarity import nearest, require_neighbours_fit, row_scaled
from recnb.models.base import Count, Natural, NonNegative
from recnb.models.baselines.sparse_ranker import SparseFactors, SparseRanker


@dataclass
class RP3beta(SparseRanker):
    """A walk from the user's items to their raters and on to those users' items.

    The link from item i to item j is sum_u (P(u | i) P(j | u))^alpha / raters(j)^beta, and an item
    scores the sum of its links from the user's. For a user with no ratings every item scores 0.

    Settings:
        alpha: The power of each transition probability.
        beta: How strongly popular items are discounted.
        neighbours: How many of its largest links each item keeps. None is all.
        seed: Draws the lots between equal links.
    """

    alpha: NonNegative = 1.0
    beta: NonNegative = 0.4
    neighbours: Count | None = 200
    seed: Natural = 0

    grid = {
        "beta": [0.0, 0.2, 0.4, 0.6, 0.8, 1.0],
        "alpha": [0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0],
        "neighbours": [10, 50, 200, 500, 2000, None],
    }

    def learn(self, train: Dataset) -> None:
        to_users, to_items = row_scaled(train.binary.T), row_scaled(train.binary)
        to_users.data **= self.alpha
        to_items.data **= self.alpha
        to_items.data /= train.item_counts[to_items.indices] ** self.beta
        require_neighbours_fit(type(self).__name__, to_users, to_items, self.neighbours)
        self._links = nearest(to_users, to_items, self.neighbours, self.seed)

    def sparse_factors(self, rows: np.ndarray) -> SparseFactors:
        return self.fitted_on.binary[rows], self._links

    def item_similarities(self, column: int) -> np.ndarray:
        """The item's links: 0 for all but its neighbours."""
        return self._links[[column]].toarray()[0]
