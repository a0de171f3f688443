"""Evaluates stored policies again, on episodes that no earlier evaluation has used."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from rlbench.config.origins import Level, Origin
from rlbench.config.overrides import read_changes
from rlbench.config.trees import show
from rlbench.core.random import Purpose
from rlbench.envs.base import facts, forget_tasks, threshold
from rlbench.errors import UserError
from rlbench.store.folder import Folder
from rlbench.store.revision import stored_configuration
from rlbench.store.tables import StoredPolicy
from rlbench.study import effectiveness
from rlbench.trial.evaluation import evaluator_for, score_actions, score_columns, score_policies
from rlbench.trial.policy import Policy, named_by
from rlbench.trial.spec import TrialSpec, specify

_OF_TRAINING = ("eval.every", "eval.unit", "eval.interim_episodes", "eval.keep")
_FINAL_METRICS = ("eval_return", "eval_efficiency")


def reevaluate(folder: Folder, lines: Sequence[str], only: int | None) -> pd.DataFrame:
    forget_tasks()
    given = read_changes(lines, ("eval", "env", "seed"), "eval")
    for key, value in given.items():
        if key in _OF_TRAINING or (key == "eval.metric" and value not in _FINAL_METRICS):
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
    with evaluator_for(spec, most, Purpose.REEVALUATION, repeat=repeat) as evaluator:
        while some := list(itertools.islice(stored, most)):
            policy = Policy(some[0], named_by(spec.config))
            policy.check_fits(spec)
            if "actions" in policy.weights and spec.task.model is not None:
                scores = np.concatenate([score_actions(spec, p.weights["actions"]) for p in some])
            else:
                q = policy.family.q_from([each.weights for each in some], policy.layout)
                scores = score_policies(spec, evaluator, q, [seeds[each.trial] for each in some])
            columns = score_columns(spec.task, scores)
            for i, each in enumerate(some):
                yield each.trial, {name: column[i] for name, column in columns.items()}
