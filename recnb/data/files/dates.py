"""Dates as the field's files and spreadsheets write them. A date with a time zone becomes UTC."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from recnb.data.assemble import TIME
from recnb.data.files.cells import distinct

DAYS = (25_569, 60_000)  # a spreadsheet counts days: these are 1970-01-01 and a day in 2064
COMPACT = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
DAY_AND_MONTH = r"^(\d\d?)[/.\- ]+(\d\d?)[/.,\- ]+(\d{4}|\d\d)\b"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
IN_WORDS = rf"(?i:(?:[a-z]+,? )?(?:{MONTH}\.? +\d\d?\D.*\d\d|\d\d?\w*[ ./-]+{MONTH}[ .,/-]+\d\d))"
YEAR_FIRST = r"\d{4}[-/.年]\d\d?[-/.月]\d"
DATE = re.compile(
    rf"\d{{9,19}}(\.\d*)?$|\d\.\d+[eE]\+(0?[89]|1[0-2])$|{COMPACT}(\.0)?($|T)"
    rf"|{YEAR_FIRST}|{DAY_AND_MONTH}|{IN_WORDS}"
)


class UnreadableDates(Exception):
    """Why a column gives no dates. `at` is the position of a cell that shows it."""

    def __init__(self, at: int, reason: str, needs_order: bool = False) -> None:
        super().__init__(reason)
        self.at, self.needs_order = at, needs_order


def looks_like_date(cell: str) -> bool:
    return bool(DATE.match(cell))


def parse(column: pd.Series, day_first: bool | None) -> np.ndarray:
    """The dates of a column, with NaT for an empty cell.

    `day_first` says how to read 01/02/2024. If it is None, another cell must show the order.
    """
    if column.dtype.kind == "M":
        return pd.to_datetime(column, utc=True).dt.tz_convert(None).to_numpy(TIME)
    try:  # whole numbers are the usual case in large files, and need no work on text
        if column.dtype.kind != "f" and not column.hasnans:
            return _from_numbers(pa.array(column).cast(pa.float64(), safe=False).to_numpy(), column)
    except pa.ArrowInvalid:
        pass
    codes, words = distinct(column)
    words = words.where(words != "")
    numbers = pd.to_numeric(words.str.replace(",", "."), errors="coerce").to_numpy(float)
    if np.isfinite(numbers).sum() == words.notna().sum():
        return _from_numbers(np.append(numbers, np.nan)[codes], column)
    try:
        return np.append(_from_words(words, day_first), np.datetime64("NaT"))[codes]
    except UnreadableDates as error:
        error.at = int((codes == error.at).argmax())
        raise


def _from_numbers(numbers: np.ndarray, column: pd.Series) -> np.ndarray:
    if np.isnan(numbers).all():
        return np.full(len(numbers), "NaT", TIME)
    low, high = np.nanmin(numbers), np.nanmax(numbers)
    if re.fullmatch(r"\d([.,]\d{1,5})?E\+\d+", str(column.iloc[0])):
        raise UnreadableDates(0, "a spreadsheet has rounded it")
    if high >= 1e19 or (low <= 0 and high > 1e7):
        at = np.nanargmax(numbers) if high >= 1e19 else np.nanargmin(numbers)
        raise UnreadableDates(int(at), "that is no date")
    for form in ("%Y%m%d", "%Y%m%d%H%M", "%Y%m%d%H%M%S"):
        scale = 10 ** (len(form) - 6)
        if low >= 1900_00_00 * scale and high < 2100_00_00 * scale:
            codes, values = pd.factorize(numbers)
            times = pd.to_datetime(values.astype(int).astype(str), format=form, errors="coerce")
            if times.hasnans:
                raise UnreadableDates(
                    int((codes == times.isna().argmax()).argmax()), "that is no date"
                )
            return np.append(times.to_numpy(TIME), np.datetime64("NaT"))[codes]
    if DAYS[0] <= low and high <= DAYS[1]:
        milliseconds = (numbers - DAYS[0]) * 86_400_000
    else:
        # Seconds since 1970. Past the year 5000 they are milliseconds, or a finer unit yet.
        milliseconds = numbers * 1000
        while (is_finer := milliseconds >= 1e14).any():
            np.divide(milliseconds, 1000, out=milliseconds, where=is_finer)
    return milliseconds.round(out=milliseconds).astype(TIME)


def _from_words(words: pd.Index, day_first: bool | None) -> np.ndarray:
    words = words.str.replace(r"^(\d{4})年(\d+)月(\d+)日", r"\1-\2-\3", regex=True)
    if (is_wrong := words.notna() & ~words.str.match(DATE.pattern, na=False)).any():
        raise UnreadableDates(int(is_wrong.argmax()), "that is no date that recnb knows")
    if words.str.match(DAY_AND_MONTH, na=False).any():
        if day_first is None:
            day_first = _is_day_first(words)
        # Two digits stand for a year of 1969 to 2068, as in `strptime`.
        for years, century in [("69|[7-9]\\d", "19"), ("\\d\\d", "20"), ("\\d{4}", "")]:
            pattern = DAY_AND_MONTH.replace(r"\d{4}|\d\d", years)
            order = r"\3-\2-\1" if day_first else r"\3-\1-\2"
            words = words.str.replace(pattern, century + order, regex=True)
    times, is_left = np.full(len(words), "NaT", TIME), words.notna()
    for form in ("ISO8601", "mixed"):  # the second is slower, and knows more
        found = pd.to_datetime(words[is_left], format=form, utc=True, errors="coerce")
        times[is_left] = found.tz_convert(None).to_numpy(TIME)
        is_left = is_left & np.isnat(times)
    if is_left.any():
        raise UnreadableDates(int(is_left.argmax()), "that is no date")
    return times


def _is_day_first(words: pd.Index) -> bool:
    first, second, year = words.str.extract(DAY_AND_MONTH).astype(float).to_numpy().T
    has_day_first, has_day_second = (first > 12).any(), (second > 12).any()
    if has_day_first and has_day_second:
        raise UnreadableDates(int((second > 12).argmax()), "other rows have the day first")
    if has_day_first and np.nanmax(year) < 32 and len(np.unique(year)) > len(np.unique(first)):
        raise UnreadableDates(0, "its day and year cannot be told apart", needs_order=True)
    is_unclear = np.abs(first - second) > 0
    if not has_day_first and not has_day_second and is_unclear.any():
        reason = "its day and month cannot be told apart"
        raise UnreadableDates(int(is_unclear.argmax()), reason, needs_order=True)
    return bool(has_day_first)
