"""Saving a run: which folder is its own, and what that holds once an earlier save is joined."""

from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from recnb.run_folder import EXECUTED, FORMAT, is_free, locked, make, own_record, replace
from recnb.study.contents import OWN_TABLES, Contents

_FILLED_BY_CELLS = ("models", "open_choices")  # in run.json; a part of a run knows only some


def _choose(
    parent: Path, name: str, may_be_plain: bool, record: dict[str, Any], contents: Contents
) -> tuple[Path, dict[str, Any], Contents]:
    """The folder for this run, and its record and contents once an earlier save is joined.

    A folder of an earlier format is never taken: it does not say which methods were the reader's.
    """
    suffixed = f"{name}-{record['identity'][:8]}"
    for folder in [parent / name, *sorted(parent.iterdir())]:
        old = own_record(folder)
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
    if may_be_plain and is_free(parent / name):
        return parent / name, record, contents
    names = (suffixed if number == 1 else f"{suffixed}-{number}" for number in count(1))
    return next(parent / each for each in names if is_free(parent / each)), record, contents


def joined(
    parent: Path, name: str, may_be_plain: bool, record: dict[str, Any], contents: Contents
) -> Contents:
    """What the run's folder would hold if it were saved now."""
    make(parent)
    with locked(parent):
        return _choose(parent, name, may_be_plain, record, contents)[2]


def save(
    parent: Path, name: str, may_be_plain: bool, record: dict[str, Any], contents: Contents
) -> Path:
    """Save a run as `parent/name`, or with a suffix. What did not run again survives."""
    make(parent)
    with locked(parent):
        folder, record, contents = _choose(parent, name, may_be_plain, record, contents)
        files = dict(contents.files)
        for table in OWN_TABLES:
            files[f"{table}.csv"] = _as_csv(contents.tables[table])
        replace(folder, _completed(record, contents) | {"files": sorted(files)}, files)
    return folder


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
