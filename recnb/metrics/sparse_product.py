"""The scores of a sparse ranker, for the few items that it reaches for each user."""

from itertools import pairwise

import numpy as np
from scipy import sparse

from recnb.machine import kernel

_REACHED_PER_BLOCK = 2**19  # scores held at once, so that they stay in the processor's cache


class SparseProduct:
    """The product of two sparse matrices, worked out a block of rows at a time.

    SciPy's product makes two passes, the first only to count, which would slow every evaluation.
    """

    def __init__(self, left: sparse.csr_array, right: sparse.csr_array) -> None:
        self.left, self.right = left, right
        terms = np.append(0, np.cumsum(np.diff(right.indptr)[left.indices]))
        self.sizes = np.minimum(np.diff(terms[left.indptr]), right.shape[1])  # bounds, for each row

    def blocks(self) -> list[slice]:
        """Consecutive blocks of rows, with about the same number of entries in each."""
        starts = np.flatnonzero(np.diff(np.cumsum(self.sizes) // _REACHED_PER_BLOCK, prepend=-1))
        return [slice(start, stop) for start, stop in pairwise([*starts, len(self.sizes)])]

    def rows(
        self, block: slice, is_wanted: np.ndarray, asked: sparse.csr_array | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The wanted items that a block of rows reaches; every other item's score is 0.

        Returns where each row's entries end, their items and their scores; and then the scores at
        the entries of `asked`, which has the rows of the whole product.
        """
        span = slice(block.start, block.stop + 1)
        left = self.left.indptr[span], self.left.indices, self.left.data
        right = self.right.indptr, self.right.indices, self.right.data
        asked_ends, asked_items = np.zeros(len(left[0]), np.int64), np.empty(0, np.int64)
        if asked is not None:
            ends = asked.indptr[span].astype(np.int64)
            asked_ends = ends - ends[0]
            asked_items = asked.indices[ends[0] : ends[-1]].astype(np.int64)
        size = self.sizes[block].sum()
        return _multiply(left, right, is_wanted.copy(), size, asked_ends, asked_items)


@kernel()
def _multiply(
    left: tuple,
    right: tuple,
    is_new: np.ndarray,
    most: int,
    asked_ends: np.ndarray,
    asked_items: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    (left_ends, middles, weights), (right_ends, targets, values) = left, right
    ends = np.zeros(len(left_ends), np.int64)
    items, scores = np.empty(most + 1, np.uint32), np.empty(most)
    sums, asked_scores = np.zeros(len(is_new)), np.empty(len(asked_items))
    size = np.uint64(0)
    for row in range(len(left_ends) - 1):
        # An unwanted item is never new, so nothing else clears its sum.
        for entry in range(asked_ends[row], asked_ends[row + 1]):
            sums[asked_items[entry]] = 0
        for entry in range(left_ends[row], left_ends[row + 1]):
            weight, middle = weights[entry], middles[entry]
            for place in range(np.uint64(right_ends[middle]), np.uint64(right_ends[middle + 1])):
                item = np.uint32(targets[place])
                sums[item] += weight * values[place]
                items[size] = item  # kept only if it is new; a branch here would be slower
                size += np.uint64(is_new[item])
                is_new[item] = False
        for entry in range(asked_ends[row], asked_ends[row + 1]):
            asked_scores[entry] = sums[asked_items[entry]]
        for place in range(np.uint64(ends[row]), size):
            item = items[place]
            scores[place] = sums[item]
            sums[item], is_new[item] = 0, True
        ends[row + 1] = size
    return ends, items[:size], scores[:size], asked_scores
