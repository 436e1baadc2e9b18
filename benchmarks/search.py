"""Does tuning cover its space? Each search beside the best of 150 random trials on its grid.

Both are scored on the first fold's validation data. The grids are the notebooks' own.
"""

import argparse
import io
import sys
from contextlib import redirect_stdout
from math import prod
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import print_heading, print_row
from recnb import splits
from recnb.commands import notebooks
from recnb.errors import Diverged
from recnb.metrics import named

TRIALS = 150
RANKING = ["auc_warm", "ndcg_10"]
# For each notebook: its data, an experiment that fits next to nothing, metrics and methods.
CHECKS = {
    "hierarchical_rank": ("ml-100k", "example", RANKING, ["Algorithm 1, tuned", "WALS", "Blend"]),
    "icpmf": ("douban-books", "model", ["rmse"], ["ICPMF", "CPMF", "Biases", "Content KNN"]),
    "soccf": ("lastfm", "scaling", RANKING, ["SOCCF", "WALS", "Blend"]),
}


def variables_of(notebook, **parameters):
    """Run a notebook's cells here, and give its variables."""
    variables = {"__name__": __name__}
    with redirect_stdout(io.StringIO()):
        for cell in notebooks.read(notebooks.find(notebook)).cells:
            if cell.cell_type == "code":
                exec(cell.source, variables)
            if notebooks.PARAMETERS in notebooks.tags(cell):
                variables |= parameters
    return variables


def random_models(method):
    """Distinct points of the method's grid; all of them, if it has no more than TRIALS."""
    sizes = [len(values) for values in method.grid.values()]
    drawn = np.random.default_rng(1).choice(prod(sizes), min(TRIALS, prod(sizes)), replace=False)
    for point in zip(*np.unravel_index(drawn, sizes), strict=True):
        settings = zip(method.grid.items(), point, strict=True)
        model = method.model.but(**{name: values[index] for (name, values), index in settings})
        yield method.changed(model)


def validated(study, experiment, models, metrics):
    """The results of those models that do not diverge."""
    fold, found = splits.Fold(study.protocol, 0, validating=True), []

    @study.experiment(experiment)
    def measure():
        for model in models:
            try:
                results = study.compare({repr(model): model}, [fold], metrics)
            except Diverged:
                continue
            found.append([results.mean(repr(model), metric) for metric in metrics])

    return np.array(found)


def check(notebook, out):
    """Print a row for each method and metric, and give the number of misses."""
    dataset, experiment, metrics, names = CHECKS[notebook]
    variables = variables_of(notebook, dataset=dataset, experiments=experiment, out=out)
    study, misses = variables["study"], 0
    for name in names:
        method = variables["field"][name]
        scores = validated(study, experiment, list(random_models(method)), metrics)
        for column, metric in enumerate(map(named, metrics)):
            study.metric, sign = metric.name, 1 if metric.higher_is_better else -1
            chosen = study.model_for(method, variables["folds"][0])
            ours = validated(study, experiment, [chosen], [metric.name]).item()
            best = sign * np.max(sign * scores[:, column])
            is_met = sign * (best - ours) < metric.smallest_effect
            misses += not is_met
            values = f"{ours:.4f}", f"{best:.4f}", "yes" if is_met else "no"
            print_row([dataset, name, metric.label, *values])
    return misses


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    parser.add_argument("notebooks", nargs="*", help=f"any of {', '.join(CHECKS)}; all by default")
    print_heading("Data", "Method", "Metric", "Our search", "Best random trial", "Matched")
    with TemporaryDirectory() as out:
        return int(sum(check(name, out) for name in parser.parse_args().notebooks or CHECKS) > 0)


if __name__ == "__main__":
    sys.exit(main())
