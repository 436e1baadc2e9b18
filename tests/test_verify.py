import json
import platform
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import CELLS, edit_cell, snapshot, succeed, write_notebook

from recnb.cli import main
from recnb.commands import notebooks
from recnb.commands.differences import run_differences, swap_allowance
from recnb.commands.tolerance import agrees
from recnb.commands.verify import unchecked_cells

RUN = "figures/tiny/sample"
TINY = "notebooks/tiny.ipynb"


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def move(path, metric, column, by):
    table = read(path)
    row = table.index[table.metric == metric][-1]
    table.loc[row, column] = repr(float(table.loc[row, column]) + by)
    table.to_csv(path, index=False)


def change_shown(project, cell_id, pattern, replacement):
    def change(cell):
        before = json.dumps(cell.outputs)
        for output in cell.outputs:
            for kind, text in output.data.items():
                output.data[kind] = re.sub(pattern, replacement, text)
        assert json.dumps(cell.outputs) != before

    edit_cell(project / TINY, cell_id, change)


def move_shown(project, by):
    """Move every AUC that the comparison shows."""
    change_shown(project, "comparison", r"0\.7\d{3}", lambda auc: f"{float(auc[0]) + by:.4f}")


def one_users_share(project, metric):
    return 1 / int(read(project / RUN / "results.csv").query("metric == @metric").n.iloc[-1])


@pytest.mark.parametrize(
    ("saved", "new", "expected"),
    [
        ("DOA 90.38 ± 0.29", "DOA 90.39 ± 0.28", True),
        ("DOA 90.38", "DOA 90.41", False),
        ("AUC 0.8199.", "AUC 0.8204.", True),
        ("AUC 0.8199", "AUC 0.8205", False),
        ("[+0.35, +0.46]", "[+0.37, +0.45]", True),
        ("gap  0.0000", "gap -0.0001", True),
        ("0.8123456", "0.81236", True),
        ("<td><b>0.8199</b></td>", "<td>0.8198</td>", True),
        ('<td style="left;font-weight:bold">', '<td style="left">', True),
        ("gap -0.0002", "gap +0.0002", False),
        ("gap −0.01", "gap +0.01", False),
        ("The best beta is 0.01", "The best beta is 0.03", False),
        ("alpha 0.8", "alpha 0.9", False),
        ("penalty 0.0001", "penalty 0.0005", False),
        ("penalty 1.0001e-05", "penalty 1.0002e-05", False),
        ("shift = -0.01", "shift = -0.02", False),
        ("beta 0.10-0.15", "beta 0.10-0.16", False),
        ("version 10.11.2", "version 10.12.2", False),
        ("3 of 5", "4 of 5", False),
        ("better 0.8199", "worse 0.8199", False),
    ],
)
def test_only_a_measured_number_has_a_tolerance(saved, new, expected):
    assert agrees(saved, new) is expected and agrees(new, saved) is expected


GRID = [float(f"{digits}e{power}") for digits in (1, 1.5, 2, 2.5, 3, 5) for power in range(-7, 4)]


def test_no_value_of_a_grid_passes_for_another():
    texts = [f"at {value:g}" for value in GRID]
    assert [(a, b) for a in texts for b in texts if a != b and agrees(a, b)] == []


@given(st.floats(0.0015, 1), st.floats(-0.0004, 0.0004))
def test_noise_in_a_mean_passes_however_it_rounds(mean, noise):
    assert agrees(f"{mean:.4f} and {-mean:+.4f}", f"{mean + noise:.4f} and {noise - mean:+.4f}")


@pytest.mark.parametrize(
    ("name", "metric", "column", "limit"),
    [
        ("results.csv", "macro_doa", "value", 0.02),
        ("results.csv", "auc", "value", 0.0005),
        ("results.csv", "ndcg_20", "value", "one user"),
        ("comparisons.csv", "macro_doa", "low", 0.02),
        ("by_power.csv", "auc", "mean", 0.0005),
    ],
)
def test_a_value_may_move_by_its_tolerance_and_no_more(
    finished, project, name, metric, column, limit
):
    if limit == "one user":
        limit = one_users_share(project, metric)
    move(project / RUN / name, metric, column, limit * 0.9)
    assert not list(run_differences(project / RUN, finished / RUN))
    move(project / RUN / name, metric, column, limit * 0.2)
    [difference] = run_differences(project / RUN, finished / RUN)
    assert name in difference


