"""Random streams. Any record with an `rng` field is one, so no two trials can share state."""

import math
from enum import IntEnum

import numpy as np

from rlbench.core.jit import Array, Record, compiled, kernel

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


class Purpose(IntEnum):
    WEIGHTS = 0
    AGENT = 1
    TRAINING = 2
    VALIDATION = 3
    FINAL = 4
    REEVALUATION = 5
    VIDEO = 6


def seeds(seed: int, purpose: Purpose, count: int = 1, index: int = 0) -> Array:
    """`count` stream states, unrelated to those of any other seed, purpose or index."""
    return np.random.SeedSequence(seed, spawn_key=(purpose, index)).generate_state(count, np.uint64)


@kernel
def start_seeding(seeder: Record, seed: int, purpose: int, index: int) -> None:
    """Readies `next_seed` to give what `seeds` would (O'Neill's seed_seq_fe, as in NumPy)."""
    pool, seeder.factor = seeder.pool, 0x43B0D7E5
    for i in range(4):
        pool[i] = _scramble(seeder, seed >> 32 * i if i < 2 else 0, 0x931E8875)
    for source in range(7 if index >> 32 else 6):
        for i in range(4):
            word = pool[source] if source < 4 else (purpose, index, index >> 32)[source - 4]
            if i != source:
                mixed = 0xCA01F9DD * pool[i] - 0x4973F715 * _scramble(seeder, word, 0x931E8875)
                pool[i] = _fold(mixed)
    seeder.factor, seeder.drawn = 0x8B51F9DD, 0


@compiled
def next_seed(seeder: Record) -> np.uint64:
    low = _scramble(seeder, seeder.pool[seeder.drawn % 4], 0x58F38DED)
    high = _scramble(seeder, seeder.pool[seeder.drawn % 4 + 1], 0x58F38DED)
    seeder.drawn += 2
    return np.uint64(high << 32 | low)


@compiled
def _scramble(seeder: Record, word: int, multiplier: int) -> int:
    word ^= seeder.factor
    seeder.factor *= multiplier
    return _fold(word * seeder.factor)


@compiled
def _fold(word: int) -> int:
    word &= 0xFFFFFFFF
    return word ^ word >> 16


@compiled
def peek(stream: Record, ahead: int) -> float:
    """What `uniform` would give after `ahead` other numbers. The stream stays where it is."""
    return nth_uniform(stream.rng, ahead)


@compiled
def nth_uniform(seed: int, number: int) -> float:
    """This is SplitMix64 (Steele, Lea and Flood, 2014)."""
    z = np.uint64(seed) + np.uint64(number + 1) * _INCREMENT
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@compiled
def skip(stream: Record, count: int) -> None:
    stream.rng += np.uint64(count) * _INCREMENT


@compiled
def uniform(stream: Record) -> float:
    """A number in [0, 1)."""
    number = peek(stream, 0)
    stream.rng += _INCREMENT
    return number


@compiled
def happens(stream: Record, chance: float) -> bool:
    """Takes one number from the stream, though a chance too small to matter needn't look at it."""
    if chance < 2.0**-53:
        stream.rng += _INCREMENT
        return False
    return uniform(stream) < chance


@compiled
def below(stream: Record, count: int) -> int:
    """An integer in [0, count)."""
    return int(uniform(stream) * count)


@compiled
def normal(stream: Record) -> float:
    return math.sqrt(-2 * math.log(1 - uniform(stream))) * math.cos(2 * math.pi * uniform(stream))
