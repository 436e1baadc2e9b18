"""Where a table starts: past any titles and comments, and with or without a header."""

import re

from recnb.data.files import columns, names
from recnb.data.files.options import Reading
from recnb.data.files.text import PREAMBLE, Rows
from recnb.errors import InputError

Row = list[str]


def find_header(head: Rows, reading: Reading) -> tuple[int, Row, Rows]:
    """How many rows of titles and comments come first, the header if any, and the rows of data."""
    rows = [row for _, row in head]
    start = next((at for at, row in enumerate(rows) if not PREAMBLE.match(row[0])), len(rows))
    has_header = reading.use("header")
    skipped = start
    header: Row = []
    if has_header is not False and (found := _known_header(rows, start, reading)):
        skipped, header = found
        for line, above in head[start:skipped]:
            is_as_wide = sum(map(bool, above)) >= sum(map(bool, header))
            if is_as_wide and re.search(r"\d", "".join(above)):
                raise InputError(
                    f"{reading.name}, line {line}: data above the header on line {head[skipped][0]}"
                )
        start = max(skipped + 1, start)
    elif rows[start:]:
        if has_header is None:
            has_header = _resembles_header(rows[start:], reading)
        if has_header:
            header, start = rows[start], start + 1
    if not rows[start:]:
        raise InputError(f"{reading.name} has no rows of data")
    if not header and max(map(len, rows[start:])) < 2:
        required = " and ".join(list(names.NAMES[reading.kind])[:2])
        raise InputError(
            f"{reading.name}, line {head[start][0]}: expected at least two columns "
            f"({required}), found {rows[start][0][:80]!r}"
        )
    return skipped, header, head[start:]


def is_header(row: Row, rows: list[Row], reading: Reading) -> bool:
    """Whether this one of the rows names both required columns, and is not data like the rest."""
    required = list(names.NAMES[reading.kind])[:2]
    return set(required) <= _named_roles(row, reading) and not _is_data(row, rows)


def _known_header(rows: list[Row], start: int, reading: Reading) -> tuple[int, Row] | None:
    for at, row in enumerate(rows[:20]):
        if at < start:  # a comment may be the header, as NumPy writes it
            row = row[1:] if row[0] in ("#", "%") and len(row) > len(rows[-1]) else row
            if len(row) != len(rows[-1]):
                continue
        if is_header(row, rows, reading):
            return at, row
    return None


def _named_roles(row: Row, reading: Reading) -> set[str]:
    cells = {names.plain(cell) for cell in row}
    known = {
        role for role in names.NAMES[reading.kind] if names.candidates(reading.kind, role, row)
    }
    for column, role in reading.options.columns.items():
        if isinstance(column, str) and names.plain(column) in cells:
            known.add(role or "ignored")
    return known


def _is_data(row: Row, rows: list[Row]) -> bool:
    """It holds a number, or its ids are like other rows', as `user1` is like `user3`."""
    others = {re.sub(r"\d+", "0", cell) for other in rows if other != row for cell in other[:1]}
    is_alike = bool(row[0]) and re.sub(r"\d+", "0", row[0]) in others
    return is_alike or any(columns.NUMBER.fullmatch(cell) for cell in row)


def _resembles_header(rows: list[Row], reading: Reading) -> bool:
    """Whether the first row is words that stand above numbers, or beside a known name."""
    first, *others = rows
    if _is_data(first, rows) or not all(re.match(r"_*[^\W\d]", cell) for cell in first if cell):
        return False
    for at, cell in enumerate(first):
        below = [row[at] for row in others if cell and at < len(row) and row[at]]
        # Numbers under `column1`, or ids such as `u12` and dates under a plain word.
        pattern = r"\d" if re.fullmatch(r"\D+", cell) else r"^[-\d.,]+$"
        if below and all(re.search(pattern, value) for value in below):
            return True
    # A tag or a block may well be "book", so there only the first cell is evidence.
    evidence = first if reading.kind in ("ratings", "trust") else first[:1]
    return bool(_named_roles(evidence, reading))