def test_only_a_swap_that_happened_widens_the_tolerance_of_shown_numbers(finished, project):
    share = one_users_share(project, "ndcg_20")
    move(project / RUN / "results.csv", "auc", "value", share / 2)
    assert swap_allowance(project / RUN, finished / RUN) == 0
    move(project / RUN / "results.csv", "ndcg_20", "value", share / 2)
    assert swap_allowance(project / RUN, finished / RUN) == pytest.approx(share / 2 + 0.0001)


READING = "id,reading,verdict,effect,low,high\n1,{},supported,{},-1,1"
CLAIM = "id,verdict,evidence,readings,holds\n1,{},By {} at {},4,{}"
OWN_METRIC = "method,power,metric,mean,n\nMine,{},serendipity,{},{}"


@pytest.mark.parametrize(
    ("name", "form", "saved", "noise", "changes"),
    [
        (
            "readings.csv",
            READING,
            ("0.0025", 0.005),
            ("0.0025", 0.02),
            [("0.0026", 0.005), ("0.0025", 0.03), ("0.0025", -0.005), ("0.0025", "")],
        ),
        (
            "claims.csv",
            CLAIM,
            ("depends", "+0.0002", 0.01, 3),
            ("depends", "+0.0004", 0.01, 3),
            [
                ("supported", "+0.0002", 0.01, 3),
                ("depends", "-0.0002", 0.01, 3),
                ("depends", "+0.0002", 0.03, 3),
                ("depends", "+0.0002", 0.01, 2),
            ],
        ),
        (
            "by_power.csv",
            OWN_METRIC,
            (0.0025, 0.5, 10),
            (0.0025, 0.5004, 10),
            [(0.0026, 0.5, 10), (0.0025, 0.5006, 10), (0.0025, 0.5, 11)],
        ),
    ],
)
def test_settings_signs_counts_and_verdicts_are_exact(
    project, tmp_path, name, form, saved, noise, changes
):
    new = tmp_path / "new"
    new.mkdir()
    for path in (project / RUN).iterdir():
        (new / path.name).write_bytes(path.read_bytes())
    (project / RUN / name).write_text(form.format(*saved))
    counts = []
    for values in [noise, *changes]:
        (new / name).write_text(form.format(*values))
        counts.append(len(list(run_differences(project / RUN, new))))
    assert counts == [0] + [1] * len(changes)


@pytest.mark.parametrize("name", ["claims.csv", "means.csv", "results.csv"])
def test_a_lost_row_or_file_is_a_difference(finished, project, name):
    path = project / RUN / name
    path.write_text("".join(path.read_text("utf-8").splitlines(keepends=True)[:-1]), "utf-8")
    assert list(run_differences(project / RUN, finished / RUN))
    if name != "results.csv":  # without which a folder is no run
        path.unlink()
        assert list(run_differences(project / RUN, finished / RUN)) == [f"{name} is not saved"]


@pytest.mark.parametrize(
    "change",
    [
        {"execution_count": None, "outputs": []},
        {"metadata": {"tags": ["nbval-ignore-output"]}, "source": "study.time('sum', sum)"},
        {"metadata": {"tags": ["timing", "nbval-skip"]}},
        {"source": "# NBVAL_SKIP\nprint(1)"},
    ],
)
def test_only_cells_tagged_as_timing_go_unchecked(project, capfd, change):
    assert not list(unchecked_cells(notebooks.read(project / TINY)))
    edit_cell(project / TINY, "comparison", lambda cell: cell.update(change))
    assert main(["verify", "tiny"]) == 1 and "cell comparison" in capfd.readouterr().out


def test_a_folder_of_format_1_is_refused_with_the_remedy(project, capfd):
    record = json.loads((project / RUN / "run.json").read_bytes())
    (project / RUN / "run.json").write_text(json.dumps(record | {"format": 1, "tuned": []}))
    assert main(["verify", "tiny"]) == 1
    printed = capfd.readouterr()
    assert "format 1" in printed.err and "recnb run" in printed.err and not printed.out


