"""A transition's target values don't change between syncs, so they are worked out only once."""

from typing import NamedTuple

import numpy as np

from rlbench.core.jit import Array, compiled, part


@part
class Memo(NamedTuple):
    """For one trial. With no slots, it remembers nothing."""

    keys: Array  # [sample, stack]: the replay slots of the batch's next observations
    stamps: Array  # [slot]: the era of its values; replay sets it to 0 on overwriting the slot
    kept: Array  # [slot, action]
    era: Array  # one number, which each sync raises

    @classmethod
    def of(cls, keys: Array, stamps: Array, actions: int) -> "Memo":
        return cls(
            keys, stamps, np.zeros((len(stamps), actions), np.float32), np.ones(1, np.uint32)
        )

    @classmethod
    def unused(cls) -> "Memo":
        return cls.of(np.zeros((0, 1), np.int64), np.zeros(0, np.uint32), 1)

    @compiled
    def list_unknown(self, picks: Array) -> int:
        """Lists the samples to work out, and returns how many."""
        count = 0
        for i in range(len(self.keys)):
            picks[count] = i
            count += self.stamps[self.keys[i, -1]] != self.era[0]
        return count

    @compiled
    def complete(self, picks: Array, out: Array) -> None:
        """Keeps the values of the picked samples, and fills in the others'."""
        for i in picks:
            self.stamps[self.keys[i, -1]] = self.era[0]
            for action in range(out.shape[1]):
                self.kept[self.keys[i, -1], action] = out[i, action, 0]
        for i in range(len(self.keys)):
            for action in range(out.shape[1]):
                out[i, action, 0] = self.kept[self.keys[i, -1], action]
