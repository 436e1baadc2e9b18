"""The races of batch `recommend`. The peer is handed our fitted model, so the lists must agree."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from implicit.nearest_neighbours import ItemItemRecommender, NearestNeighboursScorer
from scipy import sparse

import recnb
from benchmarks.race import Race, Side
from recnb import models
from recnb.data import generate

USERS, LENGTH = 5_000, 10


def _with_factors(users: np.ndarray, items: np.ndarray) -> Any:
    peer = AlternatingLeastSquares(users.shape[1])
    peer.user_factors = np.ascontiguousarray(users, np.float32)
    peer.item_factors = np.ascontiguousarray(items, np.float32)
    return peer


def _with_similarities(similarities: sparse.csr_array) -> Any:
    peer = ItemItemRecommender()
    peer.similarity = sparse.csr_matrix(similarities, dtype=float)
    peer.scorer = NearestNeighboursScorer(peer.similarity)
    return peer


def _judge(ours: np.ndarray, theirs: np.ndarray) -> tuple[str, bool]:
    """Scores are compared, as the sides order ties differently. The peer lists no score of 0."""
    gap = np.abs(ours - np.where(theirs > -1e30, theirs, 0)).max() / ours.max()
    return f"scores within {gap:.0e} of the largest", gap <= 1e-4


def _race(work: str, model: Any, name: str, peer: Any) -> Race:
    data = model.fitted_on
    rows = np.random.default_rng(0).permutation(np.flatnonzero(data.user_counts))[:USERS]
    known = sparse.csr_matrix(data.binary[rows], dtype=float)
    ours = Side(
        partial(model.recommend, list(data.users[rows]), LENGTH),
        lambda table: table["score"].to_numpy().reshape(-1, LENGTH),
    )
    theirs = Side(partial(peer.recommend, rows, known, LENGTH), lambda lists: lists[1])
    work = f"Top ten for {len(rows):,} users, {work}"
    return Race(work, {type(model).__name__: ours}, {f"implicit's {name}": theirs}, 2, _judge)


def top() -> Iterator[Race]:
    small = generate(6_000, 3_700, 1_000_000)
    for name, data in (
        ("Epinions", recnb.load("epinions")),
        ("a million generated ratings", small),
    ):
        wals = models.WALS(factors=64).fit(data)
        peer = _with_factors(wals.user_factors, wals.item_factors)
        yield _race(f"{name}, 64 factors", wals, "ALS", peer)
        knn = models.ItemKNN(neighbours=50).fit(data)
        yield _race(
            f"{name}, 50 neighbours", knn, "item-item", _with_similarities(knn.similarities)
        )

    # The peer has no dense model. Its quickest way to XB is to take X and B as factors.
    ease = models.EASE().fit(small)
    weights = np.array([ease.item_similarities(column) for column in range(len(small.items))])
    peer = _with_factors(small.binary.toarray(), weights.T)
    yield _race("a million generated ratings, dense weights", ease, "ALS", peer)


RACES = {"top": top}
