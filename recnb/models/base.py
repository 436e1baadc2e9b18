"""What every model shares: checked settings, ids, and recommendations."""

from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Annotated, Any, ClassVar, Self, get_type_hints

import numpy as np
import pandas as pd
from pydantic import Field, TypeAdapter, ValidationError

from recnb.data.dataset import Dataset
from recnb.errors import CannotRun, Diverged, InputError, suggestion

Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]


@cache
def _setting_checks(model: type) -> dict[str, TypeAdapter]:
    """Validators for the settings that recnb declares; a reader's own are left as given."""
    ours = next(parent for parent in model.__mro__ if parent.__module__.startswith("recnb."))
    hints = get_type_hints(ours, include_extras=True)
    return {f.name: TypeAdapter(hints[f.name]) for f in fields(ours)} if is_dataclass(ours) else {}


class Model:
    """A dataclass of hyper-parameters with a `learn` method. Subclass `Ranker` or `Predictor`."""

    grid: ClassVar[dict[str, list[Any]]] = {}  # what tuning tries, unless a notebook says otherwise
    _train: Dataset | None = None
    _given: frozenset[str]

    def __new__(cls, *values: Any, **named: Any) -> Self:
        # A study must tell a setting that was left out from one that was set to its default.
        model = super().__new__(cls)
        names = [f.name for f in fields(cls) if f.init] if is_dataclass(cls) else []
        model._given = frozenset([*names[: len(values)], *named])
        return model

    def __post_init__(self) -> None:
        for name, check in _setting_checks(type(self)).items():  # type: ignore[arg-type]
            value = getattr(self, name)
            try:
                setattr(self, name, check.validate_python(value))
            except ValidationError as error:
                reason = error.errors()[0]["msg"].lower()
                raise InputError(f"{type(self).__name__}: {name}={value!r}: {reason}") from None

    def get_settings(self) -> dict[str, Any]:
        """Every setting by name. A wrapper, whose setting `model` is a model, adds that one's."""
        names = [f.name for f in fields(self) if f.init] if is_dataclass(self) else []
        own = {name: getattr(self, name) for name in names}
        if isinstance(own.get("model"), Model):
            return own["model"].get_settings() | own
        return own

    def was_given(self, name: str) -> bool:
        """Whether this setting was passed, even with its default value."""
        inner = getattr(self, "model", None)
        return name in self._given or (isinstance(inner, Model) and inner.was_given(name))

    def but(self, **settings: Any) -> Self:
        """An unfitted copy with these settings changed, as in `model.but(factors=20)`."""
        if not settings:
            return self
        known = self.get_settings()
        for name in settings:
            if name not in known:
                hint = suggestion(name, known) if known else "Declare it in a @dataclass."
                raise InputError(f"{type(self).__name__} has no setting {name!r}. {hint}")
        names = {f.name for f in fields(self)}  # type: ignore[arg-type]
        own = {name: value for name, value in settings.items() if name in names}
        if inner := {name: value for name, value in settings.items() if name not in names}:
            own["model"] = known["model"].but(**inner)
        changed = replace(self, **own)  # type: ignore[type-var]
        changed._given = self._given | set(own)
        return changed

    def learn(self, train: Dataset) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define learn(train)")

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        """Scores of these matrix rows for every item. May be called from several threads."""
        raise NotImplementedError

    def fit(self, train: Dataset) -> Self:
        if not len(train):
            raise CannotRun(f"{type(self).__name__} has no training ratings to learn from")
        self._train = None
        self.learn(train)
        self._train = train
        return self

    @property
    def fitted_on(self) -> Dataset:
        if self._train is None:
            raise InputError(f"{type(self).__name__} is not fitted: call fit(train) first")
        return self._train

    def require_finite(self, *arrays: Any) -> None:
        if not all(np.isfinite(array).all() for array in arrays):
            remedy = ": lower learning_rate" if hasattr(self, "learning_rate") else ""
            raise Diverged(f"{self!r} reached a value that is not finite{remedy}")

    def scores(self, users: Any) -> np.ndarray:
        """These users by `data.items`; higher is better."""
        return self._finite_scores(self.fitted_on.user_rows(users))

    def _finite_scores(self, rows: np.ndarray) -> np.ndarray:
        scores = np.asarray(self.score_rows(rows))
        self.require_finite(scores)
        return scores

    def recommend(self, user: Any, n: int = 10) -> pd.DataFrame:
        """The `n` best items that the user does not have yet, best first."""
        if n < 1:
            raise InputError(f"n must be at least 1, not {n}")
        train = self.fitted_on
        [row] = rows = train.user_rows([user])
        [scores] = self._finite_scores(rows)
        start, stop = train.binary.indptr[row : row + 2]
        new = np.delete(np.arange(len(scores)), train.binary.indices[start:stop])
        losses = -scores[new].astype(float)
        near = np.flatnonzero(losses <= np.partition(losses, n)[n]) if n < len(new) else slice(None)
        best = new[near][np.argsort(losses[near], kind="stable")[:n]]
        table = {"item": train.items.array.take(best), "score": scores[best]}
        if train.titles is not None:
            table["title"] = train.titles.array.take(best)
        return pd.DataFrame(table, copy=False)


class Ranker(Model):
    """Orders items. Define `score_rows`, or let `learn` set the two factor matrices."""

    user_factors: np.ndarray
    item_factors: np.ndarray

    @property
    def is_factored(self) -> bool:
        """Whether scores are the product of the factor matrices, which the metrics exploit."""
        return type(self).score_rows is Ranker.score_rows

    def fit(self, train: Dataset) -> Self:
        super().fit(train)
        if self.is_factored:
            if not (hasattr(self, "user_factors") and hasattr(self, "item_factors")):
                raise InputError(
                    f"{type(self).__name__} must define score_rows(rows), "
                    "or set user_factors and item_factors in learn(train)"
                )
            self.require_finite(self.user_factors, self.item_factors)
        return self

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.user_factors[rows] @ self.item_factors.T


class Predictor(Model):
    """Predicts ratings. Define `predict_pairs`."""

    def predict_pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Ratings, on the data's scale, for these pairs of matrix positions."""
        raise NotImplementedError(f"{type(self).__name__} must define predict_pairs(rows, columns)")

    def predict(self, users: Any, items: Any) -> np.ndarray:
        """The rating of each user for the item beside it; one id goes with all of the other."""
        rows, columns = self.fitted_on.user_rows(users), self.fitted_on.item_columns(items)
        if len(rows) != len(columns) and 1 not in (len(rows), len(columns)):
            raise InputError(f"predict takes pairs: got {len(rows)} users and {len(columns)} items")
        paired = map(np.array, np.broadcast_arrays(rows, columns))
        predictions = np.asarray(self.predict_pairs(*paired))
        self.require_finite(predictions)
        return predictions

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        width = len(self.fitted_on.items)
        pairs = np.repeat(rows, width), np.tile(np.arange(width), len(rows))
        return np.reshape(self.predict_pairs(*pairs), (len(rows), width))
