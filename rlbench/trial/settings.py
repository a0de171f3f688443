"""From a config to the record of settings that the compiled loop reads."""

import functools
import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from rlbench.algos.base import Learner
from rlbench.config import schema
from rlbench.config.schema import Config
from rlbench.core.jit import Array
from rlbench.core.state import EPISODES, MILLISECONDS, NEVER, REWARD_SCHEME, STEPS, TRIAL, UNITS
from rlbench.trial.spec import Trial, TrialSpec, by_spec, numbers_of

AUTO_EVALUATIONS = 20


@functools.lru_cache(64)
def reward_scheme(reward: schema.Reward) -> tuple[Any, ...]:
    extras = reward.step, reward.approach, reward.by_time, reward.bonus, reward.clip
    fields = reward.model_dump() | {
        "failure": np.nan if reward.failure is None else reward.failure,
        "clip": reward.clip or np.inf,
        "changes_nothing": reward.scale == 1 and reward.failure is None and not any(extras),
    }
    return tuple(fields[name] for name in REWARD_SCHEME.names or ())


def trial_records(trials: Sequence[Trial]) -> Array:
    runs = list(by_spec(trials))
    each = [_fields(spec) for spec, _ in runs]
    distinct = np.zeros(len(runs), TRIAL)
    for name in each[0]:
        distinct[name] = [fields[name] for fields in each]
    records = np.repeat(distinct, [len(run) for _, run in runs])
    records["number"], records["seed"] = numbers_of(trials), [trial.seed for trial in trials]
    return records


def _fields(spec: TrialSpec) -> dict[str, Any]:
    config, goal = spec.config, spec.config.budget.stop_at_return
    return cast(Learner, config.algo).record_fields(spec) | {
        "scheme": reward_scheme(config.reward),
        "limits": limits(config.budget),
        "evaluation_intervals": evaluation_intervals(config),
        "stop_at_return": np.nan if goal is None else goal,
        "whole_episodes": config.curves.whole_episodes,
        "keeps_best": config.eval.keep == "best",
    }


def limits(budget: schema.Budget) -> list[int]:
    """The count of each unit that ends training."""
    counts = [NEVER] * 4
    counts[STEPS], counts[EPISODES] = budget.steps or NEVER, budget.episodes or NEVER
    counts[MILLISECONDS] = math.ceil(1000 * budget.seconds) if budget.seconds else NEVER
    return counts


def evaluation_intervals(config: Config) -> list[int]:
    """An evaluation is due when any counter has moved this far since the last one."""
    every, counts = config.eval.every, [NEVER] * 4
    if every == "auto":
        return [
            NEVER if limit == NEVER else -(-limit // AUTO_EVALUATIONS)
            for limit in limits(config.budget)
        ]
    if every is not None:
        counts[UNITS[config.eval.unit]] = every
    return counts
