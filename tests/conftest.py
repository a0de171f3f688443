import contextlib
import gc
import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["PYTHONPATH"] = str(
    Path(__file__).parent
)  # so that workers and commands find the probes
os.environ.pop("MLFLOW_TRACKING_URI", None)

import rlbench
from rlbench.algos.network import Network
from rlbench.core.state import VALIDATING
from rlbench.execution import choosing
from rlbench.report import page
from rlbench.trial import training

gc.set_threshold(50_000, 20, 20)  # the compiler makes many objects, and most of them stay
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def train(tmp_path, monkeypatch):
    """`rlbench.train` in this process, without the report or MLflow, which have their own tests."""
    monkeypatch.setattr(page, "build", lambda collection, out: None)
    numbers = itertools.count()

    def run(*lines):
        out = tmp_path / f"study{next(numbers)}"
        words = " ".join(lines).split()
        return rlbench.train(["mlflow.enabled=false", "workers=1", f"out={out}", *words])

    return run


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    """A stand-in, which has passed no check. A small team is quicker, and shares unevenly."""
    import stand_in

    monkeypatch.setattr(page, "build", lambda collection, out: None)
    monkeypatch.setattr(choosing, "_record", lambda: tmp_path / "gpu_check.json")
    monkeypatch.setattr(Network, "team_size", lambda self, net: 3)
    return stand_in.StandIn(monkeypatch)


@pytest.fixture
def command():
    def run(*words, **options):
        line = [sys.executable, "-m", "rlbench", *map(str, words)]
        return subprocess.run(line, capture_output=True, text=True, timeout=300, **options)

    return run


@pytest.fixture
def stopping(monkeypatch):
    """Within it, a study is stopped right after some of its evaluations during training."""

    @contextlib.contextmanager
    def stop(after_evaluations):
        stride, calls = training.Training._stride, itertools.count(1)

        def train_or_evaluate(self):
            is_due = (self.phases == VALIDATING).any() and not self.records["running"].any()
            self.strides.lengths[:] = (0, 1000) if is_due else (1000, 0)
            before = self.records["evaluations"].sum()
            stride(self)
            if self.records["evaluations"].sum() > before and next(calls) == after_evaluations:
                os.kill(os.getpid(), signal.SIGTERM)
                while not self.progress.stopping:
                    pass

        with monkeypatch.context() as patch:
            patch.setattr(training.Training, "_stride", train_or_evaluate)
            yield

    return stop


@pytest.fixture
def stopped(train, stopping):
    """Starts a study, stops it after its second evaluation, and returns its folder."""

    def run(*lines):
        with stopping(after_evaluations=2), pytest.raises(rlbench.Interrupted) as raised:
            train(*lines)
        return raised.value.folder

    return run


@pytest.fixture
def browser():
    """Starts Chromium, which can reach only this machine. Without it, a test is skipped."""
    from playwright.sync_api import sync_playwright

    def start():
        if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
            pytest.skip("needs Chromium")
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        playwright = running.enter_context(sync_playwright())
        return playwright.chromium.launch(executable_path=program, args=[rules])

    with contextlib.ExitStack() as running:
        yield start
