"""Dynamic programming on a known model: the planners, and exact returns."""

import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rlbench.core.jit import Array, compiled, kernel
from rlbench.core.state import RUNNING
from rlbench.envs.finite import Model

Sweeps = Iterator[tuple[float, Array]]
"""After each sweep, the largest change in a value, and the Q-table so far."""

_DECIMALS = 9  # of an exact return: beyond these, equally good policies differ by rounding
_TIE = 1e-12
_NEGLIGIBLE = 1e-18
_MOST_BACKUPS = 3e9


@compiled
def _backup(outcomes: Array, values: Array, gamma: float) -> float:
    total = 0.0
    for i in range(len(outcomes)):
        outcome = outcomes[i]
        future = values[outcome.state] if outcome.ending == RUNNING else 0.0
        total += outcome.probability * (outcome.reward + gamma * future)
    return total


@kernel
def _sweep(outcomes: Array, gamma: float, old: Array, new: Array, q: Array, reverse: bool) -> float:
    """One Bellman backup of every state. If `new` is `old`, each sees those before it."""
    change = 0.0
    for i in range(len(outcomes)):
        state, best = len(outcomes) - 1 - i if reverse else i, -np.inf
        for action in range(outcomes.shape[1]):
            q[state, action] = _backup(outcomes[state, action], old, gamma)
            best = max(best, q[state, action])
        change = max(change, abs(best - old[state]))
        new[state] = best
    return change


def value_iteration(model: Model, gamma: float) -> Sweeps:
    """Bellman, 1957. After n sweeps, the values are the best for a horizon of n steps."""
    old, new = np.zeros((2, len(model.outcomes)))
    q = np.zeros(model.outcomes.shape[:2])
    while True:
        yield _sweep(model.outcomes, gamma, old, new, q, False), q
        old, new = new, old


def q_iteration(model: Model, gamma: float) -> Sweeps:
    """Asynchronous: in place, sweeping the states forward and backward by turns."""
    values = np.zeros(len(model.outcomes))
    q = np.zeros(model.outcomes.shape[:2])
    while True:
        for reverse in (False, True):
            yield _sweep(model.outcomes, gamma, values, values, q, reverse), q


def policy_iteration(model: Model, gamma: float) -> Sweeps:
    """Howard, 1960. It starts from a policy that ends its episodes, so γ = 1 works."""
    from scipy import sparse
    from scipy.sparse.linalg import MatrixRankWarning, spsolve

    states = np.arange(len(model.outcomes))
    q, best = np.zeros(model.outcomes.shape[:2]), np.zeros(len(states))
    actions = greedy_actions(model, q)
    while True:
        chosen = model.outcomes[states, actions]
        chances = chosen["probability"] * (chosen["ending"] == RUNNING)
        cells = np.repeat(states, chosen.shape[1]), chosen["state"].ravel()
        moves = sparse.csc_array((chances.ravel(), cells), shape=(len(states),) * 2)
        rewards = (chosen["probability"] * chosen["reward"]).sum(axis=1)
        with warnings.catch_warnings(action="ignore", category=MatrixRankWarning):
            values = spsolve(sparse.identity(len(states), format="csc") - gamma * moves, rewards)
        _sweep(model.outcomes, gamma, values, best, q, False)
        gain = best - q[states, actions]
        improves = gain > _TIE * np.abs(best)
        yield float(gain[improves].max(initial=0)) if np.isfinite(values).all() else np.nan, q
        actions = np.where(improves, q.argmax(axis=1), actions)


PLANNERS: dict[str, Callable[[Model, float], Sweeps]] = {
    planner.__name__: planner for planner in (value_iteration, q_iteration, policy_iteration)
}


def greedy_actions(model: Model, q: Array) -> Array:
    """Of the best actions, one that leads toward an ending.

    With γ = 1, pacing on the spot can be worth as much as walking on, and never finishes.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import shortest_path

    outcomes, end = model.outcomes, len(model.outcomes)
    best = q.max(axis=1, keepdims=True)
    possible = (q >= best - _TIE * np.abs(best))[..., None] & (outcomes["probability"] > 0)
    after = np.where(outcomes["ending"] == RUNNING, outcomes["state"], end).astype(np.int32)
    edges = after[possible], np.nonzero(possible)[0].astype(after.dtype)
    backward = sparse.csr_array((np.ones(len(edges[0])), edges), shape=(end + 1, end + 1))
    steps = shortest_path(backward, unweighted=True, indices=end)
    closer = possible & (steps[after] < steps[:end, None, None])
    progress = (closer * outcomes["probability"]).sum(axis=2)
    return np.where(progress.any(axis=1), progress.argmax(axis=1), q.argmax(axis=1))


def optimal_return(model: Model, max_steps: int) -> float:
    """The best mean return within the time limit, or NaN if finding it would take too long."""
    for sweeps, (change, q) in enumerate(value_iteration(model, 1.0), 1):
        if change < 1e-13 or sweeps == max_steps:
            return round(float(model.start_probabilities() @ q.max(axis=1)), _DECIMALS)
        if sweeps * model.outcomes.size > _MOST_BACKUPS:
            break
    return np.nan


class Expectation(NamedTuple):
    reward: float
    length: float
    truncated: float  # the chance of reaching the time limit
    illegal_moves: float
    longest: float


def evaluate(model: Model, actions: Array, max_steps: int, epsilon: float = 0.0) -> Expectation:
    """What a policy earns on average, found by pushing the start distribution forward."""
    mass = np.zeros((2, len(actions)))
    states = np.zeros((2, len(actions)), np.int64)
    found = _propagate(model, actions, max_steps, epsilon, mass, states)
    return Expectation(*(round(value, _DECIMALS) for value in found))


@kernel
def _propagate(
    model: Model, actions: Array, max_steps: int, epsilon: float, mass: Array, states: Array
) -> tuple[float, float, float, float, float]:
    count, choices = len(model.starts), model.outcomes.shape[1]
    for i in range(count):
        states[0, i] = model.starts[i]
        mass[0, model.starts[i]] = model.start_shares[i] - (model.start_shares[i - 1] if i else 0)
    reward = length = illegal = alive = 0.0
    step = 0
    while count and step < max_steps:
        now, then, found, alive = step % 2, 1 - step % 2, 0, 0.0
        for i in range(count):
            state = states[now, i]
            here, mass[now, state], best = mass[now, state], 0, actions[state]
            length += here
            for action in range(0 if epsilon else best, choices if epsilon else best + 1):
                taken = here * (epsilon / choices + (1 - epsilon) * (action == best))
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
    return reward, length, alive, illegal, float(step)
