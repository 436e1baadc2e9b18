"""One-class matrix factorisation by stochastic gradient descent.

Li and Li's equation (2), as read from their prose: our copy has lost the formulas.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from recnb.compiled.vectors import Rows
from recnb.data.dataset import Dataset
from recnb.machine import kernel
from recnb.models.base import Count, Natural, NonNegative, Positive, Ranker, Share
from recnb.models.factorization.sampling import AHEAD, Block, Sampler, mark_own, require_room

USER_DEVIATION, ITEM_DEVIATION = 0.05, 0.01  # of the starting values


class Rates(NamedTuple):
    """The learning rate times a positive's weight, times a negative's, and times lambda."""

    positive: np.float32
    negative: np.float32
    decay: np.float32


@dataclass
class OCCF(Ranker):
    """Weighted low-rank approximation of the 0/1 matrix R (Pan et al. 2008; equation 2).

    Each round visits the users in a random order. For each positive it draws H items uniformly,
    drops any that the user has, and takes one gradient step on

        1/2 sum over those samples of  w (R_ij - U_i . V_j)^2 + lambda (|U_i|^2 + |V_j|^2),

    where w is 1 for the positive and theta for the rest. A user with n_i of the N items draws
    each missing cell c_ij = H n_i / N times a round, so with c_ij = 1 on positives this minimises

        1/2 sum_ij c_ij [w_ij (R_ij - U_i . V_j)^2 + lambda (|U_i|^2 + |V_j|^2)],

    which weighs missing cells far less than equation 2 does. A user with no ratings keeps their
    starting vector, and an item with none is only ever a negative.

    Settings:
        factors: The length of each user's and item's vector.
        theta: The weight of a missing cell. 1 gives the paper's PMF.
        regularization: Lambda, applied at every sample.
        negatives: H, the items drawn for each positive.
        learning_rate: The size of a gradient step.
        iterations: The number of rounds.
        start_offset: The length of the mean around which the users' vectors start, equal in every
            entry. The items' vectors start around 0.
        fallback: Whether a user with no ratings gets the items in order of popularity.
        seed: Of the starting values and the samples.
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
        "learning_rate": [0.01, 0.025, 0.05, 0.1, 0.15, 0.3, 0.6],
        "negatives": [1, 2, 5, 10, 20, 40],
        "start_offset": [0.0, 0.11, 0.3, 0.6, 1.2, 2.4, 4.8],
        "regularization": [0.001, 0.004, 0.008, 0.015625, 0.03, 0.06, 0.12],
        "factors": [2, 5, 10, 20, 40, 80],
    }

    def learn(self, train: Dataset) -> None:
        require_room(type(self).__name__, train, self.factors, self.negatives)
        random = np.random.default_rng(self.seed)
        U = Rows.normal(random, len(train.users), self.factors, USER_DEVIATION)
        V = Rows.normal(random, len(train.items), self.factors, ITEM_DEVIATION)
        U.values[:] += self.start_offset / self.factors**0.5
        sampler = Sampler(train, self.negatives, random)
        rates = self.learning_rate * np.array([1, self.theta, self.regularization])
        rounds = (sampler.draw_round() for _ in range(self.iterations))
        self._descend(train, U, V, rounds, Rates(*rates.astype(np.float32)))
        self.user_factors, self.item_factors = map(np.ascontiguousarray, (U.values, V.values))
        if self.fallback:  # one more factor, and the only one of the users with no ratings
            is_new, popularity = train.user_counts == 0, train.item_counts / len(train)
            self.user_factors[is_new] = 0
            self.user_factors = np.column_stack([self.user_factors, is_new])
            self.item_factors = np.column_stack([self.item_factors, popularity.astype(np.float32)])

    def _descend(
        self, train: Dataset, U: Rows, V: Rows, rounds: Iterator[Iterator[Block]], rates: Rates
    ) -> None:
        for blocks in rounds:
            for block in blocks:
                self.require_finite(descend(U, V, block, rates))


@kernel(inline="always")
def step(u: Any, V: Rows, block: Block, first: int, rates: Rates) -> Any:
    """One gradient step on the positive at `first` and its negatives. Moves V; gives the new u.

    The samples share one u, so the processor can work on them all at once.
    """
    moved, shrink = u, np.float32(0)
    target, rate = np.float32(1), rates.positive
    for place in range(first, first + block.group):
        V.prefetch(block.items[np.uint64(place + AHEAD)])
        item = block.items[np.uint64(place)]
        if place == first or not block.is_own[item]:
            v = V[item]
            error = rate * (target - u @ v)
            V[item] = v + error * u - rates.decay * v
            moved += error * v
            shrink += rates.decay
        target, rate = np.float32(0), rates.negative
    return moved - shrink * u


@kernel(_nrt=False)  # counts no references to arrays, which would slow a short step by a third
def descend(U: Rows, V: Rows, block: Block, rates: Rates) -> float:
    """Take every step of a block. Gives the sum of its users' |u|^2, which shows a divergence."""
    squares = 0.0
    for turn, user in enumerate(block.users):
        U.prefetch(block.users[min(turn + 2, len(block.users) - 1)])
        mark_own(block, turn, True)
        u = U[user]
        for first in range(block.starts[turn], block.starts[turn + 1], block.group):
            u = step(u, V, block, first, rates)
        U[user] = u
        mark_own(block, turn, False)
        squares += u @ u
    return squares
