import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import rlbench
from rlbench import cli

COLUMNS = (
    "trial seed status algo.gamma steps episodes updates target_syncs train_seconds "
    "eval_return eval_length optimal_return"
)


def test_a_sweep_ends_with_its_ranking_and_can_be_tested_again(command):
    done = command(
        "train", "env=taxi", "-m", "algo.gamma=0,0.9", "seeds=10", "mlflow.enabled=false", "out=s"
    )
    assert done.returncode == 0, done.stderr
    assert "algo.gamma=0.9 beats every other" in done.stdout and "95% interval" in done.stdout
    assert (
        str(Path("s/report.html").absolute()) in done.stdout and "compiled, on cpu" in done.stderr
    )
    results = pd.read_csv("s/results.csv")
    assert set(COLUMNS.split()) <= set(results) and results["seed"].tolist() == [*range(10)] * 2
    assert " 7.93 " in command("eval", "s", "--trial", "10").stdout
    assert rlbench.evaluate("s", ["env.rainy=true"], 10)["eval_return"][0] < 4


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train algo.gamma=7", "algo.gamma=7"),
        ("train --seeds 3", "key=value"),
        ("trian", "Did you mean train?"),
        ("eval nowhere", "isn't a study's folder"),
        ("ui", "no store"),
        ("reproduce book_clif", "Did you mean book_cliff?"),
    ],
)
def test_an_error_is_one_line(command, words, message):
    done = command(*words.split())
    assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 1


def test_hydras_flags_work_anywhere_on_the_line(command):
    shown = command("train", "env=gym", "--cfg", "job", "env.id=Blackjack-v1", "seeds=7").stdout
    assert "seeds: 7" in shown and "name: q_learning" in shown
    assert "usage: rlbench train" in command("train", "env=taxi", "--help").stdout


def test_list_names_everything(capsys):
    cli.run(["list"])
    shown = capsys.readouterr().out
    assert all(
        f"  {name} " in shown
        for name in ("taxi", "mspacman", "ddqn", "fail_penalty", "thesis_taxi")
    )


def test_a_new_test_plays_new_episodes(train):
    study = train("env=cartpole budget.steps=3000 eval.episodes=50 eval.epsilon=1")
    scores = [rlbench.evaluate(study, [f"seed={seed}"])["eval_return"][0] for seed in (0, 0, 1)]
    assert scores[0] == scores[1] != scores[2] != study.results["eval_return"][0] != scores[0]


@pytest.mark.slow
def test_training_works_with_nowhere_to_cache_compiled_code(command, tmp_path, monkeypatch):
    """Files stand where the folders would go, which stops even root."""
    root = Path(rlbench.__file__).parent
    shutil.copytree(root, "site/rlbench", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(root.parent / "conf", "site/rlbench/conf")
    for blocked in [
        tmp_path / "home",
        *(init.with_name("__pycache__") for init in Path("site").rglob("__init__.py")),
    ]:
        blocked.touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    for name in ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    done = command("train", "env=taxi", "mlflow.enabled=false")
    assert done.returncode == 0 and "7.93" in done.stdout, done.stderr
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("rlbench t", "train tune table"),
        ("rlbench train env=cartp", "env=cartpole"),
        ("rlbench tune algo=dqn algo.target_sync_", "algo.target_sync_unit="),
        ("rlbench resume ", ""),
    ],
)
def test_bash_completes_commands_options_and_keys(line, offered):
    script = (
        'eval "$(rlbench -sc install=bash)"; complete -p rlbench >&2 && '
        'hydra_bash_completion; echo "${COMPREPLY[@]}"'
    )
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "COMP_LINE": line,
        "COMP_CWORD": str(line.count(" ")),
    }
    done = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == offered.split(), done.stderr
