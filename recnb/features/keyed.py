"""A study fits thousands of models on the same text, so the slow steps remember their results."""

import hashlib
import pickle
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Keyed:
    """A table or an array that `functools.lru_cache` can look up by its content."""

    digest: bytes
    value: Any = field(compare=False)


def keyed(value: Any) -> Keyed:
    """`value` under a digest of its pickle, which is far quicker than hashing each text in it."""
    return Keyed(hashlib.sha256(pickle.dumps(value)).digest(), value)
