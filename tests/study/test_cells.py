"""A notebook whose cells are run in any order, edited, and run again after a restart."""

import sys

import pandas as pd
import pytest
from IPython.core.interactiveshell import InteractiveShell
from tiny import snapshot
from traitlets.config import Config

import recnb
from recnb.errors import InputError
from recnb.run_folder import read_record

CELLS = {
    "parameters": 'dataset = "sample"\nseed = 0\nquick = True\nout = "runs"\ntheta = 3',
    "read": """
from studies import FOLDS, Noisy
from recnb.study import Parameters, Readings, Study, Tuned, rules
from recnb.study.claims import Claim

class Checked(Parameters):
    theta: int

p = Checked.read(globals())""",
    "study": 'study = Study("toy", p, {"one": "One", "two": "Two"}, "auc")',
    "entrants": 'entrants = {"Ours": Noisy(a=p.theta), "Rival": Noisy(a=0)}',
    "first": """
@study.experiment("one")
def first():
    study.compare(entrants, FOLDS[:1])""",
    "first claim": 'study.add_claim(Claim(1, "", "", lambda: rules.beats(first, "Ours", "Rival")))',
    "second": """
readings = Readings({"Noise": {"none": {"b": 2}, "some": {"b": 3}}}).every()

@study.experiment("two")
def second():
    results = study.compare({"Tuned": Tuned(Noisy()), **entrants}, FOLDS[:1], readings=readings)
    study.test(results, [("Tuned", "Ours")])
    study.time("Nothing", lambda: None)
    study.keep("table", "table", "A table.", {"csv": b"a"})""",
    "second claim": """
def wins(reading):
    return rules.beats(second.under(reading), "Tuned", "Rival")

study.add_claim(Claim(2, "", "", wins, True, readings))""",
    "save": "folder = study.save()",
}
SET_UP = ["parameters", "read", "study", "entrants"]


class Notebook:
    """Runs cells in an IPython shell. JupyterLab sends each cell's id, and papermill does not."""

    def __init__(self):
        self.restart()

    def restart(self, sends_ids=True):
        self.sends_ids, self.shown = sends_ids, []
        InteractiveShell.clear_instance()
        self.shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
        self.shell.kernel = None
        self.shell.ast_node_interactivity = "none"
        self.shell.showtraceback = lambda *arguments, **options: None
        self.shell.display_pub.publish = lambda data, **options: self.shown.append(data)

    def __getitem__(self, name):
        return self.shell.user_ns[name]

    def run(self, *names, edit=("", "")):
        """Each name is that of a cell in `CELLS`, or else the source of a new cell."""
        for name in names:
            metadata = {"cellId": name} if self.sends_ids else {}
            self.shell.get_parent = lambda metadata=metadata: {"metadata": metadata}
            source = CELLS.get(name, name).replace(*edit)
            self.shell.run_cell(source, store_history=True).raise_error()


@pytest.fixture
def notebook(tmp_path, monkeypatch, sample):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setattr("recnb.study.study.load", lambda name: sample)
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    yield Notebook()
    InteractiveShell.clear_instance()


def test_a_part_of_a_run_loses_nothing_of_a_complete_one(notebook):
    notebook.run(*CELLS)
    folder = notebook["folder"]
    before, record = snapshot(folder), read_record(folder)
    notebook.restart()
    notebook.run(*SET_UP, "first", "save")
    after = snapshot(folder)
    assert notebook["folder"] == folder and read_record(folder) == record
    assert {path: sorted(content.splitlines()) for path, content in after.items()} == {
        path: sorted(content.splitlines()) for path, content in before.items()
    }


def test_the_record_says_what_really_ran_and_a_later_part_completes_it(notebook):
    notebook.run(*SET_UP, "first", "first claim", "save")
    assert list(read_record(notebook["folder"])["not_run"]) == ["two"]
    notebook.restart()
    notebook.run(*SET_UP, "second", "second claim", "save")
    assert read_record(notebook["folder"])["not_run"] == {}
    assert set(recnb.collect("runs").experiment) == {"one", "two"}
    assert list(notebook["study"].claims.verdict) == ["supported", "reproduced"]


