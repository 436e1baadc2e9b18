import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import recnb
from recnb import metrics, splits
from recnb.data.dataset import Dataset, Decomposition
from recnb.errors import CannotRun, InputError, TooLarge
from recnb.models.baselines.linear import EASE, RP3beta
from recnb.models.graph import walks
from recnb.models.graph.links import Links, block_factors
from recnb.models.graph.walks import (
    HierarchicalRank,
    ItemRank,
    SimRank,
    TopicalPageRank,
    power_method,
)

seeds = st.integers(0, 10_000)
step_counts = st.sampled_from([1, 2, 4, None])


def dataset(ratings, **blocks):
    """From a dense table in which NaN is no rating."""
    rows, columns = np.nonzero(~np.isnan(ratings))
    users, items = (pd.Index(np.arange(size).astype(str)) for size in ratings.shape)
    decompositions = {
        name: Decomposition(pd.RangeIndex(a.shape[1]), sparse.csr_array(a, dtype=float))
        for name, a in blocks.items()
    }
    return Dataset(users, items, rows, columns, ratings[rows, columns], False, decompositions)


def drawn(seed, users=9, items=12):
    """Ratings of 0 to 5, with an unrated item, a user without ratings and items in no block."""
    random = np.random.default_rng(seed)
    ratings = random.integers(0, 6, (users, items)).astype(float)
    ratings[random.random(ratings.shape) < 0.6] = np.nan
    ratings[0], ratings[:, 0], ratings[1, 1:3] = np.nan, np.nan, (1, 4)
    genre, decade = (random.random((items, count)) < 0.4 for count in (3, 2))
    return ratings, genre, decade


def scaled(matrix):
    totals = np.abs(matrix).sum(axis=1, keepdims=True)
    return matrix / np.where(totals, totals, 1)


def matrices(ratings, negatives="zero", norms="raters"):
    """H, S and w, straight from their definitions."""
    rated, values = 1.0 * ~np.isnan(ratings), np.nan_to_num(ratings)
    off_diagonal = 1 - np.eye(ratings.shape[1])
    centred = rated * (values - (scaled(rated) * values).sum(axis=1, keepdims=True)).round(13)
    squares = (centred**2).T @ (rated if norms == "co-raters" else np.ones_like(rated))
    cosines = (centred.T @ centred).round(11) / np.maximum(np.sqrt(squares * squares.T), 1e-30)
    cosines = {"zero": cosines.clip(0), "absolute": abs(cosines), "keep": cosines}[negatives]
    w = scaled(np.where(values.any(axis=1, keepdims=True), values, rated))
    return scaled(rated.T @ rated * off_diagonal), scaled(cosines * off_diagonal), w


def proximity(blocks):
    return scaled(1.0 * blocks) @ scaled(1.0 * blocks.T)


def walked(transition, w, steps):
    if steps is None:
        visits = np.linalg.solve(np.eye(len(transition)) - transition.T, w.T).T
        return visits / np.where(w.any(axis=1), visits.sum(axis=1), 1)[:, None]
    mass = w
    for _ in range(steps):
        mass = mass @ transition
        mass = mass + (1 - mass.sum(axis=1, keepdims=True)) * w
    return mass


def all_scores(model, data):
    return model.fit(data).scores(data.users)


def test_the_worked_example():
    blocks = np.array([[1, 1, 0, 1, 0, 1], [0, 1, 0, 1, 1, 0], [0, 0, 1, 0, 0, 1]]).T
    x, y = block_factors(sparse.csr_array(blocks))
    d = (x @ y).toarray()
    np.testing.assert_allclose(d[1], [1 / 8, 7 / 24, 0, 7 / 24, 1 / 6, 1 / 8])
    np.testing.assert_allclose(d[5], [1 / 8, 1 / 8, 1 / 4, 1 / 8, 0, 3 / 8])
    one_each = dataset(np.where(np.eye(6), 1.0, np.nan), genre=blocks)
    np.testing.assert_allclose(all_scores(HierarchicalRank(alpha=0, beta=1), one_each), d)


@given(
    seeds,
    step_counts,
    st.sampled_from(["zero", "absolute", "keep"]),
    st.sampled_from(["raters", "co-raters"]),
)
def test_hierarchical_rank_is_the_dense_walk(seed, steps, negatives, norms):
    ratings, genre, decade = drawn(seed)
    h, s, w = matrices(ratings, negatives, norms)
    transition = 0.7 * (0.3 * h + 0.7 * s) + 0.15 * proximity(genre) + 0.05 * proximity(decade)
    model = HierarchicalRank(0.7, {"genre": 0.15, "decade": 0.05}, 0.3, steps, negatives, norms)
    scores = all_scores(model, dataset(ratings, decade=decade, genre=genre))
    np.testing.assert_allclose(model.transition(), transition, atol=1e-9)
    np.testing.assert_allclose(scores, walked(transition, w, steps), atol=1e-9)


@given(seeds, step_counts)
def test_item_rank_and_sim_rank_are_the_dense_walks(seed, steps):
    ratings, _, _ = drawn(seed)
    h, s, w = matrices(ratings)
    for model, links in ((ItemRank, h), (SimRank, s)):
        scores = all_scores(model(damping=0.6, steps=steps), dataset(ratings))
        np.testing.assert_allclose(scores, walked(0.6 * links, w, steps), atol=1e-9)


