"""The cells of a user's table as ids, words and numbers, or an error that names the line."""

from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recnb.data.assemble import as_text, factorize
from recnb.data.files.options import Reading
from recnb.errors import InputError
from recnb.machine import map_blocks

NUMBERS = ("rating", "count", "weight")
IDS = ("user", "item", "friend")
YES_OR_NO = {
    **dict.fromkeys(["true", "t", "yes", "y", "like", "liked"], 1),
    **dict.fromkeys(["false", "f", "no", "n", "dislike", "disliked"], 0),
}
SPREADSHEET_ERRORS = ["#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?", "#NUM!"]
ROUNDED_ID = r"\d([.,]\d{1,16})?[eE]\+[1-9]\d"


def clean(table: pd.DataFrame, reading: Reading) -> pd.DataFrame:
    """The table with ids as categories, numbers as floats, yes and no as Booleans, and words.

    Dates stay as they are. The table's index gives the line of an error. The columns are taken
    out of the given table, so that the memory of their text is free before the next step.
    """
    kind, notes, roles = reading.kind, reading.notes, list(table)
    cells = {role: table.pop(role) for role in roles}
    tidied = map_blocks(lambda at, _: _tidy(roles[at], cells.pop(roles[at])), len(roles), 1)
    table = pd.DataFrame(dict(zip(roles, tidied, strict=True)), copy=False)
    pa.default_memory_pool().release_unused()
    if table[roles[0]].hasnans:
        table = keep(table, table.drop(columns="time", errors="ignore").notna().any(axis=1))
    # A side file's row with no block, tag, text or friend says nothing.
    if kind != "ratings" and (gaps := table[roles[1]].isna()).any():
        if gaps.all():
            refuse(table[roles[1]], gaps, reading, "one in at least some rows")
        notes.append(f"{kind}: dropped {gaps.sum():,} row(s) with no {roles[1]}.")
        table = keep(table, ~gaps)
    for role in roles:
        column = table[role]
        is_required = role in roles[:2] or role == "decomposition"
        if is_required and column.hasnans:
            refuse(column, column.isna(), reading, "one in every row (delete any totals or units)")
        if role in NUMBERS:
            table[role] = pd.Series(_numbers(column, reading), table.index, copy=False)
        elif role in IDS:
            _check_ids(column, reading)
        elif role != "time":
            table[role] = as_text(column)
    for role in table.columns.intersection(["count", "weight"]):
        if (against := table[role] <= 0).any():
            notes.append(f"{kind}: dropped {against.sum():,} row(s) with a {role} of 0 or less.")
            table = keep(table, ~against)
    return table


def keep(table: pd.DataFrame, is_kept: Any) -> pd.DataFrame:
    """These rows, with the ids that they still have, in order of first appearance."""
    table = table[is_kept].copy(deep=False)
    for role in table.select_dtypes("category"):
        codes, ids = factorize(table[role])
        order = pd.unique(codes[codes >= 0])
        table[role] = table[role].cat.set_categories(ids[order])
    return table


def merge_spellings(blocks: pd.Series, notes: list[str]) -> pd.Series:
    """`Drama` and `drama.` are one block, under the commoner spelling."""
    names = blocks.value_counts().index.to_series()
    merged = as_text(blocks.map(names.groupby(_skeleton(names)).transform("first")))
    if changed := blocks.nunique() - merged.nunique():
        notes.append(f"blocks: merged {changed:,} name(s) that differ in case or punctuation.")
    return merged


def refuse(column: pd.Series, wrong: Any, reading: Reading, expected: str) -> NoReturn:
    """Raise the error for the first of the `wrong` cells of a column."""
    at = wrong.argmax()
    value = column.iloc[at]
    shown = "empty" if pd.isna(value) else repr(str(value)[:80])
    others = f" ({wrong.sum():,} rows are like this)" if wrong.sum() > 1 else ""
    raise InputError(
        f"{reading.name}, {reading.unit} {column.index[at]}: the {column.name} is {shown}; "
        f"expected {expected}{others}"
    )


