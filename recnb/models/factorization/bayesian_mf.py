"""Bayesian matrix factorisation with biases, after Salakhutdinov and Mnih (2008)."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recnb.data.dataset import Dataset
from recnb.features.neighbours import cosines_with
from recnb.machine import map_blocks, require_memory, rows_per_block
from recnb.models.base import Count, Natural
from recnb.models.baselines.scaled import Scaled
from recnb.models.factorization.gibbs import BIASES, Chain, Factors, Groups

WINDOWS = 10  # runs of consecutive sweeps, each kept as its mean
MOST_CHAINS, SAMPLED_RATINGS = 4, 200_000  # by default, chains times ratings stays within this


@dataclass
class BayesianMF(Scaled):
    """The standardised rating is a_i + b_j + U_i . V_j, plus noise of the user's own variance.

    (a_i, U_i) is Gaussian around one mean for all users, and (b_j, V_j) around one for all items.
    The means and variances are sampled with everything else, by Gibbs sampling, so there is no
    penalty to tune. The prediction is the posterior mean. It reads no side data: a user or item
    without ratings is an average one.

    Settings:
        factors: the length of U_i and V_j.
        sweeps: how often a chain draws every unknown. More only make the mean more exact.
        chains: how many chains are averaged, as each tends to stay with one arrangement of the
            factors. None is up to four, and one above 100,000 ratings.
        seed: of the draws.
    """

    factors: Count = 12
    sweeps: Count = 90
    chains: Count | None = None
    seed: Natural = 0

    def features(self, train: Dataset) -> tuple[Groups, Groups]:
        """The users' groups of features, and the items'. The prior means are linear in them."""
        users, items = train.shape
        return [sparse.csr_array(np.ones((users, 1)))], [sparse.csr_array(np.ones((items, 1)))]

    def learn(self, train: Dataset) -> None:
        targets = self.targets(train)
        self.mean, self.deviation = targets.mean(), targets.std() or 1.0
        standard = (targets - self.mean) / self.deviation
        chains = self.chains or int(np.clip(SAMPLED_RATINGS // len(train), 1, MOST_CHAINS))
        width = self.factors + BIASES
        require_memory(type(self).__name__, 8 * chains * (WINDOWS + 3) * width * sum(train.shape))
        randoms = np.random.default_rng(self.seed).spawn(chains)
        user_groups, item_groups = self.features(train)

        def sample(number: int, _: int) -> list[tuple[np.ndarray, np.ndarray]]:
            # Shuffled, since sums are slow when one user's ratings come in a row.
            order = randoms[number].permutation(len(train))
            users = Factors(train.rows[order], user_groups, width, constant=0)
            items = Factors(train.columns[order], item_groups, width, constant=1)
            chain = Chain(users, items, standard[order], randoms[number])
            burn_in = self.sweeps // 9
            for _ in range(burn_in):
                chain.sweep()
            kept = self.sweeps - burn_in
            runs = np.array_split(range(kept), min(WINDOWS, kept))
            return [chain.average(len(run)) for run in runs]

        # Side by side, so that one product of two rows averages all the windows' predictions.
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
        return self.mean + self.deviation * products

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        targets = self.mean + self.deviation * (self.user_vectors[rows] @ self.item_vectors.T)
        return self.low + (self.high - self.low) * targets.clip(0, 1)

    def item_similarities(self, column: int) -> np.ndarray:
        """The cosines of V over all the samples; 0 for an item with no rating."""
        is_factor = np.arange(self.item_vectors.shape[1]) % (self.factors + BIASES) >= BIASES
        is_rated = self.fitted_on.item_counts > 0
        return cosines_with(self.item_vectors[:, is_factor] * is_rated[:, None], column)
