"""The rating models, against dense formulas and an independent implementation's values."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recnb import metrics, splits
from recnb.data import generate
from recnb.errors import CannotRun, Diverged
from recnb.features.text import item_neighbours
from recnb.models import CPMF, ICPMF, PMF, BiasedMF, Biases, Mean, SVDPlusPlus
from recnb.models.factorization.descent import Loss

DESCENDING = [PMF, CPMF, ICPMF, BiasedMF, SVDPlusPlus]


@pytest.fixture(scope="module")
def small():
    return generate(30, 20, 150)


@pytest.fixture(scope="module")
def parts(sample):
    return next(splits.k_fold(sample, 5))


def dense_loss(model, data, targets, values):
    """Each model's loss as its paper writes it, in double precision."""
    (users, items), size = data.shape, model.factors
    y, v, w = np.split(values[:, :size], [users, users + items])
    rated = data.binary.toarray()
    counts = np.maximum(rated.sum(axis=1, keepdims=True), 1)
    u = y
    if isinstance(model, CPMF | SVDPlusPlus):
        u = y + rated @ w / (counts if isinstance(model, CPMF) else np.sqrt(counts))
    total = model.regularization * np.sum(values[:, :size] ** 2)
    if isinstance(model, BiasedMF):
        a, b = values[:users, size], values[users : users + items, size + 1]
        predictions = targets.mean() + a[:, None] + b + u @ v.T
        total += model.bias_regularization * (a @ a + b @ b)
    else:
        predictions = 1 / (1 + np.exp(-u @ v.T))
    if isinstance(model, ICPMF):
        similar = item_neighbours(data).toarray()
        total += model.lambda_s * np.sum((v - similar @ v)[similar.any(axis=1)] ** 2)
    return (total + np.sum((targets - predictions[data.rows, data.columns]) ** 2)) / 2


@pytest.mark.parametrize("kind", DESCENDING)
@pytest.mark.parametrize("factors", [3, 10])
def test_the_loss_is_the_papers_and_the_gradient_its_finite_differences(kind, factors, small):
    data = replace(small, summaries=None, tags=small.tags[small.tags["column"] > 2])
    model = kind(factors, spread=0.5, regularization=0.3)
    targets = model.targets(data)
    model.mean = float(targets.mean())
    matrix = sparse.csr_array((targets, (data.rows, data.columns)), shape=data.shape)
    loss, random = Loss(model, matrix, model.contrasts(data)), np.random.default_rng(0)
    values = loss.start(random)
    values += (loss.penalty > 0) * random.normal(0, 0.1, values.shape)  # biases start at 0
    exact = values.astype(float)
    assert loss.evaluate(values) == pytest.approx(dense_loss(model, data, targets, exact), 1e-5)

    expected = np.zeros_like(exact)
    for place in np.ndindex(exact.shape):
        nudge = np.zeros_like(exact)
        nudge[place] = 1e-5
        above, below = (dense_loss(model, data, targets, exact + s * nudge) for s in (1, -1))
        expected[place] = (above - below) / 2e-5
    np.testing.assert_allclose(loss.gradient, expected, rtol=1e-4, atol=1e-4)


def test_biases_solve_the_ridge_regression(small):
    users, items = small.shape
    design = np.hstack([np.eye(users)[small.rows], np.eye(items)[small.columns]])
    ridge, mean = np.diag([2.0] * users + [7.0] * items), small.values.mean()
    solved = np.linalg.solve(design.T @ design + ridge, design.T @ (small.values - mean))
    expected = (mean + solved[:users, None] + solved[users:]).clip(*small.scale)
    np.testing.assert_allclose(Biases(2, 7).fit(small).scores(small.users), expected, atol=1e-5)


@given(
    st.sampled_from([Mean, Biases, *DESCENDING]), st.sampled_from([0.5, 2, 16]), st.integers(-9, 9)
)
def test_predictions_follow_a_change_of_scale(small, kind, stretch, shift):
    moved = kind().fit(replace(small, values=small.values * stretch + shift))
    expected = kind().fit(small).scores(small.users) * stretch + shift
    np.testing.assert_allclose(moved.scores(small.users), expected, atol=1e-6)


def test_without_its_pull_icpmf_is_cpmf(small):
    expected = CPMF().fit(small).scores(small.users)
    np.testing.assert_allclose(ICPMF(lambda_s=0).fit(small).scores(small.users), expected)


def test_keeps_the_best_iteration_and_stops_after_its_patience(parts):
    train = parts[0]
    model = CPMF(patience=25).fit(train)
    errors = model.curve.validation
    assert errors[model.best_iteration] == pytest.approx(errors.min(), abs=1e-4)
    assert len(errors) == model.best_iteration + 26
    cut_short = CPMF(iterations=model.best_iteration).fit(train)
    assert np.array_equal(cut_short.scores(train.users), model.scores(train.users))


def test_small_steps_get_across_the_flat_start(parts):
    model = CPMF(learning_rate=0.0002, spread=0.001, patience=5).fit(parts[0])
    assert model.curve.validation[model.best_iteration] < 0.95 * model.curve.validation[0]


@pytest.mark.parametrize("kind", DESCENDING)
def test_a_step_of_a_thousand_names_the_model_and_the_setting(kind, parts):
    with pytest.raises(Diverged, match=f"{kind.__name__}.*learning_rate=1000.*lower learning_rate"):
        kind(learning_rate=1000).fit(parts[0])


@pytest.mark.parametrize("kind", [Mean, Biases, *DESCENDING])
def test_one_class_data_is_refused_with_the_reason(kind, small):
    with pytest.raises(CannotRun, match=f"{kind.__name__} predicts ratings.*one-class"):
        kind().fit(replace(small, values=np.ones(len(small)), one_class=True))


def test_a_position_outside_the_data_never_reaches_the_kernel(small):
    with pytest.raises(IndexError):
        PMF().fit(small).predict_pairs(np.array([0]), np.array([10**6]))


def ten_fold_rmse(model, data):
    return np.mean([metrics.rmse(model.fit(a), a, b).mean for a, b in splits.k_fold(data, 10)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "books", "films"),
    [
        (Mean(), 0.864, 1.043),
        (Biases(), 0.749, 0.864),
        (ICPMF(content="tags"), 0.796, 0.882),
        (ICPMF(), 0.795, 0.827),
        (ICPMF(content="random"), 0.807, 0.846),
    ],
    ids=["mean", "biases", "tags", "both", "random"],
)
def test_agrees_with_an_independent_implementation(real, model, books, films):
    for name, expected in [("douban-books", books), ("ml-content", films)]:
        assert ten_fold_rmse(model, real(name)) == pytest.approx(expected, abs=0.01)


@pytest.mark.slow
def test_svd_plus_plus_reaches_the_error_of_surprise(real):
    train, test = next(splits.k_fold(real("ml-100k"), predefined=True))
    assert metrics.rmse(SVDPlusPlus().fit(train), train, test).mean <= 0.925
