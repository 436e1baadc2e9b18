"""The reference names all that is public and all that the notebooks use, and nothing else."""

import ast
import inspect
import re
from importlib import import_module
from pathlib import Path

import nbformat
import pytest

import recnb
from recnb import errors, features, metrics, models, splits
from recnb.report import Report, appendix, palette
from recnb.study import Parameters, Readings, Results, Study, Tuned, rules
from recnb.study.claims import Ruling
from recnb.study.readings import Reading
from recnb.study.significance import Estimate

ROOT = Path(__file__).parents[1]
REFERENCE = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
CODE = " ".join(re.findall(r"`([^`]+)`", REFERENCE))
DOTTED = set(re.findall(r"\b(\w+)\.(\w+)", CODE))

MODULES = {"recnb": recnb} | {
    module.__name__.rpartition(".")[2]: module
    for module in [errors, features, metrics, models, splits, rules, palette, appendix]
}
MODELS = [each for each in vars(models).values() if isinstance(each, type)]
# What the reference calls an object of each class.
CLASSES = {
    "study": [Study],
    "report": [Report],
    "data": [recnb.Dataset],
    "protocol": [splits.Protocol],
    "fold": [splits.Fold],
    "parts": [splits.Parts],
    "metric": [metrics.Metric],
    "model": MODELS,
    "tuned": [Tuned],
    "readings": [Readings],
    "reading": [Reading],
    "results": [Results],
    "estimate": [Estimate],
    "ruling": [Ruling],
    "Parameters": [Parameters],
}


def members(kinds):
    """What recnb's own code defines on these classes, or sets on their objects."""
    names = set()
    for kind in {base for each in kinds for base in each.__mro__}:
        if kind.__module__.startswith("recnb"):
            names |= {*vars(kind), *inspect.get_annotations(kind)}
            for function in filter(inspect.isfunction, vars(kind).values()):
                if function.__code__.co_filename.startswith(str(Path(recnb.__file__).parent)):
                    names |= set(re.findall(r"self\.(\w+)", inspect.getsource(function)))
    return names


MEMBERS = {name: members(kinds) for name, kinds in CLASSES.items()}
SETTINGS = {name for kind in MODELS for name in getattr(kind, "__dataclass_fields__", ())}


def is_named(name):
    return re.search(rf"\b{name}\b", CODE) is not None


def undocumented(source):
    """The names of recnb that this code imports or uses, and that the reference lacks.

    On a module, `study` or `report`, the reference must have the name on that very thing. The
    class of any other variable is unknown, so there it must have the name on something.
    """
    tree, missing = ast.parse(source), set()
    ours = set().union(*MEMBERS.values()) - SETTINGS - Parameters.model_fields.keys()
    known = {name for _, name in DOTTED} | {"_replace"}  # which every named tuple has
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            missing |= {a.name for a in node.names if a.name.startswith("recnb.")}
        elif isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "recnb":
            if f"\n## {node.module}\n" not in REFERENCE:
                missing.add(node.module)
            missing |= {alias.name for alias in node.names if not is_named(alias.name)}
        elif isinstance(node, ast.Attribute):
            owner = getattr(node.value, "id", None)
            if owner in [*MODULES, "study", "report"]:
                if (owner, node.attr) not in DOTTED:
                    missing.add(f"{owner}.{node.attr}")
            elif owner not in ("self", "np", "pd") and node.attr in ours - known:
                missing.add(f".{node.attr}")
    return missing


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_uses_only_documented_names(path):
    cells = nbformat.read(path, 4).cells
    assert undocumented("\n".join(c.source for c in cells if c.cell_type == "code")) == set()


@pytest.mark.parametrize(
    "source, name",
    [
        ("from recnb.study.results import Results", "recnb.study.results"),
        ("import recnb.machine", "recnb.machine"),
        ("from recnb.splits import Changed", "Changed"),
        ("study.keep()", "study.keep"),
        ("report._summary()", "report._summary"),
        ("rules.ceil(1)", "rules.ceil"),
        ("comparison.only('A').measurements", ".measurements"),
        ("(a - b).samples", ".samples"),
        ("fitted._T", "._T"),
    ],
)
def test_an_internal_name_is_noticed(source, name):
    assert undocumented(source) == {name}


@pytest.mark.parametrize("module", ["", ".features", ".metrics", ".models", ".report", ".study"])
def test_every_exported_name_is_in_the_reference(module):
    assert [name for name in import_module(f"recnb{module}").__all__ if not is_named(name)] == []


def test_every_name_in_the_reference_exists():
    existing = {name: {*dir(module), *vars(module)} for name, module in MODULES.items()} | MEMBERS
    assert [(a, b) for a, b in DOTTED if a in existing and b not in existing[a]] == []
