"""Algorithm 1's blocks and walk, joined with stronger signals by weights that the data chooses."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from recnb.compiled.sparse_products import add_sparse_product
from recnb.data.dataset import Dataset
from recnb.features.item_matrices import block_factors, blocks_named
from recnb.features.similarity import row_scaled, unit_rows
from recnb.machine import rows_per_block
from recnb.models.base import Natural, Ranker
from recnb.models.baselines.ease import Regression
from recnb.models.extensions.scoring_network import ScoringNetwork
from recnb.models.factorization.wals import factorise
from recnb.models.graph.hierarchical_rank import HierarchicalRank
from recnb.models.graph.transition import Factors
from recnb.models.graph.walk import repays_storing

_LARGEST_SQUARE = 15_000  # a signal that would store a larger square matrix is left out
# Each as factors, regularization and confidence.
_FACTORISATIONS = ((8, 3.0, 20.0), (32, 60.0, 12.0), (64, 25.0, 3.0))
_PENALTY = 1.5  # of the regression
_PERIODS, _WINDOW = 16, 8
_HIDDEN_SHARE, _MOST_USERS, _MOST_EXAMPLES, _CANDIDATES = 0.2, 5_000, 40_000, 32


@dataclass
class HierarchicalRankPlus(Ranker):
    """Scores a (user, item) pair by a small network over these signals:

    - the counts: the user's ratings, the item's, and those of the item's raters;
    - for each decomposition, the mass that one step of D gives the item;
    - the signals under the four switches below.

    The network takes the place of alpha and beta. It learns to pick training ratings that were
    hidden from the signals out of random items, by softmax loss; the signals are then refitted on
    all the training ratings. A signal that would need a dense square matrix of more than 15,000
    rows is left out. A user with no ratings gets the items in the order of their popularity.

    Settings:
        decompositions: The names of those to use. None is all that the data has.
        walk: The mass that one step of C gives the item.
        regression: EASE on the degree-scaled 0/1 matrix, with each block as one more user.
        factorisation: Three WALS, from coarse to fine, of that matrix unscaled.
        seed: Draws the hidden ratings, the random items and the starting values.
        dates: Where the training ratings have dates, two more steps from the user: to the items
            that were rated in the same periods, and to those that others rated just before or
            after the user's items.
    """

    decompositions: list[str] | None = None
    walk: bool = True
    regression: bool = True
    factorisation: bool = True
    seed: Natural = 0
    dates: bool = True

    def learn(self, train: Dataset) -> None:
        random = np.random.default_rng(self.seed)
        train = replace(train, values=train.values - min(0, train.scale[0]))  # as the walk needs
        # What is too large is decided once, so that both fits of the signals give the same ones.
        can_walk = len(train.items) <= _LARGEST_SQUARE or not repays_storing(train)
        rows = int(np.sum(train.user_counts > 1)) + sum(A.shape[1] for A in self._blocks(train))
        can_regress = min(rows, len(train.items)) <= _LARGEST_SQUARE
        chosen = replace(
            self, walk=self.walk and can_walk, regression=self.regression and can_regress
        )
        self._network = ScoringNetwork(*_examples(chosen, train, random), random)
        self._signals = _Signals(chosen, train)

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        # The network may have met no user without ratings, so it is not asked about them.
        scores = np.tile(self._signals.popularity.astype(np.float32), (len(rows), 1))
        places = np.flatnonzero(self.fitted_on.user_counts[rows])
        size = rows_per_block(scores.shape[1])
        for start in range(0, len(places), size):
            block = places[start : start + size]
            table = self._signals(rows[block])
            for k, place in enumerate(block):
                scores[place] = self._network(table[:, k])
        return scores

    def _blocks(self, train: Dataset) -> list[sparse.csr_array]:
        names = train.decompositions if self.decompositions is None else self.decompositions
        return [blocks_named(train, name) for name in names]


def _examples(
    model: HierarchicalRankPlus, train: Dataset, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What `ScoringNetwork` learns from. An example is a hidden rating and some random items."""
    users, width = train.shape
    hidden = random.permutation(len(train))[: int(_HIDDEN_SHARE * len(train))]
    hidden = hidden[random.permutation(users)[train.rows[hidden]] < _MOST_USERS][:_MOST_EXAMPLES]
    is_hidden = np.zeros(len(train), dtype=bool)
    is_hidden[hidden] = True
    seen, held = train.split(is_hidden)

    candidates = random.integers(width, size=(len(held), _CANDIDATES))
    candidates[:, 0] = held.columns

    signals, size = _Signals(model, seen), rows_per_block(width)
    values = np.empty((len(signals(train.rows[:1])), *candidates.shape), np.float32)
    counted = np.empty(candidates.shape, dtype=bool)
    rows, places = np.unique(held.rows, return_inverse=True)
    for start in range(0, len(rows), size):
        block, here = rows[start : start + size], places // size == start // size
        cells = places[here, None] - start, candidates[here]
        values[:, here] = signals(block)[:, *cells]
        counted[here] = train.binary[block].toarray()[cells] == 0
    counted[:, 0] = True
    # Halfway between macro-DOA, which weighs users alike, and micro-DOA, which weighs ratings.
    return values, counted, held.user_counts[held.rows] ** -0.5


