"""What users' own environments cost, on one core."""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np
from measuring import BARE, CORES, RLBENCH, header, pinned, row, steps_a_second

EXAMPLES = str(Path(__file__).parent.parent.parent / "examples")
sys.path.append(EXAMPLES)

IN_PYTHON = "env=gym env.compiled=false"
# Random play, so that the episodes are as long as those that the environment plays alone.
AT_RANDOM = "algo.epsilon.kind=constant algo.epsilon.start=1 budget.steps=100000"
SMALL = (
    "algo=dqn algo.hidden=[12,12,12] algo.batch_size=32 algo.train_every=4 algo.n_step=1 "
    "algo.buffer_size=10000 algo.target_sync=500 algo.warmup=1000"
)
ADAPTED = {  # the learner, and a compiled version that tells how long the learning takes
    "Taxi-v4": ("algo=q_learning", "env=taxi env.mask=true"),
    "FrozenLake-v1": ("algo=q_learning", "env=frozenlake"),
    "Blackjack-v1": ("algo=q_learning", "env=blackjack"),
    "inventory_gym:Inventory-v0": ("algo=q_learning", "env=own env.module=inventory"),
    "CartPole-v1": (SMALL, "env=cartpole"),
    "Acrobot-v1": (SMALL, "env=acrobot"),
}
PAIRS = {
    "The inventory example, against its Gymnasium twin": (
        "env=own env.module=inventory algo=q_learning budget.steps=2e7",
        "env=gym env.id=inventory_gym:Inventory-v0 algo=q_learning budget.steps=2e5",
    ),
    "FrozenLake8x8-v1, against the built-in one": tuple(
        f"{env} algo=q_learning algo.alpha=0.1 algo.gamma=0.99 algo.initial_value=0 "
        f"algo.alpha_schedule.kind=constant {AT_RANDOM} budget.steps=2e7"
        for env in ("env=gym env.id=FrozenLake8x8-v1", "env=frozenlake env.size=8")
    ),
}


def speed(overrides: str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        pinned([*RLBENCH, "train", *f"{BARE} {overrides} out={scratch}".split()], cwd=EXAMPLES)
        return steps_a_second(Path(scratch), is_population=False)


def alone(id: str, steps: int = 100_000) -> float:
    """Steps a second of random play. Each episode has a seed, and heeds any mask."""
    env, draws = gymnasium.make(id, disable_env_checker=True), np.random.default_rng(0)
    method = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
    actions, is_over, info = [], True, {}
    for seed in range(steps):
        info = env.reset(seed=seed)[1] if is_over else info
        mask = method() if method else info.get("action_mask", np.ones(env.action_space.n))
        actions.append(int(draws.choice(np.flatnonzero(mask))))
        *_, ended, cut, info = env.step(actions[-1])
        is_over = ended or cut
    began, is_over = time.perf_counter(), True
    for seed, action in enumerate(actions):
        if is_over:
            env.reset(seed=seed)
        _, _, ended, cut, _ = env.step(action)
        is_over = ended or cut
        if method:
            method()
    return steps / (time.perf_counter() - began)


def measure(rounds: int, only: str) -> None:
    os.sched_setaffinity(0, CORES[:1])
    header(
        "Environment", "Learner", "Alone, ns", "Learning, ns", "Together, ns", "The adapter adds"
    )
    for id, (learner, compiled) in ADAPTED.items():
        if only in id:
            lines = [
                f"{env} {learner} {AT_RANDOM}" for env in (compiled, f"{IN_PYTHON} env.id={id}")
            ]
            turns = [(alone(id), *map(speed, lines)) for _ in range(rounds)]
            own, learning, ours = (1e9 / statistics.median(s) for s in zip(*turns, strict=True))
            times = (f"{each:,.0f}" for each in (own, learning, ours))
            kind = "network" if learner == SMALL else "table"
            row(f"`{id}`", kind, *times, f"{(ours - learning) / own - 1:.0%}")
    header("Q-learning on", "Steps/s", "The other's", "Ratio")
    for name, lines in PAIRS.items():
        if only in name:
            pairs = [list(map(speed, lines)) for _ in range(rounds)]
            ours, other = map(statistics.median, zip(*pairs, strict=True))
            row(name, f"{ours:,.0f}", f"{other:,.0f}", f"{ours / other:.2f}×")
    os.sched_setaffinity(0, CORES)
