"""Constrained PMF (Salakhutdinov and Mnih 2007; Zhang, Cao and Yan 2016, section 1)."""

from dataclasses import dataclass

import numpy as np

from recnb.compiled.products import Layout
from recnb.compiled.rated_pairs import logistic, logit, pair_products, penalise
from recnb.compiled.vectors import Rows
from recnb.data.dataset import Dataset
from recnb.machine import kernel
from recnb.models.base import NonNegative
from recnb.models.factorization.descent import Descent
from recnb.models.factorization.pmf import PMF


@dataclass
class CPMF(Descent):
    """PMF in which a user is partly described by the items I(i) that they rated.

    The rating, mapped to t in [0, 1], is g(c + U_i . V_j), with g the logistic function.

        U_i = Y_i + the mean of W_k over the items k in I(i)                    (equation 1)
        E = 1/2 sum_ij (t_ij - g(c + U_i . V_j))^2 + lambda/2 (|Y|^2 + |V|^2 + |W|^2)    (7)

    The vector of a user or item without ratings decays to 0, so its predictions are g(c).

    Settings:
        regularization: lambda, which stands for lambda_Y, lambda_V and lambda_W. The paper has
            0.001.
        centred: if true, g(c) is the mean training rating. If false, as in the paper, c is 0 and
            g(c) is the middle of the scale, which on sparse data does worse than the mean.
    """

    regularization: NonNegative = 0.2
    centred: bool = True

    grid = PMF.grid

    def predict_targets(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return logistic(self.c + pair_products(self.U, self.V, rows, columns))

    def start(self, train: Dataset, ratings: Layout, random: np.random.Generator) -> "CPMFLoss":
        users, items = train.shape
        self.c = logit(self.mean if self.centred else 0.5)
        Y, self.V, W = (self.random_rows(count, random) for count in (users, items, items))
        self.U = self.zero_rows(users)
        return CPMFLoss(self, ratings, Y, W)


class CPMFLoss:
    """E and its gradient in Y, V and W."""

    def __init__(self, model: CPMF, ratings: Layout, Y: Rows, W: Rows) -> None:
        self.model, self.ratings, self.Y, self.W = model, ratings, Y, W
        self.dY, self.dV, self.dW = (model.zero_rows(len(each)) for each in (Y, model.V, W))
        self.scores = np.empty_like(ratings[2])
        self.parameters = [Y.table, model.V.table, W.table]
        self.gradients = [self.dY.table, self.dV.table, self.dW.table]
        self.predictors = [model.U.table, model.V.table]

    def evaluate(self) -> tuple[float, float]:
        U, V, weight = self.model.U, self.model.V, self.model.regularization
        Y, W, dY, dV, dW = self.Y, self.W, self.dY, self.dV, self.dW
        penalty = penalise(Y, weight, dY) + penalise(V, weight, dV) + penalise(W, weight, dW)
        _score(self.ratings, self.model.c, Y, V, W, U, self.scores)
        predictions = logistic(self.scores)
        squared_errors = _add_gradient(self.ratings, predictions, U, V, dY, dV, dW)
        return squared_errors / 2 + penalty, squared_errors


# Two passes, with the logistic function between them: it is much faster on a whole array.


@kernel()
def _score(
    ratings: Layout, c: np.float32, Y: Rows, V: Rows, W: Rows, U: Rows, scores: np.ndarray
) -> None:
    """U by equation 1, and c + U_i . V_j for each rating."""
    starts, items, _ = ratings
    for user in range(len(U)):
        rated = range(starts[user], starts[user + 1])
        total = 0 * Y[user]
        for k in rated:
            total += W[items[k]]
        u = Y[user] + total / max(len(rated), 1)
        U[user] = u
        for k in rated:
            scores[k] = c + u @ V[items[k]]


@kernel()
def _add_gradient(
    ratings: Layout, predictions: np.ndarray, U: Rows, V: Rows, dY: Rows, dV: Rows, dW: Rows
) -> float:
    """Add the gradient of half the squared errors, and return their sum."""
    starts, items, targets = ratings
    squared_errors = 0.0
    for user in range(len(U)):
        rated = range(starts[user], starts[user + 1])
        u, du = U[user], 0 * U[user]
        for k in rated:
            item, g = items[k], predictions[k]
            error = g - targets[k]
            slope = error * (g - g * g)  # g' = g (1 - g)
            du += slope * V[item]
            dV[item] += slope * u
            squared_errors += error * error
        # By equation 1, U_i passes its gradient on to Y_i, and a share of it to each W_k.
        dY[user] += du
        share = du / max(len(rated), 1)
        for k in rated:
            dW[items[k]] += share
    return squared_errors
