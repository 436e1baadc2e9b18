"""Each fit's measurements, kept on disk under the key of its `Job`."""

import os
import zipfile
import zlib
from pathlib import Path
from uuid import uuid4

import numpy as np
from platformdirs import user_cache_path

from recnb.errors import RecnbError
from recnb.metrics.evidence import Evidence


def _folder() -> Path:
    return Path(os.environ.get("RECNB_CACHE") or user_cache_path("recnb") / "fits")


def _path(key: str) -> Path:
    return _folder() / key[:2] / f"{key[2:32]}.npz"


def load(key: str) -> Evidence | None:
    """The stored evidence, or None if it is absent or fails the archive's own checksums."""
    try:
        with _path(key).open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
            return {name: stored[name] for name in stored["names"]}
    except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return None


def store(key: str, evidence: Evidence) -> None:
    path = _path(key)
    draft = path.with_suffix(f".{uuid4().hex}.npz")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            np.savez_compressed(draft, names=list(evidence), allow_pickle=False, **evidence)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise RecnbError(
            f"The cache of fits, {_folder()}, cannot be written: {error.strerror}. "
            "Set RECNB_CACHE to another folder. Earlier results are whole."
        ) from None
