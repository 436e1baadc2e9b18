"""A table as rows of text, so that HTML, CSV and LaTeX all show the same cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from recnb.report.screen import as_html
from recnb.report.text import as_csv

# Characters in a line of a JupyterLab window 1280 pixels wide with its side bar open, and those
# that a column's padding takes.
SCREEN = 104
PADDING = 2
LONG_WORD = 24  # characters, past which a word may break on screen


class Column(NamedTuple):
    heading: str
    cells: Sequence[str]
    is_numeric: bool = False


@dataclass
class Table:
    """A row of two cells in a wider table spans it."""

    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]  # for each column, whether it holds numbers
    notes: str = ""  # how to read it: the sentences that follow its caption
    best: set[tuple[int, int]] = field(default_factory=set)  # (row, column) of the bold cells
    keys: int = 1  # how many columns name a row

    @classmethod
    def of(cls, *columns: Column, notes: str = "", keys: int = 1) -> "Table":
        """The table with these columns. One with no rows says so."""
        headings, cells, numeric = zip(*columns, strict=True)
        rows = [list(row) for row in zip(*cells, strict=True)]
        if not rows:
            rows = [["none"] + [""] * (len(columns) - 1)]
        return cls(list(headings), rows, list(numeric), notes, keys=keys)

    def cells(self, column: int) -> list[str]:
        """A column's cells, but for those that span the table."""
        return [row[column] for row in self.rows if column == 0 or len(row) == len(self.header)]

    def parts(self, fits: Callable[[list[int]], bool]) -> list[list[int]]:
        """The columns in as few equal parts as fit. Each part repeats the key columns."""
        others = np.arange(self.keys, len(self.header))
        for count in range(1, max(1, len(others)) + 1):
            parts = [[*range(self.keys), *part.tolist()] for part in np.array_split(others, count)]
            if all(map(fits, parts)):
                break
        return parts

    def csv(self) -> bytes:
        width = len(self.header)
        return as_csv(row + [""] * (width - len(row)) for row in [self.header, *self.rows])

    def text(self) -> str:
        return "\n".join(" | ".join(row) for row in [self.header, *self.rows])

    def html(self) -> str:
        """In parts if it is wider than the screen."""
        return "\n".join(map(self._html_part, self.parts_within(SCREEN)))

    def parts_within(self, line: int) -> list[list[int]]:
        """The parts for a line of this many characters."""
        widths = [self.characters(column) for column in range(len(self.header))]
        return self.parts(lambda columns: sum(widths[column] for column in columns) <= line)

    def characters(self, column: int) -> int:
        """How narrow a column can be, if text wraps and numbers do not."""
        cells = self.cells(column)
        words = " ".join([self.header[column], *cells]).split()
        longest = min(max(map(len, words), default=0), LONG_WORD)
        return PADDING + (max([longest, *map(len, cells)]) if self.numeric[column] else longest)

    def _html_part(self, columns: list[int]) -> str:
        # Jupyter's sanitising export lets <tr>, <td> and <strong> through, but not <th>.
        header = [
            self._html_cell(self.header[c], c, "<strong>{}</strong>", "vertical-align:bottom")
            for c in columns
        ]
        lines = [f'<tr style="background:none;border-bottom:1px solid">{"".join(header)}</tr>']
        for number, row in enumerate(self.rows):
            if len(row) < len(self.header):
                span = f'<td colspan="{len(columns) - 1}" style="text-align:left">'
                cells = [self._html_cell(row[0], 0), f"{span}{as_html(row[1])}</td>"]
            else:
                cells = [self._html_cell(row[c], c, style=self._style(number, c)) for c in columns]
            lines.append(f"<tr>{''.join(cells)}</tr>")
        return '<table style="margin-left:0">\n' + "\n".join(lines) + "\n</table>"

    def _style(self, row: int, column: int) -> str:
        if (row, column) in self.best:
            return "white-space:nowrap;font-weight:bold"
        return "white-space:nowrap" if self.numeric[column] else ""

    def _html_cell(self, text: str, column: int, markup: str = "{}", style: str = "") -> str:
        styles = ["text-align:right" if self.numeric[column] else "text-align:left", style]
        if any(len(word) > LONG_WORD for word in text.split()):
            styles.append("overflow-wrap:anywhere")
        return f'<td style="{";".join(filter(None, styles))}">{markup.format(as_html(text))}</td>'