@pytest.mark.parametrize(
    "edit", [("theta = 3", "theta = 6"), ("seed = 0", "seed = 1"), ('"sample"', '"shop"')]
)
def test_a_changed_parameter_gives_no_number_until_the_set_up_is_run_again(notebook, edit):
    notebook.run(*SET_UP, "first")
    notebook.run("parameters", edit=edit)
    for cell in ("first", "first claim", "save"):
        with pytest.raises(InputError, match="the study was set up with .* set-up cells again"):
            notebook.run(cell)


def test_each_step_of_a_half_repeated_set_up_is_caught(notebook):
    notebook.run(*SET_UP, "first", "first claim", "save")
    old = notebook["first"].mean("Ours")
    notebook.run("theta = 6", "read")
    with pytest.raises(InputError, match="set up with 3"):
        notebook.run("save")
    notebook.run("study")
    with pytest.raises(InputError, match="`first` was set under earlier parameters"):
        notebook.run("first claim")
    with pytest.raises(InputError, match="`entrants` was set under earlier parameters"):
        notebook.run("first")
    notebook.run("entrants", "first", "save")
    values = recnb.collect("runs").query("method == 'Ours'").set_index("theta").value
    assert values.to_dict() == pytest.approx({3: old, 6: notebook["first"].mean("Ours")})
    assert values[6] > values[3]


def test_a_cell_that_failed_does_not_pass_its_earlier_results_off_as_new(notebook):
    notebook.run(*SET_UP, "first", "theta = 0", *SET_UP[1:])
    with pytest.raises(ZeroDivisionError):
        notebook.run("first", edit=("study.compare", "1 / 0 or study.compare"))
    notebook.run("first claim")
    assert list(notebook["study"].claims.verdict) == ["not run"]


@pytest.mark.parametrize("value", ["{'Ours': Noisy()}", "first.frame"])
def test_a_variable_that_takes_a_parameters_name_is_explained(notebook, value):
    notebook.run(*SET_UP, "first", f"theta = {value}")
    with pytest.raises(InputError, match="variable of your own, rename it"):
        notebook.run("first")


def test_a_misspelt_parameter_is_caught_until_it_is_mended(notebook):
    notebook.run(*SET_UP)
    notebook.run("parameters", edit=("theta = 3", "thetta = 6"))
    with pytest.raises(InputError, match="'thetta'. Did you mean 'theta'"):
        notebook.run("first")
    notebook.run("parameters", "first")


@pytest.mark.parametrize("is_saved_between", [False, True])
def test_a_cell_whose_function_was_renamed_replaces_its_results(notebook, is_saved_between):
    notebook.run(*SET_UP, "first")
    if is_saved_between:
        notebook.run("save")
    notebook.run("entrants", edit=("Rival", "Other"))
    notebook.run("first", edit=("def first", "def renamed"))
    notebook.run("save")
    assert list(recnb.collect("runs").method) == ["Ours", "Other"]


def test_a_copied_cell_adds_and_may_not_reuse_a_label(notebook):
    notebook.run(*SET_UP, "first", CELLS["first"].replace("entrants", "{'Copy': Noisy()}"), "save")
    assert list(recnb.collect("runs").method) == ["Ours", "Rival", "Copy"]
    with pytest.raises(InputError, match="both called 'Ours'"):
        notebook.run(CELLS["first"].replace("entrants", "{'Ours': Noisy(a=5)}"))


def test_a_claim_is_judged_again_when_its_experiment_has_changed(notebook):
    notebook.run(*SET_UP, "first", "first claim")
    notebook.run("entrants", edit=("a=0", "a=6"))
    notebook.run("first", "save")
    assert list(pd.read_csv(notebook["folder"] / "claims.csv").verdict) == ["not supported"]


def test_only_a_reader_at_the_screen_is_shown_the_folders_whole_path(notebook, tmp_path):
    notebook.run(*SET_UP, "save")
    assert notebook.shown == [{"text/plain": f"The folder is {tmp_path / 'runs/toy/sample'}"}]
    notebook.restart(sends_ids=False)
    notebook.run(*SET_UP, "save")
    assert notebook.shown == []
