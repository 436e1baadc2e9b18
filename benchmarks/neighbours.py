"""The races of the neighbour models' fits, and of a walk of two steps on sparse data."""

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import similaripy
from implicit.nearest_neighbours import CosineRecommender
from scipy import sparse

import recnb
from benchmarks.demo import ROOT, _copy_of_the_release
from benchmarks.race import Race, Side
from recnb import models


def _mean_link(links: Any, k: int) -> float:
    """The mean over the rows of the sum of their `k` largest entries off the diagonal.

    Each library breaks ties in its own way, and the peers count a row as its own neighbour.
    """
    links = sparse.csr_array(links, dtype=float)
    links = links - sparse.diags_array(links.diagonal()).tocsr()
    rows = np.split(links.data, links.indptr[1:-1])
    return float(np.mean([np.sort(row)[-k:].sum() for row in rows if len(row)]))


def _same_links(ours: float, theirs: float) -> tuple[str, bool]:
    return f"summed links {ours:.5g}, {theirs:.5g}", abs(ours / theirs - 1) <= 1e-4


def neighbours() -> Iterator[Race]:
    data = recnb.load("epinions")
    rated = data.binary[data.user_counts > 0][:, data.item_counts > 0]  # similaripy needs that
    by_user = sparse.csr_matrix(rated, dtype=np.float32)
    by_item = by_user.T.tocsr()
    options = {"verbose": False, "num_threads": 1, "format_output": "csr"}

    def implicit(columns: sparse.csr_matrix, k: int) -> sparse.csr_matrix:
        model = CosineRecommender(k, num_threads=1)
        model.fit(columns, show_progress=False)
        return model.similarity

    for model, rows, columns in [
        (models.ItemKNN(50), by_item, by_user),
        (models.UserKNN(50), by_user, by_item),
    ]:
        links = partial(_mean_link, k=50)
        ours = Side(lambda model=model: model.fit(data).similarities, links)
        peers = {
            "similaripy": Side(partial(similaripy.cosine, rows, k=51, **options), links),
            "implicit": Side(partial(implicit, columns, 51), links),
        }
        work = "Fit on Epinions, 50 neighbours, one core"
        yield Race(work, {type(model).__name__: ours}, peers, 2, _same_links, one_core=True)

    walk, links = models.RP3beta(1.0, 0.4, 200), partial(_mean_link, k=200)
    theirs = partial(similaripy.rp3beta, by_item, alpha=1.0, beta=0.4, k=201, **options)
    yield Race(
        "Fit on Epinions, 200 neighbours, one core",
        {"RP3beta": Side(lambda: walk.fit(data).sparse_factors(np.arange(1))[1], links)},
        {"similaripy": Side(theirs, links)},
        target=2,
        judge=_same_links,
        one_core=True,
    )


# Both versions run this. It saves the best score of each user.
_TWO_STEPS = """
import numpy as np, recnb
data = recnb.load("ratings")
model = recnb.models.HierarchicalRank(steps=2).fit(data)
batches = (data.users[start : start + 512] for start in range(0, len(data.users), 512))
np.save("best.npy", np.concatenate([model.scores(users).max(axis=1) for users in batches]))
"""


def two_steps() -> Iterator[Race]:
    """Each side is a process of its own, so its time includes imports and reading the files."""
    data = recnb.load("ciao-dvd")
    items, blocks = data.blocks.nonzero()
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "ratings").mkdir()
        data.ratings[["user", "item", "rating"]].to_csv(folder / "ratings/ratings.csv", index=False)
        lines = [f"{item},{block}\n" for item, block in zip(data.items[items], blocks, strict=True)]
        (folder / "ratings/blocks.csv").write_text("".join(["item,block\n", *lines]))

        def run(source: Path) -> np.ndarray:
            one_core = {"OPENBLAS_NUM_THREADS": "1", "LOKY_MAX_CPU_COUNT": "1"}
            variables = os.environ | one_core | {"PYTHONPATH": str(source)}
            subprocess.run(
                [sys.executable, "-c", _TWO_STEPS], cwd=folder, env=variables, check=True
            )
            return np.sort(np.load(folder / "best.npy"))

        def judge(ours: np.ndarray, theirs: np.ndarray) -> tuple[str, bool]:
            gap = np.abs(ours - theirs).max()
            return f"best scores within {gap:.0e}", gap <= 1e-8

        yield Race(
            "Fit and score all ciao-dvd users, two steps, one core",
            {"HierarchicalRank": Side(partial(run, ROOT))},
            {"recnb 0.1.0": Side(partial(run, _copy_of_the_release(folder)))},
            target=6,
            judge=judge,
        )


RACES = {"neighbours": neighbours, "two_steps": two_steps}
