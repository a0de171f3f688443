import itertools
import os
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
from rlbench.report import page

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
def command():
    def run(*words, **options):
        line = [sys.executable, "-m", "rlbench", *map(str, words)]
        return subprocess.run(line, capture_output=True, text=True, timeout=300, **options)

    return run
