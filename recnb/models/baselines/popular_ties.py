"""A wrapper that lets popularity decide what a ranker leaves open."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from scipy import sparse

from recnb.data.dataset import Dataset
from recnb.metrics.scores import dense_scores
from recnb.models.base import Ranker
from recnb.models.baselines.knn import ItemKNN
from recnb.models.baselines.sparse_ranker import SparseFactors

# A power of two, so products are exact. It keeps the counts from lengthening the item vectors,
# by whose lengths the metrics skip items.
_SHRINK = 2.0**-40


@dataclass
class PopularTies(Ranker):
    """Another ranker, with the items that it ties ordered by their number of training ratings.

    Neighbour methods give most items a score of 0, and a whole-list metric counts each such tie
    one half. The wrapped model's settings and `grid` are the wrapper's too.

    Settings:
        model: The ranker to wrap. A copy of it is fitted, as the attribute `ranker`.
        users: "all" breaks every user's ties, and reorders nothing else. "new" gives popularity's
            order to the users with no training rating, and leaves the others as they are.
    """

    model: Ranker = field(default_factory=ItemKNN)
    users: Literal["all", "new"] = "all"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.grid = self.model.grid  # type: ignore[misc]

    def learn(self, train: Dataset) -> None:
        ranker: Any = deepcopy(self.model).fit(train)  # of any kind: factored, sparse or neither
        self.ranker = ranker
        self.counts = train.item_counts.astype(np.float32)
        self.is_new = train.user_counts == 0
        self.tie_breaker = self.counts if self.users == "all" else self.ranker.tie_breaker
        if self.is_factored:
            self.user_factors, self.item_factors = self._factors()
        elif self.is_sparse and self.users == "new":
            self.right = self.ranker.sparse_factors(np.arange(1))[1]
            self.right_and_counts = self._above_counts(self.right)

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        scores = dense_scores(self.ranker, rows)
        if self.users == "new":
            is_masked = scores == -np.inf
            return np.where(self.is_new[rows, None] & ~is_masked, self.counts, scores)
        return scores

    def item_similarities(self, column: int) -> np.ndarray:
        return self.ranker.item_similarities(column)

    # The rest gives the same scores in the wrapped ranker's own form, for the metrics' fast paths.
    # New users get one more factor, which holds the counts, in place of their own.

    @property
    def is_factored(self) -> bool:
        return self.ranker.is_factored

    @property
    def is_sparse(self) -> bool:
        return getattr(self.ranker, "is_sparse", False)

    def _factors(self) -> tuple[np.ndarray, np.ndarray]:
        users, items = self.ranker.user_factors, self.ranker.item_factors
        if self.users == "all":
            return users, items
        is_new = self.is_new[:, None]
        users = np.hstack([np.where(is_new, 0, users), is_new.astype(np.float32) / _SHRINK])
        return users, np.hstack([items, self.counts[:, None] * _SHRINK])

    def sparse_factors(self, rows: np.ndarray) -> SparseFactors:
        """These rows by anything, and that by all items, as for a `SparseRanker`."""
        left, right = self.ranker.sparse_factors(rows)
        if self.users == "all":
            return left, right
        is_new = self.is_new[rows, None]
        left = sparse.hstack([left.multiply(~is_new), sparse.csr_array(is_new)], format="csr")
        return left, self.right_and_counts if right is self.right else self._above_counts(right)

    def _above_counts(self, right: sparse.csr_array) -> sparse.csr_array:
        return sparse.vstack([right, sparse.csr_array(self.counts[None])], format="csr")
