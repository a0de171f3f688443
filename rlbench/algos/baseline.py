"""Players that don't learn, run as trials so that they rank beside those that do."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast

import numpy as np

from rlbench.algos.base import Layout, NonLearner
from rlbench.algos.own_rule import load_rule
from rlbench.core.jit import Array, Extent, compiled, part, size
from rlbench.core.loop import QFunction
from rlbench.core.state import Shape, my_trials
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
    name: Literal["random", "greedy", "fixed"]

    def layout(self, config: "Config", task: Task) -> Layout:
        if self.name == "greedy" and not task.greedy_table:
            raise UserError("algo=greedy needs env=snake with env.observation=compact.")
        if self.name == "fixed":
            if config.policy is None:
                raise UserError("algo=fixed plays your own function. Give policy=module:function.")
            load_rule(config.policy)
        return Layout(
            Encoding(task.observations, _is_numbered(task), is_exact=self.name == "fixed")
        )

    def weights(self, spec: "TrialSpec") -> Weights:
        if spec.task.greedy_table and self.name == "greedy":
            return {"table": spec.task.greedy_table()}
        if self.name == "random" and _is_numbered(spec.task):
            return {"table": np.zeros((*spec.encoding.shape, spec.actions)), "random": np.ones(1)}
        return {self.name: np.ones(1)}

    @classmethod
    def q_from(cls, weights: Sequence[Weights], layout: Layout) -> QFunction:
        return (
            super().q_from(weights, layout) if "table" in weights[0] else cast(Any, Indifferent(0))
        )

    def idle(self, config: "Config") -> Iterator[Idle]:
        yield from super().idle(config)
        yield Idle("reward", f"algo={self.name} doesn't learn")
        if config.eval.metric == "interim_return":
            yield Idle("eval.metric", f"algo={self.name} plays no training episodes")


def _is_numbered(task: Task) -> bool:
    return task.model is not None or task.greedy_table is not None


@part
class Indifferent(NamedTuple):
    """A Q-function whose values are all zero."""

    value: int

    @compiled
    def values(
        self, shape: Shape, observations: Array, count: Extent, role: int, out: Array
    ) -> None:
        for t in my_trials(shape):
            for i in range(size(count)):
                for action in range(size(shape.actions)):
                    out[t, i, action, 0] = self.value
