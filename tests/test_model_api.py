"""What the base classes do for any model, a reader's included."""

import copy
import pickle
import pydoc
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import recnb
from recnb import metrics, models, splits
from recnb.errors import CannotRun, Diverged, InputError
from recnb.models import storage
from recnb.models.base import Count


@pytest.fixture(scope="module")
def parts(sample):
    return next(splits.k_fold(sample, 5))


@dataclass
class Fixed(models.Ranker):
    """Gives every user the same scores."""

    values: Any = 0.0

    def learn(self, train):
        self.width = len(train.items)

    def score_rows(self, rows):
        return np.broadcast_to(self.values, (len(rows), self.width))


@dataclass
class Factored(models.Ranker):
    factors: Any = None

    def learn(self, train):
        self.user_factors, self.item_factors = self.factors(train)


@dataclass
class Pluggable(models.Ranker):
    """Stands for one of recnb's own models that takes a plug-in.

    Settings:
        size: How many.
        weights: A function or a table.
    """

    __module__ = "recnb.models.base"

    size: Count = 1
    weights: Callable | pd.DataFrame | dict[str, Callable] | None = None

    def learn(self, train):
        pass

    def score_rows(self, rows):
        raise NotImplementedError


def vandalise(train):
    train.binary.data[:] = 0
    train.matrix.indices[:] = 0
    train.rows[:] = 0
    train.item_counts[:] = 0
    train.user_counts[::2] = 0
    train.trust.indices[:] = 0
    train.blocks.indices[:] = 0
    train.tags["tag"] = "gone"
    train.summaries[:] = "gone"
    train.decompositions.clear()


def test_nothing_that_a_readers_model_does_reaches_the_data(parts):
    class Vandal(models.Popularity):
        def learn(self, train):
            super().learn(train)
            vandalise(train)

    train, test = copy.deepcopy(parts)
    honest = models.Popularity().fit(train)
    user = train.users[train.user_counts.argmax()]
    expected = honest.recommend(user), metrics.auc(honest, train, test).mean
    vandal = Vandal().fit(train)
    vandalise(Fixed().fit(train).fitted_on)
    assert replace(train).fingerprint == parts[0].fingerprint
    assert (train.matrix != parts[0].matrix).nnz == 0 and train.binary.sum() == len(train)
    assert vandal.recommend(user).equals(expected[0])
    assert metrics.auc(vandal, train, test).mean == expected[1]
    assert np.array_equal(vandal.fitted_on.user_counts, train.user_counts)  # Kendall's tau reads it
    with pytest.raises(InputError, match="both the training and the test set"):
        metrics.auc(vandal, test, train)


def test_a_model_that_edits_the_positions_it_is_asked_about_changes_no_metric(parts):
    class Careless(models.Biases):
        def predict_pairs(self, rows, columns):
            predictions = super().predict_pairs(rows, columns)
            rows[:] = columns[:] = 0
            return predictions

    train, test = copy.deepcopy(parts)
    careless, honest = Careless().fit(train), models.Biases().fit(train)
    for metric in (metrics.rmse, metrics.auc):
        assert metric(careless, train, test).mean == metric(honest, train, test).mean
    assert test.ratings.equals(parts[1].ratings)


def test_only_a_function_among_the_settings_costs_a_built_in_model_a_copy(sample):
    for weights in (None, pd.DataFrame({"a": [1]})):
        assert Pluggable(weights=weights).fit(sample).fitted_on is sample
    for weights in (len, {"genre": len}):
        private = Pluggable(weights=weights).fit(sample).fitted_on
        assert not np.shares_memory(private.rows, sample.rows)
    with pytest.raises(InputError, match="weights=3: input should be callable, or .*DataFrame"):
        Pluggable(weights=3)


def test_ties_go_to_the_more_popular_item(parts):
    train = parts[0]
    top = Fixed().fit(train).recommend(train.users[0], 20)
    unrated = train.item_counts[train.binary[[0]].toarray()[0] == 0]
    assert list(train.item_counts[train.item_columns(top.item)]) == sorted(unrated)[::-1][:20]


def test_minus_infinity_masks_an_item_and_the_other_oddities_are_divergence(sample):
    is_allowed = np.arange(len(sample.items)) % 50 == 0
    model = Fixed(np.where(is_allowed, 1.0, -np.inf)).fit(sample)
    listed = model.recommend(sample.users, 100).item
    assert set(listed) == set(sample.items[is_allowed])
    assert np.isneginf(model.scores(sample.users[0])).sum() == (~is_allowed).sum()
    for value in (np.nan, np.inf):
        with pytest.raises(Diverged):
            Fixed(np.where(is_allowed, value, 0)).fit(sample).recommend(sample.users[0])


