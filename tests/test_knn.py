from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ratings import dataset

from recnb.errors import CannotRun, TooLarge
from recnb.models.baselines.knn import ItemKNN, UserKNN

_ = np.nan


def similarities(table, similarity):
    ratings = np.ma.masked_invalid(table)
    vectors = {
        "cosine": ratings * 0 + 1,
        "pearson": ratings - ratings.mean(axis=1, keepdims=True),
        "adjusted_cosine": ratings - ratings.mean(axis=0, keepdims=True),
    }[similarity].filled(0)
    lengths = np.maximum(np.linalg.norm(vectors, axis=1), 1e-9)
    cosines = vectors @ vectors.T / np.outer(lengths, lengths)
    return np.maximum(cosines, 0) * (1 - np.eye(len(table)))


def test_worked_example():
    # A rating of 0 counts. User 0 is nearest to user 1, at 2 / sqrt(6); item 0 to item 1, at 1.
    data = dataset([[5, 0, _, _], [1, 2, 3, _], [_, _, 4, 4], [_, _, _, _]])
    by_user, by_item = (model(neighbours=1).fit(data) for model in (UserKNN, ItemKNN))
    np.testing.assert_allclose(by_user.scores([0, 3]), [np.array([2, 2, 2, 0]) / 6**0.5, [0] * 4])
    np.testing.assert_allclose(by_item.scores([1]), [[1, 1, 0, 0.5**0.5]])


@given(
    similarity=st.sampled_from(["cosine", "pearson", "adjusted_cosine"]),
    shape=st.tuples(st.integers(1, 15), st.integers(1, 15)),
    neighbours=st.integers(1, 20) | st.none(),
    seed=st.integers(0, 99),
)
def test_against_the_dense_formulas(similarity, shape, neighbours, seed):
    random = np.random.default_rng(seed)
    table = np.where(random.random(shape) < 0.5, random.integers(-2, 6, shape), np.nan)
    table[0, 0] = 1
    data, has = dataset(table), ~np.isnan(table)
    for kind, vectors in ((UserKNN, table), (ItemKNN, table.T)):
        model = kind(neighbours, similarity).fit(data)
        kept, whole = model.similarities.toarray(), similarities(vectors, similarity)
        np.testing.assert_allclose(kept, whole * (kept > 0), atol=1e-9)
        most = neighbours or len(whole)
        assert (np.count_nonzero(kept, axis=1) <= most).all()
        best = np.sort(whole)[:, -most:]
        np.testing.assert_allclose(kept.sum(axis=1), best.sum(axis=1), atol=1e-8)
        expected = kept @ has if kind is UserKNN else has @ kept
        np.testing.assert_allclose(model.scores(data.users), expected)


def test_correlations_need_rating_values():
    data = replace(dataset([[1, 1], [1, _]]), one_class=True)
    with pytest.raises(CannotRun, match="pearson needs rating values"):
        ItemKNN(similarity="pearson").fit(data)


def test_too_many_neighbours_are_refused(monkeypatch):
    monkeypatch.setenv("RECNB_MEMORY_GB", "0.001")
    data = dataset(np.ones((1, 1000)))
    assert ItemKNN(neighbours=5).fit(data).similarities.nnz == 5000
    with pytest.raises(TooLarge, match="ItemKNN would need"):
        ItemKNN(neighbours=1000).fit(data)
