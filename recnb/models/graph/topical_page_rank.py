"""Topical PageRank, as we read the summary of it in chapter 2 of Kouneli's thesis."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recnb.compiled.sparse_products import add, add_sparse_product
from recnb.data.dataset import Dataset
from recnb.features.similarity import row_scaled
from recnb.models.base import Share
from recnb.models.graph.item_rank import ItemRank
from recnb.models.graph.walk import totals


@dataclass
class TopicalPageRank(ItemRank):
    """A walk on (item, block) pairs, weighted by the user's interest in each block.

    It moves by T = damping H, keeps its block with probability `stay`, and otherwise draws one of
    the new item's. An item scores the sum of its pairs, each weighted by the user's interest wX in
    the block. That sum s is linear in the pairs, so with p for ItemRank's mass and a = wXX',

        s <- stay s T + ((1 - stay) p T + missing mass * w) * a

    and no vector per block is needed. Items in no block share one; without blocks it is ItemRank.

    Settings:
        damping: The chance of following a link, rather than restarting at the user's ratings.
        steps: How many steps to take. None is the limit.
        stay: The chance of keeping the block at a step.
    """

    stay: Share = 0.5

    grid = {"stay": [0.0, 0.25, 0.5, 0.75, 0.9, 0.97, 1.0]}
    _solvers = 2  # one for p, and one for s

    def learn(self, train: Dataset) -> None:
        super().learn(train)
        blocks = sparse.csr_array((len(train.items), 0)) if train.blocks is None else train.blocks
        leftover = sparse.csr_array(blocks.sum(axis=1)[:, None] == 0)
        self._X = row_scaled(sparse.hstack([blocks, leftover]))
        self._X_transposed = self._X.T.tocsr()
        if self.steps is None:
            self._staying = self.solver(train, scale=self.stay)

    def walk(self, w: sparse.csr_array) -> np.ndarray:
        """The score s of each item, for each row of `w`."""
        a, stay = np.zeros(w.shape), self.stay
        add_sparse_product(w @ self._X, self._X_transposed, a)
        if self.steps is None:
            visits = self._solver.solve(w.toarray())
            return self._staying.solve(((1 - stay) * visits + stay * w) * a) / totals(visits)
        p, s = w, sparse.csr_array(w * a)
        for _ in range(self.steps):
            p = self._T.move(p)
            restarted = w * (1 - p.sum(axis=1, keepdims=True))
            s = stay * self._T.move(s) + ((1 - stay) * p + restarted) * a
            add(p, restarted)
        return s
