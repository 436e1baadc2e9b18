from dataclasses import replace
from functools import partial
from itertools import permutations
from time import process_time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from recnb import metrics
from recnb.data.dataset import Dataset
from recnb.errors import CannotRun, Diverged, InputError
from recnb.machine import single_threaded
from recnb.metrics.evidence import gather
from recnb.metrics.kendall import tau_b
from recnb.models.base import Predictor, Ranker
from recnb.models.baselines.sparse_ranker import SparseRanker

TRAIN, TEST, EXCLUDE = 1, 2, 3


class Dense(Ranker):
    def __init__(self, table):
        self.table = np.asarray(table)

    def learn(self, train):
        pass

    def score_rows(self, rows):
        return self.table[rows]


class Factored(Ranker):
    def __init__(self, users, items):
        self.user_factors, self.item_factors = users, items

    def learn(self, train):
        pass


class Sparse(SparseRanker):
    def __init__(self, left, right):
        self.left, self.right = (sparse.csr_array(m, dtype=float) for m in (left, right))

    def learn(self, train):
        pass

    def sparse_factors(self, rows):
        return self.left[rows], self.right


def parts(roles):
    """Train, test and exclude from a table of roles, with the ratings in no special order."""
    roles = np.array(roles)
    ids = [pd.Index([str(k) for k in range(size)]) for size in roles.shape]
    cells = (np.argwhere(roles == role) for role in (TRAIN, TEST, EXCLUDE))
    shuffled = (np.random.default_rng(0).permutation(each).astype(np.int32) for each in cells)
    return [Dataset(*ids, *each.T, np.ones(len(each))) for each in shuffled]


def random_roles(random, users, items, tested=0.1):
    roles = random.choice(4, (users, items), p=[0.75 - tested, 0.2, tested, 0.05])
    roles[:, random.random(items) < 0.1] = 0
    roles[0, :2] = TRAIN, TEST
    return roles


def assert_placed_as(model, scores, roles):
    """Compare with a direct reading of the definition."""
    train, test, exclude = parts(roles)
    found = gather(model.fit(train), train, test, exclude)
    row, held = scores[test.rows], scores[test.rows, test.columns][:, None]
    negative, peer = (roles[test.rows] == 0) & roles.any(axis=0), roles[test.rows] == TEST
    is_warm = (roles == TRAIN).any(axis=0)
    expected = {
        "warm": is_warm[test.columns],
        "peers_above": (peer & (row > held)).sum(axis=1),
        "peers_tied": (peer & (row == held)).sum(axis=1) - 1,
    }
    for prefix, among in (("", negative), ("warm_", negative & is_warm)):
        expected[prefix + "negatives"] = among.sum(axis=1)
        expected[prefix + "above"] = (among & (row > held)).sum(axis=1)
        expected[prefix + "tied"] = (among & (row == held)).sum(axis=1)
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values, name)


def test_worked_example():
    # User 0's test item beats one negative, ties one and loses to one: 1.5 of 3 pairs.
    # User 1's two test items win 2 and 1 of their 2 pairs each. Only item 0 of these is warm.
    train, test, _ = parts([[1, 2, 0, 0, 0], [2, 2, 1, 0, 0], [0, 0, 0, 1, 1]])
    model = Dense([[9, 5, 4, 5, 6], [8, 2, 9, 1, 3], [0, 0, 0, 0, 0]]).fit(train)
    doa, auc = metrics.doa(model, train, test), metrics.auc(model, train, test)
    assert doa.per_user.to_dict() == {"0": 50, "1": 75}
    assert (doa.macro, doa.micro) == pytest.approx((62.5, 100 * 4.5 / 7))
    assert (auc.mean, auc.warm) == pytest.approx((0.625, 1))
    gain = 1 / np.log2(np.arange(3) + 2)
    by_hand = [(gain[1] + gain[2]) / 2, (gain[0] + gain[2]) / (gain[0] + gain[1])]
    np.testing.assert_allclose(metrics.ndcg(model, train, test).per_user, by_hand)


