"""Ratings and trust as routes to a user's peers, mixed by weights learned for each history size."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, sparse, special

from recnb.compiled.products import layout
from recnb.data.dataset import Dataset
from recnb.models.base import Natural, Ranker
from recnb.models.extensions.peers import BATCH, ROUTES, Walks, step, transpose
from recnb.models.factorization.occf import OCCF
from recnb.models.factorization.wals import WALS
from recnb.splits import LeaveOneOut

TILTS = ["OCCF", "WALS"]
FACTORS = 24  # of each
LEVELS = [0, 1, 3, 10, 30]  # the least number of items at each level of activity
EXAMPLES, RIVALS = 1000, 200  # held-out items of each level, and the items each is compared with
SHARING = 16  # held-out items that are compared with the same rivals
SHARPNESS = 4.0  # of the smooth step that stands in for AUC's, on the logarithms of the scores
PRIOR = 0.01  # the price of a squared change in a log-weight, in users' worth of AUC


@dataclass
class SOCCFPlus(Ranker):
    """An item's score is the chance of reaching it by picking a peer, then one of their items.

    The peer is picked by one of ROUTES: any user; a co-rater (a rater of one of the user's
    items); a close co-rater, with a chance that follows (sum of raters^-1/2 over the items in
    common)^3; a co-rater's co-rater; a friend (trusted or trusting); a friend's friend. That
    chance is then multiplied by exp(t s) for the score s of each factor model of TILTS. The routes'
    `weights` and the `tilts` t maximise a smooth AUC on one item per user held out of the training
    data, for each of LEVELS of activity.

    Items that nobody has score 0, below all others. A user with no ratings has only the routes
    through friends and through anybody. The switches are for ablations: without `trust` no trust
    file is needed, `far` is the route to far co-raters, `tilted` is the factor models, and without
    `by_activity` all users share one set of weights.
    """

    trust: bool = True
    far: bool = True
    tilted: bool = True
    by_activity: bool = True
    seed: Natural = 0

    def learn(self, train: Dataset) -> None:
        links = sparse.csr_array((len(train.users),) * 2)
        if self.trust:
            links = train.require("trust", "SOCCFPlus (unless trust=False)")
            links = links.maximum(links.T)
        is_used = np.array([True, True, True, self.far, self.trust, self.trust])
        inner, held = train.split(LeaveOneOut(self.seed).is_test(train, 0))
        tastes = self._factor_models(inner)
        levels, chances, liking, worth = _examples(inner, held, links, is_used, tastes, self.seed)
        routes = is_used.sum()
        shared = _best_mix(chances, liking, worth, np.zeros(routes + len(tastes)))
        weights, tilts = np.zeros((len(LEVELS), len(ROUTES))), np.zeros((len(LEVELS), len(TILTS)))
        for level in range(len(LEVELS)):
            here, own = levels == level, shared
            if self.by_activity:
                own = _best_mix(chances[here], liking[here], worth[here], shared)
            weights[level, is_used] = special.softmax(own[:routes])
            tilts[level, : len(tastes)] = own[routes:]
        weights[0, ["co-raters" in route for route in ROUTES]] = 0  # no items, so no co-raters
        weights[0] /= weights[0].sum()
        self.weights = pd.DataFrame(weights, pd.Index(LEVELS, name="least items"), ROUTES)
        self._user_weights = weights[_levels(train)].astype(np.float32)
        self.tilts = pd.DataFrame(tilts, self.weights.index, TILTS)
        self._walks = Walks(train, links)
        self.factor_models = self._factor_models(train)
        if self.factor_models:
            strengths = np.repeat(tilts[_levels(train)], FACTORS, axis=1).astype(np.float32)
            self._leanings = strengths * np.hstack([m.user_factors for m in self.factor_models])
            self._traits = np.vstack([m.item_factors.T for m in self.factor_models])

    def _factor_models(self, train: Dataset) -> list[Ranker]:
        if not (self.tilted and len(train)):
            return []
        thinness = 0.03 * train.shape[0] * train.shape[1] / len(train)  # thin data needs heavy 1s
        descent: dict[str, Any] = {"negatives": 15, "learning_rate": 0.15, "start_offset": 0.6}
        return [
            OCCF(FACTORS, regularization=0.008, iterations=15, seed=self.seed, **descent).fit(
                train
            ),
            WALS(FACTORS, max(10, 3 * thinness), max(3, thinness), 10, self.seed).fit(train),
        ]

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        walks, rows = self._walks, np.arange(len(self._user_weights))[rows]
        scores = np.empty((len(rows), walks.to_items.shape[0]), dtype=np.float32)
        for start in range(0, len(rows), BATCH):
            batch = rows[start : start + BATCH]
            peers = walks.peers(batch, self._user_weights[batch])
            transpose(step(walks.last_step, peers), scores[start : start + BATCH])
        if self.factor_models:
            exponents = self._leanings[rows] @ self._traits
            scores *= np.exp(np.clip(exponents, -30, 80, out=exponents), out=exponents)
        return scores


def _levels(train: Dataset) -> np.ndarray:
    return np.digitize(train.user_counts, LEVELS[1:])


def _examples(
    inner: Dataset,
    held: Dataset,
    links: sparse.csr_array,
    is_used: np.ndarray,
    tastes: list[Ranker],
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A sample of the held-out items, each with rivals drawn by the root of their popularity.

    Gives the user's level, each route's chance of the item and then of its rivals, each factor
    model's scores of the same, and the share of all items that each rival stands for.
    """
    random, levels = np.random.default_rng(seed), _levels(inner)
    # No weights can lift an item that is left with no rater, so it teaches nothing.
    warm = random.permutation(np.flatnonzero(inner.item_counts[held.columns]))
    chosen = warm[pd.Series(warm).groupby(levels[held.rows[warm]]).cumcount() < EXAMPLES]
    chances = np.zeros((len(chosen), 1 + RIVALS, is_used.sum()))
    liking = np.zeros((len(chosen), 1 + RIVALS, len(tastes)))
    worth = np.zeros((len(chosen), RIVALS))
    walks, odds = Walks(inner, links), np.sqrt(inner.item_counts)
    for start in range(0, len(chosen), SHARING):
        places = slice(start, start + SHARING)
        rivals = random.choice(len(odds), RIVALS, p=odds / odds.sum())
        rows, targets = held.rows[chosen[places]].astype(int), held.columns[chosen[places]]
        to_items = layout(walks.to_items[np.append(rivals, targets)])
        for k, alone in enumerate(np.eye(len(ROUTES), dtype=np.float32)[is_used]):
            peers = walks.peers(rows, np.tile(alone, (len(rows), 1)))
            scores = step(to_items, peers).T[: len(rows)]
            chances[places, :, k] = np.column_stack([scores.diagonal(RIVALS), scores[:, :RIVALS]])
        shown = np.column_stack([targets, np.tile(rivals, (len(rows), 1))])
        for k, model in enumerate(tastes):
            pairs = model.user_factors[rows], model.item_factors[shown]
            liking[places, :, k] = np.einsum("uf,uif->ui", *pairs)
        is_new = inner.binary[rows][:, rivals].toarray() == 0
        worth[places] = is_new / odds[rivals] / (1 / odds[rivals]).sum()
    return levels[held.rows[chosen]], chances, liking, worth


def _best_mix(
    chances: np.ndarray, liking: np.ndarray, worth: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """The routes' log-weights, then the tilts, near `start`, under which the least smoothed share
    of rivals beats each held-out item."""
    routes = chances.shape[2]

    def loss(mix: np.ndarray) -> tuple[float, np.ndarray]:
        weights = np.exp(mix[:routes])
        reached = np.tensordot(chances, weights, 1)
        logs = np.log(reached) + np.tensordot(liking, mix[routes:], 1)
        beaten = special.expit(SHARPNESS * (logs[:, 1:] - logs[:, :1]))
        slopes = SHARPNESS * worth * beaten * (1 - beaten)
        slopes = np.column_stack([-slopes.sum(axis=1), slopes])
        gradient = weights * np.tensordot(slopes / reached, chances), np.tensordot(slopes, liking)
        drift = mix - start
        value = (worth * beaten).sum() + PRIOR * drift @ drift
        return value, np.concatenate(gradient) + 2 * PRIOR * drift

    bounds = [(-10, 10)] * routes + [(0, 30)] * liking.shape[2]
    return optimize.minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7).x
