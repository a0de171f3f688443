"""Runs compiled code in strides, so that Python can look in every so often."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rlbench.core import hooks
from rlbench.core.jit import Array, run_time, size
from rlbench.core.state import NEVER, Shape
from rlbench.envs import generators
from rlbench.trial.spec import TrialSpec

_SECONDS = 0.05
_LONGEST_SECONDS = 0.4


class Strides:
    """An allowance of iterations for training and one for evaluating. Each adapts to its pace."""

    worth_keeping_seconds = 10  # a shorter trial is retrained if its budget is ever extended

    def __init__(self, spec: TrialSpec, shape: Shape, shortest: float = math.inf) -> None:
        """A budget of time is checked only between strides, so it may ask for `shortest` ones."""
        # Looking in on a large population takes a while, so it is done less often.
        self.seconds = min(_SECONDS * max(1, size(shape.trials) / 64), _LONGEST_SECONDS)
        self.seconds = min(self.seconds, shortest)
        # A warm-up's steps are far quicker than those that follow it, so they set no pace.
        iteration = spec.step_seconds * size(shape.trials) * size(shape.copies)
        longest = _LONGEST_SECONDS / iteration if iteration and spec.device == "cpu" else NEVER
        self.most = np.array([max(1, int(longest)), NEVER])
        is_bold = spec.releases_the_gil and self.seconds < shortest
        self._used = 0
        self.lengths = np.array([self.most[0] // 64 + 1, 64] if is_bold else [1, 1])

    def take(self, function: Callable[..., bool], *arguments: Any) -> None:
        """Calls the function with an allowance added."""
        allowance, began = self.lengths.copy(), run_time()
        with generators.watched(), hooks.errors_raised():
            function(*arguments, allowance)
        self._used = int((self.lengths - allowance).sum())
        factor = min(4, self.seconds / max(run_time() - began, 1e-6))
        adapted = (self.lengths * factor).astype(np.int64).clip(1, self.most)
        self.lengths = np.where(allowance == 0, adapted, self.lengths)

    def seconds_of(self, records: Array, elapsed: float) -> Array:
        """Each trial's part of the time that the last stride took."""
        return elapsed * records["work"] / max(1, self._used)

    def fetch(self, arrays: Any, places: Array) -> None:
        """Makes these trials' rows of the arrays fit for Python to read. Here they always are."""
