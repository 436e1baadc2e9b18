"""The races of the rating models, and of reading ratings."""

from collections.abc import Iterator
from contextlib import redirect_stderr
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import myfm
import numpy as np
import pandas as pd
import pyarrow as pa
import surprise
from pyarrow import csv
from scipy import sparse

import recnb
from benchmarks.race import Race, Side
from recnb import metrics, models, splits
from recnb.data.dataset import Dataset


def _no_worse(ours: float, theirs: float) -> tuple[str, bool]:
    return f"RMSE {ours:.4f}, {theirs:.4f}", ours <= theirs


def svdpp() -> Iterator[Race]:
    train, test = next(splits.k_fold(recnb.load("ml-100k"), predefined=True))
    reader = surprise.Reader(rating_scale=train.scale)
    given, hidden = (part.ratings[["user", "item", "rating"]] for part in (train, test))
    converted = surprise.Dataset.load_from_df(given, reader).build_full_trainset()
    peer = surprise.SVDpp(random_state=0, cache_ratings=True)
    model = models.SVDPlusPlus()

    def our_error(model: Any) -> float:
        return metrics.rmse(model, train, test).mean

    def their_error(model: Any) -> float:
        return surprise.accuracy.rmse(model.test(hidden.to_numpy()), verbose=False)

    yield Race(
        "Reach SVD++'s RMSE on ml-100k, fold 1",
        {"SVDPlusPlus": Side(partial(model.fit, train), our_error)},
        {"Surprise": Side(partial(peer.fit, converted), their_error)},
        target=20,
        judge=_no_worse,
    )


def gibbs() -> Iterator[Race]:
    """myFM gets our ids, features and groups of features ready made, and has our rank."""
    train, test = next(splits.k_fold(recnb.load("douban-books"), 10))
    model = models.ICPMFPlus(chains=1)
    sides = [
        [sparse.eye_array(size), *(group for group in groups if group.shape[1])]
        for size, groups in zip(train.shape, model.features(train), strict=True)
    ]
    tables = [sparse.csr_matrix(sparse.hstack(side), dtype=float) for side in sides]
    shapes = [group.shape[1] for side in sides for group in side]

    def features(part: Dataset) -> list:
        return list(map(myfm.RelationBlock, (part.rows, part.columns), tables))

    def theirs() -> Any:
        peer = myfm.MyFMRegressor(rank=model.factors, random_seed=0)
        with redirect_stderr(StringIO()):  # its progress bar has no switch
            return peer.fit(None, train.values, features(train), group_shapes=shapes)

    def their_error(model: Any) -> float:
        predictions = model.predict(None, features(test)).clip(*train.scale)
        return np.sqrt(np.mean((predictions - test.values) ** 2))

    def our_error(model: Any) -> float:
        return metrics.rmse(model, train, test).mean

    yield Race(
        "Reach myFM's RMSE on the books, fold 1",
        {"ICPMFPlus": Side(partial(model.fit, train), our_error)},
        {"myFM": Side(theirs, their_error)},
        target=3,
        judge=_no_worse,
    )


def read() -> Iterator[Race]:
    users, items, ratings = 70_000, 10_000, 10_000_000
    random = np.random.default_rng(0)
    rows, columns = np.divmod(random.choice(users * items, ratings, replace=False), items)
    table = pa.table({"user": rows, "item": columns, "rating": random.integers(1, 11, ratings) / 2})

    def pandas(path: Path) -> tuple:
        frame = pd.read_csv(path)
        return frame["user"].factorize()[0], frame["item"].factorize()[0], frame["rating"]

    def arrays(data: Dataset) -> tuple:
        return data.rows, data.columns, data.values

    def judge(ours: tuple, theirs: tuple) -> tuple[str, bool]:
        """The same ratings, however each side numbers the ids."""
        codes = [pd.factorize(ours[0])[0], pd.factorize(ours[1])[0], ours[2]]
        is_same = all(map(np.array_equal, codes, theirs))
        return "the same ratings" if is_same else "different ratings", is_same

    with TemporaryDirectory() as folder:
        path = Path(folder, "ratings.csv")
        csv.write_csv(table, path)
        yield Race(
            "Read 10 million ratings from CSV",
            {"recnb.read": Side(partial(recnb.read, path), arrays)},
            {"pandas, with factorize": Side(partial(pandas, path))},
            target=1 / 1.5,
            judge=judge,
        )
        quoted = Path(folder, "quoted.csv")
        csv.write_csv(table, quoted, csv.WriteOptions(quoting_style="all_valid"))
        yield Race(
            "Read 10 million ratings, every cell quoted",
            {"recnb.read": Side(partial(recnb.read, quoted), arrays)},
            {"recnb.read, with no quotes": Side(partial(recnb.read, path), arrays)},
            target=1 / 2,
            judge=judge,
        )


RACES = {"svdpp": svdpp, "gibbs": gibbs, "read": read}
