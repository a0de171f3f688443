"""What the code assumes of a library, or of a device, is what it does."""

import ast
import os
import re
import signal
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import config_of

import rlbench
from rlbench import streams, tracking
from rlbench.core import cache
from rlbench.envs.base import task_for
from rlbench.execution import memory_limit, workers
from rlbench.execution.jobs import Hardware
from rlbench.trial.spec import specify

PACKAGE = Path(rlbench.__file__).parent


def test_an_episodes_seed_fits_numpys_old_generator(train):
    study = train("env=gym env.id=probes:OldFashioned-v0 algo=sarsa budget.steps=50 seeds=3")
    assert set(study.results["status"]) == {"finished"}


def test_every_imported_package_is_declared():
    project = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["project"]
    lines = project["dependencies"] + project["optional-dependencies"]["cuda"]
    declared = {re.match(r"[\w-]+", line)[0] for line in lines}
    nodes = [n for file in PACKAGE.rglob("*.py") for n in ast.walk(ast.parse(file.read_bytes()))]
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    owners = metadata.packages_distributions()
    for name in {name.partition(".")[0] for name in names} - {"rlbench", *sys.stdlib_module_names}:
        assert {owner.lower().replace("_", "-") for owner in owners[name]} & declared, name


@pytest.fixture
def a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)


def test_a_gpu_that_torch_cannot_use_is_not_chosen(a_gpu, monkeypatch):
    assert specify(config_of("env=cartpole backend=torch")).device == "cuda"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert specify(config_of("env=cartpole backend=torch")).device == "cpu"


def test_bfloat16_needs_ampere(a_gpu, monkeypatch):
    line = "env=snake env.observation=board"
    for generation in (8, 7):
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _, g=generation: (g, 0))
        assert config_of(line).algo.is_mixed("cuda:0") == (generation == 8)
    with pytest.raises(rlbench.UserError, match="Ampere"):
        specify(config_of(f"{line} algo.mixed_precision=true"))


def test_a_job_leaves_the_cuda_context_to_its_worker(a_gpu, monkeypatch):
    monkeypatch.setattr("rlbench.q.torch.device.free_bytes", lambda gpu: os.getpid())
    specs = [specify(config_of("env=cartpole backend=torch"))]
    assert Hardware.detect(1, specs).gpu_bytes == {"cuda:0": os.getpid()}
    aside = Hardware.detect(1, specs, isolated=True).gpu_bytes
    assert aside["cuda:0"] != os.getpid()


@pytest.mark.parametrize(
    ("listing", "folder", "files"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current", "inactive_file")),
        (
            "5:cpu:/\n4:memory:/job/step",
            "memory/job",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_cgroups_memory_limit_counts(tmp_path, listing, folder, files):
    Path("proc/self").mkdir(parents=True)
    Path("proc/self/cgroup").write_text(listing)
    for group, limit in ((folder, "1000"), (f"{folder}/step", "max")):
        (home := Path("sys/fs/cgroup", group)).mkdir(parents=True)
        for name, text in zip(
            (*files[:2], "memory.stat"), (limit, "300", f"{files[2]} 50"), strict=True
        ):
            (home / name).write_text(f"{text}\n")
    assert memory_limit.free_bytes(tmp_path) == 750


def test_trials_are_packed_for_the_memory_that_is_allowed(train, monkeypatch):
    monkeypatch.setattr(memory_limit, "free_bytes", lambda: 10**6)
    with pytest.raises(rlbench.UserError, match="can be spared"):
        train("env=cartpole")


@pytest.mark.parametrize("game", ["combat", "joust", "maze_craze", "warlords"])
def test_a_two_player_game_is_refused(train, game):
    with pytest.raises(rlbench.UserError, match="one-player"):
        train(f"env=atari env.game={game}")


def test_atari_ids_old_and_new_keep_their_own_limits(command):
    assert task_for(config_of("env=gym env.id=ALE/Pong-v5").env).max_steps == 27_000
    code = "from helpers import *; from rlbench.envs.base import task_for; " + (
        "print(task_for(config_of('env=gym env.id=PongNoFrameskip-v4').env).max_steps)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]) == b"108000\n"


def test_an_environments_own_limit_is_not_called_our_cap(train):
    study = train("env=gym env.id=probes:SelfLimiting-v0 algo=sarsa budget.steps=20")
    assert study.results["eval_truncated"][0] == 1 and not study.collection.notes()


def test_a_game_that_runs_out_of_time_is_no_failure():
    from rlbench.core.state import SUCCEEDED
    from rlbench.envs.task import Use

    found = specify(
        config_of("env=atari env.game=freeway env.frame_size=[36,36] env.frame_skip=60")
    )
    envs = found.env_batch(1, 1)
    env, envs.timesteps["active"] = found.task.make(envs, Use(found.encoding)), True
    env.reset(envs)
    while not envs.timesteps["ending"].any():
        env.step(envs), env.wait(envs)
    assert envs.timesteps["ending"] == SUCCEEDED and not found.task.can_fail


def test_fire_is_pressed_at_the_start_only_on_request():
    def loses_a_life_unaided(line):
        game = config_of(f"env=atari env.game=breakout {line}").env.cartridge().open(1)
        game.reset(seed=0)
        return min(game.step(np.zeros(1, int))[4]["lives"][0] for _ in range(100)) < 5

    assert loses_a_life_unaided("env.fire_at_start=true") and not loses_a_life_unaided("")


def test_an_arn_is_a_tracking_uri():
    arn = "arn:aws:sagemaker:eu-west-1:123456789012:mlflow-tracking-server/mine"
    assert tracking.resolve_uri(arn) == arn


def test_a_worker_needs_no_signal_that_windows_lacks(monkeypatch):
    ignored = []
    for name in ("SIGUSR2", "SIGHUP"):
        monkeypatch.delattr(signal, name)
    monkeypatch.setattr(signal, "signal", lambda number, handler: ignored.append(number))
    monkeypatch.setattr(streams, "make_lasting", lambda: None)
    monkeypatch.setattr(workers.threading.Thread, "start", lambda self: None)
    workers._follow(os.getppid())
    assert ignored == [signal.SIGINT, signal.SIGTERM]


@pytest.mark.parametrize("file", ["core/deep/er.py", "new_room/part.py"])
def test_the_compile_caches_hash_follows_compiled_code_anywhere(tmp_path, file):
    hashes = set()
    (tmp_path / file).parent.mkdir(parents=True)
    for body in ("1", "2"):
        (tmp_path / file).write_text(f"@compiled\ndef f():\n    return {body}\n")
        hashes.add(cache.source_hash.__wrapped__(tmp_path))
    assert len(hashes) == 2


def test_compiled_code_is_kept_only_under_its_hash_and_survives_damage(tmp_path):
    """A file stands where the cache's folder would go, which stops even root."""
    Path("blocked").touch()
    Path("mine.py").write_text(
        "from rlbench.core.jit import compiled\n@compiled\ndef f(x):\n    return x + 1\n"
    )

    def run(folder):
        line = [sys.executable, "-c", "import mine; print(mine.f(1))"]
        assert subprocess.check_output(line, env=os.environ | {"NUMBA_CACHE_DIR": folder}) == b"2\n"
        return list(tmp_path.rglob("*.nb[ic]"))

    assert run("blocked") == []
    kept = run("open")
    assert kept and all(cache.source_hash() in file.parts for file in kept)
    for file in kept:
        file.write_bytes(b"")
    assert all(file.stat().st_size for file in run("open"))
