"""What every model does: learn from a training part, and answer in the data's own ids."""

import os
from copy import deepcopy
from numbers import Integral
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import sparse

from recnb.data.dataset import Dataset, is_many
from recnb.errors import CannotRun, Diverged, InputError
from recnb.metrics.scores import dense_scores
from recnb.metrics.top import top_items
from recnb.models import storage
from recnb.models.settings import Configurable

Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]

_FACTORS = ("user_factors", "item_factors")


class _Fitted(NamedTuple):
    train: Dataset  # what `fit` was given
    examples: Dataset  # what `learn` was given, before any edit


class Model(Configurable):
    """A dataclass of settings with a `learn` method. Subclass `Ranker` or `Predictor`."""

    grid: ClassVar[dict[str, list[Any]]] = {}  # what tuning tries, unless a notebook says otherwise
    _fitted: _Fitted | None = None

    def learn(self, train: Dataset) -> None:
        """Set the model's attributes from `train`. Define this, and call `fit`."""
        raise NotImplementedError(f"{type(self).__name__} must define learn(train)")

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        """Scores of these matrix rows for every item. May be called from several threads."""
        raise NotImplementedError

    def item_similarities(self, column: int) -> np.ndarray:
        """How similar every item is to the one in this matrix column; 0 for an unrelated item.

        By default it is the cosine of their `item_factors`, and 0 for an item with no rating.
        """
        factors = getattr(self, "item_factors", None)
        if not isinstance(factors, np.ndarray):
            return self.no_similarities(column)
        factors = factors.astype(np.result_type(factors, np.float32), copy=False)
        lengths = np.sqrt(np.einsum("ij,ij->i", factors, factors))
        lengths[(lengths == 0) | (self.fitted_on.item_counts == 0)] = np.inf
        return factors @ factors[column] / (lengths * lengths[column])

    def no_similarities(self, column: int) -> np.ndarray:
        """The `item_similarities` of a model that has no notion of them: an error."""
        raise CannotRun(
            f"{type(self).__name__} has no notion of similar items: use a model that has, such "
            "as WALS, or define item_similarities(column) in your own"
        )

    def fit(self, train: Dataset) -> Self:
        """Learn from `train`, a `Dataset`, and forget any earlier fit. Returns the model.

        `train` is left as it is: a model of your own learns from a copy, which it may edit.
        """
        examples = self._part_to_learn_from(train)
        if not len(examples):
            raise CannotRun(f"{type(self).__name__} has no training ratings to learn from")
        self._fitted = None
        self.learn(self._private(examples))
        self._check_learned(examples)
        self._fitted = _Fitted(train, self._private(examples))
        return self

    def _private(self, data: Dataset) -> Dataset:
        """A copy for a reader's code, so that its edits reach no metric and no other model."""
        return deepcopy(data) if self._runs_a_readers_code() else data

    def _part_to_learn_from(self, train: Dataset) -> Dataset:
        return train

    def _check_learned(self, train: Dataset) -> None:
        """Raise if `learn` left the model unable to score."""

    def _require_fit(self) -> _Fitted:
        if self._fitted is None:
            raise InputError(f"{type(self).__name__} is not fitted: call fit(train) first")
        return self._fitted

    @property
    def fitted_on(self) -> Dataset:
        """The data that `learn` was given, without any edits that it made."""
        return self._require_fit().examples

    def require_finite(self, *arrays: Any) -> None:
        """Raise `Diverged` if any of the `arrays` holds NaN or an infinity."""
        if not all(np.isfinite(array).all() for array in arrays):
            remedy = ": lower learning_rate" if hasattr(self, "learning_rate") else ""
            raise Diverged(f"{self!r} reached a value that is not finite{remedy}")

    def scores(self, users: Any) -> np.ndarray:
        """An array of these users, by id, by `data.items`; higher is better."""
        return dense_scores(self, self.fitted_on.user_rows(users))

    def recommend(self, user: Any, n: int = 10) -> pd.DataFrame:
        """The `n` best items that `user` has not rated, best first; ties go to the more popular.

        The columns are item, score and, where the data has titles, title. `user` is one id, or a
        list of ids, which adds a first column, user. An item scored -inf is never listed.
        """
        train = self._require_fit().train
        rows, n = train.user_rows(user), _list_length(n, train)
        columns, scores = top_items(self, rows, n, train.binary, train.liked.item_counts)
        is_listed = (columns >= 0) & (scores > -np.inf)
        table = _item_table(train, columns[is_listed], scores[is_listed])
        if is_many(user):
            table = {"user": train.users.array.take(np.repeat(rows, is_listed.sum(axis=1)))} | table
        return pd.DataFrame(table, copy=False)

    def similar_items(self, item: Any, n: int = 10) -> pd.DataFrame:
        """The `n` items most like the one whose id is `item`; ties go to the more popular.

        The columns are as for `recommend`. Items that the model does not relate to it are left
        out, so the table may be shorter, or empty. A model with no such notion raises an error.
        """
        train = self._require_fit().train
        if is_many(item):
            raise InputError("similar_items takes one item's id, not a list")
        [column], n = train.item_columns(item), _list_length(n, train)
        scores = np.asarray(self.item_similarities(int(column)), dtype=float)
        if scores.shape != (len(train.items),):
            raise InputError(
                f"{type(self).__name__}.item_similarities must give one number for each of the "
                f"{len(train.items):,} items, not an array of shape {scores.shape}"
            )
        self.require_finite(scores.max(initial=0))
        others = np.flatnonzero((scores != 0) & (scores > -np.inf))
        others = others[others != column]
        if len(others) > n:  # sort only those that can be among the best
            others = others[scores[others] >= np.partition(scores[others], -n)[-n]]
        best = others[np.lexsort((-train.liked.item_counts[others], -scores[others]))[:n]]
        return pd.DataFrame(_item_table(train, best, scores[best]), copy=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, with its training data, to the file `path`, for `models.load`.

        The file appears whole or not at all. It replaces a saved model, and no other file.
        """
        storage.save(self, path)


def _list_length(n: Any, train: Dataset) -> int:
    if not isinstance(n, Integral) or int(n) < 1:
        raise InputError(f"n must be at least 1, and a whole number, not {n!r}")
    return min(int(n), len(train.items))


def _ranks(values: np.ndarray) -> np.ndarray:
    """0 for the lowest value, 1 for the next, and so on; equal values share a rank."""
    return np.unique(values, return_inverse=True)[1]


def _item_table(train: Dataset, columns: np.ndarray, scores: np.ndarray) -> dict[str, Any]:
    table = {"item": train.items.array.take(columns), "score": scores}
    if train.titles is not None:
        table["title"] = train.titles.array.take(columns)
    return table


class Ranker(Model):
    """Orders items. Define `score_rows`, or let `learn` set `user_factors` and `item_factors`.

    Where the data has dislikes, a ranker learns from the likes alone.
    """

    user_factors: np.ndarray
    item_factors: np.ndarray
    tie_breaker: np.ndarray | None = None  # one number per item: of equal scores, the higher wins

    @property
    def is_factored(self) -> bool:
        """Whether scores are the product of dense factor matrices, which the metrics exploit."""
        if type(self).score_rows is not Ranker.score_rows:
            return False
        return not any(sparse.issparse(getattr(self, name, None)) for name in _FACTORS)

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        """Scores of these matrix rows for every item. May be called from several threads."""
        scores: Any = self.user_factors[rows] @ self.item_factors.T
        return scores.toarray() if sparse.issparse(scores) else scores

    def scores(self, users: Any) -> np.ndarray:
        """An array of these users, by id, by `data.items`; higher is better.

        With a `tie_breaker`, the numbers are ranks, which show the order with its ties broken.
        """
        scores = super().scores(users)
        if self.tie_breaker is None:
            return scores
        fractions = _ranks(self.tie_breaker) / len(self.tie_breaker)
        ranks = np.reshape([_ranks(row) + fractions for row in scores], scores.shape)
        return np.where(scores > -np.inf, ranks, -np.inf)

    def _part_to_learn_from(self, train: Dataset) -> Dataset:
        return train.liked

    def _check_learned(self, train: Dataset) -> None:
        if type(self).score_rows is not Ranker.score_rows:
            return
        who = type(self).__name__
        if not all(hasattr(self, name) for name in _FACTORS):
            raise InputError(
                f"{who} must define score_rows(rows), "
                "or set user_factors and item_factors in learn(train)"
            )
        for name in _FACTORS:
            factors = getattr(self, name)
            if sparse.issparse(factors):
                setattr(self, name, sparse.csr_array(factors))
            elif type(factors) is not np.ndarray:
                setattr(self, name, np.asarray(factors))
        users, items = self.user_factors, self.item_factors
        height, width = train.shape
        if users.ndim != 2 or (users.shape[0], items.shape) != (height, (width, users.shape[1])):
            raise InputError(
                f"{who}: user_factors and item_factors must have the shapes ({height}, k) and "
                f"({width}, k), not {users.shape} and {items.shape}"
            )
        self.require_finite(*(m.data if sparse.issparse(m) else m for m in (users, items)))


class Predictor(Model):
    """Predicts ratings. Define `predict_pairs`."""

    def predict_pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Ratings, on the data's scale, for these pairs of matrix positions."""
        raise NotImplementedError(f"{type(self).__name__} must define predict_pairs(rows, columns)")

    def predict(self, users: Any, items: Any) -> np.ndarray:
        """The rating of each of `users` for the one of `items` beside it, both given by id.

        A single id on one side goes with every id on the other.
        """
        rows, columns = self.fitted_on.user_rows(users), self.fitted_on.item_columns(items)
        if len(rows) != len(columns) and 1 not in (len(rows), len(columns)):
            raise InputError(f"predict takes pairs: got {len(rows)} users and {len(columns)} items")
        paired = map(np.array, np.broadcast_arrays(rows, columns))
        predictions = np.asarray(self.predict_pairs(*paired))
        self.require_finite(predictions)
        return predictions

    def score_rows(self, rows: np.ndarray) -> np.ndarray:
        """The predicted ratings of these matrix rows for every item."""
        width = len(self.fitted_on.items)
        pairs = np.repeat(rows, width), np.tile(np.arange(width), len(rows))
        predictions = np.reshape(self.predict_pairs(*pairs), (len(rows), width))
        self.require_finite(predictions)
        return predictions
