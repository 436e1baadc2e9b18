"""The processes that a command starts: their environment, and their end when it is stopped."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

# Ctrl-C, a batch system's time limit, and a closed terminal (which Windows does not signal).
_STOPS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set these variables for the processes started inside."""
    before = os.environ.copy()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder. A process that has it as TMPDIR leaves nothing, even if killed."""
    with TemporaryDirectory(prefix="recnb-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def empty_cache() -> Iterator[None]:
    """A cache that lasts for these runs only, so that a fit asked for twice is still made once."""
    with scratch_folder() as folder, environment(RECNB_CACHE=str(folder / "fits")):
        yield


@contextmanager
def stoppable() -> Iterator[None]:
    """On a signal to stop, end every process started inside, then unwind as on an error.

    Left to itself, Python dies on SIGTERM at once, with its children and folders left behind.
    """
    earlier = _descendants()

    def stop(number: int, frame: Any) -> None:
        _end(_descendants() - earlier)
        if number == signal.SIGINT:
            raise KeyboardInterrupt
        raise SystemExit(128 + number)

    heeded = [each for each in _STOPS if signal.getsignal(each) != signal.SIG_IGN]  # as by nohup
    handlers = {each: signal.signal(each, stop) for each in heeded}
    try:
        yield
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)


def side_by_side(tasks: Sequence[Callable[[], None]]) -> None:
    """Call each task in a thread. The first error ends the processes that the others wait for."""
    earlier = _descendants()
    with ThreadPoolExecutor(len(tasks)) as pool:
        futures = [pool.submit(task) for task in tasks]
        try:
            for future in as_completed(futures):
                future.result()
        finally:
            while wait(futures, timeout=0.1).not_done:  # one may not have started its process yet
                _end(_descendants() - earlier)


def _descendants() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def _end(processes: set[psutil.Process]) -> None:
    # Asking first lets joblib's janitor process free the workers' shared memory.
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    _, left = psutil.wait_procs(processes, timeout=1)
    for process in left:
        with suppress(psutil.NoSuchProcess):
            process.kill()
