"""What every model promises."""

import inspect
import pydoc
import re
from copy import deepcopy
from dataclasses import asdict, fields, replace

import numpy as np
import pandas as pd
import pytest

import recnb
from recnb import metrics, models, splits
from recnb.errors import CannotRun, InputError
from recnb.machine import single_threaded

NO_MODELS = {"Model", "Ranker", "Predictor", "load", "power_method"}
KINDS = [getattr(models, name) for name in models.__all__ if name not in NO_MODELS]
PREDICTORS = [kind for kind in KINDS if issubclass(kind, models.Predictor)]
every_model = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)


@pytest.fixture(scope="module")
def parts(sample):
    return next(splits.k_fold(sample, 5))


@pytest.fixture(scope="module", params=KINDS, ids=lambda kind: kind.__name__)
def fitted(request, parts):
    return request.param().fit(deepcopy(parts[0]))


def test_scores_every_item_for_every_user_whatever_the_batch(fitted, sample):
    scores = fitted.scores(sample.users)
    assert scores.shape == sample.shape and np.isfinite(scores).all()
    rows = [7, 3, 7]
    slack = 1e-5 * np.abs(scores[rows]).max()
    np.testing.assert_allclose(fitted.scores(sample.users[rows]), scores[rows], atol=slack)


def test_recommends_the_best_items_that_the_user_lacks(fitted, parts):
    train = parts[0]
    user = train.ratings.user.iloc[0]
    scores = pd.Series(fitted.scores([user])[0], train.items)
    unseen = scores.drop(train.ratings.query("user == @user").item)
    top = fitted.recommend(user, n=5)
    slack = 1e-5 * unseen.abs().max()
    np.testing.assert_allclose(unseen[top.item], unseen.nlargest(5), atol=slack)
    if getattr(fitted, "tie_breaker", None) is None:
        np.testing.assert_allclose(top.score, unseen[top.item], atol=slack)
    assert sorted(fitted.recommend(user, n=10_000).item) == sorted(unseen.index)


def test_equal_scores_are_listed_by_popularity(fitted, parts):
    train = parts[0]
    for user in train.users[np.argsort(train.user_counts)[:3]]:
        top = fitted.recommend(user, n=50)
        top["raters"] = train.item_counts[train.item_columns(top.item)]
        assert top.equals(top.sort_values(["score", "raters"], ascending=False, kind="stable"))


def test_recommends_to_a_list_of_users_as_to_each(fitted, sample):
    users = sample.users[[7, 3, 7]]
    together = fitted.recommend(users, n=4)
    apart = pd.concat([fitted.recommend(user, n=4) for user in users], ignore_index=True)
    assert list(together.user) == list(users.repeat(4))
    pd.testing.assert_frame_equal(together.drop(columns="user"), apart, rtol=1e-4)


def test_similar_items_share_a_theme_or_there_is_a_reason(fitted, parts):
    train = parts[0]
    if type(fitted) is models.BiasedMF:  # on so few ratings, its default shrinks the factors to 0
        fitted = fitted.but(regularization=0.5).fit(train)
    items = train.items[np.argsort(-train.item_counts)[:40]]
    try:
        tables = {item: fitted.similar_items(item, n=5) for item in items}
    except CannotRun as refusal:
        assert "no notion of similar items" in str(refusal)
        return
    for item, table in tables.items():
        assert 0 < len(table) <= 5 and item not in set(table.item)
        assert table.score.is_monotonic_decreasing and list(table.title) == titles(train, table)
    shares_a_block = (train.blocks @ train.blocks.T).toarray() > 0
    found = [
        shares_a_block[train.item_columns(item), train.item_columns(table.item)].mean()
        for item, table in tables.items()
    ]
    assert np.mean(found) > shares_a_block[train.item_columns(items)].mean()


def titles(data, table):
    return list(data.titles[data.item_columns(table.item)])


def test_names_an_unknown_id(fitted):
    with pytest.raises(InputError, match="nobody"):
        fitted.recommend("nobody")


def test_learns_something(fitted, parts):
    train, test = parts
    if isinstance(fitted, models.Ranker):
        assert metrics.auc(fitted, train, test).mean > 0.55
    else:
        predictions = fitted.predict(test.ratings.user, test.ratings.item)
        assert train.scale[0] <= predictions.min() and predictions.max() <= train.scale[1]
        assert metrics.rmse(fitted, train, test).mean <= rmse_of_the_mean(train, test) + 1e-6


def rmse_of_the_mean(train, test):
    return np.sqrt(np.mean((test.values - train.values.mean()) ** 2))


@pytest.fixture(scope="module")
def generous(sample):
    """Like ratings of books: few for each user, mostly fours and fives, and mostly noise."""
    random = np.random.default_rng(0)
    users, items = (random.normal(0, 0.35, size) for size in sample.shape)
    stars = random.normal(4.2 + users[sample.rows] + items[sample.columns], 0.75)
    data = replace(sample, values=stars.round().clip(1, 5))
    return data.split(random.random(len(data)) < 0.5)


