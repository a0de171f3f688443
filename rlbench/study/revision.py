"""Reopens a stored study, with a few settings changed."""

from collections.abc import Sequence
from typing import Any

from rlbench.config.sweep import Configuration
from rlbench.config.validation import flatten, unknown_key, validate
from rlbench.errors import UserError
from rlbench.study.folder import Folder


def changed(tree: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    known = dict(flatten(tree))
    for key, value in changes.items():
        if key not in known:
            raise unknown_key(key, tree)
        *path, leaf = key.split(".")
        section = tree
        for name in path:
            section = section[name]
        section[leaf] = value
    return tree


def stored_configuration(
    folder: Folder, number: int, changes: dict[str, Any] | None = None
) -> Configuration:
    tree, entry = folder.config(number), folder.entries[number]
    if tree["env"].get("file"):
        tree["env"]["file"] = str(folder.path / tree["env"]["file"])
    return Configuration(validate(changed(tree, changes or {})), entry.swept, tuple(entry.seeds))


def extend_budget(folder: Folder, configurations: Sequence[Configuration]) -> None:
    """Stores larger budgets, and reopens the trials that they affect."""
    revised = {}
    for entry, configuration in zip(folder.entries, configurations, strict=True):
        tree, budget = folder.config(entry.number), configuration.config.budget.model_dump()
        for name, new in budget.items():
            old = tree["budget"][name]
            if new != old and f"budget.{name}" in entry.swept:
                raise UserError(f"budget.{name} is what this study sweeps, so it can't be changed.")
            if new is not None and old is not None and new < old:
                raise UserError(
                    f"budget.{name}={new} is less than the study's {old}. A budget can only grow."
                )
        if budget != tree["budget"]:
            revised[entry.number] = tree | {"budget": budget}
    for number, tree in revised.items():
        for trial in folder.entries[number].trials:
            result = folder.result(trial)
            if result["status"] == "finished":
                kept = {
                    name: value for name, value in result.items() if not name.startswith("eval_")
                }
                folder.write_result(trial, kept | {"status": "stopped"})
        folder.write_config(number, tree)
