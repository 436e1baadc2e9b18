"""The Gibbs sampler against exact posteriors, and ICPMFPlus on planted data."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import recnb
from recnb.errors import CannotRun
from recnb.features import item_neighbours
from recnb.machine import single_threaded
from recnb.models import BayesianMF, ICPMFPlus, Mean
from recnb.models.factorization import gibbs

USERS, ITEMS = 150, 120


def small_chain(seed, width, users=4, items=5):
    """The last item has no rating."""
    random = np.random.default_rng(seed)
    rows, columns = np.nonzero(random.random((users, items - 1)) < 0.8)
    targets = random.normal(size=len(rows))
    x, z = random.normal(size=(users, 2)), random.normal(size=(items, 3))
    left = gibbs.Factors(rows, [sparse.csr_array(x)], width, constant=0)
    groups = [sparse.csr_array(z[:, :1]), sparse.csr_array(z[:, 1:])]
    right = gibbs.Factors(columns, groups, width, constant=1)
    return gibbs.Chain(left, right, targets, random), rows, columns, targets, x, z


def test_biases_follow_the_exact_gaussian_posterior():
    chain, rows, columns, targets, x, z = small_chain(0, width=2)
    chain.users.precisions[1], chain.items.precisions[0] = [6, 2], [3, 9, 4]
    chain.noise_precisions[:] = noise = np.array([0.5, 1, 2, 0.7])
    prior = np.zeros((9, 9))
    prior[:4, :4] = x @ x.T / 6 + np.eye(4) / 2
    prior[4:, 4:] = z / [3, 9, 9] @ z.T + np.eye(5) / 4
    design = np.hstack([np.eye(4)[rows], np.eye(5)[columns]])
    covariance = np.linalg.inv(np.linalg.inv(prior) + design.T * noise[rows] @ design)
    mean = covariance @ design.T @ (noise[rows] * targets)

    draws, centres = [], []
    for _ in range(20_000):
        chain.draw_factors()
        draws.append(np.r_[chain.users.values[1], chain.items.values[0]])
        centres.append(np.r_[chain.users.expected[1], chain.items.expected[0]])
    np.testing.assert_allclose(np.mean(draws, axis=0), mean, atol=0.03)
    np.testing.assert_allclose(np.mean(centres, axis=0), mean, atol=0.03)
    np.testing.assert_allclose(np.cov(np.transpose(draws)), covariance, atol=0.03)


def test_a_factor_follows_the_exact_posterior_given_the_other_side():
    chain, rows, columns, targets, _, z = small_chain(1, width=3)
    items, partners = chain.items, np.array([1.5, -0.5, 0.8, -2], np.float32)
    items.precisions[2] = [3, 9, 4]
    design = np.eye(5)[columns] * partners[rows, None]
    prior = z / [3, 9, 9] @ z.T + np.eye(5) / 4
    covariance = np.linalg.inv(np.linalg.inv(prior) + design.T @ design)

    pairs, precisions = (items.owners, chain.users.owners, partners), np.ones(len(rows), np.float32)
    draws = []
    for _ in range(20_000):
        evidence = gibbs._evidence(*pairs, chain.errors, precisions, 5)
        gibbs._subtract(*pairs, chain.errors, items.draw(2, evidence, chain.random))
        draws.append(items.values[2].copy())
    np.testing.assert_allclose(np.mean(draws, axis=0), covariance @ design.T @ targets, atol=0.03)
    np.testing.assert_allclose(np.cov(np.transpose(draws)), covariance, atol=0.03)


@given(st.integers(0, 1000), st.integers(3, 6))
def test_running_sums_stay_equal_to_their_definitions(seed, width):
    chain, rows, columns, targets, _, z = small_chain(seed, width)
    chain.average(5)
    predictions = (chain.users.values.T @ chain.items.values)[rows, columns]
    np.testing.assert_allclose(chain.errors, targets - predictions, atol=1e-4)
    np.testing.assert_allclose(chain.items.prior_means, chain.items.weights @ z.T, atol=1e-4)


def test_learns_the_variances_of_groups_and_of_each_users_noise():
    random = np.random.default_rng(0)
    rows, columns = np.nonzero(np.ones((40, 400)))
    useful, useless = random.normal(size=(2, 400, 40))
    biases = useful @ random.normal(0, 0.3, 40) + random.normal(0, 0.5, 400)
    noise = np.repeat([0.4, 1.0], 20)
    targets = biases[columns] + random.normal(0, noise[rows])
    users = gibbs.Factors(rows, [sparse.csr_array(np.ones((40, 1)))], 3, constant=0)
    items = gibbs.Factors(columns, [sparse.csr_array(useful), sparse.csr_array(useless)], 3, 1)
    chain = gibbs.Chain(users, items, targets, random)
    chain.average(60)
    of_useful, of_useless, of_offsets = items.precisions[0] ** -0.5
    assert of_useful == pytest.approx(0.3, rel=0.35) and of_useless < 0.08
    assert of_offsets == pytest.approx(0.5, rel=0.15)
    np.testing.assert_allclose(chain.noise_precisions**-0.5, noise, rtol=0.2)


@pytest.fixture(scope="module")
def planted():
    """Items of two kinds, which all side files tell apart; users rate the kind they like more."""
    random = np.random.default_rng(0)
    kind, taste = np.arange(ITEMS) % 2, random.choice([-1, 1], USERS)
    agreement = np.outer(taste, 2 * kind - 1)
    rows, columns = np.nonzero(random.random(agreement.shape) < 0.3 + 0.2 * agreement)
    truth = 3 + agreement[rows, columns]
    ratings = {"user": rows, "item": columns, "rating": truth + random.normal(0, 0.3, len(rows))}
    about = {"item": range(ITEMS)}
    words = np.array(["whales", "dragons"])[kind]
    return recnb.read(
        pd.DataFrame(ratings),
        tags=pd.DataFrame(about | {"tag": words}),
        summaries=pd.DataFrame(about | {"text": words}),
        blocks=pd.DataFrame(about | {"block": words}),
    )


def error(model, data, is_test):
    train, test = data.split(is_test)
    predictions = model.fit(train).predict_pairs(test.rows, test.columns)
    return np.sqrt(np.mean((predictions - test.values) ** 2))


@pytest.mark.parametrize("sweeps", [90, 900])
def test_reaches_the_noise_floor_without_side_data_however_long_it_runs(planted, sweeps):
    bare = replace(planted, tags=None, summaries=None, decompositions={})
    assert error(ICPMFPlus(sweeps=sweeps), bare, np.arange(len(bare)) % 10 == 0) < 0.33


@pytest.mark.parametrize("switch", ["tags", "summaries", "genres", None])
def test_any_one_kind_of_content_places_items_without_ratings(planted, switch):
    switches = {name: name == switch for name in ["tags", "summaries", "genres"]}
    model = ICPMFPlus(sweeps=900, **switches)  # groups that say the same are slow to settle
    found = error(model, planted, planted.columns % 11 == 0)
    assert found < 0.45 if switch else found > 0.7


def test_an_unrated_item_with_no_neighbours_counts_as_the_least_rated_one(planted):
    train, _ = planted.split(planted.columns == 0)
    _, (activity, *_) = ICPMFPlus(tags=False, summaries=False).features(train)
    logs = activity.toarray()[:, 1]
    assert logs[0] == logs[1:].min() < logs.max()


def test_the_implicit_term_reads_taste_from_what_was_rated(planted):
    """Some users keep only their ratings of neutral items, whose values say nothing."""
    ratings = planted.ratings
    likes_even = ratings.assign(even=ratings.item.astype(int) % 2 == 0).groupby("user").even.mean()
    markers = [
        (user, f"neutral {share > 0.5} {k}", 3.0)
        for user, share in likes_even.items()
        for k in range(3)
    ]
    data = recnb.read(pd.concat([ratings, pd.DataFrame(markers, columns=ratings.columns)]))
    is_test = (data.rows % 5 == 0) & (data.values != 3)
    assert error(ICPMFPlus(), data, is_test) < 0.5
    assert error(ICPMFPlus(implicit=False, raters=False), data, is_test) > 0.65


@pytest.mark.parametrize("sweeps", [1, 25])
def test_pairs_and_whole_rows_agree_and_keep_to_the_scale(planted, sweeps):
    model = ICPMFPlus(sweeps=sweeps).fit(planted)
    scores = model.scores(planted.users)
    pairs = model.predict_pairs(*np.indices(planted.shape).reshape(2, -1))
    np.testing.assert_allclose(scores.ravel(), pairs, atol=1e-4)
    assert planted.scale[0] <= scores.min() and scores.max() <= planted.scale[1]


def test_chains_differ_and_are_averaged_alike_on_any_number_of_threads(planted):
    one, three = (ICPMFPlus(sweeps=18, chains=n).fit(planted) for n in (1, 3))
    users, items = (np.split(each, 3, axis=1) for each in (three.user_vectors, three.item_vectors))
    np.testing.assert_allclose(3 * users[0], one.user_vectors, rtol=1e-5)
    assert np.array_equal(items[0], one.item_vectors) and not np.allclose(items[1], items[0])
    with single_threaded():
        alone = ICPMFPlus(sweeps=18, chains=3).fit(planted)
    assert np.array_equal(alone.item_vectors, three.item_vectors)


def test_equal_ratings_are_predicted_and_one_class_data_is_refused(planted):
    equal = replace(planted, values=np.full(len(planted), 4.0))
    assert (ICPMFPlus(sweeps=5).fit(equal).scores(equal.users) == 4).all()
    with pytest.raises(CannotRun, match="one-class"):
        ICPMFPlus().fit(recnb.read(planted.ratings[["user", "item"]]))


def test_a_new_item_borrows_popularity_and_raters_from_its_rated_neighbours(sample):
    train, _ = sample.split(sample.columns == sample.item_counts.argmax())
    new, (_, groups) = sample.item_counts.argmax(), ICPMFPlus().features(train)
    weights = item_neighbours(train).toarray()[new] * (train.item_counts > 0)
    for group in groups[:2]:
        expected = weights @ group.toarray() / weights.sum()
        assert expected.any()
        np.testing.assert_allclose(group.toarray()[new], expected, atol=1e-9)


@pytest.fixture(scope="module")
def series():
    """Users like or dislike whole series of four, far more than there are factors for."""
    random = np.random.default_rng(0)
    rows, columns = np.nonzero(random.random((USERS, ITEMS)) < 0.4)
    liking = random.normal(0, 0.7, (USERS, ITEMS // 4))[rows, columns // 4]
    ratings = {"user": rows, "item": columns, "rating": 5 + random.normal(liking, 0.3)}
    tagged = range(1, ITEMS)  # so item 0 has no neighbours
    tags = [(item, tag) for item in tagged for tag in (f"series {item // 4}", f"part {item % 3}")]
    return recnb.read(pd.DataFrame(ratings), tags=pd.DataFrame(tags, columns=["item", "tag"]))


def test_residuals_add_the_damped_mean_of_the_users_errors_on_neighbours(series):
    plain = ICPMFPlus(factors=2, sweeps=9, chains=1, residuals=False).fit(series)
    model, before = plain.but(residuals=True).fit(series), plain.scores(series.users)
    squares = item_neighbours(series, weights="cosines").toarray() ** 2
    for row in range(0, USERS, 30):
        rated, values = (each[series.rows == row] for each in (series.columns, series.values))
        shift = squares[:, rated] @ (values - before[row, rated])
        shift /= squares[:, rated].sum(axis=1) + 0.5
        expected, user = (before[row] + shift).clip(*series.scale), series.users[row]
        np.testing.assert_allclose(model.scores([user])[0], expected, atol=1e-4)
        np.testing.assert_allclose(model.predict(user, series.items), expected, atol=1e-4)
    assert np.array_equal(model.predict(series.users, "0"), plain.predict(series.users, "0"))


def test_residuals_help_with_series_and_are_left_out_where_factors_suffice(series, sample):
    model, plain = (ICPMFPlus(chains=1, residuals=each) for each in (True, False))
    is_test = np.arange(len(series)) % 10 == 0
    assert error(model, series, is_test) < error(plain, series, is_test) - 0.02
    is_test = np.arange(len(sample)) % 10 == 0
    assert error(model, sample, is_test) == error(plain, sample, is_test)


def test_bayesian_mf_reads_no_side_data_and_beats_the_mean(planted):
    bare = replace(planted, tags=None, summaries=None, decompositions={})
    is_test = np.arange(len(bare)) % 10 == 0
    found = error(BayesianMF(), planted, is_test)
    assert found == error(BayesianMF(), bare, is_test)
    assert found < 0.33 < error(Mean(), bare, is_test)
