"""Dynamic programming on a known model: the planners, and the optimum."""

import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rlbench.core.jit import Array, Extent, extent, fixed, kernel, size
from rlbench.core.state import RUNNING
from rlbench.envs.finite import Model

Sweeps = Iterator[tuple[float, Array]]
"""After each sweep, the largest change in a value, and the Q-table so far."""

DECIMALS = 9  # of an exact return: beyond these, equally good policies differ by rounding
_TIE = 1e-12
_MOST_BACKUPS = 3e9
_WORTH_A_SEARCH = 5000  # states


class _Packed(NamedTuple):
    """A model without its idle states, in as few bytes as can be: sweeps are bound by memory."""

    states: Array
    after: Array  # [state, action, outcome]; an ending leads to one more state, worth 0
    rewards: Array
    chances: Array
    actions: Extent
    outcomes: Extent

    @classmethod
    def of(cls, model: Model) -> "_Packed":
        count, actions, outcomes = model.outcomes.shape
        goes_on = model.outcomes["ending"] == RUNNING
        states = np.flatnonzero((goes_on | (model.outcomes["reward"] != 0)).any(axis=(1, 2)))
        kept = model.outcomes[states]
        after = np.where(goes_on[states], kept["state"], np.uint32(count))
        arrays = states.astype(np.uint32), after, kept["reward"].copy(), kept["probability"].copy()
        return cls(*arrays, fixed(actions) if actions <= 8 else actions, extent(outcomes))


@kernel
def _sweep(model: _Packed, gamma: float, old: Array, new: Array, q: Array, reverse: bool) -> float:
    """One Bellman backup of every state. If `new` is `old`, each sees those before it."""
    change, actions, outcomes = 0.0, size(model.actions), size(model.outcomes)
    for turn in range(len(model.states)):
        i = len(model.states) - 1 - turn if reverse else turn
        state, best = model.states[np.uint64(i)], -np.inf
        for action in range(actions):
            total = 0.0
            for outcome in range(outcomes):
                at = np.uint64((i * actions + action) * outcomes + outcome)
                value = model.rewards.flat[at] + gamma * old[model.after.flat[at]]
                total = total + model.chances.flat[at] * value if outcomes > 1 else value
            q.flat[np.uint64(state * actions + action)], best = total, max(best, total)
        change = max(change, abs(best - old[state]))
        new[state] = best
    return change


def value_iteration(model: Model, gamma: float) -> Sweeps:
    """Bellman, 1957. After n sweeps, the values are the best for a horizon of n steps."""
    old, new = np.zeros((2, len(model.outcomes) + 1))
    q, packed = np.zeros(model.outcomes.shape[:2]), _Packed.of(model)
    while True:
        yield _sweep(packed, gamma, old, new, q, False), q
        old, new = new, old


def q_iteration(model: Model, gamma: float) -> Sweeps:
    """Asynchronous: in place, sweeping the states forward and backward by turns."""
    values = np.zeros(len(model.outcomes) + 1)
    q, packed = np.zeros(model.outcomes.shape[:2]), _Packed.of(model)
    while True:
        for reverse in (False, True):
            yield _sweep(packed, gamma, values, values, q, reverse), q


def policy_iteration(model: Model, gamma: float) -> Sweeps:
    """Howard, 1960. It starts from a policy that ends its episodes, so γ = 1 works."""
    from scipy import sparse
    from scipy.sparse.linalg import MatrixRankWarning, spsolve

    states = np.arange(len(model.outcomes))
    q, best = np.zeros(model.outcomes.shape[:2]), np.zeros(len(states))
    actions, packed = greedy_actions(model, q), _Packed.of(model)
    while True:
        chosen = model.outcomes[states, actions]
        chances = chosen["probability"] * (chosen["ending"] == RUNNING)
        cells = np.repeat(states, chosen.shape[1]), chosen["state"].ravel()
        moves = sparse.csc_array((chances.ravel(), cells), shape=(len(states),) * 2)
        rewards = (chosen["probability"] * chosen["reward"]).sum(axis=1)
        with warnings.catch_warnings(action="ignore", category=MatrixRankWarning):
            values = spsolve(sparse.identity(len(states), format="csc") - gamma * moves, rewards)
        _sweep(packed, gamma, np.append(values, 0), best, q, False)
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
    is_large = len(model.outcomes) > _WORTH_A_SEARCH
    if is_large and (cheapest := _cheapest_way(model, max_steps)) is not None:
        return round(cheapest, DECIMALS)
    for sweeps, (change, q) in enumerate(value_iteration(model, 1.0), 1):
        if change < 1e-13 or sweeps == max_steps:
            return round(float(model.start_probabilities() @ q.max(axis=1)), DECIMALS)
        if sweeps * model.outcomes.size > _MOST_BACKUPS:
            break
    return np.nan


def _cheapest_way(model: Model, max_steps: int) -> float | None:
    """The optimum by Dijkstra's search, where moves are certain and each costs something."""
    from scipy import sparse
    from scipy.sparse.csgraph import dijkstra

    moves = model.outcomes[..., 0]
    goes_on, rewards = moves["ending"] == RUNNING, moves["reward"]
    mildest = rewards[goes_on].max(initial=-np.inf)
    if model.outcomes.shape[2] > 1 or len(model.starts) > 1 or not -np.inf < mildest < 0:
        return None
    # Of several moves between two states only the cheapest may stay, since a matrix adds them.
    order = np.argsort(-rewards[goes_on], kind="stable")
    edges = np.nonzero(goes_on)[0][order], moves["state"][goes_on][order].astype(np.int64)
    _, firsts = np.unique(edges[0] * len(moves) + edges[1], return_index=True)
    ends = tuple(side[firsts].astype(np.int32) for side in edges)
    graph = sparse.csr_array((-rewards[goes_on][order][firsts], ends), shape=(len(moves),) * 2)
    costs = dijkstra(graph, indices=model.starts[0])
    returns = np.where(goes_on, -np.inf, rewards - costs[:, None])
    state, best = returns.max(axis=1).argmax(), returns.max()
    # That way must fit the time limit, and beat wandering until it.
    is_best = costs[state] / -mildest < max_steps and best >= max_steps * mildest
    return float(best) if is_best else None
