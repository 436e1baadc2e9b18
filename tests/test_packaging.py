import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
CONDA_NAMES = {
    "jupyter_client": "jupyter-client",
    "matplotlib-base": "matplotlib",
    "nbconvert-core": "nbconvert",
}


LINUX = {"sys_platform": "linux", "platform_machine": "x86_64", "extra": ""}
INTEL_MAC = LINUX | {"sys_platform": "darwin"}


def applying(lines, machine):
    wanted = [each for each in map(Requirement, lines) if each.name != "recnb"]
    return [each for each in wanted if not each.marker or each.marker.evaluate(machine)]


def required(*extras, machine=LINUX):
    lines = list(PROJECT["dependencies"])
    for extra in extras:
        lines += PROJECT["optional-dependencies"][extra]
    return applying(lines, machine)


def pins(machine):
    locked = applying((ROOT / "requirements.lock").read_text().splitlines(), machine)
    return {each.name: Version(str(each.specifier).removeprefix("==")) for each in locked}


def test_the_conda_environment_asks_for_the_same_stack():
    listed = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    listed += listed.pop()["pip"]
    conda = [Requirement(line) for line in listed if line not in ("pip", "-e .")]
    found = {CONDA_NAMES.get(each.name, each.name): each.specifier for each in conda}
    wanted = {each.name: each.specifier for each in required("lab", "cluster", "test")}
    assert found == wanted | {"python": PROJECT["requires-python"]}


@pytest.mark.parametrize("machine", [LINUX, INTEL_MAC], ids=["linux", "intel-mac"])
def test_the_lock_file_pins_every_requirement_and_holds_no_address(machine):
    assert "://" not in (ROOT / "requirements.lock").read_text()
    pinned = pins(machine)
    for each in required("lab", "cluster", "test", "dev", machine=machine):
        assert pinned[each.name] in each.specifier, each


def test_an_intel_mac_gets_the_last_versions_with_wheels_for_it():
    pinned = pins(INTEL_MAC)
    assert pinned["llvmlite"] < Version("0.46") and pinned["cryptography"] < Version("49")


def installed_with(requirements):
    """These distributions, and all that they need."""
    names, waiting = set(), list(requirements)
    while waiting:
        if (name := canonicalize_name(waiting.pop().name)) not in names:
            names.add(name)
            with suppress(metadata.PackageNotFoundError):
                waiting += applying(metadata.requires(name) or [], {"extra": ""})
    return names


def imports_of(path):
    for line in ast.parse(path.read_bytes()).body:
        if isinstance(line, ast.ImportFrom):
            yield line.module.partition(".")[0]
        elif isinstance(line, ast.Import):
            yield from (each.name.partition(".")[0] for each in line.names)


@pytest.mark.parametrize(("folder", "extras"), [("recnb", []), ("tests", ["cluster", "test"])])
def test_whatever_is_imported_is_installed_with_the_package_or_its_tests(folder, extras):
    files = list((ROOT / folder).rglob("*.py"))
    imported = set()
    for path in files:
        if path.name != "cluster.py":  # it is imported only when there is a scheduler
            imported |= set(imports_of(path))
    imported -= {"recnb", "benchmarks", *sys.stdlib_module_names, *(path.stem for path in files)}
    available, providers = installed_with(required(*extras)), metadata.packages_distributions()
    missing = [
        name
        for name in sorted(imported)
        if available.isdisjoint(map(canonicalize_name, providers.get(name, [])))
    ]
    assert imported and missing == []


def test_the_citation_has_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == PROJECT["version"]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


needs_git = pytest.mark.skipif(
    not ((ROOT / ".git").exists() and shutil.which("git")), reason="needs a git checkout"
)


def readme_commands(tool):
    """The README's first block of commands for this tool, without comments."""
    block = re.search(rf"(?s)```console\n({tool} .*?)```", (ROOT / "README.md").read_text("utf-8"))
    return [line.partition("#")[0].split() for line in block[1].splitlines()]


