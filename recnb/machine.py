"""How recnb uses the machine: compiled loops, threads and memory."""

import os
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

import numba
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from recnb.errors import TooLarge

T = TypeVar("T")

DENSE_LIMIT_GB = 4.0
BLOCK_CELLS = 2**21  # scores held at once by one thread

_HERE = Path(__file__)
_TOOLKIT = zlib.crc32(_HERE.read_bytes() + (_HERE.parent / "compiled" / "vectors.py").read_bytes())
_CORES = cpu_count()
_threads: ContextVar[int] = ContextVar("threads", default=_CORES)


def kernel(**options: Any) -> Any:
    """Compile a loop, and keep it on disk.

    Numba's cache watches only the loop's own file, so keep a kernel beside those that it calls.
    The shared vector code is covered here, through the name that the cache files it under.
    """

    def compiled(function: Any) -> Any:
        function.__qualname__ += f"_{_TOOLKIT:x}"
        return numba.njit(function, cache=True, nogil=True, error_model="numpy", **options)

    return compiled


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep BLAS and `map_blocks` on one thread, as when many fits run side by side."""
    token = _threads.set(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        _threads.reset(token)


def map_blocks(work: Callable[[int, int], T], count: int, size: int) -> list[T]:
    """Call `work(start, stop)` on consecutive blocks of `range(count)`, on all cores.

    The blocks do not depend on the number of threads, so neither do the results.
    """
    starts = range(0, count, size)
    stops = [min(start + size, count) for start in starts]
    threads = min(_threads.get(), len(starts))
    if threads <= 1:
        return list(map(work, starts, stops))
    with ThreadPoolExecutor(threads, initializer=_threads.set, initargs=(1,)) as pool:
        return list(pool.map(work, starts, stops))


def rows_per_block(width: int) -> int:
    return max(1, BLOCK_CELLS // max(1, width))


def require_memory(name: str, size: float) -> None:
    """Refuse work whose dense matrices would take `size` bytes, before any is made."""
    limit = float(os.environ.get("RECNB_MEMORY_GB", DENSE_LIMIT_GB))
    if size > limit * 1e9:
        raise TooLarge(
            f"{name} would need {size / 1e9:,.1f} GB, past the limit of {limit:g} GB "
            "(set RECNB_MEMORY_GB to raise it)"
        )
