"""What a policy earns on average in a known model, without playing."""

from typing import NamedTuple

import numpy as np

from rlbench.core.evaluation import is_due
from rlbench.core.jit import (
    Array,
    Common,
    Record,
    Scratch,
    compiled,
    compiled_if_possible,
    kernel,
    part,
)
from rlbench.core.loop import QFunction
from rlbench.core.masks import forbid
from rlbench.core.rules import greedy
from rlbench.core.state import EVALUATING, RUNNING, EnvBatch, my_trials, turn_to
from rlbench.envs.finite import Model
from rlbench.envs.planning import DECIMALS

_NEGLIGIBLE = 1e-18
_SCALE = 10.0**DECIMALS


@part
class Exact(NamedTuple):
    """An evaluator."""

    envs: EnvBatch  # with a copy for each state, which it observes
    scores: Array
    purpose: int
    model: Common[Model]
    max_steps: int
    epsilon: float
    masks: Common[Array]  # [state, action]; it has no rows if all actions are allowed
    actions: Scratch[Array]
    mass: Scratch[Array]
    states: Scratch[Array]

    @compiled_if_possible
    def play(self, trials: Array, first: int, q: QFunction, iterations: int) -> int:
        envs = turn_to(self.envs, first)
        q.values(envs.shape, envs.observations, envs.shape.copies, EVALUATING, envs.values)
        forbid(envs.shape.masked, envs.shape, envs.observations, envs.shape.copies, envs.values)
        self.score_values(trials, first)
        return 1

    @compiled
    def score_values(self, trials: Array, first: int) -> None:
        shape = turn_to(self.envs, first).shape
        for t in my_trials(shape):
            if is_due(trials[t], self.purpose):
                for state in range(len(self.actions)):
                    self.actions[state] = greedy(shape, self.envs.values[t, state])
                self.score_actions(self.scores[t])

    @compiled
    def score_actions(self, score: Record) -> None:
        score.reward = score.length = score.longest = score.truncated = score.illegal_moves = 0.0
        if self.model.outcomes.shape[2] == 1 and not self.epsilon:
            _walk(self.model, self.actions, self.max_steps, score)
        else:
            policy, scratch = (self.actions, self.epsilon, self.masks), (self.mass, self.states)
            _propagate(self.model, policy, self.max_steps, scratch, score)
        score.reward, score.length = _rounded(score.reward), _rounded(score.length)
        score.truncated = _rounded(score.truncated)
        score.illegal_moves, score.is_ready = _rounded(score.illegal_moves), True


@compiled
def _rounded(value: float) -> float:
    return np.rint(value * _SCALE) / _SCALE


@compiled
def _start_chance(model: Model, i: int) -> float:
    return model.start_shares[i] - (model.start_shares[i - 1] if i else 0)


@kernel
def _walk(model: Model, actions: Array, max_steps: int, score: Record) -> None:
    """Where moves are certain, follows each start's path, and skips the laps of any loop.

    A loop shows as a return to a mark, which moves after 1, 2, 4, ... steps (Brent, 1980).
    """
    for i in range(len(model.starts)):
        state, steps, reward, illegal, goes_on = np.uint32(model.starts[i]), 0, 0.0, 0, True
        mark, marked_at, marked_reward, marked_illegal = state, 0, 0.0, 0
        while goes_on and steps < max_steps:
            outcome = model.outcomes[state, actions[state], 0]
            state, goes_on, steps = outcome.state, outcome.ending == RUNNING, steps + 1
            reward, illegal = reward + outcome.reward, illegal + outcome.illegal
            if state == mark and goes_on:
                laps = (max_steps - steps) // (steps - marked_at)
                reward += laps * (reward - marked_reward)
                illegal += laps * (illegal - marked_illegal)
                steps += laps * (steps - marked_at)
            if steps >= 2 * marked_at:
                mark, marked_at, marked_reward, marked_illegal = state, steps, reward, illegal
        chance = _start_chance(model, i)
        score.reward += chance * reward
        score.length += chance * steps
        score.truncated += chance * goes_on
        score.illegal_moves += chance * illegal
        score.longest = max(score.longest, steps)


@kernel
def _propagate(
    model: Model,
    policy: tuple[Array, float, Array],
    max_steps: int,
    scratch: tuple[Array, Array],
    score: Record,
) -> None:
    """Pushes the start distribution forward, a step at a time."""
    (actions, epsilon, masks), (mass, states) = policy, scratch
    count, choices = len(model.starts), model.outcomes.shape[1]
    for i in range(count):
        states[0, i], mass[0, model.starts[i]] = model.starts[i], _start_chance(model, i)
    reward = length = illegal = alive = 0.0
    step = 0
    while count and step < max_steps:
        now, then, found, alive = step % 2, 1 - step % 2, 0, 0.0
        for i in range(count):
            state = states[now, i]
            here, mass[now, state], best = mass[now, state], 0, np.int64(actions[state])
            length, allowed = length + here, choices
            for action in range(choices if epsilon and len(masks) else 0):
                allowed -= not masks[state, action]
            for action in range(0 if epsilon else best, choices if epsilon else best + 1):
                if allowed < choices and not masks[state, action]:
                    continue
                taken = here * (epsilon / allowed + (1 - epsilon) * (action == best))
                for k in range(model.outcomes.shape[2]):
                    outcome = model.outcomes[state, action, k]
                    chance = taken * outcome.probability
                    reward += chance * outcome.reward
                    illegal += chance * outcome.illegal
                    if outcome.ending == RUNNING and chance > _NEGLIGIBLE:
                        if mass[then, outcome.state] == 0:
                            states[then, found] = outcome.state
                            found += 1
                        mass[then, outcome.state] += chance
                        alive += chance
        count, step = found, step + 1
    for i in range(count):
        mass[step % 2, states[step % 2, i]] = 0
    score.reward, score.length, score.truncated = reward, length, alive
    score.illegal_moves, score.longest = illegal, step
