"""Each fit's measurements, kept on disk under the key of its `Job`."""

import io
import os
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
    return _folder() / key[:2] / f"{key[2:32]}.fit"


def load(key: str) -> Evidence | None:
    """The stored evidence, or None if it is absent or fails zlib's checksum."""
    try:
        record = np.load(io.BytesIO(zlib.decompress(_path(key).read_bytes())))
    except (OSError, zlib.error):
        return None
    return {name: record[name].copy() for name in record.dtype.names}


def store(key: str, evidence: Evidence) -> None:
    # One record with a field for each array, which loads many times as fast as an archive of them.
    fields = [(name, array.dtype, array.shape) for name, array in evidence.items()]
    content = io.BytesIO()
    np.save(content, np.array(tuple(evidence.values()), fields), allow_pickle=False)
    path = _path(key)
    draft = path.with_suffix(f".{uuid4().hex}.fit")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(zlib.compress(content.getbuffer(), level=1))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise RecnbError(
            f"The cache of fits, {_folder()}, cannot be written: {error.strerror}. "
            "Set RECNB_CACHE to another folder. Earlier results are whole."
        ) from None
