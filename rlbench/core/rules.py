"""The rules of learning, each over one transition. `values` is always [action, head]."""

import math

import numpy as np

from rlbench.core.jit import Array, Record, compiled, size
from rlbench.core.masks import count_allowed, is_allowed, random_action
from rlbench.core.random import below, happens
from rlbench.core.state import FAILED, LIFE_LOST, NEVER, RUNNING, Shape

RULES = ("max", "double", "sarsa", "expected", "mean", "own", "module:function")
MAX, DOUBLE, SARSA, EXPECTED, MEAN, PER_HEAD, HOOKED = range(len(RULES))
_LOOK_AHEAD = sum(1 << rule for rule in (MAX, DOUBLE, SARSA, EXPECTED))  # a bit for each


@compiled
def is_terminal(ending: int) -> bool:
    """Whether no value follows. A time limit cuts an episode short; it doesn't end the task."""
    return ending >= LIFE_LOST


@compiled
def is_over(ending: int) -> bool:
    """Whether the environment starts a new episode."""
    return ending != RUNNING and ending != LIFE_LOST


@compiled
def scheduled(schedule: Record, counters: Array) -> float:
    time = counters[schedule.unit]
    if time >= schedule.stale_at:
        if schedule.exponential:
            value = max(schedule.end, schedule.start * math.exp(schedule.rate * time))
        elif schedule.rate * time < 1:
            value = schedule.start + (schedule.end - schedule.start) * schedule.rate * time
        else:
            value = schedule.end
        schedule.value, schedule.stale_at = value, NEVER if value == schedule.end else time + 1
    return schedule.value


@compiled
def shape_reward(
    scheme: Record, reward: float, ending: int, episode_step: int, approach: float
) -> float:
    """Every built-in reward scheme is a setting of this formula. Steps count from 1."""
    if scheme.changes_nothing:
        return reward
    if (ending == FAILED or ending == LIFE_LOST) and not math.isnan(scheme.failure):
        reward = scheme.failure + (episode_step if scheme.by_time else 0)
    else:
        reward = (
            reward * (episode_step if scheme.by_time else 1)
            + scheme.step
            + scheme.approach * approach
        )
    if episode_step == scheme.bonus_step:
        reward += scheme.bonus
    return min(max(reward * scheme.scale, -scheme.clip), scheme.clip)


@compiled
def _entry(shape: Shape, values: Array, action: int, head: int) -> float:
    """`values[action, head]`, at an offset that the compiler knows if it knows the shape."""
    return values.flat[np.uint64(action * size(shape.heads) + head)]


@compiled
def worth(shape: Shape, values: Array, action: int) -> float:
    total = _entry(shape, values, action, 0)
    for head in range(1, size(shape.heads)):
        total += _entry(shape, values, action, head)
    return total


@compiled
def greedy(shape: Shape, values: Array) -> int:
    """The first of the best actions."""
    return _contest(shape, values)[0]


@compiled
def _contest(shape: Shape, values: Array) -> tuple[int, float, float]:
    """The first best action, its worth, and the runner-up's."""
    best, most, second = 0, worth(shape, values, 0), -np.inf
    for action in range(1, size(shape.actions)):
        value = worth(shape, values, action)
        best = action if value > most else best
        most, second = max(most, value), max(second, min(most, value))
    return best, most, second


@compiled
def epsilon_greedy(shape: Shape, values: Array, epsilon: float, stream: Record) -> int:
    """A random action with probability ε, else a best one. Ties are broken at random."""
    if happens(stream, epsilon):
        return random_action(shape.masked, shape, values, stream)
    best, most, second = _contest(shape, values)
    while second == most:
        best = below(stream, size(shape.actions))
        if worth(shape, values, best) == most:
            break
    return best


@compiled
def next_action(shape: Shape, trial: Record, online: Array, target: Array) -> int:
    """The action that the target rule looks ahead with, or 0 if it needs none.

    max: Watkins, 1989. double: van Hasselt, 2010. sarsa: Rummery and Niranjan, 1994.
    """
    if not _LOOK_AHEAD >> trial.rule & 1:
        return 0
    if trial.rule == SARSA:
        return epsilon_greedy(shape, target, trial.epsilon, trial)
    return greedy(shape, online if trial.rule == DOUBLE else target)


@compiled
def next_value(
    shape: Shape, rule: int, epsilon: float, target: Array, action: int, head: int
) -> float:
    """What the rule expects from the next state."""
    if rule == PER_HEAD:
        return _highest_value(shape, target, head)
    if rule == MEAN:
        return _mean_value(shape, target, head)
    if rule == EXPECTED:
        return _expected_value(shape, target, head, action, epsilon)
    return _entry(shape, target, action, head)


@compiled
def _highest_value(shape: Shape, values: Array, head: int) -> float:
    """Each head takes the action that is best for itself (Laroche et al., 2017)."""
    most = _entry(shape, values, 0, head)
    for action in range(1, size(shape.actions)):
        most = max(most, _entry(shape, values, action, head))
    return most


@compiled
def _mean_value(shape: Shape, values: Array, head: int) -> float:
    """That of random play (van Seijen et al., 2017)."""
    return _total_value(shape, values, head) / count_allowed(shape, values)


@compiled
def _expected_value(shape: Shape, values: Array, head: int, best: int, epsilon: float) -> float:
    """That of ε-greedy play (van Seijen et al., 2009)."""
    exploring = epsilon * _total_value(shape, values, head) / count_allowed(shape, values)
    return (1 - epsilon) * _entry(shape, values, best, head) + exploring


@compiled
def _total_value(shape: Shape, values: Array, head: int) -> float:
    total = 0.0
    for action in range(size(shape.actions)):
        if is_allowed(shape.masked, values, action):
            total += _entry(shape, values, action, head)
    return total
