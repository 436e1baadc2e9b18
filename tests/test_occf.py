from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse, stats

from recnb import metrics, splits
from recnb.compiled.vectors import Rows
from recnb.data.dataset import Dataset
from recnb.errors import CannotRun, Diverged, InputError, TooLarge
from recnb.features.links import pcc, trust_links, vss
from recnb.models import BPR, OCCF, SOCCF, PureSVD
from recnb.models.factorization import bpr, occf, soccf
from recnb.models.factorization.sampling import AHEAD, Block, Sampler


def from_arrays(ratings, trust=None, one_class=False):
    rows, columns = np.nonzero(ratings)
    users, items = (pd.Index([str(k) for k in range(n)]) for n in np.shape(ratings))
    values = np.asarray(ratings, dtype=float)[rows, columns]
    trust = None if trust is None else sparse.csr_array(trust, dtype=float)
    return Dataset(users, items, rows, columns, values, one_class, trust=trust)


def finite_differences(loss, values):
    flat = optimize.approx_fprime(values.ravel(), lambda x: loss(x.reshape(values.shape)), 1e-7)
    return flat.reshape(values.shape)


def one_step(items):
    """A block in which user 1 has items[0], and has drawn the rest."""
    padded = np.pad(np.uint32(items), (0, AHEAD))
    return Block(np.array([1]), np.array([0, len(items)]), padded, len(items), np.zeros(5, bool))


@pytest.mark.parametrize("factors", [3, 10])
def test_a_step_follows_the_gradient_of_its_samples(factors):
    random = np.random.default_rng(0)
    U, V = random.normal(size=(2, factors)), random.normal(size=(5, factors))
    rate, theta, penalty = 0.1, 0.3, 0.2

    def loss(U, V):
        return 0.5 * sum(
            weight * (target - U[1] @ V[j]) ** 2 + penalty * (U[1] @ U[1] + V[j] @ V[j])
            for j, target, weight in [(2, 1, 1), (0, 0, theta), (4, 0, theta)]
        )

    new_U, new_V = Rows(U), Rows(V)
    rates = occf.Rates(*np.float32([rate, rate * theta, rate * penalty]))
    occf.descend(new_U, new_V, one_step([2, 0, 2, 4]), rates)  # the draw of item 2 is dropped
    for old, new, slope in [
        (U, new_U, finite_differences(lambda U: loss(U, V), U)),
        (V, new_V, finite_differences(lambda V: loss(U, V), V)),
    ]:
        np.testing.assert_allclose(new.values, old - rate * slope, atol=1e-5)
        assert not new.table[:, factors:].any()


def test_a_step_of_bpr_follows_the_gradient_of_its_triples():
    random = np.random.default_rng(0)
    U, items = random.normal(size=(2, 3)), random.normal(size=(5, 4))  # the last column is b
    rate, penalty = np.float32([0.1, 0.2])

    def loss(U, items):
        x, squares = items @ np.append(U[1], 1), (items**2).sum(axis=1)
        return sum(
            np.logaddexp(0, x[j] - x[2]) + penalty / 2 * (U[1] @ U[1] + squares[2] + squares[j])
            for j in (0, 4)
        )

    new_U, new_V, biases = Rows(U), Rows(items[:, :3]), items[:, 3].astype(np.float32)
    bpr._descend(new_U, new_V, biases, one_step([2, 0, 2, 4]), rate, rate * penalty)
    for old, new, slope in [
        (U, new_U.values, finite_differences(lambda U: loss(U, items), U)),
        (items, np.c_[new_V.values, biases], finite_differences(lambda x: loss(U, x), items)),
    ]:
        np.testing.assert_allclose(new, old - rate * slope, atol=1e-4)


