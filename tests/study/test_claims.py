"""Readings of a paper, and the verdict that a claim gets over them."""

import json

import pandas as pd
import pytest
from studies import FOLDS, Noisy, compared

from recnb import models
from recnb.errors import CannotRun, InputError, NotTestable
from recnb.run_folder import read_record
from recnb.study import Readings, Tuned, rules, verdict
from recnb.study.claims import Claim

YES, PARTLY, NO = "reproduced", "partly", "not reproduced"
TABLE = Readings({"p": {"0": 0, "1": 1}, "q": {"0": 0, "1": 1, "2": 2}, "r": {"0": 0, "1": 1}})


def judged(rule, readings=None, paper=True):
    every = readings or TABLE.every()
    return Claim(
        1, "", "", lambda r: (rule(r["p"], r["q"]), f"q is {r['q']}."), paper, every
    ).judged()


def options(readings):
    return ["".join(reading.options.values()) for reading in readings]


def test_a_verdict_needs_all_its_conditions_and_partly_is_only_about_size():
    assert verdict([True, True]) == verdict(iter([True]), size=[True]) == YES
    assert verdict([True, False]) == verdict([False], size=[True]) == NO
    assert verdict([True], size=[True, False]) == PARTLY
    with pytest.raises(CannotRun):
        verdict([])


def test_readings_combine_their_options():
    assert len(set(options(TABLE.every()))) == 12
    assert options(TABLE.every(without="q")) == ["000", "001", "100", "101"]
    assert options(TABLE.one_at_a_time()) == ["000", "100", "010", "020", "001"]
    assert TABLE.one_at_a_time(without=["p", "q"])[1].label == {"r": "1"}


def test_a_wrong_table_or_choice_is_refused(new_study, fits):
    with pytest.raises(InputError, match="dict of options"):
        Readings({"p": [0, 1]})
    with pytest.raises(InputError, match="Did you mean 'q'"):
        TABLE.every(without="qq")
    misspelt = Readings({"Noise": {"none": {}, "some": {"bb": 3}}})
    with pytest.raises(InputError, match="Did you mean 'b'"):
        compared(new_study(), {"N": Tuned(Noisy())}, readings=misspelt.every())
    assert not fits


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (lambda p, q: YES, (YES, 12, [])),
        (lambda p, q: NO, (NO, 0, [])),
        (lambda p, q: PARTLY, (PARTLY, 0, [])),
        (lambda p, q: NO if q == 2 else YES, ("depends", 8, ["q"])),
        (lambda p, q: NO if p else PARTLY, ("depends", 0, ["p"])),
        (lambda p, q: YES if p and q == 1 else NO, ("depends", 2, ["q", "p"])),
    ],
)
def test_a_claim_has_one_verdict_only_if_every_reading_gives_it(rule, expected):
    found = judged(rule)
    assert (found.verdict, found.holds, found.decided_by) == expected and found.readings == 12


def test_the_evidence_names_the_nearest_reading_that_disagrees():
    found = judged(lambda p, q: NO if q == 2 else YES, TABLE.every())
    assert found.evidence == "First reading: q is 0. Other reading (q: 2): q is 2."


def test_a_readers_claim_never_reads_as_the_papers():
    words = [judged(lambda p, q, v=v: v, paper=False).verdict for v in (YES, PARTLY, NO)]
    assert words == ["supported", "not supported", "not supported"]


def test_readings_that_cannot_be_judged_are_counted_out_and_named():
    def refuse(reason):
        raise reason

    some = judged(lambda p, q: refuse(CannotRun("no moon")) if p else YES)
    assert (some.verdict, some.readings, some.holds) == (YES, 6, 6)
    assert "Not judged under 6 of the readings: no moon" in some.evidence
    none = judged(lambda p, q: refuse(NotTestable("no links")))
    assert (none.verdict, none.readings, none.evidence) == ("not testable", 0, "no links")


@pytest.mark.parametrize("returned", [None, YES, (True, "Yes."), (YES, "Yes.", 0.1)])
def test_a_claim_that_returns_something_else_is_told_what_to_return(returned):
    with pytest.raises(InputError, match="Claim 1: .*verdict"):
        Claim(1, "", "", lambda: returned).judged()


