"""Tables, figures and generated prose for a notebook, and the appendix that gathers them."""

from recnb.report import palette
from recnb.report.report import Report
from recnb.report.screen import first_screen
from recnb.report.text import fill

__all__ = ["Report", "fill", "first_screen", "palette"]
