"""Copies a study's results to MLflow, from a process of its own.

MLflow is slow to import and may be out of reach, and neither should hold up training. The writer
reads the study's folder; all it hears from here is which configurations have news.
"""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlbench.errors import UserError, without_passwords

if TYPE_CHECKING:
    from rlbench.config.schema import Mlflow

DEFAULT_STORE = Path("outputs", "mlflow.db")
SQLITE = "sqlite:///"


def environment() -> dict[str, str]:
    """MLflow's telemetry and downloads are off, and an absent server is noticed in seconds."""
    patience = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}
    silence = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
    return {**patience, "OPENBLAS_NUM_THREADS": "1", **os.environ, **silence}


def resolve_uri(uri: str | None) -> str:
    """A local store's URI comes out absolute."""
    uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or str(DEFAULT_STORE)
    if uri.startswith(SQLITE) or ("://" not in uri and uri.endswith((".db", ".sqlite"))):
        return f"{SQLITE}{Path(uri.removeprefix(SQLITE)).expanduser().absolute()}"
    if uri.startswith("file:") or not ("://" in uri or uri.startswith(("databricks", "arn:"))):
        raise UserError(
            f"mlflow.uri={uri}: MLflow no longer stores runs in a folder. "
            "Give a file that ends in .db, or a server's http:// address."
        )
    return uri


def database(uri: str | None) -> Path | None:
    return Path(uri.removeprefix(SQLITE)) if uri and uri.startswith(SQLITE) else None


def describe_store(uri: str | None, folder: Path) -> dict[str, str | None]:
    """What a study records, to find its store again even if the two have moved together."""
    described = {"uri": uri and without_passwords(uri)}
    if file := database(uri):
        with contextlib.suppress(ValueError):  # on another drive
            described["relative"] = os.path.relpath(file, folder)
    return described


def find_store(described: Mapping[str, Any], folder: Path) -> str:
    """If a local store is gone, the default one takes its place."""
    uri = described["uri"]
    if file := database(uri):
        nearby = described.get("relative")
        places = [Path(os.path.normpath(folder / nearby)), file] if nearby else [file]
        places += [parent / DEFAULT_STORE for parent in folder.parents if not nearby]
        found = [p for p in places if p.exists()] or [file] * file.parent.exists()
        return resolve_uri(f"{SQLITE}{found[0]}" if found else None)
    # A stored URI has lost its password, which the environment's may supply.
    is_current = uri == without_passwords(os.environ.get("MLFLOW_TRACKING_URI", ""))
    return resolve_uri(None if is_current else uri)


class Tracker:
    """Start it early: the writer imports MLflow while the study is being set up.

    It serves one study after another, until it is released.
    """

    def __init__(self) -> None:
        self._is_busy = False
        # In its own session it outlives Ctrl-C, and marks the runs as killed.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "rlbench.tracking.process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment(),
            start_new_session=True,
            text=True,
        )

    def begin(self, folder: Path, uri: str, settings: "Mlflow") -> None:
        """Does nothing in mid-study."""
        if not self._is_busy:
            self._is_busy = True
            self._send(settings.model_dump() | {"folder": str(folder), "uri": uri})

    def update(self, configurations: list[int]) -> None:
        if configurations:
            self._send(configurations)

    def _send(self, message: Any) -> None:
        with contextlib.suppress(BrokenPipeError):  # `finish` reports that it has gone
            print(json.dumps(message), file=self._process.stdin, flush=True)

    def finish(self) -> str | None:
        """Waits while the writer logs all that is left. Returns what went wrong, if anything."""
        assert self._process.stdout is not None
        self._send(None)
        reply = self._process.stdout.readline()
        self._is_busy = False
        return json.loads(reply) if reply else "its writer couldn't start, or was killed"

    def release(self) -> None:
        """A writer in mid-study goes on by itself, to record how the study ended."""
        if not self._is_busy:
            self._process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired, BrokenPipeError):
            self._process.communicate(timeout=0.5)


_current: ContextVar[Tracker | None] = ContextVar("tracker", default=None)


@contextlib.contextmanager
def tracker_for(lines: Sequence[str]) -> Iterator[Tracker | None]:
    """None if the overrides turn MLflow off. Nested uses share one writer."""
    switches = [line for line in lines if line.startswith("mlflow.enabled=")]
    if switches[-1:] == ["mlflow.enabled=false"]:
        yield None
    elif shared := _current.get():
        yield shared
    else:
        token = _current.set(tracker := Tracker())
        try:
            yield tracker
        finally:
            _current.reset(token)
            tracker.release()
