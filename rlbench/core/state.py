"""What a block of trials consists of. Every array's first axis is the trial."""

from typing import NamedTuple

import numpy as np

from rlbench.core.jit import Array, Extent, size

# A trial's clock has four hands. Budgets, schedules, syncs and tests each follow one of them.
STEPS, EPISODES, UPDATES, MILLISECONDS = range(4)
NEVER = 2**62

# How a step ended. From LIFE_LOST on, nothing follows for the learner; from SUCCEEDED on, and
# at TRUNCATED, the environment starts again.
RUNNING, TRUNCATED, LIFE_LOST, SUCCEEDED, FAILED = range(5)

# What a Q-function is asked for: values to act on, in a test or in training, or to learn from.
TESTING, ACTING, ONLINE, TARGET = range(4)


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

TRIAL = record(
    # Settings. None of them fixes a shape, so each may differ within a block.
    gamma="f8",
    rule="i8",
    alpha_schedule=SCHEDULE,
    epsilon_schedule=SCHEDULE,
    correction_schedule=SCHEDULE,
    scheme=REWARD_SCHEME,
    train_every="i8",
    gradient_steps="i8",
    n_step="i8",
    trace="f8",
    priority_exponent="f8",
    huber_delta="f8",  # infinite for the squared loss
    max_gradient_norm="f8",
    adam_epsilon="f8",
    sync_interval="i8",
    sync_unit="u8",
    tau="f8",
    pause_at=("i8", (4,)),
    # State.
    rng="u8",
    clock=("i8", (4,)),
    calm_until=("i8", (3,)),  # no schedule, sync or pause needs a look before these times
    alpha="f8",
    epsilon="f8",
    next_update="i8",
    owed_updates="i8",
    next_sync="i8",
    syncs="i8",
    loss="f8",
    loss_sum="f8",
    loss_count="i8",
    logged="i8",
    running="?",
    learning="?",
    syncing="?",
    diverged="?",
)

LANE = record(
    rng="u8",
    action="u4",
    promised="i8",  # the action that SARSA has bootstrapped from, or -1
    ending="i8",
    age="i8",  # steps in this episode
    reward="f8",
    approach="f8",  # +1 for a step toward the environment's current target, -1 for one away
    shaped="f8",
    score="f8",
    shaped_score="f8",
    active="?",
)
"""One copy of an environment, and its latest step."""

EPISODE = record(
    step="i8", reward="f8", shaped_reward="f8", episode_steps="i8", loss="f4", epsilon="f4"
)

SAMPLE = record(
    action="u4", next_action="u4", reward="f8", discount="f8", weight="f8", error="f8", slot="i8"
)


HOOKS = record(reward="i8", rule="i8")
"""The addresses of a trial's own functions, or 0."""


class Shape(NamedTuple):
    trials: Extent
    lanes: Extent
    features: Extent
    actions: Extent
    heads: Extent


class World(NamedTuple):
    """What an agent and its environments exchange, indexed [trial, lane]."""

    shape: Shape
    lanes: Array
    observations: Array  # those acted on
    next_observations: Array  # where the step led, even if the episode then ended
    first_observations: Array  # the start of the next episode, if this one ended
    values: Array


class Block(NamedTuple):
    trials: Array
    world: World
    log: Array  # finished episodes that Python has yet to collect
    hooks: Array | None = None  # None leaves their calls out of the machine code


class Batch(NamedTuple):
    """Transitions to learn from, indexed [trial, sample]."""

    size: Extent
    samples: Array
    online: Array  # values of the next observations
    target: Array
    targets: Array  # one for each head


def value_type(is_tabular: bool) -> type:
    return np.float64 if is_tabular else np.float32


def new_world(shape: Shape, observation_type: type[np.generic], is_tabular: bool) -> World:
    trials, lanes, features, actions, heads = map(size, shape)
    now, after, first = np.zeros((3, trials, lanes, features), observation_type)
    values: Array = np.zeros((trials, lanes, actions, heads), value_type(is_tabular))
    return World(shape, np.zeros((trials, lanes), LANE), now, after, first, values)


def new_batch(world: World, count: Extent) -> Batch:
    trials, _, actions, heads = world.values.shape
    samples = np.zeros((trials, size(count)), SAMPLE)
    samples["weight"] = 1
    online, target = np.zeros((2, *samples.shape, actions, heads), world.values.dtype)
    return Batch(count, samples, online, target, np.zeros((*samples.shape, heads), online.dtype))


def new_observations(world: World, count: int) -> Array:
    trials, _, features = world.observations.shape
    return np.zeros((trials, count, features), world.observations.dtype)
