"""Top lists, the metrics at any k, their names, and a reader's own metrics."""

from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from joblib import Parallel, delayed
from scipy import sparse
from test_metrics import TEST, TRAIN, Dense, Factored, Sparse, parts, random_roles

from recnb import metrics, models
from recnb.errors import InputError
from recnb.metrics.top import top_items

ACCURACY = ["ndcg", "recall", "precision", "hit_rate", "mrr", "average_precision"]


def by_definition(is_hit, k):
    """The accuracy metrics of one whole ranking, given which of its places hold a test item."""
    places, relevant = np.flatnonzero(is_hit[:k]) + 1, sum(is_hit)
    ideal = np.arange(min(k, relevant)) + 1
    return [
        np.sum(1 / np.log2(places + 1)) / np.sum(1 / np.log2(ideal + 1)),
        len(places) / relevant,
        len(places) / k,
        len(places) > 0,
        1 / places[0] if len(places) else 0,
        np.sum(np.arange(1, len(places) + 1) / places) / relevant,
    ]


@given(k=st.integers(1, 8), levels=st.sampled_from([1, 3, 1000]), seed=st.integers(0, 999))
def test_accuracy_is_the_mean_over_every_order_of_the_ties(k, levels, seed):
    random = np.random.default_rng(seed)
    roles = np.vstack([random_roles(random, 3, 6, tested=0.4), np.full(6, TRAIN)])
    scores = random.integers(levels, size=roles.shape)
    expected = []
    for role, score in zip(roles, scores, strict=True):
        if TEST in role:
            is_ranked = np.isin(role, (0, TEST))
            is_hit, score = role[is_ranked] == TEST, score[is_ranked]
            ties = [permutations(is_hit[score == level]) for level in np.unique(score)[::-1]]
            orders = {sum(order, ()) for order in product(*ties)}  # all are equally likely
            expected.append(np.mean([by_definition(order, k) for order in orders], axis=0))
    train, test, exclude = parts(roles)
    model = Dense(scores).fit(train)
    for name, values in zip(ACCURACY, np.transpose(expected), strict=True):
        found = getattr(metrics, name)(model, train, test, exclude, k=k)
        np.testing.assert_allclose(found.per_user, values, atol=1e-12, err_msg=name)
        assert found.mean == pytest.approx(values.mean())


def test_accuracy_agrees_with_ranx():
    ranx = pytest.importorskip("ranx")
    random = np.random.default_rng(0)
    roles, scores = random_roles(random, 60, 200, tested=0.03), random.random((60, 200))
    train, test, exclude = parts(roles)
    model, users = Dense(scores).fit(train), np.unique(test.rows)

    def table(values, is_kept):
        return {
            str(user): {str(item): values[user, item] for item in np.flatnonzero(is_kept[user])}
            for user in users
        }

    relevant = ranx.Qrels(table(np.ones(roles.shape, int), roles == TEST))
    run = ranx.Run(table(scores, np.isin(roles, (0, TEST)) & roles.any(axis=0)))
    for name, k in product(ACCURACY, (1, 5, 20, 500)):
        theirs = ranx.evaluate(relevant, run, f"{name.replace('average_precision', 'map')}@{k}")
        ours = metrics.named(f"{name}_{k}")(model, train, test, exclude)
        assert ours.mean == pytest.approx(theirs, abs=1e-12), (name, k)


@given(
    users=st.sampled_from([3, 40]),
    items=st.sampled_from([5, 70, 2500]),
    n=st.sampled_from([1, 10, 80]),
    breaks_ties=st.booleans(),
    seed=st.integers(0, 999),
)
def test_top_lists_are_those_of_a_full_sort(users, items, n, breaks_ties, seed):
    random = np.random.default_rng(seed)
    train = parts(random_roles(random, users, items))[0]
    left, right = (random.integers(-1, 3, (size, 2)).astype(float) for size in train.shape)
    right *= random.integers(9, size=(items, 1))
    popularity, breakers = random.integers(3, size=(2, items))
    rows, is_candidate = random.permutation(users), random.random(items) < 0.9
    scores = (left @ right.T)[rows]
    scores[(train.binary.toarray()[rows] > 0) | ~is_candidate] = -np.inf
    order = np.array([np.lexsort((-popularity, -breakers * breaks_ties, -row)) for row in scores])
    n = min(n, items)
    best = np.take_along_axis(scores, order[:, :n], axis=1)
    for model in (Dense(left @ right.T), Factored(left, right), Sparse(left, right.T)):
        model.tie_breaker = breakers if breaks_ties else None
        found = top_items(model.fit(train), rows, n, train.binary, popularity, is_candidate)
        np.testing.assert_array_equal(found[0], np.where(best > -np.inf, order[:, :n], -1))
        np.testing.assert_array_equal(found[1], best)


