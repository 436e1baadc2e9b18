"""The one loss behind PMF, CPMF, ICPMF, biased MF and SVD++, and its minimisation.

    E = 1/2 sum (t_ij - f(U_i . V_j))^2 + 1/2 sum penalty * (Y, V, W)^2 + 1/2 |C V|^2,  U = Y + A W

A averages over a user's rated items, and C compares an item with its neighbours; a model may have
neither. f is the logistic function, or else adds the mean. In that case two more columns carry
the biases: (a_i, 1) in U meets (1, b_j) in V.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import sparse

from recnb.compiled.products import add_product, add_transposed_product, layout, pair_products
from recnb.compiled.vectors import padded
from recnb.data.dataset import Dataset
from recnb.errors import Diverged
from recnb.models.base import Count, Natural, Positive
from recnb.models.baselines.biases import Scaled
from recnb.models.factorization.adam import Adam

PROGRESS = 1e-5  # a smaller fall in the validation RMSE of t is no improvement
PLATEAU = 0.2  # near 0 the loss is flat: do not stop until an entry could have moved this far
EXPLOSION = 1e3  # Adam's steps are bounded, so its loss explodes long before it overflows


@dataclass
class Descent(Scaled):
    """Full-batch Adam from N(0, `spread`^2), for at most `iterations` steps.

    The share `stopping` of the training ratings is set aside. The factors with the lowest error on
    it are kept, once `patience` steps have brought none lower; with a share of 0, the last are.
    `curve` then holds both errors at every step, and `best_iteration` the step that was kept.
    """

    factors: Count = 10
    learning_rate: Positive = 0.02
    spread: Positive = 0.05
    stopping: Annotated[float, Field(ge=0, lt=1)] = 0.05
    patience: Count = 40
    iterations: Count = 2000
    seed: Natural = 0

    is_biased: ClassVar[bool] = False
    implicit_power: ClassVar[float | None] = None  # A_ik is 1 / (user i's ratings)^power

    def penalties(self) -> tuple[float, float]:
        """The lambdas of the factors and of the biases."""
        raise NotImplementedError

    def contrasts(self, train: Dataset) -> sparse.csr_array | None:
        """C, if the model has a neighbour term."""
        return None

    def link(self, products: np.ndarray) -> np.ndarray:
        if self.is_biased:
            return products + self.mean
        return 1 / (1 + np.exp(-products.clip(-20, 20)))

    def predict_targets(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        users, items = self.user_vectors, self.item_vectors
        rows = np.arange(len(users), dtype=np.uint32)[rows]  # checks what the kernel does not
        columns = np.arange(len(items), dtype=np.uint32)[columns]
        pairs = map(np.array, np.broadcast_arrays(rows, columns))
        return self.link(pair_products(users, items, *pairs, self.width))

    def learn(self, train: Dataset) -> None:
        # Two streams, so that a seed gives the same start in tuning as in the final fit.
        for_stopping, for_start = np.random.default_rng(self.seed).spawn(2)
        targets = self.targets(train)
        self.mean = float(targets.mean())
        count = min(np.ceil(self.stopping * len(train)), len(train) - 1)
        is_held = for_stopping.permutation(len(train)) < count
        held = train.rows[is_held].astype(np.uint32), train.columns[is_held].astype(np.uint32)
        held_targets = targets[is_held]
        fitted = targets[~is_held], (train.rows[~is_held], train.columns[~is_held])
        loss = Loss(self, sparse.csr_array(fitted, shape=train.shape), self.contrasts(train))
        values, self.width = loss.start(for_start), loss.width
        adam = Adam(values)

        curve, lowest, limit = [], np.inf, None
        for step in range(self.iterations + 1):
            with np.errstate(over="ignore", invalid="ignore"):
                value = loss.evaluate(values)
            limit = limit or EXPLOSION * (value + 1)
            if not value < limit:
                raise Diverged(
                    f"{self!r} diverged at step {step}, its loss not finite or grown "
                    f"{EXPLOSION:,.0f}-fold: lower learning_rate"
                )
            users, items = loss.user_vectors, values[loss.items]
            errors = self.link(pair_products(users, items, *held, self.width)).clip(0, 1)
            errors = errors - held_targets
            error = np.sqrt(errors @ errors / count) if count else np.nan
            curve.append((loss.rmse, error))
            if not count or error < lowest - PROGRESS:
                lowest, self.best_iteration = error, step
                self.user_vectors, self.item_vectors = users.copy(), items.copy()
            elif (
                step - self.best_iteration >= self.patience and step * self.learning_rate >= PLATEAU
            ):
                break
            adam.step(loss.gradient, self.learning_rate)
        on_scale = np.array(curve) * (self.high - self.low)
        self.curve = pd.DataFrame(on_scale, columns=["training", "validation"])


class Loss:
    """E and its gradient, for Y, V and W stacked in one array."""

    def __init__(
        self, model: Descent, targets: sparse.csr_array, contrasts: sparse.csr_array | None
    ) -> None:
        users, items = targets.shape
        self.model = model
        self.users, self.items = slice(users), slice(users, users + items)
        self.rated = slice(users + items, None)
        self.starts, self.columns, self.targets = layout(targets)
        counts = np.diff(targets.indptr)
        self.rows = np.repeat(np.arange(users, dtype=np.uint32), counts)
        self.contrasts = None if contrasts is None else layout(contrasts)
        self.averages = None
        if model.implicit_power is not None:
            weights = (counts[self.rows] ** -model.implicit_power).astype(np.float32)
            self.averages = self.starts, self.columns, weights

        height = users + items * (1 if self.averages is None else 2)
        factors = model.factors
        self.penalty, self.width = padded(np.zeros((height, factors + 2 * model.is_biased)))
        self.penalty[:, :factors], bias_penalty = model.penalties()
        self.ones = [(self.users, factors + 1), (self.items, factors)] if model.is_biased else []
        if model.is_biased:
            self.penalty[self.users, factors] = self.penalty[self.items, factors + 1] = bias_penalty
        self.gradient = padded(self.penalty)[0]
        self.user_vectors, self.by_user = (padded(self.penalty[self.users])[0] for _ in range(2))
        self.gaps = padded(self.penalty[self.items])[0]

    def start(self, random: np.random.Generator) -> np.ndarray:
        values, factors = padded(np.zeros_like(self.penalty))[0], self.model.factors
        values[:, :factors] = random.normal(0, self.model.spread, (len(values), factors))
        for ones in self.ones:
            values[ones] = 1
        return values

    def evaluate(self, values: np.ndarray) -> float:
        """E. Also sets `gradient`, `user_vectors` (U) and the training `rmse`."""
        gradient = np.multiply(self.penalty, values, out=self.gradient)
        squares = float(np.vdot(gradient, values))
        users, items, by_user, width = (
            self.user_vectors,
            values[self.items],
            self.by_user,
            self.width,
        )
        users[:] = values[self.users]
        if self.averages:
            add_product(self.averages, values[self.rated], users, width)

        predictions = self.model.link(pair_products(users, items, self.rows, self.columns, width))
        errors = predictions - self.targets
        misfit = float(errors @ errors)
        if not self.model.is_biased:
            errors *= predictions * (1 - predictions)
        slopes = self.starts, self.columns, errors
        by_user.fill(0)
        add_product(slopes, items, by_user, width)
        add_transposed_product(slopes, users, gradient[self.items], width)
        gradient[self.users] += by_user
        if self.averages:
            by_user[:, self.model.factors :] = 0  # W has no biases
            add_transposed_product(self.averages, by_user, gradient[self.rated], width)
        if self.contrasts:
            self.gaps.fill(0)
            add_product(self.contrasts, items, self.gaps, width)
            add_transposed_product(self.contrasts, self.gaps, gradient[self.items], width)
            squares += float(np.vdot(self.gaps, self.gaps))
        for ones in self.ones:
            gradient[ones] = 0

        self.rmse = (misfit / len(errors)) ** 0.5
        return (misfit + squares) / 2
