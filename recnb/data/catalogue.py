"""The public data sets of the study, as listed in `catalogue.toml`."""

import os
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from platformdirs import user_cache_path

from recnb.data.assemble import assemble
from recnb.data.dataset import Dataset
from recnb.data.download import DownloadError, Source, checksum, download, is_verified
from recnb.data.parsers import PARSERS
from recnb.errors import InputError, suggestion


@dataclass(frozen=True)
class Entry:
    description: str
    citation: str  # BibTeX key
    counts: list[int]  # ratings, users, items
    sources: list[Source]
    notes: Sequence[str] = ()
    predefined_folds: int = 0


_LISTED = tomllib.loads(files("recnb.data").joinpath("catalogue.toml").read_text("utf-8"))
CATALOGUE = {
    name: Entry(**entry | {"sources": [Source(**source) for source in entry["sources"]]})
    for name, entry in _LISTED.items()
}


def folder_of(name: str) -> Path:
    """Where the files of a data set are kept: under RECNB_DATA, or in the user's cache folder."""
    if name not in CATALOGUE:
        raise InputError(f"There is no data set {name!r}. {suggestion(name, CATALOGUE)}")
    root = os.environ.get("RECNB_DATA") or user_cache_path("recnb") / "data"
    return Path(root).expanduser() / name


def is_fetched(name: str) -> bool:
    folder = folder_of(name)
    return all(is_verified(source, folder) for source in CATALOGUE[name].sources)


def fetch(name: str) -> Path:
    """Download whatever is missing or damaged, and return the folder of verified files.

    Every source is tried, so the error names all that must be placed by hand.
    """
    folder, failures = folder_of(name), []
    for source in CATALOGUE[name].sources:
        try:
            download(source, folder)
        except DownloadError as error:
            failures.append(str(error))
    if failures:
        raise DownloadError("\n".join(dict.fromkeys(failures)))
    return folder


def fetch_each(names: Sequence[str], report: Callable[[str], object] = print) -> None:
    """Fetch these data sets, or all if none is named, and `report` a line on each.

    One that fails does not stop the others; the error at the end names all that failed.
    """
    for name in names:
        folder_of(name)  # a misspelt name is refused before any download
    failed = []
    for name in names or CATALOGUE:
        try:
            report(f"{name}: verified in {fetch(name)}")
        except DownloadError as error:
            report(f"{name}: failed. {error}")
            failed.append(name)
    if failed:
        raise DownloadError(f"Could not fetch {', '.join(failed)}; the reasons are above")


def load_entry(name: str) -> Dataset:
    folder, entry = fetch(name), CATALOGUE[name]
    used = [folder / file for source in entry.sources for file in source.files]
    data = assemble(
        PARSERS[name](folder),
        [f"{entry.description}.", *entry.notes],
        name=name,
        checksums={path.name: checksum(path) for path in used},
        predefined_folds=entry.predefined_folds,
    )
    if (counts := [len(data), *data.shape]) != entry.counts:
        raise InputError(
            f"{name} should have {entry.counts} ratings, users and items, "
            f"but the files in {folder} give {counts}"
        )
    return data
