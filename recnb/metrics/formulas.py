"""The formulas of the built-in metrics, from one fit's evidence to each user's total and weight.

Each takes the metric, the evidence, `train`, `test`, and `among`: a mask over `test`, or None.
"""

from typing import NamedTuple

import numpy as np

from recnb.data.dataset import Dataset
from recnb.errors import InputError
from recnb.machine import kernel
from recnb.metrics.evidence import Evidence
from recnb.metrics.metric import Metric

Among = np.ndarray | None
Sums = tuple[np.ndarray, np.ndarray]


def positives(evidence: Evidence, among: Among) -> np.ndarray:
    """Which test ratings a ranking should find."""
    return evidence["liked"] if among is None else evidence["liked"] & among


def _by_user(rows: np.ndarray, values: np.ndarray | None, data: Dataset) -> np.ndarray:
    """The sum of each user's values; without values, the number of their rows."""
    return np.bincount(rows, values, len(data.users))


# Errors of predicted ratings


def over_ratings(values: np.ndarray, test: Dataset, among: Among) -> Sums:
    """Each user's sum of a value for each test rating, and their number of ratings."""
    chosen = slice(None) if among is None else among
    rows = test.rows[chosen]
    return _by_user(rows, values[chosen], test), _by_user(rows, None, test)


def squared_error(_: Metric, found: Evidence, train: Dataset, test: Dataset, among: Among) -> Sums:
    return over_ratings((found["prediction"] - test.values) ** 2, test, among)


def absolute_error(_: Metric, found: Evidence, train: Dataset, test: Dataset, among: Among) -> Sums:
    return over_ratings(np.abs(found["prediction"] - test.values), test, among)


# Pairs of a test item and a negative


def ordered_pairs(
    _: Metric,
    found: Evidence,
    train: Dataset,
    test: Dataset,
    among: Among,
    *,
    scale: int,
    warm: bool,
) -> Sums:
    """The pairs in the right order, a tie counting one half; and all pairs."""
    chosen, names = positives(found, among), ["negatives", "above", "tied"]
    if warm:
        chosen, names = chosen & found["warm"], ["warm_negatives", "warm_above", "warm_tied"]
    pairs, above, tied = (found[name][chosen].astype(float) for name in names)
    ordered, rows = pairs - above - tied / 2, test.rows[chosen]
    return _by_user(rows, ordered * scale, test), _by_user(rows, pairs, test)


# Accuracy of the top k: the expectation over all orders of each tie


class Ties(NamedTuple):
    """The ties that hold a test item and begin in the top k, by user and then from the top.

    An item that is level with no other is a tie of size 1.
    """

    row: np.ndarray
    start: np.ndarray  # how many items rank above the tie
    stop: np.ndarray  # the last of its places that is in the top k, counting from 1
    size: np.ndarray
    hits: np.ndarray  # how many of its items are test items
    earlier: np.ndarray  # how many of the user's test items rank above it


def _ties(k: int, found: Evidence, test: Dataset, among: Among) -> tuple[Ties, np.ndarray]:
    """The ties in the top k, and each user's number of test items."""
    chosen, width = positives(found, among), len(test.items)
    relevant = _by_user(test.rows[chosen], None, test)
    k, starts = min(k, width), found["above"] + found["peers_above"]
    chosen = np.flatnonzero(chosen & (starts < k))
    # Two test items of a user are in one tie exactly if as many items rank above each.
    keys = test.rows[chosen].astype(np.int64) * width + starts[chosen]
    _, first, hits = np.unique(keys, return_index=True, return_counts=True)
    one = chosen[first]
    row, start = test.rows[one], starts[one].astype(np.int64)
    size = found["tied"][one].astype(np.int64) + found["peers_tied"][one] + 1
    before = np.cumsum(hits) - hits
    earlier = before - before[np.searchsorted(row, row)]
    return Ties(row, start, np.minimum(start + size, k), size, hits, earlier), relevant


def _places(k: int, test: Dataset) -> np.ndarray:
    """1, 2, ..., as far as a top list can go."""
    return np.arange(1, min(k, len(test.items)) + 1)


def _running_sum(values: np.ndarray) -> np.ndarray:
    """Entry n is the sum of the first n values."""
    return np.append(0, np.cumsum(values))


def _hits(ties: Ties, test: Dataset) -> np.ndarray:
    """Each place of a tie holds a test item with the chance hits / size."""
    return _by_user(ties.row, ties.hits * (ties.stop - ties.start) / ties.size, test)


def recall(metric: Metric, found: Evidence, train: Dataset, test: Dataset, among: Among) -> Sums:
    ties, relevant = _ties(metric.k, found, test, among)
    return _hits(ties, test), relevant


