"""Q-tables. An observation's value is the sum of its rows: a state's one row, or its tiles'."""

from typing import NamedTuple

import numpy as np

from rlbench.core.jit import Array, Extent, Record, compiled, part, size
from rlbench.core.state import Batch, Block, Shape, State, my_trials
from rlbench.q.architecture import Weights
from rlbench.q.tiles import Tiles, active, row_of


@part
class Table(NamedTuple):
    table: Array  # [trial, row, action]
    tiles: Tiles | None = None
    visits: Array | None = None  # the same shape, for step sizes of 1/N

    @classmethod
    def of(cls, weights: list[Weights]) -> "Table":
        """From what `export` gave."""
        table, first = np.stack([each["table"] for each in weights]), weights[0]
        if "grid" not in first:
            return cls(table)
        return cls(table, Tiles.of(first["grid"], int(first["tilings"][0]), table.shape[1]))

    @compiled
    def values(
        self, shape: Shape, observations: Array, count: Extent, role: int, out: Array
    ) -> None:
        for t in my_trials(shape):
            for i in range(size(count)):
                self.look_up(shape, t, observations[t, i], out[t, i])

    @compiled
    def look_up(self, shape: Shape, t: int, seen: Array, out: Array) -> None:
        row = self.table[t, row_of(self.tiles, seen, 0)]
        for action in range(size(shape.actions)):
            out.flat[action] = row[action]
        for tiling in range(1, active(self.tiles)):
            row = self.table[t, row_of(self.tiles, seen, tiling)]
            for action in range(size(shape.actions)):
                out.flat[action] += row[action]

    @compiled
    def fit(self, block: Block, observations: Array, batch: Batch) -> None:
        for t in my_trials(block.envs.shape):
            if block.trials[t].learning:
                self.learn(block.trials[t], t, observations[t], batch, t)

    @compiled
    def learn(self, trial: Record, which: int, observations: Array, batch: Batch, t: int) -> None:
        total = 0.0
        for i in range(size(batch.size)):
            sample, seen = batch.samples[t, i], observations[i]
            error = batch.td_targets[t, i, 0]
            for tiling in range(active(self.tiles)):
                error -= self.table[which, row_of(self.tiles, seen, tiling), sample.action]
            for tiling in range(active(self.tiles)):
                row = row_of(self.tiles, seen, tiling)
                _visit(self.visits, which, row, sample.action)
                self.nudge(which, row, sample.action, trial.alpha * sample.weight * error)
            sample.error = error
            total += error * error
        trial.loss = total / size(batch.size)

    @compiled
    def nudge(self, t: int, row: int, action: int, step: float) -> None:
        """`step` is α times an error. An observation's rows share it."""
        shares = active(self.tiles) * _visits(self.visits, t, row, action)
        self.table[t, row, action] += step / shares

    @compiled
    def sync(self, block: Block) -> None:
        pass

    def export(self, places: Array) -> dict[str, Array]:
        weights = {"table": self.table[places]}
        if self.tiles:
            weights["grid"] = np.tile(self.tiles.grid, (len(places), 1, 1))
            weights["tilings"] = np.full((len(places), 1), size(self.tiles.tilings))
        return weights

    def state(self) -> State:
        return {"table": self.table} | ({} if self.visits is None else {"visits": self.visits})


@compiled
def _visit(visits: Array | None, t: int, row: int, action: int) -> None:
    if visits is not None:
        visits[t, row, action] += 1


@compiled
def _visits(visits: Array | None, t: int, row: int, action: int) -> float:
    if visits is None:
        return 1.0
    return visits[t, row, action]
