"""Composition gives what Hydra gives. Its stock sweeper is the judge."""

import itertools
import sys
import time
from dataclasses import make_dataclass
from pathlib import Path

import hydra
import pytest
import yaml
from hydra.core.config_store import ConfigStore
from hypothesis import example, given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

import rlbench
from rlbench import cli
from rlbench.config.catalogue import BUILT_IN, Catalogue
from rlbench.config.composer import Composer
from rlbench.config.inspection import lenient_help
from rlbench.config.sweep import expand, read_axes
from rlbench.config.trees import flatten, updated

EXPERIMENT = "defaults:\n  - override /env: taxi\nalgo: {alpha: 0.123}\n"


def configs(line, own=None):
    return [each.config for each in expand(line.split(), Catalogue.of(own))]


@lenient_help
def stock_jobs(lines, monkeypatch):
    jobs = []
    quiet = ["hydra.sweep.dir=stock", "hydra/job_logging=none", "hydra/hydra_logging=none"]
    monkeypatch.setattr(sys, "argv", ["app", "--multirun", *lines, *quiet])
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    collect = hydra.main(str(BUILT_IN), "config", version_base="1.3")
    collect(lambda tree: jobs.append(OmegaConf.to_container(tree, resolve=True)))()
    return jobs


def our_jobs(lines):
    composer = Composer(Catalogue())
    choices = itertools.product(*(axis.settings for axis in read_axes(composer, lines)))
    return list(map(composer.compose, choices))


OVERRIDES = [
    "algo=ddqn",
    "reward=sparse,survival",
    "experiment=snake_state",
    "experiment=snake_alpha,snake_gamma",
    "algo.alpha=0.5",
    "algo.alpha=0.01,0.02",
    "++algo.alpha=0.123",
    "algo={alpha:0.3,gamma:0.5}",
    "algo.epsilon.end=0.1",
    "algo.epsilon={end:0.2}",
    "+algo.epsilon={start:0.9}",
    "~algo.gamma",
    "+algo.gamma=0.7",
    "algo.gamma=${algo.alpha}",
    "algo.hidden=[3,4]",
    "algo.hidden.0=5",
    "algo.buffer_size=${budget.steps}",
    "budget.steps=range(7000,9000,1000)",
    "env.observation=choice(compact)",
    "mlflow.experiment=${hydra:runtime.choices.reward}",
]


@settings(max_examples=10)
@given(st.lists(st.sampled_from(OVERRIDES), min_size=2, max_size=6, unique=True))
@example(["experiment=snake_state", "++env.observation=compact"])
@example(["algo.epsilon.end=0.1", "algo.epsilon={end:0.2}"])
@example(["algo.epsilon={end:0.2}", "algo.epsilon.end=0.1", "algo.hidden=[3,4]", "algo.hidden.0=5"])
@example(["experiment=snake_alpha,snake_gamma", "algo.gamma=${algo.alpha}"])
@example(["~algo.gamma", "+algo.gamma=0.7", "algo.alpha=0.01,0.02", "algo={alpha:0.3}"])
def test_every_form_and_order_of_overrides_composes_as_in_the_stock_sweeper(lines):
    lines = ["env=snake", "readings=null", *lines]  # Hydra knows nothing of readings
    try:
        with pytest.MonkeyPatch.context() as monkeypatch:
            theirs = stock_jobs(lines, monkeypatch)
    except Exception:
        with pytest.raises(rlbench.UserError):
            expand(lines, Catalogue())
        return
    ours = our_jobs(lines)
    assert len(ours) == len(theirs)
    for job, tree in zip(ours, theirs, strict=True):
        # All that we add is to count the schedules' shares of the budget.
        assert all(key.endswith((".duration", ".unit", ".warmup")) for key in job.implied)
        assert job.tree == updated(tree, job.implied)


def test_a_forced_value_ends_an_experiments_sweep():
    found = configs("experiment=snake_alpha readings=null ++algo.alpha=0.123")
    assert [c.algo.alpha for c in found] == [0.123]


def test_swept_experiments_say_that_their_own_sweeps_are_left_out():
    found = expand(["experiment=snake_alpha,snake_gamma"], Catalogue())
    assert len(found) == 2 and "snake_gamma runs without its own sweep" in found[0].notes[-1]


@pytest.mark.parametrize(
    "line",
    [
        "experiment=snake_alpha ++algo.alpha=0.123",
        "env=taxi budget.steps=1e6 algo.epsilon.end=0.1 algo.epsilon={end:0.2}",
        "env=cartpole budget.steps=1000 algo=ddqn terms=rainbow",
    ],
)
def test_what_is_shown_is_what_trains(line, capsys):
    cli.run(["train", *line.split(), "--cfg", "job", "--resolve"])
    shown = dict(flatten(yaml.safe_load(capsys.readouterr().out)))
    trained = dict(flatten(configs(line)[0].model_dump(mode="json")))
    keys = [key for key in shown if key.startswith(("algo.", "budget.", "eval.", "env."))]
    assert {key: shown[key] for key in keys} == {key: trained[key] for key in keys}


