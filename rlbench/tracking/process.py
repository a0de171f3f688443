"""The process that logs studies to MLflow, and tries again when that fails."""

import contextlib
import json
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from rlbench.errors import UserError, without_passwords
from rlbench.store.folder import Folder
from rlbench.tracking.writer import Writer

_PAUSE_SECONDS = 20  # after a failure during training
_LAST_TRIES, _LAST_SECONDS = 4, 10  # at the end, while the user waits


class _Session:
    """Logs one study. After a failure, a new writer finds out what is there and goes on."""

    def __init__(self, start: dict[str, Any]) -> None:
        self.start, self.is_hopeless = start, False
        self.writer: Writer | None = None
        self.problem: str | None = None
        self.failure = 0.0, 0.0  # when the latest failed attempt began and ended

    def attempt(self, work: Callable[[Writer], None]) -> bool:
        began = time.monotonic()
        try:
            if self.writer is None:
                folder = Folder.open(self.start["folder"])
                self.writer = Writer(folder, self.start["uri"], self.start)
            work(self.writer)
            self.problem = None
        except Exception as error:
            self.writer, self.is_hopeless = None, isinstance(error, UserError)
            self.failure = began, time.monotonic()
            self.problem = " ".join(without_passwords(str(error)).split())[:300] or repr(error)
        return self.problem is None

    def run(self, news: Iterator[list[int]]) -> str | None:
        """Returns what went wrong."""
        backlog: set[int] = set()
        next_try = 0.0 if self.attempt(lambda writer: None) else time.monotonic() + _PAUSE_SECONDS
        for numbers in news:
            backlog.update(numbers)
            if time.monotonic() < next_try:
                continue
            if self.attempt(lambda writer: writer.log_live(sorted(backlog))):
                backlog.clear()
            else:
                next_try = time.monotonic() + _PAUSE_SECONDS
        # An attempt that has only just failed may already have kept the user waiting.
        (began, ended), now = self.failure, time.monotonic()
        deadline = (began if self.problem and now - ended < 1 else now) + _LAST_SECONDS
        for tries in range(_LAST_TRIES):
            time.sleep(tries / 2)
            if time.monotonic() > deadline or self.attempt(Writer.finish) or self.is_hopeless:
                break
        return self.problem


def _serve(start: dict[str, Any], news: Iterator[list[int]]) -> str | None:
    with FileLock(Path(start["folder"], ".mlflow.lock")):
        return _Session(start).run(news)


def main() -> None:
    """A study is a start message, lists of configurations, and a null. It gets one reply."""
    messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
    replies, sys.stdout = sys.stdout, sys.stderr  # MLflow prints links to its runs

    def listen() -> None:
        """Keeps the pipe empty, so that training never waits to write to it."""
        for line in sys.stdin:
            messages.put(json.loads(line))
        for _ in ("the study in hand", "this process"):
            messages.put(None)

    threading.Thread(target=listen, daemon=True).start()
    with contextlib.suppress(BrokenPipeError):
        for start in iter(messages.get, None):
            print(json.dumps(_serve(start, iter(messages.get, None))), file=replies, flush=True)
    os._exit(0)  # tearing down MLflow's imports takes a while


if __name__ == "__main__":
    main()
