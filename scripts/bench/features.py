"""Each environment, algorithm and switch, through the Python API, on one core."""

import contextlib
import io
import os
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest import mock

from measuring import BARE, CORES, header, row, steps_a_second

import rlbench

sys.path.append(str(Path(__file__).parent.parent.parent / "examples"))

ODD = (
    "env=cartpole algo.n_step=1 algo.hidden=[45,23] algo.batch_size=41 algo.train_every=1 "
    "algo.warmup=100"
)
TABLES = [
    "env=maze env.size=77",
    "env=taxi env.rainy=true algo=sarsa",
    "env=cliff algo=expected_sarsa",
    "env=frozenlake algo=double_q",
    "env=snake algo=q_learning",
    "env=fruit",
    "env=blackjack",
    "env=taxi env.mask=true",
    "env=taxi algo.rule=rules:mellowmax",
    "env=mspacman algo=hra",
]
NETWORKS = [
    "env=taxi algo=dqn",
    "env=snake",
    "env=snake env.size=7 env.observation=board",
    "env=snake env.size=7 env.observation=board algo.conv=null",
    "env=snake env.observation=board",
    "env=fruit algo=dqn",
    "env=mountaincar",
    "env=acrobot",
    "env=cartpole algo=pqn",
    "env=cartpole algo=rainbow",
    "env=mspacman algo.warmup=0 env.max_steps=500",
]
SWITCHES = [
    "algo.rule=max",
    "algo.rule=double",
    "algo.rule=sarsa",
    "algo.rule=expected",
    "algo.target_sync=null",
    "algo.target_sync=1 algo.tau=0.005",
    "algo.n_step=5",
    "algo.replay=prioritised",
    "algo.replay=consecutive",
    "algo.buffer_size=1e7",
    "reward.function=rewards:upright",
    "reward.function=features:uncompilable",
    "algo.optimiser=rmsprop",
    "algo.dueling=true",
    "algo.layer_norm=true",
    "algo.quantiles=8",
    "algo.network=networks:tanh",
    "backend=torch seeds=30",
]
BESIDE = {  # the rows that are also given as a share of another's speed
    "env=blackjack": "env=taxi",
    **{f"{ODD} env={name}": ODD for name in ("acrobot", "mountaincar")},
    **{f"{ODD} algo.{s}": ODD for s in ("dueling=true", "layer_norm=true", "quantiles=8")},
}


def uncompilable(observation, action, reward, next_observation, terminated):
    return float(str(reward))


def speed(overrides: str) -> float:
    budget = "budget.seconds=1"
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.redirect_stderr(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        study = rlbench.train(f"{overrides} {BARE} {budget} out={scratch}".split())
        return steps_a_second(study.folder, "seeds=" in overrides)


def emulators_share() -> float:
    """Of the time that HRA trains on MsPacman, the part spent in the emulator itself."""
    from rlbench.envs.atari.pacman import Pacman

    spent, emulate = [], Pacman.emulate

    def timed(self: Pacman, action: int) -> int:
        began = time.perf_counter()
        reward = emulate(self, action)
        spent.append(time.perf_counter() - began)
        return reward

    line = f"env=mspacman algo=hra {BARE} budget.steps=60000"
    with tempfile.TemporaryDirectory() as scratch, mock.patch.object(Pacman, "emulate", timed):
        seconds = rlbench.train(f"{line} out={scratch}").results["train_seconds"][0]
    return sum(spent[:60000]) / seconds


def table(only: str) -> None:
    os.sched_setaffinity(0, CORES[:1])
    header("Settings", "Steps/s")
    for overrides in TABLES + NETWORKS:
        if only in overrides:
            row(f"`{overrides}`", f"{speed(overrides):,.0f}")
    header(f"With `{ODD}`", "Steps/s")
    for overrides in SWITCHES:
        if only in overrides:
            common = ODD.replace("algo.hidden=[45,23]", "") if "network=" in overrides else ODD
            row(f"`{overrides}`", f"{speed(f'{common} {overrides}'):,.0f}")
    header("Settings", "Share of the speed", "Of")
    for overrides, plain in BESIDE.items():
        if only in overrides:
            share = statistics.median(speed(overrides) / speed(plain) for _ in range(3))
            names = (f"`{line.removeprefix(ODD).strip()}`" for line in (overrides, plain))
            row(next(names), f"{share:.2f}", "the network above" if plain == ODD else next(names))
    if only in "hra":
        print(f"\nThe emulator takes {emulators_share():.0%} of HRA's training on MsPacman.")
    os.sched_setaffinity(0, CORES)