@pytest.fixture
def shop():
    """User 0's top two are items 2 and 3, and user 1's are 0 and 2. Nobody rated item 5."""
    train, test, _ = parts(
        [[1, 0, 2, 0, 0, 0], [0, 1, 0, 0, 2, 0], [1, 1, 1, 1, 0, 0], [1, 0, 0, 0, 0, 0]]
    )
    return Dense([[9, 1, 8, 7, 2, 9]] * 4).fit(train), train, test


def test_coverage_and_novelty_by_hand(shop):
    assert metrics.coverage(*shop, k=2).mean == 3 / 5
    assert metrics.coverage(*shop, k=99).mean == 1
    bits = np.log2(4 / np.array([3, 2, 1, 1]))
    expected = [bits[[2, 3]].mean(), bits[[0, 2]].mean()]
    np.testing.assert_allclose(metrics.novelty(*shop, k=2).per_user, expected)


def test_coverage_has_no_paired_test(shop):
    assert metrics.coverage(*shop).per_user is None
    tally = metrics.named("coverage_2").tally(metrics.gather(*shop, top=5), *shop[1:])
    assert (tally + tally).value == 3 / 5
    assert tally.totals is None


def test_masked_items_rank_last_and_sparse_factors_work():
    random = np.random.default_rng(0)
    train, test, _ = parts(random_roles(random, 40, 30))
    left, right = (random.integers(3, size=(size, 4)) for size in train.shape)
    is_masked = random.random(train.shape) < 0.7
    masked = (Dense(np.where(is_masked, low, left @ right.T)) for low in (-np.inf, -1.0))
    factored = Factored(sparse.csr_matrix(left), right), Dense(left @ right.T)
    for pair in (masked, factored):
        first, second = (model.fit(train) for model in pair)
        for metric in map(metrics.named, ["auc", "ndcg_20", "mrr_20", "novelty_20"]):
            assert metric(first, train, test).mean == metric(second, train, test).mean
        assert metrics.kendall_tau(first, second).mean == pytest.approx(1)


def test_a_dislike_is_no_positive():
    train, test, _ = parts([[2, 2, 0, 1], [1, 1, 1, 0]])
    train = replace(train, has_dislikes=True)
    test = replace(test, values=(test.columns == 0).astype(float), has_dislikes=True)
    model = Dense([[2, 3, 1, 0], [0, 0, 0, 0]]).fit(train)
    assert metrics.mrr(model, train, test).mean == 0.5


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ndcg_0", "Did you mean 'ndcg_10'.*at least 1"),
        ("ndcg", "Did you mean 'ndcg_10'"),
        ("NDCG@20", "Did you mean 'ndcg_20'"),
        ("recal_5", "Did you mean 'recall_5'"),
        ("auc_wram", "Did you mean 'auc_warm'"),
        (len, "metrics.per_user"),
    ],
)
def test_an_unknown_metric_gives_the_nearest_name(name, message):
    with pytest.raises(InputError, match=message):
        metrics.named(name)


@pytest.mark.parametrize("k", [0, -1, 2.5, "10", True, None])
def test_a_wrong_k_is_refused(shop, k):
    with pytest.raises(InputError, match="k must be a whole number"):
        metrics.ndcg(*shop, k=k)


def test_a_readers_metric_is_found_by_name_and_runs_in_a_worker():
    @metrics.per_user(k=7)
    def my_recall(top, relevant, train):
        return np.isin(relevant, top).mean()

    random = np.random.default_rng(0)
    train, test, _ = parts(random_roles(random, 30, 40))
    model = Dense(random.random(train.shape)).fit(train)
    evidence = metrics.gather(model, train, test, top=20)
    [tally] = Parallel(2)([delayed(metrics.named("my_recall").tally)(evidence, train, test)])
    expected = metrics.recall(model, train, test, k=7).per_user
    np.testing.assert_allclose(tally.score(test.users).per_user, expected)


def test_a_readers_rating_metric(shop):
    @metrics.per_rating()
    def my_mae(predicted, actual):
        return np.abs(predicted - actual)

    _, train, test = shop
    test = replace(test, values=np.array([2.0, 5.0]))
    assert my_mae(models.Mean().fit(train), train, test).mean == 2.5


def test_a_readers_mistakes_are_named(shop):
    def auc(top, relevant, train):
        return 0

    def too_few(top):
        return 0

    def no_number(top, relevant, train, user):
        return np.nan if user == 1 else 0

    with pytest.raises(InputError, match="built-in"):
        metrics.per_user()(auc)
    with pytest.raises(InputError, match=r"\(top, relevant, train\)"):
        metrics.per_user()(too_few)
    with pytest.raises(InputError, match="brackets"):
        metrics.per_user(auc)
    with pytest.raises(InputError, match=r"finite number.*user '1'"):
        metrics.per_user()(no_number)(*shop)
