"""submitit's local mode, and a mock Slurm. scripts/slurm_check.py uses a real one."""

import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import psutil
import pytest
from filelock import FileLock
from helpers import assert_same_study, stored_file, wait_for

import rlbench
from rlbench.config.catalogue import Catalogue
from rlbench.config.sweep import expand
from rlbench.execution import cluster, cluster_job
from rlbench.store.folder import Folder
from rlbench.study.creation import specify_trials

LOCAL = "hydra/launcher=submitit_local"
LONG = "env=taxi algo=sarsa budget.episodes=null budget.steps=5e7 algo.epsilon.end=1 seeds=2"


def launch(*lines):
    words = [*LONG.split(), LOCAL, "mlflow.enabled=false", "out=s", *lines]
    line = [sys.executable, "-m", "rlbench", "train", "checkpoint.every_seconds=0.05", *words]
    leader = psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_for(Path("s/checkpoints/000000-000000.npz").exists)
    return leader


def jobs_of(leader):
    return [p for p in leader.children(True) if "submitit.core._submit" in p.cmdline()]


def test_a_job_that_is_pre_empted_or_killed_is_sent_again_and_resumes(train):
    leader = launch("hydra.launcher.jobs=1")
    jobs_of(leader)[-1].send_signal(signal.SIGUSR2)
    wait_for(lambda: len(list(Path("s/jobs").glob("*_log.out"))) == 2)
    folder = Folder.open("s")
    assert (
        0 < folder.results().iloc[0]["steps"] < 5e7
        and folder.results().iloc[0]["status"] == "stopped"
    )
    wait_for(Path("s/checkpoints/000001-000001.npz").exists)
    jobs_of(leader)[-1].kill()
    assert leader.wait() == 0 and len(list(Path("s/jobs").glob("*_log.out"))) == 3
    assert_same_study(rlbench.compare("s"), train(LONG))


def test_jobs_that_outlive_their_command_are_recalled_by_the_next():
    leader = launch("budget.steps=1e11")
    jobs = jobs_of(leader)
    leader.kill()
    cluster_job.recall(Folder.open("s"))
    assert jobs and not psutil.wait_procs(jobs, 60)[1]
    assert Folder.open("s").results().iloc[0]["status"] == "stopped"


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


SLURM = {
    "srun": """
        while [ "${1#-}" != "$1" ]; do case $1 in --output|--error) shift;; esac; shift; done
        exec "$@"
    """,
    # Runs a job at once, and lists it for as long as it runs.
    "sbatch": """
        echo >> sent; id=$(wc -l < sent)
        if grep -qx "$id" refusals; then echo "Socket timed out" >&2; exit 1; fi
        last=$(sed -n 's/.*--array=0-\\([0-9]*\\).*/\\1/p' "$1"); cp "$1" "script$id"
        for task in $(seq 0 "${last:-0}"); do
            export SLURM_JOB_ID=$id; name=$id
            if [ -n "$last" ]; then
                export SLURM_ARRAY_JOB_ID=$id SLURM_ARRAY_TASK_ID=$task; name=${id}_$task
            fi
            touch "queue/$name"
            (bash "script$id"; rm "queue/$name") >> jobs.log 2>&1 &
        done
        echo "Submitted batch job $id"
    """,
    "squeue": """
        if [ -n "$SQUEUE_PARTITION" ]; then exit 0; fi
        if grep -q -- --clusters= script1; then [[ "$*" == *--clusters=far* ]] || exit 0; fi
        ls queue
    """,
    "scancel": 'echo "$@" >> cancelled',
}
ON_SLURM = "env=taxi seeds=2 hydra/launcher=submitit_slurm"


@pytest.fixture
def slurm(monkeypatch, tmp_path):
    for folder in ("bin", "queue"):
        Path(folder).mkdir()
    for name, script in SLURM.items():
        Path("bin", name).write_text(f"#!/bin/bash\n{script}\n")
        Path("bin", name).chmod(0o755)
    Path("refusals").touch()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setitem(cluster._TICKS_BETWEEN_LOOKS, "slurm", 2)
    return lambda: len(Path("sent").read_text())


def test_live_jobs_are_seen_despite_filters_and_on_another_cluster(train, slurm, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "other")
    study = train(ON_SLURM, "+hydra.launcher.additional_parameters.clusters=far")
    assert slurm() == 1 and set(study.results["status"]) == {"finished"}


def test_a_job_that_was_taken_for_dead_trains_nothing(train):
    folder = Folder.open(train("env=taxi"))
    stored_file(folder.path, "trials", 0).unlink()
    seat = cluster_job.Seat.new(folder)
    launched = expand(["env=taxi", LOCAL], Catalogue())
    first = cluster_job.Order.of(folder, specify_trials(launched), seat)
    with FileLock(seat.lock, thread_local=False), ThreadPoolExecutor() as pool:
        assert not pool.submit(seat.vacate).result() and first.permit.exists()
    assert seat.vacate()
    second = cluster_job.Order.of(folder, specify_trials(launched), seat)
    for order, status in ((first, "stopped"), (second, "finished")):
        job = "import pickle, sys; from rlbench.execution.cluster_job import work; "
        job += "work(pickle.load(sys.stdin.buffer))"
        subprocess.run([sys.executable, "-c", job], input=pickle.dumps(order), check=True)
        assert folder.results().iloc[0]["status"] == status


def test_a_passing_refusal_is_retried_and_a_lasting_one_is_reported(train, slurm):
    Path("refusals").write_text("1\n")
    assert set(train(ON_SLURM).results["status"]) == {"finished"} and slurm() == 2
    Path("refusals").write_text("3\n4\n5\n6\n")
    with pytest.raises(rlbench.UserError, match=r"refused.*Socket timed out"):
        train(ON_SLURM)


def test_a_local_job_sees_the_gpus_that_the_command_sees(train, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    Path("peek.py").write_text(
        "import os, pathlib\ndef pay(a, b, reward, c, d):\n    return reward\n"
        "pathlib.Path(f'saw{os.getpid()}').write_text(os.environ['CUDA_VISIBLE_DEVICES'])"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    train("env=taxi budget.episodes=5 reward.function=peek:pay", LOCAL)
    seen = [file.read_text() for file in Path().glob("saw*")]
    assert len(seen) > 1 and set(seen) == {"2,3"}
