"""Whether the compiled loop gives the same results on a GPU as on a CPU.

A GPU's exp, log, sin and cos may differ from a CPU's in the last bit. A long run amplifies that,
so the networks' runs are short.
"""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
from studies import gap, train

import rlbench
from rlbench.algos.network import Network
from rlbench.core.team import LARGEST_TEAM
from rlbench.gpu.driver import Gpu
from rlbench.trial.launches import Launches

TABLE_TOLERANCE, NETWORK_TOLERANCE = 1e-9, 1e-3
STEADY = "algo.alpha_schedule.kind=constant algo.epsilon.kind=constant algo.epsilon.start=0.3"
TABLE = f"{STEADY} budget.steps=20000 eval.every=5000 seeds=2"
NETWORK = f"{STEADY} algo.hidden=[12,12,12] algo.batch_size=32 budget.steps=256 eval.every=128"
CARTPOLE = f"env=cartpole {NETWORK} eval.episodes=3"
REPLAY = f"{CARTPOLE} algo.warmup=50 algo.train_every=2 algo.target_sync=40 algo.buffer_size=150"
TABLES = {
    "Taxi": f"env=taxi {TABLE} algo=q_learning,sarsa,expected_sarsa algo.gamma=0.5,0.9 "
    "reward=default,clip eval.keep=best",
    "a maze": f"env=maze {TABLE} algo=double_q budget.steps=10000,20000 curves.whole_episodes=50",
    "Snake's table": f"env=snake {TABLE} algo=q_learning eval.episodes=5",
    "Blackjack": f"env=blackjack {TABLE} eval.episodes=200",
    "reward components": f"env=fruit {TABLE} eval.episodes=5",
    "own dynamics and masks": f"env=own env.module=inventory {TABLE} "
    "budget.steps=2000 eval.every=1000 eval.episodes=2",
    "a table's own rule": f"env=taxi {TABLE} algo.rule=rules:mellowmax algo.epsilon.start=1",
}
NETWORKS = {
    "CartPole": f"{REPLAY} algo=dqn,ddqn algo.replay=uniform,prioritised eval.keep=best",
    "a wide network": f"{REPLAY} algo.hidden=[130,70] algo.batch_size=50 algo.train_every=32 "
    "algo.replay=consecutive algo.max_grad_norm=0.1",
    "Snake's network": f"env=snake {NETWORK} algo.envs=4 algo.replay=prioritised algo.warmup=50 "
    "algo.rule=rules:mellowmax algo.n_step=3 algo.target_sync=40 eval.episodes=3",
    "Rainbow": f"{REPLAY.replace('cartpole', 'acrobot')} env.rescale=true algo=rainbow "
    "env.max_steps=40 algo.quantiles=5 algo.layer_norm=true algo.optimiser=adam,rmsprop,sgd",
    "λ-returns": f"{CARTPOLE} algo=pqn algo.layer_norm=false algo.envs=4 algo.rollout=16 "
    "reward.function=rewards:upright",
}
TEXTBOOK = {
    "traces, tiles and softmax": "env=mountaincar algo=sarsa algo.trace=0.9 algo.alpha=1/N "
    "algo.exploration=softmax algo.tiles.bins=4 eval.episodes=3 budget.steps=3000",
    "Dyna and UCB": "env=taxi algo=dyna_q algo.rule=double algo.alpha=1/N algo.exploration=ucb "
    "budget.steps=3000",
    "Monte Carlo": "env=windy env.gusts=true algo=monte_carlo budget.steps=3000",
}
TABLES |= TEXTBOOK
STUDIES = TABLES | NETWORKS


def difference(first: rlbench.Study, second: rlbench.Study) -> float:
    """The largest in the weights, the curves and the scores, each relative to its size."""
    gaps = [gap(first, second)]
    for ours, theirs in zip(_numbers(first), _numbers(second), strict=True):
        if ours.shape != theirs.shape or (np.isnan(ours) != np.isnan(theirs)).any():
            return np.inf
        gaps.append(np.nan_to_num(abs(ours - theirs) / np.maximum(1, abs(theirs))).max(initial=0))
    return float(np.max(gaps))


def _numbers(study: rlbench.Study) -> Iterator[np.ndarray]:
    yield study.results.drop(columns="train_seconds").select_dtypes("number").to_numpy(float)
    for kind in ("curves", "tests"):
        yield pd.read_parquet(study.folder / kind).select_dtypes("number").to_numpy(float)


def moved(line: str, steps: int, first: str, second: str) -> rlbench.Study:
    """Trains for a few steps on one device, and goes on from the checkpoint on the other."""
    with (
        mock.patch.object(Launches, "worth_keeping_seconds", -1),
        mock.patch("rlbench.trial.strides.Strides.worth_keeping_seconds", -1),
    ):
        study = train(f"{line} budget.steps={steps // 2}", first)
    assert list(study.folder.glob("checkpoints/*.npz"))
    return rlbench.resume(study, [f"budget.steps={steps}", f"device={second}"])


def _prepare(gpus: list[Gpu], line: str) -> None:
    """Compiles for both devices."""
    import gpu_compile

    gpu_compile.build(line, gpus)
    train(f"{line} workers=1", "cpu")


def compile_all(gpus: list[Gpu]) -> None:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(len(STUDIES), os.cpu_count()), context) as pool:
        list(pool.map(partial(_prepare, gpus), STUDIES.values()))


def checks(device: str, crowd: int) -> Iterator[tuple[str, float, float]]:
    """Each one's name, what it found, and the most that it allows."""
    for name, line in STUDIES.items():
        found = difference(train(line, device), train(line, "cpu"))
        yield (
            f"{name} matches the CPU",
            found,
            NETWORK_TOLERANCE if name in NETWORKS else TABLE_TOLERANCE,
        )
    expected = train(REPLAY, "cpu")
    for name, devices in (("from", (device, "cpu")), ("to", ("cpu", device))):
        found = difference(moved(REPLAY, 256, *devices), expected)
        yield f"a checkpoint moves {name} the GPU", found, NETWORK_TOLERANCE
    # A race between threads would show here, on a full GPU with several warps to a trial.
    few = train(f"{REPLAY} seeds={crowd}", device)
    with mock.patch.object(Network, "team_size", lambda self, net: LARGEST_TEAM):
        found = difference(train(f"{REPLAY} seeds={crowd}", device), few)
    yield "the size of a team changes nothing", found, 0
