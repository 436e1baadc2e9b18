"""From ratings to NDCG@10, beside LensKit, which needs an environment of its own."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.race import Race, Side
from recnb import metrics, models, splits
from recnb.data import generate

LENSKIT_PYTHON = Path(sys.prefix, "lenskit", "bin", "python")  # `make bench` sets it up
ONE_CORE = dict.fromkeys(["LK_NUM_THREADS", "LK_NUM_BACKEND_THREADS", "OMP_NUM_THREADS"], "1")


def _judge(ours: float, theirs: float) -> tuple[str, bool]:
    return f"NDCG@10 {ours:.4f}, {theirs:.4f}", ours > theirs - 0.002


def lenskit() -> Iterator[Race]:
    """The peer has imported and read its files before it is timed."""
    train, test = next(splits.k_fold(generate(6_000, 3_700, 1_000_000)))
    wals = models.WALS()
    settings = wals.factors, wals.regularization, wals.confidence, wals.iterations
    command = [LENSKIT_PYTHON, Path(__file__).with_name("lenskit_side.py"), *map(str, settings)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with TemporaryDirectory() as folder:
        for name, part in [("train", train), ("test", test)]:
            table = pd.DataFrame({"user_id": part.rows, "item_id": part.columns})
            table.to_csv(Path(folder, f"{name}.csv"), index=False)
        with subprocess.Popen(command, cwd=folder, env=os.environ | ONE_CORE, **pipes) as peer:
            peer.stdout.readline()

            def theirs() -> float:
                print("go", file=peer.stdin, flush=True)
                return float(peer.stdout.readline())

            yield Race(
                "Fit and NDCG@10 on a million generated ratings, one core",
                {"WALS": Side(lambda: metrics.ndcg(wals.fit(train), train, test).mean)},
                {"LensKit": Side(theirs)},
                target=15,
                judge=_judge,
                one_core=True,
            )


RACES = {"lenskit": lenskit}
