import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recnb
from recnb import metrics, models, splits
from recnb.errors import CannotRun, Diverged, InputError
from recnb.models.base import Count, Share
from recnb.study import Parameters, Study, Tuned, cache, runs, verdict
from recnb.study.claims import Claim
from recnb.study.jobs import Job

FOLDS = splits.KFold(3).folds()


@pytest.fixture
def new_study(tmp_path, monkeypatch):
    monkeypatch.setenv("RECNB_JOBS", "1")
    monkeypatch.setenv("RECNB_CACHE", str(tmp_path / "cache"))

    def make(**given):
        given = {"dataset": "sample", "quick": True, "out": str(tmp_path / "runs")} | given
        return Study("toy", Parameters(**given), {"one": "One", "two": "Two"}, "auc")

    return make


@pytest.fixture
def fits(monkeypatch):
    """Every job that is really computed."""
    made, run = [], Job.run
    monkeypatch.setattr(Job, "run", lambda job, data: made.append(job) or run(job, data))
    return made


def compared(study, methods, experiment="one", **how):
    study.experiment(experiment)(lambda: study.compare(methods, FOLDS, **how))
    return study[experiment]


@dataclass
class Noisy(models.Ranker):
    """Popularity, with noise that vanishes at a = 6 and b = 2."""

    a: int = 3
    b: int = 2
    grid = {"a": [0, 6, 12]}

    def learn(self, train):
        noise = np.random.default_rng(0).normal(size=len(train.items))
        noise *= abs(self.a - 6) + abs(self.b - 2)
        self.user_factors = np.ones((len(train.users), 1))
        self.item_factors = (np.log1p(train.item_counts) + noise)[:, None]


@dataclass
class Refuses(models.Ranker):
    def learn(self, train):
        raise CannotRun("it needs a moon")


@dataclass
class Explodes(Noisy):
    def learn(self, train):
        super().learn(train)
        self.item_factors *= np.nan if self.a == 6 else 1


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


def test_a_readers_model_is_tuned_inside_each_fold_and_tested(new_study, fits):
    study = new_study()
    results = compared(study, {"Rough": Noisy(a=0), **study.extras([Noisy()])})
    assert list(study.tuned.value) == [6, 6, 6] and not study.tuned.at_edge.any()
    assert sum(job.fold.validating for job in fits) == 9
    study.experiment("two")(lambda: study.test(results, [("Noisy", "Rough"), ("Rough", "Noisy")]))
    assert list(study.tests("two").outcome) == ["better", "worse"]


def test_the_runner_up_is_found_and_its_tests_carry_their_settings(new_study):
    study = new_study()
    methods = {"Ours": Noisy(a=6), "Near": Noisy(a=5), "Far": Noisy(a=0), "R": Refuses()}
    results = compared(study, methods, level=2)
    pairs = results.runners_up("Ours", level=2)
    assert pairs == [(("Ours", {"level": 2}), "Near")]
    study.experiment("one")(lambda: study.test(results, [*pairs, ("Ours", "R")]))
    [test] = study.tests_of("one", "Ours").itertuples()
    assert (test.against, test.level, test.against_level) == ("Near", 2, 2)
    with pytest.raises(CannotRun, match="moon"):
        study.tests_of("one", "Ours", against="R")


def test_a_setting_that_the_reader_gave_is_not_tuned_away(new_study):
    study = new_study()
    assert study.settled(study.extras([Noisy(a=12)])["Noisy"], FOLDS[0]).a == 12


def test_a_readers_setting_may_be_a_function(new_study):
    @dataclass
    class Pooled(Noisy):
        pool: object = np.mean
        grid = {"pool": [np.mean, np.median]}

    study = new_study()
    compared(study, study.extras([Pooled()]))
    assert runs.read_record(study.save())["tuned"][0]["ladder"] == ["mean", "median"]


def test_a_copied_cell_adds_and_a_cell_run_again_replaces(new_study, monkeypatch):
    study = new_study()
    for cell, name in [("a", "first"), ("b", "copy"), ("a", "edited")]:
        monkeypatch.setattr("recnb.study.study._cell_id", lambda cell=cell: cell)

        @study.experiment("one")
        def same_name(name=name):
            study.compare({name: models.Popularity()}, FOLDS)
            study.keep(name, "table", "", {"csv": b""})

    assert set(study["one"].methods) == set(study.exhibits) == {"copy", "edited"}


def test_a_misspelt_method_in_a_test_is_an_error(new_study):
    study = new_study()
    results = compared(study, {"weak": Noisy(), "strong": Noisy(a=6)})
    with pytest.raises(InputError, match="Did you mean 'weak'"):
        study.test(results, [("strong", "wek")])


