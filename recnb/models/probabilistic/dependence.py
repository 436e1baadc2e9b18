"""What the probabilistic models share. Each item is a 0/1 variable, and each user one sample.

Their score is the log-odds that the user has the item, given which of the other items they have.
A user without ratings is one who has none.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from recnb.data.dataset import Dataset
from recnb.machine import map_blocks, require_memory, rows_per_block

DECIMALS = 9  # of a log-odds; what lies below is rounding noise


def base_rates(train: Dataset) -> np.ndarray:
    """The share of users who have each item, with half a user added on either side."""
    return (train.item_counts + 0.5) / (len(train.users) + 1)


def incidence(members: np.ndarray, items: int, values: ArrayLike = 1) -> sparse.csr_array:
    """Rows of items, padded with -1, as a sparse matrix that holds each place's value."""
    rows, places = np.nonzero(members >= 0)
    entries = np.broadcast_to(values, members.shape)[rows, places], (rows, members[rows, places])
    return sparse.csr_array(entries, shape=(len(members), items))


def chi_square(train: Dataset, name: str, seed: int) -> np.ndarray:
    """Pearson's statistic for each pair of items; 0 for an item with itself or with a constant.

    Equal values in a row are set apart by a seeded lot, in digits past single precision.
    """
    users, items = train.shape
    require_memory(name, 8 * items**2)
    counts, raters = train.item_counts.astype(float), train.binary.T.tocsr()
    variances = np.maximum(counts * (users - counts), 1)
    lot = 1 + np.random.default_rng(seed).random(items) / 2**25
    statistic = np.empty((items, items))

    def fill(start: int, stop: int) -> None:
        both = (raters[start:stop] @ train.binary).toarray()
        excess = users * both - np.outer(counts[start:stop], counts)
        exact = users * excess**2 / np.outer(variances[start:stop], variances)
        statistic[start:stop] = exact.astype(np.float32) * lot

    map_blocks(fill, items, rows_per_block(items))
    np.fill_diagonal(statistic, 0)
    return statistic


def strongest(statistic: np.ndarray, k: int, among: sparse.csr_array | None = None) -> np.ndarray:
    """The columns of each row's `k` largest positive values, largest first, and then -1."""
    k = min(k, len(statistic))

    def choose(start: int, stop: int) -> np.ndarray:
        block = statistic[start:stop] * (
            -1 if among is None else -among[start:stop].sign().toarray()
        )
        best = np.argpartition(block, k - 1)[:, :k]
        best = np.take_along_axis(best, np.argsort(np.take_along_axis(block, best, 1)), 1)
        return np.where(np.take_along_axis(block, best, 1) < 0, best, -1)

    return np.vstack(map_blocks(choose, len(statistic), rows_per_block(len(statistic))))
