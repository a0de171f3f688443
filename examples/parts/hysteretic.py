"""Q-learning that lowers a value more slowly than it raises one."""

from typing import Literal, NamedTuple

import numpy as np

from rlbench.algos.base import Setup
from rlbench.algos.table import Tabular
from rlbench.core.jit import Array, compiled, compiled_if_possible, part
from rlbench.core.latest import Latest
from rlbench.core.loop import Memory, QFunction
from rlbench.core.state import Batch, Block, State, my_trials
from rlbench.sections import Share, Varying


class Hysteretic(Tabular):
    family: Literal["hysteretic"]
    caution: Varying[Share]

    def parts(self, setup: Setup) -> tuple[Memory, QFunction]:
        latest, q = Latest.of(setup.envs), self.table(setup)
        cautions = np.array([spec.config.algo.caution for spec in setup.specs])
        return Weighted(latest, *latest, q.table, cautions), q


@part
class Weighted(NamedTuple):
    """The latest transition, which counts for less if it is bad news."""

    latest: Latest
    batch: Batch
    next_observations: Array
    table: Array
    cautions: Array  # one for each trial

    @compiled
    def add(self, block: Block) -> None:
        pass

    @compiled
    def sample(self, block: Block) -> None:
        self.latest.sample(block)

    @compiled_if_possible
    def update(self, block: Block, q: QFunction) -> None:
        self.weigh(block)
        self.latest.update(block, q)

    @compiled
    def weigh(self, block: Block) -> None:
        for t in my_trials(block.envs.shape):
            sample, state = self.batch.samples[t, 0], block.envs.observations[t, 0, 0]
            is_bad = self.batch.td_targets[t, 0, 0] < self.table[t, state, sample.action]
            sample.weight = self.cautions[t] if is_bad else 1.0

    def state(self) -> State:
        return {}

    def cut_episode(self, block: Block, t: int, e: int) -> None:
        pass
