"""What the figures draw, and the files that they become."""

import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import rc_context
from reporting import AWKWARD, effect, measured, results_of, saved, start

from recnb.errors import InputError
from recnb.report import canvas, palette, screen
from recnb.study import Readings, verdict
from recnb.study.code import code_digest

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def report(tmp_path):
    return start(tmp_path)


@pytest.fixture(autouse=True)
def shown(monkeypatch, tmp_path):
    bundles = []
    monkeypatch.setattr(screen, "show", lambda bundle, **_: bundles.append(bundle))
    monkeypatch.setenv("RECNB_CACHE", str(tmp_path / "cache"))
    return bundles


@pytest.fixture
def drawn(monkeypatch):
    """The figures that were drawn, to inspect. Their files are left empty, to save time."""
    figures = []

    def record(figure, file, format, **_):
        if format == "png":
            figures.append(figure)

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", record)
    return figures


def texts(labels):
    return [label.get_text() for label in labels]


def test_lines_draw_the_measurements_with_zero_on_a_log_axis(report, drawn):
    points = {0: [0.5, 0.7], 0.01: [0.7, 0.7], 0.1: [0.8, 0.9], 10: [0.6, 0.6]}
    found = [measured("SOCCF", values, beta=beta) for beta, values in points.items()]
    found += [measured(label, [0.55, 0.65]) for label in AWKWARD]
    report.lines(results_of(report, found), "lines", "beta", "auc", "Lines.", log=True, mark=0.1)
    [figure] = drawn
    [axes], [legend] = figure.axes, figure.legends
    mark, curve, *flats = axes.lines
    assert list(mark.get_xdata()) == [0.1, 0.1] and texts(axes.texts) == ["the paper's"]
    assert curve.get_xydata() == pytest.approx(np.array([list(points), [0.6, 0.7, 0.85, 0.6]]).T)
    bar = axes.collections[0].get_segments()[0][:, 1]
    assert bar == pytest.approx([0.6 - 0.02**0.5, 0.6 + 0.02**0.5])
    assert axes.get_xscale() == "symlog"
    assert texts(axes.get_xticklabels()) == ["0", "0.01", "0.1", "10"]
    assert flats[-1].get_ydata() == pytest.approx([0.6] * 3)
    assert texts(legend.texts) == ["SOCCF", *AWKWARD]
    assert legend.get_window_extent().y1 <= axes.get_tightbbox().y0
    assert figure.get_suptitle() == "synthetic data"
    plotted = pd.read_csv(io.BytesIO(saved(report, "lines.csv")))
    assert plotted["mean"].tolist() == pytest.approx([0.6, 0.7, 0.85, 0.6] + [0.6] * 5)
    assert "'=1+1" in set(plotted["method"])


def test_no_line_hides_another_and_an_outlier_does_not_set_the_axis(report, drawn, shown):
    found = [measured(m, [0.8 + k / 100], k=k) for m in "AB" for k in (1, 2, 3, 4)]
    report.lines(results_of(report, [*found, measured("Far", [0.5])]), "lines", "k", "auc", "L.")
    [axes] = drawn[0].axes
    under, over = axes.lines[:2]
    assert under.get_linestyle() == "-" and over.get_linestyle() != "-"
    apart = over.get_transform().transform((1, 0.8)) - under.get_transform().transform((1, 0.8))
    assert 5 < apart[0] < 20 and apart[1] == 0
    assert axes.get_ylim()[0] > 0.79 and texts(axes.texts) == ["↓ Far: 0.5000"]
    assert "written at the edge" in shown[-1]["text/plain"]


def test_dots_are_sorted_and_a_far_better_method_stays_on_the_axis(report, drawn):
    means = {"A": 0.80, "Worst": 0.2, "B": 0.82, "C": 0.81, "Best": 0.95, "D": 0.805}
    found = [measured(m, [v], group=group) for m, v in means.items() for group in ("cold", "warm")]
    report.dots(results_of(report, found), "dots", "auc", "Dots.", across="group")
    cold, warm = drawn[0].axes
    rows = texts(cold.get_yticklabels())
    assert rows == ["Best", "B", "C", "D", "A", "Worst"] and warm.get_title() == "warm"
    dots = {rows[int(line.get_ydata()[1])]: line.get_xdata()[1] for line in cold.lines}
    assert dots == pytest.approx({m: v for m, v in means.items() if m != "Worst"})
    assert texts(cold.texts) == ["← 0.2000"]


def test_differences_draw_each_interval_and_a_tie_is_hollow(report, drawn):
    tests = pd.DataFrame(
        {"method": "A", "setting": "{}", "against": ["B", "C"], "against_setting": "{}"}
        | {"metric": "auc", "difference": [0.0, 0.03], "low": [-0.01, 0.02], "high": [0.01, 0.05]}
        | {"p": [1.0, 0.0], "outcome": ["tie", "better"]}
    )
    report.differences(tests, "rows", "Rows.")
    [axes] = drawn[0].axes
    assert texts(axes.get_yticklabels()) == ["C", "B"]
    _, b_bar, b_dot, c_bar, c_dot = axes.lines
    assert c_bar.get_xydata().tolist() == [[0.02, 0], [0.05, 0]]
    assert b_bar.get_xydata().tolist() == [[-0.01, 1], [0.01, 1]]
    assert b_dot.get_markerfacecolor() == "white" != c_dot.get_markerfacecolor()

    by_k = tests.assign(against="B", setting=['{"k": 5}', '{"k": 1}'])
    report.differences(by_k, "line", "A line.", x="k")
    assert drawn[1].axes[0].lines[1].get_xydata().tolist() == [[1, 0.03], [5, 0.0]]


