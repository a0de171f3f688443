"""Dynamic programming on a known model."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from rlbench.algos.base import Layout, NonLearner
from rlbench.envs import planning
from rlbench.envs.finite import Model
from rlbench.envs.spaces import Encoding
from rlbench.envs.task import Task
from rlbench.errors import UserError
from rlbench.sections import Count, Share

if TYPE_CHECKING:
    from rlbench.config.schema import Config


class Planner(NonLearner):
    ignores_seeds = True

    family: Literal["planner"]
    name: Literal["value_iteration", "q_iteration", "policy_iteration"]
    gamma: Share
    tolerance: Annotated[float, Field(ge=0)]
    max_sweeps: Count

    def layout(self, config: "Config", task: Task) -> Layout:
        if task.model is None:
            raise UserError(
                f"algo={self.name} needs a known model, which {config.env.setting} doesn't have. "
                "Use a learner such as algo=dqn, or env=maze, taxi, cliff, frozenlake or mdp."
            )
        if config.reward.by_time or config.reward.bonus:
            raise UserError(
                f"reward.{'by_time' if config.reward.by_time else 'bonus'} depends on time, which "
                f"algo={self.name} can't see. Leave it out, or use a learner such as algo=sarsa."
            )
        return Layout(Encoding(task.observations, tabular=True))

    def sweeps(self, model: Model) -> planning.Sweeps:
        return planning.PLANNERS[self.name](model, self.gamma)
