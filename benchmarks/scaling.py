"""How time grows with the data, and whether large data fits. Prints Markdown tables.

Every model has its default settings. Needs Linux or macOS, for the peak memory.
"""

import argparse
import multiprocessing
import pickle
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import recnb
from benchmarks import hardware, print_heading, print_row
from recnb import metrics, models, splits
from recnb.data import generate
from recnb.data.dataset import Dataset
from recnb.errors import CannotRun

# Users, items and ratings. The first two grow as MovieLens did from 100K to 1M.
USUAL, TENFOLD = (1_000, 1_700, 100_000), (6_000, 3_700, 1_000_000)
LARGE = (70_000, 10_000, 10_000_000)
LIMIT_GB = 8

MODELS = [name for name in models.__all__ if name not in ("Model", "Predictor", "Ranker")]
METRICS = [
    *("auc", "doa", "ndcg", "recall", "precision", "hit_rate", "mrr", "average_precision"),
    *("coverage", "novelty", "kendall_tau", "mae", "rmse"),
]
PAPERS = ["HierarchicalRank", "ICPMF", "SOCCF", "HierarchicalRankPlus", "ICPMFPlus", "SOCCFPlus"]


def seconds(work: Callable[[], Any]) -> float:
    """The median of up to five runs: as many as begin within half a second."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 0.5:
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return median(times)


def first_fold(size: tuple[int, int, int]) -> tuple[Dataset, Dataset]:
    return next(splits.k_fold(generate(*size)))


def growth(first: float, second: float) -> str:
    return f"{1000 * first:,.1f} → {1000 * second:,.1f} (×{second / first:.1f})"


def time_models(names: list[str]) -> None:
    print_heading("Model", "Fit (ms)", "Score 500 users (ms)", "Recommend to one (ms)")
    trains = [first_fold(size)[0] for size in (USUAL, TENFOLD)]

    def measure(model: Any, train: Dataset) -> list[float]:
        steps = (
            partial(model.fit, train),
            partial(model.scores, train.users[:500]),
            partial(model.recommend, train.users[train.rows[0]]),
        )
        return [seconds(step) for step in steps]

    for name in names or MODELS:
        kind = getattr(models, name)
        try:
            kind().fit(recnb.load("sample")).recommend(1)  # compiles
            print_row([name, *map(growth, *(measure(kind(), train) for train in trains))])
        except CannotRun as reason:
            print_row([name, f"not run: {reason}", "", ""])


def time_metrics(names: list[str]) -> None:
    """By default for a model with each form of scores: factors, sparse, dense, and ratings."""
    print_heading("Metric", "Model", "Time (ms)")
    folds = [first_fold(size) for size in (USUAL, TENFOLD)]
    for name in names or ["WALS", "ItemKNN", "EASE", "Biases"]:
        fitted = [(getattr(models, name)().fit(train), train, test) for train, test in folds]
        rivals = [models.Popularity().fit(train) for train, _ in folds]
        for metric in METRICS:
            if metric in ("rmse", "mae") and not isinstance(fitted[0][0], models.Predictor):
                continue
            inputs: list[tuple] = fitted
            if metric == "kendall_tau":
                inputs = [(each[0], rival) for each, rival in zip(fitted, rivals, strict=True)]
            runs = [partial(getattr(metrics, metric), *each) for each in inputs]
            runs[0]()  # compiles
            print_row([metric, name, growth(*map(seconds, runs))])


def alone(work: Callable, *arguments: Any) -> Any:
    """Run in a new process, so that the peak memory is this work's own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def save_fold(source: str, path: Path) -> None:
    is_real = source == "epinions"
    fold = next(splits.leave_one_out(recnb.load(source))) if is_real else first_fold(LARGE)
    path.write_bytes(pickle.dumps(fold))


def fit_and_evaluate(name: str, path: Path) -> list[str]:
    with path.open("rb") as file:
        train, test = pickle.load(file)
    start = perf_counter()
    model = getattr(models, name)().fit(train)
    fitted = perf_counter()
    metric = "rmse" if isinstance(model, models.Predictor) else "auc"
    result = f"{metric.upper()} {getattr(metrics, metric)(model, train, test).mean:.4f}"
    times = f"{fitted - start:.1f}", f"{perf_counter() - fitted:.1f}"
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    return [*times, result, f"{peak:.1f}", "yes" if peak <= LIMIT_GB else "no"]


def run_large(source: str, names: list[str]) -> None:
    titles = "Fit (s)", "Evaluate (s)", "Result", "Peak (GB)", f"Within {LIMIT_GB} GB"
    print_heading(f"Model, on {source}", *titles)
    with TemporaryDirectory() as folder:
        path = Path(folder, "fold.pickle")
        alone(save_fold, source, path)
        for name in names:
            try:
                print_row([name, *alone(fit_and_evaluate, name, path)])
            except CannotRun as reason:
                print_row([name, "", "", f"not run: {reason}", "", "no"])


TABLES: dict[str, Callable[[list[str]], None]] = {
    "models": time_models,
    "metrics": time_metrics,
    "large": lambda names: run_large("10 million generated ratings", names or PAPERS),
    "epinions": lambda names: run_large("epinions", names or ["HierarchicalRank"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; all by default")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=[], metavar="MODEL")
    arguments = parser.parse_args()
    if unknown := [table for table in arguments.tables if table not in TABLES]:
        parser.error(f"there is no {unknown[0]!r}: choose from {', '.join(TABLES)}")
    print(f"On {hardware()}. An arrow leads from {USUAL} users, items and ratings to {TENFOLD}.")
    # A child's peak starts at its parent's, so this process never holds any data itself.
    for table in arguments.tables or TABLES:
        if table in ("models", "metrics"):
            alone(TABLES[table], arguments.models)
        else:
            TABLES[table](arguments.models)


if __name__ == "__main__":
    main()
