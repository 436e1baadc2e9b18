"""The three notebooks, on the sample. Most tests run their cells in this process, to see in."""

import hashlib
import json
from dataclasses import replace
from statistics import median

import numpy as np
import pandas as pd
import pytest
from in_process import ROOT, STUDY, source_of
from tiny import succeed

import recnb
from recnb import models, splits
from recnb.commands import notebooks
from recnb.errors import Diverged
from recnb.run_folder import read_record
from recnb.study import Variant
from recnb.study.saved import find_runs

every_notebook = pytest.mark.parametrize("name", STUDY)


@every_notebook
def test_the_demo_runs_by_papermill_and_passes_nbval(name, tmp_path):
    succeed(tmp_path, "run", name, "--demo")
    folder = tmp_path / "runs" / name / "sample"
    record = read_record(folder)
    assert set(record["not_run"]) <= {"scaling", "comparison"}  # too small, and not MovieLens
    assert set(recnb.collect(folder).status) <= {"ok", "no test rating to judge"}
    assert "not run" not in set(pd.read_csv(folder / "claims.csv").verdict)
    shown = [each for each in record["exhibits"] if each["kind"] != "text"]
    assert all("synthetic" in each["caption"] for each in shown)
    assert '"stderr"' not in (folder / "executed.ipynb").read_text(encoding="utf-8")
    succeed(tmp_path, "verify", folder / "executed.ipynb", "--figures", "runs")


@every_notebook
def test_the_committed_notebook_is_executed_clean_and_short(name):
    notebook = source_of(name)
    assert notebook == notebooks.tidied(notebook, keep_injected=False)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in code)
    outputs = [output for cell in code for output in cell.outputs]
    assert not [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"]
    assert "image/png" in {kind for output in code[0].outputs for kind in output.data}
    assert median(len(list(filter(None, cell.source.splitlines()))) for cell in code) < 8


def test_every_released_exhibit_is_still_made():
    """A thesis may input any of them."""
    released = json.loads((ROOT / "tests" / "released_exhibits.json").read_text())
    for run, names in released.items():
        today = {each["name"] for each in read_record(ROOT / "figures" / run)["exhibits"]}
        assert set(names.split()) - today == set(), run


def with_other_test_ratings(data, is_test):
    """Every test rating gets another value, another item where one is free, and other tags."""
    random = np.random.default_rng(0)
    columns, values, tags = data.columns.copy(), data.values.copy(), data.tags.copy()
    is_taken = data.binary.toarray() > 0
    is_taken[tags["row"], tags["column"]] = True
    for k in np.flatnonzero(is_test):
        user, old = data.rows[k], columns[k]
        columns[k] = random.choice(np.flatnonzero(~is_taken[user]))
        is_taken[user, columns[k]] = True
        values[k] = 9 - values[k]  # off the scale, too
        own = (data.tags["row"] == user) & (data.tags["column"] == old)
        tags.loc[own, ["column", "tag"]] = [columns[k], data.tags["tag"].iloc[0]]
    return replace(data, columns=columns, values=values, tags=tags)


@pytest.mark.slow
@every_notebook
def test_nothing_learned_depends_on_the_test_ratings(name, run, sample, monkeypatch, tmp_path):
    for protocol in (splits.KFold, splits.LeaveOneOut):
        monkeypatch.setattr(protocol, "folds", lambda self, _=None: [splits.Fold(self, 0)])
    fit = models.Model.fit

    def learned(data):
        fits = []

        def spy(model, train):
            fit(model, train)
            scores = np.ascontiguousarray(model.score_rows(np.arange(train.shape[0])))
            fits.append((repr(model), hashlib.sha256(scores).hexdigest()))
            return model

        monkeypatch.setattr(models.Model, "fit", spy)
        monkeypatch.setattr("recnb.study.study.load", lambda _: data)
        monkeypatch.setenv("RECNB_CACHE", str(tmp_path / data.fingerprint))
        return fits, run(name)

    fits, first = learned(sample)
    is_test = first["folds"][0].protocol.is_test(sample, 0)
    other_fits, second = learned(with_other_test_ratings(sample, is_test))
    assert len(fits) > 50 and fits == other_fits
    before, after = first["study"], second["study"]
    assert len(before.tuned) and before.tuned.equals(after.tuned)
    assert not first["saved"].value.equals(second["saved"].value)


def another(value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, list):
        return value[1:]
    if value is None:
        return 3
    return value - 1 if isinstance(value, int) and value > 2 else value / 2 + isinstance(value, int)


@pytest.mark.slow
@every_notebook
def test_every_parameter_changes_what_is_measured(name, run, invented):
    """With invented measurements, so that nothing is fitted."""
    asked = invented(lambda *_: 0.5)

    def design(**parameters):
        asked.clear()
        data = run(name, **parameters)["data"]
        return [data.fingerprint, *asked]

    usual = design()
    declared = notebooks.parameters(source_of(name))
    changes = {key: another(value) for key, value in declared.items() if not isinstance(value, str)}
    changes |= {"seed": 1, "quick": False, "experiments": "comparison", "split": "time"}
    changes |= {"methods": list(run(name)["styles"])[1], "extra_metrics": ["mrr_5"], "core": 10}
    changes |= dict.fromkeys({"repeats"} & set(declared), 1)
    assert [key for key, value in changes.items() if design(**{key: value}) == usual] == []


@pytest.mark.slow
@every_notebook
def test_after_the_set_up_each_section_runs_on_its_own(name, run, invented):
    invented(lambda *_: 0.5)
    cells = [cell.source for cell in source_of(name).cells]
    end = next(place for place, source in enumerate(cells) if "The set-up ends here" in source)
    starts = [place for place, source in enumerate(cells) if source.startswith("## ")]
    sections = [range(a, b) for a, b in zip(starts, starts[1:], strict=False) if a > end]
    assert len(sections) > 6
    for section in sections:
        assert run(name, places=[*range(end + 1), *section])["study"].save().is_dir()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "papers"),
    [("hierarchical_rank", "Algorithm 1"), ("icpmf", "ICPMF"), ("soccf", "SOCCF")],
)
def test_a_readers_methods_join_the_comparison_and_its_tests(name, papers, run, tmp_path):
    class Mine(models.Biases if name == "icpmf" else models.Popularity):
        pass

    extras = {"<b>50% & $x$": Mine(), "Placebo": Variant(papers)}
    means = run(name, extras, experiments="comparison", split="time", core=3)["saved"]
    means = means.query("setting == '{}'").pivot_table("value", "metric", "method")
    assert means["Placebo"].equals(means[papers])
    [folder] = find_runs(tmp_path)
    assert "<b>50% & $x$" in set(pd.read_csv(folder / "comparisons.csv").against)
    assert "not the paper's protocol" in (folder / "abstract.md").read_text("utf-8")


