"""From a config to the record of settings that the compiled loop reads."""

import math

import numpy as np

from rlbench.config import schema
from rlbench.config.schema import Config
from rlbench.core.jit import Array
from rlbench.core.rules import HOOKED, OWN, RULES
from rlbench.core.state import EPISODES, MILLISECONDS, NEVER, REWARD_SCHEME, STEPS, TRIAL, UPDATES
from rlbench.study.tasks import task_for

HANDS = {"steps": STEPS, "episodes": EPISODES, "updates": UPDATES, "seconds": MILLISECONDS}
AUTO_TESTS = 20


def reward_scheme(reward: schema.Reward) -> Array:
    scheme = np.zeros(1, REWARD_SCHEME)
    for name, value in reward.model_dump(exclude={"name", "function"}).items():
        scheme[name] = {"failure": np.nan, "clip": np.inf}[name] if value is None else value
    extras = reward.step, reward.approach, reward.by_time, reward.bonus, reward.clip
    scheme["changes_nothing"] = reward.scale == 1 and reward.failure is None and not any(extras)
    return scheme


def _schedule(decay: schema.Decay, start: float, scale: float = 1.0) -> tuple[float, ...]:
    end = start if decay.kind == "constant" else decay.end
    rate = 1 / decay.duration
    if decay.kind == "exponential":
        rate = math.log(decay.decay) if decay.decay else math.log(end / start) / decay.duration
    rate /= 1000 if decay.unit == "seconds" else 1
    return start * scale, end * scale, rate, 0, 0, HANDS[decay.unit], decay.kind == "exponential"


def _rule(algo: schema.Learner) -> int:
    has_one_head = getattr(algo, "quantiles", 1) == 1 and not isinstance(algo, schema.Hybrid)
    if algo.rule == "max" and has_one_head:
        return OWN  # the same value, without first finding which action has it
    return RULES.index(algo.rule) if algo.rule in RULES else HOOKED


def trial_record(config: Config) -> Array:
    algo = config.algo
    assert isinstance(algo, schema.Learner)
    fields = {
        "gamma": algo.gamma,
        "rule": _rule(algo),
        "alpha_schedule": _schedule(algo.alpha_schedule, 1.0, algo.alpha),
        "epsilon_schedule": _schedule(algo.epsilon, algo.epsilon.start),
        "scheme": reward_scheme(config.reward),
        "train_every": 1,
        "next_update": 1,
        "gradient_steps": 1,
        "next_sync": NEVER,
    }
    if isinstance(algo, schema.Network):
        is_huber = algo.loss == "huber" or algo.quantiles > 1
        fields |= {
            "huber_delta": algo.huber_delta if is_huber else np.inf,
            "max_gradient_norm": algo.max_grad_norm or np.inf,
            "adam_epsilon": algo.adam_epsilon,
        }
    if isinstance(algo, schema.Replaying):
        fields |= {
            "train_every": algo.train_every,
            "next_update": algo.warmup + algo.train_every,
            "gradient_steps": algo.gradient_steps,
            "n_step": algo.n_step,
            "priority_exponent": algo.priority.exponent,
            "correction_schedule": _schedule(
                algo.priority.correction, algo.priority.correction.start
            ),
            "sync_interval": algo.target_sync or NEVER,
            "next_sync": algo.target_sync or NEVER,
            "sync_unit": HANDS[algo.target_sync_unit],
            "tau": algo.tau,
        }
    if isinstance(algo, schema.Hybrid) and task_for(config.env).parts:
        fields |= {"train_every": algo.envs, "next_update": algo.envs}
    if isinstance(algo, schema.Parallel):
        round_steps = algo.rollout * algo.envs
        fields |= {"train_every": round_steps, "next_update": round_steps, "trace": algo.trace}
    record = np.zeros(1, TRIAL)
    for name, value in fields.items():
        record[name] = value
    return record


def limits(budget: schema.Budget) -> list[int]:
    """Where each hand of the clock ends training."""
    hands = [NEVER] * 4
    hands[STEPS], hands[EPISODES] = budget.steps or NEVER, budget.episodes or NEVER
    hands[MILLISECONDS] = math.ceil(1000 * budget.seconds) if budget.seconds else NEVER
    return hands


def test_intervals(config: Config) -> list[int]:
    """A test is due when any hand has moved this far since the last one."""
    every, hands = config.eval.every, [NEVER] * 4
    if every == "auto":
        return [
            NEVER if limit == NEVER else -(-limit // AUTO_TESTS) for limit in limits(config.budget)
        ]
    if every is not None:
        hands[HANDS[config.eval.unit]] = every
    return hands
