import os
import shutil

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings
from in_process import invented, run  # noqa: F401
from tiny import succeed, write_tiny

import recnb

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """A temporary folder that all the processes of this test run see."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def private_cache(shared_folder):
    """Tests neither read nor fill the user's cache of fits."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECNB_CACHE", str(shared_folder / "fits"))
        patch.setenv("RECNB_OFFLINE", "1")  # and none can reach a real download address
        yield


@pytest.fixture(scope="session")
def finished(shared_folder):
    """A folder in which the tiny notebook was run once, into figures/. Tests do not change it."""
    folder = shared_folder / "finished"
    with FileLock(shared_folder / "finished.lock"):
        if not (folder / "figures").exists():
            write_tiny(folder)
            done = succeed(folder, "run", "tiny", "--out", "figures", "--update-notebooks")
            assert "tiny.ipynb on sample" in done.stdout and not done.stderr
    return folder


@pytest.fixture
def project(finished, tmp_path, monkeypatch):
    """A copy of `finished` to change, as the working folder."""
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "project"))
    monkeypatch.setenv("RECNB_JOBS", "1")
    return tmp_path / "project"


@pytest.fixture(scope="session")
def sample():
    return recnb.load("sample")


@pytest.fixture(scope="session")
def real():
    """Loads a catalogue data set that is already on disk, and otherwise skips the test."""
    from recnb.data.catalogue import is_fetched

    def load(name):
        if not is_fetched(name):
            where = os.environ.get("RECNB_DATA", "the default data folder")
            pytest.skip(f"{name} is not in {where}: run `recnb fetch {name}`")
        return recnb.load(name)

    return load
