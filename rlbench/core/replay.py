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
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rlbench.core import sum_tree
from rlbench.core.jit import (
    Array,
    Bulky,
    Extent,
    Foreign,
    Record,
    compiled,
    compiled_if_possible,
    is_for_gpu,
    part,
    size,
)
from rlbench.core.loop import QFunction, fit
from rlbench.core.random import peek, skip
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
    our_trials,
    record,
)
from rlbench.core.team import Team, leads, meet, share, share_unless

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
    slots: Bulky[Array]  # [trial, copy * ring length + position]
    rings: Array  # [trial, copy]
    priorities: Bulky[Array]  # a sum tree for each trial, whose unused node 0 is the highest so far
    writes: Array  # [trial, copy, 2]: where the observation and the next one go
    reads: Array  # [trial, sample, stack]
    next_reads: Array
    stamps: Bulky[Array]  # [trial, slot]: for what is worked out from it; 0 once it is overwritten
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
            sum_tree.set_weight(self.priorities[t], slot, max(self.priorities[t, 0], 1.0) * filled)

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
        team, copies, count = block.envs.shape.team, block.envs.shape.copies, size(batch.size)
        draws = 1 if self.sampling == CONSECUTIVE else count
        for t in range(first, stop):
            trial, samples = block.trials[t], batch.samples[t]
            if not trial.learning:
                continue
            for i in share(team, draws):
                samples[i].slot = self.draw(trial, t, copies, i, count)
            meet(team)
            if leads(team):
                self.fill_up(trial, t, copies, samples, draws)
            meet(team)
            for i in share(team, count):
                e, position = self.whereabouts(copies, samples[i].slot)
                last = self.sum_rewards(trial, t, e, position, samples[i])
                self.list_frames(t, e, position, self.reads[t, i])
                self.list_frames(t, e, last, self.next_reads[t, i])
            if self.sampling == PRIORITISED:
                _correct_bias(team, trial, self.priorities[t], samples)

    @compiled
    def draw(self, trial: Record, t: int, copies: Extent, number: int, count: int) -> int:
        """The slot of a batch's nth draw, or -1 if it is empty. Draws can be made in any order."""
        if self.sampling == PRIORITISED:
            return sum_tree.find(self.priorities[t], (number + peek(trial, number)) / count)
        e, ahead = 0, number
        if size(copies) > 1:
            e, ahead = int(peek(trial, 2 * number) * size(copies)), 2 * number + 1
        slot = e * self.length + int(peek(trial, ahead) * self.rings[t, e].used)
        return slot if self.slots[t, slot].filled else -1

    @compiled
    def fill_up(self, trial: Record, t: int, copies: Extent, samples: Array, draws: int) -> None:
        """Draws again for each empty slot, and moves the trial's stream past all the draws."""
        kept = drawn = 0
        while kept < draws:
            is_made = drawn < draws
            slot = samples[drawn].slot if is_made else self.draw(trial, t, copies, drawn, draws)
            samples[kept].slot = slot
            kept, drawn = kept + (slot >= 0), drawn + 1
        skip(trial, 2 * drawn if size(copies) > 1 and self.sampling != PRIORITISED else drawn)
        e, position = self.whereabouts(copies, samples[0].slot)
        for i in range(draws, len(samples)):
            position = self.following(t, e, position)
            samples[i].slot = e * self.length + position
        if self.sampling == PRIORITISED:
            scheduled(trial.correction_schedule, trial.counters)

    @compiled
    def whereabouts(self, copies: Extent, slot: int) -> tuple[int, int]:
        """The copy, and the position in its ring."""
        e = slot // self.length if size(copies) > 1 else 0
        return e, slot - e * self.length

    @compiled
    def following(self, t: int, e: int, position: int) -> int:
        while True:
            position = position + 1 if position + 1 < self.rings[t, e].used else 0
            if self.slots[t, e * self.length + position].filled:
                return position

    @compiled
    def sum_rewards(self, trial: Record, t: int, e: int, position: int, sample: Record) -> int:
        """Follows up to n steps, within one episode. Returns the position to bootstrap from."""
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
        team = block.envs.shape.team
        for t in our_trials(block.envs.shape):
            trial = block.trials[t]
            if trial.learning and not trial.diverged:
                _set_priorities(team, trial, self.priorities[t], batch.samples[t])
        meet(team)