def test_each_readings_effect_stands_above_its_own_options(report, drawn):
    table = {"Ties": {"half": 0.0, "wrong": 0.01}, "Metric": {"warm": 0.1, "plain": -0.1}}

    @report.claim(1, "It helps.", "If so.", paper=True, readings=Readings(table))
    def _(reading):
        gain = reading["Ties"] + reading["Metric"]
        return verdict([gain > 0]), "See.", effect(gain)

    report.readings(1, "claim", "Readings.")
    top, bottom = drawn[0].axes
    assert top.get_title("left") == "The claim holds in 2 of 4 readings"
    assert {"Metric: decides", "Ties", "2/2", "0/2", "1/2"} <= set(texts(bottom.texts))
    options = dict(zip(bottom.get_yticks(), texts(bottom.get_yticklabels()), strict=True))
    sizes, rebuilt = table["Ties"] | table["Metric"], np.zeros(4)
    for line in bottom.lines:
        for column, row in line.get_xydata() if line.get_linestyle() == "None" else []:
            rebuilt[int(column)] += sizes[options[row]]
    effects = dict(point for line in top.lines[1:] for point in line.get_xydata().tolist())
    assert [effects[column] for column in range(4)] == pytest.approx(rebuilt)
    assert list(rebuilt) == sorted(rebuilt)

    report.claim(2, "No size.", "If so.")(lambda: ("reproduced", "See."))
    with pytest.raises(InputError, match="no effect to draw"):
        report.readings(2, "none", "None.")


def test_a_figure_is_drawn_again_only_if_it_would_differ(report, drawn, monkeypatch):
    def draw(last=0.5, **options):
        found = [measured(f"M{number}", [0.6]) for number in range(3)] + [measured("Z", [last])]
        report.dots(results_of(report, found), "dots", "auc", "Dots.", **options)
        return len(drawn)

    assert [draw(), draw(), draw(0.50001), draw(sort=False)] == [1, 1, 2, 3]
    report.styles["Z"] = (palette.RED, "o")
    assert draw() == 4
    monkeypatch.setitem(canvas.SETTINGS, "font.size", 10)
    code_digest.cache_clear()
    assert draw() == 5
    code_digest.cache_clear()


def test_a_figure_is_the_same_file_whatever_the_readers_settings(report):
    files = []
    for settings in ({}, {"font.size": 20, "text.usetex": True}):
        with rc_context(settings), report.figure("own", "Own.", pd.DataFrame({"x": [1]})) as axes:
            axes.loglog([1, 1000], [1, 5], label="$x$")
        files.append([saved(report, f"own.{suffix}") for suffix in ("pdf", "png")])
    assert files[0] == files[1]
    assert "100" in texts(axes.get_xticklabels())
    assert b"/FontFile2" in files[0][0] and b"Date" not in files[0][0]


def test_a_character_without_a_font_gets_a_stated_substitute(report, shown, drawn, monkeypatch):
    monkeypatch.setattr(canvas, "FALLBACKS", ())
    report.dots(results_of(report, [measured("协同 λέξη", [0.5])]), "dots", "auc", "Dots.")
    assert texts(drawn[0].axes[0].get_yticklabels()) == ["XieTong λέξη"]
    assert "transliterated" in shown[-1]["text/plain"]


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler's pdftotext")
def test_chinese_has_real_glyphs_also_from_the_cache(report, shown):
    if not canvas.installed_fallbacks():
        pytest.skip("needs a Chinese font, such as Noto Sans CJK")
    for _ in range(2):
        report.lines(results_of(report, [measured("协同", [0.5], k=1)]), "lines", "k", "auc", "L.")
    assert shown[:2] == shown[2:] and "transliterated" not in shown[-1]["text/plain"]
    pdf = saved(report, "lines.pdf")
    read = subprocess.run(["pdftotext", "-", "-"], input=pdf, capture_output=True)
    assert "协同" in read.stdout.decode() and not read.stderr


@given(st.lists(st.text("abc1", min_size=1), max_size=7, unique=True))
def test_methods_look_different_and_a_variant_has_its_methods_colour(others):
    styles = {"SOCCF": (palette.RED, "o"), "OCCF": (palette.BLUE, "s")}
    known = [*styles, "SOCCF, no network"]
    looks = palette.looks(others + known, styles)
    assert len({marker for _, marker in looks.values()}) == len(looks)
    assert looks["OCCF"] == styles["OCCF"] and looks["SOCCF, no network"][0] == palette.RED
    assert looks == palette.looks(known + others[::-1], styles)
