"""Algorithm 1's blocks and walk, joined with stronger signals by weights that the data chooses."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, special

from recnb.data.dataset import Dataset
from recnb.features.item_matrices import block_factors, blocks_named
from recnb.features.similarity import row_scaled, unit_rows
from recnb.machine import rows_per_block
from recnb.models.base import Natural, Ranker
from recnb.models.baselines.ease import Regression
from recnb.models.factorization.adam import Adam
from recnb.models.factorization.wals import factorise
from recnb.models.graph.hierarchical_rank import HierarchicalRank
from recnb.models.graph.walk import repays_storing

_LARGEST_SQUARE = 15_000  # a signal that would store a larger square matrix is left out
# Each as factors, regularization and confidence.
_FACTORISATIONS = ((8, 3.0, 20.0), (32, 60.0, 12.0), (64, 25.0, 3.0))
_PENALTY = 1.5
_HIDDEN_SHARE, _MOST_USERS, _MOST_LESSONS, _CANDIDATES = 0.2, 5_000, 40_000, 32
_UNITS, _BATCH, _MOST_STEPS, _PASSES, _RATE = 8, 256, 800, 20, 0.03


@dataclass
class HierarchicalRankPlus(Ranker):
    """Scores a (user, item) pair by a small network over these signals:

    - the counts: the user's ratings, the item's, and those of the item's raters;
    - for each decomposition, the mass that one step of D gives the item;
    - `walk`: the mass that one step of C gives it;
    - `regression`: EASE on the degree-scaled 0/1 matrix, with each block as one more user;
    - `factorisation`: three WALS, from coarse to fine, of that matrix unscaled.

    The network takes the place of alpha and beta. It learns to pick training ratings that were
    hidden from the signals out of random items, by softmax loss; the signals are then refitted on
    all the training ratings. `decompositions` names those to use: by default all that the data has.
    Past 15,000 items, a signal that would need a dense square matrix of that size is left out.
    A user with no ratings is ranked for by the item's counts.
    """

    decompositions: list[str] | None = None
    walk: bool = True
    regression: bool = True
    factorisation: bool = True
    seed: Natural = 0

    def learn(self, train: Dataset) -> None:
        random = np.random.default_rng(self.seed)
        train = replace(train, values=train.values - min(0, train.scale[0]))  # as the walk needs
        self._walks = self.walk and (train.shape[1] <= _LARGEST_SQUARE or not repays_storing(train))
        values, counted, weights = self._lessons(train, random)
        self._network = _Network(values, counted, weights, random)
        self._signals = _Signals(self, train, self._walks)

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        width = len(self.fitted_on.items)
        scores = np.empty((len(rows), width), np.float32)
        for start in range(0, len(rows), size := rows_per_block(width)):
            table = self._signals(rows[start : start + size])
            for place in range(table.shape[1]):
                scores[start + place] = self._network(table[:, place])
        return scores

    def _lessons(self, train: Dataset, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Signals by lessons by candidates, of which the first is a hidden rating and the rest
        are random; which candidates count; and each lesson's weight."""
        users, width = train.shape
        hidden = random.permutation(len(train))[: int(_HIDDEN_SHARE * len(train))]
        hidden = hidden[random.permutation(users)[train.rows[hidden]] < _MOST_USERS][:_MOST_LESSONS]
        is_hidden = np.zeros(len(train), dtype=bool)
        is_hidden[hidden] = True
        seen, held = train.split(is_hidden)
        signals = _Signals(self, seen, self._walks)
        candidates = random.integers(width, size=(len(held), _CANDIDATES))
        candidates[:, 0] = held.columns
        values = np.empty((len(signals(train.rows[:1])), *candidates.shape), np.float32)
        counted = np.empty(candidates.shape, dtype=bool)
        rows, places = np.unique(held.rows, return_inverse=True)
        for start in range(0, len(rows), size := rows_per_block(width)):
            block, here = rows[start : start + size], places // size == start // size
            cells = places[here, None] - start, candidates[here]
            values[:, here] = signals(block)[:, *cells]
            counted[here] = train.binary[block].toarray()[cells] == 0
        counted[:, 0] = True
        # Halfway between macro-DOA, which weighs users alike, and micro-DOA, which weighs ratings.
        return values, counted, held.user_counts[held.rows] ** -0.5


