"""The appendix as LaTeX, and as a PDF of its own."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from recnb.errors import RecnbError
from recnb.report import latex, latex_table
from recnb.report.appendix.outline import (
    Block,
    Exhibit,
    Heading,
    Method,
    Paragraph,
    Repeat,
    Section,
)
from recnb.report.appendix.sources import Source, bibliography
from recnb.report.latex import TEMPLATES, escape
from recnb.report.palette import WIDTH
from recnb.report.text import without_advice


def files(blocks: Sequence[Block]) -> dict[str, bytes]:
    """appendix.tex and all that it needs, by their paths."""
    texts = {
        "appendix.tex": TEMPLATES.get_template("appendix.tex").render(
            parts=map(_set, blocks), width=WIDTH
        ),
        "standalone.tex": TEMPLATES.get_template("standalone.tex").render(),
        "references.bib": bibliography(),
    }
    figures = [each for each in blocks if isinstance(each, Exhibit) and each.kind == "figure"]
    written = {name: text.encode() for name, text in texts.items()}
    return written | {_path(figure): figure.read(".pdf") for figure in figures}


def _path(figure: Exhibit) -> str:
    return f"figures/{figure.labels[0].removeprefix('fig:').replace(':', '-')}.pdf"


def _set(block: Block) -> str:
    match block:
        case Section(title, label, on_new_page):
            section = rf"\section[{{{latex.portable(title)}}}]{{\raggedright {escape(title)}}}"
            return (r"\clearpage" if on_new_page else "") + rf"{section}\label{{{label}}}"
        case Heading(title):
            return rf"\recnbheading{{{escape(title)}}}"
        case Paragraph(text):
            return escape(text)
        case Method(name, text, equations):
            lines = "\\\\\n".join(equations)
            opening = rf"\medskip\noindent\textbf{{{escape(name)}.}} {escape(text)}"
            return f"{opening}\n\\begin{{gather*}}\n{lines}\n\\end{{gather*}}"
        case Repeat(exhibit):
            kind, label = exhibit.kind.capitalize(), exhibit.labels[0]
            return rf"{kind}~\ref{{{label}}} holds for this run too."
        case Source(_, authors, title, details):
            # An address breaks at its own places, and the full stop after it is no part of it.
            parts = re.split(r"(https?://[\w./-]*\w)", details)
            rest = " ".join(rf"\url{{{p}}}" if k % 2 else escape(p) for k, p in enumerate(parts))
            entry = rf"{escape(authors)}. \emph{{{escape(title)}}}. {rest.replace('} .', '}.')}"
            return rf"{{\raggedright\hangindent=2em {entry}\par}}\medskip"
    return _exhibit(block)


def _exhibit(exhibit: Exhibit) -> str:
    labels = "".join(rf"\label{{{label}}}" for label in exhibit.labels)
    if exhibit.kind == "figure":
        text = TEMPLATES.get_template("figure.tex").render(
            file=_path(exhibit), caption=latex.caption(exhibit.caption), labels=labels
        )
    else:
        if exhibit.table:
            text = latex_table.tabulate(exhibit.table, exhibit.caption, "")
        else:
            text = without_advice(exhibit.read(".tex").decode())
        text = text.removeprefix(latex.CHARACTERS)
        text = re.sub(r"\\label\{.*?\}", lambda _: labels, text, count=1)
    if exhibit.run is None:
        return text
    # The lists of tables and figures mix all runs, so the short caption names this one.
    run = latex.portable(f"({exhibit.run.folder.name})")
    return re.sub(r"\\caption\[\{.*?(?=\}\]\{)", lambda found: f"{found[0]} {run}", text)


def compiled(engine: str, files: Mapping[str, bytes]) -> bytes:
    """The PDF of standalone.tex, made aside so that TeX's own files are left nowhere."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)
        undated = {"SOURCE_DATE_EPOCH": "0"} | os.environ  # so that the same runs give the same PDF
        no_pdf = "-no-pdf" if Path(engine).stem == "xelatex" else "-draftmode"
        # Two passes settle references, the widths of long tables and page numbers.
        for options in ([no_pdf], [no_pdf], []):
            command = [engine, "-interaction=nonstopmode", "-halt-on-error", *options, "standalone"]
            done = subprocess.run(command, cwd=folder, env=undated, capture_output=True)
            if done.returncode:
                said = re.search(r"^! (.*)", done.stdout.decode(errors="replace"), re.MULTILINE)
                raise RecnbError(
                    f"Wrote appendix.tex, but {Path(engine).stem} could not make the PDF from "
                    f"standalone.tex: {said[1] if said else 'run it there to see why'}"
                )
        return (folder / "standalone.pdf").read_bytes()
