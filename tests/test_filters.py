from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recnb
from recnb import splits
from recnb.data.dataset import Dataset
from recnb.errors import InputError, NotTestable


def table(text, columns):
    return pd.DataFrame([row.split() for row in text.split(",")], columns=columns.split())


@pytest.fixture(scope="module")
def shop():
    """With ratings of 4 and up, the 2-core is ann and bob on x and y."""
    ratings = "eve w 1, ann x 5, ann y 4, ann z 5, bob x 4, bob y 5, bob w 2, cat x 2, cat y 5"
    tags = "w dull eve, x fun ann, x meh cat, y long bob, z rare ann"
    data = recnb.read(
        table(ratings, "user item rating").astype({"rating": float}),
        blocks=table("w a, x b, y c, z a", "item block"),
        tags=table(tags, "item tag user"),
        summaries=table("w ww, x xx, y yy, z zz", "item text"),
        trust=table("eve ann, bob ann, cat bob, lurker ann", "user friend"),
    )
    return replace(data, titles=pd.Series(data.items.str.upper()), predefined_folds=3)


def tagged(data):
    users, items = data.users[data.tags.row], data.items[data.tags.column]
    return set(zip(users, items, data.tags.tag, strict=True))


def test_the_side_data_follows_its_users_and_items(shop):
    kept = shop.filtered(min_rating=4, core=2)
    assert (list(kept.users), list(kept.items)) == (["ann", "bob"], ["x", "y"])
    assert kept.matrix.toarray().tolist() == [[5, 4], [4, 5]]
    assert tagged(kept) == {("ann", "x", "fun"), ("bob", "y", "long")}
    assert kept.trust.toarray().tolist() == [[0, 0], [1, 0]]
    [blocks] = kept.decompositions.values()
    assert list(blocks.names) == ["b", "c"] and blocks.matrix.toarray().tolist() == [[1, 0], [0, 1]]
    assert kept.summaries.to_dict() == {0: "xx", 1: "yy"} and list(kept.titles) == ["X", "Y"]
    assert kept.predefined_folds == 0
    assert "4 ratings by 2 users on 2 items, of 9 ratings by 5 users on 4 items" in kept.notes[-1]


def test_a_lowest_rating_drops_those_who_lose_all_and_the_tags_of_what_it_drops(shop):
    kept = shop.filtered(min_rating=4)
    assert list(kept.users) == ["ann", "bob", "cat", "lurker"]
    assert {tag for _, _, tag in tagged(kept)} == {"fun", "long", "rare"}


def test_a_tag_with_no_user_stays_with_its_item(shop):
    kept = replace(shop, tags=shop.tags.assign(row=-1)).filtered(min_rating=4, core=2)
    assert list(kept.tags.tag) == ["fun", "meh", "long"] and set(kept.tags.row) == {-1}


@given(min_rating=st.integers(1, 4), core=st.integers(1, 5))
def test_filters_agree_with_pandas(sample, min_rating, core):
    expected, size = sample.ratings.query("rating >= @min_rating"), None
    while size != len(expected):
        size = len(expected)
        for side in ("user", "item"):
            expected = expected[expected.groupby(side).rating.transform("size") >= core]
    kept = sample.filtered(min_rating, core)
    pd.testing.assert_frame_equal(kept.ratings, expected.reset_index(drop=True))
    assert min(kept.user_counts.min(), kept.item_counts.min()) >= core


def test_a_long_chain_unravels_in_one_pass():
    """User k has items k and k + 1, so each removal causes one more. A ring of four stays."""
    links = np.arange(400_000)
    rows, columns = (
        np.append([0, 0, 1, 1], 2 + links // 2),
        np.append([0, 1, 0, 1], 1 + (links + 1) // 2),
    )
    ids = pd.RangeIndex(len(links)).astype(str)
    chain = Dataset(ids, ids, rows.astype(np.int32), columns.astype(np.int32), np.ones(len(rows)))
    assert chain.filtered(core=2).shape == (2, 2)


def test_a_filter_that_removes_nothing_changes_nothing(shop, sample):
    assert shop.filtered() is shop
    assert sample.filtered(min_rating=-1).fingerprint == sample.fingerprint
    published = replace(sample, predefined_folds=5)
    assert [published.filtered(min_rating=r).predefined_folds for r in (-1, 4)] == [5, 0]


def test_a_test_file_does_not_decide_what_is_trained_on(sample):
    is_test = np.arange(len(sample)) % 4 == 0
    whole = replace(sample, given_test=is_test)
    fewer = whole.subset(~is_test | (np.arange(len(sample)) % 8 == 0))
    [fold] = splits.Given().folds()
    first, second = (fold.parts(data.filtered(3, 5)) for data in (whole, fewer))
    assert first.train.ratings.equals(second.train.ratings) and len(first.test) > len(second.test)
    assert first.train.user_counts.min() >= 5 and first.test.values.min() >= 3
    assert len(first.test.ratings.merge(sample.ratings[is_test])) == len(first.test)


@pytest.mark.parametrize(
    ("changes", "filters", "message"),
    [
        ({}, {"min_rating": 6}, "none of 9 ratings.*highest rating is 5"),
        ({}, {"min_rating": 4, "core": 3}, "min_rating=4 and core=3 left none"),
        ({}, {"core": 0}, "at least 1"),
        ({}, {"core": 2.5}, "whole number"),
        ({}, {"core": True}, "whole number"),
        ({}, {"min_rating": "4"}, "a number"),
        ({"one_class": True}, {"min_rating": 4}, "leave min_rating out"),
        ({"given_test": np.arange(9) == 0}, {"min_rating": 4}, "none of the test file's 1"),
    ],
)
def test_a_bad_filter_or_an_empty_result_gives_the_reason(shop, changes, filters, message):
    with pytest.raises(InputError, match=message):
        replace(shop, **changes).filtered(**filters)


def test_side_data_of_which_nothing_is_left_is_refused():
    ratings = table("a x, a y, b x, b y, c z", "user item")
    side = {"trust": table("c a", "user friend"), "blocks": table("z rare", "item block")}
    data = recnb.read(ratings, **side)
    for kind in side:
        assert data.require(kind, "This").nnz == 1
        with pytest.raises(NotTestable, match=kind):
            data.filtered(core=2).require(kind, "This")


@pytest.mark.parametrize("dislike", [0, -1])
def test_liked_leaves_out_the_dislikes_and_keeps_the_numbering(shop, dislike):
    votes = replace(shop, values=np.where(shop.values > 3, 1.0, dislike), has_dislikes=True)
    assert shop.liked is shop
    assert np.array_equal(votes.liked.binary.toarray(), shop.matrix.toarray() > 3)
    assert not votes.liked.has_dislikes and not votes.filtered(min_rating=1).has_dislikes
    assert votes.filtered(core=2).has_dislikes


def test_the_fingerprint_covers_dates_the_test_file_and_dislikes(shop):
    changes = [
        {},
        {"times": np.arange(9).astype("datetime64[ms]")},
        {"times": np.arange(1, 10).astype("datetime64[ms]")},
        {"given_test": np.arange(9) < 2},
        {"given_test": np.arange(9) < 3},
        {"has_dislikes": True},
    ]
    assert len({replace(shop, **each).fingerprint for each in changes}) == len(changes)
