"""Data sets: the catalogue, users' files and the built-in sample."""

import os
from pathlib import Path
from typing import Any

from recnb.data.catalogue import CATALOGUE, load_entry
from recnb.data.dataset import Dataset
from recnb.data.files.folder import read_folder
from recnb.data.files.reader import read, where_sought
from recnb.data.synthetic import generate, sample
from recnb.errors import InputError, suggestion

__all__ = ["Dataset", "generate", "load", "read"]

BUILT_IN = [*CATALOGUE, "sample"]


def load(name: str | os.PathLike[str], **options: Any) -> Dataset:
    """Load a data set of the catalogue, "sample", or a folder of your files.

    Args:
        name: A built-in name wins over a folder of that name; write "./ml-100k" for the folder.
        options: For a folder, the options of `read`. They replace those of its dataset.toml.

    Returns:
        The Dataset. Its `notes` say what was understood.
    """
    if name in BUILT_IN:
        if given := [key for key, value in options.items() if value is not None]:
            raise InputError(f"{given[0]}= is for your own files, not for {name}")
        return sample() if name == "sample" else load_entry(str(name))
    path = Path(str(name)).expanduser()
    if path.is_file():
        raise InputError(f"{name} is a file: name its folder instead, or use recnb.read")
    if not name or not path.is_dir():
        hint = suggestion(str(name), BUILT_IN)
        raise InputError(
            f"There is no data set or folder {str(name)!r}. {where_sought(path)} {hint}"
        )
    return read_folder(path, options)
