"""Run many jobs side by side, on this machine's cores or a Dask cluster, through the cache."""

import os
import pickle
import sysconfig
import threading
import traceback
import warnings
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky import get_reusable_executor, process_executor
from joblib.parallel import LokyBackend

from recnb.data.dataset import Dataset
from recnb.errors import CannotRun, Diverged, InputError, RecnbError
from recnb.machine import DENSE_LIMIT_GB, single_threaded
from recnb.metrics.evidence import Evidence
from recnb.study import cache
from recnb.study.jobs import Job
from recnb.study.progress import progress

Outcome = Evidence | CannotRun | Diverged

_WORKER_BYTES = 0.5e9  # of an idle worker, with its libraries

_unpacked: dict[str, Dataset] = {}


def jobs_at_once(data: Dataset | None = None) -> int:
    """RECNB_JOBS if it is set. Otherwise one for each core, as far as the memory allows."""
    if jobs := os.environ.get("RECNB_JOBS"):
        if not jobs.isdecimal() or int(jobs) < 1:
            raise InputError(f"--jobs (RECNB_JOBS) must be a whole number from 1 up, not {jobs!r}")
        return int(jobs)
    if data is None:
        return cpu_count()
    limit = 1e9 * float(os.environ.get("RECNB_MEMORY_GB", DENSE_LIMIT_GB))
    dense = min(limit, 3 * 8 * sum(data.shape) ** 2)  # the most that a fit's matrices can take
    each = _WORKER_BYTES + 200 * len(data) + dense
    return max(1, min(cpu_count(), int(psutil.virtual_memory().available // each)))


def _clusters() -> Any:
    if not find_spec("distributed"):
        raise InputError('A cluster needs Dask: run pip install ".[cluster]" in the checkout')
    return import_module("recnb.study.cluster")


class _Packed(NamedTuple):
    """A data set as bytes, which joblib shares with its workers and each of them unpacks once."""

    fingerprint: str
    content: np.ndarray

    def unpacked(self) -> Dataset:
        if self.fingerprint not in _unpacked:
            _unpacked.clear()
            _unpacked[self.fingerprint] = pickle.loads(self.content.data)
        return _unpacked[self.fingerprint]


def _attempt(job: Job, data: Dataset) -> Outcome:
    try:
        with single_threaded():
            return job.run(data)
    except (CannotRun, Diverged) as refusal:
        return refusal.with_traceback(None)


def _storable(outcome: Evidence | Diverged) -> Evidence:
    """A divergence takes as long to find as a result. Refusals are quick, and are not kept."""
    return {"diverged": np.array(str(outcome))} if isinstance(outcome, Diverged) else outcome


def _on_worker(job: Job, source: _Packed | str, code: str) -> Outcome | None:
    """The outcome, or None if the notebook's own process must run the job.

    That is so if it has loaded other code, as after an edit; and if a reader's code fails,
    since only the notebook has its lines. `source` names the data on a cluster.
    """
    if job.code_digest() != code:
        if isinstance(source, str):
            raise RecnbError(
                "A worker runs other code than this notebook: "
                "give the cluster the same versions of recnb and its libraries."
            )
        return None
    try:
        return _attempt(
            job, _clusters().held(source) if isinstance(source, str) else source.unpacked()
        )
    except Exception as error:
        if job.is_ours or isinstance(error, RecnbError | MemoryError):
            raise
        return None


def _here(job: Job, data: Dataset) -> Outcome:
    """Run a job in this process. A mistake in a reader's code is shown by its line."""
    try:
        return _attempt(job, data)
    except (RecnbError, MemoryError):
        raise
    except Exception as error:
        libraries = sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")
        frames = traceback.extract_tb(error.__traceback__)
        others = (*libraries, str(Path(__file__).parents[1]))
        theirs = [frame for frame in frames if not frame.filename.startswith(others)]
        if job.is_ours or not theirs:
            raise
        raise RecnbError(
            f"{type(job.model).__name__} failed in {theirs[-1].name}, at line {theirs[-1].lineno}: "
            f"`{theirs[-1].line}`: {type(error).__name__}: {error}"
        ) from error


def _start_worker(parent: int) -> None:
    """End this worker when its notebook dies, however abruptly."""

    def watch(process: psutil.Process) -> None:
        try:
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                threading.Event().wait(0.5)
        finally:
            os._exit(1)

    threading.Thread(target=watch, args=(psutil.Process(parent),), daemon=True).start()
    # joblib replaces a worker that has grown by 300 MB, which its kept splits alone can take.
    process_executor._MAX_MEMORY_LEAK_SIZE = 10**9


class Runner:
    """Runs jobs on one data set. RECNB_JOBS and RECNB_SCHEDULER say where."""

    def __init__(self, data: Dataset) -> None:
        self.data, self._at_once = data, jobs_at_once(data)
        self._cluster: Any = None
        self._packed: _Packed | None = None

    def run(self, jobs: Iterable[Job], label: str) -> Iterator[tuple[Job, Outcome]]:
        """Each distinct job with its outcome. Each is stored at once, so a killed run resumes."""
        missing = []
        for job in {job.recipe: job for job in jobs}.values():
            key = job.key(self.data)
            if key and (stored := cache.load(key)):
                yield job, Diverged(str(stored["diverged"])) if "diverged" in stored else stored
            else:
                missing.append(job)
        if not missing:
            return
        with progress(label, len(missing)) as bar:
            for job, found in zip(missing, self._start(missing), strict=True):
                outcome = _here(job, self.data) if found is None else found
                if isinstance(outcome, dict | Diverged) and (key := job.key(self.data)):
                    cache.store(key, _storable(outcome))
                bar.update()
                yield job, outcome

    def _start(self, jobs: Sequence[Job]) -> Iterable[Outcome | None]:
        source: _Packed | str
        if address := os.environ.get("RECNB_SCHEDULER"):
            self._cluster = self._cluster or _clusters().Cluster(address, self.data)
            source, where = self._cluster.name, {"backend": self._cluster.backend, "n_jobs": -1}
        elif self._at_once == 1:
            return [None] * len(jobs)
        else:
            if self._packed is None:
                content = np.frombuffer(pickle.dumps(self.data), np.uint8)
                self._packed = _Packed(self.data.fingerprint, content)
            # Nothing is lost when joblib replaces a worker between two jobs.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning)
            backend = LokyBackend(
                inner_max_num_threads=1, initializer=_start_worker, initargs=(os.getpid(),)
            )
            source, where = self._packed, {"backend": backend, "n_jobs": self._at_once}
        calls = [delayed(_on_worker)(job, source, job.code_digest()) for job in jobs]
        return Parallel(return_as="generator", batch_size=1, **where)(calls)

    def close(self) -> None:
        """End the local workers, or free the cluster's copies of the data, until the next job."""
        if self._packed:
            workers = get_reusable_executor(reuse=True)
            getattr(workers, "terminate", workers.shutdown)()
        if self._cluster:
            self._cluster.close()
        self._cluster = self._packed = None
