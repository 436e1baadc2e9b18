"""The usual rules for a claim, on results whose means are planted."""

import pytest
from studies import planted

from recnb.errors import CannotRun, InputError
from recnb.study import rules

YES, PARTLY, NO = "reproduced", "partly", "not reproduced"
TOO_LARGE = CannotRun("it is too large")


def curve(*means):
    return dict(enumerate(means))


@pytest.mark.parametrize(
    ("rivals", "share", "verdict", "effect"),
    [
        ({"B": 0.7, "C": 0.78}, 1, YES, 0.02),
        ({"B": 0.7, "C": 0.81}, 1, NO, -0.01),
        ({"B": 0.7, "C": 0.7995}, 1, NO, 0.0005),
        ({"B": curve(0.7, 0.75, 0.9)}, 1, NO, -0.1),
        ({"B": curve(0.7, 0.75, 0.9)}, 2 / 3, YES, 0.05),
        ({"B": curve(0.7, 0.7, 0.7), "C": curve(0.7, 0.9, 0.9)}, 2 / 3, NO, -0.1),
        ({"B": 0.9, "C": TOO_LARGE}, 1, NO, -0.1),
    ],
)
def test_beats(rivals, share, verdict, effect):
    results = planted({"A": curve(0.8, 0.8, 0.8)} | rivals)
    ruling = rules.beats(results, "A", list(rivals), share=share)
    assert (ruling.verdict, ruling.effect.value) == (verdict, pytest.approx(effect))
    assert f"{effect:+.4f}" in ruling.evidence


def test_beats_needs_a_win_by_every_metric_in_its_own_direction():
    def judged(error):
        results = planted({"A": 0.8, "B": 0.7}) + planted({"A": error, "B": 0.7}, "mae")
        return rules.beats(results, "A", "B", ["auc", "mae"]).verdict

    assert [judged(0.6), judged(0.8)] == [YES, NO]


def test_no_win_is_declared_over_a_rival_that_did_not_run():
    with pytest.raises(CannotRun, match="too large"):
        rules.beats(planted({"A": 0.8, "B": 0.7, "C": TOO_LARGE}), "A", ["B", "C"])


@pytest.mark.parametrize(
    ("means", "metric", "verdict", "effect"),
    [
        ((0.7, 0.75, 0.8, 0.78), "auc", YES, 0.02),
        ((0.7, 0.75, 0.8, 0.85), "auc", NO, -0.05),
        ((0.8, 0.75, 0.7, 0.65), "auc", NO, -0.05),
        ((0.8, 0.8005, 0.7), "auc", NO, 0.0005),
        ((0.8, 0.7, 0.75), "mae", YES, -0.05),
        ((0.7, 0.8, 0.75), "mae", NO, 0.1),
    ],
)
def test_peaks(means, metric, verdict, effect):
    ruling = rules.peaks(planted({"A": curve(*means)}, metric), "A", "x")
    assert (ruling.verdict, ruling.effect.value) == (verdict, pytest.approx(effect))


@pytest.mark.parametrize(
    ("means", "verdict", "effect"),
    [
        ((0.7, 0.8, 0.78, 0.7), YES, 0.02),
        ((0.7, 0.8, 0.8005, 0.7), YES, -0.0005),
        ((0.7, 0.75, 0.8, 0.7), PARTLY, -0.05),
        ((0.7, 0.75, 0.8, 0.85), NO, -0.1),
        ((0.8, 0.8, 0.8, 0.8), NO, 0),
    ],
)
def test_best_at(means, verdict, effect):
    ruling = rules.best_at(planted({"A": curve(*means)}), "A", "x", 1)
    assert (ruling.verdict, ruling.effect.value) == (verdict, pytest.approx(effect, abs=1e-9))


@pytest.mark.parametrize(
    ("means", "outcome", "verdict"),
    [
        ((0.7, 0.7, 0.8), "better", YES),
        ((0.7, 0.7, 0.8), "worse", NO),
        ((0.8, 0.75, 0.7), "worse", YES),
        ((0.7, 0.9, 0.8), "better", NO),
        ((0.7, 0.7, 0.7005), "better", NO),
    ],
)
def test_changes(means, outcome, verdict):
    ruling = rules.changes(planted({"A": curve(*means)}), "A", "x", [0, 1, 2], outcome)
    assert (ruling.verdict, ruling.effect.value) == (verdict, pytest.approx(means[2] - means[0]))


def test_too_few_values_give_no_verdict():
    results = planted({"A": curve(0.7, 0.8), "B": curve(0.7, 0.8, 0.7)})
    with pytest.raises(CannotRun, match="three values"):
        rules.peaks(results, "A", "x")
    with pytest.raises(CannotRun, match="not among the values"):
        rules.best_at(results, "B", "x", 5)
    with pytest.raises(CannotRun, match="two values"):
        rules.changes(results, "A", "x", [0], "better")


def test_hardest_is_the_smallest_gain_for_each_metric():
    means = {"A": 0.8, "B": 0.7, "C": 0.75, "D": 0.6}
    results = planted(means) + planted(means, "mae")
    tests = rules.hardest(results.test([("A", name) for name in "BCD"], ["auc", "mae"]))
    assert dict(zip(tests.metric, tests.against, strict=True)) == {"auc": "C", "mae": "D"}


def test_a_slip_in_a_rule_is_never_a_verdict():
    results = planted({"A": curve(0.7, 0.8, 0.9), "B": 0.95})
    [x] = results.settings
    with pytest.raises(InputError, match="no method 'Bb'"):
        rules.beats(results, "A", ["B", "Bb"])
    with pytest.raises(InputError, match="'beter'"):
        rules.changes(results, "A", x, [0, 2], "beter")
    for values in ([0, 7], [0, 7, 2]):
        with pytest.raises(CannotRun, match="not measured"):
            rules.changes(results, "A", x, values, "better")
