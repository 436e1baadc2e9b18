"""Users' own data, from files or DataFrames, as a Dataset."""

import hashlib
import lzma
import os
import tarfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from recnb.data.assemble import assemble
from recnb.data.dataset import Dataset
from recnb.data.download import checksum
from recnb.data.files import ratings as rating_rules
from recnb.data.files.archives import SAMPLE
from recnb.data.files.cells import clean, merge_spellings
from recnb.data.files.columns import NoItems
from recnb.data.files.layout import PARQUET, from_file, from_frame
from recnb.data.files.lists import LISTED, one_to_a_row
from recnb.data.files.options import Reading, Sections, refuse_unused, with_keywords
from recnb.errors import InputError, TooLarge

Table: TypeAlias = str | os.PathLike[str] | pd.DataFrame

MOST_ROWS = 200_000_000
DAMAGED = (
    OSError,
    EOFError,
    pa.ArrowInvalid,
    CalamineError,
    BadZipFile,
    tarfile.TarError,
    lzma.LZMAError,
    zlib.error,
    RuntimeError,  # a zip file with a password, or packed in a way that Python lacks
)


def read(
    ratings: Table,
    blocks: Table | None = None,
    tags: Table | None = None,
    summaries: Table | None = None,
    trust: Table | None = None,
    *,
    test: Table | None = None,
    columns: dict[Any, Any] | None = None,
    header: bool | dict[str, bool] | None = None,
    encoding: str | dict[str, str] | None = None,
    sheet: str | dict[str, str] | None = None,
    unrated: list[float] | None = None,
    day_first: bool | dict[str, bool] | None = None,
    joined_by: str | dict[str, str] | None = None,
) -> Dataset:
    """Read ratings and any side data, each from a path or a DataFrame.

    Args:
        ratings: User and item, and perhaps rating and time. With `test`, the training part.
        blocks, tags, summaries, trust: The side data; see docs/own-files.md.
        test: The test part of a split of your own.
        columns: Your names, or places from 0, mapped to ours, as in `{"kunde": "user"}` or
            `{0: "item", 1: "user"}`. None ignores a column. Places are those of the ratings.
        header: Whether the first row names the columns.
        encoding: In place of the detected one.
        sheet: The name of a spreadsheet's sheet.
        unrated: Values that mean "no rating". `[]` says that every value is one.
        day_first: Whether 01/02/2024 is in February.
        joined_by: What stands between several blocks, tags or friends in a cell; "" for nothing.

    An option holds for every file. For one alone, write `joined_by={"tags": ","}`.

    Returns:
        The Dataset. Its `notes` say what was understood.
    """
    side = {"test": test, "blocks": blocks, "tags": tags, "summaries": summaries, "trust": trust}
    sources = {"ratings": ratings} | {name: one for name, one in side.items() if one is not None}
    keywords = {
        "columns": columns,
        "header": header,
        "encoding": encoding,
        "sheet": sheet,
        "unrated": unrated,
        "day_first": day_first,
        "joined_by": joined_by,
    }
    return read_tables(sources, with_keywords({}, keywords))


def read_tables(sources: dict[str, Table], sections: Sections, found: bool = False) -> Dataset:
    """Read each table from its source, under the options in `sections`.

    If the files were `found` in a folder, one that only lists names is left unread, with a note.
    """
    paths = {
        name: _existing(name, source)
        for name, source in sources.items()
        if not isinstance(source, pd.DataFrame)
    }
    for name, path in paths.items():
        sections = sections | {name: {"file": path.name} | sections.get(name, {})}
    notes: list[str] = []
    readings = {
        name: Reading(
            name, paths[name].name if name in paths else f"The {name} DataFrame", sections, notes
        )
        for name in sources
    }
    try:
        with ThreadPoolExecutor(1) as pool:  # hashing takes as long as parsing, so do both at once
            checksums = {name: pool.submit(_checksum, path) for name, path in paths.items()}
            tables = {}
            for name, reading in readings.items():
                try:
                    tables[name] = _table(paths.get(name, sources[name]), reading)
                except NoItems as error:
                    if not found:
                        raise
                    notes.append(f"Not read: {error}.")
                    del checksums[name]
            data = _dataset(tables, readings)
    except MemoryError as error:
        raise TooLarge(f"This data does not fit in memory. {SAMPLE}") from error
    names = [paths[name].name for name in checksums]
    if len(set(names)) < len(names):  # as with train/ratings.csv and test/ratings.csv
        names = [f"{name}: {paths[name].name}" for name in checksums]
    digests = [digest.result() for digest in checksums.values()]
    return replace(data, checksums=dict(zip(names, digests, strict=True)))


