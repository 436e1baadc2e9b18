"""The definition of each method that the appendix shows, from templates/methods.toml."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import pandas as pd


@dataclass(frozen=True)
class Definition:
    """One model. `predicts` is whether it predicts ratings; methods.toml explains the rest."""

    name: str
    text: str
    equations: Sequence[str]
    sources: Sequence[str]
    names: Sequence[str] = ()
    after: Sequence[str] = ()
    predicts: bool = False


@cache
def definitions() -> dict[str, Definition]:
    """By the name of the model's class, in the order in which they are printed."""
    text = files("recnb.report").joinpath("templates/methods.toml").read_text("utf-8")
    return {name: Definition(name, **entry) for name, entry in tomllib.loads(text).items()}


def letters(name: str) -> str:
    """A name without its case, its punctuation or the variant after its comma."""
    return re.sub(r"[^a-z0-9+]", "", name.partition(", ")[0].lower())


def models_of(results: pd.DataFrame, recorded: Mapping[str, str]) -> dict[str, str]:
    """The model behind each label in a results.csv: as its run recorded, or else by the label."""
    by_name = {
        (letters(name), each.predicts): each.name
        for each in definitions().values()
        for name in [each.name, *each.names]
    }
    found = {}
    for label, metrics in results.groupby("method", sort=False).metric:
        # "PMF" is one model among rankers, and another among those that predict ratings.
        guess = by_name.get((letters(label), metrics.isin(["rmse", "mae"]).any()))
        found[label] = recorded.get(label, guess)
    return {label: name for label, name in found.items() if name in definitions()}


def needed(names: Iterable[str]) -> list[Definition]:
    """The definitions of these models, and of all that they build on."""
    wanted = set(names)
    for each in reversed(definitions().values()):  # each stands below those that it builds on
        if each.name in wanted:
            wanted.update(each.after)
    return [each for each in definitions().values() if each.name in wanted]
