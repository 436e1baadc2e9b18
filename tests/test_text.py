"""From summaries and tags to neighbours."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recnb
from recnb.errors import CannotRun
from recnb.features import text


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
    assert text.words(sentence) == expected


@given(st.text())
def test_any_text_gives_words_without_gaps(sentence):
    assert all(word and " " not in word for word in text.words(sentence))


def test_tags_are_weighted_by_count_and_rarity_whatever_their_case():
    data = described(tags=[("a", "Fox", 2), ("a", "fox", 1), ("a", "hen", 1), ("b", "hen", 5)])
    matrix, names = text.tag_terms(data)
    weights = np.array([3 * (1 + np.log(5 / 2)), 1 + np.log(5 / 3)])
    assert list(names) == ["fox", "hen"]
    expected = [weights / np.linalg.norm(weights), [0, 1], [0, 0], [0, 0]]
    np.testing.assert_allclose(matrix.toarray()[data.item_columns(list("abcd"))], expected)


@pytest.mark.parametrize("share", [0.2, 0.5])
def test_neighbours_are_the_highest_cosines_of_the_joined_vectors(sample, share):
    tags, words = (f(sample).matrix.toarray() for f in (text.tag_terms, text.summary_terms))
    joined = np.hstack([tags * share**0.5, words * (1 - share) ** 0.5])
    joined /= np.maximum(np.linalg.norm(joined, axis=1, keepdims=True), 1e-300)
    cosines = joined @ joined.T
    np.fill_diagonal(cosines, 0)
    highest = np.sort(cosines)[:, -5:]
    found = text.item_neighbours(sample, "both", 5, share).toarray()
    np.testing.assert_allclose(np.sort(cosines * (found > 0))[:, -5:], highest, atol=1e-8)
    scaled = found * highest.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(scaled, cosines * (found > 0), atol=1e-8)


def test_an_item_that_shares_no_term_has_no_neighbours():
    data = described({"a": "red fox", "b": "red hen", "c": "owl", "d": "the"})
    order = data.item_columns(list("abcd"))
    found = text.item_neighbours(data).toarray()[np.ix_(order, order)]
    assert found.tolist() == [[0, 1, 0, 0], [1, 0, 0, 0], [0] * 4, [0] * 4]


def test_random_neighbours_need_no_text_and_follow_the_seed(sample):
    bare = replace(sample, tags=None, summaries=None)
    first, second = (text.item_neighbours(bare, "random", 4, seed=s).toarray() for s in (0, 1))
    assert ((first == 0.25).sum(axis=1) == 4).all() and not first.diagonal().any()
    assert (first != second).any()


def test_what_is_remembered_follows_the_content(sample):
    found = text.item_neighbours(sample, "tags")
    assert text.item_neighbours(replace(sample, tags=sample.tags.copy()), "tags") is found
    assert (text.item_neighbours(replace(sample, tags=sample.tags[::2]), "tags") != found).nnz


@pytest.mark.parametrize("content", ["both", "tags", "summaries"])
def test_names_the_missing_file(content):
    with pytest.raises(CannotRun, match="tags" if content == "both" else content):
        text.item_neighbours(described(), content)