@pytest.mark.parametrize("kind", PREDICTORS, ids=lambda kind: kind.__name__)
def test_no_rating_model_loses_to_the_mean_on_few_and_high_ratings(kind, generous):
    train, test = generous
    error = metrics.rmse(kind().fit(train), train, test).mean
    assert error <= rmse_of_the_mean(train, test) + 1e-6


def test_that_data_exposes_a_rating_model_that_overfits(generous):
    train, test = generous
    model = models.PMF(regularization=0.001, stopping=0).fit(train)
    assert metrics.rmse(model, train, test).mean > rmse_of_the_mean(train, test)


def test_a_refit_on_one_thread_gives_the_same(fitted, parts, sample):
    again = type(fitted)().fit(parts[1])
    with single_threaded():
        again.fit(deepcopy(parts[0]))
    expected = fitted.scores(sample.users)
    slack = 1e-4 * np.abs(expected).max()
    np.testing.assert_allclose(again.scores(sample.users), expected, atol=slack)
    assert asdict(again) == asdict(type(fitted)())


def contents(data):
    """Every array of the data, the cached ones included, as bytes."""
    arrays = [data.rows, data.columns, data.values, data.user_counts, data.item_counts]
    for matrix in (data.matrix, data.binary, data.trust, data.blocks):
        arrays += [matrix.data, matrix.indices, matrix.indptr]
    return [replace(data).fingerprint, *(array.tobytes() for array in arrays)]


def test_leaves_its_data_unchanged(fitted, parts, sample):
    train = fitted.fitted_on
    fitted.recommend(sample.users)
    assert contents(train) == contents(parts[0])


def test_is_never_judged_on_ratings_that_it_learned_from(fitted, parts):
    train, test = parts
    with pytest.raises(InputError, match="both the training and the test set"):
        metrics.auc(fitted, test.split(test.rows >= 0)[0], train)


def test_one_item_goes_with_many_users(sample):
    model, rows = models.PMF(iterations=2).fit(sample), np.arange(3)
    assert np.array_equal(model.predict_pairs(rows, [5]), model.predict_pairs(rows, [5, 5, 5]))


def test_is_the_same_after_saving_and_loading(fitted, sample, tmp_path):
    fitted.save(tmp_path / "model")
    loaded, users = models.load(tmp_path / "model"), sample.users[:5]
    assert loaded == fitted and np.array_equal(loaded.scores(users), fitted.scores(users))
    assert loaded.recommend(users).equals(fitted.recommend(users))


@every_model
def test_help_shows_a_plain_signature_and_explains_every_setting(kind):
    text = pydoc.render_doc(kind, renderer=pydoc.plaintext) + str(inspect.signature(kind))
    assert "Annotated" not in text and "FieldInfo" not in text
    # An entry begins with one name or several, which a colon or the line's end follows.
    entries = re.findall(r"(?m)^ *(\w+(?:, \w+)*) ?(?::|$)", kind.__doc__)
    assert {each.name for each in fields(kind) if each.init} <= set(", ".join(entries).split(", "))


@every_model
def test_asks_to_be_fitted_first(kind):
    with pytest.raises(InputError, match="fit"):
        kind().scores(["1"])


@every_model
def test_takes_every_value_of_its_grid_and_refuses_nonsense(kind):
    for name, values in kind().grid.items():
        assert [kind().but(**{name: value}).get_settings()[name] for value in values] == values
    for name in asdict(kind()):
        with pytest.raises(InputError, match=name):
            kind(**{name: "nonsense"})


def awkward(users, items, share, values):
    """Ratings with all side files, which also name a user and an item that have no rating."""
    random = np.random.default_rng(0)
    rows, columns = np.nonzero(random.random((users, items)) < share)
    ratings = pd.DataFrame({"user": rows, "item": columns})
    if values:
        ratings["rating"] = random.choice(values, len(rows))
    named = [columns[0], columns[-1], "unrated"]
    return recnb.read(
        ratings,
        blocks=pd.DataFrame({"item": named, "block": ["a", "b", "a"]}),
        tags=pd.DataFrame({"item": named, "tag": ["x", "x", "y"]}),
        summaries=pd.DataFrame({"item": named, "text": ["red fox", "the", "red hen"]}),
        trust=pd.DataFrame({"user": [rows[0], "lurker"], "friend": [rows[-1], rows[0]]}),
    )


AWKWARD = {
    "tiny": (10, 10, 0.5, [1, 2, 3, 4, 5]),
    "three items": (20, 3, 0.6, [1, 5]),
    "very sparse": (60, 80, 0.008, [0.5, 4.5]),
    "full": (8, 6, 1.0, [1, 2, 3]),
    "zero is a rating": (12, 12, 0.4, [0, 1, 10]),
    "negative": (12, 12, 0.4, [-10, 0, 10]),
    "one-class": (12, 12, 0.4, None),
}


@every_model
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_data_gives_finite_scores_or_a_reason(kind, case):
    data = awkward(*AWKWARD[case])
    try:
        model = kind().fit(data)
    except CannotRun as refusal:
        is_fair = case == "negative" or (case == "one-class" and issubclass(kind, models.Predictor))
        assert is_fair, refusal
    else:
        assert np.isfinite(model.scores(data.users)).all()
        first = data.ratings.user.iloc[0]
        assert model.recommend(int(first)).equals(model.recommend(first))
