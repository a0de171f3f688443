"""Players that don't learn, run as trials so that they rank beside those that do."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

import numpy as np

from rlbench.algos.base import Layout, NonLearner
from rlbench.envs.spaces import Encoding
from rlbench.envs.task import Task
from rlbench.errors import UserError
from rlbench.q.architecture import Weights
from rlbench.sections import Idle

if TYPE_CHECKING:
    from rlbench.config.schema import Config
    from rlbench.trial.spec import TrialSpec


class Baseline(NonLearner):
    family: Literal["baseline"]
    name: Literal["random", "greedy"]

    def layout(self, config: "Config", task: Task) -> Layout:
        if not (task.greedy_table or (self.name == "random" and task.model is not None)):
            also = ", or a known model" if self.name == "random" else ""
            raise UserError(f"algo={self.name} needs env=snake with env.observation=compact{also}.")
        return Layout(Encoding(task.observations, tabular=True))

    def weights(self, spec: "TrialSpec") -> Weights:
        if self.name == "random":
            return {"table": np.zeros((*spec.encoding.shape, spec.actions)), "random": np.ones(1)}
        assert spec.task.greedy_table is not None
        return {"table": spec.task.greedy_table()}

    def idle(self, config: "Config") -> Iterator[Idle]:
        yield from super().idle(config)
        yield Idle("reward", f"algo={self.name} doesn't learn")
        if config.eval.metric == "interim_return":
            yield Idle("eval.metric", f"algo={self.name} plays no training episodes")
