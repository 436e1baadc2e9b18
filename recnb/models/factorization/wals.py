"""Weighted alternating least squares (Hu, Koren and Volinsky 2008; Pan et al. 2008)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from recnb.compiled.vectors import dot, fma, load, multiply, padded, prefetch, store
from recnb.data.dataset import Dataset
from recnb.machine import kernel, map_blocks
from recnb.models.base import Count, Natural, Positive, Ranker

_STEPS = 2  # of conjugate gradients, for each row in each iteration
_BLOCK = 512  # rows solved at once: they stay in the cache between the steps that read them
_AHEAD = 12  # entries between asking memory for a vector and using it


@dataclass
class WALS(Ranker):
    """Factors of the 0/1 matrix R that minimise, over every cell,

        sum W_ij (R_ij - U_i . V_j)^2 + regularization (|U|^2 + |V|^2),

    where W_ij is `confidence` if user i has item j, and otherwise 1. A user or an item with no
    ratings gets the zero vector, so all of its scores tie.
    """

    factors: Count = 32
    regularization: Positive = 40.0
    confidence: Positive = 5.0
    iterations: Count = 15
    seed: Natural = 0

    grid = {
        "regularization": [0.1, 1.0, 3.0, 10.0, 20.0, 40.0, 100.0, 300.0, 1000.0],
        "confidence": [1.0, 2.0, 5.0, 10.0, 30.0, 100.0, 300.0],
        "factors": [8, 16, 32, 64],
    }

    def learn(self, train: Dataset) -> None:
        weights = self.confidence * train.binary
        self.user_factors, self.item_factors = factorise(
            weights, self.factors, self.regularization, self.iterations, self.seed
        )


def factorise(
    weights: sparse.sparray, factors: int, regularization: float, iterations: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Row and column factors for `WALS`'s loss: each stored value is the weight of a positive."""
    by_row = sparse.csr_array(weights, dtype=np.float32)
    start = np.random.default_rng(seed).standard_normal((by_row.shape[0], factors), np.float32)
    U, width = padded(0.1 * start * (np.diff(by_row.indptr) > 0)[:, None])
    # Equal columns start equal, and so end equal.
    by_column = by_row.T.tocsr()
    V, _ = padded(by_column @ U[:, :factors] / np.maximum(by_column.sum(axis=1), 1)[:, None])
    sides = [(_arrays(by_row), U, V), (_arrays(by_column), V, U)]
    with threadpool_limits(1):  # the blocks already use every core
        gram = (V.T @ V).astype(float)
        for _ in range(iterations):
            for side in sides:
                gram = _update(*side, gram[:factors, :factors], regularization, width)
    return U[:, :factors].copy(), V[:, :factors].copy()


def _arrays(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    columns = np.append(matrix.indices, [0] * _AHEAD).astype(np.uint32)
    return matrix.indptr.astype(np.int64), columns, matrix.data


def _update(
    positives: tuple,
    moving: np.ndarray,
    fixed: np.ndarray,
    gram: np.ndarray,
    regularization: float,
    width: tuple,
) -> np.ndarray:
    """Refit `moving`, given the Gram matrix of `fixed`, and return its own.

    Turning both onto that matrix's eigenvectors changes no score and no norm. It makes the missing
    cells' part of each system diagonal, so a step costs only as much as the row's positives.
    """
    factors, size = len(gram), moving.shape[1]
    values, vectors = np.linalg.eigh(np.nan_to_num(gram))
    turn, diagonal = np.eye(size, dtype=np.float32), np.ones(size, np.float32)
    turn[:factors, :factors] = vectors
    # Eigenvalues below the floor are rounding noise.
    diagonal[:factors] = np.maximum(values, 1e-6 * values[-1]) + regularization

    def rotate(start: int, stop: int) -> None:
        _rotate(fixed[start:stop], turn, width)

    def solve(start: int, stop: int) -> np.ndarray:
        _solve(*positives, start, stop, moving, fixed, turn, diagonal, 1 / diagonal, width)
        return moving[start:stop].T @ moving[start:stop]

    map_blocks(rotate, len(fixed), 8 * _BLOCK)
    return np.sum(map_blocks(solve, len(moving), _BLOCK), axis=0, dtype=float)


@kernel(inline="always")
def _turned(table: np.ndarray, row: int, turn: np.ndarray, width: tuple) -> Any:
    """`table[row] @ turn`. BLAS would round a row by its position, and so break ties."""
    product = multiply(table[row, 0], load(turn, 0, width))
    for k in range(1, len(turn)):
        product = fma(table[row, k], load(turn, k * len(turn), width), product)
    return product


@kernel()
def _rotate(table: np.ndarray, turn: np.ndarray, width: tuple) -> None:
    for row in range(len(table)):
        store(table, row * len(turn), _turned(table, row, turn, width))


@kernel()
def _solve(
    ends: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    moving: np.ndarray,
    fixed: np.ndarray,
    turn: np.ndarray,
    diagonal: np.ndarray,
    inverse: np.ndarray,
    width: tuple,
) -> None:
    """Conjugate gradients on (D + sum (w - 1) y y') x = sum w y, preconditioned by D.

    From zero, n steps are exact for n positives. A longer row starts from its last solution.
    """
    size, one = moving.shape[1], np.float32(1)
    zero = multiply(0, load(diagonal, 0, width))
    for row in range(start, stop):
        low, high = np.uint64(ends[row]), np.uint64(ends[row + 1])
        count = ends[row + 1] - ends[row]
        x = _turned(moving, row, turn, width) if count > _STEPS else zero
        residual = multiply(-1, multiply(load(diagonal, 0, width), x))
        for entry in range(low, high):
            prefetch(fixed, columns[entry + np.uint64(_AHEAD)] * size, width)
            y, weight = load(fixed, columns[entry] * size, width), weights[entry]
            residual = fma(weight - (weight - one) * dot(x, y), y, residual)
        direction, previous = zero, one
        for step in range(min(count, _STEPS)):
            scaled = multiply(load(inverse, 0, width), residual)
            progress = dot(residual, scaled)
            if progress < 1e-30:
                break
            direction = fma(progress / previous, direction, scaled) if step else scaled
            image = multiply(load(diagonal, 0, width), direction)
            for entry in range(low, high):
                y = load(fixed, columns[entry] * size, width)
                image = fma((weights[entry] - one) * dot(direction, y), y, image)
            length = progress / dot(direction, image)
            x, residual = fma(length, direction, x), fma(-length, image, residual)
            previous = progress
        store(moving, row * size, x)
