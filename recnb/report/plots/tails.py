"""How thin the data is: the share of users or items that reach each count."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from recnb.report.palette import MARKERS
from recnb.report.plots.axes import DASHES


def shares(counts: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """For each array of counts, the per cent that reach 1, 2, 4, 8 and so on."""
    least = 2 ** np.arange(int(max(map(np.max, counts.values()))).bit_length())
    reached = {label: [100 * np.mean(each >= n) for n in least] for label, each in counts.items()}
    return pd.DataFrame(reached, pd.Index(least, name="n"))


def tails(figure: Figure, reached: pd.DataFrame) -> str:
    """A line for each column of `shares`."""
    axes = figure.subplots()
    for number, label in enumerate(reached):
        marker, dash = MARKERS[number % len(MARKERS)], DASHES[number % len(DASHES)]
        axes.plot(reached[label], label=label, marker=marker, linestyle=dash)
    axes.set(xscale="log", xlabel="n (log scale)", ylabel="Share with at least n (%)")
    return ""
