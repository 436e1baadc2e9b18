"""What a run's folder holds, and how a run of some cells joins what an earlier one saved."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from recnb.run_folder import read_record
from recnb.study import saved, tuning

# The columns that tell one row from another, in each table of an experiment.
_KEYS = {
    "results": ["experiment", "method", "setting", "metric"],
    "comparisons": ["experiment", "method", "setting", "against", "against_setting", "metric"],
    "timings": ["experiment", "method", "setting"],
    "tuned": ["method", "fixed", "changes", "metric", "repeat", "parameter"],
}
OWN_TABLES = ("results", "comparisons", "timings", "claims", "readings")


@dataclass
class Contents:
    parts: list[dict[str, Any]]  # the functions of the experiments that ran
    tables: dict[str, pd.DataFrame]
    exhibits: dict[str, dict[str, Any]]
    files: dict[str, bytes | Path]  # of the exhibits; a path is a file that is saved already

    @classmethod
    def read(cls, folder: Path) -> "Contents":
        """What a folder of the current format holds. A file that the user deleted stays deleted."""
        record = read_record(folder)
        present = [name for name in OWN_TABLES if (folder / f"{name}.csv").exists()]
        tables = {name: saved.read_table(folder / f"{name}.csv") for name in present}
        if "claims" in tables:
            tables["claims"] = saved.read_claims(folder)
        tables["tuned"] = pd.DataFrame(record["tuned"], columns=tuning.COLUMNS, dtype=object)
        exhibits = {each["name"]: each for each in record["exhibits"]}
        paths = [folder / Path(name).name for name in record["files"]]
        files = {p.name: p for p in paths if p.stem in exhibits and p.exists()}
        return cls(record["parts"], tables, exhibits, dict(files))

    def lacks(self, earlier: "Contents") -> list[dict[str, Any]]:
        """The earlier parts that did not run again, under their own name or a new one."""

        def ran_again(old: dict[str, Any]) -> bool:
            if old.get("cell") and old["cell"] in [new["cell"] for new in self.parts]:
                return True
            same = [new for new in self.parts if new["experiment"] == old["experiment"]]
            shown = set(old["exhibits"])
            return any(new["name"] == old["name"] or shown & set(new["exhibits"]) for new in same)

        return [part for part in earlier.parts if not ran_again(part)]

    def over(self, earlier: "Contents") -> "Contents":
        """These contents, with all of the earlier ones that was not made again."""
        lacking = self.lacks(earlier)
        unfinished = {part["experiment"] for part in lacking}
        tables = dict(self.tables)

        claims, readings = tables["claims"], tables["readings"]
        if "claims" in earlier.tables and "readings" in earlier.tables:
            old = earlier.tables["claims"]
            # A claim is "not run" here if its experiment was among the cells that were skipped.
            judged = claims.id[claims.verdict != "not run"] if lacking else claims.id
            kept = old.id[~old.id.isin(judged)]
            for name, new in [("claims", claims), ("readings", readings)]:
                old = earlier.tables[name]
                tables[name] = _joined(new[~new.id.isin(kept)], old[old.id.isin(kept)])
            has_kept_claims = len(kept) > 0
        else:
            has_kept_claims = False

        for name in _KEYS.keys() & earlier.tables.keys():
            new, old = tables[name], earlier.tables[name]
            made_again = set(new[_KEYS[name]].itertuples(index=False))
            is_made_again = [row in made_again for row in old[_KEYS[name]].itertuples(index=False)]
            # A claim's own tests stand under its experiment, which may have run again without it.
            is_open = old.experiment.isin(unfinished) | (name == "comparisons" and has_kept_claims)
            tables[name] = _joined(new, old[is_open & ~pd.Series(is_made_again, old.index, bool)])

        of_lacking = {name for part in lacking for name in part["exhibits"]}
        exhibits = {
            name: exhibit
            for name, exhibit in earlier.exhibits.items()
            if name in self.exhibits or name in of_lacking or exhibit["experiment"] is None
        }
        survivors = exhibits.keys() - self.exhibits.keys()
        files = {name: path for name, path in earlier.files.items() if Path(name).stem in survivors}
        return Contents(self.parts + lacking, tables, exhibits | self.exhibits, files | self.files)


def _joined(new: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    if not len(old):
        return new
    return pd.concat([new, old[new.columns]] if len(new) else [old[new.columns]], ignore_index=True)
