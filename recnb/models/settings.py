"""A model's settings: checked when it is made, listed, changed in a copy, and shown by `help`."""

import inspect
import re
import reprlib
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, ClassVar, Self, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from recnb.errors import InputError, suggestion

_HEADING = re.compile(r"^(?:Settings:|(?:Settings|Parameters)\n-+)\n", re.MULTILINE)
_INHERITED = "\n\nInherited settings:\n"


class Configurable:
    """A dataclass whose fields are its settings. Its docstring ends with a "Settings:" section."""

    _limits: ClassVar[dict[str, Any]] = {}  # the types that recnb declares, with their ranges
    _given: frozenset[str]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # This runs before @dataclass, so the signature that `help` shows has the plain types.
        if is_built_in(cls):
            own = inspect.get_annotations(cls)
            full, plain = get_type_hints(cls, include_extras=True), get_type_hints(cls)
            cls._limits = {name: full[name] for name in own}
            cls.__annotations__ = {name: plain[name] for name in own}
        inherited = "\n".join(filter(None, map(_settings_section, cls.__mro__[1:])))
        if cls.__doc__ and inherited:
            cls.__doc__ = inspect.cleandoc(cls.__doc__) + _INHERITED + inherited

    def __new__(cls, *values: Any, **named: Any) -> Self:
        # A study must tell a setting that was left out from one that was set to its default.
        model = super().__new__(cls)
        model._given = frozenset([*getattr(cls, "__match_args__", ())[: len(values)], *named])
        return model

    def __post_init__(self) -> None:
        for name, check in _checks(type(self)).items():  # type: ignore[arg-type]
            value = getattr(self, name)
            try:
                setattr(self, name, check.validate_python(value))
            except ValidationError as error:
                # A setting of several types fails once for each.
                reasons = [each["msg"][0].lower() + each["msg"][1:] for each in error.errors()]
                reason = ", or ".join(dict.fromkeys(reasons))
                shown = f"{type(self).__name__}: {name}={reprlib.repr(value)}"
                raise InputError(f"{shown}: {reason}") from None

    def _own_settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _setting_names(type(self))}

    def get_settings(self) -> dict[str, Any]:
        """Every setting by name. A wrapper, whose setting `model` is a model, adds that one's."""
        own = self._own_settings()
        if isinstance(own.get("model"), Configurable):
            return own["model"].get_settings() | own
        return own

    def was_given(self, name: str) -> bool:
        """Whether the setting `name` was passed, even with its default value."""
        own = self._own_settings()
        if name not in own and isinstance(own.get("model"), Configurable):
            return own["model"].was_given(name)
        return name in self._given

    def but(self, **settings: Any) -> Self:
        """An unfitted copy with these settings changed, as in `model.but(factors=20)`.

        With no settings, it is the model itself.
        """
        if not settings:
            return self
        current = self._own_settings()
        own = {name: value for name, value in settings.items() if name in current}
        if others := {name: value for name, value in settings.items() if name not in current}:
            wrapped = (current | own).get("model")
            known = current | (wrapped.get_settings() if isinstance(wrapped, Configurable) else {})
            if unknown := [name for name in others if name not in known]:
                hint = suggestion(unknown[0], known) if known else "Declare it in a @dataclass."
                raise InputError(f"{type(self).__name__} has no setting {unknown[0]!r}. {hint}")
            own["model"] = wrapped.but(**others)  # type: ignore[union-attr]
        changed = replace(self, **own)  # type: ignore[type-var]
        changed._given = self._given | set(own)
        return changed

    def _runs_a_readers_code(self) -> bool:
        """Whether the class is not recnb's own, or a setting holds a function."""
        return not is_built_in(type(self)) or _holds_function(self._own_settings())


def is_built_in(kind: type) -> bool:
    """Whether a class is recnb's own."""
    return kind.__module__.startswith("recnb.")


def _setting_names(kind: type) -> list[str]:
    return [each.name for each in fields(kind) if each.init] if is_dataclass(kind) else []


def _settings_section(kind: type) -> str:
    """What a class's docstring says of the settings that the class itself declares."""
    own = inspect.cleandoc(kind.__doc__ or "").partition(_INHERITED)[0]
    return "".join(_HEADING.split(own, maxsplit=1)[1:])


def _holds_function(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_function, value.values()))
    if isinstance(value, list | tuple):
        return any(map(_holds_function, value))
    return callable(value)


@cache
def _checks(kind: type) -> dict[str, TypeAdapter]:
    """Validators for the settings that recnb declares; a reader's own are left as given."""
    types: dict[str, Any] = {}
    for parent in reversed(kind.__mro__):
        types |= vars(parent).get("_limits", {})
    names = _setting_names(kind)
    config = ConfigDict(arbitrary_types_allowed=True)
    return {name: TypeAdapter(types[name], config=config) for name in names if name in types}
