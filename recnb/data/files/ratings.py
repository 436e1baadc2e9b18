"""What a table of ratings means: its test part, marks for no rating, dislikes and dates."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from recnb.data.assemble import as_text
from recnb.data.files import dates
from recnb.data.files.cells import keep
from recnb.data.files.options import Reading
from recnb.errors import InputError


def join_test(train: pd.DataFrame, test: pd.DataFrame, names: tuple[str, str]) -> pd.DataFrame:
    """One table of the training and test files, with a column `is_test`."""
    if ("rating" in train) != ("rating" in test):
        has, lacks = names if "rating" in train else names[::-1]
        raise InputError(
            f"{has} has ratings and {lacks} has none. Give both a rating column, "
            "or ignore that of the first with `columns`."
        )
    parts = [train.assign(is_test=False), test.assign(is_test=True)]
    if "time" in train and "time" in test and train["time"].dtype != test["time"].dtype:
        parts = [part.assign(time=as_text(part["time"])) for part in parts]
    table = pd.concat([part.drop(columns=["user", "item"]) for part in parts])
    for role in ("user", "item"):
        table[role] = union_categoricals([part[role] for part in parts])
    return table


def refuse_overlap(table: pd.DataFrame, names: tuple[str, str]) -> None:
    """A model would be tested on what it has learned."""
    users, items, is_test = table["user"], table["item"], table["is_test"].to_numpy()
    if is_test.all() or not is_test.any():
        raise InputError(f"{names[0] if is_test.all() else names[1]} has no ratings")
    pairs = users.array.codes.astype(np.int64) * len(items.cat.categories) + items.array.codes
    is_shared = is_test & np.isin(pairs, pairs[~is_test])
    if is_shared.any():
        at = is_shared.argmax()
        raise InputError(
            f"{len(np.unique(pairs[is_shared])):,} pair(s) are in both {names[0]} and {names[1]}, "
            f"such as user {users.iloc[at]!r} with item {items.iloc[at]!r}. "
            "Remove them from one of the two. (If a folder's test file is no part of a split, "
            "write `file = false` under [test] in its dataset.toml.)"
        )


def interpret(table: pd.DataFrame, reading: Reading) -> tuple[pd.DataFrame, bool]:
    """The rows that are ratings, with no rating column if one-class; and whether any dislike."""
    notes = reading.notes
    if "rating" not in table:
        return table, False
    if table["rating"].dtype == bool:
        if not table["rating"].all():
            notes.append(f"ratings: dropped {(~table['rating']).sum():,} row(s) that say no.")
        return keep(table, table["rating"]).drop(columns="rating"), False
    counts = table["rating"].value_counts().sort_index()
    unrated = reading.options.unrated
    if unrated is None:
        _ask_about_marks(counts, reading)
    elif marks := [mark for mark in unrated if mark in counts.index]:
        reading.used.update(("unrated", mark) for mark in marks)
        notes.append(f"ratings: dropped {counts[marks].sum():,} row(s) marked as unrated.")
        table, counts = keep(table, ~table["rating"].isin(marks)), counts.drop(marks)
    values = counts.index.tolist()
    # A few equal ratings may be chance.
    if values == [1] or (len(values) == 1 and len(table) >= 10):
        notes.append(f"ratings: every value is {values[0]:g}, so they only say who had what.")
        return table.drop(columns="rating"), False
    has_dislikes = values in ([0, 1], [-1, 1])
    if has_dislikes:
        notes.append(f"ratings: {values[0]:g} is a dislike, and no positive in ranking.")
    return table, has_dislikes


def _ask_about_marks(counts: pd.Series, reading: Reading) -> None:
    """Refuse a common -1, 0 or 99 that stands apart from the other values."""
    values, shares = counts.index.to_numpy(), counts.to_numpy() / counts.sum()
    if len(values) < 3:
        return
    lowest = counts.iloc[0]
    has_gap = values[1] - values[0] > 1.5 * np.median(np.diff(values[1:]))
    # Far more of the lowest than of the next, though the higher values are commoner again.
    has_dip = lowest >= 10 and shares[0] > 3 * shares[1] and shares[2:].max() > 2 * shares[1]
    if values[0] == -1 and lowest >= 2 and shares[0] >= 0.01 and (has_gap or has_dip):
        mark = -1
    elif values[0] == 0 and lowest >= 3 and shares[0] >= 0.05 and (has_gap or has_dip):
        mark = 0
    elif values[-1] == 99 and values[-2] <= 10 and counts.iloc[-1] >= 3 and shares[-1] >= 0.05:
        mark = 99
    else:
        return
    others = values[values != mark]
    raise InputError(
        f"{reading.name}: {counts[mark]:,} of {counts.sum():,} ratings are {mark}, which stands "
        f"apart from the others ({others[0]:g} to {others[-1]:g}). If it is a rating, say so with "
        f"unrated = []. More likely it marks an item that was not rated. "
        + reading.advice(unrated=[mark])
    )


def read_dates(table: pd.DataFrame, readings: list[Reading]) -> tuple[Any, str | None]:
    """The dates of a table, or None and why not. The second reading is a test file's.

    Only ratings need a date in every row. Dates never stop a study that does not use them.
    """
    first = readings[0]
    if "time" not in table:
        if first.unused_dates is None or first.kind != "ratings":
            return None, None
        return None, (
            f"{first.name} has dates in column {first.unused_dates!r}, which may be those of the "
            f"ratings. {first.advice(columns={first.unused_dates: 'time'})}"
        )
    try:
        times = dates.parse(table["time"], first.use("day_first"))
        if first.kind == "ratings" and np.isnat(times).any():
            raise dates.UnreadableDates(int(np.isnat(times).argmax()), "every rating needs one")
    except dates.UnreadableDates as error:
        reading = readings[-1] if "is_test" in table and table["is_test"].iloc[error.at] else first
        cell = table["time"].iloc[error.at]
        shown = "empty" if pd.isna(cell) or cell == "" else repr(str(cell)[:80])
        where = f"{reading.name}, {reading.unit} {table.index[error.at]}"
        problem = f"{where}: the date is {shown}, and {error}."
        if error.needs_order:
            problem += " Perhaps the day is first (if the month is, set it to false). "
            problem += first.advice(day_first=True)
        return None, problem
    return times, None
