"""rlbench and its peers, taking turns on one core."""

import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from measuring import BARE, CORES, RLBENCH, header, pinned, row, steps_a_second

PEERS = Path(__file__).parent.parent / "peers"
NAMES = {"jax": "JAX", "rejax": "rejax", "sb3": "Stable-Baselines3"}
REPLAY = (
    "algo=dqn algo.n_step=1 algo.buffer_size=10000 algo.target_sync=500 "
    "algo.alpha_schedule.kind=constant"
)
AS_JAX = (
    f"env=cartpole {REPLAY} algo.train_every=1 algo.warmup=0 algo.gamma=0.99 algo.alpha=0.001 "
    "algo.epsilon.duration=10000"
)
AS_SB3 = (
    f"{REPLAY} algo.warmup=100 algo.batch_size=32 algo.loss=huber "
    "algo.max_grad_norm=10 algo.epsilon.duration=300"
)
SMALL = "algo.hidden=[12,12,12] algo.batch_size=32 algo.train_every=1"
TAXI = (
    "env=taxi algo.alpha=0.4 algo.gamma=0.9 algo.initial_value=0 algo.epsilon.kind=exponential "
    "algo.epsilon.decay=0.99 algo.epsilon.unit=episodes budget.steps=2e6"
)


def cartpole(hidden: str, batch: int, steps: int, trials: int = 1, *peers: str) -> tuple[str, ...]:
    ours = f"algo.hidden=[{hidden}] algo.batch_size={batch} budget.steps={steps} seeds={trials}"
    theirs = (
        f"--hidden {hidden.replace(',', ' ')} --batch {batch} --steps {steps} --trials {trials}"
    )
    return f"{AS_JAX} {ours}", *(f"{peer}_dqn.py {theirs}" for peer in ("jax", *peers))


WORKLOADS = {
    "Taxi Q-learning": (TAXI, "jax_tabular.py"),
    "CartPole DQN 12-12-12, batch 32, 16 trials": (
        *cartpole("12,12,12", 32, 10000, 16, "rejax"),
        "sb3_dqn.py CartPole-v1",
    ),
    "CartPole DQN 64-64, batch 64": cartpole("64,64", 64, 20000, 1, "rejax"),
    "CartPole DQN 256-256, batch 64": cartpole("256,256", 64, 3000, 1, "rejax"),
    "CartPole DQN 5, batch 7, 16 trials": cartpole("5", 7, 20000, 16),
    "CartPole DQN 37-101, batch 50": cartpole("37,101", 50, 20000),
    "CartPole DQN 130-17-65, batch 3": cartpole("130,17,65", 3, 20000),
    "CartPole DQN 33-33, batch 1,000": cartpole("33,33", 1000, 3000),
    "CartPole DQN 700-520, batch 200": cartpole("700,520", 200, 500),
    "CartPole DQN 12-12-12 in torch, 128 trials": (
        f"env=cartpole {AS_SB3} {SMALL} backend=torch seeds=128 budget.steps=3000",
        "sb3_dqn.py CartPole-v1",
    ),
    "Acrobot DQN 12-12-12, through Gymnasium": (
        f"env=acrobot {AS_SB3} {SMALL} budget.steps=30000",
        "sb3_dqn.py Acrobot-v1",
    ),
    "MsPacman DQN, the Nature network": (
        f"env=mspacman {AS_SB3} reward=clip algo.conv=null algo.hidden=[512] algo.envs=1 "
        "algo.train_every=4 algo.warmup=0 budget.steps=800",
        "sb3_dqn.py mspacman",
    ),
}


def our_speed(overrides: str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        pinned([*RLBENCH, "train", *f"{BARE} {overrides} out=study".split()], cwd=scratch)
        return steps_a_second(Path(scratch, "study"), "backend=torch" in overrides)


def throughput(python: str, rounds: int, only: str) -> None:
    """Each pair has the same network, batch and number of updates. Compiling is left out."""
    header("Workload", "rlbench", "Fastest peer", "Ratio", "Other peers")
    for name, (overrides, *peers) in WORKLOADS.items():
        if only not in name:
            continue
        lines = {NAMES[p.partition("_")[0]]: [python, *p.split()] for p in peers}
        ours, theirs = [], {who: [] for who in lines}
        for turn in range(3 * rounds if "Taxi" in name else rounds):  # it is over in a blink
            ours.append(our_speed(overrides))
            for who in list(lines)[: 1 if turn else None]:  # the others are far behind
                theirs[who].append(float(pinned(lines[who], cwd=str(PEERS))))
        speed = statistics.median(ours)
        ranked = sorted(((statistics.median(s), who) for who, s in theirs.items()), reverse=True)
        best, *others = (f"{who} {figure:,.0f}" for figure, who in ranked)
        row(name, f"{speed:,.0f}", best, f"{speed / ranked[0][0]:.2f}×", "; ".join(others))


def solving(python: str, only: str) -> None:
    """Whole processes, each on one core. Ours includes its report and MLflow."""

    def ours(seed: int, core: int, scratch: str) -> bool:
        pinned([*RLBENCH, "train", "env=cartpole", f"seed={seed}", f"out={seed}"], core, scratch)
        return pd.read_csv(Path(scratch, str(seed), "results.csv"))["eval_return"][0] >= 475

    def theirs(seed: int, core: int, scratch: str) -> bool:
        return pinned([python, str(PEERS / "sb3_solve.py"), str(seed)], core, scratch) == "1\n"

    def series(side: object, lane: int, scratch: str) -> list[tuple[float, bool]]:
        runs = []
        for seed in range(lane, 10, len(cores)):
            began = time.perf_counter()
            is_solved = side(seed, cores[lane], scratch)
            runs.append((time.perf_counter() - began, is_solved))
        return runs

    cores, medians = CORES[:2], []
    header("From start to a solved CartPole", "Median seconds", "Seeds solved", "Ratio")
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        ours(10, cores[0], scratch)  # compiles, and makes MLflow's store
        for name, side in (("rlbench", ours), ("Stable-Baselines3, RL Zoo's settings", theirs)):
            lanes = [pool.submit(series, side, lane, scratch) for lane in range(len(cores))]
            seconds, solved = zip(*(run for lane in lanes for run in lane.result()), strict=True)
            medians.append(statistics.median(seconds))
            ratio = f"{medians[-1] / medians[0]:.1f}×"
            row(name, f"{medians[-1]:.1f}", f"{sum(solved)} of {len(solved)}", ratio)
