"""Numbers an environment's actions from 0, and reads its action masks."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from rlbench.core.jit import Array
from rlbench.envs.spaces import Encoding, EnvironmentFault, digits_of, shown, state_count
from rlbench.errors import UserError

_MOST_COMBINATIONS = 2**16


@dataclass(frozen=True)
class Actions:
    """Where an action is several choices, each combination is an action of its own."""

    space: Any

    def check(self) -> None:
        if not isinstance(self.space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
            kind = "continuous" if isinstance(self.space, spaces.Box) else type(self.space).__name__
            raise UserError(
                f"it has {kind} actions, and Q-learning needs Discrete, MultiDiscrete or "
                "MultiBinary ones. One of env.wrappers can offer a few fixed actions."
            )
        if len(self._sizes) > 1 and len(self) > _MOST_COMBINATIONS:
            raise UserError(
                f"{self.space} has {len(self):,} combinations, and Q-learning needs a value for "
                f"each. The limit is {_MOST_COMBINATIONS:,}."
            )

    def __len__(self) -> int:
        return min(state_count(self.space) or 0, 2**62)

    def __getitem__(self, number: int) -> Any:
        """The action as the environment takes it."""
        action = self._all[number]
        return action if isinstance(action, int) else action.copy()

    def number_of(self, action: Any) -> int:
        return int(Encoding(self.space, tabular=True).encode(action))

    @functools.cached_property
    def _all(self) -> Any:
        sizes, firsts = digits_of(self.space)
        if isinstance(self.space, spaces.Discrete):
            return range(firsts[0], firsts[0] + sizes[0])
        combinations = np.indices(sizes).reshape(len(sizes), -1).T + firsts
        return combinations.astype(self.space.dtype).reshape(-1, *self.space.shape)

    @property
    def quickest(self) -> Any:
        """To look actions up in."""
        return list(self._all) if isinstance(self.space, spaces.Discrete) else self

    @functools.cached_property
    def _sizes(self) -> list[int]:
        return digits_of(self.space)[0]

    def allowed(self, mask: Any) -> Array:
        """A flag for each action.

        For several choices, the mask may also have a part for each, in a tuple or end to end.
        """
        sizes = self._sizes
        is_in_parts = isinstance(mask, tuple | list) and len(sizes) > 1 and np.ndim(mask[0]) > 0
        flags = np.concatenate(mask, axis=None) if is_in_parts else np.asarray(mask)
        if flags.dtype.kind not in "biuf" or not ((flags == 0) | (flags == 1)).all():
            raise EnvironmentFault(f"the action mask {shown(mask)} should hold only 0 and 1")
        if flags.shape == (sum(sizes),):
            each = np.split(flags != 0, np.cumsum(sizes)[:-1])
            return functools.reduce(np.logical_and.outer, each).ravel()
        if flags.size != math.prod(sizes):
            raise EnvironmentFault(f"an action mask has {flags.size} entries, for {self.space}")
        return flags.ravel() != 0
