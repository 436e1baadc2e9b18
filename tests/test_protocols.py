"""Splits by time and by file, and that no protocol lets held-out data reach training."""

import hashlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recnb import splits
from recnb.data.dataset import Dataset
from recnb.errors import CannotRun, InputError

DAY = np.timedelta64(1, "D")
PROTOCOLS = [
    splits.KFold(),
    splits.LeaveOneOut(),
    splits.ByTime(),
    splits.LeaveLastOut(),
    splits.Given(),
]
every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS, ids=lambda p: type(p).__name__)


def dates(days):
    return np.datetime64("2020-01-01", "ms") + np.asarray(days) * DAY


def log(rows, days):
    """One rating of a new item for each of these users' rows, on these days."""
    users, items = (pd.RangeIndex(n).astype(str) for n in (max(rows) + 1, len(rows)))
    columns, values = np.arange(len(rows)), np.ones(len(rows))
    return Dataset(users, items, np.array(rows), columns, values, times=dates(days))


@pytest.fixture(scope="module")
def dated(sample):
    """The sample with dates, a test file, and a tag on every rating."""
    random = np.random.default_rng(0)
    times = dates(random.integers(100, size=len(sample)))
    tags = {"column": sample.columns, "tag": "a", "count": 1.0, "row": sample.rows, "time": times}
    is_test = random.random(len(sample)) < 0.3
    return replace(sample, times=times, tags=pd.DataFrame(tags), given_test=is_test)


def learned_from(protocol, data):
    """Digests of the training part, and of the two parts that tuning divides it into."""
    fold = protocol.folds()[0]
    inner, validation, _ = replace(fold, validating=True).parts(data)
    return [part.fingerprint for part in (fold.parts(data).train, inner, validation)]


def with_tag(data, row, day):
    """The data with one more tag, on an item that this user has not rated."""
    column = np.setdiff1d(data.columns, data.columns[data.rows == row])[0]
    time = np.datetime64("NaT", "ms") if day is None else dates(day)
    tag = pd.DataFrame({"column": [column], "tag": "new", "count": 1.0, "row": row, "time": time})
    return replace(data, tags=pd.concat([data.tags, tag], ignore_index=True))


@every_protocol
def test_test_ratings_and_their_tags_reach_neither_training_nor_validation(dated, protocol):
    is_test = protocol.is_test(dated, 0)

    def altered(where):
        tags = dated.tags.assign(tag=np.where(where, "secret", "a"))
        return replace(dated, values=np.where(where, 99, dated.values), tags=tags)

    before = learned_from(protocol, dated)
    assert learned_from(protocol, altered(is_test)) == before
    assert not set(learned_from(protocol, altered(~is_test))) & set(before)


@pytest.mark.parametrize("protocol", [splits.ByTime(), splits.LeaveLastOut()])
def test_later_dates_and_later_tags_change_nothing(dated, protocol):
    is_test = protocol.is_test(dated, 0)
    before = learned_from(protocol, dated)
    later = replace(dated, times=dated.times + is_test * 500 * DAY)
    assert learned_from(protocol, later)[0] == before[0]
    assert learned_from(protocol, with_tag(dated, row=0, day=200)) == before
    for day in (-1, None):  # an early or undated tag is training data
        assert learned_from(protocol, with_tag(dated, row=0, day=day))[0] != before[0]


def test_a_split_by_time_cuts_tags_with_no_user_and_cuts_again_for_validation(dated):
    [fold] = splits.ByTime().folds()
    data = replace(dated, tags=dated.tags.assign(row=-1))
    for each in (fold, replace(fold, validating=True)):
        train, held, _ = each.parts(data)
        assert train.tags.time.max() == train.times.max() < held.times.min()
        assert len(train.tags) == len(train)
        assert len(held) / (len(train) + len(held)) == pytest.approx(0.2, abs=0.01)


