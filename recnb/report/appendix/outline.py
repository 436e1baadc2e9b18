"""What the appendix says, as a list of blocks that LaTeX and Word both set."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from recnb.report import sentences, tables
from recnb.report.appendix import methods, sources
from recnb.report.appendix.runs import Run, matching
from recnb.report.appendix.sources import Source
from recnb.report.table import Table
from recnb.report.text import MISSING, joined, listed, plain
from recnb.study.claims import UNJUDGED

OWN_CLAIMS = "Our own claims"
CLOSING = "Choices and settings"
RULES = (
    "Settings are tuned on validation data taken from the "
    "training part of a split, never on its test part. A spread is the standard deviation over "
    "splits, and only describes them, as they share training data. A claim that one method is "
    "better than another rests on a test that pairs the two on users. A reading is one way to "
    "settle all that a paper leaves open; a verdict depends if the readings disagree. Published "
    "values stand in columns of their own. Where a caption or a claim gives the number of a table "
    "or a figure, it is that of the original paper."
)
# Each is printed if a run has a metric whose name holds one of its words.
MEASURES = {
    "doa|auc": "The degree of agreement (DOA) is the share, in per cent, of pairs of a user's test "
    "item and an item that the user does not have in which the test item ranks higher; a tie "
    "counts one half. Macro-DOA averages the users, and micro-DOA pools the pairs.",
    "auc": "AUC is macro-DOA on a scale from 0 to 1, and warm AUC leaves out the items that occur "
    "nowhere in training.",
    "recall": "Recall@k is the share of a user's test items that are in their top k.",
    "^precision": "Precision@k is the share of a user's top k that are test items.",
    "hit_rate": "The hit rate is the share of users with a test item in their top k.",
    "ndcg": "NDCG@k counts a user's test items in their top k, the more the higher their place, "
    "on a scale on which the best list has 1.",
    "mrr": "MRR@k is the mean over users of one over the place of their first test item, or 0 if "
    "that is not in the top k.",
    "average_precision": "MAP@k averages the precision at each test item's place in the top k.",
    "coverage": "Coverage@k is the share of the items that are in some user's top k.",
    "novelty": "Novelty@k is higher the fewer training ratings the items of the top k have.",
    "kendall_tau": "Kendall's tau is 1 if two rankings agree on every pair.",
    "rmse|mae": "RMSE and MAE are the root mean squared and the mean absolute error of predicted "
    "ratings, for which lower is better.",
}
NOTATION = (
    "R holds the training ratings, and X is 1 where a user has an item and otherwise 0. A ranker "
    "gives user u and item i a score s, and the highest comes first. U and V hold the vectors of "
    "users and items, E is the loss that fitting minimises, λ weighs a penalty, and g is the "
    "logistic function. A name followed by a comma and more words is a variant of that method."
)
FORMAT_1 = (
    "A run saved by recnb 0.1 judged one reading of its paper, and gave “partly” if any condition "
    "of a claim held. Its warm AUC left out only the test items that were unseen."
)


class Section(NamedTuple):
    title: str
    label: str
    on_new_page: bool = False


class Heading(NamedTuple):
    title: str


class Paragraph(NamedTuple):
    text: str


class Method(NamedTuple):
    """A definition: a paragraph that opens with `name`, then `equations` in LaTeX."""

    name: str
    text: str
    equations: Sequence[str]


@dataclass(eq=False)
class Exhibit:
    """A table or a figure: the one that `run` saved as `name`, or else `table`."""

    kind: str
    caption: str
    labels: list[str]
    run: Run | None = None
    name: str = ""
    table: Table | None = field(default=None, repr=False)

    def read(self, suffix: str) -> bytes:
        assert self.run is not None
        return self.run.read(self.name + suffix)


class Repeat(NamedTuple):
    """In place of an exhibit that an earlier run has too."""

    exhibit: Exhibit


Block = Section | Heading | Paragraph | Exhibit | Repeat | Method | Source


def of_runs(runs: Sequence[Run], short: bool, exhibits: Sequence[str]) -> list[Block]:
    """The summary, a section for each run, the methods that those show, and the sources."""
    names = [each["name"] for run in runs for each in run.exhibits]
    asked = matching(exhibits, names, "table or figure")
    blocks = list(_summary(runs))
    measured = pd.concat([run.results.metric for run in runs]).drop_duplicates()
    measures = [text for words, text in MEASURES.items() if measured.str.contains(words).any()]
    blocks.append(Section("Rules and measures", "sec:recnb:rules"))
    blocks += [Paragraph(RULES), Paragraph(" ".join(measures))]
    if any(run.record["format"] == 1 for run in runs):
        blocks.append(Paragraph(FORMAT_1))
    shown: dict[tuple[Any, ...], Exhibit] = {}
    for run in runs:
        title = f"Our own study: {run.title}" if run.is_own else run.title
        blocks.append(Section(title, f"sec:{run.key}", on_new_page=not short))
        blocks.append(Paragraph(_introduction(run)))
        if findings := run.abstract.get("findings"):
            blocks.append(Paragraph(findings))
        if short:
            blocks += _short_verdicts(run)
            wanted = (asked | {run.main_figure}) - {"verdicts", "own_verdicts"}
            blocks += _exhibits(run, wanted, shown, with_headings=False)
        else:
            blocks += _exhibits(run, asked or set(names), shown, with_headings=True)
            blocks += [Heading("Record"), _record(run)]
    labels = _labels_shown(runs, blocks)
    defined = methods.needed(labels)
    if defined:
        blocks += [Section("Methods", "sec:recnb:methods"), Paragraph(NOTATION)]
        blocks += [_method(each, labels.get(each.name, [])) for each in defined]
    keys = [key for each in defined for key in each.sources]
    keys += [key for run in runs for key in sources.of_data(run.record["parameters"]["dataset"])]
    if keys:
        blocks += [Section("Sources", "sec:recnb:sources"), *sources.in_order(keys)]
    return blocks


def _labels_shown(runs: Sequence[Run], blocks: Sequence[Block]) -> dict[str, list[str]]:
    """For each model, the labels under which a run's exhibits, claims or findings name it."""
    labels: dict[str, list[str]] = {}
    for run in runs:
        saved = [b for b in blocks if isinstance(b, Exhibit) and b.run is run and b.name]
        texts = [each.read(".csv").decode() for each in saved]
        text = " ".join([*texts, *run.claims.claim, run.abstract.get("findings", ""), run.name])
        for label, model in run.models.items():
            family = label.partition(", ")[0]
            if re.search(rf"(?<!\w){re.escape(family)}(?!\w)", text):
                labels.setdefault(model, []).append(family)
    return labels


