"""A pairwise Markov random field over the items, fitted by pseudo-likelihood (Besag 1975)."""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy import sparse
from scipy.special import expit, logit

from recnb.data.dataset import Dataset
from recnb.machine import kernel, require_memory
from recnb.models.base import Count, Natural, Positive, Ranker
from recnb.models.probabilistic.dependence import DECIMALS, base_rates, chi_square, strongest


@kernel()
def _pseudo_likelihood(biases: np.ndarray, field: tuple, data: tuple) -> tuple:
    """Minus its log, with the slopes for each bias and for each weight in each item's row."""
    (weights, neighbours, bounds), (starts, raters, users) = field, data
    loss, by_bias, by_weight = 0.0, np.zeros(len(biases)), np.zeros(len(weights))
    values = np.zeros(users)  # each user's log-odds, and then their residual
    for item in range(len(biases)):
        for user in range(users):
            values[user] = biases[item]
        for link in range(bounds[item], bounds[item + 1]):
            other, weight = neighbours[link], weights[link]
            for user in raters[starts[other] : starts[other + 1]]:
                values[user] += weight
        own = raters[starts[item] : starts[item + 1]]
        for user in own:
            loss -= values[user]
        product, total = 1.0, 0.0
        for user in range(users):
            small = np.exp(-abs(values[user]))
            loss += max(values[user], 0.0)
            values[user] = (1.0 if values[user] > 0 else small) / (1 + small)
            total += values[user]
            product *= 1 + small  # one logarithm serves hundreds of users
            if product > 1e100 or user == users - 1:
                loss, product = loss + np.log(product), 1.0
        by_bias[item] = total - len(own)
        for user in own:
            values[user] -= 1
        for link in range(bounds[item], bounds[item + 1]):
            other, total = neighbours[link], 0.0
            for user in raters[starts[other] : starts[other + 1]]:
                total += values[user]
            by_weight[link] = total
    return loss, by_bias, by_weight


@dataclass
class MarkovRandomField(Ranker):
    """P(x) is proportional to exp(b'x + x'Wx / 2), so item i's log-odds are b_i + (Wx)_i.

    W is symmetric, and links each item to its `neighbours` most dependent ones by chi-square. The
    loss is -sum log P(x_ui | the user's other items) + regularization / 2 sum_(i<j) W_ij^2. One
    imagined user, with half of the item and nothing else, keeps each bias finite.

    Settings:
        neighbours: How many items each item chooses to be linked to.
        regularization: The penalty on the weights W.
        iterations: The largest number of L-BFGS iterations.
        seed: Draws the lots between equally dependent items.
    """

    neighbours: Count = 60
    regularization: Positive = 20.0
    iterations: Count = 100
    seed: Natural = 0

    grid = {
        "neighbours": [5, 15, 30, 60, 120, 240],
        "regularization": [0.1, 0.5, 2.0, 7.0, 20.0, 60.0, 200.0],
    }

    def learn(self, train: Dataset) -> None:
        name, (users, items) = type(self).__name__, train.shape
        require_memory(name, 400 * items * min(self.neighbours, items))
        chosen = strongest(chi_square(train, name, self.seed), self.neighbours)
        ends = np.sort([np.nonzero(chosen >= 0)[0], chosen[chosen >= 0]], axis=0)
        first, second = np.divmod(np.unique(ends[0] * items + ends[1]), items)
        # Both entries of a link hold its number, to spread its weight and gather its slopes.
        places = np.append(first, second), np.append(second, first)
        links = sparse.csr_array((np.tile(np.arange(len(first)), 2), places), (items, items))
        raters = train.binary.tocsc()
        data = raters.indptr.astype(np.int64), raters.indices.astype(np.uint32), users

        # The search runs on centred features and unit curvature, which saves most of its steps.
        rates = base_rates(train)
        variances = rates * (1 - rates)
        curvatures = 2 * users * variances[first] * variances[second] + self.regularization
        scales = np.append((users + 1) * variances, curvatures) ** -0.5

        def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
            shifts, weights = np.split(point * scales, [items])
            field = weights[links.data], links.indices, links.indptr
            self.weights = sparse.csr_array(field, links.shape)
            self.biases = biases = logit(rates) + shifts - self.weights @ rates
            loss, by_bias, by_entry = _pseudo_likelihood(biases, field, data)
            loss += np.sum(np.logaddexp(0, biases) - biases / 2)
            loss += self.regularization / 2 * np.sum(weights**2)
            by_bias += expit(biases) - 0.5
            by_weight = np.bincount(links.data, by_entry) + self.regularization * weights
            by_weight -= by_bias[first] * rates[second] + by_bias[second] * rates[first]
            return loss, np.append(by_bias, by_weight) * scales

        options = {"maxiter": self.iterations, "maxcor": 5, "ftol": 1e-6}
        start = np.zeros(len(scales))
        found = scipy.optimize.minimize(
            evaluate, start, jac=True, method="L-BFGS-B", options=options
        )
        evaluate(found.x)  # leaves the weights and biases at that point

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        evidence = (self.fitted_on.binary[rows] @ self.weights).toarray()
        return (evidence + self.biases).round(DECIMALS)

    def item_similarities(self, column: int) -> np.ndarray:
        """The item's row of W: what having it adds to each item's log-odds."""
        return self.weights[[column]].toarray()[0]
