"""Protocols that divide ratings into training and test parts, and changes to a training part.

A `Fold` is a recipe and holds no ratings, so it is cheap to send to a worker and to cache by.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from recnb.data.dataset import Dataset, Decomposition
from recnb.errors import CannotRun, InputError

# With the seed, these name a random stream for each of a fold's purposes.
_TEST, _VALIDATION, _CHANGE = range(3)
_LONG_AGO, _FAR_AHEAD = np.datetime64(-(2**62), "ms"), np.datetime64(2**62, "ms")


class Protocol:
    """A rule that picks the test ratings, and picks the validation ratings from the rest."""

    seed: int

    @property
    def description(self) -> str:
        """A phrase for a reader, such as "5-fold cross-validation"."""
        raise NotImplementedError

    def is_test(self, data: Dataset, repeat: int) -> np.ndarray:
        """One Boolean for each rating of `data`: whether this repeat tests it."""
        raise NotImplementedError

    def is_validation(self, train: Dataset, repeat: int, test_share: float) -> np.ndarray:
        """The same for a training part, of data of which `test_share` was held out for the test."""
        raise NotImplementedError

    def hold_out(self, data: Dataset, is_held: np.ndarray) -> tuple[Dataset, Dataset]:
        """What a model may learn from, and the ratings that `is_held` marks."""
        return data.split(is_held)

    def folds(self, repeats: int | None = None) -> list["Fold"]:
        """The folds to run. A protocol that allows one split gives one, whatever `repeats` is."""
        return [Fold(self, 0)]

    def check(self, data: Dataset) -> None:
        """Raises `InputError`, with the reason, if this protocol cannot split `data`."""
        try:
            is_test = self.is_test(data, 0)
        except CannotRun as reason:  # a study would skip a CannotRun, and go on with no split
            raise InputError(str(reason)) from None
        if is_test.all() or not is_test.any():
            side = "training" if is_test.all() else "test"
            raise InputError(
                f"The {side} set is empty after {self.description}, on {len(data):,} ratings by "
                f"{np.count_nonzero(data.user_counts):,} users: choose another split"
            )

    def notes(self, data: Dataset) -> list[str]:
        """Sentences that a reader should know about this protocol on `data`."""
        return []


@dataclass(frozen=True)
class KFold(Protocol):
    """Each rating is tested once, in one of `k` folds that `seed` draws.

    With `predefined`, the folds are the data's own, if it has `k` of them.
    """

    k: int = 5
    seed: int = 0
    predefined: bool = False

    def __post_init__(self) -> None:
        if self.k < 2:
            raise InputError(f"Cross-validation needs at least 2 folds, not {self.k}")

    @property
    def description(self) -> str:
        return f"{self.k}-fold cross-validation"

    def is_test(self, data: Dataset, repeat: int) -> np.ndarray:
        if len(data) < self.k:
            raise CannotRun(f"{len(data)} ratings are too few for {self.k} folds")
        places = np.arange(len(data))
        if not (self.predefined and data.predefined_folds == self.k):
            np.random.default_rng([self.seed, _TEST]).shuffle(places)
        return places * self.k // len(data) == repeat

    def is_validation(self, train: Dataset, repeat: int, test_share: float) -> np.ndarray:
        places = np.random.default_rng([self.seed, _VALIDATION, repeat]).permutation(len(train))
        return places * self.k < len(train)

    def folds(self, repeats: int | None = None) -> list["Fold"]:
        """The first `repeats` folds, or all `k`."""
        return [Fold(self, repeat) for repeat in range(self.k)][:repeats]


@dataclass(frozen=True)
class LeaveOneOut(Protocol):
    """One rating of every user, which `seed` draws, is tested, even if it is their only one."""

    seed: int = 0

    @property
    def description(self) -> str:
        return "leaving out one random rating of each user"

    def is_test(self, data: Dataset, repeat: int) -> np.ndarray:
        random = np.random.default_rng([self.seed, _TEST, repeat])
        return _is_users_highest(data, random.permutation(len(data)))

    def is_validation(self, train: Dataset, repeat: int, test_share: float) -> np.ndarray:
        random = np.random.default_rng([self.seed, _VALIDATION, repeat])
        return _is_users_highest(train, random.permutation(len(train)))

    def folds(self, repeats: int | None = None) -> list["Fold"]:
        """`repeats` independent draws, or one."""
        return [Fold(self, repeat) for repeat in range(1 if repeats is None else repeats)]


@dataclass(frozen=True)
class ByTime(Protocol):
    """The latest ratings of all are tested, and the latest of the rest are for validation.

    The cut falls between two dates, as near to `share` of the ratings as they allow. `seed` draws
    only the changes to a fold, such as thinning.
    """

    share: float = 0.2
    seed: int = 0

    def __post_init__(self) -> None:
        if not (isinstance(self.share, Real) and 0 < self.share < 1):
            raise InputError(f"The share to test must be between 0 and 1, not {self.share!r}")

    @property
    def description(self) -> str:
        return f"a split by time that tests the latest {100 * self.share:g}% of the ratings"

    def is_test(self, data: Dataset, repeat: int) -> np.ndarray:
        times = data.require("times", "A split by time")
        dates, counts = np.unique(times, return_counts=True)
        if len(dates) < 2:
            raise CannotRun(
                f"A split by time needs two different dates, and these {len(data):,} ratings "
                f"have {len(dates)}: choose another split"
            )
        later = len(data) - np.cumsum(counts[:-1])  # than each date but the last
        return times > dates[np.abs(later - self.share * len(data)).argmin()]

    def is_validation(self, train: Dataset, repeat: int, test_share: float) -> np.ndarray:
        return self.is_test(train, repeat)

    def hold_out(self, data: Dataset, is_held: np.ndarray) -> tuple[Dataset, Dataset]:
        train, held = data.split(is_held)
        cut = train.require("times", "A split by time").max()
        return _without_tags_after(train, np.full(len(data.users) + 1, cut)), held

    def notes(self, data: Dataset) -> list[str]:
        train, test, _ = Fold(self, 0).parts(data)
        cut = np.datetime_as_string(train.require("times", "A split by time").max(), "s")
        sizes = (
            f"Training has the {len(train):,} ratings up to {cut.replace('T', ' ')}, and the test "
            f"set the {len(test):,} later ones ({len(test) / len(data):.1%})."
        )
        return [sizes, *_undated_side_data(train)]


@dataclass(frozen=True)
class LeaveLastOut(Protocol):
    """Each user's latest rating is tested, even if it is their only one; the one before validates.

    Among ratings of the same date, `seed` draws one, so that the file's order decides nothing.
    """

    seed: int = 0

    @property
    def description(self) -> str:
        return "leaving out each user's latest rating"

    def is_test(self, data: Dataset, repeat: int) -> np.ndarray:
        return _one_of_the_latest(data, np.random.default_rng([self.seed, _TEST]))

    def is_validation(self, train: Dataset, repeat: int, test_share: float) -> np.ndarray:
        return _one_of_the_latest(train, np.random.default_rng([self.seed, _VALIDATION]))

    def hold_out(self, data: Dataset, is_held: np.ndarray) -> tuple[Dataset, Dataset]:
        train, held = data.split(is_held)
        times = train.require("times", "Leaving the last rating out")
        # A tested user is cut off at their last training rating, and nobody else is.
        cuts = np.where(np.append(held.user_counts, 0) > 0, _LONG_AGO, _FAR_AHEAD)
        np.maximum.at(cuts, train.rows, times)
        return _without_tags_after(train, cuts), held

    def notes(self, data: Dataset) -> list[str]:
        notes = ["Training holds other users' ratings from after the date of a test rating."]
        latest = np.bincount(data.rows[_is_latest(data)])
        if tied := np.count_nonzero(latest > 1):
            notes.append(
                f"{tied:,} users have several ratings on their latest date: one is drawn at random."
            )
        return notes + _undated_side_data(Fold(self, 0).parts(data).train)


@dataclass(frozen=True)
class Given(Protocol):
    """The user's own test file is tested.

    `seed` draws the validation ratings from the training file, in the test file's share.
    """

    seed: int = 0

    @property
    def description(self) -> str:
        return "the split into the given training and test files"

    def is_test(self, data: Dataset, repeat: int) -> np.ndarray:
        if data.given_test is None:
            raise CannotRun(
                "The given split needs a test file, and this data has none: put train.* and "
                "test.* in the folder, or pass test= to recnb.read"
            )
        return data.given_test

    def is_validation(self, train: Dataset, repeat: int, test_share: float) -> np.ndarray:
        places = np.random.default_rng([self.seed, _VALIDATION]).permutation(len(train))
        return places < max(1, round(test_share * len(train)))


def _is_users_highest(data: Dataset, numbers: np.ndarray) -> np.ndarray:
    """For each rating, whether its whole number is the highest among its user's."""
    highest = np.full(len(data.users), np.iinfo(np.int64).min)
    np.maximum.at(highest, data.rows, numbers)
    return numbers == highest[data.rows]


