"""Factor models of ratings. Each is a case of the loss in `recnb.models.factorization.descent`."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recnb.data.dataset import Dataset
from recnb.features.text import Content, item_neighbours
from recnb.models.base import Count, NonNegative, Positive, Share
from recnb.models.factorization.descent import Descent

_STEPS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2]


@dataclass
class PMF(Descent):
    """Probabilistic matrix factorisation (Salakhutdinov and Mnih 2007): t_ij is g(U_i . V_j).

    E = 1/2 sum (t_ij - g(U_i . V_j))^2 + regularization/2 (|U|^2 + |V|^2), with g the logistic
    function. The vector of a user or item without ratings decays to 0: the middle of the scale.
    """

    regularization: NonNegative = 0.001

    grid = {"learning_rate": _STEPS, "regularization": [0.001, 0.01, 0.03, 0.1, 0.3, 1.0]}

    def penalties(self) -> tuple[float, float]:
        return self.regularization, 0.0


@dataclass
class CPMF(PMF):
    """Constrained PMF: U_i is Y_i plus the mean of W_k over the items that i rated (equation 1).

    `regularization` is lambda_Y = lambda_V = lambda_W of equation 7. Without ratings, U_i = Y_i.
    """

    implicit_power = 1.0


@dataclass
class ICPMF(CPMF):
    """CPMF with item neighbours (Zhang, Cao and Yan 2016). `content="tags"` is their TCPMF.

    Adds lambda_s/2 sum_j |V_j - sum_l S_jl V_l|^2 over the items that have neighbours: our reading
    of equation 12, in the form of SocialMF. An item without ratings follows its neighbours.
    `recnb.features.text.item_neighbours` defines S.
    """

    content: Content = "both"
    neighbours: Count = 25
    lambda_s: NonNegative = 5.0
    tag_share: Share = 0.5

    grid = PMF.grid | {"lambda_s": [0.1, 0.5, 1.0, 2.0, 5.0, 10.0, 25.0, 50.0]}

    def contrasts(self, train: Dataset) -> sparse.csr_array:
        similar = item_neighbours(train, self.content, self.neighbours, self.tag_share, self.seed)
        has_neighbours = np.diff(similar.indptr) > 0
        own = sparse.diags_array(has_neighbours.astype(float), format="csr")
        return (own - similar) * self.lambda_s**0.5


@dataclass
class BiasedMF(Descent):
    """t_ij is mean + a_i + b_j + U_i . V_j (Koren, Bell and Volinsky 2009).

    Half the squared error, plus regularization/2 times the squared factors and
    bias_regularization/2 times the squared biases. Both decay to 0 where there are no ratings.
    """

    spread: Positive = 0.01
    regularization: NonNegative = 3.0
    bias_regularization: NonNegative = 4.0

    is_biased = True
    grid = {
        "regularization": [0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 10.0, 20.0],
        "bias_regularization": [0.5, 1.0, 2.0, 4.0, 8.0, 16.0],
        "learning_rate": _STEPS,
    }

    def penalties(self) -> tuple[float, float]:
        return self.regularization, self.bias_regularization


@dataclass
class SVDPlusPlus(BiasedMF):
    """SVD++ (Koren 2008): biased MF with U_i = Y_i + sum_k W_k / sqrt(n_i), over i's n_i items."""

    implicit_power = 0.5
