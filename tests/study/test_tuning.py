"""The search, and what a study does with the settings that it finds."""

from dataclasses import dataclass
from math import inf, prod

import numpy as np
import pytest
from studies import FOLDS, Noisy, compared, swept

from recnb import models
from recnb.errors import Diverged
from recnb.study import Tuned
from recnb.study.search import search


@dataclass
class Explodes(Noisy):
    def learn(self, train):
        super().learn(train)
        self.item_factors *= np.nan if self.a == 6 else 1


def searched(sizes, start, score, **options):
    """The best point found, and every trial's score."""
    scores = {}
    batches = search(sizes, start, scores, margin=1e-5, **options)
    try:
        while True:
            scores.update({point: score(np.array(point)) for point in next(batches)})
    except StopIteration as end:
        return end.value, scores


@pytest.mark.parametrize("optimum", [(39,), (11, 11), (0, 5, 0, 4, 8)])
def test_the_search_reaches_the_far_end_of_a_long_grid(optimum):
    sizes = {1: [40], 2: [12, 12], 5: [6, 6, 5, 5, 9]}[len(optimum)]
    start = (0,) * len(sizes)
    best, scores = searched(sizes, start, lambda point: -np.abs(point - optimum).sum())
    assert best == optimum
    assert len(scores) <= min(prod(sizes), 2 * sum(sizes))


def test_a_costly_setting_is_varied_last_and_the_others_then_follow_it():
    def score(point):  # a larger size is better, and wants more of the other setting
        return point[0] - abs(point[1] - point[0] - 3) / 4

    best, scores = searched([6, 12], (0, 0), score, costly=[0])
    assert best == (5, 8) and {size for size, _ in list(scores)[:12]} == {0}
    assert len(scores) < 6 * 12 / 2


def test_the_last_walk_is_at_the_size_that_repays_its_cost_but_the_best_trial_wins():
    def score(point):  # past the third size, a step up gains a hundredth
        return min(point[0], 2) + point[0] / 100 - abs(point[1] - 3)

    best, scores = searched([6, 12], (0, 0), score, costly=[0], enough=0.1)
    assert best == (5, 3)
    assert {size for size, other in scores if other != 3} == {0, 2}


def test_a_climb_follows_a_ridge_between_coupled_settings():
    def score(point):  # off the diagonal, nothing shows the way
        return point[0] if point[0] == point[1] else -1

    assert searched([40, 40], (0, 0), score, coupled=[[0, 1]])[0] == (39, 39)
    assert searched([40, 40], (0, 0), score)[0] != (39, 39)


def test_a_search_that_is_cut_short_leaves_the_costly_settings_alone():
    _, scores = searched([6, 12], (1, 0), sum, costly=[0], most=6)
    assert {size for size, _ in scores} == {1} and 1 < len(scores) <= 6


def test_the_search_leaves_a_local_optimum_and_passes_trials_that_fail():
    def score(point):
        if point[0] == 4:
            return -inf
        return max(1 - np.abs(point).sum() / 4, 2 - np.abs(point - (10, 9)).sum() / 4)

    assert searched([12, 12], (0, 0), score)[0] == (10, 9)


@pytest.mark.parametrize("sizes", [[4, 4], [9, 9]])
def test_the_start_wins_unless_a_trial_beats_it_by_more_than_noise(sizes):
    assert searched(sizes, (2, 3), lambda point: 1e-7 * point.sum())[0] == (2, 3)


def test_a_readers_model_is_tuned_inside_each_fold_and_tested(new_study, fits):
    study = new_study()
    results = compared(study, {"Rough": Noisy(a=0), **study.extras([Noisy()])})
    assert list(study.tuned.value) == [6, 6, 6] and not study.tuned.at_edge.any()
    trials = [(job.fold.repeat, job.model.a) for job in fits if job.fold.validating]
    assert sorted(trials) == [(repeat, a) for repeat in range(3) for a in (0, 3, 6, 12)]
    tests = study.test(results, [("Noisy", "Rough"), ("Rough", "Noisy")])
    assert list(tests.outcome) == ["better", "worse"]


