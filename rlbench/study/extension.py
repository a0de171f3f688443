"""Gives a study another budget, without ever mixing or losing its results.

The new budget trains in a copy of the study under budgets/. Only when every trial has ended do the
two change places, so the study's own files are always of one budget, and the other stays on disk.
"""

import contextlib
import hashlib
import math
import os
import shutil
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlbench.config.budget import LIMITS, SCHEDULES
from rlbench.config.idle import idle_settings
from rlbench.config.schema import Config, Learner
from rlbench.config.sweep import Configuration
from rlbench.config.validation import changed, flatten, show, updated, validate
from rlbench.errors import UserError, suggest
from rlbench.study import settings
from rlbench.study.folder import BUDGETS, PARTS, Folder, Result, write_text
from rlbench.study.revision import stored_configuration

_SPENT = {"steps": "steps", "episodes": "episodes", "seconds": "train_seconds"}

Budget = dict[str, Any]


def pending(folder: Folder) -> Folder | None:
    """The extension that a plain resume would go on with."""
    file = folder.path / BUDGETS / "pending"
    side = Folder(file.with_name(file.read_text())) if file.exists() else None
    return side if side and side.is_study else None


def set_pending(folder: Folder, side: Folder | None) -> None:
    """An extension that is no longer pending keeps its files, so its budget goes on from them."""
    marker = folder.path / BUDGETS / "pending"
    if side is None:
        marker.unlink(missing_ok=True)
    else:
        write_text(marker, side.path.name, durable=True)


def choose(folder: Folder, changes: Mapping[str, Any]) -> Folder:
    """The folder to train in, for these changes to the budget. It may be the study's own."""
    if not changes:
        return pending(folder) or folder
    present = _budgets(folder)
    budgets = None if "budget" in changes else _new_budgets(folder, changes)
    name = _name(budgets) if budgets else str(changes["budget"])
    if name == _name(present):
        set_pending(folder, None)
        return folder
    side = Folder(folder.path / BUDGETS / Path(name).name)
    if side.is_study:
        return side
    if budgets is None:
        known = [_name(present), *(f.parent.name for f in side.path.parent.glob("*/study.json"))]
        raise UserError(f"budget={name}: this study has no such budget. {suggest(name, known)}")
    source = pending(folder)
    if source is None or _objection(source, budgets):
        source = folder
    if objection := _objection(source, budgets):
        raise UserError(objection)
    _branch(source, side, budgets)
    return side


def adopt(folder: Folder, side: Folder) -> bool:
    """Makes a finished extension the study, unless that would lose a finished trial's result."""
    is_new = side.manifest.get("is_extension", False)
    before, after = (each.results()["status"] == "finished" for each in (folder, side))
    if is_new and (before & ~after).any():
        return False
    # MLflow can't take a point back, so a return to an earlier budget gets runs of its own.
    identity = folder.manifest["id"] if is_new else uuid.uuid4().hex
    side.write_manifest(side.manifest | {"id": identity, "is_extension": False})
    old = Folder(side.path.with_name(_name(_budgets(folder))))
    shutil.rmtree(old.path, ignore_errors=True)
    _link_parts(folder, old, ["inputs"])
    folder.exchange(side, old)
    if is_new:  # the new checkpoints go further, and they may be large
        shutil.rmtree(old.path / "checkpoints" if before.any() else old.path)
    return True


def way_back(folder: Folder, side: Folder) -> str:
    """The settings that bring the present budget back. Where none can, its name does."""
    old, new = _budgets(folder), side.config(0)["budget"]
    every = {f"budget.{name}": value for name, value in old[0].items() if value != new[name]}
    for changes in ({key: value for key, value in every.items() if value}, every):
        with contextlib.suppress(UserError):
            if changes and _new_budgets(folder, changes) == _new_budgets(side, changes) == old:
                return " ".join(f"{key}={show(value)}" for key, value in changes.items())
    return f"budget={_name(old)}"


def schedule_notes(configurations: Sequence[Configuration]) -> list[str]:
    """Where the first configuration's schedules end."""
    config, notes = configurations[0].config, []
    values, idle = dict(flatten(config.model_dump())), list(idle_settings(config))
    for name in SCHEDULES:
        key = f"{name}.duration"
        if key in values and not any(each.covers(key) for each in idle):
            factor = " times algo.alpha" * (name == "algo.alpha_schedule")
            end, time = values[f"{name}.end"], f"{values[key]:,} {values[f'{name}.unit']}"
            notes.append(f"{name} reaches {end:g}{factor} after {time}, and stays there.")
    whose = " In the first configuration:" * (len(configurations) > 1 and bool(notes))
    return [f"The schedules don't stretch with the budget.{whose}", *notes]


