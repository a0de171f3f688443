"""Q-tables. An observation is a state's number."""

from typing import NamedTuple

from rlbench.core.jit import Array, Extent, Record, compiled, part, size
from rlbench.core.state import Batch, Block, Shape, State, my_trials


@compiled
def learn_from_batch(
    trial: Record, table: Array, observations: Array, batch: Batch, t: int
) -> None:
    total = 0.0
    for i in range(size(batch.size)):
        sample, state = batch.samples[t, i], observations[t, i, 0]
        sample.error = batch.td_targets[t, i, 0] - table[state, sample.action]
        table[state, sample.action] += trial.alpha * sample.weight * sample.error
        total += sample.error * sample.error
    trial.loss = total / size(batch.size)


@part
class Table(NamedTuple):
    table: Array  # [trial, state, action]

    @compiled
    def values(
        self, shape: Shape, observations: Array, count: Extent, role: int, out: Array
    ) -> None:
        for t in my_trials(shape):
            for i in range(size(count)):
                row = self.table[t, observations[t, i, 0]]
                for action in range(size(shape.actions)):
                    out[t, i].flat[action] = row[action]

    @compiled
    def fit(self, block: Block, observations: Array, batch: Batch) -> None:
        for t in my_trials(block.envs.shape):
            if block.trials[t].learning:
                learn_from_batch(block.trials[t], self.table[t], observations, batch, t)

    @compiled
    def sync(self, block: Block) -> None:
        pass

    def export(self, places: Array) -> dict[str, Array]:
        return {"table": self.table[places]}

    def state(self) -> State:
        return {"table": self.table}
