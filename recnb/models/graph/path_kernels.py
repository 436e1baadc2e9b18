"""Kernels that count the paths from a user to an item (thesis 2.3.1).

A is the adjacency matrix of the user-item graph, and R its 0/1 user-item block. Only paths of odd
length end at an item, so that block of any power series in A is g(RR')R = Rg(R'R), and g is taken
on the smaller side. All terms are non-negative: an item with no path scores exactly 0, the lowest
score, and so does every item for a user without ratings.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import linalg, special

from recnb.data.dataset import Dataset
from recnb.machine import require_memory
from recnb.models.base import Count, Ranker


class _PathKernel(Ranker):
    attenuation: float

    def series(self, gram: np.ndarray) -> np.ndarray:
        """The function g, of the Gram matrix of aR."""
        raise NotImplementedError

    def learn(self, train: Dataset) -> None:
        size = min(train.shape)
        require_memory(type(self).__name__, 32 * size**2)
        by_user = size == len(train.users)
        links = train.binary if by_user else train.binary.T
        gram = (links @ links.T).toarray()
        weight = self.attenuation**2 / linalg.eigvalsh(gram, subset_by_index=[size - 1] * 2)[0]
        gram *= weight
        paths = np.sqrt(weight) * self.series(gram)
        self.left, self.right = (paths, train.binary) if by_user else (train.binary, paths)

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        # Seven digits drop the rounding noise between items that the graph cannot tell apart.
        digits, exponents = np.frexp(self.left[rows] @ self.right, order="C")
        return np.ldexp(digits.astype(np.float32), exponents, dtype=float)


def _polynomial(matrix: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """The sum of coefficients[k] matrix^k, by Horner's rule."""
    total = np.zeros_like(matrix)
    for done, coefficient in enumerate(coefficients[::-1]):
        total = total @ matrix if done > 1 else total[0, 0] * matrix
        total[np.diag_indices_from(total)] += coefficient
    return total


@dataclass
class Katz(_PathKernel):
    """The sum of a^k A^k over paths of at most `steps` links; `None` is the von Neumann kernel.

    a is `attenuation` over the largest singular value of R, so the sum converges on any data.
    The shortest path to an item that the user does not have takes 3 steps.

    Settings:
        attenuation: The weight of a link, as a share of the largest at which the sum converges.
        steps: The length of the longest path counted. None is no limit.
    """

    attenuation: Annotated[float, Field(gt=0, lt=1)] = 0.05
    steps: Count | None = None

    # Towards 0 the ranking settles, on the number of shortest paths.
    grid = {"attenuation": [0.95, 0.8, 0.5, 0.2, 0.05, 0.015, 0.005]}

    def series(self, gram: np.ndarray) -> np.ndarray:
        if self.steps is not None:
            return _polynomial(gram, np.ones((self.steps + 1) // 2))
        identity = np.eye(len(gram), order="F")
        factor = linalg.cho_factor((identity - gram).T, overwrite_a=True)
        return linalg.cho_solve(factor, identity, overwrite_b=True).T  # rows, to score by


@dataclass
class ExponentialDiffusion(_PathKernel):
    """exp(aA), where a is `attenuation` over the largest singular value of R.

    Settings:
        attenuation: The larger it is, the more the long paths count; at most 50.
    """

    attenuation: Annotated[float, Field(gt=0, le=50)] = 0.2

    grid = {"attenuation": [10.0, 3.0, 1.0, 0.2, 0.06, 0.02]}

    def series(self, gram: np.ndarray) -> np.ndarray:
        lengths = np.arange(1, 140, 2)
        coefficients = 1 / special.factorial(lengths)
        bounds = coefficients * self.attenuation**lengths
        # Stop where longer paths add nothing, beside the three-step ones, in double precision.
        return _polynomial(gram, coefficients[bounds >= 1e-16 * bounds[1]])