def test_bpr_finds_two_groups_and_gives_a_new_user_the_popular_items():
    R = np.kron([[1, 0], [1, 0], [0, 1]], 1 - np.eye(5))
    R[14] = 0
    model = BPR(4, iterations=300).fit(from_arrays(R))
    assert [model.recommend(user, 1)["item"].item() for user in ("3", "11")] == ["3", "6"]
    assert not model.user_factors[14, :-1].any()
    np.testing.assert_array_equal(model.scores("14")[0], model.item_factors[:, -1])


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize("strength", [0.01, 50.0])
def test_a_link_moves_both_ends_by_the_gradient_where_they_land(adaptive, strength):
    U = np.random.default_rng(1).normal(size=(3, 5))
    cosine = U[0] @ U[2] / np.linalg.norm(U[0]) / np.linalg.norm(U[2])
    similarity = (1 + cosine) / 2 if adaptive else 1
    rows = Rows(U)
    soccf._pull_links(rows, np.int32([0]), np.int32([2]), np.float32([strength]), adaptive)
    moved = rows.values.astype(float)
    slope = finite_differences(lambda U: similarity / 2 * np.sum((U[0] - U[2]) ** 2), moved)
    np.testing.assert_allclose(moved, U - strength * slope, atol=1e-4)


@given(st.integers(0, 2**32), st.integers(1, 4))
def test_a_round_has_every_positive_once(seed, negatives):
    random = np.random.default_rng(seed)
    R = random.random((6, 7)) < random.random((6, 1))
    R[0, 0] = True
    found = np.zeros(R.shape, int)
    for block in Sampler(from_arrays(R), negatives, random).draw_round():
        for user, start, stop in zip(block.users, block.starts, block.starts[1:], strict=False):
            np.add.at(found[user], block.items[start : stop : 1 + negatives], 1)
    np.testing.assert_array_equal(found, R)


def test_negatives_are_uniform_and_independent():
    blocks = Sampler(from_arrays(np.eye(7)), 20_000, np.random.default_rng(0)).draw_round()
    draws = np.concatenate([b.items[:-AHEAD].reshape(-1, b.group)[:, 1:].ravel() for b in blocks])
    assert len(draws) == 7 * 20_000
    for lag in (1, 256):
        assert stats.chisquare(np.bincount(7 * draws[lag:] + draws[:-lag])).pvalue > 0.001


def test_the_fit_minimises_the_objective_that_the_docstring_states():
    R = np.array([[1, 1, 0, 0, 0], [1, 0, 1, 1, 0], [0, 0, 0, 1, 0], [0, 0, 0, 0, 0]])
    trust = np.array([[0, 0, 1, 0], [0, 0, 0, 0], [0, 0, 0, 0], [0, 1, 0, 0]])
    visits, weights = np.where(R, 1, 4 * R.sum(1, keepdims=True) / 5), np.where(R, 1, 0.3)

    def loss(x):
        U, V = x[:4], x[4:]
        cells = weights * (R - np.outer(U, V)) ** 2 + 0.05 * np.add.outer(U**2, V**2)
        return (visits * cells).sum() + 0.5 * (trust * np.subtract.outer(U, U) ** 2).sum()

    best = optimize.minimize(loss, np.ones(9)).x
    model = SOCCF(1, 0.3, 0.05, 4, 0.003, 8000, beta=0.5, similarity="one")
    scores = model.fit(from_arrays(R, trust)).score_rows(np.arange(4))
    np.testing.assert_allclose(scores, np.outer(best[:4], best[4:]), atol=0.02)


def test_pulling_at_each_sample_ends_where_each_users_forces_balance():
    R = np.array([[1, 1, 0, 0, 0], [1, 0, 1, 1, 0], [0, 0, 0, 1, 0], [0, 0, 0, 0, 0]])
    trust = np.array([[0, 0, 1, 0], [0, 0, 0, 0], [0, 0, 0, 0], [0, 1, 0, 0]])
    visits, weights = np.where(R, 1, 4 * R.sum(1, keepdims=True) / 5), np.where(R, 1, 0.3)
    model = SOCCF(1, 0.3, 0.05, 4, 0.002, 8000, beta=0.5, similarity="one", pull="sample")
    model.fit(from_arrays(R, trust))
    U, V = model.user_factors[:, 0], model.item_factors[:, 0]
    of_ratings = (visits * (weights * (R - np.outer(U, V)) * V - 0.05 * U[:, None])).sum(1)
    of_links = 0.5 * ((trust + trust.T) * np.subtract.outer(U, U)).sum(1)
    assert np.abs(of_ratings).max() > 0.04
    np.testing.assert_allclose(of_ratings, 5 * np.maximum(R.sum(1), 1) * of_links, atol=0.015)


