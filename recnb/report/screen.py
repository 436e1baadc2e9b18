"""What goes to the notebook's output, or in a script to the terminal."""

import base64
import html

Bundle = dict[str, str]  # one output, by MIME type

PICTURE_WIDTH = 636  # pixels on screen
_FIRST_SCREEN = ("recnb-abstract", "recnb-abstract-figure", "recnb-abstract-caption")
_NOTHING = {"text/plain": ""}


def first_screen() -> None:
    """Keep a place at the top of a notebook, which `report.abstract` fills in at the end."""
    waiting = markdown("*The findings appear here once the notebook has run to its end.*")
    for place, bundle in zip(_FIRST_SCREEN, [waiting, _NOTHING, _NOTHING], strict=True):
        show(bundle, display_id=place)


def fill_first_screen(*bundles: Bundle) -> None:
    """Replace the first screen with the sentences and, if there is one, a figure and caption."""
    for place, bundle in zip(_FIRST_SCREEN, [*bundles, _NOTHING, _NOTHING], strict=False):
        show(bundle, display_id=place, update=True)


def show(bundle: Bundle, display_id: str | None = None, update: bool = False) -> None:
    """Add an output to the running cell, or with `update` replace the one with this id."""
    from IPython import get_ipython
    from IPython.display import display

    if hasattr(get_ipython(), "kernel"):
        size = {"image/png": {"width": PICTURE_WIDTH}} if "image/png" in bundle else {}
        display(bundle, metadata=size, raw=True, display_id=display_id, update=update)
    elif display_id is None:
        print(bundle.get("text/plain") or html.unescape(bundle["text/markdown"]))


def markdown(text: str) -> Bundle:
    return {"text/markdown": text}


def picture(name: str, png: bytes) -> Bundle:
    return {"image/png": base64.b64encode(png).decode(), "text/plain": f"<Figure {name}>"}


def captioned(caption: str, table_html: str = "", table_text: str = "") -> Bundle:
    """A caption, and the table under it if there is one. The classes keep MathJax out."""
    heading = f'<div style="max-width:48em;margin-bottom:.6em"><em>{as_html(caption)}</em></div>'
    return {
        "text/html": f'<div class="tex2jax_ignore mathjax_ignore">{heading}\n{table_html}</div>',
        "text/plain": f"{caption}\n{table_text}".strip(),
    }


def as_html(text: str) -> str:
    # MathJax pairs no dollar signs across elements.
    return html.escape(text).replace("$", "<span>$</span>")
