"""A model's file: one line that names recnb's version, and then a pickle."""

import os
import pickle
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

import cloudpickle

from recnb.errors import InputError

_MARK = b"recnb model, version "


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """What `Model.save` does."""
    target = Path(path).expanduser().resolve()
    draft = target.with_name(f".recnb-{uuid4().hex}")
    try:
        if target.exists() and target.stat().st_size:
            with target.open("rb") as file:
                if file.read(len(_MARK)) != _MARK:
                    raise InputError(f"{path} exists, and is no saved model: choose another name")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(_MARK + version("recnb").encode() + b"\n")
                cloudpickle.dump(model, file)  # unlike pickle, it stores a notebook's own classes
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot save the model as {path}: {error.strerror}") from None


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `model.save(path)` wrote, with the same version of recnb.

    Loading runs whatever code the file holds, so load only a file that you trust.
    """
    try:
        with Path(path).expanduser().open("rb") as file:
            if file.read(len(_MARK)) != _MARK:
                raise InputError(f"{path} is no model that model.save(path) wrote")
            saved, running = file.readline().strip().decode(errors="replace"), version("recnb")
            if saved != running:
                raise InputError(
                    f"{path} was saved by recnb {saved}, and this is {running}: "
                    f"fit and save the model again, or install recnb {saved}"
                )
            return pickle.load(file)
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}") from None
    except (pickle.UnpicklingError, EOFError, ImportError, AttributeError) as error:
        raise InputError(
            f"{path} is damaged, or needs code that is not here ({error}): "
            "fit and save the model again"
        ) from None