def test_an_option_sets_tunes_or_wraps_only_the_methods_that_it_bears_on(new_study, fits):
    table = {"Noise": {"none": {"b": 2}, "tuned": {"b": [0, 1]}}}
    methods = {"N": Tuned(Noisy(), a=[0, 6]), "P": models.Popularity()}
    results = compared(new_study(), methods, readings=Readings(table).every())
    assert list(results.summary().method) == ["N", "N", "P"]
    final = [j.model for j in fits if isinstance(j.model, Noisy) and not j.fold.validating]
    assert [(model.a, model.b) for model in final] == [(6, 2), (6, 1)] * 3
    assert {job.fold.repeat for job in fits if job.fold.validating} == {0}

    fits.clear()
    ties = Readings({"Ties": {"half": {}, "popular": models.PopularTies}})
    compared(new_study(), {"N": Noisy()}, folds=FOLDS[:1], readings=ties.every())
    assert [type(job.model) for job in fits] == [Noisy, models.PopularTies]


def test_a_reading_that_was_not_measured_is_not_run(new_study):
    table = Readings({"Noise": {"none": {"b": 2}, "much": {"b": 20}}})
    results = compared(new_study(), {"N": Noisy()}, readings=[table.first])
    with pytest.raises(CannotRun, match="did not measure"):
        results.under(table.every()[1])


def test_the_folder_holds_each_reading_with_its_effect(new_study):
    study = new_study()
    table = {"Noise": {"none": {"a": 6}, "much": {"a": 20}}}
    table["Metric"] = {"AUC": "auc", "warm": "auc_warm"}
    every = Readings(table).every()
    fixed = models.PureSVD(factors=100)
    results = compared(
        study, {"N": Noisy(), "S": fixed}, metrics=["auc", "auc_warm"], readings=every
    )

    def wins(reading):
        return rules.beats(results.under(reading), "N", "S", reading["Metric"])

    study.add_claim(Claim(1, "N wins.", "It is better.", wins, True, every))
    folder = study.save()
    [claim] = pd.read_csv(folder / "claims.csv").itertuples()
    assert (claim.verdict, claim.readings, claim.holds) == ("depends", 4, 2)
    assert claim.decided_by == "Noise"
    rows = pd.read_csv(folder / "readings.csv")
    assert list(rows.reading) == [json.dumps(each.options, sort_keys=True) for each in every]
    assert list(rows.verdict) == [YES, YES, NO, NO]
    for row, reading in zip(rows.itertuples(), every, strict=True):
        ours, theirs = (results.under(reading).mean(name, reading["Metric"]) for name in "NS")
        assert row.low < row.effect < row.high
        assert row.effect == pytest.approx(ours - theirs, abs=1e-6)
    assert read_record(folder)["open_choices"] == {name: list(o) for name, o in table.items()}


def test_a_claim_is_judged_again_only_if_new_measurements_can_change_it(new_study):
    study, calls, mean = new_study(), [], {}

    def measure(name, experiment, model):
        def function():
            results = study.compare({"M": model, "P": models.Popularity()}, FOLDS[:1])
            study.test(results, [("M", "P")])
            mean[name] = results.mean("M")

        function.__name__ = name
        study.experiment(experiment)(function)

    def reads(name):
        calls.append(name)
        if name not in mean:
            raise CannotRun("it was not measured")
        return YES, str(mean[name])

    def counts_tests():
        return YES, str(len(study.tests_of("one", "M")))

    measure("first", "one", Noisy(a=0))
    study.add_claim(Claim(1, "", "", lambda: reads("first")))
    study.add_claim(Claim(2, "", "", lambda: reads("second")))
    study.add_claim(Claim(3, "", "", counts_tests))
    measure("second", "two", Noisy(a=3))
    measure("third", "one", Noisy(a=0))
    assert list(study.claims.evidence) == [str(mean["first"]), str(mean["second"]), "2"]
    assert calls.count("first") == 1

    measure("second", "two", Noisy(a=6))
    assert study.claim(2)[0].evidence == str(mean["second"]) == study.claims.evidence[1]
