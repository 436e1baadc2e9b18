"""The rating models that descend, against dense formulas."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recnb import splits
from recnb.compiled.products import layout
from recnb.data import generate
from recnb.errors import CannotRun, Diverged, InputError, NotTestable
from recnb.features import item_neighbours
from recnb.models import CPMF, ICPMF, PMF, BiasedMF, Biases, Mean, SVDPlusPlus
from recnb.models.factorization.adam import Adam

DESCENDING = [PMF, CPMF, ICPMF, BiasedMF, SVDPlusPlus]


@pytest.fixture(scope="module")
def small():
    return generate(30, 20, 150)


@pytest.fixture(scope="module")
def parts(sample):
    return next(splits.k_fold(sample, 5))


def rmse(model, data):
    return np.sqrt(np.mean((model.predict_pairs(data.rows, data.columns) - data.values) ** 2))


def dense_model(model, data, targets, parameters):
    """Each model's predictions and loss as its paper writes them, in double precision."""
    a, b, *_ = parameters
    y, v, *w = (each[:, : model.factors] for each in parameters if each.ndim == 2)
    rated = data.binary.toarray()
    counts = np.maximum(rated.sum(axis=1, keepdims=True), 1)
    u = y
    if w:
        u = y + rated @ w[0] / (counts if isinstance(model, CPMF) else np.sqrt(counts))
    total = model.regularization * sum(np.sum(each**2) for each in (y, v, *w))
    if isinstance(model, BiasedMF | SVDPlusPlus):
        predictions = targets.mean() + a[:, None] + b + u @ v.T
        total += model.bias_regularization * (a @ a + b @ b)
    else:
        odds = targets.mean() / (1 - targets.mean()) if model.centred else 1
        predictions = 1 / (1 + np.exp(-u @ v.T) / odds)
    if isinstance(model, ICPMF):
        similar = item_neighbours(data, weights=model.weights).toarray()
        total += model.lambda_s * np.sum((v - similar @ v)[similar.any(axis=1)] ** 2)
    total += np.sum((targets - predictions[data.rows, data.columns]) ** 2)
    return predictions, total / 2


@pytest.mark.parametrize(
    "model",
    [
        *(kind() for kind in DESCENDING),
        *(kind(centred=False) for kind in (PMF, CPMF)),
        ICPMF(centred=False, weights="cosines"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_prediction_and_loss_are_the_papers_and_the_gradient_its_slope(model, small):
    data = replace(small, summaries=None, tags=small.tags[small.tags["column"] > 2])
    data, _ = data.split((data.rows == 0) | (data.columns == 5))  # two without ratings
    model, random = model.but(spread=0.5, regularization=0.3), np.random.default_rng(0)
    targets = model.targets(data)
    model.mean = float(targets.mean())
    ratings = layout(sparse.csr_array((targets, (data.rows, data.columns)), shape=data.shape))
    loss = model.start(data, ratings, random)
    for biases in (each for each in loss.parameters if each.ndim == 1):
        biases += random.normal(0, 0.1, len(biases))
    exact = [each.astype(float) for each in loss.parameters]
    predictions, expected = dense_model(model, data, targets, exact)
    loss.evaluate()  # nothing may be left over from an earlier call
    value, squared_errors = loss.evaluate()
    assert value == pytest.approx(expected, 1e-5)
    errors = predictions[data.rows, data.columns] - targets
    assert squared_errors == pytest.approx(errors @ errors, 1e-5)
    found = model.predict_targets(*np.indices(data.shape).reshape(2, -1))
    np.testing.assert_allclose(found, predictions.ravel(), atol=1e-5)

    # Finite differences along random directions, for each array of parameters.
    for place, gradient in [*enumerate(loss.gradients)] * 5:
        direction = random.normal(size=gradient.shape)
        above, below = list(exact), list(exact)
        above[place], below[place] = (exact[place] + s * direction for s in (1e-6, -1e-6))
        rise = np.subtract(*(dense_model(model, data, targets, at)[1] for at in (above, below)))
        assert np.sum(gradient * direction) == pytest.approx(rise / 2e-6, rel=1e-4, abs=1e-4)


def test_adam_follows_its_papers_listing():
    random = np.random.default_rng(0)
    expected, first, second = random.normal(size=9), 0, 0
    values = expected.astype(np.float32)
    adam = Adam(values)
    for step in range(1, 30):
        gradient = random.normal(size=9)
        adam.step(gradient, 0.1)
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        expected -= 0.1 * first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.999**step)) + 1e-8)
    np.testing.assert_allclose(values, expected, atol=1e-5)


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
    expected = CPMF(regularization=0.01).fit(small).scores(small.users)
    found = ICPMF(regularization=0.01, lambda_s=0).fit(small).scores(small.users)
    assert np.array_equal(found, expected)


def stock_as_a_table(train):
    S = item_neighbours(train).tocoo()
    return pd.DataFrame({"item": train.items[S.row], "other": train.items[S.col], "weight": S.data})


