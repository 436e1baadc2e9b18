"""Downloads. They are checked in memory, so nothing unverified ever reaches the disk."""

import hashlib
import io
import os
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

from recnb.errors import RecnbError

TIMEOUT = 30  # seconds of silence from a server


class DownloadError(RecnbError):
    """A data set is not on disk and could not be put there."""


@dataclass(frozen=True)
class Source:
    """One file, or one zip archive of files."""

    addresses: list[str]  # tried in order
    files: dict[str, str]  # name to SHA-256
    archive: str | None = None  # "algorithm:digest" of the last address, where one is published


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_verified(source: Source, folder: Path) -> bool:
    """Whether the files have their known checksums, or are those of the genuine archive."""
    try:
        if all(checksum(folder / name) == known for name, known in source.files.items()):
            return True
        archive = folder / PurePosixPath(source.addresses[-1]).name
        wanted = _unpack(source, archive.name, archive.read_bytes())
        return all((folder / name).read_bytes() == content for name, content in wanted.items())
    except (OSError, ValueError):
        return False


def download(source: Source, folder: Path) -> None:
    """Make the files present and verified: from an archive placed by hand, or from the network."""
    if is_verified(source, folder):
        return
    names = {address: PurePosixPath(address).name for address in source.addresses}
    placed = {folder / name: name for name in names.values() if os.access(folder / name, os.R_OK)}
    failures = []
    origins: list[tuple[Path | str, str]] = [*placed.items(), *names.items()]
    for origin, name in origins:
        try:
            content = origin.read_bytes() if isinstance(origin, Path) else _get(origin)
            unpacked = _unpack(source, name, content)
        except (OSError, ValueError) as error:
            failures.append(f"{origin}: {error}")
        else:
            return _store(unpacked, folder)
    sums = ", ".join(f"{name} (sha256:{known})" for name, known in source.files.items())
    archive = f", or the archive itself ({source.archive})," if source.archive else ""
    raise DownloadError(
        f"Could not get {folder.name}. {'; '.join(failures)}.\n"
        f"Try again, or put {sums}{archive} in {folder} by hand."
    )


def _get(address: str) -> bytes:
    import pooch
    from requests import exceptions

    if os.environ.get("RECNB_OFFLINE", "0") not in ("", "0"):
        raise OSError("not tried, as RECNB_OFFLINE is set")
    content = io.BytesIO()
    get = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=2**16, timeout=TIMEOUT)
    try:
        get(address, content, None)
    except exceptions.HTTPError as error:
        raise OSError(f"the server answered {str(error).partition(' for url')[0]}") from error
    except exceptions.SSLError as error:
        raise OSError("the server's certificate could not be verified") from error
    except exceptions.RequestException as error:
        raise OSError(f"the connection failed ({type(error).__name__})") from error
    return content.getvalue()


def _unpack(source: Source, name: str, content: bytes) -> dict[str, bytes]:
    """The files to keep, if the archive or else every one of them has its checksum."""
    found = {name: content}
    if name.endswith(".zip"):
        try:
            with ZipFile(io.BytesIO(content)) as archive:
                members = {PurePosixPath(member).name: member for member in archive.namelist()}
                found = {file: archive.read(members[file]) for file in source.files}
        except (BadZipFile, KeyError, zlib.error) as error:
            raise ValueError("this is not the whole zip archive") from error
    if source.archive:
        algorithm, digest = source.archive.split(":")
        if hashlib.new(algorithm, content, usedforsecurity=False).hexdigest() == digest:
            return {name: content, **found}  # kept, to vouch for members that differ from ours
    for file, known in source.files.items():
        if hashlib.sha256(found[file]).hexdigest() != known:
            raise ValueError(f"{file} has the wrong checksum")
    return found


def _store(contents: dict[str, bytes], folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder) as scratch:
            for name, content in contents.items():
                Path(scratch, name).write_bytes(content)
                Path(scratch, name).replace(folder / name)
    except OSError as error:
        raise DownloadError(
            f"Could not write to {folder}: {error.strerror}. Set RECNB_DATA to another folder."
        ) from error
