"""The choices that a paper leaves open, and the readings of the paper that they combine into."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import pandas as pd

from recnb.errors import InputError, suggestion
from recnb.study.methods import Tuned

Table = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Reading:
    """One option for every open choice. `open` names the choices that its claim is judged over."""

    options: dict[str, str]
    open: tuple[str, ...]
    table: Table = field(repr=False)

    def __getitem__(self, choice: str) -> Any:
        """What this reading's option for a choice stands for, such as a metric's name."""
        if choice not in self.table:
            raise InputError(
                f"There is no open choice {choice!r}. {suggestion(choice, self.table)}"
            )
        return self.table[choice][self.options[choice]]

    @property
    def label(self) -> dict[str, str]:
        return {choice: self.options[choice] for choice in self.open}

    def applied(self, method: Tuned) -> tuple[Tuned, dict[str, str]]:
        """The method under this reading, and the options of the choices that bear on it."""
        own, bearing = method.model.get_settings(), {}
        for choice, options in self.table.items():
            if any(callable(o) or _settings_in(o) & own.keys() for o in options.values()):
                bearing[choice] = self.options[choice]
            option = self[choice]
            if callable(option):
                method = method.then(option)
            for name in sorted(_settings_in(option) & own.keys()):
                if isinstance(option[name], list):
                    method = method.over(**{name: option[name]})
                else:
                    method = method.at(**{name: option[name]})
        return method.once(), bearing

    def check(self, methods: Collection[Tuned]) -> None:
        """Refuse an option that would change none of these methods, as a misspelt setting would."""
        known = {name for method in methods for name in method.model.get_settings()}
        for choice, options in self.table.items():
            for label, option in options.items():
                names = _settings_in(option)
                if names and not names & known:
                    hint = suggestion(min(names), sorted(known))
                    raise InputError(
                        f"{choice}, {label}: no method here has a setting {min(names)!r}. {hint}"
                    )


def _settings_in(option: Any) -> set[str]:
    return set(option) if isinstance(option, dict) else set()


class Readings:
    """A table of open choices: {choice: {option: what it means}}. The first option is the usual.

    An option means one of three things:

    - a dict of settings, for each method that has them. A list of values is tuned over;
    - a function that turns a model into another, such as a wrapper;
    - anything else, such as a metric's name, which a claim reads as `reading[choice]`.
    """

    def __init__(self, table: Table) -> None:
        for choice, options in table.items():
            if not isinstance(options, Mapping) or not options:
                raise InputError(f"The choice {choice!r} needs a dict of options, not {options!r}")
        self.table = table

    @property
    def frame(self) -> pd.DataFrame:
        """The table in words, to show."""
        options = {choice: "; ".join(each) for choice, each in self.table.items()}
        return pd.Series(options, name="Options").rename_axis("Open choice").to_frame()

    @property
    def first(self) -> Reading:
        """The reading with the first option of every choice."""
        return self._reading({}, tuple(self.table))

    def every(self, without: Collection[str] = ()) -> list[Reading]:
        """Every combination of the options. The choices in `without` keep their first."""
        choices = self._open(without)
        combinations = product(*(self.table[choice] for choice in choices))
        return [self._reading(dict(zip(choices, c, strict=True)), choices) for c in combinations]

    def one_at_a_time(self, without: Collection[str] = ()) -> list[Reading]:
        """The first reading, and each that differs from it in one choice not in `without`."""
        choices = self._open(without)
        changes = [{choice: o} for choice in choices for o in list(self.table[choice])[1:]]
        return [self._reading(change, choices) for change in [{}, *changes]]

    def _open(self, without: Collection[str]) -> tuple[str, ...]:
        without = [without] if isinstance(without, str) else without
        for choice in without:
            self.first[choice]  # refuses a misspelt name
        return tuple(choice for choice in self.table if choice not in without)

    def _reading(self, changes: dict[str, str], choices: tuple[str, ...]) -> Reading:
        firsts = {choice: next(iter(options)) for choice, options in self.table.items()}
        return Reading(firsts | changes, choices, self.table)
