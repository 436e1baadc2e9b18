"""Probabilistic matrix factorisation (Salakhutdinov and Mnih 2007)."""

from dataclasses import dataclass

import numpy as np

from recnb.compiled.products import Layout
from recnb.compiled.rated_pairs import logistic, logit, pair_products, penalise
from recnb.compiled.vectors import Rows
from recnb.data.dataset import Dataset
from recnb.machine import kernel
from recnb.models.base import NonNegative
from recnb.models.factorization.descent import STEPS, Descent


@dataclass
class PMF(Descent):
    """The rating, mapped to t in [0, 1], is g(c + U_i . V_j), with g the logistic function.

        E = 1/2 sum_ij (t_ij - g(c + U_i . V_j))^2 + lambda/2 (|U|^2 + |V|^2)

    The vector of a user or item without ratings decays to 0, so its predictions are g(c).

    Settings:
        regularization: lambda.
        centred: if true, g(c) is the mean training rating. If false, as in the paper, c is 0 and
            g(c) is the middle of the scale, which on sparse data does worse than the mean.
    """

    regularization: NonNegative = 0.2
    centred: bool = True

    grid = {
        "regularization": [0.0, 0.001, 0.01, 0.03, 0.1, 0.2, 0.4, 0.8],
        "learning_rate": STEPS,
    }

    def predict_targets(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return logistic(self.c + pair_products(self.U, self.V, rows, columns))

    def start(self, train: Dataset, ratings: Layout, random: np.random.Generator) -> "PMFLoss":
        users, items = train.shape
        self.c = logit(self.mean if self.centred else 0.5)
        self.U, self.V = self.random_rows(users, random), self.random_rows(items, random)
        return PMFLoss(self, ratings)


class PMFLoss:
    """E and its gradient in U and V."""

    def __init__(self, model: PMF, ratings: Layout) -> None:
        self.model, self.ratings = model, ratings
        self.dU, self.dV = model.zero_rows(len(model.U)), model.zero_rows(len(model.V))
        self.scores = np.empty_like(ratings[2])
        self.parameters = self.predictors = [model.U.table, model.V.table]
        self.gradients = [self.dU.table, self.dV.table]

    def evaluate(self) -> tuple[float, float]:
        U, V, weight = self.model.U, self.model.V, self.model.regularization
        penalty = penalise(U, weight, self.dU) + penalise(V, weight, self.dV)
        _score(self.ratings, self.model.c, U, V, self.scores)
        predictions = logistic(self.scores)
        squared_errors = _add_gradient(self.ratings, predictions, U, V, self.dU, self.dV)
        return squared_errors / 2 + penalty, squared_errors


# Two passes, with the logistic function between them: it is much faster on a whole array.


@kernel()
def _score(ratings: Layout, c: np.float32, U: Rows, V: Rows, scores: np.ndarray) -> None:
    """c + U_i . V_j for each rating."""
    starts, items, _ = ratings
    for user in range(len(U)):
        u = U[user]
        for k in range(starts[user], starts[user + 1]):
            scores[k] = c + u @ V[items[k]]


@kernel()
def _add_gradient(
    ratings: Layout, predictions: np.ndarray, U: Rows, V: Rows, dU: Rows, dV: Rows
) -> float:
    """Add the gradient of half the squared errors, and return their sum."""
    starts, items, targets = ratings
    squared_errors = 0.0
    for user in range(len(U)):
        u, du = U[user], dU[user]
        for k in range(starts[user], starts[user + 1]):
            item, g = items[k], predictions[k]
            error = g - targets[k]
            slope = error * (g - g * g)  # g' = g (1 - g)
            du += slope * V[item]
            dV[item] += slope * u
            squared_errors += error * error
        dU[user] = du
    return squared_errors
