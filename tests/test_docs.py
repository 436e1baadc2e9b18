"""The manual does what it says, and what the released one showed still works."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from recnb import models

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def snippets(page):
    return re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"))


def is_still_in_the_manual(released):
    """Whether today's page holds a released page's snippets unchanged and in their order."""
    page = ROOT / "docs" / released.name
    today = iter(snippets(page) if page.exists() else [])
    return all(snippet in today for snippet in snippets(released))


RELEASED = sorted((ROOT / "tests" / "released_manual").glob("*.md"))
TO_RUN = [page for page in PAGES if snippets(page)]
TO_RUN += [page for page in RELEASED if not is_still_in_the_manual(page)]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bash"), reason="the commands are written for bash")
@pytest.mark.parametrize("page", TO_RUN, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_a_pages_snippets_run_in_order(page, tmp_path, monkeypatch):
    """Blocks marked `console` install, download or take long; their targets are checked below."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("RECNB_JOBS", "1")
    variables = {"__name__": __name__}
    for language, code in snippets(page):
        if language == "python":
            exec(code, variables)
        else:
            done = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert done.returncode == 0, code + done.stdout + done.stderr


@every_page
def test_links_and_make_targets_exist(page):
    text = page.read_text(encoding="utf-8")
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for target in re.findall(r"(?m)(?:^|`)make ([a-z-]+)", text):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text(), target


def test_the_readme_lists_every_page_and_the_manual_every_model():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    manual = (ROOT / "docs" / "models.md").read_text(encoding="utf-8")
    assert [name for name in models.__all__ if not re.search(rf"\b{name}\b", manual)] == []


def test_the_findings_in_the_readme_are_those_of_the_committed_results():
    script = runpy.run_path(str(ROOT / "docs" / "findings.py"))
    assert script["headlines"](ROOT / "figures") in PAGES[0].read_text(encoding="utf-8")
    assert script["page"](ROOT / "figures") == (ROOT / "docs" / "findings.md").read_text("utf-8")
