"""The routes from a user to their peers, which `SOCCFPlus` mixes, walked by a batch at once.

A table has a row for each user or item, and a column for each member of the batch.
"""

import numpy as np
from scipy import sparse

from recnb.compiled.products import Layout, add_product, layout
from recnb.compiled.vectors import LANES, aligned_zeros, registers
from recnb.data.dataset import Dataset
from recnb.features.similarity import row_scaled
from recnb.machine import kernel

ROUTES = ["anybody", "co-raters", "close co-raters", "far co-raters", "friends", "friends' friends"]
BATCH = 32

_WIDTH = registers(BATCH // LANES)


def step(matrix: Layout, table: np.ndarray) -> np.ndarray:
    """matrix @ table"""
    product = aligned_zeros(len(matrix[0]) - 1, BATCH)
    add_product(matrix, table, product, _WIDTH)
    return product


class Walks:
    """The steps between users and items of one training part."""

    def __init__(self, train: Dataset, links: sparse.csr_array) -> None:
        self._is_active = train.user_counts > 0
        # An item with one rater leads to nobody else. Rows of like length are quicker in a row.
        kept = np.argsort(train.item_counts, kind="stable")[(train.item_counts < 2).sum() :]
        items, friends = row_scaled(train.binary), row_scaled(links)
        shared, raters = items[:, kept], row_scaled(train.binary.T.tocsr()[kept])
        self.to_items = items.T.tocsr()
        self.last_step = layout(self.to_items)
        self._onward = layout(shared.T), layout(raters.T)
        self._by_items = layout(shared), layout(raters)
        self._to_friends = layout(sparse.eye_array(links.shape[0])), layout(friends)
        self._by_friends = layout(friends), layout(friends)

    def peers(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each user's chance of being the peer of each of `rows`, whose routes have `weights`."""
        padding = (0, 0), (0, BATCH - len(rows))
        weight = dict(zip(ROUTES, np.pad(weights.T, padding).astype(np.float32, "C"), strict=True))
        peers, first_peers = (aligned_zeros(len(self._is_active), BATCH) for _ in range(2))
        peers += weight["anybody"] / np.float32(self._is_active.sum())
        never = np.zeros(BATCH, np.float32)
        for steps, *shares in [
            (self._by_items, *(weight[name] for name in ROUTES[1:4])),
            (self._to_friends, weight["friends"], never, never),
            (self._by_friends, weight["friends' friends"], never, never),
        ]:
            _reach(*steps, rows, *shares, self._is_active, peers, first_peers)
        if weight["far co-raters"].any():
            add_product(self._onward[1], step(self._onward[0], first_peers), peers, _WIDTH)
        return peers


@kernel()
def transpose(table: np.ndarray, out: np.ndarray) -> None:
    """The first columns of the table, as the rows of `out`. NumPy's copy would miss the cache."""
    for start in range(0, len(table), 64):
        for member in range(len(out)):
            for row in range(np.uint64(start), np.uint64(min(start + 64, len(table)))):
                out[member, row] = table[row, member]


@kernel()
def _reach(
    first: Layout,
    second: Layout,
    rows: np.ndarray,
    plain: np.ndarray,
    close: np.ndarray,
    far: np.ndarray,
    is_active: np.ndarray,
    peers: np.ndarray,
    first_peers: np.ndarray,
) -> None:
    """Walk two steps from each row, and share three weights among the other active users reached.

    Each step is uniform over its targets. `plain` and `far` follow the walk's chances, and go to
    `peers` and `first_peers`. `close` follows (sum of the second step's chance^1/2)^3.
    """
    (starts, middles, _), (ends, targets, _) = first, second
    sums, reached = np.zeros((len(peers), 2)), np.empty(len(peers) + 1, dtype=np.uint32)
    for member, row in enumerate(rows):
        if plain[member] + close[member] + far[member] == 0:
            continue
        count = np.uint64(0)
        for middle in middles[starts[row] : starts[row + 1]]:
            onward = targets[ends[middle] : ends[middle + 1]]
            chance = 1 / len(onward)
            root = np.sqrt(chance)
            for peer in onward:
                reached[count] = peer
                count += np.uint64(sums[peer, 0] == 0)
                sums[peer, 0] += chance
                sums[peer, 1] += root
        chances = cubes = 1e-300
        for peer in reached[:count]:
            counts = is_active[peer] and peer != row
            sums[peer, 0], sums[peer, 1] = counts * sums[peer, 0], counts * sums[peer, 1] ** 3
            chances, cubes = chances + sums[peer, 0], cubes + sums[peer, 1]
        of_plain, of_close, of_far = (
            plain[member] / chances,
            close[member] / cubes,
            far[member] / chances,
        )
        for peer in reached[:count]:
            peers[peer, member] += of_plain * sums[peer, 0] + of_close * sums[peer, 1]
            first_peers[peer, member] += of_far * sums[peer, 0]
            sums[peer, 0] = sums[peer, 1] = 0
