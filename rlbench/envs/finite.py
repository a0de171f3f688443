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
        outcome = outcomes[which]
        observation[0] = state[0] = outcome.state
        timestep.reward = outcome.reward + normal(timestep) if outcome.noisy else outcome.reward
        timestep.ending = outcome.ending


def from_gymnasium(
    env: Any, failure_reward: float | None = None, illegal_reward: float | None = None
) -> Model:
    """The table doesn't mark failures or illegal moves, so their rewards identify them."""
    most = max(len(listed) for row in env.P.values() for listed in row.values())
    outcomes = np.zeros((len(env.P), len(env.P[0]), most), OUTCOME)
    for state, row in env.P.items():
        for action, listed in row.items():
            for i, (probability, after, reward, done) in enumerate(listed):
                ending = (FAILED if reward == failure_reward else SUCCEEDED) if done else RUNNING
                illegal = reward == illegal_reward
                outcomes[state, action, i] = probability, reward, after, ending, illegal, False
    return Model.of(outcomes, env.initial_state_distrib)
