import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ratings import all_scores, dataset, drawn, scaled
from scipy import sparse

import recnb
from recnb import machine, metrics, splits
from recnb.compiled.sparse_products import dense_times_sparse
from recnb.errors import CannotRun, InputError, TooLarge
from recnb.features import adjusted_cosines, block_factors, co_ratings
from recnb.models import EASE, HierarchicalRank, ItemRank, SimRank, TopicalPageRank, power_method
from recnb.models.graph import solvers, walk
from recnb.models.graph.fast_links import FastLinks

seeds = st.integers(0, 10_000)
step_counts = st.sampled_from([1, 2, 4, None])
# Dense ratings take the dense paths, and sparse ones the sparse products and the split solver.
DENSE, SPARSE = (9, 12, 0.4), (20, 90, 0.035)
shapes = st.sampled_from([DENSE, SPARSE])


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
        return visits / np.where(w.any(axis=1), abs(visits.sum(axis=1)), 1)[:, None]
    mass = w
    for _ in range(steps):
        mass = mass @ transition
        mass = mass + (1 - mass.sum(axis=1, keepdims=True)) * w
    return mass


@pytest.mark.parametrize("height", [0, 1, 70])
def test_the_compiled_product_is_numpys(height):
    left = np.random.default_rng(0).normal(size=(height, 30))
    right = sparse.random_array((30, 20), density=0.2, format="csc", rng=0)
    np.testing.assert_allclose(dense_times_sparse(left, right), left @ right.toarray(), atol=1e-12)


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
    shapes,
    step_counts,
    st.sampled_from(["zero", "absolute", "keep"]),
    st.sampled_from(["raters", "co-raters"]),
)
def test_hierarchical_rank_is_the_dense_walk(seed, shape, steps, negatives, norms):
    ratings, genre, decade = drawn(seed, *shape)
    h, s, w = matrices(ratings, negatives, norms)
    transition = 0.7 * (0.3 * h + 0.7 * s) + 0.15 * proximity(genre) + 0.05 * proximity(decade)
    model = HierarchicalRank(0.7, {"genre": 0.15, "decade": 0.05}, 0.3, steps, negatives, norms)
    scores = all_scores(model, dataset(ratings, decade=decade, genre=genre))
    np.testing.assert_allclose(model.transition(), transition, atol=1e-9)
    np.testing.assert_allclose(scores, walked(transition, w, steps), atol=1e-9)


@given(seeds, shapes, step_counts)
def test_item_rank_and_sim_rank_are_the_dense_walks(seed, shape, steps):
    ratings, _, _ = drawn(seed, *shape)
    h, s, w = matrices(ratings)
    other = SimRank(negatives="keep", norms="co-raters"), matrices(ratings, "keep", "co-raters")[1]
    for model, links in ((ItemRank(), h), (SimRank(), s), other):
        scores = all_scores(model.but(damping=0.6, steps=steps), dataset(ratings))
        np.testing.assert_allclose(scores, walked(0.6 * links, w, steps), atol=1e-9)


@given(seeds, shapes, step_counts, st.sampled_from([0.0, 0.3, 1.0]))
def test_topical_page_rank_is_the_walk_on_pairs(seed, shape, steps, stay):
    ratings, genre, _ = drawn(seed, *shape)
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
    monkeypatch.setattr(walk, "repays_storing", lambda train: True)
    stored = all_scores(HierarchicalRank(), sample)
    monkeypatch.setattr(walk, "repays_storing", lambda train: False)
    monkeypatch.delattr(FastLinks, "toarray")
    np.testing.assert_array_equal(all_scores(HierarchicalRank(), sample), stored)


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