@given(seeds, step_counts, st.sampled_from([0.0, 0.3, 1.0]))
def test_topical_page_rank_is_the_walk_on_pairs(seed, steps, stay):
    ratings, genre, _ = drawn(seed)
    h, _, w = matrices(ratings)
    x = scaled(1.0 * np.column_stack([genre, ~genre.any(axis=1)]))
    items, topics = x.shape
    next_topic = stay * np.eye(topics)[:, None, :] + (1 - stay) * x
    on_pairs = 0.85 * np.einsum("ij,gjk->igjk", h, next_topic).reshape(x.size, x.size)
    mass = walked(on_pairs, (w[:, :, None] * x).reshape(len(w), -1), steps)
    expected = np.einsum("uig,ug->ui", mass.reshape(-1, items, topics), w @ x)
    scores = all_scores(TopicalPageRank(steps=steps, stay=stay), dataset(ratings, genre=genre))
    np.testing.assert_allclose(scores, expected, atol=1e-9)


def test_both_power_methods_reach_the_solved_walk():
    ratings, genre, _ = drawn(1)
    model = HierarchicalRank(steps=None)
    solved = all_scores(model, dataset(ratings, genre=genre))
    transition, w = model.transition(), model.restarts.toarray()
    np.testing.assert_allclose(power_method(transition, w), solved, atol=1e-10)
    np.testing.assert_allclose([power_method(transition, row) for row in w], solved, atol=1e-10)
    assert not np.allclose(power_method(transition, w, most=2), solved, atol=1e-4)


def test_one_step_is_the_same_with_the_links_stored(sample, monkeypatch):
    monkeypatch.setattr(walks, "repays_storing", lambda train: True)
    stored = all_scores(HierarchicalRank(), sample)
    monkeypatch.setattr(walks, "repays_storing", lambda train: False)
    monkeypatch.delattr(Links, "dense")
    np.testing.assert_allclose(all_scores(HierarchicalRank(), sample), stored, rtol=1e-10)


@pytest.mark.parametrize("steps", [1, 3, None])
def test_items_that_the_walk_cannot_tell_apart_tie(steps):
    ratings, genre, _ = drawn(2, users=40, items=60)
    twins = dataset(np.hstack([ratings, ratings]), genre=np.vstack([genre, genre]))
    first, second = np.hsplit(all_scores(HierarchicalRank(steps=steps), twins), 2)
    assert np.mean(first == second) > 0.995


def test_without_blocks_their_share_restarts():
    data = dataset(drawn(3)[0])
    np.testing.assert_array_equal(
        all_scores(HierarchicalRank(), data), all_scores(HierarchicalRank(beta=0), data)
    )
    np.testing.assert_allclose(all_scores(TopicalPageRank(), data), all_scores(ItemRank(), data))
    with pytest.raises(CannotRun, match="blocks file"):
        HierarchicalRank(beta={"genre": 0.1}).fit(data)


def test_an_unknown_decomposition_is_named():
    ratings, genre, _ = drawn(3)
    with pytest.raises(CannotRun, match="'gnre', only .'genre'"):
        HierarchicalRank(beta={"gnre": 0.1}).fit(dataset(ratings, genre=genre))


def test_equal_ratings_give_the_plain_cosine():
    ratings = np.array([[1, 1, 1], [1, 1, np.nan], [np.nan, 1, np.nan]])
    cosines = np.array([2 / np.sqrt(6), 1 / np.sqrt(2)])
    transition = SimRank(damping=0.5).fit(dataset(ratings)).transition()
    np.testing.assert_allclose(transition[0, 1:], 0.5 * cosines / cosines.sum())


def test_negative_ratings_are_refused():
    with pytest.raises(CannotRun, match="ItemRank .* negative .* -2"):
        ItemRank().fit(dataset(np.array([[1.0, -2.0]])))


@pytest.mark.parametrize(
    "settings",
    [{"alpha": 0.95}, {"alpha": 0.9, "steps": None}, {"beta": {"a": 0.2, "b": 0.1}}, {"steps": 0}],
)
def test_impossible_settings_are_refused(settings):
    with pytest.raises(InputError, match="HierarchicalRank"):
        HierarchicalRank(**settings)


def test_one_step_on_many_items_needs_no_square_matrix():
    data = recnb.data.generate(2_000, 60_000, 100_000)
    tracemalloc.start()
    scores = HierarchicalRank().fit(data).scores(data.users[:5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(scores.sum(axis=1), 1)
    assert peak < 200e6
    with pytest.raises(TooLarge, match="HierarchicalRank would need"):
        HierarchicalRank(steps=None).fit(data)


@given(seeds, st.sampled_from([(6, 10), (10, 6)]))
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
    scores = all_scores(RP3beta(alpha=0.7, beta=0.3), dataset(ratings))
    np.testing.assert_allclose(scores, rated @ links, atol=1e-8)


@pytest.mark.parametrize(
    ("model", "macro", "micro"),
    [
        (HierarchicalRank(), 90.38, 89.05),
        (HierarchicalRank(steps=None), 84.30, 84.77),
        (HierarchicalRank(norms="co-raters"), 88.12, 86.54),
        (ItemRank(), 85.26, 85.63),
        (ItemRank(steps=1), 89.21, 88.10),
        (EASE(regularization=500), 93.08, 91.70),
    ],
    ids=str,
)
def test_movielens_agrees_with_an_independent_dense_implementation(real, model, macro, micro):
    folds = splits.k_fold(real("ml-100k"), predefined=True)
    found = [metrics.doa(model.fit(train), train, test) for train, test in folds]
    assert np.mean([doa.macro for doa in found]) == pytest.approx(macro, abs=0.02)
    assert np.mean([doa.micro for doa in found]) == pytest.approx(micro, abs=0.02)


def test_one_step_runs_on_epinions(real):
    data = real("epinions")
    model = HierarchicalRank().fit(data)
    scores = model.score_rows(np.flatnonzero(data.user_counts)[:10])
    np.testing.assert_allclose(scores.sum(axis=1), 1)
