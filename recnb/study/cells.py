"""What a notebook's kernel has run so far. Cells run in any order, and papermill checks nothing.

IPython keeps the source of every cell that it has run in the list `In`. A script has no such list.
"""

import ast
import dis
import re
import reprlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from difflib import get_close_matches
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, ClassVar, NamedTuple

from IPython import get_ipython
from IPython.display import display

from recnb.errors import InputError

_INJECTED = "# Parameters\n"  # how papermill starts the cell that it adds
_RUN_AGAIN = "Run the set-up cells again, from the parameters down, and then this section."


class Cell(NamedTuple):
    """The cell that is running. Only a front end such as JupyterLab gives it an `id`."""

    id: str | None
    execution: int


def running_cell() -> Cell:
    shell: Any = get_ipython()
    if not hasattr(shell, "kernel"):
        return Cell(None, 0)
    return Cell(shell.get_parent().get("metadata", {}).get("cellId"), shell.execution_count)


def show_at_the_screen(text: str) -> None:
    """Show what holds on this machine only. A batch run stores its outputs, so it shows nothing."""
    if running_cell().id:
        display({"text/plain": text}, raw=True, metadata={"recnb_local": True})


@lru_cache(maxsize=1024)
def _statements(source: str) -> list[ast.stmt]:
    try:
        return ast.parse(source).body
    except SyntaxError:
        return []


@lru_cache(maxsize=1024)
def literals(source: str) -> dict[str, Any]:
    """The values that a cell sets, if it holds nothing but lines of `name = literal`."""
    values = {}
    for line in _statements(source):
        if not (isinstance(line, ast.Assign) and isinstance(line.targets[0], ast.Name)):
            return {}
        try:
            values[line.targets[0].id] = ast.literal_eval(line.value)
        except ValueError:
            return {}
    return values


@lru_cache(maxsize=1024)
def _assigned(source: str) -> set[str]:
    """The variables that a cell sets. A decorated function is one, as it may hold results."""
    names = set()
    for line in _statements(source):
        if isinstance(line, ast.FunctionDef) and line.decorator_list:
            names.add(line.name)
        elif not isinstance(line, ast.FunctionDef | ast.ClassDef):
            for node in ast.walk(line):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    names.add(node.id)
    return names


def _variables_read(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_NAME", "LOAD_GLOBAL"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _variables_read(constant)


def injected_names(namespace: Mapping[str, Any]) -> list[str]:
    """The names that papermill set, unless the reader has run other parameters since."""
    for source in reversed(namespace.get("In", [])):
        if source.startswith(_INJECTED):
            return re.findall(r"(?m)^(\S+) = ", source)
        if "dataset" in literals(source) and "out" in literals(source):
            break
    return []


def first_values(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """Each variable's first literal value: for a parameter, the one in the parameters cell."""
    values: dict[str, Any] = {}
    for source in reversed(namespace.get("In", [])):
        values |= literals(source)
    return values


class Watch:
    """Notices when a notebook's variables part from the parameters that its study was given."""

    latest: ClassVar["Watch | None"] = None  # that of the kernel's latest set-up

    def __init__(self, namespace: Mapping[str, Any], names: list[str]) -> None:
        self.namespace = namespace
        self.values = {name: deepcopy(namespace[name]) for name in names}
        # Cells that ran from `first_read` until `last_change` ran under other parameters.
        self.first_read = self.last_change = len(self._history) - 1
        earlier = Watch.latest
        if earlier and earlier.namespace is namespace:
            self.first_read = earlier.first_read
            if earlier.values == self.values:
                self.last_change = earlier.last_change
        Watch.latest = self

    @property
    def _history(self) -> list[str]:
        return self.namespace.get("In", [])

    def check(self) -> None:
        """Raise an `InputError` that says what to run again, if anything is out of date."""
        for name, value in self.values.items():
            now = self.namespace.get(name, value)
            if repr(now) != repr(value):  # it may have become anything, such as an array
                raise InputError(
                    f"{name} is {reprlib.repr(now)}, but the study was set up with {value!r}. "
                    f"{_RUN_AGAIN} If `{name}` is a variable of your own, rename it first."
                )
        latest = Watch.latest or self
        if latest.namespace is self.namespace and latest.last_change != self.last_change:
            raise InputError(f"The study was set up with earlier parameters. {_RUN_AGAIN}")
        set_in = {n: place for place, cell in enumerate(self._history) for n in _assigned(cell)}
        self._check_spelling(set_in)
        for name in self._read_by_running_cell():
            if (
                name not in self.values
                and self.first_read <= set_in.get(name, -1) < self.last_change
            ):
                raise InputError(f"`{name}` was set under earlier parameters. {_RUN_AGAIN}")

    def _check_spelling(self, set_in: dict[str, int]) -> None:
        """Refuse `thetta = 0.6`, if it was typed no earlier than `theta` was last set."""
        for name, place in set_in.items():
            typed = literals(self._history[place])
            if name in self.values or name not in typed or name not in self.namespace:
                continue
            is_list = isinstance(typed[name], list)
            alike = [
                key for key, value in self.values.items() if isinstance(value, list) == is_list
            ]
            for meant in get_close_matches(name, alike, n=1, cutoff=0.8):
                if set_in.get(meant, -1) <= place and not isinstance(typed[name], dict):
                    raise InputError(
                        f"Unknown parameter {name!r}. Did you mean {meant!r}? "
                        f"If not, run `del {name}` and choose a name less like it."
                    )

    def _read_by_running_cell(self) -> list[str]:
        """The variables that the cell reads, itself or through the notebook's own functions."""
        if self.first_read == self.last_change:
            return []
        waiting: list[str] = []
        with suppress(SyntaxError):  # as with a top-level await
            waiting = list(_variables_read(compile(self._history[-1], "cell", "exec")))
        names: list[str] = []
        while waiting:
            if (name := waiting.pop(0)) not in names:
                names.append(name)
                value = self.namespace.get(name)
                if isinstance(value, FunctionType) and value.__globals__ is self.namespace:
                    waiting += _variables_read(value.__code__)
        return names
