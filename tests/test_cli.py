import io
import json
import shutil
import sys

import psutil
import pytest
from lxml import html
from nbformat.v4 import new_markdown_cell
from tiny import (
    PARAMETERS,
    call,
    edit_cell,
    finish,
    snapshot,
    start,
    succeed,
    tables,
    write_bare,
    write_notebook,
    write_tiny,
)
from tqdm import tqdm

import recnb
from recnb.cli import main
from recnb.commands import notebooks, progress
from recnb.commands.execute import execute
from recnb.commands.run import plan


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RECNB_JOBS", "1")


@pytest.fixture
def installed(tmp_path_factory, monkeypatch):
    """Three packaged notebooks, of which two make the study."""
    folder = tmp_path_factory.mktemp("installed") / "notebooks"
    cells = {"parameters": PARAMETERS}
    marks = {"study": True, "datasets": ["lastfm"], "runs": [{"split": "time"}]}
    write_notebook(folder / "first.ipynb", cells, recnb=marks)
    write_notebook(folder / "own.ipynb", cells)
    write_notebook(folder / "second.ipynb", {"parameters": "out = 'runs'"}, recnb={"study": True})
    monkeypatch.setattr(notebooks, "PACKAGED", folder)
    return folder


def planned(names, parameters):
    runs = plan(names, parameters, whole_study=True)
    return [(run.path.stem, run.parameters) for run in runs]


def test_the_notebooks_metadata_says_what_the_study_is(installed):
    first = [("first", {}), ("first", {"dataset": "lastfm"}), ("first", {"split": "time"})]
    assert planned([], {}) == [*first, ("second", {})]
    assert planned(["first"], {"split": "last"}) == [
        ("first", {"split": "last"}),
        ("first", {"split": "last", "dataset": "lastfm"}),
    ]


def test_a_parameter_goes_only_to_the_notebooks_that_declare_it(installed):
    assert planned([], {"dataset": "shop"}) == [("first", {"dataset": "shop"}), ("second", {})]


def test_an_executed_copy_is_one_run(installed):
    notebook = notebooks.read(installed / "first.ipynb")
    notebook.cells[0].metadata.tags.append(notebooks.INJECTED)
    notebooks.write(notebook, installed / "first.ipynb")
    assert planned(["first"], {}) == [("first", {})]


def test_init_copies_every_notebook_and_keeps_edited_ones(installed, tmp_path):
    assert main(["init", "."]) == 0
    assert {path.stem for path in tmp_path.glob("notebooks/*")} == {"first", "own", "second"}
    edited = tmp_path / "notebooks" / "own.ipynb"
    assert notebooks.find("own").resolve() == edited
    edited.write_text("mine")
    assert main(["init", "."]) == 0 and edited.read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run first -p powrs 2", "Did you mean 'powers'?"),
        ("run frist", "Did you mean 'first'?"),
        ("run --update-notebooks", "recnb init"),
        ("run first --update-notebooks -p out elsewhere", "leave out -p"),
        ("fetch ml100k", "ml-100k"),
        ("verify first", "holds no run"),
        ("verify first --jobs 0", "--jobs"),
        ("appendix nowhere", "nowhere"),
        ("html nothing.ipynb", "nothing.ipynb"),
    ],
)
def test_a_mistake_is_one_line_before_anything_runs(installed, capfd, arguments, message):
    before = snapshot(installed)
    assert main(arguments.split()) == 1
    printed = capfd.readouterr()
    [line] = printed.err.splitlines()
    assert message in line and not printed.out
    assert snapshot(installed) == before