def test_a_large_grid_is_climbed_in_twelve_trials(new_study, fits):
    chosen = new_study().settled(Tuned(Noisy(a=4), a=range(20), b=range(20)), FOLDS[0])
    assert (chosen.a, chosen.b) == (6, 2) and len(fits) <= 12


def test_variants_share_their_trials(new_study, fits):
    study, tuned = new_study(), Tuned(Noisy())
    study.experiment("one")(lambda: study.sweep({"N": tuned}, FOLDS[:1], b=[2, 9]))
    assert [(j.model.a, j.model.b) for j in fits if not j.fold.validating] == [(6, 2), (6, 9)]
    assert len(fits) == 3 + 2
    assert study["one"].series("N", "b").idxmax() == 2


def test_an_edge_is_flagged_unless_it_is_a_natural_bound():
    tuned = Tuned(models.WALS(), factors=np.array([1, 2, 4]))
    assert [tuned.is_edge("factors", value, 4) for value in (1, 2, 4)] == [False, False, True]
    tuned = Tuned(models.UserKNN(), neighbours=[5, 50])
    assert [tuned.is_edge("neighbours", 50, everybody) for everybody in (50, 60)] == [False, True]


def test_a_method_that_cannot_run_is_reported_and_the_rest_go_on(new_study):
    results = compared(new_study(), {"R": Refuses(), "P": models.Popularity()})
    assert results.methods == ["P"]
    assert set(results.frame.query("method == 'R'").status) == {"it needs a moon"}


def test_divergence_loses_a_trial_but_stops_a_measurement(new_study):
    study = new_study()
    assert study.settled(Tuned(Explodes(), a=[0, 5, 6]), FOLDS[0]).a == 5
    with pytest.raises(Diverged, match="Explodes.a=6"):
        compared(study, {"E": Explodes(a=6)})
    # The user did not choose a tuned value, so its failure is a result and not their mistake.
    with pytest.raises(Diverged):
        compared(study, {"E": Tuned(Explodes(), a=[0, 5]).but(a=6)})
    results = compared(study, {"E": Tuned(Explodes(), b=[0, 5]).but(a=6)})
    assert "tuning chose" in results.summary().status[0]


def test_only_the_chosen_experiments_run_and_claims_say_so(new_study, fits):
    study = new_study(experiments="two")
    study.experiment("one")(lambda: study.compare({"P": models.Popularity()}, FOLDS))
    study.add_claim(
        Claim(1, "P works.", "Above 0.", lambda: (verdict([study["one"].mean("P")]), ""))
    )
    assert not fits and list(study.claims.verdict) == ["not run"]
    with pytest.raises(InputError, match="Did you mean 'two'"):
        new_study(experiments="twoo")


def test_our_fits_are_cached_and_a_readers_never(new_study, fits):
    methods = {"P": models.Popularity(), "twin": models.Popularity(), "N": Noisy()}
    first = compared(new_study(), methods).frame
    assert len(fits) == 6
    assert compared(new_study(), methods).frame.equals(first)
    assert [type(job.model) for job in fits[6:]] == [Noisy] * 3


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped"])
def test_a_damaged_cache_entry_is_recomputed(new_study, fits, tmp_path, damage):
    first = compared(new_study(), {"P": models.Popularity()}).frame
    entry = next((tmp_path / "cache").rglob("*.npz"))
    whole = entry.read_bytes()
    flipped = whole[:900] + bytes([whole[900] ^ 1]) + whole[901:]
    entry.write_bytes({"empty": b"", "cut": whole[:-40], "flipped": flipped}[damage])
    for _ in range(2):
        assert compared(new_study(), {"P": models.Popularity()}).frame.equals(first)
    assert len(fits) == 4


def test_the_key_follows_data_settings_and_only_the_code_that_matters(sample, monkeypatch):
    def keys(data=sample, factors=4):
        cache._code_and_imports.cache_clear()
        cache.code_digest.cache_clear()
        both = models.Popularity(), models.WALS(factors=factors)
        return np.array([Job(model, FOLDS[0], "placements").key(data) for model in both])

    def after_adding(line, module):
        with monkeypatch.context() as patch:
            patch.setitem(cache._SOURCES, module, cache._SOURCES[module] + line)
            return list(keys() != before)

    before = keys()
    assert after_adding(b"x = 1\n", "recnb.models.factorization.wals") == [False, True]
    assert after_adding(b"x = 1\n", "recnb.metrics.tally") == [True, True]
    assert after_adding(b"# a remark\n", "recnb.models.factorization.wals") == [False, False]
    assert list(keys(factors=5) != before) == [False, True]
    assert (keys(sample.split(sample.rows == 0)[0]) != before).all()


