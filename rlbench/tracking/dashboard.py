"""Starts MLflow's dashboard, for this machine only."""

import os
import socket
import sys
from pathlib import Path

from rlbench.errors import UserError, without_passwords
from rlbench.tracking import SQLITE, environment


def serve(uri: str, port: int) -> None:
    if uri.startswith("http"):
        print(f"The runs are on a server with its own dashboard: {without_passwords(uri)}")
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
    os.environ.update(environment())
    from rlbench.tracking.store import latest_experiment

    view = "workflowType=machine_learning&compareRunsMode=CHART"
    page = f"#/experiments/{latest_experiment(uri)}/runs?{view}"
    print(f"Dashboard: http://127.0.0.1:{port}/{page}")
    print("Expand a sweep's row to overlay its curves. Ctrl-C stops the server.", flush=True)
    # The URI travels in the environment, where other users can't read a password in it.
    settings = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    os.execve(
        sys.executable,
        [sys.executable, "-m", "mlflow", "server", *options],
        environment() | settings,
    )
