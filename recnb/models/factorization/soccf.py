"""OCCF with a social network.

Li and Li's equation (7), as read from their prose: our copy has lost the formulas.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import sparse

from recnb.compiled.products import Layout, layout
from recnb.compiled.vectors import Rows
from recnb.data.dataset import Dataset
from recnb.errors import InputError
from recnb.features.links import pcc, trust_links, vss
from recnb.machine import kernel
from recnb.models.base import NonNegative
from recnb.models.factorization.occf import OCCF, Rates, descend, step
from recnb.models.factorization.sampling import Block, mark_own
from recnb.models.plug_ins import PlugIn, plugged_matrix

_AHEAD = 16  # links between asking memory for a row and using it
_STRONGEST = 1e6  # a pull this strong already goes all the way


@dataclass
class SOCCF(OCCF):
    """OCCF that draws each user towards those they trust (equation 7). It adds to the loss

        beta/2 sum over links (i, f) of  Sim(i, f) |U_i - U_f|^2.

    A link pulls on both its ends, with Sim held fixed within a step. The step follows the gradient
    where it lands, so it is stable however large beta or a user's number of links is. A user with
    no ratings is moved by their links alone. With beta = 0 it is OCCF exactly.

    Settings:
        beta: The weight of the network.
        similarity: Sim. "nss" is (1 + cosine) / 2 of the two current vectors, "vss" and "pcc" are
            `features.vss` and `features.pcc`, and "one" is 1. Or your own function of
            `(train, users, friends)`, which gives a number of 0 or more for each pair of rows.
        pull: How often the links pull. "round": each link once, after the round's samples.
            "sample": at each of a user's samples, on that user, so a user with n ratings is pulled
            n (1 + H) times a round. A user with none is pulled as one with a single rating is,
            since the loss holds their links too.
        links: Your own, in place of `features.trust_links`: a function of `train` that gives a
            matrix of users by users, or a table of user, friend and, unless it is 1, weight. A
            link's weight multiplies its Sim.
    """

    beta: NonNegative = 0.01
    similarity: Literal["nss", "vss", "pcc", "one"] | Callable = "nss"
    pull: Literal["round", "sample"] = "round"
    links: PlugIn | None = None

    grid = {**OCCF.grid, "beta": [0.0, 0.0001, 0.001, 0.01, 0.03, 0.1, 0.3, 1.0, 10.0]}

    def _descend(
        self, train: Dataset, U: Rows, V: Rows, rounds: Iterator[Iterator[Block]], rates: Rates
    ) -> None:
        links, is_nss = self._pulls(train), self.similarity == "nss"
        if self.pull == "round":
            # A stream of its own, so that the samples are OCCF's whatever beta is.
            order = np.random.default_rng([self.seed, 1]).permutation(links.nnz)
            shuffled = links.row[order], links.col[order], links.data[order]
            for blocks in rounds:
                for block in blocks:
                    self.require_finite(descend(U, V, block, rates))
                _pull_links(U, *shuffled, is_nss)
        else:
            # A step of the descent covers 1 + H samples.
            friends = layout((1 + self.negatives) * (links + links.T))
            idle = np.flatnonzero(train.user_counts == 0)
            for blocks in rounds:
                for block in blocks:
                    self.require_finite(_descend_and_pull(U, V, block, rates, friends, is_nss))
                _pull_users(U, idle, friends, is_nss)

    def _pulls(self, train: Dataset) -> sparse.coo_array:
        """Each link's learning_rate beta Sim, but for NSS, which changes during the descent."""
        source = trust_links if self.links is None else self.links
        matrix = plugged_matrix(source, train, "SOCCF: links", train.users, train.users)
        matrix.sum_duplicates()  # which also sorts them, so the order they came in changes nothing
        links = matrix.tocoo()
        links.data[links.row == links.col] = 0
        links.eliminate_zeros()
        if self.similarity not in ("nss", "one"):
            stock: dict[str, Callable] = {"vss": vss, "pcc": pcc}
            measure = self.similarity if callable(self.similarity) else stock[self.similarity]
            found = measure(train, links.row.copy(), links.col.copy())
            links.data *= _checked_similarities(found, links.nnz)
        pulls = np.minimum(self.learning_rate * self.beta * links.data, _STRONGEST)
        links.data = pulls.astype(np.float32)
        links.eliminate_zeros()
        return links


