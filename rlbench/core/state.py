"""What a block of trials consists of. An array's first axis is the trial."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rlbench.core.jit import Array, Bulky, Extent, Scratch, compiled_with_caller, size
from rlbench.core.team import Team, leads, meet

# A trial has a counter for each unit. Budgets, schedules, syncs and evaluations each follow one.
STEPS, EPISODES, UPDATES, MILLISECONDS = range(4)
UNITS = {"steps": STEPS, "episodes": EPISODES, "updates": UPDATES, "seconds": MILLISECONDS}
NEVER = 2**62

# How a step ended. From LIFE_LOST on, nothing follows for the learner; from SUCCEEDED on, and
# at TRUNCATED, the environment starts again.
RUNNING, TRUNCATED, LIFE_LOST, SUCCEEDED, FAILED = range(5)

# The role of the values that a Q-function is asked for: to act on, or to learn from.
EVALUATING, ACTING, ONLINE, TARGET = range(4)

# A trial's phase. VALIDATING is an evaluation during training, and SCORING one after it.
NEW, TRAINING, VALIDATING, TRAINED, SCORING = range(5)


def record(**fields: object) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


SCHEDULE = record(
    start="f8", end="f8", rate="f8", value="f8", stale_at="i8", unit="u4", exponential="?"
)

REWARD_SCHEME = record(
    step="f8",
    approach="f8",
    failure="f8",  # NaN keeps the environment's own
    bonus="f8",
    bonus_step="i8",
    scale="f8",
    clip="f8",
    by_time="?",
    changes_nothing="?",
)

POINT = record(
    trial="i8",
    episode="i8",
    step="i8",
    count="i8",
    reward="f8",
    shaped_reward="f8",
    episode_steps="f8",
    loss="f4",
    epsilon="f4",
)
"""A point of a curve: the means of the `count` episodes that end at this episode and step."""

BIN = record(
    episode="i8",
    step="i8",
    count="i8",
    losses="i8",
    reward="f8",
    shaped_reward="f8",
    episode_steps="f8",
    loss="f8",
    epsilon="f8",
)
"""The sums for a point that is still gaining episodes."""

SEEDER = record(pool=("u4", (4,)), factor="u4", drawn="u4")

_SETTINGS = {  # none of them fixes a shape, so each may differ within a block
    "number": "i8",
    "seed": "i8",
    "gamma": "f8",
    "rule": "i8",
    "alpha_schedule": SCHEDULE,
    "epsilon_schedule": SCHEDULE,
    "correction_schedule": SCHEDULE,
    "scheme": REWARD_SCHEME,
    "train_every": "i8",
    "gradient_steps": "i8",
    "n_step": "i8",
    "trace": "f8",
    "priority_exponent": "f8",
    "huber_delta": "f8",  # infinite for the squared loss
    "max_gradient_norm": "f8",
    "optimiser": "i8",
    "momentum": "f8",
    "adam_epsilon": "f8",
    "sync_interval": "i8",
    "sync_unit": "u8",
    "tau": "f8",
    "limits": ("i8", (4,)),
    "evaluation_intervals": ("i8", (4,)),
    "stop_at_return": "f8",  # NaN for none
    "whole_episodes": "i8",  # later ones are merged into bins
    "keeps_best": "?",
}
_LASTING = {
    "rng": "u8",
    "counters": ("i8", (4,)),
    "next_update": "i8",
    "owed_updates": "i8",
    "next_sync": "i8",
    "syncs": "i8",
    "loss_sum": "f8",
    "loss_count": "i8",
    "diverged": "?",
    "seconds": "f8",
    "bin": BIN,
    "evaluations": "i8",
    "evaluated_at": ("i8", (4,)),
    "latest_return": "f8",
    "best_return": "f8",
    "best_step": "i8",
}
_PASSING = {
    "phase": "i8",
    "pause_at": ("i8", (4,)),
    "next_event": ("i8", (3,)),  # no schedule, sync or pause needs a look before these counts
    "alpha": "f8",
    "epsilon": "f8",
    "loss": "f8",
    "work": "i8",  # iterations that Python has yet to turn into seconds
    "seeder": SEEDER,
    "running": "?",
    "learning": "?",
    "syncing": "?",
    "is_at_best": "?",  # Python has yet to copy these weights
}
TRIAL = record(**_SETTINGS, **_LASTING, **_PASSING)
SAVED_FIELDS = list(_LASTING)
"""What a checkpoint holds of a trial's record. The rest follows from these and the config."""

