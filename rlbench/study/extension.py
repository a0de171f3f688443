"""Gives a study another budget, without ever mixing or losing its results.

The new budget trains in a copy of the study under budgets/. Only when every trial has ended do the
two change places, so the study's own files are always of one budget, and the other stays on disk.
"""

import contextlib
import hashlib
import math
import shutil
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rlbench.algos.base import Learner
from rlbench.config.budget import LIMITS, SCHEDULES
from rlbench.config.idle import idle_settings
from rlbench.config.schema import Config
from rlbench.config.sweep import Configuration
from rlbench.config.trees import flatten, show, updated
from rlbench.config.validation import changed, validate
from rlbench.core.state import UNITS
from rlbench.errors import UserError, suggest
from rlbench.store import budgets as sides
from rlbench.store.folder import Folder
from rlbench.store.manifest import with_configs
from rlbench.store.revision import stored_configuration
from rlbench.trial import settings

_SPENT = {"steps": "steps", "episodes": "episodes", "seconds": "train_seconds"}

Budget = dict[str, Any]


def choose(folder: Folder, changes: Mapping[str, Any]) -> Folder:
    """The folder to train in, for these changes to the budget. It may be the study's own."""
    if not changes:
        return sides.pending(folder) or folder
    present = _budgets(folder)
    budgets = None if "budget" in changes else _new_budgets(folder, changes)
    name = _name(budgets) if budgets else str(changes["budget"])
    if name == _name(present):
        sides.set_pending(folder, None)
        return folder
    side = sides.side(folder, name)
    if side.is_study:
        return side
    if budgets is None:
        known = [_name(present), *sides.names(folder)]
        raise UserError(f"budget={name}: this study has no such budget. {suggest(name, known)}")
    source = sides.pending(folder)
    if source is None or _objection(source, budgets):
        source = folder
    if objection := _objection(source, budgets):
        raise UserError(objection)
    _branch(source, side, budgets, [f"{key}={show(value)}" for key, value in changes.items()])
    return side


def check(folder: Folder, changes: Mapping[str, Any]) -> None:
    """That these changes give a valid budget."""
    if changes and "budget" not in changes:
        _new_budgets(folder, changes)


def adopt(folder: Folder, side: Folder) -> bool:
    """Makes a finished extension the study, unless that would lose a finished trial's result."""
    is_new = side.manifest.get("is_extension", False)
    before, after = (each.results()["status"] == "finished" for each in (folder, side))
    after = after[: len(before)] if is_new else after  # seeds=auto may have added trials
    if is_new and (before & ~after).any():
        return False
    # MLflow can't take a point back, so a return to an earlier budget gets runs of its own.
    identity = folder.manifest["id"] if is_new else uuid.uuid4().hex
    side.write_manifest(side.manifest | {"id": identity, "is_extension": False})
    old = sides.side(folder, _name(_budgets(folder)))
    sides.adopt(folder, side, old)
    if is_new:  # the new checkpoints go further, and they may be large
        shutil.rmtree(old.checkpoints.path if before.any() else old.path)
    return True


def rename(folder: Folder, side: Folder) -> None:
    """A side is named for its configurations' budgets, so its name changes as it grows."""
    named, was_pending = sides.side(folder, _name(_budgets(side))), sides.pending(folder) == side
    if not named.path.exists():
        side.path.rename(named.path)
        if was_pending:
            sides.set_pending(folder, named)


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


def _by_trial(folder: Folder, budgets: list[Budget]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """For the trials whose budget would change: their results, and which limits they are past."""
    differs = np.array([new != old for old, new in zip(_budgets(folder), budgets, strict=True)])
    results = folder.results()[differs[folder.configuration_of]]
    limits = pd.DataFrame(budgets, dtype=float).iloc[results["configuration"]]
    is_finished = results["status"] == "finished"
    spent = {n: is_finished & (results[c] >= limits[n].to_numpy()) for n, c in _SPENT.items()}
    return results, pd.DataFrame(spent)


def _objection(folder: Folder, budgets: list[Budget]) -> str:
    """Why these budgets aren't an extension of the folder's, if they aren't."""
    results, spent = _by_trial(folder, budgets)
    furthest = results.groupby("configuration")[list(_SPENT.values())].max().fillna(0)
    for number, (old, new) in enumerate(zip(_budgets(folder), budgets, strict=True)):
        for name in (name for name in new if new[name] != old[name] and new[name] is not None):
            least = old[name]
            if least is None:  # a new limit mustn't undo what has been done
                least = furthest.at[number, _SPENT[name]] if name in _SPENT else math.inf
            if new[name] < least:
                return f"budget.{name}={new[name]} would cut this study short. It can only grow."
    if not spent.any(axis=1).all():
        return ""
    name, new = str(spent.iloc[-1].idxmax()), budgets[results["configuration"].iat[-1]]
    return f"budget.{name}={new[name]} would still end training. Raise it, or set it to null."


def _branch(source: Folder, side: Folder, budgets: list[Budget], lines: list[str]) -> None:
    """The manifest goes last, and makes it a study."""
    sides.copy(source, side)
    results, spent = _by_trial(source, budgets)
    is_reopened = (results["status"] == "finished") & ~spent.any(axis=1)
    side.blocks.reopen(results["trial"][is_reopened].to_numpy())
    goes_on, trees = bool(side.checkpoints), []
    for number, budget in enumerate(budgets):
        pace = _same_pace(stored_configuration(source, number).config) if goes_on else {}
        trees.append(updated(source.config(number), {"budget": budget, **pace}))
    facts = {"is_extension": True, "extensions": [*source.manifest.get("extensions", ()), lines]}
    side.write_manifest(with_configs(source.manifest | facts, trees))
    side.write_configs()


def _same_pace(config: Config) -> dict[str, Any]:
    """Trials that go on from a checkpoint and those that start again must be evaluated alike."""
    intervals = settings.evaluation_intervals(config)
    units = [unit for unit in ("steps", "episodes") if getattr(config.budget, unit)]
    if config.eval.every != "auto" or not units or not isinstance(config.algo, Learner):
        return {}
    return {"eval.every": intervals[UNITS[units[0]]], "eval.unit": units[0]}
