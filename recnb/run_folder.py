"""A run's folder on disk: its record, and replacing it whole. recnb replaces only what it wrote."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock

from recnb.errors import InputError, RecnbError

FORMAT = 2
RECORD = "run.json"
EXECUTED = "executed.ipynb"

# Format 1's warm AUC still counted unseen items as negatives, and is not comparable with today's.
RENAMED_METRICS = {"auc_warm": "auc_warm_v1"}

_DRAFT, _PREVIOUS = ".recnb-draft", ".previous"


def read_record(folder: Path) -> dict[str, Any]:
    """A run's run.json. Its `format` stays the one that it was written in."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        if record["format"] > FORMAT:
            raise InputError(f"{folder} was written by a newer recnb: upgrade to read it")
        return _upgraded(record) if record["format"] == 1 else record
    except InputError:
        raise
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder / RECORD} is not the record of a recnb run") from None


def _upgraded(record: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had only each paper's own protocol, and did not say whose a claim or method was."""
    for row in record["tuned"]:
        row["grid"] = row.pop("ladder")
        row["metric"] = RENAMED_METRICS.get(row["metric"], row["metric"])
    added: dict[str, Any] = {
        "title": None,
        "protocol": None,
        "filters": {},
        "extra_methods": {},
        "parts": [],
    }
    return added | {"papers_claims": list(record["rules"]), "open_choices": {}} | record


def make(parent: Path) -> None:
    """Make the folder for a notebook's runs, or say why not before anything is computed."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        with FileLock(parent / ".lock"):
            pass
    except OSError as error:
        raise InputError(
            f"Results cannot be saved in {parent.absolute()}: {error.strerror}. "
            "Choose another `out`"
        ) from None


@contextmanager
def locked(parent: Path) -> Iterator[None]:
    with FileLock(parent / ".lock"):
        links = [each.resolve() for each in parent.iterdir() if each.is_symlink()]
        for previous in parent.glob(f".*{_PREVIOUS}"):
            _finish_swap(parent / previous.name[1:].removesuffix(_PREVIOUS))
        for target in links:
            _finish_swap(target)
        yield


def own_record(folder: Path) -> dict[str, Any]:
    """The folder's record if it is a run's, and otherwise an empty one."""
    try:
        return read_record(folder)
    except (OSError, InputError):
        return {}


def is_free(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))


def add_file(folder: Path, name: str, content: bytes) -> None:
    """Add one file of recnb's own to a saved run, such as its executed notebook."""
    with locked(folder.parent):
        record = read_record(folder)
        kept = {each: folder / each for each in record["files"] if (folder / each).exists()}
        files = {**kept, name: content}
        replace(folder, record | {"files": sorted(files)}, files)


def replace(folder: Path, record: dict[str, Any], files: Mapping[str, bytes | Path]) -> None:
    """Write the folder aside and swap it in, so that a failure leaves the earlier one whole.

    Files that the user added are kept. If the folder is a link, the link stays.
    """
    target = folder.resolve()
    ours = {Path(name).name for name in own_record(target).get("files", [])}
    for name in sorted(files.keys() - ours):
        if (target / name).exists() or (target / name).is_symlink():
            raise InputError(
                f"{folder / name} was not written by recnb, and this run has a file of that name. "
                "Rename yours and save again. Nothing was changed."
            )
    draft = target.with_name(f".{target.name}{_DRAFT}")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        draft.mkdir()
        if target.exists():
            shutil.copytree(target, draft, symlinks=True, dirs_exist_ok=True)
        for name in {*ours, RECORD} - {k for k, v in files.items() if isinstance(v, Path)}:
            (draft / name).unlink(missing_ok=True)
        text = json.dumps(record, indent=1, ensure_ascii=False) + "\n"
        for name, content in {**files, RECORD: text.encode()}.items():
            if isinstance(content, bytes):
                (draft / name).write_bytes(content)
        _swap(draft, target)
    finally:
        _finish_swap(target)
        shutil.rmtree(draft, ignore_errors=True)


def _swap(draft: Path, target: Path) -> None:
    try:
        if target.exists():
            target.rename(target.with_name(f".{target.name}{_PREVIOUS}"))
    except PermissionError:  # Windows renames no folder that has an open file
        names = (target.with_name(f"{target.name}-new-{number}") for number in count(1))
        beside = draft.rename(next(each for each in names if not each.exists()))
        raise RecnbError(
            f"A file in {target} is open in another program, so the results are in {beside}. "
            "Close the file and save again to replace the earlier ones, and then delete that copy."
        ) from None
    draft.rename(target)


def _finish_swap(target: Path) -> None:
    """Drop the folder that a swap set aside, or put it back if the swap did not get to its end."""
    previous = target.with_name(f".{target.name}{_PREVIOUS}")
    if previous.is_symlink():  # left by a swap of the link itself, and no copy of anything
        previous.unlink()
    elif not own_record(previous) and not (previous.is_dir() and is_free(previous)):
        return  # absent, or somebody else's
    elif target.exists():
        shutil.rmtree(previous)
    else:
        previous.rename(target)