def _check_ids(column: pd.Series, reading: Reading) -> None:
    ids = column.cat.categories
    if len(rounded := ids[ids.str.fullmatch(ROUNDED_ID)]):
        expected = (
            "an id with all its digits. A spreadsheet or a column of floats has rounded it, so "
            "that several ids may have become one: export the column again, as text"
        )
        refuse(column, column.isin(rounded), reading, expected)
    if len(errors := ids.intersection(SPREADSHEET_ERRORS)):
        refuse(column, column.isin(errors), reading, "an id, and not a spreadsheet's error")
    # Ids stay as typed, since some sites' ids differ only in case, but it may be a slip.
    keys = _skeleton(ids)
    if len(keys.unique()) < len(keys):
        first, second = ids[keys == keys[keys.duplicated()][0]][:2]
        reading.notes.append(
            f"{reading.kind}: {column.name} ids that look alike are kept apart: "
            f"{first!r}, {second!r}."
        )


def _skeleton(words: Any) -> Any:
    plain = words if _is_ascii(words) else words.str.normalize("NFKC")
    plain = plain.str.lower().str.replace(r"\.0*$", "", regex=True)
    return plain.str.replace("[\u2018\u2019]", "'", regex=True).str.replace(
        "[\u2010-\u2014]", "-", regex=True
    )


def _is_ascii(words: Any) -> bool:
    return pc.all(pc.string_is_ascii(pa.array(words, pa.large_string()))).as_py() is not False


def distinct(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Each cell's code (-1 for a gap), and the distinct values as trimmed text."""
    if isinstance(column.dtype, pd.ArrowDtype):
        # As pandas would, but with codes of half the size, and with long ids exact.
        encoded = pa.chunked_array(pa.array(column)).dictionary_encode().combine_chunks()
        codes = encoded.indices.fill_null(-1).to_numpy().astype(np.int32)
        values = pd.Index(encoded.dictionary.cast(pa.string()).to_pandas())
    else:
        codes, values = factorize(column)
    return codes, values.astype("str").str.strip("\0\ufeff\u200b").str.strip()


def _tidy(role: str, column: pd.Series) -> pd.Series:
    """Trimmed text, missing where empty. The work is done once for each distinct value."""
    if role == "time":
        return column
    if role in NUMBERS and column.dtype.kind in "iuf":
        return pd.Series(column.to_numpy(float, copy=True, na_value=np.nan), column.index)
    codes, words = distinct(column)
    if not _is_ascii(words):
        words = words.str.replace("\xa0", " ").str.normalize("NFKC" if role in NUMBERS else "NFC")
    if role in IDS and words.str.fullmatch(r"(\d+\.0)?").all():
        words = words.str.removesuffix(".0")  # in pandas, one gap turns whole ids into floats
    merged, kept = pd.factorize(words.where(words != ""))
    if len(kept) < len(words):
        codes = np.append(merged, -1).astype(np.int32)[codes]
    tidied = pd.Categorical.from_codes(codes, kept, validate=False)
    return pd.Series(tidied, column.index, copy=False)


def _numbers(column: pd.Series, reading: Reading) -> np.ndarray:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, words = factorize(column)
        answers = words.str.lower().map(YES_OR_NO)
        if answers.notna().all() and not column.hasnans:
            return answers.to_numpy(bool)[codes]
        # 1,200 may be 1.2 or 1200, unless another value shows that the mark is a decimal point.
        for mark in ",." if column.name == "count" else ",":
            unclear = words.str.fullmatch(rf"[1-9]\d?\d?[{mark}]\d\d\d")
            if unclear.any() and unclear.sum() == words.str.contains(mark, regex=False).sum():
                expected = f"no thousands separator (if {mark!r} is the decimal point, append a 0)"
                refuse(column, column.isin(words[unclear]), reading, expected)
        parsed = pd.to_numeric(
            words.str.replace(",", ".").str.replace("\u2212", "-"), errors="coerce"
        ).to_numpy(float, na_value=np.nan)
        if answers.notna().any() and np.isnan(parsed).all():
            wrong = ~column.isin(words[answers.notna()])
            refuse(column, wrong, reading, "a number, or yes or no")
        values = np.append(parsed, np.nan)[codes]
    else:
        values = column.to_numpy()
    if not np.isfinite(values).all():
        refuse(column, ~np.isfinite(values), reading, "a number")
    return values
