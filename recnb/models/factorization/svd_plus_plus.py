"""SVD++ (Koren 2008, equation 15)."""

from dataclasses import dataclass

import numpy as np

from recnb.compiled.products import Layout
from recnb.compiled.rated_pairs import pair_products, penalise, penalise_biases
from recnb.compiled.vectors import Rows
from recnb.data.dataset import Dataset
from recnb.machine import kernel
from recnb.models.base import NonNegative
from recnb.models.factorization.biased_mf import BiasedMF
from recnb.models.factorization.descent import Descent


@dataclass
class SVDPlusPlus(Descent):
    """Biased MF in which a user is partly described by the n_i items that they rated.

    The rating, mapped to t in [0, 1], is mean + a_i + b_j + U_i . V_j.

        U_i = Y_i + the sum of W_k over those items k, divided by sqrt(n_i)
        E = 1/2 sum_ij error_ij^2 + lambda/2 (|Y|^2 + |V|^2 + |W|^2) + lambda_b/2 (|a|^2 + |b|^2)

    A user or item without ratings has no bias, and its vector decays to 0.

    Settings:
        regularization: lambda, for the factors.
        bias_regularization: lambda_b, for the biases.
    """

    regularization: NonNegative = 3.0
    bias_regularization: NonNegative = 4.0

    grid = BiasedMF.grid

    def predict_targets(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        products = pair_products(self.U, self.V, rows, columns)
        return self.mean + self.a[rows] + self.b[columns] + products

    def start(self, train: Dataset, ratings: Layout, random: np.random.Generator) -> "SVDLoss":
        users, items = train.shape
        self.a, self.b = np.zeros(users, np.float32), np.zeros(items, np.float32)
        Y, self.V, W = (self.random_rows(count, random) for count in (users, items, items))
        self.U = self.zero_rows(users)
        return SVDLoss(self, ratings, Y, W)


class SVDLoss:
    """E and its gradient in a, b, Y, V and W."""

    def __init__(self, model: SVDPlusPlus, ratings: Layout, Y: Rows, W: Rows) -> None:
        self.model, self.ratings, self.Y, self.W = model, ratings, Y, W
        self.da, self.db = np.zeros_like(model.a), np.zeros_like(model.b)
        self.dY, self.dV, self.dW = (model.zero_rows(len(each)) for each in (Y, model.V, W))
        self.errors = np.empty_like(ratings[2])
        self.parameters = [model.a, model.b, Y.table, model.V.table, W.table]
        self.gradients = [self.da, self.db, self.dY.table, self.dV.table, self.dW.table]
        self.predictors = [model.a, model.b, model.U.table, model.V.table]

    def evaluate(self) -> tuple[float, float]:
        model, Y, W = self.model, self.Y, self.W
        a, b, U, V = model.a, model.b, model.U, model.V
        da, db, dY, dV, dW = self.da, self.db, self.dY, self.dV, self.dW
        weight, bias_weight = model.regularization, model.bias_regularization
        penalty = penalise(Y, weight, dY) + penalise(V, weight, dV) + penalise(W, weight, dW)
        penalty += penalise_biases(a, bias_weight, da) + penalise_biases(b, bias_weight, db)
        mean = np.float32(model.mean)
        squared_errors = _find_errors(self.ratings, mean, a, b, Y, V, W, U, self.errors)
        _add_gradient(self.ratings, self.errors, U, V, da, db, dY, dV, dW)
        return squared_errors / 2 + penalty, squared_errors


@kernel()
def _find_errors(
    ratings: Layout,
    mean: np.float32,
    a: np.ndarray,
    b: np.ndarray,
    Y: Rows,
    V: Rows,
    W: Rows,
    U: Rows,
    errors: np.ndarray,
) -> float:
    """U, and each rating's prediction less its target. Returns the sum of their squares."""
    starts, items, targets = ratings
    squared_errors = 0.0
    for user in range(len(U)):
        rated = range(starts[user], starts[user + 1])
        total = 0 * Y[user]
        for k in rated:
            total += W[items[k]]
        u = Y[user] + total / np.sqrt(np.float32(max(len(rated), 1)))
        U[user] = u
        baseline = mean + a[user]
        for k in rated:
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
    dY: Rows,
    dV: Rows,
    dW: Rows,
) -> None:
    """Add the gradient of half the squared errors."""
    starts, items, _ = ratings
    for user in range(len(U)):
        rated = range(starts[user], starts[user + 1])
        u, du, user_errors = U[user], 0 * U[user], np.float32(0)
        for k in rated:
            item, error = items[k], errors[k]
            user_errors += error
            db[item] += error
            du += error * V[item]
            dV[item] += error * u
        da[user] += user_errors
        # U_i passes its gradient on to Y_i, and a share of it to each W_k.
        dY[user] += du
        share = du / np.sqrt(np.float32(max(len(rated), 1)))
        for k in rated:
            dW[items[k]] += share
