"""Choose each method's settings on validation data, inside a fold's training part."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, isnan
from typing import Any, NamedTuple

from recnb.errors import CannotRun, Diverged
from recnb.metrics import Metric, named
from recnb.models.base import Model
from recnb.splits import Fold
from recnb.study.jobs import Job, metric_key, spelled
from recnb.study.methods import Settings, Tuned
from recnb.study.results import as_json
from recnb.study.runner import Outcome, Runner
from recnb.study.search import Point, Scores, search

TUNE_ONCE_CELLS = 2e9  # users times items, above which only the first fold is tuned in
QUICK_TRIALS = 6
COSTLY = ("factors", "iterations")  # a fit's time grows with these, so a search varies them last
# Heavier 1s and more factors each need a heavier penalty, so a search also moves these in pairs.
COUPLED = [("confidence", "regularization"), ("factors", "regularization")]
COLUMNS = [
    *("experiment", "method", "fixed", "changes", "metric", "repeat", "trials"),
    *("parameter", "value", "grid", "at_edge"),
]

# A trial measures all of its kind, so that searches for different metrics share their fits.
_USUAL_METRICS = {"ranking": ["auc_warm", "micro_doa_warm", "ndcg_10"], "rating": ["rmse", "mae"]}


class Request(NamedTuple):
    """A method to make ready for one fold, on which it will be judged by `metric`."""

    name: str
    method: Tuned
    fold: Fold
    metric: Metric


class _Search:
    """The trials of one method for one metric, on the validation part of one fold."""

    def __init__(self, request: Request, model: Model, most: int | None) -> None:
        self.name, self.method, self.fold, self.metric = request
        self.model = model
        usual = _USUAL_METRICS.get(self.metric.kind, [])
        is_usual = self.metric.name in usual
        self.metrics = tuple(map(named, usual)) if is_usual else (self.metric,)
        self.scores: Scores = {}
        self.failure: CannotRun | Diverged = CannotRun("the validation part has nothing to judge")
        self.best: Point | None = None
        grid, own = self.method.grid, model.get_settings()
        start = tuple(_nearest(values, own[name]) for name, values in grid.items())
        sizes = [len(values) for values in grid.values()]
        costly = [axis for axis, name in enumerate(grid) if name in COSTLY]
        coupled = [list(map(list(grid).index, pair)) for pair in COUPLED if set(pair) <= set(grid)]
        margin, enough = self.metric.tolerance / 50, self.metric.smallest_effect / 2
        self._batches = search(sizes, start, self.scores, margin, most, costly, enough, coupled)

    def settings(self, point: Point) -> Settings:
        grid = self.method.grid
        return {name: grid[name][index] for name, index in zip(grid, point, strict=True)}

    def next_trials(self) -> list[tuple[Point, Job]]:
        """The trials to run next; none once the search has ended."""
        try:
            points = next(self._batches)
        except StopIteration as end:
            self.best = end.value
            return []
        fold, metric = replace(self.fold, validating=True), self.metric
        models = [self.model.but(**self.settings(point)) for point in points]
        jobs = [Job(model, fold, metric.kind, metric.top, None, self.metrics) for model in models]
        return list(zip(points, jobs, strict=True))

    def add(self, point: Point, outcome: Outcome) -> None:
        self.scores[point] = -inf
        if not isinstance(outcome, dict):
            self.failure = outcome
            return
        value = outcome["values"][[each.name for each in self.metrics].index(self.metric.name)]
        if not isnan(value):
            self.scores[point] = value if self.metric.higher_is_better else -value

    def chosen(self) -> Settings | CannotRun:
        """The best settings, or why no trial could run. If all diverged, the grid is at fault."""
        if self.best is not None and self.scores[self.best] > -inf:
            return self.settings(self.best)
        if isinstance(self.failure, Diverged):
            raise self.failure
        return self.failure

    def rows(self) -> list[Settings]:
        """One row for each chosen value, with the columns of `COLUMNS`."""
        chosen = self.chosen()
        if isinstance(chosen, CannotRun):
            return []
        grid = self.method.grid
        fixed = {k: v for k, v in self.method.model.get_settings().items() if k not in grid}
        shared = {
            "method": self.name,
            "fixed": as_json(fixed),
            "changes": ", ".join(map(repr, self.fold.changes)),
            "metric": self.metric.name,
            "repeat": self.fold.repeat,
            "trials": len(self.scores),
        }
        return [
            shared
            | {"parameter": name, "value": value, "grid": grid[name]}
            | {"at_edge": self.method.is_edge(name, value)}
            for name, value in chosen.items()
        ]


def _nearest(values: list[Any], value: Any) -> int:
    if value in values:
        return values.index(value)
    if all(isinstance(each, int | float) for each in [*values, value]):
        return min(range(len(values)), key=lambda index: abs(values[index] - value))
    return len(values) // 2


class Tuner:
    """Gives methods their settings and their seeds. `quick` cuts every search short."""

    def __init__(self, runner: Runner, seed: int, quick: bool) -> None:
        self.runner, self.seed = runner, seed
        self.most = QUICK_TRIALS if quick else None
        users, items = runner.data.shape
        self.tunes_once = users * items > TUNE_ONCE_CELLS

    def seeded(self, model: Model, fold: Fold) -> Model:
        """Each fold has a seed of its own, so that no result rests on one lucky start."""
        if "seed" not in model.get_settings() or model.was_given("seed"):
            return model
        return model.but(seed=1000 * self.seed + fold.repeat)

    def tune(
        self, requests: Sequence[Request], label: str
    ) -> tuple[list[Model | CannotRun], list[Settings]]:
        """The unfitted model for each request, and a row for each value that was chosen."""
        searches: dict[str, _Search] = {}
        asked = [self._search_for(request, searches) for request in requests]
        self._run(list(searches.values()), label)
        models: list[Model | CannotRun] = []
        for (_, method, fold, _), found in zip(requests, asked, strict=True):
            chosen = found.chosen() if found else {}
            if isinstance(chosen, CannotRun):
                models.append(chosen)
            else:
                models.append(method.changed(self.seeded(method.model, fold).but(**chosen)))
        return models, [row for each in searches.values() for row in each.rows()]

    def _search_for(self, request: Request, searches: dict[str, _Search]) -> _Search | None:
        """The request's search, which variants of one method share; None if it tunes nothing."""
        name, method, fold, metric = request
        if not method.grid:
            return None
        if self.tunes_once or method.is_tuned_once:
            fold = replace(fold, repeat=0)
        metric = named(method.on) if method.on else metric
        key = repr(spelled([method.model, method.grid, fold, metric_key(metric)]))
        if key not in searches:
            model = self.seeded(method.model, fold)
            request = Request(name, method, fold, metric)
            searches[key] = _Search(request, model, self.most)
        return searches[key]

    def _run(self, searches: list[_Search], label: str) -> None:
        """Advance all searches together, so that every core has a trial to run."""
        while searches:
            trials = [(each, *trial) for each in searches for trial in each.next_trials()]
            done = self.runner.run([job for _, _, job in trials], f"{label}, tuning")
            outcomes = {job.recipe: outcome for job, outcome in done}
            for each, point, job in trials:
                each.add(point, outcomes[job.recipe])
            searches = [each for each in searches if each.best is None]
