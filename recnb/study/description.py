"""What run.json says of a run: what tells it from all others, and what it was computed from."""

import platform
import sys
from functools import cache
from importlib.metadata import packages_distributions, version
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from recnb.data import BUILT_IN
from recnb.data.dataset import Dataset
from recnb.study.code import NUMERICAL_LIBRARIES, digest, is_ours
from recnb.study.methods import Method, Variant, as_tuned
from recnb.study.parameters import Parameters
from recnb.study.results import as_json


def _source(dataset: str) -> str:
    return dataset if dataset in BUILT_IN else str(Path(dataset).expanduser().resolve())


def identity(parameters: Parameters, extras: dict[str, str]) -> str:
    """Two runs share a folder only if they share their data, parameters and extra methods."""
    recorded = parameters.recorded | {"dataset": _source(parameters.dataset)}
    return digest(as_json(recorded), as_json(extras))[:16]


def folder_name(parameters: Parameters, extras: dict[str, str]) -> tuple[str, bool]:
    """The name of the run's folder, and whether it may go without a suffix."""
    name = Path(_source(parameters.dataset)).name.lstrip(".")
    is_unambiguous = parameters.dataset in BUILT_IN or name not in BUILT_IN
    return name, is_unambiguous and parameters.are_usual and not extras


def of_method(method: Method) -> str:
    """A reader's method in words. Functions and tables are given by name only."""
    if isinstance(method, Variant):
        return as_json({"variant of": method.of, "change": method.change, **method.settings})
    tuned = as_tuned(method)
    return as_json({"model": tuned.model, "grid": tuned.grid, "changes": tuned.changes})


def of_data(data: Dataset) -> dict[str, Any]:
    return {
        "name": data.name,
        "synthetic": data.synthetic,
        "checksums": data.checksums,
        "counts": {"ratings": len(data), "users": data.shape[0], "items": data.shape[1]},
        "notes": list(data.notes),
    }


def libraries_of(method: Method) -> set[str]:
    """The installed libraries that the code of a reader's method names."""
    if isinstance(method, Variant):
        kind = method.change if isinstance(method.change, type) else object
        settings = method.settings | {"change": method.change}
    else:
        model = as_tuned(method).model
        kind, settings = type(model), model.get_settings()
    classes = [each for each in kind.__mro__ if not is_ours(each)]
    named: list[Any] = [*settings.values(), *(v for each in classes for v in vars(each).values())]
    modules = {each.__module__ for each in classes}
    for function in [each for each in named if isinstance(each, FunctionType)]:
        modules |= set(function.__code__.co_names) & sys.modules.keys()  # imported inside it
        named += [function.__globals__.get(name) for name in function.__code__.co_names]
    for each in named:
        modules.add(each.__name__ if isinstance(each, ModuleType) else _module_of(each))
    tops = {module.partition(".")[0] for module in modules}
    return {library for top in tops for library in _distributions().get(top, [])}


def _module_of(thing: Any) -> str:
    return str(getattr(thing, "__module__", ""))


_distributions, _version = cache(packages_distributions), cache(version)


def versions(others: set[str]) -> dict[str, str]:
    names = ["recnb", *NUMERICAL_LIBRARIES, "matplotlib", *sorted(others)]
    libraries = {name: _version(name) for name in names}
    return {"python": platform.python_version(), "platform": sys.platform} | libraries
