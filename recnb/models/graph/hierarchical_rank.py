"""Algorithm 1 of Kouneli's thesis (2012, chapter 3)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recnb.data.dataset import Dataset
from recnb.errors import InputError
from recnb.features.item_matrices import (
    Norms,
    adjusted_cosines,
    block_factors,
    blocks_named,
    co_ratings,
    without_diagonal,
)
from recnb.features.similarity import row_scaled
from recnb.models.base import Count, Share
from recnb.models.graph.fast_links import NEGATIVE_FACTORS, FastLinks, Negatives
from recnb.models.graph.transition import Factors
from recnb.models.graph.walk import Walk
from recnb.models.plug_ins import PlugIn, plugged_matrix


@dataclass
class HierarchicalRank(Walk):
    """The thesis's Algorithm 1: a walk on the items that follows the ratings or the blocks.

        H = the number of users who rated both items, with rows scaled to sum to 1    (3.2-3.3)
        S = the adjusted cosine of the two items, likewise                            (3.4-3.5)
        C = phi H + (1 - phi) S
        D = XY, from an item to one of its blocks, and on to one of that one's items  (3.6-3.7)
        T = alpha C + beta D
        w = the user's ratings, scaled to sum to 1
        p = w, and then at each step p = pT + (1 - sum(pT)) w                         (3.8)

    An item's score is its mass in p. For a user with no ratings every item scores 0. Negative
    ratings are refused.

    Settings:
        alpha: The chance of following the ratings.
        beta: The chance of following the blocks of the data's first decomposition. A dict weighs
            several by name, as in {"genre": 0.05, "decade": 0.05}. Where an item or the whole data
            has no block, that share restarts the walk.
        phi: The share of H in C.
        steps: How many steps to take. None is the limit, which the thesis defines; one step is
            the method of its journal version.
        negatives: What becomes of a negative entry of S: "zero", its "absolute" value, or "keep".
            If they are kept, the absolute values of a row sum to 1.
        norms: Over whom the cosine's two norms run: all "raters", or only the "co-raters".
        H: Your own matrix in place of `features.co_ratings`: a function of the training data that
            gives items by items, or a table with the columns item, item and weight. Its diagonal
            is dropped, and its rows are scaled.
        S: Likewise, in place of `features.adjusted_cosines`. `norms` then has no effect.
        blocks: Your own decomposition: a function of the training data that gives items by blocks,
            or a table with the columns item and block.
    """

    alpha: Share = 0.8
    beta: Share | dict[str, Share] = 0.1
    phi: Share = 0.5
    steps: Count | None = 1
    negatives: Negatives = "zero"
    norms: Norms = "raters"
    H: PlugIn | None = None
    S: PlugIn | None = None
    blocks: PlugIn | None = None

    grid = {"phi": [0.0, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0]}

    def __post_init__(self) -> None:
        super().__post_init__()
        total = self.alpha + (sum(self.beta.values()) if isinstance(self.beta, dict) else self.beta)
        if round(total, 12) > 1 or (self.steps is None and round(total, 12) == 1):
            bound = "below 1 for the walk to converge" if self.steps is None else "at most 1"
            raise InputError(f"HierarchicalRank: alpha + beta must be {bound}, not {total:g}")
        if self.blocks is not None and isinstance(self.beta, dict):
            raise InputError("HierarchicalRank: with your own blocks, beta must be one number")

    def links(self, train: Dataset) -> sparse.csr_array:
        """alpha C, for the ratings of `train`: items by items, with no stored zeros."""
        counts = co_ratings(train) if self.H is None else _own(self.H, train, "H")
        cosines = (
            adjusted_cosines(train, self.norms) if self.S is None else _own(self.S, train, "S")
        )
        H = row_scaled(counts)
        S = row_scaled(treat_negatives(cosines, self.negatives))
        return self.alpha * (self.phi * H + (1 - self.phi) * S)

    def jumps(self, train: Dataset) -> list[Factors]:
        """beta D, as the factors beta X and Y of each decomposition. D itself is never formed."""
        if isinstance(self.beta, dict):
            weighted = [(beta, blocks_named(train, name)) for name, beta in self.beta.items()]
        elif self.blocks is not None:
            own = plugged_matrix(self.blocks, train, "HierarchicalRank: blocks", train.items, None)
            weighted = [(self.beta, own)]
        else:
            weighted = [] if train.blocks is None else [(self.beta, train.blocks)]
        factors = []
        for beta, A in weighted:
            # Order the blocks by their members, so that their names cannot move even the last bit.
            order = np.argsort(np.sqrt(np.arange(A.shape[0]) + 2) @ A, kind="stable")
            X, Y = block_factors(A[:, order].sorted_indices())
            factors.append((beta * X, Y))
        return factors

    def fast_links(self, train: Dataset) -> FastLinks | None:
        """The compiled twin of `links`. Return None here to try out an edit of `links`."""
        if self.H is None and self.S is None and type(self).links is HierarchicalRank.links:
            return FastLinks(train, self.alpha, self.phi, self.negatives, self.norms)
        return None


def treat_negatives(cosines: sparse.csr_array, negatives: Negatives) -> sparse.csr_array:
    """`cosines`, with the negative ones treated as the setting `negatives` says."""
    values = np.maximum(cosines.data, 0) + NEGATIVE_FACTORS[negatives] * np.minimum(cosines.data, 0)
    return sparse.csr_array((values, cosines.indices, cosines.indptr), cosines.shape)


def _own(plug_in: PlugIn, train: Dataset, name: str) -> sparse.csr_array:
    setting, items = f"HierarchicalRank: {name}", train.items
    return without_diagonal(plugged_matrix(plug_in, train, setting, items, items, name == "S"))
