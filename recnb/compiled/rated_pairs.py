"""Small steps that the factor models of ratings have in common."""

import numpy as np

from recnb.compiled.vectors import Rows
from recnb.machine import kernel


def logistic(x: np.ndarray) -> np.ndarray:
    """Overwrite x with g(x) = 1 / (1 + exp(-x)), and return it."""
    # (1 + tanh(x / 2)) / 2 is the same, cannot overflow, and takes half the time.
    x *= 0.5
    np.tanh(x, out=x)
    x += 1
    x *= 0.5
    return x


def logit(share: float) -> np.float32:
    """The x at which g(x) is `share`, kept finite."""
    share = min(max(share, 1e-6), 1 - 1e-6)
    return np.float32(np.log(share / (1 - share)))


@kernel()
def pair_products(U: Rows, V: Rows, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """U[rows[k]] . V[columns[k]], for every k."""
    if len(rows) != len(columns):
        raise IndexError("rows and columns must be equally many")
    products = np.empty(len(rows), np.float32)
    for k in range(len(rows)):
        if not (0 <= rows[k] < len(U) and 0 <= columns[k] < len(V)):
            raise IndexError("a row or a column is outside the data")
        products[k] = U[rows[k]] @ V[columns[k]]
    return products


@kernel()
def penalise(X: Rows, weight: float, gradient: Rows) -> float:
    """Return weight/2 |X|^2, and set `gradient` to its gradient."""
    squares = 0.0
    for row in range(len(X)):
        x = X[row]
        gradient[row] = weight * x
        squares += x @ x
    return weight / 2 * squares


def penalise_biases(x: np.ndarray, weight: float, gradient: np.ndarray) -> float:
    """`penalise`, for an array of one number each."""
    np.multiply(weight, x, out=gradient)
    return float(gradient @ x) / 2