def test_only_in_its_checkout_may_a_packaged_notebook_be_updated(installed, monkeypatch):
    assert notebooks.is_installed(installed / "first.ipynb")
    monkeypatch.chdir(installed.parent)
    assert not notebooks.is_installed(notebooks.find("first"))
    monkeypatch.setattr(notebooks, "_PACKAGE", installed.parent)  # as in a wheel
    assert notebooks.is_installed(notebooks.find("first"))


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("--help", ["numpy", "nbformat", "psutil"]),
        ("run nothing", ["numba", "pandas", "scipy", "lark"]),
    ],
)
def test_a_command_imports_only_what_it_needs(tmp_path, arguments, unwanted):
    done = call(tmp_path, *arguments.split(), env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "recnb.cli" in imported and imported.isdisjoint(unwanted)


def test_a_value_arrives_as_text_and_a_bug_is_two_lines_and_a_notebook(tmp_path, capfd):
    write_bare(tmp_path, "raise ValueError(repr(dataset))")
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs/failed.ipynb").write_text("mine")
    assert main(["run", "bare", "-p", "dataset", "1.10"]) == 1
    problem, where = capfd.readouterr().err.splitlines()
    assert problem == "recnb: ValueError: '1.10'" and where.endswith("failed-2.ipynb")
    assert "Traceback" in (tmp_path / "runs/failed-2.ipynb").read_text("utf-8")
    assert (tmp_path / "runs/failed.ipynb").read_text() == "mine"


def test_an_executed_copy_keeps_the_parameters_that_it_ran_with(tmp_path, capfd):
    notebook = notebooks.read(write_bare(tmp_path, "assert seed == 0, (dataset, seed)"))
    executed, _ = execute(notebook, {"dataset": "shop", "out": "runs"}, "bare")
    notebooks.write(notebooks.tidied(executed, keep_injected=True), tmp_path / "executed.ipynb")
    assert main(["run", "executed.ipynb", "-p", "seed", "1"]) == 1
    printed = capfd.readouterr()
    assert "on shop" in printed.out and "('shop', '1')" in printed.err
    assert main(["run", "executed.ipynb", "--update-notebooks"]) == 1
    assert "executed copy" in capfd.readouterr().err


def test_the_kernel_is_this_interpreter_and_needs_no_encryption(tmp_path, monkeypatch):
    decoy = tmp_path / "jupyter" / "kernels" / "python3"
    decoy.mkdir(parents=True)
    spec = {"argv": [sys.executable, "-c", "exit(1)"], "display_name": "", "language": "python"}
    (decoy / "kernel.json").write_text(json.dumps(spec))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    monkeypatch.setattr("zmq.has", lambda capability: capability != "curve")
    notebook = notebooks.read(write_bare(tmp_path, "import sys; print(sys.prefix)"))
    executed, _ = execute(notebook, {"out": "runs"}, "bare")
    assert executed.cells[-1].outputs[0].text.strip() == sys.prefix


def test_a_wrong_value_for_a_later_notebook_stops_before_the_first(tmp_path, capfd):
    write_bare(tmp_path, "open('ran', 'w')")
    cells = {"parameters": PARAMETERS, "setup": "int(seed)"}
    write_notebook(tmp_path / "notebooks/later.ipynb", cells)
    assert main(["run", "bare", "later", "-p", "seed", "many"]) == 1
    assert "'many'" in capfd.readouterr().err and not (tmp_path / "ran").exists()


def test_the_demos_notebooks_run_at_once_and_an_error_ends_them_all(tmp_path, monkeypatch, capfd):
    monkeypatch.delenv("RECNB_JOBS")
    monkeypatch.setattr("recnb.commands.run.cpu_count", lambda: 4)
    write_bare(tmp_path, "import os, time; os.mkdir(str(os.getpid())); time.sleep(600)")
    wait = "import glob, os, time\nwhile not glob.glob('[0-9]*'): time.sleep(0.1)"
    fail = "raise ValueError(os.environ['RECNB_JOBS'] + ' jobs')"
    cells = {"parameters": PARAMETERS, "wait": wait, "fail": fail}
    write_notebook(tmp_path / "notebooks/second.ipynb", cells)
    assert main(["run", "bare", "second", "--demo"]) == 1
    assert capfd.readouterr().err.startswith("recnb: ValueError: 2 jobs")
    [kernel] = tmp_path.glob("[0-9]*")
    assert not psutil.pid_exists(int(kernel.name))


def test_a_log_gets_a_plain_line_now_and_then(monkeypatch, capsys):
    clock = iter([0, 1, 25, 25, 30, 50, 51, 51])
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock))
    log = progress.Progress("tiny")
    for done in (1, 5, 6, None, 0):
        log.show("" if done is None else tqdm.format_meter(done, 20, 25, 78, "Table 1: AUC"))
    assert capsys.readouterr() == (
        "  tiny, Table 1: AUC: 5 of 20 fits done, 01:15 left\n"
        "  tiny, Table 1: AUC: 0 of 20 fits done\n",
        "",
    )


