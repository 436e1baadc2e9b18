from dataclasses import dataclass

import numpy as np
import pytest

from recnb import metrics, models, splits
from recnb.errors import InputError


@dataclass
class Table(models.Ranker):
    """Scores that are given outright, with no fast path."""

    table: np.ndarray

    def learn(self, train):
        pass

    def score_rows(self, rows):
        return self.table[rows]


@dataclass
class Coarse(models.Ranker):
    """Factors of -1, 0 and 1, so that many items tie at every score, for new users too."""

    def learn(self, train):
        random = np.random.default_rng(0)
        self.user_factors, self.item_factors = (
            random.integers(-1, 2, (size, 3)).astype(np.float32) for size in train.shape
        )


@dataclass
class CoarseAndDense(Coarse):
    def score_rows(self, rows):
        return super().score_rows(rows)


every_ranker = pytest.mark.parametrize(
    "inner", [models.UserKNN(2), models.ItemKNN(2), Coarse(), CoarseAndDense()], ids=repr
)


@pytest.fixture(scope="module")
def parts(sample):
    """A split in which every tenth user has no training rating."""
    return sample.split(splits.KFold().is_test(sample, 0) | (sample.rows % 10 == 0))


def signs(values):
    return np.sign(values[..., None] - values[..., None, :])


@every_ranker
def test_it_breaks_ties_by_popularity_and_reorders_nothing_else(parts, inner):
    train, users = parts[0], parts[0].users[:12]
    wrapper = models.PopularTies(inner).fit(train)
    before = signs(wrapper.ranker.scores(users))
    expected = np.where(before == 0, signs(train.item_counts), before)
    assert np.array_equal(signs(wrapper.scores(users)), expected) and (expected != before).any()
    with pytest.raises(InputError, match="not fitted"):
        inner.scores(users)


@every_ranker
def test_only_new_users_get_popularitys_order(parts, inner):
    train = parts[0]
    wrapper, is_new = models.PopularTies(inner, "new").fit(train), train.user_counts == 0
    scores = wrapper.scores(train.users)
    assert is_new.any() and (scores[is_new] == train.item_counts).all()
    assert np.array_equal(scores[~is_new], wrapper.ranker.scores(train.users)[~is_new])


@every_ranker
@pytest.mark.parametrize("users", ["all", "new"])
def test_the_metrics_judge_the_order_of_its_scores_on_their_fast_paths(parts, inner, users):
    train, test = parts
    wrapper = models.PopularTies(inner, users).fit(train)
    assert wrapper.is_factored == (type(inner) is Coarse)
    assert wrapper.is_sparse == isinstance(inner, models.UserKNN | models.ItemKNN)
    plain = Table(wrapper.scores(train.users)).fit(train)
    for metric in (metrics.auc, metrics.ndcg):
        expected = metric(plain, train, test).per_user
        np.testing.assert_allclose(metric(wrapper, train, test).per_user, expected)
    assert wrapper.recommend(train.users).item.equals(plain.recommend(train.users).item)


@pytest.mark.parametrize("users", ["all", "new"])
def test_a_masked_item_stays_masked(parts, users):
    train = parts[0]
    table = np.zeros(train.shape)
    table[:, 5:] = -np.inf
    listed = models.PopularTies(Table(table), users).fit(train).recommend(train.users).item
    assert set(listed) == set(train.items[:5])


def test_it_wraps_only_a_ranker():
    with pytest.raises(InputError, match="Ranker"):
        models.PopularTies(models.Mean())
