"""Experience replay. `ReplayIndex` works with slot numbers; a store keeps one frame in each slot.

Each copy of the environment has its own ring of slots. A transition's next observation is the
following slot, and a stack of frames is the preceding ones, so no frame is kept twice. A truncated
episode's last observation takes a slot that holds no transition.
"""

import functools
import itertools
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

import numpy as np

from rlbench.core import sum_tree
from rlbench.core.jit import (
    Array,
    Extent,
    Foreign,
    Record,
    compiled,
    compiled_if_possible,
    part,
    size,
)
from rlbench.core.loop import QFunction, fit
from rlbench.core.random import below, uniform
from rlbench.core.rules import is_terminal, scheduled
from rlbench.core.state import (
    RUNNING,
    TRUNCATED,
    Batch,
    Block,
    EnvBatch,
    InUse,
    Shape,
    State,
    my_trials,
    record,
)

SAMPLINGS = ("uniform", "prioritised", "consecutive")
UNIFORM, PRIORITISED, CONSECUTIVE = range(len(SAMPLINGS))

_TRIALS_WORTH_A_THREAD = 160

SLOT = record(reward="f4", action="i4", history="i2", ending="i1", filled="?")
"""`history` counts the earlier frames of the same episode that belong in the slot's stack."""
RING = record(head="i8", used="i8")