def _existing(name: str, source: Any) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"{name} must be a path or a DataFrame, not {type(source).__name__}")
    path = Path(source).expanduser()
    if path.is_dir() and path.suffix.lower() not in PARQUET:
        raise InputError(
            f"There is no {name} file {str(source)!r}: it is a folder, which recnb.load reads"
        )
    if not path.exists():
        raise InputError(f"There is no {name} file {str(source)!r}. {where_sought(path)}")
    return path


def where_sought(path: Path) -> str:
    """A sentence on where a missing path was sought. JupyterLab runs in the notebook's folder."""
    sentence = f"Looked for {path.absolute()}"
    above = Path("..") / path
    if not path.is_absolute() and above.exists():
        return f"{sentence}; did you mean {above.as_posix()!r}?"
    return f"{sentence}."


def _checksum(path: Path) -> str:
    if path.is_file():
        return checksum(path)
    parts = [part for part in sorted(path.rglob("*")) if part.is_file()]  # a Parquet folder
    listing = [(part.relative_to(path).as_posix(), checksum(part)) for part in parts]
    return hashlib.sha256(repr(listing).encode()).hexdigest()


def _table(source: Any, reading: Reading) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        table = from_frame(source, reading)
    else:
        try:
            table = from_file(source, reading)
        except DAMAGED as error:
            raise InputError(f"{reading.name} cannot be read: {error}") from error
    if len(table) > MOST_ROWS:
        raise TooLarge(f"{reading.name} is past the limit of {MOST_ROWS:,} rows. {SAMPLE}")
    return clean(table, reading)


def _dataset(tables: dict[str, pd.DataFrame], readings: dict[str, Reading]) -> Dataset:
    main = readings["ratings"]
    notes, sections = main.notes, main.sections
    sides = [readings[name] for name in ("ratings", "test") if name in tables]
    names = sides[0].name, sides[-1].name
    ratings = tables.pop("ratings")
    if "test" in tables:
        ratings = rating_rules.join_test(ratings, tables.pop("test"), names)
    ratings, has_dislikes = rating_rules.interpret(ratings, main)
    if ratings.empty:
        raise InputError(f"{main.name} has no ratings")
    if "is_test" in ratings:
        rating_rules.refuse_overlap(ratings, names)
    ratings, times_problem = _with_dates(ratings, sides)
    if "tags" in tables:
        tables["tags"], _ = _with_dates(tables["tags"], [readings["tags"]])

    # A ratings file may carry each item's block, or each rating's tags.
    for kind, roles in [("blocks", ["item", "block"]), ("tags", ["item", "tag", "user", "time"])]:
        if roles[1] in ratings and kind in tables:
            notes.append(f"{kind}: from {readings[kind].name}, and not from {main.name}.")
        elif roles[1] in ratings:
            tables[kind] = ratings.filter(roles).dropna(subset=roles[1])
            readings[kind] = Reading(kind, main.name, sections, notes)
    for kind in LISTED:
        if kind in tables:
            users = ratings["user"].cat.categories
            tables[kind] = one_to_a_row(tables[kind].reset_index(drop=True), readings[kind], users)
    if "blocks" in tables:
        blocks = tables["blocks"].reset_index(drop=True)
        blocks["block"] = merge_spellings(blocks["block"], notes)
        if "title" in blocks and "decomposition" not in blocks:
            blocks["decomposition"] = "genre"
        tables["blocks"] = blocks
    refuse_unused(sections, list(readings.values()))
    tables = {"ratings": ratings} | tables
    return assemble(tables, notes, has_dislikes=has_dislikes, times_problem=times_problem)


def _with_dates(table: pd.DataFrame, readings: list[Reading]) -> tuple[pd.DataFrame, str | None]:
    """The table with its dates parsed, or else without them, and the reason."""
    times, problem = rating_rules.read_dates(table, readings)
    kind, notes = readings[0].kind, readings[0].notes
    if problem:
        notes.append(f"{kind}: dates are not used. {problem.partition(' If that is right')[0]}")
    table = table.drop(columns="time", errors="ignore")
    if times is not None:
        table["time"] = pd.Series(times, table.index, copy=False)
        first, last = table["time"].min(), table["time"].max()
        if last.year == 1970:
            notes.append(f"{kind}: the times are too small to be dates; only their order counts.")
        elif pd.notna(last):
            notes.append(f"{kind}: dated from {first:%Y-%m-%d} to {last:%Y-%m-%d}.")
    pa.default_memory_pool().release_unused()  # Arrow would keep the memory of the dates' text
    return table, problem
