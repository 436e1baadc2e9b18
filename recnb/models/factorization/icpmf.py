"""Constrained PMF with item neighbours (Zhang, Cao and Yan 2016, section 2)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recnb.compiled.products import Layout, layout
from recnb.compiled.vectors import Rows
from recnb.data.dataset import Dataset
from recnb.features.neighbours import Content, Weights, cosines_with, item_neighbours
from recnb.machine import kernel
from recnb.models.base import Count, NonNegative, Share
from recnb.models.factorization.cpmf import CPMF, CPMFLoss
from recnb.models.factorization.descent import STEPS
from recnb.models.plug_ins import PlugIn, plugged_matrix


@dataclass
class ICPMF(CPMF):
    """CPMF in which each item's vector is drawn towards those of its neighbours by content.

        E = CPMF's E + lambda_S/2 sum_j |V_j - sum_l S_jl V_l|^2                 (equation 12)

    The paper's formula is lost: this is our reading of its prose, in the form of Jamali and
    Ester's SocialMF. An item without neighbours has no such term, and an item without ratings
    follows its neighbours. S is `recnb.features.item_neighbours`, unless you give `similarity`.

    Settings:
        regularization: lambda, as in CPMF. It is lower here, as the neighbours regularise too.
        content: what items are compared by: "tags" (the paper's TCPMF), "summaries", "both", or
            "random", a control that reads no content.
        neighbours: L, how many neighbours an item has at most.
        lambda_s: lambda_S, the weight of the neighbours' term. The paper has 5.
        tag_share: with "both", the tags' share of an item's vector.
        weights: "scaled" makes each row of S sum to 1, and "cosines" leaves them as they are.
        similarity: your own S: a function from the training data to a matrix of items by items,
            or a table of item, neighbour and weight. It is used as it is, so `content`,
            `neighbours`, `tag_share` and `weights` do nothing. `recnb.features.from_embeddings`
            makes such a function.
    """

    regularization: NonNegative = 0.1
    content: Content = "both"
    neighbours: Count = 25
    lambda_s: NonNegative = 5.0
    tag_share: Share = 0.5
    weights: Weights = "scaled"
    similarity: PlugIn | None = None

    grid = CPMF.grid | {
        "learning_rate": [step for step in STEPS if step >= 0.0005],
        # The small values are for weights="cosines", whose rows sum to far more than 1.
        "lambda_s": [0.0, 0.001, 0.01, 0.1, 0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 25.0, 50.0],
    }

    def neighbour_weights(self, train: Dataset) -> sparse.csr_array:
        """S for this training data: row j holds the weights of item j's neighbours."""
        if self.similarity is not None:
            items = train.items
            S = plugged_matrix(self.similarity, train, "ICPMF: similarity", items, items)
            S.eliminate_zeros()  # a row of zeros has no neighbours, however it is stored
            return S
        return item_neighbours(
            train, self.content, self.neighbours, self.tag_share, self.seed, self.weights
        )

    def start(self, train: Dataset, ratings: Layout, random: np.random.Generator) -> "ICPMFLoss":
        S = self.neighbour_weights(train).sorted_indices()  # sums then round alike, from any source
        self._is_placed = (train.item_counts > 0) | (np.diff(S.indptr) > 0)
        cpmf = super().start(train, ratings, random)
        return ICPMFLoss(self, ratings, cpmf.Y, cpmf.W, layout(S))

    def item_similarities(self, column: int) -> np.ndarray:
        """The cosines of V. An item without ratings counts too, if it has neighbours."""
        return cosines_with(self.item_factors * self._is_placed[:, None], column)


class ICPMFLoss(CPMFLoss):
    """CPMF's E and gradient, with the neighbours' term added."""

    def __init__(self, model: ICPMF, ratings: Layout, Y: Rows, W: Rows, S: Layout) -> None:
        super().__init__(model, ratings, Y, W)
        self.S, self.lambda_s = S, model.lambda_s

    def evaluate(self) -> tuple[float, float]:
        value, squared_errors = super().evaluate()
        value += _add_neighbour_term(self.S, self.lambda_s, self.model.V, self.dV)
        return value, squared_errors


@kernel()
def _add_neighbour_term(S: Layout, lambda_s: float, V: Rows, dV: Rows) -> float:
    """Add the gradient of lambda_S/2 sum_j |V_j - sum_l S_jl V_l|^2, and return its value."""
    starts, neighbours, weights = S
    squared_gaps = 0.0
    for item in range(len(V)):
        links = range(starts[item], starts[item + 1])
        if len(links) == 0:
            continue
        gap = V[item]
        for k in links:
            gap -= weights[k] * V[neighbours[k]]
        pull = lambda_s * gap
        dV[item] += pull
        for k in links:
            dV[neighbours[k]] -= weights[k] * pull
        squared_gaps += gap @ gap
    return lambda_s / 2 * squared_gaps
