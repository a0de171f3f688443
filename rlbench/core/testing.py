"""Playing test episodes. Nothing here touches a trial's training state."""

import numpy as np

from rlbench.core.jit import Array, compiled, hybrid, size
from rlbench.core.loop import Environment, QFunction, follow
from rlbench.core.random import below, uniform
from rlbench.core.rules import greedy, is_over
from rlbench.core.state import LIFE_LOST, TESTING, TRUNCATED, World, record

TALLY = record(
    rng="u8",
    epsilon="f8",
    quota="i8",  # fixed beforehand: a shared total would favour short episodes
    played="i8",
    lives="i8",
)
"""One lane's progress through a test."""

GAME = record(reward="f8", length="i8", lives="i8", truncated="?")


@hybrid
def play(
    world: World, env: Environment, q: QFunction, tallies: Array, games: Array, iterations: int
) -> bool:
    """Plays on for up to `iterations` steps, and says whether every lane has met its quota."""
    for _ in range(iterations):
        q.values(world.shape, world.observations, world.shape.lanes, TESTING, world.values)
        if not _choose_actions(world, tallies):
            return True
        env.step(world)
        env.wait(world)
        _keep_score(world, tallies, games)
    return False


@compiled
def _choose_actions(world: World, tallies: Array) -> bool:
    any_active = False
    for t in range(size(world.shape.trials)):
        for e in range(size(world.shape.lanes)):
            lane, tally = world.lanes[t, e], tallies[t, e]
            lane.active = tally.played < tally.quota
            any_active |= lane.active
            if uniform(tally) < tally.epsilon:
                lane.action = below(tally, size(world.shape.actions))
            else:
                lane.action = greedy(world.shape, world.values[t, e])
    return any_active


@compiled
def _keep_score(world: World, tallies: Array, games: Array) -> None:
    lanes = size(world.shape.lanes)
    for t in range(size(world.shape.trials)):
        for e in range(lanes):
            lane, tally = world.lanes[t, e], tallies[t, e]
            if not lane.active:
                continue
            lane.score += lane.reward
            tally.lives += lane.ending == LIFE_LOST
            if is_over(lane.ending):
                game = games[t, tally.played * lanes + e]
                game.reward, game.length, game.lives = lane.score, lane.age, tally.lives + 1
                game.truncated = lane.ending == TRUNCATED
                tally.played += 1
                tally.lives = 0
            follow(world, t, e)


def quotas(episodes: int, lanes: int) -> Array:
    return (episodes + lanes - 1 - np.arange(lanes)) // lanes
