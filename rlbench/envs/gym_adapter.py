"""Any Gymnasium environment with discrete actions, one copy in each lane.

One with a `reward_space` pays a vector of parts, as in MO-Gymnasium. Its score is their sum.
"""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from rlbench.core.jit import Array, Foreign
from rlbench.core.state import RUNNING, TRUNCATED, World
from rlbench.envs.spaces import Encoding

MakeEnv = Callable[[], gymnasium.Env[Any, Any]]

FIRST_SEEDS = 2**31
"""A lane's episodes count up from a seed below this, since `np.random.seed` takes 32 bits."""


def part_count(env: gymnasium.Env[Any, Any]) -> int:
    has_parts = env.has_wrapper_attr("reward_space")
    return gymnasium.spaces.flatdim(env.get_wrapper_attr("reward_space")) if has_parts else 0


class _Lane:
    """Every episode has a seed of its own, so its seed and actions are enough to restore it."""

    def __init__(self, env: gymnasium.Env[Any, Any], encoding: Encoding, parts: Array) -> None:
        self.env, self.encode, self.parts = env, encoding.encode, parts
        self.first_action = int(env.action_space.start)  # type: ignore[attr-defined]
        self.seed = 0
        self.actions: list[int] = []

    def start(self, seed: int) -> Array | int:
        self.seed, self.actions = seed, []
        return self.encode(self.env.reset(seed=self.seed)[0])

    def move(self, action: int) -> tuple[Array | int, float, bool, bool]:
        self.actions.append(action)
        observation, reward, terminated, truncated, _ = self.env.step(action + self.first_action)
        if len(self.parts):
            self.parts[:] = reward
            reward = self.parts.sum()
        return self.encode(observation), float(reward), terminated, truncated


class GymLanes(Foreign):
    def __init__(
        self,
        make: MakeEnv,
        encoding: Encoding,
        ending: int,
        world: World,
        first_seeds: int = FIRST_SEEDS,
    ) -> None:
        """`ending` says whether this environment terminates in success or in failure."""
        self.ending, self.first_seeds = ending, first_seeds
        envs = {at: make() for at in np.ndindex(world.lanes.shape)}
        self._parts = np.zeros((*world.lanes.shape, part_count(envs[0, 0])))
        self.copies = {at: _Lane(env, encoding, self._parts[at]) for at, env in envs.items()}
        fields = ("active", "action", "reward", "ending", "age")
        self.columns = [world.lanes[field] for field in fields]

    def reset(self, world: World) -> None:
        for at, lane in self.copies.items():
            if world.lanes["active"][at]:
                world.observations[at] = lane.start(int(world.lanes["rng"][at]) % self.first_seeds)

    def step(self, world: World) -> None:
        active, actions, rewards, endings, ages = self.columns
        for at, lane in self.copies.items():
            if not active[at]:
                continue
            world.next_observations[at], rewards[at], ended, cut = lane.move(actions.item(at))
            endings[at] = self.ending if ended else TRUNCATED if cut else RUNNING
            ages[at] = len(lane.actions)
            if ended or cut:
                world.first_observations[at] = lane.start(lane.seed + 1)

    def lags(self) -> bool:
        return False

    def wait(self, world: World) -> None:
        pass

    def parts(self) -> Array:
        return self._parts

    def close(self) -> None:
        for lane in self.copies.values():
            lane.env.close()

    def save(self, t: int) -> dict[str, Array]:
        return {
            str(e): np.array([lane.seed, *lane.actions], np.int64)
            for (trial, e), lane in self.copies.items()
            if trial == t
        }

    def restore(self, world: World, t: int, saved: dict[str, Array]) -> bool:
        """Plays each lane's episode again, and says whether that led to the same place."""
        exact = True
        for e in range(world.lanes.shape[1]):
            lane, (seed, *actions) = self.copies[t, e], saved[str(e)].tolist()
            observation, over = lane.start(seed), False
            for action in actions:
                observation, _, ended, cut = lane.move(action)
                if over := ended or cut:
                    break
            expected = world.observations[t, e]
            if over or (np.asarray(observation, expected.dtype) != expected).any():
                world.observations[t, e], exact = lane.start(seed + 1), False
                world.lanes[["age", "score", "shaped_score", "promised"]][t, e] = 0, 0, 0, -1
        return exact
