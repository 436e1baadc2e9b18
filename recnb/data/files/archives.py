"""The bytes of a file, unpacked if need be, within the limits of size and memory."""

import bz2
import gzip
import lzma
import re
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZipFile

import psutil
import pyarrow as pa

from recnb.errors import InputError, TooLarge

MOST_BYTES = 4_000_000_000
MEMORY_PER_BYTE = 2  # at the peak of reading: the text, and its cells
MEMORY_PER_ROW = 40
SAMPLE = "Use a sample of its users."

COMPRESSED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
TAR = re.compile(r"\.(tar(\.(gz|bz2|xz))?|tgz)$", re.IGNORECASE)
NOT_DATA = re.compile(r"(^|/)(__MACOSX/|(\.|readme|licen[cs]e)[^/]*$)", re.IGNORECASE)


def unpack(path: Path) -> tuple[str, bytes]:
    """The name and content of a file, or of the one file that it packs."""
    with _opened(path) as (name, stream):
        start = stream.read(2**20)
        size = path.stat().st_size
        if name != path.name:  # an archive's own word on its size may be wrong, so count
            size = len(start)
            while size <= MOST_BYTES and (chunk := stream.read(2**22)):
                size += len(chunk)
    check_size(path.name, size, size * start.count(b"\n") / max(len(start), 1))
    with _opened(path) as (name, stream):
        return name, stream.read()


def check_size(name: str, size: int, rows: float) -> None:
    """Refuse so many bytes and rows if they are past the limit, or past the free memory."""
    if size > MOST_BYTES:
        raise TooLarge(f"{name} is past the limit of {MOST_BYTES / 1e9:g} GB a file. {SAMPLE}")
    free, process = psutil.virtual_memory().available, psutil.Process()
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free = min(free, cap - process.memory_info().vms)
    needed = size * MEMORY_PER_BYTE + rows * MEMORY_PER_ROW
    if needed > free:
        raise TooLarge(
            f"{name} needs about {needed / 1e9:.1f} GB of memory, more than is free. {SAMPLE}"
        )


@contextmanager
def _opened(path: Path) -> Iterator[tuple[str, Any]]:
    suffix = path.suffix.lower()
    stream: Any
    with ExitStack() as stack:
        if TAR.search(path.name):
            tar = stack.enter_context(tarfile.open(path))
            name = _only_table(path, [member.name for member in tar if member.isfile()])
            stream = tar.extractfile(name)
        elif suffix == ".zip":
            archive = stack.enter_context(ZipFile(path))
            name = _only_table(path, [each for each in archive.namelist() if each[-1] != "/"])
            stream = archive.open(name)
        elif suffix in COMPRESSED:
            name, stream = path.stem, COMPRESSED[suffix](path)
        elif suffix == ".zst":
            name, stream = path.stem, pa.input_stream(path, "zstd")
        else:
            name, stream = path.name, path.open("rb")
        yield name, stack.enter_context(stream)


def _only_table(path: Path, members: list[str]) -> str:
    tables = [member for member in members if not NOT_DATA.search(member)]
    if len(tables) != 1:
        names = ", ".join(PurePosixPath(member).name for member in tables[:10]) or "no table"
        raise InputError(
            f"{path.name} should pack one table, but holds {names}. Unpack it, and load the folder."
        )
    return tables[0]