@given(days=st.lists(st.integers(0, 9), min_size=2, max_size=40), share=st.floats(0.01, 0.99))
def test_the_cut_is_between_dates_and_the_nearest_to_the_share(days, share):
    days = [*days, 10]
    train, test = splits.by_time(log([0] * len(days), days), share)
    assert train.times.max() < test.times.min() and len(train) + len(test) == len(days)
    sizes = [sum(day > cut for day in days) for cut in set(days) - {10}]
    assert abs(len(test) - share * len(days)) == min(abs(n - share * len(days)) for n in sizes)


def test_each_users_latest_is_tested_and_the_one_before_validates():
    data = log(rows=[0, 1, 0, 0, 1, 2], days=[5, 9, 7, 1, 2, -20_000])
    [fold] = splits.LeaveLastOut().folds(repeats=5)
    assert list(fold.parts(data).test.columns) == [1, 2, 5]
    assert list(replace(fold, validating=True).parts(data).test.columns) == [0, 4]


def test_a_tie_for_the_latest_favours_no_place_in_the_file():
    data = log(rows=np.repeat(np.arange(900), 4), days=[3, 3, 1, 3] * 900)
    first, second = (splits.LeaveLastOut(seed).is_test(data, 0) for seed in (0, 1))
    assert np.abs(first.reshape(-1, 4).sum(axis=0) - [300, 300, 0, 300]).max() < 50
    assert first.sum() == 900 and (first != second).any()
    assert "900 users" in splits.LeaveLastOut().notes(data)[1]


def test_the_given_file_is_tested_and_validation_takes_its_share(dated):
    [fold] = splits.Given().folds()
    train, test, _ = fold.parts(dated)
    assert test.ratings.equals(dated.ratings[dated.given_test].reset_index(drop=True))
    validation = replace(fold, validating=True).parts(dated).test
    assert len(validation) / len(train) == pytest.approx(len(test) / len(dated), abs=0.001)
    assert train.given_test is None


def test_the_notes_name_the_side_data_that_has_no_dates(dated):
    assert splits.ByTime().notes(dated)[-1].endswith("blocks, summaries, trust.")
    undated = replace(dated, tags=dated.tags.drop(columns="time"))
    assert splits.ByTime().notes(undated)[-1].endswith(" tags.")
    assert len(splits.ByTime().notes(log([0, 0], [1, 2]))) == 1


@pytest.mark.parametrize(
    ("protocol", "changes", "message"),
    [
        (splits.ByTime(), {"times": None}, "add a `time` column"),
        (splits.LeaveLastOut(), {"times": None, "times_problem": "3/4 is unclear"}, "3/4 is"),
        (splits.ByTime(), {"times": np.array([1, 2, "NaT"], "datetime64[ms]")}, "1 of 3"),
        (splits.ByTime(), {"times": dates([1, 1, 1])}, "two different dates"),
        (splits.LeaveLastOut(), {}, "training set is empty"),
        (splits.LeaveOneOut(), {}, "training set is empty"),
        (splits.KFold(5), {}, "too few"),
        (splits.Given(), {}, "needs a test file"),
        (splits.Given(), {"given_test": np.zeros(3, bool)}, "test set is empty"),
    ],
)
def test_data_that_cannot_be_split_stops_a_study_at_once(dated, protocol, changes, message):
    protocol.check(dated)
    with pytest.raises(InputError, match=message) as refusal:
        protocol.check(replace(log([0, 1, 2], [1, 2, 3]), **changes))
    assert not isinstance(refusal.value, CannotRun)


@pytest.mark.parametrize("share", [0, 1, 20, float("nan"), "0.2"])
def test_the_share_is_checked(share):
    with pytest.raises(InputError, match="between 0 and 1"):
        splits.ByTime(share)


@pytest.mark.parametrize(
    ("protocol", "digest"),
    [(splits.KFold(5, 3), "bd60dedd0005"), (splits.LeaveOneOut(3), "bcb7ad91b8b6")],
)
def test_random_splits_are_those_of_the_published_results(protocol, digest):
    data, fold = log(np.arange(200) % 17, np.zeros(200, int)), protocol.folds(2)[1]
    held = [
        each.parts(data).test.columns.tolist() for each in (fold, replace(fold, validating=True))
    ]
    assert hashlib.sha256(str(held).encode()).hexdigest()[:12] == digest
