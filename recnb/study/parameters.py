"""A notebook's parameters, checked before anything is computed. papermill checks none of this."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self, get_args, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from recnb.errors import InputError, suggestion
from recnb.models.base import Count, Natural
from recnb.study import cells

_MAY_BE_EMPTY = ("methods", "extra_metrics")


class Parameters(BaseModel):
    """What every notebook takes. A subclass declares the types of a paper's own, with no values.

    dataset: a catalogue name, "sample", or a folder of files.
    seed: of the splits, the models and the bootstrap.
    quick: fewer folds and trials, for a first look.
    experiments: the ids to run, or "all".
    out: the parent of the run's folder.
    split: "paper", "time", "last" or "given"; "auto" is "given" if the data has a test file.
    min_rating, core: the filters of `Dataset.filtered`.
    methods: the rivals to run, by name, or "all".
    extra_metrics: metrics to show and test beside the notebook's own.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")

    dataset: str
    seed: Natural = 0
    quick: bool = False
    experiments: list[str] = ["all"]
    out: str = "runs"
    split: Literal["auto", "paper", "time", "last", "given"] = "auto"
    min_rating: float | None = None
    core: Count | None = None
    methods: list[str] = ["all"]
    extra_metrics: list[str] = []

    _watch: cells.Watch | None = PrivateAttr(None)
    _usual: dict[str, Any] = PrivateAttr({})

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(_explained(error, values, list(type(self).model_fields))) from None

    @classmethod
    def read(cls, namespace: Mapping[str, Any]) -> Self:
        """Take the parameters from a notebook's `globals()`, and watch those from here on."""
        names = [name for name in cls.model_fields if name in namespace]
        unknown = [name for name in cells.injected_names(namespace) if name not in names]
        parameters = cls(**{name: namespace.get(name) for name in [*names, *unknown]})
        usual = {k: v for k, v in cells.first_values(namespace).items() if k in names}
        parameters._usual = {name: cls._as_declared(name, value) for name, value in usual.items()}
        parameters._watch = cells.Watch(namespace, names)
        parameters.check()
        return parameters

    def check(self) -> None:
        """Raise if the notebook's variables have changed since these were read from them."""
        if self._watch:
            self._watch.check()

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        name = str(info.field_name)
        kind = cls.model_fields[name].annotation
        if isinstance(value, bool) and kind is not bool:
            raise ValueError("Input should not be True or False")
        if kind is str and isinstance(value, int | float):
            return _as_text(name, value)
        value = cls._as_declared(name, value)
        if value == [] and name not in _MAY_BE_EMPTY:
            raise ValueError("List should have at least one value")
        return value

    @classmethod
    def _as_declared(cls, name: str, value: Any) -> Any:
        """Undo the command line, where a list or None arrives as text."""
        kind = cls.model_fields[name].annotation
        if get_origin(kind) is not list:
            return None if kind is not str and value in ("None", "none") else value
        if name in _MAY_BE_EMPTY and value in (None, "None", "none"):
            return []
        if isinstance(value, str):
            text = value.strip("[]() ")
            # A method's name may hold a space, and a number cannot.
            words = text.split(",") if get_args(kind) == (str,) else text.replace(",", " ").split()
            value = [word.strip("'\" ") for word in words if word.strip()]
        values = list(value) if isinstance(value, list | tuple) else [value]
        return [None if each in ("None", "none") else each for each in values]

    @property
    def recorded(self) -> dict[str, Any]:
        """The parameters that can change a result."""
        return self.model_dump(mode="json", exclude={"out"})

    @property
    def are_usual(self) -> bool:
        """Whether all but `dataset` are the notebook's own. On the sample, those are the demo's."""
        usual = {name: field.default for name, field in type(self).model_fields.items()}
        usual |= self._usual | {"dataset": self.dataset}
        if self.dataset == "sample":
            usual["quick"] = True
        return self.recorded == {name: usual[name] for name in self.recorded}


def _as_text(name: str, number: float) -> str:
    """papermill turns `-p dataset 1.10` into 1.1 and `007` into 7, which name other folders."""
    digits = [each.name for each in Path().iterdir() if each.name.isdecimal()]
    if isinstance(number, float) or any(d != str(number) and int(d) == number for d in digits):
        raise ValueError(
            "it arrived as a number, which may have lost its zeros. "
            f"Put it in quotes, or give papermill -r {name} in place of -p {name}"
        )
    return str(number)


def _explained(error: ValidationError, values: dict[str, Any], names: list[str]) -> str:
    problems = error.errors()
    first = next((each for each in problems if each["type"] == "extra_forbidden"), problems[0])
    reason = first["msg"].removeprefix("Value error, ")
    if not first["loc"]:
        return reason
    name = str(first["loc"][0])
    if first["type"] == "extra_forbidden":
        return f"Unknown parameter {name!r}. {suggestion(name, names)}"
    if first["type"] == "missing":
        return f"The parameters must include {name}"
    return f"Parameter {name} = {values[name]!r}: {reason}"
