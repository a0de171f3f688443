"""Q-tables. An observation is a state's number."""

from typing import NamedTuple

from rlbench.core.jit import Array, Extent, Record, compiled, part, size
from rlbench.core.random import below
from rlbench.core.state import ACTING, ONLINE, Batch, Block, Shape


@compiled
def _learn(trial: Record, table: Array, observations: Array, batch: Batch, t: int) -> None:
    total = 0.0
    for i in range(size(batch.size)):
        sample, state = batch.samples[t, i], observations[t, i, 0]
        sample.error = batch.targets[t, i, 0] - table[state, sample.action]
        table[state, sample.action] += trial.alpha * sample.weight * sample.error
        total += sample.error * sample.error
    trial.loss = total / size(batch.size)


@part
class Table(NamedTuple):
    table: Array  # [trial, state, action]

    @compiled
    def values(
        self, shape: Shape, observations: Array, count: Extent, weights: int, out: Array
    ) -> None:
        for t in range(size(shape.trials)):
            for i in range(size(count)):
                row = self.table[t, observations[t, i, 0]]
                for action in range(size(shape.actions)):
                    out[t, i].flat[action] = row[action]

    @compiled
    def fit(self, block: Block, observations: Array, batch: Batch) -> None:
        for t in range(size(block.world.shape.trials)):
            if block.trials[t].learning:
                _learn(block.trials[t], self.table[t], observations, batch, t)

    @compiled
    def sync(self, block: Block) -> None:
        pass

    def export(self, t: int) -> dict[str, Array]:
        return {"table": self.table[t].copy()}

    def state(self, t: int) -> dict[str, Array]:
        return {"table": self.table[t]}


@part
class TwinTables(NamedTuple):
    """Double Q-learning's tables. A coin decides which is the online one for each update."""

    tables: Array  # [trial, 2, state, action]
    online: Array  # [trial]

    @compiled
    def values(
        self, shape: Shape, observations: Array, count: Extent, weights: int, out: Array
    ) -> None:
        for t in range(size(shape.trials)):
            chosen = self.online[t] if weights == ONLINE else 1 - self.online[t]
            for i in range(size(count)):
                state = observations[t, i, 0]
                for action in range(size(shape.actions)):
                    value = self.tables[t, chosen, state, action]
                    if weights <= ACTING:
                        value = (value + self.tables[t, 1 - chosen, state, action]) / 2
                    out[t, i, action, 0] = value

    @compiled
    def fit(self, block: Block, observations: Array, batch: Batch) -> None:
        for t in range(size(block.world.shape.trials)):
            if block.trials[t].learning:
                _learn(block.trials[t], self.tables[t, self.online[t]], observations, batch, t)
                self.online[t] = below(block.trials[t], 2)

    @compiled
    def sync(self, block: Block) -> None:
        pass

    def export(self, t: int) -> dict[str, Array]:
        return {"table": self.tables[t].mean(axis=0)}

    def state(self, t: int) -> dict[str, Array]:
        return {"tables": self.tables[t], "online": self.online[t : t + 1]}


@part
class Heads(Table):
    """A table with a last axis for the reward's parts. It sees one state, or one for each head."""

    @compiled
    def values(
        self, shape: Shape, observations: Array, count: Extent, weights: int, out: Array
    ) -> None:
        for t in range(size(shape.trials)):
            for i in range(size(count)):
                for head in range(size(shape.heads)):
                    state = observations[t, i, min(head, size(shape.features) - 1)]
                    for action in range(size(shape.actions)):
                        out[t, i, action, head] = self.table[t, state, action, head]

    @compiled
    def fit(self, block: Block, observations: Array, batch: Batch) -> None:
        shape = block.world.shape
        for t in range(size(shape.trials)):
            trial, total = block.trials[t], 0.0
            for i in range(size(batch.size) if trial.learning else 0):
                for head in range(size(shape.heads)):
                    state = observations[t, i, min(head, size(shape.features) - 1)]
                    entries = self.table[t, state, batch.samples[t, i].action]
                    error = batch.targets[t, i, head] - entries[head]
                    entries[head] += trial.alpha * error
                    total += error * error
            trial.loss = total / size(batch.size)
