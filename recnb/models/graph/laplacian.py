"""Similarities and distances from the Laplacian L of the user-item graph (thesis 2.3.1, 4.1).

They follow Fouss, Pirotte, Renders and Saerens (2007). Every rating is a link of weight 1. Each
connected component is a graph of its own, and a user without ratings gives all items one score.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from recnb.data.dataset import Dataset
from recnb.machine import map_blocks, require_memory, rows_per_block
from recnb.models.base import Count, Ranker

DECIMALS = 11  # of an effective resistance; what lies below is rounding noise


class _Graph:
    """The users and then the items, as nodes."""

    def __init__(self, train: Dataset) -> None:
        self.links = train.binary
        self.adjacency = sparse.block_array([[None, self.links], [self.links.T, None]]).tocsr()
        self.users, self.items = slice(len(train.users)), slice(len(train.users), None)
        self.degrees = self.adjacency.sum(axis=1)
        self.labels = csgraph.connected_components(self.adjacency, directed=False)[1]
        self.sizes = self.totals(np.ones(len(self.labels)))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each node, the sum over its component."""
        return np.bincount(self.labels, values)[self.labels]


class _Inverse:
    """A generalised inverse G of L, of which only the smaller side's block is stored.

    Eliminating the larger side, with degrees D, leaves the Laplacian S = diag(R1) - R D^-1 R'.
    With E = [I, R D^-1], G = E' S^- E + diag(0, D^-1).
    """

    def __init__(self, graph: _Graph, name: str) -> None:
        size = min(graph.links.shape)
        require_memory(name, 32 * size**2)
        by_user = size == graph.links.shape[0]
        kept, rest = (graph.users, graph.items) if by_user else (graph.items, graph.users)
        self.own = 1 / np.maximum(graph.degrees, 1)
        self.own[kept] = 0
        spread = (graph.adjacency[kept] * self.own).tocsr()
        schur = np.diag(graph.degrees[kept]) - (spread @ graph.adjacency[:, kept]).toarray()
        # A constant added within each component lifts the null space, and cancels in every score.
        labels = graph.labels[kept]
        schur += (labels[:, None] == labels) / np.bincount(labels)[labels]
        factor = linalg.cho_factor(schur.T, overwrite_a=True)
        self.core = linalg.cho_solve(factor, np.eye(size, order="F"), overwrite_b=True).T
        self.lift = (spread + sparse.eye_array(len(self.own), format="csr")[kept]).T.tocsr()
        outer = spread[:, rest]
        self.left, self.right = (self.core, outer) if by_user else (outer.T.tocsr(), self.core)

    def times(self, vector: np.ndarray) -> np.ndarray:
        return self.lift @ (self.core @ (self.lift.T @ vector)) + self.own * vector

    def diagonal(self) -> np.ndarray:
        def part(start: int, stop: int) -> np.ndarray:
            lift = self.lift[start:stop]
            return lift.multiply(lift @ self.core).sum(axis=1)

        blocks = map_blocks(part, len(self.own), rows_per_block(len(self.core)))
        return np.concatenate(blocks) + self.own


class _LaplacianKernel(Ranker):
    """Within a component, a score is scale (left[user] . right[item] + the two nodes' terms)."""

    left: np.ndarray | sparse.csr_array
    right: np.ndarray | sparse.csr_array
    user_terms: np.ndarray  # like `item_terms` and `scales`, one for every node
    item_terms: np.ndarray

    def measure(self, graph: _Graph) -> None:
        raise NotImplementedError

    def learn(self, train: Dataset) -> None:
        self.graph = graph = _Graph(train)
        self.scales = np.maximum(graph.totals(graph.degrees), 1)
        # Stands for infinitely far: no commute takes as long as twice the links times the nodes.
        self.no_path = -graph.degrees.sum() * len(graph.degrees)
        self.measure(graph)

    def invert(self, graph: _Graph) -> _Inverse:
        inverse = _Inverse(graph, type(self).__name__)
        self.left, self.right = inverse.left, inverse.right
        return inverse

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        labels, items = self.graph.labels, self.graph.items
        scores = self.user_terms[rows, None] + self.item_terms[items]
        scores += self.left[rows] @ self.right
        scores = scores.round(DECIMALS) * self.scales[rows, None]
        scores[labels[rows, None] != labels[items]] = self.no_path
        return scores


@dataclass
class LPlus(_LaplacianKernel):
    """The pseudo-inverse of L, which is G centred in each component and exactly 0 between them."""

    def measure(self, graph: _Graph) -> None:
        means = self.invert(graph).times(1 / graph.sizes)
        self.user_terms = self.item_terms = graph.totals(means) / graph.sizes / 2 - means
        self.scales, self.no_path = np.ones(len(means)), 0.0


@dataclass
class CommuteTime(_LaplacianKernel):
    """Minus the mean steps from user u to item i and back: V (G_uu + G_ii - 2 G_ui).

    V is the sum of the component's degrees. Items with no path tie below all the others.
    """

    def measure(self, graph: _Graph) -> None:
        self.user_terms = self.item_terms = -self.invert(graph).diagonal() / 2
        self.scales *= 2


@dataclass
class FirstPassageTime(_LaplacianKernel):
    """Minus the mean steps from user u to item i (2.5): V (G_ii - G_ui) + (Gd)_u - (Gd)_i.

    d holds the degrees, and V their sum in the component. Items with no path tie below the others.
    """

    def measure(self, graph: _Graph) -> None:
        inverse = self.invert(graph)
        drift = inverse.times(graph.degrees / self.scales)
        self.user_terms, self.item_terms = -drift, drift - inverse.diagonal()


@dataclass
class PCACommuteTime(_LaplacianKernel):
    """`CommuteTime` on the leading `components` eigenvectors of each connected part's L+.

    Eigenvectors that tie with the first one left out are left out too: any choice among them
    would be arbitrary.

    Settings:
        components: How many eigenvectors to keep.
    """

    components: Count = 300

    grid = {"components": [10, 30, 100, 300, 600, 1000, 2000]}

    def measure(self, graph: _Graph) -> None:
        largest = int(graph.sizes.max())
        width = min(self.components, largest - 1)
        require_memory(type(self).__name__, 8 * (largest**2 + 3 * len(graph.sizes) * width))
        laplacian = sparse.diags_array(graph.degrees).tocsr() - graph.adjacency
        places = np.zeros((len(graph.labels), width))
        for label in np.unique(graph.labels[graph.degrees > 0]):
            nodes = np.flatnonzero(graph.labels == label)
            values, vectors = linalg.eigh(
                laplacian[nodes][:, nodes].toarray(order="F"),
                subset_by_index=[1, min(width + 1, len(nodes) - 1)],
                overwrite_a=True,
                check_finite=False,
            )
            kept = np.sum(values < values[width] - 1e-8) if len(values) > width else len(values)
            places[nodes, :kept] = vectors[:, :kept] / np.sqrt(values[:kept])
        self.left, self.right = places[graph.users], places[graph.items].T
        self.user_terms = self.item_terms = -np.square(places).sum(axis=1) / 2
        self.scales *= 2
