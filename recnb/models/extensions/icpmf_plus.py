"""ICPMF's ideas in a Bayesian model that has no weights to tune and no point to stop at."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from recnb.data.dataset import Dataset
from recnb.features.nearby_errors import NearbyErrors
from recnb.features.neighbours import Content, item_neighbours
from recnb.features.similarity import row_scaled, unit_rows
from recnb.features.text import summary_terms, tag_terms
from recnb.models.factorization.bayesian_mf import BayesianMF
from recnb.models.factorization.gibbs import Groups

FEWEST_TAGGED, FEWEST_DESCRIBED = 3, 5  # items that a term needs; rarer ones act through neighbours
RATER_DAMPING = 20  # so that an item with one rater looks much like an item with none
RESIDUAL_DAMPING = 0.5  # the weight of an imagined neighbour that was predicted exactly


@dataclass
class ICPMFPlus(BayesianMF):
    """Bayesian MF whose priors follow the side data.

    (a_i, U_i) is Gaussian around a linear function of the user's features, and (b_j, V_j) around
    one of the item's. Each group of features has prior variances of its own, which are sampled with
    everything else. A user or item without ratings gets what its features say; such an item borrows
    its popularity and raters from its content neighbours. Absent side data is left out.

    A few factors cannot hold a liking for one author or series. So a prediction also gets a damped
    mean of the user's own training errors e_il, over the content neighbours l that they rated:

        sum_l cos_jl^2 e_il / (sum_l cos_jl^2 + 0.5)

    That term is left out if, on the training ratings, it does not go with the errors themselves.

    Settings:
        implicit: whether to use which items a user rated, which is CPMF's term.
        tags: whether to use the items' tags.
        summaries: whether to use the items' summaries.
        genres: whether to use the blocks of every decomposition.
        raters: whether to use which users rated an item, the mirror of `implicit`.
        residuals: whether to add that mean of errors. It needs tags or summaries.
    """

    implicit: bool = True
    tags: bool = True
    summaries: bool = True
    genres: bool = True
    raters: bool = True
    residuals: bool = True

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
        if self.tags and train.tags is not None:
            items.append(_shared(tag_terms(train).matrix, FEWEST_TAGGED))
        if self.summaries and train.summaries is not None:
            items.append(_shared(summary_terms(train).matrix, FEWEST_DESCRIBED))
        if content := self._content(train):
            neighbours = item_neighbours(train, content)
            stand_ins = _stand_ins(neighbours, train.item_counts > 0)
            items[:from_ratings] = [stand_ins @ group for group in items[:from_ratings]]
            items.append(unit_rows(neighbours))
        return users, items

    def _content(self, train: Dataset) -> Content | None:
        """What the neighbours are found by; None if there is no text to use."""
        has_tags = self.tags and train.tags is not None
        if self.summaries and train.summaries is not None:
            return "both" if has_tags else "summaries"
        return "tags" if has_tags else None

    def learn(self, train: Dataset) -> None:
        super().learn(train)
        self.nearby: NearbyErrors | None = None
        if self.residuals and (content := self._content(train)):
            errors = train.values - super().predict_pairs(train.rows, train.columns)
            cosines = item_neighbours(train, content, weights="cosines")
            nearby = NearbyErrors(train, errors, cosines.power(2), RESIDUAL_DAMPING)
            if nearby.of_pairs(train.rows, train.columns) @ errors > 0:
                self.nearby = nearby

    def predict_pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        shifts = self.nearby.of_pairs(rows, columns) if self.nearby else 0
        return (super().predict_pairs(rows, columns) + shifts).clip(self.low, self.high)

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        shifts = self.nearby.of_rows(rows) if self.nearby else 0
        return (super().score_rows(rows) + shifts).clip(self.low, self.high)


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
