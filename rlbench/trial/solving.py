"""Runs the algorithms that play no training episodes: planners and baselines."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np

from rlbench.algos.baseline import Baseline
from rlbench.algos.planner import Planner
from rlbench.core.jit import Array, compiled, run_time
from rlbench.core.random import Purpose
from rlbench.core.rules import shape_reward
from rlbench.core.state import POINT, REWARD_SCHEME, RUNNING
from rlbench.envs import planning
from rlbench.envs.finite import MaskedModel, Model, stand_ins
from rlbench.store.tables import COUNTS, StoredPolicy
from rlbench.trial.evaluation import evaluator_for, score_actions, score_columns, score_policies
from rlbench.trial.own_code import reward_function
from rlbench.trial.policy import Policy, describe_policy, named_by
from rlbench.trial.progress import DONE, Progress, Stopped
from rlbench.trial.records import Outcome, Recorder
from rlbench.trial.settings import reward_scheme
from rlbench.trial.spec import Trial, TrialSpec, by_spec, numbers_of


def solve(trials: Sequence[Trial], recorder: Recorder, progress: Progress) -> None:
    for spec, seeds in by_spec(trials):
        algo, most = spec.config.algo, spec.most_in_turns
        blocks = [seeds[start : start + most] for start in range(0, len(seeds), most)]
        with contextlib.suppress(Stopped):
            progress.poll()
            if isinstance(algo, Planner):
                outcomes = _plan(algo, blocks, progress)
            else:
                outcomes = (_play(cast(Baseline, algo), some, progress) for some in blocks)
            for outcome in outcomes:
                recorder.add(outcome)
                progress.rows[numbers_of(outcome.trials), DONE] = 1


def _play(algo: Baseline, trials: Sequence[Trial], progress: Progress) -> Outcome:
    spec, count = trials[0].spec, len(trials)
    weights = algo.weights(spec)
    policy = Policy(StoredPolicy(0, describe_policy(spec), weights), named_by(spec.config))
    q = policy.q_for([weights] * count, spec)
    with evaluator_for(spec, count, Purpose.FINAL) as evaluator:
        scores = score_policies(spec, evaluator, q, [t.seed for t in trials], progress.poll)
    results = {"status": "finished", **dict.fromkeys(COUNTS, 0), "train_seconds": 0.0}
    columns = _for_each(results, count) | score_columns(spec, scores)
    return Outcome(trials, columns, _for_each(weights, count))


def _plan(algo: Planner, blocks: list[list[Trial]], progress: Progress) -> Iterator[Outcome]:
    """Planning is deterministic, so one run serves all of a configuration's seeds.

    A sweep of the states counts as one episode and one update.
    """
    spec = blocks[0][0].spec
    model = _as_rewarded(spec)
    began, changes, evaluations = run_time(), [], []
    for change, q in algo.sweeps(model):
        progress.poll()
        changes.append(change)
        sweeps = len(changes)
        is_last = not change > algo.tolerance or sweeps == algo.max_sweeps
        is_due = spec.config.eval.every is not None and sweeps.bit_count() == 1
        if np.isfinite(change) and (is_last or is_due):
            actions = planning.greedy_actions(model, q)
            if (masks := spec.task.masks) is not None:
                actions = stand_ins(masks)[np.arange(len(masks)), actions]
            score = score_actions(spec, actions)
            evaluations.append((sweeps, score["reward"][0], score["length"][0]))
        if is_last:
            break

    results: dict[str, Any] = dict(zip(COUNTS, (0, sweeps, sweeps, 0), strict=True))
    results |= {"status": "finished", "train_seconds": run_time() - began}
    if change <= algo.tolerance:
        weights = {"table": q, "actions": actions}
        results |= {name: column[0] for name, column in score_columns(spec, score).items()}
    else:
        error = (
            f"The values didn't settle in {sweeps:,} sweeps. A loop may "
            "pay for ever: lower algo.gamma."
        )
        weights, results = {}, results | {"status": "diverged", "error": error}
    unknown = dict.fromkeys(("reward", "shaped_reward", "epsilon"), np.nan)
    when, returns, lengths = np.reshape(evaluations, (-1, 3)).T
    for trials in blocks:
        yield Outcome(
            trials,
            _for_each(results, len(trials)),
            _for_each(weights, len(trials)),
            _points(trials, np.arange(1, sweeps + 1), loss=changes, **unknown),
            _points(trials, when, reward=returns, episode_steps=lengths),
        )


def _for_each(values: Mapping[str, Any], count: int) -> dict[str, Array]:
    return {name: np.repeat([value], count, axis=0) for name, value in values.items()}


def _points(trials: Sequence[Trial], episodes: Array, **columns: Any) -> Array:
    points = np.zeros((len(trials), len(episodes)), POINT)
    points["trial"], points["episode"], points["count"] = numbers_of(trials)[:, None], episodes, 1
    for name, column in columns.items():
        points[name] = column
    return points.ravel()


def _as_rewarded(spec: TrialSpec) -> Model:
    """The task's model, with the rewards that the configuration's scheme makes of its own."""
    task, reward = spec.task, spec.config.reward
    assert task.model is not None
    model = task.model._replace(outcomes=task.model.outcomes.copy())
    if own := reward_function(reward):
        for state, action, which in np.argwhere(model.outcomes["probability"]).tolist():
            outcome = model.outcomes[state, action, which]
            after, ended = int(outcome["state"]), bool(outcome["ending"] != RUNNING)
            outcome["reward"] = float(own(state, action, float(outcome["reward"]), after, ended))
        if not np.isfinite(model.outcomes["reward"]).all():
            raise ValueError(f"{reward.function} gave a reward that isn't finite")
        if task.masks is not None:  # it may have paid a forbidden action more than its stand-in
            model = MaskedModel.of(model, task.masks).model
    _shape_rewards(np.array([reward_scheme(reward)], REWARD_SCHEME), model.outcomes.reshape(-1))
    return model


@compiled
def _shape_rewards(schemes: Array, outcomes: Array) -> None:
    for i in range(len(outcomes)):
        outcome = outcomes[i]
        outcome.reward = shape_reward(schemes[0], outcome.reward, outcome.ending, 0, 0.0)