class _Signals:
    """The network's inputs, fitted on one set of ratings."""

    def __init__(self, model: HierarchicalRankPlus, train: Dataset, walks: bool) -> None:
        names = train.decompositions if model.decompositions is None else model.decompositions
        blocks = [blocks_named(train, name) for name in names]
        self.activity, self.popularity = np.log1p(train.user_counts), np.log1p(train.item_counts)
        above_usual = self.activity - self.activity[train.rows].mean()
        self.crowd = train.binary.T @ above_usual / (train.item_counts + 2)
        self.jumps = [(row_scaled(train.binary) @ X, Y) for X, Y in map(block_factors, blocks)]
        self.walk = HierarchicalRank(alpha=1, beta=0).fit(train) if walks else None
        stacked = sparse.vstack([train.binary, *(each.T for each in blocks)], format="csr")
        self.regression = None
        if model.regression and min(stacked.shape) <= _LARGEST_SQUARE:
            damped = unit_rows(stacked) @ sparse.diags_array(stacked.sum(axis=0).clip(1) ** -0.25)
            self.regression = Regression(damped, _PENALTY, "HierarchicalRankPlus")
        self.lengths = np.sqrt(train.user_counts, dtype=np.float32)
        self.factors = [
            factorise(confidence * stacked, factors, regularization, 10, model.seed)
            for factors, regularization, confidence in _FACTORISATIONS * model.factorisation
        ]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Signals by these users by items."""
        masses = [interests[rows].toarray() @ members for interests, members in self.jumps]
        if self.walk is not None:
            masses.append(self.walk.score_rows(rows))
        layers = [self.activity[rows, None], self.popularity, self.crowd]
        layers += [np.log(0.01 + len(self.crowd) * mass, dtype=np.float32) for mass in masses]
        if self.regression is not None:
            layers.append(self.regression.predict(rows) * self.lengths[rows, None])
        layers += [U[rows] @ V.T for U, V in self.factors]
        return np.stack(np.broadcast_arrays(*layers), dtype=np.float32)


class _Network:
    """A linear score plus one layer of smooth rectifiers, trained by Adam with a falling rate."""

    def __init__(
        self,
        values: np.ndarray,
        counted: np.ndarray,
        weights: np.ndarray,
        random: np.random.Generator,
    ) -> None:
        inputs, lessons, _ = values.shape
        shown = values[:, :, 0] if lessons else np.zeros((inputs, 1), np.float32)
        self.centre, spread = shown.mean(axis=1, keepdims=True), shown.std(axis=1, keepdims=True)
        self.spread = np.where(spread > 1e-4, spread, 1)
        self.flat = np.zeros(inputs + _UNITS * (inputs + 2), np.float32)
        self.linear, self.outer, self.bias, inner = np.split(
            self.flat, inputs + _UNITS * np.arange(3)
        )
        self.inner = inner.reshape(_UNITS, inputs)
        self.inner[:] = random.normal(0, inputs**-0.5, self.inner.shape)
        self.linear[:] = 0.1  # with too few lessons to learn from, the signals are simply added
        steps = min(_MOST_STEPS, _PASSES * lessons // _BATCH)
        if not steps:
            return
        adam = Adam(self.flat)
        for step, batch in enumerate(
            random.choice(lessons, (steps, _BATCH), p=weights / weights.sum())
        ):
            gradient = self.gradient(values.take(batch, axis=1), counted[batch])
            # The first signal is the same for all of a user's items, so its linear weight has no
            # slope. Adam would scale the rounding noise there up to whole steps.
            gradient[0] = 0
            adam.step(gradient, _RATE * (1 - step / steps))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self._forward(values)[-1]

    def _forward(self, values: np.ndarray) -> tuple[np.ndarray, ...]:
        inputs = (values - self.centre) / self.spread
        sums = self.inner @ inputs + self.bias[:, None]
        roots = np.sqrt(sums * sums + 1)
        units = (sums + roots) / 2
        return inputs, units, roots, self.outer @ units + self.linear @ inputs

    def gradient(self, values: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """Of the mean over the lessons of -log softmax(scores)[0], in the order of `flat`."""
        inputs, units, roots, scores = self._forward(values.reshape(len(values), -1))
        errors = special.softmax(np.where(counted, scores.reshape(counted.shape), -np.inf), axis=1)
        errors[:, 0] -= 1
        errors = errors.ravel() / len(counted)
        inward = self.outer[:, None] * errors * units / roots
        parts = inputs @ errors, units @ errors, inward.sum(axis=1), (inward @ inputs.T).ravel()
        return np.concatenate(parts)
