"""Our compiled versions of Gymnasium's environments, which `env=gym` uses in their place."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from rlbench.core.jit import Array, Record, compiled, part
from rlbench.envs.acrobot import Acrobot
from rlbench.envs.blackjack import Blackjack
from rlbench.envs.mountaincar import MountainCar
from rlbench.envs.simulator import Dynamics
from rlbench.envs.spaces import Encoding

_BY_ENTRY_POINT: dict[object, Any] = {
    "gymnasium.envs.classic_control.acrobot:AcrobotEnv": Acrobot,
    "gymnasium.envs.classic_control.mountain_car:MountainCarEnv": MountainCar,
    "gymnasium.envs.toy_text.blackjack:BlackjackEnv": Blackjack,
}


def has_own_wrappers(env: gymnasium.Env[Any, Any]) -> bool:
    """Besides those that `gymnasium.make` puts on."""
    while isinstance(env, TimeLimit | OrderEnforcing | PassiveEnvChecker):
        env = env.env
    return env is not env.unwrapped


def twin_of(env: gymnasium.Env[Any, Any], ending: int) -> Callable[[Encoding], Dynamics] | None:
    """An environment that a user has registered with wrappers, or subclassed, has none."""
    kind, original = _BY_ENTRY_POINT.get(env.spec and env.spec.entry_point), env.unwrapped
    if kind is None or has_own_wrappers(env):
        return None

    def make(encoding: Encoding) -> Dynamics:
        dynamics = kind.like(original, ending, encoding)
        return Rescaled(dynamics, *encoding.range) if encoding.rescale else dynamics

    return make


@part
class Rescaled(NamedTuple):
    """Does what `Encoding.rescale` asks for."""

    dynamics: Dynamics
    middle: Array
    half_width: Array

    def blank_state(self) -> Array:
        return self.dynamics.blank_state()

    @compiled
    def start(self, timestep: Record, state: Array, observation: Array) -> None:
        self.dynamics.start(timestep, state, observation)
        self.rescale(observation)

    @compiled
    def move(self, timestep: Record, state: Array, observation: Array) -> None:
        self.dynamics.move(timestep, state, observation)
        self.rescale(observation)

    @compiled
    def rescale(self, observation: Array) -> None:
        for i in range(len(observation)):
            observation[i] = (observation[i] - self.middle[i]) / self.half_width[i]
