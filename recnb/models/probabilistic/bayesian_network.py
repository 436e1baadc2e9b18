"""The structure of small Bayesian networks over items, by minimum description length.

The length is minus the log-likelihood, plus log(users) / 2 for each parameter. A set of users is
an array of bits, and a set of nodes the bits of one integer.
"""

import numpy as np
from scipy.special import xlogy

from recnb.data.dataset import Dataset
from recnb.machine import kernel, map_blocks

MOST_PARENTS = 4  # of a node
NOISE = 1e-6  # a smaller gain in log-likelihood is a tie


@kernel()
def _ones(word: np.uint64) -> int:
    """The number of set bits, in a form that compiles to one instruction."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count


@kernel()
def _weigh(bits: np.ndarray, child: int, parents: int, work: tuple) -> None:
    """Note what adding or dropping each parent would take off the description length."""
    n_log_n, groups, gains = work[0], work[1], work[2][child]
    users, words = len(n_log_n) - 1, bits.shape[1]
    for change in range(len(bits)):
        family = parents if change == child else parents ^ (1 << change)
        if _ones(np.uint64(family)) > MOST_PARENTS:
            gains[change] = -np.inf
            continue
        size = 1  # groups of users, one for each state of the parents; the first starts with all
        for word in range(words):
            groups[0, word] = groups[-1, word]
        for node in range(len(bits)):
            if family >> node & 1:
                for group in range(size):
                    for word in range(words):
                        groups[size + group, word] = groups[group, word] & bits[node, word]
                        groups[group, word] &= ~bits[node, word]
                size *= 2
        score = -size * np.log(users) / 2
        for group in range(size):
            members = hits = 0
            for word in range(words):
                members += _ones(groups[group, word])
                hits += _ones(groups[group, word] & bits[child, word])
            score += n_log_n[hits] + n_log_n[members - hits] - n_log_n[members]
        gains[change] = score
    current = gains[child]
    for change in range(len(bits)):
        gains[change] -= current


@kernel()
def _climb(bits: np.ndarray, parents: np.ndarray, work: tuple) -> None:
    """From no arcs, add, drop or turn the arc that shortens the description most, while one does.

    `bits` holds each node's users. Among equal moves, arcs from the earlier nodes come first.
    """
    nodes, gains = range(len(bits)), work[2]
    for child in nodes:
        _weigh(bits, child, parents[child], work)
    while True:
        above = parents.copy()  # each node's ancestors
        for via in nodes:
            for node in nodes:
                above[node] |= above[via] * (above[node] >> via & 1)
        best, tail, head, turn = 0.0, -1, -1, False
        for parent in nodes:
            for child in nodes:
                gain = gains[child, parent]
                if gain > best + NOISE and not above[parent] >> child & 1:
                    best, tail, head, turn = gain, parent, child, False
                if parents[child] >> parent & 1 and gain + gains[parent, child] > best + NOISE:
                    detours = 0
                    for via in nodes:
                        detours |= parents[child] >> via & above[via] >> parent & 1
                    if not detours:
                        best, tail, head, turn = gain + gains[parent, child], parent, child, True
        if head < 0:
            return
        for _ in range(1 + turn):
            parents[head] ^= 1 << tail
            _weigh(bits, head, parents[head], work)
            tail, head = head, tail


def learn_networks(train: Dataset, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Learn a network on each row of at most 63 items, padded with -1.

    Returns the families that hold their row's first item, as `Tables` takes them, and those items.
    """
    users, items = train.shape
    bits = np.zeros((items + 1, (users + 63) // 64), np.uint64)  # the last row is everybody
    rows = np.append(train.rows, np.arange(users)).astype(np.uint64)
    columns = np.append(train.columns, np.full(users, items))
    np.bitwise_or.at(bits, (columns, rows // 64), np.uint64(1) << rows % 64)
    n_log_n = xlogy(np.arange(users + 1), np.arange(users + 1))
    width = nodes.shape[1]
    parents = np.zeros(nodes.shape, np.int64)

    def search(start: int, stop: int) -> None:
        groups, gains = np.tile(bits[-1], (2**MOST_PARENTS + 1, 1)), np.empty((width, width))
        for row, found in zip(nodes[start:stop], parents[start:stop], strict=True):
            _climb(bits[row[row >= 0]], found, (n_log_n, groups, gains))

    map_blocks(search, len(nodes), 64)
    network, child = np.nonzero(parents & 1 | (np.arange(width) == 0))
    is_parent = parents[network, child, None] >> np.arange(width) & 1
    listed = np.pad(
        np.where(is_parent, nodes[network], -1), [(0, 0), (0, MOST_PARENTS)], constant_values=-1
    )
    listed = np.sort(listed)[:, : -MOST_PARENTS - 1 : -1]
    return np.column_stack([nodes[network, child], listed]), nodes[network, 0]
