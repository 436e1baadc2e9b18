"""Paired tests: bootstrap the users, and correct by Holm within a table."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from scipy.special import stdtr

from recnb.machine import rows_per_block
from recnb.metrics import Metric, Tally

RESAMPLES = 2000
LEVEL = 0.05
_KEPT_USERS = 100_000  # up to which a study keeps its resamples, at a byte for each user in each
COLUMNS = [
    *("experiment", "method", "setting", "against", "against_setting", "metric"),
    *("difference", "low", "high", "p", "outcome"),
]


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A metric's value on the users as they are, and on each resample of them.

    All estimates of a study share their resamples, so `a - b` is a paired difference, and
    `(a - b) - (c - d)` a difference of differences. A number may stand for `b`.
    """

    metric: Metric
    samples: np.ndarray  # the observed value comes first
    users: int  # how many were judged

    def __sub__(self, other: "Estimate | float") -> "Estimate":
        if not isinstance(other, Estimate):
            return Estimate(self.metric, self.samples - other, self.users)
        return Estimate(self.metric, self.samples - other.samples, min(self.users, other.users))

    @property
    def gain(self) -> float:
        """For a difference: its size, with the sign turned if lower is better."""
        return self.value if self.metric.higher_is_better else -self.value

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.metric, self.samples * factor, self.users)

    @property
    def value(self) -> float:
        return float(self.samples[0])

    @cached_property
    def _interval(self) -> list[float]:
        return np.nanquantile(self.samples[1:], [LEVEL / 2, 1 - LEVEL / 2]).tolist()

    @property
    def low(self) -> float:
        """The low end of the 95% percentile interval."""
        return self._interval[0]

    @property
    def high(self) -> float:
        return self._interval[1]

    @property
    def p(self) -> float:
        """Two-sided, against 0, from the bootstrap's standard error and Student's t.

        A count of resamples could not go low enough for Holm's correction in a large table.
        """
        if self.users < 2 or abs(self.value) < 1e-12:
            return 1.0
        error = np.nanstd(self.samples[1:]) * np.sqrt(self.users / (self.users - 1))
        t = abs(self.value) / max(error, 1e-300)
        # No test can beat the chance that every user agrees in sign.
        return max(2 * stdtr(self.users - 1, -t), 0.5 ** (self.users - 1))

    @property
    def outcome(self) -> str:
        """For a difference: "better", "worse" or "tie"."""
        return outcome(self.metric, self.value, self.p)

    def __repr__(self) -> str:
        shown = [f"{each:+z.{self.metric.decimals}f}" for each in (self.value, self.low, self.high)]
        return "{} ({} to {})".format(*shown)


def outcome(metric: Metric, difference: float, p: float) -> str:
    """A difference counts only if it is both sure and large enough to be of interest."""
    if p >= LEVEL or abs(difference) < metric.smallest_effect:
        return "tie"
    return "better" if (difference > 0) == metric.higher_is_better else "worse"


def bootstrap(tallies: Sequence[Tally], is_user: np.ndarray, seed: int) -> list[Estimate]:
    """Each tally's estimate. The resamples depend only on `seed` and on who counts as a user."""
    sums = np.array([part[is_user] for t in tallies for part in (t.totals, t.weights)], float)
    users = sums.shape[1]
    resamples = _kept_resamples if users <= _KEPT_USERS else _resamples
    blocks = [sums.sum(axis=1, keepdims=True)]
    blocks += [sums @ counts.astype(float).T for counts in resamples(users, seed)]
    drawn = np.hstack(blocks).reshape(len(tallies), 2, -1)
    judged = np.count_nonzero(sums[1::2], axis=1)
    with np.errstate(invalid="ignore"):  # a resample may miss all of a small group's users
        return [
            Estimate(tally.metric, tally.ratio(totals, weights), int(count))
            for tally, (totals, weights), count in zip(tallies, drawn, judged, strict=True)
        ]


def _resamples(users: int, seed: int) -> Iterator[np.ndarray]:
    """Blocks of resamples by users: how often each user is drawn."""
    random, size = np.random.default_rng(seed), rows_per_block(users)
    for start in range(0, RESAMPLES, size):
        draws = random.integers(users, size=(min(size, RESAMPLES - start), users), dtype=np.int32)
        yield np.array([np.bincount(each, minlength=users) for each in draws], np.uint8)


@lru_cache(1)
def _kept_resamples(users: int, seed: int) -> list[np.ndarray]:
    return list(_resamples(users, seed))


def holm(p: np.ndarray) -> np.ndarray:
    """The p-values, corrected for being looked at together."""
    order = np.argsort(p, kind="stable")
    corrected = np.empty(len(p))
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(corrected, 1)


def with_settings(tests: pd.DataFrame) -> pd.DataFrame:
    """The tests, with each side's settings as columns: `beta` and `against_beta`, say."""
    tests = tests.reset_index(drop=True)
    for column, prefix in [("setting", ""), ("against_setting", "against_")]:
        settings = pd.DataFrame(map(json.loads, tests[column])).add_prefix(prefix)
        tests = tests.join(settings.drop(columns=tests.columns, errors="ignore"))
    return tests
