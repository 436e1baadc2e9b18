"""The probabilistic models, against peers and on data drawn from known models."""

from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import optimize, stats
from scipy.special import expit, logit, softmax, xlogy

from recnb import machine, metrics, models, splits
from recnb.data.dataset import Dataset
from recnb.errors import TooLarge
from recnb.models.probabilistic.bayesian_network import MOST_PARENTS, _climb
from recnb.models.probabilistic.dependence import chi_square, strongest

MODELS = [
    models.NaiveBayes,
    models.DependencyNetwork,
    models.MarkovRandomField,
    models.HybridRandomField,
]
tables = arrays(bool, st.tuples(st.integers(1, 14), st.integers(1, 7)), fill=st.nothing()).filter(
    np.any
)


def dataset(chosen):
    users, items = (pd.Index(np.arange(size).astype(str)) for size in chosen.shape)
    return Dataset(users, items, *np.nonzero(chosen), np.ones(np.count_nonzero(chosen)))


def scores(model, chosen):
    return model.fit(dataset(chosen)).score_rows(np.arange(len(chosen)))


def states(items):
    return np.arange(2**items)[:, None] >> np.arange(items) & 1


def draw(joint, users=20_000):
    """Samples of a distribution over `states`, and each item's true chance given all the rest."""
    items = int(np.log2(len(joint)))
    codes = np.random.default_rng(0).choice(len(joint), users, p=joint)
    bits = 1 << np.arange(items)
    present, absent = joint[codes[:, None] | bits], joint[codes[:, None] & ~bits]
    return states(items)[codes], present / (present + absent)


def network(*nodes):
    """The joint of a Bayesian network; a node is its parents and its chance by how many are on."""
    x = states(len(nodes))
    chances = np.array([np.take(table, x[:, parents].sum(axis=1)) for parents, table in nodes]).T
    return np.where(x, chances, 1 - chances).prod(axis=1)


def blanket(model, item):
    return set(model.tables.families[model.tables.owners == item].ravel()) - {item, -1}


def assert_close(log_odds, truth):
    assert np.abs(expit(log_odds) - truth).mean(axis=0).max() < 0.015


def test_chi_square_is_pearsons():
    chosen = np.random.default_rng(0).random((60, 5)) < 0.4
    chosen[:, 3], chosen[:, 4] = True, False
    expected = np.zeros((5, 5))
    for i, j in permutations(range(3), 2):
        table = pd.crosstab(chosen[:, i], chosen[:, j])
        expected[i, j] = stats.chi2_contingency(table, correction=False).statistic
    found = chi_square(dataset(chosen), "test", seed=0)
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert list(strongest(found, 9)[0]) == [*np.argsort(-expected[0])[:2], -1, -1, -1]


def test_the_seed_draws_among_equal_neighbours():
    data = dataset(np.tile([[1], [0], [1]], 4))
    drawn = [strongest(chi_square(data, "test", seed), 1)[0, 0] for seed in range(300)]
    assert np.bincount(drawn) == pytest.approx([0, 100, 100, 100], abs=30)


def test_naive_bayes_agrees_with_scikit_learn():
    from sklearn.naive_bayes import BernoulliNB

    chosen = np.random.default_rng(0).random((50, 6)) < 0.3
    found = scores(models.NaiveBayes(smoothing=0.7), chosen)
    for item, has in enumerate(chosen.T):
        rate, others = (has.sum() + 0.5) / 51, np.delete(chosen, item, axis=1)
        peer = BernoulliNB(alpha=0.7, class_prior=[1 - rate, rate]).fit(others, has)
        np.testing.assert_allclose(expit(found[:, item]), peer.predict_proba(others)[:, 1])


def test_naive_bayes_recovers_the_class_of_a_naive_model():
    chosen, truth = draw(network(([], [0.3]), *[([0], [0.1 * j, 0.8]) for j in range(1, 5)]))
    assert_close(scores(models.NaiveBayes(), chosen)[:, 0], truth[:, 0])


@given(tables, st.integers(1, 8))
def test_dependency_network_counts_the_users_who_agree_on_the_neighbours(chosen, k):
    model = models.DependencyNetwork(neighbours=k, smoothing=2.0)
    found = scores(model, chosen)
    for item, has in enumerate(chosen.T):
        given_items = chosen[:, list(blanket(model, item))]
        agree = (given_items[:, None] == given_items).all(axis=2)
        rate = (has.sum() + 0.5) / (len(has) + 1)
        expected = ((agree & has).sum(axis=1) + 2 * rate) / (agree.sum(axis=1) + 2)
        np.testing.assert_allclose(found[:, item], logit(expected), atol=1e-8)


@pytest.fixture(scope="module")
def ring():
    """A pairwise field on a ring of seven items, with one link that repels."""
    weights = np.roll(np.diag([1.5, 1.2, -1.4, 1.6, 1.3, 1.5, 1.2]), 1, axis=1)
    weights += weights.T
    x, biases = states(7), -weights.sum(axis=0) / 2 - 0.2
    return weights, biases, *draw(softmax(x @ biases + ((x @ weights) * x).sum(axis=1) / 2))


def test_dependency_network_recovers_a_ring(ring):
    weights, _, chosen, truth = ring
    model = models.DependencyNetwork(neighbours=2)
    assert_close(scores(model, chosen), truth)
    assert [blanket(model, i) for i in range(7)] == [set(np.flatnonzero(row)) for row in weights]


def test_markov_field_recovers_a_ring(ring):
    weights, biases, chosen, truth = ring
    model = models.MarkovRandomField(neighbours=2, regularization=0.1)
    assert_close(scores(model, chosen), truth)
    np.testing.assert_array_equal(model.weights.toarray() != 0, weights != 0)
    np.testing.assert_allclose(model.weights.toarray(), weights, atol=0.1)
    np.testing.assert_allclose(model.biases, biases, atol=0.1)


