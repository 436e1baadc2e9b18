"""The walks on one of Algorithm 1's two matrices: ItemRank on H, and the thesis's SimRank on S."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field
from scipy import sparse

from recnb.data.dataset import Dataset
from recnb.features.item_matrices import Norms, adjusted_cosines, co_ratings
from recnb.features.similarity import row_scaled
from recnb.models.base import Count
from recnb.models.graph.fast_links import FastLinks, Negatives
from recnb.models.graph.hierarchical_rank import treat_negatives
from recnb.models.graph.walk import Walk

Damping = Annotated[float, Field(gt=0, lt=1)]


@dataclass
class ItemRank(Walk):
    """The walk of `HierarchicalRank` with T = damping H (Gori and Pucci 2007).

    For a user with no ratings every item scores 0. Negative ratings are refused.

    Settings:
        damping: The chance of following a link, rather than restarting at the user's ratings.
        steps: How many steps to take. None is the limit.
    """

    damping: Damping = 0.85
    steps: Count | None = None

    grid = {"damping": [0.0001, 0.01, 0.1, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99]}

    def links(self, train: Dataset) -> sparse.csr_array:
        """damping H, for the ratings of `train`."""
        return self.damping * row_scaled(co_ratings(train))

    def fast_links(self, train: Dataset) -> FastLinks | None:
        """The compiled twin of `links`."""
        if type(self).links is ItemRank.links:
            return FastLinks(train, self.damping, phi=1)
        return None


@dataclass
class SimRank(ItemRank):
    """The thesis's name for the walk with T = damping S. It is not Jeh and Widom's SimRank.

    Settings:
        damping: The chance of following a link, rather than restarting at the user's ratings.
        steps: How many steps to take. None is the limit.
        negatives: What becomes of a negative cosine: "zero", its "absolute" value, or "keep".
        norms: Over whom the cosine's two norms run: all "raters", or only the "co-raters".
    """

    negatives: Negatives = "zero"
    norms: Norms = "raters"

    def links(self, train: Dataset) -> sparse.csr_array:
        """damping S, for the ratings of `train`."""
        cosines = treat_negatives(adjusted_cosines(train, self.norms), self.negatives)
        return self.damping * row_scaled(cosines)

    def fast_links(self, train: Dataset) -> FastLinks | None:
        """The compiled twin of `links`."""
        if type(self).links is SimRank.links:
            return FastLinks(train, self.damping, 0, self.negatives, self.norms)
        return None
