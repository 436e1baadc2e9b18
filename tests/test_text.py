"""From summaries and tags to neighbours."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import cosine_similarity

import recnb
from recnb import splits
from recnb.errors import InputError, NotTestable
from recnb.features import from_embeddings, item_neighbours, summary_terms, tag_terms, words


def described(summaries=None, tags=None):
    ratings = pd.DataFrame({"user": "u", "item": list("abcd"), "rating": [1, 2, 3, 4]})
    return recnb.read(
        ratings,
        summaries=summaries and pd.DataFrame(summaries.items(), columns=["item", "text"]),
        tags=tags and pd.DataFrame(tags, columns=["item", "tag", "count"]),
    )


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("The FOX, and 2 hens!", ["fox", "hens"]),
        ("这是一本关于宇宙和文明的小说", ["宇宙", "文明", "小说"]),
        ("Ｐｙｔｈｏｎ的历史", ["python", "历史"]),
        ("Καλό βιβλίο", ["καλό", "βιβλίο"]),
        ("अच्छी किताब", ["अच्छी", "किताब"]),
        ("", []),
    ],
)
def test_keeps_the_content_words_of_any_script(sentence, expected):
    assert words(sentence) == expected


@given(st.text())
def test_any_text_gives_words_without_gaps(sentence):
    assert all(word and " " not in word for word in words(sentence))


def test_tags_are_weighted_by_count_and_rarity_whatever_their_case():
    data = described(tags=[("a", "Fox", 2), ("a", "fox", 1), ("a", "hen", 1), ("b", "hen", 5)])
    matrix, names = tag_terms(data)
    weights = np.array([3 * (1 + np.log(5 / 2)), 1 + np.log(5 / 3)])
    assert list(names) == ["fox", "hen"]
    expected = [weights / np.linalg.norm(weights), [0, 1], [0, 0], [0, 0]]
    np.testing.assert_allclose(matrix.toarray()[data.item_columns(list("abcd"))], expected)


@pytest.mark.parametrize("share", [0.2, 0.5])
def test_neighbours_are_the_highest_cosines_of_the_joined_vectors(sample, share):
    tags, summaries = (f(sample).matrix.toarray() for f in (tag_terms, summary_terms))
    joined = np.hstack([tags * share**0.5, summaries * (1 - share) ** 0.5])
    joined /= np.maximum(np.linalg.norm(joined, axis=1, keepdims=True), 1e-300)
    cosines = joined @ joined.T
    np.fill_diagonal(cosines, 0)
    highest = np.sort(cosines)[:, -5:]
    found = item_neighbours(sample, "both", 5, share).toarray()
    np.testing.assert_allclose(np.sort(cosines * (found > 0))[:, -5:], highest, atol=1e-8)
    scaled = found * highest.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(scaled, cosines * (found > 0), atol=1e-8)


def test_an_item_that_shares_no_term_has_no_neighbours():
    data = described({"a": "red fox", "b": "red hen", "c": "owl", "d": "the"})
    order = data.item_columns(list("abcd"))
    found = item_neighbours(data).toarray()[np.ix_(order, order)]
    assert found.tolist() == [[0, 1, 0, 0], [1, 0, 0, 0], [0] * 4, [0] * 4]


def test_random_neighbours_need_no_text_and_follow_the_seed(sample):
    bare = replace(sample, tags=None, summaries=None)
    first, second = (item_neighbours(bare, "random", 4, seed=s).toarray() for s in (0, 1))
    assert ((first == 0.25).sum(axis=1) == 4).all() and not first.diagonal().any()
    assert (first != second).any()


def test_cosines_are_the_same_neighbours_unscaled(sample):
    vectors = tag_terms(sample).matrix.toarray()
    found = item_neighbours(sample, "tags", 5, weights="cosines").toarray()
    is_neighbour = item_neighbours(sample, "tags", 5).toarray() > 0
    np.testing.assert_allclose(found, vectors @ vectors.T * is_neighbour, atol=1e-8)


def test_each_folds_text_is_searched_once_in_whatever_order(sample, monkeypatch):
    def visit_every_fold():
        for fold in splits.KFold(10).folds():
            for content in ("tags", "summaries", "both"):
                item_neighbours(fold.parts(sample).train, content, seed=fold.repeat)

    visit_every_fold()
    monkeypatch.setattr("recnb.features.neighbours.nearest", None)
    visit_every_fold()


def test_what_is_remembered_follows_the_content_and_is_safe_from_edits(sample):
    before = item_neighbours(sample, "tags", weights="cosines").toarray()
    item_neighbours(sample, "tags", weights="cosines").data[:] = 7
    tag_terms(sample).matrix.data[:] = 7
    assert np.array_equal(item_neighbours(sample, "tags", weights="cosines").toarray(), before)
    assert tag_terms(sample).matrix.max() <= 1
    fewer = replace(sample, tags=sample.tags[::2])
    assert (item_neighbours(fewer, "tags", weights="cosines").toarray() != before).any()


@pytest.mark.parametrize("content", ["both", "tags", "summaries"])
def test_names_the_missing_file(content):
    with pytest.raises(NotTestable, match="tags" if content == "both" else content):
        item_neighbours(described(), content)


@pytest.mark.parametrize(
    "wrong", [{"content": "tag"}, {"weights": "cosine"}, {"count": 0}, {"tag_share": 2}]
)
def test_a_wrong_argument_is_named(sample, wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        item_neighbours(sample, **wrong)


@given(st.integers(0, 100), st.integers(1, 400))
def test_embeddings_give_the_highest_positive_cosines_by_id(sample, seed, count):
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(len(sample.items), 4))
    table = pd.DataFrame(vectors, sample.items).iloc[3:].sample(frac=1, random_state=seed)
    table.loc["no such item"] = 1.0
    with mock.patch("recnb.machine.BLOCK_CELLS", 50 * len(vectors)):  # several blocks
        found = from_embeddings(table, count, "cosines")(sample).toarray()

    vectors[:3] = 0  # the items that have no row
    cosines = cosine_similarity(vectors).clip(0)
    np.fill_diagonal(cosines, 0)
    ranks = (-cosines).argsort().argsort()
    np.testing.assert_allclose(found, cosines * (ranks < count), atol=1e-9)


def test_embeddings_are_scaled_by_default_and_take_numbers_as_ids():
    data = recnb.read(pd.DataFrame({"user": "u", "item": [1, 2, 3], "rating": [1, 2, 3]}))
    found = from_embeddings(pd.DataFrame([[1, 0], [3, 4], [0, 1]], index=[1, 2, 3]))(data)
    order = data.item_columns([1, 2, 3])
    expected = [[0, 1, 0], [3 / 7, 0, 4 / 7], [0, 1, 0]]
    np.testing.assert_allclose(found.toarray()[np.ix_(order, order)], expected)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.ones((4, 2)), "DataFrame"),
        (pd.DataFrame({"item": ["a"], "x": [1.0]}), "set_index"),
        (pd.DataFrame([[np.nan]], ["a"]), "NaN"),
        (pd.DataFrame([[1], [2]], ["a", "a"]), "two rows"),
        (pd.DataFrame([[1], [2]]), "No row"),
    ],
)
def test_wrong_embeddings_get_the_remedy(table, message):
    with pytest.raises(InputError, match=message):
        from_embeddings(table)(described())
