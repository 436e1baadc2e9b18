"""Reading saved runs. Whatever format a folder has, it is given in the shape of the current one."""

from pathlib import Path

import pandas as pd

from recnb.errors import InputError
from recnb.run_folder import RECORD, RENAMED_METRICS, read_record


def find_runs(folder: str | Path) -> list[Path]:
    """The run folders in or under `folder`, linked ones included. Hidden ones are unfinished."""
    runs: list[Path] = []
    seen: set[Path] = set()

    def visit(path: Path) -> None:
        if not path.is_dir() or path.resolve() in seen:
            return
        seen.add(path.resolve())
        if (path / RECORD).is_file() and (path / "results.csv").is_file():
            runs.append(path)
        # A real folder first, so that a link to it does not take its name.
        for inner in sorted(path.glob("[!.]*/"), key=Path.is_symlink):
            visit(inner)

    visit(Path(folder).expanduser())
    return sorted(runs)


def read_table(path: Path) -> pd.DataFrame:
    """A result file with its labels as they were written: `NA` and `007` stay text."""
    numbers: dict[str, type] = dict.fromkeys(["repeat", "n", "readings", "holds"], int)
    numbers |= dict.fromkeys(["value", "difference", "effect", "low", "high", "p"], float)
    numbers["seconds"] = float
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    for name in numbers.keys() & set(table):
        table[name] = table[name].replace("", None).astype(numbers[name])
    has_record = path.with_name(RECORD).exists()
    if "metric" in table and has_record and read_record(path.parent)["format"] == 1:
        table["metric"] = table["metric"].replace(RENAMED_METRICS)
    return table


def read_claims(folder: Path) -> pd.DataFrame:
    """A run's claims.csv, with each claim's `rule` and whether it is the `paper`'s."""
    record, claims = read_record(folder), read_table(folder / "claims.csv")
    if record["format"] == 1:  # which judged one reading
        is_judged = ~claims.verdict.isin(["not run", "not testable"])
        holds = claims.verdict == "reproduced"
        claims = claims.assign(readings=is_judged.astype(int), holds=holds.astype(int))
        claims["decided_by"] = ""
    claims.insert(2, "rule", [record["rules"].get(each, "") for each in claims.id])
    claims.insert(3, "paper", claims.id.isin(record["papers_claims"]))
    return claims


def by_number(claims: pd.DataFrame) -> pd.DataFrame:
    """Claims in the order of their ids, with 10 after 9."""
    return claims.sort_values("id").sort_values("id", key=lambda ids: ids.map(len), kind="stable")


def collect(folder: str | Path) -> pd.DataFrame:
    """Every results.csv in or under `folder` as one frame.

    It has the columns of results.csv, the `notebook`, the `run` and each of the run's parameters.
    """
    tables = []
    for run in find_runs(folder):
        record, table = read_record(run), read_table(run / "results.csv")
        labels = {"notebook": record["notebook"], "run": run.name}
        for name, value in record["parameters"].items():
            labels[name] = tuple(value) if isinstance(value, list) else value  # so as to group by
        tables.append(pd.DataFrame([labels] * len(table)).assign(**table))
    if not tables:
        raise InputError(f"There is no run in or under {folder}")
    return pd.concat(tables, ignore_index=True)