def _budgets(folder: Folder) -> list[Budget]:
    return [folder.config(entry.number)["budget"] for entry in folder.entries]


def _name(budgets: list[Budget]) -> str:
    limits = "_".join(f"{budgets[0][name]}_{name}" for name in LIMITS if budgets[0][name])
    return f"{limits}_{hashlib.sha256(repr(budgets).encode()).hexdigest()[:6]}"


def _new_budgets(folder: Folder, changes: Mapping[str, Any]) -> list[Budget]:
    """As in training, a limit replaces a lone one. Of several, those not named stay."""
    for key in changes.keys() & folder.swept_keys:
        raise UserError(f"{key} is what this study sweeps, so it can't be changed.")
    trees = [folder.config(entry.number) for entry in folder.entries]
    learns = ["rule" in tree["algo"] for tree in trees]
    if not any(learns):
        raise UserError(f"{next(iter(changes))} would change nothing: this study has no learner.")
    is_given = any(changes.get(f"budget.{name}") is not None for name in LIMITS)
    budgets = []
    for tree, is_learner in zip(trees, learns, strict=True):
        lone, *others = (f"budget.{name}" for name in LIMITS if tree["budget"][name] is not None)
        replaced = {lone: None} if is_given and not others and lone not in folder.swept_keys else {}
        budget = validate(changed(tree, {**replaced, **changes})).budget
        budgets.append(budget.model_dump() if is_learner else tree["budget"])
    return budgets


def _has_spent(result: Result, budget: Budget) -> list[str]:
    return [n for n, column in _SPENT.items() if result.get(column, 0) >= (budget[n] or math.inf)]


def _objection(folder: Folder, budgets: list[Budget]) -> str:
    """Why these budgets aren't an extension of the folder's, if they aren't."""
    blocked, can_go_on = "", False
    for entry, old, new in zip(folder.entries, _budgets(folder), budgets, strict=True):
        results = [folder.result(trial) for trial in entry.trials] if new != old else []
        for name in (name for name in new if new[name] != old[name] and new[name] is not None):
            least = old[name]
            if least is None:  # a new limit mustn't undo what has been done
                least = max(r.get(_SPENT[name], 0) for r in results) if name in _SPENT else math.inf
            if new[name] < least:
                return f"budget.{name}={new[name]} would cut this study short. It can only grow."
        for result in results:
            if result["status"] == "finished" and (spent := _has_spent(result, new)):
                blocked = f"budget.{spent[0]}={new[spent[0]]}"
            else:
                can_go_on = True
    return "" if can_go_on else f"{blocked} would still end training. Raise it, or set it to null."


def _branch(source: Folder, side: Folder, budgets: list[Budget]) -> None:
    """The manifest goes last, and makes it a study."""
    shutil.rmtree(side.path, ignore_errors=True)
    _link_parts(source, side, [*PARTS, "inputs"])
    side.make_parts()
    goes_on, trees = any((side.path / "checkpoints").iterdir()), []
    for entry, budget in zip(source.entries, budgets, strict=True):
        tree = source.config(entry.number)
        for trial in entry.trials if budget != tree["budget"] else ():
            result = source.result(trial)
            if result["status"] == "finished" and not _has_spent(result, budget):
                kept = {name: result[name] for name in result if name in _SPENT.values()}
                side.write_result(trial, kept | {"status": "stopped"})
        pace = _same_test_pace(stored_configuration(source, entry.number).config) if goes_on else {}
        trees.append(updated(tree, {"budget": budget, **pace}))
    side.write_manifest(side.with_configs(source.manifest | {"is_extension": True}, trees, 0))


def _same_test_pace(config: Config) -> dict[str, Any]:
    """Trials that go on from a checkpoint and those that start again must be tested alike."""
    intervals = settings.test_intervals(config)
    units = [unit for unit in ("steps", "episodes") if getattr(config.budget, unit)]
    if config.eval.every != "auto" or not units or not isinstance(config.algo, Learner):
        return {}
    return {"eval.every": intervals[settings.HANDS[units[0]]], "eval.unit": units[0]}


def _link_parts(source: Folder, target: Folder, names: list[str]) -> None:
    """Files are only ever replaced, never edited, so two folders can share them."""

    def link(file: str, copy: str) -> None:
        try:
            os.link(file, copy)
        except OSError:  # not every file system has links
            shutil.copyfile(file, copy)

    target.path.mkdir(parents=True, exist_ok=True)
    for part in filter(Path.is_dir, (source.path / name for name in names)):
        drafts = shutil.ignore_patterns(".*.part", "*.yaml" if part.name == "configs" else "")
        shutil.copytree(part, target.path / part.name, ignore=drafts, copy_function=link)