def _is_latest(data: Dataset) -> np.ndarray:
    times = data.require("times", "Leaving the last rating out")
    return _is_users_highest(data, times.view(np.int64))


def _one_of_the_latest(data: Dataset, random: np.random.Generator) -> np.ndarray:
    return _is_users_highest(data, np.where(_is_latest(data), random.permutation(len(data)), -1))


def _without_tags_after(train: Dataset, cuts: np.ndarray) -> Dataset:
    """Drop the tags dated after their user's cut. The last cut is for tags with no user."""
    if train.tags is None or "time" not in train.tags:
        return train
    is_late = train.tags["time"].to_numpy() > cuts[train.tags["row"].to_numpy()]
    return replace(train, tags=train.tags[~is_late])


def _undated_side_data(train: Dataset) -> list[str]:
    """A sentence on the side data that no cut in time can reach, if there is any."""
    kinds = [kind for kind in ("blocks", "summaries", "trust") if getattr(train, kind) is not None]
    if train.tags is not None:
        undated = train.tags["time"].isna().sum() if "time" in train.tags else len(train.tags)
        if undated:
            kinds.append(f"{undated:,} tags")
    if not kinds:
        return []
    return [f"Side data with no dates is kept, though some may be later: {', '.join(kinds)}."]


# A change gives a new training part, and the ratings that it removed, if any.
Changed = tuple[Dataset, Dataset | None]
Change = Callable[[Dataset, np.random.Generator], Changed]