needs_make = pytest.mark.skipif(not shutil.which("make"), reason="needs make")

# Stands in for an interpreter: it has this version, and notes the modules that it is asked to run.
PYTHON = """#!/bin/sh
[ "$1" = -m ] && echo "$@" >> modules && exit
exec {python} -c "import sys; sys.version_info = {version}; $2"
"""


@needs_make
@pytest.mark.parametrize("version", [(3, 9), (3, 11)])
def test_make_refuses_an_old_python_and_replaces_the_venv_of_one(tmp_path, version):
    def write_python(path, version):
        path.write_text(PYTHON.format(python=shlex.quote(sys.executable), version=version))
        path.chmod(0o755)

    for name in ("Makefile", "pyproject.toml", "requirements.lock"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".venv/bin").mkdir(parents=True)
    write_python(tmp_path / ".venv/bin/python", (3, 9))
    write_python(tmp_path / "python", version)
    command = ["make", ".venv/ready", "PYTHON=./python"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    if version < (3, 11):
        assert done.returncode and "needs Python 3.11 or later, not 3.9" in done.stderr
        assert not (tmp_path / "modules").exists()
    else:
        assert (tmp_path / "modules").read_text().startswith("-m venv --clear .venv\n-m pip")


@needs_git
@needs_make
def test_the_readmes_first_commands_are_the_demo_and_the_tests_and_leave_git_clean():
    demo, tests = (run(*command, "--dry-run", cwd=ROOT) for command in readme_commands("make"))
    assert ".venv/bin/recnb run --demo\n" in demo and ".venv/bin/pytest" in tests
    assert len(run("git", "check-ignore", "runs/x", ".venv/x", cwd=ROOT).split()) == 2


@pytest.mark.slow
@pytest.mark.new_environment
@needs_git
@needs_make
def test_the_readmes_first_command_works_in_a_new_clone(tmp_path):
    run("git", "clone", ROOT, tmp_path)
    demo, tests = readme_commands("make")
    run(*demo, f"PYTHON={sys.executable}", cwd=tmp_path)
    assert len(list(tmp_path.glob("runs/*/sample/claims.csv"))) == 3
    run(*tests, cwd=tmp_path, env=os.environ | {"PYTEST_ADDOPTS": "tests/test_splits.py"})
    assert not run("git", "status", "--porcelain", cwd=tmp_path)


@pytest.mark.slow
@pytest.mark.new_environment
@needs_git
def test_the_readmes_conda_route_runs_the_demo(tmp_path):
    if not (conda := shutil.which("micromamba") or shutil.which("conda")):
        pytest.skip("needs micromamba or conda")
    run("git", "clone", ROOT, clone := tmp_path / "clone")
    create, _, demo = readme_commands("conda")
    place = ["--prefix", tmp_path / "env"]  # in place of activating it by name
    run(conda, *create[1:], *place, "--yes", cwd=clone)
    run(conda, "run", *place, *demo, cwd=clone)
    assert len(list(clone.glob("runs/*/sample/claims.csv"))) == 3


@pytest.mark.slow
@needs_git
def test_a_wheel_built_from_a_git_url_runs_the_demo_outside_the_checkout(tmp_path):
    """It borrows this environment's libraries, and the loops that the checkout has compiled."""
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile"]
    run(*pip, "--target", site, f"git+{ROOT.as_uri()}")
    for compiled in (ROOT / "recnb").rglob("*.nb[ic]"):
        copy = site / compiled.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(compiled, copy)
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    command = site / "bin" / "recnb"
    assert run(command, "run", "--demo", **outside).count(str(site)) == 3
    assert len(list(tmp_path.glob("runs/*/sample/claims.csv"))) == 3
    run(command, "init", ".", **outside)
    assert (tmp_path / "notebooks/own_study.ipynb").exists()
