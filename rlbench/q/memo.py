"""A transition's target values don't change between syncs, so they are worked out only once."""

from typing import NamedTuple

import numpy as np

from rlbench.core.jit import Array, compiled, part
from rlbench.core.state import TARGET


@part
class Memo(NamedTuple):
    """For one trial. With no slots, it remembers nothing."""

    keys: Array  # [sample]: the replay slot of each next observation in the batch
    stamps: Array  # [slot]: the era of its values; replay sets it to 0 on overwriting the slot
    kept: Array  # [slot, action]
    era: Array  # one number, which each sync raises

    @classmethod
    def of(cls, keys: Array, stamps: Array, actions: int) -> "Memo":
        return cls(
            keys.view(np.uint64),
            stamps,
            np.zeros((len(stamps), actions), np.float32),
            np.ones(1, np.uint32),
        )

    @classmethod
    def unused(cls) -> "Memo":
        return cls.of(np.zeros(0, np.uint64), np.zeros(0, np.uint32), 1)

    @compiled
    def serves(self, weights: int) -> bool:
        return weights == TARGET and len(self.stamps) > 0

    @compiled
    def list_unknown(self, picks: Array) -> int:
        """Lists the samples to work out, and returns how many."""
        count = 0
        for i in range(len(self.keys)):
            picks[count] = i
            count += self.stamps[self.keys[i]] != self.era[0]
        return count

    @compiled
    def complete(self, picks: Array, count: int, out: Array) -> None:
        """Keeps the values of the picked samples, and fills in the others'."""
        for row in range(count):
            pick = np.uint64(picks[row])
            self.stamps[self.keys[pick]] = self.era[0]
            for action in range(out.shape[1]):
                self.kept[self.keys[pick], action] = out[pick, action, 0]
        for i in range(len(self.keys)):
            for action in range(out.shape[1]):
                out[i, action, 0] = self.kept[self.keys[i], action]
