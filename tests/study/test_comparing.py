"""Comparisons and sweeps: their numbers, their labels, and the mistakes that they refuse."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from studies import FOLDS, Noisy, Refuses, compared, swept

from recnb import metrics, models, splits
from recnb.errors import CannotRun, InputError
from recnb.study import Tuned, Variant, rules, verdict
from recnb.study.claims import Claim


@dataclass
class Lottery(Noisy):
    seed: int = 0

    def learn(self, train):
        super().learn(train)
        self.item_factors = np.random.default_rng(self.seed).random((len(train.items), 1))


def test_results_are_those_of_the_metrics(new_study, sample):
    results = compared(new_study(), {"P": models.Popularity()}, metrics=["auc", "micro_doa"])
    parts = [
        (models.Popularity().fit(train), train, test) for train, test in splits.k_fold(sample, 3)
    ]
    aucs = [metrics.auc(*each).mean for each in parts]
    assert results.mean("P") == pytest.approx(np.mean(aucs))
    assert results.spread("P") == pytest.approx(np.std(aucs, ddof=1))
    assert results.mean("P", "micro_doa") == pytest.approx(
        np.mean([metrics.doa(*e).micro for e in parts])
    )


def test_groups_divide_the_users(new_study):
    study, methods = new_study(), {"P": models.Popularity()}
    whole = compared(study, methods).frame.set_index("repeat")
    apart = compared(study, methods, "two", groups=lambda train, test: test.rows % 2).frame
    assert (apart.groupby("repeat").n.sum() == whole.n).all()
    np.testing.assert_allclose(
        (apart.value * apart.n).groupby(apart.repeat).sum(), whole.value * whole.n
    )


def test_a_tests_difference_is_that_of_the_two_means(new_study):
    results = compared(new_study(), {"A": Noisy(), "B": Noisy(a=6)}, metrics=["auc", "micro_doa"])
    tests = results.test([("A", "B")], results.metrics)
    expected = [results.mean("A", each) - results.mean("B", each) for each in results.metrics]
    np.testing.assert_allclose(tests.difference, expected)


def test_the_runner_up_is_found_and_its_tests_carry_their_settings(new_study):
    study = new_study()
    methods = {"Ours": Noisy(a=6), "Near": Noisy(a=5), "Far": Noisy(a=0), "R": Refuses()}

    @study.experiment("one")
    def results():
        found = study.compare(methods, FOLDS, label={"level": 2})
        study.test(found, [("Ours", found.best(without="Ours")), ("Ours", "R")])

    [test] = study.tests_of("one", "Ours").itertuples()
    assert (test.against, test.level, test.against_level) == ("Near", 2, 2)
    with pytest.raises(CannotRun, match="moon"):
        study.tests_of("one", "Ours", against="R")


def test_a_method_that_cannot_run_is_reported_and_the_rest_go_on(new_study):
    results = compared(new_study(), {"R": Refuses(), "P": models.Popularity()})
    assert results.methods == ["P"]
    assert set(results.frame.query("method == 'R'").status) == {"it needs a moon"}


def test_seeds_vary_over_folds_and_studies_unless_one_is_given(new_study, fits):
    for seed in (0, 7):
        compared(new_study(seed=seed), {"L": Tuned(Lottery(), a=[0, 6])})
    final = [job.model.seed for job in fits if not job.fold.validating]
    assert len(set(final)) == len(final) == 6
    assert {job.model.seed for job in fits} == set(final)  # a trial has its fold's seed
    fits.clear()
    compared(new_study(seed=7), {"L": Lottery(seed=0)})
    assert [job.model.seed for job in fits] == [0, 0, 0]


def test_the_row_labelled_seed_0_ran_seed_0(new_study, sample):
    results = swept(new_study(seed=7), {"L": Lottery()}, seed=[0, 7])
    train, test, _ = FOLDS[0].parts(sample)
    for seed in (0, 7):
        expected = metrics.auc(Lottery(seed=seed).fit(train), train, test).mean
        assert results.mean("L", seed=seed) == pytest.approx(expected)


def test_a_sweep_may_be_over_dicts(new_study):
    betas = [{"genre": 0.05}, {"genre": 0.1}]
    results = swept(new_study(), {"H": models.HierarchicalRank()}, beta=betas)
    assert list(results.summary().beta) == betas
    assert list(results.series("H", "beta")) == [results.mean("H", beta=each) for each in betas]
    assert results.series("H", "beta").nunique() == 2
    assert len(results.test([(("H", {"beta": betas[0]}), ("H", {"beta": betas[1]}))])) == 1


@pytest.mark.parametrize(
    ("ask", "hint"),
    [
        (lambda study, found: found.where(aa=5), "Did you mean 'a'"),
        (lambda study, found: found.mean("wek", a=3), "Did you mean 'weak'"),
        (lambda study, found: found.mean("weak", "acu", a=3), "Did you mean 'auc'"),
        (lambda study, found: found.series("weak", "aa"), "Did you mean 'a'"),
        (lambda study, found: found.only(["wek"]), "Did you mean 'weak'"),
        (lambda study, found: found.best(without="strnog", a=3), "Did you mean 'strong'"),
        (lambda study, found: study.test(found, [("strong", "wek")]), "Did you mean 'weak'"),
        (lambda study, found: study.tests_of("onne", "weak"), "Did you mean 'one'"),
        (lambda study, found: study.tests_of("one", "wek"), "Did you mean 'weak'"),
        (lambda study, found: study.tests_of("one", "weak", metric="acu"), "Did you mean 'auc'"),
        (lambda study, found: rules.beats(found, "strong", "wek"), "Did you mean 'weak'"),
    ],
)
def test_a_typo_in_a_claim_is_an_error_and_never_reads_not_run(new_study, ask, hint):
    study = new_study()
    found = swept(study, {"weak": Noisy(b=0), "strong": Noisy()}, a=[3, 6])
    with pytest.raises(InputError, match=hint):
        study.add_claim(Claim(1, "", "", lambda: ask(study, found)))


@dataclass
class Pooled(Noisy):
    pool: object = np.mean
    n: int = 1


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (lambda study: study.compare({"N": Noisy()}, FOLDS, k=20), "ndcg_20"),
        (lambda study: study.compare({"N": Tuned(Noisy())}, FOLDS, ["ndcg_0"]), "ndcg_0"),
        (lambda study: study.compare({"N": Tuned(Noisy(), on="acu")}, FOLDS), "'auc'"),
        (lambda study: study.compare({"N": Tuned(Noisy(), aa=[1])}, FOLDS), "'a'"),
        (lambda study: study.compare({"N": Tuned(Noisy(), a=5)}, FOLDS), "list"),
        (lambda study: study.compare({"N": Noisy}, FOLDS), "must be a model"),
        (lambda study: study.compare({"N": Noisy(), "V": Variant("NN")}, FOLDS), "'N'"),
        (lambda study: study.compare({"N": Noisy(), "V": Variant("N", aa=1)}, FOLDS), "'a'"),
        (lambda study: study.compare({"N": Noisy()}, []), "at least one fold"),
        (lambda study: study.sweep({"N": Tuned(Noisy())}, FOLDS, bb=[1]), "'b'"),
        (lambda study: study.sweep({"N": Noisy()}, FOLDS, b=1), "list"),
        (lambda study: study.sweep({"N": Pooled()}, FOLDS, n=[1, 2]), "column"),
        (lambda study: study.sweep({"N": Pooled()}, FOLDS, pool=[lambda: 1, lambda: 2]), "alike"),
    ],
)
def test_a_wrong_design_is_refused_before_any_fit(new_study, fits, design, message):
    study = new_study()
    with pytest.raises(InputError, match=message):
        study.experiment("one")(lambda: design(study))
    assert not fits


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"experiments": "twoo"}, "Did you mean 'two'"),
        ({"methods": "EAES"}, "Did you mean 'EASE'"),
        ({"extra_metrics": "ndcg_0"}, "ndcg_0"),
        ({"extra_metrics": "recal_10"}, "recall_10"),
        ({"extra_metrics": "kendall_tau"}, "two fits"),
        ({"split": "time"}, "dates"),
        ({"split": "last"}, "dates"),
        ({"split": "given"}, "test file"),
        ({"core": 1000}, "1,?000"),
    ],
)
def test_a_wrong_parameter_is_refused_by_the_set_up(new_study, sample, given, message):
    with pytest.raises(InputError, match=message):
        new_study(replace(sample, times=None), rivals=["EASE"], **given)


def test_only_the_chosen_experiments_run_and_claims_say_so(new_study, fits):
    study = new_study(experiments="two")
    results = compared(study, {"P": models.Popularity()})
    study.add_claim(Claim(1, "P works.", "Above 0.", lambda: (verdict([results.mean("P")]), "")))
    assert not fits and list(study.claims.verdict) == ["not run"]


def test_methods_picks_the_rivals_and_a_claim_on_another_reads_not_run(new_study, fits):
    study = new_study(names=["Ours"], rivals=["Near", "Far away"], methods="Far away")
    methods = {"Ours": Noisy(a=6), "Near": Tuned(Noisy()), "Near, again": Noisy(a=5)}
    methods |= {"Far away": Noisy(a=0), **study.extras({"Mine": Noisy(a=1)})}
    results = compared(study, methods)
    assert results.methods == ["Ours", "Far away", "Mine"] and len(fits) == 9
    for number, rivals in enumerate([["Far away"], ["Near"], ["Far away", "Near"]]):
        study.add_claim(Claim(number, "", "", lambda r=rivals: rules.beats(results, "Ours", r)))
    assert list(study.claims.verdict) == ["supported", "not run", "not run"]
