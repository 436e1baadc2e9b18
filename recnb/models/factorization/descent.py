"""How PMF, CPMF, ICPMF, biased MF and SVD++ are trained: Adam, and when to stop.

Each of those models has a file of its own, with its prediction, its loss and its gradient.
"""

from dataclasses import dataclass
from typing import Annotated, Protocol

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import sparse

from recnb.compiled.products import Layout, layout
from recnb.compiled.vectors import Rows
from recnb.data.dataset import Dataset
from recnb.errors import Diverged
from recnb.machine import kernel
from recnb.models.base import Count, Natural, Positive
from recnb.models.baselines.scaled import Scaled
from recnb.models.factorization.adam import Adam

# For the grids. A descent takes about 0.4 / step iterations, so the smallest cost the most.
STEPS = [0.00005, 0.0001, 0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2]

CAP, CAP_WITHOUT_STOPPING = 100_000, 2_000
TOLERANCE = 1e-5  # a smaller fall in the validation RMSE of t is no gain
PLATEAU = 0.2  # near 0 the loss is flat: do not stop until an entry could have moved this far
EXPLOSION = 1e3  # Adam's steps are bounded, so its loss explodes long before it overflows


class Loss(Protocol):
    """What the descent needs of a model. All its arrays are float32, and change in place."""

    parameters: list[np.ndarray]  # what Adam moves
    gradients: list[np.ndarray]  # one for each parameter
    predictors: list[np.ndarray]  # what the model predicts from, kept from the best iteration

    def evaluate(self) -> tuple[float, float]:
        """Bring `gradients` and `predictors` up to date. Returns E and the squared errors' sum."""


@dataclass
class Descent(Scaled):
    """A factor model of ratings, trained by Adam on the whole gradient.

    The share `stopping` of the training ratings is set aside, and the iteration that predicts them
    best is kept. Afterwards `curve` has the RMSE on both parts at every iteration,
    `best_iteration` the one that was kept, `iterations_run` the last one, and `stopped_early`
    whether the patience ended the descent, and not the cap.

    Settings:
        factors: the length D of each user's and item's vector.
        learning_rate: Adam's step.
        spread: the standard deviation of the starting values, which are Gaussian around 0.
        stopping: the share of the ratings that is set aside. With 0, every rating is fitted and
            all `iterations` are run.
        patience: how many iterations may pass without a gain on that share.
        iterations: the cap on their number. None is 100,000, far more than any step of the grids
            needs, and 2,000 if `stopping` is 0.
        seed: of the starting values and of that share.
    """

    factors: Count = 10
    learning_rate: Positive = 0.02
    spread: Positive = 0.01
    stopping: Annotated[float, Field(ge=0, lt=1)] = 0.05
    patience: Count = 40
    iterations: Count | None = None
    seed: Natural = 0

    def start(self, train: Dataset, ratings: Layout, random: np.random.Generator) -> Loss:
        """Set the model to its starting values, with item vectors `V`, and return its loss.

        `ratings` holds the targets t that are to be fitted, user by user.
        """
        raise NotImplementedError

    def random_rows(self, count: int, random: np.random.Generator) -> Rows:
        """Starting values for `count` vectors."""
        return Rows(random.normal(0, self.spread, (count, self.factors)))

    def zero_rows(self, count: int) -> Rows:
        """Room for `count` vectors."""
        return Rows(np.zeros((count, self.factors), np.float32))

    def learn(self, train: Dataset) -> None:
        # Two streams, so that a seed gives the same start in tuning as in the final fit.
        for_stopping, for_start = np.random.default_rng(self.seed).spawn(2)
        targets = self.targets(train)
        self.mean = float(targets.mean())
        count = min(np.ceil(self.stopping * len(train)), len(train) - 1)
        is_held = for_stopping.permutation(len(train)) < count
        fitted = targets[~is_held], (train.rows[~is_held], train.columns[~is_held])
        ratings = layout(sparse.csr_array(fitted, shape=train.shape))
        loss = self.start(train, ratings, for_start)
        rows, columns = np.array([train.rows[is_held], train.columns[is_held]], dtype=np.int64)
        self._descend(loss, len(train) - int(count), rows, columns, targets[is_held])

    def _descend(
        self, loss: Loss, fitted: int, rows: np.ndarray, columns: np.ndarray, targets: np.ndarray
    ) -> None:
        """Minimise a loss over `fitted` ratings, and stop by the error on these other ones."""
        optimisers = [Adam(parameter) for parameter in loss.parameters]
        best = [array.copy() for array in loss.predictors]
        curve, lowest, limit = [], np.inf, np.inf
        cap = self.iterations or (CAP if len(targets) else CAP_WITHOUT_STOPPING)
        for step in range(cap + 1):
            value, squared_errors = loss.evaluate()
            if not value < limit:
                raise Diverged(
                    f"{self!r} diverged at step {step}, its loss not finite or grown "
                    f"{EXPLOSION:,.0f}-fold: lower learning_rate"
                )
            if step == 0:
                limit = EXPLOSION * (value + 1)

            error = _rmse(self.predict_targets(rows, columns), targets)
            curve.append(((squared_errors / fitted) ** 0.5, error))
            if not len(targets) or error < lowest - TOLERANCE:
                lowest, self.best_iteration = error, step
                _copy(loss.predictors, into=best)
            is_past_plateau = step * self.learning_rate >= PLATEAU
            self.stopped_early = is_past_plateau and step - self.best_iteration >= self.patience
            if self.stopped_early:
                break

            for adam, gradient in zip(optimisers, loss.gradients, strict=True):
                adam.step(gradient, self.learning_rate)

        _copy(best, into=loss.predictors)
        self.iterations_run = step
        on_scale = np.array(curve) * (self.high - self.low)
        self.curve = pd.DataFrame(on_scale, columns=["training", "validation"])

    @property
    def item_factors(self) -> np.ndarray:
        """V, as items by factors. `similar_items` compares its rows."""
        return self.V.values  # type: ignore[attr-defined]  # each model's `start` sets V

    def predict_pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        rows, columns = np.array(np.broadcast_arrays(rows, columns), dtype=np.int64)
        return super().predict_pairs(rows, columns)


def _copy(arrays: list[np.ndarray], into: list[np.ndarray]) -> None:
    for source, destination in zip(arrays, into, strict=True):
        destination[:] = source


@kernel()
def _rmse(predictions: np.ndarray, targets: np.ndarray) -> float:
    """Of predictions that are clipped to the scale; NaN if there are none."""
    total = 0.0
    for k in range(len(targets)):
        total += (min(max(predictions[k], 0.0), 1.0) - targets[k]) ** 2
    return np.sqrt(total / len(targets))
