"""A figure from blank page to files: its look, its legend, fonts for any script, PDF and PNG."""

import io
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from math import ceil
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib import font_manager, rc_context
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, FuncFormatter, LogFormatter, NullFormatter

from recnb.report.palette import COLOURS, WIDTH
from recnb.report.text import NUMBER, joined, plain, substitute

DPI = 180
FONT = "DejaVu Sans"  # ships with matplotlib, so every machine draws the same
FALLBACKS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "PingFang SC"),
    *("Hiragino Sans GB", "Microsoft YaHei", "SimHei", "WenQuanYi Zen Hei", "Arial Unicode MS"),
)
SETTINGS: Any = {
    "font.family": FONT,
    "font.size": 9,
    "axes.titlesize": 9,
    "figure.titlesize": 9,
    "figure.labelsize": 9,
    "text.parse_math": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "0.9",
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 2.8,  # long enough to show dashes beside a marker
    "lines.linewidth": 1.3,
    "lines.markersize": 5,
    "pdf.fonttype": 42,
}


class Drawing(NamedTuple):
    pdf: bytes
    png: bytes
    notes: str  # how to read it: the sentences that follow its caption


def draw(plot: Callable[..., str], arguments: Sequence[Any], synthetic: bool) -> Drawing:
    """What one of `recnb.report.plots` draws on a blank figure."""
    with blank() as figure:
        return finish(figure, synthetic, notes=plot(figure, *arguments))


@contextmanager
def blank() -> Iterator[Figure]:
    """A figure of text width, which the reader's own matplotlib settings do not reach."""
    with matplotlib.style.context(["default", SETTINGS]):
        figure = Figure((WIDTH, 2.9), dpi=DPI)
        FigureCanvasAgg(figure)
        yield figure


def finish(figure: Figure, synthetic: bool, notes: str = "") -> Drawing:
    """Lay the figure out, with its legend and its fonts, and make its files."""
    for axes in figure.axes:
        _plain_log_ticks(axes.xaxis)
        _plain_log_ticks(axes.yaxis)
    if not figure.legends:
        legend(figure, _take_legends(figure))
    if synthetic:
        figure.suptitle("synthetic data", x=0.99, ha="right", color="0.35")
        figure.set_figheight(figure.get_figheight() + 0.2)
    has_fallback, has_substitute = _choose_fonts(figure)
    # A figure that has a layout engine is laid out and drawn again for every file, so it has none.
    ConstrainedLayoutEngine(wspace=0.07, hspace=0.04).execute(figure)
    for axes in figure.axes:
        _thin_numbers(axes.xaxis)
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", metadata={"Software": None})
    # The usual Chinese fonts have PostScript outlines, which cannot be embedded as TrueType.
    with rc_context({"pdf.fonttype": 3 if has_fallback else 42}):
        undated = dict.fromkeys(["CreationDate", "Creator", "Producer"])
        figure.savefig(pdf, format="pdf", metadata=undated)
    if has_substitute:
        notes = joined(notes, "Characters that the fonts lack are transliterated.")
    return Drawing(pdf.getvalue(), png.getvalue(), notes)


def formula(latex: str) -> bytes:
    """A formula as a PNG, set by matplotlib's mathtext, which needs no TeX."""
    png = io.BytesIO()
    font = font_manager.FontProperties(size=11, math_fontfamily="cm")
    with matplotlib.style.context(["default", {"savefig.pad_inches": 0.03}]):
        figure = Figure()
        figure.text(0, 0, f"${latex}$", fontproperties=font)
        figure.savefig(png, format="png", dpi=300, bbox_inches="tight", metadata={"Software": None})
    return png.getvalue()


