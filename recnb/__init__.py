"""The toolbox behind a reproducible study of three recommender papers."""

from importlib import import_module
from typing import Any

__all__ = ["Dataset", "collect", "load", "metrics", "models", "read", "splits"]

_HOMES = {"Dataset": "data", "load": "data", "read": "data", "collect": "study.saved"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `import recnb` and `recnb --help` are instant.
    if name in _HOMES:
        return getattr(import_module(f"recnb.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"recnb.{name}")
    raise AttributeError(f"module 'recnb' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