def _method(definition: methods.Definition, labels: Sequence[str]) -> Method:
    known = set(map(methods.letters, definition.names))
    others = [each for each in dict.fromkeys(labels) if methods.letters(each) in known]
    name = f"{definition.name} (also shown as {listed(others)})" if others else definition.name
    citations = [sources.source(key).citation for key in definition.sources]
    text = joined(definition.text, f"See {listed(citations)}." if citations else "")
    return Method(name, text, definition.equations)


def _summary(runs: Sequence[Run]) -> Iterator[Block]:
    yield Section("Summary", "sec:recnb:summary")
    count = f"{len(runs)} run{'' if len(runs) == 1 else 's'}"
    opening = f"This appendix reports {count} of recnb, a study of recommender systems. A run is "
    yield Paragraph(opening + "one Jupyter notebook on one data set.")
    tallies = [(run.title, sentences.of_claims(run.claims)) for run in runs]
    yield from (Paragraph(f"{title}. {tally}") for title, tally in tallies if tally)
    rows = []
    for run in runs:
        counts = run.record["data"]["counts"]
        sizes = {name.capitalize(): counts[name] for name in ("ratings", "users", "items")}
        rows.append({"Run": run.title, **sizes, "Protocol": run.protocol})
    table = tables.of_frame(pd.DataFrame(rows), {})
    yield Exhibit("table", "The runs, and their data.", ["tab:recnb:runs"], table=table)
    for is_papers, label, caption in [
        (True, "tab:recnb:verdicts", "The verdict on each of the paper's claims"),
        (False, "tab:recnb:own", "The verdict on each of our own claims"),
    ]:
        by_notebook: dict[str, list[Run]] = {}
        for run in runs:
            if (run.claims.paper == is_papers).any():
                by_notebook.setdefault(run.key.partition(":")[0], []).append(run)
        if by_notebook and not is_papers:
            yield Heading(OWN_CLAIMS)
        for notebook, own in by_notebook.items():
            text = f"{caption} in {own[0].name}, for each run."
            if any((run.claims.readings > 1).any() for run in own):
                text = joined(text, tables.COUNTS_NOTE)
            table = _verdicts_by_run(own, is_papers)
            yield Exhibit("table", text, [f"{label}:{notebook}"], table=table)


def _verdicts_by_run(runs: Sequence[Run], is_papers: bool) -> Table:
    """Claims are matched by their words, as two versions of a notebook may number them apart."""
    verdicts = []
    for run in runs:
        claims = run.claims[run.claims.paper == is_papers]
        verdicts.append({c.claim: tables.verdict_with_count(c) for c in claims.itertuples()})
    texts = dict.fromkeys(claim for each in verdicts for claim in each)
    rows = [[claim, *(each.get(claim, MISSING) for each in verdicts)] for claim in texts]
    return tables.of_text(["Claim", *(run.data_name for run in runs)], rows)


