"""The one training loop: act, step, record, build targets, fit."""

import math
from typing import Any, Protocol

import numpy as np

from rlbench.core import hooks
from rlbench.core.curves import log_episode
from rlbench.core.exploration import action_ahead, choose, note, value_ahead
from rlbench.core.jit import (
    Array,
    Extent,
    Record,
    compiled,
    compiled_if_possible,
    kernel_if_possible,
    size,
)
from rlbench.core.masks import forbid
from rlbench.core.rules import (
    DOUBLE,
    HOOKED,
    SARSA,
    is_over,
    is_terminal,
    scheduled,
    shape_reward,
)
from rlbench.core.state import (
    ACTING,
    MILLISECONDS,
    ONLINE,
    STEPS,
    TARGET,
    UPDATES,
    Batch,
    Block,
    EnvBatch,
    Shape,
    State,
    my_trials,
    our_trials,
)
from rlbench.core.team import anyone, meet, share, share_unless


class Environment(Protocol):
    """Steps each active copy, and starts a new episode wherever one ends."""

    def reset(self, envs: EnvBatch) -> None:
        """Starts each active copy from its `rng`, and fills `observations`."""

    def step(self, envs: EnvBatch) -> None:
        """Sets `reward`, `ending`, `episode_step`, and the next and first observations."""

    def lags(self) -> bool:
        """Whether `step` returns at once, and leaves its results to `wait`."""

    def wait(self, envs: EnvBatch) -> None: ...


class QFunction(Protocol):
    """Knows nothing of rewards, discounts or episodes."""

    def values(self, shape: Shape, observations: Any, count: Extent, role: int, out: Array) -> None:
        """Fills `out[trial, :count, action, head]`."""

    def fit(self, block: Block, observations: Any, batch: Batch) -> None:
        """Moves each `learning` trial toward the targets; sets its `loss` and the errors."""

    def sync(self, block: Block) -> None:
        """Moves the target weights of each `syncing` trial toward its online weights."""

    def state(self) -> State: ...

    def export(self, places: Array) -> dict[str, Array]:
        """A copy of the weights that these trials act on, with an axis for the trial."""


class Memory(Protocol):
    """Keeps transitions, and hands them out in batches."""

    @property
    def batch(self) -> Batch: ...

    @property
    def next_observations(self) -> Any: ...

    def add(self, block: Block) -> None: ...

    def sample(self, block: Block) -> None:
        """Fills `batch.samples` and `next_observations` for each `learning` trial."""

    def update(self, block: Block, q: QFunction) -> None:
        """Calls `fit` with the batch, whose one-step or n-step targets are ready."""

    def state(self) -> State: ...

    def cut_episode(self, block: Block, t: int, e: int) -> None:
        """Keeps multi-step returns from running on into an episode that a restart has begun."""


@kernel_if_possible
def advance(block: Block, env: Environment, memory: Memory, q: QFunction, iterations: int) -> int:
    """Trains until every trial has paused, or for `iterations` steps. Returns how many."""
    for done in range(iterations):
        if not act(block, q):
            return done
        env.step(block.envs)
        if env.lags():
            learn(block, memory, q)
            env.wait(block.envs)
        observe(block, memory, q, not env.lags())
    return iterations


@compiled_if_possible
def act(block: Block, q: QFunction) -> bool:
    envs, shape = block.envs, block.envs.shape
    q.values(shape, envs.observations, shape.copies, ACTING, envs.values)
    forbid(shape.masked, shape, envs.observations, shape.copies, envs.values)
    return _choose_actions(block)


@compiled_if_possible
def observe(block: Block, memory: Memory, q: QFunction, update_now: bool) -> None:
    _record_steps(block)
    memory.add(block)
    if update_now:
        learn(block, memory, q)
    if _move_on(block):
        q.sync(block)


