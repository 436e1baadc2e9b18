"""What the plots share: panels, an axis of settings, an axis of effects, and lines kept apart."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, floor, isfinite, log10
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator
from matplotlib.transforms import ScaledTranslation, Transform

from recnb.report.palette import Look
from recnb.report.text import plain, title

DASHES: list[Any] = ["solid", (0, (4, 3)), (0, (1, 2)), (0, (5, 2, 1, 2)), (0, (2, 4))]


def grid(figure: Figure, count: int, columns: int, height: float) -> list[Axes]:
    """`count` panels in rows of at most `columns`, each row `height` inches high."""
    columns = min(columns, count)
    rows = ceil(count / columns)
    figure.set_figheight(rows * height)
    cells = figure.add_gridspec(rows, columns)
    return [figure.add_subplot(cells[place]) for place in range(count)]


def grid_of_lines(figure: Figure, count: int, ticks: Sequence[str]) -> list[Axes]:
    """Panels for lines: side by side, or one above the other if their ticks would be crowded."""
    if count == 1:
        return grid(figure, 1, 1, 2.9)
    if count <= 3 and sum(len(tick) + 2 for tick in ticks) > 30:
        return grid(figure, count, 1, 2.1)
    return grid(figure, count, 2, 2.5)


def grid_of_rows(figure: Figure, count: int, labels: Sequence[str], has_titles: bool) -> list[Axes]:
    """Panels that each have a row for every label, with the first at the top."""
    columns = 3 if count in (3, 5, 6) and max(map(len, labels)) <= 16 else 2
    wrapped = [textwrap.fill(label, 40 if count == 1 else 26) for label in labels]
    pitch = 0.06 + 0.14 * max(label.count("\n") + 1 for label in wrapped)
    panels = grid(figure, count, columns, pitch * len(labels) + (1.0 if has_titles else 0.8))
    for place, axes in enumerate(panels):
        axes.set_yticks(range(len(labels)), wrapped)
        axes.set_ylim(len(labels) - 0.4, -0.6)
        axes.tick_params(axis="y", length=0, labelleft=place % columns == 0)
        axes.spines["left"].set_visible(False)
        axes.grid(axis="y")
    return panels


def panel_title(setting: str | None, level: str) -> str:
    if setting is None:
        return ""
    return textwrap.fill(level if setting == "group" else f"{title(setting)}: {level}", 24)


def keywords(look: Look) -> dict[str, Any]:
    """A look as matplotlib's keywords. A star needs more room to weigh the same."""
    colour, marker = look
    return {"color": colour, "marker": marker, "markersize": 8.5 if marker == "*" else 5}


