"""What an experiment measured: a tidy frame, with each user's sums beside it for paired tests."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from recnb.errors import CannotRun, InputError, suggestion
from recnb.metrics import Tally, named
from recnb.study import significance
from recnb.study.readings import Reading
from recnb.study.significance import Estimate

COLUMNS = ["method", "setting", "repeat", "metric", "value", "n", "status"]

# One side of a paired test: a method's name, alone or with a setting.
MethodAt = str | tuple[str, dict[str, Any]]


def as_json(setting: Mapping[str, Any]) -> str:
    return json.dumps(setting, sort_keys=True, ensure_ascii=False, default=_as_plain)


def _as_plain(value: Any) -> Any:
    """A reader's setting may be anything, such as a function or a table."""
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.size <= 20):
        return value.tolist()
    if hasattr(value, "get_settings") and not isinstance(value, type):
        return {type(value).__name__: value.get_settings()}
    return getattr(value, "__name__", type(value).__name__)


class Key(NamedTuple):
    method: str
    setting: str  # as JSON
    metric: str


@dataclass(eq=False)
class Measurement:
    """One metric of one method at one setting: a row for each fold, and the users' sums."""

    method: str
    setting: dict[str, Any]
    metric: str
    # Each row is the repeat, the value, n and the status.
    rows: list[tuple[int, float, int, str]] = field(default_factory=list)
    sums: Tally | None = None
    refusal: CannotRun | None = None  # a method that misses one fold has no mean to compare
    estimate: Estimate | None = None  # kept once the users have been resampled

    def add(self, repeat: int, outcome: Tally | CannotRun) -> None:
        if isinstance(outcome, CannotRun):
            self.refusal = self.refusal or outcome
            self.rows.append((repeat, np.nan, 0, str(outcome)))
        elif outcome.n:
            self.rows.append((repeat, outcome.value, outcome.n, "ok"))
            if outcome.metric.per_user:
                # Each fold weighs the same, so that a test's difference is that of two means.
                weight = outcome.weights.sum()
                scaled = Tally(outcome.metric, outcome.totals / weight, outcome.weights / weight)
                self.sums = scaled if self.sums is None else self.sums + scaled
        else:
            self.rows.append((repeat, np.nan, 0, "no test rating to judge"))

    @cached_property
    def key(self) -> Key:
        return Key(self.method, as_json(self.setting), self.metric)

    @property
    def values(self) -> list[float]:
        """One for each fold that had something to judge; none if the method was not run."""
        return [] if self.refusal else [value for _, value, n, _ in self.rows if n]

    @property
    def status(self) -> str:
        return str(self.refusal or ("ok" if self.values else self.rows[0][-1]))

    def require(self) -> Self:
        if not self.values:
            raise self.refusal or CannotRun(self.status)
        return self

    def fits(self, setting: Mapping[str, Any]) -> bool:
        """A method without a setting, as popularity is without factors, fits every value."""
        return all(self.setting.get(name, value) == value for name, value in setting.items())


