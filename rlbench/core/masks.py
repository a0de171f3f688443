"""Action masks. A mask travels at the end of its observation, so every memory keeps it.

A forbidden action is given the value −∞, and that is how the rules know it. Where `masked` is None,
all this compiles to nothing.
"""

import numpy as np

from rlbench.core.jit import Array, Extent, Record, compiled, compiled_with_caller, size
from rlbench.core.random import below
from rlbench.core.state import Shape, our_trials
from rlbench.core.team import meet, share


@compiled_with_caller
def forbid(masked: bool | None, shape: Shape, seen: Array, count: Extent, values: Array) -> None:
    """Follows every call of a Q-function's `values`."""
    if masked is not None:
        _forbid(shape, seen, count, values)


@compiled
def _forbid(shape: Shape, seen: Array, count: Extent, values: Array) -> None:
    start = size(shape.features) - size(shape.actions)
    for t in our_trials(shape):
        for i in share(shape.team, size(count)):
            mask, row = seen[t, i], values[t, i]
            for action in range(size(shape.actions)):
                for head in range(size(shape.heads)):
                    at = np.uint64(action * size(shape.heads) + head)
                    row.flat[at] = row.flat[at] if mask[start + action] else -np.inf
    meet(shape.team)


@compiled
def is_allowed(masked: bool | None, values: Array, action: int) -> bool:
    if masked is None:
        return True
    return values[action, 0] != -np.inf


@compiled
def count_allowed(shape: Shape, values: Array) -> int:
    count = 0
    for action in range(size(shape.actions)):
        count += is_allowed(shape.masked, values, action)
    return count


@compiled
def random_action(masked: bool | None, shape: Shape, values: Array, stream: Record) -> int:
    if masked is None:
        return below(stream, size(shape.actions))
    left, chosen = below(stream, count_allowed(shape, values)), 0
    for action in range(size(shape.actions) - 1):
        left -= is_allowed(masked, values, action)
        chosen += left >= 0
    return chosen


@compiled
def own_features(masked: bool | None, shape: Shape) -> int:
    """Those before the mask."""
    if masked is None:
        return size(shape.features)
    return size(shape.features) - size(shape.actions)
