"""What the tests of tables, figures and the appendix share."""

import csv
import io

import numpy as np

from recnb.errors import CannotRun
from recnb.metrics import named
from recnb.metrics.metric import Tally
from recnb.report import Report
from recnb.study import Parameters, Results, Study
from recnb.study.results import Measurement
from recnb.study.significance import Estimate

AWKWARD = ["50% & more_", "<b>x</b>", "$x$", "=1+1", "_$\\nosuch$"]


def start(out, notebook="soccf", styles=None, **parameters):
    checked = Parameters(dataset="sample", quick=True, out=str(out), **parameters)
    return Report(Study(notebook, checked, {"cold": "Cold & new"}, "auc"), styles)


def measured(method, values, metric="auc", **setting):
    """A measurement with these values on its folds, or not run for this reason."""
    found = Measurement(method, setting, metric)
    if isinstance(values, str):
        found.add(0, CannotRun(values))
    else:
        for repeat, value in enumerate(values):
            found.add(repeat, Tally(named(metric), np.full(300, value), np.ones(300)))
    return found


def results_of(report, measurements, **options):
    return Results(list(measurements), report.study._origin, "cold", **options)


def effect(value):
    return Estimate(named("auc"), value + np.array([0, -0.01, 0.01]), users=100)


def saved(report, name):
    return (report.study.save() / name).read_bytes()


def cells(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))
