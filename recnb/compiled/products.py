"""Compiled products of a sparse matrix with thin dense ones.

The dense matrices and their `width` come from `vectors.padded`. No position is checked.
"""

import numpy as np
from scipy import sparse

from recnb.compiled.vectors import REGISTER_BYTES, fma, load, registers, store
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


def sparse_times_dense(matrix: sparse.csr_array, dense: np.ndarray) -> np.ndarray:
    """matrix @ dense in double precision, a thin strip at a time, so that it stays in the cache."""
    if matrix.nnz < 4 * len(dense):  # too little work to repay copying the strips
        return matrix @ dense
    rows, width, size = layout(matrix, float), registers(4), 4 * REGISTER_BYTES // 8
    out, strip = np.empty((matrix.shape[0], dense.shape[1])), np.zeros((len(dense), size))
    for start in range(0, dense.shape[1], size):
        count, part = min(size, dense.shape[1] - start), np.zeros((len(out), size))
        strip[:, :count] = dense[:, start : start + count]
        add_product(rows, strip, part, width)
        out[:, start : start + count] = part[:, :count]
    return out
