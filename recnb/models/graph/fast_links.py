"""The fast path to Algorithm 1's C: each row straight from the ratings, with no sparse H or S.

It gives the same bits as `HierarchicalRank.links`, which is the version to read and to change.
"""

from typing import Literal

import numpy as np
from scipy import sparse

from recnb.compiled.products import layout
from recnb.data.dataset import Dataset
from recnb.features.item_matrices import COSINE_STEP, Norms, item_vectors
from recnb.machine import kernel, map_blocks, rows_per_block

Negatives = Literal["zero", "absolute", "keep"]

NEGATIVE_FACTORS = {"zero": 0.0, "absolute": -1.0, "keep": 1.0}  # multiply a negative cosine


class FastLinks:
    """The matrix `weight` (`phi` H + (1 - `phi`) S), whose rows are computed when needed."""

    def __init__(
        self,
        train: Dataset,
        weight: float,
        phi: float,
        negatives: Negatives = "zero",
        norms: Norms = "raters",
    ) -> None:
        vectors = item_vectors(train, norms)
        self._size = len(train.items)
        self._ratings = layout(vectors, float), layout(vectors.T, float)
        self._settings = float(weight), float(phi), NEGATIVE_FACTORS[negatives], norms != "raters"

    def add_product(self, mass: sparse.csr_array, out: np.ndarray) -> None:
        """Add `mass` times the matrix to `out`, from only the rows that `mass` needs."""
        _spread(out, layout(mass.T, float), *self._ratings, *self._settings, COSINE_STEP)

    def toarray(self) -> np.ndarray:
        """The whole matrix."""
        matrix = np.zeros((self._size, self._size))
        identity = sparse.eye_array(self._size, format="csr")

        def fill(start: int, stop: int) -> None:
            self.add_product(identity[start:stop], matrix[start:stop])

        map_blocks(fill, self._size, rows_per_block(4 * self._size))
        return matrix


@kernel()
def _spread(
    out: np.ndarray,
    mass: tuple,
    by_item: tuple,
    by_user: tuple,
    weight: float,
    phi: float,
    negative_factor: float,
    over_co_raters: bool,
    cosine_step: float,
) -> None:
    mass_ends, holders, amounts = mass
    item_ends, raters, given = by_item
    user_ends, rated, values = by_user
    width, steps_per_unit = out.shape[1], 1 / cosine_step
    counts, cosines = np.zeros(width), np.zeros(width)
    own_squares, other_squares = np.zeros(width), np.zeros(width)
    reached = np.empty(width + 1, np.uint32)  # the items that share a rater with this one
    H, S, links = np.empty(width), np.empty(width), np.empty(width)  # in the order of `reached`
    for item in range(width):
        if mass_ends[item] == mass_ends[item + 1]:
            continue
        size = 0
        counts[item] = 1  # as if reached already, which keeps the diagonal out
        for entry in range(item_ends[item], item_ends[item + 1]):
            user, own = raters[entry], given[entry]
            for place in range(user_ends[user], user_ends[user + 1]):
                other = rated[place]
                reached[size] = other
                size += counts[other] == 0
                counts[other] += 1
                cosines[other] += own * values[place]
                if over_co_raters:
                    own_squares[other] += own * own
                    other_squares[other] += values[place] * values[place]
        counts[item] = cosines[item] = own_squares[item] = other_squares[item] = 0

        count_total = cosine_total = 0.0
        for k in range(size):
            other = reached[k]
            cosine = cosines[other]
            if over_co_raters:
                if cosine:
                    cosine *= 1 / np.sqrt(own_squares[other] * other_squares[other])
                own_squares[other] = other_squares[other] = 0
            cosine = np.rint(cosine * steps_per_unit) * cosine_step
            H[k], S[k] = counts[other], max(cosine, 0.0) + negative_factor * min(cosine, 0.0)
            count_total += H[k]
            cosine_total += abs(S[k])
            counts[other] = cosines[other] = 0
        if not cosine_total:
            cosine_total = 1.0
        for k in range(size):
            links[k] = weight * (phi * (H[k] / count_total) + (1 - phi) * (S[k] / cosine_total))

        for entry in range(mass_ends[item], mass_ends[item + 1]):
            row, amount = out[holders[entry]], amounts[entry]
            for k in range(size):
                row[reached[k]] += amount * links[k]
