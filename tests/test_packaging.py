import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
CONDA_NAMES = {
    "jupyter_client": "jupyter-client",
    "matplotlib-base": "matplotlib",
    "nbconvert-core": "nbconvert",
}


def required(*extras):
    lines = PROJECT["dependencies"] + [
        r for e in extras for r in PROJECT["optional-dependencies"][e]
    ]
    return {r.name: r.specifier for r in map(Requirement, lines)}


def test_the_conda_environment_asks_for_the_same_stack():
    listed = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    listed += listed.pop()["pip"]
    conda = [Requirement(line) for line in listed if line not in ("pip", "-e .")]
    found = {CONDA_NAMES.get(r.name, r.name): r.specifier for r in conda}
    assert found == required("lab", "cluster") | {"python": PROJECT["requires-python"]}


def test_the_lock_file_pins_every_requirement_and_holds_no_address():
    text = (ROOT / "requirements.lock").read_text()
    assert "://" not in text
    pins = re.findall(r"(?m)^(\S+)==(\S+)", text)
    for name, allowed in required("lab", "cluster", "dev").items():
        versions = [version for pinned, version in pins if pinned == name]
        assert versions and all(version in allowed for version in versions), name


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


@pytest.mark.slow
@needs_git
@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_the_readmes_first_command_works_in_a_new_clone(tmp_path):
    run("git", "clone", ROOT, tmp_path)
    demo, tests = readme_commands("make")
    run(*demo, f"PYTHON={sys.executable}", cwd=tmp_path)
    assert len(list(tmp_path.glob("runs/*/sample/claims.csv"))) == 3
    run(*tests, cwd=tmp_path, env=os.environ | {"PYTEST_ADDOPTS": "tests/test_splits.py"})
    assert not run("git", "status", "--porcelain", cwd=tmp_path)


@pytest.mark.slow
@pytest.mark.conda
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
@pytest.mark.skipif(sys.platform != "linux", reason="finds the user's cache folder by XDG")
def test_a_read_only_install_keeps_its_compiled_code_in_the_users_cache(tmp_path):
    package = tmp_path / "recnb"
    shutil.copytree(ROOT / "recnb", package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (folder / "__pycache__").touch()  # a file in its way stops even root
    script = (
        "import recnb; from recnb.compiled import products; "
        "from recnb.models import PMF; PMF().fit(recnb.load('sample')); "
        "print(recnb.__file__, sum(products.add_product.stats.cache_hits.values()))"
    )
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    env.pop("NUMBA_CACHE_DIR", None)
    printed = [run(sys.executable, "-c", script, cwd=tmp_path, env=env) for _ in range(2)]
    assert printed == [f"{package / '__init__.py'} {hits}\n" for hits in (0, 1)]
    assert list((tmp_path / "cache").rglob("*.nbc"))


@pytest.mark.slow
@needs_git
def test_a_wheel_built_from_a_git_url_runs_the_demo_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip"]
    run(*pip, "wheel", "--no-deps", "-w", tmp_path, f"git+{ROOT.as_uri()}")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    scripts = tmp_path / "env" / ("Scripts" if sys.platform == "win32" else "bin")
    pinned = ["--no-compile", "-c", ROOT / "requirements.lock", *tmp_path.glob("recnb-*.whl")]
    run(*pip, "--python", scripts / "python", "install", *pinned)
    printed = run(scripts / "recnb", "run", "--demo", cwd=tmp_path)
    assert printed.count("site-packages") == 3
    assert len(list(tmp_path.glob("runs/*/sample/claims.csv"))) == 3
