import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from studies import planted

from recnb.metrics import Tally, named
from recnb.study.significance import bootstrap, holm


def differences(metric, pairs, weights):
    tallies = [Tally(named(metric), totals, weights) for pair in pairs for totals in pair]
    estimates = bootstrap(tallies, np.ones(len(weights), bool), seed=0)
    return [a - b for a, b in zip(estimates[::2], estimates[1::2], strict=True)]


def test_holm_on_a_worked_example():
    np.testing.assert_allclose(holm(np.array([0.01, 0.04, 0.03, 0.005])), [0.03, 0.06, 0.06, 0.02])


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_lies_between_no_correction_and_bonferroni(values):
    p = np.array(values)
    assert (p <= holm(p)).all() and (holm(p) <= p * len(p)).all()


def test_a_mean_metric_agrees_with_the_paired_t_test():
    random = np.random.default_rng(1)
    a = random.random(600)
    b = a + random.normal(-0.008, 0.1, 600)
    [found] = differences("auc", [(a, b)], np.ones(600))
    peer = stats.ttest_rel(a, b)
    assert found.value == pytest.approx(np.mean(a - b))
    assert (found.low, found.high) == pytest.approx(tuple(peer.confidence_interval()), abs=0.001)
    assert found.p == pytest.approx(peer.pvalue, abs=0.02)


def test_a_pooled_metric_agrees_with_scipys_bootstrap_of_users():
    random = np.random.default_rng(2)
    counts = random.integers(1, 40, 300).astype(float)
    a, b = random.gamma(counts), random.gamma(counts) * 1.1

    def gap(a, b, counts, axis=-1):
        return np.sqrt(a.sum(axis) / counts.sum(axis)) - np.sqrt(b.sum(axis) / counts.sum(axis))

    peer = stats.bootstrap((a, b, counts), gap, paired=True, method="percentile", rng=0)
    [found] = differences("rmse", [(a, b)], counts)
    assert found.value == pytest.approx(gap(a, b, counts))
    assert (found.low, found.high) == pytest.approx(tuple(peer.confidence_interval), abs=0.002)


def test_equal_methods_differ_about_one_time_in_twenty():
    pairs = np.random.default_rng(3).random((600, 2, 80))
    assert 0.025 < np.mean([d.p < 0.05 for d in differences("auc", pairs, np.ones(80))]) < 0.08


def test_three_users_who_agree_prove_nothing():
    ones = np.ones(3)
    assert differences("auc", [(ones, ones / 2)], ones)[0].outcome == "tie"


@pytest.mark.parametrize(
    ("metric", "lead", "noise", "is_sure", "outcome"),
    [
        ("auc", 0.0011, 0.0001, True, "better"),
        ("auc", -0.0011, 0.0001, True, "worse"),
        ("auc", 0.0009, 0.0001, True, "tie"),
        ("auc", 0.01, 0.2, False, "tie"),
        ("ndcg_10", 0.0011, 0.0001, True, "tie"),
        ("macro_doa", 0.09, 0.0001, True, "tie"),
        ("mae", 0.0021, 0.0001, True, "worse"),
        ("mae", -0.0021, 0.0001, True, "better"),
    ],
)
def test_better_is_both_sure_and_large_enough(metric, lead, noise, is_sure, outcome):
    results = planted({"A": 0.5 + lead, "B": 0.5}, metric, noise)
    [test] = results.test([("A", "B")]).itertuples()
    assert (test.p < 0.05, test.outcome) == (is_sure, outcome)
    assert (results.estimate("A") - results.estimate("B")).outcome == outcome


def test_the_tests_of_one_table_are_corrected_together():
    others = dict.fromkeys("CDEFG", 0.5225)
    results = planted({"A": 0.5225, "B": 0.5} | others, noise=0.07)
    alone, among = (results.test([("A", name) for name in names]) for names in ("B", "BCDEFG"))
    assert among.p[0] == pytest.approx(6 * alone.p[0])
