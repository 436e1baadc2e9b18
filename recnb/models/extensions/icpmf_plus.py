"""ICPMF's ideas in a Bayesian model that has no weights to tune and no point to stop at."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recnb.data.dataset import Dataset
from recnb.features import text
from recnb.features.similarity import row_scaled, unit_rows
from recnb.machine import map_blocks, require_memory, rows_per_block
from recnb.models.base import Count, Natural
from recnb.models.baselines.biases import Scaled
from recnb.models.factorization.gibbs import BIASES, Chain, Side

Groups = list[sparse.csr_array]

WINDOWS = 10  # runs of consecutive sweeps, each kept as its mean
MOST_CHAINS, SAMPLED_RATINGS = 4, 200_000  # by default, chains times ratings stays within this
FEWEST_TAGGED, FEWEST_DESCRIBED = 3, 5  # items that a term needs; rarer ones act through neighbours
RATER_DAMPING = 20  # so that an item with one rater looks much like an item with none


@dataclass
class ICPMFPlus(Scaled):
    """The standardised rating is a_i + b_j + U_i . V_j, plus noise of the user's own variance.

    (a_i, U_i) is Gaussian around a linear function of the user's features, and (b_j, V_j) around
    one of the item's. Each group of features has prior variances of its own, which are sampled with
    everything else. The prediction is the posterior mean, so more `sweeps` only make it more exact.
    So do more `chains`, each of which tends to stay with one arrangement of the factors; by default
    there are up to four, and one on large data.
    A user or item without ratings gets what its features say; such an item borrows its popularity
    and raters from its content neighbours. Absent side data is left out.
    """

    factors: Count = 12
    implicit: bool = True  # CPMF's term: which items the user rated
    tags: bool = True
    summaries: bool = True
    genres: bool = True  # the blocks of every decomposition
    raters: bool = True  # the mirror of `implicit`: which users rated the item
    sweeps: Count = 90
    chains: Count | None = None
    seed: Natural = 0

    def features(self, train: Dataset) -> tuple[Groups, Groups]:
        """The users' groups of features, and the items'."""
        users, items = _activity(train.user_counts), _activity(train.item_counts)
        if self.implicit:
            users.append(_shared(unit_rows(train.binary), 2))
        if self.raters:
            damping = sparse.diags_array((train.item_counts + RATER_DAMPING) ** -0.5)
            items.append(_shared(sparse.csr_array(damping @ train.binary.T), 2))
        from_ratings = len(items)
        if self.genres:
            items += [unit_rows(found.matrix) for found in train.decompositions.values()]
        has_tags = self.tags and train.tags is not None
        has_summaries = self.summaries and train.summaries is not None
        if has_tags:
            items.append(_shared(text.tag_terms(train).matrix, FEWEST_TAGGED))
        if has_summaries:
            items.append(_shared(text.summary_terms(train).matrix, FEWEST_DESCRIBED))
        if has_tags or has_summaries:
            alone: text.Content = "tags" if has_tags else "summaries"
            content = "both" if has_tags and has_summaries else alone
            neighbours = text.item_neighbours(train, content)
            stand_ins = _stand_ins(neighbours, train.item_counts > 0)
            items[:from_ratings] = [stand_ins @ group for group in items[:from_ratings]]
            items.append(unit_rows(neighbours))
        return users, items

    def learn(self, train: Dataset) -> None:
        targets = self.targets(train)
        self.mean, self.spread = targets.mean(), targets.std() or 1.0
        standard = (targets - self.mean) / self.spread
        chains = self.chains or int(np.clip(SAMPLED_RATINGS // len(train), 1, MOST_CHAINS))
        width = self.factors + BIASES
        require_memory(type(self).__name__, 8 * chains * (WINDOWS + 3) * width * sum(train.shape))
        randoms = np.random.default_rng(self.seed).spawn(chains)
        user_groups, item_groups = self.features(train)

        def sample(number: int, _: int) -> list[tuple[np.ndarray, np.ndarray]]:
            # Sums stall when one owner's ratings come in a row.
            order = randoms[number].permutation(len(train))
            users = Side(train.rows[order], user_groups, width, constant=0)
            items = Side(train.columns[order], item_groups, width, constant=1)
            chain = Chain(users, items, standard[order], randoms[number])
            burn_in = self.sweeps // 9
            for _ in range(burn_in):
                chain.sweep()
            kept = self.sweeps - burn_in
            runs = np.array_split(range(kept), min(WINDOWS, kept))
            return [chain.average(len(run)) for run in runs]

        windows = [window for each in map_blocks(sample, chains, 1) for window in each]
        self.user_vectors = np.hstack([user for user, _ in windows]) / len(windows)
        self.item_vectors = np.hstack([item for _, item in windows])
        self.require_finite(self.user_vectors, self.item_vectors)

    def predict_targets(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        products, size = np.empty(len(rows)), rows_per_block(self.user_vectors.shape[1])
        for start in range(0, len(rows), size):
            part = slice(start, start + size)
            pairs = self.user_vectors[rows[part]], self.item_vectors[columns[part]]
            products[part] = np.einsum("nk,nk->n", *pairs)
        return self.mean + self.spread * products

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        targets = self.mean + self.spread * (self.user_vectors[rows] @ self.item_vectors.T)
        return self.low + (self.high - self.low) * targets.clip(0, 1)


def _activity(counts: np.ndarray) -> Groups:
    """A constant, and the standardised logarithm of the number of ratings."""
    # None counts as the fewest seen: where all the rest have many, a line would run far astray.
    logs = np.log1p(np.maximum(counts, counts[counts > 0].min()))
    standard = (logs - logs.mean()) / (logs.std() if np.ptp(logs) else 1)
    return [sparse.csr_array(np.column_stack([np.ones(len(counts)), standard]))]


def _stand_ins(neighbours: sparse.csr_array, is_rated: np.ndarray) -> sparse.csr_array:
    """Each item itself, or for one without ratings its rated neighbours: new is not obscure."""
    borrowed = sparse.csr_array(neighbours * is_rated * ~is_rated[:, None])
    borrowed.eliminate_zeros()
    return row_scaled(borrowed) + sparse.diags_array(np.diff(borrowed.indptr) == 0, dtype=float)


def _shared(features: sparse.csr_array, fewest: int) -> sparse.csr_array:
    """The columns that at least this many rows have."""
    return features[:, np.bincount(features.indices, minlength=features.shape[1]) >= fewest]
