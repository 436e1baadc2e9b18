"""What each table says: functions from a frame to a `Table`."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from recnb.data.dataset import Dataset
from recnb.metrics import Metric
from recnb.report import frames
from recnb.report.frames import Metrics
from recnb.report.table import Column, Table
from recnb.report.text import MISSING, NUMBER, fixed, joined, listed, plain, title

NOT_RUN = "not run"
COUNTS_NOTE = "In brackets: in how many readings the claim holds."
Published = Mapping[str, Mapping[str, float]]


def of_frame(
    frame: pd.DataFrame, metrics: Metrics, decimals: int | Mapping[str, int] | None = None
) -> Table:
    """Any frame. A column named for one of `metrics` gets its label and its decimals."""
    columns = []
    for name, values in frames.with_index(frame).items():
        heading, places = (
            title(name),
            decimals.get(name) if isinstance(decimals, Mapping) else decimals,
        )
        if metric := metrics.get(name):
            heading, places = metric.label, metric.decimals if places is None else places
        columns.append(_column(heading, values, places))
    columns[0] = columns[0]._replace(is_numeric=False)  # it names the rows
    return Table.of(*columns)


def _column(heading: str, values: pd.Series, decimals: int | None = None) -> Column:
    """Without `decimals`, values that were typed or rounded keep theirs, and others get four."""
    present = values.dropna().tolist()
    reals = [each for each in present if isinstance(each, float | np.floating)]
    wholes = [each for each in present if pd.api.types.is_integer(each)]
    if decimals is None:
        decimals = next((d for d in range(7) if all(round(x, d) == x for x in reals)), 4)
    # As in the SI, numbers of four digits, such as years, need no separator.
    separator = "," if any(abs(each) >= 10_000 for each in wholes) else ""
    cells = []
    for value in values:
        if isinstance(value, float | np.floating):
            cells.append(fixed(float(value), decimals))
        elif pd.api.types.is_integer(value):
            cells.append(f"{value:{separator}}")
        else:
            cells.append(MISSING if value is None or value is pd.NA else plain(value))
    return Column(heading, cells, bool(present) and len(reals) + len(wholes) == len(present))


def of_means(
    summary: pd.DataFrame,
    metrics: Metrics,
    across: str | None = None,
    published: Published | None = None,
    sort: bool = False,
    with_first: bool = False,
) -> Table:
    """A row for each method and setting, and a column for each metric and value of `across`."""
    published = published or {}
    settings = frames.varying(summary, across)
    names = [frames.as_text(summary, name) for name in ["method", *settings]]
    summary = summary.assign(key=list(zip(*names, strict=True)))
    wanted = [(name, level) for name in metrics for level in frames.levels(summary, across)]
    parts = [(metrics[name], frames.at(summary, name, across, level)) for name, level in wanted]

    keys = list(summary.key)
    if sort and not settings:
        keys = [*frames.best_first(parts[0][1], parts[0][0]).key, *keys]
    quoted_only = [plain(m) for each in published.values() for m in each if m not in set(names[0])]
    keys = list(dict.fromkeys([*keys, *((m, *[MISSING] * len(settings)) for m in quoted_only)]))

    headings = ["Method", *map(title, settings)]
    columns = [Column(name, [key[place] for key in keys]) for place, name in enumerate(headings)]
    best = set()
    are_rivals = len(keys) > 1 and len({key[0] for key in keys}) in (1, len(keys))
    for (_, level), (metric, part) in zip(wanted, parts, strict=True):
        cells = {row["key"]: _mean(row, metric, with_first) for row in part.to_dict("records")}
        if are_rivals:
            best |= {(keys.index(key), len(columns)) for key in _best(part, metric).key}
        heading = _heading(metric, len(metrics), across, level)
        columns.append(Column(heading, [cells.get(key, MISSING) for key in keys], True))
    for name, values in published.items():
        quoted = pd.Series([values.get(key[0]) for key in keys], dtype=float)
        columns.append(_column(f"{name} (published)", quoted))
    table = Table.of(*columns, keys=min(len(headings), 3))
    table.best = best

    # A row that has nothing else to show gives its reason in place of its cells.
    explained = []
    for number, (key, row) in enumerate(zip(keys, table.rows, strict=True)):
        statuses = set(summary.status[[each == key for each in summary.key]])
        if len(statuses) == 1 and {NOT_RUN} <= set(row[1:]) <= {NOT_RUN, MISSING}:
            table.rows[number] = [key[0], f"{NOT_RUN}: {statuses.pop()}"]
            explained.append(key)
    if across == "group":
        unit = "Ratings" if parts[0][0].kind == "rating" else "Users"
        sizes = [fixed(part.n.max(), 0) for _, part in parts]
        blanks = [""] * len(settings), [""] * len(published)
        table.rows.append([f"{unit} judged per split", *blanks[0], *sizes, *blanks[1]])

    measure = parts[0][0].label if across and len(metrics) == 1 else ""
    if spread := frames.spread_note(summary):
        first = "; in brackets the first split, where all tuning was done" if with_first else ""
        what = joined("Mean", measure, f"{spread}{first}.")
    else:
        what = f"{measure or 'Measured'} on one split."
    table.notes = joined(
        what,
        _bold_note(metrics) if are_rivals else "",
        frames.reasons(summary[[key not in explained for key in summary.key]]),
    )
    return table


def _heading(metric: Metric, metrics: int, across: str | None, level: str) -> str:
    if across is None:
        return metric.label
    where = f"{across} = {level}" if re.fullmatch(NUMBER, level) else level
    return where if metrics == 1 else f"{metric.label}, {where}"


def _mean(row: Mapping[Any, Any], metric: Metric, with_first: bool) -> str:
    if row["status"] != "ok":
        return NOT_RUN
    mean, spread, first = (fixed(row[name], metric.decimals) for name in ("mean", "sd", "first"))
    if row["repeats"] == 1:
        return mean
    return f"{mean} ± {spread} ({first})" if with_first else f"{mean} ± {spread}"


def _best(part: pd.DataFrame, metric: Metric) -> pd.DataFrame:
    """The row with the best mean, and those that another processor could put first."""
    part = part[part.status == "ok"]
    best = part["mean"].max() if metric.higher_is_better else part["mean"].min()
    return part[(part["mean"] - best).abs() <= metric.tolerance]


def _bold_note(metrics: Metrics) -> str:
    margins: dict[str, list[str]] = {}
    for metric in metrics.values():
        margins.setdefault(plain(metric.tolerance), []).append(frames.short_label(metric))
    usual, *others = sorted(margins, key=lambda margin: -len(margins[margin]))
    exceptions = "".join(f" ({margin} for {listed(margins[margin])})" for margin in others)
    return f"Bold: within {usual} of the best{exceptions}."


def of_tests(tests: pd.DataFrame, metrics: Metrics) -> Table:
    """Paired tests. What all of them share goes into the notes, so that each fits on one row."""
    sides = frames.sides(tests)
    shared, own = frames.shared_and_own(
        [frames.short_label(metrics[name]), *conditions]
        for name, conditions in zip(tests.metric, sides.conditions, strict=True)
    )
    differences, intervals, outcomes = [], [], []
    for test in tests.itertuples():
        decimals = metrics[test.metric].decimals
        differences.append(fixed(test.difference, decimals, "+"))
        intervals.append(f"[{fixed(test.low, decimals, '+')}, {fixed(test.high, decimals, '+')}]")
        band = next((f"p < {band}" for band in (0.001, 0.01, 0.05) if test.p < band), "n.s.")
        is_too_small = test.outcome == "tie" and band != "n.s."
        outcomes.append(f"{test.outcome} ({'too small' if is_too_small else band})")
    if len(tests) > 1 and sides.ours.nunique() == 1:
        columns = [Column(f"{sides.ours.iloc[0]} against", list(sides.theirs))]
    else:
        columns = [Column("Method", list(sides.ours)), Column("Against", list(sides.theirs))]
    if any(own):
        columns.append(Column("On", [plain(each) for each in own]))
    notes = joined(
        f"Differences ({', '.join(shared)})" if shared else "Differences",
        "are paired on users, each with its own bootstrap interval; p is corrected by Holm's",
        "method (n.s.: not significant; too small: below the smallest effect of interest).",
    )
    return Table.of(
        *columns,
        Column("Difference", differences, True),
        Column("95% interval", intervals, True),
        Column("Outcome", outcomes),
        notes=notes,
    )


def of_tuned(tuned: pd.DataFrame) -> Table:
    """One row for each method and setting, however many folds, metrics and experiments tuned it."""
    rows, last = [], None
    tuned = tuned.assign(tried=frames.as_text(tuned, "grid"))
    for method, searches in tuned.groupby("method", sort=False):
        for (parameter, tried), own in searches.groupby(["parameter", "tried"], sort=False):
            grid, values = own.grid.iloc[0], frames.as_text(own, "value")
            edges = set(values[own.at_edge.astype(bool)])
            chosen = [
                f"{value}{'*' if value in edges else ''} ({(values == value).sum()})"
                for value in map(plain, grid)
                if (values == value).any()
            ]
            if len(grid) > 8:
                tried = f"{plain(grid[:2])}, …, {plain(grid[-1])} ({len(grid)} values)"
            edge = f"{own.at_edge.astype(bool).sum()} of {len(own)}" if edges else "no"
            rows.append(
                ["" if method == last else plain(method), parameter, tried, plain(chosen), edge]
            )
            last = method
    table = of_text(["Method", "Setting", "Grid", "Chosen (times)", "At an edge"], rows)
    table.notes = "A star marks an edge: an end of the grid that is no natural bound."
    return table


def claims_apart(claims: pd.DataFrame) -> list[tuple[str, str, pd.DataFrame]]:
    """The name, caption and rows of each table of verdicts: the paper's, then the reader's own."""
    is_papers = claims.paper.astype(bool)
    rule = "each judged from the measurements by its rule."
    papers = f"The paper's claims, {rule}", claims[is_papers]
    own = f"Our own claims, {rule}", claims[~is_papers]
    if not is_papers.any():
        return [("verdicts", *own)]
    if is_papers.all():
        return [("verdicts", *papers)]
    return [("verdicts", *papers), ("own_verdicts", *own)]


def of_verdicts(claims: pd.DataFrame, in_full: bool) -> Table:
    """Rows of `study.claims`: their verdicts, and if `in_full` their evidence and rules."""
    columns = {"No.": list(claims.id), "Claim": list(claims.claim)}
    columns["Verdict"] = [verdict_with_count(claim) for claim in claims.itertuples()]
    deciding = [plain(each) for each in claims.decided_by]
    if in_full:
        columns["Evidence"] = [
            joined(evidence, f"Decided by: {choices}." if choices else "")
            for evidence, choices in zip(claims.evidence, deciding, strict=True)
        ]
        columns["Rule"] = list(claims.rule)
    elif any(deciding):
        columns["Decided by"] = [choices or MISSING for choices in deciding]
    table = of_text(list(columns), list(zip(*columns.values(), strict=True)))
    if (claims.readings > 1).any():
        table.notes = COUNTS_NOTE
    return table


def verdict_with_count(claim: Any) -> str:
    """For a row of `study.claims`, as in "depends (4 of 16)"."""
    if claim.readings > 1:
        return f"{claim.verdict} ({claim.holds} of {claim.readings})"
    return claim.verdict


def of_data(data: Dataset, unfiltered: Dataset, published: Mapping[str, int]) -> Table:
    """The counts of the data, beside those before its filters and those that a paper gives."""
    counts = {"Value": _counts(data)}
    if len(unfiltered) != len(data):
        counts = {"Before the filters": _counts(unfiltered), "After": counts["Value"]}
    if published:
        counts["Published"] = {name: f"{count:,}" for name, count in published.items()}
    names = list(dict.fromkeys(name for each in counts.values() for name in each))
    columns = [
        Column(heading, [each.get(name, MISSING) for name in names], True)
        for heading, each in counts.items()
    ]
    return Table.of(Column("Quantity", [plain(name) for name in names]), *columns)


def _counts(data: Dataset) -> dict[str, str]:
    users, items = data.shape
    facts = {"Ratings": f"{len(data):,}", "Users": f"{users:,}", "Items": f"{items:,}"}
    for side, counts in [("Users", data.user_counts), ("Items", data.item_counts)]:
        if unrated := np.count_nonzero(counts == 0):
            facts[f"{side} without a rating"] = f"{unrated:,}"
    facts["Cells rated"] = f"{100 * len(data) / users / items:.3g}%"
    facts["Scale"] = "one-class" if data.one_class else " to ".join(map(plain, data.scale))
    for kind, decomposition in data.decompositions.items():
        facts[f"Blocks ({kind})"] = f"{len(decomposition.names):,}"
    if data.tags is not None:
        facts["Distinct tags"] = f"{data.tags['tag'].nunique():,}"
        facts["Items with tags"] = f"{data.tags['column'].nunique():,}"
    if data.summaries is not None:
        facts["Items with a summary"] = f"{(data.summaries != '').sum():,}"
    if data.trust is not None:
        facts["Trust links"] = f"{data.trust.nnz:,}"
    return facts


def of_text(header: list[str], rows: Any) -> Table:
    """A table with no column of numbers, from its rows."""
    columns = [
        Column(name, [plain(row[place]) for row in rows]) for place, name in enumerate(header)
    ]
    return Table.of(*columns)
