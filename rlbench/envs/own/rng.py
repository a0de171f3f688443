"""The `rng` that a user's compiled functions get. Its methods are a part of NumPy's Generator."""

import math
from typing import Any, NamedTuple

from rlbench.core.jit import Array, maker, method_of_caller, part
from rlbench.core.random import nth_uniform

DRAWS = 0  # the cell that counts them
_MOST_AT_ONCE = 500.0  # of a Poisson mean: exp(-mean) must not round to 0


@part
class Rng(NamedTuple):
    cells: Array  # made from a pointer, since these methods count no references
    seed: int

    @method_of_caller
    def random(self) -> float:
        drawn = self.cells[DRAWS]
        self.cells[DRAWS] = drawn + 1
        return nth_uniform(self.seed, int(drawn))

    @method_of_caller
    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return low + (high - low) * self.random()

    @method_of_caller
    def integers(self, low: int, high: Any = None, endpoint: bool = False) -> int:
        if high is None:
            first, count = 0, low + endpoint
        else:
            first, count = low, high - low + endpoint
        if count < 1:
            raise ValueError("rng.integers was given an empty range")
        return first + int(self.random() * count)

    @method_of_caller
    def choice(self, a: Any, p: Any = None) -> Any:
        if p is None:
            return a[int(self.random() * len(a))]
        rest, total, chosen = self.random(), 0.0, 0
        for i in range(len(p)):
            chosen = i if rest >= total and p[i] > 0 else chosen
            total += p[i]
        if len(p) != len(a) or abs(total - 1) > 1e-6:
            raise ValueError("rng.choice needs a chance for each option, and they must sum to 1")
        return a[chosen]

    @method_of_caller
    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        radius = math.sqrt(2 * self.exponential())
        return loc + scale * radius * math.cos(2 * math.pi * self.random())

    @method_of_caller
    def exponential(self, scale: float = 1.0) -> float:
        return -scale * math.log(1 - self.random())

    @method_of_caller
    def poisson(self, lam: float = 1.0) -> int:
        if not 0 <= lam < 1e9:
            raise ValueError("rng.poisson needs a mean from 0 to a billion")
        total, left = 0, float(lam)
        while left > 0:
            mean, rest, count = min(left, _MOST_AT_ONCE), self.random(), 0
            chance = math.exp(-mean)
            while rest >= chance > 0:
                rest, count = rest - chance, count + 1
                chance *= mean / count
            total, left = total + count, left - mean
        return total

    @method_of_caller
    def binomial(self, n: int, p: float) -> int:
        if n < 0 or not 0 <= p <= 1:
            raise ValueError("rng.binomial needs a count and a chance")
        count = 0
        for _ in range(n):
            count += self.random() < p
        return count


new_rng = maker(Rng)