class _Signals:
    """The network's inputs, fitted on one set of ratings."""

    def __init__(self, model: HierarchicalRankPlus, train: Dataset) -> None:
        blocks, w = model._blocks(train), row_scaled(train.binary)
        self.activity, self.popularity = np.log1p(train.user_counts), np.log1p(train.item_counts)
        above_usual = self.activity - self.activity[train.rows].mean()
        self.raters_activity = train.binary.T @ above_usual / (train.item_counts + 2)

        self.steps = [(w @ X, Y) for X, Y in map(block_factors, blocks)]
        if model.dates and train.times is not None:
            self.steps += [_through_periods(train), (w, _rated_in_turn(train, model.seed))]
        self.walk = HierarchicalRank(alpha=1, beta=0).fit(train) if model.walk else None

        stacked = sparse.vstack([train.binary, *(A.T for A in blocks)], format="csr")
        self.regression, self.factors = None, []
        self.lengths = np.sqrt(train.user_counts, dtype=np.float32)
        if model.regression:
            damped = unit_rows(stacked) @ sparse.diags_array(stacked.sum(axis=0).clip(1) ** -0.25)
            self.regression = Regression(damped, _PENALTY, "HierarchicalRankPlus")
        if model.factorisation:
            self.factors = [
                factorise(confidence * stacked, factors, regularization, 10, model.seed)
                for factors, regularization, confidence in _FACTORISATIONS
            ]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Signals by these users by items."""
        width = len(self.popularity)
        masses = [np.zeros((len(rows), width)) for _ in self.steps]
        for mass, (first, second) in zip(masses, self.steps, strict=True):
            add_sparse_product(first[rows], second, mass)
        if self.walk is not None:
            masses.append(self.walk.score_rows(rows))
        layers = [self.activity[rows, None], self.popularity, self.raters_activity]
        layers += [np.log(0.01 + width * mass, dtype=np.float32) for mass in masses]
        if self.regression is not None:
            layers.append(self.regression.predict(rows) * self.lengths[rows, None])
        layers += [U[rows] @ V.T for U, V in self.factors]
        return np.stack(np.broadcast_arrays(*layers), dtype=np.float32)


def _through_periods(train: Dataset) -> Factors:
    """From a user to the periods of their ratings, and from a period to the items rated in it."""
    times = train.require("times", "HierarchicalRankPlus")
    periods = np.searchsorted(np.sort(times), times) * _PERIODS // len(train)  # equally busy
    ones = np.ones(len(train))
    by_user = sparse.csr_array((ones, (train.rows, periods)), (len(train.users), _PERIODS))
    by_period = sparse.csr_array((ones, (periods, train.columns)), (_PERIODS, len(train.items)))
    return row_scaled(by_user), row_scaled(by_period)


def _rated_in_turn(train: Dataset, seed: int) -> sparse.csr_array:
    """From an item to those that its raters rated within `_WINDOW` places of it."""
    times = train.require("times", "HierarchicalRankPlus")
    lots = np.random.default_rng(seed).random(len(train))  # order equal dates; the file must not
    order = np.lexsort((lots, times, train.rows))
    users, items, width = train.rows[order], train.columns[order], len(train.items)
    links = sparse.csr_array((width, width))
    for gap in range(1, _WINDOW + 1):
        same_user = users[:-gap] == users[gap:]
        pairs = items[:-gap][same_user], items[gap:][same_user]
        links += sparse.csr_array((np.ones(same_user.sum()), pairs), links.shape)
    return row_scaled(links + links.T)
