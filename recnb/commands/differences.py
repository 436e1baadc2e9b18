"""How the files of a recomputed run differ from those of a saved one, by more than noise."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pandas as pd

from recnb.commands.tolerance import TOLERANCE, agrees, is_close
from recnb.errors import InputError
from recnb.metrics import Metric, named
from recnb.run_folder import read_record

# The columns of measured values. In a table that names its metrics, all others are exact.
_MEASURED = {"mean", "sd", "first", "difference", "effect", "low", "high"}
_RESULT_KEY = ["experiment", "method", "setting", "repeat", "metric"]


def run_differences(saved: Path, new: Path) -> Iterator[str]:
    """A line for each difference between two run folders.

    It compares which files they hold, every CSV file but those of times, the parameters and the
    tuned values.
    """
    before, after = read_record(saved), read_record(new)
    timed = {"timings", *(each["name"] for each in after["exhibits"] if each["timing"])}
    allowance = swap_allowance(saved, new)
    # A reading's effect does not name its metric, which may be any that the run measured.
    metrics = map(_metric, _read(new / "results.csv")["metric"].unique())
    widest = max([allowance, *(metric.tolerance for metric in metrics if metric)])
    for name in sorted({*before["files"], *after["files"]}):
        if name.endswith(".ipynb"):
            continue  # nbval checks a notebook
        if not (saved / name).exists():
            yield f"{name} is not saved"
        elif not (new / name).exists():
            yield f"{name} is no longer made"
        elif name.endswith(".csv") and Path(name).stem not in timed:
            extra = widest if name == "readings.csv" else allowance
            yield from _table_differences(name, _read(saved / name), _read(new / name), extra)
    for part in ("parameters", "tuned"):
        if before[part] != after[part]:
            yield f"run.json: {part!r} has other values"


def partial_differences(saved: Path, new: Path) -> Iterator[str]:
    """A line for each measurement of a smaller run that differs from the same one when saved."""
    before, after = _read(saved / "results.csv"), _read(new / "results.csv")
    if after.empty:
        yield "results.csv: the run measured nothing"
    same_rows = after[_RESULT_KEY].merge(before.reset_index(), on=_RESULT_KEY, how="left")
    if same_rows["index"].isna().any():
        yield "results.csv: the run made measurements that are not saved"
    else:
        lines = pd.Index(same_rows["index"])
        yield from _table_differences("results.csv", before.loc[lines], after.set_axis(lines), 0.0)


def swap_allowance(saved: Path, new: Path) -> float:
    """How far the numbers derived from results.csv may move, given the swaps that it shows.

    Tests, tables and sentences do not give their `n`. They may move as far as the row that one
    user's swap moved the most, and without any swap no further than their tolerance.
    """
    before, after = _read(saved / "results.csv"), _read(new / "results.csv")
    both = before.merge(after, on=_RESULT_KEY, suffixes=("", "_new"))
    allowance = 0.0
    for row in both[both["value"] != both["value_new"]].itertuples():
        metric = _metric(row.metric)
        move = abs(_number(row.value) - _number(row.value_new))
        if metric and metric.tolerance < move <= _row_tolerance(metric, row.n) + 1e-6:
            allowance = max(allowance, move + 10.0**-metric.decimals)  # and its rounding
    return allowance


def _table_differences(
    name: str, saved: pd.DataFrame, new: pd.DataFrame, allowance: float
) -> Iterator[str]:
    if list(saved) != list(new) or len(saved) != len(new):
        yield f"{name}: saved {len(saved)} rows of {list(saved)}, now {len(new)} of {list(new)}"
        return
    for column in saved:
        if (name, column) == ("comparisons.csv", "p"):
            continue  # it has no tolerance; its difference, interval and outcome are all checked
        for line in saved.index[saved[column] != new[column]]:
            old, now = saved.at[line, column], new.at[line, column]
            if not _is_noise(name, saved.loc[line], column, now, allowance):
                yield f"{name}, line {line + 2}, {column}: saved {old}, now {now}"


def _is_noise(name: str, row: pd.Series, column: str, new: str, allowance: float) -> bool:
    """Whether a cell of a saved `row` may change to `new`."""
    saved, metric = row[column], _metric(row.get("metric", ""))
    tolerance, decimals = (metric.tolerance, metric.decimals) if metric else (TOLERANCE, 4)
    if (name, column) == ("results.csv", "value"):
        if metric:
            tolerance = _row_tolerance(metric, row["n"])
        return is_close(_number(saved), _number(new), tolerance, decimals)
    if column in _MEASURED:
        if metric is None or metric.k:
            tolerance = max(tolerance, allowance)
        return is_close(_number(saved), _number(new), tolerance, decimals)
    if name == "claims.csv":
        return column == "evidence" and agrees(saved, new, allowance)
    if name == "readings.csv" or "metric" in row:
        return False
    return agrees(saved, new, allowance)


def _row_tolerance(metric: Metric, n: str) -> float:
    """Rounding can swap two items at the end of one user's top list, which moves a mean by 1/n."""
    if metric.k and _number(n) > 0:
        return max(metric.tolerance, 1 / _number(n))
    return metric.tolerance


@cache
def _metric(name: str) -> Metric | None:
    """None for a reader's own metric, which only their notebook defines."""
    try:
        return named(name)
    except InputError:
        return None


def _number(text: str) -> float:
    """NaN, which is close to nothing, for a cell that holds no number."""
    return float(pd.to_numeric(text, errors="coerce"))


def _read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)
