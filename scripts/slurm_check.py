"""Runs 1,000 trials on Slurm, kills one job midway, and compares the results with a local run's.

On a one-node Slurm: scripts/slurm.sh run .venv/bin/python scripts/slurm_check.py
Further arguments go to the Slurm run, as in hydra.launcher.partition=short.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

SWEEP = (
    "env=taxi algo=q_learning,sarsa algo.alpha=0.1,0.3,0.5,0.7,0.9 algo.gamma=0.9,0.99 seeds=50 "
    "budget.episodes=30000 mlflow.uri=mlflow.db"
)
TRAIN = [sys.executable, "-m", "rlbench", "train", "-m", *SWEEP.split()]
LAUNCHER = ["hydra/launcher=submitit_slurm", "hydra.launcher.jobs=4", *sys.argv[1:]]


def main() -> None:
    with tempfile.TemporaryDirectory(dir=".") as scratch:  # the nodes must see it too
        home = Path(scratch)
        sweep = subprocess.Popen([*TRAIN, *LAUNCHER, "out=slurm"], cwd=home)
        while not any(home.glob("slurm/trials/000[01]*")):
            if sweep.poll() is not None:
                sys.exit("The sweep ended before a job could be killed.")
            time.sleep(0.05)
        first = next(home.glob("slurm/jobs/*_0_0_log.out")).name.removesuffix("_0_log.out")
        subprocess.run(["scancel", "--signal=KILL", "--full", first], check=True)
        print(f"Killed job {first}.", flush=True)
        if sweep.wait():
            sys.exit("The sweep on Slurm failed.")
        jobs = len(list(home.glob("slurm/jobs/*_log.out")))
        subprocess.run([*TRAIN, "out=local"], cwd=home, check=True, stdout=subprocess.DEVNULL)
        tables = [
            pd.read_csv(home / name / "results.csv", dtype=str).drop(columns="train_seconds")
            for name in ("slurm", "local")
        ]
    pd.testing.assert_frame_equal(*tables)
    if jobs <= 4:
        sys.exit("The killed job had finished already, so this proves nothing. Run it again.")
    print(f"{len(tables[0]):,} trials in {jobs} jobs gave the same results.csv as a local run.")


if __name__ == "__main__":
    main()
