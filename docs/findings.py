"""Rewrite the README's findings, and docs/findings.md, from figures/."""

import re
from pathlib import Path

import pandas as pd

from recnb.metrics import named
from recnb.report import sentences, tables
from recnb.report.text import listed
from recnb.run_folder import read_record
from recnb.study.rules import hardest
from recnb.study.saved import find_runs, read_claims, read_table

ROOT = Path(__file__).parents[1]
PAPERS = {"hierarchical_rank": "Hierarchical ranking", "icpmf": "ICPMF", "soccf": "SOCCF"}
OURS = {"hierarchical_rank": "HierarchicalRankPlus", "icpmf": "ICPMFPlus", "soccf": "SOCCFPlus"}
KEPT_BACK = "ciao-dvd"
# The README's sentences. Each has a run, and words with a place for each of these claims' verdicts.
HEADLINES = {
    "hierarchical_rank": [
        (
            "ml-100k",
            "On MovieLens 100K, that the walk beats all its rivals, as we built and tuned them, "
            "{}; that it reaches its published score {}.",
            ["3", "1"],
        ),
        ("ml-100k", "That it beats ranking by popularity {}. {why}", ["A"]),
    ],
    "icpmf": [
        ("douban-books", "On books, that neighbours by text lower the error {}. {why}", ["1"]),
        ("ml-content", "On films, the same claim {}.", ["1"]),
    ],
    "soccf": [
        ("epinions", "On Epinions, that trust helps at the paper's weight {}. {why}", ["1"]),
        ("lastfm", "On Last.fm, which the paper did not use, the same claim {}.", ["1"]),
    ],
}
WHY = 3  # the line of a run's abstract.md that says what lies behind its central verdict


def markdown_table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def is_by_time(run):
    return read_record(run)["parameters"]["split"] == "time"


def is_whole(run):
    return read_record(run)["parameters"]["experiments"] == ["all"]


def is_kept_back(run):
    return read_record(run)["parameters"]["dataset"] == KEPT_BACK


def label(run):
    parameters = read_record(run)["parameters"]
    notes = [f"`{parameters['dataset']}`"]
    if parameters["core"]:
        notes.append(f"{parameters['core']}-core")
    if is_by_time(run):
        notes.append("by time")
    return ", ".join(notes)


def claims_of(run):
    claims = read_claims(run).set_index("id", drop=False)
    return claims.assign(
        decided_by=[each.split("; ") if each else [] for each in claims.decided_by]
    )


def overall(run, name):
    """The rows of a result file for our model's main comparison."""
    return read_table(run / f"{name}.csv").query("experiment == 'beyond' and setting == '{}'")


def means_of(run):
    """Each method's mean in that comparison, with a column for each metric."""
    results = overall(run, "results").dropna(subset="value")
    results = results[results.method.isin(read_table(run / "beyond.csv")["Method"])]  # no ablation
    return results.pivot_table("value", "method", "metric", sort=False)


def against_the_best(runs):
    """Our model's test against its closest rival, in each run and by each metric."""
    found = []
    for run in runs:
        tests, means = overall(run, "comparisons"), means_of(run)
        tests = tests[(tests.method == OURS[run.parent.name]) & tests.against.isin(means.index)]
        for test in hardest(tests.drop_duplicates(["against", "metric"])).itertuples():
            pair = means[test.metric][[test.method, test.against]]
            found.append((run, test.method, test.against, test.metric, *pair, test.outcome))
    columns = ["run", "method", "against", "metric", "ours", "theirs", "outcome"]
    return pd.DataFrame(found, columns=columns)


def score(tests):
    """As in "better in 3, tied in 1 and worse in none"."""
    counts = tests.outcome.value_counts()
    words = {"better": "better", "tie": "tied", "worse": "worse"}
    return listed([f"{word} in {counts.get(key, 'none')}" for key, word in words.items()])


def headline(run, words, ids):
    verdicts = [sentences.of_verdict(claims_of(run).loc[each], with_choices=False) for each in ids]
    return words.format(*verdicts, why=(run / "abstract.md").read_text("utf-8").splitlines()[WHY])