def test_a_terminal_gets_the_bar_and_no_lines(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(progress, "LOG_SECONDS", 0)
    monkeypatch.setattr(sys, "stdout", terminal)
    monkeypatch.setattr(sys, "stderr", terminal)
    progress.Progress("tiny").show(bar := tqdm.format_meter(5, 20, 25, 78, "Table 1"))
    assert terminal.getvalue().strip() == bar and "\n" not in terminal.getvalue()


def test_a_stored_notebook_keeps_its_marks_and_has_its_first_screen(finished):
    stored = notebooks.read(finished / "notebooks/tiny.ipynb")
    assert stored.metadata.recnb == {"datasets": []} and not notebooks.injected(stored)
    assert stored.cells[0].outputs[0].data == {"text/plain": "The best power is 1.00."}
    copy = notebooks.read(finished / "figures/tiny/sample/executed.ipynb")
    assert notebooks.injected(copy) == {"out": "figures"}


def test_a_page_keeps_its_headers_and_formulas_and_loads_nothing(project):
    path = project / "notebooks/tiny.ipynb"
    notebook = notebooks.read(path)
    notebook.cells.append(new_markdown_cell(r"The mean is $\frac{1}{n} \sum_i x_i$."))
    notebooks.write(notebook, path)
    assert main(["html", str(path)]) == 0
    page = html.parse(path.with_suffix(".html"))
    assert "Method" in page.xpath("//table//tr[1]//text()") and page.xpath("//math//mfrac")
    sources = page.xpath("//@src | //link/@href")
    assert sources and all(source.startswith("data:") for source in sources)
    assert not any("http" in script for script in page.xpath("//script/text()"))


def test_editing_a_model_takes_effect_and_the_log_follows_the_fits(project, monkeypatch, capfd):
    def auc():
        return recnb.collect("figures").query("metric == 'auc'").groupby("method").value.mean()

    def negate(cell):
        cell.source = cell.source.replace("= train", "= -train")

    before = auc()
    edit_cell(project / "notebooks/tiny.ipynb", "own-model", negate)
    monkeypatch.setattr(progress, "LOG_SECONDS", 0)
    assert main(["run", "tiny", "--out", "figures"]) == 0
    assert auc()["Bestsellers"] == pytest.approx(1 - before["Bestsellers"], abs=1e-6)
    assert " fits done" in capfd.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [("-p powers [1,-2]", "Parameter powers"), ("--out notebooks/tiny.ipynb/runs", "`out`")],
)
def test_a_mistake_that_the_set_up_finds_is_one_line(project, capfd, options, message):
    assert main(["run", "tiny", *options.split()]) == 1
    [line] = capfd.readouterr().err.splitlines()
    assert message in line


@pytest.mark.slow
def test_a_stored_notebook_changes_only_with_its_results(project):
    def without_times():
        cells = notebooks.read(project / "notebooks/tiny.ipynb").cells
        return [cell for cell in cells if cell.id != "timing"]

    before = without_times()
    shutil.rmtree(project / "figures")
    succeed(project, "run", "tiny", "--out", "figures", "--update-notebooks")
    assert without_times() == before


@pytest.mark.slow
def test_plain_papermill_runs_side_by_side_and_catches_a_misspelt_name(finished, tmp_path):
    """Two of the runs are the same, so they write one folder at once."""
    tiny = write_tiny(tmp_path)
    options = ["-p seed 0", "-p seed 0", "-p powers [1,3] -p out other", "-p powrs 2"]
    calls = [
        start(tmp_path, tiny, f"{number}.ipynb", *each.split(), module="papermill")
        for number, each in enumerate(options)
    ]
    *runs, misspelt = map(finish, calls)
    assert [run.returncode for run in runs] == [0, 0, 0]
    assert misspelt.returncode != 0 and "Did you mean 'powers'?" in misspelt.stderr
    assert tables(tmp_path / "runs") == tables(finished / "figures")
    assert set(recnb.collect("other").powers) == {(1, 3)}
