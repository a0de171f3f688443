"""Reopens a stored study, with a few settings changed."""

from typing import Any

from rlbench.config.sweep import Configuration
from rlbench.config.trees import updated
from rlbench.config.validation import revised
from rlbench.store.folder import Folder
from rlbench.store.manifest import with_configs

_LABELS = ("mlflow.name", "mlflow.note", "mlflow.tags", "mlflow.per_seed", "mlflow.intervals")


def stored_configuration(
    folder: Folder, number: int, changes: dict[str, Any] | None = None
) -> Configuration:
    tree, entry = folder.config(number), folder.entries[number]
    if file := tree["env"].get("file"):
        tree = updated(tree, {"env.file": str(folder.path / file)})
    config = revised(tree, changes or {})
    return Configuration(config, entry.swept, tuple(entry.seeds.tolist()), number)


def labels_in(changes: dict[str, Any]) -> dict[str, Any]:
    """Those that say what MLflow is to show, rather than where."""
    return {key: value for key, value in changes.items() if key.startswith(_LABELS)}


def keep_labels(folder: Folder, changes: dict[str, Any]) -> None:
    """So that later runs have them too. Call with the folder locked."""
    if labels := labels_in(changes):
        folder.upgrade()
        trees = [
            revised(folder.config(e.number), labels).model_dump(mode="json") for e in folder.entries
        ]
        folder.write_manifest(with_configs(folder.manifest, trees))
