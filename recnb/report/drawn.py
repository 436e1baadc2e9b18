"""Figures that were drawn before, kept in the cache of fits. Drawing is most of a cached run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd

from recnb.metrics import Metric
from recnb.report import canvas
from recnb.report.canvas import Drawing
from recnb.study import cache
from recnb.study.code import code_digest, digest


def drawn(plot: Callable[..., str], arguments: Sequence[Any], synthetic: bool) -> Drawing:
    """`canvas.draw`, unless the same code has drawn the same numbers with the same fonts."""
    code = code_digest(plot, shared=(canvas.draw,)).text
    tools = code, matplotlib.__version__, canvas.installed_fallbacks()
    key = digest(tools, plot.__name__, synthetic, [_spelt_out(each) for each in arguments])
    if stored := cache.load(key):
        return Drawing(stored["pdf"].tobytes(), stored["png"].tobytes(), str(stored["notes"]))
    drawing = canvas.draw(plot, arguments, synthetic)
    pdf, png = (np.frombuffer(file, np.uint8) for file in (drawing.pdf, drawing.png))
    cache.store(key, {"pdf": pdf, "png": png, "notes": np.array(drawing.notes)})
    return drawing


def _spelt_out(argument: Any) -> Any:
    """With all that can change a figure in its repr, which for a frame or a metric is cut short."""
    if isinstance(argument, pd.DataFrame):
        return argument.to_dict("split")
    if isinstance(argument, Metric):
        return {name: value for name, value in vars(argument).items() if name != "formula"}
    if isinstance(argument, Mapping):
        return {name: _spelt_out(value) for name, value in argument.items()}
    return argument
