"""A value function for each position on a map (van Seijen et al., 2017).

Head h is paid 1 for arriving at cell h, and ends there. Each object then reads the head of the
cell that it is on.
"""

from typing import NamedTuple

import numpy as np

from rlbench.algos.hra.aggregator import SCRATCH_ROWS, TASTE, aggregate
from rlbench.algos.hra.maze_map import ACTIONS, CELLS, NOVELTY, STATES, MazeMap
from rlbench.core.jit import Array, Extent, compiled, kernel, part, size
from rlbench.core.state import ACTING, ONLINE, Batch, Block, Shape, State
from rlbench.envs.atari.objects import MAPS
from rlbench.q.architecture import Weights

_BY_STATE = ("table", "cell_of", "tries")


@part
class Positions(NamedTuple):
    """One trial. Its maze_map is also its memory's."""

    table: Array  # [state, action, head]
    maze_map: MazeMap
    taste: Array
    scratch: Array

    @classmethod
    def of(cls, taste: dict[str, float]) -> "Positions":
        row = np.array([tuple(taste[name] for name in TASTE.names or ())], TASTE)
        table = np.zeros((STATES, ACTIONS, CELLS), np.float32)
        table[..., NOVELTY] = 1
        return cls(table, MazeMap.blank(), row, np.zeros((SCRATCH_ROWS, CELLS), np.float32))

    @classmethod
    def restored(cls, weights: Weights) -> "Positions":
        q = cls.of({name: weights[f"taste.{name}"].item() for name in TASTE.names or ()})
        for name, view in q.state().items():
            if name in weights:
                view[0, : len(weights[name])] = weights[name]
        return q

    def state(self) -> State:
        arrays = {"table": self.table, **self.maze_map._asdict()}
        return {name: array[None] for name, array in arrays.items()}

    def export(self, places: Array) -> Weights:
        kept = {name: array for name, array in self.state().items() if name != "arrivals"}
        kept |= {name: kept[name][:, : self.maze_map.found[MAPS]] for name in _BY_STATE}
        kept |= {f"taste.{name}": self.taste[name][None] for name in TASTE.names or ()}
        return {name: array[places] for name, array in kept.items()}

    @compiled
    def values(
        self, shape: Shape, observations: Array, count: Extent, role: int, out: Array
    ) -> None:
        """To learn from, every head of a state. To act on, the objects' sum, in head 0."""
        for i in range(size(count)):
            if role >= ONLINE:
                state = int(observations[0, i, 0])
                _look_up(self.table[state], self.maze_map.cell_of[state], out[0, i])
            else:
                objects, exploring = observations[0, i], role == ACTING
                aggregate(
                    self.table,
                    self.maze_map,
                    self.taste[0],
                    objects,
                    exploring,
                    self.scratch,
                    out[0, i],
                )

    @compiled
    def fit(self, block: Block, observations: Array, batch: Batch) -> None:
        trial = block.trials[0]
        for i in range(size(batch.size)):
            sample, state = batch.samples[0, i], int(observations[0, i, 0])
            heads, targets = self.table[state, sample.action], batch.td_targets[0, i]
            if i == 0:  # one sample is enough for a curve
                trial.loss = sample.weight * _squared_error(heads, targets)
            if sample.weight:
                rate = max(trial.alpha, self.maze_map.tries[state, sample.action] ** -0.5)
                _approach(heads, targets, np.float32(rate))

    @compiled
    def sync(self, block: Block) -> None:
        pass


@kernel
def _look_up(rows: Array, cell: int, out: Array) -> None:
    for action in range(ACTIONS):
        for head in range(CELLS):
            out[action, head] = rows[action, head]
        out[action, cell] = 1


@kernel
def _approach(heads: Array, targets: Array, rate: np.float32) -> None:
    for head in range(CELLS):
        value = heads[head] + rate * (targets[head] - heads[head])
        heads[head] = value if abs(value) > np.float32(1e-20) else 0  # denormals are very slow


@kernel
def _squared_error(heads: Array, targets: Array) -> float:
    total = 0.0
    for head in range(CELLS):
        total += (targets[head] - heads[head]) ** 2
    return total
