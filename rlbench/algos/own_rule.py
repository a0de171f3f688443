"""A user's own fixed policy, in the place of a Q-function."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from rlbench.core.jit import Array, Extent, Foreign, size
from rlbench.core.state import Shape
from rlbench.envs.actions import Actions
from rlbench.envs.spaces import Encoding, EnvironmentFault, shown
from rlbench.envs.task import Task
from rlbench.errors import UserError
from rlbench.importing import load_function

_CHECKED_CALLS = 1000


def load_rule(reference: str) -> Callable[[Any, Array], Any]:
    """The user's function may leave out its second parameter, the mask."""
    function = load_function("policy", reference)
    parameters = inspect.signature(function).parameters
    if "mask" in parameters:
        return load_function("policy", reference, ("observation", "mask"))
    load_function("policy", reference, ("observation",))
    return lambda observation, mask: function(observation)


class OwnRule(Foreign):
    """A Q-function that gives 1 to the action of the user's function, and 0 to the others."""

    def __init__(self, reference: str, encoding: Encoding, task: Task) -> None:
        actions = Actions(task.actions if task.choices is None else task.choices)
        self._as_given = task.as_given or (lambda observation: observation)
        self._rule, self._name = load_rule(reference), f"policy={reference}"
        self._encoding, self._actions, self._checks_left = encoding, actions, _CHECKED_CALLS

    def values(
        self, shape: Shape, observations: Array, count: Extent, role: int, out: Array
    ) -> None:
        for t in range(shape.first, shape.first + size(shape.trials)):
            out[t] = 0
            for i in range(size(count)):
                out[t, i, self._choose(observations[t, i])] = 1

    def _choose(self, row: Array) -> int:
        features, mask = np.split(row, [self._encoding.features])
        mask = mask != 0 if len(mask) else np.ones(len(self._actions), bool)
        observation = self._as_given(self._encoding.decode(features))
        action = self._rule(observation, mask)
        try:
            number = self._actions.number_of(action)
        except EnvironmentFault:
            raise UserError(
                f"{self._name} gave {shown(action)}, not in {self._actions.space}."
            ) from None
        if not mask[number]:
            raise UserError(
                f"{self._name} gave {shown(action)} for {shown(observation)}, against the mask."
            )
        if self._checks_left:
            self._checks_left -= 1
            if self._actions.number_of(self._rule(observation, mask)) != number:
                raise UserError(
                    f"{self._name} gave two actions for {shown(observation)}. It must depend on "
                    "nothing else; eval.epsilon adds random actions."
                )
        return number
