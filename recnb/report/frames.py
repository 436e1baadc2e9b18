"""What tables and plots both ask of a summary of results, and of a frame of paired tests."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from recnb.errors import CannotRun, InputError, suggestion
from recnb.metrics import Metric
from recnb.report.text import MISSING, as_csv, joined, listed, plain

Metrics = Mapping[str, Metric]  # by name
_MEASURED = ["method", "metric", "mean", "sd", "first", "repeats", "n", "status"]


def require(name: str | None, known: Iterable[str], what: str) -> None:
    """Refuse a name that is given and not known."""
    if name is not None and name not in (known := list(known)):
        hint = suggestion(name, known) if known else "They have none."
        raise InputError(f"These results have no {what} {name!r}. {hint}")


def measured(summary: pd.DataFrame) -> pd.DataFrame:
    """The rows that have a mean. If none has, the reason is raised."""
    if not (summary.status == "ok").any():
        raise CannotRun(summary.status.iloc[0])
    return summary[summary.status == "ok"]


def settings(summary: pd.DataFrame) -> list[str]:
    return [name for name in summary if name not in _MEASURED]


def as_text(summary: pd.DataFrame, setting: str | None) -> pd.Series:
    """Each row's value of a setting, and MISSING where its method has no such setting."""
    if setting is None:
        return pd.Series(MISSING, summary.index)
    return pd.Series([plain(value) for value in summary[setting]], summary.index, dtype=str)


def levels(summary: pd.DataFrame, setting: str | None) -> list[str]:
    """The values of a setting, as text, in the order in which they were measured."""
    found = [value for value in as_text(summary, setting).unique() if value != MISSING]
    return found or [MISSING]


def at(summary: pd.DataFrame, metric: str, setting: str | None, level: str) -> pd.DataFrame:
    """One metric at one value of a setting. A method without it is the same at every value."""
    return summary[(summary.metric == metric) & as_text(summary, setting).isin([level, MISSING])]


def varying(summary: pd.DataFrame, *but: str | None) -> list[str]:
    """The settings that tell these rows apart, other than those in `but`."""
    found = []
    for name in settings(summary):
        differs_in_a_method = as_text(summary, name).groupby(summary.method).nunique().max() > 1
        if name not in but and (differs_in_a_method or len(levels(summary, name)) > 1):
            found.append(name)
    return found


def labels(summary: pd.DataFrame, *but: str | None) -> pd.Series:
    """Each row's method, with any setting that the method has several values of."""
    found = as_text(summary, "method")
    for name in varying(summary, *but):
        values = as_text(summary, name)
        tells_apart = (values.groupby(summary.method).transform("nunique") > 1) & (
            values != MISSING
        )
        found = found.mask(tells_apart, found + f", {name} = " + values)
    return found


def spread_note(summary: pd.DataFrame) -> str:
    """What the ± means, or nothing if there was one split."""
    most = summary.repeats.max()
    return f"± one standard deviation over {most} splits" if most > 1 else ""


def reasons(summary: pd.DataFrame) -> str:
    """Sentences that say what was not run, and why."""
    refused = summary[summary.status != "ok"].groupby("status", sort=False).method.unique()
    return joined(*(f"Not run for {listed(methods)}: {why}." for why, methods in refused.items()))


def sides(tests: pd.DataFrame, *but: str | None) -> pd.DataFrame:
    """Each test in words, leaving out the settings in `but`.

    Columns: `ours` and `theirs`, the two methods with the settings that the tests contrast, and
    `conditions`, a list of the other settings. `against_beta` in `but` is their `beta`.
    """
    pairs = [(json.loads(t.setting), json.loads(t.against_setting)) for t in tests.itertuples()]
    contrasted = {n for here, there in pairs for n in there if here.get(n, there[n]) != there[n]}
    rows = []
    for test, (here, there) in zip(tests.itertuples(), pairs, strict=True):
        shared = [name for name in here if name not in contrasted]
        ours = [n for n in here if n not in shared and n not in but]
        theirs = [n for n in there if n not in shared and f"against_{n}" not in but]
        rows.append(
            (
                plain([test.method, *_conditions(here, ours)]),
                plain([test.against, *_conditions(there, theirs)]),
                _conditions(here, [name for name in shared if name not in but]),
            )
        )
    return pd.DataFrame(rows, tests.index, ["ours", "theirs", "conditions"])


def _conditions(setting: dict[str, Any], names: Sequence[str]) -> list[str]:
    # A group's name, such as "cold users", says what it is.
    return [plain(setting[n]) if n == "group" else f"{n} = {plain(setting[n])}" for n in names]


def shared_and_own(conditions: Iterable[list[str]]) -> tuple[list[str], list[list[str]]]:
    """The conditions that all rows have, and those that are left in each row."""
    rows = list(conditions)
    shared = [each for each in rows[0] if all(each in row for row in rows)] if rows else []
    return shared, [[each for each in row if each not in shared] for row in rows]


def short_label(metric: Metric) -> str:
    """A metric's label without its unit, for use in a sentence or beside a difference."""
    return metric.label.removesuffix(" (%)")


def in_sentence(metric: Metric) -> str:
    """As in "by warm AUC". A name such as Kendall's, or a reader's own label, keeps its capital."""
    label = short_label(metric)
    if metric.is_built_in and re.match(r"[A-Z][a-z]+(?![a-z'])", label):
        return label[0].lower() + label[1:]
    return label


def with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """The index as columns, unless it only numbers the rows."""
    if not any(frame.index.names) and pd.api.types.is_integer_dtype(frame.index):
        return frame
    names = [name or "" for name in frame.index.names]
    return frame.reset_index(names=names, allow_duplicates=True)


def plotted_tests(tests: pd.DataFrame) -> pd.DataFrame:
    """What a figure of these tests shows."""
    names = ["method", "setting", "against", "against_setting", "metric"]
    return tests[[*names, "difference", "low", "high", "outcome"]].reset_index(drop=True)


def in_full(frame: pd.DataFrame) -> bytes:
    """As CSV, with seven digits."""
    frame = with_index(pd.DataFrame(frame))
    return as_csv(map(_in_full, row) for row in [frame.columns, *frame.itertuples(index=False)])


def _in_full(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else f"{value:z.7g}"
    return plain(value)


def best_first(summary: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """Rows of one metric by their means as shown, so that rounding noise orders nothing."""
    return summary.sort_values(
        "mean",
        key=lambda means: means.round(metric.decimals),
        ascending=not metric.higher_is_better,
        kind="stable",
    )
