"""Notebook files: finding them, reading their parameters, and storing them without noise."""

import ast
import shutil
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from recnb.errors import InputError, suggestion

# Cell tags. The first two are papermill's.
PARAMETERS = "parameters"
INJECTED = "injected-parameters"
SETUP = "setup"
TIMING = "timing"
FIRST_SCREEN = "first-screen"  # its output is filled in by a later cell

# A wheel holds the notebooks inside the package, and a checkout beside it.
_PACKAGE = Path(__file__).resolve().parents[1]
PACKAGED = _PACKAGE / "notebooks"
if not PACKAGED.is_dir():
    PACKAGED = _PACKAGE.parent / "notebooks"


def packaged() -> dict[str, Path]:
    """The notebooks that come with recnb, by name."""
    return {path.stem: path for path in sorted(PACKAGED.glob("*.ipynb"))}


def study_names() -> list[str]:
    """The packaged notebooks whose metadata makes them part of the study."""
    return [name for name, path in packaged().items() if _marks(read(path)).get("study")]


def further_runs(notebook: NotebookNode) -> list[dict[str, Any]]:
    """The parameters of each run that the whole study makes of a notebook, beside its default."""
    marks = _marks(notebook)
    return [{"dataset": name} for name in marks.get("datasets", [])] + marks.get("runs", [])


def _marks(notebook: NotebookNode) -> dict[str, Any]:
    return notebook.metadata.get("recnb", {})


def find(notebook: str) -> Path:
    """The file for a name: the path itself, else ./notebooks/<name>.ipynb, else the packaged."""
    for path in (Path(notebook), Path("notebooks", f"{notebook}.ipynb")):
        if path.is_file():
            return path
    if notebook not in packaged():
        known = [*packaged(), *(path.stem for path in Path("notebooks").glob("*.ipynb"))]
        raise InputError(f"There is no notebook {notebook!r}. {suggestion(notebook, known)}")
    return packaged()[notebook]


def is_installed(path: Path) -> bool:
    """Whether a notebook belongs to the installation, and not to a checkout that we are in."""
    is_in_checkout = PACKAGED.parent != _PACKAGE and Path.cwd().is_relative_to(PACKAGED.parent)
    return path.resolve().parent == PACKAGED and not is_in_checkout


def read(path: Path) -> NotebookNode:
    """The notebook in a file."""
    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise InputError(f"{path} is not a Jupyter notebook") from None


def write(notebook: NotebookNode, path: Path) -> None:
    """Replace the file whole, or not at all. A symbolic link to it stays a link."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.draft")
    try:
        draft.write_bytes(as_bytes(notebook))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def as_bytes(notebook: NotebookNode) -> bytes:
    """The content of a notebook's file."""
    return f"{nbformat.writes(notebook)}\n".encode()


def tags(cell: NotebookNode) -> list[str]:
    """A cell's tags."""
    return cell.metadata.get("tags", [])


def parameters(notebook: NotebookNode) -> dict[str, Any]:
    """The values in the parameters cell, with any that papermill injected over them."""
    return _assigned(notebook, PARAMETERS) | injected(notebook)


def injected(notebook: NotebookNode) -> dict[str, Any]:
    """The values that an executed notebook was run with, in place of its defaults."""
    return _assigned(notebook, INJECTED)


def _assigned(notebook: NotebookNode, tag: str) -> dict[str, Any]:
    source = "\n".join(cell.source for cell in notebook.cells if tag in tags(cell))
    try:
        return {
            target.id: ast.literal_eval(line.value)
            for line in ast.parse(source).body
            if isinstance(line, ast.Assign)
            for target in line.targets
            if isinstance(target, ast.Name)
        }
    except (SyntaxError, ValueError):
        raise InputError("The parameters cell may hold only lines of name = literal") from None


def setup_only(notebook: NotebookNode) -> NotebookNode | None:
    """A copy that ends with the last cell of the set-up, or None if no cell is tagged so."""
    places = [place for place, cell in enumerate(notebook.cells) if SETUP in tags(cell)]
    if not places:
        return None
    head = deepcopy(notebook)
    head.cells = head.cells[: places[-1] + 1]
    return head


def tidied(executed: NotebookNode, keep_injected: bool) -> NotebookNode:
    """A copy without times, paths or spent progress bars, so that only a new result makes a diff.

    A run's own copy keeps its injected parameters, which say how to repeat it.
    """
    notebook = deepcopy(executed)
    notebook.metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
        "language_info": {"name": "python", "pygments_lexer": "ipython3"},
    }
    if marks := _marks(executed):
        notebook.metadata["recnb"] = marks
    if not keep_injected:
        notebook.cells = [cell for cell in notebook.cells if INJECTED not in tags(cell)]
    for cell in notebook.cells:
        cell.metadata = {
            name: value
            for name, value in cell.metadata.items()
            if name not in ("papermill", "execution") and value != []
        }
    code = [cell for cell in notebook.cells if cell.get("execution_count")]
    for count, cell in enumerate(code, start=1):
        cell.execution_count = count
        cell.outputs = [output for output in cell.outputs if is_lasting(output)]
        for output in cell.outputs:
            if output.output_type == "execute_result":
                output.execution_count = count
    return notebook


def is_lasting(output: NotebookNode) -> bool:
    """Whether an output is neither a spent progress bar nor a path shown in JupyterLab."""
    return output.get("data") != {} and "recnb_local" not in output.get("metadata", {})


def copy_packaged(folder: Path) -> Iterator[str]:
    """Copy the packaged notebooks into `folder`/notebooks, and yield a line on each."""
    (folder / "notebooks").mkdir(parents=True, exist_ok=True)
    for source in packaged().values():
        target = folder / "notebooks" / source.name
        if target.exists():
            yield f"Kept {target}, which is already there"
        else:
            shutil.copyfile(source, target)
            yield f"Wrote {target}"