def test_the_number_of_jobs_changes_nothing(new_study, monkeypatch, tmp_path):
    methods = {"W": Tuned(models.WALS(), regularization=[1.0, 10.0])}
    alone = compared(new_study(), methods).frame
    monkeypatch.setenv("RECNB_JOBS", "2")
    monkeypatch.setenv("RECNB_CACHE", str(tmp_path / "other"))
    assert compared(new_study(), methods).frame.equals(alone)


def saved(study, name="P"):
    compared(study, {name: models.Popularity()})
    return study.save()


def test_different_runs_never_share_a_folder(new_study, tmp_path, sample):
    folders = [tmp_path / "a" / "mine", tmp_path / "b" / "mine", tmp_path / "sample"]
    for folder in folders:
        folder.mkdir(parents=True)
        sample.ratings.to_csv(folder / "ratings.csv", index=False)
    variants = [{}, {"seed": 1}, {"quick": False}]
    variants += [{"dataset": str(folder), "quick": False} for folder in folders]
    names = [saved(new_study(**variant)).name for variant in variants]
    assert (names[0], names[3], len(set(names))) == ("sample", "mine", 6)
    assert [saved(new_study(**variant)).name for variant in variants[::-1]] == names[::-1]
    gathered = recnb.collect(tmp_path / "runs")
    assert gathered.groupby(["dataset", "seed", "quick", "experiments"]).ngroups == 6


@pytest.mark.parametrize("label", ["50% & more_", "<b>x</b>", "$x$", "=1+1", "NA", "007", "书,α"])
def test_collect_gives_labels_back_unchanged(new_study, label):
    assert set(recnb.collect(saved(new_study(), label)).method) == {label}


def test_saving_again_drops_our_old_files_and_keeps_the_users(new_study):
    study = new_study()
    study.keep("old", "table", "Old.", {"csv": b"a\n"})
    folder = saved(study)
    (folder / "notes.txt").write_text("mine")
    saved(new_study())
    assert (folder / "notes.txt").read_text() == "mine" and not (folder / "old.csv").exists()


@pytest.mark.parametrize("step", ["write_bytes", "rename"])
@pytest.mark.parametrize("count", [0, 1])
def test_a_failed_save_leaves_the_earlier_results(new_study, monkeypatch, step, count):
    folder = saved(new_study(), "earlier")
    real, calls = getattr(Path, step), []

    def fails_once(*arguments):
        calls.append(arguments)
        if len(calls) == count + 1:
            raise OSError(28, os.strerror(28))
        return real(*arguments)

    monkeypatch.setattr(Path, step, fails_once)
    with pytest.raises(OSError, match="space"):
        saved(new_study(), "later")
    assert set(recnb.collect(folder.parent).method) == {"earlier"}


def test_a_kill_in_the_middle_of_the_swap_is_mended_by_the_next_run(new_study):
    folder = saved(new_study(), "earlier")
    folder.rename(folder.with_name(".sample.previous"))
    saved(new_study(seed=1), "other")
    assert set(recnb.collect(folder).method) == {"earlier"}


def test_a_newer_format_is_refused(new_study):
    record = saved(new_study()) / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": runs.FORMAT + 1}))
    with pytest.raises(InputError, match="newer"):
        recnb.collect(record.parent)


def test_results_csv_has_the_documented_columns(new_study):
    table = pd.read_csv(saved(new_study()) / "results.csv")
    assert ", ".join(table) == "experiment, method, setting, repeat, metric, value, n, status"


class Checked(Parameters):
    alpha: Share = 0.8
    sizes: list[Count] = [5]
    steps: Count | None = 1


CELL = {"dataset": "sample", "seed": 0, "quick": False, "experiments": "all", "out": "runs"}
CELL |= {"alpha": 0.8, "sizes": [5], "steps": 1}


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("sizes", "[5,10]", [5, 10]),
        ("sizes", "5, 10", [5, 10]),
        ("sizes", 7, [7]),
        ("experiments", "['a', 'b']", ["a", "b"]),
        ("quick", "false", False),
        ("quick", "True", True),
        ("alpha", "1e-3", 0.001),
        ("steps", "None", None),
        ("dataset", 2024, "2024"),
    ],
)
def test_values_typed_on_a_command_line(name, typed, value):
    assert getattr(Checked.read(CELL | {name: typed}), name) == value


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("alpha", 2),
        ("alpha", "nan"),
        ("alpha", True),
        ("sizes", "[]"),
        ("sizes", "5,x"),
        ("seed", -1),
    ],
)
def test_a_wrong_value_is_named(name, typed):
    with pytest.raises(InputError, match=f"Parameter {name} .* The study uses"):
        Checked.read(CELL | {name: typed})


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(InputError, match="'alhpa'. Did you mean 'alpha'"):
        Checked.read(CELL | {"In": ["# Parameters\nalhpa = 0.5\n"]})