@compiled_if_possible
def learn(block: Block, memory: Memory, q: QFunction) -> None:
    shape, batch, after = block.envs.shape, memory.batch, memory.next_observations
    while _claim_updates(block):
        memory.sample(block)
        if _any_needs_online(block):
            q.values(shape, after, batch.size, ONLINE, batch.next_online_values)
            forbid(shape.masked, shape, after, batch.size, batch.next_online_values)
        q.values(shape, after, batch.size, TARGET, batch.next_values)
        forbid(shape.masked, shape, after, batch.size, batch.next_values)
        _build_targets(block, batch)
        memory.update(block, q)


@compiled_if_possible
def fit(block: Block, q: QFunction, observations: Any, batch: Batch) -> None:
    q.fit(block, observations, batch)
    if _count_updates(block):
        q.sync(block)


@compiled
def refresh(trial: Record) -> None:
    """Moves the schedules on, and pauses a trial that has reached its `pause_at`."""
    trial.alpha = scheduled(trial.alpha_schedule, trial.counters)
    trial.epsilon = scheduled(trial.epsilon_schedule, trial.counters)
    trial.running = not (trial.diverged or has_reached(trial.counters, trial.pause_at))
    for counter in range(3):
        trial.next_event[counter] = trial.pause_at[counter]
    for unit, time in (
        (np.uint64(trial.alpha_schedule.unit), trial.alpha_schedule.stale_at),
        (np.uint64(trial.epsilon_schedule.unit), trial.epsilon_schedule.stale_at),
        (trial.sync_unit, trial.next_sync),
    ):
        if unit != MILLISECONDS:  # that counter moves only between calls
            trial.next_event[unit] = min(trial.next_event[unit], time)


@compiled
def has_reached(counters: Array, marks: Array) -> bool:
    reached = False
    for unit in range(4):
        reached |= counters[unit] >= marks[unit]
    return reached


@compiled
def _has_an_event(trial: Record) -> bool:
    now, event = trial.counters, trial.next_event
    return (now[0] >= event[0]) | (now[1] >= event[1]) | (now[2] >= event[2]) | trial.diverged


@compiled
def _choose_actions(block: Block) -> bool:
    envs, any_running = block.envs, False
    for t in my_trials(envs.shape):
        trial = block.trials[t]
        any_running |= trial.running
        for e in range(size(envs.shape.copies)):
            timestep = envs.timesteps[t, e]
            timestep.active = trial.running
            if not timestep.active:
                continue
            seen = envs.observations[t, e]
            if timestep.promised >= 0:
                timestep.action, timestep.promised = timestep.promised, -1
            else:
                timestep.action = choose(
                    block.explorer, envs.shape, envs.values[t, e], trial, t, seen
                )
            note(block.explorer, t, seen, timestep.action)
    return anyone(envs.shape.team, any_running)


@compiled
def _record_steps(block: Block) -> None:
    envs = block.envs
    for t in my_trials(envs.shape):
        trial = block.trials[t]
        if not trial.running:
            continue
        for e in range(size(envs.shape.copies)):
            timestep = envs.timesteps[t, e]
            reward = _hooked_reward(block.hooks, envs, t, e)
            timestep.shaped = shape_reward(
                trial.scheme, reward, timestep.ending, timestep.episode_step, timestep.approach
            )
            timestep.score += timestep.reward
            timestep.shaped_score += timestep.shaped
            trial.counters[STEPS] += 1
            if trial.counters[STEPS] >= trial.next_update:
                trial.next_update += trial.train_every
                trial.owed_updates += trial.gradient_steps
            if is_over(timestep.ending):
                log_episode(block.episodes, trial, timestep)


@compiled
def _hooked_reward(own: Array | None, envs: EnvBatch, t: int, e: int) -> float:
    timestep = envs.timesteps[t, e]
    if own is not None:
        if own[t].reward:
            seen, ended = envs.observations[t, e], is_terminal(timestep.ending)
            after = envs.next_observations[t, e]
            return hooks.call_reward(own[t], seen, after, timestep.reward, timestep.action, ended)
    return timestep.reward


