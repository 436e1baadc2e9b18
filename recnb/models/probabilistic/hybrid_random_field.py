"""The hybrid random field of Freno, Trentin and Gori (2009), learned by merging Markov blankets."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from recnb.data.dataset import Dataset
from recnb.machine import map_blocks, rows_per_block
from recnb.models.base import Natural, Positive, Ranker
from recnb.models.probabilistic.bayesian_network import NOISE, learn_networks
from recnb.models.probabilistic.dependence import chi_square, incidence, strongest
from recnb.models.probabilistic.dependency_network import Tables

Width = Annotated[int, Field(ge=1, le=62)]


def _likelihoods(train: Dataset, tables: Tables) -> np.ndarray:
    """Each item's conditional log-likelihood."""

    def part(start: int, stop: int) -> np.ndarray:
        chosen = train.binary[start:stop]
        odds = tables.log_odds(chosen)
        return chosen.multiply(odds).sum(axis=0) - np.logaddexp(0, odds).sum(axis=0)

    return np.sum(map_blocks(part, len(train.users), rows_per_block(len(train.items))), axis=0)


@dataclass
class HybridRandomField(Ranker):
    """P(item | its Markov blanket), in a small Bayesian network that each item has to itself.

    The first network is on the item and its `neighbours` most dependent items by chi-square. Each
    of at most `rounds` rounds merges the item's blanket with those of these neighbours, keeps the
    `cap` most dependent items, and learns a network on them. That replaces the old one if the
    item's conditional likelihood rises. All items move at once, so their order does not matter.

    Settings:
        neighbours: The number of other items in the first network; at most 62.
        cap: The largest number of other items in a merged one; at most 62.
        rounds: The largest number of rounds of merging.
        smoothing: The number of imagined users who draw each table's entries to the base rate.
        seed: Draws the lots between equally dependent items.
    """

    neighbours: Width = 8
    cap: Width = 12
    rounds: Natural = 10
    smoothing: Positive = 30.0
    seed: Natural = 0

    grid = {
        "neighbours": [2, 4, 8, 16, 32, 62],
        "cap": [3, 6, 12, 20, 32],
        "smoothing": [1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0],
    }

    def learn(self, train: Dataset) -> None:
        statistic = chi_square(train, type(self).__name__, self.seed)
        items = len(statistic)

        def with_item(others: np.ndarray) -> np.ndarray:
            return np.column_stack([np.arange(items), others])

        def propose(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            found = learn_networks(train, nodes)
            return *found, _likelihoods(train, Tables(train, *found, self.smoothing))

        first = with_item(strongest(statistic, self.neighbours))
        families, owners, likelihoods = propose(first)
        tried = np.full((items, 1), -1)
        for _ in range(self.rounds):
            blankets = incidence(owners[:, None], items).T @ incidence(families, items)
            merged = with_item(strongest(statistic, self.cap, incidence(first, items) @ blankets))
            is_new = (merged != tried).any(axis=1)
            if not is_new.any():
                break
            offered, offered_to, reached = propose(merged[is_new])
            rises = is_new & (reached > likelihoods + NOISE)
            families = np.vstack([families[~rises[owners]], offered[rises[offered_to]]])
            owners = np.append(owners[~rises[owners]], offered_to[rises[offered_to]])
            likelihoods[rises], tried = reached[rises], merged
        self.tables = Tables(train, families, owners, self.smoothing)

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.tables.log_odds(self.fitted_on.binary[rows])
