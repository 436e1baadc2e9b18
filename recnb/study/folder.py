"""A run's folder: choosing it, and replacing it whole. recnb replaces only what it wrote itself."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from recnb.errors import InputError, RecnbError
from recnb.study.contents import OWN_TABLES, Contents
from recnb.study.saved import FORMAT, RECORD, read_record

EXECUTED = "executed.ipynb"

_DRAFT, _PREVIOUS = ".recnb-draft", ".previous"
_FILLED_BY_CELLS = ("models", "open_choices")  # in run.json; a part of a run knows only some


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
def _locked(parent: Path) -> Iterator[None]:
    with FileLock(parent / ".lock"):
        links = [each.resolve() for each in parent.iterdir() if each.is_symlink()]
        for previous in parent.glob(f".*{_PREVIOUS}"):
            _finish_swap(parent / previous.name[1:].removesuffix(_PREVIOUS))
        for target in links:
            _finish_swap(target)
        yield


def _own_record(folder: Path) -> dict[str, Any]:
    """The folder's record if it is a run's, and otherwise an empty one."""
    try:
        return read_record(folder)
    except (OSError, InputError):
        return {}


def _is_free(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))


def _choose(
    parent: Path, name: str, may_be_plain: bool, record: dict[str, Any], contents: Contents
) -> tuple[Path, dict[str, Any], Contents]:
    """The folder for this run, and its record and contents once an earlier save is joined.

    A folder of an earlier format is never taken: it does not say which methods were the reader's.
    """
    suffixed = f"{name}-{record['identity'][:8]}"
    for folder in [parent / name, *sorted(parent.iterdir())]:
        old = _own_record(folder)
        is_named = folder.name == name or folder.name.startswith(suffixed)
        if is_named and (old.get("format"), old.get("identity")) == (FORMAT, record["identity"]):
            earlier = Contents.read(folder)
            if (old["data"], old["versions"]) == (record["data"], record["versions"]):
                said = {key: old.get(key, {}) | record[key] for key in _FILLED_BY_CELLS}
                joined = contents.over(earlier)
                if contents.lacks(earlier) and EXECUTED in old["files"]:
                    joined.files |= {path.name: path for path in folder.glob(EXECUTED)}
                return folder, record | said, joined
            if not contents.lacks(earlier):  # other files or libraries: all or nothing
                return folder, record, contents
    if may_be_plain and _is_free(parent / name):
        return parent / name, record, contents
    names = (suffixed if number == 1 else f"{suffixed}-{number}" for number in count(1))
    return next(parent / each for each in names if _is_free(parent / each)), record, contents


def joined(
    parent: Path, name: str, may_be_plain: bool, record: dict[str, Any], contents: Contents
) -> Contents:
    """What the run's folder would hold if it were saved now."""
    make(parent)
    with _locked(parent):
        return _choose(parent, name, may_be_plain, record, contents)[2]


def save(
    parent: Path, name: str, may_be_plain: bool, record: dict[str, Any], contents: Contents
) -> Path:
    """Save a run as `parent/name`, or with a suffix. What did not run again survives."""
    make(parent)
    with _locked(parent):
        folder, record, contents = _choose(parent, name, may_be_plain, record, contents)
        files = dict(contents.files)
        for table in OWN_TABLES:
            files[f"{table}.csv"] = _as_csv(contents.tables[table])
        _replace(folder, _completed(record, contents) | {"files": sorted(files)}, files)
    return folder


def add_file(folder: Path, name: str, content: bytes) -> None:
    """Add one file of recnb's own to a saved run, such as its executed notebook."""
    with _locked(folder.parent):
        record = read_record(folder)
        kept = {each: folder / each for each in record["files"] if (folder / each).exists()}
        files = {**kept, name: content}
        _replace(folder, record | {"files": sorted(files)}, files)


def _as_csv(table: pd.DataFrame) -> bytes:
    table = table.drop(columns=["rule", "paper"], errors="ignore")  # those are in run.json
    return table.to_csv(index=False, float_format="%.7g", lineterminator="\n").encode()


def _completed(record: dict[str, Any], contents: Contents) -> dict[str, Any]:
    """The record, with what the folder really holds."""
    claims = contents.tables["claims"]
    ran = {part["experiment"] for part in contents.parts}
    not_run = {each: "its cells were not run" for each in record["experiments"] if each not in ran}
    not_run |= {part["experiment"]: part["not_run"] for part in contents.parts if part["not_run"]}
    return {
        "format": FORMAT,
        **record,
        "parts": contents.parts,
        "not_run": not_run,
        "tuned": contents.tables["tuned"].to_dict("records"),
        "rules": dict(zip(claims.id, claims.rule, strict=True)),
        "papers_claims": [each.id for each in claims.itertuples() if each.paper],
        "exhibits": list(contents.exhibits.values()),
    }


def _replace(folder: Path, record: dict[str, Any], files: Mapping[str, bytes | Path]) -> None:
    """Write the folder aside and swap it in, so that a failure leaves the earlier one whole.

    Files that the user added are kept. If the folder is a link, the link stays.
    """
    target = folder.resolve()
    ours = {Path(name).name for name in _own_record(target).get("files", [])}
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
    elif not _own_record(previous) and not (previous.is_dir() and _is_free(previous)):
        return  # absent, or somebody else's
    elif target.exists():
        shutil.rmtree(previous)
    else:
        previous.rename(target)
