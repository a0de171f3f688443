"""Reopens a stored study, with a few settings changed."""

from typing import Any

from rlbench.config.sweep import Configuration
from rlbench.config.validation import changed, validate
from rlbench.study.folder import Folder


def stored_configuration(
    folder: Folder, number: int, changes: dict[str, Any] | None = None
) -> Configuration:
    tree, entry = folder.config(number), folder.entries[number]
    if tree["env"].get("file"):
        tree["env"]["file"] = str(folder.path / tree["env"]["file"])
    return Configuration(validate(changed(tree, changes or {})), entry.swept, tuple(entry.seeds))
