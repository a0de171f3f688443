"""Runs processes, times them, and prints Markdown tables."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil

RLBENCH = [sys.executable, "-m", "rlbench"]
CORES = sorted(os.sched_getaffinity(0))
BARE = "mlflow.enabled=false device=cpu workers=1 eval.every=null eval.episodes=1"


def header(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n|---|{'--:|' * (len(names) - 1)}")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def pinned(line: list[str], core: int = CORES[0], cwd: str | None = None) -> str:
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    line = ["taskset", "-c", str(core), *line]
    done = subprocess.run(line, env=environment, capture_output=True, text=True, cwd=cwd)
    if done.returncode:
        sys.exit(f"{' '.join(line)} failed:\n{done.stderr}")
    return done.stdout


def steps_a_second(study: Path, is_population: bool) -> float:
    results = pd.read_csv(study / "results.csv")
    # The trials of a population share their time.
    return results["steps"].sum() / results["train_seconds"].agg("max" if is_population else "sum")


def whole(line: list[str], folder: str, **environment: str) -> tuple[float, float]:
    """Seconds, and the peak resident memory of all its processes together in MB."""
    began, peak, quiet = time.perf_counter(), 0, subprocess.DEVNULL
    process = psutil.Popen(
        line, cwd=folder, env=os.environ | environment, stdout=quiet, stderr=quiet
    )
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(True)]))
            process.wait(0.2)
    if process.returncode:
        sys.exit(f"{' '.join(line)} failed")
    return time.perf_counter() - began, peak / 1e6
