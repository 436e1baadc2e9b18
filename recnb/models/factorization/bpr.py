"""Bayesian personalised ranking (Rendle, Freudenthaler, Gantner and Schmidt-Thieme 2009)."""

from dataclasses import dataclass

import numpy as np

from recnb.compiled.vectors import Rows
from recnb.data.dataset import Dataset
from recnb.machine import kernel
from recnb.models.base import Count, Natural, NonNegative, Positive, Ranker
from recnb.models.factorization.sampling import AHEAD, Block, Sampler, mark_own, require_room

DEVIATION = 0.01  # of the starting values


@dataclass
class BPR(Ranker):
    """Scores x_ui = U_u . V_i + b_i that put a user's items above the others.

    Stochastic gradient descent minimises, over triples of a user u, an item i that u has and an
    item j that u lacks,

        -ln sigmoid(x_ui - x_uj) + lambda/2 (|U_u|^2 + |V_i|^2 + |V_j|^2 + b_i^2 + b_j^2).

    The paper draws every triple afresh. Here, as in OCCF, a round visits the users in a random
    order and takes one step for each positive, on the mean of the triples that it forms with the
    items drawn for it. A user with no ratings gets the items in the order of their biases.

    Settings:
        factors: The length of each user's and item's vector.
        regularization: Lambda, applied at every triple.
        negatives: The items drawn for each positive. Any that the user has is dropped.
        learning_rate: The size of a gradient step.
        iterations: The number of rounds.
        seed: Of the starting values and the samples.
    """

    factors: Count = 32
    regularization: NonNegative = 0.01
    negatives: Count = 5
    learning_rate: Positive = 0.1
    iterations: Count = 30
    seed: Natural = 0

    grid = {
        "regularization": [0.001, 0.003, 0.01, 0.03, 0.1],
        "learning_rate": [0.01, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8],
        "iterations": [15, 30, 60, 120, 240],
        "factors": [16, 32, 64, 128],
    }

    def learn(self, train: Dataset) -> None:
        require_room("BPR", train, self.factors, self.negatives)
        random = np.random.default_rng(self.seed)
        U, V = (Rows.normal(random, count, self.factors, DEVIATION) for count in train.shape)
        U.values[train.user_counts == 0] = 0
        biases = np.zeros(len(V), np.float32)
        sampler = Sampler(train, self.negatives, random)
        rate = np.float32(self.learning_rate / self.negatives)
        decay = rate * np.float32(self.regularization)
        for _ in range(self.iterations):
            for block in sampler.draw_round():
                self.require_finite(_descend(U, V, biases, block, rate, decay))
        # The biases are one more factor, in which every user has 1.
        self.user_factors = np.column_stack([U.values, np.ones(len(U), np.float32)])
        self.item_factors = np.column_stack([V.values, biases])


@kernel(inline="always")
def _sigmoid(x: np.float32) -> np.float32:
    """1 / (1 + e^-x), within 0.0001. A call to `exp` would take longer than the rest of a step."""
    one, y = np.float32(1), min(max(x, np.float32(-20)), np.float32(20)) * np.float32(-1 / 32)
    power = one + y + y * y * (np.float32(1 / 2) + np.float32(1 / 6) * y)  # e^y, by its series
    for _ in range(5):
        power *= power
    return one / (one + power)


@kernel(_nrt=False)
def _descend(
    U: Rows, V: Rows, b: np.ndarray, block: Block, rate: np.float32, decay: np.float32
) -> float:
    """Take every step of a block. Gives the sum of its users' |u|^2, which shows a divergence."""
    squares, items = 0.0, block.items
    for turn, user in enumerate(block.users):
        U.prefetch(block.users[min(turn + 2, len(block.users) - 1)])
        mark_own(block, turn, True)
        u = U[user]
        for first in range(block.starts[turn], block.starts[turn + 1], block.group):
            V.prefetch(items[np.uint64(first + AHEAD)])
            i = items[np.uint64(first)]
            v_i = V[i]
            x_i = u @ v_i + b[i]
            moved, errors, shrink = u, np.float32(0), np.float32(0)
            for place in range(first + 1, first + block.group):
                V.prefetch(items[np.uint64(place + AHEAD)])
                j = items[np.uint64(place)]
                if not block.is_own[j]:
                    v_j = V[j]
                    error = rate * _sigmoid(u @ v_j + b[j] - x_i)
                    V[j] = v_j - error * u - decay * v_j
                    b[j] -= error + decay * b[j]
                    moved += error * (v_i - v_j)
                    errors += error
                    shrink += decay
            V[i] = v_i + errors * u - shrink * v_i
            b[i] += errors - shrink * b[i]
            u = moved - shrink * u
        U[user] = u
        mark_own(block, turn, False)
        squares += u @ u
    return squares
