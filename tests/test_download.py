"""Downloads, against a loopback server. The catalogue is replaced, so no real address is known."""

import hashlib
import io
import os
import ssl
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest
import trustme

import recnb
from recnb.data import catalogue, download
from recnb.data.download import DownloadError, Source
from recnb.errors import InputError

RATINGS = b"user,item\nann,a\nbob,a\nbob,b\n"
PAGE = b"<html><body>Please sign in</body></html>"


def digest(content):
    return hashlib.sha256(content).hexdigest()


def zipped(content, name="toy/ratings.csv"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


ARCHIVE = zipped(RATINGS)
GOOD = {"/ratings.csv": RATINGS, "/toy.zip": ARCHIVE}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        whole, fault = self.server.files.get(self.path), self.server.fault
        if fault == "silence":
            self.server.finished.wait(10)
        elif whole is None or fault in (404, 500):
            self.send_error(fault or 404)
        else:
            half = whole[: len(whole) // 2]
            sent = {"half": half, "cut off": half, "page": PAGE, "empty": b""}.get(fault, whole)
            self.send_response(200)
            self.send_header("Content-Length", len(whole if fault == "cut off" else sent))
            self.end_headers()
            self.wfile.write(sent)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def serve(monkeypatch, tmp_path):
    """Starts a server, and makes `toy` from these paths on it the only data set."""
    servers = []
    for name in list(catalogue.CATALOGUE):
        monkeypatch.delitem(catalogue.CATALOGUE, name)
    monkeypatch.setitem(
        catalogue.PARSERS, "toy", lambda folder: {"ratings": pd.read_csv(folder / "ratings.csv")}
    )
    monkeypatch.setenv("RECNB_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("RECNB_OFFLINE", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def start(*paths, archive=ARCHIVE, authority=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.files, server.fault, server.requests = dict(GOOD), None, []
        server.finished, server.folder = threading.Event(), tmp_path / "data" / "toy"
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.root = f"http{'s' if authority else ''}://127.0.0.1:{server.server_port}"
        published = f"sha256:{digest(archive)}" if paths[-1].endswith(".zip") else None
        addresses = [server.root + path for path in paths]
        source = Source(addresses, {"ratings.csv": digest(RATINGS)}, published)
        entry = catalogue.Entry("A toy", "key", [3, 2, 2], [source])
        monkeypatch.setattr("recnb.data.BUILT_IN", ["toy"])
        monkeypatch.setitem(catalogue.CATALOGUE, "toy", entry)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.finished.set()
        server.shutdown()
        server.server_close()


def assert_fails_and_keeps_nothing(server, reason):
    with pytest.raises(DownloadError, match=reason) as caught:
        recnb.load("toy")
    message = str(caught.value)
    assert all(part in message for part in (server.root, digest(RATINGS), str(server.folder)))
    assert len(message.splitlines()) == 2
    assert not list(server.folder.glob("*")) and not catalogue.is_fetched("toy")


@pytest.mark.parametrize("path", GOOD)
def test_a_download_happens_once_and_quietly(serve, path, capsys):
    server = serve(path)
    assert not catalogue.is_fetched("toy")
    assert catalogue.fetch("toy") == server.folder
    assert recnb.load("toy").checksums == {"ratings.csv": digest(RATINGS)}
    assert catalogue.is_fetched("toy") and server.requests == [path]
    assert capsys.readouterr() == ("", "")


def test_a_terminal_gets_a_progress_bar(serve, capsys, monkeypatch):
    serve("/toy.zip")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    catalogue.fetch("toy")
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("path", GOOD)
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("half", "checksum|whole zip"),
        ("page", "checksum|whole zip"),
        ("empty", "checksum|whole zip"),
        ("cut off", "connection failed"),
        ("silence", "Timeout"),
        (404, "answered 404"),
        (500, "answered 500"),
    ],
)
def test_a_failure_keeps_nothing_and_a_retry_works(serve, monkeypatch, path, fault, reason):
    server = serve(path)
    server.fault = fault
    with monkeypatch.context() as patch:
        if fault == "silence":
            patch.setattr(download, "TIMEOUT", 0.2)
        assert_fails_and_keeps_nothing(server, reason)
    server.fault = None
    assert len(recnb.load("toy")) == 3


def test_a_certificate_error(serve, monkeypatch, tmp_path):
    authority = trustme.CA()
    server = serve("/toy.zip", authority=authority)
    assert_fails_and_keeps_nothing(server, "certificate")
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "authority.pem"))
    assert len(recnb.load("toy")) == 3


@pytest.mark.parametrize("served", [zipped(RATINGS + b"cy,b\n"), zipped(RATINGS, "other.csv")])
def test_another_archive_is_refused(serve, served):
    server = serve("/toy.zip")
    server.files["/toy.zip"] = served
    assert_fails_and_keeps_nothing(server, "checksum|whole zip")


