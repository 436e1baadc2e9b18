"""A text file as rows of cells: its encoding, separator, quotation marks and line numbers."""

import codecs
import csv
import io
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from charset_normalizer import from_bytes

from recnb.data.files.options import Reading
from recnb.errors import InputError
from recnb.machine import map_blocks

# Among all the encodings it knows, the library mistakes half of short Windows-1252 files.
ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "gb18030"]
SEPARATORS = {
    "\t": "tabs",
    "::": "'::'",
    ";": "semicolons",
    ",": "commas",
    "|": "'|'",
    " ": "spaces",
}
PREAMBLE = re.compile(r"[#%]+(\s|$)|sep=.?$")
UNSPLIT = re.compile(r"\d+([|;,\t].*| +\d+( +-?\d+)?)")  # as when "1 2 3,5" is split at the comma
HEAD = 200  # rows that decide the layout
SLICE = 2**23  # bytes that the parser takes at once
TEXT = pd.ArrowDtype(pa.string())

QUOTED = r'"[^"]*(?:""[^"]*)*"'  # a quotation mark inside is doubled
ESCAPED = r'"[^"\\]*(?:\\.[^"\\]*)*"'  # or follows a backslash, as databases export it

Rows = list[tuple[int, list[str]]]  # each with its line number


@dataclass
class Shape:
    """What the parser is to expect of the rows."""

    delimiter: str
    usual: int  # the number of cells in most rows
    unused: set[int]  # the places of the columns to skip
    integers: int | None = None  # the place of a column of whole numbers; the others are text
    is_regular: bool = False  # whether a row of another length, unless blank, is an error


def decode(raw: bytes, reading: Reading) -> tuple[bytes, str]:
    """The file as UTF-8 with Unix line ends, and the encoding that it had."""
    encoding = reading.use("encoding")
    if encoding is None and not _is_utf8(raw, reading.name):
        guess = from_bytes(raw, cp_isolation=ENCODINGS, preemptive_behaviour=False).best()
        if guess is None:
            raise InputError(
                f"{reading.name} is not text in UTF-8, UTF-16, Windows-1252 or GBK. "
                "Save it as CSV in UTF-8, or give its `encoding`."
            )
        encoding = guess.encoding
    try:
        raw = raw.decode(encoding).encode() if encoding else raw
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{reading.name} cannot be read as {encoding}: {error}") from error
    if b"\r" in raw:
        raw = raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return raw.removeprefix(codecs.BOM_UTF8), codecs.lookup(encoding or "utf-8").name


def _is_utf8(raw: bytes, name: str) -> bool:
    """Then no guess is wanted: in a short file, the library takes "é" for a Chinese character."""
    if b"\0" in raw[:2]:
        return False
    try:
        return raw.isascii() or bool(raw.decode())
    except UnicodeDecodeError as error:
        # Any other encoding would garble all the sound characters for the sake of a stray byte.
        text = raw.decode(errors="replace")
        broken = text.count("\ufffd")
        sound = len(text) - len(text.encode("ascii", "ignore")) - broken
        if sound and broken <= max(1, sound / 4):
            line = raw.count(b"\n", 0, error.start) + 1
            raise InputError(
                f"{name}, line {line}: the byte 0x{raw[error.start]:02X} does not belong in this "
                "UTF-8 file. Correct it, or give the file's `encoding` if that is another."
            ) from error
        return False


def ungroup(text: bytes) -> bytes:
    """Netflix's layout, where a line such as `17:` stands above that film's ratings, as a table."""
    if not re.match(rb"\d+:\n\d+,\d,[\d-]+\n", text):
        return text
    _, *parts = re.split(rb"(?m)^(\d+):$", text)
    films = [
        rows.rstrip().replace(b"\n", b"\n" + film + b",") + b"\n"
        for film, rows in zip(parts[::2], parts[1::2], strict=True)
    ]
    return b"".join([b"item,user,rating,date", *films])


def head(text: bytes) -> tuple[str, Rows]:
    """The separator that splits most of the first rows, and those rows, less the blank ones."""
    start = b"".join(islice(io.BytesIO(text), 10 * HEAD))
    options = {separator: _first_rows(start, separator) for separator in SEPARATORS}

    def share_split(separator: str) -> float:
        rows = [row for _, row in options[separator] if not PREAMBLE.match(row[0])]
        split = sum(len(row) > 1 and not UNSPLIT.fullmatch(row[0]) for row in rows)
        # Names and sentences hold spaces, so they separate only if nothing else does.
        return split / max(len(rows), 1) / (2 if separator == " " else 1)

    best = max(options, key=share_split)
    return best, options[best]


