"""EASE, RP3beta and the blend, against their dense formulas."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from ratings import all_scores, dataset, drawn, scaled
from scipy import stats

from recnb.models import EASE, WALS, Blend, ItemKNN, MarkovRandomField, NaiveBayes, RP3beta

seeds = st.integers(0, 10_000)


@given(seeds, st.sampled_from([(6, 10), (10, 6), (14, 10, 0.15), (40, 6, 0.3)]))
def test_ease_is_a_ridge_regression_for_each_item(seed, shape):
    ratings, _, _ = drawn(seed, *shape)
    rated = 1.0 * ~np.isnan(ratings)
    scores = all_scores(EASE(regularization=2), dataset(ratings))
    for item in range(shape[1]):
        others = np.delete(rated, item, axis=1)
        gram = others.T @ others + 2 * np.eye(shape[1] - 1)
        expected = others @ np.linalg.solve(gram, others.T @ rated[:, item])
        np.testing.assert_allclose(scores[:, item], expected, atol=1e-6)


@given(seeds)
def test_rp3beta_is_the_dense_formula(seed):
    ratings, _, _ = drawn(seed)
    rated = 1.0 * ~np.isnan(ratings)
    links = scaled(rated.T) ** 0.7 @ scaled(rated) ** 0.7 / rated.sum(axis=0).clip(1) ** 0.3
    np.fill_diagonal(links, 0)
    scores = all_scores(RP3beta(alpha=0.7, beta=0.3, neighbours=None), dataset(ratings))
    np.testing.assert_allclose(scores, rated @ links, atol=1e-8)


@given(seeds, st.sampled_from([(6, 10), (10, 6), (14, 10, 0.15), (40, 6, 0.3)]))
def test_scores_add_up_the_similarities_of_the_users_items(seed, shape):
    data = dataset(drawn(seed, *shape)[0])
    for model in (EASE(2), RP3beta(), ItemKNN(3), NaiveBayes(), MarkovRandomField()):
        scores = all_scores(model, data)
        weights = np.array([model.item_similarities(column) for column in range(shape[1])])
        # The first user has no items, so their scores are the biases.
        np.testing.assert_allclose(data.binary @ weights, scores - scores[0], atol=1e-5)


def test_the_blend_weighs_its_parts_standard_scores():
    ratings = drawn(0, 30, 20)[0]
    data = dataset(np.hstack([ratings, ratings[:, -1:]]))
    settings = {"factors": 4, "regularization": 2, "confidence": 3, "iterations": 5, "seed": 1}
    wals, ease = (stats.zscore(all_scores(m, data)[1:], 1) for m in (WALS(**settings), EASE(7)))
    scores = all_scores(Blend(0.3, ease_regularization=7, **settings), data)
    np.testing.assert_allclose(scores[1:], 0.3 * wals + 0.7 * ease, atol=1e-5)
    assert not scores[0].any()
    np.testing.assert_array_equal(scores[:, -1], scores[:, -2])
