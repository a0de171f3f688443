"""What each family's module defines: its settings, what it needs of a task, and its parts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from rlbench.algos.schedules import Decay, Schedule, Temperature
from rlbench.core.exploration import Explorer, Softmax
from rlbench.core.loop import Memory, QFunction
from rlbench.core.rules import HOOKED, PER_HEAD, RULES
from rlbench.core.state import NEVER, EnvBatch
from rlbench.envs.spaces import Encoding
from rlbench.envs.task import Task, VectorEnv
from rlbench.q.architecture import Architecture, Weights
from rlbench.q.table import Table
from rlbench.sections import Idle, Positive, Reference, Section, Share, Varying

if TYPE_CHECKING:
    from rlbench.config.schema import Config
    from rlbench.trial.spec import TrialSpec


TYPICAL_EPISODE = 100  # steps, for guesses at a trial's cost


class Layout(NamedTuple):
    """How an algorithm sees a task."""

    encoding: Encoding
    heads: int = 1
    net: Architecture | None = None
    backend: str = "compiled"  # or torch
    device: str = "cpu"  # or cuda (any of them) or cuda:N


class Footprint(NamedTuple):
    """One trial's bytes. A GPU takes the network's, and the replay's frames if they fit."""

    host: int
    frames: int = 0
    network: int = 0


@dataclass(frozen=True)
class Setup:
    """All that a block's memory and Q-function are made from. Its trials agree on every shape."""

    specs: Sequence["TrialSpec"]  # one for each trial
    seeds: Sequence[int]
    envs: EnvBatch
    env: VectorEnv
    device: str = "cpu"
    store_device: str = "cpu"
    spare_threads: int = 0


class Algo(Section):
    """The `algo` section. A subclass is chosen by its `family`, which is a `Literal`."""

    family: str
    name: Varying[str]
    reads_objects: ClassVar[bool] = False
    has_network: ClassVar[bool] = False
    ignores_seeds: ClassVar[bool] = False  # so that one run serves all of them

    def layout(self, config: "Config", task: Task) -> Layout:
        """Raises UserError if it can't run on this task."""
        raise NotImplementedError

    def idle(self, config: "Config") -> Iterator[Idle]:
        if config.backend == "torch" and not self.has_network:
            yield Idle("backend", f"algo={self.name} has no network")

    def idle_in(self, spec: "TrialSpec") -> Iterator[Idle]:
        """The idle settings that only the task can reveal."""
        return iter(())

    def footprint(self, spec: "TrialSpec") -> Footprint:
        return Footprint(32 * spec.encoding.shape[0] * spec.actions * spec.heads)

    @classmethod
    def q_from(cls, weights: Sequence[Weights], layout: Layout) -> QFunction:
        """A Q-function that acts on each trial's exported weights."""
        return Table.of(list(weights))


class NonLearner(Algo):
    """One that plays no training episodes."""

    def idle(self, config: "Config") -> Iterator[Idle]:
        yield from super().idle(config)
        settings, why = config.eval, f"algo={self.name} plays no training episodes"
        keys = "budget terms curves eval.unit eval.interim_episodes"
        keys += " eval.keep" * (settings.keep == "best")
        keys += " eval.every" * (settings.every not in (None, "auto"))
        yield Idle(keys + " eval.metric" * (settings.metric == "train_return"), why)


class Learner(Algo):
    """One that trains in the loop."""

    usual_option: ClassVar[str]  # the family's plainest file under conf/algo

    rule: Varying[Literal["max", "double", "sarsa", "expected", "mean"] | Reference]
    gamma: Varying[Share]
    alpha: Varying[Positive]
    alpha_schedule: Varying[Decay]
    epsilon: Varying[Schedule]
    exploration: Literal["epsilon", "softmax"] = "epsilon"
    temperature: Varying[Temperature] = Temperature(
        kind="constant", start=1, end=1, duration=1, decay=None, unit="steps"
    )

    def parts(self, setup: Setup) -> tuple[Memory, QFunction]:
        raise NotImplementedError

    def explorer(self, setup: Setup) -> Explorer | None:
        spec = setup.specs[0]
        return (
            Softmax(1 / spec.heads if spec.net else 1.0) if self.exploration == "softmax" else None
        )

    def exploring(self) -> tuple[float, ...]:
        """The schedule of ε, or of the temperature."""
        schedule = self.temperature if self.exploration == "softmax" else self.epsilon
        return schedule.as_record(schedule.start)

    def schedules(self) -> dict[str, Any]:
        alpha = self.alpha_schedule.as_record(1.0, self.alpha)
        return {"alpha_schedule": alpha, "epsilon_schedule": self.exploring()}

    @property
    def space(self) -> str:
        """The file under conf/space that a search uses by default."""
        return self.family

    @property
    def copies(self) -> int:
        """Of the environment."""
        return 1

    def first_update(self, spec: "TrialSpec") -> tuple[int, dict[str, int]]:
        """Its step, and the settings that decide it."""
        return 1, {}

    def step_seconds(self, spec: "TrialSpec") -> float:
        """A guess, good to a factor of ten, that sizes blocks and the loop's strides."""
        return 5e-8 * spec.heads

    def record_fields(self, spec: "TrialSpec") -> dict[str, Any]:
        """Its settings, as the loop reads them from a trial's record."""
        rule = RULES.index(self.rule) if self.rule in RULES else HOOKED
        is_plain_max = self.rule == "max" and spec.heads == 1
        first = self.first_update(spec)[0]
        return {
            "gamma": self.gamma,
            "rule": PER_HEAD if is_plain_max else rule,  # the same value, with no argmax first
            **self.schedules(),
            "train_every": first,
            "next_update": first,
            "gradient_steps": 1,
            "next_sync": NEVER,
        }

    def idle(self, config: "Config") -> Iterator[Idle]:
        yield from super().idle(config)
        for name, kind in (("epsilon", "epsilon"), ("temperature", "softmax")):
            if self.exploration == kind:
                yield from getattr(self, name).idle(f"algo.{name}")
            else:
                yield Idle(f"algo.{name}", f"algo.exploration isn't {kind}", "algo.exploration")
        yield from self.alpha_schedule.idle("algo.alpha_schedule")
