"""What a reader brings to a study: models, variants of the papers' methods, and metrics."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from studies import FOLDS, Noisy, compared

import recnb
from recnb import features, metrics, models
from recnb.errors import InputError, RecnbError
from recnb.report import Report
from recnb.run_folder import read_record
from recnb.study import Tuned, Variant


@dataclass
class Vandal(Noisy):
    def learn(self, train):
        super().learn(train)
        train.binary.data[:] = 0
        train.binary.eliminate_zeros()
        for array in (train.rows, train.columns, train.values, train.item_counts):
            array[:] = 0


@dataclass
class Careless(Noisy):
    def learn(self, train):
        self.totals = train.matirx.sum(axis=0)


def test_a_name_that_is_taken_is_refused(new_study):
    study = new_study(names=["SOCCF"], rivals=["UserKNN"])
    for extras in [{"UserKNN": Noisy()}, {"SOCCF, VSS": Noisy()}, [models.UserKNN()]]:
        with pytest.raises(InputError, match="is taken"):
            study.extras(extras)
    with pytest.raises(InputError, match="share a class"):
        study.extras([Noisy(), Noisy(a=1)])
    with pytest.raises(InputError, match="Did you mean 'SOCCF'"):
        study.extras({"Mine": Variant("SOCF")})


def test_edits_to_the_training_data_reach_no_metric_and_no_other_model(new_study):
    study, names = new_study(), ["auc", "ndcg_10", "novelty_10"]
    ratings = study.data.ratings
    expected = compared(study, {"A": Tuned(Noisy()), "B": Noisy()}, metrics=names).frame
    found = compared(study, {"A": Tuned(Vandal()), "B": Noisy()}, "two", metrics=names).frame
    assert found.equals(expected) and study.data.ratings.equals(ratings)


def test_a_typo_in_a_model_is_one_line_with_its_name_and_that_line(new_study):
    with pytest.raises(RecnbError) as raised:
        compared(new_study(), {"Mine": Tuned(Careless())})
    [line] = raised.value._render_traceback_()
    assert "Careless" in line and "self.totals = train.matirx.sum(axis=0)" in line


def test_a_setting_may_be_a_function(new_study):
    @dataclass
    class Pooled(Noisy):
        pool: object = np.mean
        grid = {"pool": [np.mean, np.median]}

    study = new_study()
    compared(study, study.extras([Pooled()]))
    assert read_record(study.save())["tuned"][0]["grid"] == ["mean", "median"]


# Each grid lacks the model's own value, so a variant that lost the tuned one would differ.
@pytest.mark.parametrize(
    ("tuned", "metric", "placebo", "change"),
    [
        (
            Tuned(models.HierarchicalRank(), phi=[0.1, 0.9]),
            "auc",
            {"H": features.co_ratings, "blocks": lambda train: train.blocks},
            {"blocks": lambda train: train.blocks[::-1]},
        ),
        (
            Tuned(models.ICPMF(iterations=10), lambda_s=[0.5, 2.0]),
            "rmse",
            {"similarity": features.item_neighbours},
            {"similarity": lambda train: features.item_neighbours(train)[::-1]},
        ),
        (
            Tuned(models.SOCCF(iterations=3), beta=[0.1, 1.0]),
            "auc",
            {"links": lambda train: train.trust},
            {"links": lambda train: train.trust[::-1]},
        ),
    ],
    ids=["HierarchicalRank", "ICPMF", "SOCCF"],
)
def test_a_placebo_has_exactly_the_originals_numbers_and_its_tuned_settings(
    new_study, fits, tuned, metric, placebo, change
):
    class Subclass(type(tuned.model)):
        pass

    study = new_study(recnb.data.generate(80, 70, 1200), metric, names=["Paper"], seed=3)
    variants = {"Plugged": Variant("Paper", **placebo), "Subclass": Variant("Paper", Subclass)}
    extras = study.extras(variants | {"Changed": Variant("Paper", **change)})
    results = compared(study, {"Paper": tuned} | extras, folds=FOLDS[:2])

    values = results.frame.groupby("method").value.agg(list)
    assert values["Plugged"] == values["Subclass"] == values["Paper"] != values["Changed"]
    # One search of two trials in each fold, after a first try of each plug-in.
    assert sum(job.fold.validating for job in fits) == 2 * 2 + 2
    [name] = tuned.grid
    chosen = {(j.fold.repeat, getattr(j.model, name)) for j in fits if not j.fold.validating}
    assert chosen == set(zip(study.tuned.repeat, study.tuned.value, strict=True))
    tests = study.test(results, [("Plugged", "Paper")])
    assert tests[["difference", "low", "high", "outcome"]].to_numpy().tolist() == [[0, 0, 0, "tie"]]


def rare_items(sign=1):
    @metrics.per_user(k=5, label="Rare items")
    def rarity(top, relevant, train):
        return sign * np.mean(train.item_counts[top] < 20)

    return rarity


def test_a_readers_metric_is_tuned_for_tested_and_tabled(new_study, sample):
    rarity = rare_items()
    study = new_study(extra_metrics="rarity, coverage_5")
    report, names = Report(study), ["auc", *study.parameters.extra_metrics]

    @study.experiment("one")
    def results():
        methods = {"N": Tuned(Noisy(), a=[6, 40]), "P": models.Popularity()}
        found = study.compare(methods, FOLDS[:1], names)
        report.means(found, "means", "Means.", show=False)
        report.tests(study.test(found, [("N", "P")], names), "tests", "Tests.", show=False)

    assert dict(zip(study.tuned.metric, study.tuned.value, strict=True)) == {
        "auc_warm": 6,
        "rarity": 40,
    }
    train, test, _ = FOLDS[0].parts(sample)
    expected = rarity(Noisy(a=40).fit(train), train, test).mean
    folder = study.save()
    rows = recnb.collect(folder).set_index(["method", "metric"]).value
    assert rows["N", "rarity"] == pytest.approx(expected) and rows["N", "coverage_5"] > 0
    tests = pd.read_csv(folder / "comparisons.csv")
    assert dict(zip(tests.metric, tests.outcome, strict=True)) == {"auc": "tie", "rarity": "better"}
    assert "Rare items" in (folder / "means.tex").read_text()
    assert f"{expected:.4f}" in (folder / "means.tex").read_text()


def test_a_metric_that_is_defined_again_is_tuned_for_again(new_study):
    study, chosen = new_study(), []
    for sign in (1, -1):
        rare_items(sign)
        tuned = Tuned(models.PureSVD(), on="rarity", factors=[1, 40])
        chosen.append(study.model_for(tuned, FOLDS[0]).factors)
    assert chosen == [40, 1]


def test_a_plug_in_of_the_wrong_shape_is_refused_before_any_search(new_study, fits):
    methods = {"Walk": Tuned(models.HierarchicalRank())}
    methods["Mine"] = Variant("Walk", H=lambda train: np.ones((2, 2)))
    with pytest.raises(InputError, match="must give a matrix of shape"):
        compared(new_study(), methods)
    assert [job.model.H is not None for job in fits] == [True]


def test_a_variants_class_goes_inside_a_wrapper_and_a_wrapper_around():
    class Mine(models.EASE):
        pass

    methods = {"Bare": models.EASE(7), "Wrapped": models.PopularTies(models.EASE(7))}
    for name, kind, inner in [("Wrapped", Mine, Mine), ("Bare", models.PopularTies, models.EASE)]:
        method = Variant(name, kind).among(methods)
        model = method.changed(method.model)
        assert (type(model), type(model.model)) == (models.PopularTies, inner)
        assert model.model.regularization == 7
