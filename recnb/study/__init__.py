"""What a notebook needs to run a study: checked parameters, tuning, tests and verdicts."""

from recnb.errors import CannotRun, NotTestable
from recnb.models.base import Count, NonNegative, Positive, Share
from recnb.study import rules
from recnb.study.claims import verdict
from recnb.study.methods import Tuned, Variant
from recnb.study.parameters import Parameters
from recnb.study.readings import Readings
from recnb.study.results import Results
from recnb.study.study import Study

__all__ = [
    "CannotRun",
    "Count",
    "NonNegative",
    "NotTestable",
    "Parameters",
    "Positive",
    "Readings",
    "Results",
    "Share",
    "Study",
    "Tuned",
    "Variant",
    "rules",
    "verdict",
]
