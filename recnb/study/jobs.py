"""The unit of work: fit one model on one fold, and put it to the test."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from types import FunctionType
from typing import Any

import numpy as np

from recnb.data.dataset import Dataset
from recnb.errors import CannotRun
from recnb.metrics import Metric, named
from recnb.metrics.evidence import Evidence, agreements, gather
from recnb.models.base import Model
from recnb.splits import Change, Fold, Parts
from recnb.study.code import code_digest, digest, is_ours

_KEPT_RATINGS = 3_000_000  # in the splits that a process keeps for its next jobs

_splits: dict[tuple[str, Fold], Parts] = {}


def parts_of(data: Dataset, fold: Fold) -> Parts:
    """`fold.parts(data)`, kept for the jobs that follow. A reader's own fold is made anew."""
    if not all(map(is_ours, _code_in(fold))):
        return fold.parts(deepcopy(data))
    key = data.fingerprint, fold
    parts = _splits.pop(key, None) or fold.parts(data)
    while _splits and sum(len(each.train) for each in _splits.values()) > _KEPT_RATINGS:
        del _splits[next(iter(_splits))]
    _splits[key] = parts
    return parts


def _members(thing: Any) -> dict[Any, Any] | None:
    """What a container or a dataclass, such as a model or a fold, holds; None for other things."""
    if isinstance(thing, dict):
        return thing
    if isinstance(thing, list | tuple):
        return dict(enumerate(thing))
    if is_dataclass(thing) and not isinstance(thing, type):
        return {field.name: getattr(thing, field.name) for field in fields(thing) if field.init}
    return None


def _is_plain(thing: Any) -> bool:
    return thing is None or isinstance(thing, bool | int | float | str | np.number)


def _code_in(thing: Any) -> Iterator[Any]:
    """The classes and functions in a recipe. Anything else but plain data gives `object`."""
    members = _members(thing)
    if is_dataclass(thing):
        yield type(thing)
    if members is not None:
        for each in members.values():
            yield from _code_in(each)
    elif isinstance(thing, FunctionType) and not thing.__closure__:
        yield thing
    elif not _is_plain(thing):
        yield object


def spelled(thing: Any) -> Any:
    """A recipe as plain values. What is not recnb's own is told apart by its place in memory."""
    if _is_plain(thing):
        return thing
    if isinstance(thing, FunctionType) and is_ours(thing) and not thing.__closure__:
        return thing.__module__, thing.__qualname__
    members = _members(thing)
    if members is None:
        return sorted(thing) if isinstance(thing, frozenset) else id(thing)
    name: int | str = type(thing).__qualname__
    if is_dataclass(thing) and not is_ours(type(thing)):  # it may hold more than its fields
        name, members = id(type(thing)), members | getattr(thing, "__dict__", {})
    return name, [(key, spelled(value)) for key, value in members.items()]


def metric_key(metric: Metric) -> str:
    """A reader may define a metric again under the same name."""
    return metric.name if metric.is_built_in else f"{metric.name} at {id(metric)}"


@dataclass(frozen=True, eq=False)
class Job:
    """`kind` and `top` say which evidence the metrics need, as in `Metric`.

    An "agreement" compares with a second fit, made `after` a change to the training part.
    A trial of tuning gives `trial_metrics`, and gets their values in place of the evidence.
    """

    model: Model
    fold: Fold
    kind: str
    top: int = 0
    after: Change | None = None
    trial_metrics: tuple[Metric, ...] = ()

    @cached_property
    def recipe(self) -> str:
        """Equal for two jobs that would give the same result."""
        names = [metric_key(metric) for metric in self.trial_metrics]
        return repr([spelled([self.model, self.fold, self.after]), self.kind, self.top, names])

    @cached_property
    def _code(self) -> list[Any]:
        return list(dict.fromkeys(_code_in([self.model, self.fold, self.after])))

    @property
    def is_ours(self) -> bool:
        """Whether no code or table of the reader's takes part."""
        return all(map(is_ours, self._code)) and all(m.is_built_in for m in self.trial_metrics)

    def code_digest(self) -> str:
        """A digest of the code of recnb that this job runs."""
        classes = [k for each in self._code if isinstance(each, type) for k in each.__mro__]
        ours = dict.fromkeys(filter(is_ours, [*self._code, *classes]))
        return code_digest(*ours, shared=(Job, named)).text  # `named` leads to every metric

    def key(self, data: Dataset) -> str | None:
        """The cache key. A job with a reader's code has none, so an edit always takes effect."""
        return digest(self.code_digest(), data.fingerprint, self.recipe) if self.is_ours else None

    def run(self, data: Dataset) -> Evidence:
        train, test, exclude = parts_of(data, self.fold)
        model = self._fitted(train)
        if self.after is not None:
            changed = parts_of(data, self.fold.changed(self.after))
            return agreements(model, self._fitted(changed.train))
        evidence = gather(model, train, test, exclude, self.kind, self.top)
        if not self.trial_metrics:
            return evidence
        values = np.full(len(self.trial_metrics), np.nan)
        for place, metric in enumerate(self.trial_metrics):
            with suppress(CannotRun):
                values[place] = metric.tally(evidence, train, test).value
        return {"values": values}

    def _fitted(self, train: Dataset) -> Model:
        return deepcopy(self.model).fit(train)
