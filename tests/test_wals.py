import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from recnb.machine import single_threaded
from recnb.models.factorization.wals import WALS, factorise


def loss(weights, U, V, regularization):
    R, U, V = weights > 0, U.astype(float), V.astype(float)
    fit = (np.where(R, weights, 1) * (R - U @ V.T) ** 2).sum()
    return fit + regularization * ((U**2).sum() + (V**2).sum())


def solved(weights, fixed, regularization):
    """Each row's normal equations, written out in full."""
    ridge = regularization * np.eye(fixed.shape[1])
    systems = ((fixed.T * np.where(w > 0, w, 1) @ fixed + ridge, w @ fixed) for w in weights)
    return np.array([np.linalg.solve(*system) for system in systems])


def random_weights(seed, shape=(40, 30), density=0.15):
    random = np.random.default_rng(seed)
    return random.uniform(0.5, 8, shape) * (random.random(shape) < density)


@pytest.mark.parametrize("factors", [1, 5, 11])
def test_it_ends_where_both_sides_solve_their_normal_equations(factors):
    weights = random_weights(0)
    U, V = factorise(sparse.csr_array(weights), factors, 2.0, 400)
    assert np.abs(U).max() > 0.1
    np.testing.assert_allclose(U, solved(weights, V, 2.0), atol=2e-3)
    np.testing.assert_allclose(V, solved(weights.T, U, 2.0), atol=2e-3)


def test_equal_weights_give_the_shrunken_svd():
    R = (random_weights(1) > 0).astype(float)
    left, values, right = np.linalg.svd(R)
    U, V = factorise(sparse.csr_array(R), 4, 1.0, 300)
    np.testing.assert_allclose(U @ V.T, left[:, :4] * (values[:4] - 1) @ right[:4], atol=1e-3)


@given(
    shape=st.tuples(st.integers(1, 20), st.integers(1, 20)),
    density=st.sampled_from([0.05, 0.4, 1.0]),
    factors=st.integers(1, 16),
    regularization=st.sampled_from([1e-9, 0.1, 5.0, 1e6]),
    seed=st.integers(0, 99),
)
def test_no_iteration_raises_the_loss(shape, density, factors, regularization, seed):
    weights = random_weights(seed, shape, density)
    fits = [factorise(sparse.csr_array(weights), factors, regularization, n) for n in (1, 2, 3, 30)]
    losses = np.array([loss(weights, *fit, regularization) for fit in fits])
    assert (np.diff(losses) <= 1e-4 * (1 + losses[:-1])).all()
    U, V = fits[-1]
    assert not U[~weights.any(axis=1)].any() and not V[~weights.any(axis=0)].any()


def test_items_with_the_same_raters_tie():
    weights = np.tile(random_weights(2, (50, 7)) > 0, 301) * 5.0
    _, V = factorise(sparse.csr_array(weights), 6, 1.0, 5)
    np.testing.assert_array_equal(V, np.tile(V[:7], (301, 1)))


def test_threads_change_nothing():
    weights = sparse.csr_array(random_weights(3, (1500, 2500), 0.004))
    side_by_side = factorise(weights, 8, 1.0, 3)
    with single_threaded():
        for one, other in zip(side_by_side, factorise(weights, 8, 1.0, 3), strict=True):
            np.testing.assert_array_equal(one, other)


def test_the_model_matches_exact_alternation_in_as_many_iterations(sample):
    model = WALS(factors=8, regularization=10, confidence=4).fit(sample)
    weights = 4 * sample.binary.toarray()
    V = np.random.default_rng(0).normal(0, 0.1, model.item_factors.shape)
    for _ in range(model.iterations):
        U = solved(weights, V, 10)
        V = solved(weights.T, U, 10)
    ours = loss(weights, model.user_factors, model.item_factors, 10)
    assert ours == pytest.approx(loss(weights, U, V, 10), rel=0.005)


def test_a_small_group_apart_from_the_rest_ends_at_zero_and_not_at_noise():
    weights = sparse.block_diag([5.0 * (random_weights(4, density=0.5) > 0), [[5.0]]])
    U, V = factorise(weights, 4, 30.0, 15)
    assert U[:-1].any(axis=1).all() and not U[-1].any() and not V[-1].any()


@pytest.mark.slow
def test_another_processor_ranks_alike(real, tmp_path):
    data, saved = real("lastfm"), tmp_path / "scores.npy"
    program = (
        "import sys, numpy, recnb; data = recnb.load('lastfm'); "
        "numpy.save(sys.argv[1], recnb.models.WALS().fit(data).scores(data.users))"
    )
    old = {"NUMBA_CPU_NAME": "generic", "OPENBLAS_CORETYPE": "Nehalem"}
    subprocess.run([sys.executable, "-c", program, saved], env=os.environ | old, check=True)
    both = WALS().fit(data).scores(data.users), np.load(saved)
    # The share of all items that each user's first item beats: that user's AUC, were it held out.
    first = data.binary.indices[data.binary.indptr[:-1]]
    here, there = ((s < s[np.arange(len(s)), first, None]).mean(axis=1) for s in both)
    assert np.abs(here - there).max() < 0.0005
