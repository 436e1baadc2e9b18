"""Decorators that turn a reader's function into a metric, which a study treats like its own."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from recnb.data.dataset import Dataset
from recnb.errors import InputError
from recnb.metrics.evidence import Evidence
from recnb.metrics.formulas import Among, Sums, over_ratings, positives, top_lists
from recnb.metrics.metric import Metric
from recnb.metrics.names import checked_k, register

Decorator = Callable[[Callable[..., Any]], Metric]


def per_user(
    k: int = 10,
    *,
    label: str | None = None,
    higher_is_better: bool = True,
    smallest_effect: float = 0.002,
) -> Decorator:
    """Make a ranking metric, the mean over users of `function(top, relevant, train)`.

    `top` holds the columns of one user's best `k` items, best first, and `relevant` those of their
    test items. If the function also has a parameter `user`, that is the user's row. It returns one
    finite number. The metric takes the function's name.

    Args:
        k: The length of the top list.
        label: What tables and figures call it; its name by default.
        higher_is_better: The direction of a win.
        smallest_effect: The smallest difference of interest; a smaller one is a tie.

    Returns:
        A decorator, whose result is a `Metric` that `named` finds.
    """
    if callable(k):
        raise InputError("Write @metrics.per_user(k=10), with the brackets")
    k = checked_k(k, "per_user")

    def decorate(function: Callable[..., Any]) -> Metric:
        wants_user = "user" in inspect.signature(function).parameters
        _check_arguments(function, ["top", "relevant", "train"], ["user"] if wants_user else [])
        facts = _facts(function, label, higher_is_better, smallest_effect)
        formula = partial(_for_each_user, function, wants_user)
        return register(Metric(kind="ranking", formula=formula, k=k, top=k, **facts))

    return decorate


def per_rating(
    *, label: str | None = None, higher_is_better: bool = False, smallest_effect: float = 0.002
) -> Decorator:
    """Make a rating metric, the mean over test ratings of `function(predicted, actual)`.

    The function takes two arrays, and returns one finite number for each rating. The metric takes
    the function's name.

    Args:
        label: What tables and figures call it; its name by default.
        higher_is_better: The direction of a win; by default the values are errors.
        smallest_effect: The smallest difference of interest; a smaller one is a tie.

    Returns:
        A decorator, whose result is a `Metric` that `named` finds.
    """

    def decorate(function: Callable[..., Any]) -> Metric:
        _check_arguments(function, ["predicted", "actual"], [])
        facts = _facts(function, label, higher_is_better, smallest_effect)
        formula = partial(_for_each_rating, function)
        return register(Metric(kind="rating", formula=formula, pooling="ratings", **facts))

    return decorate


def _check_arguments(function: Callable[..., Any], placed: list[str], named: list[str]) -> None:
    if not getattr(function, "__name__", "").isidentifier():
        raise InputError("A metric takes its function's name, so define the function with def")
    try:
        inspect.signature(function).bind(*placed, **dict.fromkeys(named))
    except TypeError:
        arguments = ", ".join(placed + named)
        raise InputError(f"{function.__name__} must take the arguments ({arguments})") from None


def _facts(
    function: Callable[..., Any], label: str | None, higher_is_better: bool, smallest_effect: float
) -> dict[str, Any]:
    if not isinstance(smallest_effect, Real) or not 0 <= smallest_effect < math.inf:
        raise InputError(f"smallest_effect must be a number from 0 up, not {smallest_effect!r}")
    return {
        "name": function.__name__,
        "label": label or function.__name__,
        "higher_is_better": bool(higher_is_better),
        "smallest_effect": float(smallest_effect),
        "is_built_in": False,
    }


def _for_each_user(
    function: Callable[..., Any],
    wants_user: bool,
    metric: Metric,
    found: Evidence,
    train: Dataset,
    test: Dataset,
    among: Among,
) -> Sums:
    rows, lists = top_lists(metric, found, test, among)
    chosen = np.flatnonzero(positives(found, among))
    chosen = chosen[np.lexsort((test.columns[chosen], test.rows[chosen]))]
    relevant = np.split(test.columns[chosen], np.searchsorted(test.rows[chosen], rows))[1:]
    totals, weights = np.zeros((2, len(test.users)))
    for row, top, items in zip(rows, lists, relevant, strict=True):
        extra = {"user": int(row)} if wants_user else {}
        value = function(top[top >= 0], items, train, **extra)
        if not isinstance(value, Real | np.bool_) or not math.isfinite(value):
            raise InputError(
                f"{metric.name} must return one finite number, "
                f"but gave {value!r} for user {test.users[row]!r}"
            )
        totals[row], weights[row] = value, 1
    return totals, weights


def _for_each_rating(
    function: Callable[..., Any],
    metric: Metric,
    found: Evidence,
    train: Dataset,
    test: Dataset,
    among: Among,
) -> Sums:
    values = np.asarray(function(found["prediction"].copy(), test.values.astype(float)))
    is_numbers = values.shape == (len(test),) and values.dtype.kind in "biuf"
    if not is_numbers or not np.isfinite(values).all():
        raise InputError(f"{metric.name} must return one finite number for each rating")
    return over_ratings(values.astype(float), test, among)
