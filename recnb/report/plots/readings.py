"""A specification curve: one claim's effect under every reading, over the choices behind each."""

import json
import textwrap
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import blended_transform_factory

from recnb.report import canvas
from recnb.report.palette import BLUE, GREY, ORANGE, RED
from recnb.report.plots.axes import effect_axis
from recnb.report.text import joined, plain

# Filled, half filled and hollow, and each of its own shape, so that they differ in grey too.
HOLDS = {"color": BLUE, "marker": "o"}
PARTLY = {"color": ORANGE, "marker": "D", "fillstyle": "bottom", "markerfacecoloralt": "white"}
FAILS = {"color": RED, "marker": "s", "markerfacecolor": "white"}
UNJUDGED = {"color": GREY, "marker": "x"}
LOOKS: dict[str, dict[str, Any]] = {
    "reproduced": HOLDS,
    "supported": HOLDS,
    "partly": PARTLY,
    "not reproduced": FAILS,
    "not supported": FAILS,
}
CROWDED = 40  # readings, past which the columns are too narrow for guides and round markers
LINE = 0.165  # inches for a line of the grid
CURVE = 1.9  # and for the effects above it


def readings(
    figure: Figure,
    judged: pd.DataFrame,
    choices: Mapping[str, Sequence[Any]],
    deciding: Collection[str],
    effect_label: str,
    smallest: float,
) -> str:
    """`judged` has one claim's rows of `study.readings`, and `deciding` names choices."""
    judged = judged.astype(dict.fromkeys(["effect", "low", "high"], float))
    judged = judged.sort_values("effect", kind="stable").reset_index(drop=True)
    chosen = pd.DataFrame(
        [{name: plain(each) for name, each in json.loads(r).items()} for r in judged.reading]
    )
    options = {}
    for name in dict.fromkeys([*choices, *chosen]):
        if name in chosen and chosen[name].nunique() > 1:
            in_order = dict.fromkeys([*map(plain, choices.get(name, [])), *chosen[name].dropna()])
            options[name] = [each for each in in_order if (chosen[name] == each).any()]
    # The most telling choice stands nearest to the effects.
    options = {name: options[name] for name in [*deciding, *options] if name in options}
    size = float(np.clip(160 / len(judged), 2.4, 6.5))  # of a marker, in points

    grid_lines = sum(1.35 + sum(map(_height, each)) for each in options.values())
    heights = [CURVE, max(LINE * grid_lines, 0.01)]
    figure.set_figheight(sum(heights) + 0.35)
    top, bottom = figure.subplots(2, 1, height_ratios=heights)
    is_log = _curve(top, judged, effect_label, smallest, size)
    _grid(bottom, judged, chosen, options, deciding, size)
    for axes in (top, bottom):
        axes.set(xticks=[], xlim=(-0.7, len(judged) - 0.3))
        if len(judged) <= CROWDED:
            upright = axes.get_xaxis_transform()
            axes.vlines(judged.index, 0, 1, "0.88", transform=upright, linewidth=0.5, zorder=1)
        axes.spines["bottom"].set_visible(False)

    counts = judged.verdict.value_counts()
    handles = {
        f"{verdict} ({counts[verdict]})": Line2D([], [], ls="", **_look(verdict, 6))
        for verdict in dict.fromkeys([*LOOKS, *counts.index])
        if verdict in counts
    }
    canvas.legend(figure, handles, handlelength=1, handletextpad=0.4)
    return joined(
        "Each column is one reading: its effect and 95% interval above, its options below.",
        "A shaded choice changes the verdict." if set(deciding) & set(options) else "",
        "Inside the grey band an effect is too small to matter." if smallest else "",
        "Away from zero, the scale is logarithmic." if is_log else "",
    )


def _look(verdict: str, size: float) -> dict[str, Any]:
    return LOOKS.get(verdict, UNJUDGED) | {"markersize": size, "markeredgewidth": size / 6}


def _score(verdicts: pd.Series) -> tuple[int, int]:
    """In how many of these readings the claim holds, and in how many it was judged."""
    judged = [LOOKS[verdict] for verdict in verdicts if verdict in LOOKS]
    return judged.count(HOLDS), len(judged)


def _curve(axes: Axes, judged: pd.DataFrame, label: str, smallest: float, size: float) -> bool:
    is_log = effect_axis(axes, "y", judged, smallest)
    for verdict, own in judged.groupby("verdict"):
        look = _look(verdict, size)
        axes.vlines(own.index, own.low, own.high, look["color"], linewidth=0.4 + size / 6, zorder=2)
        axes.plot(own.index, own.effect, linestyle="none", zorder=3, **look)
    axes.set_ylabel(textwrap.fill(label, 28))
    heading = "The claim holds in {} of {} readings".format(*_score(judged.verdict))
    axes.set_title(heading, loc="left", fontweight="bold")
    return is_log


def _wrapped(option: str) -> str:
    return textwrap.fill(option, 26)


def _height(option: str) -> float:
    """In lines of the grid."""
    return 1 + 0.85 * _wrapped(option).count("\n")


def _grid(
    axes: Axes,
    judged: pd.DataFrame,
    chosen: pd.DataFrame,
    options: Mapping[str, list[str]],
    deciding: Collection[str],
    size: float,
) -> None:
    """A block of rows for each choice, and a marker where a reading takes an option."""
    whole_width = blended_transform_factory(axes.figure.transFigure, axes.transData)
    right_edge = axes.get_yaxis_transform()
    places, labels, y = [], [], 0.0
    for name, own in options.items():
        decides, start = name in deciding, y
        ink = "black" if decides else "0.35"
        heading = textwrap.shorten(name, 46, placeholder="…")
        if decides:
            heading += ": decides"
        written: dict[str, Any] = {
            "va": "center",
            "color": ink,
            "fontweight": "bold" if decides else "normal",
        }
        axes.text(0.015, y + 0.6, heading, transform=whole_width, in_layout=False, **written)
        if start == 0:
            axes.text(1.015, 0.6, "holds", transform=right_edge, va="center", color="0.35")
        y += 1.1
        for option in own:
            middle, takes = y + _height(option) / 2, chosen[name] == option
            places.append(middle)
            labels.append(_wrapped(option))
            count = "{}/{}".format(*_score(judged.verdict[takes]))
            axes.text(1.015, middle, count, transform=right_edge, va="center", color=ink)
            for verdict, same in judged[takes].groupby("verdict"):
                look = _look(verdict, size) if decides else _faint(size)
                if len(judged) > CROWDED:
                    look = {"color": look["color"], "marker": "|", "ms": 8, "mew": 0.7 * size}
                axes.plot(same.index, [middle] * len(same), linestyle="none", zorder=3, **look)
            y += _height(option)
        behind: dict[str, Any] = {
            "transform": whole_width,
            "clip_on": False,
            "in_layout": False,
            "zorder": 0,
        }
        if decides:
            axes.fill_between([0.005, 0.995], start, y + 0.1, color="#F6F0E2", lw=0, **behind)
        elif start:
            axes.plot([0.005, 0.995], [start, start], color="0.8", linewidth=0.5, **behind)
        y += 0.25
    axes.set_yticks(places, labels)
    axes.set_ylim(max(y, 1), 0)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.patch.set_visible(False)


def _faint(size: float) -> dict[str, Any]:
    return {"color": "0.5", "marker": "o", "markersize": 0.65 * size, "markeredgewidth": 0}
