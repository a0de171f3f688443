"""Studies on the stand-in GPU stop, fail, move and spread as they do on a CPU."""

import importlib.util
import os
import signal
import subprocess
import sys
import time

import loop_path
import pytest
from cuda.bindings import driver as api
from helpers import assert_same_study, slow

import rlbench
from rlbench.errors import StudyWarning
from rlbench.execution import choosing
from rlbench.execution.choosing import Pace
from rlbench.study.reproduction import reproduce
from rlbench.trial.progress import DONE
from rlbench.trial.training import Training

TAXI = f"env=taxi {loop_path.TABLE}"


@pytest.fixture
def interrupt(monkeypatch):
    """Has Ctrl-C come once a trial is a third done."""
    stride, shown = Training._stride, []

    def watched(self):
        stride(self)
        if not shown and (done := self.progress.rows[self.numbers, DONE].max()) > 1 / 3:
            shown.append(done)
            os.kill(os.getpid(), signal.SIGINT)
            while not self.progress.stopping:
                pass

    monkeypatch.setattr(Training, "_stride", watched)
    monkeypatch.setattr("rlbench.trial.launches._SECONDS", 0)
    monkeypatch.setattr("rlbench.trial.launches._MOST_ITERATIONS", 64)
    return shown


@pytest.mark.parametrize("line", [TAXI, f"{loop_path.REPLAY} algo.replay=prioritised seeds=2"])
def test_ctrl_c_leaves_checkpoints_for_a_cpu(gpu, train, interrupt, line):
    with pytest.raises(rlbench.Interrupted) as raised:
        train(line, "device=cuda eval.keep=best")
    assert interrupt[0] < 1 and not gpu.memory
    assert len(list(raised.value.folder.glob("checkpoints/*.npz"))) == 1
    launched = len(gpu.launches)
    resumed = rlbench.resume(raised.value.folder, ["device=cpu"])
    assert_same_study(resumed, train(line, "eval.keep=best"))
    assert len(gpu.launches) == launched


@pytest.mark.parametrize(
    "name",
    [
        "Taxi",
        "CartPole",
        *map(slow, ["Snake's network", "λ-returns"]),
    ],
)
def test_a_gpu_goes_on_from_a_cpus_checkpoint(gpu, train, stopped, name):
    line = f"{loop_path.STUDIES[name]} eval.every=64 budget.steps=256"
    assert_same_study(rlbench.resume(stopped(line), ["device=cuda"]), train(line))
    assert gpu.launches


def test_a_trial_that_diverges_takes_no_other_with_it(gpu, train):
    line = f"{loop_path.REPLAY} algo.alpha=0.01,1e30"
    with pytest.warns(StudyWarning):
        studies = [train(line, f"device={device}") for device in ("cuda", "cpu")]
    assert studies[0].results["status"].tolist() == ["finished", "diverged"]
    assert_same_study(*studies)


def test_a_budget_of_seconds_ends(gpu, train):
    results = train("env=taxi device=cuda budget.seconds=0.05 seeds=2").results
    assert results["train_seconds"].between(0.05, 0.1).all() and (results["steps"] > 0).all()


def test_own_functions_differ_by_trial(gpu, train):
    line = f"{TAXI} reward.function=null,own:far,own:digits algo.rule=max,own:expected"
    assert_same_study(train(line, "device=cuda"), train(line))


@pytest.mark.slow
def test_own_functions_may_return_single_precision(gpu, train):
    line = f"{loop_path.STUDIES['λ-returns']} reward.function=own:leaning algo.rule=own:double"
    assert_same_study(train(line, "device=cuda"), train(line))
    assert gpu.launches


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:divide by zero")
@pytest.mark.slow
def test_dividing_values_by_zero_is_no_error(gpu, train):
    line = f"{TAXI} algo.rule=own:confident algo.initial_value=0"
    assert_same_study(train(line, "device=cuda"), train(line))
    assert gpu.launches


def test_an_error_in_an_own_function_fails_only_its_trials(gpu, train):
    with pytest.warns(StudyWarning):
        results = train(TAXI, "device=cuda reward.function=own:broken,own:halved").results
    assert results["status"].tolist() == ["failed"] * 2 + ["finished"] * 2
    assert "device=cpu" in results["error"][0]


@pytest.mark.parametrize("setting", ["reward.function=own:halved_slowly", "algo.rule=own:spread"])
def test_a_function_that_no_gpu_can_run_stays_on_the_cpu(gpu, train, setting):
    with pytest.warns(StudyWarning) as notes:
        study = train(TAXI, "device=cuda budget.steps=500 eval.every=null", setting)
    said = f"{setting} can't be compiled for a GPU"
    assert any(said in str(note.message) for note in notes)
    assert set(study.results["status"]) == {"finished"} and not gpu.launches


@pytest.mark.slow
def test_numpys_functions_of_numbers_give_the_same_values(gpu, train):
    line = f"{TAXI} algo.rule=own:assorted algo.epsilon.start=1"
    assert loop_path.difference(train(line, "device=cuda"), train(line)) < 1e-9 and gpu.launches


def test_blocks_fit_the_memory_and_spread_over_gpus(gpu, train):
    gpu.count, gpu.free_bytes = 2, 10**6
    line = f"{TAXI} seeds=20 budget.steps=2000 eval.every=1000"
    assert_same_study(train(line, "device=cuda"), train(line))
    assert {device for device, _, _ in gpu.launches} == {0, 1} and not gpu.refused
    gpu.launches.clear()
    train(line, "device=cuda:1")
    assert {device for device, _, _ in gpu.launches} == {1}
    with pytest.raises(rlbench.UserError, match=r"GPU memory.*Lower algo\.buffer_size"):
        train("env=cartpole device=cuda algo.buffer_size=1e6")
    with pytest.raises(rlbench.UserError, match="sees only cuda:0, cuda:1"):
        train(line, "device=cuda:2")