def legend(figure: Figure, entries: Mapping[str, Any], **options: Any) -> None:
    """One legend of {label: handle} under the panels, where it covers no data."""
    if not entries:
        return
    labels = [textwrap.fill(label, 60) for label in entries]
    longest = max(len(line) for label in labels for line in label.split("\n"))
    handle = round(3.2 * options.get("handlelength", SETTINGS["legend.handlelength"]))
    columns = max(1, min(4, 76 // (longest + handle)))  # in characters, of which a line holds 76
    rows = ceil(len(labels) / columns)
    made = figure.legend(
        list(entries.values()),
        ["."] * len(labels),  # older versions of matplotlib drop a label such as "_x"
        loc="outside lower center",
        ncols=ceil(len(labels) / rows),
        **options,
    )
    for text, label in zip(made.get_texts(), labels, strict=True):
        text.set_text(label)
    lines = rows + sum(label.count("\n") for label in labels)
    figure.set_figheight(figure.get_figheight() + 0.19 * lines + 0.05)


def _take_legends(figure: Figure) -> dict[str, Any]:
    """The labelled lines of every panel, and the entries of its own legend, which is removed."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
        if own := axes.get_legend():
            for text, handle in zip(own.get_texts(), own.legend_handles, strict=True):
                entries.setdefault(text.get_text(), handle)
            own.remove()
    return entries


def _plain_log_ticks(axis: Axis) -> None:
    """matplotlib labels a log axis in mathtext, which is off so that users' text stays text."""
    if not isinstance(axis.get_major_formatter(), LogFormatter):
        return
    axis.set_major_formatter(FuncFormatter(lambda value, _: plain(value)))
    low, high = sorted(axis.get_view_interval())
    if high > 10 * low:
        axis.set_minor_formatter(NullFormatter())
    else:
        axis.set_minor_formatter(lambda value, _: plain(value) if f"{value:e}"[0] in "235" else "")


def _thin_numbers(axis: Axis) -> None:
    """Of numbers placed by hand, hide those that would touch. Zero and the ends stay first."""
    if not isinstance(axis.get_major_locator(), FixedLocator):
        return
    labels = axis.get_ticklabels()
    texts = [label.get_text().replace("−", "-") for label in labels]
    if not all(re.fullmatch(NUMBER, text) for text in texts):
        return
    inner = range(1, len(labels) - 1)
    kept: list[Any] = []
    for place in sorted(
        range(len(labels)), key=lambda k: (texts[k] != "0", k in inner, len(texts[k]))
    ):
        box = labels[place].get_window_extent().padded(0.02 * DPI)
        if box.count_overlaps(kept):
            labels[place].set_visible(False)
        else:
            kept.append(box)


def installed_fallbacks() -> list[str]:
    """The fonts that this machine has for characters that FONT lacks."""
    installed = font_manager.get_font_names()
    return [family for family in FALLBACKS if family in installed]


@cache
def _characters(family: str) -> frozenset[str]:
    font = font_manager.get_font(font_manager.findfont(family))
    return frozenset(map(chr, font.get_charmap()))


def _choose_fonts(figure: Figure) -> tuple[bool, bool]:
    """Give every character a font or a substitute, and say whether each of those was needed."""
    every_axis = [axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)]
    ticks = {axis: [text.get_text() for text in axis.get_ticklabels()] for axis in every_axis}
    texts = figure.findobj(Text)
    lacking = set("".join(text.get_text() for text in texts)) - _characters(FONT) - {"\n"}
    if not lacking:
        return False, False
    families = [FONT]
    for family in installed_fallbacks():
        if lacking & _characters(family):
            families.append(family)
            lacking -= _characters(family)
    substitutes = {ord(character): substitute(character) for character in lacking}
    for axis, labels in ticks.items():
        if lacking & set("".join(labels)):  # a tick's text is written again at every drawing
            axis.set_ticks(axis.get_ticklocs(), [each.translate(substitutes) for each in labels])
    for text in texts:
        text.set(text=text.get_text().translate(substitutes), fontfamily=families)
    return len(families) > 1, bool(lacking)
