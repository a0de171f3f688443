"""The compiled loop's speed on a GPU, by wall time, beside JAX's on the same one."""

import os
import subprocess
import time
from typing import NamedTuple
from unittest import mock

from studies import SCRIPTS, train  # isort: skip  # it puts the benchmark on the path
from beside_peers import AS_JAX, SMALL, TAXI
from measuring import RLBENCH, whole

from rlbench.algos.network import Network
from rlbench.config.catalogue import Catalogue
from rlbench.config.sweep import expand
from rlbench.execution.choosing import Pace
from rlbench.trial.spec import specify
from rlbench.trial.training import Training

QUIET = "eval.every=null curves.whole_episodes=100"
GRID = (
    "experiment=thesis_cartpole_1 readings=null claims=[] algo.gamma=0.9,0.95,0.99,0.999 "
    "algo.alpha=0.001,0.003,0.01,0.03 algo.target_sync=1,2,4,8 "
    "reward=fail_penalty,time_scaled,survival_bonus"
)


class Workload(NamedTuple):
    name: str
    line: str
    trials: int
    pilot_steps: int
    aim: float  # steps a second
    peer: str
    peer_trials: tuple[int, ...]


NETWORK = Workload(
    "CartPole 12-12-12",
    f"{AS_JAX} {SMALL} {QUIET} eval.episodes=1",
    2048,
    2000,
    3e7,
    "jax_dqn.py --steps 1000",
    (2048, 8192, 32768),
)
TABLE = Workload(
    "Taxi",
    f"{TAXI} {QUIET}",
    16384,
    20000,
    2e9,
    "jax_tabular.py --steps 2000",
    (16384, 65536, 262144),
)


def _timed(line: str, device: str) -> tuple[float, float]:
    """Seconds from the first step of training to the last, and for the whole study.

    The first includes all that the host does between launches, such as collecting the curves.
    """
    stride, times, began = Training._stride, [], time.perf_counter()

    def timed_stride(self: Training) -> None:
        times.append(time.perf_counter())
        stride(self)
        times.append(time.perf_counter())

    with mock.patch.object(Training, "_stride", timed_stride):
        train(line, device)
    return max(times) - min(times), time.perf_counter() - began


def steps_a_second(work: Workload, trials: int, device: str, seconds: float) -> tuple[float, float]:
    """The further steps of a longer run, over its further seconds. Also its study's seconds."""
    line, steps = f"{work.line} seeds={trials}", work.pilot_steps
    train(f"{line} seeds=1 budget.steps=100", device)  # compiles
    pilot = training = _timed(f"{line} budget.steps={steps}", device)[0]
    while training - pilot < max(seconds / 2, pilot / 2):
        steps *= 4
        training, everything = _timed(f"{line} budget.steps={steps}", device)
    return trials * (steps - work.pilot_steps) / (training - pilot), everything


def pace(work: Workload, device: str, together: float, seconds: float) -> Pace:
    guess = specify(expand(work.line.split(), Catalogue())[0].config).step_seconds
    core, alone = (steps_a_second(work, 1, d, seconds)[0] for d in ("cpu", device))
    return Pace(*(1 / (speed * guess) for speed in (core, alone, together)))


def starting(device: str) -> float:
    """The seconds that a network of a new shape takes, with next to no training."""
    shape = f"algo.buffer_size={10000 + int(time.time()) % 100000}"
    return _timed(f"{NETWORK.line} {shape} budget.steps=100", device)[1]


def jax(work: Workload, python: str, device: str, scale: float) -> tuple[float, int] | None:
    """Its best speed, and the number of trials that gave it."""
    platform, _, number = device.partition(":")
    environment = os.environ | {"JAX_PLATFORMS": platform, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    environment |= {"JAX_CUDA_VISIBLE_DEVICES": number or "0"}
    found = []
    for trials in (max(2, int(count * scale)) for count in work.peer_trials):
        line = [python, *work.peer.split(), f"--trials={trials}"]
        options = {"capture_output": True, "text": True, "timeout": 25}
        try:
            done = subprocess.run(line, env=environment, cwd=SCRIPTS / "peers", **options)
        except subprocess.TimeoutExpired:
            print(f"  JAX with {trials:,} trials: out of time, so its best may be higher")
            break
        said = (done.stderr if done.returncode else done.stdout).splitlines()
        print(f"  JAX with {trials:,} trials: {said[-1] if said else 'it crashed'}")
        found += [] if done.returncode else [(float(done.stdout), trials)]
    return max(found, default=None)


def grid(device: str, changes: str) -> float:
    """The whole command's seconds, with the report and MLflow, once compiled."""
    train(f"{GRID} seeds=1 budget.episodes=9", device)
    line = [*RLBENCH, "train", *f"{GRID} {changes} device={device}".split()]
    return whole(line, ".")[0]


def teams(device: str, seconds: float, scale: float) -> None:
    """For tuning `Network.team_size`."""
    for hidden, batch in (("12,12,12", 32), ("64,64", 64)):
        line = f"{NETWORK.line} algo.hidden=[{hidden}] algo.batch_size={batch}"
        for size in (32, 64, 128, 256):
            with mock.patch.object(Network, "team_size", lambda self, net, size=size: size):
                trials = max(1, int(NETWORK.trials * scale))
                speed, _ = steps_a_second(NETWORK._replace(line=line), trials, device, seconds)
            print(f"{hidden}, batch {batch}, {size} threads: {speed:,.0f} steps/s")
