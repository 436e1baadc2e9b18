"""`recnb verify`: recompute in a scratch folder, and compare with what is saved."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

from nbformat import NotebookNode, v4
from nbval.plugin import find_comment_markers, find_metadata_tags
from papermill.translators import PythonTranslator

from recnb.commands import notebooks
from recnb.commands.differences import partial_differences, run_differences
from recnb.commands.execute import execute
from recnb.commands.processes import empty_cache, scratch_folder, stoppable
from recnb.commands.run import Run, plan
from recnb.errors import InputError, RecnbError
from recnb.run_folder import read_record
from recnb.study.runner import jobs_at_once
from recnb.study.saved import find_runs

_LINES_SHOWN = 10


def verify(names: Sequence[str], parameters: dict[str, Any], figures: Path) -> None:
    """Check the named notebooks, or the study's, against their runs in the folder `figures`.

    `parameters` that tell the study's runs apart, such as `dataset`, choose one. With any other,
    only the rows of results.csv that the smaller run recomputes are checked. It raises if any run
    differs.
    """
    jobs_at_once()  # a wrong number is a mistake, and not a failed verification
    runs = [_as_listed(run) for run in plan(names, parameters, whole_study=True)]
    folders = [_saved_folder(figures, run) for run in runs]
    failed = 0
    for run, saved in zip(runs, folders, strict=True):
        print(f"Verifying {run.path} against {saved}", flush=True)
        is_partial = any(name in parameters for name in run.parameters.keys() - run.choice.keys())
        with stoppable(), empty_cache(), scratch_folder() as out:
            differences = list(_differences(run, saved, out, is_partial))
        if differences:
            failed += 1
        if len(differences) > _LINES_SHOWN:
            differences[_LINES_SHOWN:] = [f"and {len(differences) - _LINES_SHOWN} more differences"]
        print(*(f"  {line}" for line in differences or ["agrees"]), sep="\n", flush=True)
    if failed:
        raise RecnbError(f"Verification failed for {failed} of {len(runs)} runs")


def unchecked_cells(notebook: NotebookNode) -> Iterator[str]:
    """A line for each cell that nbval would pass without comparing, though it holds no times."""
    for cell in notebook.cells:
        if cell.cell_type == "code" and cell.source.strip():
            options = dict([*find_metadata_tags(cell.metadata), *find_comment_markers(cell.source)])
            may_be_ignored = {notebooks.TIMING, notebooks.FIRST_SCREEN} & set(notebooks.tags(cell))
            if cell.execution_count is None:
                yield f"cell {cell.id} was never executed"
            elif options and not (may_be_ignored and options == {"check": False}):
                yield f'cell {cell.id} is exempt from nbval: only a cell tagged "timing" may be'


def _as_listed(run: Run) -> Run:
    """The run, with the other parameters that the study lists for its choice."""
    for listed in notebooks.further_runs(run.notebook):
        if run._replace(parameters=listed).choice == run.choice:
            return run._replace(parameters=listed | run.parameters)
    return run


def _reads_as(text: str, value: Any) -> bool:
    return text == str(value) or (isinstance(value, float) and text == f"{value:g}")


def _saved_folder(figures: Path, run: Run) -> Path:
    """The saved run of this notebook and choice: the one that it lies in, or the plainest."""
    home = run.path.resolve().parent
    found = []
    for folder in find_runs(figures):
        record = read_record(folder)
        is_same_notebook = record["notebook"] in (run.path.stem, home.parent.name)
        # Format 1 does not record the parameters that were added since.
        recorded = notebooks.parameters(run.notebook) | record["parameters"]
        is_chosen = all(_reads_as(text, recorded.get(name)) for name, text in run.choice.items())
        if is_same_notebook and is_chosen:
            found.append(folder)
    if not found:
        raise InputError(f"{figures} holds no run of {run.path.stem} on {run.subject} to verify")
    # A run never replaces a folder of an earlier format, so both may be there.
    newest = max(found, key=lambda folder: read_record(folder)["format"])
    saved = next((folder for folder in found if folder.resolve() == home), newest)
    if read_record(saved)["format"] == 1:
        raise InputError(
            f"{saved} is in format 1, whose tables this version of recnb does not make. Verify it "
            "with the version in its run.json, or save it again with `recnb run`."
        )
    return saved


def _differences(run: Run, saved: Path, out: Path, is_partial: bool) -> Iterator[str]:
    # A notebook stores the outputs of one run only.
    if not is_partial and run.choice == run._replace(parameters={}).choice:
        if unchecked := list(unchecked_cells(run.notebook)):
            yield from unchecked
            return
        if not _passes_nbval(run, saved, out):
            yield f"the outputs in {run.path} differ: nbval's report is above"
    else:
        execute(run.notebook, run.parameters | {"out": str(out)}, run.path.stem)
    if not (made := find_runs(out)):
        yield "the notebook saved no results"
    elif is_partial:
        yield from partial_differences(saved, made[0])
    else:
        yield from run_differences(saved, made[0])


def _passes_nbval(run: Run, saved: Path, out: Path) -> bool:
    notebook = deepcopy(run.notebook)
    # Set `out` as papermill would: in one cell, after the parameters.
    injected = PythonTranslator.codify(notebooks.injected(notebook) | {"out": str(out)})
    cells = [cell for cell in notebook.cells if notebooks.INJECTED not in notebooks.tags(cell)]
    last = max(i for i, cell in enumerate(cells) if notebooks.PARAMETERS in notebooks.tags(cell))
    cells.insert(last + 1, v4.new_code_cell(injected))
    # nbval starts the kernel beside the notebook, and a data folder may be given relative to here.
    notebook.cells = [v4.new_code_cell(f"import os; os.chdir({str(Path.cwd())!r})"), *cells]
    notebooks.write(notebook, out / "checked.ipynb")
    (out / "pytest.ini").touch()  # so that no settings are taken from a folder above
    options = [
        "--quiet",
        "--exitfirst",
        "--disable-warnings",
        "--show-capture=no",
        "--nbval",
        "--nbval-current-env",
        "--nbval-cell-timeout=86400",
        "-p",
        "recnb.commands.nbval_plugin",
        f"--saved-run={saved.resolve()}",
    ]
    command = [sys.executable, "-m", "pytest", *options, "checked.ipynb"]
    variables = os.environ | {"TMPDIR": str(out), "IPYTHONDIR": str(out)}  # for its history
    return subprocess.run(command, cwd=out, env=variables, check=False).returncode == 0
