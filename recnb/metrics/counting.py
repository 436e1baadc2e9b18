"""Count the items that rank above, and level with, each test item.

Every count is a pair of rows, above and tied, with a column for each test item in `held`.
"""

from typing import Any, NamedTuple

import numpy as np

from recnb.compiled.vectors import HAS_AVX512, REGISTER_BYTES, fma, load, multiply, registers, store
from recnb.machine import kernel, map_blocks
from recnb.metrics.scores import lengths

MANY = 200  # with more test items than this, one sort costs less than a pass for each of them

_PANEL = registers(8 if HAS_AVX512 else 3)  # items scored at once; times 4 users, they fit
_GROUP = 4
_STRETCH = 768  # items scored before they are counted, so that the scores stay in the L1 cache


class Scored(NamedTuple):
    """Some items of each user, end to end: user u has those from `ends[u]` to `ends[u + 1]`."""

    ends: np.ndarray
    scores: np.ndarray
    breakers: np.ndarray  # each item's tie-breaker; empty if the model has none

    def only(self, mask: np.ndarray) -> "Scored":
        """The items that `mask` marks."""
        kept = np.flatnonzero(mask)
        ends = np.searchsorted(kept, self.ends)
        return Scored(ends, self.scores[kept], pick(self.breakers, kept))

    def owners(self) -> np.ndarray:
        """The user of each item."""
        return np.repeat(np.arange(len(self.ends) - 1), np.diff(self.ends))

    def span(self, user: int) -> slice:
        """Where a user's items are."""
        return slice(self.ends[user], self.ends[user + 1])

    def keys(self, user: int) -> np.ndarray:
        """A user's items as `sort_keys`."""
        return sort_keys(self.scores[self.span(user)], self.breakers[self.span(user)])


def pick(breakers: np.ndarray, items: np.ndarray) -> np.ndarray:
    """The tie-breakers of these items, if there are any."""
    return breakers[items] if len(breakers) else breakers


def sort_keys(scores: np.ndarray, breakers: np.ndarray) -> np.ndarray:
    """Numbers that sort by score and then by tie-breaker, as NumPy's complex numbers do."""
    return scores + 1j * breakers if len(breakers) else scores


def count(among: Scored, held: Scored) -> np.ndarray:
    """Count among each user's own part of `among`."""
    counts = _count_each(among, held)
    for user in np.flatnonzero(np.diff(held.ends) > MANY).tolist():
        counts[:, held.span(user)] = _count_sorted(np.sort(among.keys(user)), held.keys(user))
    return counts


def _count_sorted(ordered: np.ndarray, keys: np.ndarray) -> np.ndarray:
    low, high = (np.searchsorted(ordered, keys, side) for side in ("left", "right"))
    return np.array([len(ordered) - high, high - low])


def count_dense(block: np.ndarray, breakers: np.ndarray, held: Scored) -> np.ndarray:
    """Count among a block of scores, users by items."""
    ends = np.arange(len(block) + 1) * block.shape[1]
    return count(Scored(ends, block.ravel(), np.tile(breakers, len(block))), held)


def count_sparse(reached: Scored, total: int, breakers: np.ndarray, held: Scored) -> np.ndarray:
    """Count among `total` items, whose `breakers` come sorted. Those not `reached` score 0."""
    unreached = total - np.diff(reached.ends)[held.owners()]
    zeros = np.array([unreached * (held.scores < 0), unreached * (held.scores == 0)])
    if len(breakers):
        # At a score of 0 the tie-breaker alone decides: take all items, less the reached ones.
        by_breaker = (Scored(each.ends, each.breakers, np.empty(0)) for each in (reached, held))
        decided = _count_sorted(breakers, held.breakers) - count(*by_breaker)
        zeros = np.where(held.scores == 0, decided, zeros)
    return count(reached, held) + zeros


def count_factored(
    users: np.ndarray, items: np.ndarray, breakers: np.ndarray, held: Scored
) -> np.ndarray:
    """Count among the items of a factor matrix. `held` comes from `pair_scores`."""
    counts = np.zeros((2, len(held.scores)), np.int64)
    if not len(items):
        return counts
    owners = held.owners()
    is_zero, has_many = np.count_nonzero(users, axis=1) == 0, np.diff(held.ends) > MANY

    scanned = ~(is_zero | has_many)[owners]
    counts[:, scanned] = _count_by_scanning(users, items, breakers, held.only(scanned))

    blank = is_zero[owners]  # a zero vector scores every item 0
    nothing = Scored(np.zeros_like(held.ends), np.empty(0), np.empty(0))
    counts[:, blank] = count_sparse(nothing, len(items), np.sort(breakers), held.only(blank))

    for user in np.flatnonzero(has_many & ~is_zero).tolist():
        scores = pair_scores(users[[user]], items, np.array([0, len(items)]), np.arange(len(items)))
        ordered = np.sort(sort_keys(scores, breakers))
        counts[:, held.span(user)] = _count_sorted(ordered, held.keys(user))
    return counts