def test_verify_passes_on_noise_and_a_swap_and_writes_nothing(project, capfd):
    swap = one_users_share(project, "ndcg_20")
    assert swap > 0.001
    move(project / RUN / "results.csv", "auc", "value", 0.0001)
    move(project / RUN / "results.csv", "ndcg_20", "value", swap)
    move(project / RUN / "comparisons.csv", "ndcg_20", "high", swap / 2)
    move_shown(project, 0.001)
    before = snapshot(project)
    assert main(["verify", "tiny"]) == 0 and "agrees" in capfd.readouterr().out
    assert snapshot(project) == before


def test_verify_names_each_shown_or_plotted_value_that_moved(project, capfd):
    move(project / RUN / "by_power.csv", "auc", "mean", 0.0006)
    move_shown(project, 0.0006)
    change_shown(project, "first-screen", r"1\.00", "1.01")
    change_shown(project, "save", r"power of 0\.01", "power of 0.03")
    assert main(["verify", "tiny"]) == 1
    printed = capfd.readouterr().out
    assert "by_power.csv" in printed
    first_lines = ["from IPython", "@study.experiment", "@report.claim"]
    assert all(f"Cell outputs differ:\n{line}" in printed for line in first_lines)


@pytest.mark.slow
def test_a_part_of_a_run_is_verified_row_by_row(project, capfd):
    table = read(project / RUN / "results.csv")
    aucs = table.query("metric == 'auc' and method == 'Bestsellers'")
    lines = aucs.drop_duplicates("setting").index  # one at each power
    table.loc[lines, "value"] = "0.1"
    table.to_csv(project / RUN / "results.csv", index=False)
    assert main(["verify", "tiny", "-p", "powers", "2"]) == 1
    assert re.findall(r"results.csv, line (\d+)", capfd.readouterr().out) == [str(lines[1] + 2)]


@pytest.mark.slow
def test_a_listed_run_is_found_by_its_parameters(project, monkeypatch, capfd):
    monkeypatch.setattr("recnb.commands.progress.LOG_SECONDS", 1e9)
    notebook = notebooks.read(project / TINY)
    notebook.metadata.recnb.runs = [{"split": "time", "core": 2, "experiments": "comparison"}]
    notebooks.write(notebook, project / TINY)
    chosen = ["tiny", "-p", "split", "time", "-p", "core", "2"]
    assert main(["verify", *chosen]) == 1
    assert "no run of tiny on sample, core = 2, split = time" in capfd.readouterr().err
    assert main(["run", *chosen, "-p", "experiments", "comparison", "--out", "figures"]) == 0
    [folder] = project.glob("figures/tiny/sample-*")
    move(folder / "by_power.csv", "auc", "mean", 0.01)
    capfd.readouterr()
    assert main(["verify", *chosen]) == 1
    heading, difference = capfd.readouterr().out.splitlines()
    assert heading.endswith(folder.name) and "by_power.csv" in difference


ROUNDING = """\
@study.experiment("comparison")
def comparison():
    def groups(train, test):
        return np.where(test.rows < 8, "eight users", "the others")

    names = ["WALS", "SOCCF", "PureSVD", "EASE", "ItemKNN", "HierarchicalRank"]
    rivals = {name: getattr(models, name)() for name in names}
    results = study.compare(rivals, folds[:1], ["auc", "macro_doa", "recall_10"])
    report.means(results, "means", "The means.")
    pairs = [("WALS", name) for name in names[1:]]
    report.tests(study.test(results, pairs, results.metrics), "tests", "The tests.")
    study.compare({"WALS, by group": rivals["WALS"]}, folds[:1], ["auc", "recall_10"], groups)"""


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="names an x86 processor")
def test_a_run_verifies_on_an_older_processor(tmp_path):
    cells = {name: CELLS[name] for name in ("parameters", "setup")}
    cells |= {"comparison": ROUNDING, "save": "report.save()"}
    write_notebook(tmp_path / TINY, cells)
    succeed(tmp_path, "run", "tiny", "--out", "figures", "--update-notebooks")
    assert read(tmp_path / RUN / "results.csv").method.nunique() == 7
    older = {"NUMBA_CPU_NAME": "generic", "OPENBLAS_CORETYPE": "Nehalem"}
    assert "agrees" in succeed(tmp_path, "verify", "tiny", env=older).stdout