def test_one_step_on_many_items_needs_no_square_matrix(monkeypatch):
    data = recnb.data.generate(2_000, 60_000, 100_000)
    tracemalloc.start()
    scores = HierarchicalRank().fit(data).scores(data.users[:5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(scores.sum(axis=1), 1)
    assert peak < 200e6
    monkeypatch.setenv("RECNB_MEMORY_GB", "2")
    monkeypatch.delattr(HierarchicalRank, "jumps")
    monkeypatch.delattr(walk.Walk, "jumps")  # the refusal comes before any matrix is built
    with pytest.raises(TooLarge, match="HierarchicalRank would need"):
        HierarchicalRank(steps=None).fit(data)


def test_sparse_data_converges_without_a_matrix_of_all_items(monkeypatch):
    ratings, genre, _ = drawn(0, 60, 1500, 0.005)
    data = dataset(ratings, genre=genre)
    monkeypatch.setenv("RECNB_MEMORY_GB", str(4 * 1500**2 / 1e9))
    h, s, w = matrices(ratings)
    expected = walked(0.4 * h + 0.4 * s + 0.1 * proximity(genre), w, None)
    np.testing.assert_allclose(all_scores(HierarchicalRank(steps=None), data), expected, atol=1e-9)
    np.testing.assert_allclose(all_scores(HierarchicalRank(steps=2), data)[1].sum(), 1)
    monkeypatch.delenv("RECNB_MEMORY_GB")
    monkeypatch.setattr(solvers, "_LARGEST_GROUP", 4)
    np.testing.assert_allclose(all_scores(HierarchicalRank(steps=None), data), expected, atol=1e-9)


@pytest.mark.parametrize("steps", [1, 2])
def test_many_blocks_need_no_table_of_users_by_blocks(steps, monkeypatch):
    ratings, _, _ = drawn(0, 500, 40, 0.1)
    data = dataset(ratings, tag=sparse.random_array((40, 50_000), density=1e-4, rng=0) > 0)
    model = HierarchicalRank(steps=steps).fit(data)
    model.scores(data.users[:1])
    monkeypatch.setattr(machine, "BLOCK_CELLS", 500_000)
    tracemalloc.start()
    model.scores(data.users)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # the table would take 200 MB


@pytest.mark.parametrize("shape", [(30, 40, 0.1), SPARSE])
def test_a_tiny_weight_keeps_each_score_to_its_own_digits(shape):
    ratings, genre, _ = drawn(5, *shape)
    h, s, w = matrices(ratings)
    for model, transition in [
        (HierarchicalRank(2e-4, 2.5e-5, steps=None), 1e-4 * (h + s) + 2.5e-5 * proximity(genre)),
        (ItemRank(1e-4), 1e-4 * h),
    ]:
        # No term of the series is negative, so even its smallest sums have all their digits.
        series = sum(w @ np.linalg.matrix_power(transition, power) for power in range(40))
        scores = all_scores(model, dataset(ratings, genre=genre))
        np.testing.assert_allclose(scores, scaled(series), rtol=1e-8)


def test_a_negative_total_does_not_turn_the_order_round():
    S = np.array([[0, -1, 0], [0, 0, 1], [0, 1, 0]])
    model = HierarchicalRank(0.9, 0, 0, None, "keep", S=lambda train: S)
    [scores] = all_scores(model, dataset([[1, np.nan, np.nan]]))
    assert scores[0] > 0 > scores[2] > scores[1]


def test_the_links_and_an_items_similarities_are_parts_of_the_transition():
    ratings, genre, _ = drawn(4)
    data, (h, s, _) = dataset(ratings, genre=genre), matrices(ratings)
    model = HierarchicalRank().fit(data)
    np.testing.assert_allclose(model.links(data).toarray(), 0.4 * (h + s), atol=1e-9)
    assert model.links(data).nnz == np.count_nonzero(h + s)
    np.testing.assert_allclose(model.item_similarities(3), model.transition()[3])


def as_table(matrix, rows, columns):
    entries = matrix.tocoo()
    table = {"from": rows[entries.row], "to": columns[entries.col], "weight": entries.data}
    return pd.DataFrame(table).sample(frac=1, random_state=0)


@pytest.mark.parametrize("shape", [(40, 60, 0.3), (60, 400, 0.012)])
@pytest.mark.parametrize("steps", [1, 2, None])
@pytest.mark.parametrize(("negatives", "norms"), [("zero", "raters"), ("keep", "co-raters")])
def test_a_variant_that_changes_nothing_gives_the_same_bits(
    shape, steps, negatives, norms, monkeypatch
):
    monkeypatch.setattr(HierarchicalRank, "score_rows", lambda m, rows: m.walk(m.restarts[rows]))
    ratings, genre, _ = drawn(0, *shape)
    data = dataset(ratings, genre=genre)
    model = HierarchicalRank(phi=0.3, steps=steps, negatives=negatives, norms=norms)
    expected = all_scores(model, data)
    for variant in [
        model.but(H=co_ratings),
        model.but(S=lambda train: adjusted_cosines(train, norms).toarray()),
        model.but(blocks=lambda train: train.blocks),
        model.but(
            H=as_table(co_ratings(data), data.items, data.items),
            S=as_table(adjusted_cosines(data, norms), data.items, data.items),
            blocks=as_table(data.blocks, data.items, pd.Index(["z", "a", "m"])).iloc[:, :2],
        ),
    ]:
        np.testing.assert_array_equal(all_scores(variant, data), expected)


@given(seeds, shapes, step_counts)
def test_a_variant_walks_on_the_readers_matrices(seed, shape, steps):
    ratings, genre, decade = drawn(seed, *shape)
    random, off_diagonal = np.random.default_rng(seed), 1 - np.eye(shape[1])
    kept = random.random((2, shape[1], shape[1])) < shape[2]
    H, S = random.random(kept[0].shape) * kept[0], random.normal(size=kept[1].shape) * kept[1]
    model = HierarchicalRank(steps=steps, H=lambda _: H, S=lambda _: S, blocks=lambda _: decade)
    links = scaled(H * off_diagonal) + scaled(S.clip(0) * off_diagonal)
    expected = walked(0.4 * links + 0.1 * proximity(decade), matrices(ratings)[2], steps)
    scores = all_scores(model, dataset(ratings, genre=genre))
    np.testing.assert_allclose(scores, expected, atol=1e-9)


def test_a_subclass_with_its_own_links_leaves_the_fast_path():
    class Backwards(HierarchicalRank):
        def links(self, train):
            return super().links(train).T.tocsr()

    data = dataset(drawn(0)[0])
    forwards = HierarchicalRank().fit(data).transition()
    np.testing.assert_array_equal(Backwards().fit(data).transition(), forwards.T)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"H": lambda _: np.ones((12, 11))}, r"H must give a matrix of shape \(12, 12\)"),
        ({"S": lambda _: np.full((12, 12), np.nan)}, "S holds NaN"),
        ({"S": lambda _: sparse.eye_array(12) * np.inf}, "infinite"),
        ({"H": lambda _: -np.ones((12, 12))}, "H holds a negative"),
        ({"H": lambda _: None}, "must give a matrix of numbers"),
        ({"H": np.ones((12, 12))}, "H="),
        ({"blocks": lambda _: np.ones((11, 2))}, r"shape \(12, 2\)"),
        ({"blocks": lambda train: train.blocks, "beta": {"genre": 0.1}}, "one number"),
        ({"S": pd.DataFrame([[1, 2, np.nan]])}, "NaN"),
        ({"S": pd.DataFrame([[1, 2, "high"]])}, "must hold numbers"),
        ({"S": pd.DataFrame([[1, 2, 0.5], [1, 2, 0.6]])}, "twice"),
        ({"S": pd.DataFrame([["a", "b", 0.5]])}, "no line of the table"),
        ({"S": pd.DataFrame(np.ones((12, 12)))}, "two columns of ids"),
    ],
)
def test_a_bad_plug_in_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        HierarchicalRank(**settings).fit(dataset(drawn(0)[0]))


