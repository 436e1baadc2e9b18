"""Cells that list several blocks, tags or friends, as one row for each."""

import ast
import re
from collections import Counter
from typing import Any, NoReturn

import pandas as pd

from recnb.data.assemble import as_text
from recnb.data.files.cells import keep
from recnb.data.files.options import Reading
from recnb.errors import InputError

LISTED = {"blocks": "block", "tags": "tag", "trust": "friend"}
MARKS = ["|", ";", ",", "，", "、"]
NO_NAME = ["", "(no genres listed)", "\\N"]  # as MovieLens and IMDb write it
NO_FRIEND = ["None", "NULL", "null", "NaN", "nan"]  # unless a user has that id


def one_to_a_row(table: pd.DataFrame, reading: Reading, users: pd.Index) -> pd.DataFrame:
    """The side table with its lists split, less the empty ones. `users` have ratings."""
    role = LISTED[reading.kind]
    table = _split(table, role, reading, users)
    nobody = [word for word in NO_FRIEND if role == "friend" and word not in users]
    is_empty = table[role].isna() | table[role].isin([*NO_NAME, *nobody])
    if role == "block":  # a film with no genre keeps its title
        return table.assign(block=table[role].mask(is_empty))
    return keep(table, ~is_empty) if is_empty.any() else table


def _split(table: pd.DataFrame, role: str, reading: Reading, users: pd.Index) -> pd.DataFrame:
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
    if mark:
        return _explode(table, role, {cell: cell.split(mark) for cell in cells}, reading)
    return table


def _explode(
    table: pd.DataFrame, role: str, lists: dict[str, list[str]], reading: Reading
) -> pd.DataFrame:
    rows = table.assign(**{role: table[role].astype(object).map(lists)}).explode(role)
    rows[role] = as_text(rows[role]).str.strip()
    example = max(lists, key=lambda cell: len(lists[cell]) > 1)
    reading.notes.append(f"{reading.kind}: a cell such as {example[:60]!r} is a list.")
    return rows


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
                _ask(cell, role, mark, reading)
        return mark
    if role == "block":  # "Hip-Hop/Rap" is one name, but hardly beside a block "Rap"
        for cell in cells[cells.str.contains("/", regex=False)]:
            if any(part.strip() in cells for part in cell.split("/")):
                _ask(cell, role, "/", reading)
    return ""


def _ask(cell: str, role: str, mark: str, reading: Reading) -> NoReturn:
    raise InputError(
        f"{reading.name}: {cell[:80]!r} may be one {role} or several. If each cell is one, say so "
        f'with joined_by = "". Perhaps they are lists. {reading.advice(joined_by=mark)}'
    )
