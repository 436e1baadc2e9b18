"""The races of the ranking models, and of their evaluation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import cornac
import numpy as np
from cornac.eval_methods.base_method import ranking_eval
from implicit.cpu.als import AlternatingLeastSquares
from implicit.cpu.bpr import BayesianPersonalizedRanking
from joblib import cpu_count
from scipy import sparse
from sknetwork.ranking import PageRank
from threadpoolctl import threadpool_limits

import recnb
from benchmarks.race import Race, Side
from recnb import metrics, models, splits
from recnb.data.dataset import Dataset
from recnb.models import power_method


def wals() -> Iterator[Race]:
    data = recnb.load("epinions")
    matrix = sparse.csr_matrix(data.binary, dtype=np.float32)
    regularization, confidence, iterations = 10.0, 20.0, 15

    def loss(model: Any) -> float:
        U, V = model.user_factors.astype(float), model.item_factors.astype(float)
        fitted = np.einsum("ij,ij->i", U[data.rows], V[data.columns])
        cells = np.sum(U.T @ U * (V.T @ V)) + np.sum(confidence * (1 - fitted) ** 2 - fitted**2)
        return cells + regularization * (np.sum(U**2) + np.sum(V**2))

    def implicit(factors: int) -> Any:
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(
                factors,
                regularization,
                confidence,
                iterations=iterations,
                num_threads=cpu_count(),
                random_state=0,
            )
            model.fit(matrix, show_progress=False)
        return model

    for factors in (10, 40, 64):
        model = models.WALS(factors, regularization, confidence, iterations)
        yield Race(
            f"Epinions, {iterations} iterations at {factors} factors",
            {"WALS": Side(partial(model.fit, data), loss)},
            {"implicit's ALS": Side(partial(implicit, factors), loss)},
            target=3,
            judge=lambda a, b: (f"loss {a:,.0f}, {b:,.0f}", abs(a / b - 1) <= 0.005),
        )


@dataclass
class Given(models.Ranker):
    """A peer's factors, for our metrics to judge."""

    user_factors: np.ndarray
    item_factors: np.ndarray

    def learn(self, train: Dataset) -> None:
        pass


def _for_cornac(data: Dataset) -> Any:
    ids = ({name: k for k, name in enumerate(names)} for names in (data.users, data.items))
    ratings = data.rows.astype(int), data.columns.astype(int), np.ones(len(data))
    return cornac.data.Dataset(*data.shape, *ids, ratings)


def sgd() -> Iterator[Race]:
    """Every side makes the same number of updates, a BPR triple counting as two."""
    train, test = next(splits.leave_one_out(recnb.load("epinions")))
    matrix, converted = sparse.csr_matrix(train.binary, dtype=np.float32), _for_cornac(train)
    factors, rounds, negatives, rate = 20, 10, 5, 0.05
    epochs = rounds * (1 + negatives) // 2

    def auc(model: Any) -> float:
        return metrics.auc(
            Given(model.user_factors, model.item_factors).fit(train), train, test
        ).mean

    def implicit() -> Any:
        model = BayesianPersonalizedRanking(
            factors, rate, iterations=epochs, num_threads=1, random_state=0
        )
        model.fit(matrix, show_progress=False)
        return model

    def cornacs() -> Given:
        # Without item biases, as OCCF has none; with them its AUC is about 0.01 above OCCF's.
        # A seed keeps it on one thread.
        model = cornac.models.BPR(
            k=factors, max_iter=epochs, learning_rate=rate, use_bias=False, seed=0
        ).fit(converted)
        return Given(model.u_factors, model.i_factors)

    ours = (
        kind(factors, negatives=negatives, learning_rate=rate, iterations=rounds)
        for kind in (models.OCCF, models.SOCCF)
    )
    yield Race(
        f"Epinions, {2 * epochs * len(train) / 1e6:.0f} million updates on one core",
        {type(model).__name__: Side(partial(model.fit, train), auc) for model in ours},
        {"implicit's BPR": Side(implicit, auc), "cornac's BPR": Side(cornacs, auc)},
        target=4,
        # The losses differ, so the models can only be about as good.
        judge=lambda a, b: (f"AUC {a:.3f}, {b:.3f}", a >= b - 0.01),
        one_core=True,
    )


def auc() -> Iterator[Race]:
    train, test = next(splits.leave_one_out(recnb.load("epinions")))
    model = models.OCCF(factors=20).fit(train)
    _, some = test.split(np.random.default_rng(0).permutation(len(test)) < 300)
    parts = _for_cornac(train), _for_cornac(some)
    factors = {"U": model.user_factors, "V": model.item_factors}
    peer = cornac.models.BPR(k=20, use_bias=False, trainable=False, init_params=factors)
    peer.fit(parts[0])

    def cornacs() -> float:
        return ranking_eval(peer, [cornac.metrics.AUC()], *parts, exclude_unknowns=False)[0][0]

    def on_the_sample(found: Any) -> float:
        return found.per_user[some.users[some.rows]].mean()

    yield Race(
        "Exact AUC of all Epinions users, 20 factors",
        {"metrics.auc": Side(partial(metrics.auc, model, train, test), on_the_sample)},
        {f"cornac, from {len(some)} users": Side(cornacs, share=len(some) / len(test))},
        target=150,
        judge=lambda a, b: (f"their AUC {a:.6f}, {b:.6f}", abs(a - b) <= 1e-5),
    )


def walk() -> Iterator[Race]:
    """We start from the ratings, while the peers are handed the finished transition matrix."""
    data = recnb.load("ml-100k")  # all of it: with no unrated item, the walk is a PageRank
    model = models.HierarchicalRank(alpha=0.8, beta=0.1, steps=None).fit(data)
    transition, restarts = model.transition(), model.restarts.toarray()
    graph, some = sparse.csr_matrix(transition), restarts[:30]

    def user_by_user() -> np.ndarray:
        return np.array([PageRank(0.9).fit_predict(graph, weights) for weights in some])

    def judge(ours: np.ndarray, theirs: np.ndarray) -> tuple[str, bool]:
        gap = np.abs(ours[: len(theirs)] - theirs).max()
        return f"scores within {gap:.0e}", gap <= 1e-6

    ours = {"HierarchicalRank": Side(lambda: model.fit(data).scores(data.users))}
    work = "Fit and score all ml-100k users, converged"
    batch = Side(partial(power_method, transition, restarts))
    yield Race(work, ours, {"the thesis's batch power method": batch}, 6, judge)
    one_by_one = Side(user_by_user, share=len(some) / len(restarts))
    yield Race(work, ours, {f"scikit-network, from {len(some)} users": one_by_one}, 150, judge)


RACES = {"wals": wals, "sgd": sgd, "auc": auc, "walk": walk}
