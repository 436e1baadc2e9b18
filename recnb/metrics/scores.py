"""Read a fitted model's scores in the form that it holds them: dense, factored or sparse.

Everything is checked here, before compiled code reads it, and a model is only handed copies.
"""

from typing import Any

import numpy as np
from scipy import sparse

from recnb.errors import InputError


def is_factored(model: Any) -> bool:
    """Whether the model's scores are the product of two dense factor matrices."""
    return getattr(model, "is_factored", False)


def is_sparse(model: Any) -> bool:
    """Whether the model's scores are the product of its `sparse_factors`."""
    return getattr(model, "is_sparse", False)


def dense_scores(model: Any, rows: np.ndarray) -> np.ndarray:
    """These rows by all items, as single or double floats. A score may be -inf."""
    scores, shape = model.score_rows(np.array(rows)), (len(rows), len(model.fitted_on.items))
    scores = scores.toarray() if sparse.issparse(scores) else np.asarray(scores)
    if scores.shape != shape or scores.dtype.kind not in "biuf":
        raise InputError(
            f"{type(model).__name__}.score_rows must give numbers of shape {shape}, rows by items, "
            f"not {scores.dtype} of shape {scores.shape}"
        )
    model.require_finite(scores.max(initial=0))  # the maximum shows both NaN and +inf
    return np.ascontiguousarray(scores, np.float32 if scores.dtype == np.float32 else float)


def factors(model: Any, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The factors of these rows and of all items, in single precision only if both are."""
    users, items = np.asarray(model.user_factors), np.asarray(model.item_factors)
    height, width = model.fitted_on.shape
    size = users.shape[-1] if users.size > 1 else 1
    if (users.shape, items.shape) != ((height, size), (width, size)):
        raise InputError(
            f"{type(model).__name__}: user_factors and item_factors must have the shapes "
            f"({height}, k) and ({width}, k), not {users.shape} and {items.shape}"
        )
    dtype = np.float32 if users.dtype == items.dtype == np.float32 else float
    users, items = np.ascontiguousarray(users[rows], dtype), np.ascontiguousarray(items, dtype)
    with np.errstate(over="ignore", invalid="ignore"):  # no score may overflow
        model.require_finite(np.abs(users).max() * np.abs(items).max() * size)
    return users, items


def lengths(vectors: np.ndarray) -> np.ndarray:
    """The length of each row; never too short, even where squares underflow."""
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=float)) + 1e-150


def tie_breaker(model: Any) -> np.ndarray:
    """The number for each item that orders equal scores, higher first; empty if there is none."""
    given = getattr(model, "tie_breaker", None)
    if given is None:
        return np.empty(0)
    values, width = np.asarray(given), len(model.fitted_on.items)
    if values.shape != (width,) or values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise InputError(
            f"{type(model).__name__}.tie_breaker must be None, "
            f"or one finite number for each of the {width:,} items"
        )
    return values.astype(float)


def sparse_factors(model: Any, rows: np.ndarray) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Two matrices whose product is these rows by all items."""
    left, right = (sparse.csr_array(factor) for factor in model.sparse_factors(np.array(rows)))
    if (len(rows), left.shape[1], len(model.fitted_on.items)) != (left.shape[0], *right.shape):
        raise InputError(
            f"{type(model).__name__}.sparse_factors must give two matrices whose product is "
            f"rows by items, not of shapes {left.shape} and {right.shape}"
        )
    model.require_finite(left.data, right.data)
    return left, right