def ring_length(capacity: int, copies: int, stack: int) -> int:
    return -(-capacity // copies) + stack + 1


@part
class ReplayIndex(NamedTuple):
    slots: Array  # [trial, copy * ring length + position]
    rings: Array  # [trial, copy]
    priorities: Array  # a sum tree for each trial, whose unused node 0 is the highest so far
    writes: Array  # [trial, copy, 2]: where the observation and the next one go
    reads: Array  # [trial, sample, stack]
    next_reads: Array
    stamps: Array  # [trial, slot]: for what is worked out from a slot; 0 once it is overwritten
    length: int
    stack: Extent
    sampling: int

    @classmethod
    def of(
        cls, envs: EnvBatch, capacity: int, batch: int, stack: Extent, sampling: int
    ) -> "ReplayIndex":
        trials, copies = envs.timesteps.shape
        length = ring_length(capacity, copies, size(stack))
        priorities = sum_tree.new_trees(trials, copies * length if sampling == PRIORITISED else 1)
        priorities[:, 0] = 1
        reads, next_reads = np.zeros((2, trials, batch, size(stack)), np.int64)
        return cls(
            np.zeros((trials, copies * length), SLOT),
            np.zeros((trials, copies), RING),
            priorities,
            np.zeros((trials, copies, 2), np.int64),
            reads,
            next_reads,
            np.zeros((trials, copies * length), np.uint32),
            length,
            stack,
            sampling,
        )

    @compiled
    def slot_at(self, e: int, position: int) -> int:
        """`position` may be up to one turn before or after the ring."""
        if position >= self.length:
            position -= self.length
        elif position < 0:
            position += self.length
        return e * self.length + position

    @compiled
    def mark(self, t: int, slot: int, filled: bool) -> None:
        self.slots[t, slot].filled = filled
        if self.sampling == PRIORITISED:
            sum_tree.set_weight(self.priorities[t], slot, self.priorities[t, 0] * filled)

    @compiled
    def note(self, block: Block) -> None:
        """Files each copy's latest transition."""
        shape, stack = block.envs.shape, size(self.stack)
        for t in my_trials(shape):
            for e in range(size(shape.copies)):
                timestep, ring = block.envs.timesteps[t, e], self.rings[t, e]
                if not timestep.active:
                    self.writes[t, e, 0] = self.writes[t, e, 1] = -1
                    continue
                here = self.slot_at(e, ring.head)
                after = self.slot_at(e, ring.head + 1)
                self.writes[t, e, 0], self.writes[t, e, 1] = here, after
                self.stamps[t, here] = self.stamps[t, after] = 0
                slot = self.slots[t, here]
                slot.action, slot.reward, slot.ending = (
                    timestep.action,
                    timestep.shaped,
                    timestep.ending,
                )
                slot.history = min(timestep.episode_step - 1, stack - 1)
                self.slots[t, after].history = min(timestep.episode_step, stack - 1)
                self.mark(t, here, True)
                for ahead in range(1, stack + 1):  # the oldest transitions have lost a frame
                    self.mark(t, self.slot_at(e, ring.head + ahead), False)
                ring.used = max(ring.used, ring.head + 1)
                ring.head = self.slot_at(0, ring.head + (2 if timestep.ending == TRUNCATED else 1))

    @compiled
    def choose(self, block: Block, batch: Batch, first: int, stop: int) -> None:
        """For a range of trials, picks samples and says which slots to read for them."""
        shape, count = block.envs.shape, size(batch.size)
        for t in range(first, stop):
            trial, samples = block.trials[t], batch.samples[t]
            if not trial.learning:
                continue
            e = position = 0
            for i in range(count):
                if self.sampling == PRIORITISED:
                    slot = sum_tree.find(self.priorities[t], (i + uniform(trial)) / count)
                    e, position = divmod(slot, self.length)
                elif self.sampling == CONSECUTIVE and i > 0:
                    position = self.following(t, e, position)
                else:
                    e, position = self.any_filled(trial, t, shape.copies)
                last = self.sum_rewards(trial, t, e, position, samples[i])
                self.list_frames(t, e, position, self.reads[t, i])
                self.list_frames(t, e, last, self.next_reads[t, i])
            if self.sampling == PRIORITISED:
                _correct_bias(trial, self.priorities[t], samples)

    @compiled
    def any_filled(self, trial: Record, t: int, copies: Extent) -> tuple[int, int]:
        while True:
            e = below(trial, size(copies)) if size(copies) > 1 else 0
            position = below(trial, self.rings[t, e].used)
            if self.slots[t, e * self.length + position].filled:
                return e, position

    @compiled
    def following(self, t: int, e: int, position: int) -> int:
        while True:
            position = (position + 1) % self.rings[t, e].used
            if self.slots[t, e * self.length + position].filled:
                return position

    @compiled
    def sum_rewards(self, trial: Record, t: int, e: int, position: int, sample: Record) -> int:
        """Follows up to n steps, within one episode. Returns the position to bootstrap from."""
        sample.slot = e * self.length + position
        slot = self.slots[t, sample.slot]
        sample.action = slot.action
        reward, discount = np.float64(slot.reward), trial.gamma
        position = self.slot_at(0, position + 1)
        for _ in range(1, trial.n_step):
            after = self.slots[t, e * self.length + position]
            if slot.ending != RUNNING or not after.filled:
                break
            slot = after
            reward += discount * slot.reward
            discount *= trial.gamma
            position = self.slot_at(0, position + 1)
        sample.reward = reward
        sample.discount = 0.0 if is_terminal(slot.ending) else discount
        return position

    @compiled
    def list_frames(self, t: int, e: int, position: int, out: Array) -> None:
        """Oldest first. An episode's first frame stands in for those before it."""
        slot, stack = e * self.length + position, size(self.stack)
        out[stack - 1] = slot
        for back in range(1, stack):
            reach = min(back, self.slots[t, slot].history)
            out[stack - 1 - back] = self.slot_at(e, position - reach)

    @compiled
    def reprioritise(self, block: Block, batch: Batch) -> None:
        """Proportional priorities (Schaul et al., 2016)."""
        if self.sampling != PRIORITISED:
            return
        for t in my_trials(block.envs.shape):
            trial, tree = block.trials[t], self.priorities[t]
            if trial.learning and not trial.diverged:
                for i in range(size(batch.size)):
                    sample = batch.samples[t, i]
                    priority = (abs(sample.error) + 1e-6) ** trial.priority_exponent
                    tree[0] = max(tree[0], priority)
                    sum_tree.set_weight(tree, sample.slot, priority)


@compiled
def _correct_bias(trial: Record, tree: Array, samples: Array) -> None:
    """Importance weights, scaled so that the batch's largest is 1."""
    correction = scheduled(trial.correction_schedule, trial.counters)
    least = np.inf
    for i in range(len(samples)):
        least = min(least, sum_tree.weight_of(tree, samples[i].slot))
    for i in range(len(samples)):
        samples[i].weight = (least / sum_tree.weight_of(tree, samples[i].slot)) ** correction


class Store(Protocol):
    @property
    def frames(self) -> Any:
        """Indexed [trial, slot, frame]."""

    def write(self, envs: EnvBatch, slots: Array) -> None:
        """Keeps the newest frame of each copy's two observations; slot -1 means neither."""

    def read(self, shape: Shape, slots: Array, out: Any) -> None: ...


@part
class HostStore(NamedTuple):
    frames: Array  # [trial, slot, frame]
    stack: Extent

    @compiled
    def write(self, envs: EnvBatch, slots: Array) -> None:
        width = self.frames.shape[2]
        newest = (size(self.stack) - 1) * width
        for t in my_trials(envs.shape):
            for e in range(size(envs.shape.copies)):
                if slots[t, e, 0] >= 0:
                    _move(envs.observations[t, e], newest, self.frames[t, slots[t, e, 0]], 0, width)
                    after = self.frames[t, slots[t, e, 1]]
                    _move(envs.next_observations[t, e], newest, after, 0, width)

    @compiled
    def read(self, shape: Shape, slots: Array, out: Array) -> None:
        width = self.frames.shape[2]
        for t in my_trials(shape):
            for i in range(slots.shape[1]):
                for k in range(size(self.stack)):
                    _move(self.frames[t, slots[t, i, k]], 0, out[t, i], k * width, width)


@compiled
def _move(source: Array, start: int, destination: Array, to: int, count: int) -> None:
    for i in range(count):  # unsigned indices need no check for wrapping, so this vectorises
        destination[np.uint64(to + i)] = source[np.uint64(start + i)]


@part
class Replay(NamedTuple):
    replay_index: ReplayIndex
    store: Store
    batch: Batch
    observations: Any
    next_observations: Any

    @compiled_if_possible
    def add(self, block: Block) -> None:
        self.replay_index.note(block)
        self.store.write(block.envs, self.replay_index.writes)

    @compiled_if_possible
    def sample(self, block: Block) -> None:
        shape = block.envs.shape
        self.replay_index.choose(block, self.batch, shape.first, shape.first + size(shape.trials))
        self.gather(shape)

    @compiled_if_possible
    def gather(self, shape: Shape) -> None:
        self.store.read(shape, self.replay_index.reads, self.observations)
        self.store.read(shape, self.replay_index.next_reads, self.next_observations)

    @compiled_if_possible
    def update(self, block: Block, q: QFunction) -> None:
        fit(block, q, self.observations, self.batch)
        self.replay_index.reprioritise(block, self.batch)

    def state(self) -> State:
        index = self.replay_index
        spans = [
            (e * index.length, e * index.length + min(used + size(index.stack), index.length))
            for e, used in enumerate(index.rings["used"].max(axis=0).tolist())
        ]
        whole = {"slots": index.slots, "rings": index.rings, "priorities": index.priorities}
        return whole | {"frames": InUse(self.store.frames, spans)}

    def cut_episode(self, block: Block, t: int, e: int) -> None:
        index, ring = self.replay_index, self.replay_index.rings[t, e]
        last = index.slots[t, e * index.length + (ring["head"] - 1) % index.length]
        if last["filled"] and last["ending"] == RUNNING:
            last["ending"], ring["head"] = TRUNCATED, (ring["head"] + 1) % index.length


class ForeignReplay(Replay, Foreign):
    """A replay whose store is on a GPU. Spare cores help to pick a large population's samples."""

    helpers = 0

    def sample(self, block: Block) -> None:
        trials = len(block.trials)
        shares = 1 + min(self.helpers, trials // _TRIALS_WORTH_A_THREAD)
        cuts = [trials * i // shares for i in range(shares + 1)]
        mine, *theirs = ((block, self.batch, *pair) for pair in itertools.pairwise(cuts))
        pending = [_pool().submit(self.replay_index.choose, *share) for share in theirs]
        self.replay_index.choose(*mine)
        for share in pending:
            share.result()
        self.gather(block.envs.shape)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="replay")
