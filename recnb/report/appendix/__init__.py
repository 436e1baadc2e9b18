"""The thesis appendix, gathered from saved runs. Nothing is computed again."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from recnb.errors import InputError, RecnbError
from recnb.report import page
from recnb.report.appendix import outline, tex, word
from recnb.report.appendix.runs import read_runs
from recnb.run_folder import EXECUTED

CONTENTS = "contents.txt"  # the files of the last build, which alone may be replaced or deleted
_HEADING = "# Written by `recnb appendix`, which replaces these files:"


def build(
    dirs: Sequence[Path],
    short: bool = False,
    runs: Sequence[str] = (),
    exhibits: Sequence[str] = (),
) -> list[str]:
    """Write `appendix/` in the first of `dirs`, from the runs in or under all of them.

    short: only each run's findings, verdicts and main figure.
    runs: the runs to take, each as `notebook`, `run` or `notebook/run`; by default all.
    exhibits: the tables and figures to take, by name; with `short`, those to add.
    In both lists a `*` matches anything. Returns lines that say what was written.
    """
    chosen = read_runs(dirs, runs)
    blocks = outline.of_runs(chosen, short, exhibits)
    target = Path(dirs[0]) / "appendix"
    files = tex.files(blocks) | {"appendix.docx": word.document(blocks)}
    lines = [
        f"Wrote {target / 'appendix.tex'}, appendix.docx and references.bib, "
        f"from {len(chosen)} run(s)."
    ]
    executed = [run for run in chosen if (run.folder / EXECUTED).exists()]
    for run in executed:
        name = run.key.replace(":", "-")
        files[f"html/{name}.html"] = page.as_html(run.folder / EXECUTED, run.title)
    if executed:
        lines.append(f"Wrote {len(executed)} executed notebook(s) as HTML in {target / 'html'}.")
    if engine := shutil.which("xelatex") or shutil.which("pdflatex"):
        try:
            files["appendix.pdf"] = tex.compiled(engine, files)
        except RecnbError:
            _write(target, files)  # a thesis may still compile them
            raise
        lines.append(f"Wrote {target / 'appendix.pdf'} with {Path(engine).stem}.")
    else:
        lines.append(
            "No PDF, as neither xelatex nor pdflatex was found: install TeX Live, MacTeX or "
            "MiKTeX (on Debian or Ubuntu, `apt install texlive-xetex`)."
        )
    _write(target, files)
    return lines


def _write(target: Path, files: Mapping[str, bytes]) -> None:
    """Replace the last build, and touch no other file."""
    contents = target / CONTENTS
    listed = contents.read_text("utf-8").splitlines() if contents.exists() else []
    ours = {CONTENTS, *listed[1:]} if listed[:1] == [_HEADING] else set()
    for name in [*files, CONTENTS]:
        if (target / name).exists() and name not in ours:
            raise InputError(f"{target / name} was not written by recnb: move it, and try again")
    for path in list(target.rglob("*")):
        if path.relative_to(target).as_posix() in ours - {CONTENTS, *files}:
            path.unlink()
    # The list goes first, so that it names every file of an interrupted build.
    listing = "\n".join([_HEADING, *sorted(files), ""]).encode()
    for name, content in {CONTENTS: listing, **files}.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(content)
