"""Saved runs, as the appendix reads them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from recnb.errors import InputError, suggestion
from recnb.report import latex
from recnb.report.appendix import methods
from recnb.report.text import from_csv, plain, title
from recnb.run_folder import read_record
from recnb.study.saved import by_number, find_runs, read_claims, read_table

FILTERS = {"min_rating": "ratings from {}", "core": "{}-core"}
SPLITS = {"time": "by time", "last": "by last rating"}


@dataclass(frozen=True)
class Run:
    """`key` is the `notebook:folder` that its labels carry, and `subject` its data in a title."""

    key: str
    subject: str
    folder: Path
    record: dict[str, Any]

    @property
    def name(self) -> str:
        """Its title, or else its notebook's name, spelt as the model that it is named for."""
        notebook = self.record["notebook"]
        spellings = {methods.letters(name): name for name in methods.definitions()}
        return self.record["title"] or spellings.get(methods.letters(notebook), title(notebook))

    @property
    def data_name(self) -> str:
        return f"{self.subject} (synthetic)" if self.record["data"]["synthetic"] else self.subject

    @property
    def title(self) -> str:
        return f"{self.name} on {self.data_name}"

    @property
    def is_own(self) -> bool:
        """Whether it is the reader's own study, which judges no paper's claim."""
        return not self.record["papers_claims"]

    @cached_property
    def claims(self) -> pd.DataFrame:
        return by_number(read_claims(self.folder))

    @cached_property
    def results(self) -> pd.DataFrame:
        return read_table(self.folder / "results.csv")

    @property
    def models(self) -> dict[str, str]:
        """The model behind each of its methods' labels, where that is one of recnb's."""
        return methods.models_of(self.results, self.record.get("models", {}))

    @property
    def protocol(self) -> str:
        return self.record["protocol"] or "the notebook's own"  # format 1 had no other

    @property
    def exhibits(self) -> list[dict[str, Any]]:
        """Its tables and figures, in the order in which they were made."""
        found = [each for each in self.record["exhibits"] if each["kind"] in ("table", "figure")]
        if self.record["format"] == 1:
            return [each | {"caption": _origin_last(each["caption"])} for each in found]
        return found

    @property
    def abstract(self) -> dict[str, Any]:
        """The `findings` and the `figure` of its first screen; empty if it has none."""
        return next((each for each in self.record["exhibits"] if each["kind"] == "text"), {})

    @property
    def main_figure(self) -> str | None:
        """The name of the abstract's figure, or else of the first that plots a metric."""
        figures = [each["name"] for each in self.exhibits if each["kind"] == "figure"]
        plots = (name for name in figures if "metric" in from_csv(self.read(f"{name}.csv"))[0])
        return self.abstract.get("figure") or next(plots, None)

    def read(self, name: str) -> bytes:
        if not (self.folder / name).exists():
            raise InputError(f"{self.folder / name} is missing: run that notebook again")
        return (self.folder / name).read_bytes()


def _origin_last(caption: str) -> str:
    """Format 1 opens a caption with the paper's "Figure 3.", which would read as the thesis's."""
    found = re.match(r"((?:Figure|Table|Section)s? \d[-–\d.]*)[.:] (.+)", caption)
    return f"{found[2]} (In the original paper: {found[1].lower()}.)" if found else caption


def _has_other_parameters(folder: Path) -> bool:
    """Such a run has a suffix to its folder's name, and follows the notebook's plain runs."""
    return folder.name != Path(read_record(folder)["parameters"]["dataset"]).name


def _subject(folder: Path, record: dict[str, Any]) -> str:
    """The folder's name, with the run's filters and split in place of recnb's suffix."""
    name, filters = Path(record["parameters"]["dataset"]).name, record["filters"]
    if not re.fullmatch(rf"{re.escape(name)}-[0-9a-f]{{8}}", folder.name):
        return folder.name
    words = [FILTERS[each].format(plain(value)) for each, value in filters.items()]
    split = SPLITS.get(record["parameters"].get("split", ""))
    return ", ".join(filter(None, [name, *words, split]))


def read_runs(dirs: Sequence[Path], wanted: Sequence[str]) -> list[Run]:
    """Each run in or under `dirs` once, or those `wanted`. The reader's own come last."""
    folders: dict[Path, None] = {}
    for place, root in enumerate(dirs):
        found = find_runs(root)
        if not found and (place or len(dirs) == 1):  # the first may only be where to write
            raise InputError(f"There is no run in or under {root}. Make one with `recnb run`")
        found.sort(key=lambda folder: (folder.parent, _has_other_parameters(folder)))
        folders |= dict.fromkeys(folder.resolve() for folder in found)
    runs: list[Run] = []
    records = {folder: read_record(folder) for folder in folders}
    subjects = Counter((each["notebook"], _subject(at, each)) for at, each in records.items())
    for folder, record in records.items():
        subject = _subject(folder, record)
        if subjects[record["notebook"], subject] > 1:  # they differ in some other parameter
            subject = folder.name
        key = first = latex.key(record["notebook"], folder.name)
        copy = 1
        while key.lower() in (run.key.lower() for run in runs):
            copy += 1
            key = f"{first}-{copy}"
        runs.append(Run(key, subject, folder, record))
    if wanted:
        names = matching(wanted, [name for run in runs for name in _names(run)], "run")
        runs = [run for run in runs if names.intersection(_names(run))]
    return sorted(runs, key=lambda run: run.is_own)


def _names(run: Run) -> list[str]:
    notebook = run.record["notebook"]
    return [f"{notebook}/{run.folder.name}", notebook, run.folder.name]


def matching(patterns: Sequence[str], names: Sequence[str], what: str) -> set[str]:
    """The names that match any pattern. A pattern that matches none is refused."""
    found: set[str] = set()
    for pattern in patterns:
        matches = [name for name in names if name == pattern or fnmatchcase(name, pattern)]
        if not matches:
            raise InputError(f"There is no {what} {pattern!r}. {suggestion(pattern, names)}")
        found.update(matches)
    return found
