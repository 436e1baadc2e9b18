"""Count the items that score above, and the same as, each test item: no sort is needed.

A user's `own` items come as a Boolean sparse matrix whose stored values mark the test items. Each
way of counting returns the scores of those items, and two rows of counts over all rated items.
"""

from typing import Any

import numpy as np
from scipy import sparse

from recnb.compiled.vectors import REGISTER_BYTES, fma, load, multiply, registers, store
from recnb.machine import kernel, map_blocks

Counted = tuple[np.ndarray, np.ndarray]

_PANEL = registers(3)  # items scored at once; for 4 users that fills AVX2's 16 registers
_GROUP = 4
_STRETCH = 768  # items scored before they are counted, so that the scores stay in the L1 cache


def held_out(scores: np.ndarray, own: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The test items' scores, and where each user's begin and end."""
    return scores[own.data], np.append(0, np.cumsum(own.data))[own.indptr]


def count_dense(block: np.ndarray, own: sparse.csr_array, is_rated: np.ndarray) -> Counted:
    """From a block of every score of these users."""
    scores = block[np.repeat(np.arange(len(block)), np.diff(own.indptr)), own.indices]
    rated = block if is_rated.all() else block.compress(is_rated, axis=1)
    ends = np.arange(len(block) + 1) * rated.shape[1]
    return scores, count_segments(rated.ravel(), ends, *held_out(scores, own))


def count_sparse(
    factors: list[sparse.csr_array], own: sparse.csr_array, is_rated: np.ndarray
) -> Counted:
    """From a product of two sparse matrices, which is never formed."""
    arrays = ((m.indptr, m.indices, m.data) for m in (*factors, own))
    scores, counts = _count_product(*arrays, is_rated)
    return scores, counts[:, own.data]


def count_factored(
    users: np.ndarray, items: np.ndarray, own: sparse.csr_array, is_rated: np.ndarray
) -> Counted:
    """From two factor matrices, scoring only the items that could fall on either side.

    By Cauchy-Schwarz, an item within r of a centre c scores within r |u| of u.c. So the items are
    sorted by r, and those too near c to reach a test item's score are counted all at once.
    """
    scores = _pair_scores(users, items, own.indptr.astype(np.int64), own.indices.astype(np.int64))
    held, ends = held_out(scores, own)
    items, owners = items[is_rated], np.repeat(np.arange(len(users)), np.diff(ends))
    centre = np.median(items[:: len(items) // 1000 + 1], axis=0)
    radii, lengths = _lengths(items - centre), _lengths(users)[owners]
    outward = np.argsort(radii)
    gaps = (users @ centre.astype(float))[owners] - held
    limits = np.finfo(items.dtype)
    rounding = 4 * (items.shape[1] + 2) * float(limits.eps)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        safe = (np.abs(gaps) - limits.tiny) / lengths - rounding * _lengths(centre[None])
    near = np.searchsorted(radii[outward], safe * (1 - rounding))
    near[np.count_nonzero(users, axis=1)[owners] == 0] = len(items)  # a zero vector ties every item
    reach = len(items) - np.minimum.reduceat(near, ends[:-1])
    rest = len(items) - reach[owners]
    counts = np.array([rest * (gaps > 0), rest * (gaps == 0)])

    lanes = len(_PANEL) * REGISTER_BYTES // items.itemsize
    inward = np.pad(outward[::-1], (0, -len(items) % lanes))
    panels = items[inward].reshape(-1, lanes, items.shape[1]).transpose(0, 2, 1).copy()
    queue = np.argsort(-reach)  # users of like reach are scored together

    def scan(start: int, stop: int) -> None:
        _scan(users, panels, queue[start:stop], reach, held, ends, counts)

    map_blocks(scan, len(users), 64 * _GROUP)
    return scores, counts


def _lengths(rows: np.ndarray) -> np.ndarray:
    """Never too short, even where squares underflow."""
    return np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=float)) + 1e-150


@kernel()
def count_segments(
    values: np.ndarray, ends: np.ndarray, held: np.ndarray, held_ends: np.ndarray
) -> np.ndarray:
    """For each of a user's `held` scores, how many of that user's `values` are above and tied."""
    counts = np.zeros((2, len(held)), np.int64)
    for user in range(len(ends) - 1):
        for test in range(held_ends[user], held_ends[user + 1]):
            counts[0, test], counts[1, test] = _count(
                values, ends[user], ends[user + 1], held[test]
            )
    return counts


@kernel()
def _count(values: np.ndarray, start: int, stop: int, threshold: float) -> tuple[Any, Any]:
    above = tied = np.int32(0)  # narrow sums and unsigned positions let the loop be vectorised
    for place in range(np.uint64(start), np.uint64(stop)):
        above = np.int32(above + (values[place] > threshold))
        tied = np.int32(tied + (values[place] == threshold))
    return above, tied


@kernel()
def _count_product(left: tuple, right: tuple, own: tuple, is_rated: np.ndarray) -> Counted:
    """The own items' scores, and the counts of those that are test items."""
    (left_ends, middles, weights), (right_ends, targets, values) = left, right
    own_ends, own_items, is_test = own
    scores, counts = np.empty(len(own_items)), np.zeros((2, len(own_items)), np.int64)
    sums, packed, rated = np.zeros(len(is_rated)), np.zeros(len(is_rated)), is_rated.sum()
    # An item that nobody rated is never new, so its sum is never read.
    reached, is_new = np.empty(len(is_rated) + 1, np.uint32), is_rated.copy()
    for user in range(len(own_ends) - 1):
        size = np.uint64(0)
        for entry in range(left_ends[user], left_ends[user + 1]):
            weight, middle = weights[entry], middles[entry]
            for place in range(np.uint64(right_ends[middle]), np.uint64(right_ends[middle + 1])):
                item = np.uint32(targets[place])
                sums[item] += weight * values[place]
                reached[size] = item
                size += np.uint64(is_new[item])
                is_new[item] = False
        for entry in range(own_ends[user], own_ends[user + 1]):
            scores[entry] = sums[own_items[entry]]
        for place in range(size):
            item = reached[place]
            packed[place] = sums[item]
            sums[item], is_new[item] = 0, True
        for entry in range(own_ends[user], own_ends[user + 1]):
            if is_test[entry]:
                above, tied = _count(packed, 0, size, scores[entry])
                zeros = rated - np.int64(size)  # the items that the product does not reach
                counts[0, entry] = above + zeros * (scores[entry] < 0)
                counts[1, entry] = tied + zeros * (scores[entry] == 0)
    return scores, counts


@kernel()
def _pair_scores(
    users: np.ndarray, items: np.ndarray, ends: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """By exactly the arithmetic of `_scan`, so that equal vectors give equal scores."""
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
    queue: np.ndarray,
    reach: np.ndarray,
    held: np.ndarray,
    ends: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add to `counts` each queued user's first `reach` items. The longest reach comes first."""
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
                    above, tied = _count(scores, low, high, held[test])
                    counts[0, test] += above
                    counts[1, test] += tied
