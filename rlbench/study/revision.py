"""Reopens a stored study, with a few settings changed."""

import math
from collections.abc import Sequence
from typing import Any

from rlbench.config.sweep import Configuration
from rlbench.config.validation import changed, validate
from rlbench.errors import UserError
from rlbench.study.folder import Entry, Folder, Result

_SPENT = {"steps": "steps", "episodes": "episodes", "seconds": "train_seconds"}


def stored_configuration(
    folder: Folder, number: int, changes: dict[str, Any] | None = None
) -> Configuration:
    tree, entry = folder.config(number), folder.entries[number]
    if tree["env"].get("file"):
        tree["env"]["file"] = str(folder.path / tree["env"]["file"])
    return Configuration(validate(changed(tree, changes or {})), entry.swept, tuple(entry.seeds))


def extend_budget(folder: Folder, configurations: Sequence[Configuration]) -> None:
    """Stores larger budgets, and reopens the trials that they let go further."""
    trees, reopened, blocked = {}, [], ""
    for entry, configuration in zip(folder.entries, configurations, strict=True):
        tree = folder.config(entry.number)
        budget = configuration.config.budget.model_dump()
        if budget == tree["budget"]:
            continue
        trees[entry.number] = tree | {"budget": budget}
        results = {trial: folder.result(trial) for trial in entry.trials}
        for name, new in budget.items():
            if new != tree["budget"][name]:
                _check_growth(name, tree["budget"][name], new, entry, list(results.values()))
        for trial, result in results.items():
            spent = [
                n
                for n, column in _SPENT.items()
                if result.get(column, 0) >= (budget[n] or math.inf)
            ]
            if result["status"] == "finished" and spent:
                blocked = f"budget.{spent[0]}={budget[spent[0]]}"
            elif result["status"] != "diverged":
                reopened.append(trial)
    if blocked and not reopened:
        raise UserError(f"{blocked} would still end training. Raise it too, or set it to null.")
    for trial in reopened:
        result = folder.result(trial)
        if result["status"] == "finished":
            kept = {name: value for name, value in result.items() if not name.startswith("eval_")}
            folder.write_result(trial, kept | {"status": "stopped"})
    for number, tree in trees.items():
        folder.write_config(number, tree)


def _check_growth(
    name: str, old: float | None, new: float | None, entry: Entry, results: list[Result]
) -> None:
    if f"budget.{name}" in entry.swept:
        raise UserError(f"budget.{name} is what this study sweeps, so it can't be changed.")
    if old is None:  # a new limit mustn't undo what has been done
        old = max(result.get(_SPENT[name], 0) for result in results) if name in _SPENT else math.inf
    if new is not None and new < old:
        raise UserError(f"budget.{name}={new} would cut this study short. A budget can only grow.")
