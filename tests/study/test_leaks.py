"""In a whole tuned study, under each protocol, nothing that is learned sees the test set."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from studies import compared

import recnb
from recnb import models
from recnb.run_folder import read_record
from recnb.study import Tuned, Variant

SEEN = []


@dataclass
class Spy(models.Predictor):
    """Shrunken item means. It notes all that it is given."""

    shrink: float = 1.0

    def learn(self, train):
        SEEN.append((self.shrink, train))
        self.mean = train.values.mean()
        totals = np.bincount(train.columns, train.values - self.mean, len(train.items))
        self.offsets = totals / (train.item_counts + self.shrink)

    def predict_pairs(self, rows, columns):
        return self.mean + self.offsets[columns]


def pairs(rows, columns):
    return pd.MultiIndex.from_arrays([rows, columns])


def run(new_study, data, split):
    """The study, its result, and what each of its fits was given."""
    SEEN.clear()
    study = new_study(data, "rmse", split=split)
    methods = {"Spy": Tuned(Spy(), shrink=[0.1, 3.0, 1e6]), "Varied": Variant("Spy", shrink=2.0)}
    results = compared(study, methods, folds=study.protocol.folds()[:1])
    return study, results.mean("Spy"), list(SEEN)


@pytest.mark.parametrize("split", ["paper", "time", "last", "given"])
def test_other_test_ratings_and_tags_change_the_score_and_nothing_learned(new_study, split):
    data = recnb.data.generate(150, 30, 1800)
    data = replace(data, given_test=np.random.default_rng(0).random(len(data)) < 0.3)
    study, score, seen = run(new_study, data, split)
    is_test = study.protocol.is_test(data, 0)
    tested = pairs(data.rows, data.columns)[is_test]

    assert len(seen) == 3 + 2 and len({train.fingerprint for _, train in seen}) == 2
    for _, train in seen:
        assert not pairs(train.rows, train.columns).isin(tested).any()
        assert not pairs(train.tags.row, train.tags.column).isin(tested).any()
        if split == "time":
            assert max(train.times.max(), train.tags.time.max()) < data.times[is_test].min()

    # With the test ratings turned over, a search that saw them would shrink the means away.
    is_late = pairs(data.tags.row, data.tags.column).isin(tested)
    assert is_late.any()
    tags = data.tags.assign(tag=np.where(is_late, "secret", data.tags.tag))
    other = replace(data, values=np.where(is_test, 6 - data.values, data.values), tags=tags)
    again, other_score, other_seen = run(new_study, other, split)
    assert other_score > score + 0.05
    assert again.tuned.equals(study.tuned) and list(study.tuned.value) != [1e6]
    assert [(shrink, train.fingerprint) for shrink, train in other_seen] == [
        (shrink, train.fingerprint) for shrink, train in seen
    ]


def test_a_test_file_is_used_unless_the_papers_split_is_asked_for(new_study, sample):
    data = replace(sample, given_test=np.arange(len(sample)) % 4 == 0)
    studies = [new_study(data), new_study(data, split="paper"), new_study(sample)]
    assert [type(each.protocol).__name__ for each in studies] == ["Given", "KFold", "KFold"]
    assert [each.is_papers_protocol for each in studies] == [False, True, True]


def test_the_record_names_the_protocol_and_the_filters(new_study, sample):
    study = new_study(split="time", min_rating=4, core=3)
    assert study.data.fingerprint == sample.filtered(min_rating=4, core=3).fingerprint
    record = read_record(study.save())
    assert record["filters"] == {"min_rating": 4, "core": 3}
    assert record["protocol"] == recnb.splits.ByTime().description
