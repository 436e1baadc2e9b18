"""Matrix factorisation with biases (Koren, Bell and Volinsky 2009)."""

from dataclasses import dataclass

import numpy as np

from recnb.compiled.products import Layout
from recnb.compiled.rated_pairs import pair_products, penalise, penalise_biases
from recnb.compiled.vectors import Rows
from recnb.data.dataset import Dataset
from recnb.machine import kernel
from recnb.models.base import NonNegative
from recnb.models.factorization.descent import Descent


@dataclass
class BiasedMF(Descent):
    """The rating, mapped to t in [0, 1], is mean + a_i + b_j + U_i . V_j.

        E = 1/2 sum_ij error_ij^2 + lambda/2 (|U|^2 + |V|^2) + lambda_b/2 (|a|^2 + |b|^2)

    A user or item without ratings has no bias, and its vector decays to 0.

    Settings:
        regularization: lambda, for the factors.
        bias_regularization: lambda_b, for the biases.
    """

    regularization: NonNegative = 3.0
    bias_regularization: NonNegative = 4.0

    grid = {
        "regularization": [0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 10.0, 20.0],
        "bias_regularization": [1.0, 2.0, 4.0, 6.0, 10.0, 20.0],
        "learning_rate": [0.001, 0.005, 0.02, 0.1, 0.2],  # few, as it matters little here
    }

    def predict_targets(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        products = pair_products(self.U, self.V, rows, columns)
        return self.mean + self.a[rows] + self.b[columns] + products

    def start(self, train: Dataset, ratings: Layout, random: np.random.Generator) -> "BiasedLoss":
        users, items = train.shape
        self.a, self.b = np.zeros(users, np.float32), np.zeros(items, np.float32)
        self.U, self.V = self.random_rows(users, random), self.random_rows(items, random)
        return BiasedLoss(self, ratings)


class BiasedLoss:
    """E and its gradient in a, b, U and V."""

    def __init__(self, model: BiasedMF, ratings: Layout) -> None:
        self.model, self.ratings = model, ratings
        self.da, self.db = np.zeros_like(model.a), np.zeros_like(model.b)
        self.dU, self.dV = model.zero_rows(len(model.U)), model.zero_rows(len(model.V))
        self.errors = np.empty_like(ratings[2])
        self.parameters = self.predictors = [model.a, model.b, model.U.table, model.V.table]
        self.gradients = [self.da, self.db, self.dU.table, self.dV.table]

    def evaluate(self) -> tuple[float, float]:
        model, da, db, dU, dV = self.model, self.da, self.db, self.dU, self.dV
        a, b, U, V = model.a, model.b, model.U, model.V
        weight, bias_weight = model.regularization, model.bias_regularization
        penalty = penalise(U, weight, dU) + penalise(V, weight, dV)
        penalty += penalise_biases(a, bias_weight, da) + penalise_biases(b, bias_weight, db)
        squared_errors = _find_errors(self.ratings, np.float32(model.mean), a, b, U, V, self.errors)
        _add_gradient(self.ratings, self.errors, U, V, da, db, dU, dV)
        return squared_errors / 2 + penalty, squared_errors


# Two passes are faster than one, in which each sum would wait for its error.


@kernel()
def _find_errors(
    ratings: Layout,
    mean: np.float32,
    a: np.ndarray,
    b: np.ndarray,
    U: Rows,
    V: Rows,
    errors: np.ndarray,
) -> float:
    """Each rating's prediction less its target. Returns the sum of their squares."""
    starts, items, targets = ratings
    squared_errors = 0.0
    for user in range(len(U)):
        u, baseline = U[user], mean + a[user]
        for k in range(starts[user], starts[user + 1]):
            error = baseline + b[items[k]] - targets[k] + u @ V[items[k]]
            errors[k] = error
            squared_errors += error * error
    return squared_errors


@kernel()
def _add_gradient(
    ratings: Layout,
    errors: np.ndarray,
    U: Rows,
    V: Rows,
    da: np.ndarray,
    db: np.ndarray,
    dU: Rows,
    dV: Rows,
) -> None:
    """Add the gradient of half the squared errors."""
    starts, items, _ = ratings
    for user in range(len(U)):
        u, du, user_errors = U[user], dU[user], np.float32(0)
        for k in range(starts[user], starts[user + 1]):
            item, error = items[k], errors[k]
            user_errors += error
            db[item] += error
            du += error * V[item]
            dV[item] += error * u
        da[user] += user_errors
        dU[user] = du
