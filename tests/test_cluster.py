"""submitit's local mode. scripts/slurm_check.py does the same on Slurm."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from helpers import assert_same_study

import rlbench
from rlbench.study import cluster_job
from rlbench.study.folder import Folder

LOCAL = "hydra/launcher=submitit_local"
LONG = "env=taxi algo=sarsa budget.episodes=null budget.steps=5e7 algo.epsilon.end=1 seeds=2"


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def launch(*lines):
    words = [*LONG.split(), LOCAL, "mlflow.enabled=false", "out=s", *lines]
    line = [sys.executable, "-m", "rlbench", "train", "checkpoint.every_seconds=0.05", *words]
    leader = psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_for(Path("s/checkpoints/000000.npz").exists)
    return leader


def jobs_of(leader):
    return [p for p in leader.children(True) if "submitit.core._submit" in p.cmdline()]


def test_a_job_that_is_pre_empted_or_killed_is_sent_again_and_resumes(train):
    leader = launch("hydra.launcher.jobs=1")
    jobs_of(leader)[-1].send_signal(signal.SIGUSR2)
    wait_for(lambda: len(list(Path("s/jobs").glob("*_log.out"))) == 2)
    folder = Folder.open("s")
    assert 0 < folder.result(0)["steps"] < 5e7 and folder.result(0)["status"] == "stopped"
    wait_for(Path("s/checkpoints/000001.npz").exists)
    jobs_of(leader)[-1].kill()
    assert leader.wait() == 0 and len(list(Path("s/jobs").glob("*_log.out"))) == 3
    assert_same_study(rlbench.compare("s"), train(LONG))


def test_jobs_that_outlive_their_command_are_recalled_by_the_next():
    leader = launch("budget.steps=1e11")
    jobs = jobs_of(leader)
    leader.kill()
    cluster_job.recall(Folder.open("s"))
    assert jobs and not psutil.wait_procs(jobs, 60)[1]
    assert Folder.open("s").result(0)["status"] == "stopped"


def test_a_block_that_gets_nowhere_fails_with_the_cause_and_can_be_run_here(train, monkeypatch):
    Path("broken/submitit").mkdir(parents=True)
    Path("broken/submitit/__init__.py").write_text("")
    Path("broken/submitit/local").mkdir()
    Path("broken/submitit/local/_local.py").write_text("")
    monkeypatch.setenv("PYTHONPATH", "broken")
    with pytest.warns(rlbench.StudyWarning, match="2 jobs in a row got nowhere"):
        study = train("env=taxi seeds=3", LOCAL, "hydra.launcher.max_num_timeout=2")
    assert study.results["status"].tolist() == ["failed"] * 3
    rlbench.resume(study, ["hydra/launcher=basic"])
    assert pd.read_csv(study.folder / "results.csv")["status"].tolist() == ["finished"] * 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("hydra/launcher=submitit_slurm", "needs sbatch"),
        (f"{LOCAL} hydra.launcher.jobs=0", "hydra.launcher.jobs=0"),
        (f"{LOCAL} hydra.launcher.jobs=1,2", "can't be swept"),
        (f"{LOCAL} hydra.launcher.timeout_min=1 hydra.launcher.signal_delay_s=60", "stop at once"),
    ],
)
def test_a_bad_launcher_is_named_before_anything_is_made(train, line, message, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(rlbench.UserError, match=message):
        train(line)
    assert not list(Path().iterdir())
