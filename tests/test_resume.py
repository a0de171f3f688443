import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_study, curves, slow, stored_file

import rlbench
from rlbench.trial.records import RESTARTED
from rlbench.trial.strides import Strides

HERE = Path(__file__).parent
SHORT = "budget.steps=3000 eval.every=1000 eval.episodes=2 seeds=2"


@pytest.mark.parametrize(
    "learner",
    [
        "env=taxi algo=sarsa",
        "env=taxi algo=double_q",
        "env=fruit",
        slow("env=mspacman algo=hra algo.envs=2 env.sticky_actions=0.25 env.max_steps=150 seeds=1"),
        "env=cartpole algo.buffer_size=700 algo.target_sync=7 algo.target_sync_unit=episodes",
        "env=cartpole algo=rainbow algo.train_every=8 algo.envs=3",
        "env=cartpole algo=pqn algo.envs=4",
        "env=acrobot env.compiled=false algo.hidden=[8] env.max_steps=170",
    ],
)
def test_a_resumed_study_is_the_one_that_never_stopped(train, stopped, learner):
    folder = stopped(SHORT, learner)
    assert stored_file(folder, "checkpoints", 0)
    assert "stopped" in (folder / "results.csv").read_text()
    assert_same_study(rlbench.resume(folder), train(SHORT, learner))


@pytest.mark.parametrize("seconds", [-1, 1e9], ids=["from the last checkpoint", "afresh"])
def test_a_budget_can_be_extended(train, monkeypatch, seconds):
    monkeypatch.setattr(Strides, "worth_keeping_seconds", seconds)
    line = f"env=cartpole {SHORT} algo.alpha_schedule.duration=4000 algo.epsilon.duration=500"
    study = train(line)
    assert_same_study(rlbench.resume(study, ["budget.steps=5e3"]), train(line, "budget.steps=5000"))
    for change, message in [
        ("budget.steps=10", "only grow"),
        ("algo.gamma=0.5", "can sweep one"),
    ]:
        with pytest.raises(rlbench.UserError, match=message):
            rlbench.resume(study, [change])


@pytest.mark.parametrize(
    "learner",
    [
        "env=gym env.id=probes:Unrepeatable-v0 algo.hidden=[4]",
        "env=mspacman env.max_steps=70 algo.conv=[[2,8,8,0]] algo.hidden=[4] "
        "algo.train_every=100 algo.buffer_size=500 algo.warmup=50",
    ],
)
def test_an_environment_that_cannot_be_saved_restarts_and_says_so(stopped, learner):
    study = rlbench.resume(stopped(learner, SHORT, "seeds=1"))
    assert study.results["steps"][0] == 3000 and RESTARTED in study.collection.notes()[0]
    assert curves(study)["episode_steps"].max() <= 70


def test_a_new_limit_never_undoes_training(train):
    study = train("env=taxi budget.episodes=100 budget.seconds=99")
    before = stored_file(study, "trials", 0).read_bytes()
    for change, message in [
        ("budget.steps=1000", "only grow"),
        ("budget.steps=1e6", "episodes=100 would still"),
    ]:
        with pytest.raises(rlbench.UserError, match=message):
            rlbench.resume(study, [change])
    assert stored_file(study, "trials", 0).read_bytes() == before
    assert (
        rlbench.resume(study, ["budget.steps=1e5", "budget.episodes=null"]).results["steps"][0]
        == 10**5
    )
    lone = train("env=taxi budget.episodes=100")
    assert rlbench.resume(lone, ["budget.steps=1e5"]).results["steps"][0] == 10**5


def test_a_full_disk_leaves_the_last_checkpoint_good(train, stopped, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    folder = stopped("env=cartpole", SHORT)
    before = (folder / "checkpoints" / "000000-000000.npz").read_bytes()
    with (
        monkeypatch.context() as patch,
        pytest.raises(OSError, match=r"No space left.*000000-000000"),
    ):
        patch.setattr(os, "fsync", full)
        rlbench.resume(folder, ["checkpoint.every_seconds=1e-9"])
    assert (folder / "checkpoints" / "000000-000000.npz").read_bytes() == before
    assert_same_study(rlbench.resume(folder), train("env=cartpole", SHORT))


def test_ctrl_c_stops_workers_that_are_stuck():
    line = "train env=gym env.id=probes:Faulty-v0 env.kwargs.fault=hang algo=q_learning seeds=2"
    words = [sys.executable, "-m", "rlbench", *line.split(), "workers=2", "mlflow.enabled=false"]
    process = subprocess.Popen(words, stderr=subprocess.PIPE, text=True, start_new_session=True)
    while process.poll() is None and len(list(Path().glob("hanging-*"))) < 2:
        time.sleep(0.1)
    os.killpg(process.pid, signal.SIGINT)
    said = process.communicate(timeout=60)[1]
    assert process.returncode == 130 and "rlbench resume" in said.splitlines()[-1], said
    assert "Traceback" not in said


def test_a_folder_with_a_study_is_never_overwritten(train):
    study = train("env=taxi budget.episodes=5")
    with pytest.raises(rlbench.UserError, match="already holds a study"):
        train("env=taxi", f"out={study.folder}")
    Path("mine").mkdir(), Path("mine/results.csv").write_text("precious")
    with pytest.raises(rlbench.UserError, match=r"already holds results\.csv"):
        train("env=taxi out=mine")


def test_a_diverging_trial_leaves_its_population_alone(train):
    common = "env=cartpole backend=torch budget.steps=2000 eval.every=null eval.episodes=2"
    with pytest.warns(rlbench.StudyWarning, match="Trial 0 .* diverged"):
        mixed = train(common, "algo.alpha=1e30,0.001")
    assert mixed.results["status"].tolist() == ["diverged", "finished"]
    np.testing.assert_allclose(
        rlbench.load(mixed, 1).q_values(np.zeros(4)),
        rlbench.load(train(common, "algo.alpha=0.001")).q_values(np.zeros(4)),
        atol=1e-5,
    )


def test_opening_a_study_imports_nothing_that_it_names(train):
    study = train("env=gym env.id=probes:Loop-v0 algo=q_learning budget.steps=10 eval.every=null")
    code = (
        f"import sys, rlbench; rlbench.load({str(study.folder)!r}).act(0); "
        f"rlbench.compare({str(study.folder)!r}); print('probes' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
        == "False\n"
    )


def test_killed_sweeps_resume_to_the_same_results():
    line = [sys.executable, HERE.parent / "scripts" / "kill_and_resume.py", "--kills=2", "--quick"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2 kills" in done.stdout
