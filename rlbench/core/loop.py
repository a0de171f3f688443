"""The one training loop: act, step, record, build targets, fit."""

from typing import Any, Protocol

import numpy as np

from rlbench.core import hooks
from rlbench.core.jit import Array, Extent, Record, compiled, hybrid, size
from rlbench.core.rules import (
    DOUBLE,
    HOOKED,
    epsilon_greedy,
    is_over,
    is_terminal,
    next_action,
    next_value,
    scheduled,
    shape_reward,
)
from rlbench.core.state import (
    ACTING,
    EPISODES,
    MILLISECONDS,
    ONLINE,
    STEPS,
    TARGET,
    UPDATES,
    Batch,
    Block,
    Shape,
    World,
)


class Environment(Protocol):
    """Steps each active lane, and starts a new episode wherever one ends."""

    def reset(self, world: World) -> None:
        """Seeds each lane from its `rng`, and fills `observations`."""

    def step(self, world: World) -> None:
        """Sets `reward`, `ending`, `age`, `next_observations` and `first_observations`."""

    def lags(self) -> bool:
        """Whether `step` returns at once, and leaves its results to `wait`."""

    def wait(self, world: World) -> None: ...


class QFunction(Protocol):
    """Knows nothing of rewards, discounts or episodes."""

    def values(
        self, shape: Shape, observations: Any, count: Extent, weights: int, out: Array
    ) -> None:
        """Fills `out[trial, :count, action, head]`."""

    def fit(self, block: Block, observations: Any, batch: Batch) -> None:
        """Moves each `learning` trial toward the targets; sets its `loss` and the errors."""

    def sync(self, block: Block) -> None:
        """Moves the target weights of each `syncing` trial toward its online weights."""


class Memory(Protocol):
    """Keeps transitions, and deals them out in batches."""

    @property
    def batch(self) -> Batch: ...

    @property
    def next_observations(self) -> Any: ...

    def add(self, block: Block) -> None: ...

    def draw(self, block: Block) -> None:
        """Fills `batch.samples` and `next_observations` for each `learning` trial."""

    def teach(self, block: Block, q: QFunction) -> None:
        """Calls `fit` with the batch, whose one-step or n-step targets are ready."""


@hybrid
def advance(block: Block, env: Environment, memory: Memory, q: QFunction, iterations: int) -> None:
    """Trains until every trial has paused, or for `iterations` steps of each lane."""
    for _ in range(iterations):
        if not act(block, q):
            break
        env.step(block.world)
        if env.lags():
            update(block, memory, q)
            env.wait(block.world)
        absorb(block, memory, q, not env.lags())


@hybrid
def act(block: Block, q: QFunction) -> bool:
    world = block.world
    q.values(world.shape, world.observations, world.shape.lanes, ACTING, world.values)
    return _choose_actions(block)


@hybrid
def absorb(block: Block, memory: Memory, q: QFunction, update_now: bool) -> None:
    _record_steps(block)
    memory.add(block)
    if update_now:
        update(block, memory, q)
    if _move_on(block):
        q.sync(block)


@hybrid
def update(block: Block, memory: Memory, q: QFunction) -> None:
    shape, batch = block.world.shape, memory.batch
    while _claim_updates(block):
        memory.draw(block)
        if _any_needs_online(block):
            q.values(shape, memory.next_observations, batch.size, ONLINE, batch.online)
        q.values(shape, memory.next_observations, batch.size, TARGET, batch.target)
        _build_targets(block, batch)
        memory.teach(block, q)


@hybrid
def fit(block: Block, q: QFunction, observations: Any, batch: Batch) -> None:
    q.fit(block, observations, batch)
    if _count_updates(block):
        q.sync(block)


@compiled
def resume(block: Block) -> None:
    """Restarts each trial that is short of its `pause_at`."""
    for t in range(size(block.world.shape.trials)):
        _refresh(block, block.trials[t])


@compiled
def _refresh(block: Block, trial: Record) -> None:
    trial.alpha = scheduled(trial.alpha_schedule, trial.clock)
    trial.epsilon = scheduled(trial.epsilon_schedule, trial.clock)
    log_full = trial.logged + size(block.world.shape.lanes) > block.log.shape[1]
    paused = log_full | trial.diverged
    for hand in range(4):
        paused |= trial.clock[hand] >= trial.pause_at[hand]
    trial.running = not paused

    calm, room = trial.calm_until, block.log.shape[1] - size(block.world.shape.lanes) - trial.logged
    for hand in range(3):
        calm[hand] = trial.pause_at[hand]
    calm[EPISODES] = min(calm[EPISODES], trial.clock[EPISODES] + room + 1)
    for unit, time in (
        (np.uint64(trial.alpha_schedule.unit), trial.alpha_schedule.stale_at),
        (np.uint64(trial.epsilon_schedule.unit), trial.epsilon_schedule.stale_at),
        (trial.sync_unit, trial.next_sync),
    ):
        if unit != MILLISECONDS:  # that hand moves only between calls
            calm[unit] = min(calm[unit], time)


@compiled
def _is_calm(trial: Record) -> bool:
    clock, calm = trial.clock, trial.calm_until
    return clock[0] < calm[0] and clock[1] < calm[1] and clock[2] < calm[2] and not trial.diverged


@compiled
def _choose_actions(block: Block) -> bool:
    world, any_running = block.world, False
    for t in range(size(world.shape.trials)):
        trial = block.trials[t]
        any_running |= trial.running
        for e in range(size(world.shape.lanes)):
            lane = world.lanes[t, e]
            lane.active = trial.running
            if not lane.active:
                continue
            if lane.promised >= 0:
                lane.action, lane.promised = lane.promised, -1
            else:
                lane.action = epsilon_greedy(world.shape, world.values[t, e], trial.epsilon, trial)
    return any_running


