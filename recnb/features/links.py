"""The links between users that SOCCF follows, and the similarities of their two ends."""

import numpy as np
from scipy import sparse

from recnb.data.dataset import Dataset
from recnb.errors import CannotRun, InputError
from recnb.features.similarity import centred
from recnb.machine import kernel


def trust_links(train: Dataset) -> sparse.csr_array:
    """The trust file of `train`, as users by users: 1 where the row's user trusts the column's."""
    return train.require("trust", "SOCCF").copy()


def vss(train: Dataset, users: np.ndarray, friends: np.ndarray) -> np.ndarray:
    """The cosine of two users' ratings of their common items, and no less than 0.

    On one-class data it is the cosine of their whole rows.

    Args:
        train: The ratings.
        users: A row of `train.matrix` for each link.
        friends: The row at each link's other end.

    Returns:
        A number from 0 to 1 for each link; 0 where the cosine is undefined.
    """
    products, left, right = _common_sums(train.matrix, users, friends)
    if train.one_class:
        left, right = train.user_counts[users], train.user_counts[friends]
    return np.clip(_cosines(products, left, right, undefined=0), 0, 1)


def pcc(train: Dataset, users: np.ndarray, friends: np.ndarray) -> np.ndarray:
    """Pearson's correlation of two users on their common items, as (1 + correlation) / 2.

    Each user's mean is that of all their ratings.

    Args:
        train: The ratings. They must have values.
        users: A row of `train.matrix` for each link.
        friends: The row at each link's other end.

    Returns:
        A number from 0 to 1 for each link; 0 where the correlation is undefined.
    """
    if train.one_class:
        raise CannotRun("Pearson's correlation needs rating values, and this data has none")
    sums = _common_sums(centred(train.matrix), users, friends)
    return np.clip((1 + _cosines(*sums, undefined=-1)) / 2, 0, 1)


def _cosines(
    products: np.ndarray, left: np.ndarray, right: np.ndarray, undefined: float
) -> np.ndarray:
    lengths = np.sqrt(left * right)
    return np.divide(
        products, lengths, out=np.full(len(products), float(undefined)), where=lengths > 0
    )


def _common_sums(
    ratings: sparse.csr_array, users: np.ndarray, friends: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each link, the sums of x y, x^2 and y^2 over the items that both ends rated."""
    if len(users) != len(friends):
        raise InputError(f"Links are pairs: got {len(users)} users and {len(friends)} friends")
    rows = np.arange(ratings.shape[0])  # indexed here, since the compiled loop checks no position
    layout = ratings.indptr, ratings.indices, ratings.data, ratings.shape[1]
    return _sum_links(rows[users], rows[friends], *layout)


@kernel()
def _sum_links(
    users: np.ndarray,
    friends: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    items: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    products, left, right = np.zeros(len(users)), np.zeros(len(users)), np.zeros(len(users))
    rater, rating = np.full(items, -1), np.zeros(items)
    for link in range(len(users)):
        user, friend = users[link], friends[link]
        if link == 0 or user != users[link - 1]:
            for k in range(indptr[user], indptr[user + 1]):
                rater[indices[k]], rating[indices[k]] = user, values[k]
        for k in range(indptr[friend], indptr[friend + 1]):
            if rater[indices[k]] == user:
                x, y = rating[indices[k]], values[k]
                products[link] += x * y
                left[link] += x * x
                right[link] += y * y
    return products, left, right