def _first_rows(start: bytes, separator: str) -> Rows:
    """Only for a look at the layout: no cell of the data comes from here."""
    start, delimiter = _one_character(start, separator)
    lines = start.decode().split("\n")
    rows: Rows = []
    at = 0
    while at < len(lines) and len(rows) < HEAD:
        rest = islice(lines, at, None)
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            row, length = next(reader), reader.line_num
        except csv.Error:  # a stray quotation mark, so take this line as typed
            row, length = [cell.strip('"') for cell in lines[at].split(delimiter)], 1
        if "".join(row).strip():
            rows.append((at + 1, [cell.strip() for cell in row]))
        at += length
    return rows


def _one_character(text: bytes, separator: str) -> tuple[bytes, str]:
    """The text with one character between cells, and that character."""
    if separator == "::":
        return text.replace(b"::", b"\x1f"), "\x1f"
    if separator == " ":
        text = text.replace(b"\t", b" ")
        if b"  " in text and b'"' in text:
            text = re.sub(rb'("[^"\n]*")| +', lambda found: found[1] or b" ", text)
        while b"  " in text and b'"' not in text:
            text = text.replace(b"  ", b" ")
        text = text.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")
    return text, separator


def body(
    text: bytes, separator: str, rows: Rows, width: int, roles: dict[str, int], name: str
) -> pd.DataFrame:
    """The column of each role, from the first of `rows` on, indexed by line number.

    A short row is padded to `width`. A long one is an error, unless its last column is a `text`.
    """
    text, delimiter = _one_character(text, separator)
    first = rows[0][0]
    start = sum(map(len, islice(io.BytesIO(text), first - 1)))
    usual = mode(len(row) for _, row in rows)
    shape = Shape(delimiter, usual, unused=set(range(width)) - set(roles.values()))
    if separator == "::" or text.find(b'"', start) < 0:
        try:  # Unix times take half the memory as numbers, if all rows are regular and have one
            parts = _parse_as_typed(text, start, replace(shape, integers=roles.get("time")))
        except pa.ArrowInvalid:
            parts = _parse_as_typed(text, start, shape)
    else:
        parts = _parse_quoted(text, start, replace(shape, unused=set()))
        # Two stray marks make one cell of all the rows between them. Text may well have lines.
        has_lines = bool(parts) and sum(map(len, parts)) < _count_lines(text, start)
        if not parts or (has_lines and not ("text" in roles and separator in ",;")):
            try:
                typed = _parse_as_typed(text, start, replace(shape, is_regular=True))
            except pa.ArrowInvalid:
                typed = []
            if typed and not _has_quoted_ids(typed[0], separator, roles):
                parts = typed
            elif typed or not parts:
                line = text.count(b"\n", 0, _first_stray_mark(text, start, delimiter)) + 1
                raise InputError(
                    f"{name}, line {line}: a cell opens with a quotation mark and does not end "
                    "with one. Close it, or double the marks that are part of the text."
                )
    parts = [_fit(part, first, width, roles, separator, name) for part in parts]
    return parts[0] if len(parts) == 1 else pd.concat(parts).sort_index()


def _parse(content: pa.Buffer, shape: Shape, **quoting: Any) -> list[pd.DataFrame]:
    """The one call of the parser: a table for each length of row, indexed by row from 0."""
    odd_rows = defaultdict(list)

    def set_aside(row: Any) -> str:
        is_blank = not row.text.strip(f" {shape.delimiter}")
        if shape.integers is not None or (shape.is_regular and not is_blank):
            return "error"
        odd_rows[row.actual_columns].append((row.number - 1, row.text))
        return "skip"

    def read(rows: Any, length: int) -> pd.DataFrame:
        names = [str(at) for at in range(length)]
        types = {
            str(at): pa.int64() if at == shape.integers else pa.string()
            for at in range(length)
            if at not in shape.unused
        }
        table = pa.csv.read_csv(
            pa.BufferReader(rows),
            # On several threads, the parser cannot tell the number of an odd row.
            pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=SLICE),
            pa.csv.ParseOptions(
                delimiter=shape.delimiter,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
                **quoting,
            ),
            pa.csv.ConvertOptions(
                check_utf8=False, column_types=types, include_columns=list(types), null_values=[""]
            ),
        )
        cells = {int(at): table[at] for at in table.column_names}
        for at, column in cells.items():
            if column.num_chunks == 1:  # a copy of a slice drops the room that the parser spared
                column = pa.concat_arrays(column.chunks)
            cells[at] = pd.arrays.ArrowExtensionArray(column)
        return pd.DataFrame(cells, copy=False)

    parts = [read(content, shape.usual)]
    for length, rows in odd_rows.items():
        numbers, texts = zip(*rows, strict=True)
        parts.append(read(("\n".join(texts) + "\n").encode(), length).set_axis(list(numbers)))
    if odd_rows:
        taken = np.concatenate([part.index for part in parts[1:]])
        parts[0].index = np.delete(np.arange(sum(map(len, parts))), taken)
    return parts


