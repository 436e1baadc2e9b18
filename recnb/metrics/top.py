"""Each user's best items, for recommendations and for the metrics that read whole lists."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from recnb.machine import kernel, map_blocks, require_memory, rows_per_block
from recnb.metrics import scores as read
from recnb.metrics.sparse_product import SparseProduct

_FEW = 32  # for fewer users than this, sorting the items first costs more than it saves
_USERS, _ITEMS = 256, 1024  # the size of one product of factors, which stays in the cache
_RUN = 32  # scores passed over at once if none of them can enter a list


class Lists(NamedTuple):
    """The best items so far, and the rules for entering.

    Each row of `columns` and `scores` is a heap: place p ranks below places 2p + 1 and 2p + 2, so
    the item to beat is at place 0. An empty place has the column -1.
    """

    columns: np.ndarray
    scores: np.ndarray
    rows: np.ndarray  # the user of each list
    known_ends: np.ndarray
    known_items: np.ndarray
    is_candidate: np.ndarray
    breakers: np.ndarray
    popularity: np.ndarray


def top_items(
    model: Any,
    rows: np.ndarray,
    n: int,
    known: sparse.csr_array,
    popularity: np.ndarray,
    is_candidate: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The `n` best items of each of these users, best first.

    Args:
        model: A fitted model.
        rows: The users' matrix rows.
        n: The length of each list, at least 1.
        known: All users by all items, with an entry for each item to leave out of a user's list.
        popularity: One number for each item. Equal scores are ordered by the model's `tie_breaker`
            if it has one, then by this, higher first, and then by column.
        is_candidate: Which items may be listed; all by default.

    Returns:
        The items' columns and their scores, each `rows` by `n`. Where a user's candidates run out,
        the column is -1 and the score is -inf.
    """
    width = len(model.fitted_on.items)
    if known.shape != model.fitted_on.shape or len(popularity) != width:
        raise ValueError("known must be all users by all items, and popularity one for each item")
    require_memory(f"Lists of {n:,} items for {len(rows):,} users", 12 * n * len(rows))
    if not known.has_sorted_indices:
        known = known.sorted_indices()
    breakers, popularity = read.tie_breaker(model), np.array(popularity, float)
    lists = Lists(
        columns=np.full((len(rows), n), -1, np.int32),
        scores=np.full((len(rows), n), -np.inf),
        rows=np.array(rows, np.int64),
        known_ends=known.indptr,
        known_items=known.indices,
        is_candidate=np.ones(width, bool) if is_candidate is None else is_candidate,
        breakers=breakers if len(breakers) else popularity,
        popularity=popularity,
    )
    if len(rows) >= _FEW and read.is_factored(model):
        _from_factors(model, lists)
    elif len(rows) >= _FEW and read.is_sparse(model):
        _from_sparse_factors(model, lists)
    else:
        _from_dense_scores(model, lists)
    _sort(lists)
    return lists.columns, lists.scores


def _from_dense_scores(model: Any, lists: Lists) -> None:
    items = np.arange(len(lists.popularity), dtype=np.uint32)

    def offer(start: int, stop: int) -> None:
        table = read.dense_scores(model, lists.rows[start:stop])
        _offer_table(lists, np.arange(start, stop), items, table)

    map_blocks(offer, len(lists.rows), rows_per_block(len(items)))


def _from_factors(model: Any, lists: Lists) -> None:
    """No score exceeds |u| |v|, so take the longest items first, and stop when none can enter."""
    U, V = read.factors(model, lists.rows)
    limits = np.finfo(V.dtype)
    user_lengths = read.lengths(U) * (1 + 4 * (V.shape[1] + 2) * float(limits.eps))  # for rounding
    item_lengths = read.lengths(V)
    order = np.argsort(-item_lengths).astype(np.uint32)
    V, item_lengths = V[order], item_lengths[order]
    is_zero = ~U.any(axis=1)
    scored, blank = np.flatnonzero(~is_zero), np.flatnonzero(is_zero)

    def offer(start: int, stop: int) -> None:
        users = scored[start:stop]
        for first in range(0, len(V), _ITEMS):
            highest = user_lengths[users] * item_lengths[first] + limits.tiny
            users = users[highest >= lists.scores[users, 0]]
            if not len(users):
                break
            items = slice(first, first + _ITEMS)
            _offer_table(lists, users, order[items], U[users] @ V[items].T)

    map_blocks(offer, len(scored), _USERS)
    if len(blank):  # a zero vector scores every item 0
        ends = np.zeros(len(blank) + 1, np.int64)
        _offer_zeros(lists, blank, ends, np.empty(0, np.uint32), _tie_order(lists))


def _from_sparse_factors(model: Any, lists: Lists) -> None:
    product = SparseProduct(*read.sparse_factors(model, lists.rows))
    blocks, order = product.blocks(), _tie_order(lists)

    def offer(number: int, _: int) -> None:
        block = blocks[number]
        users = np.arange(block.start, block.stop)
        ends, items, scores, _unasked = product.rows(block, lists.is_candidate)
        model.require_finite(scores.max(initial=0))
        _offer_reached(lists, users, ends, items, scores)
        _offer_zeros(lists, users, ends, items, order)

    map_blocks(offer, len(blocks), 1)


