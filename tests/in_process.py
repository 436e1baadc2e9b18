"""Fixtures that run the study's notebooks in this process, with real or invented measurements."""

from pathlib import Path

import numpy as np
import pytest

import recnb
from recnb.commands import notebooks
from recnb.metrics import Tally
from recnb.report import canvas
from recnb.study.comparison import Comparison
from recnb.study.results import Measurement

ROOT = Path(__file__).parents[1]
STUDY = ["hierarchical_rank", "icpmf", "soccf"]


def source_of(name):
    return notebooks.read(ROOT / "notebooks" / f"{name}.ipynb")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a notebook's cells, with figures drawn but not rendered, and gives its variables.

    `saved` is added, with the rows of results.csv. `overrides` are set again after every cell.
    """
    monkeypatch.setenv("RECNB_JOBS", "1")
    monkeypatch.setattr(canvas, "finish", lambda *_, **__: canvas.Drawing(b"", b"", ""))

    def run_cells(name, extra_methods=None, places=None, overrides=(), **parameters):
        given = {"dataset": "sample", "quick": True, "out": str(tmp_path / "runs")} | parameters
        variables, cells = {"__name__": __name__}, source_of(name).cells
        for cell in [cells[place] for place in places or range(len(cells))]:
            if cell.cell_type == "code":
                exec(cell.source, variables)
                variables.update(overrides)
                if "parameters" in notebooks.tags(cell):
                    variables.update(given)
                if extra_methods and cell.source.startswith("extra_methods = "):
                    variables["extra_methods"] = extra_methods
        if not places:
            variables["saved"] = recnb.collect(variables["study"].save())
        return variables

    return run_cells


@pytest.fixture
def invented(monkeypatch):
    """Replaces every comparison's fits with `value(method, setting, metric)` and a little noise.

    Gives a list that gathers what was asked for.
    """
    monkeypatch.setattr("recnb.study.significance.RESAMPLES", 50)

    def use(value):
        asked = []

        def measure(comparison, tuner, label):
            users, found = tuner.runner.data.shape[0], []
            group = {"group": comparison.groups.__name__} if comparison.groups else {}
            for entry in comparison.entries:
                asked.append((label, repr(entry), comparison.folds))
                setting = entry.setting | group
                for metric in comparison.metrics:
                    asked.append((metric.name, comparison.after))
                    found.append(Measurement(entry.name, setting, metric.name))
                    values = value(entry.name, setting, metric.name) + np.resize([1e-5, 0], users)
                    totals = values**2 if metric.is_root else values
                    for fold in comparison.folds:
                        found[-1].add(fold.repeat, Tally(metric, totals, np.ones(users)))
            return found, []

        monkeypatch.setattr(Comparison, "measure", measure)
        return asked

    return use
