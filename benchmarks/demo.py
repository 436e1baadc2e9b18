"""`recnb run --demo` from start to end, beside the same command of version 0.1.0."""

import csv
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.race import Race, Side

ROOT = Path(__file__).resolve().parents[1]
RELEASE = "1697d76"  # the commit of version 0.1.0


def _copy_of_the_release(folder: Path) -> Path:
    archive = folder / "release.zip"
    command = ["git", "archive", "--output", str(archive), RELEASE, "recnb", "notebooks"]
    subprocess.run(command, cwd=ROOT, check=True)
    shutil.unpack_archive(archive, folder / "release")
    return folder / "release"


def _demo(source: Path, home: Path, is_cold: bool) -> Side:
    """The demo of the package in `source`, with its results and both its caches in `home`."""
    variables = {name: text for name, text in os.environ.items() if not name.startswith("RECNB_")}
    variables["PYTHONPATH"] = str(source)
    variables["RECNB_CACHE"] = str(home / "fits")
    variables["NUMBA_CACHE_DIR"] = str(home / "loops")

    def run() -> Path:
        if is_cold:
            shutil.rmtree(home, ignore_errors=True)
        home.mkdir(exist_ok=True)
        command = [sys.executable, "-m", "recnb", "run", "--demo"]
        subprocess.run(command, cwd=home, env=variables, check=True, stdout=subprocess.DEVNULL)
        return home / "runs"

    return Side(run, _claims_judged)


def _claims_judged(runs: Path) -> int:
    verdicts = []
    for path in runs.glob("*/sample/claims.csv"):
        with path.open(encoding="utf-8", newline="") as file:
            verdicts += [row["verdict"] for row in csv.DictReader(file)]
    return sum(verdict not in ("not run", "not testable") for verdict in verdicts)


def _judges_as_many(ours: int, theirs: int) -> tuple[str, bool]:
    return f"claims judged {ours}, {theirs}", ours >= theirs > 0


def demo() -> Iterator[Race]:
    """The first race leaves each side's caches full for the second."""
    races = [
        ("The demo, with nothing compiled or cached", True, 1.5),
        ("The demo again, with every fit cached", False, 3),
    ]
    with TemporaryDirectory() as name:
        folder = Path(name)
        release = _copy_of_the_release(folder)
        for work, is_cold, target in races:
            ours = {"recnb run --demo": _demo(ROOT, folder / "ours", is_cold)}
            peers = {"recnb 0.1.0": _demo(release, folder / "theirs", is_cold)}
            yield Race(work, ours, peers, target, _judges_as_many)


RACES = {"demo": demo}