def test_a_mixed_sweep_runs_each_part_where_it_can(gpu, train):
    line = "env=taxi algo=q_learning,value_iteration"
    assert_same_study(train(line, "device=cuda"), train(line))


def test_reproduce_puts_studies_on_the_gpu_together(gpu, interrupt, monkeypatch, tmp_path):
    names = ["thesis_maze_alpha", "thesis_maze_gamma"]

    def run(device):
        words = f"device={device} mlflow.enabled=false workers=2 readings=null auto.max_seeds=15"
        return reproduce(
            names, ["budget.episodes=4", *words.split()], quick=False, out=tmp_path / device
        )

    with pytest.raises(rlbench.Interrupted, match=r"rlbench reproduce .*seeds=15 --out"):
        run("cuda")
    assert all((tmp_path / "cuda" / name / "results.csv").exists() for name in names)
    (_, claims, studies), (_, expected_claims, expected) = run("cuda"), run("cpu")
    assert gpu.most_streams >= 2 and claims.equals(expected_claims)
    assert set(claims["seeds"]) == {15}  # so there was a second stage
    for pair in zip(studies, expected, strict=True):
        assert_same_study(*pair)


def test_auto_waits_for_the_check_and_then_picks_the_sooner(gpu, train, capsys):
    line = f"{TAXI} budget.steps=2000 eval.every=null"
    pace = Pace(core=1, alone=10, crowded=0.001)
    train(line, "seeds=100")
    choosing.record_pass("Another", 0, pace, pace)
    train(line, "seeds=100")
    assert "chose" not in "".join(capsys.readouterr())
    choosing.record_pass("Stand-in", 0, pace, pace)
    train(line, "seeds=2")
    train(line, "seeds=100 device=cpu")
    assert "device=auto chose the CPU" in "".join(capsys.readouterr()) and not gpu.launches
    study = train(line, "seeds=100")
    assert "device=auto chose the GPU" in "".join(capsys.readouterr()) and gpu.launches
    assert study.collection.folders[0].manifest["hardware"]["gpus"] == ["Stand-in"]


def _no_driver(flags):
    raise RuntimeError("Failed to dlopen libcuda.so.1")


@pytest.mark.parametrize(
    ("owner", "name", "fault", "message"),
    [
        (importlib.util, "find_spec", lambda name: None, r"pip install .*\[cuda\]"),
        (api, "cuInit", _no_driver, "driver isn't installed"),
        (api, "cuInit", lambda flags: (api.CUresult.CUDA_ERROR_NO_DEVICE,), "finds no GPU"),
        (api, "cuDriverGetVersion", lambda: (0, 11080), "Install a newer driver"),
    ],
)
def test_cuda_says_what_to_install(gpu, monkeypatch, tmp_path, owner, name, fault, message):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(rlbench.UserError, match=message):
        rlbench.train(["env=taxi", "device=cuda"])
    assert not list(tmp_path.iterdir())


def test_a_cpu_study_loads_nothing_of_nvidias():
    code = (
        "import sys, rlbench; rlbench.train(['env=taxi', 'mlflow.enabled=false']);"
        "assert not {'cuda.bindings', 'numba.cuda'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_a_lost_gpu_fails_its_trials_at_once(gpu, train, monkeypatch):
    tries = []
    lost = (api.CUresult.CUDA_ERROR_LAUNCH_FAILED,)
    monkeypatch.setattr(api, "cuLaunchKernel", lambda *given: tries.append(given) or lost)
    with pytest.warns(StudyWarning, match="CUDA_ERROR_LAUNCH_FAILED"):
        study = train(TAXI, "device=cuda seeds=8")
    assert set(study.results["status"]) == {"failed"} and len(tries) == 1
    assert_same_study(rlbench.resume(study, ["device=cpu"]), train(TAXI, "seeds=8"))


def test_a_block_is_halved_if_the_memory_was_taken_meanwhile(gpu, train, monkeypatch):
    monkeypatch.setattr("rlbench.gpu.driver.Gpu.free_bytes", lambda self: 2**32)
    gpu.free_bytes = 10**6
    assert_same_study(train(TAXI, "device=cuda seeds=8"), train(TAXI, "seeds=8"))
    assert gpu.refused


def test_only_the_filled_part_of_a_replay_is_moved(gpu, train, monkeypatch):
    monkeypatch.setattr("rlbench.gpu.driver.LARGEST_PITCH", 10**6)
    line = f"{loop_path.REPLAY} algo.buffer_size=1e5 seeds=2"
    assert_same_study(loop_path.moved(line, 256, "cuda", "cpu"), train(line))
    assert gpu.copied < 10**6


def test_ctrl_c_waits_for_a_long_launch(gpu, train, monkeypatch):
    def wait(event):
        if len(gpu.launches) == 2 and not waited:
            waited.append(os.kill(os.getpid(), signal.SIGINT))
            time.sleep(1.5)
        return (api.CUresult.CUDA_SUCCESS,)

    waited = []
    monkeypatch.setattr(api, "cuEventSynchronize", wait)
    with pytest.raises(rlbench.Interrupted) as raised:
        train(TAXI, "device=cuda budget.steps=1e9")
    assert list(raised.value.folder.glob("checkpoints/*.npz"))


def test_a_gpus_jobs_fill_their_warps_together(gpu, train):
    train(
        TAXI, "device=cuda seeds=64 workers=2 env.rainy=true,false budget.steps=10 eval.every=null"
    )
    assert set(gpu.launches) == {(0, 4, 16)}  # the stand-in's one processor gets 8 warps
