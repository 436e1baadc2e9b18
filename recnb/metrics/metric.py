"""A metric, and its sums for each user, from which means, groups and paired tests all start."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from recnb.data.dataset import Dataset
from recnb.errors import CannotRun, InputError
from recnb.metrics.evidence import Evidence, gather


@dataclass(frozen=True)
class Score:
    """A metric's `mean` over the test set, and its value `per_user` by id (None if it has none)."""

    mean: float
    per_user: pd.Series | None = field(repr=False)

    def __float__(self) -> float:
        return self.mean


@dataclass(frozen=True)
class Metric:
    """One way to judge a model. Call it as `metric(model, train, test)` for a `Score`.

    Attributes:
        name: What parameters and result files call it.
        label: What tables and figures call it.
        kind: The evidence that it reads: "ranking", "rating", or "agreement" between two fits.
        formula: Takes the metric, the evidence, `train`, `test` and a mask over `test` or None.
            Gives each user's total and weight; or, without `per_user`, the value and its users.
        k: How many of the best items count; 0 if the whole ranking does.
        top: The length of the top lists that its evidence must hold; 0 if it reads none.
        pooling: What counts once in the mean: "users", "pairs" of items, or "ratings".
        is_root: Whether its value is the square root of that mean.
        higher_is_better: The direction of a win.
        decimals: How many are shown.
        tolerance: How far two processors may disagree.
        smallest_effect: The smallest difference of interest; a smaller one is a tie.
        per_user: Whether each user has a value, which a paired test needs.
        is_built_in: False for a reader's own.
        tuned_by: The name of the metric to tune for, or None if none should be.
    """

    name: str
    label: str = field(repr=False)
    kind: Literal["ranking", "rating", "agreement"] = field(repr=False)
    formula: Callable[..., tuple[Any, Any]] = field(repr=False)
    k: int = field(default=0, repr=False)
    top: int = field(default=0, repr=False)
    pooling: Literal["users", "pairs", "ratings"] = field(default="users", repr=False)
    is_root: bool = field(default=False, repr=False)
    higher_is_better: bool = field(default=True, repr=False)
    decimals: int = field(default=4, repr=False)
    tolerance: float = field(default=0.0005, repr=False)
    smallest_effect: float = field(default=0.002, repr=False)
    per_user: bool = field(default=True, repr=False)
    is_built_in: bool = field(default=True, repr=False)
    tuned_by: str | None = field(default="", repr=False)  # left out, it is the metric's own name

    def __post_init__(self) -> None:
        if self.tuned_by == "":
            object.__setattr__(self, "tuned_by", self.name)

    def __call__(
        self, model: Any, train: Dataset, test: Dataset, exclude: Dataset | None = None
    ) -> Score:
        """Judge a model fitted on `train`. `exclude` holds ratings to leave out of the ranking."""
        if self.kind == "agreement":
            raise InputError(f"{self.name} compares two fits: call kendall_tau(before, after)")
        evidence = gather(model, train, test, exclude, self.kind, self.top)
        return self.tally(evidence, train, test).score(train.users)

    def tally(
        self, evidence: Evidence, train: Dataset, test: Dataset, among: np.ndarray | None = None
    ) -> "Tally":
        """Sum a fit's evidence by user, over all the ratings of `test` or those `among` marks."""
        if not self.per_user:
            return Tally(self, None, None, (self.formula(self, evidence, train, test, among),))
        totals, weights = (
            sums.astype(float) for sums in self.formula(self, evidence, train, test, among)
        )
        if self.pooling == "users":
            is_judged = weights > 0
            totals = np.divide(totals, weights, out=np.zeros(len(totals)), where=is_judged)
            weights = is_judged.astype(float)
        return Tally(self, totals, weights)


@dataclass(frozen=True, eq=False)
class Tally:
    """A metric's total and weight for every user; the weight is 0 for those not judged.

    Tallies of several folds add up. A metric without a value per user has no totals or weights,
    but `folds`: the value in each, and how many users it judged.
    """

    metric: Metric
    totals: Any
    weights: Any
    folds: tuple[tuple[float, int], ...] = ()

    def __add__(self, other: "Tally") -> "Tally":
        if not self.metric.per_user:
            return Tally(self.metric, None, None, self.folds + other.folds)
        return Tally(self.metric, self.totals + other.totals, self.weights + other.weights)

    @property
    def n(self) -> int:
        """How many ratings were judged, or for the other kinds of metric how many users."""
        if not self.metric.per_user:
            return max(users for _, users in self.folds)
        if self.metric.pooling == "ratings":
            return int(self.weights.sum())
        return int(np.count_nonzero(self.weights))

    @property
    def value(self) -> float:
        """The metric over all that was judged. Raises `CannotRun` if nothing was."""
        if not self.n:
            raise CannotRun(f"no test rating can be judged by {self.metric.name}")
        if not self.metric.per_user:
            return float(np.mean([value for value, users in self.folds if users]))
        return float(self.ratio(self.totals.sum(), self.weights.sum()))

    def ratio(self, totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The metric's value for these sums of totals and of weights."""
        return np.sqrt(totals / weights) if self.metric.is_root else totals / weights

    def score(self, users: pd.Index) -> Score:
        """The value, and that of each judged user under their id in `users`."""
        if not self.metric.per_user:
            return Score(self.value, None)
        judged = self.weights > 0
        values = self.ratio(self.totals[judged], self.weights[judged])
        ids = users[judged].rename("user")
        return Score(self.value, pd.Series(values, ids, name=self.metric.name))
