import contextlib
import warnings
from pathlib import Path

import pytest
from helpers import config_of
from hypothesis import given, settings
from hypothesis import strategies as st

import rlbench
from rlbench.algos.network import gpus
from rlbench.config.catalogue import BUILT_IN, Catalogue
from rlbench.config.composer import Composer
from rlbench.config.sweep import expand
from rlbench.config.trees import as_cell, flatten
from rlbench.study import runner
from rlbench.study.creation import specify_trials


def configs(*lines, own=None):
    return [configuration.config for configuration in expand(lines, Catalogue(own))]


def checked(*lines):
    return specify_trials(expand(lines, Catalogue()))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("algo.gamma=7", "algo.gamma=7: should be less than or equal to 1"),
        ("algo.gamma=0.5,7", "algo.gamma=7"),
        ("algo=dqn algo.gamma=2", "algo.gamma=2"),
        ("algo=pqn algo.gamma=2", "algo.gamma=2"),
        ("env=mspacman algo=hra reward=clip", "no use for a reward"),
        ("algo.gamma=nan", "algo.gamma=nan"),
        ("algo.gamma=true", "algo.gamma=true: should be a number"),
        ("algo.gamma=0,9", "algo.gamma=9"),
        ("algo.gama=0.5", r"Did you mean algo.gamma\?"),
        ("+algo.gama=0.5", r"Did you mean algo.gamma\?"),
        ("++budget.step=5", r"Did you mean budget.steps\?"),
        ("+sedes=3", r"Did you mean seeds\?"),
        ("gamma=0.5", r"Did you mean algo.gamma\?"),
        ("algo.lr=0.1", r"Did you mean algo.alpha\?"),
        ("algo.hidden=[3]", "isn't a setting of algo=q_learning"),
        ("algo.epsilon=0.1", r"algo.epsilon.start"),
        ("algo=dqn algo.hidden=64", r"such as \[64,64\]"),
        ("env=cartpol", r"Did you mean cartpole\?"),
        ("+experiment=thesis_taksi", r"Did you mean thesis_taxi\?"),
        ("algo=dqn algo.target_sync_unit=episode", "'episodes'"),
        ("env.layout=room", r"Did you mean rooms\?"),
        ("env=atari env.game=pongg", r"Did you mean pong\?"),
        ("budget.steps=1.5", "whole number"),
        ("budget.episodes=null", "never end"),
        ("algo.epsilon.duration=half", "algo.epsilon.duration=half"),
        ("~algo.gamma", "algo.gamma is missing"),
        ("seeds=0", "seeds=0"),
        ("seeds=1e9", "limit is 1,000,000"),
        ("seed=range(1000000000)", "at most 1,000,000"),
        (
            "algo.gamma=range(0,1,0.001) algo.alpha=range(0.001,1,0.001) seeds=1e2",
            "limit is 1,000,000",
        ),
        ("algo.gamma=range(0.5,0.1,0.1)", "no values"),
        ("workers=1,2", "can't be swept"),
        ("taxi", "isn't key=value"),
        ("device=gpu", "auto, cpu, cuda or cuda:N"),
        ("env=gym env.id=CartPole-v1 algo=sarsa", "Tiles need bounds"),
        ("=null", "isn't key=value"),
        ("env=cartpole algo=value_iteration", "needs a known model"),
        ("algo=value_iteration reward=time_scaled", "depends on time"),
        ("env=snake env.observation=board backend=compiled", "backend=auto"),
        ("env=taxi algo=hra", "needs a reward in components"),
        ("env=mspacman env.observation=objects", "is for algo=hra"),
        ("env=mspacman algo=hra env.game=pong", "only MsPacman"),
        ("env=fruit env.observation=state", "algo.focus=false"),
        ("env=fruit env.fruits=11", "each fruit needs a site"),
        ("env=gym", "env.id has no default"),
        ("env=gym env.id=Pendulum-v1", "continuous actions"),
        ("env=gym env.id=Acrobat-v1", "Acrobot"),
        ("env=gym env.id=no_such_module:A-v0", "no_such_module"),
        ("env=acrobot env.kwargs.legs=3", "legs"),
        ("env.file=missing.txt", "missing.txt: No such file"),
        ("mlflow.uri=file:///mlruns", "ends in .db"),
    ],
)
def test_bad_input_gets_one_line_and_nothing_is_made(line, message, tmp_path):
    with pytest.raises(rlbench.UserError, match=message) as raised:
        rlbench.train(line.split())
    assert "\n" not in str(raised.value) and not list(tmp_path.iterdir())


