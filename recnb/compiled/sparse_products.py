"""Products with a sparse matrix, in double precision, where the result is wanted dense."""

import numpy as np
from scipy import sparse

from recnb.machine import kernel

_BATCH = 64  # dense rows that share one pass over a sparse matrix


def add(dense: np.ndarray, addition: sparse.sparray) -> None:
    """dense += addition, at the cost of the addition's entries."""
    entries = addition.tocoo()
    dense[entries.coords] += entries.data


def add_sparse_product(left: sparse.csr_array, right: sparse.csr_array, out: np.ndarray) -> None:
    """out += left @ right, without the sparse result that SciPy would build on the way."""
    if (*out.shape, left.shape[1]) != (left.shape[0], right.shape[1], right.shape[0]):
        raise ValueError(f"{left.shape} times {right.shape} does not give {out.shape}")
    _add(
        (left.indptr.astype(np.int64), left.indices.astype(np.int64), left.data.astype(float)),
        (right.indptr, right.indices, right.data),  # often large, so never copied
        out,
    )


@kernel()
def _add(left: tuple, right: tuple, out: np.ndarray) -> None:
    (left_ends, middles, weights), (right_ends, columns, values) = left, right
    for row in range(len(out)):
        sums = out[row]
        for entry in range(left_ends[row], left_ends[row + 1]):
            middle, weight = middles[entry], weights[entry]
            # Unsigned, since Numba checks signed positions for a sign.
            for place in range(np.uint64(right_ends[middle]), np.uint64(right_ends[middle + 1])):
                sums[np.uint32(columns[place])] += weight * values[place]


def dense_times_sparse(left: np.ndarray, right: sparse.csc_array) -> np.ndarray:
    """left @ right, several times as fast as SciPy's, since many rows of `left` go at once."""
    if left.shape[1] != right.shape[0]:
        raise ValueError(f"Matrices of shapes {left.shape} and {right.shape} have no product")
    product = np.empty((len(left), right.shape[1]))
    for start in range(0, len(left), _BATCH):
        batch = left[start : start + _BATCH]
        width = -(-len(batch) // 16) * 16  # whole vector registers
        sources, sums = _aligned_zeros(left.shape[1], width), _aligned_zeros(right.shape[1], width)
        sources[:, : len(batch)] = batch.T
        _gather(right.indptr, right.indices, right.data, sources, sums)
        product[start : start + _BATCH] = sums[:, : len(batch)].T
    return product


def _aligned_zeros(height: int, width: int) -> np.ndarray:
    """A table that starts on a cache line."""
    memory = np.zeros(height * width + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + height * width].reshape(height, width)


@kernel()
def _gather(
    ends: np.ndarray, rows: np.ndarray, values: np.ndarray, x: np.ndarray, sums: np.ndarray
) -> None:
    for column in range(len(sums)):
        start, stop = ends[column], ends[column + 1]
        rest = stop - (stop - start) % 4
        for k in range(start, rest, 4):  # four entries for each visit to `sums`
            a, b, c, d = values[k], values[k + 1], values[k + 2], values[k + 3]
            A, B, C, D = rows[k], rows[k + 1], rows[k + 2], rows[k + 3]
            for n in range(sums.shape[1]):
                sums[column, n] += a * x[A, n] + b * x[B, n] + c * x[C, n] + d * x[D, n]
        for k in range(rest, stop):
            a, A = values[k], rows[k]
            for n in range(sums.shape[1]):
                sums[column, n] += a * x[A, n]
