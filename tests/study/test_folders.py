"""A run's folder: which one it is, what survives in it, and how it is read again."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
from studies import Noisy, compared, saved
from tiny import snapshot

import recnb
from recnb import models, run_folder
from recnb.errors import InputError, RecnbError
from recnb.run_folder import FORMAT, read_record
from recnb.study.saved import read_claims

FORMAT_1 = Path(__file__).parents[1] / "format1" / "soccf" / "sample-9e1484ce"


def methods_in(folder):
    return set(recnb.collect(folder).method)


def test_different_runs_never_share_a_folder(new_study, tmp_path, sample):
    folders = [tmp_path / "a" / "mine", tmp_path / "b" / "mine", tmp_path / "sample"]
    for folder in folders:
        folder.mkdir(parents=True)
        sample.ratings[:500].to_csv(folder / "ratings.csv", index=False)
    variants = [{"quick": True}, {"quick": True, "seed": 1}, {}]
    variants += [{"dataset": str(folder)} for folder in folders]
    names = [saved(new_study(**variant)).name for variant in variants]
    assert (names[0], names[3], len(set(names))) == ("sample", "mine", 6)
    assert [saved(new_study(**variant)).name for variant in variants[::-1]] == names[::-1]
    gathered = recnb.collect(tmp_path / "runs")
    assert gathered.groupby(["dataset", "seed", "quick", "experiments"]).ngroups == 6


def test_a_folder_of_the_users_ratings_is_never_taken(new_study, tmp_path, sample):
    books = tmp_path / "toy" / "books"
    books.mkdir(parents=True)
    sample.ratings[:500].to_csv(books / "ratings.csv", index=False)
    before = snapshot(books)
    study = new_study(dataset=str(books), out=str(tmp_path))
    study.keep("ratings", "table", "Ratings.", {"csv": b"a table\n"})
    assert methods_in(saved(study)) == {"P"} and snapshot(books) == before


def test_a_users_file_under_a_name_that_a_later_run_writes_is_kept(new_study):
    folder = saved(new_study())
    (folder / "summary.csv").write_text("mine")
    before, study = snapshot(folder), new_study()
    study.keep("summary", "table", "A summary.", {"csv": b"ours"})
    with pytest.raises(InputError, match="summary.csv was not written by recnb"):
        saved(study, "later")
    assert snapshot(folder) == before
    (folder / "summary.csv").rename(folder / "mine.csv")
    assert methods_in(study.save()) == {"later"} and (folder / "mine.csv").read_text() == "mine"


def test_runs_with_other_extra_methods_have_other_folders(new_study):
    def run(extras):
        study = new_study(quick=True)
        compared(study, {"P": models.Popularity()} | study.extras(extras))
        return study.save()

    choices = [{"Mine": Noisy(a=1)}, {"Mine": Noisy(a=2)}, {}]
    found = [run(extras) for extras in choices]
    assert [methods_in(each) for each in found] == [{"P", "Mine"}, {"P", "Mine"}, {"P"}]
    assert len(set(found)) == 3 and found[2].name == "sample" and run(choices[0]) == found[0]


def test_the_record_names_extra_methods_and_their_libraries(new_study):
    @dataclass
    class Wrapped(Noisy):
        def learn(self, train):
            import joblib

            joblib.hash(super().learn(train))

    study = new_study()
    compared(study, study.extras([Wrapped(a=1)]))
    record = read_record(study.save())
    assert list(record["extra_methods"]) == ["Wrapped"] and "joblib" in record["versions"]


def test_saving_again_drops_our_old_files_and_keeps_the_users(new_study):
    def run(table):
        study = new_study()
        study.experiment("one")(lambda: study.keep(table, "table", "", {"csv": b"a\n"}))
        return study.save()

    folder = run("old")
    (folder / "notes.txt").write_text("mine")
    run("new")
    assert (folder / "notes.txt").read_text() == "mine" and not (folder / "old.csv").exists()


def test_a_part_of_a_run_keeps_the_executed_notebook_and_a_whole_run_drops_it(new_study):
    folder = saved(new_study())
    run_folder.add_file(folder, run_folder.EXECUTED, b"{}")
    new_study().save()
    assert (folder / run_folder.EXECUTED).exists()
    saved(new_study())
    assert not (folder / run_folder.EXECUTED).exists()


def test_results_from_other_data_are_never_joined(new_study, sample, tmp_path):
    def run(ratings, experiment):
        sample.ratings[:ratings].to_csv(tmp_path / "shop" / "ratings.csv", index=False)
        study = new_study(dataset=str(tmp_path / "shop"))
        compared(study, {experiment: models.Popularity()}, experiment)
        return study.save()

    (tmp_path / "shop").mkdir()
    assert [methods_in(each) for each in (run(500, "one"), run(600, "two"))] == [{"one"}, {"two"}]


def test_a_folder_that_is_a_link_stays_one(new_study, tmp_path):
    folder = saved(new_study(), "earlier")
    folder.symlink_to(folder.rename(tmp_path / "elsewhere"))
    for name in ("later", "latest"):
        assert saved(new_study(), name) == folder
    assert folder.is_symlink() and methods_in(tmp_path / "elsewhere") == {"latest"}
    assert methods_in(saved(new_study(seed=1), "other").parent) == {"latest", "other"}


def test_an_out_that_cannot_be_made_is_refused_by_the_set_up(new_study, tmp_path):
    (tmp_path / "file").write_text("")
    with pytest.raises(InputError, match="cannot be saved in .*file.* another `out`"):
        new_study(out=str(tmp_path / "file" / "runs"))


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
    assert methods_in(folder.parent) == {"earlier"}


def test_a_kill_in_the_middle_of_the_swap_is_mended_by_the_next_run(new_study):
    folder = saved(new_study(), "earlier")
    folder.rename(folder.with_name(f".{folder.name}.previous"))
    saved(new_study(seed=1), "other")
    assert methods_in(folder) == {"earlier"}


def test_a_file_that_is_open_on_windows_loses_neither_run(new_study, monkeypatch):
    folder, study, rename = saved(new_study(), "earlier"), new_study(), Path.rename

    def as_on_windows(path, target):
        if path == folder:
            raise PermissionError(13, "Access is denied")
        return rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", as_on_windows)
        with pytest.raises(RecnbError, match=f"open in another program.*{folder.name}-new-1"):
            saved(study, "later")
    assert methods_in(folder) == {"earlier"} and methods_in(f"{folder}-new-1") == {"later"}
    assert study.save() == folder and methods_in(folder) == {"later"}


@pytest.mark.parametrize("label", ["50% & more_", "<b>x</b>", "$x$", "=1+1", "NA", "007", "书,α"])
def test_collect_gives_labels_back_unchanged(new_study, label):
    assert methods_in(saved(new_study(), label)) == {label}


def test_the_tables_have_the_columns_that_the_manual_gives(new_study):
    folder = saved(new_study())
    manual = (Path(__file__).parents[2] / "docs" / "results.md").read_text(encoding="utf-8")
    for name in ["results", "comparisons", "claims", "readings", "timings"]:
        [line] = [each for each in manual.splitlines() if each.startswith(f"| `{name}.csv`")]
        assert f"`{', '.join(pd.read_csv(folder / f'{name}.csv'))}`" in line


def test_a_newer_format_is_refused(new_study):
    record = saved(new_study()) / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": FORMAT + 1}))
    with pytest.raises(InputError, match="newer"):
        recnb.collect(record.parent)


def test_format_1_opens_whole_beside_format_2(new_study, tmp_path):
    shutil.copytree(FORMAT_1, tmp_path / "runs" / "soccf" / FORMAT_1.name)
    saved(new_study())
    gathered = recnb.collect(tmp_path / "runs")
    assert set(gathered.notebook) == {"soccf", "toy"}
    found, written = gathered[gathered.notebook == "soccf"], pd.read_csv(FORMAT_1 / "results.csv")
    assert "auc_warm" in set(written.metric)
    written["metric"] = written.metric.replace("auc_warm", "auc_warm_v1")
    pd.testing.assert_frame_equal(found[written.columns], written, check_dtype=False)
    assert set(found.theta) == {0.15}

    claims, written = read_claims(FORMAT_1), pd.read_csv(FORMAT_1 / "claims.csv", dtype=str)
    assert claims[written.columns].equals(written) and claims.paper.all()
    assert list(claims.readings) == [1, 1, 0, 0, 0, 0, 0]
    assert all("grid" in row for row in read_record(FORMAT_1)["tuned"])


def test_a_folder_of_format_1_is_never_replaced(new_study, tmp_path):
    old = shutil.copytree(FORMAT_1, tmp_path / "runs" / "toy" / "sample")
    before = snapshot(old)
    assert saved(new_study(quick=True)) != old and snapshot(old) == before
