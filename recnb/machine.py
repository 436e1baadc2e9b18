"""How recnb uses the machine: compiled loops, threads and memory."""

import ast
import inspect
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numba
from filelock import FileLock
from joblib import cpu_count
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from threadpoolctl import ThreadpoolController

from recnb.errors import TooLarge

T = TypeVar("T")

DENSE_LIMIT_GB = 4.0
BLOCK_CELLS = 2**21  # scores held at once by one thread

_CORES = cpu_count()
_threads: ContextVar[int] = ContextVar("threads", default=_CORES)


def kernel(**options: Any) -> Any:
    """A decorator that compiles a loop with Numba, and keeps the result on disk.

    The loop is compiled again after an edit to its own file, or to any file from which that one
    imports compiled code or constants, directly or not. `options` go to `numba.njit`.
    """

    def compiled(function: Any) -> Any:
        loop: Any = numba.njit(function, nogil=True, error_model="numpy", **options)
        loop._cache = _LoopCache(function)  # in place of the one that `cache=True` would set
        loop.compile = partial(_compile_in_turn, loop)
        return loop

    return compiled


def _compile_in_turn(loop: Any, signature: Any) -> Any:
    """Of the processes that need a loop at once, one compiles it and the others load it."""
    lock = Path(loop._cache.cache_path, f"{loop.__module__}.{loop.__name__}.lock")
    with global_compiler_lock, FileLock(lock, is_singleton=True):
        return type(loop).compile(loop, signature)


class _LoopCache(FunctionCache):
    """Numba's own cache watches only the loop's file, and fails for good on a damaged entry."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        sources = _sources_behind(sys.modules[function.__module__])
        self.checksum = zlib.crc32("".join(sorted(sources)).encode())

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), self.checksum

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling damaged bytes can raise any error
            self.flush()
            return None


def _sources_behind(start: ModuleType) -> list[str]:
    """The source of each module whose code or constants a loop in `start` can compile in."""
    packages = {"recnb", start.__name__.partition(".")[0]}
    found = [start]
    for module in found:  # the list grows as it is walked
        for source, name in _imports(_source(module)):
            if source.partition(".")[0] not in packages or source not in sys.modules:
                continue
            value = getattr(sys.modules[source], name, None)
            # A package's `__init__` may only pass on what another module defines.
            origin = inspect.getmodule(value)
            if origin is None or origin.__name__.partition(".")[0] not in packages:
                origin = sys.modules[source]
            uses_numba = "numba" in _source(origin) or "@kernel" in _source(origin)
            is_constant_or_module = not callable(value)
            if (uses_numba or is_constant_or_module) and origin not in found:
                found.append(origin)
    return [_source(module) for module in found]


@cache
def _imports(source: str) -> list[tuple[str, str]]:
    """(module, name) for each import at the top level; the name is empty for `import module`."""
    lines = []
    statements = re.findall(r"(?m)^(?:from \S+ )?import (?:\([^)]*\)|.*)", source)
    for line in ast.parse("\n".join(statements)).body:  # whole files would slow every start
        if isinstance(line, ast.ImportFrom):
            lines += [(line.module or "", each.name) for each in line.names]
        elif isinstance(line, ast.Import):
            lines += [(each.name, "") for each in line.names]
    return lines


def _source(module: ModuleType) -> str:
    """A module's text, read once for each import: a later edit is not the code that runs."""
    spec = module.__spec__
    if spec is None or not spec.has_location:
        return ""  # a script or a notebook
    if spec.loader_state is None:
        spec.loader_state = Path(str(spec.origin)).read_text(encoding="utf-8")
    return spec.loader_state


def one_blas_thread() -> AbstractContextManager[Any]:
    """Keep BLAS on one thread."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


@lru_cache(1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding them takes as long as a small fit. Only a change in `modules` can bring another."""
    return ThreadpoolController()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep BLAS and `map_blocks` on one thread, as when many fits run side by side."""
    token = _threads.set(1)
    try:
        with one_blas_thread():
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
    """How many rows of `width` scores one thread may hold at once."""
    return max(1, BLOCK_CELLS // max(1, width))


def require_memory(name: str, size: float) -> None:
    """Refuse work whose dense matrices would take `size` bytes, before any is made."""
    limit = float(os.environ.get("RECNB_MEMORY_GB", DENSE_LIMIT_GB))
    if size > limit * 1e9:
        raise TooLarge(
            f"{name} would need {size / 1e9:,.1f} GB, past the limit of {limit:g} GB "
            "(set RECNB_MEMORY_GB to raise it)"
        )
