"""The product of two sparse matrices, where the result is wanted dense."""

import numpy as np
from scipy import sparse

from recnb.machine import kernel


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
