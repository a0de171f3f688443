"""Double Q-learning's two tables (van Hasselt, 2010)."""

from typing import NamedTuple

import numpy as np

from rlbench.core.jit import Array, Extent, compiled, compiled_with_caller, maker, part, size
from rlbench.core.random import below
from rlbench.core.state import ACTING, ONLINE, Batch, Block, Shape, State, my_trials
from rlbench.q.table import Table
from rlbench.q.tiles import Tiles

_table = maker(Table)


@part
class TwinTables(NamedTuple):
    """A coin decides which is the online one for each update."""

    tables: Array  # [trial, 2, row, action]
    tiles: Tiles | None
    visits: Array | None
    online: Array  # [trial]
    spare: Array  # [trial, action]

    @classmethod
    def of(cls, one: Table) -> "TwinTables":
        (trials, _, actions), tables = one.table.shape, np.stack([one.table] * 2, axis=1)
        visits = None if one.visits is None else np.zeros_like(tables)
        return cls(
            tables, one.tiles, visits, np.zeros(trials, np.int64), np.zeros((trials, actions))
        )

    @compiled
    def values(
        self, shape: Shape, observations: Array, count: Extent, role: int, out: Array
    ) -> None:
        for t in my_trials(shape):
            pair, spare = _pair(self.tables, self.tiles, self.visits, t), self.spare[t]
            chosen = self.online[t] if role == ONLINE else 1 - self.online[t]
            for i in range(size(count)):
                pair.look_up(shape, chosen, observations[t, i], out[t, i])
                if role <= ACTING:
                    pair.look_up(shape, 1 - chosen, observations[t, i], spare)
                    for action in range(size(shape.actions)):
                        out[t, i].flat[action] = (out[t, i].flat[action] + spare[action]) / 2

    @compiled
    def fit(self, block: Block, observations: Array, batch: Batch) -> None:
        for t in my_trials(block.envs.shape):
            if block.trials[t].learning:
                pair = _pair(self.tables, self.tiles, self.visits, t)
                pair.learn(block.trials[t], self.online[t], observations[t], batch, t)
                self.online[t] = below(block.trials[t], 2)

    @compiled
    def sync(self, block: Block) -> None:
        pass

    def export(self, places: Array) -> dict[str, Array]:
        return Table(self.tables[places].mean(axis=1), self.tiles).export(np.arange(len(places)))

    def state(self) -> State:
        visits = {} if self.visits is None else {"visits": self.visits}
        return {"tables": self.tables, "online": self.online, **visits}


@compiled_with_caller
def _pair(tables: Array, tiles: Tiles | None, visits: Array | None, t: int) -> Table:
    """One trial's two tables, as if they were two trials'."""
    return _table(tables[t], tiles, _of_trial(visits, t))


@compiled_with_caller
def _of_trial(array: Array | None, t: int) -> Array | None:
    """Written into its caller, this would give that two return types, which a GPU refuses."""
    return None if array is None else array[t]
