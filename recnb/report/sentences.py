"""Generated sentences: functions from tests, claims and a study to Markdown."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from recnb.report import frames
from recnb.report.frames import Metrics
from recnb.report.text import Markdown, fill, fixed, joined, listed, plain
from recnb.study.study import Study

NAMED = 3  # rivals or choices, past which a sentence counts them

OTHER_PROTOCOL = "That is not the paper's protocol, so the verdicts are not on the paper's results."

_VERBS = {"better": "is better than", "tie": "ties with", "worse": "is worse than"}
_CHANGES = {"better": "a significant gain", "worse": "a significant loss", "tie": "a tie"}
# What one claim does, and what several do.
_TALLY = {
    "reproduced": ("is reproduced", "are reproduced"),
    "partly": ("is partly reproduced", "are partly reproduced"),
    "depends": ("depends on how the paper is read", "depend on how the paper is read"),
    "not reproduced": ("is not reproduced", "are not reproduced"),
    "not testable": ("cannot be tested on this data", "cannot be tested on this data"),
    "not run": ("was not run", "were not run"),
}


def of_tests(tests: pd.DataFrame, metrics: Metrics) -> Markdown:
    """A sentence for each metric and method: whom it beats, ties with and loses to."""
    if not len(tests):
        return Markdown("No pair of these methods could be tested.")
    tests = tests.reset_index(drop=True)
    tests = tests.drop(columns=["ours", "theirs", "conditions"], errors="ignore")
    tests = tests.join(frames.sides(tests))
    tests = tests.assign(ours=tests.ours.map(_quoted), theirs=tests.theirs.map(_quoted))
    sentences = []
    for (name, ours), own in tests.groupby(["metric", "ours"], sort=False):
        shared, rest = frames.shared_and_own(own.conditions)
        own = own.assign(where=[plain(each) for each in rest])
        decimals = metrics[name].decimals
        outcomes = _by_outcome(own, decimals) if own.theirs.is_unique else _by_setting(own)
        label = frames.in_sentence(metrics[name]) + (f" ({plain(shared)})" if shared else "")
        sentences.append(fill("By {}, {} {}.", label, ours, outcomes))
    return Markdown(joined(*sentences))


def _quoted(name: str) -> str:
    """A name with a comma in it would read as two."""
    return f"“{name}”" if "," in name else name


def _by_outcome(tests: pd.DataFrame, decimals: int) -> str:
    """For one test against each rival."""
    clauses = []
    for outcome, verb in _VERBS.items():
        own = tests[tests.outcome == outcome].sort_values("difference", key=abs, kind="stable")
        sizes = [fixed(each, decimals, "+") for each in own.difference]
        rivals = [f"{name} ({size})" for name, size in zip(own.theirs, sizes, strict=True)]
        if len(own) > NAMED:
            clauses.append(f"{verb} {len(own)} others, of which the nearest is {rivals[0]}")
        elif len(own):
            clauses.append(f"{verb} {listed(rivals)}")
    return "; it ".join(clauses)


def _by_setting(tests: pd.DataFrame) -> str:
    """For tests against each rival at several settings."""
    is_mixed = tests.groupby("theirs").outcome.transform("nunique") > 1
    clauses = []
    for outcome, verb in _VERBS.items():
        if rivals := list(tests.theirs[~is_mixed & (tests.outcome == outcome)].unique()):
            clauses.append(f"{verb} {listed(rivals)} throughout")
    for rival, own in tests[is_mixed].groupby("theirs", sort=False):
        clauses.append(_against(rival, own))
    return "; it ".join(clauses)


def _against(rival: str, tests: pd.DataFrame) -> str:
    """For tests against one rival whose outcomes differ."""
    clauses: list[str] = []
    for outcome, verb in _VERBS.items():
        places = list(tests["where"][tests.outcome == outcome])
        whom = "it" if clauses else rival
        if len(places) > 2:
            clauses.append(f"{verb} {whom} in {len(places)} of {len(tests)} cases")
        elif places:
            clauses.append(f"{verb} {whom} for {' and for '.join(places)}")
    return f"{', '.join(clauses[:-1])}, and {clauses[-1]}"


def of_means(summary: pd.DataFrame, metrics: Metrics) -> Markdown:
    """For each metric, which row has the best mean and which the worst."""
    summary = summary[summary.status == "ok"]
    summary = summary.assign(label=frames.labels(summary))
    sentences = []
    for name, metric in metrics.items():
        ranked = frames.best_first(summary[summary.metric == name], metric)
        ends = [f"{fixed(r['mean'], metric.decimals)} ({r['label']})" for _, r in ranked.iterrows()]
        if len(ends) > 1:
            by = frames.in_sentence(metric)
            sentences.append(f"By {by}, the best mean is {ends[0]} and the worst {ends[-1]}.")
    return fill("{}", joined(*sentences))


def of_lead(tests: pd.DataFrame, metrics: Metrics, in_words: Mapping[str, str]) -> Markdown:
    """For one method's test by each metric: the words that follow that method's name."""
    clauses = []
    for name, metric in metrics.items():
        [test] = tests[tests.metric == name].itertuples()
        by = in_words.get(name, frames.in_sentence(metric))
        size = fixed(test.difference, metric.decimals, "+")
        clauses.append(f"{_VERBS[str(test.outcome)]} {_quoted(str(test.against))} in {by} ({size})")
    return fill("{}", listed(clauses))


def of_change(test: Any, metrics: Metrics) -> str:
    """One test's difference with its outcome, as in "+0.0120 (a significant gain)"."""
    difference = fixed(test.difference, metrics[test.metric].decimals, "+")
    return f"{difference} ({_CHANGES[test.outcome]})"


