"""A value function for each position on a map (van Seijen et al., 2017).

Head h is paid 1 for arriving at cell h, and ends there. Each object then reads the head of the
cell that it is on.
"""

from typing import NamedTuple

import numpy as np

from rlbench.core.jit import Array, Extent, compiled, kernel, part, size
from rlbench.core.objects import MAPS
from rlbench.core.state import ACTING, ONLINE, Batch, Block, Shape
from rlbench.q.aggregator import SCRATCH_ROWS, TASTE, aggregate
from rlbench.q.architecture import Weights
from rlbench.q.atlas import ACTIONS, HEADS, NOVELTY, STATES, Atlas

_BY_STATE = ("table", "cell_of", "tries")


@part
class Positions(NamedTuple):
    """One trial. Its atlas is also its memory's."""

    table: Array  # [state, action, head]
    atlas: Atlas
    taste: Array
    scratch: Array

    @classmethod
    def of(cls, taste: dict[str, float]) -> "Positions":
        row = np.array([tuple(taste[name] for name in TASTE.names or ())], TASTE)
        table = np.zeros((STATES, ACTIONS, HEADS), np.float32)
        table[..., NOVELTY] = 1
        return cls(table, Atlas.blank(), row, np.zeros((SCRATCH_ROWS, HEADS), np.float32))

    @classmethod
    def restored(cls, weights: Weights) -> "Positions":
        q = cls.of({name: weights[f"taste.{name}"].item() for name in TASTE.names or ()})
        for name, view in q.state(0).items():
            if name in weights:
                view[: len(weights[name])] = weights[name]
        return q

    def state(self, t: int) -> Weights:
        return {"table": self.table, **self.atlas._asdict()}

    def export(self, t: int) -> Weights:
        kept = {name: array for name, array in self.state(t).items() if name != "arrivals"}
        kept |= {name: kept[name][: self.atlas.found[MAPS]] for name in _BY_STATE}
        kept |= {f"taste.{name}": self.taste[name] for name in TASTE.names or ()}
        return {name: array.copy() for name, array in kept.items()}

    @compiled
    def values(
        self, shape: Shape, observations: Array, count: Extent, weights: int, out: Array
    ) -> None:
        """To learn from, every head of a state. To act on, the objects' sum, in head 0."""
        for i in range(size(count)):
            if weights >= ONLINE:
                state = int(observations[0, i, 0])
                _look_up(self.table[state], self.atlas.cell_of[state], out[0, i])
            else:
                objects, exploring = observations[0, i], weights == ACTING
                aggregate(
                    self.table,
                    self.atlas,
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
            heads, targets = self.table[state, sample.action], batch.targets[0, i]
            if i == 0:  # one sample is enough for a curve
                trial.loss = sample.weight * _squared_error(heads, targets)
            if sample.weight:
                rate = max(trial.alpha, self.atlas.tries[state, sample.action] ** -0.5)
                _approach(heads, targets, np.float32(rate))

    @compiled
    def sync(self, block: Block) -> None:
        pass


@kernel
def _look_up(rows: Array, cell: int, out: Array) -> None:
    for action in range(ACTIONS):
        for head in range(HEADS):
            out[action, head] = rows[action, head]
        out[action, cell] = 1


@kernel
def _approach(heads: Array, targets: Array, rate: np.float32) -> None:
    for head in range(HEADS):
        value = heads[head] + rate * (targets[head] - heads[head])
        heads[head] = value if abs(value) > np.float32(1e-20) else 0  # denormals are very slow


@kernel
def _squared_error(heads: Array, targets: Array) -> float:
    total = 0.0
    for head in range(HEADS):
        total += (targets[head] - heads[head]) ** 2
    return total
