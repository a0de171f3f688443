"""Scores a greedy policy by playing episodes. Nothing here touches a trial's training state."""

import math
from typing import NamedTuple, Protocol

from rlbench.core.jit import Array, Foreign, Record, compiled, compiled_if_possible, part, size
from rlbench.core.loop import Environment, QFunction, follow
from rlbench.core.masks import forbid, random_action
from rlbench.core.random import Purpose, happens, next_seed, start_seeding
from rlbench.core.rules import greedy, is_over
from rlbench.core.state import (
    EVALUATING,
    LIFE_LOST,
    SCORING,
    TRUNCATED,
    VALIDATING,
    EnvBatch,
    my_trials,
    record,
    turn_to,
)
from rlbench.core.team import anyone

MOST_INFOS = 16

SCORE = record(
    reward="f8",
    length="f8",
    longest="f8",
    truncated="f8",  # the share of episodes that reach the time limit
    illegal_moves="f8",
    deviation="f8",
    lives="f8",
    episodes="i8",
    infos=("f8", (MOST_INFOS,)),  # which the environment adds to at each step
    info_count="i8",
    is_open="?",  # while it is, the fields are sums
    is_ready="?",
)
"""The means of one evaluation."""

TALLY = record(rng="u8", played="i8")
"""One copy's progress through an evaluation, and the stream for its random actions."""


class Evaluator(Protocol):
    @property
    def envs(self) -> EnvBatch: ...

    @property
    def scores(self) -> Array: ...

    @property
    def purpose(self) -> int: ...

    def play(self, trials: Array, first: int, q: QFunction, iterations: int) -> int:
        """Works on the scores that are due, and marks them ready. Returns the iterations used."""


@compiled
def is_due(trial: Record, purpose: int) -> bool:
    return trial.phase == (VALIDATING if purpose == Purpose.VALIDATION.value else SCORING)


@part
class Played(NamedTuple):
    envs: EnvBatch
    scores: Array
    purpose: int
    env: Environment
    tallies: Array  # [trial, copy]
    episodes: int
    epsilon: float
    repeat: int  # of an evaluation after training: each has episodes of its own

    @compiled_if_possible
    def play(self, trials: Array, first: int, q: QFunction, iterations: int) -> int:
        envs = turn_to(self.envs, first)
        if _open(envs, trials, self.scores, self.tallies, self.purpose, self.repeat):
            self.env.reset(envs)
        for done in range(1, iterations + 1):
            q.values(envs.shape, envs.observations, envs.shape.copies, EVALUATING, envs.values)
            forbid(envs.shape.masked, envs.shape, envs.observations, envs.shape.copies, envs.values)
            if not _choose_actions(envs, self.scores, self.tallies, self.episodes, self.epsilon):
                _close(envs, self.scores)
                return done
            self.env.step(envs)
            self.env.wait(envs)
            _keep_score(envs, self.scores, self.tallies)
        return iterations


class ForeignPlayed(Played, Foreign):
    """Plays in an environment that isn't compiled."""


@compiled
def _open(
    envs: EnvBatch, trials: Array, scores: Array, tallies: Array, purpose: int, repeat: int
) -> bool:
    """Begins the evaluations that are due and have yet to begin. Says whether any did."""
    any_new = False
    for t in my_trials(envs.shape):
        trial, score = trials[t], scores[t]
        is_new = is_due(trial, purpose) and not score.is_open
        any_new |= is_new
        if is_new:
            score.reward = score.length = score.longest = score.truncated = 0.0
            score.deviation, score.lives, score.episodes, score.is_open = 0.0, 0.0, 0, True
            for key in range(score.info_count):
                score.infos[key] = 0
            number = trial.evaluations if trial.phase == VALIDATING else repeat
            start_seeding(trial.seeder, trial.seed, purpose, number)
        for e in range(size(envs.shape.copies)):
            timestep, tally = envs.timesteps[t, e], tallies[t, e]
            timestep.active = is_new
            if is_new:
                timestep.episode_step, timestep.score, tally.played = 0, 0.0, 0
                timestep.rng = next_seed(trial.seeder)
                tally.rng = next_seed(trial.seeder)
    return anyone(envs.shape.team, any_new)


@compiled
def _choose_actions(
    envs: EnvBatch, scores: Array, tallies: Array, episodes: int, epsilon: float
) -> bool:
    """Each copy's share of the episodes is fixed, since a shared total would favour short ones."""
    any_active, copies = False, size(envs.shape.copies)
    for t in my_trials(envs.shape):
        for e in range(copies):
            timestep, tally = envs.timesteps[t, e], tallies[t, e]
            timestep.active = scores[t].is_open and tally.played * copies + e < episodes
            any_active |= timestep.active
            shape, values = envs.shape, envs.values[t, e]
            if happens(tally, epsilon):
                timestep.action = random_action(shape.masked, shape, values, tally)
            else:
                timestep.action = greedy(shape, values)
    return anyone(envs.shape.team, any_active)


@compiled
def _keep_score(envs: EnvBatch, scores: Array, tallies: Array) -> None:
    for t in my_trials(envs.shape):
        for e in range(size(envs.shape.copies)):
            timestep = envs.timesteps[t, e]
            if not timestep.active:
                continue
            timestep.score += timestep.reward
            scores[t].lives += timestep.ending == LIFE_LOST
            if is_over(timestep.ending):
                tallies[t, e].played += 1
                _add_episode(scores[t], timestep)
            follow(envs, t, e)


@compiled
def _add_episode(score: Record, timestep: Record) -> None:
    """The squared deviations are summed as by Welford (1962)."""
    before = score.reward / max(1, score.episodes)
    score.episodes += 1
    score.lives += 1
    score.reward += timestep.score
    score.deviation += (timestep.score - before) * (timestep.score - score.reward / score.episodes)
    score.length += timestep.episode_step
    score.longest = max(score.longest, timestep.episode_step)
    score.truncated += timestep.ending == TRUNCATED


@compiled
def _close(envs: EnvBatch, scores: Array) -> None:
    for t in my_trials(envs.shape):
        score = scores[t]
        if score.is_open:
            score.reward /= score.episodes
            score.length /= score.episodes
            score.truncated /= score.episodes
            score.lives /= score.episodes
            for key in range(score.info_count):
                score.infos[key] /= score.episodes
            score.deviation = math.sqrt(max(score.deviation, 0.0) / max(1, score.episodes - 1))
            score.is_open, score.is_ready = False, True
