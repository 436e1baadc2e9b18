"""A table as LaTeX that fits any line, with only booktabs and longtable.

Those two packages neither wrap a cell nor split a wide table, so the widths are worked out here.
"""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import get_data_path
from matplotlib.ft2font import FT2Font, LoadFlags

from recnb.report import latex
from recnb.report.latex import escape, pieces
from recnb.report.table import Table
from recnb.report.text import NUMBER, substitute, without_advice

LINE = 38.5  # ems of \footnotesize in the narrowest line of a standard class
WIDE_LINE = 50  # and in a thesis with modest margins
GAP = 0.9  # ems between columns
LONG_TABLE = 30  # lines, past which a table breaks across pages

_WORD = re.compile(rf"(?:(?:\S{{1,8}} )?[=<]|±) {NUMBER}[),]?(?!\S)|\S+")  # "p < 0.05" is one


def _width(text: str) -> float:
    """The width of `text` in ems, or a little more, with real glyphs or their substitutes."""
    return sum(map(_character_width, text))


@cache
def _character_width(character: str) -> float:
    if character.isascii() and character not in '<>-"_{}^~`\\':
        roman = FT2Font(str(Path(get_data_path(), "fonts/ttf/cmr10.ttf")))  # LaTeX's own type
        glyph = roman.load_char(ord(character), LoadFlags.NO_SCALE)
        return glyph.horiAdvance / roman.units_per_EM
    if character in "—→…∞":
        return 1.2
    if character.isascii() or character in latex.SYMBOLS:
        return 0.78  # a sign in a formula, which is the widest of these
    return max(1.0 if character >= "\u2e80" else 0.7, _width(substitute(character)))


def _needs(table: Table, column: int) -> tuple[float, float, float]:
    """A column's width with every break taken, with only prose wrapped, and with no break."""
    heading = table.header[column]
    cells = table.cells(column)
    words = [word for text in [heading, *cells] for word in _WORD.findall(text)]
    unbroken = [each for word in words for each in ([word] if " " in word else pieces(word))]
    margin = 0.7 if any(column == bold for _, bold in table.best) else 0.2
    least = max(map(_width, unbroken), default=1) + margin
    body = max(map(_width, cells), default=0) + margin
    good = max(least, body if table.numeric[column] else min(body, 9))
    return least, good, max(good, body, _width(heading) + 0.2)


def _fits(table: Table, needs: np.ndarray, columns: list[int]) -> bool:
    least, good, _ = (needs[columns] + GAP).sum(axis=0) - GAP
    # Numbers alone read better in parts than wrapped, if even a wide line would wrap them.
    return least <= LINE and (good <= WIDE_LINE or not all(table.numeric[table.keys :]))


def _widths(needs: np.ndarray, numeric: np.ndarray, line: float) -> np.ndarray:
    """Share a line among columns. Numbers stay whole if all of them can, and then text grows."""
    room = line - GAP * (len(needs) - 1)
    widths, good, natural = needs.T
    if (whole := widths + numeric * (good - widths)).sum() <= room:
        widths = whole
    # Slack is shared by the root of each need, so that short columns stay whole.
    for wanted in [np.where(numeric, widths, natural)] * len(needs):
        share = np.sqrt(np.maximum(wanted - widths, 0))
        if share.any():
            slack = max(room - widths.sum(), 0)
            widths = np.minimum(wanted, widths + slack * share / share.sum())
    rest = numeric if numeric.any() else widths
    return widths + (room - widths.sum()) * rest / rest.sum()


def _part(table: Table, columns: list[int], needs: np.ndarray) -> dict[str, Any]:
    """One tabular: its column types, its rows, and about how much room they take."""
    numeric = np.array([table.numeric[column] for column in columns])
    widths = _widths(needs, numeric, LINE)
    wide = _widths(needs, numeric, WIDE_LINE)
    growth = np.maximum(wide - widths, 0)
    growth /= growth.sum()
    has_spans = any(len(row) < len(table.header) for row in table.rows)
    wraps = has_spans or needs[:, 2].sum() > widths.sum()
    rows, lines = [], 0.0
    for number, row in enumerate([table.header, *table.rows], start=-1):
        if len(row) < len(table.header):
            rest = LINE - GAP - widths[0]
            span = f"{{{len(columns) - 1}}}{{{_paragraph(rest, 1 - growth[0])}@{{}}}}"
            reason = rf"\multicolumn{span}{{\raggedright {escape(row[1])}}}"
            rows.append(rf"\raggedright {escape(row[0])} & {reason}")
            lines += np.ceil(max(_width(row[0]) / widths[0], _width(row[1]) / rest))
            continue
        cells = []
        for column, is_number in zip(columns, numeric, strict=True):
            cell = " ".join(
                escape(word).replace(" ", "~")
                for word in _WORD.findall(without_advice(row[column]))
            )
            if (number, column) in table.best:
                cell = re.sub(r"^\S+", r"\\textbf{\g<0>}", cell)
            if wraps:
                cell = rf"\raggedleft {cell}" if is_number else rf"\raggedright {cell}"
            cells.append(cell)
        rows.append(" & ".join(cells))
        lines += np.ceil(max([_width(row[column]) for column in columns] / widths))
    kinds = "".join(map(_paragraph, widths, growth) if wraps else np.where(numeric, "r", "l"))
    return {
        "kinds": kinds,
        "count": len(columns),
        "header": rows[0],
        "rows": rows[1:],
        "lines": lines,
        "has_prose": (needs[:, 2] > 1.5 * wide)[~numeric].any(),
        "gap": GAP if wraps else min(1.6, (LINE - needs[:, 2].sum()) / max(len(columns) - 1, 1)),
    }


def _paragraph(ems: float, growth: float) -> str:
    """A column that is this wide on the narrowest line, and takes this share of any more."""
    return rf"p{{\dimexpr{ems - 0.01:.2f}\recnbem+{max(growth - 0.0005, 0):.3f}\recnbslack}}"


def tabulate(table: Table, caption: str, label: str) -> str:
    """The table with its caption and label: a float if it is short, and otherwise a longtable."""
    needs = np.array([_needs(table, column) for column in range(len(table.header))])
    split = table.parts(lambda columns: _fits(table, needs, columns))
    parts = [_part(table, columns, needs[columns]) for columns in split]
    texts = [caption, *table.header, *(cell for row in table.rows for cell in row)]
    lines = sum(part["lines"] for part in parts)
    return latex.TEMPLATES.get_template("table.tex").render(
        parts=parts,
        caption=latex.caption(caption),
        bold=json.dumps(sorted(table.best)),
        label=label,
        is_long=lines > LONG_TABLE,
        is_airy=any(part["has_prose"] for part in parts),
        line=LINE,
        half_gap=f"{min(part['gap'] for part in parts) / 2:.2f}",
        is_foreign=r"\recnbchar" in escape(" ".join(texts)),
    )


def bold_cells(tabulated: str) -> set[tuple[int, int]]:
    """The row and column of each bold cell of a table that `tabulate` wrote."""
    noted = re.search(r"(?m)^% Bold cells, by row and column: (.*)", tabulated)
    return {(row, column) for row, column in json.loads(noted[1])} if noted else set()
