"""Values as text, and a user's text kept as text in Markdown and spreadsheets."""

import csv
import html
import io
import re
import string
from collections.abc import Iterable, Mapping
from typing import Any

import mistune
import numpy as np
import pandas as pd
from anyascii import anyascii

MISSING = "–"
NUMBER = r"[-+]?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?"


def fixed(value: float, decimals: int, sign: str = "") -> str:
    return MISSING if pd.isna(value) else f"{value:{sign}z,.{decimals}f}"


def plain(value: Any) -> str:
    """A setting or a label, on one line."""
    if isinstance(value, list | tuple):
        return ", ".join(map(plain, value))
    if isinstance(value, Mapping):
        return ", ".join(f"{plain(key)}: {plain(each)}" for key, each in value.items())
    if value is None:
        return "none"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return MISSING
        if 0 < abs(float(value)) < 1e-5:
            return f"{value:g}"
        return np.format_float_positional(value + 0.0, 6, fractional=False, trim="-")
    if callable(value):  # its repr would hold an address, which no two runs share
        return getattr(value, "__name__", type(value).__name__)
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", str(value)).split())


def title(column: Any) -> str:
    """The heading of a column or an axis: a name such as `learning_rate` in words."""
    name = plain(column)
    if re.fullmatch(r"[a-z]{3,}(_[a-z]{2,})*", name):
        return name.replace("_", " ").capitalize()
    return name


def listed(words: Iterable[str]) -> str:
    """As in a sentence: "A", "A and B", "A, B and C"."""
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def joined(*sentences: str) -> str:
    """The sentences that are not empty, as one paragraph."""
    return " ".join(filter(None, sentences))


def without_advice(text: str) -> str:
    """For print: a reason less its remedy in brackets, if that is an environment variable."""
    return re.sub(r" \([^()]*RECNB\\?_[^()]*\)", "", text)


def substitute(character: str) -> str:
    """What stands for a character that no font has: its transliteration, or its code."""
    return anyascii(character) or f"U+{ord(character):04X}"


def as_csv(rows: Iterable[Iterable[str]]) -> bytes:
    """With the byte-order mark by which Excel knows UTF-8, and no cell that is a formula."""
    file = io.StringIO()
    guarded = ([f"'{cell}" if _is_formula(cell) else cell for cell in row] for row in rows)
    csv.writer(file, lineterminator="\n").writerows(guarded)
    return file.getvalue().encode("utf-8-sig")


def from_csv(content: bytes) -> list[list[str]]:
    """The rows that `as_csv` was given."""
    rows = csv.reader(io.StringIO(content.decode("utf-8-sig")))
    return [
        [cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell for cell in row]
        for row in rows
    ]


def _is_formula(cell: str) -> bool:
    return cell.startswith(("=", "+", "-", "@")) and not re.fullmatch(NUMBER, cell)


class Markdown(str):
    """A filled template. As the value of another template it is not escaped again."""


class _Filler(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, Markdown):
            return value
        text = plain(format(value, format_spec) if format_spec else value)
        if isinstance(value, float | np.floating):
            return re.sub(r"^-(?=[0.]+%?$)", "+" if "+" in format_spec else "", text)
        markup = r"[\\`*\[\]<>&|~#$]|(?<![^\W_])_|_(?![^\W_])"
        escaped = re.sub(markup, lambda found: f"&#{ord(found[0])};", text)
        return escaped.replace("&#36;", "<span>&#36;</span>")


def fill(template: str, /, *values: Any, **named: Any) -> Markdown:
    """`str.format` for Markdown: the template is markup, and the values are not."""
    return Markdown(_Filler().format(template, *values, **named))


def without_markup(markdown: str) -> str:
    """The words that this Markdown shows."""
    return plain(html.unescape(re.sub(r"<[^>]*>", "", str(mistune.html(markdown)))))
