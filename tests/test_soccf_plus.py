from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse

from recnb import metrics, splits
from recnb.data.dataset import Dataset
from recnb.errors import CannotRun
from recnb.models import Popularity, SOCCFPlus
from recnb.models.extensions import soccf_plus


def from_arrays(R, trust):
    rows, columns = np.nonzero(R)
    users, items = (pd.Index([str(k) for k in range(n)]) for n in R.shape)
    links = sparse.csr_array(trust & ~np.eye(len(R), dtype=bool), dtype=float)
    return Dataset(users, items, rows, columns, np.ones(len(rows)), True, trust=links)


def chances(matrix):
    totals = matrix.sum(axis=1, keepdims=True)
    return matrix / np.where(totals > 0, totals, 1)


@given(st.integers(0, 2**32), st.integers(2, 40), st.floats(0, 1), st.floats(0, 0.3))
def test_scores_are_the_dense_mixture_of_walks(seed, users, density, linked):
    random = np.random.default_rng(seed)
    R = random.random((users, 12)) < density * random.random((users, 1))
    R[0, 0] = True
    data = from_arrays(R, random.random((users, users)) < linked)
    model = SOCCFPlus().fit(data)

    others = ~np.eye(users, dtype=bool) & R.any(axis=1)
    co_rate = (chances(R) * (R.sum(axis=0) > 1)) @ chances(R.T)
    befriend = chances((data.trust + data.trust.T).toarray() > 0)
    routes = {
        "anybody": chances(np.tile(R.any(axis=1), (users, 1))),
        "co-raters": chances(co_rate * others),
        "close co-raters": chances((R @ np.sqrt(chances(R.T))) ** 3 * others),
        "far co-raters": chances(co_rate * others) @ co_rate,
        "friends": chances(befriend * others),
        "friends' friends": chances(befriend @ befriend * others),
    }
    weights = model.weights.reindex(R.sum(axis=1), method="ffill")
    peers = sum(weights[[name]].to_numpy() * route for name, route in routes.items())
    scores = model.scores(data.users)
    tilts = model.tilts.reindex(R.sum(axis=1), method="ffill").to_numpy()
    exponents = sum(tilts[:, [k]] * m.scores(data.users) for k, m in enumerate(model.factor_models))
    np.testing.assert_allclose(scores, peers @ chances(R) * np.exp(exponents), rtol=2e-4)
    assert ((scores > 0) == R.any(axis=0)).all()  # unseen items come last, for every user


def test_the_weights_minimise_the_smoothed_share_of_rivals_ahead():
    random = np.random.default_rng(0)
    found, worth = random.random((50, 9, 3)) + 0.01, random.random((50, 8)) / 4
    found[:, 0] += [0.3, 0.1, 0]

    liking = random.normal(0, 0.1, (50, 9, 1))
    liking[:, 0] += 0.05

    def loss(logs):
        scores = np.log(found @ np.exp(logs[:3])) + liking @ logs[3:]
        ahead = 1 / (1 + np.exp(soccf_plus.SHARPNESS * (scores[:, :1] - scores[:, 1:])))
        return (worth * ahead).sum() + soccf_plus.PRIOR * logs @ logs

    best = optimize.minimize(loss, np.zeros(4)).x  # by finite differences
    np.testing.assert_allclose(
        soccf_plus._best_mix(found, liking, worth, np.zeros(4)), best, atol=0.02
    )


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
    assert not SOCCFPlus(far=False).fit(sample).weights["far co-raters"].any()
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
