"""Monte Carlo control: a table learns from whole episodes' returns."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np

from rlbench.algos.base import Footprint, Setup
from rlbench.algos.table import Tabular, window_bytes
from rlbench.core.loop import Memory, QFunction
from rlbench.core.window import Window
from rlbench.sections import Idle

if TYPE_CHECKING:
    from rlbench.trial.spec import TrialSpec


class MonteCarlo(Tabular):
    usual_option = "monte_carlo"

    family: Literal["monte_carlo"]
    first_visit: bool

    def parts(self, setup: Setup) -> tuple[Memory, QFunction]:
        spec, trials = setup.specs[0], len(setup.specs)
        visited = None
        if self.first_visit and not spec.encoding.is_tiled:
            visited = np.zeros((trials, *spec.encoding.shape, spec.actions), np.int64)
        window = Window.of(setup.envs, spec.task.max_steps, np.zeros(trials, bool), visited)
        return window, self.q_function(setup)

    def footprint(self, spec: "TrialSpec") -> Footprint:
        return Footprint(super().footprint(spec).host + window_bytes(spec, spec.task.max_steps))

    def idle_in(self, spec: "TrialSpec") -> Iterator[Idle]:
        yield from super().idle_in(spec)
        if spec.encoding.is_tiled:
            yield Idle("algo.first_visit", "a continuous state is never visited twice")