def _parse_as_typed(text: bytes, start: int, shape: Shape) -> list[pd.DataFrame]:
    """The rows from byte `start` on. Each line is one, so slices can be parsed side by side."""
    cuts = [start]
    while cuts[-1] < len(text):
        cuts.append(text.find(b"\n", cuts[-1] + SLICE // 2) + 1 or len(text))
    slices = [pa.py_buffer(text)[one:other] for one, other in pairwise(cuts)]
    parsed = map_blocks(lambda at, _: _parse(slices[at], shape, quote_char=False), len(slices), 1)
    line = 0
    for parts in parsed:
        for part in parts:
            part.index += line
        line += sum(map(len, parts))
    usual_rows = pd.concat([parts[0] for parts in parsed])
    return [usual_rows, *(part for parts in parsed for part in parts[1:])]


def _parse_quoted(text: bytes, start: int, shape: Shape) -> list[pd.DataFrame]:
    """The rows by line, or no tables if the quotation marks do not pair up: Arrow drops those."""
    delimiter = shape.delimiter
    escape: str | bool = False
    if not _is_well_quoted(text, start, delimiter, QUOTED):
        if _is_well_quoted(text, start, delimiter, ESCAPED):
            escape = "\\"
        else:  # perhaps only for a space before the opening mark
            spaced = rf"(?m)(^|[{delimiter}]) *({QUOTED})".encode()
            text, start = re.sub(spaced, rb"\1\2", text[start:]), 0
            if not _is_well_quoted(text, start, delimiter, QUOTED):
                return []
    content = pa.py_buffer(text)[start:]
    parts = _parse(content, shape, escape_char=escape, newlines_in_values=True)
    if (rows := sum(map(len, parts))) < _count_lines(text, start):
        lines = np.ones(rows, np.int32)
        for part in parts:
            for _, cells in part.items():
                lines[part.index] += pc.count_substring(pa.array(cells), "\n").to_numpy()
        starts = lines.cumsum() - lines
        parts = [part.set_axis(starts[part.index]) for part in parts]
    return parts


def _cell(delimiter: str, quoted: str) -> str:
    padding = "" if delimiter == " " else " *"
    return rf'(?:{quoted}{padding}|{padding}(?:[^" {delimiter}\n][^{delimiter}\n]*)?)'


def _is_well_quoted(text: bytes, start: int, delimiter: str, quoted: str) -> bool:
    cell = _cell(delimiter, quoted)
    # Arrow's regular expressions are many times as fast as Python's, and this copies nothing.
    ends = pa.py_buffer(np.array([start, len(text)], np.int64))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, ends, pa.py_buffer(text)])
    return pc.match_substring_regex(whole, rf"\A(?:{cell}[{delimiter}\n])*{cell}\z")[0].as_py()


def _first_stray_mark(text: bytes, start: int, delimiter: str) -> int:
    """Where the first cell starts that is not well quoted, or else the first that has lines."""
    end = start
    for quoted in (QUOTED, QUOTED.replace('^"', r'^"\n')):
        cells = re.compile(rf"(?:{_cell(delimiter, quoted)}(?:[{delimiter}\n]|\Z))*+".encode())
        found = cells.match(text, start)
        end = found.end() if found else start
        if end < len(text):
            break
    return end


def _count_lines(text: bytes, start: int) -> int:
    return text.count(b"\n", start) + (not text.endswith(b"\n"))


def _has_quoted_ids(typed: pd.DataFrame, separator: str, roles: dict[str, int]) -> bool:
    """Then the quotation marks are not part of the text."""
    ids = [typed[roles[role]] for role in ("user", "item", "friend") if roles.get(role) in typed]
    if separator not in ",;":  # with tabs, an artist's name may open with a mark; hardly the first
        ids = [column[:1] for column in ids]
    return any(column.str.startswith('"').any() for column in ids)


def _fit(
    part: pd.DataFrame, first: int, width: int, roles: dict[str, int], separator: str, name: str
) -> pd.DataFrame:
    """Rows of one length as the column of each role, numbered from line `first`."""
    part = part.set_axis(part.index + first)
    beyond = [at for at in part if at >= width]
    if beyond and roles.get("text") == width - 1:
        glue = f"{separator.strip()} "
        rows = part[[width - 1, *beyond]].itertuples(index=False)
        joined = [glue.join(filter(None, map(str.lstrip, row))) for row in rows]
        part[width - 1] = pd.array(joined, TEXT)
        beyond = []
    for at in beyond:
        extra = part[at][part[at].str.strip() != ""]
        if len(extra):
            raise InputError(
                f"{name}, line {extra.index[0]}: {beyond[-1] + 1} cells where {width} were "
                f"expected, with {extra.iloc[0][:80]!r} left over. "
                f"Quote any cell that holds {separator!r}."
            )
    cells = {role: part[at] for role, at in roles.items() if at in part}
    for role in roles.keys() - cells.keys():
        cells[role] = pd.Series("", part.index, TEXT)
    return pd.DataFrame({role: cells[role] for role in roles}, copy=False)