def _count_by_scanning(
    users: np.ndarray, items: np.ndarray, breakers: np.ndarray, held: Scored
) -> np.ndarray:
    """Score only the items that could fall on either side of a test item.

    By Cauchy-Schwarz, an item within r of a centre c scores within r |u| of u.c. So the items are
    sorted by r, and those too near c to reach a test item's score are counted all at once.
    """
    owners = held.owners()
    centre = np.median(items[:: len(items) // 1000 + 1], axis=0)
    radii = lengths(items - centre)
    outward = np.argsort(radii)
    gaps = (users @ centre.astype(float))[owners] - held.scores
    limits = np.finfo(items.dtype)
    rounding = 4 * (items.shape[1] + 2) * float(limits.eps)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        safe = (np.abs(gaps) - limits.tiny) / lengths(users)[owners]
        safe -= rounding * lengths(centre[None])
    near = np.searchsorted(radii[outward], safe * (1 - rounding))
    reach = np.zeros(len(users), np.int64)  # how many of the outermost items each user must score
    np.maximum.at(reach, owners, len(items) - near)
    counts = np.zeros((2, len(owners)), np.int64)
    counts[0] = (len(items) - reach[owners]) * (gaps > 0)

    lanes = len(_PANEL) * REGISTER_BYTES // items.itemsize
    inward = np.pad(outward[::-1], (0, -len(items) % lanes))
    panels = items[inward].reshape(-1, lanes, items.shape[1]).transpose(0, 2, 1).copy()
    breakers = pick(breakers, inward)
    queue = np.argsort(-reach)  # users of like reach are scored together

    def scan(start: int, stop: int) -> None:
        _scan(users, panels, breakers, queue[start:stop], reach, held, counts)

    map_blocks(scan, int(np.count_nonzero(reach)), 64 * _GROUP)
    return counts


@kernel()
def _count_each(among: Scored, held: Scored) -> np.ndarray:
    """One pass for each test item, leaving out the users who have many."""
    counts = np.zeros((2, len(held.scores)), np.int64)
    (ends, scores, breakers), (held_ends, held_scores, held_breakers) = among, held
    for user in range(len(ends) - 1):
        if held_ends[user + 1] - held_ends[user] > MANY:
            continue
        low, high = ends[user], ends[user + 1]
        for test in range(held_ends[user], held_ends[user + 1]):
            above, tied = _count(scores, low, high, held_scores[test])
            if tied and len(breakers):
                key = held_scores[test], held_breakers[test]
                ahead, tied = _break_tie(scores[low:high], breakers[low:high], *key)
                above += ahead
            counts[0, test], counts[1, test] = above, tied
    return counts


@kernel()
def _count(values: np.ndarray, start: int, stop: int, threshold: float) -> tuple[Any, Any]:
    above = tied = np.int32(0)  # narrow sums and unsigned positions let the loop be vectorised
    for place in range(np.uint64(start), np.uint64(stop)):
        above = np.int32(above + (values[place] > threshold))
        tied = np.int32(tied + (values[place] == threshold))
    return above, tied


@kernel()
def _break_tie(
    scores: np.ndarray, breakers: np.ndarray, score: float, breaker: float
) -> tuple[Any, Any]:
    """Of the items with this score, how many have a higher tie-breaker, and how many the same."""
    ahead = tied = np.int32(0)
    for place in range(len(scores)):
        is_level = scores[place] == score
        ahead = np.int32(ahead + (is_level & (breakers[place] > breaker)))
        tied = np.int32(tied + (is_level & (breakers[place] == breaker)))
    return ahead, tied


@kernel()
def pair_scores(
    users: np.ndarray, items: np.ndarray, ends: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """The scores of each user's `columns`.

    They take exactly the arithmetic of `_scan`, so that equal vectors give equal scores.
    """
    scores = np.empty(len(columns), users.dtype)
    for user in range(len(users)):
        for entry in range(ends[user], ends[user + 1]):
            score = users[user, 0] * items[columns[entry], 0]
            for k in range(1, users.shape[1]):
                score = fma(users[user, k], items[columns[entry], k], score)
            scores[entry] = score
    return scores


@kernel()
def _scan(
    users: np.ndarray,
    panels: np.ndarray,
    breakers: np.ndarray,
    queue: np.ndarray,
    reach: np.ndarray,
    held: Scored,
    counts: np.ndarray,
) -> None:
    """Add to `counts` each queued user's first `reach` items. The longest reach comes first."""
    ends, held_scores, held_breakers = held
    _, factors, lanes = panels.shape
    scores = np.empty(_GROUP * _STRETCH, users.dtype)
    last = len(queue) - 1
    for start in range(0, reach[queue[0]], _STRETCH):
        for first in range(0, len(queue), _GROUP):
            a, b = queue[first], queue[min(first + 1, last)]
            c, d = queue[min(first + 2, last)], queue[min(first + 3, last)]
            if reach[a] <= start:
                break
            for place in range(0, min(_STRETCH, reach[a] - start), lanes):
                panel = (start + place) * factors
                items = load(panels, panel, _PANEL)
                of_a, of_b = multiply(users[a, 0], items), multiply(users[b, 0], items)
                of_c, of_d = multiply(users[c, 0], items), multiply(users[d, 0], items)
                for k in range(1, factors):
                    items = load(panels, panel + k * lanes, _PANEL)
                    of_a, of_b = fma(users[a, k], items, of_a), fma(users[b, k], items, of_b)
                    of_c, of_d = fma(users[c, k], items, of_c), fma(users[d, k], items, of_d)
                store(scores, place, of_a)
                store(scores, place + _STRETCH, of_b)
                store(scores, place + 2 * _STRETCH, of_c)
                store(scores, place + 3 * _STRETCH, of_d)
            for member in range(min(_GROUP, len(queue) - first)):
                user, low = queue[first + member], member * _STRETCH
                high = low + max(0, min(_STRETCH, reach[user] - start))
                for test in range(ends[user], ends[user + 1]):
                    above, tied = _count(scores, low, high, held_scores[test])
                    if tied and len(breakers):
                        key = held_scores[test], held_breakers[test]
                        ahead, tied = _break_tie(scores[low:high], breakers[start:], *key)
                        above += ahead
                    counts[0, test] += above
                    counts[1, test] += tied