@pytest.mark.parametrize("pull", ["round", "sample"])
def test_plug_ins_that_change_nothing_give_the_same_bits_and_others_do_not(sample, pull):
    def fitted(**settings):
        return SOCCF(iterations=2, beta=0.5, pull=pull, **settings).fit(sample).user_factors

    links = sample.trust.tocoo()
    table = pd.DataFrame({"user": sample.users[links.row], "friend": sample.users[links.col]})
    for same in (trust_links, lambda train: train.trust.toarray(), table[::-1]):
        assert np.array_equal(fitted(links=same), fitted())
    assert np.array_equal(fitted(similarity=vss), fitted(similarity="vss"))
    assert np.array_equal(fitted(similarity=lambda _, i, f: i >= 0), fitted(similarity="one"))
    assert not np.array_equal(fitted(links=table[1:]), fitted())
    assert not np.array_equal(fitted(similarity=lambda _, i, f: i > f), fitted(similarity="one"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"links": lambda train: np.eye(3)}, "links must give a matrix of shape"),
        ({"links": lambda train: train.trust * np.nan}, "links holds NaN"),
        ({"similarity": lambda train, users, friends: [1, 2]}, "one number for each of the"),
        ({"similarity": lambda train, users, friends: users * np.nan}, "similarity gave nan"),
        ({"similarity": lambda train, users, friends: -1 - users}, "0 or above"),
    ],
)
def test_a_bad_plug_in_is_refused(sample, settings, message):
    with pytest.raises(InputError, match=message):
        SOCCF(**settings).fit(sample)


@pytest.mark.parametrize("pull", ["round", "sample"])
@pytest.mark.parametrize("similarity", ["nss", "vss", "pcc", "one"])
def test_beta_zero_is_occf_exactly_and_any_other_is_not(sample, similarity, pull):
    plain = OCCF(iterations=3).fit(sample)
    for beta in (0, 0.1):
        social = SOCCF(iterations=3, beta=beta, similarity=similarity, pull=pull).fit(sample)
        assert np.array_equal(social.user_factors, plain.user_factors) == (beta == 0)
        assert np.array_equal(social.item_factors, plain.item_factors) == (beta == 0)


@given(st.integers(0, 2**32), st.sampled_from(["vss", "pcc", "whole rows"]))
def test_similarities_match_their_definitions(seed, kind):
    random = np.random.default_rng(seed)
    R = random.integers(1, 6, (6, 5)) * (random.random((6, 5)) < 0.6)
    R[0, 0] = 3
    R = R > 0 if kind == "whole rows" else R
    trust = (random.random((6, 6)) < 0.5) & ~np.eye(6, dtype=bool)
    means = R.sum(1) / np.maximum((R > 0).sum(1), 1) * (kind == "pcc")
    expected = []
    for i, f in zip(*np.nonzero(trust), strict=True):
        common = (R[i] * R[f] > 0) | (kind == "whole rows")
        x, y = R[i, common] - means[i], R[f, common] - means[f]
        cosine = x @ y / np.sqrt((x @ x) * (y @ y)) if x.any() and y.any() else None
        expected.append(0 if cosine is None else (1 + cosine) / 2 if kind == "pcc" else cosine)
    data = from_arrays(R, trust, one_class=kind == "whole rows")
    found = (pcc if kind == "pcc" else vss)(data, *np.nonzero(trust))
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("pull", ["round", "sample"])
@pytest.mark.parametrize("beta", [10, 1e300])
def test_a_hub_of_2000_is_stable(beta, pull):
    R = np.random.default_rng(0).random((2002, 20)) < 0.1
    R[:5] = False
    trust = sparse.lil_array((2002, 2002))
    trust[0, 2:] = trust[2:, 0] = 1
    model = SOCCF(beta=beta, iterations=10, pull=pull).fit(from_arrays(R, trust))
    assert np.abs(model.user_factors).max() < 2


