"""Kills sweeps with SIGKILL at random moments, and checks that each resumes to the same results.

A study is killed a few times over, so kills land in its first start, in training, in the middle of
writing a checkpoint, and in the resumes themselves.
"""

import argparse
import contextlib
import itertools
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pandas as pd
import psutil

SWEEPS = {
    "table": ("env=taxi algo=sarsa,double_q seeds=2 eval.every=1e6", 4e7),
    "compiled": ("env=cartpole algo=dqn,ddqn seeds=2 algo.buffer_size=5e4", 6e5),
    "torch": (
        "env=cartpole backend=torch algo.gamma=0.9,0.99 seeds=2 algo.buffer_size=5000",
        1.6e4,
    ),
}
MOMENTS = ("start-up", "training", "checkpoint")
KILLS_A_STUDY = 6


def start(words: list[str], out: Path) -> psutil.Popen:
    """Until the folder has its study.json there is nothing to resume, so train again."""
    is_begun = (out / "study.json").exists()
    line = ["resume", str(out)] if is_begun else ["train", *words, f"out={out}"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return psutil.Popen([sys.executable, "-m", "rlbench", *line], cwd=out.parent, **pipes)


def finish(words: list[str], out: Path) -> None:
    process = start(words, out)
    errors = process.communicate()[1]
    if process.returncode or "warning" in errors:
        sys.exit(f"{out.name} didn't finish cleanly:\n{errors}")


def kill(process: psutil.Popen, out: Path, moment: str, rng: random.Random) -> bool:
    """Says whether the process was still running."""
    began = time.time()

    def has_written(pattern: str) -> bool:
        try:
            return any(file.stat().st_mtime > began for file in out.glob(pattern))
        except FileNotFoundError:
            return False

    awaited = {"training": "checkpoints/*.npz", "checkpoint": "checkpoints/.*.part"}.get(moment)
    while awaited and process.poll() is None and not has_written(awaited):
        time.sleep(0.0005)
    time.sleep({"start-up": rng.uniform(0, 3), "training": rng.uniform(0, 0.4)}.get(moment, 0))
    if process.poll() is not None:
        return False
    # Half the time the workers and MLflow's writer die too, as in a power cut.
    family = process.children(recursive=True) if rng.random() < 0.5 else []
    for member in [process, *family]:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()
    process.communicate()
    return True


def differences(first: Path, second: Path) -> list[str]:
    """Bit for bit. The two may have grouped their trials into other files."""
    found = [
        kind
        for kind in ("curves", "tests", "summaries", "policies")
        if not pd.read_parquet(first / kind).equals(pd.read_parquet(second / kind))
    ]
    results = [
        pd.read_csv(f / "results.csv").drop(columns="train_seconds") for f in (first, second)
    ]
    return found + ([] if results[0].equals(results[1]) else ["results.csv"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--quick", action="store_true", help="short sweeps, one kill each, no MLflow"
    )
    options = parser.parse_args()
    rng, kills = random.Random(options.seed), Counter[str]()
    with tempfile.TemporaryDirectory() as scratch:
        for number, name in enumerate(itertools.cycle(SWEEPS)):
            if kills.total() >= options.kills:
                break
            line, steps = SWEEPS[name]
            words = [
                *line.split(),
                "checkpoint.every_seconds=0.05",
                "workers=2",
                f"budget.steps={steps / (4 if options.quick else 1)}",
            ]
            words += ["mlflow.enabled=false"] * options.quick
            whole, out = Path(scratch, name), Path(scratch, str(number), name)
            if not whole.exists():
                finish(words, whole)
            out.parent.mkdir()  # with a new MLflow store, whose creation may be killed too
            for turn in range(
                min(1 if options.quick else KILLS_A_STUDY, options.kills - kills.total())
            ):
                moment = (
                    MOMENTS[number % 3]
                    if options.quick
                    else rng.choice(MOMENTS)
                    if turn
                    else "start-up"
                )
                if not kill(start(words, out), out, moment, rng):
                    break
                kills[f"{name}, {moment}"] += 1
            finish(words, out)
            if found := differences(whole, out):
                sys.exit(f"{name}: these differ from the run that never stopped: {found}")
            shutil.rmtree(out.parent)
    print(
        f"{kills.total()} kills, each resumed to identical results: {dict(sorted(kills.items()))}"
    )


if __name__ == "__main__":
    main()