@dataclass(frozen=True)
class Setting:
    """A setting along the x axis. `mark` is the value to point out, and `mark_label` its name."""

    name: str
    label: str | None = None
    log: bool = False
    mark: Any = None
    mark_label: str = "the paper's"

    def lay_out(self, axes: Axes, values: Sequence[Any]) -> dict[str, float]:
        """Scale and label the axis, and give the place of each value by its text.

        Numbers stand to scale. If any value is no number, as in `steps=None`, all stand evenly.
        """
        distinct = {plain(value): value for value in values}
        numbers = {text: float(value) for text, value in distinct.items() if _is_number(value)}
        places = dict(sorted(numbers.items(), key=lambda each: each[1]))
        label = self.label or title(self.name)
        if len(numbers) < len(distinct):
            places = {text: float(place) for place, text in enumerate(places | distinct)}
        else:
            if _is_number(self.mark):
                places.setdefault(plain(self.mark), float(self.mark))
            if self.log and any(places.values()):
                _log_scale(axes, list(places.values()))
                label = label if "log" in label else f"{label} (log scale)"
        axes.set_xticks(list(places.values()), [textwrap.fill(text, 12) for text in places])
        axes.xaxis.set_minor_locator(NullLocator())
        cell = axes.get_subplotspec()
        axes.set_xlabel(textwrap.fill(label, 54 // cell.get_gridspec().ncols if cell else 54))
        scale = axes.xaxis.get_transform()
        ends = scale.transform([min(places.values(), default=0), max(places.values(), default=0)])
        margin = 0.07 * (np.ptp(ends) or 1)
        axes.set_xlim(*scale.inverted().transform(ends + [-margin, margin]))
        if self.mark is not None and plain(self.mark) in places:
            self._point_out(axes, places[plain(self.mark)])
        return places

    def _point_out(self, axes: Axes, place: float) -> None:
        axes.axvline(place, color="0.45", linewidth=0.8, linestyle=(0, (1, 2)), zorder=1)
        top = axes.get_xaxis_transform()
        axes.text(place, 1.01, self.mark_label, transform=top, ha="center", va="bottom", c="0.3")


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and isfinite(value)


def _log_scale(axes: Axes, values: list[float]) -> None:
    if min(values) > 0:
        axes.set_xscale("log")
    else:  # zero stands one decade from the smallest value
        axes.set_xscale("symlog", linthresh=min(abs(v) for v in values if v), linscale=0.9)


def dodged(axes: Axes, number: int, count: int) -> Transform:
    """Data coordinates, a few points to one side, so that no series hides another's markers."""
    points = min(4, 14 / count) * (number - (count - 1) / 2)
    return axes.transData + ScaledTranslation(points / 72, 0, axes.figure.dpi_scale_trans)


def own_dashes(style: Mapping[str, Look]) -> dict[str, int]:
    """For each label, its place in DASHES. Those of one colour, such as variants, differ in it."""
    colours = [colour for colour, _ in style.values()]
    return {label: colours[:k].count(colours[k]) % len(DASHES) for k, label in enumerate(style)}


def dashes(lines: Sequence[pd.Series], own: Sequence[int], near: float) -> list[Any]:
    """A style for each line: its `own`, or another if that would hide an earlier line.

    Each line is its heights by place. Two run together if within `near` at two places in a row.
    """
    chosen: list[int] = []
    for line, wanted in zip(lines, own, strict=True):
        taken = set()
        for other, style in zip(lines, chosen, strict=False):
            is_near = ((line - other).abs() < near).to_numpy()
            if (is_near[1:] & is_near[:-1]).any():
                taken.add(style)
        while wanted in taken:
            wanted += 1
        chosen.append(wanted)
    return [DASHES[style % len(DASHES)] for style in chosen]


def effect_axis(axes: Axes, side: str, effects: pd.DataFrame, smallest: float = 0.0) -> bool:
    """Make `side`, "x" or "y", an axis around zero, with a band of ± `smallest`.

    `effects` has the columns effect, low and high. If they span orders of magnitude the axis is
    logarithmic away from zero, so that the small ones stay visible. Returns whether it is.
    """
    axis = axes.xaxis if side == "x" else axes.yaxis
    set_scale = axes.set_xscale if side == "x" else axes.set_yscale
    set_limits = axes.set_xlim if side == "x" else axes.set_ylim
    line = axes.axvline if side == "x" else axes.axhline
    band = axes.axvspan if side == "x" else axes.axhspan
    ends = [*effects[["effect", "low", "high"]].stack().dropna(), -smallest, smallest]
    # An effect needs no finer scale than its own interval, or than the smallest that matters.
    sizes = effects[["effect", "low", "high"]].abs().max(axis=1).clip(lower=smallest)
    sizes = sizes[sizes > 0]
    is_log = bool(sizes.max() > 8 * sizes.quantile(0.2))
    if is_log:
        first = floor(log10(max(sizes.quantile(0.2), sizes.max() / 1000)) + 1e-9)
        set_scale("symlog", linthresh=10.0**first, linscale=0.9)
    scale = axis.get_transform()
    span = scale.transform([min(ends), max(ends)])
    margin = 0.08 * (np.ptp(span) or 1)
    low, high = scale.inverted().transform(span + [-margin, margin])
    if is_log:
        powers = 10.0 ** np.arange(first, first + 6)
        ticks = [tick for tick in [*-powers[::-1], 0.0, *powers] if low <= tick <= high]
        steps = np.outer(powers, np.arange(2, 10)).ravel()
        axis.set_ticks([tick for tick in [*-steps, *steps] if low <= tick <= high], minor=True)
    else:
        found = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
        ticks = [round(tick, 12) for tick in found if low <= tick <= high]
    axis.set_ticks(ticks, [plain(tick).replace("-", "−") for tick in ticks])
    line(0, color="black", linewidth=0.8, zorder=1.5)
    if smallest:
        band(-smallest, smallest, color="0.89", linewidth=0, zorder=0)
    set_limits(low, high)
    return is_log