def test_a_missing_gpu_is_a_clear_error():
    with pytest.raises(rlbench.UserError, match="device=cpu"):
        checked("env=cartpole", f"device=cuda:{len(gpus())}")


def test_numbers_mean_what_a_person_means():
    assert (
        configs("budget.steps=1e6")[0].budget.steps
        == configs("budget.steps=1_000_000")[0].budget.steps
        == 10**6
    )
    assert [c.algo.gamma for c in configs("algo.gamma=range(0.1,0.4,0.1)")] == [0.1, 0.2, 0.3]
    assert [c.budget.steps for c in configs("budget.steps=range(3e3,0,-1e3)")] == [3000, 2000, 1000]


@pytest.mark.parametrize("text", ["my studies/été (2)", "1e3", "a,b", "it's", "x=[y]", "$HOME"])
def test_paths_and_names_need_no_quoting(text):
    config = configs(f"out={text}", f"mlflow.experiment={text}")[0]
    assert config.out == config.mlflow.experiment == text


def test_an_experiments_sweep_can_be_narrowed_and_widened():
    line = "experiment=thesis_taxi readings=null algo=sarsa algo.gamma=0.5,0.6"
    found = expand(line.split(), Catalogue())
    assert [list(c.swept.values()) for c in found] == [
        [0.4, 0.5],
        [0.4, 0.6],
        [0.85, 0.5],
        [0.85, 0.6],
    ]
    assert {c.config.algo.name for c in found} == {"sarsa"}


def test_a_gym_id_brings_its_tuned_defaults():
    by_id = configs("env=gym", "env.id=Acrobot-v1,MountainCar-v0,Blackjack-v1")
    assert by_id == configs("env=acrobot,mountaincar,blackjack")


def test_own_configs_are_used_and_never_silently_hidden():
    Path("mine/algo").mkdir(parents=True)
    Path("mine/algo/patient.yaml").write_text(
        "defaults: [sarsa, _self_]\r\nalpha_schedule: {duration: 1e6}\r\n", "utf-8-sig"
    )
    assert (
        configs("env=cliff", "algo=patient", own=Path("mine"))[0].algo.alpha_schedule.duration
        == 10**6
    )
    Path("mine/algo/dqn.yaml").write_text("gamma: 0.5\n")
    with pytest.raises(rlbench.UserError, match=r"dqn.yaml would be hidden"):
        configs("algo=dqn", own=Path("mine"))


@pytest.mark.parametrize("name", Catalogue().options("experiment"))
def test_every_experiment_is_valid_and_its_claims_name_its_sweep(name):
    found = expand([f"experiment={name}"], Catalogue())
    with warnings.catch_warnings(action="ignore", category=rlbench.StudyWarning):
        runner.prepare(found)
        if plan := found[0].config.reproduce:
            runner.prepare(expand([f"experiment={name}", *plan.quick], Catalogue()))
    for claim in found[0].config.claims:
        for key, values in [*claim.of.items(), *claim.minus.items()]:
            wanted = map(as_cell, values if isinstance(values, list) else [values])
            assert set(wanted) <= {c.swept[key] for c in found}


def test_every_preset_is_valid():
    families = {
        "table": "sarsa",
        "replay": "dqn",
        "rollout": "pqn",
        "planner": "q_iteration",
        "baseline": "random",
        "hybrid": "hra",
    }
    for file in BUILT_IN.glob("preset/*/*.yaml"):
        env, needs = (
            file.parent.name,
            {"gym": "env.id=x", "own": "env.module=x", "mdp": "env.file=x"},
        )
        line = f"env={env} algo={families.get(file.stem, file.stem)} {needs.get(env, '')}"
        if env in (*needs, "minatar"):
            assert config_of(line)
        elif env != "shared":
            assert checked(*line.split())


KEYS = [key for key, _ in flatten(Composer(Catalogue()).compose([]).tree)] + [
    "env",
    "algo",
    "algo.epsilon",
    "budget",
    "hydra.x",
    "a/b",
    "",
]
VALUES = st.sampled_from(
    [
        "null",
        "0",
        "-1",
        "1e400",
        "[1,2]",
        "{a:1}",
        "???",
        "${seed}",
        "${x}",
        "range(3)",
        "glob(*x)",
        "interval(0,1)",
        "1,2",
    ]
)


@settings(max_examples=250)
@given(
    st.sampled_from(["", "", "", "+", "++", "~"]),
    st.sampled_from(KEYS),
    VALUES | st.text("01.e-,[]{}()'\"\\$: aé=", max_size=6),
)
def test_any_override_gives_trials_or_a_clear_error(prefix, key, value):
    with contextlib.suppress(rlbench.UserError):
        assert checked(f"{prefix}{key}={value}")
