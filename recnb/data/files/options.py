"""How to read each file: the keywords of `recnb.read`, which are also the keys of dataset.toml."""

import json
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from recnb.data.files.names import NAMES
from recnb.errors import InputError, suggestion

TABLES = ("ratings", "test", "blocks", "tags", "summaries", "trust")
EVERY_FILE = ""  # the section of the keys that stand above the first [table]
ROLES = list(dict.fromkeys(role for roles in NAMES.values() for role in roles))

Sections = dict[str, dict[str, Any]]  # table, then key, then value


class Options(BaseModel):
    """The options of one file. `recnb.read` explains each."""

    file: str | Literal[False] | None = None
    columns: dict[int | str, str | None] = {}
    header: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    unrated: list[float] | None = None
    day_first: bool | None = None
    joined_by: str | None = None


def from_toml(path: Path) -> Sections:
    """The checked sections of a dataset.toml."""
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as TOML in UTF-8: {error}") from error
    sections: Sections = {EVERY_FILE: {}}
    for name, value in content.items():
        if name in Options.model_fields or not isinstance(value, dict):
            sections[EVERY_FILE][name] = value
        elif name in TABLES:
            sections[name] = value
        else:
            raise InputError(f"{path.name} has no table [{name}]. {suggestion(name, TABLES)}")
    if "file" in sections[EVERY_FILE]:
        raise InputError(f"{path.name}: put `file` under the name of a table, such as [ratings]")
    return {
        table: {key: _checked(key, value) for key, value in keys.items()}
        for table, keys in sections.items()
    }


def with_keywords(sections: Sections, keywords: dict[str, Any]) -> Sections:
    """The sections, where each keyword that is given takes the place of their key."""
    given = {key: value for key, value in keywords.items() if value is not None}
    merged = {
        table: {key: value for key, value in keys.items() if key not in given}
        for table, keys in sections.items()
    }
    for key, value in given.items():
        is_by_table = isinstance(value, dict)
        if key == "columns" and is_by_table:
            is_by_table = all(isinstance(each, dict) for each in value.values())
        for table, own in value.items() if is_by_table else [(EVERY_FILE, value)]:
            if is_by_table and table not in TABLES:
                raise InputError(
                    f"{key}= names no table {table!r}. {suggestion(str(table), TABLES)}"
                )
            merged.setdefault(table, {})[key] = _checked(key, own)
    return merged


def _checked(key: str, value: Any) -> Any:
    if key not in Options.model_fields:
        raise InputError(f"There is no option {key!r}. {suggestion(key, Options.model_fields)}")
    if key == "columns":
        if not isinstance(value, dict) or any(
            role not in [*ROLES, None, False] for role in value.values()
        ):
            raise InputError(
                "columns= maps your names to ours, or places from 0, as in {'kunde': 'user'}, "
                f"not {value!r}. Ours are: {', '.join(ROLES)}; None (in TOML, false) ignores one."
            )
        # TOML's keys are all text, and it has no None.
        value = {
            int(column) if str(column).isdecimal() else str(column): role or None
            for column, role in value.items()
        }
    try:
        return getattr(Options(**{key: value}), key)
    except ValidationError as error:
        raise InputError(f"{key} cannot be {value!r}. {error.errors()[0]['msg']}.") from error


@dataclass
class Reading:
    """The reading of one table: its options, which of them found a use, and what was understood."""

    table: str  # one of TABLES
    name: str  # what messages call it
    sections: Sections  # the options of all tables, since advice gives the whole dataset.toml
    notes: list[str]
    unit: str = "line"
    used: set[tuple[str, Any]] = field(default_factory=set)  # a key, and its column or value
    lists_by_spaces: bool = False  # the header says that a cell lists several names, with spaces
    unused_dates: str | int | None = None  # a column of dates that got no role

    @property
    def kind(self) -> str:
        return "ratings" if self.table == "test" else self.table

    @property
    def options(self) -> Options:
        """The table's own options, over those for every file. A test file has the ratings' too."""
        keys: dict[str, Any] = {}
        columns: dict[int | str, str | None] = {}
        for section in (EVERY_FILE, self.kind, self.table):
            keys |= self.sections.get(section, {})
            named = self.sections.get(section, {}).get("columns", {})
            if section == EVERY_FILE and self.kind != "ratings":  # places are those of the ratings
                named = {name: role for name, role in named.items() if isinstance(name, str)}
            if section == "test" and named:
                columns = {}
            columns |= named
        return Options.model_validate(keys | {"columns": columns})

    def use(self, key: str) -> Any:
        """The value of an option, which thereby has found its use."""
        self.used.add((key, None))
        return getattr(self.options, key)

    def advice(self, **changes: Any) -> str:
        """The end of a refusal: these options as keywords, then the whole dataset.toml."""
        own = self.sections.get(self.table, {})
        if "columns" in changes:
            changes["columns"] = own.get("columns", {}) | changes["columns"]
        if changes.get("file") is False:
            return f"To leave it unread, save this in the folder:\n\n{self._toml(changes)}"
        keywords = ", ".join(
            f"{key}={value if self.table == 'ratings' else {self.table: value}!r}"
            for key, value in changes.items()
        )
        if "file" not in own:  # a DataFrame
            return f"If that is right, pass {keywords}."
        toml = self._toml(own | changes)
        return f"If that is right, pass {keywords}, or save this in the folder:\n\n{toml}"

    def _toml(self, own: dict[str, Any]) -> str:
        return as_toml(self.sections | {self.table: own})


def as_toml(sections: Sections) -> str:
    """The text of a dataset.toml with these sections."""
    lines = ["# dataset.toml"]
    for table in (EVERY_FILE, *TABLES):
        keys = sections.get(table, {})
        if keys and table != EVERY_FILE:
            lines.append(f"[{table}]")
        lines += [f"{key} = {_toml_value(value)}" for key, value in keys.items()]
    return "\n".join(lines)


def _toml_value(value: Any) -> str:
    if not isinstance(value, dict):
        return json.dumps(False if value is None else value, ensure_ascii=False)
    pairs = []
    for column, role in value.items():
        is_bare = re.fullmatch(r"[\w-]+", str(column), re.ASCII)
        pairs.append(f"{column if is_bare else _toml_value(column)} = {_toml_value(role)}")
    return f"{{ {', '.join(pairs)} }}"


def refuse_unused(sections: Sections, readings: list[Reading]) -> None:
    """An option that matched nothing is a slip, and the data is then not what was meant."""
    for table, keys in sections.items():
        own = [each for each in readings if table in (EVERY_FILE, each.kind, each.table)]
        used = set().union(*(each.used for each in own))
        where = ", ".join(dict.fromkeys(each.name for each in own)) or f"a missing {table} file"
        for key, value in keys.items():
            for part in value if key in ("columns", "unrated") else [None]:
                if key != "file" and (key, part) not in used:
                    shown = f"{key}={value!r}" if part is None else f"{part!r} in {key}"
                    raise InputError(f"{shown} matches nothing in {where}. Correct or remove it.")
