"""Runs compiled code on a GPU, in launches between which Python can look in."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rlbench.core.jit import Array
from rlbench.core.state import HOOKS
from rlbench.gpu.driver import Stream
from rlbench.gpu.mirror import Mirror, Plan
from rlbench.trial import own_code
from rlbench.trial.history import History
from rlbench.trial.spec import TrialSpec

_SECONDS = 0.25
_SHORTEST_TURN_SECONDS = 0.002
_ALLOWANCE_CPU_SECONDS = 1e-3  # a trial looks at the clock after about this much of a core's work
_MOST_ITERATIONS = 256
_EVALUATION_ITERATIONS = 8


class Launches(contextlib.ExitStack):
    """A GPU's `Strides`. Between launches, Python's copy of the trials' records is the true one."""

    worth_keeping_seconds = 120  # a checkpoint of thousands of trials takes a while to write

    def __init__(
        self,
        spec: TrialSpec,
        plan: Plan,
        records: Array,
        histories: Sequence[History] = (),
        shortest: float = math.inf,
        is_new: bool = False,
    ) -> None:
        super().__init__()
        self.waiting: Callable[[], contextlib.AbstractContextManager[None]] = contextlib.nullcontext
        self._records, self._histories = records, histories
        self._hooks = [leaf for leaf, *_ in plan.rows.pieces if leaf.value.dtype == HOOKS]
        self._seconds = min(_SECONDS, shortest)
        self._turn = self._shortest_turn = min(_SHORTEST_TURN_SECONDS, self._seconds)
        fitting = _ALLOWANCE_CPU_SECONDS / (spec.step_seconds * spec.copies)
        self.lengths = np.array(
            [int(np.clip(fitting, 1, _MOST_ITERATIONS)), _EVALUATION_ITERATIONS]
        )
        self._spent = np.zeros(len(records))
        own = own_code.gpu_modules(spec.hooks()) if self._hooks else []
        with contextlib.ExitStack() as stack:
            self._mirror = Mirror(plan, stack.enter_context(Stream(plan.gpu)), own, is_new)
            self.push(stack.pop_all())

    def take(self, function: Callable[..., bool], *arguments: Any) -> None:
        mirror, loaded = self._mirror, self._mirror.load(function, arguments)
        mirror.send(self._records)
        began = time.perf_counter()
        with self.waiting():
            self._spent = mirror.launch(loaded, self._turn, self.lengths.tolist())
        # Where there are more trials than the GPU can hold at once, each gets a shorter turn.
        turn = self._turn * min(4, self._seconds / (time.perf_counter() - began))
        if turn < self._shortest_turn and np.median(self._spent) > 2 * self._turn:
            self.lengths = -(-self.lengths // 2)  # a single allowance outlasts a turn
        self._turn = min(max(turn, self._shortest_turn), self._seconds)
        mirror.fetch(self._records)
        if any(mirror.read(leaf)["failed"].any() for leaf in self._hooks):
            raise RuntimeError(
                "A function of yours raised an error, which a GPU can't describe. "
                "Run it with device=cpu to see the error."
            )
        for history in self._histories:
            self._empty_logs(history)

    def _empty_logs(self, history: History) -> None:
        """Each trial has a log of its own there."""
        mirror, log = self._mirror, history.log
        counts = mirror.gather(log.used)
        if longest := int(counts.max()):
            history.add(mirror.gather(log.points, longest), where=np.arange(longest) < counts)
            mirror.spread(log.used)

    def seconds_of(self, records: Array, elapsed: float) -> Array:
        return self._spent * (records["work"] > 0)

    def fetch(self, arrays: Any, places: Array) -> None:
        if len(places):
            self._mirror.fetch(arrays, int(places[0]), int(places[-1]) + 1)
