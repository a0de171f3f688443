"""Dyna-Q: each real step is followed by some that a learned model replays (Sutton, 1990)."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from rlbench.algos.base import Footprint, Layout, Setup
from rlbench.algos.table import Tabular
from rlbench.core.jit import Array, compiled, part, size
from rlbench.core.latest import describe
from rlbench.core.loop import Memory, QFunction, copy, fit
from rlbench.core.random import below
from rlbench.core.state import Batch, Block, State, my_trials, new_batch, new_observations, record
from rlbench.envs.task import Task
from rlbench.errors import UserError
from rlbench.sections import Varying, Whole

if TYPE_CHECKING:
    from rlbench.config.schema import Config
    from rlbench.trial.spec import TrialSpec

OUTCOME = record(reward="f8", discount="f8", action="u4", is_known="?")


class Dyna(Tabular):
    usual_option = "dyna_q"

    family: Literal["dyna"]
    planning_steps: Varying[Annotated[Whole, Field(le=1_000_000)]]

    def layout(self, config: "Config", task: Task) -> Layout:
        found = super().layout(config, task)
        if found.encoding.is_tiled:
            raise UserError(
                f"algo={self.name} needs discrete states, and {config.env.setting} has none."
            )
        if self.rule == "sarsa":
            raise UserError(
                "algo.rule=sarsa needs an action that is played next, and a planned step has none."
            )
        return found

    def parts(self, setup: Setup) -> tuple[Memory, QFunction]:
        envs, spec = setup.envs, setup.specs[0]
        trials, states = len(setup.specs), spec.encoding.shape[0]
        model = Model(
            new_batch(envs, envs.shape.copies),
            new_observations(envs, 1),
            new_observations(envs, 1),
            np.zeros((trials, states, spec.actions), OUTCOME),
            new_observations(envs, states * spec.actions),
            np.zeros((trials, states), np.uint32),
            np.zeros(trials, np.int64),
        )
        return model, self.q_function(setup)

    def footprint(self, spec: "TrialSpec") -> Footprint:
        model = spec.encoding.shape[0] * spec.actions * (OUTCOME.itemsize + spec.encoding.bytes)
        return Footprint(super().footprint(spec).host + model)

    def step_seconds(self, spec: "TrialSpec") -> float:
        return super().step_seconds(spec) * (1 + self.planning_steps)

    def record_fields(self, spec: "TrialSpec") -> dict[str, Any]:
        return super().record_fields(spec) | {"gradient_steps": 1 + self.planning_steps}


@part
class Model(NamedTuple):
    """What each action last did in each state. A step's first update is of that step itself."""

    batch: Batch
    next_observations: Array
    observations: Array
    outcomes: Array  # [trial, state, action]
    successors: Array  # [trial, state and action, feature]
    met: Array  # [trial, place]: the states in which it has acted
    known: Array  # [trial]: of those

    @compiled
    def add(self, block: Block) -> None:
        envs, actions = block.envs, size(block.envs.shape.actions)
        for t in my_trials(envs.shape):
            timestep, state = envs.timesteps[t, 0], np.int64(envs.observations[t, 0, 0])
            is_met = False
            for action in range(actions):
                is_met |= self.outcomes[t, state, action].is_known
            if not is_met:
                self.met[t, self.known[t]] = state
                self.known[t] += 1
            outcome = self.outcomes[t, state, timestep.action]
            describe(outcome, timestep, block.trials[t].gamma)
            outcome.is_known = True
            successor = self.successors[t, state * actions + timestep.action]
            copy(envs.shape.features, envs.next_observations[t, 0], successor)

    @compiled
    def sample(self, block: Block) -> None:
        envs, actions = block.envs, size(block.envs.shape.actions)
        for t in my_trials(envs.shape):
            trial, sample = block.trials[t], self.batch.samples[t, 0]
            state, action = (
                np.int64(envs.observations[t, 0, 0]),
                int(envs.timesteps[t, 0].action),
            )
            if trial.owed_updates < trial.gradient_steps - 1:
                state, action = (
                    np.int64(self.met[t, below(trial, self.known[t])]),
                    below(trial, actions),
                )
                while not self.outcomes[t, state, action].is_known:
                    action = below(trial, actions)
            outcome = self.outcomes[t, state, action]
            sample.action, sample.reward, sample.discount = action, outcome.reward, outcome.discount
            self.observations[t, 0, 0] = state
            copy(
                envs.shape.features,
                self.successors[t, state * actions + action],
                self.next_observations[t, 0],
            )

    @compiled
    def update(self, block: Block, q: QFunction) -> None:
        fit(block, q, self.observations, self.batch)

    def state(self) -> State:
        return {name: getattr(self, name) for name in ("outcomes", "successors", "met", "known")}

    def cut_episode(self, block: Block, t: int, e: int) -> None:
        pass
