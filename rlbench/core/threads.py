"""Lets a CPU's threads share one compiled loop. They wake in microseconds, unlike Python's."""

import contextlib
import functools
import threading
import types
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numba
from numba.np.ufunc import parallel

from rlbench.core.jit import dispatcher_of

# Numba's own is a semaphore, for processes that fork. It would be reported as leaked at our exit.
vars(parallel)["_backend_init_process_lock"] = contextlib.nullcontext()
_one_at_a_time = threading.Lock()  # without OpenMP, Numba ends a process whose loops overlap
_shares = ContextVar("shares", default=1)


def share_count() -> int:
    return _shares.get()


@contextlib.contextmanager
def sharing(threads: int) -> Iterator[None]:
    """Starting Numba's threads may change OpenMP's count, so set torch's afterward."""
    if threads > 1:
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    token = _shares.set(threads)
    try:
        yield
    finally:
        _shares.reset(token)


def threaded(function: Callable[..., None]) -> Callable[..., None]:
    """For a `prange` over the first argument, the number of shares. One share starts no thread."""
    twin = types.FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ += "_in_threads"  # the cache goes by name
    alone, together = dispatcher_of(function), dispatcher_of(twin, parallel=True, _nrt=True)

    @functools.wraps(function)
    def call(shares: int, *args: Any) -> None:
        if shares == 1:
            return alone()(shares, *args)
        with _one_at_a_time:
            return together()(shares, *args)

    return call
