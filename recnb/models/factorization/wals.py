"""Weighted alternating least squares (Hu, Koren and Volinsky 2008; Pan et al. 2008)."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from recnb.compiled.products import Layout, layout
from recnb.compiled.vectors import Rows
from recnb.data.dataset import Dataset
from recnb.machine import kernel, map_blocks, one_blas_thread, require_memory
from recnb.models.base import Count, Natural, Positive, Ranker

_STEPS = 2  # of conjugate gradients, for each row in each iteration
_BLOCK = 512  # rows solved at once: they stay in the cache between the steps that read them
_AHEAD = 12  # entries between asking memory for a vector and using it
_VANISHED = 1e-20  # a squared length below this is taken for 0


@dataclass
class WALS(Ranker):
    """Factors of the 0/1 matrix R that minimise, over every cell,

        sum W_ij (R_ij - U_i . V_j)^2 + regularization (|U|^2 + |V|^2),

    where W_ij is `confidence` if user i has item j, and otherwise 1. A user or an item with no
    ratings gets the zero vector, so all of its scores tie. So does one whose vector shrinks to
    nothing, as in a small group that shares no item with the rest.

    Settings:
        factors: The length of each user's and item's vector.
        regularization: The weight of the penalty on the vectors' lengths.
        confidence: The weight of a positive, where a missing cell has 1.
        iterations: How many times the users' vectors and then the items' are refitted.
        seed: Of the starting values.
    """

    factors: Count = 32
    regularization: Positive = 40.0
    confidence: Positive = 5.0
    iterations: Count = 15
    seed: Natural = 0

    grid = {
        "regularization": [1.0, 3.0, 10.0, 20.0, 40.0, 100.0, 300.0, 1e3, 3e3, 1e4, 3e4],
        "confidence": [1.0, 2.0, 5.0, 10.0, 30.0, 100.0, 300.0, 1e3, 3e3, 1e4],
        "factors": [4, 8, 16, 32, 64, 128, 256],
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
    require_memory("WALS", 12.0 * sum(weights.shape) * factors + 32.0 * factors**2)
    by_row = sparse.csr_array(weights, dtype=np.float32)
    by_column = by_row.T.tocsr()
    U = Rows.normal(np.random.default_rng(seed), by_row.shape[0], factors, 0.1)
    U.values[np.diff(by_row.indptr) == 0] = 0
    # Equal columns start equal, and so end equal.
    V = Rows(by_column @ U.values / np.maximum(by_column.sum(axis=1), 1)[:, None])
    of_users, of_items = _positives(by_row), _positives(by_column)
    with one_blas_thread():  # the blocks already use every core
        gram = (V.table.T @ V.table).astype(float)
        for _ in range(iterations):
            gram = _refit(U, V, of_users, gram[:factors, :factors], regularization)
            gram = _refit(V, U, of_items, gram[:factors, :factors], regularization)
    return np.ascontiguousarray(U.values), np.ascontiguousarray(V.values)


def _positives(matrix: sparse.csr_array) -> Layout:
    starts, columns, weights = layout(matrix)
    return starts, np.pad(columns, (0, _AHEAD)), weights


def _refit(
    moving: Rows, fixed: Rows, positives: Layout, gram: np.ndarray, regularization: float
) -> np.ndarray:
    """Refit `moving`, given the Gram matrix of `fixed`, and return its own.

    Turning both onto that matrix's eigenvectors changes no score and no norm. It makes the missing
    cells' part of each system diagonal, so a step costs only as much as the row's positives.
    """
    values, vectors = np.linalg.eigh(np.nan_to_num(gram))
    # Eigenvalues below the floor are rounding noise.
    diagonal = np.maximum(values, 1e-6 * values[-1]) + regularization
    basis, diagonals = Rows(vectors), Rows(np.array([diagonal, 1 / diagonal]))

    def solve(start: int, stop: int) -> np.ndarray:
        _solve(moving, fixed, positives, basis, diagonals, start, stop)
        return moving.table[start:stop].T @ moving.table[start:stop]

    map_blocks(partial(_rotate, fixed, basis), len(fixed), 8 * _BLOCK)
    return np.sum(map_blocks(solve, len(moving), _BLOCK), axis=0, dtype=float)


@kernel(inline="always")
def _rotated(rows: Rows, row: int, basis: Rows) -> Any:
    """`rows[row] @ basis`. BLAS would round a row by its position, and so break ties."""
    product = rows.table[row, 0] * basis[0]
    for k in range(1, len(basis)):
        product += rows.table[row, k] * basis[k]
    return product


@kernel(_nrt=False)
def _rotate(rows: Rows, basis: Rows, start: int, stop: int) -> None:
    for row in range(start, stop):
        rows[row] = _rotated(rows, row, basis)


@kernel(_nrt=False)
def _solve(
    moving: Rows,
    fixed: Rows,
    positives: Layout,
    basis: Rows,
    diagonals: Rows,
    start: int,
    stop: int,
) -> None:
    """Conjugate gradients on (D + sum (w - 1) y y') x = sum w y, preconditioned by D.

    The sums run over a row's positives, and `diagonals` holds D and its inverse. From zero, n steps
    are exact for n positives. A longer row starts from its last solution.
    """
    starts, columns, weights = positives
    one, zero = np.float32(1), 0 * diagonals[1]
    for row in range(start, stop):
        low, high = starts[row], starts[row + 1]
        count = int(np.int64(high - low))
        x = _rotated(moving, row, basis) if count > _STEPS else zero
        residual = -diagonals[0] * x
        for k in range(low, high):
            fixed.prefetch(columns[k + np.uint64(_AHEAD)])
            y, weight = fixed[columns[k]], weights[k]
            residual += (weight - (weight - one) * (x @ y)) * y
        direction, previous = zero, one
        for step in range(min(count, _STEPS)):
            scaled = diagonals[1] * residual
            progress = residual @ scaled
            if progress < 1e-30:
                break
            direction = scaled + progress / previous * direction if step else scaled
            image = diagonals[0] * direction
            for k in range(low, high):
                y = fixed[columns[k]]
                image += (weights[k] - one) * (direction @ y) * y
            length = progress / (direction @ image)
            x += length * direction
            residual -= length * image
            previous = progress
        # What is left of a vector that shrinks for ever is rounding noise, which would rank items.
        moving[row] = zero if x @ x < _VANISHED else x
