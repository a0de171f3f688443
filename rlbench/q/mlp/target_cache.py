"""A transition's target values don't change between syncs, so they are worked out only once."""

from typing import NamedTuple

import numpy as np

from rlbench.core.jit import Array, compiled, part
from rlbench.core.state import TARGET


@part
class TargetCache(NamedTuple):
    """With no slots, it remembers nothing."""

    keys: Array  # [trial, sample]: the replay slot of each next observation in the batch
    stamps: Array  # [trial, slot]: the era of its values; replay sets it to 0 on overwriting it
    kept: Array  # [trial, slot, action]
    eras: Array  # [trial], which each sync raises

    @classmethod
    def of(cls, keys: Array, stamps: Array, actions: int) -> "TargetCache":
        kept = np.zeros((*stamps.shape, actions), np.float32)
        return cls(keys, stamps, kept, np.ones(len(stamps), np.uint32))

    @classmethod
    def unused(cls, trials: int) -> "TargetCache":
        return cls.of(np.zeros((trials, 0), np.int64), np.zeros((trials, 0), np.uint32), 1)

    @compiled
    def serves(self, role: int) -> bool:
        return role == TARGET and self.stamps.shape[1] > 0

    @compiled
    def list_unknown(self, t: int, picks: Array) -> int:
        """Lists the samples to work out, and returns how many."""
        count, keys, stamps = 0, self.keys[t], self.stamps[t]
        for i in range(len(keys)):
            picks[count] = i
            count += stamps[keys[i]] != self.eras[t]
        return count

    @compiled
    def complete(self, t: int, picks: Array, count: int, actions: int, out: Array) -> None:
        """Keeps the values of the picked samples, and fills in the others'."""
        keys, kept = self.keys[t], self.kept[t]
        for row in range(count):
            pick = picks[row]
            self.stamps[t, keys[pick]] = self.eras[t]
            for action in range(actions):
                kept[keys[pick], action] = out[pick, action, 0]
        for i in range(len(keys)):
            for action in range(actions):
                out[i, action, 0] = kept[keys[i], action]
