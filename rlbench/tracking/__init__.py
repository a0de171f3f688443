"""Copies a study's results to MLflow, from a process of its own.

MLflow is slow to import and may be out of reach, and neither should hold up training. The writer
reads the study's folder; all it hears from here is which configurations have news.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from rlbench.errors import UserError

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
    if uri.startswith("file:") or ("://" not in uri and uri != "databricks"):
        raise UserError(
            f"mlflow.uri={uri}: MLflow no longer stores runs in a folder. "
            "Give a file that ends in .db, or a server's http:// address."
        )
    return uri


def without_password(uri: str) -> str:
    password = urlsplit(uri).password
    return uri if password is None else uri.replace(f":{password}@", "@", 1)


class Tracker:
    """Start it early: the writer imports MLflow while the study is being set up."""

    def __init__(self) -> None:
        self._begun = False
        self._errors = tempfile.TemporaryFile("w+", encoding="utf-8")
        # In its own session it outlives Ctrl-C, and marks the runs as killed.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "rlbench.tracking.writer"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
            env=environment(),
            start_new_session=True,
            text=True,
        )

    def begin(self, folder: Path, uri: str, experiment: str) -> None:
        self._begun = True
        self._send({"folder": str(folder), "uri": uri, "experiment": experiment})

    def update(self, configurations: list[int]) -> None:
        if configurations:
            self._send(configurations)

    def _send(self, message: Any) -> None:
        with contextlib.suppress(BrokenPipeError):  # `finish` reports why it has gone
            print(json.dumps(message), file=self._process.stdin, flush=True)

    def finish(self, timeout: float | None = None) -> str | None:
        """Lets the writer log all that is left. Returns what went wrong, if anything."""
        with self._errors:
            try:
                self._process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                return None
            self._errors.seek(0)
            lines = self._errors.read().strip().splitlines() or ["its writer was killed"]
        return lines[-1] if self._process.returncode else None

    def release(self) -> None:
        """Doesn't wait. A writer that has begun goes on to record how the study ended."""
        if not self._errors.closed:
            if not self._begun:
                self._process.kill()
            self.finish(timeout=0.01 if self._begun else None)
