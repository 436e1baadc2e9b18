"""Compiled loops are kept on disk, and are never stale."""

import importlib
import shutil
import subprocess
import sys

import pytest

FILES = {
    "__init__": "from loops.middle import middle",
    "constants": "STEP = 1",
    "helpers": "def prepare(x):\n    return x",
    "inner": """\
from recnb.machine import kernel
from loops.constants import STEP

@kernel()
def inner(x):
    return x + STEP""",
    "middle": """\
from recnb.machine import kernel
from loops import inner

@kernel()
def middle(x):
    return 10 * inner.inner(x)""",
    "outer": """\
from recnb.machine import kernel
from loops import middle
from loops.helpers import prepare

@kernel()
def outer(x):
    return middle(x)""",
    "other": "from loops.inner import inner",
}


def forget():
    for name in [name for name in sys.modules if name.partition(".")[0] == "loops"]:
        del sys.modules[name]


def run():
    """As a new process would: the outer loop's result, and whether it came from the disk."""
    forget()
    importlib.import_module("loops.other")
    outer = importlib.import_module("loops.outer").outer
    return outer(1), bool(outer.stats.cache_hits)


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def package(tmp_path, monkeypatch):
    (tmp_path / "loops").mkdir()
    for name, source in FILES.items():
        (tmp_path / "loops" / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    assert run() == (20, False)
    yield tmp_path / "loops"
    forget()


def test_an_edit_to_a_shared_loop_or_constant_is_noticed_and_no_other(package):
    edit(package / "other.py", "import inner", "import inner as loop")
    edit(package / "helpers.py", "return x", "return +x")
    assert run() == (20, True)
    edit(package / "inner.py", "x + STEP", "x + 2 * STEP")
    assert run() == (30, False)
    edit(package / "constants.py", "1", "2")
    assert run() == (50, False)


def test_a_loop_compiled_from_code_older_than_its_file_is_not_reused(package):
    edit(package / "inner.py", "x + STEP", "x + 2 * STEP")
    assert importlib.reload(sys.modules["loops.outer"]).outer(1) == 20
    assert run() == (30, False)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_made_again(package, pattern):
    for path in package.rglob(pattern):
        path.write_bytes(path.read_bytes()[:100])
    assert [run(), run()] == [(20, False), (20, True)]


def test_of_two_processes_that_need_a_loop_at_once_only_one_compiles_it(package):
    edit(package / "constants.py", "1", "2")
    script = """\
from loops.outer import outer
print(flush=True)
input()
print(outer(1), len(outer.stats.cache_misses))"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", script]
    both = [subprocess.Popen(command, cwd=package.parent, **pipes) for _ in range(2)]
    for process in both:
        process.stdout.readline()
    for process in both:
        print(file=process.stdin, flush=True)
    assert sorted(process.communicate()[0] for process in both) == ["30 0\n", "30 1\n"]


@pytest.mark.skipif(sys.platform != "linux", reason="finds the user's cache folder by XDG")
def test_a_read_only_install_keeps_its_loops_in_the_users_cache(package, tmp_path, monkeypatch):
    shutil.rmtree(package / "__pycache__")
    (package / "__pycache__").touch()  # a file in its way stops even root
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert [run(), run()] == [(20, False), (20, True)]
    assert list((tmp_path / "cache").rglob("*.nbc"))
