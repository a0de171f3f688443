"""Dyna-Q: each real step is followed by some that a learned model replays (Sutton, 1990)."""

from collections.abc import Iterator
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
from rlbench.sections import Count, Idle, Varying, Whole

if TYPE_CHECKING:
    from rlbench.config.schema import Config
    from rlbench.trial.spec import TrialSpec

OUTCOME = record(reward="f8", discount="f8", action="u4")


class Dyna(Tabular):
    usual_option = "dyna_q"

    family: Literal["dyna"]
    planning_steps: Varying[Annotated[Whole, Field(le=1_000_000)]]
    outcomes: Annotated[Count, Field(le=10_000)]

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

    def _kept(self, spec: "TrialSpec") -> int:
        model = spec.task.model
        is_certain = model and model.outcomes.shape[2] == 1 and not model.outcomes["noisy"].any()
        return 1 if is_certain else self.outcomes

    def idle_in(self, spec: "TrialSpec") -> Iterator[Idle]:
        yield from super().idle_in(spec)
        if self._kept(spec) < self.outcomes:
            yield Idle("algo.outcomes", "each action here has only one")

    def parts(self, setup: Setup) -> tuple[Memory, QFunction]:
        envs, spec = setup.envs, setup.specs[0]
        trials, states = len(setup.specs), spec.encoding.shape[0]
        places = states * spec.actions * self._kept(spec)
        model = Model(
            new_batch(envs, envs.shape.copies),
            new_observations(envs, 1),
            new_observations(envs, 1),
            np.zeros((trials, states, spec.actions), np.int64),
            np.zeros((trials, places), OUTCOME),
            new_observations(envs, places),
            np.zeros((trials, states), np.uint32),
            np.zeros(trials, np.int64),
            self._kept(spec),
        )
        return model, self.q_function(setup)

    def footprint(self, spec: "TrialSpec") -> Footprint:
        places = spec.encoding.shape[0] * spec.actions * self._kept(spec)
        model = places * (OUTCOME.itemsize + spec.encoding.bytes)
        return Footprint(super().footprint(spec).host + model)

    def step_seconds(self, spec: "TrialSpec") -> float:
        return super().step_seconds(spec) * (1 + self.planning_steps)

    def record_fields(self, spec: "TrialSpec") -> dict[str, Any]:
        return super().record_fields(spec) | {"gradient_steps": 1 + self.planning_steps}


@part
class Model(NamedTuple):
    """What each action has lately done in each state. A step's first update is of that step."""

    batch: Batch
    next_observations: Array
    observations: Array
    tries: Array  # [trial, state, action]
    outcomes: Array  # [trial, slot]
    successors: Array  # [trial, slot, feature]
    met: Array  # [trial, place]: the states in which it has acted
    known: Array  # [trial]: the count of those
    kept: int  # slots for each state and action

    @compiled
    def slot(self, state: int, action: int, attempt: int) -> int:
        return (state * self.tries.shape[2] + action) * self.kept + attempt % self.kept

    @compiled
    def add(self, block: Block) -> None:
        envs = block.envs
        for t in my_trials(envs.shape):
            timestep, state = envs.timesteps[t, 0], int(envs.observations[t, 0, 0])
            tries, is_met = self.tries[t, state], False
            for action in range(size(envs.shape.actions)):
                is_met |= tries[action] > 0
            if not is_met:
                self.met[t, self.known[t]] = state
                self.known[t] += 1
            slot = self.slot(state, int(timestep.action), tries[timestep.action])
            tries[timestep.action] += 1
            describe(self.outcomes[t, slot], timestep, block.trials[t].gamma)
            copy(envs.shape.features, envs.next_observations[t, 0], self.successors[t, slot])

    @compiled
    def sample(self, block: Block) -> None:
        envs, actions = block.envs, size(block.envs.shape.actions)
        for t in my_trials(envs.shape):
            trial, sample = block.trials[t], self.batch.samples[t, 0]
            state, action = int(envs.observations[t, 0, 0]), int(envs.timesteps[t, 0].action)
            attempt = self.tries[t, state, action] - 1
            if trial.owed_updates < trial.gradient_steps - 1:
                state, action = int(self.met[t, below(trial, self.known[t])]), below(trial, actions)
                while not self.tries[t, state, action]:
                    action = below(trial, actions)
                attempt = below(trial, min(self.tries[t, state, action], self.kept))
            slot = self.slot(state, action, attempt)
            outcome, self.observations[t, 0, 0] = self.outcomes[t, slot], state
            sample.action, sample.reward, sample.discount = action, outcome.reward, outcome.discount
            copy(envs.shape.features, self.successors[t, slot], self.next_observations[t, 0])

    @compiled
    def update(self, block: Block, q: QFunction) -> None:
        fit(block, q, self.observations, self.batch)

    def state(self) -> State:
        return {
            name: getattr(self, name)
            for name in ("tries", "outcomes", "successors", "met", "known")
        }

    def cut_episode(self, block: Block, t: int, e: int) -> None:
        pass
