"""A compiled environment behind Gymnasium's interface."""

from typing import Any, ClassVar

import gymnasium
import numpy as np

from rlbench.core.jit import Array
from rlbench.core.state import LIFE_LOST, TIMESTEP, TRUNCATED
from rlbench.envs.spaces import Encoding
from rlbench.envs.task import Task


class SingleEnv(gymnasium.Env[Any, int]):
    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 8}  # type: ignore[misc]

    def __init__(self, task: Task, render_mode: str | None = None) -> None:
        assert task.dynamics is not None
        self.observation_space, self.action_space = task.observations, task.actions
        self.task, self.render_mode = task, render_mode
        self._dynamics = task.dynamics
        self._state = task.dynamics.blank_state()
        by_head = isinstance(task.observations, gymnasium.spaces.MultiDiscrete)
        self._encoding = Encoding(task.observations, by_head, by_head=by_head)
        self._timesteps = np.zeros(1, TIMESTEP)
        self._observation: Array = np.zeros(self._encoding.features, self._encoding.dtype)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._timesteps["rng"] = self.np_random.integers(2**63)
        self._timesteps["episode_step"] = 0
        self._dynamics.start(self._timesteps[0], self._state, self._observation)
        return self._observe(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise ValueError(f"{action!r} isn't an action of {self.action_space}")
        timestep = self._timesteps[0]
        timestep["action"], timestep["episode_step"] = action, timestep["episode_step"] + 1
        self._dynamics.move(timestep, self._state, self._observation)
        ended = bool(timestep["ending"] >= LIFE_LOST)
        cut = not ended and bool(
            timestep["ending"] == TRUNCATED or timestep["episode_step"] >= self.task.max_steps
        )
        return self._observe(), float(timestep["reward"]), ended, cut, {}

    def _observe(self) -> Any:
        if isinstance(self.observation_space, gymnasium.spaces.Discrete):
            return int(self._observation[0])
        space = self.observation_space
        return self._observation.reshape(space.shape or ()).astype(space.dtype)

    def render(self) -> Any:
        return self.task.paint(self._state) if self.render_mode and self.task.paint else None