@compiled
def _record_steps(block: Block) -> None:
    world = block.world
    for t in range(size(world.shape.trials)):
        trial = block.trials[t]
        if not trial.running:
            continue
        for e in range(size(world.shape.lanes)):
            lane = world.lanes[t, e]
            reward = _own_reward(block.hooks, world, t, e)
            lane.shaped = shape_reward(trial.scheme, reward, lane.ending, lane.age, lane.approach)
            lane.score += lane.reward
            lane.shaped_score += lane.shaped
            trial.clock[STEPS] += 1
            if trial.clock[STEPS] >= trial.next_update:
                trial.next_update += trial.train_every
                trial.owed_updates += trial.gradient_steps
            if is_over(lane.ending):
                _log_episode(trial, lane, block.log[t, trial.logged])


@compiled
def _own_reward(own: Array | None, world: World, t: int, e: int) -> float:
    lane = world.lanes[t, e]
    if own is not None:
        if own[t].reward:
            seen, ended = world.observations[t, e], is_terminal(lane.ending)
            after = world.next_observations[t, e]
            return hooks.call(own[t].reward, seen, after, lane.reward, lane.action, ended)
    return lane.reward


@compiled
def _log_episode(trial: Record, lane: Record, row: Record) -> None:
    row.step = trial.clock[STEPS]
    row.reward, row.shaped_reward, row.episode_steps = lane.score, lane.shaped_score, lane.age
    row.loss = trial.loss_sum / trial.loss_count  # NaN before learning starts
    row.epsilon = trial.epsilon
    trial.loss_sum, trial.loss_count = 0.0, 0
    trial.logged += 1
    trial.clock[EPISODES] += 1


@compiled
def _claim_updates(block: Block) -> bool:
    any_learning = False
    for t in range(size(block.world.shape.trials)):
        trial = block.trials[t]
        trial.learning = trial.running and trial.owed_updates > 0
        trial.owed_updates -= trial.learning
        any_learning |= trial.learning
    return any_learning


@compiled
def _any_needs_online(block: Block) -> bool:
    found = False
    for t in range(size(block.world.shape.trials)):
        found |= block.trials[t].rule in (DOUBLE, HOOKED)
    return found


@compiled
def _build_targets(block: Block, batch: Batch) -> None:
    shape = block.world.shape
    for t in range(size(shape.trials)):
        trial = block.trials[t]
        if not trial.learning:
            continue
        rule, epsilon = trial.rule, trial.epsilon
        for i in range(size(batch.size)):
            sample, target = batch.samples[t, i], batch.target[t, i]
            sample.next_action = action = next_action(shape, trial, batch.online[t, i], target)
            reward, discount = sample.reward, sample.discount  # as locals, so that this vectorises
            for head in range(size(shape.heads)):
                future = next_value(shape, rule, epsilon, target, action, head)
                batch.targets[t, i, head] = reward + discount * future
        _own_targets(block.hooks, shape, batch, epsilon, t)


@compiled
def _own_targets(own: Array | None, shape: Shape, batch: Batch, epsilon: float, t: int) -> None:
    if own is not None:
        for i in range(size(batch.size) if own[t].rule else 0):
            sample, online, target = batch.samples[t, i], batch.online[t, i], batch.target[t, i]
            for head in range(size(shape.heads)):
                future = hooks.call(own[t].rule, online, target, epsilon, head, 0)
                batch.targets[t, i, head] = sample.reward + sample.discount * future


@compiled
def _count_updates(block: Block) -> bool:
    any_syncing = False
    for t in range(size(block.world.shape.trials)):
        trial = block.trials[t]
        if trial.learning:
            trial.clock[UPDATES] += 1
            trial.loss_sum += trial.loss
            trial.loss_count += 1
            trial.diverged |= not np.isfinite(trial.loss)
        any_syncing |= _claim_sync(trial, trial.sync_unit == UPDATES)
    return any_syncing


@compiled
def _claim_sync(trial: Record, allowed: bool) -> bool:
    time = trial.clock[trial.sync_unit]
    trial.syncing = allowed and time >= trial.next_sync
    if trial.syncing:
        trial.next_sync = (time // trial.sync_interval + 1) * trial.sync_interval
        trial.syncs += 1
    return trial.syncing


@compiled
def _move_on(block: Block) -> bool:
    """Readies the next step, and says whether any target network is due a sync."""
    any_syncing = False
    for t in range(size(block.world.shape.trials)):
        trial = block.trials[t]
        trial.syncing = False
        if trial.running:
            for e in range(size(block.world.shape.lanes)):
                follow(block.world, t, e)
            if not _is_calm(trial):
                any_syncing |= _claim_sync(trial, True)
                _refresh(block, trial)
    return any_syncing


@compiled
def follow(world: World, t: int, e: int) -> None:
    """Makes the lane's newest observation the one to act on."""
    lane = world.lanes[t, e]
    if is_over(lane.ending):
        lane.age, lane.score, lane.shaped_score, lane.promised = 0, 0.0, 0.0, -1
        copy(world.shape.features, world.first_observations[t, e], world.observations[t, e])
    else:
        copy(world.shape.features, world.next_observations[t, e], world.observations[t, e])


@compiled
def copy(count: Extent, source: Array, destination: Array) -> None:
    for i in range(size(count)):
        destination[i] = source[i]
