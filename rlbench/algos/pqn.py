"""A network that learns Q(λ) from parallel environments, without replay (Gallici et al., 2024)."""

from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import model_validator

from rlbench.algos.base import Footprint, Setup
from rlbench.algos.network import Network
from rlbench.core.loop import Memory, QFunction
from rlbench.core.rollout import Rollout
from rlbench.sections import Count, Share, Varying

if TYPE_CHECKING:
    from rlbench.trial.spec import TrialSpec


class Parallel(Network):
    usual_option = "pqn"

    family: Literal["rollout"]
    rollout: Count
    epochs: Count
    trace: Varying[Share]

    @model_validator(mode="after")
    def _fills_a_batch(self) -> Self:
        if self.batch_size > self.envs * self.rollout:
            raise ValueError(
                f"algo.batch_size can't exceed algo.envs × algo.rollout, {self.envs * self.rollout}"
            )
        return self

    def parts(self, setup: Setup) -> tuple[Memory, QFunction]:
        memory = Rollout.of(setup.envs, self.rollout, self.batch_size, self.epochs)
        return memory, self.new_q(setup, has_target=False)

    @property
    def updates_a_step(self) -> float:
        return self.epochs / self.batch_size

    def first_update(self, spec: "TrialSpec") -> tuple[int, dict[str, int]]:
        return self.rollout * self.envs, {"algo.rollout": self.rollout, "algo.envs": self.envs}

    def record_fields(self, spec: "TrialSpec") -> dict[str, Any]:
        return super().record_fields(spec) | {"trace": self.trace}

    def footprint(self, spec: "TrialSpec") -> Footprint:
        rows = 2 * (self.rollout + 2) * self.envs
        return Footprint(rows * (spec.encoding.bytes + 64), 0, self.network_bytes(spec))
