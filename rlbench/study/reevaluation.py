"""Evaluates stored policies again, on episodes that no earlier evaluation has used."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rlbench.config.origins import Level, Origin
from rlbench.config.overrides import read_sweep
from rlbench.config.trees import as_cell, show
from rlbench.core.jit import Array
from rlbench.core.random import Purpose
from rlbench.envs.base import facts, forget_tasks, threshold
from rlbench.envs.generators import Redo
from rlbench.errors import UserError
from rlbench.store.folder import Folder
from rlbench.store.revision import stored_configuration
from rlbench.store.tables import StoredPolicy
from rlbench.study import effectiveness
from rlbench.trial import own_code
from rlbench.trial.evaluation import evaluator_for, score_actions, score_columns, score_policies
from rlbench.trial.policy import Policy, named_by
from rlbench.trial.spec import TrialSpec, specify

_OF_TRAINING = ("eval.every", "eval.unit", "eval.interim_episodes", "eval.keep")
_METRICS_OF_TRAINING = ("interim_return", "train_return")


def read(lines: Sequence[str]) -> tuple[list[dict[str, Any]], list[str]]:
    return read_sweep(lines, ("eval", "env", "seed"), "eval", ("env", "eval.epsilon"))


def reevaluate(folder: Folder, lines: Sequence[str], only: int | None) -> pd.DataFrame:
    """A swept key gets a column. If the study swept it too, that column becomes `trained KEY`."""
    forget_tasks()
    own_code.forget()
    combinations, swept = read(lines)
    tables = []
    for given in {repr(each): each for each in combinations}.values():
        try:
            table = _reevaluate(folder, given, only)
        except Redo:
            table = _reevaluate(folder, given, only)
        trained = {key: f"trained {key}" for key in swept if key in table}
        tables.append(table.rename(columns=trained).assign(**{k: as_cell(given[k]) for k in swept}))
    return pd.concat(tables, ignore_index=True)


def _reevaluate(folder: Folder, given: dict[str, Any], only: int | None) -> pd.DataFrame:
    for key, value in given.items():
        if key in _OF_TRAINING or (key == "eval.metric" and value in _METRICS_OF_TRAINING):
            raise UserError(f"{key}={show(value)} is about training, which `eval` doesn't repeat.")
    changes = {"device": "cpu", "backend": "auto"} | given
    entries = folder.entries if only is None else [folder.entry_of(only)]
    origins = dict.fromkeys(given, Origin(Level.COMMAND))
    stored_ones = (stored_configuration(folder, entry.number, changes) for entry in entries)
    configurations = [replace(each, origins=origins) for each in stored_ones]
    specs = [specify(each.config) for each in configurations]
    effectiveness.check(configurations, specs)
    results = folder.results(None if only is None else np.array([only]))
    kept = ["trial", "configuration", "seed", *folder.swept_keys, "status", "steps", "worst_return"]
    rows = {row["trial"]: row for row in results.filter(kept).to_dict("records")}
    for entry, spec in zip(entries, specs, strict=True):
        trials = entry.trials if only is None else np.array([only])
        seeds = {trial: rows[trial]["seed"] for trial in trials.tolist()}
        for trial in seeds:
            rows[trial] |= entry.marks | facts(spec.task)
        repeat = spec.config.seed if "seed" in changes else 0
        for trial, score in _scores(spec, folder.stored.policies(trials), seeds, repeat):
            rows[trial] |= score | {"threshold": threshold(spec.config, spec.task)}
    if not any("eval_return" in row for row in rows.values()):
        raise UserError(f"{folder.path} holds no such policy yet. Finish it with `rlbench resume`.")
    return pd.DataFrame(rows.values())


def _scores(
    spec: TrialSpec, stored: Iterator[StoredPolicy], seeds: Mapping[int, int], repeat: int
) -> Iterator[tuple[int, dict[str, float]]]:
    most = min(len(seeds), spec.most_in_turns)
    while some := list(itertools.islice(stored, most)):
        with evaluator_for(spec, len(some), Purpose.REEVALUATION, repeat=repeat) as evaluator:
            policy = Policy(some[0], named_by(spec.config))
            policy.check_fits(spec)
            if "actions" in policy.weights and spec.exact_model is not None:
                planned = (_planned(Policy(each), spec.task.masks) for each in some)
                scores = np.concatenate([score_actions(spec, actions) for actions in planned])
            else:
                q = policy.q_for([each.weights for each in some], spec)
                scores = score_policies(spec, evaluator, q, [seeds[each.trial] for each in some])
            columns = score_columns(spec, scores)
            for i, each in enumerate(some):
                yield each.trial, {name: column[i] for name, column in columns.items()}


def _planned(policy: Policy, masks: Array | None) -> Array:
    """A mask that the planner didn't have may forbid its actions. The next best stand in."""
    values, actions = policy.tabulate()
    if masks is None:
        return actions
    is_allowed = masks[np.arange(len(masks)), actions]
    return np.where(
        is_allowed, actions, np.where(masks, values.clip(-1e300), -np.inf).argmax(axis=1)
    )
