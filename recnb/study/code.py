"""A digest of the code that is loaded, so that the cache of fits follows what really runs.

The files on disk cannot tell: they may have been edited since the import, with or without a reload.
"""

import hashlib
import re
from functools import cache, cached_property, partial
from importlib.metadata import version
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

NUMERICAL_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "scikit-learn", "rjieba")

_PLAIN = (str, bytes, int, float, type(None), np.generic, re.Pattern)
_NO_NUMBERS = ("recnb.errors", "recnb.machine", __name__)  # nothing in these changes a result


class Digest(NamedTuple):
    text: str
    seen: frozenset[int]  # the ids of what it covers


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def is_ours(thing: Any) -> bool:
    """Whether a class or function is part of recnb, and not the reader's or a library's."""
    return str(getattr(thing, "__module__", "")).startswith("recnb.")


@cache
def _library_versions() -> list[str]:
    return [version(name) for name in NUMERICAL_LIBRARIES]


@cache
def code_digest(*roots: Any, shared: tuple[Any, ...] = ()) -> Digest:
    """A digest of these classes or functions, their modules, and all of recnb that those import.

    It covers instructions and constants, so a comment or a docstring changes nothing. Call
    `code_digest.cache_clear()` wherever the code may have changed. It also covers the `shared`
    roots, which are read once for all digests that have them.
    """
    before = code_digest(*shared) if shared else Digest(digest(_library_versions()), frozenset())
    found: list[Any] = [before.text]
    seen = set(before.seen)
    _describe(roots, found, seen)
    return Digest(digest(found), frozenset(seen))


def _describe(thing: Any, found: list[Any], seen: set[int]) -> None:
    """Add to `found` plain values that change whenever what `thing` does changes."""
    if isinstance(thing, _PLAIN):
        found.append(thing)
    elif isinstance(thing, (tuple, list, dict)):
        found.append(len(thing))
        for each in [*thing, *thing.values()] if isinstance(thing, dict) else thing:
            _describe(each, found, seen)
    elif isinstance(thing, np.ndarray):
        found += [thing.shape, thing.tolist() if thing.dtype == object else thing.tobytes()]
    elif isinstance(thing, (set, frozenset)):
        found.append(sorted(map(repr, thing)))
    elif id(thing) not in seen:
        seen.add(id(thing))
        _describe(_parts(thing, seen), found, seen)


def _parts(thing: Any, seen: set[int]) -> Any:
    """What a module, class, function or other object is made of."""
    if isinstance(thing, ModuleType):
        return _module_parts(vars(thing), seen)
    if isinstance(thing, type):
        if not is_ours(thing):
            return thing.__qualname__
        # `grid` only suggests settings. Python adds special names of its own to a class.
        members = vars(thing).items()
        own = {k: v for k, v in members if callable(v) or not (k.startswith("__") or k == "grid")}
        return thing.__bases__, own
    if isinstance(thing, CodeType):
        return thing.co_code, thing.co_names, thing.co_consts
    if isinstance(thing, property):
        return thing.fget
    if isinstance(thing, cached_property):
        return thing.func
    if isinstance(thing, partial):
        return thing.func, thing.args, thing.keywords
    if hasattr(thing, "__wrapped__"):  # compiled, cached or otherwise decorated
        return thing.__wrapped__
    if isinstance(thing, FunctionType):
        code = thing.__code__
        constants = [c for c in code.co_consts if c != thing.__doc__ and c is not None]
        module = _module_parts(thing.__globals__, seen)
        return code.co_code, code.co_names, constants, thing.__defaults__, module
    if is_ours(type(thing)):
        return type(thing), getattr(thing, "__dict__", None)
    return type(thing).__qualname__


def _module_parts(namespace: dict[str, Any], seen: set[int]) -> dict[str, Any] | None:
    module = namespace.get("__name__", "")
    if not module.startswith("recnb.") or module in _NO_NUMBERS or id(namespace) in seen:
        return None
    seen.add(id(namespace))
    parts = {}
    for name, value in sorted(namespace.items()):
        # A container that is not named as a constant is state, and so is a package's list of
        # the submodules imported so far.
        is_state = isinstance(value, dict | list | set) and not name.isupper()
        is_submodule = isinstance(value, ModuleType) and "__path__" in namespace
        if not (name.startswith("__") or is_state or is_submodule):
            parts[name] = value
    return parts