@pytest.mark.parametrize("pull", ["round", "sample"])
def test_a_user_with_no_history_takes_after_their_friend(pull):
    R = np.kron(np.eye(2), np.ones((5, 5)))
    R[[0, 9]] = 0
    trust = np.zeros((10, 10))
    trust[0, 6] = trust[2, 9] = 1
    model = SOCCF(4, beta=1, start_offset=0, iterations=100, pull=pull).fit(from_arrays(R, trust))
    assert set(model.recommend("0", 5)["item"]) == set("56789")
    assert set(model.recommend("9", 5)["item"]) == set("01234")


def test_the_fallback_changes_only_users_with_no_history(sample):
    train, _ = sample.split(sample.rows == 0)
    plain, helped = (OCCF(fallback=f).fit(train).score_rows(np.arange(9)) for f in (False, True))
    np.testing.assert_allclose(helped[0] * len(train), train.item_counts, rtol=1e-6)
    np.testing.assert_allclose(helped[1:], plain[1:], atol=1e-6)


def test_the_order_of_updates_favours_no_number():
    # With a large step, whatever is updated last would stand out in every seed.
    data = from_arrays(np.kron(np.eye(2), np.ones((4, 4))), 1 - np.eye(8))
    model = SOCCF(1, learning_rate=0.5, iterations=1, start_offset=1, beta=1)
    scores = np.array([replace(model, seed=k).fit(data).scores(data.users) for k in range(300)])
    for margin in (scores.mean(axis=1), scores.mean(axis=2)):
        centred = margin - margin.mean(axis=1, keepdims=True)
        assert (np.abs(centred.mean(axis=0)) < 4 * centred.std(axis=0) / np.sqrt(300)).all()


def test_a_step_of_1000_stops_at_once(sample):
    with pytest.raises(Diverged, match=r"SOCCF\(.*learning_rate=1000.*lower learning_rate"):
        SOCCF(learning_rate=1000, iterations=10**9).fit(sample)


def test_what_cannot_run_says_why(sample):
    with pytest.raises(CannotRun, match=r"SOCCF needs a trust file \(trust\.\*\)"):
        SOCCF().fit(replace(sample, trust=None))
    with pytest.raises(CannotRun, match="needs rating values"):
        SOCCF(similarity="pcc").fit(replace(sample, one_class=True))
    with pytest.raises(TooLarge, match="at most 2048 factors"):
        OCCF(factors=5000).fit(sample)


@given(st.integers(0, 2**32), st.integers(1, 30))
def test_pure_svd_is_as_close_as_its_rank_allows(seed, factors):
    R = np.random.default_rng(seed).random((40, 25)) < 0.3
    R[3], R[:, 7] = False, False
    scores = PureSVD(factors).fit(from_arrays(R * 4)).score_rows(np.arange(40))
    left, values, right = np.linalg.svd(R.astype(float), full_matrices=False)
    np.testing.assert_allclose(scores, (left * values)[:, :factors] @ right[:factors], atol=2e-3)
    assert not scores[3].any() and not scores[:, 7].any()


def test_pure_svd_leaves_no_noise_in_a_part_that_it_does_not_reach():
    R = sparse.block_diag([np.random.default_rng(0).random((30, 30)) < 0.5, np.eye(10)]).toarray()
    scores = PureSVD(2).fit(from_arrays(R)).score_rows(np.arange(40))
    assert scores[:30, :30].all() and not scores[30:].any() and not scores[:, 30:].any()


@pytest.mark.slow
def test_epinions_stays_near_the_recorded_values_of_a_prototype(real):
    train, test = next(splits.leave_one_out(real("epinions")))
    for model, expected in [
        (OCCF(5, start_offset=0), 0.769),
        (SOCCF(5, start_offset=0), 0.778),
        (SOCCF(5, start_offset=0, beta=1), 0.818),
        (OCCF(5), 0.820),
        (SOCCF(5), 0.820),
    ]:
        # The prototype was measured on 5,000 users of another split.
        assert metrics.auc(model.fit(train), train, test).mean == pytest.approx(expected, abs=0.01)
