"""The compiled steps of OCCF and SOCCF.

A factor row is short, so a loop over it would cost more than its arithmetic. Here a row stays in
`width` registers, and each kernel is compiled once for each width.
"""

import numpy as np

from recnb.compiled.vectors import LANES, dot, fma, load, prefetch, store
from recnb.machine import kernel

AHEAD = 32  # samples between asking memory for a row and using it
SKIP = -1  # a draw that hit one of the user's own items


@kernel()
def _below(state: np.uint64, bound: int) -> tuple[np.uint64, int]:
    """The next state of Knuth's 64-bit congruential generator, and a number below `bound`."""
    state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return state, np.int64((state >> np.uint64(32)) * np.uint64(bound) >> np.uint64(32))  # type: ignore[return-value]


@kernel()
def draw(
    users: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    is_own: np.ndarray,
    negatives: int,
    state: np.uint64,
    samples: np.ndarray,
) -> None:
    """Fill `samples`: each user's positives in a new order, each followed by its negatives.

    Shuffles `indices` within its rows. `is_own` is scratch, one False per item.
    """
    place = 0
    for user in users:
        start, stop = indptr[user], indptr[user + 1]
        for k in range(start, stop):
            is_own[indices[k]] = True
        for k in range(start, stop):
            state, step = _below(state, stop - k)
            indices[k], indices[k + step] = indices[k + step], indices[k]
            samples[np.uint64(place)] = indices[k]
            for slot in range(place + 1, place + 1 + negatives):
                state, item = _below(state, len(is_own))
                samples[np.uint64(slot)] = SKIP if is_own[np.uint64(item)] else item
            place += 1 + negatives
        for k in range(start, stop):
            is_own[indices[k]] = False


@kernel()
def descend(
    U: np.ndarray,
    V: np.ndarray,
    users: np.ndarray,
    counts: np.ndarray,
    samples: np.ndarray,
    negatives: int,
    settings: np.ndarray,
    width: tuple,
) -> bool:
    """A gradient step for each positive with its negatives; False at a value that is not finite.

    The samples of a step share one U_i, so the processor can work on them all at once.
    `samples` has AHEAD spare entries at its end.
    """
    rate, theta, regularization = settings
    zero, one, decay = np.float32(0), np.float32(1), rate * regularization
    size, place = len(width) * LANES, 0
    for turn in range(len(users)):
        prefetch(U, users[min(turn + 2, len(users) - 1)] * size, width)
        u = load(U, users[turn] * size, width)
        for _ in range(counts[turn]):
            moved, shrink, target, step = u, zero, one, rate
            for slot in range(place, place + 1 + negatives):
                prefetch(V, samples[np.uint64(slot + AHEAD)] * size, width)
                item = samples[np.uint64(slot)]
                if item != SKIP:
                    v = load(V, item * size, width)
                    error = step * (target - dot(u, v))
                    store(V, item * size, fma(error, u, fma(-decay, v, v)))
                    moved = fma(error, v, moved)
                    shrink += decay
                target, step = zero, rate * theta
            u = fma(-shrink, u, moved)
            place += 1 + negatives
        store(U, users[turn] * size, u)
        if not np.isfinite(dot(u, u)):
            return False
    return True


@kernel()
def attract(
    U: np.ndarray, links: np.ndarray, strengths: np.ndarray, adaptive: bool, width: tuple
) -> None:
    """Draw the two ends of each link together; if `adaptive`, by NSS times the link's strength."""
    one, half, size = np.float32(1), np.float32(0.5), len(width) * LANES
    for k in range(len(links)):
        for end in range(2):
            prefetch(U, links[min(k + AHEAD // 2, len(links) - 1), end] * size, width)
        user, friend, strength = links[k, 0] * size, links[k, 1] * size, strengths[k]
        u, f = load(U, user, width), load(U, friend, width)
        if adaptive:
            lengths = np.sqrt(dot(u, u) * dot(f, f))
            strength *= half + half * dot(u, f) / lengths if lengths > 0 else half
        # The implicit step: the gradient is taken where it ends, so the two never cross.
        share, gap = strength / (one + strength + strength), fma(-one, u, f)
        store(U, user, fma(share, gap, u))
        store(U, friend, fma(-share, gap, f))
