"""A pytest plugin that has nbval compare a notebook's outputs within the tolerance.

nbval compares each cell as soon as it has run. Here they are compared after the last one, which
fills in the first screen and saves the results that give the allowance for swaps.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from nbval.plugin import coalesce_streams

from recnb.commands import notebooks
from recnb.commands.differences import swap_allowance
from recnb.commands.tolerance import agrees
from recnb.study.saved import find_runs


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the option that names the run to compare with."""
    parser.addoption("--saved-run", type=Path, help="the folder of the notebook's saved results")


def pytest_collection_modifyitems(items: list[Any]) -> None:
    """Turn off each cell's own comparison, and add one of them all at the end."""
    notebook = items[0].parent
    displays: dict[str, Any] = {}
    notebook.get_kernel_message = _noting(displays, notebook.get_kernel_message)
    checked = [
        item
        for item in items
        if item.cell.execution_count is not None
        and (item.options["check"] or notebooks.FIRST_SCREEN in notebooks.tags(item.cell))
    ]
    for item in items:
        item.options["check"] = False
    items.append(_Outputs.from_parent(notebook, name="Outputs", cells=checked, displays=displays))


def pytest_runtest_call(item: Any) -> None:
    """Keep the cells in the kernel's history, as Jupyter does. A study reads its defaults there."""
    kernel = item.parent.kernel
    kernel.execute_cell_input = partial(kernel.kc.execute, store_history=True, stop_on_error=False)


def _noting(displays: dict[str, Any], receive: Callable[..., Any]) -> Callable[..., Any]:
    """`receive`, keeping the latest content of each display, whose updates nbval drops."""

    def receive_and_note(**options: Any) -> Any:
        while True:
            message = receive(**options)
            content = message["content"]
            if display := (content.get("transient") or {}).get("display_id"):
                displays[display] = content["data"]
                content["metadata"] = {"display_id": display}
            if message["msg_type"] != "update_display_data":
                return message

    return receive_and_note


class _Outputs(pytest.Item):
    """The test that every checked cell gave the output that is stored in it."""

    def __init__(self, cells: list[Any], displays: dict[str, Any], **options: Any) -> None:
        super().__init__(**options)
        self.cells, self.displays = cells, displays

    def runtest(self) -> None:
        made = find_runs(self.path.parent)
        allowance = swap_allowance(self.config.getoption("saved_run"), made[0]) if made else 0.0
        lines = []
        for cell in self.cells:
            for output in cell.test_outputs:
                if display := output.get("metadata", {}).get("display_id"):
                    output["data"] = self.displays[display]
            # nbval passes every output through `sanitize`, then compares with `!=`.
            cell.sanitize = lambda each: _Text(each, allowance) if isinstance(each, str) else each
            stored = list(filter(notebooks.is_lasting, cell.cell.outputs))
            if not cell.compare_outputs(cell.test_outputs, coalesce_streams(stored)):
                lines += ["Cell outputs differ:", cell.cell.source, *cell.comparison_traceback]
        if lines:
            pytest.fail("\n".join(lines), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class _Text(str):
    """An output that is unequal to another only if they do not agree."""

    allowance: float

    def __new__(cls, text: str, allowance: float) -> "_Text":
        output = super().__new__(cls, text)
        output.allowance = allowance
        return output

    def __ne__(self, other: object) -> bool:
        return not agrees(self, str(other), self.allowance)