@kernel(inline="always")
def _nss(u: Any, f: Any) -> np.float32:
    """(1 + cosine) / 2. A vector of zeros has the cosine 0."""
    half, lengths = np.float32(0.5), np.sqrt((u @ u) * (f @ f))
    return half + half * (u @ f) / lengths if lengths > 0 else half


@kernel(_nrt=False)
def _pull_links(
    U: Rows, users: np.ndarray, friends: np.ndarray, pulls: np.ndarray, is_nss: bool
) -> None:
    """One step for each link, which draws its two ends together."""
    for k in range(len(pulls)):
        soon = min(k + _AHEAD, len(pulls) - 1)
        U.prefetch(users[soon])
        U.prefetch(friends[soon])
        u, f = U[users[k]], U[friends[k]]
        pull = pulls[k] * _nss(u, f) if is_nss else pulls[k]
        share = pull / (np.float32(1) + pull + pull)  # under a half, so the two never cross
        U[users[k]] = u + share * (f - u)
        U[friends[k]] = f - share * (f - u)


@kernel(inline="always")
def _sum_friends(U: Rows, user: int, friends: Layout, is_nss: bool) -> tuple[Any, np.float32]:
    """The sums of pull U_f and of pull over a user's friends f."""
    starts, columns, pulls = friends
    u = U[user]
    weighted, total = 0 * u, np.float32(0)
    for k in range(starts[user], starts[user + 1]):
        U.prefetch(columns[min(k + np.uint64(_AHEAD), np.uint64(len(columns) - 1))])
        f = U[columns[k]]
        pull = pulls[k] * _nss(u, f) if is_nss else pulls[k]
        weighted += pull * f
        total += pull
    return weighted, total


@kernel(_nrt=False)
def _descend_and_pull(
    U: Rows, V: Rows, block: Block, rates: Rates, friends: Layout, is_nss: bool
) -> float:
    """OCCF's `descend`, with a step towards the user's friends after each of its steps.

    The friends stand still during a user's turn, so they are summed once, at its start.
    """
    squares = 0.0
    for turn, user in enumerate(block.users):
        weighted, total = _sum_friends(U, user, friends, is_nss)
        kept = np.float32(1) / (np.float32(1) + total)
        mark_own(block, turn, True)
        u = U[user]
        for first in range(block.starts[turn], block.starts[turn + 1], block.group):
            u = kept * (step(u, V, block, first, rates) + weighted)
        U[user] = u
        mark_own(block, turn, False)
        squares += u @ u
    return squares


@kernel(_nrt=False)
def _pull_users(U: Rows, users: np.ndarray, friends: Layout, is_nss: bool) -> None:
    """One step towards their friends for each of these users."""
    for user in users:
        weighted, total = _sum_friends(U, user, friends, is_nss)
        U[user] = (U[user] + weighted) / (np.float32(1) + total)


def _checked_similarities(found: Any, count: int) -> np.ndarray:
    values = np.asarray(found)
    if values.shape != (count,) or values.dtype.kind not in "biuf":
        raise InputError(
            f"SOCCF: similarity must give one number for each of the {count:,} links, "
            f"not {values.dtype} values of shape {values.shape}"
        )
    wrong = values[~np.isfinite(values) | (values < 0)]
    if len(wrong):
        raise InputError(
            f"SOCCF: similarity gave {wrong[0]} for a link. Each value must be finite and 0 or "
            "above: give 0 where it is undefined"
        )
    return values
