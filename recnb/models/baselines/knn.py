"""Top-N recommendation from the nearest users or items (Deshpande and Karypis 2004)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from recnb.data.dataset import Dataset
from recnb.errors import CannotRun
from recnb.features.similarity import centred, nearest, unit_rows
from recnb.machine import require_memory
from recnb.models.base import Count, Natural
from recnb.models.baselines.sparse_ranker import SparseFactors, SparseRanker


@dataclass
class _KNN(SparseRanker):
    """Keeps the `neighbours` most similar others, if their similarity is positive.

    Each `similarity` is the cosine of two whole vectors, with 0 for a missing rating. "cosine"
    takes every rating as 1; "pearson" first takes each vector's own mean off its ratings;
    "adjusted_cosine" takes off the other side's: the user's mean, when items are compared.
    `seed` draws the lots between equally similar neighbours.
    """

    neighbours: Count = 50
    similarity: Literal["cosine", "pearson", "adjusted_cosine"] = "cosine"
    seed: Natural = 0

    grid = {"neighbours": [5, 10, 20, 50, 100, 200, 500, 1000, 2000]}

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
        met = (vectors != 0) @ np.diff(others.indptr).astype(float)
        require_memory(name, 24 * np.minimum(met, min(self.neighbours, len(met))).sum())
        return nearest(vectors, others, self.neighbours, self.seed)


@dataclass
class UserKNN(_KNN):
    """An item scores the summed similarity of those of the user's neighbours who have it.

    A user with no ratings has no neighbours, and all their scores are 0.
    """

    def learn(self, train: Dataset) -> None:
        self.similarities = self._neighbours(train, train.matrix)

    def sparse_factors(self, rows: np.ndarray) -> SparseFactors:
        return self.similarities[rows], self.fitted_on.binary


@dataclass
class ItemKNN(_KNN):
    """Each of the user's items adds its similarity to the score of each of its neighbours.

    All the scores of a user with no ratings are 0.
    """

    def learn(self, train: Dataset) -> None:
        self.similarities = self._neighbours(train, train.matrix.T.tocsr())

    def sparse_factors(self, rows: np.ndarray) -> SparseFactors:
        return self.fitted_on.binary[rows], self.similarities
