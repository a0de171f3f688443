"""Opens an MLflow store safely, when several commands may be doing the same."""

import contextlib
import sqlite3
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from rlbench import tracking
from rlbench.errors import UserError
from rlbench.tracking import SQLITE

_ARTIFACTS = "mlartifacts"
_KIND = {"mlflow.experimentKind": "custom_model_development"}  # else the dashboard opens on traces


def turn(uri: str) -> AbstractContextManager[Any]:
    """Writers to a local store queue here, since SQLite would give up on a long wait."""
    database = tracking.database(uri)
    return (
        FileLock(database.with_name(f".{database.name}.lock"), timeout=60)
        if database
        else contextlib.nullcontext()
    )


def connect(uri: str) -> MlflowClient:
    database = tracking.database(uri)
    if database and not database.exists():
        database.parent.mkdir(parents=True, exist_ok=True)
        # A store whose creation was interrupted never opens again, so build it out of sight.
        with (
            turn(uri),
            tempfile.TemporaryDirectory(prefix=".mlflow", dir=database.parent) as scratch,
        ):
            if not database.exists():
                draft = Path(scratch, "draft.db")
                with contextlib.chdir(database.parent):
                    MlflowClient(f"{SQLITE}{draft}").search_experiments()
                draft.replace(database)
    client = MlflowClient(uri)
    if database:
        _follow_a_move(client, uri, database)
    return client


def _follow_a_move(client: MlflowClient, uri: str, database: Path) -> None:
    """MLflow keeps the artifacts' absolute path, and its client has no way to change that."""
    here = database.with_name(_ARTIFACTS)
    for old in {each.artifact_location for each in client.search_experiments()} - {here.as_uri()}:
        there = Path(url2pathname(urlsplit(old).path))
        is_ours = old.startswith("file:") and there.name == _ARTIFACTS
        if is_ours and (here.exists() or not there.exists()):
            with turn(uri), contextlib.closing(sqlite3.connect(database)) as store, store:
                for table, column in (
                    ("experiments", "artifact_location"),
                    ("runs", "artifact_uri"),
                ):
                    store.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                        {"old": old, "new": here.as_uri()},
                    )


def experiment_id(client: MlflowClient, uri: str, name: str) -> str:
    database = tracking.database(uri)
    artifacts = database.with_name(_ARTIFACTS).as_uri() if database else None
    if client.get_experiment_by_name(name) is None:
        with turn(uri), contextlib.suppress(MlflowException):  # another command may be first
            client.create_experiment(name, artifacts, _KIND)
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        return client.create_experiment(name, artifacts, _KIND)
    if experiment.lifecycle_stage != "active":
        raise UserError(
            f"the experiment {name!r} was deleted; restore it, or choose another mlflow.experiment"
        )
    return experiment.experiment_id