@dataclass(frozen=True)
class Thin:
    """Keep each rating with probability `keep`."""

    keep: float

    def __call__(self, train: Dataset, random: np.random.Generator) -> Changed:
        if not 0 < self.keep <= 1:
            raise InputError(f"The share of ratings to keep must be in (0, 1], not {self.keep}")
        return train.split(random.random(len(train)) >= self.keep)


@dataclass(frozen=True)
class ThinItems:
    """Make `count` items new: of those with `least` ratings, each loses the share `remove`."""

    count: int
    least: int = 30
    remove: float = 0.9

    def __call__(self, train: Dataset, random: np.random.Generator) -> Changed:
        eligible = np.flatnonzero(train.item_counts >= self.least)
        if len(eligible) < self.count:
            raise CannotRun(
                f"only {len(eligible)} items have {self.least} ratings, and {self.count} are needed"
            )
        is_removed = np.zeros(len(train), dtype=bool)
        for item in random.choice(eligible, self.count, replace=False):
            ratings = random.permutation(np.flatnonzero(train.columns == item))
            is_removed[ratings[: round(self.remove * len(ratings))]] = True
        return train.split(is_removed)


@dataclass(frozen=True)
class ShuffleBlocks:
    """A control: every item gets the blocks of a random other."""

    def __call__(self, train: Dataset, random: np.random.Generator) -> Changed:
        train.require("blocks", "Shuffling the blocks")
        order = random.permutation(len(train.items))
        shuffled = {
            name: Decomposition(names, matrix[order])
            for name, (names, matrix) in train.decompositions.items()
        }
        return replace(train, decompositions=shuffled), None


