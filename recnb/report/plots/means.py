"""The two plots of means: lines over a setting, and dots by method."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from recnb.metrics import Metric
from recnb.report import canvas, frames
from recnb.report.frames import Metrics
from recnb.report.palette import Look, looks
from recnb.report.plots.axes import (
    DASHES,
    Setting,
    dashes,
    dodged,
    grid_of_lines,
    grid_of_rows,
    keywords,
    own_dashes,
    panel_title,
)
from recnb.report.text import MISSING, fixed, joined

OFF_AXIS = "A value far from the rest is written at the edge of the axis."


def lines(
    figure: Figure,
    summary: pd.DataFrame,
    metrics: Metrics,
    styles: Mapping[str, Look],
    x: Setting,
    panels: str | None,
    bars: bool,
    clip: bool,
) -> str:
    """Means over a setting, in a panel for each metric and each value of `panels`."""
    summary = summary.assign(
        label=frames.labels(summary, x.name, panels),
        level=frames.as_text(summary, x.name),
        sd=summary.sd.fillna(0) if bars else 0.0,
    )
    style = looks(summary.label, styles)
    wanted = [(name, level) for name in metrics for level in frames.levels(summary, panels)]
    values = summary[x.name][summary.level != MISSING].tolist()
    grid = grid_of_lines(figure, len(wanted), frames.levels(summary, x.name))
    handles: dict[str, Line2D] = {}
    is_clipped = False
    for axes, (name, level) in zip(grid, wanted, strict=True):
        here = frames.at(summary, name, panels, level)
        here = here.assign(place=here.level.map(x.lay_out(axes, values)))
        axes.set_ylabel(metrics[name].label)
        axes.set_title(panel_title(panels, level), pad=6 if x.mark is None else 16)
        axes.grid(axis="y")
        if len(here):
            axes.set_ylim(_limits(here, metrics[name], clip, is_reference=here.place.isna()))
            handles |= _draw_lines(axes, here, style, metrics[name])
            is_clipped |= not here["mean"].between(*axes.get_ylim()).all()
    canvas.legend(figure, handles)
    shapes = "bars and bands" if (summary.level == MISSING).any() else "bars"
    return joined(_spread(summary, shapes if bars else ""), OFF_AXIS if is_clipped else "")


def _draw_lines(
    axes: Axes, here: pd.DataFrame, style: Mapping[str, Look], metric: Metric
) -> dict[str, Line2D]:
    """One panel's curves, and a flat line for each method that lacks the setting."""
    low, high = axes.get_ylim()
    curves = dict(list(here[here.place.notna()].groupby("label", sort=False)))
    heights = [own.set_index("place")["mean"].sort_index() for own in curves.values()]
    # Panels share one legend, so a dash that only this panel needs is left out of it.
    handles, written = {}, Counter[bool]()
    usual = own_dashes({label: style[label] for label in curves})
    patterns = dashes(heights, list(usual.values()), near=0.02 * (high - low))
    for number, (label, own) in enumerate(curves.items()):
        own, look = own.sort_values("place"), keywords(style[label])
        shifted = dodged(axes, number, len(curves))
        axes.plot(own.place, own["mean"], transform=shifted, linestyle=patterns[number], **look)
        bottom, top = own["mean"] - own.sd, own["mean"] + own.sd
        axes.vlines(own.place, bottom, top, look["color"], transform=shifted, lw=0.8, alpha=0.6)
        for is_above, off in [(False, own[own["mean"] < low]), (True, own[own["mean"] > high])]:
            if len(off):
                spots = (axes.transScale + axes.transLimits).transform(off[["place", "mean"]])[:, 0]
                _write_at_edge(axes, spots, is_above, _span(off["mean"], metric), look, written)
        handles[label] = Line2D([], [], linestyle=DASHES[usual[label]], **look)
    flats = here[here.place.isna()].drop_duplicates("label")
    for number, flat in enumerate(flats.to_dict("records")):
        mean, spread = flat["mean"], flat["sd"]
        look = keywords(style[flat["label"]])
        look["linestyle"] = DASHES[1 + number % (len(DASHES) - 1)]
        spot = (number + 0.6) / (len(flats) + 0.7)  # each line's one marker has a place of its own
        if low <= mean <= high:
            across = axes.get_yaxis_transform()
            axes.plot([0, spot, 1], [mean] * 3, markevery=[1], transform=across, **look)
            axes.axhspan(mean - spread, mean + spread, color=look["color"], alpha=0.1, lw=0)
        else:
            value = f"{flat['label']}: {fixed(mean, metric.decimals)}"
            _write_at_edge(axes, [spot], mean > high, value, look, written)
        handles[flat["label"]] = Line2D([], [], **look)
    return handles


def _span(means: Any, metric: Metric) -> str:
    ends = dict.fromkeys(fixed(end, metric.decimals) for end in (min(means), max(means)))
    return " to ".join(ends)


