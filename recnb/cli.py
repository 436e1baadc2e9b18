"""The `recnb` command. Each command imports what it needs when it runs, so help is instant."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from recnb.errors import InputError, RecnbError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="recnb", description="A reproducible study of three recommender papers."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument(
        "notebooks", nargs="*", metavar="NOTEBOOK", help="a name or a path (default: the study)"
    )
    shared.add_argument(
        "-p",
        nargs=2,
        action="append",
        default=[],
        dest="parameters",
        metavar=("NAME", "VALUE"),
        help="set a parameter of the notebooks that declare it",
    )
    shared.add_argument("--jobs", metavar="N", help="fits at once (default: by cores and memory)")
    shared.add_argument("--scheduler", metavar="ADDRESS", help="run the fits on a Dask cluster")

    run = commands.add_parser("run", parents=[shared], help="run notebooks through papermill")
    run.add_argument("--demo", action="store_true", help="a quick run on the built-in sample")
    run.add_argument("--out", default="runs", metavar="DIR", help="for results (default: runs)")
    run.add_argument("--fresh", action="store_true", help="compute without the cache of fits")
    run.add_argument(
        "--update-notebooks",
        action="store_true",
        help="also store each notebook's outputs on its default data in the notebook itself",
    )

    verify = commands.add_parser(
        "verify", parents=[shared], help="recompute without the cache, and compare"
    )
    verify.add_argument(
        "--figures", type=Path, default="figures", metavar="DIR", help="the saved runs to check"
    )

    fetch = commands.add_parser("fetch", help="download and verify data")
    fetch.add_argument("datasets", nargs="*", metavar="DATASET", help="default: all")

    init = commands.add_parser("init", help="copy the notebooks into DIR/notebooks, to edit")
    init.add_argument("folder", type=Path, metavar="DIR")

    appendix = commands.add_parser("appendix", help="build a thesis appendix from saved runs")
    appendix.add_argument(
        "folders", nargs="*", type=Path, default=[Path("runs")], metavar="DIR", help="default: runs"
    )
    appendix.add_argument(
        "--short", action="store_true", help="only each run's findings, verdicts and main figure"
    )
    appendix.add_argument(
        "--runs", nargs="+", default=[], metavar="NAME", help="as notebook, run or notebook/run"
    )
    appendix.add_argument(
        "--exhibits", nargs="+", default=[], metavar="NAME", help="tables and figures, by name"
    )

    html = commands.add_parser("html", help="write a notebook as a page that needs no network")
    html.add_argument("notebooks", nargs="+", type=Path, metavar="FILE", help="a saved notebook")
    return parser


def _dispatch(given: argparse.Namespace) -> None:
    for option in ("jobs", "scheduler"):
        if value := getattr(given, option, None):
            os.environ[f"RECNB_{option.upper()}"] = value  # read in the notebook's kernel
    # nbformat needs no check of web addresses, whose grammar jsonschema takes seconds to import.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    match given.command:
        case "run":
            from recnb.commands.run import run

            if given.update_notebooks and (given.demo or given.parameters):
                raise InputError(
                    "--update-notebooks stores the default run: leave out -p and --demo"
                )
            demo = {"dataset": "sample", "quick": True} if given.demo else {}
            parameters = {"out": given.out, **demo, **dict(given.parameters)}
            run(given.notebooks, parameters, given.fresh, given.update_notebooks)
        case "verify":
            from recnb.commands.verify import verify

            verify(given.notebooks, dict(given.parameters), given.figures)
        case "fetch":
            from recnb.data.catalogue import fetch_each

            fetch_each(given.datasets)
        case "init":
            from recnb.commands.notebooks import copy_packaged

            print(*copy_packaged(given.folder), sep="\n")
        case "appendix":
            from recnb.report.appendix import build

            print(*build(given.folders, given.short, given.runs, given.exhibits), sep="\n")
        case "html":
            from recnb.report import page

            for notebook in given.notebooks:
                print(f"Wrote {page.write(notebook)}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, from `arguments` or else the command line, and return its exit status."""
    try:
        _dispatch(_parser().parse_args(arguments))
    except (RecnbError, OSError) as error:
        print(f"recnb: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("recnb: interrupted", file=sys.stderr)
        return 130
    return 0
