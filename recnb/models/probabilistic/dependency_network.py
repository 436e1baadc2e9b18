"""Conditional probability tables, and the dependency network, which has one for each item."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import sparse

from recnb.data.dataset import Dataset
from recnb.machine import map_blocks, require_memory, rows_per_block
from recnb.models.base import Natural, Positive, Ranker
from recnb.models.probabilistic.dependence import (
    DECIMALS,
    base_rates,
    chi_square,
    incidence,
    strongest,
)


class Tables:
    """P(child | parents) for each family: a row of a child and then its parents, padded with -1.

    One member owns the family, and its log-odds gain the log of that probability with the owner
    present over that with it absent. `smoothing` imagined users draw each entry towards the child's
    base rate. Only the states that occur are stored, under the key (family, members' bits).
    """

    def __init__(
        self, train: Dataset, families: np.ndarray, owners: np.ndarray, smoothing: float
    ) -> None:
        self.families, self.owners, self.width = families, owners, families.shape[1]
        users, items = train.shape
        self.coder = incidence(families, items, 1 << np.arange(self.width))
        self.shares = incidence(owners[:, None], items)
        raters = train.binary.T.tocsr().astype(np.int64)
        blank = np.arange(len(families)) << self.width

        def count(start: int, stop: int) -> np.ndarray:
            states = self.coder[start:stop] @ raters
            some, empty = np.diff(states.indptr), blank[start:stop]
            seen = np.unique(np.repeat(empty, some) + states.data, return_counts=True)
            return np.hstack([seen, (empty, users - some)])

        found = np.hstack(map_blocks(count, len(families), rows_per_block(users)))
        self.keys, counts = found[:, np.argsort(found[0])]
        family = self.keys >> self.width
        rates = base_rates(train)[families[family, 0]]

        def users_in(keys: np.ndarray) -> np.ndarray:
            places = np.searchsorted(self.keys, keys).clip(max=len(counts) - 1)
            return counts[places] * (self.keys[places] == keys)

        def log_chance(keys: np.ndarray) -> np.ndarray:
            hits, prior = users_in(keys), np.where(keys & 1, rates, 1 - rates)
            return np.log((hits + smoothing * prior) / (hits + users_in(keys ^ 1) + smoothing))

        owner = 1 << np.argmax(families == owners[:, None], axis=1)[family]
        gains = log_chance(self.keys | owner) - log_chance(self.keys & ~owner)
        blank_gains = gains[np.searchsorted(self.keys, blank)]
        self.biases, self.gains = blank_gains @ self.shares, gains - blank_gains[family]

    def log_odds(self, chosen: sparse.csr_array) -> np.ndarray:
        """For these rows of the training data's 0/1 matrix, and every item."""
        states = self.coder @ chosen.T.astype(np.int64)
        blank = np.repeat(np.arange(len(self.families)) << self.width, np.diff(states.indptr))
        states.data = self.gains[np.searchsorted(self.keys, blank + states.data)]
        return ((states.T @ self.shares).toarray(order="C") + self.biases).round(DECIMALS)


@dataclass
class DependencyNetwork(Ranker):
    """P(item | its `neighbours` most dependent items by chi-square), as one smoothed table.

    The score is the log-odds. A user without ratings is one who lacks every item.

    Settings:
        neighbours: How many items each table is conditioned on; at most 40.
        smoothing: The number of imagined users who draw each entry towards the item's base rate.
        seed: Draws the lots between equally dependent items.
    """

    neighbours: Annotated[int, Field(ge=1, le=40)] = 24  # a state must fit in an integer
    smoothing: Positive = 10.0
    seed: Natural = 0

    grid = {
        "neighbours": [2, 4, 8, 16, 24, 40],
        "smoothing": [0.1, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0],
    }

    def learn(self, train: Dataset) -> None:
        name, items = type(self).__name__, np.arange(len(train.items))
        parents = strongest(chi_square(train, name, self.seed), self.neighbours)
        families = np.column_stack([items, parents])
        states = incidence(families, len(items)) @ train.item_counts  # at most
        require_memory(name, 120 * states.clip(max=min(train.shape[0], 2 << self.neighbours)).sum())
        self.tables = Tables(train, families, items, self.smoothing)

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.tables.log_odds(self.fitted_on.binary[rows])