def _introduction(run: Run) -> str:
    record, data = run.record, run.record["data"]
    kind = "the synthetic data set" if data["synthetic"] else "the data set"
    said = [
        f"The notebook {record['notebook']} ran on {kind} {data['name']} with seed "
        f"{record['parameters']['seed']}.",
        "It has {ratings:,} ratings, {users:,} users and {items:,} items.".format(**data["counts"]),
    ]
    if filters := sentences.described_filters(record["filters"]):
        said.append(f"These counts are after the filters ({filters}).")
    said.append(f"The protocol is {run.protocol}.")
    if run.abstract.get("is_other_protocol"):
        said.append(sentences.OTHER_PROTOCOL)
    if record["format"] == 1:
        said.append("It was saved by recnb 0.1.")
    if record.get("extra_methods"):
        said.append(f"We added {listed(record['extra_methods'])} to the methods.")
    if record["parameters"]["quick"]:
        said.append("This is a quick run, with fewer splits and settings.")
    if record["tunes_once"]:
        said.append("For cost, settings were tuned once, inside the first split.")
    for why in dict.fromkeys(record["not_run"].values()):
        names = [name for name, reason in record["not_run"].items() if reason == why]
        which = "experiment {} was" if len(names) == 1 else "experiments {} were"
        reason = why if len(names) == 1 else why.replace("its cells", "their cells")
        said.append(f"The {which.format(listed(names))} not run in full: {reason}.")
    return joined(*said)


def _short_verdicts(run: Run) -> Iterator[Block]:
    for name, caption, claims in tables.claims_apart(run.claims):
        if not claims.verdict.isin(UNJUDGED).all():  # the summary says that much
            table = tables.of_verdicts(claims, in_full=False)
            caption = joined(caption, table.notes)
            yield Exhibit("table", caption, [f"tab:{run.key}:{name}"], run, table=table)


def _exhibits(
    run: Run, wanted: set[Any], shown: dict[tuple[Any, ...], Exhibit], with_headings: bool
) -> Iterator[Block]:
    """Verdicts first, then the rest under their experiments' titles, and own claims last."""
    order = {"verdicts": -1, "own_verdicts": 1}
    heading: str | None = None
    for each in sorted(run.exhibits, key=lambda each: order.get(each["name"], 0)):
        name, kind = each["name"], each["kind"]
        if name not in wanted:
            continue
        topic = _topic(run, each, heading)
        if with_headings and topic != heading:
            yield Heading(str(topic))
        heading = topic
        label = f"{kind[:3]}:{run.key}:{name}"
        exhibit = Exhibit(kind, each["caption"], [label], run, name)
        sentence = each.get("sentence") or each.get("usual_sentence")
        content = exhibit.read(".pdf" if kind == "figure" else ".csv")
        first = shown.setdefault((name, exhibit.caption, content), exhibit)
        if first is exhibit:
            yield exhibit
        else:
            first.labels.append(label)
            yield Repeat(first)
        if sentence:
            yield Paragraph(sentence)


def _topic(run: Run, exhibit: dict[str, Any], heading: str | None) -> str | None:
    """The heading that an exhibit stands under, if the one before it stands under `heading`."""
    name, experiment = exhibit["name"], exhibit["experiment"]
    if name == "own_verdicts" or (name == "verdicts" and run.is_own):
        return OWN_CLAIMS
    if experiment:
        return run.record["experiments"].get(experiment, experiment)
    if name in ("choices_made", "tuned"):
        return CLOSING
    return "Data and results" if heading == OWN_CLAIMS else heading


def _record(run: Run) -> Exhibit:
    data, versions = run.record["data"], dict(run.record["versions"])
    parameters = run.record["parameters"] | {"dataset": data["name"]}  # not the path to a folder
    facts = {
        "Data": " ".join(data["notes"]) or data["name"],
        **{f"SHA-256 of {file}": digest for file, digest in data["checksums"].items()},
        "Parameters": "; ".join(f"{n} = {plain(v) or 'none'}" for n, v in parameters.items()),
        "Platform": versions.pop("platform"),
        "Versions": ", ".join(f"{name} {version}" for name, version in versions.items()),
    }
    caption = "Data, parameters, seed and versions."
    if data["synthetic"]:
        caption += " The data is synthetic."
    table = tables.of_text(["Record", "Value"], list(facts.items()))
    return Exhibit("table", caption, [f"tab:{run.key}:run.json"], run, table=table)
