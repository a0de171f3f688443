"""Random streams. Any record with an `rng` field is one, so no two trials can share state."""

from enum import IntEnum

import numpy as np

from rlbench.core.jit import Array, Record, compiled


class Purpose(IntEnum):
    WEIGHTS = 0
    AGENT = 1
    TRAINING = 2
    VALIDATION = 3
    TEST = 4
    RETEST = 5
    VIDEO = 6


def seeds(seed: int, purpose: Purpose, count: int = 1, index: int = 0) -> Array:
    """`count` stream states, unrelated to those of any other seed, purpose or index."""
    return np.random.SeedSequence(seed, spawn_key=(purpose, index)).generate_state(count, np.uint64)


@compiled
def _bits(stream: Record) -> np.uint64:
    """SplitMix64 (Steele, Lea and Flood, 2014)."""
    z = stream.rng + np.uint64(0x9E3779B97F4A7C15)
    stream.rng = z
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@compiled
def uniform(stream: Record) -> float:
    """A number in [0, 1)."""
    return np.int64(_bits(stream) >> np.uint64(11)) * 2.0**-53


@compiled
def below(stream: Record, count: int) -> int:
    """An integer in [0, count)."""
    return int(uniform(stream) * count)


@compiled
def normal(stream: Record) -> float:
    return np.sqrt(-2 * np.log(1 - uniform(stream))) * np.cos(2 * np.pi * uniform(stream))