def precision(metric: Metric, found: Evidence, train: Dataset, test: Dataset, among: Among) -> Sums:
    ties, relevant = _ties(metric.k, found, test, among)
    return _hits(ties, test), float(metric.k) * (relevant > 0)


def ndcg(metric: Metric, found: Evidence, train: Dataset, test: Dataset, among: Among) -> Sums:
    ties, relevant = _ties(metric.k, found, test, among)
    gain = _running_sum(1 / np.log2(_places(metric.k, test) + 1))
    gained = ties.hits * (gain[ties.stop] - gain[ties.start]) / ties.size
    return _by_user(ties.row, gained, test), gain[np.minimum(relevant, len(gain) - 1)]


def average_precision(
    metric: Metric, found: Evidence, train: Dataset, test: Dataset, among: Among
) -> Sums:
    """A test item at place p of a tie has, up to it, itself, the earlier ones, and a share of the
    tie's p - start - 1 places before it. Its precision is that number over p.
    """
    ties, relevant = _ties(metric.k, found, test, among)
    harmonic = _running_sum(1 / _places(metric.k, test))
    inverses = harmonic[ties.stop] - harmonic[ties.start]  # the sum of 1 / p
    inside = ties.stop - ties.start - (ties.start + 1) * inverses  # of (p - start - 1) / p
    share = (ties.hits - 1) / np.maximum(ties.size - 1, 1)
    precisions = ties.hits / ties.size * ((1 + ties.earlier) * inverses + share * inside)
    return _by_user(ties.row, precisions, test), relevant


def hit_rate(metric: Metric, found: Evidence, train: Dataset, test: Dataset, among: Among) -> Sums:
    return _first_hit(np.ones(len(_places(metric.k, test))), found, test, among)


def mrr(metric: Metric, found: Evidence, train: Dataset, test: Dataset, among: Among) -> Sums:
    return _first_hit(1 / _places(metric.k, test), found, test, among)


def _first_hit(rewards: np.ndarray, found: Evidence, test: Dataset, among: Among) -> Sums:
    """The reward for the place of each user's best test item."""
    ties, relevant = _ties(len(rewards), found, test, among)
    best = Ties(*(values[ties.earlier == 0] for values in ties))
    expected = _expected_reward(best.start, best.stop, best.size, best.hits, rewards)
    return _by_user(best.row, expected, test), relevant > 0


@kernel()
def _expected_reward(
    start: np.ndarray, stop: np.ndarray, size: np.ndarray, hits: np.ndarray, rewards: np.ndarray
) -> np.ndarray:
    """Draw each tie's items one at a time, until a test item comes."""
    expected = np.zeros(len(start))
    for tie in range(len(start)):
        none_yet = 1.0
        for drawn in range(stop[tie] - start[tie]):
            chance = hits[tie] / (size[tie] - drawn)
            expected[tie] += none_yet * chance * rewards[start[tie] + drawn]
            none_yet *= 1 - chance
    return expected


# What the top lists hold


def top_lists(
    metric: Metric, found: Evidence, test: Dataset, among: Among
) -> tuple[np.ndarray, np.ndarray]:
    """The users with a test item to find, and their top k columns; -1 fills a short list."""
    if "top" not in found or found["top"].shape[1] < min(metric.k, found["is_rated"].sum()):
        raise InputError(f"{metric.name} needs evidence gathered with top={metric.top}")
    is_judged = np.isin(found["top_rows"], test.rows[positives(found, among)])
    return found["top_rows"][is_judged], found["top"][is_judged, : metric.k]


def coverage(
    metric: Metric, found: Evidence, train: Dataset, test: Dataset, among: Among
) -> tuple[float, int]:
    rows, lists = top_lists(metric, found, test, among)
    listed = np.count_nonzero(np.bincount(lists[lists >= 0]))
    return listed / np.count_nonzero(found["is_rated"]), len(rows)


def novelty(metric: Metric, found: Evidence, train: Dataset, test: Dataset, among: Among) -> Sums:
    rows, lists = top_lists(metric, found, test, among)
    raters = np.maximum(train.liked.item_counts, 1)  # so that an unseen item's novelty is finite
    bits = np.log2(np.count_nonzero(train.user_counts) / raters)
    is_listed = lists >= 0
    totals = np.sum(bits[lists], axis=1, where=is_listed)
    return _by_user(rows, totals, test), _by_user(rows, is_listed.sum(axis=1), test)


# Agreement between two fits


def agreement(
    _: Metric, found: Evidence, train: Dataset, test: Dataset, among: Among, *, over: str
) -> Sums:
    """Each user's tau. `among` picks the users who have one of its test ratings."""
    chosen = ~np.isnan(found[over])
    if among is not None:
        chosen &= np.isin(found["row"], test.rows[among])
    rows = found["row"][chosen]
    return _by_user(rows, found[over][chosen], train), _by_user(rows, None, train)
