"""Cells that list several blocks, tags or friends, as one row for each."""

import ast
import re
from collections import Counter
from typing import Any

import pandas as pd

from recnb.data.files.options import Reading
from recnb.errors import InputError

LISTED = {"blocks": "block", "tags": "tag", "trust": "friend"}
MARKS = ["|", ";", ",", "，", "、"]
NO_NAME = ["", "(no genres listed)"]  # the second is MovieLens'


def one_to_a_row(table: pd.DataFrame, reading: Reading, users: pd.Index) -> pd.DataFrame:
    """The side table with its lists split. `users` have ratings. An empty list leaves a gap."""
    role = LISTED[reading.kind]
    cells = pd.Index(table[role].dropna().unique(), dtype="str")
    mark = reading.options.joined_by
    if mark is not None:
        if cells.str.contains(mark, regex=False).any():
            reading.use("joined_by")
    elif len(cells) and cells.str.fullmatch(r"(?s)\[.*\]").all():
        return _explode(table, role, {cell: _printed_list(cell) for cell in cells}, reading)
    elif reading.lists_by_spaces:
        mark = " "
    elif role == "friend":
        mark = _friends_mark(cells, users)
    else:
        mark = _names_mark(table, role, cells, reading)
    if not mark:
        return (
            table.assign(block=table[role].mask(table[role].isin(NO_NAME)))
            if role == "block"
            else table
        )
    return _explode(table, role, {cell: cell.split(mark) for cell in cells}, reading)


def _explode(
    table: pd.DataFrame, role: str, lists: dict[str, list[str]], reading: Reading
) -> pd.DataFrame:
    rows = table.assign(**{role: table[role].astype("str").map(lists)}).explode(role)
    names = rows[role].astype("str").str.strip()
    rows[role] = names.mask(names.isin([*NO_NAME, "None"] if role == "friend" else NO_NAME))
    example = max(lists, key=lambda cell: len(lists[cell]) > 1)
    reading.notes.append(f"{reading.kind}: a cell such as {example[:60]!r} is a list.")
    return rows if role == "block" else rows.dropna(subset=role)  # a film keeps its title


def _printed_list(cell: str) -> list[str]:
    """From `['a', 'b']`, `[a, b]`, NumPy's `['a' 'b']`, or TMDB's `[{"id": 1, "name": "a"}]`."""
    try:
        return _flatten(ast.literal_eval(re.sub(r"""(?<=[^,\s[]['"])\s+(?=['"])""", ", ", cell)))
    except (ValueError, SyntaxError):
        return re.split("," if "," in cell or not re.search(r"\d", cell) else r"\s+", cell[1:-1])


def _flatten(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [name for each in value for name in _flatten(each)]
    return [str(value.get("name", value) if isinstance(value, dict) else value)]


def _friends_mark(cells: pd.Index, users: pd.Index) -> str:
    """A mark that no user's id holds, and that stands between the ids of users."""
    for mark in [*MARKS, " "]:
        listed = cells[cells.str.contains(mark, regex=False)]
        if len(listed) and not users.str.contains(mark, regex=False).any():
            known = set(users)
            if any(part.strip() in known for cell in listed for part in cell.split(mark)):
                return mark
    return ""


def _names_mark(table: pd.DataFrame, role: str, cells: pd.Index, reading: Reading) -> str:
    """The mark between blocks or tags, or "" if there is none; a refusal if a name may hold it."""
    for mark in MARKS:
        listed = cells[cells.str.contains(mark, regex=False)]
        if not len(listed):
            continue
        if role == "block" and mark == "|":
            return mark
        if role == "tag":
            # People type commas into their tags. A table of one tag to a row shows what it is.
            share = table[role].str.contains(mark, regex=False).mean()
            owners = table.columns.intersection(["item", "user"])
            if share < 0.1 or (share <= 0.5 and table.duplicated(owners).any()):
                continue
        parts = {cell: {part.strip() for part in cell.split(mark)} for cell in cells}
        seen = Counter(part for own in parts.values() for part in own)
        for cell in listed:
            # It is a list if a part also occurs elsewhere, and it does not read as "A, B & C".
            is_phrase = mark == "," and re.search(r",[^,]*( & | and )", cell)
            if is_phrase or all(seen[part] == 1 for part in parts[cell]):
                raise InputError(
                    f"{reading.name}: {cell[:80]!r} may be one {role} or several. If each cell is "
                    f'one, say so with joined_by = "". Perhaps they are lists. '
                    + reading.advice(joined_by=mark)
                )
        return mark
    return ""