@pytest.mark.parametrize("form", [sparse.coo_matrix, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("items_too", [False, True])
def test_factors_may_be_sparse_or_tables(parts, form, items_too):
    train, test = parts
    users, items = train.binary.toarray(), (train.binary.T @ train.binary).toarray()
    dense = Factored(lambda _: (users, items)).fit(train)
    model = Factored(lambda _: (form(users), form(items) if items_too else items)).fit(train)
    assert np.array_equal(model.scores(train.users), dense.scores(train.users))
    assert metrics.auc(model, train, test).mean == metrics.auc(dense, train, test).mean


def test_factors_of_the_wrong_shape_are_named(sample):
    with pytest.raises(InputError, match=r"must have the shapes \(\d+, k\)"):
        Factored(lambda train: (train.user_counts, train.item_counts)).fit(sample)


def test_a_ranker_learns_from_likes_and_recommends_nothing_that_was_rated(sample):
    votes = replace(sample, values=(sample.values > 3) * 1.0, has_dislikes=True)
    model = models.Popularity().fit(votes)
    assert np.array_equal(model.scores(votes.users[0])[0], votes.matrix.sum(axis=0))
    listed = model.recommend(votes.users, len(votes.items))
    assert len(listed) == np.prod(votes.shape) - len(votes) and listed.merge(votes.ratings).empty
    assert len(models.Mean().fit(votes).fitted_on) == len(votes)
    with pytest.raises(CannotRun, match="no training ratings"):
        models.Popularity().fit(votes.subset(votes.values == 0))


def test_a_list_of_users_adds_a_column_even_for_one_user_or_none(sample):
    model = models.Popularity().fit(replace(sample, titles=pd.Series("a " + sample.items)))
    assert list(model.recommend(sample.users[0])) == ["item", "score", "title"]
    for users in ([], [sample.users[0]]):
        table = model.recommend(users, 3)
        assert list(table) == ["user", "item", "score", "title"] and len(table) == 3 * len(users)
        assert list(table.title) == list("a " + table.item)
    for n in (0, 2.5, "3"):
        with pytest.raises(InputError, match="n must be"):
            model.recommend(sample.users[0], n)


def test_similar_items_are_the_nearest_by_cosine(sample):
    vectors = np.zeros((len(sample.items), 2))
    vectors[:6] = [[2, 0], [3, 4], [80, 60], [-1, 0], [0, 1], [5, 0]]
    train = sample.subset(sample.columns != 5)  # an item with no rating has learned nothing
    model = Factored(lambda train: (np.ones((len(train.users), 2)), vectors)).fit(train)
    table = model.similar_items(train.items[0])
    assert list(table.item) == list(train.items[[2, 1, 3]])
    assert list(table.score) == pytest.approx([0.8, 0.6, -1])
    assert model.similar_items(train.items[0], 2).equals(table[:2])
    for kind in (Fixed, models.Popularity):
        with pytest.raises(CannotRun, match="no notion of similar items"):
            kind().fit(train).similar_items(train.items[0])


def test_a_model_whose_class_is_in_no_file_loads_in_another_process(sample, tmp_path):
    @dataclass
    class Local(models.Popularity):
        weigh: Any = None

        def score_rows(self, rows):
            return self.weigh(super().score_rows(rows))

    model = Local(lambda scores: -scores).fit(sample)
    model.save(tmp_path / "new" / "model")
    code = "from recnb import models; m = models.load('new/model'); print(m.was_given('weigh'))\n"
    code += f"print(*m.recommend({sample.users[0]!r}).item)"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert done.stdout.decode().split() == ["True", *model.recommend(sample.users[0]).item]


def test_saving_loses_no_file(sample, tmp_path):
    path, other = tmp_path / "model", tmp_path / "ratings.csv"
    other.write_text("user,item")
    model = models.Popularity().fit(sample)
    with pytest.raises(InputError, match="is no saved model"):
        model.save(other)
    for _ in range(2):
        model.save(path)
    saved = path.read_bytes()
    model.stream = (number for number in range(3))
    with pytest.raises(TypeError, match="generator"):
        model.save(path)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == {
        path: saved,
        other: b"user,item",
    }


def test_loading_says_what_is_wrong_with_the_file(sample, tmp_path, monkeypatch):
    path = tmp_path / "model"
    with pytest.raises(InputError, match="Cannot read"):
        models.load(path)
    models.Popularity().fit(sample).save(path)
    for content, message in [(path.read_bytes()[:500], "damaged"), (b"user,item", "is no model")]:
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(InputError, match=message):
            models.load(tmp_path / "bad")
    monkeypatch.setattr(storage, "version", lambda _: "99.0")
    with pytest.raises(InputError, match="this is 99.0: fit and save the model again"):
        models.load(path)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_what_was_given_survives_copying_and_reaches_through_a_wrapper(clone):
    model = clone(models.PopularTies(models.UserKNN(50)))
    changed = clone(model.but(seed=0, users="new"))
    names = ["neighbours", "similarity", "seed", "users"]
    assert [name for name in names if model.was_given(name)] == ["neighbours"]
    assert [name for name in names if changed.was_given(name)] == ["neighbours", "seed", "users"]
    assert changed.get_settings()["users"] == "new" and changed.grid == models.UserKNN.grid
    assert model.but(model=models.PureSVD(), factors=3).model == models.PureSVD(3)
    with pytest.raises(InputError, match="Did you mean 'neighbours'"):
        model.but(neighbors=5)


def test_help_explains_inherited_settings_once():
    @dataclass
    class Child(Pluggable):
        """Adds one.

        Parameters
        ----------
        depth
            How deep.
        """

        depth: int = 2

    class Grandchild(Child):
        """Adds none."""

    text = pydoc.render_doc(Grandchild, renderer=pydoc.plaintext)
    assert [Grandchild.__doc__.count(words) for words in ("How many.", "How deep.")] == [1, 1]
    assert "size: int = 1" in text and "Annotated" not in text
    with pytest.raises(InputError, match="size=0"):
        Grandchild(size=0)


def test_ids_that_a_spreadsheet_made_decimal_are_found_in_either_form():
    data = recnb.read(pd.DataFrame({"user": [0.0, 1.0], "item": ["a", "b"]}))
    assert data.user_rows([0.0, "1.0", 0]).tolist() == [0, 1, 0]
