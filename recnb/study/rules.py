"""Rules for the usual shapes of a claim. Each gives a verdict, its evidence and its effect.

"Better" is always a paired test that is sure, after Holm's correction among the rule's own
tests, and larger than the metric's smallest effect of interest.
"""

from collections.abc import Sequence
from math import ceil
from typing import Any

import pandas as pd

from recnb.errors import CannotRun, InputError
from recnb.metrics import named
from recnb.study.claims import Ruling, verdict
from recnb.study.results import MethodAt, Results
from recnb.study.significance import Estimate


def beats(
    results: Results,
    method: str,
    rivals: str | Sequence[str],
    metrics: str | Sequence[str] | None = None,
    share: float = 1.0,
) -> Ruling:
    """The method is better than each rival, by each metric, at this share of the settings.

    The effect is the difference that decides, by the first metric: the least of those needed.
    With a share below 1, a setting at which either side could not run is left out.
    """
    names, metrics = _listed(rivals), _listed(metrics or results.metrics[0])
    results.only(names)  # refuses a misspelt name
    for metric in metrics:
        if share == 1 or method not in results.methods:
            results.require(method, metric=metric)
        if not named(metric).per_user:
            raise CannotRun(f"{metric} has no value for each user, and so no test")
    # One loss settles the claim, even if another rival was too large to run.
    refused = [name for name in names if name not in [*results.methods, *results.left_out]]
    present = [name for name in names if name not in refused] or names
    for name in present:
        if share == 1 or name not in results.methods:
            results.require(name, metric=metrics[0])
    tests = results.test([(method, name) for name in present], metrics)
    if not len(tests):
        raise CannotRun(f"{method} and its rivals were not measured at the same settings")

    wins = (tests.outcome == "better").groupby([tests.against, tests.metric], sort=False)
    found = verdict(won.sum() >= _needed(len(won), share) for _, won in wins)
    if found == "reproduced":
        results.require(*refused, metric=metrics[0])
    deciding = {}
    for name in present:
        best_first = sorted(results.differences(method, name, metrics[0]), key=lambda e: -e.gain)
        deciding[name] = best_first[_needed(len(best_first), share) - 1]
    closest = min(deciding, key=lambda name: deciding[name].gain)

    counts = tests.outcome.value_counts()
    evidence = f"{method} against {closest}: {deciding[closest]} in {_label(metrics[0])}."
    if len(tests) > 1:
        better, worse = counts.get("better", 0), counts.get("worse", 0)
        evidence = (
            f"{method} is better in {better} and worse in {worse} of {len(tests)} tests. The "
            f"one that decides is against {closest}: {deciding[closest]} in {_label(metrics[0])}."
        )
    return Ruling(found, evidence, deciding[closest], tests)


def peaks(results: Results, method: str, x: str, metric: str | None = None) -> Ruling:
    """As the setting `x` grows the method gets better, and then worse.

    Some inner value must be better than both ends. The effect is the best inner value's lead
    over the nearer end.
    """
    metric = metric or results.metrics[0]
    curve = _curve(results, method, x, metric)
    first, *inner, last = curve.index
    pairs = [_pair(method, x, value, end) for value in inner for end in (first, last)]
    tests = results.test(pairs, [metric])
    beats_both = (tests.outcome == "better").to_numpy().reshape(-1, 2).all(axis=1)
    best = _best(curve[inner], metric)
    effect = _least([_lead(results, method, x, best, end, metric) for end in (first, last)])
    evidence = _described(curve, x, metric, [first, best, last])
    return Ruling(verdict([beats_both.any()]), evidence, effect, tests)


