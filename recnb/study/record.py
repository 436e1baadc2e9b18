"""What a run has produced so far, cell by cell."""

import json
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from recnb.errors import CannotRun
from recnb.study import claims, results, significance, tuning
from recnb.study.cells import Cell
from recnb.study.claims import Claim, Judgement
from recnb.study.contents import Contents
from recnb.study.results import Results, as_json

TIMING_COLUMNS = ["experiment", "method", "setting", "repeat", "seconds"]


@dataclass(eq=False)
class Part:
    """What one function of an experiment, or one claim, produced."""

    experiment: str | None
    name: str
    cell: Cell
    results: Results | None = None
    tests: list[pd.DataFrame] = field(default_factory=list)
    tuned: list[dict[str, Any]] = field(default_factory=list)
    timings: list[tuple[Any, ...]] = field(default_factory=list)
    exhibits: dict[str, dict[str, Any]] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    extras: dict[str, str] = field(default_factory=dict)  # the reader's methods, described
    not_run: CannotRun | None = None
    claim: Claim | None = None
    judgement: Judgement | None = None
    looks_up_tests: bool = False  # with `study.tests_of`

    def replaces(self, earlier: "Part") -> bool:
        """Whether this is that cell run again, perhaps edited. A copy of a cell adds to it."""
        if self.claim and earlier.claim and str(self.claim.id) == str(earlier.claim.id):
            return True
        if self.cell.id and earlier.cell.id:
            return self.cell.id == earlier.cell.id and self.cell != earlier.cell
        is_alike = self.name == earlier.name or self.exhibits.keys() & earlier.exhibits.keys()
        return not self.claim and self.experiment == earlier.experiment and bool(is_alike)


class Record:
    """The parts of a run, in the order in which they first ran."""

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.loose = Part(None, "", Cell(None, 0))  # exhibits that belong to no experiment

    def add(self, part: Part) -> None:
        """Put the part in place of those that it replaces."""
        kept = [each for each in self.parts if not part.replaces(each)]
        place = next((k for k, each in enumerate(self.parts) if each not in kept), len(kept))
        parts = [*kept[:place], part, *kept[place:]]
        sum(p.results for p in parts if p.results and p.experiment == part.experiment)  # may clash
        is_new = len(kept) == len(self.parts) and all(each.name != part.name for each in kept)
        self.parts = parts
        for each in parts if part.experiment else []:
            # New measurements change only a claim that lacked some, or that looks them up.
            lacks_some = each.judgement and each.judgement.readings < len(each.judgement.findings)
            if not is_new or lacks_some or each.looks_up_tests:
                each.judgement = None

    def of(self, experiment: str) -> list[Part]:
        return [part for part in self.parts if part.experiment == experiment]

    def results(self, experiment: str) -> Results | None:
        found = [part.results for part in self.of(experiment) if part.results]
        return sum(found[1:], found[0]) if found else None

    def tests(self) -> pd.DataFrame:
        tables = [table for part in self.parts for table in part.tests if len(table)]
        tables = tables or [pd.DataFrame(columns=significance.COLUMNS)]
        return pd.concat(tables).drop_duplicates(ignore_index=True)

    def timings(self) -> pd.DataFrame:
        return pd.DataFrame(
            [r for part in self.parts for r in part.timings], columns=TIMING_COLUMNS
        )

    def tuned(self) -> pd.DataFrame:
        """One row for each value chosen in each fold, under the first experiment that asked."""
        first: dict[str, dict[str, Any]] = {}
        for part in self.parts:
            for row in part.tuned:
                text = as_json(row)
                first.setdefault(text, {"experiment": part.experiment, **json.loads(text)})
        return pd.DataFrame(first.values(), columns=tuning.COLUMNS, dtype=object)

    def contents(self) -> Contents:
        """All of it, in the form in which a run's folder holds it."""
        ran = [part for part in self.parts if part.experiment]
        measured = {str(p.experiment): self.results(str(p.experiment)) for p in ran if p.results}
        rows = [each.rows.assign(experiment=name) for name, each in measured.items() if each]
        columns = ["experiment", *results.COLUMNS]
        tables = {
            "results": pd.concat(rows)[columns] if rows else pd.DataFrame(columns=columns),
            "comparisons": self.tests(),
            "timings": self.timings(),
            "tuned": self.tuned(),
        }
        tables["claims"], tables["readings"] = claim_tables(self.parts)
        everything = [self.loose, *self.parts]
        exhibits = [exhibit for part in everything for exhibit in part.exhibits.values()]
        exhibits.sort(key=lambda exhibit: exhibit["order"])
        return Contents(
            parts=[
                {"experiment": p.experiment, "name": p.name, "exhibits": list(p.exhibits)}
                | {"cell": p.cell.id, "not_run": p.not_run and str(p.not_run)}
                for p in ran
            ],
            tables=tables,
            exhibits={e["name"]: {k: v for k, v in e.items() if k != "order"} for e in exhibits},
            files={name: content for part in everything for name, content in part.files.items()},
        )


def claim_tables(parts: list[Part]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of claims.csv, with each claim's rule and whose it is, and of readings.csv."""
    rows, readings = [], []
    for part in parts:
        if (claim := part.claim) and (found := part.judgement):
            said = str(claim.id), claim.claim, claim.rule, claim.paper
            counts = found.readings, found.holds, "; ".join(found.decided_by)
            rows.append((*said, found.verdict, found.evidence, *counts))
            for each in found.findings:
                size = each.effect, each.low, each.high
                readings.append((str(claim.id), as_json(each.reading), each.verdict, *size))
    return (
        pd.DataFrame(rows, columns=claims.COLUMNS),
        pd.DataFrame(readings, columns=claims.READING_COLUMNS),
    )
