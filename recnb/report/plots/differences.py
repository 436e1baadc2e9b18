"""Paired differences with their intervals: as sorted rows, or as lines over a setting."""

import json
import textwrap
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
    effect_axis,
    grid_of_lines,
    grid_of_rows,
    keywords,
    own_dashes,
    panel_title,
)
from recnb.report.text import MISSING, joined, plain

Panel = tuple[Metric, str, pd.DataFrame]  # its metric, its title and its tests


def differences(
    figure: Figure,
    tests: pd.DataFrame,
    metrics: Metrics,
    styles: Mapping[str, Look],
    x: Setting | None,
    panels: str | None,
) -> str:
    """A panel for each metric and each value of `panels`: of rows, or with `x` of lines."""
    along = x.name if x else None
    tests = _with_settings(tests.reset_index(drop=True), along, panels)
    sides = frames.sides(tests, along, panels)
    shared, own = frames.shared_and_own(sides.conditions)
    # What every test has on one side goes on the axis, and the other side names the rows.
    if sides.ours.nunique() == 1 and (sides.theirs.nunique() > 1 or x is None):
        names, series, what = sides.theirs, sides.theirs, f"{sides.ours[0]} minus each"
        if sides.theirs.nunique() == 1:
            what = f"{sides.ours[0]} minus {sides.theirs[0]}"
    elif sides.theirs.nunique() == 1 and sides.ours.nunique() > 1:
        names, series, what = sides.ours, sides.ours, f"Each minus {sides.theirs[0]}"
    else:
        names, series, what = sides.ours + " − " + sides.theirs, sides.ours, "First minus second"
    tests = tests.assign(
        effect=tests.difference,
        label=[plain([name, *rest]) for name, rest in zip(names, own, strict=True)],
        series=series,
    )
    wanted = [
        (metric, panel_title(panels, level), frames.at(tests, name, panels, level))
        for name, metric in metrics.items()
        for level in frames.levels(tests, panels)
    ]
    wanted = [panel for panel in wanted if len(panel[2])]
    if x is None:
        is_log = _rows(figure, tests, wanted, styles, what)
    else:
        is_log = _lines(figure, tests, wanted, styles, what, x)
    return joined(
        f"Differences ({', '.join(shared)})" if shared else "Differences",
        "with 95% intervals, paired on users. A hollow marker is a tie: not significant, or inside",
        "the grey band, where a difference is too small to matter.",
        "Away from zero, the scale is logarithmic." if is_log else "",
    )


def _with_settings(tests: pd.DataFrame, *names: str | None) -> pd.DataFrame:
    """The tests with a column for each of these settings. `against_beta` is the rival's `beta`."""
    settings = []
    for test in tests.itertuples():
        theirs = {f"against_{n}": value for n, value in json.loads(test.against_setting).items()}
        settings.append(json.loads(test.setting) | theirs)
    for name in filter(None, names):
        frames.require(name, dict.fromkeys(n for each in settings for n in each), "setting")
        tests[name] = pd.Series([each.get(name, np.nan) for each in settings], dtype=object)
    return tests


def _with_direction(label: str, metric: Metric) -> str:
    return label if metric.higher_is_better else f"{label} (lower is better)"


def _rows(
    figure: Figure, tests: pd.DataFrame, wanted: list[Panel], styles: Mapping[str, Look], what: str
) -> bool:
    metric, _, first = wanted[0]
    ranked = frames.best_first(first.assign(mean=first.effect), metric)
    rows = list(dict.fromkeys([*ranked.label, *tests.label]))
    style = looks(tests.series, styles)
    grid = grid_of_rows(figure, len(wanted), rows, any(heading for _, heading, _ in wanted))
    figure.supxlabel(textwrap.fill(what, 70))
    is_log = False
    for axes, (metric, heading, here) in zip(grid, wanted, strict=True):
        is_log |= effect_axis(axes, "x", here, metric.smallest_effect)
        label = _with_direction(frames.short_label(metric), metric)
        axes.set(xlabel=textwrap.fill(label, 60 // len(grid[:3])), title=heading)
        for test in here.itertuples():
            row, look = rows.index(test.label), keywords(style[test.series])
            axes.plot([test.low, test.high], [row, row], color=look["color"])
            _markers(axes, [test.effect], [row], test.outcome == "tie", look)
    return is_log


def _lines(
    figure: Figure,
    tests: pd.DataFrame,
    wanted: list[Panel],
    styles: Mapping[str, Look],
    what: str,
    x: Setting,
) -> bool:
    style = looks(tests.label, styles)
    methods = dict(zip(tests.label, tests.series, strict=True))
    if len(set(methods.values())) == len(methods):  # each line can have its method's look
        known = looks(methods.values(), styles)
        style = {label: known[method] for label, method in methods.items()}
    usual = own_dashes(style)
    values = [value for value in tests[x.name] if plain(value) != MISSING]
    grid = grid_of_lines(figure, len(wanted), frames.levels(tests, x.name))
    is_log = False
    for axes, (metric, heading, here) in zip(grid, wanted, strict=True):
        places = frames.as_text(here, x.name).map(x.lay_out(axes, values))
        here = here.assign(place=places).dropna(subset="place").sort_values("place")
        is_log |= effect_axis(axes, "y", here, metric.smallest_effect)
        quantity = _with_direction(f"Difference in {frames.in_sentence(metric)}", metric)
        axes.set_ylabel(quantity.replace(" (", "\n("))
        axes.set_title(heading, pad=6 if x.mark is None else 16)
        curves = {label: here[here.label == label] for label in style}
        scale = axes.yaxis.get_transform()
        heights = [
            pd.Series(scale.transform(c.effect.to_numpy()), c.place) for c in curves.values()
        ]
        near = 0.02 * np.ptp(scale.transform(axes.get_ylim()))
        patterns = dashes(heights, list(usual.values()), near)
        for number, (label, own) in enumerate(curves.items()):
            look = keywords(style[label]) | {"transform": dodged(axes, number, len(curves))}
            line: dict[str, Any] = {"color": look["color"], "transform": look["transform"]}
            axes.plot(own.place, own.effect, linestyle=patterns[number], **line)
            axes.vlines(own.place, own.low, own.high, linewidth=1, **line)
            for is_tie, points in own.groupby(own.outcome == "tie"):
                _markers(axes, points.place, points.effect, is_tie, look)
    handles = {
        label: Line2D([], [], linestyle=DASHES[usual[label]], **keywords(look))
        for label, look in style.items()
    }
    if " − " in tests.label[0]:
        canvas.legend(figure, handles)
    else:
        canvas.legend(figure, handles, title=textwrap.fill(f"{what}:", 70))
        figure.set_figheight(figure.get_figheight() + 0.2)
    return is_log


def _markers(axes: Axes, x: Any, y: Any, is_tie: bool, look: dict[str, Any]) -> None:
    fill = "white" if is_tie else look["color"]
    look = look | {"markersize": 1.3 * look["markersize"]}  # so that a hollow one is seen to be
    axes.plot(x, y, linestyle="none", markerfacecolor=fill, zorder=3, **look)
