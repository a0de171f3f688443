"""A head for each component of the reward (van Seijen et al., 2017)."""

from typing import NamedTuple

from rlbench.core.jit import Array, Extent, compiled, compiled_if_possible, part, size
from rlbench.core.latest import Latest
from rlbench.core.loop import QFunction
from rlbench.core.masks import own_features
from rlbench.core.state import Batch, Block, EnvBatch, Shape, State, my_trials
from rlbench.q.table import Table


@part
class DecomposedReward(NamedTuple):
    """The latest transition, with a component of its reward for each head."""

    latest: Latest
    batch: Batch
    next_observations: Array
    components: Array  # [trial, copy, head], which the environment fills

    @classmethod
    def of(cls, envs: EnvBatch, components: Array) -> "DecomposedReward":
        latest = Latest.of(envs)
        return cls(latest, *latest, components)

    @compiled
    def add(self, block: Block) -> None:
        pass

    @compiled
    def sample(self, block: Block) -> None:
        """The heads share equally whatever a reward scheme adds."""
        self.latest.sample(block)
        for t in my_trials(block.envs.shape):
            for e in range(size(self.batch.size)):
                timestep = block.envs.timesteps[t, e]
                share = (timestep.shaped - timestep.reward) / size(block.envs.shape.heads)
                self.batch.samples[t, e].reward = share

    @compiled_if_possible
    def update(self, block: Block, q: QFunction) -> None:
        self.divide(block)
        self.latest.update(block, q)

    @compiled
    def divide(self, block: Block) -> None:
        for t in my_trials(block.envs.shape):
            for e in range(size(self.batch.size)):
                for head in range(size(block.envs.shape.heads)):
                    self.batch.td_targets[t, e, head] += self.components[t, e, head]

    def state(self) -> State:
        return {}

    def cut_episode(self, block: Block, t: int, e: int) -> None:
        pass


@part
class Heads(Table):
    """A table with a last axis for the heads. It sees one state, or one for each head."""

    @compiled
    def values(
        self, shape: Shape, observations: Array, count: Extent, role: int, out: Array
    ) -> None:
        for t in my_trials(shape):
            for i in range(size(count)):
                for head in range(size(shape.heads)):
                    state = observations[t, i, min(head, own_features(shape.masked, shape) - 1)]
                    for action in range(size(shape.actions)):
                        out[t, i, action, head] = self.table[t, state, action, head]

    @compiled
    def fit(self, block: Block, observations: Array, batch: Batch) -> None:
        shape = block.envs.shape
        for t in my_trials(shape):
            trial, total = block.trials[t], 0.0
            for i in range(size(batch.size) if trial.learning else 0):
                for head in range(size(shape.heads)):
                    state = observations[t, i, min(head, own_features(shape.masked, shape) - 1)]
                    entries = self.table[t, state, batch.samples[t, i].action]
                    error = batch.td_targets[t, i, head] - entries[head]
                    entries[head] += trial.alpha * error
                    total += error * error
            trial.loss = total / size(batch.size)
