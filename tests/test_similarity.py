import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from recnb.features.similarity import _lot, centred, nearest, row_scaled, unit_rows
from recnb.machine import single_threaded


@given(
    shape=st.tuples(st.integers(1, 30), st.integers(1, 12), st.sampled_from([1, 7, 30, 400])),
    density=st.sampled_from([0.0, 0.05, 0.3, 1.0]),
    k=st.integers(1, 35),
    seed=st.integers(0, 99),
)
def test_nearest_keeps_the_largest_positive_entries(shape, density, k, seed):
    random = np.random.default_rng(seed)
    left, right = (
        random.integers(-2, 5, size) * (random.random(size) < density) / 7
        for size in (shape[:2], shape[1:])
    )
    product = np.round(left @ right, 12)
    np.fill_diagonal(product, 0)
    found = nearest(sparse.csr_array(left), sparse.csr_array(right), k, seed)
    assert found.shape == product.shape
    for row, whole in zip(found.toarray(), product, strict=True):
        np.testing.assert_allclose(row[row != 0], whole[row != 0], rtol=1e-9)
        np.testing.assert_allclose(np.sort(row[row != 0]), np.sort(whole[whole > 0])[-k:], 1e-9)


def test_ties_go_by_lot_even_when_rounding_noise_separates_them():
    rows = sparse.csr_array(np.ones((3000, 1)))
    equals = sparse.csr_array([[0.1 + 0.2] * 5 + [0.3] * 5])
    assert equals[0, 0] != equals[0, 9]
    found = nearest(rows, equals, 3)
    assert len(np.unique(found.data)) == 1
    assert stats.chisquare(np.bincount(found.indices, minlength=10)).pvalue > 0.01
    with single_threaded():
        assert (nearest(rows, equals, 3) != found).nnz == 0
    assert (nearest(rows, equals, 3, seed=1) != found).nnz > 0


def test_a_sum_that_should_cancel_is_no_neighbour():
    left, right = sparse.csr_array([[0.1, 0.2, -0.3]]), sparse.csr_array(np.ones((3, 2)))
    assert (left @ right)[0, 1] > 0
    assert nearest(left, right, 1).nnz == 0


def test_shapes_must_fit():
    with pytest.raises(ValueError, match="no product"):
        nearest(sparse.eye_array(3).tocsr(), sparse.eye_array(2).tocsr(), 1)


def test_row_scalings():
    matrix = sparse.csr_array([[3, 0, 4], [0, 0, 0], [0, 2, 0]])
    np.testing.assert_allclose(unit_rows(matrix).toarray(), [[0.6, 0, 0.8], [0, 0, 0], [0, 1, 0]])
    np.testing.assert_allclose(row_scaled(matrix).toarray()[:2], [[3 / 7, 0, 4 / 7], [0, 0, 0]])
    np.testing.assert_allclose(centred(matrix).toarray(), [[-0.5, 0, 0.5], [0, 0, 0], [0, 0, 0]])


def test_a_constant_row_has_no_direction():
    assert not unit_rows(centred(sparse.csr_array([[0.1, 0.1, 0.1]]))).data.any()


def test_entries_that_draw_the_same_lot_still_fill_the_row():
    # Among 5,000 equal entries a dozen pairs share a lot, so some k falls between such a pair.
    left, right = sparse.csr_array([[1.0]]), sparse.csr_array(np.ones((1, 5001)))
    salt = np.random.default_rng(0).integers(2**64, size=1, dtype=np.uint64)
    lots = np.sort([_lot(pair) for pair in salt + np.arange(1, 5001, dtype=np.uint64)])[::-1]
    splitting = 1 + np.flatnonzero(np.diff(lots) == 0)
    assert len(splitting)
    assert [nearest(left, right, int(k)).nnz for k in splitting] == list(splitting)
