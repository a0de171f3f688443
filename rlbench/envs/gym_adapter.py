"""Any Gymnasium environment with discrete actions, in any number of copies.

One with a `reward_space` pays a vector of components, as in MO-Gymnasium. Its score is their sum.
"""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from rlbench.core.jit import Array, Foreign
from rlbench.core.state import RUNNING, TRUNCATED, EnvBatch
from rlbench.envs.spaces import Encoding

MakeEnv = Callable[[], gymnasium.Env[Any, Any]]

FIRST_SEEDS = 2**31
"""A copy's episodes count up from a seed below this, since `np.random.seed` takes 32 bits."""


def component_count(env: gymnasium.Env[Any, Any]) -> int:
    is_vector = env.has_wrapper_attr("reward_space")
    return gymnasium.spaces.flatdim(env.get_wrapper_attr("reward_space")) if is_vector else 0


class _Copy:
    """Every episode has a seed of its own, so its seed and actions are enough to restore it."""

    def __init__(self, env: gymnasium.Env[Any, Any], encoding: Encoding, components: Array) -> None:
        self.env, self.encode, self.components = env, encoding.encode, components
        self.first_action = int(env.action_space.start)  # type: ignore[attr-defined]
        self.seed = 0
        self.actions: list[int] = []

    def start(self, seed: int) -> Array | int:
        self.seed, self.actions = seed, []
        return self.encode(self.env.reset(seed=self.seed)[0])

    def move(self, action: int) -> tuple[Array | int, float, bool, bool]:
        self.actions.append(action)
        observation, reward, terminated, truncated, _ = self.env.step(action + self.first_action)
        if len(self.components):
            self.components[:] = reward
            reward = self.components.sum()
        return self.encode(observation), float(reward), terminated, truncated


class GymVector(Foreign):
    def __init__(
        self,
        make: MakeEnv,
        encoding: Encoding,
        ending: int,
        envs: EnvBatch,
        first_seeds: int = FIRST_SEEDS,
    ) -> None:
        """`ending` says whether this environment terminates in success or in failure."""
        self.ending, self.first_seeds = ending, first_seeds
        made = {at: make() for at in np.ndindex(envs.timesteps.shape)}
        self._components = np.zeros((*envs.timesteps.shape, component_count(made[0, 0])))
        self.copies = {at: _Copy(env, encoding, self._components[at]) for at, env in made.items()}
        fields = ("active", "action", "reward", "ending", "episode_step")
        self.columns = [envs.timesteps[field] for field in fields]

    def reset(self, envs: EnvBatch) -> None:
        for at, copy in self.copies.items():
            if envs.timesteps["active"][at]:
                envs.observations[at] = copy.start(
                    int(envs.timesteps["rng"][at]) % self.first_seeds
                )

    def step(self, envs: EnvBatch) -> None:
        active, actions, rewards, endings, lengths = self.columns
        for at, copy in self.copies.items():
            if not active[at]:
                continue
            envs.next_observations[at], rewards[at], ended, cut = copy.move(actions.item(at))
            endings[at] = self.ending if ended else TRUNCATED if cut else RUNNING
            lengths[at] = len(copy.actions)
            if ended or cut:
                envs.first_observations[at] = copy.start(copy.seed + 1)

    def lags(self) -> bool:
        return False

    def wait(self, envs: EnvBatch) -> None:
        pass

    def components(self) -> Array:
        return self._components

    def close(self) -> None:
        for copy in self.copies.values():
            copy.env.close()

    def save(self, places: Array) -> dict[str, Array]:
        """For each copy, its episode's seed and then its actions, padded with −1."""
        episodes = [[c.seed, *c.actions] for (t, _), c in self.copies.items() if t in places]
        padded = np.full((len(episodes), max(map(len, episodes))), -1)
        for row, episode in zip(padded, episodes, strict=True):
            row[: len(episode)] = episode
        return {"episodes": padded.reshape(len(places), -1, padded.shape[1])}

    def restore(self, envs: EnvBatch, t: int, saved: dict[str, Array]) -> bool:
        """Plays each copy's episode again, and says whether that led to the same place."""
        exact = True
        for e, episode in enumerate(saved["episodes"]):
            copy, (seed, *actions) = self.copies[t, e], episode[episode >= 0].tolist()
            observation, over = copy.start(seed), False
            for action in actions:
                observation, _, ended, cut = copy.move(action)
                if over := ended or cut:
                    break
            expected = envs.observations[t, e]
            if over or (np.asarray(observation, expected.dtype) != expected).any():
                envs.observations[t, e], exact = copy.start(seed + 1), False
                envs.timesteps[["episode_step", "score", "shaped_score", "promised"]][t, e] = (
                    0,
                    0,
                    0,
                    -1,
                )
        return exact