def best_at(results: Results, method: str, x: str, value: Any, metric: str | None = None) -> Ruling:
    """No other value of the setting `x` is better than this one, and at least one is worse.

    If another is better, but the curve does peak inside its range, the claim holds partly. The
    effect is this value's lead over the best of the others.
    """
    metric = metric or results.metrics[0]
    curve = _curve(results, method, x, metric)
    if value not in curve.index:
        raise CannotRun(f"{x} = {value:g} was not among the values tried")
    others = curve.drop(value)
    tests = results.test([_pair(method, x, value, other) for other in others.index], [metric])
    outcomes = set(tests.outcome)
    if "worse" in outcomes:
        has_peak = peaks(results, method, x, metric).verdict == "reproduced"
        found = verdict([has_peak], size=[False])
    else:
        found = verdict(["better" in outcomes])
    best = _best(others, metric)
    evidence = _described(curve, x, metric, [curve.index[0], value, best, curve.index[-1]])
    return Ruling(found, evidence, _lead(results, method, x, value, best, metric), tests)


def changes(
    results: Results,
    method: str,
    x: str,
    values: Sequence[Any],
    outcome: str,
    metric: str | None = None,
) -> Ruling:
    """Along these `values` of the setting `x`, the method gets "better", or "worse".

    The last value must have that outcome against the first, and no step may have the opposite.
    The effect is the last less the first. With further settings, this must hold at each.
    """
    metric = metric or results.metrics[0]
    if outcome not in ("better", "worse"):
        raise InputError(f'The outcome must be "better" or "worse", not {outcome!r}')
    for value in values:
        results.where(**{x: value}).require(method, metric=metric)
    if len(values) < 2:
        raise CannotRun(f"a change needs at least two values of {x}")
    whole = _pair(method, x, values[-1], values[0])
    steps = [_pair(method, x, b, a) for a, b in zip(values, values[1:], strict=False)]
    tests = results.test([whole, *steps], [metric])
    overall = results.differences(*whole, metric)
    opposite = "worse" if outcome == "better" else "better"
    is_turned = tests.outcome == opposite
    found = verdict([*(tests.outcome[: len(overall)] == outcome), not is_turned.any()])
    effect = _least(overall) if outcome == "better" else max(overall, key=lambda each: each.gain)
    evidence = f"From {x} = {values[0]:g} to {values[-1]:g}, {_label(metric)} changes by {effect}."
    if is_turned.any():
        evidence += f" It goes the other way in {is_turned.sum()} of {len(tests)} tests."
    return Ruling(found, evidence, effect, tests)


def hardest(tests: pd.DataFrame, count: int = 1) -> pd.DataFrame:
    """Of paired `tests`, those with the `count` smallest gains for each metric and setting."""
    signs = [1 if named(name).higher_is_better else -1 for name in tests.metric]
    gains = (tests.difference * signs).groupby([tests.metric, tests.setting])
    return tests[gains.rank(method="first") <= count]


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _needed(count: int, share: float) -> int:
    return max(1, ceil(count * share - 1e-9))


def _label(metric: str) -> str:
    label = named(metric).label.removesuffix(" (%)")
    return label.replace("Warm", "warm").replace("Macro", "macro").replace("Micro", "micro")


def _curve(results: Results, method: str, x: str, metric: str) -> pd.Series:
    curve = results.series(method, x, metric).sort_index()
    if len(curve) < 3:
        raise CannotRun(f"a peak needs at least three values of {x}")
    return curve


def _best(curve: pd.Series, metric: str) -> Any:
    """Of values that another processor could swap, the first."""
    scores = curve if named(metric).higher_is_better else -curve
    return scores.index[scores >= scores.max() - named(metric).tolerance / 50][0]


def _pair(method: str, x: str, value: Any, other: Any) -> tuple[MethodAt, MethodAt]:
    return (method, {x: value}), (method, {x: other})


def _lead(results: Results, method: str, x: str, value: Any, other: Any, metric: str) -> Estimate:
    return _least(results.differences(*_pair(method, x, value, other), metric))


def _least(differences: Sequence[Estimate]) -> Estimate:
    return min(differences, key=lambda each: each.gain)


def _described(curve: pd.Series, x: str, metric: str, values: Sequence[Any]) -> str:
    decimals = named(metric).decimals
    points = [f"{curve[value]:.{decimals}f} at {value:g}" for value in sorted(set(values))]
    return f"By {x}, {_label(metric)} is {', '.join(points)}."
