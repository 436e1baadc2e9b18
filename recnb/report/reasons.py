"""What lies behind a verdict, in a sentence. `judged` has one claim's rows of `study.readings`."""

import json
from collections.abc import Mapping, Sequence

import pandas as pd

from recnb.metrics import Metric
from recnb.report.text import Markdown, fill, fixed, listed
from recnb.study.claims import UNJUDGED

Words = Mapping[str, Mapping[str, str] | str]

MOST_OPTIONS = 2  # that one sentence can hold


def of_options(judged: pd.DataFrame, deciding: Sequence[str], in_words: Words) -> Markdown:
    """The options under which a claim holds or fails, if a few mark those readings exactly.

    Otherwise, how often it holds under each option of the most telling choice.
    """
    judged = judged[~judged.verdict.isin(UNJUDGED)]
    options = pd.DataFrame(list(map(json.loads, judged.reading)), judged.index)[list(deciding)]
    holds, verb = judged.verdict.isin(["reproduced", "supported"]), "holds"
    if not holds.any():
        holds, verb = judged.verdict == "partly", "partly holds"

    for is_meant, does in [(holds, verb), (~holds, "falls short")]:
        shared = options[is_meant].loc[:, options[is_meant].nunique() == 1].iloc[0]
        has_them = (options[shared.index] == shared).all(axis=1)
        if len(shared) <= MOST_OPTIONS and has_them.equals(is_meant):
            clauses = [_clause(str(choice), option, in_words) for choice, option in shared.items()]
            return fill("It {} where {}, and only there.", does, listed(clauses))

    counts = [
        f"in {_share(own)} readings where {_clause(deciding[0], str(option), in_words)}"
        for option, own in holds.groupby(options[deciding[0]], sort=False)
    ]
    return fill("It {} {}.", verb, ", and ".join(counts))


def _share(holds: pd.Series) -> str:
    return f"all {len(holds)}" if holds.all() else f"{holds.sum() or 'none'} of the {len(holds)}"


def _clause(choice: str, option: str, in_words: Words) -> str:
    words = in_words.get(choice, {})
    if isinstance(words, str):
        return words.format(option)
    return words.get(option, f"“{choice}” is “{option}”")


def of_effect(judged: pd.DataFrame, effect: str, metric: Metric) -> Markdown:
    """The range of a claim's effect over its readings; nothing if it has no effect."""
    if judged.effect.isna().all():
        return Markdown("")
    low, high = (fixed(each, metric.decimals, "+") for each in judged.effect.agg(["min", "max"]))
    size = f"is {low}" if low == high else f"runs from {low} to {high}"
    sentence = "Over the readings {} {}; a difference counts if it is sure, and at least {}."
    return fill(sentence, effect, size, metric.smallest_effect)
