"""Starts MLflow's dashboard, for this machine only."""

import os
import socket
import sys
from pathlib import Path

from rlbench.errors import UserError, without_passwords
from rlbench.store.folder import Folder
from rlbench.tracking import SQLITE, environment


def serve(uri: str, port: int, folder: Folder | None) -> None:
    if uri.startswith("http"):
        print(f"Dashboard: {without_passwords(uri).rstrip('/')}/{_link(uri, folder)}")
        return
    if uri.startswith(SQLITE) and not Path(uri.removeprefix(SQLITE)).exists():
        raise UserError(
            f"There is no store at {uri.removeprefix(SQLITE)}. "
            "Run `rlbench train` from this folder first, or name a store with --uri."
        )
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError) as error:
        raise UserError(
            f"Port {port} can't be used ({error}). Choose another with --port."
        ) from None
    print(f"Dashboard: http://127.0.0.1:{port}/{_link(uri, folder)}")
    print("Ctrl-C stops the server.", flush=True)
    # The URI travels in the environment, where other users can't read a password in it.
    settings = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    os.execve(
        sys.executable,
        [sys.executable, "-m", "mlflow", "server", *options],
        environment() | settings,
    )


def _link(uri: str, folder: Folder | None) -> str:
    os.environ.update(environment())
    from mlflow.exceptions import MlflowException

    from rlbench.tracking import store, view

    try:
        page = view.link(store.connect(uri), folder)
    except MlflowException as error:
        raise UserError(f"MLflow at {uri}: {' '.join(str(error).split())[:300]}") from None
    if folder and not page:
        raise UserError(f"{uri} has no runs of {folder.path}. Add them with `rlbench log`.")
    return page
