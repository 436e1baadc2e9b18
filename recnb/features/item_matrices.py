"""The item-to-item matrices of Kouneli's thesis (section 3.2), before their rows are scaled.

Rows and columns follow `train.items`. To walk on other matrices, pass your own functions to
`HierarchicalRank` as `H`, `S` or `blocks`.
"""

from typing import Literal

import numpy as np
from scipy import sparse

from recnb.data.dataset import Dataset
from recnb.errors import CannotRun
from recnb.features.similarity import centred, row_scaled, unit_rows
from recnb.machine import require_memory

Norms = Literal["raters", "co-raters"]

# Cosines are rounded to a multiple of this, about 1e-11. A zero that failed to cancel becomes 0,
# and a row's sum is exact in whatever order it is taken.
COSINE_STEP = 2.0**-36


def co_ratings(train: Dataset) -> sparse.csr_array:
    """The matrix behind H (3.2): for each two items of `train`, how many users rated both."""
    require_pairs_fit(train, "The matrix of co-ratings")
    return without_diagonal(train.binary.T.tocsr() @ train.binary)


def adjusted_cosines(train: Dataset, norms: Norms = "raters") -> sparse.csr_array:
    """The matrix behind S (3.4): the cosine of two items, with each user's mean rating taken off.

    Args:
        train: The ratings. If all are equal nothing would be left, so no mean is taken off.
        norms: Over whom the two norms run: all of an item's "raters", as in the thesis's formula,
            or only the pair's "co-raters", as in its prose.

    Returns:
        Items by items, with a zero diagonal. Negative cosines are kept.
    """
    require_pairs_fit(train, "The matrix of cosines")
    vectors = item_vectors(train, norms)
    cosines = vectors @ vectors.T.tocsr()
    if norms == "co-raters":
        squares = vectors.power(2) @ train.binary
        cosines = cosines * _reciprocal_roots(squares * squares.T)
    cosines.data = np.rint(cosines.data / COSINE_STEP) * COSINE_STEP
    return without_diagonal(cosines)


def item_vectors(train: Dataset, norms: Norms) -> sparse.csr_array:
    """Items by users: the ratings less each user's mean, at length 1 if `norms` is "raters"."""
    low, high = train.scale
    vectors = (train.binary if low == high else centred(train.matrix)).T.tocsr()
    return unit_rows(vectors) if norms == "raters" else vectors


def block_factors(blocks: sparse.csr_array) -> tuple[sparse.csr_array, sparse.csr_array]:
    """X and Y of D = XY (3.6-3.7), from the items-by-blocks matrix A.

    X leads from an item to one of its blocks, and Y from a block to one of its items.
    """
    return row_scaled(blocks), row_scaled(blocks.T)


def blocks_named(train: Dataset, name: str) -> sparse.csr_array:
    """A, the items-by-blocks indicator of the decomposition `name`."""
    train.require("blocks", f"The decomposition {name!r}")
    if name not in train.decompositions:
        raise CannotRun(f"this data has no decomposition {name!r}, only {[*train.decompositions]}")
    return train.decompositions[name].matrix


def most_pairs(train: Dataset) -> float:
    """An upper bound on the number of pairs of items that share a rater."""
    return np.minimum(train.binary.T @ train.user_counts, len(train.items)).sum()


def require_pairs_fit(train: Dataset, name: str) -> None:
    """Refuse by `name` if a few sparse matrices over those pairs would not fit in memory."""
    require_memory(name, 60 * most_pairs(train))


def without_diagonal(matrix: sparse.csr_array) -> sparse.csr_array:
    """The square `matrix` with a zero diagonal, and no stored zeros."""
    return matrix - sparse.diags_array(matrix.diagonal()).tocsr()


def _reciprocal_roots(matrix: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array((1 / np.sqrt(matrix.data), matrix.indices, matrix.indptr), matrix.shape)
