"""The errors whose message is written for the user, and needs no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class RecnbError(Exception):
    """Base of every error that recnb raises on purpose."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of the traceback, and `recnb run` looks for its prefix.
        return [f"recnb: {self}"]


class InputError(RecnbError, ValueError):
    """A file, an id or a parameter is wrong."""


class CannotRun(InputError):
    """This data lacks what a method, metric or section needs. A study says so and goes on."""


class NotTestable(CannotRun):
    """This data cannot test a claim, as data without blocks cannot test what the blocks add."""


class TooLarge(CannotRun):
    """The work is past a stated limit of size."""


class Diverged(RecnbError, ArithmeticError):
    """Training reached a value that is not finite."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """The sentence that follows "unknown name": the nearest known one, or all of them."""
    choices = {each.lower(): each for each in known}
    if nearest := get_close_matches(name.lower(), choices, n=1):
        return f"Did you mean {choices[nearest[0]]!r}?"
    return f"Choose from: {', '.join(choices.values())}."
