"""Random walks on the items that restart at a user's ratings (Kouneli 2012, chapters 2-3)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import linalg, sparse

from recnb.data.dataset import Dataset
from recnb.errors import CannotRun, InputError
from recnb.features.similarity import row_scaled
from recnb.machine import require_memory
from recnb.models.base import Count, Ranker, Share
from recnb.models.graph.links import (
    Links,
    Negatives,
    Norms,
    block_factors,
    blocks_named,
    repays_storing,
)

Damping = Annotated[float, Field(gt=0, lt=1)]

_SPARE_BITS = 14  # of a score's 52; they hold only rounding noise


def restarts(train: Dataset, name: str) -> sparse.csr_array:
    """The vector w of each user: their ratings scaled to sum to 1, or equal shares if all are 0."""
    if train.scale[0] < 0:
        raise CannotRun(
            f"{name} reads ratings as probabilities, so it cannot take negative ones "
            f"(the lowest is {train.scale[0]:g}): shift the scale to start at 0 or above"
        )
    all_zero = sparse.diags_array(train.matrix.sum(axis=1) == 0, dtype=float)
    return row_scaled(train.matrix + all_zero @ train.binary)


def power_method(
    transition: np.ndarray, restart: np.ndarray, tolerance: float = 1e-12, most: int = 100
) -> np.ndarray:
    """The thesis's solver, for one user's w (Algorithm 1) or a row for each (listing 3.1)."""
    mass = restart
    for _ in range(most):
        before, mass = mass, mass @ transition
        mass += (1 - mass.sum(axis=-1, keepdims=True)) * restart
        if np.abs(mass - before).sum(axis=-1).max() < tolerance:
            break
    return mass


class Walk(Ranker):
    """From p = w, repeat p <- pT and put the mass that is missing from 1 back along w (3.8).

    `steps=None` gives the limit, which is proportional to w (I - T)^-1, by one LU factorisation.
    One step stores no items-by-items matrix unless the ratings are dense enough to repay it.
    For a user with no ratings every item scores 0.
    """

    steps: int | None
    grid = {"steps": [1, 2, 3, 5, None]}

    def links(self, train: Dataset) -> Links:
        """The part of T that comes from the ratings."""
        raise NotImplementedError

    def jumps(self, train: Dataset) -> list[tuple[sparse.csr_array, sparse.csr_array]]:
        """The rest of T, as pairs of factors."""
        return []

    def learn(self, train: Dataset) -> None:
        self.restarts = restarts(train, type(self).__name__)
        self._links, self._jumps = self.links(train), self.jumps(train)
        self._stored = None
        if self.steps is None:
            self._factorised = _factorise(self.transition())
        elif self.steps > 1 or repays_storing(train):
            require_memory(type(self).__name__, 8 * len(train.items) ** 2)
            self._stored = self._links.dense()

    def transition(self) -> np.ndarray:
        """T as a dense matrix."""
        require_memory(type(self).__name__, 8 * self.restarts.shape[1] ** 2)
        matrix = self._links.dense()
        for into_blocks, out_of_blocks in self._jumps:
            for block, members in zip(into_blocks.T.tocsr(), out_of_blocks, strict=True):
                shares = members.toarray()
                for item, weight in zip(block.indices, block.data, strict=True):
                    matrix[item] += weight * shares
        return matrix

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        # Items that the walk cannot tell apart must tie, so the last bits are rounded away.
        scores = np.ascontiguousarray(self._walk(self.restarts[rows]))
        bits = scores.view(np.int64)
        bits += 1 << _SPARE_BITS - 1
        bits &= -1 << _SPARE_BITS
        return scores

    def _walk(self, restart: sparse.csr_array) -> np.ndarray:
        if self.steps is None:
            visits = _solve(self._factorised, restart.toarray())
            return visits / _totals(visits)
        mass = restart
        for _ in range(self.steps):
            mass = self._move(mass)
            _add(mass, restart * (1 - mass.sum(axis=1, keepdims=True)))
        return mass

    def _move(self, mass: sparse.csr_array | np.ndarray) -> np.ndarray:
        moved = self._links.after(mass) if self._stored is None else mass @ self._stored
        for into_blocks, out_of_blocks in self._jumps:
            moved += sparse.csr_array(mass @ into_blocks).toarray() @ out_of_blocks
        return moved


@dataclass
class HierarchicalRank(Walk):
    """The thesis's Algorithm 1: T = alpha (phi H + (1 - phi) S) + beta D.

    A number for `beta` weighs the data's first decomposition; a dict weighs several, by name. An
    item in no block has an empty row of D, whose share restarts. So on data without blocks a
    number gives the walk on H and S alone, and only a dict's missing name is an error.
    """

    alpha: Share = 0.8
    beta: Share | dict[str, Share] = 0.1
    phi: Share = 0.5
    steps: Count | None = 1
    negatives: Negatives = "zero"  # what becomes of a negative cosine
    norms: Norms = "raters"  # over whom a cosine's two norms run

    grid = {"phi": [0.0, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0]}

    def __post_init__(self) -> None:
        super().__post_init__()
        total = self.alpha + (sum(self.beta.values()) if isinstance(self.beta, dict) else self.beta)
        if round(total, 12) > 1 or (self.steps is None and round(total, 12) == 1):
            bound = "below 1 for the walk to converge" if self.steps is None else "at most 1"
            raise InputError(f"HierarchicalRank: alpha + beta must be {bound}, not {total:g}")

    def links(self, train: Dataset) -> Links:
        shares = self.alpha * self.phi, self.alpha * (1 - self.phi)
        return Links(train, *shares, self.negatives, self.norms)

    def jumps(self, train: Dataset) -> list[tuple[sparse.csr_array, sparse.csr_array]]:
        first = list(train.decompositions)[:1]
        betas = self.beta if isinstance(self.beta, dict) else dict.fromkeys(first, self.beta)
        pairs = []
        for name, beta in betas.items():
            into_blocks, out_of_blocks = block_factors(blocks_named(train, name))
            pairs.append((beta * into_blocks, out_of_blocks))
        return pairs


@dataclass
class ItemRank(Walk):
    """The walk on co-rating counts alone, T = damping H (Gori and Pucci 2007)."""

    damping: Damping = 0.85
    steps: Count | None = None

    def links(self, train: Dataset) -> Links:
        return Links(train, counts=self.damping)


@dataclass
class SimRank(ItemRank):
    """The thesis's name for the walk on cosines alone, T = damping S; not Jeh and Widom's."""

    def links(self, train: Dataset) -> Links:
        return Links(train, counts=0.0, cosines=self.damping)


@dataclass
class TopicalPageRank(ItemRank):
    """A walk on (item, block) pairs: our reading of the thesis's summary of Topical PageRank.

    It moves by H, keeps its block with probability `stay`, and otherwise draws one of the new
    item's. An item scores the sum of its pairs, each weighted by the user's interest wX in the
    block. That sum s is linear in the pairs, so with m for ItemRank's mass and a = wXX',

        s <- stay s T + ((1 - stay) m T + missing mass * w) * a

    and no vector per block is needed. Items in no block share one; without blocks it is ItemRank.
    """

    stay: Share = 0.5

    grid = {"stay": [0.0, 0.25, 0.5, 0.75, 0.9, 0.97, 1.0]}

    def learn(self, train: Dataset) -> None:
        if self.steps is None:
            require_memory(type(self).__name__, 16 * len(train.items) ** 2)
        super().learn(train)
        blocks = sparse.csr_array((len(train.items), 0)) if train.blocks is None else train.blocks
        leftover = sparse.csr_array(blocks.sum(axis=1)[:, None] == 0)
        self._topics = row_scaled(sparse.hstack([blocks, leftover]))
        if self.steps is None:
            self._staying = _factorise(self.transition(), self.stay)

    def _walk(self, restart: sparse.csr_array) -> np.ndarray:
        affinity = (restart @ self._topics).toarray() @ self._topics.T
        if self.steps is None:
            visits = _solve(self._factorised, restart.toarray())
            drawn = ((1 - self.stay) * visits + self.stay * restart) * affinity
            return _solve(self._staying, drawn) / _totals(visits)
        mass, weighted = restart, sparse.csr_array(restart * affinity)
        for _ in range(self.steps):
            mass = self._move(mass)
            back = restart * (1 - mass.sum(axis=1, keepdims=True))
            weighted = self.stay * self._move(weighted) + ((1 - self.stay) * mass + back) * affinity
            _add(mass, back)
        return weighted


def _factorise(transition: np.ndarray, scale: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """The LU factors of (I - scale T)', in T's own memory."""
    transition *= -scale
    transition[np.diag_indices_from(transition)] += 1
    return linalg.lu_factor(transition.T, overwrite_a=True, check_finite=False)


def _solve(factorised: tuple[np.ndarray, np.ndarray], rows: np.ndarray) -> np.ndarray:
    factors, pivots = factorised  # LAPACK's wrapper shifts the pivots, so threads cannot share them
    return linalg.lu_solve((factors, pivots.copy()), rows.T, overwrite_b=True, check_finite=False).T


def _totals(visits: np.ndarray) -> np.ndarray:
    totals = visits.sum(axis=1, keepdims=True)
    return np.where(totals == 0, 1, totals)


def _add(dense: np.ndarray, addition: sparse.sparray) -> None:
    entries = addition.tocoo()
    dense[entries.coords] += entries.data