def of_verdict(claim: Any, with_choices: bool = True) -> Markdown:
    """What follows "The claim", for a judgement or a row of `study.claims`."""
    if claim.verdict == "depends":
        text = f"**depends** on the reading: it holds in {claim.holds} of {claim.readings}"
        if not claim.holds:
            text = "**depends** on the reading: it holds partly at best"
        if with_choices and (choices := [f"“{each}”" for each in claim.decided_by]):
            if len(choices) > NAMED:
                choices[NAMED - 1 :] = [f"{len(choices) - NAMED + 1} more"]
            which = "choice that decides is" if len(choices) == 1 else "choices that decide are"
            return fill(f"{text}, and the {which} {{}}", listed(choices))
        return Markdown(text)
    verdict = "partly reproduced" if claim.verdict == "partly" else claim.verdict
    text = f"{'was' if verdict == 'not run' else 'is'} **{verdict}**"
    if claim.readings < 2:
        return Markdown(text)
    which = "any" if verdict.startswith("not") else "each"
    return Markdown(f"{text} under {which} of its {claim.readings} readings")


def of_claims(claims: pd.DataFrame) -> Markdown:
    """How many of the paper's claims have each verdict; nothing if it has none."""
    counts = claims.verdict[claims.paper.astype(bool)].value_counts()
    clauses = [
        f"{counts[verdict]} {one if counts[verdict] == 1 else several}"
        for verdict, (one, several) in _TALLY.items()
        if verdict in counts
    ]
    if not clauses:
        return Markdown("")
    if len(clauses) == 1 and counts.sum() > 1 and "not" not in counts.index[0]:
        return Markdown(f"All {counts.sum()} of the paper's claims {_TALLY[counts.index[0]][1]}.")
    total = f"{counts.sum()} claim{'' if counts.sum() == 1 else 's'}"
    return Markdown(f"Of the paper's {total}, {listed(clauses)}.")


def of_run(study: Study, is_other_protocol: bool) -> Markdown:
    """What a run's findings rest on: its data, filters and protocol."""
    data, whole, parameters = study.data, study.unfiltered, study.parameters
    counts = "{:,} ratings, {:,} users and {:,} items"
    kind = "the synthetic data set" if data.synthetic else "the data set"
    sentences = [f"Measured on {kind} {data.name}: {counts.format(len(data), *data.shape)}."]
    if len(whole) != len(data):
        filters = described_filters({"min_rating": parameters.min_rating, "core": parameters.core})
        before = counts.format(len(whole), *whole.shape)
        sentences.append(f"Before the filters ({filters}) it had {before}.")
    sentences.append(f"The protocol is {study.protocol.description}.")
    if is_other_protocol:
        sentences.append(OTHER_PROTOCOL)
    if parameters.quick:
        sentences.append("This is a quick run, with fewer splits and settings.")
    return fill("{}", joined(*sentences))


def described_filters(filters: dict[str, Any]) -> str:
    """The filters of a run in words. One whose value is None was not applied."""
    words = {
        "min_rating": "ratings of at least {}",
        "core": "users and items with at least {} ratings",
    }
    applied = {name: value for name, value in filters.items() if value is not None}
    return "; ".join(words[name].format(plain(value)) for name, value in applied.items())