def test_excluded_and_side_only_items_are_no_negatives():
    train, test, exclude = parts([[2, 3, 0, 0], [0, 1, 1, 0]])
    model = Dense([[5, 9, 1, 9], [0, 0, 0, 0]]).fit(train)
    assert metrics.auc(model, train, test, exclude).mean == 1
    assert metrics.auc(model, train, test).mean == 0.5


def test_a_constant_score_is_chance():
    train, test, _ = parts(random_roles(np.random.default_rng(0), 9, 40))
    for model in (
        Dense(np.full((9, 40), 0.1)),
        Factored(np.zeros((9, 3)), np.random.default_rng(0).random((40, 3))),
        Factored(np.full((9, 3), 0.1), np.full((40, 3), 0.7)),
        Sparse(np.zeros((9, 2)), np.ones((2, 40))),
    ):
        doa = metrics.doa(model.fit(train), train, test)
        assert (doa.macro, doa.micro, metrics.auc(model, train, test).mean) == (50, 50, 0.5)


def test_top_ten_metrics_average_over_every_order_of_a_tie():
    # Eight negatives lead; two test items and two negatives share the next four places.
    train, test, _ = parts([[0] * 10 + [2, 2], [1] * 12])
    model = Dense([[2] * 8 + [1] * 4, [0] * 12]).fit(train)
    hits = np.array(list(permutations([1, 1, 0, 0])))[:, :2]
    ndcg = (hits @ (1 / np.log2([10, 11]))).mean() / (1 + 1 / np.log2(3))
    assert metrics.ndcg(model, train, test).mean == pytest.approx(ndcg)
    assert metrics.recall(model, train, test).mean == pytest.approx(hits.sum(axis=1).mean() / 2)


@given(
    users=st.integers(1, 30),
    items=st.sampled_from([2, 7, 24, 100, 1700]),
    factors=st.integers(1, 9),
    tested=st.sampled_from([0.001, 0.3]),
    dtype=st.sampled_from([np.float32, np.float64, np.int64]),
    seed=st.integers(0, 999),
)
def test_every_form_of_scores_is_counted_exactly(users, items, factors, tested, dtype, seed):
    random = np.random.default_rng(seed)
    roles = random_roles(random, users, items, tested)
    # Small whole numbers multiply exactly, and tie often.
    left, right = (random.integers(-2, 3, (size, factors)).astype(dtype) for size in roles.shape)
    right *= random.integers(0, 9, (items, 1))
    scores = left @ right.T
    assert_placed_as(Dense(np.asfortranarray(scores)), scores, roles)
    assert_placed_as(Factored(left, right), scores, roles)
    model = Sparse(left, right.T)
    assert_placed_as(model, scores, roles)
    np.testing.assert_array_equal(model.score_rows(np.arange(users)), scores)

    breakers = random.integers(4, size=items)
    for model in (Dense(scores), Factored(left, right), Sparse(left, right.T)):
        model.tie_breaker = breakers
        assert_placed_as(model, scores + breakers / 4, roles)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_equal_item_vectors_tie_wherever_they_stand(dtype):
    random = np.random.default_rng(1)
    users, kinds = (random.standard_normal((size, 13)).astype(dtype) for size in (600, 20))
    kind = random.integers(20, size=2000)
    scores = (users.astype(float) @ kinds.T)[:, kind]
    roles = random_roles(random, 600, 2000, tested=0.0007)
    assert_placed_as(Factored(users, kinds[kind]), scores, roles)
    with single_threaded():
        assert_placed_as(Factored(users, kinds[kind]), scores, roles)


@pytest.mark.parametrize("step", [1e-12, 1e-17])
def test_doubles_tie_only_when_they_are_equal(step):
    # The smaller step vanishes in the sum, so skipping items by their distance must not see it.
    random = np.random.default_rng(2)
    items = np.column_stack([np.ones(900), step * random.integers(-40, 40, 900)])
    roles, users = random_roles(random, 50, 900, tested=0.002), np.ones((50, 2))
    scores = np.tile(items.sum(axis=1), (50, 1))
    assert_placed_as(Factored(users, items), scores, roles)
    assert_placed_as(Dense(scores), scores, roles)


