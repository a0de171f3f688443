"""How trials are grouped changes no result, and a long curve keeps its counts and means."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_study, config_of, curves, slow
from hypothesis import given
from hypothesis import strategies as st

import rlbench
from rlbench.analysis.curves import mean_curves
from rlbench.core import random
from rlbench.core.state import SEEDER, Log
from rlbench.execution import scheduling
from rlbench.store.folder import Folder
from rlbench.trial import training
from rlbench.trial.spec import specify

ROOT = Path(__file__).parent.parent


@given(st.integers(0, 2**61), st.sampled_from(random.Purpose), st.integers(0, 2**61))
def test_compiled_seeding_is_numpys(seed, purpose, index):
    seeder = np.zeros(1, SEEDER)[0]
    random.start_seeding(seeder, seed, purpose.value, index)
    assert [random.next_seed(seeder) for _ in range(5)] == list(
        random.seeds(seed, purpose, 5, index)
    )


@pytest.fixture
def block_sizes(monkeypatch):
    """Each study is one job, until a test says otherwise."""
    sizes, run = [], training.Training.run
    monkeypatch.setattr(scheduling, "_JOB_SECONDS", (1e9, 1e9))
    monkeypatch.setattr(training.Training, "run", lambda s: sizes.append(len(s.trials)) or run(s))
    return sizes


@pytest.mark.parametrize(
    "sweep",
    [
        "env=taxi algo=sarsa,double_q,q_learning algo.initial_value=0,2 budget.steps=900,3000 "
        "eval.keep=last,best reward.function=null,own:fatal_fare",
        "env=cartpole algo=dqn,ddqn algo.n_step=1,3 algo.target_sync=90,700 budget.steps=2500 "
        "algo.buffer_size=300 eval.episodes=3 eval.keep=last,best budget.stop_at_return=null,12",
        slow("env=fruit algo.alpha=0.5,1 budget.steps=2000 eval.episodes=3 seeds=3"),
    ],
)
@pytest.mark.filterwarnings("ignore::rlbench.StudyWarning")
def test_a_trial_is_the_same_alone_and_in_a_block(train, monkeypatch, block_sizes, sweep):
    with monkeypatch.context() as patch:  # so that the loop is often cut short by a full log
        patch.setattr(Log, "of", lambda size, new=Log.of: new(min(size, 9)))
        together = train(sweep)
    assert max(block_sizes) >= 6
    block_sizes.clear()
    monkeypatch.setattr(scheduling, "_JOB_TRIALS", 1)
    assert_same_study(together, train(sweep))
    assert set(block_sizes) == {1}


def test_only_settings_that_fix_a_shape_split_a_block():
    def key(line):
        return specify(config_of(f"env=cartpole {line}")).block_key

    varying = "algo.gamma=0.5 algo.tau=0.5 algo.n_step=2 reward=clip budget.steps=9 eval.every=3"
    assert key(varying) == key("")
    shapes = ["algo.batch_size=5", "algo.target_sync=null", "env.version=v0", "eval.episodes=7"]
    assert len({key(line) for line in ["", *shapes]}) == 5


@pytest.mark.parametrize("learner", ["env=taxi", "env=cartpole backend=torch algo.buffer_size=700"])
def test_a_stopped_block_resumes_in_other_blocks(train, stopped, monkeypatch, block_sizes, learner):
    line = f"{learner} budget.steps=1500 eval.every=700 seeds=3"
    folder = stopped(line)
    assert block_sizes == [3]
    monkeypatch.setattr(scheduling, "_CPU_POPULATION_BYTES", 1)
    monkeypatch.setattr(scheduling, "_JOB_TRIALS", 1)
    assert_same_study(rlbench.resume(folder), train(line))
    assert not list(folder.glob("checkpoints/*"))


def test_a_trial_that_raises_leaves_the_rest_of_its_block(train, block_sizes):
    with pytest.warns(rlbench.StudyWarning, match="failed"):
        study = train("env=taxi budget.steps=99 seeds=3 reward.function=own:fatal_fare,own:broken")
    assert block_sizes[0] == 6
    assert study.results["status"].tolist() == ["finished"] * 3 + ["failed"] * 3
    assert [file.name for file in study.folder.glob("errors/*")] == ["000003.txt"]


def test_many_trials_make_few_files(train):
    study = train("env=taxi budget.steps=300 algo.alpha=0.1,0.5 seeds=1500")
    assert len(list(study.folder.rglob("*.*"))) < 150
    assert curves(study)["trial"].unique().tolist() == list(range(3000))
    alone = train("env=taxi budget.steps=300 algo.alpha=0.5 seed=1234")
    assert (
        rlbench.load(study, 2734).weights["table"] == rlbench.load(alone).weights["table"]
    ).all()


LONG = "env=taxi budget.episodes=9001 eval.every=30000 seeds=2"


def test_later_episodes_are_merged_into_bins_with_exact_means(train, stopped):
    whole, binned = train(LONG), train(LONG, "curves.whole_episodes=500")
    episodes, bins = (curves(study).query("trial == 1") for study in (whole, binned))
    assert (bins["count"][:500] == 1).all() and len(bins) < 3500
    assert bins["count"].cumsum().tolist() == bins["episode"].tolist()
    groups = episodes.groupby(np.repeat(range(len(bins)), bins["count"]))
    means = ["reward", "shaped_reward", "episode_steps", "loss", "epsilon"]
    np.testing.assert_allclose(bins[means], groups[means].mean(), rtol=1e-5, atol=1e-12)
    assert bins["step"].tolist() == groups["step"].last().tolist()
    np.testing.assert_allclose(binned.results["train_return"], whole.results["train_return"])
    assert_same_study(rlbench.resume(stopped(LONG, "curves.whole_episodes=500")), binned)


@pytest.mark.parametrize(("budget", "axis"), [("episodes=3000", "episode"), ("steps=9e4", "step")])
def test_summaries_give_the_means_of_the_whole_curves(train, budget, axis):
    study = train(f"env=taxi budget.{budget} seeds=3")
    episodes = curves(study)
    shutil.rmtree(study.folder / "curves")
    found = mean_curves([(Folder.open(study), study.results)], axis, 100)["train/reward"]
    cells = pd.cut(episodes[axis], [0, *found.x])
    by_seed = episodes.groupby([cells, "trial"], observed=True)["reward"].mean().unstack()
    assert 50 < len(found.x) <= 100 and len(curves(study, "summaries")) <= 3 * (256 + 20)
    np.testing.assert_allclose(found.mean, by_seed.mean(axis=1))
    high = (found.mean + 4.302653 * by_seed.sem(axis=1)).clip(upper=by_seed.max(axis=None))
    np.testing.assert_allclose(found.high, high, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("end", [20, 1000])
def test_a_stopped_seed_ends_the_curve_where_every_seed_counts(train, end):
    study = train("env=taxi budget.episodes=9000 seeds=2")
    results = study.results.assign(status=["finished", "stopped"], episodes=[9000, end])
    found = mean_curves([(Folder.open(study), results)], "episode", 100).get("train/reward")
    rewards = curves(study).groupby("episode")["reward"].mean()[: end // 64 * 64].to_numpy()
    np.testing.assert_allclose(found.mean if found else [], rewards.reshape(-1, 64).mean(axis=1))


@pytest.mark.slow
def test_a_learner_and_an_environment_each_take_one_module_and_one_yaml_file(tmp_path):
    for part in ("rlbench", "conf"):
        shutil.copytree(ROOT / part, part, ignore=shutil.ignore_patterns("__pycache__"))
    for name, group, package in (("hysteretic", "algo", "algos"), ("ladder", "env", "envs")):
        shutil.copy(ROOT / "examples" / "parts" / f"{name}.py", f"rlbench/{package}")
        shutil.copy(ROOT / "examples" / "parts" / f"{name}.yaml", f"conf/{group}")
    line = "train env=ladder algo=hysteretic algo.caution=0,1 seeds=2 mlflow.enabled=false out=s"
    apart = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-m", "rlbench", *line.split()], env=apart, check=True)
    assert (pd.read_csv("s/results.csv")["eval_return"] > 0.9).all()
    first = [np.frombuffer(cell)[:2].max() for cell in pd.read_parquet("s/policies")["weights"]]
    assert min(first[:2]) > max(first[2:]), "values that never fall should end higher"
