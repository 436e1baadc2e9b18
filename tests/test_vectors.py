import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core.errors import TypingError

from recnb.compiled.vectors import Rows


def mix(A, out, number):
    a, b = A[0], A[len(A) - 1]
    A.prefetch(1)
    out[0] = a + number * b - a * number
    out[1] = -a * b / number
    out[2] += a
    out[2] -= b
    out[2] *= number
    return a @ b


compiled_mix = numba.njit(mix)


@given(st.integers(0, 2**32), st.integers(17, 24))
def test_operators_give_the_bits_that_numpy_gives(seed, columns):
    random = np.random.default_rng(seed)
    A, number = Rows(random.normal(size=(3, columns))), np.float32(random.normal())
    found, expected = Rows(np.ones((3, columns))), Rows(np.ones((3, columns)))
    assert compiled_mix(A, found, number) == pytest.approx(mix(A, expected, number), abs=1e-5)
    assert np.array_equal(found.table, expected.table)
    assert found.values.shape == (3, columns) and not found.table[:, columns:].any()


def copy(A, B):
    A[0] = B[0]


@pytest.mark.parametrize("loop", [copy, lambda A, B: (A[0] + B[0]) @ A[0]])
def test_rows_of_different_widths_do_not_mix(loop):
    with pytest.raises(TypingError):
        numba.njit(loop)(Rows(np.ones((1, 8))), Rows(np.ones((1, 9))))
