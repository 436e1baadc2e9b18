"""`recnb run`: plan the runs, check their parameters, then execute them."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from joblib import cpu_count
from nbformat import NotebookNode

from recnb.commands import notebooks
from recnb.commands.execute import execute
from recnb.commands.processes import empty_cache, environment, side_by_side, stoppable
from recnb.commands.progress import say
from recnb.errors import InputError, suggestion
from recnb.run_folder import EXECUTED, add_file


class Run(NamedTuple):
    """One notebook, and the parameters to inject into it."""

    path: Path
    notebook: NotebookNode
    parameters: dict[str, Any]

    @property
    def choice(self) -> dict[str, str]:
        """What tells it from the notebook's other runs in the study: the data set, at least."""
        values = notebooks.parameters(self.notebook) | self.parameters
        listed = [name for each in notebooks.further_runs(self.notebook) for name in each]
        parts = ("experiments", "methods")  # these choose a part of a run, and not another
        names = [name for name in ["dataset", *listed] if name not in parts]
        return {name: str(values.get(name)) for name in names}

    @property
    def subject(self) -> str:
        """Its choice in words, such as "ml-100k, split = time"."""
        choice = self.choice
        dataset = choice.pop("dataset")
        others = [f"{name} = {value}" for name, value in choice.items() if name in self.parameters]
        return ", ".join([dataset, *others])


def plan(names: Sequence[str], parameters: dict[str, Any], whole_study: bool) -> list[Run]:
    """The runs of the named notebooks, or of the study's if none is named.

    Each gets those `parameters` that it declares. With `whole_study`, each also makes the
    further runs that its metadata lists, unless a data set is given, or a value that they set.
    """
    runs, declared = [], set()
    for path in map(notebooks.find, names or notebooks.study_names()):
        notebook = notebooks.read(path)
        own = notebooks.parameters(notebook)
        if "out" not in own:
            raise InputError(f'{path} needs a cell tagged "parameters" that sets out = "runs"')
        declared |= set(own)
        given = {name: value for name, value in parameters.items() if name in own}
        runs.append(Run(path, notebook, given))
        is_one_run = "dataset" in parameters or notebooks.injected(notebook)
        if whole_study and not is_one_run:
            for further in notebooks.further_runs(notebook):
                if further.keys().isdisjoint(given):
                    runs.append(Run(path, notebook, given | further))
    if not runs:
        raise InputError(f"{notebooks.PACKAGED} holds no notebook of the study: name one to run")
    if unknown := sorted(parameters.keys() - declared):
        hint = suggestion(unknown[0], sorted(declared))
        raise InputError(f"Unknown parameter {unknown[0]!r}. {hint}")
    return runs


def run(names: Sequence[str], parameters: dict[str, Any], fresh: bool, update: bool) -> None:
    """Run the notebooks that `plan` gives, and store each executed copy beside its results.

    `fresh` computes with an empty cache. `update` also stores the outputs in the notebook itself.
    """
    runs = plan(names, parameters, whole_study=not names)
    if update:
        _check_updatable(runs)
    with stoppable(), empty_cache() if fresh else nullcontext():
        if _is_demo(runs):
            share = str(max(1, cpu_count() // len(runs)))
            with environment(RECNB_JOBS=share, OMP_NUM_THREADS=share):
                side_by_side([partial(_run_one, each, update) for each in runs])
        else:
            _check_later_notebooks(runs)
            for each in runs:
                _run_one(each, update)


def _is_demo(runs: list[Run]) -> bool:
    """Whether to run the notebooks at once. On the sample, their time goes to more than fits."""
    is_placed_by_user = os.environ.get("RECNB_JOBS") or os.environ.get("RECNB_SCHEDULER")
    is_on_sample = all(each.choice["dataset"] == "sample" for each in runs)
    return is_on_sample and len(runs) > 1 and cpu_count() > 1 and not is_placed_by_user


def _run_one(run: Run, update: bool) -> None:
    say(f"Running {run.path} on {run.subject}")
    start = perf_counter()
    executed, folder = execute(run.notebook, run.parameters, run.path.stem)
    if folder is None:
        raise InputError(f"{run.path} saved nothing: end it with report.save()")
    add_file(folder, EXECUTED, notebooks.as_bytes(notebooks.tidied(executed, keep_injected=True)))
    if update and run.parameters.keys() == {"out"}:
        if notebooks.read(run.path) != run.notebook:
            raise InputError(f"{run.path} was edited during the run, and is left as it is")
        notebooks.write(notebooks.tidied(executed, keep_injected=False), run.path)
    say(f"  saved {folder} ({perf_counter() - start:.0f} s)")


def _check_updatable(runs: list[Run]) -> None:
    for each in runs:
        if notebooks.is_installed(each.path):
            raise InputError(
                f"--update-notebooks would rewrite the installed {each.path}. "
                "Make a copy of your own with `recnb init .`"
            )
        if notebooks.injected(each.notebook):
            raise InputError(f"{each.path} is a run's executed copy: leave out --update-notebooks")


def _check_later_notebooks(runs: list[Run]) -> None:
    """Execute their set-up alone, so that a wrong value does not wait for its notebook's turn."""
    checked = {runs[0].path}
    for each in runs:
        has_own_values = each.parameters.keys() - {"out", "dataset", "quick"}
        setup = notebooks.setup_only(each.notebook)
        if setup and has_own_values and each.path not in checked:
            execute(setup, each.parameters, each.path.stem)
        checked.add(each.path)