def _tie_order(lists: Lists) -> np.ndarray:
    """All items, in the order that they take when their scores are equal."""
    return np.lexsort((-lists.popularity, -lists.breakers)).astype(np.uint32)


@kernel()
def _offer_table(lists: Lists, users: np.ndarray, items: np.ndarray, table: np.ndarray) -> None:
    """Offer the same items to each of these lists, with a row of scores for each."""
    for k in range(len(users)):
        _offer(lists, users[k], items, table[k])


@kernel()
def _offer_reached(
    lists: Lists, users: np.ndarray, ends: np.ndarray, items: np.ndarray, scores: np.ndarray
) -> None:
    """Offer each of these lists its own part of the items."""
    for k in range(len(users)):
        _offer(lists, users[k], items[ends[k] : ends[k + 1]], scores[ends[k] : ends[k + 1]])


@kernel()
def _offer_zeros(
    lists: Lists, users: np.ndarray, ends: np.ndarray, reached: np.ndarray, order: np.ndarray
) -> None:
    """Offer the items that were not reached, at a score of 0, until one is not good enough."""
    reached_by, zeros = np.full(len(order), -1, np.int32), np.zeros(1)
    for k in range(len(users)):
        columns, scores = lists.columns[users[k]], lists.scores[users[k]]
        if scores[0] > 0:
            continue
        for place in range(ends[k], ends[k + 1]):
            reached_by[reached[place]] = k
        for place in range(len(order)):
            item = np.int32(order[place])
            if _is_below(0.0, item, scores[0], columns[0], lists.breakers, lists.popularity):
                break
            if reached_by[item] != k:
                _offer(lists, users[k], order[place : place + 1], zeros)


@kernel(_nrt=False)
def _offer(lists: Lists, user: int, items: np.ndarray, offered: np.ndarray) -> None:
    """Put into a list each of these items that is allowed, and better than the list's worst."""
    columns, scores, row = lists.columns[user], lists.scores[user], lists.rows[user]
    known = lists.known_items[lists.known_ends[row] : lists.known_ends[row + 1]]
    is_candidate, breakers, popularity = lists.is_candidate, lists.breakers, lists.popularity
    for start in range(0, len(items), _RUN):
        stop = min(start + _RUN, len(items))
        worst, can_enter = scores[0], False
        for place in range(np.uint64(start), np.uint64(stop)):  # unsigned, to be vectorised
            can_enter |= offered[place] >= worst
        if not can_enter:
            continue
        for place in range(np.uint64(start), np.uint64(stop)):
            score, item = np.float64(offered[place]), np.int32(items[place])
            if score < scores[0] or not is_candidate[item]:
                continue
            is_better = _is_below(scores[0], columns[0], score, item, breakers, popularity)
            if is_better and not _contains(known, item):
                _replace_worst(columns, scores, len(columns), item, score, breakers, popularity)


@kernel(_nrt=False)
def _contains(ordered: np.ndarray, item: Any) -> bool:
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        if ordered[middle] < item:
            low = middle + 1
        else:
            high = middle
    return low < len(ordered) and ordered[low] == item


@kernel(_nrt=False)
def _is_below(
    score: float, item: Any, other_score: float, other: Any, breakers: Any, popularity: Any
) -> bool:
    """Whether an item ranks below another. An empty place ranks below every item."""
    if score != other_score:
        return score < other_score
    if item < 0 or other < 0:
        return item < other
    if breakers[item] != breakers[other]:
        return breakers[item] < breakers[other]
    if popularity[item] != popularity[other]:
        return popularity[item] < popularity[other]
    return item > other


@kernel(_nrt=False)
def _replace_worst(
    columns: np.ndarray,
    scores: np.ndarray,
    size: int,
    item: Any,
    score: float,
    breakers: np.ndarray,
    popularity: np.ndarray,
) -> None:
    """Drop the top of a heap of `size` places, and let the new item sink to where it belongs."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        other = min(child + 1, size - 1)
        if _is_below(
            scores[other], columns[other], scores[child], columns[child], breakers, popularity
        ):
            child = other
        if not _is_below(scores[child], columns[child], score, item, breakers, popularity):
            break
        columns[place], scores[place] = columns[child], scores[child]
        place = child
    columns[place], scores[place] = item, score


@kernel(_nrt=False)
def _sort(lists: Lists) -> None:
    """Turn each heap into a list with the best first, by moving its worst to the end in turn."""
    breakers, popularity = lists.breakers, lists.popularity
    for user in range(len(lists.rows)):
        columns, scores = lists.columns[user], lists.scores[user]
        for last in range(len(columns) - 1, 0, -1):
            item, score = columns[last], scores[last]
            columns[last], scores[last] = columns[0], scores[0]
            _replace_worst(columns, scores, last, item, score, breakers, popularity)
