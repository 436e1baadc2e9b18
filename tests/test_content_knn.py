"""Biases with a correction from the neighbours by text."""

from dataclasses import replace

import numpy as np
import pytest

from recnb import features, models, splits
from recnb.errors import CannotRun


def test_it_follows_its_dense_formula(sample):
    train, test = next(splits.k_fold(sample))
    biases = models.Biases().fit(train)
    low, high = train.scale
    plain = low + (high - low) * (biases.mean + biases.user_biases[:, None] + biases.item_biases)
    is_rated = train.binary.toarray()
    errors = is_rated * (train.matrix.toarray() - plain)
    weights = features.item_neighbours(train, count=7, weights="cosines").toarray() ** 3
    expected = (plain + errors @ weights.T / (is_rated @ weights.T + 0.05)).clip(low, high)

    model = models.ContentKNN(neighbours=7, power=3, damping=0.05).fit(train)
    assert np.abs(expected - plain.clip(low, high)).max() > 0.5
    np.testing.assert_allclose(model.scores(train.users), expected, atol=1e-5)
    found = model.predict_pairs(test.rows, test.columns)
    np.testing.assert_allclose(found, expected[test.rows, test.columns], atol=1e-5)


def test_it_refuses_data_without_text(sample):
    with pytest.raises(CannotRun, match="tags"):
        models.ContentKNN().fit(replace(sample, tags=None, summaries=None))
