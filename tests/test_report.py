"""Tables and generated sentences."""

import html
import json
import re

import mistune
import nbformat
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextToPath
from nbconvert import HTMLExporter
from nbformat import v4
from reporting import cells, measured, results_of, saved, start

from recnb.errors import CannotRun, InputError
from recnb.metrics import named
from recnb.report import fill, page, screen, sentences
from recnb.report.table import Table
from recnb.report.tables import of_tuned
from recnb.report.text import without_markup
from recnb.study import NotTestable, Readings, verdict
from recnb.study.significance import Estimate

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def report(tmp_path):
    return start(tmp_path)


@pytest.fixture(autouse=True)
def shown(monkeypatch):
    bundles = []
    monkeypatch.setattr(screen, "show", lambda bundle, **_: bundles.append(bundle))
    return bundles


def text_of(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


def paired(against, difference, outcome, setting="{}", metric="auc", p=0.0):
    """Tests of the method A, as `study.test` gives them."""
    columns = {"method": "A", "setting": setting, "against": against, "against_setting": setting}
    columns |= {"metric": metric, "difference": difference, "low": -0.01, "high": 0.01}
    return pd.DataFrame(columns | {"p": p, "outcome": outcome})


def exhibits(report):
    return {each["name"]: each for each in json.loads(saved(report, "run.json"))["exhibits"]}


def test_means_have_their_spread_and_their_metrics_decimals(report, shown):
    found = [measured("B", "it needs 156 GB", metric) for metric in ("auc", "macro_doa")]
    found += [measured("A", [0.8, 0.9]), measured("A", [80, 90], "macro_doa")]
    published = {"DOA": {"A": 89.99, "C": 84.1}}
    report.means(results_of(report, found), "means", "Means.", published=published)
    assert cells(saved(report, "means.csv")) == [
        ["Method", "AUC", "Macro-DOA (%)", "DOA (published)"],
        ["A", "0.8500 ± 0.0707", "85.00 ± 7.07", "89.99"],
        ["B", "not run: it needs 156 GB", "", ""],
        ["C", "–", "–", "84.10"],
    ]
    assert "synthetic" in shown[0]["text/html"] and b"synthetic" in saved(report, "means.tex")


def test_a_setting_becomes_columns_and_a_gap_is_explained(report, shown):
    found = [measured("A", [0.6], k=1), measured("A", "too large", k=2), measured("Flat", [0.5])]
    report.means(results_of(report, found), "means", "Means.", across="k")
    assert cells(saved(report, "means.csv")) == [
        ["Method", "k = 1", "k = 2"],
        ["A", "0.6000", "not run"],
        ["Flat", "0.5000", "0.5000"],
    ]
    assert "Not run for A: too large." in shown[0]["text/plain"]


def test_the_first_split_is_shown_when_tuning_was_done_once(report):
    results = results_of(report, [measured("A", [0.8, 0.9])], tuned_once=True)
    report.means(results, "means", "Means.")
    assert cells(saved(report, "means.csv"))[1] == ["A", "0.8500 ± 0.0707 (0.8000)"]


@pytest.mark.parametrize(("metric", "order", "bold"), [("auc", "ABC", 2), ("mae", "CAB", 1)])
def test_the_best_comes_first_and_noise_moves_nothing(report, shown, metric, order, bold):
    for noise in (1e-9, -1e-9):
        means = {"A": 0.81, "C": 0.64, "B": 0.81 + noise}
        found = [measured(method, [mean], metric) for method, mean in means.items()]
        report.means(results_of(report, found), "means", "Means.")
    assert shown[0] == shown[1]
    rows = cells(saved(report, "means.csv"))[1:]
    assert "".join(row[0] for row in rows) == order
    assert re.findall(r'bold">(.*?)<', shown[0]["text/html"]) == [row[1] for row in rows[:bold]]


def test_tests_show_bands_and_no_negative_zero(report):
    tests = paired(list("BCDE"), -1e-9, ["better"] * 2 + ["tie"] * 2, p=[9e-4, 1e-3, 0.049, 0.05])
    report.tests(tests, "tests", "Tests.")
    header, *rows = cells(saved(report, "tests.csv"))
    assert header[0] == "A against" and rows[0][:3] == ["B", "+0.0000", "[-0.0100, +0.0100]"]
    outcomes = ["better (p < 0.001)", "better (p < 0.01)", "tie (too small)", "tie (n.s.)"]
    assert [row[3] for row in rows] == outcomes


def test_any_frame_shows_every_row_and_only_formulas_are_guarded(report, shown):
    frame = pd.DataFrame({"label": ["=1+1", "-x", "@a"] * 15, "gain": -1 / 3, "step": 0.015625})
    report.table(frame.assign(macro_doa=1 / 3), "frame", "Frame.")
    header, *rows = cells(saved(report, "frame.csv"))
    assert header == ["Label", "Gain", "Step", "Macro-DOA (%)"]
    assert rows[:3] == [[text, "-0.3333", "0.015625", "0.33"] for text in ["'=1+1", "'-x", "'@a"]]
    assert shown[0]["text/html"].count("<tr") == 46
    assert b"longtable" in saved(report, "frame.tex")


def test_a_tuned_value_at_the_edge_of_its_grid_is_marked():
    chosen = pd.DataFrame({"value": [2, None, 2], "at_edge": [True, False, True]}, dtype=object)
    chosen = chosen.assign(method="A", parameter="steps", grid=[[2, 3, None]] * 3)
    assert of_tuned(chosen).rows == [["A", "steps", "2, 3, none", "2* (2), none (1)", "2 of 3"]]


def test_a_hidden_exhibit_is_saved_and_an_answer_goes_to_the_shown_one(report, shown):
    results = results_of(report, [measured("A", [0.8]), measured("B", [0.6])])
    report.means(results, "seen", "Seen.")
    report.means(results, "hidden", "Hidden.", show=False)
    report.answer("**{}** leads by {:.1f}.", "<A>", 0.2)
    assert len(shown) == 2 and saved(report, "hidden.csv") == saved(report, "seen.csv")
    found = exhibits(report)
    assert found["seen"]["sentence"] == "<A> leads by 0.2." and not found["hidden"]["sentence"]
    usual = "By AUC, the best mean is 0.8000 (A) and the worst 0.6000 (B)."
    assert found["hidden"]["usual_sentence"] == usual


def test_tests_in_words_give_each_rival_its_own_outcome(report):
    tests = paired(["B", "C, tuned", "D"], [0.1, -0.2, 0.0], ["better", "worse", "tie"])
    assert without_markup(report.comparison(tests)) == (
        "By AUC, A is better than B (+0.1000); it ties with D (+0.0000); "
        "it is worse than “C, tuned” (-0.2000)."
    )
    tests = paired(list("BBCC"), 0.1, ["better"] * 3 + ["worse"], ['{"k": 1}', '{"k": 2}'] * 2)
    assert without_markup(report.comparison(tests)) == (
        "By AUC, A is better than B throughout; "
        "it is better than C for k = 1, and is worse than it for k = 2."
    )


@pytest.mark.parametrize(("metric", "hardest"), [("auc", "C: -0.1000"), ("mae", "B: +0.2000")])
def test_a_finding_tells_of_the_hardest_test(report, shown, metric, hardest):
    @report.study.experiment("cold")
    def _():
        means = {"A": 0.5, "B": 0.3, "C": 0.6}
        results = results_of(report, [measured(m, [v], metric) for m, v in means.items()])
        report.study._running.results = results
        report.study.test(results, [("A", "B"), ("A", "C")])

    report.finding("{against}: {change}", "cold", "A", metric=metric)
    assert [each["text/markdown"] for each in shown] == [f"{hardest} (a significant loss)"]


def test_a_readers_claim_never_appears_as_the_papers(report, shown):
    report.claim(1, "A *wins*.", "Always.", paper=True)(lambda: (verdict([True]), "By 3."))
    report.claim(2, "Mine wins.", "Always.")(lambda: (verdict([True]), "By 4."))
    papers, own = (without_markup(each["text/markdown"]) for each in shown)
    assert papers == "The paper's claim 1. A *wins*. It is reproduced. By 3."
    assert own == "Our own claim 2. Mine wins. It is supported. By 4."
    assert report.tally() == "Of the paper's 1 claim, 1 is reproduced."
    alike = pd.DataFrame({"verdict": ["partly"] * 3, "paper": True})
    assert sentences.of_claims(alike) == "All 3 of the paper's claims are partly reproduced."
    report.verdicts()
    assert [row[1] for row in cells(saved(report, "verdicts.csv"))[1:]] == ["A *wins*."]
    assert cells(saved(report, "own_verdicts.csv"))[1][1:3] == ["Mine wins.", "supported"]


def test_a_verdict_in_words_names_the_choice_that_decides(report):
    readings = Readings({"Ties": {"half": 1, "wrong": 2}, "Metric": {"warm": True, "plain": False}})
    claim = report.claim(1, "It helps.", "If so.", paper=True, readings=readings)
    claim(lambda reading: (verdict([reading["Metric"]]), "See."))
    assert without_markup(report.verdict(1)) == "depends on the reading: it holds in 2 of 4"
    assert report.why(1) == "It holds where “Metric” is “warm”, and only there."
    assert report.why(1, {"Metric": "AUC is {}"}) == "It holds where AUC is warm, and only there."
    with pytest.raises(CannotRun, match="claim 7 was not run"):  # its cell may have been skipped
        report.verdict(7)
    for name in report.study.experiments:
        report.study.experiment(name)(lambda: None)
    with pytest.raises(InputError, match="no claim 7"):
        report.verdict(7)


@pytest.mark.parametrize(
    ("holds", "expected"),
    [
        (lambda a, b, c: a and not b, "It holds where A is on and B is off, and only there."),
        (lambda a, b, c: a or b, "It falls short where A is off and B is off, and only there."),
        (
            lambda a, b, c: a and (b or c),
            "It holds in 3 of the 4 readings where A is on, and in none of the 4 readings where A "
            "is off.",
        ),
    ],
)
def test_why_gives_an_exact_rule_only_where_there_is_one(report, holds, expected):
    readings = Readings({name: {"on": True, "off": False} for name in "ABC"})
    claim = report.claim(1, "It helps.", "If so.", paper=True, readings=readings)
    claim(lambda reading: (verdict([holds(*(reading[name] for name in "ABC"))]), "See."))
    assert report.why(1, {name: name + " is {}" for name in "ABC"}) == expected


def test_why_gives_the_effect_of_a_unanimous_verdict_and_the_reason_for_none(report):
    readings = Readings({"Size": {"small": -0.02, "large": 0.3}})

    def judge(reading):
        return "reproduced", "See.", Estimate(named("auc"), np.full(9, reading["Size"]), 9)

    def refuse():
        raise NotTestable("this data has no tags")

    report.claim(1, "It helps.", "If so.", paper=True, readings=readings)(judge)
    report.claim(2, "Tags help.", "If so.", paper=True)(refuse)
    assert "its lead runs from -0.0200 to +0.3000" in report.why(1, effect="its lead", metric="auc")
    assert report.why(2) == "The reason is that this data has no tags."


def test_the_abstract_states_the_filters_and_a_protocol_that_is_not_the_papers(tmp_path, shown):
    def unmeasured():
        raise CannotRun("it was not run")

    for parameters in ({}, {"split": "last", "min_rating": 4}):
        report = start(tmp_path, **parameters)
        report.claim(1, "It helps.", "If so.", paper=True)(lambda: ("reproduced", "See."))
        report.abstract("It *adds* friends.", unmeasured, report.tally, figure="never_drawn")
        text = saved(report, "abstract.md").decode()
        assert text.startswith("It *adds* friends.\nOf the paper's 1 claim") and ".png" not in text
        assert shown[-3] == {"text/markdown": text.strip()}
        assert f"synthetic data set sample: {len(report.study.data):,} ratings" in text
        assert ("not the paper's protocol" in text) == bool(parameters)
        assert ("(ratings of at least 4) it had 8,000 ratings" in text) == bool(parameters)
    report.data()
    assert cells(saved(report, "data.csv"))[1] == [
        "Ratings",
        "8,000",
        f"{len(report.study.data):,}",
    ]


def test_a_run_without_results_still_saves_its_tables(report, shown, tmp_path):
    report.claim(1, "A wins.", rule="If it does.")(lambda: report.study.tests_of("cold", "A"))
    report.readings(1, "claim", "Never drawn.")
    report.data()
    report.tuned()
    report.verdicts()
    report.save()
    assert list(exhibits(report)) == ["data", "tuned", "verdicts"]
    assert "not run" in cells(saved(report, "verdicts.csv"))[1]
    assert "soccf/sample" in shown[-1]["text/markdown"] and str(tmp_path) not in str(shown)


def test_wrong_names_and_results_of_other_parameters_are_refused(report, tmp_path):
    results = results_of(report, [measured("A", [0.5], factors=1)])
    with pytest.raises(InputError, match="Did you mean 'factors'"):
        report.lines(results, "lines", "factor", "auc", "Lines.")
    with pytest.raises(InputError, match="no metric 'rmse'"):
        report.dots(results, "dots", "rmse", "Dots.")
    with pytest.raises(CannotRun, match="no trust file"):
        report.dots(results_of(report, [measured("A", "no trust file")]), "dots", "auc", "Dots.")
    with pytest.raises(InputError, match="other parameters"):
        start(tmp_path, seed=1).means(results, "means", "Means.")


labels = st.text("ab1 \\`*_[]()<>&|~#$%=+-{}\"'!协λ", min_size=1).map(lambda s: " ".join(s.split()))


@given(labels)
def test_text_stays_text_in_html_and_markdown(label):
    table = Table(["Label"], [[label]], [False]).html()
    assert text_of(table).split("\n")[2] == label
    prose = mistune.html(fill("See {} here.", fill("{}", label)))
    assert text_of(prose).strip() == f"See {label} here."
    assert "$" not in (table + prose).replace("<span>$</span>", "")


def test_prose_formats_numbers_without_a_negative_zero():
    assert fill("{:.2f} {:+.1%} {n:,}", -1e-9, -1e-9, n=1682) == "0.00 +0.0% 1,682"


def test_a_wide_table_is_shown_in_parts_that_fit_a_narrow_window():
    """JupyterLab, 1280 pixels wide, leaves 850 for 13-pixel type with half an em of padding."""
    row = ["HierarchicalRankPlus", *["0.8888 ± 0.0888 (0.8888)"] * 9]
    parts = Table(["Method", *"abcdefghi"], [row], [False] + [True] * 9).html().split("</table>")
    font = FontProperties(family="DejaVu Sans", size=13, weight="bold")
    for part in parts[:-1]:
        texts = re.findall(r">([^<]+)</td>", part.split("\n<tr>")[1])
        widths = [TextToPath().get_text_width_height_descent(t, font, False)[0] for t in texts]
        assert texts[0] == row[0] and np.sum(widths) + 13 * len(texts) < 850
    assert sum(part.count("0.0888") for part in parts) == 9


def test_an_exported_page_keeps_its_headers_and_needs_no_network(report, shown, tmp_path):
    report.table(pd.DataFrame({"Heading one": ["x"], "Heading two": [1]}), "table", "A table.")
    cell = v4.new_code_cell("pass", outputs=[v4.new_output("display_data", shown[0])])
    notebook = v4.new_notebook(cells=[v4.new_markdown_cell(r"So $\alpha^2$."), cell])
    sanitised = HTMLExporter(sanitize_html=True, template_name="basic").from_notebook_node(notebook)
    assert re.search(r"<td[^>]*><strong>Heading two</strong></td>", sanitised[0])
    assert "&lt;" not in sanitised[0].partition("A table.")[2]

    nbformat.write(notebook, tmp_path / "mine.ipynb")
    sent = page.write(tmp_path / "mine.ipynb").read_text("utf-8")
    assert "<msup>" in sent and "Heading two" in sent and not re.search(r'src="http', sent)
    (tmp_path / "mine.html").write_text("my own")
    with pytest.raises(InputError, match="was not written by recnb"):
        page.write(tmp_path / "mine.ipynb")
