"""How a learner picks its actions. An explorer of None is ε-greedy, and compiles to just that.

Each explorer reads its scheduled number from `trial.epsilon`.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from rlbench.core.jit import Array, Record, compiled, part, size
from rlbench.core.masks import is_allowed
from rlbench.core.random import below, uniform
from rlbench.core.rules import (
    EXPECTED,
    SARSA,
    epsilon_greedy,
    greedy,
    next_action,
    next_value,
    worth,
)
from rlbench.core.state import Shape, State


class Explorer(Protocol):
    def pick(self, shape: Shape, values: Array, trial: Record, t: int, seen: Array) -> int: ...

    def expect(self, shape: Shape, values: Array, trial: Record, best: int, head: int) -> float:
        """The mean value of the actions that it would choose."""

    def tally(self, t: int, seen: Array, action: int) -> None:
        """The action is being played."""

    def state(self) -> State: ...


@compiled
def choose(
    explorer: Explorer | None, shape: Shape, values: Array, trial: Record, t: int, seen: Array
) -> int:
    if explorer is None:
        return epsilon_greedy(shape, values, trial.epsilon, trial)
    return explorer.pick(shape, values, trial, t, seen)


@compiled
def note(explorer: Explorer | None, t: int, seen: Array, action: int) -> None:
    if explorer is not None:
        explorer.tally(t, seen, action)


@compiled
def action_ahead(
    explorer: Explorer | None,
    shape: Shape,
    trial: Record,
    online: Array,
    target: Array,
    t: int,
    seen: Array,
) -> int:
    """SARSA looks ahead with the action that it would play."""
    if explorer is not None:
        if trial.rule == SARSA:
            return explorer.pick(shape, target, trial, t, seen)
    return next_action(shape, trial, online, target)


@compiled
def value_ahead(
    explorer: Explorer | None,
    shape: Shape,
    trial: Record,
    rule: int,
    epsilon: float,
    target: Array,
    action: int,
    head: int,
) -> float:
    if explorer is not None:
        if rule == EXPECTED:
            return explorer.expect(shape, target, trial, action, head)
    return next_value(shape, rule, epsilon, target, action, head)


@part
class Softmax(NamedTuple):
    """An action's chance grows as exp(value / temperature)."""

    per_head: float  # 1 if the heads' sum is the value, and less if their mean is

    @compiled
    def weight(self, shape: Shape, values: Array, trial: Record, action: int, best: int) -> float:
        gap = worth(shape, values, action) - worth(shape, values, best)
        power = gap * (self.per_head / trial.epsilon)
        return math.exp(power) if power > -40 else 0.0  # beside 1, it would round to that

    @compiled
    def pick(self, shape: Shape, values: Array, trial: Record, t: int, seen: Array) -> int:
        best, total = greedy(shape, values), 0.0
        for action in range(size(shape.actions)):
            total += self.weight(shape, values, trial, action, best)
        rest = uniform(trial) * total - 1  # the best action is the likeliest, and its weight is 1
        for action in range(size(shape.actions) if rest >= 0 else 0):
            if action != best:
                rest -= self.weight(shape, values, trial, action, best)
                if rest < 0:
                    return action
        return best

    @compiled
    def expect(self, shape: Shape, values: Array, trial: Record, best: int, head: int) -> float:
        total, weighted = 0.0, 0.0
        for action in range(size(shape.actions)):
            if is_allowed(shape.masked, values, action):
                weight = self.weight(shape, values, trial, action, best)
                total, weighted = total + weight, weighted + weight * values[action, head]
        return weighted / total

    @compiled
    def tally(self, t: int, seen: Array, action: int) -> None:
        pass

    def state(self) -> State:
        return {}


@part
class UpperBound(NamedTuple):
    """The best value plus c √(ln N(s) / N(s, a)). Untried actions go first (Auer et al., 2002)."""

    plays: Array  # [trial, state, action]

    @compiled
    def pick(self, shape: Shape, values: Array, trial: Record, t: int, seen: Array) -> int:
        plays, total = self.plays[t, seen[0]], 0.0
        for action in range(size(shape.actions)):
            total += plays[action]
        doubt, chosen, most, ties = math.log(max(total, 1.0)), 0, -np.inf, 0
        for action in range(size(shape.actions)):
            if not is_allowed(shape.masked, values, action):
                continue
            bonus = trial.epsilon * math.sqrt(doubt / plays[action]) if plays[action] else np.inf
            bound = values[action, 0] + bonus
            if bound > most:
                chosen, most, ties = action, bound, 1
            elif bound == most:
                ties += 1
                chosen = chosen if below(trial, ties) else action
        return chosen

    @compiled
    def expect(self, shape: Shape, values: Array, trial: Record, best: int, head: int) -> float:
        """It tends to the greedy policy."""
        return values[best, head]

    @compiled
    def tally(self, t: int, seen: Array, action: int) -> None:
        self.plays[t, seen[0], action] += 1

    def state(self) -> State:
        return {"plays": self.plays}
