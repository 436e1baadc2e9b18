"""The item-to-item matrices of Kouneli's thesis (section 3.2), each with rows that sum to 1."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse

from recnb.compiled.products import layout
from recnb.data.dataset import Dataset
from recnb.errors import CannotRun
from recnb.features.similarity import centred, row_scaled, unit_rows
from recnb.machine import kernel, map_blocks, rows_per_block

Negatives = Literal["zero", "absolute", "keep"]
Norms = Literal["raters", "co-raters"]

_NOISE = 1e-12  # a cosine this small is a zero that failed to cancel
_WORK_PER_CELL = 500


def blocks_named(train: Dataset, name: str) -> sparse.csr_array:
    """A, the items-by-blocks indicator of one decomposition."""
    train.require("blocks", f"The decomposition {name!r}")
    if name not in train.decompositions:
        raise CannotRun(f"this data has no decomposition {name!r}, only {[*train.decompositions]}")
    return train.decompositions[name].matrix


def block_factors(blocks: sparse.csr_array) -> tuple[sparse.csr_array, sparse.csr_array]:
    """X and Y of D = XY (3.6-3.7): from an item to one of its blocks, then to one of its items."""
    return row_scaled(blocks), row_scaled(blocks.T)


def repays_storing(train: Dataset) -> bool:
    """Whether computing each user's rows of H and S anew would cost far more than keeping all."""
    work = train.item_counts @ (train.binary.T @ train.user_counts)
    return bool(work > _WORK_PER_CELL * len(train.items) ** 2)


@dataclass
class Links:
    """The matrix `counts` H + `cosines` S, computed a row at a time from the ratings.

    H counts the users who rated both items (3.2-3.3), and S is the adjusted cosine (3.4-3.5). Both
    have a zero diagonal. Where all ratings are equal, taking off the means would leave nothing, so
    S is the plain cosine. With negative cosines kept, the absolute values of a row sum to 1.
    """

    train: Dataset
    counts: float = 1.0
    cosines: float = 0.0
    negatives: Negatives = "zero"
    norms: Norms = "raters"

    def __post_init__(self) -> None:
        low, high = self.train.scale
        by_item = (self.train.binary if low == high else centred(self.train.matrix)).T.tocsr()
        if self.norms == "raters":
            by_item = unit_rows(by_item)
        self._by_item, self._by_user = layout(by_item, float), layout(by_item.T, float)

    def after(self, mass: sparse.csr_array, out: np.ndarray | None = None) -> np.ndarray:
        """`mass` times the matrix, from only the rows that `mass` needs; added to `out`."""
        out = np.zeros(mass.shape) if out is None else out
        below_zero = {"zero": 0.0, "absolute": -1.0, "keep": 1.0}[self.negatives]
        settings = float(self.counts), float(self.cosines), below_zero, self.norms == "co-raters"
        _spread(out, layout(mass.T, float), self._by_item, self._by_user, *settings)
        return out

    def dense(self) -> np.ndarray:
        size = len(self.train.items)
        matrix, identity = np.zeros((size, size)), sparse.eye_array(size, format="csr")

        def fill(start: int, stop: int) -> None:
            self.after(identity[start:stop], matrix[start:stop])

        map_blocks(fill, size, rows_per_block(4 * size))
        return matrix


@kernel()
def _spread(
    out: np.ndarray,
    mass: tuple,
    by_item: tuple,
    by_user: tuple,
    count_share: float,
    cosine_share: float,
    below_zero: float,
    over_co_raters: bool,
) -> None:
    mass_ends, holders, amounts = mass
    item_ends, raters, given = by_item
    user_ends, rated, values = by_user
    width = out.shape[1]
    counts, cosines = np.zeros(width), np.zeros(width)
    own_squares, other_squares = np.zeros(width), np.zeros(width)
    reached = np.empty(width + 1, np.uint32)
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
        count_total = cosine_total = 0.0
        for other in reached[:size]:
            cosine = cosines[other]
            if over_co_raters and cosine:
                cosine /= np.sqrt(own_squares[other] * other_squares[other])
            cosines[other] = cosine * ((cosine > _NOISE) + below_zero * (cosine < -_NOISE))
            count_total += counts[other]
            cosine_total += abs(cosines[other])
        per_count = count_share / count_total
        per_cosine = cosine_share / cosine_total if cosine_total else 0.0
        for entry in range(mass_ends[item], mass_ends[item + 1]):
            row, amount = out[holders[entry]], amounts[entry]
            for other in reached[:size]:
                row[other] += amount * (per_count * counts[other] + per_cosine * cosines[other])
        reached[size] = item
        for other in reached[: size + 1]:
            counts[other] = cosines[other] = own_squares[other] = other_squares[other] = 0
