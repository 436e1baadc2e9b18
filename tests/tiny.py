"""Notebooks that run in seconds, and ways to run commands on them."""

import os
import subprocess
import sys

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

PARAMETERS = """\
dataset = "sample"
seed = 0
quick = True
experiments = "all"
out = "runs"
split = "auto"
min_rating = None
core = None
methods = "all"
extra_metrics = []
powers = [1.0, 2.0]"""

# All the parts of a real notebook.
CELLS = {
    "first-screen": """\
from IPython.display import display

abstract = display({"text/plain": "To come."}, raw=True, display_id=True)""",
    "parameters": PARAMETERS,
    "setup": """\
import time
from dataclasses import dataclass

import numpy as np

from recnb import models, splits
from recnb.models.base import Positive
from recnb.report import Report
from recnb.study import Parameters, Study, verdict


class Checked(Parameters):
    powers: list[Positive]


p = Checked.read(globals())
study = Study("tiny", p, experiments={"comparison": "Comparison"}, metric="macro_doa")
report = Report(study)
folds = splits.KFold(3, p.seed).folds()""",
    "own-model": """\
@dataclass
class Bestsellers(models.Ranker):
    power: float = 1.0

    def learn(self, train):
        self.totals = train.matrix.power(self.power).sum(axis=0)

    def score_rows(self, rows):
        return np.tile(self.totals, (len(rows), 1))""",
    "comparison": """\
@study.experiment("comparison")
def comparison():
    rivals = {"Popularity": models.Popularity(), "Bestsellers": Bestsellers()}
    results = study.sweep(rivals, folds, ["macro_doa", "auc", "ndcg_20"], power=p.powers)
    report.means(results, "means", "The means.")
    report.lines(results, "by_power", x="power", y="auc", caption="By power.")
    tests = study.test(results, [("Bestsellers", "Popularity")], results.metrics)
    report.tests(tests, "tests", "The tests.")""",
    "timing": "print(time.perf_counter())",
    "save": """\
@report.claim(1, "Bestsellers wins.", rule="Supported if every test says so.")
def wins():
    tests = study.tests_of("comparison", "Bestsellers", metric="auc")
    evidence = f"By {tests.difference.iloc[0]:+.4f} at a power of 0.01."
    return verdict(tests.outcome == "better"), evidence


abstract.update({"text/plain": f"The best power is {p.powers[0]:.2f}."}, raw=True)
report.verdicts()
report.save()""",
}
TAGS = {
    "first-screen": ["first-screen", "nbval-ignore-output"],
    "parameters": ["parameters"],
    "setup": ["setup"],
    "timing": ["timing", "nbval-ignore-output"],
}


def write_notebook(path, cells, **metadata):
    """`cells` is {id: source}."""
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = new_notebook(metadata={"kernelspec": kernel, **metadata})
    for name, source in cells.items():
        notebook.cells.append(new_code_cell(source, id=name, metadata={"tags": TAGS.get(name, [])}))
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, path)
    return path


def write_tiny(folder, before_each_fit="pass"):
    """The small study. `before_each_fit` is a line for the reader's model in it to run."""
    learn = "def learn(self, train):\n"
    model = CELLS["own-model"].replace(learn, f"{learn}        {before_each_fit}\n")
    path = folder / "notebooks" / "tiny.ipynb"
    return write_notebook(path, CELLS | {"own-model": model}, recnb={"datasets": []})


def write_bare(folder, source):
    """Parameters and one cell. It imports no library, so it runs in a second."""
    cells = {"parameters": PARAMETERS, "cell": source}
    return write_notebook(folder / "notebooks" / "bare.ipynb", cells)


def edit_cell(path, cell_id, change):
    notebook = nbformat.read(path, 4)
    change(next(cell for cell in notebook.cells if cell.id == cell_id))
    nbformat.write(notebook, path)


def start(folder, *arguments, module="recnb", env=(), **options):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    variables = os.environ | {"RECNB_JOBS": "1"} | dict(env)
    return subprocess.Popen(command, cwd=folder, env=variables, **pipes, **options)


def finish(process):
    stdout, stderr = process.communicate(timeout=1500)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def call(folder, *arguments, **options):
    return finish(start(folder, *arguments, **options))


def succeed(folder, *arguments, **options):
    done = call(folder, *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def tables(folder):
    """The result files of the tiny notebook's run in `folder`, but for the times."""
    files = folder.glob("tiny/*/*.csv")
    return {path.name: path.read_bytes() for path in files if path.stem != "timings"}