def headlines(figures):
    """The README's findings."""
    lines = []
    for notebook, wanted in HEADLINES.items():
        said = [headline(figures / notebook / run, words, ids) for run, words, ids in wanted]
        lines.append(f"- **{PAPERS[notebook]}.** {' '.join(said)}")
    tests = against_the_best(find_runs(figures))
    is_plain = tests.metric.isin(["auc", "macro_doa"])
    plain, tests = tests[is_plain], tests[~is_plain]
    is_new, is_later = tests.run.map(is_kept_back), tests.run.map(is_by_time)
    is_usual = ~plain.run.map(is_kept_back) & ~plain.run.map(is_by_time)
    lines.append(
        "- **Our three models** meet the closest rival on each data set and metric. On the data "
        f"that they were designed on, they are {score(tests[~is_new & ~is_later])} of those tests; "
        "by plain AUC and DOA, which also pay for where a method puts items that it knows "
        f"nothing of, {score(plain[is_usual])}. On `{KEPT_BACK}`, which was kept back until they "
        f"were frozen, they are {score(tests[is_new])}; and when the test set is the latest "
        f"ratings, {score(tests[is_later])}."
    )
    return "\n".join(lines)


def verdict_table(runs):
    columns = [claims_of(run) for run in runs]
    rows = []
    for claim in columns[0].itertuples():
        text = claim.claim if claim.paper else f"*Our question:* {claim.claim}"
        found = [tables.verdict_with_count(each.loc[claim.id]) for each in columns]
        rows.append([claim.id, text, *found, ", ".join(claim.decided_by)])
    rows.sort(key=lambda row: (not row[0].isdecimal(), len(row[0]), row[0]))
    return markdown_table(["No.", "Claim", *map(label, runs), "Decided by"], rows)


def model_table(runs):
    rows = []
    for test in against_the_best(runs).itertuples():
        metric = named(test.metric)
        ours, theirs = (f"{each:.{metric.decimals}f}" for each in (test.ours, test.theirs))
        names = f"`{test.method}`", label(test.run), metric.label
        rows.append([*names, ours, f"{theirs} ({test.against})", test.outcome])
    return markdown_table(["Our model", "Data", "Metric", "Ours", "Closest rival", "Test"], rows)


def order_table(runs):
    """For each split by time, how its order of the methods compares with the paper's split's."""
    rows = []
    for run in filter(is_by_time, runs):
        by_time = means_of(run)
        usual = means_of(run.parent / read_record(run)["parameters"]["dataset"])
        for name in by_time:
            metric = named(name)
            both = pd.concat([usual[name], by_time[name]], axis=1).dropna()
            places = both.rank(ascending=not metric.higher_is_better)
            best = [
                ", ".join(f"“{m}”" for m in each.nsmallest(3).index) for _, each in places.items()
            ]
            tau = places.corr("kendall").iloc[0, 1]
            rows.append([label(run), metric.label, f"{tau:.2f}", *best])
    header = ["Data", "Metric", "Kendall's tau", "First three, at random", "First three, by time"]
    return markdown_table(header, rows)


def page(figures):
    """docs/findings.md."""
    runs = find_runs(figures)
    parts = [
        "# Findings",
        "This page is generated from `figures/`. In brackets: in how many readings a claim holds. "
        "*Decided by* names the open choices that change the verdict on the first data set. Each "
        "run's `verdicts.csv` has the rule and the evidence.",
    ]
    for notebook, title in PAPERS.items():
        own = [run for run in runs if run.parent.name == notebook and is_whole(run)]
        parts += [f"## {title}", verdict_table(sorted(own, key=is_kept_back))]
    parts += [
        "## Our models",
        "Each rival is tuned for the metric of its row, but for Bayesian MF, which samples its "
        "penalties. A run's `tuned.csv` marks the values at the edge of their grid. The test is "
        "paired on users. Plain AUC and DOA "
        "also pay a method for where it puts the items that have no training rating.",
        model_table(runs),
        "## A split by time",
        "Does the order of the methods hold when the latest ratings are the test set? Tau "
        "compares the two orders.",
        order_table(runs),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    readme = ROOT / "README.md"
    between = r"(?s)(?<=<!-- findings -->\n).*(?=<!-- end of findings -->)"
    text = f"\n{headlines(ROOT / 'figures')}\n\n"
    readme.write_bytes(re.sub(between, lambda _: text, readme.read_text("utf-8")).encode())
    (ROOT / "docs" / "findings.md").write_bytes(page(ROOT / "figures").encode())
