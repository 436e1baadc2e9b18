from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ratings import dataset
from scipy import special, stats

import recnb
from recnb import metrics, splits
from recnb.errors import CannotRun
from recnb.models import EASE, WALS, HierarchicalRank, HierarchicalRankPlus
from recnb.models.extensions import hierarchical_rank_plus as hierarchical_plus
from recnb.models.extensions.scoring_network import ScoringNetwork


@pytest.fixture(scope="module")
def parts():
    return next(splits.k_fold(recnb.load("sample")))


@given(st.integers(0, 2**32), st.integers(1, 5))
def test_the_gradient_matches_finite_differences(seed, inputs):
    random = np.random.default_rng(seed)
    values, counted = random.normal(size=(inputs, 7, 4)), random.random((7, 4)) < 0.7
    counted[:, 0] = True
    network = ScoringNetwork(values, counted, np.ones(7), random)
    network.flat[:] = random.integers(-64, 64, len(network.flat)) / 128  # exact in float32

    def loss(place, shift):
        network.flat[place] += shift
        scores = network(values.reshape(inputs, -1)).reshape(counted.shape)
        network.flat[place] -= shift
        return np.mean(special.logsumexp(scores, axis=1, b=counted) - scores[:, 0])

    step = 2.0**-14
    slopes = [(loss(k, step) - loss(k, -step)) / (2 * step) for k in range(len(network.flat))]
    np.testing.assert_allclose(network.gradient(values, counted), slopes, atol=1e-5)


def test_the_network_learns_what_no_weighted_sum_can():
    random = np.random.default_rng(0)
    values = random.normal(size=(2, 6000, 8)).astype(np.float32)
    values[0, :, 0] = random.choice([-3, 3], 6000)  # the hidden rating is at either extreme
    network = ScoringNetwork(values[:, :5000], np.ones((5000, 8), bool), np.ones(5000), random)
    scores = network(values[:, 5000:].reshape(2, -1)).reshape(1000, 8)
    assert np.mean(scores.argmax(axis=1) == 0) > 0.9


def test_it_beats_algorithm_1_and_real_blocks_beat_shuffled_ones(parts):
    train, test = parts
    shuffled, _ = splits.ShuffleBlocks()(train, np.random.default_rng(0))

    def doa(model, train):
        return metrics.doa(model.fit(train), train, test).macro

    whole = doa(HierarchicalRankPlus(), train)
    assert whole > doa(HierarchicalRank(), train)
    assert whole > doa(HierarchicalRankPlus(), shuffled)


def test_a_user_without_ratings_gets_the_most_rated_items(parts):
    train, _ = parts[0].split(parts[0].rows == 0)
    [scores] = HierarchicalRankPlus(factorisation=False).fit(train).score_rows(np.array([0]))
    np.testing.assert_array_equal(stats.rankdata(scores), stats.rankdata(train.item_counts))


def test_dates_help_where_they_tell_what_was_rated_and_nowhere_else():
    # Each user rates 6 of the 40 items of one year, which so few ratings hardly show by themselves.
    random, ratings = np.random.default_rng(0), np.full((300, 600), np.nan)
    for user in range(300):
        ratings[user, user % 15 * 40 + random.choice(40, 6, replace=False)] = 1
    data = dataset(ratings)
    data = replace(data, times=(data.rows % 15).astype("datetime64[Y]").astype("datetime64[ms]"))
    train, test = next(splits.k_fold(data))
    model = HierarchicalRankPlus(factorisation=False)
    dated, undated = (model.but(dates=dates).fit(train) for dates in (True, False))
    assert metrics.doa(dated, train, test).macro > metrics.doa(undated, train, test).macro + 2
    without = model.but(dates=True).fit(replace(train, times=None))
    np.testing.assert_array_equal(without.scores(train.users), undated.scores(train.users))


def test_no_decompositions_is_the_same_as_data_without_blocks(parts):
    train, _ = parts
    chosen = HierarchicalRankPlus(decompositions=[]).fit(train)
    forced = HierarchicalRankPlus().fit(replace(train, decompositions={}))
    np.testing.assert_array_equal(chosen.scores(train.users), forced.scores(train.users))
    with pytest.raises(CannotRun, match="no decomposition 'colour'"):
        HierarchicalRankPlus(decompositions=["colour"]).fit(train)


def test_a_regression_too_large_to_store_is_left_out(parts, monkeypatch):
    train, _ = parts
    without = HierarchicalRankPlus(walk=False, regression=False).fit(train).scores(train.users)
    monkeypatch.setattr(hierarchical_plus, "_LARGEST_SQUARE", 1)
    limited = HierarchicalRankPlus(walk=False).fit(train).scores(train.users)
    np.testing.assert_array_equal(limited, without)


@pytest.mark.slow
def test_it_beats_its_own_ingredients_on_movielens(real):
    train, test = next(splits.k_fold(real("ml-100k"), predefined=True))
    ours, *others = (
        metrics.doa(model.fit(train), train, test)
        for model in (HierarchicalRankPlus(), EASE(), WALS())
    )
    assert all(ours.macro > other.macro and ours.micro > other.micro for other in others)
