"""Put a fitted model to the test once, and keep all that any metric needs to know of it."""

from typing import Any

import numpy as np

from recnb.data.dataset import Dataset
from recnb.errors import CannotRun, InputError
from recnb.machine import map_blocks, rows_per_block
from recnb.metrics.counting import sort_keys
from recnb.metrics.kendall import tau_b
from recnb.metrics.placements import placements
from recnb.metrics.scores import dense_scores, tie_breaker
from recnb.metrics.top import top_items

Evidence = dict[str, np.ndarray]


def gather(
    model: Any,
    train: Dataset,
    test: Dataset,
    exclude: Dataset | None = None,
    kind: str = "ranking",
    top: int = 0,
) -> Evidence:
    """The evidence for every metric of one kind.

    Args:
        model: A model fitted on `train`.
        train, test: The parts of one split.
        exclude: Further ratings, which are neither positives nor negatives.
        kind: "ranking" or "rating".
        top: The length of the top lists to keep, for the metrics that read them.

    Returns:
        Arrays with one entry for each test rating, in the order of `test`. For "rating" that is
        the `prediction`. For "ranking" they are the counts of `placements`, whether the rating is
        `liked` (if not, its counts are 0), and whether its item is `warm`. With `top` there are
        also the `top` lists, of the users in `top_rows`.
    """
    _check_parts(model, train, test, exclude)
    if kind == "rating":
        return _predictions(model, test)
    if kind == "ranking":
        return _rankings(model, train, test, exclude, top)
    raise InputError(f"kind must be 'ranking' or 'rating', not {kind!r}")


def _check_parts(model: Any, train: Dataset, test: Dataset, exclude: Dataset | None) -> None:
    if not len(test):
        raise CannotRun("the test set is empty, so there is nothing to measure")
    if exclude is not None and not isinstance(exclude, Dataset):
        raise InputError(f"exclude must be a part of the data, not {exclude!r}; give k as k=20")
    others = [train, model.fitted_on] if exclude is None else [train, model.fitted_on, exclude]
    for part in others:
        if not (part.users.equals(test.users) and part.items.equals(test.items)):
            raise InputError("The model, train and test must come from one data set's split")
    for part in (train, model.fitted_on):
        if shared := part.binary.multiply(test.binary).nnz:
            raise InputError(f"{shared:,} ratings are in both the training and the test set")


def _predictions(model: Any, test: Dataset) -> Evidence:
    if not hasattr(model, "predict_pairs"):
        raise CannotRun(f"{type(model).__name__} ranks items and predicts no ratings")
    predictions = np.array(model.predict_pairs(test.rows.copy(), test.columns.copy()), dtype=float)
    if predictions.shape != test.values.shape:
        raise InputError(f"{type(model).__name__}.predict_pairs must give one rating for each pair")
    model.require_finite(predictions)
    return {"prediction": predictions}


def _rankings(
    model: Any, train: Dataset, test: Dataset, exclude: Dataset | None, top: int
) -> Evidence:
    positives = test.liked
    if not len(positives):
        raise CannotRun("the test set holds only dislikes, so there is nothing to find")
    known, is_rated = train.binary, train.item_counts + test.item_counts > 0
    if exclude is not None:
        known, is_rated = known + exclude.binary, is_rated | (exclude.item_counts > 0)
    popularity = train.liked.item_counts
    is_warm = popularity > 0

    cells = _cells(test)
    is_liked = np.isin(cells, _cells(positives)) if test.has_dislikes else np.ones(len(test), bool)
    by_cell = np.flatnonzero(is_liked)[np.argsort(cells[is_liked])]  # as a matrix stores them
    evidence = {"liked": is_liked, "warm": is_warm[test.columns]}
    for name, counts in placements(model, known, positives.binary, is_rated, is_warm).items():
        evidence[name] = np.zeros(len(test), np.int32)
        evidence[name][by_cell] = counts

    if top:
        # Equally popular items take a fixed random order, as the order of a file is seldom neutral.
        shuffled = popularity + np.random.default_rng(0).random(len(popularity)) / 2
        rows, length = np.flatnonzero(positives.user_counts), min(top, int(is_rated.sum()))
        evidence["top"], _ = top_items(model, rows, length, known, shuffled, is_rated)
        evidence["top_rows"], evidence["is_rated"] = rows, is_rated
    return evidence


def _cells(part: Dataset) -> np.ndarray:
    """A number for each rating that tells its user and item."""
    return part.rows.astype(np.int64) * len(part.items) + part.columns


def agreements(before: Any, after: Any) -> Evidence:
    """How far two fitted models agree on each user's ranking.

    Returns:
        For each user's `row`, Kendall's `tau` over all items, and `tau_changed` over the items
        whose number of training ratings differs between the fits (NaN if fewer than two do).
    """
    _check_fits(before, after)
    old, new = before.fitted_on.item_counts, after.fitted_on.item_counts
    changed = np.flatnonzero(old != new)
    rows, (tau, tau_changed) = correlations(before, after, [np.arange(len(old)), changed])
    if len(changed) < 2:
        tau_changed = np.full(len(rows), np.nan)
    return {"row": rows, "tau": tau, "tau_changed": tau_changed}


def correlations(
    before: Any, after: Any, item_sets: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The users with a training rating in `before`, and their tau-b over each set of columns."""
    _check_fits(before, after)
    train = before.fitted_on
    users = np.flatnonzero(train.user_counts)

    def correlate(start: int, stop: int) -> np.ndarray:
        first, second = (_ordering(model, users[start:stop]) for model in (before, after))
        return np.array([tau_b(first.take(each, 1), second.take(each, 1)) for each in item_sets])

    return users, np.hstack(map_blocks(correlate, len(users), rows_per_block(len(train.items))))


def _check_fits(before: Any, after: Any) -> None:
    train, other = before.fitted_on, after.fitted_on
    if not (train.users.equals(other.users) and train.items.equals(other.items)):
        raise InputError("The two models must be fitted on parts of one data set")


def _ordering(model: Any, rows: np.ndarray) -> np.ndarray:
    """Numbers in the order of the model's ranking: its scores, or ranks if it breaks ties."""
    scores, breakers = dense_scores(model, rows), tie_breaker(model)
    if not len(breakers):
        return scores
    return np.array(
        [np.unique(keys, return_inverse=True)[1] for keys in sort_keys(scores, breakers)]
    )