TIMESTEP = record(
    rng="u8",
    action="u4",
    promised="i8",  # the action that SARSA has bootstrapped from, or -1
    ending="i8",
    episode_step="i8",
    reward="f8",
    approach="f8",  # +1 for a step toward the environment's current target, -1 for one away
    shaped="f8",
    score="f8",
    shaped_score="f8",
    active="?",
)
"""The latest step of one copy of an environment, and that copy's random stream."""

SAMPLE = record(
    action="u4",
    next_action="u4",
    reward="f8",
    discount="f8",
    weight="f8",
    error="f8",
    slot="i8",
    priority="f8",
)

HOOKS = record(reward="i8", rule="i8", dynamics="i8", failed="?")
"""The addresses of a trial's own functions, or 0. A GPU can say only that one has `failed`."""


class Shape(NamedTuple):
    trials: Extent  # that take each step together
    copies: Extent  # of the environment, for each trial
    features: Extent
    actions: Extent
    heads: Extent  # values for each action, whose sum is its worth
    team: Team | None = None
    first: int = 0  # of the trials whose turn it is
    masked: bool | None = None  # if so, the features end with one for each action: 0 forbids it


class EnvBatch(NamedTuple):
    """What an agent and its environments exchange, indexed [trial, copy]."""

    shape: Shape
    timesteps: Array
    observations: Array  # those acted on
    next_observations: Array  # where the step led, even if the episode then ended
    first_observations: Array  # the start of the next episode, if this one ended
    values: Array


class Log(NamedTuple):
    """Points of any of a block's trials, which Python has yet to collect."""

    points: Bulky[Scratch[Array]]
    used: Scratch[Array]  # one number

    @classmethod
    def of(cls, capacity: int) -> "Log":
        return cls(np.zeros(capacity, POINT), np.zeros(1, np.int64))


class Block(NamedTuple):
    trials: Array
    envs: EnvBatch
    episodes: Log
    hooks: Array | None = None  # None leaves their calls out of the machine code
    explorer: Any = None  # see exploration.py


class Batch(NamedTuple):
    """Transitions to learn from, indexed [trial, sample]."""

    size: Extent
    samples: Array
    next_online_values: Array
    next_values: Array  # the target network's
    td_targets: Array  # one for each head


class InUse(NamedTuple):
    """An array of which only these ranges of the second axis are worth saving."""

    array: Any
    spans: Sequence[tuple[int, int]]


State = dict[str, Any]
"""Writable views of all that training changes in a part: arrays, tensors or `InUse`."""


@compiled_with_caller
def my_trials(shape: Shape) -> range:
    """Those whose turn it is, for a phase that one thread does. A team leaves it to its leader."""
    return range(shape.first, shape.first + (size(shape.trials) if leads(shape.team) else 0))


@compiled_with_caller
def our_trials(shape: Shape) -> range:
    """The same, for a phase that a team shares. The team meets here, and must at its end."""
    meet(shape.team)
    return range(shape.first, shape.first + size(shape.trials))


@compiled_with_caller
def turn_to(envs: EnvBatch, first: int) -> EnvBatch:
    old = envs.shape
    return EnvBatch(
        Shape(
            old.trials,
            old.copies,
            old.features,
            old.actions,
            old.heads,
            old.team,
            first,
            old.masked,
        ),
        envs.timesteps,
        envs.observations,
        envs.next_observations,
        envs.first_observations,
        envs.values,
    )


def value_type(is_tabular: bool) -> type:
    return np.float64 if is_tabular else np.float32


def new_env_batch(
    shape: Shape, trials: int, observation_type: type[np.generic], is_tabular: bool
) -> EnvBatch:
    copies, features, actions, heads = map(size, shape[1:5])
    now, after, first = np.zeros((3, trials, copies, features), observation_type)
    values: Array = np.zeros((trials, copies, actions, heads), value_type(is_tabular))
    timesteps = np.zeros((trials, copies), TIMESTEP)
    timesteps["promised"] = -1
    return EnvBatch(shape, timesteps, now, after, first, values)


def new_batch(envs: EnvBatch, count: Extent) -> Batch:
    trials, _, actions, heads = envs.values.shape
    samples = np.zeros((trials, size(count)), SAMPLE)
    samples["weight"] = 1
    online, target = np.zeros((2, *samples.shape, actions, heads), envs.values.dtype)
    return Batch(count, samples, online, target, np.zeros((*samples.shape, heads), online.dtype))


def new_observations(envs: EnvBatch, count: int) -> Array:
    trials, _, features = envs.observations.shape
    return np.zeros((trials, count, features), envs.observations.dtype)
