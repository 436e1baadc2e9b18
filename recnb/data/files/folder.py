"""A folder of a user's files: which file is which table, by its name or by dataset.toml."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from recnb.data.dataset import Dataset
from recnb.data.files.layout import PARQUET
from recnb.data.files.options import Sections, as_toml, from_toml, with_keywords
from recnb.data.files.reader import Table, read_tables
from recnb.errors import InputError

SETTINGS = "dataset.toml"

# The names of each table's file, best first: ours, then MovieLens', LibRec's and RecBole's.
FILE_NAMES = {
    "ratings": ("ratings.*", "rating.*", "u.data", "ratings_data.*", "train.*", "*.inter"),
    "test": ("test.*",),
    "blocks": ("blocks.*", "genres.*", "movies.*", "u.item"),
    "tags": ("tags.*",),
    "summaries": ("summaries.*",),
    "trust": ("trust.*", "trusts.*", "trust_data.*", "friends.*"),
}
NOT_DATA = ("~", ".bak", ".orig", ".old", ".tmp", ".py", ".ipynb", ".sh", ":Zone.Identifier")


def read_folder(folder: Path, keywords: dict[str, Any]) -> Dataset:
    """Read a folder as its dataset.toml says, if it has one. `keywords` replace its keys."""
    paths = [
        path
        for path in sorted(folder.iterdir())
        if (path.is_file() or path.suffix.lower() in PARQUET)
        and path.name[0] not in ".~"
        and not path.name.endswith(NOT_DATA)
        and path.name != SETTINGS
    ]
    has_settings = (folder / SETTINGS).is_file()
    sections = with_keywords(from_toml(folder / SETTINGS) if has_settings else {}, keywords)
    chosen = _choose_files(folder, paths, sections)
    sources: dict[str, Table] = dict(chosen)
    data = read_tables(sources, sections, found=True)
    notes = [f"Read as {SETTINGS} says."] if has_settings else []
    notes += data.notes
    if unread := [path for path in paths if path not in chosen.values()]:
        notes.append(f"Not read: {_listed(unread)}.")
    name = Path(os.path.abspath(folder)).name  # noqa: PTH100 (a link keeps its own name)
    return replace(data, name=name, notes=tuple(notes))


def _choose_files(folder: Path, paths: list[Path], sections: Sections) -> dict[str, Path]:
    given = {table: keys["file"] for table, keys in sections.items() if "file" in keys}
    free = [path for path in paths if path.name not in given.values()]

    def matching(pattern: str) -> list[Path]:
        return [path for path in free if Path(path.name.lower()).match(pattern)]

    def advice(table: str, path: Path) -> str:
        changed = sections | {table: sections.get(table, {}) | {"file": path.name}}
        tests = [each for each in free if "test" in each.name.lower() and each != path]
        if table == "ratings" and len(tests) == 1 and re.search("train|base", path.name.lower()):
            changed["test"] = {"file": tests[0].name} | sections.get("test", {})
        return f"To read {path.name}, save this in the folder:\n\n{as_toml(changed)}"

    chosen = {}
    for table, patterns in FILE_NAMES.items():
        if table in given:
            if given[table] is not False:
                chosen[table] = folder / given[table]
            continue
        found = next(filter(None, map(matching, patterns)), [])
        if table == "ratings" and matching("test.*") and given.get("test") is not False:
            found = list(dict.fromkeys(matching("train.*") + found))  # which goes with the test?
        if len(found) > 1:
            raise InputError(
                f"{folder} has several {table} files ({_listed(found)}): keep one. "
                + advice(table, found[0])
            )
        if found:
            chosen[table] = found[0]
    if "ratings" not in chosen:
        problem = f"{folder} has no ratings file (ratings.*); it holds {_listed(paths)}."
        if others := [path for path in free if path not in chosen.values()]:
            likeliest = max(
                others, key=lambda path: ("rating" in path.name.lower(), path.stat().st_size)
            )
            problem += f" {advice('ratings', likeliest)}"
        raise InputError(problem)
    return chosen


def _listed(paths: list[Path]) -> str:
    names = ", ".join(path.name for path in paths[:10]) or "no files"
    return f"{names} and {len(paths) - 10} more" if len(paths) > 10 else names
