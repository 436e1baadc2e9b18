"""One-class matrix factorisation by stochastic gradient descent, with and without trust links.

Li and Li's equations (2) and (7), as read from their prose: our copy has lost the formulas.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from recnb.compiled.vectors import padded
from recnb.data.dataset import Dataset
from recnb.errors import CannotRun, TooLarge
from recnb.features.similarity import centred
from recnb.machine import kernel, require_memory
from recnb.models.base import Count, Natural, NonNegative, Positive, Ranker, Share
from recnb.models.factorization import sgd

USER_DEVIATION, ITEM_DEVIATION = 0.05, 0.01  # of the starting values
MOST_FACTORS = 2048  # a row is compiled as straight-line code
BLOCK_SAMPLES = 2**16  # drawn at once: few enough to stay in the processor's cache


@dataclass
class OCCF(Ranker):
    """Weighted low-rank approximation of the 0/1 matrix R (Pan et al. 2008; equation 2).

    Each of the `iterations` rounds visits the users in a random order. For each positive it draws
    H = `negatives` items uniformly, drops any that the user has, and takes one gradient step on

        1/2 sum over those samples of  w (R_ij - U_i . V_j)^2 + lambda (|U_i|^2 + |V_j|^2),

    where w is 1 for the positive and `theta` for the rest. A user with n_i of the N items draws
    each missing cell c_ij = H n_i / N times a round, so with c_ij = 1 on positives this minimises

        1/2 sum_ij c_ij [w_ij (R_ij - U_i . V_j)^2 + lambda (|U_i|^2 + |V_j|^2)],

    which weighs missing cells far less than equation 2 does. `theta=1` is the paper's PMF.

    The users' vectors start around a common mean of length `start_offset`, equal in every entry,
    and the items' around 0. A user with no ratings keeps their starting vector; with `fallback`
    they get the items in order of popularity instead.
    """

    factors: Count = 10
    theta: Share = 0.15
    regularization: NonNegative = 0.015625
    negatives: Count = 5
    learning_rate: Positive = 0.05
    iterations: Count = 30
    start_offset: NonNegative = 0.11
    fallback: bool = False
    seed: Natural = 0

    grid = {
        "learning_rate": [0.01, 0.025, 0.05, 0.15, 0.3, 0.6],
        "negatives": [1, 2, 5, 10, 20, 40, 80, 160],
        "start_offset": [0.0, 0.11, 0.3, 0.6, 1.2, 2.4, 4.8],
    }

    def learn(self, train: Dataset) -> None:
        name, group = type(self).__name__, 1 + self.negatives
        counts, active = train.user_counts, np.flatnonzero(train.user_counts)
        size = BLOCK_SAMPLES + int(counts.max()) * group + sgd.AHEAD
        require_memory(name, 12.0 * sum(train.shape) * self.factors + 4.0 * size)
        if self.factors > MOST_FACTORS:
            raise TooLarge(f"{name} takes at most {MOST_FACTORS} factors, not {self.factors}")
        social_step = self._social_step(train)
        random = np.random.default_rng(self.seed)
        of_users, of_items = (random.standard_normal((n, self.factors), "f4") for n in train.shape)
        U, width = padded(self.start_offset / self.factors**0.5 + USER_DEVIATION * of_users)
        V, _ = padded(ITEM_DEVIATION * of_items)
        owned = train.matrix.indptr.astype(np.int64), train.matrix.indices.astype(np.int32)
        is_own, samples = np.zeros(len(V), dtype=bool), np.zeros(size, dtype=np.int32)
        settings = np.array([self.learning_rate, self.theta, self.regularization], np.float32)
        for _ in range(self.iterations):
            order = random.permutation(active)
            blocks = np.cumsum(counts[order] * group) // BLOCK_SAMPLES
            for users in np.split(order, np.flatnonzero(np.diff(blocks)) + 1):
                state = random.integers(2**64, dtype=np.uint64)
                sgd.draw(users, *owned, is_own, self.negatives, state, samples)
                drawn = users, counts[users], samples, self.negatives
                if not sgd.descend(U, V, *drawn, settings, width):
                    self.require_finite(np.nan)
            social_step(U, width)
        self.user_factors, self.item_factors = (x[:, : self.factors].copy() for x in (U, V))
        if self.fallback:  # one more factor, and the only one of the users with no ratings
            self.user_factors[counts == 0] = 0
            self.user_factors = np.c_[self.user_factors, counts == 0]
            self.item_factors = np.c_[
                self.item_factors, (train.item_counts / len(train)).astype("f4")
            ]

    def _social_step(self, train: Dataset) -> Callable[[np.ndarray, tuple], None]:
        return lambda U, width: None


Similarity = Literal["nss", "vss", "pcc", "one"]


@dataclass
class SOCCF(OCCF):
    """OCCF that draws each user towards those they trust (equation 7). It adds to the loss

        beta/2 sum over links (i, f) of  Sim(i, f) |U_i - U_f|^2.

    After each round, every link takes one step, in a random order, with Sim held fixed. With
    s = learning_rate beta Sim, each end moves the share s / (1 + 2 s) of the way to the other:
    the gradient step when s is small, and stable however large beta or a user's degree is.

    `similarity` is "nss", (1 + cosine) / 2 of the two current vectors, or one of those that
    `link_similarities` describes. A user with no ratings is moved by their links alone.
    """

    beta: NonNegative = 0.01
    similarity: Similarity = "nss"

    grid = {**OCCF.grid, "beta": [0.0, 0.001, 0.01, 0.1, 1.0, 10.0]}

    def _social_step(self, train: Dataset) -> Callable[[np.ndarray, tuple], None]:
        trust = train.require("trust", type(self).__name__).tocoo()
        # Past a million, a step already takes both ends to their midpoint.
        strength = min(self.learning_rate * self.beta, 1e6)
        strengths = strength * link_similarities(train, self.similarity)
        # A stream of its own, so that the samples are OCCF's whatever beta is.
        order = np.random.default_rng([self.seed, 1]).permutation(np.flatnonzero(strengths))
        links = np.column_stack([trust.row, trust.col]).astype(np.int32)[order]
        strengths = strengths[order].astype(np.float32)
        return lambda U, width: sgd.attract(U, links, strengths, self.similarity == "nss", width)


def link_similarities(train: Dataset, similarity: Similarity) -> np.ndarray:
    """The part of Sim that training does not change, for each stored entry of `train.trust`.

    "vss" is the cosine of two users' ratings of their common items (of their whole rows, on
    one-class data), and no less than 0. "pcc" is that cosine after taking off each user's mean,
    mapped to [0, 1]. Both are 0 where undefined. The others give 1.
    """
    trust = train.require("trust", "A similarity of friends").tocoo()
    if similarity in ("nss", "one"):
        return np.ones(trust.nnz)
    if similarity == "pcc" and train.one_class:
        raise CannotRun("Pearson's correlation needs rating values, and this data has none")
    ratings = centred(train.matrix) if similarity == "pcc" else train.matrix
    layout = ratings.indptr, ratings.indices, ratings.data, len(train.items)
    product, left, right = _common_sums(trust.row, trust.col, *layout)
    if train.one_class:
        left, right = train.user_counts[trust.row], train.user_counts[trust.col]
    is_defined = left * right > 0
    cosine = product / np.sqrt(np.where(is_defined, left * right, 1))
    return is_defined * np.clip((1 + cosine) / 2 if similarity == "pcc" else cosine, 0, 1)


@kernel()
def _common_sums(
    sources: np.ndarray,
    targets: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    items: int,
) -> np.ndarray:
    """For each link, the sums of x y, x^2 and y^2 over the items that both ends rated."""
    sums = np.zeros((3, len(sources)))
    rater, rating = np.full(items, -1), np.zeros(items)
    for link in range(len(sources)):
        user, friend = sources[link], targets[link]
        if link == 0 or user != sources[link - 1]:
            for k in range(indptr[user], indptr[user + 1]):
                rater[indices[k]], rating[indices[k]] = user, values[k]
        for k in range(indptr[friend], indptr[friend + 1]):
            if rater[indices[k]] == user:
                x, y = rating[indices[k]], values[k]
                sums[0, link] += x * y
                sums[1, link] += x * x
                sums[2, link] += y * y
    return sums
