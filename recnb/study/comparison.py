"""From a design (methods, settings, readings and folds) to jobs, and from those to results."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recnb.data.dataset import Dataset
from recnb.errors import CannotRun, Diverged, InputError, suggestion
from recnb.metrics import Metric, named
from recnb.models.base import Model
from recnb.splits import Change, Fold
from recnb.study.code import code_digest
from recnb.study.jobs import Job, parts_of, spelled
from recnb.study.methods import Settings, Tuned, values_to_try
from recnb.study.readings import Reading
from recnb.study.results import COLUMNS, Measurement, as_json
from recnb.study.runner import Outcome, Runner
from recnb.study.tuning import Request, Tuner

Grouping = Callable[[Dataset, Dataset], Any]


class Entry(NamedTuple):
    """One line of a design: a method, under the name and the setting that label its results."""

    name: str
    method: Tuned
    setting: Settings


def entries_of(
    methods: Mapping[str, Tuned],
    readings: Sequence[Reading],
    values: Mapping[str, Sequence[Any]],
    label: Settings,
) -> list[Entry]:
    """Each method under each reading, at each combination of the `values` that it has."""
    values = {name: values_to_try(name, given) for name, given in values.items()}
    for name, given in values.items():
        labels = {as_json({name: value}) for value in given}
        if len(labels) < len({repr(spelled(value)) for value in given}):
            raise InputError(
                f"Two values of {name} would be labelled alike: give each function a name of its "
                "own with def, or compare one named method for each value"
            )
    for name in [*label, *values]:
        if name in [*COLUMNS, "mean", "sd", "first", "repeats"]:
            raise InputError(f"{name!r} is a column of the results, and cannot label them")
    known = sorted({name for method in methods.values() for name in method.model.get_settings()})
    for name in values:
        if name not in known:
            hint = suggestion(name, known) if known else ""
            raise InputError(f"No method of this sweep has a setting {name!r}. {hint}")
    entries: dict[tuple[str, str], Entry] = {}
    for name, method in methods.items():
        swept = {key: each for key, each in values.items() if key in method.model.get_settings()}
        for read, options in [each.applied(method) for each in readings] or [(method, {})]:
            for point in product(*swept.values()):
                setting = dict(zip(swept, point, strict=True))
                entry = Entry(name, read.but(**setting), label | options | setting)
                entries.setdefault((name, as_json(entry.setting)), entry)
    return list(entries.values())


def tuned_for(metric: Metric, metrics: Sequence[Metric]) -> Metric:
    """What to tune for, to be judged by `metric`. Coverage, say, follows the first metric."""
    names = [each.tuned_by for each in [metric, *metrics] if each.tuned_by]
    return named(names[0]) if names else metric


@dataclass
class Comparison:
    """Measures every entry by every metric, on every fold and in every group of test ratings."""

    entries: Sequence[Entry]
    folds: Sequence[Fold]
    metrics: Sequence[Metric]
    groups: Grouping | None = None
    after: Change | None = None

    def __post_init__(self) -> None:
        if not self.folds:
            raise InputError("Give at least one fold")
        if any((metric.kind == "agreement") != bool(self.after) for metric in self.metrics):
            raise InputError("Kendall's tau, and no other metric, needs a change given as `after`")

    def try_plug_ins(self, runner: Runner, label: str) -> None:
        """Fit once with each function or table that a reader gave, so that no search is wasted."""
        fold, jobs = replace(self.folds[0], validating=True), {}
        is_tuning = any(entry.method.grid for entry in self.entries)
        for name, method, _ in self.entries if is_tuning and not self.after else []:
            model = method.changed(method.model)
            settings = model.get_settings().values()
            if any(callable(each) or isinstance(each, pd.DataFrame) for each in settings):
                jobs[name] = self._job(model, fold, self.metrics[0])
        list(runner.run(jobs.values(), label))

    def measure(self, tuner: Tuner, label: str) -> tuple[list[Measurement], list[Settings]]:
        """The measurements, and a row for each value that tuning chose."""
        code_digest.cache_clear()
        data = tuner.runner.data
        # Fold by fold, so that a worker can keep its split for the next job.
        cells = list(product(self.folds, self.entries, self.metrics))
        requests = [Request(e.name, e.method, f, tuned_for(m, self.metrics)) for f, e, m in cells]
        models, tuned = tuner.tune(requests, label)

        members = self._members(data)
        tallies: dict[tuple[int, Any], Any] = {}
        jobs, cells_of = [], defaultdict(list)
        for place, ((fold, _, metric), model) in enumerate(zip(cells, models, strict=True)):
            if isinstance(model, Model):
                jobs.append(self._job(model, fold, metric))
                cells_of[jobs[-1].recipe].append(place)
            else:
                tallies |= {(place, group): model for group in members}
        for job, outcome in tuner.runner.run(jobs, label):
            train, test, _ = parts_of(data, job.fold)
            for place in cells_of[job.recipe]:
                _, entry, metric = cells[place]
                evidence = _usable(entry.method, job, outcome, tuner.runner)
                for group, masks in members.items():
                    if isinstance(evidence, CannotRun):
                        tallies[place, group] = evidence
                    else:
                        tallies[place, group] = metric.tally(evidence, train, test, masks[job.fold])
        return self._gathered(tallies, list(members)), tuned

    def _job(self, model: Model, fold: Fold, metric: Metric) -> Job:
        top = max(each.top for each in self.metrics if each.kind == metric.kind)
        return Job(model, fold, metric.kind, top, self.after)

    def _members(self, data: Dataset) -> dict[str | None, dict[Fold, Any]]:
        """For each group, which test ratings of each fold are in it."""
        if self.groups is None:
            return {None: dict.fromkeys(self.folds)}
        labels = {f: pd.Categorical(self.groups(*parts_of(data, f)[:2])) for f in self.folds}
        names = dict.fromkeys(name for each in labels.values() for name in each.categories)
        return {
            str(name): {fold: np.asarray(each == name) for fold, each in labels.items()}
            for name in names
        }

    def _gathered(
        self, tallies: dict[tuple[int, Any], Any], groups: list[Any]
    ) -> list[Measurement]:
        """Join the folds in their own order, which is not that in which their jobs ended."""
        found, width = [], len(self.metrics)
        for row, entry in enumerate(self.entries):
            for group, (column, metric) in product(groups, enumerate(self.metrics)):
                setting = entry.setting | ({"group": group} if self.groups else {})
                found.append(Measurement(entry.name, setting, metric.name))
                for turn, fold in enumerate(self.folds):
                    place = (turn * len(self.entries) + row) * width + column
                    found[-1].add(fold.repeat, tallies.pop((place, group)))
        return found


def _usable(method: Tuned, job: Job, outcome: Outcome, runner: Runner) -> Any:
    """A fit that diverges under tuned settings is a result. Otherwise it is the user's to mend.

    Tuning favours a step at the brink, which another seed can tip over. That fit gets one more
    try, at half the step.
    """
    if not isinstance(outcome, Diverged):
        return outcome
    overridden = {name for change in method.changes if not callable(change) for name in change}
    has_tuned_step = "learning_rate" in method.grid.keys() - overridden
    if not has_tuned_step and (not method.grid or overridden & method.grid.keys()):
        raise outcome
    if has_tuned_step:
        tuned: Any = getattr(job.model, "model", job.model)  # inside any wrapper
        gentler = job.model.but(learning_rate=tuned.learning_rate / 2)
        [(_, outcome)] = runner.run([replace(job, model=gentler)], "at half the step")
    if isinstance(outcome, Diverged):
        return CannotRun("it diverged with the settings that tuning chose")
    return outcome