def test_a_subclass_with_its_own_scores_is_judged_by_them():
    class Reversed(Sparse):
        def score_rows(self, rows):
            return -super().score_rows(rows)

    random = np.random.default_rng(3)
    scores = random.integers(5, size=(6, 30))
    assert_placed_as(Reversed(np.eye(6), scores), -scores, random_roles(random, 6, 30))


@given(st.integers(0, 999))
def test_only_the_order_of_scores_matters(seed):
    random = np.random.default_rng(seed)
    roles, scores = random_roles(random, 12, 25), random.integers(6, size=(12, 25))

    def auc(roles, scores):
        train, test, exclude = parts(roles)
        return metrics.auc(Dense(scores).fit(train), train, test, exclude).mean

    renumbered = np.ix_(random.permutation(12), random.permutation(25))
    assert auc(roles, np.exp(scores)) == auc(roles, scores)
    assert auc(roles[renumbered], scores[renumbered]) == pytest.approx(auc(roles, scores))
    assert auc(roles, -scores) == pytest.approx(1 - auc(roles, scores))


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (Dense(np.ones((2, 2))), InputError, r"shape \(1, 3\).*shape \(1, 2\)"),
        (Dense([1, 2]), InputError, "score_rows must give"),
        (Dense([["a"] * 3] * 2), InputError, "must give numbers"),
        (Dense([[1, np.nan, 0]] * 2), Diverged, "not finite"),
        (Dense([[1, 0, np.inf]] * 2), Diverged, "not finite"),
        (Factored(np.ones((2, 4)), np.ones((4, 3))), InputError, r"\(2, k\) and \(3, k\)"),
        (Factored(np.ones(2), np.ones(3)), InputError, "must have the shapes"),
        (Factored(np.full((2, 1), 1e200), np.full((3, 1), 1e200)), Diverged, "not finite"),
        (Sparse(np.ones((2, 2)), np.ones((1, 3))), InputError, "sparse_factors must give"),
        (Sparse(np.ones((2, 1)), [[1, 1, np.nan]]), Diverged, "not finite"),
    ],
)
def test_wrong_scores_are_refused(model, error, message):
    train, test, _ = parts([[1, 2, 0], [0, 0, 1]])
    with pytest.raises(error, match=message):
        metrics.auc(model.fit(train), train, test)


def test_wrong_parts_are_refused():
    train, test, empty = parts([[1, 2], [1, 0]])
    model = Dense(np.eye(2)).fit(train)
    for metric in (metrics.auc, metrics.doa, metrics.ndcg, metrics.recall, metrics.rmse):
        with pytest.raises(CannotRun, match="test set is empty"):
            metric(model, train, empty)
    with pytest.raises(InputError, match="both the training and the test"):
        metrics.auc(model, train, train)
    with pytest.raises(InputError, match="one data set"):
        metrics.auc(model, train, parts([[1, 2, 0], [1, 0, 0]])[1])
    with pytest.raises(CannotRun, match="no test rating can be judged"):
        metrics.auc(model, train, test)
    with pytest.raises(CannotRun, match="predicts no ratings"):
        metrics.rmse(model, train, test)


def test_errors_are_pooled_over_ratings():
    class Three(Predictor):
        def learn(self, train):
            pass

        def predict_pairs(self, rows, columns):
            return np.full(len(rows), 3.0)

    train, test, _ = parts([[2, 2, 1], [2, 1, 0]])
    test = replace(test, values=np.array([[4.0, 1.0], [0.0, 0.0]])[test.rows, test.columns])
    model = Three().fit(train)
    assert metrics.rmse(model, train, test).mean == pytest.approx(np.sqrt(14 / 3))
    assert metrics.mae(model, train, test).mean == 2
    assert metrics.mae(model, train, test).per_user.to_dict() == {"0": 1.5, "1": 3}


