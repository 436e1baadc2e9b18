"""The appendix as a Word document, with real tables, pictures and captions."""

import io
import re
import zipfile
from collections.abc import Sequence
from typing import Any

import docx
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Cm, Inches, Pt, RGBColor

from recnb.report import canvas
from recnb.report.appendix.outline import (
    Block,
    Exhibit,
    Heading,
    Method,
    Paragraph,
    Repeat,
    Section,
)
from recnb.report.appendix.sources import Source
from recnb.report.latex_table import bold_cells
from recnb.report.palette import WIDTH
from recnb.report.table import Table
from recnb.report.text import MISSING, NUMBER, from_csv, plain, without_advice

LINE = 16  # centimetres of text on an A4 page
SHORT_TABLE = 12  # rows, up to which a table stays on one page
CHARACTERS = 100  # of a table's type in that line


def document(blocks: Sequence[Block]) -> bytes:
    """The content of appendix.docx."""
    made = _blank()
    made.add_heading("Appendix: experiments", 1)
    numbers: dict[Exhibit, int] = {}
    for block in blocks:
        match block:
            case Section(title, _, on_new_page):
                made.add_heading(_text(title), 2).paragraph_format.page_break_before = on_new_page
            case Heading(title):
                made.add_heading(_text(title), 3)
            case Paragraph(text):
                made.add_paragraph(_text(text))
            case Method():
                _add_method(made, block)
            case Repeat(exhibit):
                name = f"{exhibit.kind.capitalize()} A.{numbers[exhibit]}"
                made.add_paragraph(f"{name} holds for this run too.")
            case Source(_, authors, title, details):
                entry = made.add_paragraph(f"{authors}. ")
                entry.add_run(title).italic = True
                entry.add_run(f". {details}")
            case Exhibit():
                numbers[block] = 1 + sum(each.kind == block.kind for each in numbers)
                add = _add_figure if block.kind == "figure" else _add_table
                add(made, block, numbers[block])
    return _undated(made)


def _text(text: str) -> str:
    return without_advice(plain(text))


def _blank() -> Any:
    made = docx.Document()
    made.core_properties.author = made.core_properties.comments = ""
    [paper] = made.sections
    paper.page_width, paper.page_height = Cm(21), Cm(29.7)
    paper.left_margin = paper.right_margin = Cm((21 - LINE) / 2)
    for name in ("Heading 1", "Heading 2", "Heading 3", "Caption"):
        made.styles[name].font.color.rgb = RGBColor(0, 0, 0)
    made.styles["Caption"].font.bold = False
    made.styles["Caption"].paragraph_format.keep_together = True
    made.styles["Caption"].paragraph_format.space_after = Pt(6)
    cell = made.styles.add_style("Table Text", made.styles["Normal"].type)
    cell.font.size = Pt(8)
    cell.paragraph_format.space_before = cell.paragraph_format.space_after = Pt(1.5)
    cell.paragraph_format.line_spacing = 1
    return made


def _add_method(made: Any, method: Method) -> None:
    """Its equations are pictures, each with its LaTeX as the alternative text."""
    opening = made.add_paragraph()
    opening.add_run(f"{method.name}. ").bold = True
    opening.add_run(method.text)
    opening.paragraph_format.keep_with_next = True
    for equation in method.equations:
        line = made.add_paragraph()
        line.alignment = WD_ALIGN_PARAGRAPH.CENTER
        picture = line.add_run().add_picture(io.BytesIO(canvas.formula(equation)))
        picture._inline.docPr.set("descr", equation)


def _add_caption(made: Any, exhibit: Exhibit, number: int) -> Any:
    """Numbered by a field, in a sequence of its own that leaves the thesis's numbers alone."""
    kind = exhibit.kind.capitalize()
    caption = made.add_paragraph(f"{kind} A.", "Caption")
    sequence = OxmlElement("w:fldSimple", {qn("w:instr"): f"SEQ Appendix{kind} \\* ARABIC"})
    sequence.append(caption.add_run(str(number))._r)
    caption._p.append(sequence)
    caption.add_run(f": {_text(exhibit.caption)}")
    return caption


def _add_figure(made: Any, exhibit: Exhibit, number: int) -> None:
    line = made.add_paragraph()
    line.alignment, line.paragraph_format.keep_with_next = WD_ALIGN_PARAGRAPH.CENTER, True
    picture = line.add_run().add_picture(io.BytesIO(exhibit.read(".png")), width=Inches(WIDTH))
    if picture.height > Cm(21):
        picture.width, picture.height = picture.width * Cm(21) // picture.height, Cm(21)
    _add_caption(made, exhibit, number).paragraph_format.space_after = Pt(14)