def test_a_repacked_archive_with_the_right_members_is_accepted(serve):
    serve("/toy.zip").files["/toy.zip"] = zipped(RATINGS, "moved/ratings.csv")
    assert len(recnb.load("toy")) == 3


def test_the_published_archive_vouches_for_members_that_differ(serve):
    official = zipped(RATINGS.replace(b"\n", b"\r\n"))
    server = serve("/toy.zip", archive=official)
    server.files["/toy.zip"] = official
    assert len(recnb.load("toy")) == 3 and catalogue.is_fetched("toy")
    (server.folder / "ratings.csv").write_bytes(PAGE)
    assert not catalogue.is_fetched("toy")
    assert len(recnb.load("toy")) == 3 and len(server.requests) == 1


def test_the_counts_are_checked(serve, monkeypatch):
    serve("/ratings.csv")
    entry = replace(catalogue.CATALOGUE["toy"], counts=[4, 2, 2])
    monkeypatch.setitem(catalogue.CATALOGUE, "toy", entry)
    with pytest.raises(InputError, match=r"should have \[4, 2, 2\]"):
        recnb.load("toy")


def test_a_mirror_is_tried_next(serve):
    server = serve("/gone/ratings.csv", "/toy.zip")
    assert len(recnb.load("toy")) == 3
    assert server.requests == ["/gone/ratings.csv", "/toy.zip"]


def test_every_data_set_and_source_is_tried_and_reported(serve, monkeypatch):
    server = serve("/ratings.csv")
    toy = catalogue.CATALOGUE.pop("toy")
    gone = [Source([f"{server.root}/{name}"], {name: digest(b"")}) for name in ("a.csv", "b.csv")]
    monkeypatch.setitem(catalogue.CATALOGUE, "broken", replace(toy, sources=gone + toy.sources))
    catalogue.CATALOGUE["toy"] = toy
    lines = []
    with pytest.raises(DownloadError, match="Could not fetch broken;"):
        catalogue.fetch_each([], lines.append)
    assert server.requests == ["/a.csv", "/b.csv", "/ratings.csv", "/ratings.csv"]
    assert "a.csv: the server answered 404" in lines[0] and "b.csv: the server" in lines[0]
    assert lines[1].startswith("toy: verified")


def test_an_archive_at_the_second_address_vouches_for_its_members(serve):
    official = zipped(RATINGS.replace(b"\n", b"\r\n"))
    server = serve("/gone/ratings.csv", "/toy.zip", archive=official)
    server.files["/toy.zip"] = official
    assert len(recnb.load("toy")) == 3 and catalogue.is_fetched("toy")


@pytest.mark.parametrize("placed", GOOD)
def test_a_file_or_archive_placed_by_hand_needs_no_network(serve, placed):
    server = serve("/toy.zip")
    server.folder.mkdir(parents=True)
    (server.folder / placed[1:]).write_bytes(GOOD[placed])
    assert len(recnb.load("toy")) == 3 and not server.requests


def test_a_damaged_file_is_replaced(serve):
    server = serve("/ratings.csv")
    (catalogue.fetch("toy") / "ratings.csv").write_bytes(RATINGS[:-4])
    assert len(recnb.load("toy")) == 3 and len(server.requests) == 2


def test_verified_files_are_used_without_writing(serve):
    server = serve("/ratings.csv")
    catalogue.fetch("toy")
    os.utime(server.folder, (0, 0))  # shows a write even to root, whom the mode does not stop
    server.folder.chmod(0o555)
    assert len(recnb.load("toy")) == 3
    assert server.folder.stat().st_mtime == 0 and len(server.requests) == 1
    server.folder.chmod(0o755)


def test_a_full_disk_leaves_no_part_of_a_file(serve, monkeypatch):
    server = serve("/ratings.csv")

    def write_half(path, content):
        path.write_text("user")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(DownloadError, match="No space left.*RECNB_DATA"):
        catalogue.fetch("toy")
    assert not list(server.folder.iterdir())


def test_fetches_side_by_side_agree(serve):
    server = serve("/toy.zip")
    with ThreadPoolExecutor(4) as pool:
        assert len({data.fingerprint for data in pool.map(recnb.load, ["toy"] * 4)}) == 1
    assert sorted(path.name for path in server.folder.iterdir()) == ["ratings.csv", "toy.zip"]


def test_offline_means_no_request(serve, monkeypatch):
    server = serve("/toy.zip")
    monkeypatch.setenv("RECNB_OFFLINE", "1")
    assert_fails_and_keeps_nothing(server, "RECNB_OFFLINE")
    assert not server.requests