@compiled
def _claim_updates(block: Block) -> bool:
    any_learning = False
    for t in my_trials(block.envs.shape):
        trial = block.trials[t]
        trial.learning = trial.running and trial.owed_updates > 0
        trial.owed_updates -= trial.learning
        any_learning |= trial.learning
    return anyone(block.envs.shape.team, any_learning)


@compiled
def _any_needs_online(block: Block) -> bool:
    found = False
    for t in my_trials(block.envs.shape):
        found |= block.trials[t].rule in (DOUBLE, HOOKED)
    return anyone(block.envs.shape.team, found)


@compiled
def _build_targets(block: Block, batch: Batch) -> None:
    shape = block.envs.shape
    for t in our_trials(shape):
        trial = block.trials[t]
        if not trial.learning:
            continue
        rule, epsilon, after = trial.rule, trial.epsilon, block.envs.next_observations[t, 0]
        for i in share_unless(rule == SARSA, shape.team, size(batch.size)):  # it draws actions
            sample, target = batch.samples[t, i], batch.next_values[t, i]
            sample.next_action = action = action_ahead(
                block.explorer, shape, trial, batch.next_online_values[t, i], target, t, after
            )
            reward, discount = sample.reward, sample.discount  # as locals, so that this vectorises
            for head in range(size(shape.heads)):
                future = value_ahead(
                    block.explorer, shape, trial, rule, epsilon, target, action, head
                )
                batch.td_targets[t, i, head] = reward + discount * future
        _hooked_targets(block.hooks, shape, batch, epsilon, t)
    meet(shape.team)


@compiled
def _hooked_targets(own: Array | None, shape: Shape, batch: Batch, epsilon: float, t: int) -> None:
    if own is not None:
        for i in share(shape.team, size(batch.size) if own[t].rule else 0):
            sample, online, target = (
                batch.samples[t, i],
                batch.next_online_values[t, i],
                batch.next_values[t, i],
            )
            for head in range(size(shape.heads)):
                future = hooks.call_rule(own[t], online, target, epsilon, head, 0)
                batch.td_targets[t, i, head] = sample.reward + sample.discount * future


@compiled
def _count_updates(block: Block) -> bool:
    any_syncing = False
    for t in my_trials(block.envs.shape):
        trial = block.trials[t]
        if trial.learning:
            trial.counters[UPDATES] += 1
            trial.loss_sum += trial.loss
            trial.loss_count += 1
            if not math.isfinite(trial.loss):
                trial.diverged = True
        any_syncing |= _claim_sync(trial, trial.sync_unit == UPDATES)
    return anyone(block.envs.shape.team, any_syncing)


@compiled
def _claim_sync(trial: Record, allowed: bool) -> bool:
    time = trial.counters[trial.sync_unit]
    trial.syncing = allowed and time >= trial.next_sync
    if trial.syncing:
        trial.next_sync = (time // trial.sync_interval + 1) * trial.sync_interval
        trial.syncs += 1
    return trial.syncing


@compiled
def _move_on(block: Block) -> bool:
    """Readies the next step, and says whether any target network is due a sync."""
    any_syncing = False
    for t in my_trials(block.envs.shape):
        trial = block.trials[t]
        trial.syncing = False
        if trial.running:
            for e in range(size(block.envs.shape.copies)):
                follow(block.envs, t, e)
            if _has_an_event(trial):
                any_syncing |= _claim_sync(trial, True)
                refresh(trial)
    return anyone(block.envs.shape.team, any_syncing)


@compiled
def follow(envs: EnvBatch, t: int, e: int) -> None:
    """Makes the copy's newest observation the one to act on."""
    timestep = envs.timesteps[t, e]
    if is_over(timestep.ending):
        timestep.episode_step, timestep.score, timestep.shaped_score, timestep.promised = (
            0,
            0.0,
            0.0,
            -1,
        )
        copy(envs.shape.features, envs.first_observations[t, e], envs.observations[t, e])
    else:
        copy(envs.shape.features, envs.next_observations[t, e], envs.observations[t, e])


@compiled
def copy(count: Extent, source: Array, destination: Array) -> None:
    for i in range(size(count)):
        destination[i] = source[i]
