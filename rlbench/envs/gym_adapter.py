"""Any Gymnasium environment, in any number of copies. The compiled loop calls back into Python.

One with a `reward_space` pays a vector of components, as in MO-Gymnasium. Its score is their sum.
"""

import contextlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import gymnasium
import numpy as np

from rlbench.core.callbacks import call_python
from rlbench.core.jit import Array, compiled, kernel, part, size
from rlbench.core.masks import own_features
from rlbench.core.state import RUNNING, TRUNCATED, EnvBatch, Shape, my_trials, record
from rlbench.envs import generators
from rlbench.envs.player import Habits, Known, Player, Rows
from rlbench.envs.task import Use

MakeEnv = Callable[[], gymnasium.Env[Any, Any]]

FIRST_SEEDS = 2**31
"""A copy's episodes count up from a seed below this, since `np.random.seed` takes 32 bits."""

_CALLS = record(move="i8", restart="i8", begin="i8", complain="i8")


def component_count(env: gymnasium.Env[Any, Any]) -> int:
    is_vector = env.has_wrapper_attr("reward_space")
    return gymnasium.spaces.flatdim(env.get_wrapper_attr("reward_space")) if is_vector else 0


@part
class _Callbacks(NamedTuple):
    calls: Array  # [trial, copy]: the addresses of Python functions
    max_steps: int
    has_floats: bool

    @compiled
    def reset(self, envs: EnvBatch) -> None:
        for t in my_trials(envs.shape):
            for e in range(size(envs.shape.copies)):
                if envs.timesteps[t, e].active:
                    call_python(self.calls[t, e].begin, 0)
                    if not _is_sound(envs.shape, envs.observations[t, e], self.has_floats, False):
                        call_python(self.calls[t, e].complain, 1)

    @compiled
    def step(self, envs: EnvBatch) -> None:
        for t in my_trials(envs.shape):
            for e in range(size(envs.shape.copies)):
                if envs.timesteps[t, e].active:
                    _step(self, envs, t, e)

    @compiled
    def lags(self) -> bool:
        return False

    @compiled
    def wait(self, envs: EnvBatch) -> None:
        pass


@compiled
def _step(env: _Callbacks, envs: EnvBatch, t: int, e: int) -> None:
    timestep, calls = envs.timesteps[t, e], env.calls[t, e]
    timestep.episode_step, timestep.ending = timestep.episode_step + 1, RUNNING
    timestep.reward = call_python(calls.move, timestep.action)
    if timestep.ending == RUNNING and timestep.episode_step >= env.max_steps:
        timestep.ending = TRUNCATED
    is_over = timestep.ending != RUNNING
    is_sound = _is_sound(envs.shape, envs.next_observations[t, e], env.has_floats, is_over)
    if not (is_sound and math.isfinite(timestep.reward)):
        call_python(calls.complain, 0)
    if is_over:
        call_python(calls.restart, 0)
        if not _is_sound(envs.shape, envs.first_observations[t, e], env.has_floats, False):
            call_python(calls.complain, 1)


@kernel
def _is_sound(shape: Shape, observation: Array, has_floats: bool, is_over: bool) -> bool:
    """At an episode's end a mask may be empty. It is then filled, so that values stay finite."""
    is_sound, features = True, own_features(shape.masked, shape)
    for i in range(features * has_floats):
        is_sound &= math.isfinite(observation[i])
    is_stuck = features < len(observation)
    for i in range(features, len(observation)):
        is_stuck &= observation[i] == 0
    for i in range(features, len(observation) * (is_stuck & is_over)):
        observation[i] = 1
    return is_sound and (is_over or not is_stuck)


class GymVector(_Callbacks):
    """Compiled code sees only the tuple. The attributes keep alive what its addresses lead to."""

    players: dict[tuple[int, ...], Player]
    _functions: list[Any]
    _components: Array
    _cleanup: contextlib.ExitStack

    @classmethod
    def of(
        cls,
        make: MakeEnv,
        habits: Habits,
        max_steps: int,
        envs: EnvBatch,
        use: Use,
        first_seeds: int = FIRST_SEEDS,
    ) -> Self:
        copies = envs.timesteps.shape
        self = cls(np.zeros(copies, _CALLS), max_steps, envs.observations.dtype.kind == "f")
        self.players, self._functions = {}, []
        known = Known({}, {})
        with contextlib.ExitStack() as cleanup:
            if not (has_own := habits.uses_globals or generators.Redo.has_happened):
                cleanup.enter_context(generators.trusted())
            made = {
                at: generators.OwnGlobals(make()) if has_own else make()
                for at in np.ndindex(copies)
            }
            self._components = np.zeros((*copies, component_count(made[0, 0])))
            for (t, e), env in made.items():
                cleanup.callback(env.close)
                seen = envs.observations, envs.next_observations, envs.first_observations
                now, after, first = (each[t, e] for each in seen)
                sums = self._components[t, e], None if use.infos is None else use.infos[t]
                rows = Rows(now, after, first, envs.timesteps["ending"][t, e:], *sums)
                self.players[t, e] = player = Player(env, habits, use.encoding, rows, known)
                self._functions += (four := _functions(player, envs.timesteps[t, e], first_seeds))
                self.calls[t, e] = tuple(map(id, four))
            self._cleanup = cleanup.pop_all()
        return self

    def components(self) -> Array:
        return self._components

    def close(self) -> None:
        self._cleanup.close()

    def save(self, places: Array) -> dict[str, Array]:
        """For each copy, its episode's seed and then its actions, padded with −1."""
        episodes = [[p.seed, *p.played] for (t, _), p in self.players.items() if t in places]
        padded = np.full((len(episodes), max(map(len, episodes))), -1)
        for row, episode in zip(padded, episodes, strict=True):
            row[: len(episode)] = episode
        return {"episodes": padded.reshape(len(places), -1, padded.shape[1])}

    def restore(self, envs: EnvBatch, t: int, saved: dict[str, Array]) -> bool:
        """Plays each copy's episode again, and says whether that led to the same place."""
        exact = True
        for e, episode in enumerate(saved["episodes"]):
            player, (seed, *actions) = self.players[t, e], episode[episode >= 0].tolist()
            rows, ending = player.rows, player.rows.ending[0]
            rows.ending[0] = RUNNING
            with generators.watched():
                player.start(seed)
                for action in actions:
                    if rows.ending[0] == RUNNING:
                        player.move(action)
            is_over, rows.ending[0] = rows.ending[0] != RUNNING, ending
            if is_over or ((rows.next if actions else rows.first) != rows.now).any():
                player.restart(0)
                rows.now[:], exact = rows.first, False
                fields = ["episode_step", "score", "shaped_score", "promised"]
                envs.timesteps[fields][t, e] = 0, 0, 0, -1
        return exact


def _functions(player: Player, timestep: Any, first_seeds: int) -> list[Callable[[int], float]]:
    """In the order of `_CALLS`."""

    def begin(_: int) -> float:
        player.start(int(timestep["rng"]) % first_seeds)
        player.rows.now[:] = player.rows.first
        return 0.0

    def complain(is_first: int) -> float:
        return player.complain(is_first, timestep["reward"])

    return [player.move, player.restart, begin, complain]
