"""Compiled products of a sparse matrix with thin dense ones.

The dense matrices and their `width` come from `vectors.padded`. No position is checked.
"""

import numpy as np
from scipy import sparse

from recnb.compiled.vectors import dot, fma, load, store
from recnb.machine import kernel

Layout = tuple[np.ndarray, np.ndarray, np.ndarray]


def layout(matrix: sparse.sparray, dtype: type = np.float32) -> Layout:
    """Row starts, columns and values. Unsigned, since Numba checks signed indices for a sign."""
    rows = sparse.csr_array(matrix, dtype=dtype)
    return rows.indptr.astype(np.uint64), rows.indices.astype(np.uint32), rows.data


@kernel()
def add_product(matrix: Layout, dense: np.ndarray, out: np.ndarray, width: tuple) -> None:
    """out += matrix @ dense"""
    (starts, columns, values), stride = matrix, dense.shape[1]
    for row in range(len(starts) - 1):
        total = load(out, row * stride, width)
        for k in range(starts[row], starts[row + 1]):
            total = fma(values[k], load(dense, columns[k] * stride, width), total)
        store(out, row * stride, total)


@kernel()
def add_transposed_product(
    matrix: Layout, dense: np.ndarray, out: np.ndarray, width: tuple
) -> None:
    """out += matrix.T @ dense"""
    (starts, columns, values), stride = matrix, dense.shape[1]
    for row in range(len(starts) - 1):
        own = load(dense, row * stride, width)
        for k in range(starts[row], starts[row + 1]):
            place = columns[k] * stride
            store(out, place, fma(values[k], own, load(out, place, width)))


@kernel()
def pair_products(
    left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray, width: tuple
) -> np.ndarray:
    """left[rows[k]] . right[columns[k]], for every k."""
    products, stride = np.empty(len(rows), np.float32), left.shape[1]
    for k in range(len(rows)):
        first, second = load(left, rows[k] * stride, width), load(right, columns[k] * stride, width)
        products[k] = dot(first, second)
    return products
