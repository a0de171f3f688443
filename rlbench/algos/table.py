"""One-step learning in a table: Q-learning, SARSA, Expected SARSA and Double Q-learning."""

from typing import TYPE_CHECKING, Literal, NamedTuple, cast

import numpy as np

from rlbench.algos.base import Layout, Learner, Setup
from rlbench.core.jit import Array, Extent, compiled, part, size
from rlbench.core.latest import Latest
from rlbench.core.loop import Memory, QFunction
from rlbench.core.random import below
from rlbench.core.state import ACTING, ONLINE, Batch, Block, Shape, State, my_trials
from rlbench.envs.spaces import Encoding, state_count
from rlbench.envs.task import Task
from rlbench.errors import UserError
from rlbench.q.table import Table, learn_from_batch
from rlbench.sections import Number, Rate, Varying

if TYPE_CHECKING:
    from rlbench.config.schema import Config
    from rlbench.trial.spec import TrialSpec

MAX_TABLE_ENTRIES = 2**28


class Tabular(Learner):
    """What every learner with a table has."""

    usual_option = "q_learning"

    alpha: Varying[Rate]
    initial_value: Varying[Number | Literal["optimistic"]]

    def layout(self, config: "Config", task: Task) -> Layout:
        check_table_fits(config, task, state_count(task.observations))
        if self.initial_value == "optimistic" and not task.prizes:
            raise UserError("algo.initial_value=optimistic is known only for mazes. Give a number.")
        return Layout(Encoding(task.observations, tabular=True))

    def first_tables(self, setup: Setup) -> Array:
        """Indexed [trial, state, action]."""
        spec = setup.specs[0]
        tables = np.empty((len(setup.specs), *spec.encoding.shape, spec.actions))
        tables[...] = np.array([_initial_value(each) for each in setup.specs])[:, None, None]
        return tables


class OneStep(Tabular):
    family: Literal["table"]

    def parts(self, setup: Setup) -> tuple[Memory, QFunction]:
        memory, tables = Latest.of(setup.envs), self.first_tables(setup)
        if self.rule != "double":
            return memory, Table(tables)
        return memory, TwinTables(np.stack([tables] * 2, axis=1), np.zeros(len(tables), np.int64))

    def shapes(self) -> tuple[object, ...]:
        return *super().shapes(), self.rule == "double"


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


@part
class TwinTables(NamedTuple):
    """Double Q-learning's tables. A coin decides which is the online one for each update."""

    tables: Array  # [trial, 2, state, action]
    online: Array  # [trial]

    @compiled
    def values(
        self, shape: Shape, observations: Array, count: Extent, role: int, out: Array
    ) -> None:
        for t in my_trials(shape):
            chosen = self.online[t] if role == ONLINE else 1 - self.online[t]
            for i in range(size(count)):
                state = observations[t, i, 0]
                for action in range(size(shape.actions)):
                    value = self.tables[t, chosen, state, action]
                    if role <= ACTING:
                        value = (value + self.tables[t, 1 - chosen, state, action]) / 2
                    out[t, i, action, 0] = value

    @compiled
    def fit(self, block: Block, observations: Array, batch: Batch) -> None:
        for t in my_trials(block.envs.shape):
            if block.trials[t].learning:
                learn_from_batch(
                    block.trials[t], self.tables[t, self.online[t]], observations, batch, t
                )
                self.online[t] = below(block.trials[t], 2)

    @compiled
    def sync(self, block: Block) -> None:
        pass

    def export(self, places: Array) -> dict[str, Array]:
        return {"table": self.tables[places].mean(axis=1)}

    def state(self) -> State:
        return {"tables": self.tables, "online": self.online}
