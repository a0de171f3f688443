"""rlbench and its peers, taking turns on one core."""

import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd
from measuring import BARE, CORES, RLBENCH, header, pinned, row, steps_a_second

PEERS = Path(__file__).parent.parent / "peers"
NAMES = {"jax": "JAX", "rejax": "rejax", "sb3": "Stable-Baselines3", "mushroom": "MushroomRL"}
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
    """JAX's speed doesn't depend on the length of a run, so it has a short one."""
    ours = f"algo.hidden=[{hidden}] algo.batch_size={batch} budget.steps={steps} seeds={trials}"
    sizes = f"--hidden {hidden.replace(',', ' ')} --batch {batch}"
    counts = (16, 64, 256) if steps >= 200_000 else (1, 4)
    length = max(500, steps // 5 // 500 * 500)
    theirs = [
        f"jax_dqn.py {sizes} --steps {max(500, length // n // 100 * 500)} --trials {n}"
        for n in counts
    ]
    others = [f"{peer}_dqn.py {sizes} --steps {length // 4} --trials {counts[0]}" for peer in peers]
    return f"{AS_JAX} {ours}", *theirs, *others


STEADY = (
    "algo.alpha_schedule.kind=constant algo.alpha=0.001 algo.gamma=0.99 algo.epsilon.duration=1e4"
)
NATURE = (
    f"env=mspacman {AS_SB3} reward=clip algo.conv=null algo.hidden=[512] algo.envs=1 "
    "algo.train_every=4 algo.warmup=0 budget.steps=800"
)
TABULAR_PEERS = "jax_tabular.py", "jax_tabular.py --trials 64 --steps 50000"
WORKLOADS = {
    "Taxi Q-learning": (f"{TAXI} budget.steps=2e7", *TABULAR_PEERS),
    "CartPole DQN 12-12-12, batch 32": (
        *cartpole("12,12,12", 32, 200_000, 1, "rejax"),
        "sb3_dqn.py CartPole-v1",
    ),
    "CartPole DQN 64-64, batch 64": cartpole("64,64", 64, 150_000, 1, "rejax"),
    "CartPole DQN 256-256, batch 64": cartpole("256,256", 64, 30_000, 1, "rejax"),
    "CartPole Rainbow": (
        f"env=cartpole algo=rainbow {STEADY} algo.n_step=3 algo.buffer_size=16384 algo.warmup=0 "
        "algo.target_sync=1600",
        *(f"jax_rainbow.py --trials {n} --steps {96_000 // n}" for n in (1, 4, 12)),
    ),
    "CartPole PQN": (
        f"env=cartpole algo=pqn {STEADY}",
        *(f"jax_pqn.py --trials {n} --steps {204_800 // n}" for n in (1, 4, 20)),
        "rejax_pqn.py",
    ),
    "CartPole DQN 5, batch 7": cartpole("5", 7, 500_000),
    "CartPole DQN 37-101, batch 50": cartpole("37,101", 50, 20000),
    "CartPole DQN 130-17-65, batch 3": cartpole("130,17,65", 3, 20000),
    "CartPole DQN 33-33, batch 1,000": cartpole("33,33", 1000, 3000),
    "CartPole DQN 700-520, batch 200": cartpole("700,520", 200, 500),
    "CartPole DQN 12-12-12 in torch, 128 trials": (
        f"env=cartpole {AS_SB3} {SMALL} backend=torch seeds=128 budget.steps=3000",
        "sb3_dqn.py CartPole-v1",
    ),
    "Acrobot DQN 12-12-12, through Gymnasium": (
        f"env=acrobot env.compiled=false {AS_SB3} {SMALL} budget.steps=30000",
        "sb3_dqn.py Acrobot-v1",
    ),
    "MsPacman DQN, the Nature network": (NATURE, "sb3_dqn.py mspacman"),
}
if "bf16" in Path("/proc/cpuinfo").read_text():  # other CPUs only emulate it
    WORKLOADS["MsPacman DQN, in bfloat16"] = (
        f"{NATURE} algo.mixed_precision=true",
        "sb3_dqn.py mspacman",
    )

BOOK = "algo.gamma=0.99 algo.alpha=0.2 algo.initial_value=0"
TENTH = "algo.epsilon.kind=constant algo.epsilon.start=0.1"
SOFT = "algo.exploration=softmax algo.temperature.kind=constant algo.temperature.start=1"
ON_TAXI, ON_HILL = (
    f"env=taxi {BOOK} {TENTH}",
    f"env=mountaincar algo=sarsa {BOOK} {TENTH} algo.tiles.tilings=8 algo.tiles.bins=8",
)
TEXTBOOK = {  # ours, and MushroomRL's same learner if it has one
    "Q-learning": (ON_TAXI, "QLearning"),
    "Q(λ), 0.9": (f"{ON_TAXI} algo.trace=0.9", "QLambda --trace 0.9"),
    "SARSA(λ), 0.9": (f"{ON_TAXI} algo=sarsa algo.trace=0.9", "SARSALambda --trace 0.9"),
    "Softmax": (f"env=taxi {BOOK} {SOFT}", "QLearning --softmax"),
    "Steps of 1/N": (f"{ON_TAXI} algo.alpha=1/N", "QLearning --averaging"),
    "Tile-coded SARSA, MountainCar": (ON_HILL, "SARSALambdaContinuous --trace 0 --steps 20000"),
    "The same with λ 0.9": (
        f"{ON_HILL} algo.trace=0.9",
        "SARSALambdaContinuous --trace 0.9 --steps 20000",
    ),
    "4-step SARSA": (f"{ON_TAXI} algo=sarsa algo.n_step=4", None),
    "Monte Carlo": (f"{ON_TAXI} algo=monte_carlo", None),
    "Dyna-Q, 5 planning steps": (f"{ON_TAXI} algo=dyna_q", None),
    "UCB": (f"env=taxi {BOOK} algo.exploration=ucb", None),
}


def textbook(python: str, rounds: int, only: str) -> None:
    """Each side learns from scratch, and ours has enough seeds to be timed."""
    header("Learner", "rlbench", "Peer", "Ratio", "")
    for name, (line, peer) in TEXTBOOK.items():
        steps = 20_000 if "mountaincar" in line else 100_000
        ours = partial(our_speed, f"{line} budget.steps={steps} seeds={5_000_000 // steps}")
        if only in name and peer:
            taking_turns(name, ours, [f"mushroom_td.py {peer}"], python, rounds)
        elif only in name:
            row(name, f"{statistics.median(ours() for _ in range(rounds)):,.0f}", "none", "", "")


def our_speed(overrides: str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        pinned([*RLBENCH, "train", *f"{BARE} {overrides} out=study".split()], cwd=scratch)
        return steps_a_second(Path(scratch, "study"), "backend=torch" in overrides)


def taking_turns(
    name: str, ours: Callable[[], float], peers: Sequence[str], python: str, rounds: int
) -> None:
    """After the first round, only the fastest peer goes on."""

    def peer_speed(line: str) -> float:
        return float(pinned([python, *line.split()], cwd=str(PEERS)))

    speeds, theirs = [ours()], {line: [peer_speed(line)] for line in peers}
    fastest = max(theirs, key=theirs.get)
    for _ in range(rounds - 1):
        speeds.append(ours())
        theirs[fastest].append(peer_speed(fastest))
    medians, bests = {line: statistics.median(runs) for line, runs in theirs.items()}, {}
    for line in sorted(medians, key=medians.get, reverse=True):
        bests.setdefault(NAMES[line.partition("_")[0]], medians[line])
    speed, (best, *others) = statistics.median(speeds), (f"{n} {s:,.0f}" for n, s in bests.items())
    row(name, f"{speed:,.0f}", best, f"{speed / max(medians.values()):.2f}×", "; ".join(others))


def further_steps(seeds: int) -> float:
    """The steps that a longer Taxi study adds, over the seconds that they add to the command."""
    seconds, totals = [], (2e7, 42e7)
    with tempfile.TemporaryDirectory() as scratch:
        for total in (1000 * seeds, *totals):  # the first makes MLflow's store
            began, line = time.perf_counter(), f"{TAXI} seeds={seeds} budget.steps={total // seeds}"
            pinned([*RLBENCH, "train", *line.split()], cwd=scratch)
            seconds.append(time.perf_counter() - began)
    return (totals[1] - totals[0]) / (seconds[2] - seconds[1])


def throughput(python: str, rounds: int, only: str) -> None:
    """Each pair has the same network, batch and number of updates. Compiling is left out."""
    header("Workload", "rlbench", "Fastest peer", "Ratio", "Other peers")
    rows = {name: (partial(our_speed, ours), peers) for name, (ours, *peers) in WORKLOADS.items()}
    for seeds in (1, 20):
        name = f"Taxi's whole command, {seeds} trial{'s' * (seeds > 1)}"
        rows[name] = partial(further_steps, seeds), TABULAR_PEERS
    for name, (ours, peers) in rows.items():
        if only in name:
            taking_turns(name, ours, peers, python, rounds)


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
