"""Top-N recommendation from the nearest users or items (Deshpande and Karypis 2004)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from recnb.data.dataset import Dataset
from recnb.errors import CannotRun
from recnb.features.similarity import centred, nearest, require_neighbours_fit, unit_rows
from recnb.models.base import Count, Natural
from recnb.models.baselines.sparse_ranker import SparseFactors, SparseRanker


@dataclass
class _KNN(SparseRanker):
    """The search for neighbours, which is the same for users and for items."""

    neighbours: Count | None = 50
    similarity: Literal["cosine", "pearson", "adjusted_cosine"] = "cosine"
    seed: Natural = 0

    grid = {"neighbours": [5, 10, 20, 50, 100, 200, 500, 1500, 5000, None]}

    def _neighbours(self, train: Dataset, ratings: sparse.csr_array) -> sparse.csr_array:
        name = type(self).__name__
        if self.similarity == "cosine":
            vectors = ratings.astype(float)
            vectors.data[:] = 1
        elif train.one_class:
            raise CannotRun(
                f"{name}: {self.similarity} needs rating values, and this data has none"
            )
        else:
            vectors = centred(ratings) if self.similarity == "pearson" else centred(ratings.T).T
        vectors = unit_rows(vectors)
        others = vectors.T.tocsr()
        require_neighbours_fit(name, vectors, others, self.neighbours)
        return nearest(vectors, others, self.neighbours, self.seed)


@dataclass
class UserKNN(_KNN):
    """An item scores the summed similarity of those of the user's neighbours who have it.

    A user with no ratings has no neighbours, and all their scores are 0.

    Settings:
        neighbours: How many of the most similar users to keep, of those whose similarity is
            positive. None is all.
        similarity: Each is the cosine of two whole vectors, with 0 for a missing rating. "cosine"
            takes every rating as 1; "pearson" first takes each user's mean off its ratings, and
            "adjusted_cosine" each item's.
        seed: Draws the lots between equally similar neighbours.
    """

    def learn(self, train: Dataset) -> None:
        self.similarities = self._neighbours(train, train.matrix)

    def sparse_factors(self, rows: np.ndarray) -> SparseFactors:
        return self.similarities[rows], self.fitted_on.binary


@dataclass
class ItemKNN(_KNN):
    """Each of the user's items adds its similarity to the score of each of its neighbours.

    All the scores of a user with no ratings are 0.

    Settings:
        neighbours: How many of the most similar items to keep, of those whose similarity is
            positive. None is all.
        similarity: Each is the cosine of two whole vectors, with 0 for a missing rating. "cosine"
            takes every rating as 1; "pearson" first takes each item's mean off its ratings, and
            "adjusted_cosine" each user's.
        seed: Draws the lots between equally similar neighbours.
    """

    def learn(self, train: Dataset) -> None:
        self.similarities = self._neighbours(train, train.matrix.T.tocsr())

    def sparse_factors(self, rows: np.ndarray) -> SparseFactors:
        return self.fitted_on.binary[rows], self.similarities

    def item_similarities(self, column: int) -> np.ndarray:
        """The item's similarity to each of its neighbours, and 0 for the other items."""
        return self.similarities[[column]].toarray()[0]