@pytest.mark.parametrize("seed", [0, 3])
@pytest.mark.parametrize(
    "stock", [item_neighbours, stock_as_a_table, lambda train: item_neighbours(train).toarray()]
)
def test_plugging_in_the_stock_neighbours_changes_nothing(parts, stock, seed):
    train = parts[0]
    expected = ICPMF(seed=seed).fit(train).scores(train.users)
    found = ICPMF(seed=seed, similarity=stock).fit(train).scores(train.users)
    assert np.array_equal(found, expected)


def test_plugged_neighbours_need_no_text_and_place_an_item_without_ratings(parts):
    bare = replace(parts[0], tags=None, summaries=None)
    new, twin = bare.items[np.argsort(bare.item_counts)[-2:]]
    train, _ = bare.split(bare.columns == bare.item_columns(new))
    model = ICPMF(similarity=pd.DataFrame([(new, twin)]), regularization=0.05).fit(train)
    assert model.similar_items(new, n=1).item.tolist() == [twin]
    with pytest.raises(NotTestable, match="tags"):
        ICPMF().fit(train)


def test_a_row_of_stored_zeros_is_no_neighbours(small):
    zeros = ICPMF(similarity=lambda train: 0 * item_neighbours(train)).fit(small)
    expected = ICPMF(lambda_s=0).fit(small).scores(small.users)
    assert np.array_equal(zeros.scores(small.users), expected)


@pytest.mark.parametrize(
    ("matrix", "message"), [(np.ones((3, 3)), "shape"), (np.full((20, 20), np.nan), "NaN")]
)
def test_wrong_neighbours_name_the_setting(small, matrix, message):
    with pytest.raises(InputError, match=f"ICPMF: similarity.*{message}"):
        ICPMF(similarity=lambda train: matrix).fit(small)


def test_keeps_the_best_iteration_and_stops_after_its_patience(parts):
    train = parts[0]
    model = CPMF(patience=25).fit(train)
    errors = model.curve.validation
    assert errors[model.best_iteration] == pytest.approx(errors.min(), abs=1e-4)
    assert model.stopped_early
    assert len(errors) - 1 == model.iterations_run == model.best_iteration + 25
    cut_short = CPMF(iterations=model.best_iteration).fit(train)
    assert not cut_short.stopped_early
    assert np.array_equal(cut_short.scores(train.users), model.scores(train.users))


def test_small_steps_get_across_the_flat_start(parts):
    model = CPMF(learning_rate=0.0002, spread=0.001, patience=5).fit(parts[0])
    assert model.curve.validation[model.best_iteration] < 0.95 * model.curve.validation[0]


def test_the_smallest_step_of_the_grid_ends_by_patience(parts):
    step = min(CPMF.grid["learning_rate"])
    model = CPMF(learning_rate=step, regularization=0.001, centred=False).fit(parts[0])
    assert model.stopped_early and model.best_iteration > 2000


def test_without_stopping_every_iteration_is_run_and_the_last_is_kept(small):
    model = PMF(stopping=0).fit(small)
    assert model.best_iteration == model.iterations_run == 2000 and not model.stopped_early
    assert rmse(model, small) == pytest.approx(model.curve.training.iloc[-1], 1e-4)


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


@pytest.mark.parametrize("kind", [Biases, *DESCENDING])
def test_defaults_beat_the_mean_and_on_very_sparse_data_at_least_match_it(kind, parts):
    train, test = parts
    assert rmse(kind().fit(train), test) < 0.9 * rmse(Mean().fit(train), test)
    for seed in range(5):
        few, _ = splits.thin(train, 0.1, seed)
        # 0.002 is the smallest difference in RMSE that the study calls one.
        assert rmse(kind().fit(few), test) < rmse(Mean().fit(few), test) + 0.002


@pytest.mark.slow
@pytest.mark.parametrize("name", ["douban-books", "ml-content", "ml-100k"])
def test_defaults_beat_the_mean_on_real_data(real, name):
    train, test = next(splits.k_fold(real(name), 10))
    for kind in [Biases, *DESCENDING]:
        if kind is not ICPMF or train.tags is not None:
            assert rmse(kind().fit(train), test) < rmse(Mean().fit(train), test), kind


def test_svd_plus_plus_reaches_the_error_of_surprise(parts):
    surprise = pytest.importorskip("surprise")
    train, test = parts
    columns, reader = ["user", "item", "rating"], surprise.Reader(rating_scale=train.scale)
    converted = surprise.Dataset.load_from_df(train.ratings[columns], reader)
    peer = surprise.SVDpp(random_state=0).fit(converted.build_full_trainset())
    theirs = surprise.accuracy.rmse(peer.test(test.ratings[columns].to_numpy()), verbose=False)
    assert rmse(SVDPlusPlus().fit(train), test) <= theirs
