"""Takes a block's trials through their phases: starting, training, evaluating and ending.

Trials that take their steps together have a turn, and the next ones follow when they have ended.
On a CPU, a compiled trial has a turn to itself, so that its weights stay in the cache. On a GPU
all trials run at once, and each sees itself as a block of one.
"""

from rlbench.core.curves import next_point
from rlbench.core.evaluation import Evaluator, is_due
from rlbench.core.jit import Array, Record, compiled, compiled_if_possible, size
from rlbench.core.loop import Environment, Memory, QFunction, advance, has_reached, refresh
from rlbench.core.random import Purpose, next_seed, start_seeding
from rlbench.core.state import (
    EPISODES,
    NEW,
    STEPS,
    TRAINED,
    TRAINING,
    VALIDATING,
    Block,
    Log,
    Shape,
    my_trials,
    turn_to,
)
from rlbench.core.team import anyone

TRAIN, EVALUATE = range(2)
"""An allowance is the number of iterations left for each of these, before Python looks in."""


@compiled_if_possible
def run(
    block: Block,
    env: Environment,
    memory: Memory,
    q: QFunction,
    evaluator: Evaluator,
    evaluations: Log,
    allowance: Array,
) -> bool:
    """Trains and validates or, given an evaluator for another purpose, only scores.

    Says whether it could go on with a new allowance, and nothing else from Python.
    """
    trains = evaluator.purpose == Purpose.VALIDATION.value
    points = size(block.envs.shape.trials) * (1 + evaluator.scores[0]["info_count"])
    for first in range(0, len(block.trials), size(block.envs.shape.trials)):
        mine = Block(
            block.trials, turn_to(block.envs, first), block.episodes, block.hooks, block.explorer
        )
        shape = mine.envs.shape
        if trains and _start(mine):
            env.reset(mine.envs)
        while True:
            if trains and _review(shape, block.trials):
                room = _room(block.episodes, size(shape.trials) * size(shape.copies))
                steps = advance(mine, env, memory, q, min(allowance[TRAIN], room))
                _spend(shape, block.trials, allowance, TRAIN, steps)
                if not steps:
                    return room > 0
            elif not _any_is_due(shape, block.trials, evaluator.purpose):
                break
            elif not allowance[EVALUATE] or not _room(evaluations, points):
                return not allowance[EVALUATE]
            else:
                plays = evaluator.play(block.trials, first, q, allowance[EVALUATE])
                _spend(shape, block.trials, allowance, EVALUATE, plays)
                if _note_scores(shape, block.trials, evaluator.scores, evaluations):
                    return False
    return False


@compiled_if_possible
def score(
    trials: Array, q: QFunction, evaluator: Evaluator, evaluations: Log, allowance: Array
) -> bool:
    """As `run`, for weights that aren't being trained."""
    for first in range(0, len(trials), size(evaluator.envs.shape.trials)):
        shape = turn_to(evaluator.envs, first).shape
        while allowance[EVALUATE] and _any_is_due(shape, trials, evaluator.purpose):
            allowance[EVALUATE] -= evaluator.play(trials, first, q, allowance[EVALUATE])
            _note_scores(shape, trials, evaluator.scores, evaluations)
    return not allowance[EVALUATE]


@compiled
def _room(log: Log, at_once: int) -> int:
    return (len(log.points) - log.used[0]) // at_once


@compiled
def _start(block: Block) -> bool:
    """Seeds the new trials and makes only their environments active. Says whether any is new."""
    any_new = False
    for t in my_trials(block.envs.shape):
        trial = block.trials[t]
        is_new = trial.phase == NEW
        any_new |= is_new
        if is_new:
            start_seeding(trial.seeder, trial.seed, Purpose.AGENT.value, 0)
            trial.rng, trial.phase = next_seed(trial.seeder), TRAINING
            start_seeding(trial.seeder, trial.seed, Purpose.TRAINING.value, 0)
        for e in range(size(block.envs.shape.copies)):
            block.envs.timesteps[t, e].active = is_new
            if is_new:
                block.envs.timesteps[t, e].rng = next_seed(trial.seeder)
    return anyone(block.envs.shape.team, any_new)


@compiled
def _review(shape: Shape, trials: Array) -> bool:
    """Says whether any trial is to train on. Those due an evaluation wait for the others."""
    any_running = False
    for t in my_trials(shape):
        if trials[t].phase == TRAINING:
            _choose_phase(trials[t])
        any_running |= trials[t].running
    return anyone(shape.team, any_running)


@compiled
def _choose_phase(trial: Record) -> None:
    for unit in range(4):
        interval = trial.evaluation_intervals[unit]
        trial.pause_at[unit] = (trial.evaluated_at[unit] // interval + 1) * interval
    is_spent = has_reached(trial.counters, trial.limits)
    needs_a_score = has_reached(trial.counters, trial.pause_at)
    if is_spent and trial.keeps_best and trial.evaluations:  # the last weights get their chance
        needs_a_score = trial.evaluated_at[STEPS] < trial.counters[STEPS]
    if trial.diverged or (trial.evaluations and trial.latest_return >= trial.stop_at_return):
        trial.phase = TRAINED
    elif needs_a_score or is_spent:
        trial.phase = VALIDATING if needs_a_score else TRAINED
    for unit in range(4):
        trial.pause_at[unit] = min(trial.pause_at[unit], trial.limits[unit])
    refresh(trial)
    trial.running = trial.phase == TRAINING


@compiled
def _any_is_due(shape: Shape, trials: Array, purpose: int) -> bool:
    found = False
    for t in my_trials(shape):
        found |= is_due(trials[t], purpose)
    return anyone(shape.team, found)


@compiled
def _spend(shape: Shape, trials: Array, allowance: Array, kind: int, iterations: int) -> None:
    allowance[kind] -= iterations
    for t in my_trials(shape):
        if trials[t].phase == TRAINING or trials[t].phase == VALIDATING:
            trials[t].work += iterations


@compiled
def _note_scores(shape: Shape, trials: Array, scores: Array, log: Log) -> bool:
    """Says whether any trial has weights that Python should copy as its best."""
    any_best = False
    for t in my_trials(shape):
        if scores[t].is_ready and trials[t].phase == VALIDATING:
            _log_validation(trials[t], scores[t], log)
            trials[t].phase = TRAINING
        elif scores[t].is_ready:
            trials[t].phase = TRAINED
        scores[t].is_ready = False
        any_best |= trials[t].is_at_best
    return anyone(shape.team, any_best)


@compiled
def _log_validation(trial: Record, score: Record, log: Log) -> None:
    """A point for the return, and then one for each info value."""
    for row in range(1 + score.info_count):
        point = next_point(log)
        point.trial, point.count, point.episode_steps = trial.number, 1, score.length
        point.episode, point.step = trial.counters[EPISODES], trial.counters[STEPS]
        point.reward = score.infos[row - 1] if row else score.reward
        point.shaped_reward = point.loss = point.epsilon = 0.0
    if not trial.evaluations or score.reward >= trial.best_return:
        trial.best_return, trial.best_step = score.reward, trial.counters[STEPS]
        trial.is_at_best = trial.keeps_best
    trial.evaluations += 1
    trial.latest_return = score.reward
    for unit in range(4):
        trial.evaluated_at[unit] = trial.counters[unit]
