"""A Gibbs sampler for factors whose prior means are linear in features.

This is a Bayesian factorisation machine (Freudenthaler, Schmidt-Thieme and Rendle 2011) with a
block of features for users and one for items (Rendle 2013). It draws one coordinate of one side at
a time. Given the rest, the ratings are a single Gaussian observation of each user's (or item's)
coordinate, so its own offset can be integrated out while the weights are drawn: they mix faster.
"""

import numpy as np
from scipy import sparse

from recnb.compiled.products import layout
from recnb.machine import kernel

Groups = list[sparse.csr_array]  # of features; each has a row for every user, or for every item

BIASES = 2  # the coordinates that come before the factors
# Gamma hyper-priors for ratings of variance 1, as imagined observations and their variance.
PRIOR_COUNT, PRIOR_VARIANCE = 2.0, 0.02
NOISE_COUNT = 10.0  # ratings after which a user's own noise counts as much as everyone's
START_VARIANCE = 0.05


class Factors:
    """Users or items: coordinate k of each is features @ weights[k] plus an offset of its own.

    Coordinate `constant` (0 or 1) stays 1, which makes the other side's a bias. The offsets and
    each group of features have two prior precisions: one for the bias, one for all the factors.
    `owners` has the user or item of each rating.
    """

    def __init__(
        self, owners: np.ndarray, groups: list[sparse.csr_array], width: int, constant: int
    ) -> None:
        features = sparse.hstack(groups, format="csc", dtype=np.float32)
        self.features = layout(features.T)
        self.owners = owners.astype(np.uint32)
        self.constant = constant
        count = features.shape[0]
        self.is_rated = np.bincount(owners, minlength=count) > 0
        self.sizes = np.array([group.shape[1] for group in groups] + [self.is_rated.sum()])
        self.weights = np.zeros((width, features.shape[1]))
        self.prior_means = np.zeros((width, count))
        self.values = np.zeros((width, count), np.float32)
        self.values[constant] = 1
        self.expected = self.values.copy()  # the means that `values` were drawn around
        self.precisions = np.full((width, len(self.sizes)), 1 / START_VARIANCE)
        self.squares = np.zeros_like(self.precisions)

    def draw(self, k: int, evidence: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Draw coordinate k's weights and then its values. Returns the change in the values."""
        normals = random.standard_normal(self.weights.shape[1] + len(evidence), np.float32)
        state = self.weights[k], self.prior_means[k], self.values[k], self.expected[k]
        priors = self.sizes, self.precisions[k], self.squares[k]
        return _draw(evidence, self.features, state, priors, self.is_rated, normals)

    def draw_precisions(self, random: np.random.Generator) -> None:
        for shared in [1 - self.constant], range(BIASES, len(self.values)):
            shape = (len(shared) * self.sizes + PRIOR_COUNT) / 2
            rate = (self.squares[shared].sum(axis=0) + PRIOR_COUNT * PRIOR_VARIANCE) / 2
            self.precisions[shared] = random.gamma(shape, 1 / rate)


class Chain:
    """The state of the sampler. Rating n is users.values[:, i] . items.values[:, j] plus noise."""

    def __init__(
        self, users: Factors, items: Factors, targets: np.ndarray, random: np.random.Generator
    ) -> None:
        self.users, self.items = users, items
        self.errors = targets.astype(np.float32)
        self.random = random
        self.counts = np.bincount(users.owners, minlength=len(users.is_rated))
        self.noise_precisions = np.ones(len(self.counts), np.float32)
        self.typical_variance = 1.0

    def draw_factors(self) -> None:
        noise_precisions = self.noise_precisions[self.users.owners]
        for k in range(len(self.users.values)):
            for side, other in (self.users, self.items), (self.items, self.users):
                if k != side.constant:
                    pairs = side.owners, other.owners, other.values[k]
                    evidence = _evidence(*pairs, self.errors, noise_precisions, len(side.is_rated))
                    _subtract(*pairs, self.errors, side.draw(k, evidence, self.random))

    def draw_precisions(self) -> None:
        self.users.draw_precisions(self.random)
        self.items.draw_precisions(self.random)
        squares = np.bincount(self.users.owners, self.errors**2, len(self.counts))
        rates = (squares + NOISE_COUNT * self.typical_variance) / 2
        drawn = self.random.standard_gamma((self.counts + NOISE_COUNT) / 2) / rates
        self.noise_precisions = drawn.astype(np.float32)
        rated = drawn[self.users.is_rated]
        shape, rate = 1 + NOISE_COUNT * len(rated) / 2, 1 + NOISE_COUNT * rated.sum() / 2
        self.typical_variance = self.random.gamma(shape, 1 / rate)

    def sweep(self) -> None:
        self.draw_factors()
        self.draw_precisions()

    def average(self, sweeps: int) -> tuple[np.ndarray, np.ndarray]:
        """Advance, and give the mean user and item vectors of these sweeps, one a row."""
        users, items = np.zeros_like(self.users.values), np.zeros_like(self.items.values)
        for _ in range(sweeps):
            self.sweep()
            users += self.users.expected
            items += self.items.expected
        return users.T.copy() / sweeps, items.T.copy() / sweeps


@kernel()
def _evidence(
    owners: np.ndarray,
    others: np.ndarray,
    partners: np.ndarray,
    errors: np.ndarray,
    noise_precisions: np.ndarray,
    count: int,
) -> np.ndarray:
    """The curvature and the slope of the log-likelihood in each owner's coordinate."""
    sums = np.zeros((count, 2), np.float32)
    for n in range(len(errors)):
        owner, partner = owners[n], partners[others[n]]
        weighted, error = noise_precisions[n] * partner, errors[n]
        sums[owner, 0] += weighted * partner
        sums[owner, 1] += weighted * error
    return sums


@kernel()
def _subtract(
    owners: np.ndarray,
    others: np.ndarray,
    partners: np.ndarray,
    errors: np.ndarray,
    changes: np.ndarray,
) -> None:
    for n in range(len(errors)):
        errors[n] -= changes[owners[n]] * partners[others[n]]


@kernel()
def _draw(
    evidence: np.ndarray,
    features: tuple,
    state: tuple,
    priors: tuple,
    is_rated: np.ndarray,
    normals: np.ndarray,
) -> np.ndarray:
    ends, members, entries = features
    weights, prior_means, values, expected = state
    sizes, precisions, squares = priors
    count, own = len(values), precisions[-1]
    observed, gaps, certainty = np.empty(count), np.empty(count), np.empty(count)
    for i in range(count):
        curvature = evidence[i, 0] + 1e-12
        observed[i] = values[i] + evidence[i, 1] / curvature
        gaps[i] = observed[i] - prior_means[i]
        certainty[i] = curvature * own / (curvature + own)  # with the offset integrated out
    first = 0
    for group in range(len(sizes) - 1):
        total = 0.0
        for f in range(first, first + sizes[group]):
            curvature, slope = precisions[group], -precisions[group] * weights[f]
            for place in range(ends[f], ends[f + 1]):
                weighted = certainty[members[place]] * entries[place]
                curvature += weighted * entries[place]
                slope += weighted * gaps[members[place]]
            step = (slope + normals[count + f] * np.sqrt(curvature)) / curvature
            for place in range(ends[f], ends[f + 1]):
                gaps[members[place]] -= step * entries[place]
            weights[f] += step
            total += weights[f] * weights[f]
        squares[group] = total
        first += sizes[group]
    changes, total = np.empty(count, np.float32), 0.0
    for i in range(count):
        prior_means[i] = observed[i] - gaps[i]
        mean = gaps[i] * certainty[i] / own
        offset = mean + normals[i] / np.sqrt(evidence[i, 0] + own)
        total += is_rated[i] * offset * offset
        expected[i] = prior_means[i] + mean
        changes[i] = prior_means[i] + offset - values[i]
        values[i] += changes[i]
    squares[-1] = total
    return changes
