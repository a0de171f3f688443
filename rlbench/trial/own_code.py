"""A configuration's own reward function and target rule, ready for the loop."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlbench.config import schema
from rlbench.config.schema import Config
from rlbench.core import hooks
from rlbench.core.hooks import Hook
from rlbench.core.state import HOOKS, value_type
from rlbench.envs.own import dynamics
from rlbench.envs.spaces import Encoding
from rlbench.gpu import compiler
from rlbench.importing import load_function

_REWARD = ("observation", "action", "reward", "next_observation", "terminated")
_KINDS = {"reward.function": "reward", "algo.rule": "rule", "env.module": "dynamics"}
_RULE = ("online", "target", "epsilon")


def references(config: Config) -> dict[str, str]:
    """Each setting that names the user's code."""
    named = {
        "reward.function": config.reward.function,
        "algo.rule": getattr(config.algo, "rule", None),
        "algo.network": getattr(config.algo, "network", None),
        "policy": config.policy if config.algo.name == "fixed" else None,
    }
    return {key: value for key, value in named.items() if value and ":" in value}


def reward_function(reward: schema.Reward) -> Callable[..., Any] | None:
    return load_function("reward.function", reward.function, _REWARD) if reward.function else None


def make_hooks(config: Config, encoding: Encoding, actions: int, heads: int) -> dict[str, Hook]:
    made, rule = {}, references(config).get("algo.rule")
    if function := reward_function(config.reward):
        shape = () if encoding.is_index and not encoding.by_head else encoding.layout
        made["reward.function"] = hooks.reward_hook(function, np.dtype(encoding.dtype), shape)
    if rule:
        function = load_function("algo.rule", rule, _RULE)
        made["algo.rule"] = hooks.rule_hook(
            function, np.dtype(value_type(encoding.has_a_table)), actions, heads
        )
    return made


def addresses(each: list[dict[str, Hook]], repeats: list[int]) -> np.ndarray[Any, Any] | None:
    rows = [(*(made[k].address if k in made else 0 for k in _KINDS), False) for made in each]
    return np.repeat(np.array(rows, HOOKS), repeats) if any(any(row[:2]) for row in rows) else None


def gpu_modules(made: dict[str, Hook]) -> list[str]:
    """Raises `NotForGpu` if a function can't be compiled for one."""
    sources = {kind: made[key].source if key in made else None for key, kind in _KINDS.items()}
    return compiler.hook_modules(sources) if made else []


def gpu_obstacle(config: Config, made: dict[str, Hook]) -> str:
    try:
        gpu_modules(made)
    except compiler.NotForGpu as error:
        key = next(key for key, kind in _KINDS.items() if kind == error.kind)
        return (
            f"{key}={config.value_at(key)} can't be compiled for a GPU, so its trials train "
            f"on the CPU. {error}"
        )
    return ""


def speed_note(config: Config, made: dict[str, Hook]) -> str:
    return " ".join(
        f"{key}={config.value_at(key)} can't be compiled, so it runs in Python, at some "
        f"microseconds a call. {hook.obstacle}"
        for key, hook in made.items()
        if hook.obstacle
    )


def forget() -> None:
    """Compiling froze the functions' globals, which may have changed since the last study."""
    hooks.reward_hook.cache_clear()
    hooks.rule_hook.cache_clear()
    dynamics.forget()