def _add_table(made: Any, exhibit: Exhibit, number: int) -> None:
    table = exhibit.table or _saved_table(exhibit)
    if not table.best:  # format 1 does not record which cells are bold
        caption = re.sub(r" Bold: within .*? of the best\.", "", exhibit.caption)
        exhibit = Exhibit("table", caption, [])
    _add_caption(made, exhibit, number).paragraph_format.keep_with_next = True
    for columns in table.parts_within(CHARACTERS):
        _add_part(made, table, columns)
        made.add_paragraph(style="Table Text")


def _saved_table(exhibit: Exhibit) -> Table:
    """From its CSV, which holds only text: a cell that runs across the table is the last."""
    header, *rows = [[_text(cell) for cell in row] for row in from_csv(exhibit.read(".csv"))]
    rows = [
        row[:2] if row[1:2] and not any(row[2:]) and row[1].startswith("not run") else row
        for row in rows
    ]
    table = Table(header, rows, [False] * len(header))
    for column in range(1, len(header)):
        cells = set(table.cells(column)) - {"", MISSING, "not run"}
        numbers = rf"[\[(]?{NUMBER}[\])%]?,?|±"
        table.numeric[column] = all(re.fullmatch(numbers, w) for c in cells for w in c.split())
    table.best = bold_cells(exhibit.read(".tex").decode())
    return table


def _add_part(made: Any, table: Table, columns: list[int]) -> None:
    grid = made.add_table(0, len(columns))
    grid.autofit = False
    grid._tbl.tblPr.insert_element_before(
        _rules("tblBorders", "top", "bottom"), "w:tblLayout", "w:tblLook"
    )
    for column, share in zip(grid.columns, _shares(table, columns), strict=True):
        column.width = Cm(LINE * share)
    style = made.styles["Table Text"].style_id
    for number, texts in enumerate([table.header, *table.rows], start=-1):
        row = grid.add_row()
        properties = row._tr.get_or_add_trPr()
        properties.append(OxmlElement("w:cantSplit"))
        cells, shown = list(row.cells), columns
        if number < 0:
            properties.append(OxmlElement("w:tblHeader"))  # repeated on every page
        if spans := len(texts) < len(table.header):
            cells, shown = [cells[0], cells[1].merge(cells[-1])], [0, 1]
        for cell, column in zip(cells, shown, strict=True):
            line = cell.paragraphs[0]
            line._p.style = style  # by its id, as looking a style up by name takes a millisecond
            written = line.add_run(_text(texts[column]))
            if number < 0 or (number, column) in table.best:
                written.bold = True
            if table.numeric[column] and not spans:
                line.alignment = WD_ALIGN_PARAGRAPH.RIGHT
            if number < 0 or number + 1 < len(table.rows) <= SHORT_TABLE:
                line.paragraph_format.keep_with_next = True
            if number < 0:
                cell._tc.get_or_add_tcPr().append(_rules("tcBorders", "bottom"))


def _rules(tag: str, *sides: str) -> Any:
    lines = "".join(f'<w:{side} w:val="single" w:sz="6" w:color="000000"/>' for side in sides)
    return parse_xml(f"<w:{tag} {nsdecls('w')}>{lines}</w:{tag}>")


def _shares(table: Table, columns: list[int]) -> list[float]:
    """Each column gets what it needs, and the rest of the line goes to the longest texts."""
    least = [table.characters(column) for column in columns]
    longest = [max(map(len, [table.header[c], *table.cells(c)])) for c in columns]
    wants = [max(most - need, 0) ** 0.5 + 0.5 for most, need in zip(longest, least, strict=True)]
    spare = max(CHARACTERS - sum(least), 0)
    widths = [need + spare * want / sum(wants) for need, want in zip(least, wants, strict=True)]
    return [width / sum(widths) for width in widths]


def _undated(made: Any) -> bytes:
    """The document's file with no dates in its archive, so that the same runs give the same."""
    dated, undated = io.BytesIO(), io.BytesIO()
    made.save(dated)
    with zipfile.ZipFile(dated) as source, zipfile.ZipFile(undated, "w") as target:
        for name in source.namelist():
            target.writestr(zipfile.ZipInfo(name), source.read(name), zipfile.ZIP_DEFLATED)
    return undated.getvalue()
