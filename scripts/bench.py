"""Times rlbench beside its peers, in one run, and then times whole commands.

Throughput is steps a second on one core, compiling excluded on both sides: the median of a few
rounds in which the two take turns. Each pair has the same network, batch and number of updates.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil

PEERS = Path(__file__).parent / "peers"
BARE = (
    "mlflow.enabled=false device=cpu workers=1 eval.every=null eval.episodes=1 budget.episodes=null"
)
REPLAY = "algo=dqn algo.buffer_size=10000 algo.target_sync=500 algo.alpha_schedule.kind=constant"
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
    "algo.epsilon.decay=0.99 budget.steps=2e6"
)


def against_jax(hidden: str, batch: int, steps: int, trials: int) -> tuple[str, str]:
    ours = (
        f"{AS_JAX} algo.hidden=[{hidden}] algo.batch_size={batch} "
        f"budget.steps={steps} seeds={trials}"
    )
    return (
        ours,
        f"jax_dqn.py --hidden {hidden.replace(',', ' ')} --batch {batch} "
        f"--steps {steps} --trials {trials}",
    )


THROUGHPUT = {
    "Taxi Q-learning": (TAXI, "jax_tabular.py"),
    "CartPole DQN 12-12-12, batch 32, 16 trials": against_jax("12,12,12", 32, 10000, 16),
    "CartPole DQN 64-64, batch 64": against_jax("64,64", 64, 20000, 1),
    "CartPole DQN 256-256, batch 64": against_jax("256,256", 64, 3000, 1),
    "CartPole DQN 37-101, batch 50": against_jax("37,101", 50, 20000, 1),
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
TENTHS = "range(0.1,1.05,0.1)"
COMMANDS = [
    "--help",
    "train env=taxi",
    "train env=maze env.size=101",
    "train env=cartpole",
    "train env=cartpole algo=ddqn",
    f"train -m env=taxi algo.gamma={TENTHS} algo.alpha={TENTHS} seeds=30 out=sweep",
    "report sweep",
]


def on_one_core(line: list[str], **options: str) -> str:
    core = min(os.sched_getaffinity(0))
    pinned = ["taskset", "-c", str(core), *line]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.run(
        pinned, env=environment, check=True, capture_output=True, text=True, **options
    ).stdout


def our_speed(overrides: str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        on_one_core(
            [sys.executable, "-m", "rlbench", "train", *f"{BARE} {overrides} out=study".split()],
            cwd=scratch,
        )
        results = pd.read_csv(Path(scratch, "study", "results.csv"))
    # The trials of a population share their time.
    seconds = results["train_seconds"].agg("max" if "backend=torch" in overrides else "sum")
    return results["steps"].sum() / seconds


def compare(python: str, rounds: int, only: str) -> None:
    print("| Workload | rlbench | Peer | Its steps/s | Ratio |\n|---|--:|---|--:|--:|")
    for name, (overrides, peer) in THROUGHPUT.items():
        if only in name:
            script, *options = peer.split()
            line = [python, str(PEERS / script), *options]
            pairs = [(our_speed(overrides), float(on_one_core(line))) for _ in range(rounds)]
            ours, theirs = map(statistics.median, zip(*pairs, strict=True))
            who = "JAX" if script.startswith("jax") else "Stable-Baselines3"
            print(
                f"| {name} | {ours:,.0f} | {who} | {theirs:,.0f} | {ours / theirs:.1f}× |",
                flush=True,
            )


def whole(command: str, folder: str, **environment: str) -> tuple[float, float]:
    """Seconds, and the peak resident memory of all its processes together in MB."""
    began, peak = time.perf_counter(), 0
    line = [sys.executable, "-m", "rlbench", *command.split()]
    quiet = subprocess.DEVNULL
    process = psutil.Popen(
        line, cwd=folder, env=os.environ | environment, stdout=quiet, stderr=quiet
    )
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(True)]))
            process.wait(0.2)
    if process.returncode:
        sys.exit(f"`rlbench {command}` failed")
    return time.perf_counter() - began, peak / 1e6


def time_commands() -> None:
    print("\n| Command | Seconds | Peak MB |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        cache = {"NUMBA_CACHE_DIR": f"{scratch}/cache"}
        first = [f"train env={env}" for env in ("cartpole", "taxi", "maze")]
        for command, note in [
            *((c, ", the first time") for c in first),
            *((c, "") for c in COMMANDS),
        ]:
            seconds, megabytes = whole(command, scratch, **cache)
            print(f"| `rlbench {command}`{note} | {seconds:.1f} | {megabytes:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peers",
        help="a Python with scripts/peers/requirements.txt; without one, only commands are timed",
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="just the workloads whose names hold this")
    options = parser.parse_args()
    if options.peers:
        compare(options.peers, options.rounds, options.only)
    if not options.only:
        time_commands()


if __name__ == "__main__":
    main()
