"""Learning in a table, and its temporal-difference learners: Q-learning, SARSA and their kin."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, cast

import numpy as np
from pydantic import Field, model_validator

from rlbench.algos.base import Footprint, Layout, Learner, Setup
from rlbench.algos.tiling import Tiling
from rlbench.algos.traces import Traces
from rlbench.core.exploration import Explorer, UpperBound
from rlbench.core.latest import Latest
from rlbench.core.loop import Memory, QFunction
from rlbench.core.window import STEP, Window
from rlbench.envs.spaces import Encoding, state_count
from rlbench.envs.task import Task
from rlbench.errors import UserError
from rlbench.q.table import Table
from rlbench.q.twin_tables import TwinTables
from rlbench.sections import Count, Idle, Number, Rate, Share, Varying

if TYPE_CHECKING:
    from rlbench.config.schema import Config
    from rlbench.trial.spec import TrialSpec

MAX_TABLE_ENTRIES = 2**28
AVERAGING = "1/N"


class Tabular(Learner):
    """What every learner with a table has."""

    usual_option = "q_learning"
    looks_back: ClassVar[bool] = False  # whether it takes `n_step` and `trace`

    alpha: Varying[Rate | Literal["1/N"]]  # type: ignore[assignment]
    initial_value: Varying[Number | Literal["optimistic"]]
    exploration: Literal["epsilon", "softmax", "ucb"] = "epsilon"  # type: ignore[assignment]
    ucb: Varying[Annotated[Number, Field(ge=0)]] = 1.0
    n_step: Count = 1
    trace: Varying[Share] = 0.0
    traces: Varying[Literal["replacing", "accumulating"]] = "replacing"
    cut: Varying[bool] = True
    tiles: Tiling = Tiling()

    def layout(self, config: "Config", task: Task) -> Layout:
        states = state_count(task.observations)
        encoding = Encoding(task.observations, states is not None, is_tiled=states is None)
        check_table_fits(config, task, states or self.tiles.rows(encoding))
        if self.initial_value == "optimistic" and not task.prizes:
            raise UserError("algo.initial_value=optimistic is known only for mazes. Give a number.")
        if self.exploration == "ucb" and encoding.is_tiled:
            raise UserError(
                f"algo.exploration=ucb needs discrete states, and {config.env.setting} has none."
            )
        return Layout(encoding)

    @property
    def space(self) -> str:
        return "table"

    def _rows(self, spec: "TrialSpec") -> int:
        return self.tiles.rows(spec.encoding) if spec.encoding.is_tiled else spec.encoding.shape[0]

    def _tilings(self, spec: "TrialSpec") -> int:
        return self.tiles.tilings if spec.encoding.is_tiled else 1

    def table(self, setup: Setup) -> Table:
        spec = setup.specs[0]
        tables = np.empty((len(setup.specs), self._rows(spec), spec.actions))
        firsts = np.array([_initial_value(each) for each in setup.specs]) / self._tilings(spec)
        tables[...] = firsts[:, None, None]
        tiles = self.tiles.tiles(spec.encoding) if spec.encoding.is_tiled else None
        return Table(tables, tiles, np.zeros_like(tables) if self.alpha == AVERAGING else None)

    def q_function(self, setup: Setup) -> QFunction:
        return TwinTables.of(self.table(setup)) if self.rule == "double" else self.table(setup)

    def explorer(self, setup: Setup) -> Explorer | None:
        if self.exploration != "ucb":
            return super().explorer(setup)
        spec = setup.specs[0]
        return UpperBound(np.zeros((len(setup.specs), self._rows(spec), spec.actions)))

    def schedules(self) -> dict[str, Any]:
        steady = self.alpha_schedule.model_copy(update={"kind": "constant"})
        return {
            "alpha_schedule": steady.as_record(1.0)
            if self.alpha == AVERAGING
            else self.alpha_schedule.as_record(1.0, float(self.alpha)),
            "epsilon_schedule": steady.as_record(self.ucb)
            if self.exploration == "ucb"
            else self.exploring(),
        }

    def shapes(self) -> tuple[object, ...]:
        return *super().shapes(), self.rule == "double", self.alpha == AVERAGING

    def footprint(self, spec: "TrialSpec") -> Footprint:
        return Footprint(32 * self._rows(spec) * spec.actions * (1 + (self.alpha == AVERAGING)))

    def step_seconds(self, spec: "TrialSpec") -> float:
        return super().step_seconds(spec) * self._tilings(spec)

    def idle(self, config: "Config") -> Iterator[Idle]:
        yield from super().idle(config)
        if self.alpha == AVERAGING:
            yield Idle("algo.alpha_schedule", "algo.alpha is 1/N", "algo.alpha")
        if self.exploration != "ucb":
            yield Idle("algo.ucb", "algo.exploration isn't ucb", "algo.exploration")
        if not self.looks_back:
            keys = "algo.n_step algo.trace algo.traces algo.cut"
            yield Idle(keys, f"algo={self.name} has no n-step or λ version")

    def idle_in(self, spec: "TrialSpec") -> Iterator[Idle]:
        if not spec.encoding.is_tiled:
            yield Idle("algo.tiles", "these states are discrete, so each has its own row")


class TemporalDifference(Tabular):
    looks_back = True

    family: Literal["table"]

    @model_validator(mode="after")
    def _looks_back_one_way(self) -> Self:
        if self.trace and self.n_step > 1:
            raise ValueError("a table takes algo.n_step or algo.trace, but not both")
        if self.trace and self.rule == "double":
            raise ValueError("Double Q-learning has no traces; use algo.n_step")
        return self

    @property
    def _is_greedy(self) -> bool:
        return self.rule in ("max", "double")

    def parts(self, setup: Setup) -> tuple[Memory, QFunction]:
        spec, each = setup.specs[0], [cast(Self, spec.config.algo) for spec in setup.specs]
        cuts, longest = np.array([a.cut and a._is_greedy for a in each]), spec.task.max_steps
        if self.trace:
            q, replaces = self.table(setup), np.array([a.traces == "replacing" for a in each])
            traces = Traces.of(setup.envs, q, longest * self._tilings(spec), replaces, cuts)
            return cast(Memory, traces), q
        if self.n_step > 1:
            return Window.of(setup.envs, min(self.n_step, longest), cuts), self.q_function(setup)
        return Latest.of(setup.envs), self.q_function(setup)

    def shapes(self) -> tuple[object, ...]:
        return *super().shapes(), self.trace > 0

    def footprint(self, spec: "TrialSpec") -> Footprint:
        window = window_bytes(spec, min(self.n_step, spec.task.max_steps))
        traces = 20 * self._rows(spec) * spec.actions * (self.trace > 0)
        return Footprint(super().footprint(spec).host + window + traces)

    def step_seconds(self, spec: "TrialSpec") -> float:
        return super().step_seconds(spec) * (3 if self.trace else 1)

    def record_fields(self, spec: "TrialSpec") -> dict[str, Any]:
        return super().record_fields(spec) | {"trace": self.trace}

    def idle(self, config: "Config") -> Iterator[Idle]:
        yield from super().idle(config)
        if not self.trace:
            yield Idle("algo.traces", "algo.trace is 0", "algo.trace")
        if not self._is_greedy:
            yield Idle("algo.cut", "it is for the rules max and double", "algo.rule")
        elif not self.trace and self.n_step == 1:
            yield Idle("algo.cut", "algo.trace is 0 and algo.n_step is 1", "algo.trace algo.n_step")


def window_bytes(spec: "TrialSpec", length: int) -> int:
    return length * (STEP.itemsize + spec.encoding.bytes)


def _initial_value(spec: "TrialSpec") -> float:
    algo, reward = cast(Tabular, spec.config.algo), spec.config.reward
    if algo.initial_value != "optimistic":
        return algo.initial_value
    shaped = (np.array(spec.task.prizes) + reward.step) * reward.scale
    return shaped.clip(0, reward.clip).sum()


def check_table_fits(config: "Config", task: Task, rows: int | None) -> None:
    if rows is None or rows * int(task.actions.n) > MAX_TABLE_ENTRIES:
        problem = "continuous observations" if rows is None else "too many states for one"
        raise UserError(
            f"algo={config.algo.name} keeps a table, and {config.env.setting} has {problem}. "
            "Use algo=dqn."
        )
