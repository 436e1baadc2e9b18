"""Nearest neighbours of the rows of a sparse matrix, in memory that follows the result."""

import numpy as np
from scipy import sparse

from recnb.compiled.products import layout
from recnb.machine import kernel, map_blocks, require_memory, rows_per_block

_LOT_BITS = 20  # the last bits of a similarity are rounded away, and its lot takes their place
_NOISE = 1e-12  # a sum this small beside its terms is a zero that failed to cancel


def unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    """Rows of length 1, whose products are cosines. Rows of zeros stay so."""
    matrix = sparse.csr_array(matrix, dtype=float)
    return _divided(matrix, np.sqrt(matrix.power(2).sum(axis=1)))


def row_scaled(matrix: sparse.csr_array) -> sparse.csr_array:
    """Rows whose absolute values sum to 1. Rows of zeros stay so."""
    matrix = sparse.csr_array(matrix, dtype=float)
    sizes = sparse.csr_array((np.abs(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
    return _divided(matrix, sizes.sum(axis=1))


def centred(matrix: sparse.csr_array) -> sparse.csr_array:
    """Each row's stored values less their mean."""
    matrix = sparse.csr_array(matrix, dtype=float)
    counts = np.diff(matrix.indptr)
    values = matrix.data - np.repeat(matrix.sum(axis=1) / np.maximum(counts, 1), counts)
    # A constant row must vanish, or `unit_rows` would blow its rounding error up.
    values[np.abs(values) < _NOISE * np.abs(matrix.data)] = 0
    return _with_values(matrix, values)


def _divided(matrix: sparse.csr_array, divisors: np.ndarray) -> sparse.csr_array:
    spread = np.repeat(np.where(divisors == 0, 1, divisors), np.diff(matrix.indptr))
    return _with_values(matrix, matrix.data / spread)


def _with_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((values, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)


def require_neighbours_fit(
    name: str, left: sparse.csr_array, right: sparse.csr_array, k: int | None
) -> None:
    """Refuse by `name` if the result of `nearest(left, right, k)` might not fit in memory."""
    paths = (left != 0) @ np.diff(right.indptr).astype(float)
    width = right.shape[1]
    require_memory(name, 24 * np.minimum(paths, width if k is None else min(k, width)).sum())


def nearest(
    left: sparse.csr_array, right: sparse.csr_array, k: int | None, seed: int = 0
) -> sparse.csr_array:
    """The `k` largest positive entries in each row of `left @ right`, which is never formed.

    Entries are rounded to about ten digits, so that rounding noise decides nothing, and equal ones
    are then chosen by a seeded lot. The diagonal is left out. `k=None` keeps all.
    """
    if left.shape[1] != right.shape[0]:
        raise ValueError(f"Matrices of shapes {left.shape} and {right.shape} have no product")
    height, width = left.shape[0], right.shape[1]
    k = width if k is None else min(k, width)
    if k < 1 or not height:
        return sparse.csr_array((height, width))
    first, second = layout(left, float), layout(right, float)
    floors = _NOISE * (abs(left) @ abs(right).max(axis=1).toarray().ravel()).astype(float)
    salts = np.random.default_rng(seed).integers(2**64, size=height, dtype=np.uint64)

    def search(start: int, stop: int) -> sparse.csr_array:
        keys, columns, ends = _search(first, second, width, start, stop, k, floors, salts)
        values = (keys[: ends[-1]] >> _LOT_BITS << _LOT_BITS).view(float)
        return sparse.csr_array((values, columns[: ends[-1]].copy(), ends), (stop - start, width))

    found = sparse.vstack(map_blocks(search, height, min(1024, rows_per_block(k))), format="csr")
    found.sort_indices()
    return found


@kernel()
def _search(
    left: tuple,
    right: tuple,
    width: int,
    start: int,
    stop: int,
    k: int,
    floors: np.ndarray,
    salts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    (left_ends, middles, weights), (right_ends, targets, values) = left, right
    keys = np.empty((stop - start) * k, np.int64)
    columns = np.empty((stop - start) * k, np.int32)
    ends = np.zeros(stop - start + 1, np.int32)
    sums, reached = np.zeros(width), np.empty(width, np.uint32)
    bits, kept = sums.view(np.int64), keys.view(np.float64)  # positive floats sort as their bits
    for row in range(start, stop):
        count = 0
        for entry in range(left_ends[row], left_ends[row + 1]):
            weight, middle = weights[entry], middles[entry]
            low, high = right_ends[middle], right_ends[middle + 1]
            for place in range(low, high):
                sums[targets[place]] += weight * values[place]
            for place in range(low, high):
                if count == width:  # so many that a scan of all columns is quicker
                    break
                reached[count] = targets[place]
                count += 1
        if row < width:
            sums[row] = 0
        base, size = ends[row - start], 0
        floor = floors[row]
        for place in range(count):
            column = np.uint32(place) if count == width else reached[place]
            if sums[column] > floor:
                rounded = (bits[column] + (1 << _LOT_BITS - 1)) >> _LOT_BITS << _LOT_BITS
                key = rounded + _lot(salts[row] + np.uint64(column))
                if size < k or key > keys[base]:
                    size = min(size + 1, k)  # the heap fills from its leaves to its root
                    _sink(keys, columns, base, k, k - size, key, column)
                    if size == k:
                        floor = max(floor, 0.999999 * kept[base])
            sums[column] = 0
        for place in range(base, base + size):
            keys[place], columns[place] = keys[place + k - size], columns[place + k - size]
        ends[row - start + 1] = base + size
    return keys, columns, ends


@kernel()
def _sink(
    keys: np.ndarray, columns: np.ndarray, base: int, k: int, place: int, key: int, column: int
) -> None:
    """Put an entry at `place` of the min-heap of `k` at `base`, and let it sink to its level."""
    while 2 * place + 1 < k:
        child = 2 * place + 1
        if child + 1 < k:
            child += keys[base + child + 1] < keys[base + child]
        if keys[base + child] >= key:
            break
        keys[base + place], columns[base + place] = keys[base + child], columns[base + child]
        place = child
    keys[base + place], columns[base + place] = key, column


@kernel()
def _lot(pair: np.uint64) -> np.int64:
    """A hash of a salted column, by SplitMix64's constants."""
    mixed = pair * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64(mixed >> np.uint64(64 - _LOT_BITS))