def test_a_key_may_follow_the_seed():
    assert [c.env.seed for c in configs("env.size=8 seed=1,2,3 env.seed=${seed}")] == [1, 2, 3]


def test_a_launcher_may_refer_to_the_config():
    line = "hydra/launcher=submitit_local hydra.launcher.jobs=${seeds} seeds=7"
    assert configs(line)[0].launcher.jobs == 7


def test_hydras_names_for_the_folder_and_the_job_are_honoured():
    assert configs("hydra.run.dir=a/${env.name} hydra.sweep.dir=b")[0].out == "a/maze"
    assert configs("hydra.run.dir=a hydra.sweep.dir=b algo.gamma=0.5,0.9")[0].out == "b"
    assert configs("hydra.run.dir=a hydra.sweep.dir=b -m")[0].out == "b"
    assert configs("hydra.sweep.dir=${hydra.job.override_dirname} seed=3")[0].out == "seed=3"
    stamps = {c.out for c in configs("out=runs/${now:%Y-%f} algo=sarsa,q_learning")}
    assert len(stamps) == 1 and stamps.pop().startswith(time.strftime("runs/%Y-"))
    study = rlbench.train("algo=value_iteration hydra.job.name=mine mlflow.enabled=false")
    assert study.folder.name.endswith("_mine")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("+hydra.callbacks.log._target_=a.B", "hydra.callbacks.log._target_ isn't supported"),
        ("hydra/launcher=joblib", "hydra/launcher=joblib isn't supported"),
        ("hydra/sweeper=optuna", "rlbench tune"),
        ("hydra.job.chdir=true", "hydra.job.chdir=true isn't supported"),
        ("hydra.sweep.subdir=x", "hydra.sweep.subdir isn't supported"),
        ("hydra.run.dir=a out=b", "each name the study's folder"),
        ("algo.epsilon={end:0.2} algo.epsilon={start:0.5}", "given twice"),
        ("env=cartpole budget.episodes=9 algo.target_sync=${budget.steps}", "this budget lacks"),
        ("algo.name=sarsa", "Write algo=sarsa"),
        ("algo.gamma=0.5,0.9 mlflow.experiment=${algo.gamma}", "varies over this sweep"),
    ],
)
def test_what_we_cannot_honour_is_refused_by_name(line, message):
    with pytest.raises(rlbench.UserError, match=message):
        configs(line)


def own_file(name, text):
    Path("mine", name).parent.mkdir(parents=True, exist_ok=True)
    Path("mine", name).write_bytes(text if isinstance(text, bytes) else text.encode())


@pytest.mark.parametrize(
    "header",
    ["# @package _global_\n", "---\n# @package _global_\n", "", "---\n", "\ufeff# Mine\r\n"],
)
def test_an_experiment_needs_no_perfect_header(header):
    own_file("experiment/e.yaml", header + EXPERIMENT)
    assert configs("experiment=e", "mine") == configs("env=taxi algo.alpha=0.123")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"# Été\n{EXPERIMENT}".encode("cp1252"), r"e\.yaml isn't UTF-8"),
        (EXPERIMENT.encode("utf-16"), r"e\.yaml isn't UTF-8"),
        ("algo: {alpha: 1", r"e\.yaml .* line 1"),
        ("hydra: {callbacks: {a: {_target_: b.C}}}", "hydra.callbacks"),
    ],
)
def test_a_bad_file_is_named(text, message, capsys):
    own_file("experiment/e.yaml", text)
    with pytest.raises(rlbench.UserError, match=message):
        configs("experiment=e", "mine")
    assert cli.run(["list", "--config-dir", "mine"]) == 0


@pytest.mark.parametrize("choice", ["algo=sarsa", "reward=fail_penalty"])
def test_a_choice_that_an_experiment_would_undo_is_refused(choice):
    own_file("experiment/e.yaml", "algo: {rule: max}\nreward: {failure: null}")
    with pytest.raises(rlbench.UserError, match=f"{choice} would be undone"):
        configs(f"experiment=e {choice}", "mine")


def test_an_own_algorithms_values_beat_our_presets():
    own_file("algo/bold.yaml", "defaults: [sarsa, _self_]\nalpha: 0.77\n")
    assert configs("env=taxi algo=bold", "mine")[0].algo.alpha == 0.77
    assert configs("env=taxi algo=bold algo.alpha=0.1", "mine")[0].algo.alpha == 0.1


def test_our_launchers_work_beside_hydras_submitit_plugin(monkeypatch):
    """The plugin stores a schema under each of our launchers' names."""
    store = ConfigStore.instance()
    monkeypatch.setitem(store.repo["hydra"], "launcher", dict(store.repo["hydra"]["launcher"]))
    for name in ("submitit_local", "submitit_slurm"):
        schema = make_dataclass("Conf", [("timeout_min", int, 60)])
        store.store(name, schema, "hydra/launcher", provider="submitit_launcher")
    for cluster in ("local", "slurm"):
        assert configs(f"hydra/launcher=submitit_{cluster}")[0].launcher.cluster == cluster