@pytest.mark.parametrize(
    ("model", "macro", "micro"),
    [
        (HierarchicalRank(), 90.38, 89.05),
        (HierarchicalRank(steps=None), 84.30, 84.77),
        (HierarchicalRank(norms="co-raters"), 88.12, 86.54),
        (ItemRank(damping=0.5), 87.48, 86.94),
        (ItemRank(), 85.26, 85.63),
        (ItemRank(steps=1), 89.21, 88.10),
        (EASE(regularization=500), 93.08, 91.70),
    ],
    ids=str,
)
def test_movielens_gives_the_recorded_doa(real, model, macro, micro):
    """The values are five-fold means, recorded from a dense prototype that is not kept here."""
    folds = splits.k_fold(real("ml-100k"), predefined=True)
    found = [metrics.doa(model.fit(train), train, test) for train, test in folds]
    assert np.mean([doa.macro for doa in found]) == pytest.approx(macro, abs=0.02)
    assert np.mean([doa.micro for doa in found]) == pytest.approx(micro, abs=0.02)


def test_one_step_runs_on_epinions(real):
    data = real("epinions")
    model = HierarchicalRank().fit(data)
    scores = model.score_rows(np.flatnonzero(data.user_counts)[:10])
    np.testing.assert_allclose(scores.sum(axis=1), 1)
