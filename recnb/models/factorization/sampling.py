"""The samples that OCCF, SOCCF and BPR learn from: each positive, and items drawn against it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recnb.data.dataset import Dataset
from recnb.errors import TooLarge
from recnb.machine import kernel, require_memory

AHEAD = 64  # samples between asking memory for a row and using it
BLOCK_SAMPLES = 2**16  # drawn at once: few enough to stay in the processor's cache
MOST_FACTORS = 2048  # a row is compiled as straight-line code

# Knuth's 64-bit congruential generator is x -> a x + c. Its k-th next state is A_k x + C_k, so the
# processor can find many at once. NumPy's generators would take longer than the descent itself.
_A = np.cumprod(np.full(256, 6364136223846793005, np.uint64))
_C = np.uint64(1442695040888963407) * np.cumsum(np.append(np.uint64(1), _A[:-1]))


class Block(NamedTuple):
    """The samples of some users, who take their turns in order.

    `users[turn]` has `items[starts[turn] : starts[turn + 1]]`, in groups of `group`: a positive,
    then the items drawn against it. A drawn item may be one that the user has: `mark_own` tells.
    """

    users: np.ndarray
    starts: np.ndarray
    items: np.ndarray  # with AHEAD spare entries at the end
    group: int
    is_own: np.ndarray  # one for each item; all False between turns


class Sampler:
    """Draws rounds from `train`, with `negatives` uniform draws for each positive."""

    def __init__(self, train: Dataset, negatives: int, random: np.random.Generator) -> None:
        self._counts, self._group, self._random = train.user_counts, 1 + negatives, random
        self._owned = train.matrix.indptr.astype(np.uint64), train.matrix.indices.astype(np.uint32)
        self._is_own = np.zeros(len(train.items), dtype=bool)

    def draw_round(self) -> Iterator[Block]:
        """Every positive once, with the users and each one's positives in a new random order."""
        users = self._random.permutation(np.flatnonzero(self._counts))
        starts = np.append(0, np.cumsum(self._counts[users] * self._group))
        cuts = np.flatnonzero(np.diff(starts[1:] // BLOCK_SAMPLES)) + 1
        for first, last in zip([0, *cuts], [*cuts, len(users)], strict=True):
            own_starts = starts[first : last + 1] - starts[first]
            items = np.empty(own_starts[-1] + AHEAD, np.uint32)
            block = Block(users[first:last], own_starts, items, self._group, self._is_own)
            _draw(block, *self._owned, self._random.integers(2**64, dtype=np.uint64))
            yield block


def require_room(name: str, train: Dataset, factors: int, negatives: int) -> None:
    """Refuse a fit whose factors and samples would be too large, before any is made."""
    samples = BLOCK_SAMPLES + int(train.user_counts.max()) * (1 + negatives)
    require_memory(name, 12.0 * sum(train.shape) * factors + 12.0 * samples)
    if factors > MOST_FACTORS:
        raise TooLarge(f"{name} takes at most {MOST_FACTORS} factors, not {factors}")


@kernel(inline="always")
def mark_own(block: Block, turn: int, value: bool) -> None:
    """Set `block.is_own` for the items of the user whose turn it is."""
    for place in range(block.starts[turn], block.starts[turn + 1], block.group):
        block.is_own[block.items[np.uint64(place)]] = value


@kernel()
def _draw(block: Block, indptr: np.ndarray, indices: np.ndarray, state: np.uint64) -> None:
    """Fill `block.items`. The users' items, in `indices`, are shuffled in place."""
    items, bits = block.items, _random_bits(state, len(block.items))
    for k in range(len(items)):
        items[k] = _below(bits[k], len(block.is_own))
    place = np.uint64(0)
    for user in block.users:
        stop = indptr[user + 1]
        for k in range(indptr[user], stop):
            other = k + _below(bits[place], stop - k)
            indices[k], indices[other] = indices[other], indices[k]
            items[place] = indices[k]
            place += np.uint64(block.group)


@kernel()
def _random_bits(state: np.uint64, count: int) -> np.ndarray:
    """The upper halves of at least `count` of the states that follow `state`."""
    bits = np.empty((count // len(_A) + 1, len(_A)), np.uint32)
    for row in range(len(bits)):
        for k in range(len(_A)):
            bits[row, k] = (_A[k] * state + _C[k]) >> np.uint64(32)
        state = _A[-1] * state + _C[-1]
    return bits.ravel()


@kernel(inline="always")
def _below(bits: np.uint32, bound: int) -> np.uint64:
    """32 random bits as a number from 0 to `bound` - 1."""
    return np.uint64(bits) * np.uint64(np.uint32(bound)) >> np.uint64(32)