def _write_at_edge(
    axes: Axes,
    spots: Any,
    is_above: bool,
    values: str,
    look: dict[str, Any],
    written: Counter[bool],
) -> None:
    """Markers on the edge of the axes, at `spots` of the way along x, and their values in words.

    `written` counts the lines of text that each edge has so far.
    """
    edge = float(is_above)
    on_edge: dict[str, Any] = look | {
        "transform": axes.transAxes,
        "linestyle": "none",
        "clip_on": False,
    }
    axes.plot(spots, [edge] * len(spots), in_layout=False, **on_edge)
    spot, inward = float(np.mean(spots)), 10 + 10 * written[is_above]
    written[is_above] += 1
    axes.annotate(
        f"{'↑' if is_above else '↓'} {values}",
        (spot, edge),
        (0, -inward if is_above else inward),
        xycoords="axes fraction",
        textcoords="offset points",
        ha="left" if spot < 0.3 else "right" if spot > 0.7 else "center",
        va="center",
        color=look["color"],
        bbox={"facecolor": "white", "edgecolor": "none", "pad": 0.3, "alpha": 0.85},
    ).set_in_layout(False)


def dots(
    figure: Figure,
    summary: pd.DataFrame,
    metrics: Metrics,
    styles: Mapping[str, Look],
    across: str | None,
    sort: bool,
    clip: bool,
) -> str:
    """Methods as rows, in a panel for each metric and each value of `across`."""
    summary = summary.assign(label=frames.labels(summary, across), sd=summary.sd.fillna(0))
    style = looks(summary.label, styles)
    wanted = [(name, level) for name in metrics for level in frames.levels(summary, across)]
    rows = list(summary.label.unique())
    if sort:
        name, level = wanted[0]
        ranked = frames.best_first(frames.at(summary, name, across, level), metrics[name])
        rows = list(dict.fromkeys([*ranked.label, *rows]))
    grid = grid_of_rows(figure, len(wanted), rows, has_titles=across is not None)
    is_clipped = False
    for axes, (name, level) in zip(grid, wanted, strict=True):
        here, metric = frames.at(summary, name, across, level), metrics[name]
        axes.set(xlabel=metric.label, title=panel_title(across, level))
        axes.locator_params(axis="x", nbins=6 if len(grid) == 1 else 3)
        axes.grid(axis="x")
        if not len(here):
            continue
        low, high = axes.set_xlim(_limits(here, metric, clip))
        for label, mean, spread in zip(here.label, here["mean"], here.sd, strict=True):
            row, look = rows.index(label), keywords(style[label])
            if low <= mean <= high:
                axes.plot([mean - spread, mean, mean + spread], [row] * 3, markevery=[1], **look)
                continue
            is_clipped, value = True, fixed(mean, metric.decimals)
            if mean < low:
                axes.text(low, row, f"← {value}", ha="left", va="center", color=look["color"])
            else:
                axes.text(high, row, f"{value} →", ha="right", va="center", color=look["color"])
    return joined(_spread(summary, "bars"), OFF_AXIS if is_clipped else "")


def _limits(
    here: pd.DataFrame, metric: Metric, clip: bool, is_reference: Any = False
) -> tuple[float, float]:
    """The ends of a panel's axis, leaving out means that would squeeze the rest.

    Those lie past Tukey's fences on the worse side: one on the better side is the finding. A
    reference line is left out on either side, if it is half the curves' range away from them.
    """
    means, labels = here["mean"], here.label
    if clip and len(here) >= 4:
        near = 5 * metric.smallest_effect
        lower, upper = means.quantile([0.25, 0.75])
        reach = max(1.5 * (upper - lower), near)
        is_far = means < lower - reach if metric.higher_is_better else means > upper + reach
        # A whole curve can hold so many of the means that it moves the fences.
        behind = (means.median() - means) * (1 if metric.higher_is_better else -1)
        is_behind = behind > max(5 * behind.abs().median(), near)
        is_far |= is_behind.groupby(here.label).transform("all")
        curves = means.mask(is_reference | is_far)
        reach = max(0.5 * (curves.max() - curves.min()), near)
        if curves.notna().any():
            is_far |= is_reference & ~means.between(curves.min() - reach, curves.max() + reach)
        if np.ptp(means[~is_far]) < 0.65 * np.ptp(means):
            here = here[~is_far]
    low, high = (here["mean"] - here.sd).min(), (here["mean"] + here.sd).max()
    margins = []
    for is_off in (means < low, means > high):
        written = min(labels[is_off].nunique(), 3)  # lines of text at that edge
        margins.append(
            max((0.08 + 0.11 * written) * (high - low), metric.smallest_effect / 2, 1e-9)
        )
    return low - margins[0], high + margins[1]


def _spread(summary: pd.DataFrame, shapes: str) -> str:
    if not (note := frames.spread_note(summary)):
        return "Measured on one split."
    return (
        f"Means, with {shapes} of {note}."
        if shapes
        else f"Means of {summary.repeats.max()} splits."
    )
