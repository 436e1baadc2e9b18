"""How a notebook describes a method: a model, the settings to tune, and changes made afterwards."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np

from recnb.errors import InputError, suggestion
from recnb.models.base import Model

Settings = dict[str, Any]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def values_to_try(name: str, given: Iterable[Any]) -> list[Any]:
    """The values of a setting in a grid or a sweep, as a list of Python's own types."""
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"Give the values of {name} as a list, as in {name}=[{given!r}]")
    return [each.item() if isinstance(each, np.generic) else each for each in given]


class Tuned:
    """A model whose settings are chosen on validation data, inside each fold.

    model: the model. The search starts from its settings.
    on: the metric to tune for. By default it is tuned apart for each metric that it is judged by.
    grid: for each setting to tune, its values in order. With none, the model's own `grid`.
    """

    def __init__(self, model: Model, on: str | None = None, **grid: Sequence[Any]) -> None:
        if not isinstance(model, Model):
            raise InputError(f"A method must be a model, such as models.EASE(), not {model!r}")
        self.model, self.on = model, on
        self.grid: dict[str, list[Any]] = {}
        self.changes: tuple[Settings | Callable[[Model], Model], ...] = ()
        self.is_tuned_once = False
        self._add_to_grid(grid or model.grid, are_suggested=not grid)

    def __repr__(self) -> str:
        return f"Tuned({self.model!r}, over {', '.join(self.grid) or 'nothing'})"

    def _add_to_grid(self, grid: Mapping[str, Sequence[Any]], are_suggested: bool = False) -> None:
        for name, given in grid.items():
            values = values_to_try(name, given)
            if not values:
                raise InputError(f"{type(self.model).__name__} has no values to try for {name}")
            self.model.but(**{name: values[0]})  # a misspelt name is refused here
            # Tuning must never do worse than the settings that it was asked to start from.
            start = self.model.get_settings()[name]
            if (are_suggested or self.model.was_given(name)) and start not in values:
                below = [v for v in values if _is_number(v) and _is_number(start) and v < start]
                values.insert(len(below), start)
            self.grid = self.grid | {name: values}

    def but(self, **settings: Any) -> Self:
        """The same search, with these settings put over the chosen ones afterwards."""
        if not any(map(callable, self.changes)):
            self.model.but(**settings)  # a wrong name or value is refused before any search
        return self.then(settings)

    def then(self, change: Settings | Callable[[Model], Model]) -> Self:
        """The same search, with the chosen model passed through a function, such as a wrapper."""
        method = copy(self)
        method.changes = (*self.changes, change)
        return method

    def at(self, **settings: Any) -> Self:
        """A new search, with these settings held fixed."""
        method = copy(self)
        method.model = self.model.but(**settings)
        method.grid = {name: values for name, values in self.grid.items() if name not in settings}
        return method

    def over(self, **grid: Sequence[Any]) -> Self:
        """A new search, in which these settings are tuned too, or over other values."""
        method = copy(self)
        method._add_to_grid(grid)
        return method

    def once(self) -> Self:
        """Tuned inside the first fold only, which costs less. Tables say so."""
        method = copy(self)
        method.is_tuned_once = True
        return method

    def changed(self, model: Model) -> Model:
        """The chosen model, after the changes of `but` and `then`."""
        for change in self.changes:
            model = change(model) if callable(change) else model.but(**change)
        return model

    def is_edge(self, name: str, value: Any) -> bool:
        """Whether a wider grid could do better: the value ends it, and is no natural bound."""
        values = self.grid[name]
        numbers = [each for each in values if _is_number(each)]
        if len(numbers) < 2 or value not in numbers:
            return False
        # A grid that ends in None, for "all", has no edge on that side.
        ends = [(values[0], min(numbers)), (values[-1], max(numbers))]
        if value not in [extreme for end, extreme in ends if _is_number(end)]:
            return False
        step = 1 if all(isinstance(each, int) for each in numbers) else 1e-9
        try:
            self.model.but(**{name: value + (step if value == max(numbers) else -step)})
        except InputError:
            return False
        return True


class Variant:
    """Another method of the same comparison, with its settings, tuned or not, and one change.

    of: that method's name, such as "SOCCF".
    change: a subclass of its model to use in its place, or a function from a model to another.
    settings: the settings to change, such as a function of your own.
    """

    def __init__(
        self, of: str, change: Callable[..., Model] | None = None, /, **settings: Any
    ) -> None:
        self.of, self.change, self.settings = of, change, settings

    def among(self, methods: Mapping[str, "Method"]) -> Tuned:
        """This variant of the method that has that name in `methods`."""
        originals = {name: m for name, m in methods.items() if not isinstance(m, Variant)}
        if self.of not in originals:
            hint = suggestion(self.of, originals)
            raise InputError(f"There is no method {self.of!r} here to make a variant of. {hint}")
        method = as_tuned(originals[self.of])
        if isinstance(subclass := self.change, type):
            method = method.then(partial(_as_instance_of, subclass))
        elif self.change:
            method = method.then(self.change)
        return method.but(**self.settings)


def _as_instance_of(kind: type[Any], model: Model) -> Model:
    """The model's settings in a subclass, inside any wrapper. A wrapper's class goes around it."""
    settings = model.get_settings()
    if issubclass(kind, type(model)):
        return kind(**settings)
    if isinstance(inner := settings.get("model"), Model):
        return model.but(model=_as_instance_of(kind, inner))
    return kind(model)


Method = Model | Tuned | Variant


def as_tuned(method: Model | Tuned) -> Tuned:
    """A plain model as a `Tuned` with nothing to tune, so that all methods are handled alike."""
    if isinstance(method, Tuned):
        return method
    fixed = Tuned(method)
    fixed.grid = {}
    return fixed


def tuned_by_default(method: Method) -> Method:
    """A model tuned over its `grid`, but for the settings that it was given."""
    if isinstance(method, Tuned | Variant):
        return method
    tuned = Tuned(method)
    tuned.grid = {name: v for name, v in tuned.grid.items() if not method.was_given(name)}
    return tuned
