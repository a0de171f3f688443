"""What a user waits for: from start to exit, with the report and MLflow."""

import contextlib
import io
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from measuring import CORES, RLBENCH, header, row, whole

import rlbench

TENTHS = "range(0.1,1.05,0.1)"
THOUSAND = f"env=taxi algo.gamma={TENTHS} algo.alpha={TENTHS} algo.epsilon.start={TENTHS}"
COLD = [
    "train env=cartpole",
    "train env=taxi",
]
WARM = [
    "--help",
    "train env=taxi",
    "train env=taxi mlflow.enabled=false out=quiet",
    "log quiet",
    "train env=taxi seeds=100",
    "train env=taxi seeds=10000 budget.episodes=500",
    f"train -m env=taxi algo.gamma={TENTHS} algo.alpha={TENTHS} seeds=30 out=sweep",
    "report sweep",
    "eval sweep",
    "plot sweep --by algo.alpha",
    "table sweep",
    "train env=taxi algo=sarsa algo.alpha=0.02,0.1,0.5,0.9 seeds=30 out=grown",
    "resume grown seeds=60 algo.alpha=0.2",
    "resume grown seeds=auto",
    "train env=taxi,cliff,frozenlake algo.gamma=0.9,0.97,0.995 seeds=25",
    "train experiment=thesis_maze_gamma",
    "train experiment=book_cliff seeds=7000",
    f"train -m {THOUSAND}",
    "train env=cartpole out=pole",
    "train -m env=cartpole algo.hidden=[9],[50,20],[31,31,31] budget.steps=1e5",
    "eval pole eval.episodes=10000",
    "play pole",
    "play pole --out pole.mp4",
    "export pole --out pole.onnx",
    "tune env=taxi",
    "tune env=cliff algo=sarsa,q_learning",
    "train env=taxi seeds=100 hydra/launcher=submitit_local",
    "train env=maze env.size=101",
    "train env=maze env.size=500 algo=policy_iteration",
    "train env=maze env.size=500 algo=q_iteration",
    "train env=maze env.size=500 algo=value_iteration",
]


def commands(only: str) -> None:
    header("Command", "Seconds", "Peak MB")
    with tempfile.TemporaryDirectory() as scratch:
        cold = [(c, ", the first time", {"NUMBA_CACHE_DIR": f"{scratch}/{c[-4:]}"}) for c in COLD]
        for command in ("train env=taxi", "train env=cartpole", "train env=maze algo=q_iteration"):
            whole([*RLBENCH, *command.split(), "mlflow.enabled=false"], scratch)
        for command, note, cache in [*cold, *((command, "", {}) for command in WARM)]:
            if only in command:
                seconds, megabytes = whole([*RLBENCH, *command.split()], scratch, **cache)
                row(f"`rlbench {command}`{note}", f"{seconds:.1f}", f"{megabytes:.0f}")


def python_api(only: str) -> None:
    from rlbench.config.catalogue import Catalogue
    from rlbench.config.sweep import expand
    from rlbench.trial import checkpoint
    from rlbench.trial.strides import Strides

    def timed(name: str, action: object, count: int = 1) -> object:
        with contextlib.redirect_stderr(io.StringIO()):
            began = time.perf_counter()
            outcome = action()
        row(name, f"{1000 * (time.perf_counter() - began) / count:,.4g}")
        return outcome

    header("In Python", "Milliseconds")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        script = "import rlbench; rlbench.train(['env=taxi'])"
        whole([sys.executable, "-c", script], scratch)
        timed("A script that trains Taxi", lambda: whole([sys.executable, "-c", script], scratch))
        with contextlib.redirect_stderr(io.StringIO()):
            pole = rlbench.train("env=cartpole mlflow.enabled=false")
            rlbench.train("env=taxi"), rlbench.load(pole).act([0, 0, 0, 0])
        timed("`train` on Taxi, a second time", lambda: rlbench.train("env=taxi"))
        with contextlib.redirect_stderr(io.StringIO()):
            sweep = rlbench.train("env=taxi algo.alpha=0.1,0.4,0.7 seeds=20")
        timed(
            "`resume`, from 3 × 20 Taxi trials to 3 × 45", lambda: rlbench.resume(sweep, "seeds=45")
        )
        timed("`plot` of those", lambda: rlbench.plot(sweep, "figure.pdf"))
        timed("`table` of those", lambda: rlbench.table(sweep))
        policy = timed("`load`", lambda: rlbench.load(pole))
        timed("`policy.act`", lambda: [policy.act([0, 0, 0, 0]) for _ in range(10000)], 10000)
        timed("`evaluate`, 100 episodes of CartPole", lambda: rlbench.evaluate(pole))
        name = "Composing and checking one of 1,000 configurations"
        timed(name, lambda: expand(THOUSAND.split(), Catalogue()), 1000)

        def save(*args: object) -> object:
            return timed("A checkpoint of 2,000,000 CartPole transitions", lambda: theirs(*args))

        theirs, checkpoint.save = checkpoint.save, save
        Strides.worth_keeping_seconds = 0  # or a quick machine would write none
        big = "budget.steps=2e6 algo.buffer_size=2e6 checkpoint.every_seconds=1e6"
        with contextlib.redirect_stderr(io.StringIO()):
            rlbench.train(f"env=cartpole algo.train_every=3 {big} mlflow.enabled=false")
        checkpoint.save = theirs


def scaling(only: str) -> None:
    header("Sweep", "Seconds on 1 core", "On 2", "Ratio")
    sweeps = [
        "env=cartpole algo.gamma=0.99,0.998 seeds=30",
        "env=taxi algo.alpha=0.1,0.3,0.5,0.7,0.9 algo.gamma=0.9,0.99 seeds=300",
    ]
    with tempfile.TemporaryDirectory() as scratch:
        whole([*RLBENCH, "train", "env=cartpole"], scratch)
        for sweep in (sweep for sweep in sweeps if only in sweep):
            lines = (["taskset", "-c", ",".join(map(str, CORES[:n])), *RLBENCH] for n in (1, 2))
            one, two = (whole([*line, "train", *sweep.split()], scratch)[0] for line in lines)
            row(f"`{sweep}`", f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}×")


def large(only: str) -> None:
    grid = "algo.gamma=range(0.5,1,0.01) algo.alpha=range(0.02,1.01,0.02)"
    studies = [
        "budget.steps=1e7 seeds=50",
        "budget.steps=1e4 seeds=50000",
        "budget.steps=1000 seeds=1000000",
        f"budget.steps=1000 {grid} algo.epsilon.start=range(0.025,1.01,0.025)",
        "budget.steps=2e9",
    ]
    header("`rlbench train env=taxi` with", "Seconds", "Training", "Peak MB", "Files", "MB on disk")
    for study in (study for study in studies if only in study):
        with tempfile.TemporaryDirectory() as scratch:
            whole([*RLBENCH, "train", "env=taxi"], scratch)
            line = [*RLBENCH, "train", "env=taxi", *study.split(), "out=study"]
            seconds, megabytes = whole(line, scratch)
            sizes = [f.stat().st_size for f in Path(scratch, "study").rglob("*") if f.is_file()]
            spent = pd.read_csv(f"{scratch}/study/results.csv", usecols=["train_seconds"])
            share = spent["train_seconds"].sum() / min(len(spent), len(CORES)) / seconds
            figures = f"{seconds:.1f}", f"{share:.0%}", f"{megabytes:,.0f}", f"{len(sizes):,}"
            row(f"`{study}`", *figures, f"{sum(sizes) / 1e6:,.0f}")
