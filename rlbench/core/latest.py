"""The simplest memory: only the latest transition."""

from typing import NamedTuple

from rlbench.core.jit import Array, Record, compiled, compiled_if_possible, part, size
from rlbench.core.loop import QFunction, fit
from rlbench.core.rules import SARSA, greedy, is_terminal
from rlbench.core.state import Batch, Block, EnvBatch, State, my_trials, new_batch


@compiled
def describe(sample: Record, timestep: Record, gamma: float) -> None:
    sample.action, sample.reward = timestep.action, timestep.shaped
    sample.discount = 0.0 if is_terminal(timestep.ending) else gamma


@compiled
def has_explored(envs: EnvBatch, t: int) -> bool:
    """Whether the action just played was worth less than the best, when it was chosen."""
    values = envs.values[t, 0]
    return values[envs.timesteps[t, 0].action, 0] < values[greedy(envs.shape, values), 0]


@part
class Latest(NamedTuple):
    """Learns from each transition once, as it happens."""

    batch: Batch
    next_observations: Array

    @classmethod
    def of(cls, envs: EnvBatch) -> "Latest":
        return cls(new_batch(envs, envs.shape.copies), envs.next_observations)

    @compiled
    def add(self, block: Block) -> None:
        pass

    @compiled
    def sample(self, block: Block) -> None:
        for t in my_trials(block.envs.shape):
            for e in range(size(self.batch.size)):
                describe(
                    self.batch.samples[t, e], block.envs.timesteps[t, e], block.trials[t].gamma
                )

    @compiled_if_possible
    def update(self, block: Block, q: QFunction) -> None:
        fit(block, q, block.envs.observations, self.batch)
        self.promise(block)

    @compiled
    def promise(self, block: Block) -> None:
        """SARSA must play the action that it has learned from."""
        for t in my_trials(block.envs.shape):
            if block.trials[t].learning and block.trials[t].rule == SARSA:
                for e in range(size(self.batch.size)):
                    block.envs.timesteps[t, e].promised = self.batch.samples[t, e].next_action

    def state(self) -> State:
        return {}

    def cut_episode(self, block: Block, t: int, e: int) -> None:
        pass
