"""Ratings and trust as routes to a user's peers, mixed by weights learned for each history size."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from scipy import sparse, special

from recnb.data.dataset import Dataset
from recnb.features.similarity import row_scaled
from recnb.machine import rows_per_block
from recnb.models.base import Natural, Ranker
from recnb.models.extensions.peers import ROUTES, Peers
from recnb.models.factorization.occf import OCCF
from recnb.models.factorization.wals import WALS
from recnb.splits import LeaveOneOut

LEVELS = [0, 1, 3, 10, 30]  # the least number of items at each level of activity
EXAMPLES, RIVALS = 3000, 200  # held-out items, and the items drawn against each
AUC_WEIGHT = 100.0  # of the smoothed AUC, where the log-likelihood has 1
SHARPNESS = 2.0  # of the smooth step that stands in for AUC's, on the logarithms of the scores
PRIOR = 3.0  # the penalty on a squared change in a log-weight or a standardised tilt
MOST_ROWS = 128  # users whose peers are held at once

Factors = tuple[np.ndarray, np.ndarray]  # of the users and of the items


@dataclass
class SOCCFPlus(Ranker):
    """An item's score is the chance of reaching it by picking a peer, then one of their items.

    The peer is picked by one of five routes: any user; a co-rater (a rater of one of the user's
    items); a close co-rater, with a chance that follows (sum of raters^-1/2 over the items in
    common)^3; a friend (trusted or trusting); a friend's friend. An item or a friend leads on to at
    most 300 users, drawn at random. That chance is then multiplied by exp(t s) for each score s of
    `tilting_factors`. The routes' `weights` and the `tilts` t are fitted to one item per user held
    out of the training data, for each of five levels of activity. They maximise its likelihood,
    which serves the head of the list, plus a smoothed AUC, which serves the rest.

    Items that nobody has score 0, below all others. A user with no ratings has only the routes
    through friends and through anybody.

    Settings:
        trust: Whether to use the routes through friends, which need a trust file.
        far: Whether to use the route to friends' friends.
        tilted: Whether to multiply by exp(t s).
        by_activity: Whether each level of activity has its own weights and tilts.
        seed: Of the held-out items, the draws and the factor models.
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
        self.factors = tilting_factors(train, links, self.seed) if self.tilted else {}
        weights, tilts = self._learn_mix(train, links)
        index = pd.Index(LEVELS, name="least items")
        self.weights = pd.DataFrame(weights, index, ROUTES)
        self.tilts = pd.DataFrame(tilts, index, list(self.factors))
        self._peers, levels = Peers(train, links, self.seed), _levels(train)
        self._user_weights = weights[levels].astype(np.float32)
        if self.tilted:  # all the tilts as one product
            users, items = zip(*self.factors.values(), strict=True)
            scaled = [tilts[levels, k, None].astype(np.float32) * U for k, U in enumerate(users)]
            self._of_users, self._of_items = np.hstack(scaled), np.hstack(items).T.copy()

    def _learn_mix(self, train: Dataset, links: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
        """The routes' weights and the tilts, with a row for each level of activity."""
        is_used = np.tile([True, True, True, self.trust, self.trust and self.far], (len(LEVELS), 1))
        is_used[0, 1:3] = False  # no items, so no co-raters
        mixes = np.zeros((len(LEVELS), len(ROUTES) + len(self.factors)))
        inner, held = train.split(LeaveOneOut(self.seed).is_test(train, 0))
        # No weights can lift an item that is left with no rater, so it teaches nothing.
        warm = np.flatnonzero(inner.item_counts[held.columns])
        if len(warm):
            random = np.random.default_rng(self.seed)
            chosen = random.permutation(warm)[:EXAMPLES]
            rows, targets = held.rows[chosen], held.columns[chosen]
            factors = tilting_factors(inner, links, self.seed) if self.tilted else {}
            found = _examples(inner, Peers(inner, links, self.seed), factors, rows, targets, random)
            found.chances[~is_used[-1]] = 0
            deviations = np.maximum(found.scores.std(axis=(1, 2)), 0.01)
            found.scores[:] /= deviations[:, None, None]
            mixes[:] = shared = _best_mix(found, mixes[0])
            if self.by_activity:
                levels = _levels(inner)[rows]
                for level in np.unique(levels):
                    mixes[level] = _best_mix(found.only(levels == level), shared)
            mixes[:, len(ROUTES) :] /= deviations
        logs, tilts = np.hsplit(mixes, [len(ROUTES)])
        return special.softmax(np.where(is_used, logs, -np.inf), axis=1), tilts

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        rows = np.arange(len(self._user_weights))[rows]
        scores = self._user_weights[rows, :1] * self._peers.anybody
        for start in range(0, len(rows), MOST_ROWS):
            batch = slice(start, start + MOST_ROWS)
            routes = self._peers.of(rows[batch])
            for route, weights in zip(routes, self._user_weights[rows[batch], 1:].T, strict=True):
                route.data *= np.repeat(weights, np.diff(route.indptr))
            self._peers.add_items(sum(routes[1:], routes[0]), scores[batch])
        if self.tilted:
            exponents = self._of_users[rows] @ self._of_items
            exponents -= exponents.max(axis=1, keepdims=True)  # so that none overflows
            scores *= np.exp(np.clip(exponents, -60, 0, out=exponents), out=exponents)
        return scores


def tilting_factors(train: Dataset, links: sparse.csr_array, seed: int) -> dict[str, Factors]:
    """The scores s, each as a product of factors. They see likenesses that short routes miss.

    A user's circle is the direction of their WALS vector, averaged with their friends' in `links`.
    "circles" is the mean cosine between the user's circle and those of the item's raters.
    """
    cells_per_rating = train.shape[0] * train.shape[1] / len(train)
    confidence = max(4.0, 0.2 * cells_per_rating**0.5)  # thin data needs heavy 1s
    wals = WALS(48, 5 * confidence, confidence, iterations=10, seed=seed).fit(train)
    occf = OCCF(24, 0.15, 0.008, 15, 0.15, iterations=15, start_offset=0.6, seed=seed).fit(train)
    own = _directions(wals.user_factors)
    circles = _directions(own + row_scaled(links).astype(np.float32) @ own)
    popularity = np.log(np.maximum(train.item_counts, 1), dtype=np.float32)
    return {
        "OCCF": (occf.user_factors, occf.item_factors),
        "WALS": (wals.user_factors, wals.item_factors),
        "circles": (circles, row_scaled(train.binary.T.tocsr()).astype(np.float32) @ circles),
        "log popularity": (np.ones((len(train.users), 1), np.float32), popularity[:, None]),
    }


def _directions(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)


class Examples(NamedTuple):
    """Held-out items. Along the last axis of each array stands the item, then its rivals."""

    chances: np.ndarray  # by route, example and item
    scores: np.ndarray  # by tilting score, example and item
    counts: np.ndarray  # by example and item: how many of all the items this one stands for

    def only(self, kept: np.ndarray) -> "Examples":
        return Examples(self.chances[:, kept], self.scores[:, kept], self.counts[kept])


def _levels(train: Dataset) -> np.ndarray:
    return np.digitize(train.user_counts, LEVELS[1:])


def _examples(
    train: Dataset,
    peers: Peers,
    factors: dict[str, Factors],
    rows: np.ndarray,
    targets: np.ndarray,
    random: np.random.Generator,
) -> Examples:
    """The item in `targets` of each of `rows`, and rivals, half of them drawn by the routes."""
    shape = len(rows), 1 + RIVALS
    chances = np.zeros((len(ROUTES), *shape), np.float32)
    scores, counts = np.zeros((len(factors), *shape), np.float32), np.ones(shape, np.float32)
    is_warm = train.item_counts > 0
    evenly = (len(ROUTES) * is_warm / is_warm.sum()).astype(np.float32)
    size = min(MOST_ROWS, rows_per_block(len(train.items)))
    reached = np.empty((len(ROUTES), size, len(train.items)), np.float32)
    reached[0] = peers.anybody
    for start in range(0, len(rows), size):
        reached[1:] = 0
        batch = rows[start : start + size]
        for route, out in zip(peers.of(batch), reached[1:], strict=True):
            peers.add_items(route, out[: len(batch)])
        for place, row in enumerate(batch):
            k = start + place
            odds = reached[:, place].sum(axis=0) + evenly
            totals = np.cumsum(odds, dtype=float)
            # Evenly spaced draws from a random start vary less than independent ones.
            spacing = totals[-1] / RIVALS
            rivals = np.searchsorted(totals, (np.arange(RIVALS) + random.random()) * spacing)
            own = train.binary.indices[train.binary.indptr[row] : train.binary.indptr[row + 1]]
            counts[k, 1:] = ~np.isin(rivals, [targets[k], *own]) * spacing / odds[rivals]
            shown = np.append(targets[k], rivals)
            chances[:, k] = reached[:, place, shown]
            for table, (U, V) in zip(scores, factors.values(), strict=True):
                table[k] = V[shown] @ U[row]
    return Examples(chances, scores, counts)


def _best_mix(examples: Examples, start: np.ndarray) -> np.ndarray:
    """The routes' log-weights, then the tilts, near `start`, that best lift the held-out items."""
    chances, scores, counts = (np.asarray(each, dtype=float) for each in examples)
    routes = len(chances)
    shares = counts[:, 1:] / np.maximum(counts[:, 1:].sum(axis=1, keepdims=True), 1)

    def loss(mix: np.ndarray) -> tuple[float, np.ndarray]:
        weights = np.exp(mix[:routes])
        reached = np.tensordot(weights, chances, 1)
        logs = np.log(reached) + np.tensordot(mix[routes:], scores, 1)
        leads = np.clip(logs - logs[:, :1], -100, 100)  # of each item over the held-out one
        masses = counts * np.exp(leads)
        totals = masses.sum(axis=1, keepdims=True)
        beaten = 1 / (1 + np.exp(-SHARPNESS * leads[:, 1:]))
        drift = mix - start
        value = np.log(totals).sum() + AUC_WEIGHT * (shares * beaten).sum() + PRIOR * drift @ drift
        slopes = masses / totals
        slopes[:, 1:] += AUC_WEIGHT * SHARPNESS * shares * beaten * (1 - beaten)
        slopes[:, 0] = -slopes[:, 1:].sum(axis=1)
        gradient = weights * np.tensordot(chances, slopes / reached), np.tensordot(scores, slopes)
        return value, np.concatenate(gradient) + 2 * PRIOR * drift

    bounds = [(-10, 10)] * len(start)
    options = {"method": "L-BFGS-B", "bounds": bounds, "tol": 1e-6}
    return scipy.optimize.minimize(loss, start, jac=True, **options).x
