"""Imports, compiling and large sweeps make many objects that last, so collecting finds little."""

import contextlib
import gc
from collections.abc import Iterator

THRESHOLD = 100_000  # new objects between two collections


@contextlib.contextmanager
def collecting_rarely() -> Iterator[None]:
    """Leaves the caller's setting as it was."""
    before = gc.get_threshold()
    if not 0 < before[0] < THRESHOLD:
        yield
        return
    gc.set_threshold(THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*before)
