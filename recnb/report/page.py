"""A notebook as one HTML file that can be sent: it needs no network, even for its formulas."""

import html
import re
from pathlib import Path
from typing import Any

import nbformat
from latex2mathml.converter import convert
from nbconvert import HTMLExporter
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

from recnb.errors import InputError

_MARK = '<meta content="recnb" name="generator"/>'
# JupyterLab's own template, less the scripts that it loads from the web.
_TEMPLATE = (
    "{% extends 'lab/index.html.j2' %}"
    "{% block html_head_js %}" + _MARK + "{% endblock %}"
    "{% block jupyter_widgets %}{% endblock %}"
    "{% block html_head_js_mathjax %}"
    "<style>math[display=block] {margin: 1em 0}</style>{% endblock %}"
    "{% block html_head_js_mermaidjs %}{% endblock %}"
)


class _Renderer(IPythonRenderer):
    """Formulas as MathML, which browsers set by themselves."""

    def inline_math(self, body: str) -> str:
        return _mathml(body, "inline")

    def block_math(self, body: str) -> str:
        return _mathml(body, "block")

    def latex_environment(self, name: str, body: str) -> str:
        return _mathml(rf"\begin{{{name}}}{body}\end{{{name}}}", "block")


def _mathml(formula: str, display: str) -> str:
    # The converter knows the alignment of rows only by its other name.
    known = re.sub(r"\\(begin|end)\{aligned\}", r"\\\1{align*}", formula)
    try:
        return convert(known, display=display)
    except Exception:  # its errors share no base, and a slip in one formula should spoil no page
        return f"<code>{html.escape(formula)}</code>"


class _Exporter(HTMLExporter):
    def markdown2html(self, source: str, **_: Any) -> str:
        return MarkdownWithMath(renderer=_Renderer(escape=False)).render(source)


def as_html(notebook: Path, title: str) -> bytes:
    """The page of a saved notebook, with the outputs that it holds."""
    try:
        content = nbformat.read(notebook, as_version=4)
    except (ValueError, nbformat.ValidationError):
        raise InputError(f"{notebook} is not a notebook: run it again, or delete it") from None
    for cell in content.cells:
        if "outputs" in cell:  # a finished progress bar leaves an empty one, which it warns of
            cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
    exporter = _Exporter(raw_template=_TEMPLATE, embed_images=True)
    exporter.log.setLevel("ERROR")  # it would warn that images have no alternative text
    resources = {"metadata": {"name": title, "path": str(notebook.parent)}}
    return exporter.from_notebook_node(content, resources)[0].encode()


def write(notebook: Path) -> Path:
    """Write a notebook's page beside it, in place of an earlier one. Returns its path."""
    target = notebook.with_suffix(".html")
    if target.exists() and _MARK.encode() not in target.read_bytes():
        raise InputError(f"{target} was not written by recnb: move it, and try again")
    target.write_bytes(as_html(notebook, notebook.stem))
    return target
