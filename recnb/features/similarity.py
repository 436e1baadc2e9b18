"""Nearest neighbours of the rows of a sparse matrix, in memory that follows the result."""

from functools import partial

import numpy as np
from scipy import sparse

from recnb.compiled.products import layout
from recnb.machine import kernel, map_blocks, require_memory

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
    require_memory(name, 24 * _most_kept(left, right, k).sum())


def nearest(
    left: sparse.csr_array, right: sparse.csr_array, k: int | None, seed: int = 0
) -> sparse.csr_array:
    """The `k` largest positive entries in each row of `left @ right`, which is never formed.

    Entries are rounded to about ten digits, so that rounding noise decides nothing, and equal ones
    are then chosen by a seeded lot. The diagonal is left out. `k=None` keeps all.
    A row's entries are stored in no particular order.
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

    # Each row gets room for the most that it can keep, so that the threads fill one result.
    ends = np.append(0, np.cumsum(_most_kept(left, right, k)))
    ends = ends.astype(sparse.get_index_dtype(maxval=max(ends[-1], width)))
    out = ends, np.zeros(ends[-1], ends.dtype), np.zeros(ends[-1])
    map_blocks(partial(_search, first, second, out, width, k, floors, salts), height, 1024)
    found = sparse.csr_array(out[::-1], (height, width))
    found.eliminate_zeros()
    return found


def _most_kept(left: sparse.csr_array, right: sparse.csr_array, k: int | None) -> np.ndarray:
    """For each row of `left @ right`, a bound on how many entries `nearest` keeps."""
    paths = (left != 0) @ np.diff(right.indptr).astype(np.int64)
    return np.minimum(paths, right.shape[1] if k is None else min(k, right.shape[1]))


@kernel()
def _search(
    left: tuple,
    right: tuple,
    out: tuple,
    width: int,
    k: int,
    floors: np.ndarray,
    salts: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill these rows of `out`. An entry's key is its rounded value, with its lot as the last bits.

    The loops write every entry and count only the wanted ones, as an `if` would be mispredicted.
    """
    (left_ends, middles, weights), (right_ends, targets, values) = left, right
    ends, kept_columns, kept_bits = out[0], out[1], out[2].view(np.int64)
    sums, found, columns = np.zeros(width), np.empty(width), np.empty(width, np.uint32)
    keys, spare = found.view(np.int64), np.empty(width, np.int64)  # positive floats sort as bits
    for row in range(start, stop):
        reached = np.uint64(0)  # a column is listed once for each path to it
        for entry in range(left_ends[row], left_ends[row + 1]):
            weight, middle = weights[entry], middles[entry]
            low, high = right_ends[middle], right_ends[middle + 1]
            for place in range(low, high):
                sums[targets[place]] += weight * values[place]
            listed = min(high - low, np.uint64(width) - reached)
            for place in range(listed):
                columns[reached + place] = targets[low + place]
            reached += listed
        if reached == width:  # the list is full, so look at every column
            for place in range(reached):
                columns[place] = place
        if row < width:
            sums[row] = 0
        for place in range(reached):
            found[place], sums[columns[place]] = sums[columns[place]], 0

        count, salt = np.uint64(0), salts[row]
        floor = max(floors[row], 0.999999 * _reached_by_many(found[:reached], k, spare))
        for place in range(reached):
            total = found[place]
            columns[count], found[count] = columns[place], total
            count += np.uint64(total > floor)
        for place in range(count):
            rounded = (keys[place] + (1 << _LOT_BITS - 1)) & -1 << _LOT_BITS
            keys[place] = spare[place] = rounded + _lot(salt + np.uint64(columns[place]))

        if count > k:
            lowest, above = _next_largest(spare[:count], k)
            size = np.uint64(0)
            for place in range(count):
                key = keys[place]
                keys[size], columns[size] = key, columns[place]
                size += np.uint64(key > lowest)
                if key == lowest and above < k:  # two entries drew the same lot
                    size, above = size + np.uint64(1), above + 1
            count = size
        first = np.uint64(ends[row])
        for place in range(count):
            kept_columns[first + place] = columns[place]
            kept_bits[first + place] = keys[place] & -1 << _LOT_BITS


@kernel()
def _reached_by_many(values: np.ndarray, k: int, spare: np.ndarray) -> float:
    """A value that at least `k` of these reach, or 0: the lowest of the maxima of `k` groups."""
    if len(values) < 4 * k:
        return 0.0
    bits, maxima = values.view(np.int64), spare[:k]
    maxima[:] = 0
    for first in range(0, len(values) - k + 1, k):
        for group in range(k):
            maxima[group] = max(maxima[group], bits[np.uint64(first + group)])
    return np.int64(maxima.min()).view(np.float64)


@kernel()
def _next_largest(keys: np.ndarray, k: int) -> tuple[int, int]:
    """The key that follows the `k` largest, and how many exceed it. `keys` is overwritten."""
    size, larger = len(keys), 0
    while True:
        # Quickselect. The pivot is the middle of three keys, or their largest if few are wanted.
        a, b, c = keys[0], keys[size // 2], keys[size - 1]
        pivot = max(a, b, c) if 5 * (k - larger) < size else max(min(a, b), min(max(a, b), c))
        above, level = larger, 0
        for place in range(size):
            above += keys[place] > pivot
            level += keys[place] == pivot
        if above <= k < above + level:
            return pivot, above
        sign, kept = (1 if k < above else -1), np.uint64(0)
        for place in range(size):
            key = keys[place]
            keys[kept] = key
            kept += np.uint64(sign * (key - pivot) > 0)
        size = np.int64(kept)  # type: ignore[assignment]
        if sign < 0:
            larger = above + level


@kernel()
def _lot(pair: np.uint64) -> np.int64:
    """A hash of a salted column, by SplitMix64's constants."""
    mixed = pair * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64(mixed >> np.uint64(64 - _LOT_BITS))
