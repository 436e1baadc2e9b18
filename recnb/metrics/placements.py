"""Where a model places each test item in its user's ranking, without ranking all the items."""

from typing import Any

import numpy as np
from scipy import sparse

from recnb.machine import map_blocks, rows_per_block
from recnb.metrics import scores as read
from recnb.metrics.counting import (
    Scored,
    count,
    count_dense,
    count_factored,
    count_sparse,
    pair_scores,
    pick,
)
from recnb.metrics.sparse_product import SparseProduct

# The scores of the users' own items; and the counts among all rated items, and among the cold ones.
Counted = tuple[np.ndarray, np.ndarray, np.ndarray]


def placements(
    model: Any,
    known: sparse.csr_array,
    positives: sparse.csr_array,
    is_rated: np.ndarray,
    is_warm: np.ndarray,
) -> dict[str, np.ndarray]:
    """Counts for each of the `positives`, in the order of that matrix's entries.

    A user's `negatives` are the rated items, less their known ones and their positives. `above` and
    `tied` count the negatives that rank higher and level; the `warm_` counts are of the warm
    negatives alone, and the `peers_` counts of the user's other positives.
    """
    users = np.flatnonzero(np.diff(positives.indptr))
    own = ((known > 0) + 2 * positives)[users]
    own = sparse.csr_array((own.data > 1, own.indices, own.indptr), own.shape)  # True: a positive
    breakers, is_cold = read.tie_breaker(model), is_rated & ~is_warm

    if read.is_factored(model):
        count_all = _from_factors
    elif read.is_sparse(model):
        count_all = _from_sparse_factors
    else:
        count_all = _from_dense_scores
    scores, among_rated, among_cold = count_all(model, users, own, breakers, is_rated, is_cold)

    mine = _scored(own, slice(0, len(users)), scores.astype(float), breakers)
    held, my_cold = mine.only(own.data), mine.only(is_cold[own.indices])
    above, tied = among_rated - count(mine, held)
    cold_above, cold_tied = among_cold - count(my_cold, held)
    peers_above, level = count(held, held)
    negatives = (is_rated.sum() - np.diff(mine.ends))[held.owners()]
    cold_negatives = (is_cold.sum() - np.diff(my_cold.ends))[held.owners()]
    return {
        "negatives": negatives,
        "above": above,
        "tied": tied,
        "warm_negatives": negatives - cold_negatives,
        "warm_above": above - cold_above,
        "warm_tied": tied - cold_tied,
        "peers_above": peers_above,
        "peers_tied": level - 1,  # an item is level with itself
    }


def _entries(own: sparse.csr_array, block: slice) -> slice:
    """Where the entries of a block of rows are stored."""
    return slice(own.indptr[block.start], own.indptr[block.stop])


def _scored(
    own: sparse.csr_array, block: slice, scores: np.ndarray, breakers: np.ndarray
) -> Scored:
    """The own items of a block of users, given their scores."""
    ends = own.indptr[block.start : block.stop + 1].astype(np.int64)
    return Scored(ends - ends[0], scores, pick(breakers, own.indices[_entries(own, block)]))


def _held(own: sparse.csr_array, block: slice, scores: np.ndarray, breakers: np.ndarray) -> Scored:
    """The positives of a block of users, given the scores of all their own items."""
    return _scored(own, block, scores, breakers).only(own.data[_entries(own, block)])


def _joined(blocks: list[Counted]) -> Counted:
    scores, among_rated, among_cold = zip(*blocks, strict=True)
    return np.concatenate(scores), np.hstack(among_rated), np.hstack(among_cold)


def _from_factors(
    model: Any,
    users: np.ndarray,
    own: sparse.csr_array,
    breakers: np.ndarray,
    is_rated: np.ndarray,
    is_cold: np.ndarray,
) -> Counted:
    U, V = read.factors(model, users)
    scores = pair_scores(U, V, own.indptr.astype(np.int64), own.indices.astype(np.int64))
    held = _held(own, slice(0, len(users)), scores, breakers)
    among_warm, among_cold = (
        count_factored(U, V[mask], pick(breakers, mask), held)
        for mask in (is_rated & ~is_cold, is_cold)
    )
    return scores, among_warm + among_cold, among_cold


def _from_dense_scores(
    model: Any,
    users: np.ndarray,
    own: sparse.csr_array,
    breakers: np.ndarray,
    is_rated: np.ndarray,
    is_cold: np.ndarray,
) -> Counted:
    def count_block(start: int, stop: int) -> Counted:
        block, table = slice(start, stop), read.dense_scores(model, users[start:stop])
        owners = np.repeat(np.arange(len(table)), np.diff(own.indptr[start : stop + 1]))
        scores = table[owners, own.indices[_entries(own, block)]]
        held = _held(own, block, scores, breakers)
        rated = table if is_rated.all() else table.compress(is_rated, axis=1)
        among_rated = count_dense(rated, pick(breakers, is_rated), held)
        among_cold = count_dense(table.compress(is_cold, axis=1), pick(breakers, is_cold), held)
        return scores, among_rated, among_cold

    size = -(-rows_per_block(len(is_rated)) // 32) * 32  # fewer rows leave vector lanes idle
    return _joined(map_blocks(count_block, len(users), size))


def _from_sparse_factors(
    model: Any,
    users: np.ndarray,
    own: sparse.csr_array,
    breakers: np.ndarray,
    is_rated: np.ndarray,
    is_cold: np.ndarray,
) -> Counted:
    left, right = read.sparse_factors(model, users)

    def count_among(
        right: sparse.csr_array, is_counted: np.ndarray, scores: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The own items' scores, unless they are given, and the counts among these items."""
        product = SparseProduct(left, right)
        blocks, total = product.blocks(), int(is_counted.sum())
        ordered = np.sort(pick(breakers, is_counted))

        def count_block(number: int, _: int) -> tuple[np.ndarray, np.ndarray]:
            block = blocks[number]
            ends, items, values, mine = product.rows(block, is_counted, own)
            if scores is not None:
                mine = scores[_entries(own, block)]
            reached = Scored(ends, values, pick(breakers, items))
            return mine, count_sparse(reached, total, ordered, _held(own, block, mine, breakers))

        found, counts = zip(*map_blocks(count_block, len(blocks), 1), strict=True)
        return np.concatenate(found), np.hstack(counts)

    scores, among_rated = count_among(right, is_rated)
    model.require_finite(scores)
    # Few entries lead to a cold item, and often none, so a second product costs little.
    kept = np.flatnonzero(is_cold[right.indices])
    to_cold = right.data[kept], right.indices[kept], np.searchsorted(kept, right.indptr)
    _, among_cold = count_among(_like(right, *to_cold), is_cold, scores)
    return scores, among_rated, among_cold


def _like(
    matrix: sparse.csr_array, values: np.ndarray, columns: np.ndarray, ends: np.ndarray
) -> sparse.csr_array:
    """A matrix of the same shape and types, which needs no loop compiled anew."""
    return sparse.csr_array((values, columns, ends.astype(matrix.indptr.dtype)), matrix.shape)
