"""Memories without replay: the latest transition, whole or in parts, and a rollout's λ-returns."""

from typing import NamedTuple

import numpy as np

from rlbench.core.jit import Array, Record, compiled, hybrid, part, size
from rlbench.core.loop import QFunction, copy, fit
from rlbench.core.random import below
from rlbench.core.rules import SARSA, is_terminal
from rlbench.core.state import RUNNING, STEPS, Batch, Block, World, new_batch, new_observations


@compiled
def _describe(sample: Record, lane: Record, gamma: float) -> None:
    sample.action, sample.reward = lane.action, lane.shaped
    sample.discount = 0.0 if is_terminal(lane.ending) else gamma


@part
class Latest(NamedTuple):
    """Learns from each transition once, as it happens."""

    batch: Batch
    next_observations: Array

    @classmethod
    def of(cls, world: World) -> "Latest":
        return cls(new_batch(world, world.shape.lanes), world.next_observations)

    @compiled
    def add(self, block: Block) -> None:
        pass

    @compiled
    def draw(self, block: Block) -> None:
        for t in range(size(block.world.shape.trials)):
            for e in range(size(self.batch.size)):
                _describe(self.batch.samples[t, e], block.world.lanes[t, e], block.trials[t].gamma)

    @hybrid
    def teach(self, block: Block, q: QFunction) -> None:
        fit(block, q, block.world.observations, self.batch)
        self.promise(block)

    @compiled
    def promise(self, block: Block) -> None:
        """SARSA must play the action that it has learned from."""
        for t in range(size(block.world.shape.trials)):
            if block.trials[t].learning and block.trials[t].rule == SARSA:
                for e in range(size(self.batch.size)):
                    block.world.lanes[t, e].promised = self.batch.samples[t, e].next_action


@part
class Divided(NamedTuple):
    """The latest transition, with a part of its reward for each head (van Seijen et al., 2017)."""

    latest: Latest
    batch: Batch
    next_observations: Array
    parts: Array  # [trial, lane, head], which the environment fills

    @classmethod
    def of(cls, world: World, parts: Array) -> "Divided":
        latest = Latest.of(world)
        return cls(latest, *latest, parts)

    @compiled
    def add(self, block: Block) -> None:
        pass

    @compiled
    def draw(self, block: Block) -> None:
        """The heads share equally whatever a reward scheme adds."""
        self.latest.draw(block)
        for t in range(size(block.world.shape.trials)):
            for e in range(size(self.batch.size)):
                lane = block.world.lanes[t, e]
                share = (lane.shaped - lane.reward) / size(block.world.shape.heads)
                self.batch.samples[t, e].reward = share

    @hybrid
    def teach(self, block: Block, q: QFunction) -> None:
        self.divide(block)
        self.latest.teach(block, q)

    @compiled
    def divide(self, block: Block) -> None:
        for t in range(size(block.world.shape.trials)):
            for e in range(size(self.batch.size)):
                for head in range(size(block.world.shape.heads)):
                    self.batch.targets[t, e, head] += self.parts[t, e, head]


@part
class Rollout(NamedTuple):
    """Collects a few steps of every lane, then fits their λ-returns in shuffled minibatches.

    This is PQN's memory (Gallici et al., 2024). Sample `step * lanes + lane` is that lane's step.
    """

    batch: Batch
    observations: Array
    next_observations: Array
    continued: Array
    order: Array
    minibatch: Batch
    minibatch_observations: Array
    epochs: int

    @classmethod
    def of(cls, world: World, steps: int, batch_size: int, epochs: int) -> "Rollout":
        trials, lanes = world.lanes.shape
        count = steps * lanes
        return cls(
            new_batch(world, count),
            new_observations(world, count),
            new_observations(world, count),
            np.zeros((trials, count), bool),
            np.tile(np.arange(count), (trials, 1)),
            new_batch(world, batch_size),
            new_observations(world, batch_size),
            epochs,
        )

    @compiled
    def add(self, block: Block) -> None:
        world, lanes = block.world, size(block.world.shape.lanes)
        for t in range(size(world.shape.trials)):
            trial = block.trials[t]
            if not trial.running:
                continue
            for e in range(lanes):
                i = (trial.clock[STEPS] - lanes + e) % size(self.batch.size)
                _describe(self.batch.samples[t, i], world.lanes[t, e], trial.gamma)
                self.continued[t, i] = world.lanes[t, e].ending == RUNNING
                features = world.shape.features
                copy(features, world.observations[t, e], self.observations[t, i])
                copy(features, world.next_observations[t, e], self.next_observations[t, i])

    @compiled
    def draw(self, block: Block) -> None:
        pass

    @hybrid
    def teach(self, block: Block, q: QFunction) -> None:
        self.blend(block)
        count, step = size(self.batch.size), size(self.minibatch.size)
        for _ in range(self.epochs):
            for start in range(0, count - step + 1, step):
                self.deal(block, start)
                fit(block, q, self.minibatch_observations, self.minibatch)

    @compiled
    def blend(self, block: Block) -> None:
        """Turns one-step targets into λ-returns (Peng and Williams, 1996), last step first."""
        shape, targets = block.world.shape, self.batch.targets
        lanes = size(shape.lanes)
        for t in range(size(shape.trials)):
            for i in range(size(self.batch.size) - lanes - 1, -1, -1):
                sample = self.batch.samples[t, i]
                if block.trials[t].learning and self.continued[t, i]:
                    for head in range(size(shape.heads)):
                        longer = sample.reward + sample.discount * targets[t, i + lanes, head]
                        targets[t, i, head] += block.trials[t].trace * (
                            longer - targets[t, i, head]
                        )

    @compiled
    def deal(self, block: Block, start: int) -> None:
        """Fills the minibatch with the next few cards of a Fisher-Yates shuffle."""
        shape = block.world.shape
        for t in range(size(shape.trials)):
            trial, order = block.trials[t], self.order[t]
            if not trial.learning:
                continue
            for j in range(size(self.minibatch.size)):
                here = start + j
                there = here + below(trial, len(order) - here)
                order[here], order[there] = order[there], order[here]
                i = order[here]
                self.minibatch.samples[t, j].action = self.batch.samples[t, i].action
                copy(shape.heads, self.batch.targets[t, i], self.minibatch.targets[t, j])
                copy(shape.features, self.observations[t, i], self.minibatch_observations[t, j])
