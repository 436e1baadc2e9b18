"""From summaries and tags to TF-IDF vectors of items (Zhang, Cao and Yan 2016, section 2.1)."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from recnb.data.dataset import Dataset
from recnb.features.keyed import Keyed, keyed

_HAN = re.compile("([\u3400-\u9fff\U00020000-\U0003134f]+)")
# First letters of jieba's parts of speech: conjunction, adverb, interjection, locative, prefix,
# suffix, numeral, onomatopoeia, preposition, classifier, pronoun, auxiliary, modal particle.
_FUNCTION_WORDS = frozenset("cdefhkmopqruy")
# Verbs and nouns that any summary may hold, such as "is", "has", "becomes" and "this book".
_CHINESE_STOP_WORDS = (
    "是 有 没有 无 为 说 要 会 能 可 可以 可能 能够 应该 让 使 到 去 来 出 做 成 成为 "
    "作为 进行 具有 这是 就是 还有 开始 时 时候 人 书 本书 该书 全书 作者 内容 简介"
)


class Terms(NamedTuple):
    """Items by terms, as TF-IDF in rows of unit length (equation 8), and each term's text."""

    matrix: sparse.csr_array
    names: np.ndarray


@lru_cache(1)
def _stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return ENGLISH_STOP_WORDS | frozenset(_CHINESE_STOP_WORDS.split())


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def _segments(text: str) -> Iterator[str]:
    for place, run in enumerate(_HAN.split(text)):
        if place % 2:  # the split puts the Chinese runs at the odd places
            import rjieba

            yield from (word for word, part in rjieba.tag(run) if part[:1] not in _FUNCTION_WORDS)
        else:
            # Not \w, which would cut words at the vowel signs of scripts such as Devanagari.
            gaps = {
                ord(sign): " " for sign in set(run) if unicodedata.category(sign)[0] not in "LM"
            }
            yield from (word for word in run.translate(gaps).split() if len(word) > 1)


def words(text: str) -> list[str]:
    """The content words of `text`, in order and in lower case, without stop words.

    Chinese is segmented by jieba, and a word of any other script ends at a non-letter.
    """
    stop_words = _stop_words()
    return [word for word in _segments(_folded(text)) if word not in stop_words]


def tag_terms(data: Dataset) -> Terms:
    """The items of `data` by their tags, as `(matrix, names)`.

    Each tag is one term, whatever its letter case, and occurs as often as it was given.
    """
    tags = data.require("tags", "Comparing items by their tags")
    matrix, names = shared_tag_terms(keyed(tags), len(data.items))
    return Terms(matrix.copy(), names.copy())


def summary_terms(data: Dataset) -> Terms:
    """The items of `data` by the `words` of their summaries, as `(matrix, names)`."""
    summaries = data.require("summaries", "Comparing items by their summaries")
    matrix, names = shared_summary_terms(keyed(summaries))
    return Terms(matrix.copy(), names.copy())


@lru_cache(32)  # each fold has tags of its own, and so has its validation split
def shared_tag_terms(tags: Keyed, items: int) -> Terms:
    """`tag_terms` of a table of tags. The result is remembered: do not change it."""
    table = tags.value
    return _tf_idf(table["column"].to_numpy(), table["tag"], table["count"].to_numpy(float), items)


@lru_cache(2)
def shared_summary_terms(summaries: Keyed) -> Terms:
    """`summary_terms` of these summaries. The result is remembered: do not change it."""
    found = pd.Series([words(summary) for summary in summaries.value]).explode().dropna()
    return _tf_idf(found.index.to_numpy(), found, np.ones(len(found)), len(summaries.value))


def _tf_idf(columns: np.ndarray, terms: pd.Series, counts: np.ndarray, items: int) -> Terms:
    """Item `columns[k]` has `terms[k]`, `counts[k]` times."""
    from sklearn.feature_extraction.text import TfidfTransformer

    if not len(terms):
        return Terms(sparse.csr_array((items, 0)), np.array([], dtype=object))
    spelling_codes, spellings = pd.factorize(terms)
    folded = np.array([_folded(spelling) for spelling in spellings.tolist()], dtype=object)
    codes, names = pd.factorize(folded, sort=True)
    matrix = sparse.csr_array((counts, (columns, codes[spelling_codes])), (items, len(names)))
    return Terms(sparse.csr_array(TfidfTransformer().fit_transform(matrix)), names)