@compiled
def _set_priorities(team: Team | None, trial: Record, tree: Array, samples: Array) -> None:
    for i in share(team, len(samples)):
        samples[i].priority = (abs(samples[i].error) + 1e-6) ** trial.priority_exponent
    meet(team)
    for i in share_unless(True, team, len(samples)):  # a slot may have been drawn twice
        tree[0] = max(tree[0], samples[i].priority)
        tree[sum_tree.leaf(tree, samples[i].slot)] = samples[i].priority
    height = 1
    while len(tree) >> height > 1:
        meet(team)
        for i in share(team, len(samples)):
            sum_tree.add_up(tree, sum_tree.leaf(tree, samples[i].slot) >> height)
        height += 1


@compiled
def _correct_bias(team: Team | None, trial: Record, tree: Array, samples: Array) -> None:
    """Importance weights, scaled so that the batch's largest is 1."""
    least, correction = np.inf, trial.correction_schedule.value
    for i in range(len(samples)):
        least = min(least, tree[sum_tree.leaf(tree, samples[i].slot)])
    for i in share(team, len(samples)):
        samples[i].weight = (least / tree[sum_tree.leaf(tree, samples[i].slot)]) ** correction


class Store(Protocol):
    @property
    def frames(self) -> Any:
        """Indexed [trial, slot, frame]."""

    def write(self, envs: EnvBatch, slots: Array) -> None:
        """Keeps the newest frame of each copy's two observations; slot -1 means neither."""

    def read(self, shape: Shape, slots: Array, out: Any) -> None: ...


@part
class HostStore(NamedTuple):
    frames: Bulky[Array]  # [trial, slot, frame]
    stack: Extent

    @compiled
    def write(self, envs: EnvBatch, slots: Array) -> None:
        width = size(envs.shape.features) // size(self.stack)
        newest = (size(self.stack) - 1) * width
        for t in my_trials(envs.shape):
            for e in range(size(envs.shape.copies)):
                if slots[t, e, 0] >= 0:
                    _move(envs.observations[t, e], newest, self.frames[t, slots[t, e, 0]], 0, width)
                    after = self.frames[t, slots[t, e, 1]]
                    _move(envs.next_observations[t, e], newest, after, 0, width)

    @compiled
    def read(self, shape: Shape, slots: Array, out: Array) -> None:
        width = size(shape.features) // size(self.stack)
        for t in our_trials(shape):
            for i in share(shape.team, slots.shape[1]):
                for k in range(size(self.stack)):
                    _move(self.frames[t, slots[t, i, k]], 0, out[t, i], k * width, width)
        meet(shape.team)


@intrinsic
def _move(typing: Any, source: Any, start: Any, destination: Any, to: Any, count: Any) -> Any:
    """As a loop, this would go one number at a time, for fear that the two overlap."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        old, new = (
            builder.gep(context.make_array(kind)(context, builder, array).data, [offset])
            for kind, array, offset in ((source, *args[:2]), (destination, *args[2:4]))
        )
        if is_for_gpu(builder):
            cgutils.memcpy(builder, new, old, args[4])
        else:
            cgutils.raw_memcpy(builder, new, old, args[4], source.dtype.bitwidth // 8)

    return types.void(source, types.intp, destination, types.intp, types.intp), generate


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
        whole = {"rings": index.rings, "priorities": index.priorities}
        return whole | {
            "slots": InUse(index.slots, spans),
            "frames": InUse(self.store.frames, spans),
        }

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
        pending = [_pool().submit(self.replay_index.choose, *each) for each in theirs]
        self.replay_index.choose(*mine)
        for each in pending:
            each.result()
        self.gather(block.envs.shape)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="replay")