@dataclass(frozen=True)
class ShuffleTrust:
    """A control: random links, with every user's degrees in and out exactly as they were.

    Each link is offered a swap with another `rounds` times.
    """

    rounds: int = 10

    def __call__(self, train: Dataset, random: np.random.Generator) -> Changed:
        links = train.require("trust", "Shuffling the network").tocoo()
        size = links.shape[0]
        sources, targets = links.row.astype(np.int64), links.col.astype(np.int64)
        for _ in range(self.rounds):
            # Pairs of links swap their targets, unless that would make a loop or repeat a link.
            pairs = random.permutation(links.nnz)[: links.nnz // 2 * 2].reshape(2, -1)
            offered = targets[pairs[::-1]]
            codes = np.append(sources[pairs] * size + offered, sources * size + targets)
            _, which, counts = np.unique(codes, return_inverse=True, return_counts=True)
            is_new = (counts[which[: pairs.size]] == 1).reshape(pairs.shape)
            allowed = (is_new & (sources[pairs] != offered)).all(axis=0)
            targets[pairs[:, allowed]] = offered[:, allowed]
        shuffled = sparse.csr_array(
            (links.data, (links.row, targets.astype(np.int32))), links.shape
        )
        return replace(train, trust=shuffled), None


class Parts(NamedTuple):
    """`exclude` holds the ratings that a change removed: neither positives nor negatives."""

    train: Dataset
    test: Dataset
    exclude: Dataset | None = None


@dataclass(frozen=True)
class Fold:
    """The split that `protocol` makes in this `repeat`, with any `changes` to its training part.

    With `validating`, a part of the training ratings is tested, and the real test set is dropped.
    """

    protocol: Protocol
    repeat: int
    changes: tuple[Change, ...] = ()
    validating: bool = False

    def changed(self, *changes: Change) -> Self:
        """This fold, with these further changes to its training part."""
        return replace(self, changes=self.changes + changes)

    def parts(self, data: Dataset) -> Parts:
        """The training and test parts of `data`, and any ratings that a change removed."""
        train, test = self.protocol.hold_out(data, self.protocol.is_test(data, self.repeat))
        exclude = None
        for change in self.changes:
            random = np.random.default_rng([self.protocol.seed, _CHANGE, self.repeat])
            train, removed = change(train, random)
            if removed is not None and exclude is not None:
                raise InputError("Only one change of a fold may remove ratings")
            exclude = exclude if removed is None else removed
        if self.validating:
            is_validation = self.protocol.is_validation(train, self.repeat, len(test) / len(data))
            return Parts(*self.protocol.hold_out(train, is_validation))
        return Parts(train, test, exclude)


def k_fold(
    data: Dataset, k: int = 5, seed: int = 0, predefined: bool = False
) -> Iterator[tuple[Dataset, Dataset]]:
    """The training and test parts of each of `k` folds of `data`, which `seed` draws.

    With `predefined`, the folds are the data's own, if it has `k` of them.
    """
    return (fold.parts(data)[:2] for fold in KFold(k, seed, predefined).folds())


def leave_one_out(
    data: Dataset, repeats: int = 1, seed: int = 0
) -> Iterator[tuple[Dataset, Dataset]]:
    """`repeats` pairs of training and test parts of `data`.

    Each tests one rating of every user, which `seed` draws.
    """
    return (fold.parts(data)[:2] for fold in LeaveOneOut(seed).folds(repeats))


def by_time(data: Dataset, share: float = 0.2) -> tuple[Dataset, Dataset]:
    """The training and test parts of `data`: the latest `share` of its ratings are tested.

    Equal dates stay on one side, and tags from after the cut are not in the training part.
    """
    return Fold(ByTime(share), 0).parts(data)[:2]


def thin(train: Dataset, keep: float, seed: int = 0) -> Changed:
    """The ratings of `train` that are kept, each with probability `keep`, and the rest.

    `seed` draws them. Give the rest to a metric as `exclude`, so that they are no negatives.
    """
    return Thin(keep)(train, np.random.default_rng([seed, _CHANGE]))
