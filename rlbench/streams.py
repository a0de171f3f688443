"""Standard output and error that outlast their reader, and never show a password."""

import os
import signal
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any

from rlbench.errors import without_passwords

HANGUP = getattr(signal, "SIGHUP", None)  # Windows has none


def _has_terminal() -> bool:
    return any(map(os.isatty, range(3)))


_HAD_TERMINAL = _has_terminal()


def terminal_has_closed() -> bool:
    return _HAD_TERMINAL and not _has_terminal()


class Lasting:
    """A text stream that falls silent once it can't be written to."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(without_passwords(text))
        except OSError:
            _silence(self._stream.fileno())
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError:
            _silence(self._stream.fileno())


def _silence(descriptor: int) -> None:
    nowhere = os.open(os.devnull, os.O_RDWR)
    if nowhere == descriptor:
        os.set_inheritable(descriptor, True)
    else:
        os.dup2(nowhere, descriptor)
        os.close(nowhere)


def make_lasting() -> None:
    """For a process of our own. A closed stream is filled, lest a result file take its place."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            _silence(descriptor)
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r", closefd=False))
    sys.stdout, sys.stderr = Lasting(sys.stdout), Lasting(sys.stderr)


def counted[T](items: Iterable[T], total: int, doing: str) -> Iterator[T]:
    """Shows how far a pass over a sweep's configurations has come, if it takes a while."""
    is_live = sys.stderr is not None and sys.stderr.isatty()
    show_at, line = time.monotonic() + 1, ""
    for done, item in enumerate(items):
        if time.monotonic() > show_at:
            show_at = time.monotonic() + (0.2 if is_live else 10)
            line = f"{done / total:4.0%}  {doing} {done:,}/{total:,} configurations"
            print(line, end="\r" if is_live else "\n", file=Lasting(sys.stderr), flush=True)
        yield item
    if line and is_live:
        print(" " * len(line), end="\r", file=Lasting(sys.stderr), flush=True)
