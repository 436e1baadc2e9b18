"""One run of a notebook: its data and protocol, and the calls that its cells make."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import pandas as pd

from recnb import run_folder, splits
from recnb.data import load
from recnb.errors import CannotRun, InputError, suggestion
from recnb.metrics import named
from recnb.models.base import Model
from recnb.study import description, folder, significance
from recnb.study.cells import running_cell, show_at_the_screen
from recnb.study.claims import Claim, Judgement
from recnb.study.code import code_digest
from recnb.study.comparison import Comparison, Grouping, entries_of, tuned_for
from recnb.study.contents import OWN_TABLES, Contents
from recnb.study.methods import Method, Tuned, Variant, as_tuned, tuned_by_default
from recnb.study.parameters import Parameters
from recnb.study.readings import Reading
from recnb.study.record import Part, Record, claim_tables
from recnb.study.results import MethodAt, NotRun, Origin, Results, as_json
from recnb.study.runner import Runner
from recnb.study.saved import by_number
from recnb.study.tuning import Request, Tuner

_PROTOCOLS: dict[str, Any] = {
    "time": splits.ByTime,
    "last": splits.LeaveLastOut,
    "given": splits.Given,
}


class Study:
    """Loads and filters the data, runs experiments on it, and saves what they find.

    notebook: the name of the folder, under `out`, that holds its runs.
    parameters: the checked parameters.
    experiments: each experiment's id, and its title.
    metric: what a comparison measures if it names no metric.
    title: of the run, in the appendix.
    protocol: the paper's, which the parameter `split` may overrule; by default five random folds.
    methods: the names of the methods that always run.
    rivals: the names that the parameter `methods` chooses among. "EASE" covers "EASE, tuned".
    """

    def __init__(
        self,
        notebook: str,
        parameters: Parameters,
        experiments: Mapping[str, str],
        metric: str,
        *,
        title: str | None = None,
        protocol: splits.Protocol | None = None,
        methods: Collection[str] = (),
        rivals: Collection[str] = (),
    ) -> None:
        parameters.check()
        _check_names(f"{notebook} has no experiment", parameters.experiments, experiments)
        _check_names(f"{notebook} has no method", parameters.methods, [*rivals, *methods])
        self.metric = named(metric).name
        for name in parameters.extra_metrics:
            if named(name).kind == "agreement":
                raise InputError(f"{name} compares two fits, and cannot be an extra metric")
        self.notebook, self.parameters, self.title = notebook, parameters, title
        self.experiments = dict(experiments)
        self._names = {*methods, *rivals}
        is_all = "all" in parameters.methods
        self._left_out = set() if is_all else set(rivals) - set(parameters.methods)
        self._parent = Path(parameters.out).expanduser() / notebook
        run_folder.make(self._parent)

        self.unfiltered = load(parameters.dataset)
        self.data = self.unfiltered.filtered(min_rating=parameters.min_rating, core=parameters.core)
        split = parameters.split
        if split == "auto":
            split = "paper" if self.data.given_test is None else "given"
        self.is_papers_protocol = split == "paper"
        self.protocol: splits.Protocol = protocol or splits.KFold(5, parameters.seed)
        if not self.is_papers_protocol:
            self.protocol = _PROTOCOLS[split](seed=parameters.seed)
            self.protocol.check(self.data)

        self._tuner = Tuner(Runner(self.data), parameters.seed, parameters.quick)
        self.tunes_once = self._tuner.tunes_once
        self._origin = Origin(parameters.recorded, parameters.seed, self.data.user_counts > 0)
        self._record = Record()
        self._running: Part | None = None
        self._extras: dict[str, Method] = {}
        self._models: dict[str, str] = {}  # the class behind each name, for the appendix
        self._joined: tuple[Any, Contents] | None = None
        self._order = count()
        self._last_shown: dict[str, Any] | None = None

    def is_published(self, dataset: str) -> bool:
        """Whether this run has that data set, whole and split as in the paper."""
        is_whole = len(self.data) == len(self.unfiltered)
        return self.parameters.dataset == dataset and is_whole and self.is_papers_protocol

    def check(self, results: Results | None = None) -> None:
        """Raise if the parameters have changed since the set-up, or since `results` were made."""
        self.parameters.check()
        if results is not None and results.origin.parameters != self._origin.parameters:
            raise InputError("These results were made under other parameters: run their cell again")

    # Experiments

    def experiment(self, name: str) -> Callable[[Callable[[], Any]], Any]:
        """A decorator that runs a function now, if this id is wanted, as a part of that experiment.

        The function's name then holds what it returned, or else all that it measured. If it did
        not run, any use of that name raises `CannotRun`, which a claim reports as its verdict.
        """
        _check_names(
            "Add it to the Study's experiments: there is none called", [name], self.experiments
        )

        def run(function: Callable[[], Any]) -> Any:
            # If this run fails, the name must not go on holding what an earlier one measured.
            variables = getattr(function, "__globals__", {})
            is_global = function.__qualname__ in variables
            if is_global and variables[function.__name__] is not function:
                variables[function.__name__] = NotRun(CannotRun("its cell did not finish"))
            self.check()
            if not {name, "all"} & set(self.parameters.experiments):
                print(f"Not run: `experiments` leaves out {name!r}.")
                return NotRun(CannotRun(f"the experiment {name!r} was not run"))
            part = Part(name, function.__name__, running_cell())
            try:
                with self._running_as(part):
                    returned = function()
            except CannotRun as reason:
                print(f"Not run: {reason}.")
                part.not_run, returned = reason, NotRun(reason)
            self._record.add(part)
            return part.results if returned is None else returned

        return run

    @contextmanager
    def _running_as(self, part: Part) -> Iterator[None]:
        outer, self._running = self._running, part
        try:
            yield
        finally:
            self._running = outer

    @property
    def _part(self) -> Part:
        if self._running is None or self._running.claim:
            raise InputError('Measure inside a function marked @study.experiment("its id")')
        return self._running

    def extras(self, methods: Mapping[str, Method] | Sequence[Method]) -> dict[str, Method]:
        """A reader's methods by name. A model is tuned over its `grid`, less the settings given."""
        if not isinstance(methods, Mapping):
            names = [type(getattr(each, "model", each)).__name__ for each in methods]
            if len(set(names)) < len(names):
                raise InputError("Two extra methods share a class: give a dict that names each")
            methods = dict(zip(names, methods, strict=True))
        for name, method in methods.items():
            if _family(name) in self._names:
                raise InputError(
                    f"The name {_family(name)!r} is taken by one of the notebook's own methods. "
                    f'Give yours another, as in extra_methods = {{"My {_family(name)}": ...}}'
                )
            if isinstance(method, Variant) and self._names:
                _check_names("There is no method to vary called", [_family(method.of)], self._names)
        self._extras = {name: tuned_by_default(method) for name, method in methods.items()}
        if self._running:
            self._running.extras |= self._described_extras
        return dict(self._extras)

    @property
    def _described_extras(self) -> dict[str, str]:
        return {name: description.of_method(method) for name, method in self._extras.items()}

    def compare(
        self,
        methods: Mapping[str, Method],
        folds: Sequence[splits.Fold],
        metrics: Sequence[str] | None = None,
        groups: Grouping | None = None,
        *,
        readings: Sequence[Reading] = (),
        label: Mapping[str, Any] | None = None,
        after: splits.Change | None = None,
        **others: Any,
    ) -> Results:
        """Measure each method on each fold.

        methods: models, `Tuned` models or `Variant`s, by name.
        folds: from a protocol's `folds()`.
        metrics: their names, such as "ndcg_20". A `Tuned` model is tuned apart for each.
        groups: a function of train and test that names a group for each test rating.
        readings: measure each method under each of these, tuned in the first fold only.
        label: settings that change nothing, and only tell these results from others.
        after: for Kendall's tau, the change to the training part between the two fits.
        """
        if others:
            name, value = next(iter(others.items()))
            raise InputError(
                f"compare takes no {name}. For a metric's k, name it as in 'ndcg_20'; to vary a "
                f"setting, use sweep; to label the results, write label={{{name!r}: {value!r}}}"
            )
        return self.sweep(
            methods, folds, metrics, groups, readings=readings, label=label, after=after
        )

    def sweep(
        self,
        methods: Mapping[str, Method],
        folds: Sequence[splits.Fold],
        metrics: Sequence[str] | None = None,
        groups: Grouping | None = None,
        *,
        readings: Sequence[Reading] = (),
        label: Mapping[str, Any] | None = None,
        after: splits.Change | None = None,
        **values: Sequence[Any],
    ) -> Results:
        """As `compare`, at every combination of the `values` of those settings that a method has.

        A `Tuned` method is tuned at its own settings, and keeps what was chosen at every point.
        """
        part, experiment = self._part, str(self._part.experiment)
        self.check()
        names = [metrics] if isinstance(metrics, str) else metrics or [self.metric]
        chosen = list({each.name: each for each in map(named, names)}.values())
        ready = {
            name: method.among(methods) if isinstance(method, Variant) else as_tuned(method)
            for name, method in methods.items()
        }
        for reading in readings[:1]:
            reading.check(ready.values())
        entries = entries_of(ready, readings, values, dict(label or {}))
        left_out = tuple(name for name in ready if _family(name) in self._left_out)
        entries = [entry for entry in entries if entry.name not in left_out]
        if not entries:
            raise CannotRun("the parameter `methods` leaves out all of its methods")
        comparison = Comparison(entries, folds, chosen, groups, after)
        comparison.try_plug_ins(self._tuner.runner, experiment)
        found, rows = comparison.measure(self._tuner, experiment)
        tuned = [entry.method for entry in entries if entry.method.grid]
        aims = {tuned_for(metric, chosen).name for metric in chosen}
        results = Results(
            found,
            self._origin,
            experiment,
            left_out,
            tuned_for_each=len(aims) > 1 and any(not method.on for method in tuned),
            tuned_once=any(self.tunes_once or method.is_tuned_once for method in tuned),
        )
        part.tuned += rows
        self._models |= {entry.name: type(entry.method.model).__name__ for entry in entries}
        part.results = part.results + results if part.results else results
        return results

    def model_for(self, method: Model | Tuned, fold: splits.Fold) -> Model:
        """The unfitted model, with the seed and the tuned settings that it has in this fold."""
        self.check()
        code_digest.cache_clear()
        metric = named(self.metric)
        request = Request("", as_tuned(method), fold, tuned_for(metric, []))
        [model], _ = self._tuner.tune([request], "settings")
        if isinstance(model, CannotRun):
            raise model
        return model

    def time(
        self, name: str, function: Callable[[], Any], repeats: int = 3, **setting: Any
    ) -> float:
        """The median seconds of a call, made while the workers are idle. All go to timings.csv."""
        part, seconds = self._part, []
        for repeat in range(repeats):
            start = perf_counter()
            function()
            seconds.append(perf_counter() - start)
            part.timings.append((part.experiment, name, as_json(setting), repeat, seconds[-1]))
        return median(seconds)

    # Tests and claims

    def test(
        self,
        results: Results,
        pairs: Sequence[tuple[MethodAt, MethodAt]],
        metrics: Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """Paired tests on users, corrected together. Those of an experiment or claim are saved.

        pairs: of method names. A name may come with a setting, as in ("SOCCF", {"beta": 0.1}).
        metrics: by default the results' first.
        """
        self.check(results)
        tests = results.test(pairs, metrics)
        if self._running:
            self._running.tests.append(tests)
        return tests

    def tests_of(
        self, experiment: str, method: str, against: Collection[str] = (), metric: str | None = None
    ) -> pd.DataFrame:
        """The tests that an experiment made of a method, with their settings as columns."""
        _check_names(f"{self.notebook} has no experiment", [experiment], self.experiments)
        if self._running:
            self._running.looks_up_tests = True
        parts, results = self._record.of(experiment), self._record.results(experiment)
        if results is None:
            reasons = [part.not_run for part in parts if part.not_run]
            raise reasons[0] if reasons else CannotRun(f"the experiment {experiment!r} was not run")
        rivals = [against] if isinstance(against, str) else list(against)
        for name in [method, *rivals]:
            results.require(name, metric=metric)
        tables = [table for part in parts for table in part.tests]
        tests = pd.concat(tables) if tables else pd.DataFrame(columns=significance.COLUMNS)
        tests = tests[tests.method == method]
        tests = tests[tests.against.isin(rivals)] if rivals else tests
        tests = tests[tests.metric == metric] if metric else tests
        if not len(tests):
            results.require(*results.left_out, *(m.method for m in results.measurements))
            raise InputError(f"The experiment {experiment!r} made no such test of {method}")
        return significance.with_settings(tests)

    def add_claim(self, claim: Claim) -> Judgement:
        """Judge a claim now, and again whenever the measurements have changed."""
        self.check()
        part = Part(None, str(claim.id), running_cell(), claim=claim)
        judgement = self._judge(part, claim)
        self._record.add(part)
        return judgement

    def _judge(self, part: Part, claim: Claim) -> Judgement:
        part.tests = []
        with self._running_as(part):
            part.judgement = claim.judged()
        part.tests += [each.tests for each in part.judgement.findings if each.tests is not None]
        return part.judgement

    @property
    def open_choices(self) -> dict[str, list[str]]:
        """The options of each choice that a claim was judged over."""
        claims = [part.claim for part in self._record.parts if part.claim]
        tables = [claim.readings[0].table for claim in claims if claim.readings]
        return {choice: list(options) for table in tables for choice, options in table.items()}

    @property
    def claims(self) -> pd.DataFrame:
        """Every claim and its verdict, with any that only an earlier save of this run judged."""
        return _in_order(self._saved("claims"))

    def claim(self, number: int | str) -> tuple[Any, pd.DataFrame]:
        """One claim's row of `claims`, and its rows of `readings`."""
        self.check()
        own = [p for p in self._record.parts if p.claim and str(p.claim.id) == str(number)]
        for part in own:
            if part.claim and not part.judgement:
                self._judge(part, part.claim)
        claims, readings = claim_tables(own)
        if not own or claims.verdict[0] == "not run":  # an earlier save may have judged it
            claims, readings = self._saved("claims"), self._saved("readings")
        for row in _in_order(claims).itertuples():
            if row.id == str(number):
                return row, readings[readings.id == row.id]
        hint = suggestion(str(number), list(claims.id)) if len(claims) else "Run its cell first."
        raise InputError(f"There is no claim {number!r}. {hint}")

    @property
    def comparisons(self) -> pd.DataFrame:
        """Every paired test, with any that only an earlier save of this run made."""
        return self._saved("comparisons")

    @property
    def has_skipped_cells(self) -> bool:
        """Whether the cells of some experiment were passed over."""
        return any(not self._record.of(name) for name in self.experiments)

    @property
    def readings(self) -> pd.DataFrame:
        """The verdict and the effect of each claim under each reading."""
        return self._saved("readings")

    @property
    def tuned(self) -> pd.DataFrame:
        """One row for each value that tuning chose, in each fold."""
        return self._saved("tuned")

    # The run's folder

    def keep(
        self,
        name: str,
        kind: str,
        caption: str,
        files: Mapping[str, bytes],
        timing: bool = False,
        sentence: str | None = None,
        **details: Any,
    ) -> None:
        """Hold a table's or figure's files, by suffix, until `save`. `details` go to run.json."""
        self.check()
        is_taken = name in (*OWN_TABLES, "run", "executed")
        if is_taken or not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name):
            raise InputError(f"{name!r} is taken, or is not a plain lower-case name for a {kind}")
        part = self._running if self._running and self._running.experiment else self._record.loose
        order = part.exhibits[name]["order"] if name in part.exhibits else next(self._order)
        part.exhibits[name] = {
            **{"name": name, "kind": kind, "caption": caption, "experiment": part.experiment},
            **{"timing": timing, "sentence": sentence, **details, "order": order},
        }
        if details.get("shown", True):
            self._last_shown = part.exhibits[name]
        part.files |= {f"{name}.{end.lstrip('.')}": content for end, content in files.items()}

    def note(self, sentence: str) -> None:
        """Give the latest exhibit the sentence that reads it, for the appendix."""
        if (exhibit := self._last_shown) and sentence not in (exhibit["sentence"] or ""):
            exhibit["sentence"] = " ".join(filter(None, [exhibit["sentence"], sentence]))

    def _to_save(self) -> tuple[Path, str, bool, dict[str, Any], Contents]:
        self.check()
        extras = self._described_extras
        for part in self._record.parts:
            if part.claim and not part.judgement:
                self._judge(part, part.claim)
            for name, described in part.extras.items():
                if extras.setdefault(name, described) != described:
                    raise InputError(
                        f"{name} has changed since {part.name} measured it: run that cell again"
                    )
        libraries = {each for m in self._extras.values() for each in description.libraries_of(m)}
        filters = {"min_rating": self.parameters.min_rating, "core": self.parameters.core}
        record = {
            "notebook": self.notebook,
            "title": self.title,
            "identity": description.identity(self.parameters, extras),
            "parameters": self.parameters.recorded,
            "data": description.of_data(self.data),
            "protocol": self.protocol.description,
            "filters": {name: value for name, value in filters.items() if value is not None},
            "extra_methods": extras,
            "models": self._models,
            "experiments": self.experiments,
            "open_choices": self.open_choices,
            "tunes_once": self.tunes_once,
            "versions": description.versions(libraries),
        }
        name, may_be_plain = description.folder_name(self.parameters, extras)
        return self._parent, name, may_be_plain, record, self._record.contents()

    def _saved(self, table: str) -> pd.DataFrame:
        """A table as a save would write it. Joining them is slow, so they last until a change."""
        self.check()
        state = list(self._record.parts), self._described_extras
        if self._joined is None or self._joined[0] != state:
            self._joined = state, folder.joined(*self._to_save())
        return self._joined[1].tables[table].copy()

    def save(self) -> Path:
        """Write the run's folder, and give its path. What only an earlier save ran stays in it."""
        arguments = self._to_save()
        self._tuner.runner.close()
        path = folder.save(*arguments)
        if receipt := os.environ.get("RECNB_RECEIPT"):  # how `recnb run` learns the folder
            Path(receipt).write_bytes(os.fsencode(path))
        show_at_the_screen(f"The folder is {path.absolute()}")
        return path


def _in_order(claims: pd.DataFrame) -> pd.DataFrame:
    """The rows of claims.csv by number, with each one's deciding choices as a list."""
    claims = by_number(claims)
    deciding: list[Any] = [each.split("; ") if each else [] for each in claims.decided_by]
    return claims.assign(decided_by=deciding).reset_index(drop=True)


def _family(name: str) -> str:
    """The method behind a label such as "ItemRank, one step"."""
    return name.partition(",")[0].strip()


def _check_names(problem: str, names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name != "all" and name not in known:
            raise InputError(f"{problem} {name!r}. {suggestion(name, known)}")
