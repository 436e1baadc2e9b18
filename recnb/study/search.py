"""Find the best point of a grid in few trials. A point is one index into each setting's values."""

from collections.abc import Generator, Sequence
from itertools import product
from math import isfinite, prod

import numpy as np
from scipy.special import ndtri

Point = tuple[int, ...]
Scores = dict[Point, float]  # higher is better; -inf for a trial that failed

SMALL_GRID = 16  # points; one no larger is tried whole
BATCH = 2  # trials proposed at once, whatever the number of jobs, so that results do not vary
_CANDIDATES = 600  # random points among which the next trials are chosen


def budget(sizes: Sequence[int]) -> int:
    """How many trials a search spends before its final climb: one for each value in the grid."""
    return prod(sizes) if prod(sizes) <= SMALL_GRID else sum(sizes)


def search(
    sizes: Sequence[int], start: Point, scores: Scores, margin: float, most: int | None = None
) -> Generator[list[Point], None, Point]:
    """Yield batches of points for the caller to add to `scores`, and return the best.

    It tries `start` and a Latin hypercube. Then it lets a Gaussian process choose trials until
    the budget is spent, and climbs until no neighbour of the best point is better. Scores within
    `margin` tie, and the earlier trial wins, so rounding noise decides nothing. `most` cuts the
    search short.
    """
    trials = min(budget(sizes), most or budget(sizes))
    if trials == prod(sizes):
        yield list(dict.fromkeys([start, *product(*map(range, sizes))]))
        return best(scores, margin)
    random = np.random.default_rng(0)
    count = min(2 * len(sizes) + 2, trials - 1)
    spread = [(random.permutation(count) + 0.5) * size // count for size in sizes]
    yield list(dict.fromkeys([start, *_points(np.column_stack(spread))]))
    while len(scores) < trials:
        yield _most_promising(sizes, scores, margin, random)[: min(BATCH, trials - len(scores))]
    while not most and (untried := _neighbours(best(scores, margin), sizes, scores)):
        yield untried
    return best(scores, margin)


def best(scores: Scores, margin: float) -> Point:
    top = max(scores.values())
    return next(point for point, score in scores.items() if score >= top - margin)


def _points(table: np.ndarray) -> list[Point]:
    return [tuple(row) for row in table.astype(int).tolist()]


def _neighbours(point: Point, sizes: Sequence[int], scores: Scores) -> list[Point]:
    """The untried points that are one step away along one setting."""
    found = []
    for axis, size in enumerate(sizes):
        for index in (point[axis] - 1, point[axis] + 1):
            neighbour = (*point[:axis], index, *point[axis + 1 :])
            if 0 <= index < size and neighbour not in scores:
                found.append(neighbour)
    return found


def _most_promising(
    sizes: Sequence[int], scores: Scores, margin: float, random: np.random.Generator
) -> list[Point]:
    """Untried points, by the upper confidence bound of a Gaussian process (Srinivas et al. 2010).

    It learns from the scores' ranks, since a few trials that diverge would flatten the rest.
    """
    from scipy.stats import rankdata  # these take a second to import, and small grids need neither
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    rounded = [round(score / margin) if isfinite(score) else score for score in scores.values()]
    targets = ndtri(rankdata(rounded) / (len(scores) + 1))
    kernel = kernels.Matern(length_scale=0.3 * len(sizes) ** 0.5, nu=2.5)
    process = GaussianProcessRegressor(kernel, alpha=0.02, optimizer=None)
    process.fit(np.divide(list(scores), sizes), targets)

    shape = _CANDIDATES // 2, len(sizes)
    anywhere = random.integers(sizes, size=shape)
    nearby = np.clip(best(scores, margin) + random.integers(-1, 2, shape), 0, np.subtract(sizes, 1))
    drawn = dict.fromkeys(_points(np.vstack([nearby, anywhere])))
    candidates = [point for point in drawn if point not in scores]
    mean, deviation = process.predict(np.divide(candidates, sizes), return_std=True)
    bounds = np.round(mean + deviation, 6)
    return [candidates[place] for place in np.argsort(-bounds, kind="stable")]
