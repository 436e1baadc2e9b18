"""Find the best point of a grid in few trials. A point is one index into each setting's values."""

from collections.abc import Collection, Generator, Iterator, Sequence
from itertools import product
from math import inf, isfinite, prod

import numpy as np
from scipy.special import ndtri

Point = tuple[int, ...]
Move = Collection[int]  # the axes that take a step together
Scores = dict[Point, float]  # higher is better; -inf for a trial that failed

SMALL_GRID = 16  # points; one no larger is tried whole
BATCH = 2  # trials proposed at once, whatever the number of jobs, so that results do not vary
_CANDIDATES = 600  # random points among which the next trials are chosen


def budget(sizes: Sequence[int]) -> int:
    """How many trials a search spends before its final climb: one for each value in the grid."""
    return prod(sizes) if prod(sizes) <= SMALL_GRID else sum(sizes)


def search(
    sizes: Sequence[int],
    start: Point,
    scores: Scores,
    margin: float,
    most: int | None = None,
    costly: Collection[int] = (),
    enough: float = 0.0,
    coupled: Sequence[Move] = (),
) -> Generator[list[Point], None, Point]:
    """Yield batches of points for the caller to add to `scores`, and return the best.

    It tries `start` and a Latin hypercube. Then it lets a Gaussian process choose trials until
    the budget is spent, and climbs until no neighbour of the best point is better. Scores within
    `margin` tie, and the earlier trial wins, so rounding noise decides nothing. With `most`, it
    tries only the start and a hypercube, of that many points at most.

    The `costly` axes, such as a model's size, stay at `start` through all that, and for good with
    `most`. Then each is tried whole. Another size wants other settings, so the search ends by
    walking along each axis in turn, until a pass over all of them gains no more than `enough`. It
    walks at the size past which a step up gains less than that.

    A climb also steps along each pair of `coupled` axes at once, to follow a ridge between them.
    """
    moves = [*([axis] for axis in range(len(sizes))), *coupled]
    whole = [range(size) for size in sizes]
    if prod(sizes) <= SMALL_GRID:
        costly = ()
    cheap = [range(start[k], start[k] + 1) if k in costly else axis for k, axis in enumerate(whole)]
    yield from _explore(cheap, start, scores, margin, most)
    if most:
        return best(scores, margin)

    def penalised(point: Point) -> float:
        return scores[point] - enough * sum(point[axis] for axis in costly)

    def leader() -> Point:
        return best({point: penalised(point) for point in scores}, margin)

    while untried := _neighbours(leader(), cheap, scores, moves):
        yield untried
    for axis in costly:
        point = leader()
        line = [(*point[:axis], index, *point[axis + 1 :]) for index in whole[axis]]
        if untried := [each for each in line if each not in scores]:
            yield untried
    gain = inf if costly else 0.0
    while gain > enough:
        before = penalised(leader())
        for move in moves:
            while untried := _neighbours(leader(), whole, scores, [move]):
                yield untried
        gain = penalised(leader()) - before
    return best(scores, margin)


def _explore(
    axes: Sequence[range], start: Point, scores: Scores, margin: float, most: int | None
) -> Iterator[list[Point]]:
    sizes = [len(axis) for axis in axes if len(axis) > 1]
    trials = min(budget(sizes), most or budget(sizes))
    if trials == prod(sizes):
        yield list(dict.fromkeys([start, *product(*axes)]))
        return
    random = np.random.default_rng(0)
    count = min(2 * len(sizes) + 2, trials - 1)
    spread = [axis[0] + (random.permutation(count) + 0.5) * len(axis) // count for axis in axes]
    yield list(dict.fromkeys([start, *_points(np.column_stack(spread))]))
    while len(scores) < trials and not most:
        yield _most_promising(axes, scores, margin, random)[: min(BATCH, trials - len(scores))]


def best(scores: Scores, margin: float) -> Point:
    top = max(scores.values())
    return next(point for point, score in scores.items() if score >= top - margin)


def _points(table: np.ndarray) -> list[Point]:
    return [tuple(row) for row in table.astype(int).tolist()]


def _neighbours(
    point: Point, axes: Sequence[range], scores: Scores, moves: Sequence[Move]
) -> list[Point]:
    """The untried points that are one of these moves away, down or up."""
    found = []
    for move, step in product(moves, (-1, 1)):
        neighbour = tuple(index + step if k in move else index for k, index in enumerate(point))
        is_inside = all(index in axis for index, axis in zip(neighbour, axes, strict=True))
        if is_inside and neighbour not in scores:
            found.append(neighbour)
    return found


def _most_promising(
    axes: Sequence[range], scores: Scores, margin: float, random: np.random.Generator
) -> list[Point]:
    """Untried points, by the upper confidence bound of a Gaussian process (Srinivas et al. 2010).

    It learns from the scores' ranks, since a few trials that diverge would flatten the rest.
    """
    from scipy.stats import rankdata  # these take a second to import, and small grids need neither
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    sizes = np.array([len(axis) for axis in axes])
    low, high = [axis[0] for axis in axes], [axis[-1] for axis in axes]
    rounded = [round(score / margin) if isfinite(score) else score for score in scores.values()]
    targets = ndtri(rankdata(rounded) / (len(scores) + 1))
    kernel = kernels.Matern(length_scale=0.3 * np.sum(sizes > 1) ** 0.5, nu=2.5)
    process = GaussianProcessRegressor(kernel, alpha=0.02, optimizer=None)
    process.fit(np.divide(list(scores), sizes), targets)

    shape = _CANDIDATES // 2, len(sizes)
    anywhere = low + random.integers(sizes, size=shape)
    nearby = np.clip(best(scores, margin) + random.integers(-1, 2, shape), low, high)
    drawn = dict.fromkeys(_points(np.vstack([nearby, anywhere])))
    candidates = [point for point in drawn if point not in scores]
    mean, deviation = process.predict(np.divide(candidates, sizes), return_std=True)
    bounds = np.round(mean + deviation, 6)
    return [candidates[place] for place in np.argsort(-bounds, kind="stable")]
