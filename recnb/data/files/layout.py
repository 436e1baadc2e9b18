"""A file of any format, or a DataFrame, as a table whose columns are named by role."""

import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from recnb.data.assemble import as_text
from recnb.data.files import archives, dates, text
from recnb.data.files.columns import Roles, Row, find_roles
from recnb.data.files.header import find_header, is_header
from recnb.data.files.options import Reading
from recnb.data.movielens import FLAGGED_WIDTH, flagged_films
from recnb.errors import InputError, suggestion

SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
LISTS = (list, tuple, set, np.ndarray)

# The columns of MovieLens 1M and 10M, by the kind of file and its width.
MOVIELENS = {
    ("blocks", 3): {"item": 0, "block": 2, "title": 1},
    ("tags", 4): {"item": 1, "tag": 2, "user": 0, "time": 3},
}


def from_frame(frame: pd.DataFrame, reading: Reading, form: str = "") -> pd.DataFrame:
    """The table, indexed by row number."""
    reading.unit = "row"
    if levels := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(levels)
    if frame.empty:
        raise InputError(f"{reading.name} has no {reading.kind}")
    header = [str(name) for name in frame.columns]
    if header == [str(at) for at in range(len(header))]:
        header = []
    cells = [frame.iloc[: text.HEAD, at].tolist() for at in range(frame.shape[1])]
    rows = [list(map(_written, row)) for row in zip(*cells, strict=True)]
    roles = find_roles(header, rows, reading)
    table = frame.iloc[:, list(roles.values())].set_axis(list(roles), axis=1)
    for role, column in table.items():
        is_nested = isinstance(column.dtype, pd.ArrowDtype) and column.dtype.type in (list, bytes)
        if is_nested or column.dtype == object:
            table[role] = list(map(_written, column.tolist()))
        elif column.dtype == "category":
            table[role] = as_text(column)
    return _described(
        table.set_axis(pd.RangeIndex(1, len(table) + 1)), form, roles, header, rows, reading
    )


def from_file(path: Path, reading: Reading) -> pd.DataFrame:
    """The table, indexed by line number."""
    if path.suffix.lower() in PARQUET:
        return _from_parquet(path, reading)
    name, content = archives.unpack(path)
    if name.lower().endswith(PARQUET):
        return from_frame(_read_parquet(io.BytesIO(content)), reading, "Parquet")
    if name.lower().endswith(SPREADSHEETS):
        return _from_spreadsheet(content, reading)
    content, encoding = text.decode(content, reading)
    if content.startswith(b"```"):  # pasted from Markdown
        content = re.sub(rb"(?m)^```.*", b"", content)
    if re.match(rb'\s*(\{\s*["\']|\[\s*[{[])', content):
        return _from_json(content, encoding, reading)
    if re.match(rb"\s*(<!|<\?|<html|%%MatrixMarket)", content):
        raise InputError(f"{path.name} is XML, Matrix Market or a web page. Save the table as CSV.")
    return _from_text(text.ungroup(content), encoding, reading)


def _from_text(content: bytes, encoding: str, reading: Reading) -> pd.DataFrame:
    separator, head = text.head(content)
    form = f"{encoding}, separated by {text.SEPARATORS[separator]}"
    skipped, header, head = find_header(head, reading)
    rows = [row for _, row in head]
    width = len(header or rows[0])
    is_bare = not header and not reading.options.columns
    if is_bare and (reading.kind, separator, width) == ("blocks", "|", FLAGGED_WIDTH):
        every = {str(at): at for at in range(width)}
        films = text.body(content, separator, head, width, every, reading.name)
        reading.notes.append(f"{reading.name}: {form}; MovieLens 100K's genres and years.")
        return flagged_films(films.astype("str"))
    if is_bare and separator == "::" and (reading.kind, width) in MOVIELENS:
        roles = MOVIELENS[reading.kind, width]
    else:
        roles = find_roles(header, rows, reading)
        width = max(width, max(roles.values()) + 1)
    if is_bare and reading.kind == "summaries":
        width = 2  # the text takes the rest of its line
    table = text.body(content, separator, head, width, roles, reading.name)
    return _described(table, form, roles, header, rows, reading, skipped)


def _from_parquet(path: Path, reading: Reading) -> pd.DataFrame:
    parts = pa.dataset.dataset(path, format="parquet").get_fragments()
    groups = [group for part in parts for group in part.row_groups]
    size = sum(group.total_byte_size for group in groups)
    archives.check_size(path.name, size, sum(group.num_rows for group in groups))
    return from_frame(_read_parquet(path), reading, "Parquet")


def _read_parquet(source: Path | io.BytesIO) -> pd.DataFrame:
    # With NumPy's types, one gap would turn long ids into floats, which cannot hold their digits.
    return pd.read_parquet(source, dtype_backend="pyarrow")