@dataclass(frozen=True, eq=False)
class Origin:
    """What all results of one study share."""

    parameters: dict[str, Any]
    seed: int
    is_user: np.ndarray  # who has a rating, and so is drawn by the bootstrap


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The measurements of an experiment. Look at `frame`, or ask with the methods below.

    A misspelt method, metric or setting is an error. A method that could not run, or that the
    parameter `methods` left out, raises `CannotRun` with the reason.
    """

    measurements: Sequence[Measurement]
    origin: Origin
    experiment: str
    left_out: tuple[str, ...] = ()
    tuned_for_each: bool = False  # some method was tuned apart for each metric
    tuned_once: bool = False  # some method was tuned in the first fold only
    whole: "Results | None" = None  # of which these are a selection

    @property
    def rows(self) -> pd.DataFrame:
        """The rows of results.csv, where `setting` is JSON."""
        rows = [
            (m.method, m.key.setting, repeat, m.metric, value, n, status)
            for m in self.measurements
            for repeat, value, n, status in m.rows
        ]
        return pd.DataFrame(rows, columns=COLUMNS)

    @property
    def frame(self) -> pd.DataFrame:
        """One row a fold: method, a column for each setting, repeat, metric, value, n, status."""
        labels = self._labels([m for m in self.measurements for _ in m.rows])
        return labels.join(self.rows.drop(columns=["method", "setting"]))

    def summary(self) -> pd.DataFrame:
        """One row for all folds: method, settings, metric, mean, sd, first, repeats, n, status."""
        found = self.measurements
        return self._labels(found).assign(
            metric=[m.metric for m in found],
            mean=[np.mean(m.values) if m.values else np.nan for m in found],
            sd=[np.std(m.values, ddof=1) if len(m.values) > 1 else np.nan for m in found],
            first=[m.values[0] if m.values else np.nan for m in found],
            repeats=[len(m.values) for m in found],
            n=[round(np.mean([n for _, _, n, _ in m.rows])) for m in found],
            status=[m.status for m in found],
        )

    def _labels(self, found: Sequence[Measurement]) -> pd.DataFrame:
        table = pd.DataFrame({"method": [m.method for m in found]})
        for name in self.settings:
            # NaN where a method lacks the setting; None is a value, as in steps=None.
            table[name] = pd.Series([m.setting.get(name, np.nan) for m in found], dtype=object)
        return table

    def __repr__(self) -> str:
        return repr(self.frame)

    def _repr_html_(self) -> str:
        return str(self.frame._repr_html_())

    @property
    def methods(self) -> list[str]:
        """The methods that were measured."""
        return list(dict.fromkeys(m.method for m in self.measurements if m.values))

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(m.metric for m in self.measurements))

    @property
    def settings(self) -> list[str]:
        """The names of the settings that label these results."""
        return list(dict.fromkeys(name for m in self.measurements for name in m.setting))

    def __add__(self, other: "Results") -> "Results":
        if other.origin.parameters != self.origin.parameters:
            raise InputError("These results were computed under different parameters")
        distinct: dict[Key, Measurement] = {}
        for new in [*self.measurements, *other.measurements]:
            if distinct.setdefault(new.key, new).values != new.values:
                raise InputError(
                    f"Two different results are both called {new.method!r} at {new.key.setting}: "
                    "rename one, or give it a label"
                )
        return replace(
            self,
            measurements=list(distinct.values()),
            left_out=self.left_out + other.left_out,
            tuned_for_each=self.tuned_for_each or other.tuned_for_each,
            tuned_once=self.tuned_once or other.tuned_once,
            whole=None,
        )

    def __radd__(self, other: int) -> "Results":
        """So that `sum` joins a list of results."""
        return self if other == 0 else NotImplemented

    def _select(self, found: Iterable[Measurement]) -> "Results":
        return replace(self, measurements=list(found), whole=self.whole or self)

    def where(self, **setting: Any) -> "Results":
        """The results at these settings, and those of the methods that have no such setting."""
        self._check(setting=setting)
        return self._select(m for m in self.measurements if m.fits(setting))

    def only(self, methods: Iterable[str]) -> "Results":
        """The results of these methods, in this order."""
        names = list(dict.fromkeys([methods] if isinstance(methods, str) else methods))
        self._check(names)
        return self._select(m for name in names for m in self.measurements if m.method == name)

    def under(self, reading: Reading) -> "Results":
        """The results under one reading of the paper."""
        found = [m for m in self.measurements if m.fits(reading.options)]
        if {m.method for m in found} != {m.method for m in self.measurements}:
            raise CannotRun(f"the experiment {self.experiment!r} did not measure this reading")
        return self._select(found)

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        methods = [*dict.fromkeys(m.method for m in self.measurements), *self.left_out]
        return {"method": methods, "setting": self.settings, "metric": self.metrics}

    def _check(
        self, methods: Iterable[str] = (), metric: str | None = None, setting: Iterable[str] = ()
    ) -> None:
        asked = {"method": methods, "setting": setting, "metric": [metric] if metric else []}
        for kind, known in (self.whole or self)._names.items():
            for name in asked[kind]:
                if name not in known:
                    hint = suggestion(name, known) if known else ""
                    raise InputError(f"These results have no {kind} {name!r}. {hint}".strip())

    def _matching(
        self, method: str, metric: str | None, setting: Mapping[str, Any]
    ) -> list[Measurement]:
        """The method's measurements at a setting; of the first metric, if none is named."""
        if method in self.left_out:
            raise CannotRun(f"the parameter `methods` leaves out {method}")
        self._check([method], metric, setting)
        metric = metric or (self.whole or self).metrics[0]
        found = [m for m in self.measurements if (m.method, m.metric) == (method, metric)]
        if not (found := [m for m in found if m.fits(setting)]):
            place = f" at {as_json(setting)}" if setting else ""
            raise CannotRun(f"{method} was not measured{place}")
        return found

    def _find(self, method: str, metric: str | None, setting: dict[str, Any]) -> Measurement:
        found = self._matching(method, metric, setting)
        found = [m for m in found if m.setting == setting] or found
        if len(found) > 1:
            settings = ", ".join(m.key.setting for m in found)
            raise InputError(f"Say which setting of {method}: {settings}")
        return found[0].require()

    def mean(self, method: str, metric: str | None = None, **setting: Any) -> float:
        """The method's mean over the folds, by this metric or the first, at this setting."""
        return float(np.mean(self._find(method, metric, setting).values))

    def spread(self, method: str, metric: str | None = None, **setting: Any) -> float:
        """The standard deviation over folds, which only describes: folds share training data."""
        values = self._find(method, metric, setting).values
        if len(values) < 2:
            raise CannotRun("a spread needs at least two folds")
        return float(np.std(values, ddof=1))

    def series(self, method: str, x: str, metric: str | None = None, **setting: Any) -> pd.Series:
        """The method's mean at each value of the setting `x`."""
        self._check(setting=[x])
        found = [m for m in self._matching(method, metric, setting) if x in m.setting]
        if not found:
            raise CannotRun(f"{method} was not measured by {x}")
        measured = [m for m in found if m.values] or [found[0].require()]
        points = [m.setting[x] for m in measured]
        means = [self.mean(method, metric, **setting | {x: point}) for point in points]
        return pd.Series(means, pd.Index(points, name=x), name=method)

    def ranking(self, metric: str | None = None, **setting: Any) -> pd.Series:
        """Each measured method's mean, best first."""
        self._check(metric=metric)
        here = self.where(**setting)
        if not here.measurements:
            raise CannotRun("no method was measured")
        metric = metric or here.metrics[0]
        found = [m for m in here.measurements if m.metric == metric]
        names = [m.method for m in found if m.values] or [found[0].require().method]
        means = pd.Series({name: here.mean(name, metric, **setting) for name in names})
        return means.sort_values(ascending=not named(metric).higher_is_better, kind="stable")

    def best(self, metric: str | None = None, without: Iterable[str] = (), **setting: Any) -> str:
        """The name of the best method by its mean, of those that are not in `without`."""
        skipped = {without} if isinstance(without, str) else set(without)
        self._check(skipped)
        others = self._select(m for m in self.measurements if m.method not in skipped)
        return others.ranking(metric, **setting).index[0]

    def estimate(
        self, method: str, metric: str | None = None, over: str | None = None, **setting: Any
    ) -> Estimate:
        """The method's value with its resamples; subtract two for a paired difference.

        `over` names a setting to average over, such as "factors".
        """
        if over is None:
            return self._estimate(self._find(method, metric, setting))
        self._check(setting=[over])
        points = [m.setting.get(over) for m in self._matching(method, metric, setting)]
        found = [self.estimate(method, metric, **setting | {over: point}) for point in points]
        return replace(found[0], samples=reduce(add, (e.samples for e in found)) / len(found))

    def _estimate(self, measurement: Measurement) -> Estimate:
        if measurement.sums is None:
            raise CannotRun(f"{measurement.metric} has no value for each user, and so no test")
        if measurement.estimate is None:
            # Drawing the resamples is most of the work, so the whole experiment shares one draw.
            everything = (self.whole or self).measurements
            waiting = [m for m in everything if m.metric == measurement.metric and not m.estimate]
            sums = {m: m.sums for m in waiting if m.sums}
            found = significance.bootstrap([*sums.values()], self.origin.is_user, self.origin.seed)
            for each, estimate in zip(sums, found, strict=True):
                each.estimate = estimate
        assert measurement.estimate
        return measurement.estimate

    def test(
        self, pairs: Sequence[tuple[MethodAt, MethodAt]], metrics: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Each pair's test at every setting that both have, corrected together by Holm's method.

        A pair with a side that was not run is left out, as is a metric with no value per user.
        """
        matched = dict.fromkeys(self._matched(pairs, metrics or self.metrics[:1]))
        differences = [self._estimate(a) - self._estimate(b) for a, b in matched]
        corrected = significance.holm(np.array([each.p for each in differences]))
        rows = [
            (self.experiment, *a.key[:2], *b.key, each.value, each.low, each.high, p)
            + (significance.outcome(each.metric, each.value, p),)
            for (a, b), each, p in zip(matched, differences, corrected, strict=True)
        ]
        return pd.DataFrame(rows, columns=significance.COLUMNS)

    def differences(self, method: MethodAt, against: MethodAt, metric: str) -> list[Estimate]:
        """The paired difference at every setting that both have, in the order of `test`."""
        matched = dict.fromkeys(self._matched([(method, against)], [metric]))
        return [self._estimate(a) - self._estimate(b) for a, b in matched]

    def _matched(
        self, pairs: Sequence[tuple[MethodAt, MethodAt]], metrics: Sequence[str]
    ) -> Iterator[tuple[Measurement, Measurement]]:
        for pair in pairs:
            (ours, here), (theirs, there) = ((s, {}) if isinstance(s, str) else s for s in pair)
            self._check([ours, theirs])
            for metric in metrics:
                with suppress(CannotRun):
                    for a in self._matching(ours, metric, here):
                        candidates = self._matching(theirs, metric, a.setting | there)
                        exact = [b for b in candidates if b.setting == a.setting | there]
                        for b in exact or candidates:
                            if a is not b and a.values and b.values and a.sums:
                                yield a, b

    def require(self, *methods: str, metric: str | None = None) -> None:
        """Raise `CannotRun`, with the reason, unless these methods were measured throughout."""
        for method in methods:
            for measurement in self._matching(method, metric, {}):
                measurement.require()


class NotRun:
    """Stands for what an experiment would have given. Any use of it raises the reason."""

    def __init__(self, reason: CannotRun) -> None:
        self._reason = reason

    def __repr__(self) -> str:
        return f"Not run: {self._reason}."

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # as IPython asks how to show it
            raise AttributeError(name)
        raise self._reason

    def __getitem__(self, key: Any) -> Any:
        raise self._reason

    def __add__(self, other: Any) -> Any:
        raise self._reason

    __radd__ = __add__