def test_markov_field_minimises_its_stated_loss():
    random = np.random.default_rng(0)
    chosen = random.random((701, 4)) < random.random((701, 1))

    def log_odds(point):
        weights = np.zeros((4, 4))
        weights[np.triu_indices(4, 1)] = point[4:]
        return point[:4] + chosen @ (weights + weights.T)

    def loss(point):
        odds, labels = np.vstack([log_odds(point), point[:4]]), np.vstack([chosen, [0.5] * 4])
        return np.sum(np.logaddexp(0, odds) - labels * odds) + 5 / 2 * np.sum(point[4:] ** 2)

    best = optimize.minimize(loss, np.zeros(10)).x  # slopes by finite differences
    found = scores(models.MarkovRandomField(regularization=5), chosen)
    np.testing.assert_allclose(found, log_odds(best), atol=3e-3)


def test_hybrid_field_recovers_a_bayesian_network():
    root, copy = ([], [0.4]), [0.15, 0.8]
    joint = network(root, root, ([0, 1], [0.05, 0.6, 0.95]), ([2], copy), ([3], copy), root)
    chosen, truth = draw(joint)
    model = models.HybridRandomField()
    assert_close(scores(model, chosen), truth)
    blankets = [{1, 2}, {0, 2}, {0, 1, 3}, {2, 4}, {3}, set()]
    assert [blanket(model, item) for item in range(6)] == blankets


def test_merging_finds_a_spouse_that_chi_square_cannot_see():
    root = ([], [0.5])
    chosen, truth = draw(network(root, root, ([0, 1], [0.05, 0.5, 0.95]), ([0], [0.4, 0.6])))
    before, after = (models.HybridRandomField(neighbours=2, rounds=rounds) for rounds in (0, 5))
    assert np.abs(expit(scores(before, chosen)) - truth)[:, 0].mean() > 0.05
    assert_close(scores(after, chosen), truth)
    assert (blanket(before, 0), blanket(after, 0)) == ({2, 3}, {1, 2, 3})


@given(tables, st.integers(1, 4))
def test_merging_keeps_to_the_cap_and_never_lowers_a_likelihood(chosen, cap):
    fields = [models.HybridRandomField(1, cap, rounds, smoothing=1.0) for rounds in (0, 1, 5)]
    odds = np.array([scores(field, chosen) for field in fields])
    likelihoods = (odds * chosen - np.logaddexp(0, odds)).sum(axis=1)
    assert (np.diff(likelihoods, axis=0) > -1e-7).all()
    assert all(len(blanket(fields[-1], item)) <= cap for item in range(chosen.shape[1]))


@pytest.mark.parametrize("seed", range(8))
def test_the_climb_ends_where_no_move_shortens_the_description(seed):
    random = np.random.default_rng(seed)
    users, nodes = 640, 6
    chosen = random.normal(size=(users, nodes)) @ random.normal(size=(nodes, nodes)) > 0

    def length(arcs):  # arcs[child, parent]
        if np.linalg.matrix_power(arcs, nodes).any() or arcs.sum(axis=1).max() > MOST_PARENTS:
            return np.inf
        total = 0.0
        for has, parents in zip(chosen.T, arcs, strict=True):
            codes = chosen[:, parents] @ 2 ** np.arange(parents.sum())
            counts = np.bincount(2 * codes + has, minlength=2 << parents.sum()).reshape(-1, 2)
            shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
            total += len(counts) * np.log(users) / 2 - xlogy(counts, shares).sum()
        return total

    bits = np.packbits(chosen.T.copy(), axis=1).view(np.uint64)
    everybody = np.full((2**MOST_PARENTS + 1, users // 64), ~np.uint64(0))
    counts, parents = np.arange(users + 1), np.zeros(nodes, np.int64)
    _climb(bits, parents, (xlogy(counts, counts), everybody, np.empty((nodes, nodes))))
    arcs = (parents[:, None] >> np.arange(nodes) & 1).astype(bool)
    reached = length(arcs)
    assert reached < length(np.zeros_like(arcs))
    for (i, j), link in product(permutations(range(nodes), 2), [False, True]):
        moved = arcs.copy()
        moved[i, j], moved[j, i] = link, False
        assert length(moved) > reached - 1e-5


@pytest.mark.parametrize("model", MODELS)
@given(chosen=tables)
def test_any_small_table_gives_finite_scores_and_ties_the_unrated(model, chosen):
    found = scores(model(), np.pad(chosen, [(0, 1), (2, 1)]))
    assert np.isfinite(found).all()
    assert not np.ptp(found[:, [0, 1, -1]], axis=1).any()
    assert np.isfinite(scores(model(), chosen)).all()


@pytest.mark.parametrize("model", MODELS)
def test_the_size_of_blocks_changes_nothing(model, monkeypatch):
    random = np.random.default_rng(0)
    chosen = random.random((90, 70)) < random.random((90, 1))
    whole = scores(model(), chosen)
    monkeypatch.setattr(machine, "BLOCK_CELLS", 1000)
    np.testing.assert_allclose(scores(model(), chosen), whole, atol=1e-8)


@pytest.mark.parametrize("model", MODELS)
def test_140000_items_are_refused_by_name(model):
    with pytest.raises(TooLarge, match=rf"^{model.__name__} would need [\d,.]+ GB"):
        model().fit(dataset(np.eye(3, 140_000)))


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_each_beats_popularity_on_movielens(real, model):
    train, test = next(splits.k_fold(real("ml-100k"), 5, predefined=True))
    ours, plain = (metrics.doa(m().fit(train), train, test) for m in (model, models.Popularity))
    assert ours.macro > plain.macro + 2
