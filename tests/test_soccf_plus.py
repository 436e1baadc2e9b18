from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse

from recnb import metrics, splits
from recnb.data.dataset import Dataset
from recnb.errors import CannotRun
from recnb.models import Popularity, SOCCFPlus
from recnb.models.extensions import peers, soccf_plus


def from_arrays(R, trust=None):
    rows, columns = np.nonzero(R)
    users, items = (pd.Index([str(k) for k in range(n)]) for n in R.shape)
    if trust is not None:
        trust = sparse.csr_array(trust & ~np.eye(len(R), dtype=bool), dtype=float)
    return Dataset(users, items, rows, columns, np.ones(len(rows)), True, trust=trust)


def chances(matrix):
    totals = matrix.sum(axis=1, keepdims=True)
    return matrix / np.where(totals > 0, totals, 1)


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.integers(2, 40), st.floats(0, 1), st.floats(0, 0.3))
def test_scores_are_the_dense_mixture_of_walks(seed, users, density, linked):
    random = np.random.default_rng(seed)
    R = random.random((users, 12)) < density * random.random((users, 1))
    R[0, 0] = True
    trust = random.random((users, users)) < linked
    trust[0, 1] = True
    data = from_arrays(R, trust)
    model = SOCCFPlus().fit(data)

    others = ~np.eye(users, dtype=bool) & R.any(axis=1)
    co_rate = chances(R) @ chances(R.T)
    befriend = chances((data.trust + data.trust.T).toarray() > 0)
    routes = {
        "anybody": chances(np.tile(R.any(axis=1), (users, 1))),
        "co-raters": chances(co_rate * others),
        "close co-raters": chances((R @ np.sqrt(chances(R.T))) ** 3 * others),
        "friends": chances(befriend * others),
        "friends' friends": chances(befriend @ chances((befriend > 0) * R.any(axis=1)) * others),
    }
    weights = model.weights.reindex(R.sum(axis=1), method="ffill")
    peers = sum(weights[[name]].to_numpy() * route for name, route in routes.items())
    scores = model.scores(data.users)
    tilts = model.tilts.reindex(R.sum(axis=1), method="ffill").to_numpy()
    exponents = sum(tilts[:, [k]] * (U @ V.T) for k, (U, V) in enumerate(model.factors.values()))
    exponents -= exponents.max(axis=1, keepdims=True)
    np.testing.assert_allclose(scores, peers @ chances(R) * np.exp(exponents), rtol=2e-4)
    assert ((scores > 0) == R.any(axis=0)).all()  # unseen items come last, for every user


def test_the_mix_minimises_the_stated_loss():
    random = np.random.default_rng(0)
    found, scores = random.random((3, 50, 9)) + 0.01, random.normal(0, 0.1, (1, 50, 9))
    found[:, :, 0] += [[0.3], [0.1], [0]]
    scores[:, :, 0] += 0.05
    counts = np.column_stack([np.ones(50), random.uniform(1, 5, (50, 8))])

    def loss(mix):
        values = (found.T @ np.exp(mix[:3]) * np.exp(scores.T @ mix[3:])).T
        likelihoods = values[:, 0] / (counts * values).sum(axis=1)
        ahead = 1 / (1 + (values[:, :1] / values[:, 1:]) ** soccf_plus.SHARPNESS)
        errors = soccf_plus.AUC_WEIGHT * np.average(ahead, axis=1, weights=counts[:, 1:])
        return (errors - np.log(likelihoods)).sum() + soccf_plus.PRIOR * mix @ mix

    ours = soccf_plus._best_mix(soccf_plus.Examples(found, scores, counts), np.zeros(4))
    np.testing.assert_allclose(ours, optimize.minimize(loss, np.zeros(4)).x, atol=0.02)


def test_the_rivals_stand_for_all_the_items_that_the_user_lacks(sample):
    train, held = next(splits.leave_one_out(sample))
    warm = train.item_counts[held.columns] > 0
    rows, random = held.rows[warm], np.random.default_rng(0)
    steps = peers.Peers(train, train.trust, 0)
    found = soccf_plus._examples(train, steps, {}, rows, held.columns[warm], random)
    lacked = np.count_nonzero(train.item_counts) - train.user_counts[rows]
    assert found.counts.sum() == pytest.approx(lacked.sum(), rel=0.005)


@pytest.mark.parametrize("users", [1000, 10_000])
def test_a_users_peers_do_not_grow_with_a_hub_or_an_item_that_all_have(users):
    train = from_arrays(np.ones((users, 1), bool))
    hub = sparse.csr_array((np.ones(users - 1), ([0] * (users - 1), range(1, users))), (users,) * 2)
    for route in peers.Peers(train, hub + hub.T, 0).of(np.arange(1, 9)):
        assert np.diff(route.indptr).max() <= peers.MOST_ONWARD
        np.testing.assert_allclose(route.sum(axis=1), 1)


def test_it_leans_on_friends_only_when_they_share_tastes():
    random = np.random.default_rng(0)
    circle, topic = np.arange(600) % 30, np.arange(900) % 30
    R = random.random((600, 900)) < np.where(circle[:, None] == topic, 0.08, 0.0003)
    data = from_arrays(R, (circle[:, None] == circle) & (random.random((600, 600)) < 0.2))
    shuffled, _ = splits.ShuffleTrust()(data, random)
    social = [
        SOCCFPlus().fit(each).weights.loc[1, ["friends", "friends' friends"]].sum()
        for each in (data, shuffled)
    ]
    assert social[0] > 0.6 and social[1] < 0.3


def test_each_switch_takes_away_what_it_names(sample):
    with pytest.raises(CannotRun, match=r"trust=False.*trust\.\*"):
        SOCCFPlus().fit(replace(sample, trust=None))
    alone = SOCCFPlus(trust=False).fit(replace(sample, trust=None))
    assert np.array_equal(alone.scores("1"), SOCCFPlus(trust=False).fit(sample).scores("1"))
    assert not SOCCFPlus(far=False).fit(sample).weights["friends' friends"].any()
    assert not SOCCFPlus(tilted=False).fit(sample).tilts.any(axis=None)
    assert len(SOCCFPlus(by_activity=False).fit(sample).weights.loc[1:].drop_duplicates()) == 1
    assert len(SOCCFPlus().fit(sample).weights.loc[1:].drop_duplicates()) > 1


def test_it_beats_popularity_on_the_sample(sample):
    train, test = next(splits.leave_one_out(sample))
    ours, plain = (metrics.auc(m.fit(train), train, test) for m in (SOCCFPlus(), Popularity()))
    assert ours.mean > plain.mean + 0.02


@pytest.mark.slow
def test_it_reaches_its_targets_on_epinions(real):
    train, test = next(splits.leave_one_out(real("epinions")))
    auc = metrics.auc(SOCCFPlus().fit(train), train, test)
    assert auc.mean > 0.850 and auc.warm > 0.928