def _from_spreadsheet(content: bytes, reading: Reading) -> pd.DataFrame:
    """The first visible sheet with a header that we know, or else the longest."""
    if is_zipfile(io.BytesIO(content)):
        size = sum(member.file_size for member in ZipFile(io.BytesIO(content)).infolist())
        archives.check_size(reading.name, size, 0)
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    names = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    if (wanted := reading.use("sheet")) is not None:
        if wanted not in book.sheet_names:
            hint = suggestion(wanted, book.sheet_names)
            raise InputError(f"{reading.name} has no sheet {wanted!r}. {hint}")
        names = [wanted]
    sheets, heads = {}, {}
    for name in names:
        cells = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
        sheet = pd.DataFrame([list(map(_written, row)) for row in cells], dtype="str")
        sheet = sheet.loc[:, (sheet != "").any()].set_axis(sheet.index + 1)
        first = sheet.head(text.HEAD).itertuples()
        if head := [(line, list(map(str.strip, row))) for line, *row in first if any(row)]:
            sheets[name], heads[name] = sheet, head
    if not sheets:
        raise InputError(f"{reading.name} has no rows of data")
    known = [name for name in sheets if any(is_header(row, [], reading) for _, row in heads[name])]
    name = known[0] if known else max(sheets, key=lambda name: len(sheets[name]))
    form = f"sheet {name!r}"
    if others := [repr(other) for other in known or sheets if other != name]:
        form += f" (not read: {', '.join(others)}; the option `sheet` chooses)"
    skipped, header, head = find_header(heads[name], reading)
    rows = [row for _, row in head]
    roles = find_roles(header, rows, reading)
    table = sheets[name].loc[head[0][0] :].iloc[:, list(roles.values())]
    reading.unit = "row"
    return _described(
        table.set_axis(list(roles), axis=1), form, roles, header, rows, reading, skipped
    )


def _from_json(content: bytes, encoding: str, reading: Reading) -> pd.DataFrame:
    """JSON Lines, or one list of records. The keys of the first records are the header."""
    records = _records(content, reading)
    batch = dict(islice(records, 2**16))
    header = list(dict.fromkeys(key for record in batch.values() for key in record))
    first = islice(batch.values(), text.HEAD)
    rows = [[_written(record.get(key)) for key in header] for record in first]
    roles = find_roles(header, rows, reading)
    parts = []
    while batch:
        cells = {
            role: [_written(record.get(header[at])) for record in batch.values()]
            for role, at in roles.items()
        }
        parts.append(pd.DataFrame(cells, list(batch), dtype="str"))
        batch = dict(islice(records, 2**16))
    return _described(pd.concat(parts), f"{encoding}, JSON", roles, header, rows, reading)


def _records(content: bytes, reading: Reading) -> Iterator[tuple[int, dict[str, Any]]]:
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)  # ids stay as typed
    line = 0
    try:
        records: Any
        if re.match(rb"\s*\[", content):
            reading.unit, records = "record", decoder.decode(content.decode())
        else:
            records = (each.decode() for each in io.BytesIO(content))
        for line, record in enumerate(records, 1):
            if isinstance(record, str):
                if not record.strip():
                    continue
                record = decoder.decode(record)
            if not isinstance(record, dict):
                raise ValueError("this is no record")
            yield line, record
    except ValueError as error:
        raise InputError(
            f"{reading.name}, line {line or getattr(error, 'lineno', 1)}: expected JSON with one "
            'record a line, such as {"user": "ann", "item": "7"}, or one list of such records '
            f"({getattr(error, 'msg', error)})"
        ) from error


def _written(cell: Any) -> str:
    """A typed cell as a text file would have it. A list is printed, and `lists` reads it back."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, LISTS):
        return repr([each if isinstance(each, dict | list) else _written(each) for each in cell])
    if pd.isna(cell) is True:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return f"{cell:.15g}"  # past 15 digits an id is no longer exact, and this shows it
    return str(cell)


def _described(
    table: pd.DataFrame,
    form: str,
    roles: Roles,
    header: Row,
    rows: list[Row],
    reading: Reading,
    skipped: int = 0,
) -> pd.DataFrame:
    """The table without repeats of its header. A note says what was understood."""
    parts = [form] if form else []
    if header:
        (one, at), (other, to) = list(roles.items())[:2]
        if reading.unit == "line":
            repeats = table[one] == header[at]  # as in files that were joined end to end
            if repeats.any():
                repeats &= table[other] == header[to]
                table, skipped = table[~repeats], skipped + repeats.sum()
    if skipped:
        parts.append(f"skipped {skipped} line(s) of headings")
    labels = [repr(name) for name in header] or [
        f"column {at}" for at in range(max(map(len, rows)))
    ]
    used = ", ".join(f"{role} from {labels[at]}" for role, at in roles.items())
    parts.append(used if header else f"no header, so {used}")
    spare = [at for at in range(len(header or rows[0])) if at not in roles.values()]
    unused = [labels[at] for at in spare if (header or rows[0])[at]]
    if unused and (header or "text" not in roles):
        parts.append(f"not used: {', '.join(unused)}")
    reading.notes.append(f"{reading.name}: {'; '.join(parts)}.")
    for role in ("block", "tag", "friend"):
        if header and role in roles and header[roles[role]].endswith(":token_seq"):
            reading.lists_by_spaces = True
    ignored = reading.options.columns
    for at in spare:
        key = header[at] if header else at
        if at < len(rows[0]) and dates.looks_like_date(rows[0][at]) and key not in ignored:
            reading.unused_dates = reading.unused_dates or key
    return table
