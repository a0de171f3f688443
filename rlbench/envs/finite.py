"""Finite Markov decision processes, as tables that serve both simulation and planning."""

from typing import Any, NamedTuple

import numpy as np

from rlbench.core.jit import Array, Record, compiled, part
from rlbench.core.random import normal, uniform
from rlbench.core.state import FAILED, RUNNING, SUCCEEDED, record

OUTCOME = record(probability="f8", reward="f8", state="u4", ending="i1", illegal="?", noisy="?")
"""A `noisy` outcome's reward is the mean of a normal distribution with deviation 1."""


@part
class Model(NamedTuple):
    outcomes: Array  # [state, action, outcome], padded with outcomes of probability 0
    starts: Array  # the states that an episode can start in
    start_shares: Array  # their cumulative probabilities

    @classmethod
    def of(cls, outcomes: Array, start_probabilities: Array) -> "Model":
        starts = np.flatnonzero(start_probabilities)
        shares = np.cumsum(start_probabilities[starts], dtype=float)
        return cls(outcomes, starts, shares / shares[-1])

    def start_probabilities(self) -> Array:
        probabilities = np.zeros(len(self.outcomes))
        probabilities[self.starts] = np.diff(self.start_shares, prepend=0)
        return probabilities

    def blank_state(self) -> Array:
        return np.zeros(1, np.uint32)

    @compiled
    def start(self, timestep: Record, state: Array, observation: Array) -> None:
        share = uniform(timestep)
        which = int(share * len(self.starts))  # right at once if the starts are equally likely
        while which > 0 and self.start_shares[which - 1] > share:
            which -= 1
        while self.start_shares[which] <= share:
            which += 1
        observation[0] = state[0] = self.starts[which]

    @compiled
    def move(self, timestep: Record, state: Array, observation: Array) -> None:
        outcomes, which = self.outcomes[state[0], timestep.action], 0
        if len(outcomes) > 1:
            rest = uniform(timestep) - outcomes[0].probability
            for other in range(1, len(outcomes)):
                if rest >= 0 and outcomes[other].probability > 0:
                    which = other
                    rest -= outcomes[other].probability
                elif other >= 8 and rest < 0:  # in a short row, going on is quicker than guessing
                    break
        outcome = outcomes[which]
        observation[0] = state[0] = outcome.state
        timestep.reward = outcome.reward + normal(timestep) if outcome.noisy else outcome.reward
        timestep.ending = outcome.ending


@part
class MaskedModel(NamedTuple):
    """In its model, a forbidden action does what the first allowed one does.

    So the planners need no mask to find the right values.
    """

    model: Model
    masks: Array  # [state, action]

    @classmethod
    def of(cls, model: Model, masks: Array) -> "MaskedModel":
        masks = masks | ~masks.any(axis=1, keepdims=True)  # no episode goes on from those states
        outcomes = model.outcomes[np.arange(len(masks))[:, None], stand_ins(masks)]
        return cls(model._replace(outcomes=outcomes), masks)

    def blank_state(self) -> Array:
        return self.model.blank_state()

    @compiled
    def start(self, timestep: Record, state: Array, observation: Array) -> None:
        self.model.start(timestep, state, observation)
        self.show_mask(state, observation)

    @compiled
    def move(self, timestep: Record, state: Array, observation: Array) -> None:
        self.model.move(timestep, state, observation)
        self.show_mask(state, observation)

    @compiled
    def show_mask(self, state: Array, observation: Array) -> None:
        mask = self.masks[state[0]]
        for action in range(len(mask)):
            observation[1 + action] = mask[action]


def stand_ins(masks: Array) -> Array:
    """For each state and action, that action if it is allowed, and else the first that is."""
    return np.where(masks, np.arange(masks.shape[1]), masks.argmax(axis=1, keepdims=True))


def from_gymnasium(
    env: Any, failure_reward: float | None = None, illegal_reward: float | None = None
) -> Model:
    """The table doesn't mark failures or illegal moves, so their rewards identify them."""
    outcomes = read_table(env.P, len(env.P), len(env.P[0]))
    rewards, endings = outcomes["reward"], outcomes["ending"]
    endings[(endings == SUCCEEDED) & (rewards == failure_reward)] = FAILED
    outcomes["illegal"] = rewards == illegal_reward
    return Model.of(outcomes, env.initial_state_distrib)


def read_table(table: Any, states: int, actions: int, ending: int = SUCCEEDED) -> Array:
    """`table[state][action]` lists (probability, next state, reward, terminated)."""
    rows = [table[state][action] for state, action in np.ndindex(states, actions)]
    outcomes = np.zeros((len(rows), max(map(len, rows))), OUTCOME)
    for row, listed in zip(outcomes, rows, strict=True):
        for i, (probability, after, reward, done) in enumerate(listed):
            row[i] = probability, reward, after, ending if done else RUNNING, False, False
    return outcomes.reshape(states, actions, -1)