def test_a_study_finds_the_best_of_a_large_grid_and_quick_cuts_the_search(new_study, fits):
    tuned = Tuned(Noisy(a=-9, b=-9), a=range(-9, 7, 3), b=range(-9, 3, 1))
    chosen = new_study().model_for(tuned, FOLDS[0])
    assert (chosen.a, chosen.b) == (6, 2) and len(fits) < 36
    fits.clear()
    new_study(quick=True).model_for(tuned, FOLDS[0])
    assert len(fits) == 6


def test_a_setting_that_the_reader_gave_is_not_tuned_away_even_if_it_is_the_default(new_study):
    study = new_study()
    extras = study.extras({"12": Noisy(a=12), "3": Noisy(a=3), "free": Noisy()})
    assert [study.model_for(each, FOLDS[0]).a for each in extras.values()] == [12, 3, 6]
    assert study.model_for(study.extras([models.PureSVD(10)])["PureSVD"], FOLDS[0]).factors == 10


def test_the_points_of_a_sweep_share_their_trials(new_study, fits):
    results = swept(new_study(), {"N": Tuned(Noisy())}, b=[2, 9])
    assert [(j.model.a, j.model.b) for j in fits if not j.fold.validating] == [(6, 2), (6, 9)]
    assert len(fits) == 4 + 2
    assert results.series("N", "b").idxmax() == 2


def test_tuning_once_uses_the_first_fold_and_says_so(new_study, fits):
    assert compared(new_study(), {"N": Tuned(Noisy()).once()}).tuned_once
    assert {job.fold.repeat for job in fits if job.fold.validating} == {0}


def test_an_edge_is_flagged_unless_it_is_a_natural_bound():
    tuned = Tuned(models.WALS(), factors=np.array([1, 2, 4]))
    assert [tuned.is_edge("factors", value) for value in (1, 2, 4)] == [False, False, True]
    tuned = Tuned(models.UserKNN(), neighbours=[5, 50, None])
    assert [tuned.is_edge("neighbours", value) for value in (5, 50, None)] == [True, False, False]
    tuned = Tuned(models.HierarchicalRank(), phi=[0.0, 0.5, 1.0])
    assert not any(tuned.is_edge("phi", value) for value in (0.0, 0.5, 1.0))


def test_the_edge_of_a_grid_in_any_order_is_its_extreme():
    tuned = Tuned(Noisy(), a=[5, 20, 1, 10])
    assert [value for value in tuned.grid["a"] if tuned.is_edge("a", value)] == [20, 1]


def test_a_study_marks_the_value_chosen_at_an_edge(new_study):
    study = new_study()
    compared(study, {"N": Tuned(Noisy(), a=[0, 2, 4], b=[0, 2, 4])}, folds=FOLDS[:1])
    assert study.tuned[["value", "at_edge"]].to_numpy().tolist() == [[4, True], [2, False]]


def test_divergence_loses_a_trial_but_stops_a_measurement(new_study):
    study = new_study()
    assert study.model_for(Tuned(Explodes(), a=[0, 5, 6]), FOLDS[0]).a == 5
    with pytest.raises(Diverged, match="Explodes.a=6"):
        compared(study, {"E": Explodes(a=6)})
    with pytest.raises(Diverged):
        compared(study, {"E": Tuned(Explodes(), a=[0, 5]).but(a=6)})
    # The user did not choose a tuned value, so its failure is a result and not their mistake.
    results = compared(study, {"E": Tuned(Explodes(), b=[0, 5]).but(a=6)})
    assert "tuning chose" in results.summary().status[0]


def test_a_tuned_step_that_diverges_in_the_final_fit_is_halved(new_study, sample):
    @dataclass
    class Brittle(models.Popularity):
        learning_rate: float = 0.4
        pull: int = 1

        def learn(self, train):
            if self.learning_rate > 0.3 and len(train) > 0.6 * len(sample):  # no trial has so many
                raise Diverged("too steep")
            super().learn(train)

    brittle = Tuned(Brittle(), learning_rate=[0.4], pull=[1])
    methods = {"B": brittle, "B, no pull": brittle.but(pull=0), "P": models.Popularity()}
    results = compared(new_study(), methods)
    assert results.mean("B") == results.mean("B, no pull") == results.mean("P")