OWN_DATA = {
    "tiny": (10, 12, 0.42, True),
    "tiny, ratings alone": (10, 12, 0.42, False),
    "one-class": (40, 30, 0.2, True),
    "very sparse": (150, 200, 0.004, True),
    "very dense": (20, 15, 0.97, True),
}


@pytest.mark.slow
@every_notebook
@pytest.mark.parametrize("case", OWN_DATA)
def test_awkward_data_runs_to_the_end_with_no_published_value(name, case, run, tmp_path):
    users, items, share, has_sides = OWN_DATA[case]
    random, folder = np.random.default_rng(0), tmp_path / "mine"
    rows, columns = np.nonzero(random.random((users, items)) < share)
    files = {"ratings": {"user": rows, "item": columns}}
    if case != "one-class":
        files["ratings"]["rating"] = random.integers(1, 6, len(rows))
    if has_sides:
        words = random.choice(["fox", "hen", "owl"], items)
        for side, column in [("blocks", "block"), ("tags", "tag"), ("summaries", "text")]:
            files[side] = {"item": range(items), column: words}
        files["trust"] = {"user": range(users), "friend": random.permutation(users)}
    folder.mkdir()
    for side, table in files.items():
        pd.DataFrame(table).to_csv(folder / f"{side}.csv", index=False)
    run(name, dataset=str(folder))
    results = recnb.collect(tmp_path / "runs")
    is_measured = results.status == "ok"
    assert (
        np.isfinite(results.value[is_measured]).all() and results.value[~is_measured].isna().all()
    )
    assert is_measured.any() or (name, case) == ("icpmf", "one-class")
    claims = pd.read_csv(next((tmp_path / "runs").rglob("claims.csv")), dtype=str).set_index("id")
    if not has_sides:
        assert claims.verdict["4"] == "not testable"
    for table in (tmp_path / "runs").rglob("*.csv"):
        assert "published" not in table.read_text("utf-8").partition("\n")[0].lower(), table


def test_a_diverging_model_stops_the_run_and_writes_nothing(run, tmp_path):
    steep = {"Steep": models.OCCF(learning_rate=1000)}
    with pytest.raises(Diverged, match="OCCF.*learning_rate=1000"):
        run("soccf", experiments="comparison", extra_methods=steep)
    assert not find_runs(tmp_path)


@every_notebook
def test_the_last_cell_saves_when_the_sections_before_it_were_skipped(name, run):
    cells = [cell.source for cell in source_of(name).cells]
    end = next(place for place, source in enumerate(cells) if "The set-up ends here" in source)
    study = run(name, places=[*range(end + 1), len(cells) - 1])["study"]
    assert set(read_record(study.save())["not_run"]) >= {"readings", "beyond"}