@given(width=st.integers(2, 200), levels=st.sampled_from([2, 5, 10**6]), seed=st.integers(0, 99))
def test_tau_b_agrees_with_scipy(width, levels, seed):
    first, noise = np.random.default_rng(seed).integers(levels, size=(2, 4, width))
    second = (first + noise) // 2
    expected = [stats.kendalltau(*pair).statistic for pair in zip(first, second, strict=True)]
    np.testing.assert_allclose(tau_b(first, second), np.nan_to_num(expected), atol=1e-12)


def test_kendall_tau_between_models():
    train = parts([[1, 0, 0], [0, 1, 0], [0, 0, 0]])[0]
    before = Dense([[1, 2, 3], [1, 2, 3], [1, 2, 3]]).fit(train)
    after = Dense([[1, 3, 2], [7, 7, 7], [1, 2, 3]]).fit(train)
    assert metrics.kendall_tau(before, after).per_user.to_dict() == {"0": 1 / 3, "1": 0}
    assert metrics.kendall_tau(before, after, items=["1", "2"]).mean == -0.5
    with pytest.raises(InputError, match="one data set"):
        metrics.kendall_tau(before, Dense(np.eye(2)).fit(parts([[1, 0], [0, 1]])[0]))


def test_tau_over_the_changed_items():
    before = Dense([[1, 2, 3, 4]] * 2).fit(parts([[1, 1, 1, 1], [1, 1, 0, 0]])[0])
    train, test, _ = parts([[1, 1, 1, 1], [2, 2, 0, 0]])
    evidence = metrics.agreements(before, Dense([[2, 1, 3, 4]] * 2).fit(train))
    assert metrics.named("kendall_tau").tally(evidence, train, test).value == pytest.approx(2 / 3)
    assert metrics.named("kendall_tau_changed").tally(evidence, train, test).value == -1


def test_the_place_of_unseen_items_does_not_move_a_warm_metric():
    random = np.random.default_rng(4)
    train, test, _ = parts(random_roles(random, 8, 60))
    scores, is_unseen = random.random(train.shape), train.item_counts == 0
    low, high = (Dense(np.where(is_unseen, place, scores)).fit(train) for place in (-1, 2))
    for name in ("auc", "micro_doa"):
        plain, warm = metrics.named(name), metrics.named(f"{name}_warm")
        assert plain(low, train, test).mean != plain(high, train, test).mean
        assert warm(low, train, test).mean == warm(high, train, test).mean


def test_a_model_that_edits_its_data_does_not_change_its_metric():
    class Careless(Dense):
        def learn(self, train):
            train.binary.data[:] = 0
            train.item_counts[:] = 0
            train.rows[:] = 0

        def score_rows(self, rows):
            scores = self.table[rows]
            rows[:] = 0
            return scores

    random = np.random.default_rng(5)
    roles, scores = random_roles(random, 9, 30), random.random((9, 30))
    for metric in map(metrics.named, ["auc_warm", "ndcg_5", "novelty_5"]):
        values = []
        for kind in (Dense, Careless):
            train, test, _ = parts(roles)
            values.append(metric(kind(scores).fit(train), train, test).mean)
        assert values[0] == values[1]


def test_a_user_with_very_many_test_items_costs_one_sort():
    def seconds(work):
        start = process_time()
        work()
        return process_time() - start

    random = np.random.default_rng(6)
    train, test, _ = parts([random.choice([0, TEST], 200_000), np.full(200_000, TRAIN)])
    left, right = np.ones((2, 1)), random.random((200_000, 1))
    one_pass = seconds(lambda: [np.count_nonzero(right > 0.5) for _ in range(500)]) / 500
    for model in (Dense(left @ right.T), Factored(left, right), Sparse(left, right.T)):
        evaluate = partial(metrics.ndcg, model.fit(train), train, test)
        evaluate()  # compiles
        assert seconds(evaluate) < one_pass * len(test) / 5
