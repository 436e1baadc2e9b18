"""A walk's transition matrix T, kept as its parts: the links, and pairs of factors X and Y."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from recnb.compiled.sparse_products import add_sparse_product, dense_times_sparse
from recnb.machine import map_blocks, rows_per_block
from recnb.models.graph.fast_links import FastLinks

Factors = tuple[sparse.csr_array, sparse.csr_array]


@dataclass
class Transition:
    """T = `links` + the sum of XY over `jumps`. Every form of `links` gives the same T."""

    links: np.ndarray | sparse.csr_array | FastLinks
    jumps: list[Factors]
    size: int

    @property
    def block_count(self) -> int:
        """The number of blocks, over all decompositions."""
        return sum(X.shape[1] for X, _ in self.jumps)

    @cached_property
    def _by_column(self) -> sparse.csc_array:
        return sparse.csc_array(self.links)

    def move(self, mass: sparse.csr_array | np.ndarray) -> np.ndarray:
        """`mass` times T, with a row for each user. `FastLinks` takes only a sparse `mass`."""
        if isinstance(self.links, FastLinks):
            moved = np.zeros(mass.shape)
            self.links.add_product(mass, moved)
        elif sparse.issparse(mass) and sparse.issparse(self.links):
            moved = np.zeros(mass.shape)
            add_sparse_product(mass, self.links, moved)
        elif sparse.issparse(self.links):
            moved = dense_times_sparse(mass, self._by_column)
        else:
            moved = np.ascontiguousarray(mass @ self.links)
        for X, Y in self.jumps:
            # A dense mass reaches every block, so the users go a few at a time.
            size = len(moved) if sparse.issparse(mass) else rows_per_block(X.shape[1])
            for start in range(0, len(moved), max(size, 1)):
                rows = slice(start, start + size)
                add_sparse_product(sparse.csr_array(mass[rows] @ X), Y, moved[rows])
        return moved

    def toarray(self) -> np.ndarray:
        """T as a new dense matrix."""
        links = self.links
        matrix = links.copy() if isinstance(links, np.ndarray) else links.toarray()

        def add_jumps(start: int, stop: int) -> None:
            for X, Y in self.jumps:
                add_sparse_product(X[start:stop], Y, matrix[start:stop])

        map_blocks(add_jumps, self.size, rows_per_block(self.size))
        return matrix
