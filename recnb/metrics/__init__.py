"""Exact metrics, with no sampled negatives. A tie counts as the mean over all of its orders."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from recnb.data.dataset import Dataset
from recnb.metrics.evidence import Evidence, agreements, correlations, gather
from recnb.metrics.metric import Metric, Score, Tally
from recnb.metrics.names import at_k, named
from recnb.metrics.own import per_rating, per_user

__all__ = [
    "Evidence",
    "Metric",
    "Score",
    "Tally",
    "agreements",
    "auc",
    "average_precision",
    "coverage",
    "doa",
    "gather",
    "hit_rate",
    "kendall_tau",
    "mae",
    "mrr",
    "named",
    "ndcg",
    "novelty",
    "per_rating",
    "per_user",
    "precision",
    "recall",
    "rmse",
]


@dataclass(frozen=True)
class DOA:
    """Per cent: `macro` averages the users, and `micro` pools their pairs."""

    macro: float
    micro: float
    per_user: pd.Series = field(repr=False)
    _warm: Tally = field(repr=False)

    @property
    def micro_warm(self) -> float:
        """`micro` over the pairs whose two items both occur in training."""
        return self._warm.value


@dataclass(frozen=True)
class AUC(Score):
    """A `Score` that also gives its warm form."""

    _warm: Tally = field(repr=False)

    @property
    def warm(self) -> float:
        """The same mean, over the pairs whose two items both occur in training."""
        return self._warm.value


def doa(model: Any, train: Dataset, test: Dataset, exclude: Dataset | None = None) -> DOA:
    """Degree of agreement: the per cent of (test item, negative) pairs ranked in that order.

    Judges a `model` fitted on `train` by `test`, leaving the ratings of `exclude` out. The result
    has `macro`, `micro`, `micro_warm` and `per_user`.
    """
    evidence = gather(model, train, test, exclude)
    macro, micro, warm = (
        named(name).tally(evidence, train, test)
        for name in ("macro_doa", "micro_doa", "micro_doa_warm")
    )
    return DOA(macro.value, micro.value, macro.score(test.users).per_user, warm)


def auc(model: Any, train: Dataset, test: Dataset, exclude: Dataset | None = None) -> AUC:
    """The share of a user's negatives that rank below their test items, averaged over users.

    Judges a `model` fitted on `train` by `test`, leaving the ratings of `exclude` out. The result
    has `mean`, `warm` and `per_user`.
    """
    evidence = gather(model, train, test, exclude)
    plain, warm = (named(name).tally(evidence, train, test) for name in ("auc", "auc_warm"))
    return AUC(plain.value, plain.score(test.users).per_user, warm)


def ndcg(
    model: Any, train: Dataset, test: Dataset, exclude: Dataset | None = None, k: int = 10
) -> Score:
    """Discounted gain of the top `k`, over the best possible; test items are equally relevant.

    Judges a `model` fitted on `train` by `test`, leaving the ratings of `exclude` out. The result
    has `mean` and `per_user`.
    """
    return at_k("ndcg", k)(model, train, test, exclude)


def recall(
    model: Any, train: Dataset, test: Dataset, exclude: Dataset | None = None, k: int = 10
) -> Score:
    """The share of a user's test items that are in their top `k`.

    Judges a `model` fitted on `train` by `test`, leaving the ratings of `exclude` out. The result
    has `mean` and `per_user`.
    """
    return at_k("recall", k)(model, train, test, exclude)


def precision(
    model: Any, train: Dataset, test: Dataset, exclude: Dataset | None = None, k: int = 10
) -> Score:
    """The number of a user's test items in their top `k`, divided by `k`.

    Judges a `model` fitted on `train` by `test`, leaving the ratings of `exclude` out. The result
    has `mean` and `per_user`.
    """
    return at_k("precision", k)(model, train, test, exclude)


def hit_rate(
    model: Any, train: Dataset, test: Dataset, exclude: Dataset | None = None, k: int = 10
) -> Score:
    """The share of users with a test item in their top `k`.

    Judges a `model` fitted on `train` by `test`, leaving the ratings of `exclude` out. The result
    has `mean` and `per_user`.
    """
    return at_k("hit_rate", k)(model, train, test, exclude)


def mrr(
    model: Any, train: Dataset, test: Dataset, exclude: Dataset | None = None, k: int = 10
) -> Score:
    """One over the place of a user's best test item, or 0 if it is not in their top `k`.

    Judges a `model` fitted on `train` by `test`, leaving the ratings of `exclude` out. The result
    has `mean` and `per_user`.
    """
    return at_k("mrr", k)(model, train, test, exclude)


def average_precision(
    model: Any, train: Dataset, test: Dataset, exclude: Dataset | None = None, k: int = 10
) -> Score:
    """The mean over a user's test items of the precision at each; 0 for those below the top `k`.

    Judges a `model` fitted on `train` by `test`, leaving the ratings of `exclude` out. The result
    has `mean` and `per_user`.
    """
    return at_k("average_precision", k)(model, train, test, exclude)


def coverage(
    model: Any, train: Dataset, test: Dataset, exclude: Dataset | None = None, k: int = 10
) -> Score:
    """The share of the rated items that are in some user's top `k`.

    Judges a `model` fitted on `train` by `test`, leaving the ratings of `exclude` out. The result
    has `mean`; its `per_user` is None.
    """
    return at_k("coverage", k)(model, train, test, exclude)


def novelty(
    model: Any, train: Dataset, test: Dataset, exclude: Dataset | None = None, k: int = 10
) -> Score:
    """The mean over a user's top `k` of -log2(the share of training users who have the item).

    Judges a `model` fitted on `train` by `test`, leaving the ratings of `exclude` out. The result
    has `mean` and `per_user`.
    """
    return at_k("novelty", k)(model, train, test, exclude)


def rmse(model: Any, train: Dataset, test: Dataset) -> Score:
    """Root mean squared error of a `model` fitted on `train`, pooled over the ratings of `test`.

    The result has `mean` and `per_user`.
    """
    return named("rmse")(model, train, test)


def mae(model: Any, train: Dataset, test: Dataset) -> Score:
    """Mean absolute error of a `model` fitted on `train`, pooled over the ratings of `test`.

    The result has `mean` and `per_user`.
    """
    return named("mae")(model, train, test)


def kendall_tau(before: Any, after: Any, items: Any = None) -> Score:
    """Tau-b between the rankings of two fitted models, over all items or the ids in `items`.

    The result has the `mean` over the users with a training rating in `before`, and `per_user`.
    A constant ranking gives 0.
    """
    train = before.fitted_on
    columns = np.arange(len(train.items)) if items is None else train.item_columns(items)
    rows, [tau] = correlations(before, after, [columns])
    return named("kendall_tau").tally({"row": rows, "tau": tau}, train, train).score(train.users)
