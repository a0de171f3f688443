"""Scores a Q-function's greedy policy: exactly where the model is known, else by playing."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rlbench.core import block
from rlbench.core.evaluation import SCORE, TALLY, Evaluator, ForeignPlayed, Played
from rlbench.core.jit import Array, Foreign
from rlbench.core.loop import QFunction
from rlbench.core.random import Purpose
from rlbench.core.state import SCORING, TRIAL, Log
from rlbench.envs.exact import Exact
from rlbench.envs.task import Use
from rlbench.gpu import driver
from rlbench.gpu.mirror import Plan
from rlbench.trial.launches import Launches
from rlbench.trial.spec import TrialSpec
from rlbench.trial.strides import Strides


@contextlib.contextmanager
def evaluator_for(
    spec: TrialSpec, trials: int, purpose: Purpose, spare_threads: int = 0, repeat: int = 0
) -> Iterator[Evaluator]:
    task, settings = spec.task, spec.config.eval
    if spec.exact_model is not None:
        yield _exact(spec, trials, purpose)
        return
    episodes = spec.eval_episodes[purpose == Purpose.VALIDATION]
    envs = spec.env_batch(trials, min(episodes, task.eval_copies))
    scores, tallies = np.zeros(trials, SCORE), np.zeros(envs.timesteps.shape, TALLY)
    scores["info_count"] = len(task.infos)
    use = Use(spec.encoding, True, spare_threads, scores["infos"], spec.config.threads)
    with contextlib.closing(task.make(envs, use)) as env:
        kind = ForeignPlayed if isinstance(env, Foreign) else Played
        yield kind(envs, scores, purpose.value, env, tallies, episodes, settings.epsilon, repeat)


def _exact(spec: TrialSpec, trials: int, purpose: Purpose) -> Exact:
    task, envs = spec.task, spec.env_batch(trials, 1)
    assert task.model is not None
    states = len(task.model.outcomes)
    masks = np.zeros((0, 0), bool) if task.masks is None else task.masks
    seen = np.c_[np.arange(states), masks.reshape(states, -1 if masks.size else 0)]
    envs = envs._replace(
        shape=envs.shape._replace(copies=states),
        observations=np.tile(seen.astype(spec.encoding.dtype), (trials, 1, 1)),
        values=np.zeros((trials, states, *envs.values.shape[2:]), envs.values.dtype),
    )
    rules = task.model, task.max_steps, spec.config.eval.epsilon, masks
    scratch = np.zeros(states, np.uint32), np.zeros((2, states)), np.zeros((2, states), np.int64)
    return Exact(envs, np.zeros(trials, SCORE), purpose.value, *rules, *scratch)


def score_policies(
    spec: TrialSpec,
    evaluator: Evaluator,
    q: QFunction,
    seeds: Sequence[int],
    poll: Callable[[], None] = lambda: None,
    device: str = "cpu",
) -> Array:
    """`poll` is called every so often, and may raise to abandon the evaluation."""
    trials = np.zeros(len(seeds), TRIAL)
    trials["seed"], trials["phase"] = seeds, SCORING
    arguments = trials, q, evaluator, Log.of(0)
    with contextlib.ExitStack() as cleanup:
        strides: Strides | Launches = Strides(spec, evaluator.envs.shape)
        if spec.loops_on_gpu:
            plan = Plan(arguments, (), len(trials), spec.team, driver.gpus()[device])
            strides = cleanup.enter_context(Launches(spec, plan, trials))
        while (trials["phase"] == SCORING).any():
            poll()
            strides.take(block.score, *arguments)
        strides.fetch(evaluator.scores, np.arange(len(seeds)))
    return evaluator.scores[: len(seeds)].copy()


def score_actions(spec: TrialSpec, actions: Array) -> Array:
    """Of the policy that takes these actions, in a known model. It has one row."""
    exact = _exact(spec, 1, Purpose.FINAL)
    exact.actions[:] = actions
    exact.score_actions(exact.scores[0])
    return exact.scores


def score_columns(spec: TrialSpec, scores: Array) -> dict[str, Array]:
    """As results.csv names them."""
    task, columns = spec.task, {"return": scores["reward"]}
    columns |= {name: scores[name] for name in ("length", "longest", "truncated")}
    if spec.exact_model is None:
        columns["return_std"] = scores["deviation"]
    else:
        columns["illegal_moves"] = scores["illegal_moves"]
    columns |= {key: scores["infos"][:, place] for place, key in enumerate(task.infos)}
    with np.errstate(invalid="ignore", divide="ignore"):
        if task.has_rate:
            columns["reward_per_step"] = scores["reward"] / scores["length"]
        if task.shortest:  # a tour that was cut short is no short tour
            columns["efficiency"] = (1 - scores["truncated"]) * task.shortest / scores["length"]
        if task.has_lives:
            columns["return_per_life"] = scores["reward"] / scores["lives"]
    return {f"eval_{name}": column.copy() for name, column in columns.items()}
