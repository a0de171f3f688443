"""Reopens a stored study, with a few settings changed."""

from typing import Any

from rlbench.config.sweep import Configuration
from rlbench.config.trees import updated
from rlbench.config.validation import revised
from rlbench.store.folder import Folder


def stored_configuration(
    folder: Folder, number: int, changes: dict[str, Any] | None = None
) -> Configuration:
    tree, entry = folder.config(number), folder.entries[number]
    if file := tree["env"].get("file"):
        tree = updated(tree, {"env.file": str(folder.path / file)})
    config = revised(tree, changes or {})
    return Configuration(config, entry.swept, tuple(entry.seeds.tolist()), number)
