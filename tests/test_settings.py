"""What the user writes takes effect, or is refused by name."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from helpers import config_of, curves, schema_keys, slow_if_in, weights

import rlbench
from rlbench.config import schema
from rlbench.config.catalogue import Catalogue
from rlbench.config.sweep import expand
from rlbench.config.trees import flatten, show

MAZE_FILE = "#####\n#S$H#\n#.#.#\n#..G#\n#####\n"
NETWORK = "budget.steps=1500 algo.hidden=[8] algo.batch_size=8 eval.episodes=4"
GAME = (
    "env=atari env.game=breakout algo=dqn algo.conv=[[2,8,8,0]] algo.hidden=[4] algo.envs=1 "
    "budget.steps=150 algo.warmup=100 algo.train_every=10 eval.every=null eval.episodes=1 "
    "env.max_steps=100 env.frame_size=[32,32]"
)
OBJECTS = (
    "env=mspacman algo=hra algo.envs=1 budget.steps=300 eval.every=null eval.episodes=1 "
    "env.max_steps=150"
)
OWN = "env=own env.module=inventory algo=sarsa"
LEARNING = "algo reward budget curves eval seed seeds terms policy"
CONTEXTS = {  # and the sections to walk in each
    "env=taxi budget.episodes=60": f"env backend {LEARNING}",
    "env=cliff algo=sarsa budget.episodes=30 algo.epsilon.kind=constant": "env algo",
    "env=frozenlake budget.episodes=200 algo.epsilon.kind=exponential algo.epsilon.end=0.1 "
    "algo.alpha_schedule.kind=exponential": "env algo reward",
    "env=maze budget.episodes=20": "env",
    "env=maze env.size=9 env.holes=1 env.bonuses=1 env.loops=0.5 budget.episodes=20": "env",
    "env=maze env.file=maze.txt budget.episodes=20": "env",
    "env=windy budget.episodes=10 algo.trace=0.5 algo.exploration=softmax": (
        "env algo.traces algo.cut algo.temperature"
    ),
    "env=bias algo=dyna_q budget.episodes=40 algo.exploration=ucb": (
        "algo.planning_steps algo.outcomes algo.ucb"
    ),
    "env=cliff algo=monte_carlo budget.episodes=9": "algo.first_visit",
    "env=mountaincar algo=sarsa budget.steps=500 eval.episodes=1": "algo.tiles",
    "env=bias budget.episodes=50": "env",
    "env=taxi algo=value_iteration": LEARNING,
    "env=snake algo=greedy eval.episodes=5": LEARNING,
    "env=snake algo=sarsa budget.steps=2000 eval.episodes=5 reward.bonus=1 reward.bonus_step=3": (
        "env reward"
    ),
    "env=fruit budget.steps=2000 eval.episodes=5": "env algo eval",
    f"env=cartpole {NETWORK} algo.target_sync=50": f"env backend {LEARNING}",
    f"env=cartpole {NETWORK} algo.target_sync=null algo.loss=huber algo.replay=prioritised "
    "algo.optimiser=sgd eval.every=500": "algo eval",
    f"env=cartpole {NETWORK} algo.replay=prioritised algo.priority.correction.kind=exponential "
    "algo.priority.correction.end=0.1 eval.every=null": "algo.priority eval",
    f"env=cartpole algo=pqn {NETWORK} algo.envs=4 algo.rollout=8 eval.every=null": "algo",
    f"env=mountaincar {NETWORK} eval.every=null env.max_steps=50": "env",
    "env=blackjack budget.episodes=200 eval.episodes=5 eval.every=null reward.failure=-5 "
    "env.termination=failure": "env",
    f"{OWN} budget.steps=300 eval.episodes=2 eval.every=null": "env.module env.mask env.compiled",
    GAME: "env algo.conv algo.mixed_precision",
    OBJECTS: "env algo.objects algo.focus reward.scale",
}
OTHERS = {  # where there is no obvious other value, or where a limit must be one that is reached
    "rule": ["mean", "own"],
    "whole_episodes": [1],
    "kind": ["constant", "linear"],
    "unit": ["updates", "episodes"],
    "eval.unit": ["episodes"],
    "target_sync_unit": ["episodes"],
    "decay": [0.9],
    "duration": [7],
    "buffer_size": [60],
    "target_sync": [7],
    "warmup": [100],
    "replay": ["consecutive"],
    "loss": ["mse", "huber"],
    "hidden": [[5]],
    "conv": [[[3, 4, 4, 0]]],
    "network": ["own:Dense"],
    "mixed_precision": [True],
    "max_grad_norm": [0.001],
    "optimiser": ["rmsprop"],
    "adam_epsilon": [0.1],
    "initial_value": [-3],
    "tolerance": [1000.0],
    "max_sweeps": [2],
    "function": ["own:halved"],
    "failure": [-7],
    "clip": [0.1],
    "steps": [333],
    "budget.episodes": [7],
    "seconds": [1e-3],
    "stop_at_return": [-1e6],
    "every": [2, None],
    "keep": ["best"],
    "exploration": ["softmax"],
    "traces": ["accumulating"],
    "bounds": [[[0, 1], None]],
    "outcomes": [1],
    "max_rows": [50],
    "eval.margin": [123],
    "threshold": [-12345],
    "metric": ["interim_return"],
    "interim_episodes": [2],
    "terms": ["sarsa", "rainbow"],
    "backend": ["torch"],
    "max_steps": [1],
    "noop_max": [0],
    "layout": ["rooms"],
    "size": [8],
    "file": ["maze.txt", None],
    "env.start": [[1, 3], [2, 1]],
    "env.goal": [[3, 1]],
    "env.symbols.wall": ["#$"],
    "env.symbols.floor": [".$"],
    "env.symbols.start": ["$"],
    "env.symbols.goal": ["H"],
    "env.symbols.hole": ["$H"],
    "env.symbols.bonus": ["$H"],
    "hole": [-3],
    "map": ["thesis"],
    "module": ["corridor"],
    "policy": ["own:levers"],
    "wrappers": [["homemade:Scaled"]],
    "info": [["profit"]],
    "rescale": [False, True],
    "episodes": [3, 7],
    "version": ["v0"],
    "observation": ["rays", "compact", "features", "objects", "pixels"],
    "starvation": [3],
    "actions": [4],
    "id": ["Acrobot-v1"],
    "kwargs": [None],
    "termination": ["success", "failure"],
    "game": ["pong"],
    "frame_size": [[40, 40]],
    "margin": [-20],
    "ghost_pace": [5],
}
WHOLE_LINES = {
    "env.kwargs": "env.kwargs.sab=false env.kwargs.natural=true",
    "reward.bonus": "reward.bonus=0.25 reward.bonus_step=2",
}
NAMES = {"env.name", "algo.name", "algo.family", "reward.name"}
WALKED_ONCE = {"algo.exploration"}  # it compiles another loop for each learner
HOW_IT_RUNS = {"device", "threads", "workers", "out", "checkpoint", "mlflow", "launcher"}
ABOUT_THE_REPORT = {"claims", "claims_in_all", "reproduce"}
ABOUT_THE_DESIGN = {"auto", "sweep", "readings", "reading"}  # each has tests of its own


def other_value(key, value):
    options = OTHERS.get(key) or OTHERS.get(key.rpartition(".")[2])
    if options:
        return next(option for option in options if option != value)
    if isinstance(value, bool):
        return not value
    return value + 1 if isinstance(value, int) else value / 2 or 0.25


def outcome(study):
    results = study.results.drop(columns="train_seconds").to_csv()
    learned = (
        weights(study, 0, "own:Dense").tobytes()
        if study.results["status"][0] == "finished"
        else None
    )
    return (
        results,
        learned,
        curves(study).to_csv(),
        study.ranking["measure"][0],
        study.collection.rankings[0].margin,
    )


def walked(context):
    values = dict(flatten(config_of(context).model_dump(mode="json")))
    sections = tuple(f"{name}." for name in CONTEXTS[context].split())
    left_out = NAMES | (set() if context == next(iter(CONTEXTS)) else WALKED_ONCE)
    return {k: v for k, v in values.items() if f"{k}.".startswith(sections) and k not in left_out}


@pytest.mark.parametrize("context", slow_if_in([GAME, OBJECTS], CONTEXTS))
@pytest.mark.filterwarnings("ignore::rlbench.StudyWarning")
def test_each_key_changes_the_result_or_is_refused(train, context, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "examples")
    Path("maze.txt").write_text(MAZE_FILE)
    usual, ignored, unnamed = outcome(train(context)), [], []
    for key, value in walked(context).items():
        line = f"{key}={show(other_value(key, value))}"
        line = WHOLE_LINES.get(key, line)
        try:
            with warnings.catch_warnings(record=True, action="always") as said:
                study = train(context, line)
        except rlbench.UserError as error:
            unnamed += [] if key.rpartition(".")[2] in str(error) else [(line, str(error))]
            continue
        is_met = any(f"{key} changes nothing" in str(each.message) for each in said)
        if outcome(study) == usual and not is_met:
            ignored.append(line)
    assert ignored == []
    assert [each for each in unnamed if not each[0].startswith("env.")] == []  # a maze's own faults


def test_the_walk_covers_the_whole_schema():
    Path("maze.txt").write_text(MAZE_FILE)
    keys = {key[1:] for key in schema_keys(schema.Config, "")} - NAMES
    keys = {
        key
        for key in keys
        if key.partition(".")[0] not in HOW_IT_RUNS | ABOUT_THE_REPORT | ABOUT_THE_DESIGN
    }
    assert keys == set().union(*map(walked, CONTEXTS))


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("algo.epsilon.kind=constant algo.epsilon.end=0", "algo.epsilon.end=0"),
        ("env=taxi algo.alpha_schedule.duration=50", "algo.alpha_schedule.duration=50"),
        ("env=cartpole algo.target_sync=null algo.tau=0.5", "algo.tau=0.5"),
        ("env=cartpole algo.priority.exponent=0.2,0.9", "algo.priority.exponent=0.2"),
        ("env=cartpole algo.huber_delta=2", "algo.huber_delta=2"),
        ("env=taxi reward.approach=0,0.1", "reward.approach=0.1"),
        ("env=taxi reward=default,fail_penalty", "reward=fail_penalty"),
        ("env=atari env.game=freeway reward=fail_penalty", "reward=fail_penalty"),
        ("env=cartpole env.version=v0 reward=survival_bonus", "reward=survival_bonus"),
        ("env=fruit algo.objects.pellet=3", "algo.objects.pellet=3"),
        ("env=taxi eval.keep=best eval.every=null", "eval.keep=best"),
        ("env=cartpole eval.keep=best eval.every=1e9", "eval.keep=best"),
        ("env=cartpole algo.warmup=5000 budget.steps=2000", "algo.warmup=5000"),
        ("env=cartpole algo=rainbow algo.rule=own:double", "algo.rule=own:double"),
        ("env=taxi algo=value_iteration eval.metric=train_return", "eval.metric=train_return"),
    ],
)
def test_an_idle_setting_is_refused_before_anything_is_made(train, line, named, tmp_path):
    with pytest.raises(rlbench.UserError, match=named):
        train(line)
    assert not list(tmp_path.iterdir())


def test_a_setting_that_acts_in_only_some_configurations_is_mentioned_once(train):
    with pytest.warns(rlbench.StudyWarning) as said:
        train(f"env=cartpole {NETWORK} algo.loss=mse,huber algo.huber_delta=1,2 seeds=2")
    assert [str(each.message) for each in said] == [
        "algo.huber_delta changes nothing in 2 of 4 configurations: algo.loss is mse."
    ]


def test_an_experiment_is_held_to_its_own_settings_but_not_to_later_choices():
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/e.yaml").write_text("algo: {epsilon: {end: 0.2}}\nbudget: {steps: 9}")
    Path("mine/experiment/idle.yaml").write_text("algo: {epsilon: {kind: constant, end: 0.2}}")
    study = rlbench.train("experiment=e algo.epsilon.kind=constant mlflow.enabled=false", "mine")
    assert study.results["steps"][0] == 9
    with pytest.raises(rlbench.UserError, match=r"end=0\.2 in experiment/idle\.yaml"):
        rlbench.train("experiment=idle mlflow.enabled=false", "mine")


def test_a_given_budget_replaces_the_presets(train):
    assert train("env=taxi budget.steps=2e5,4e5").results["steps"].tolist() == [200_000, 400_000]
    for line, limits in [
        ("env=cartpole budget.episodes=50", (None, 50, None)),
        ("env=taxi budget.seconds=2", (None, None, 2)),
        ("env=taxi budget.steps=9 budget.episodes=8", (9, 8, None)),
        ("env=taxi budget.stop_at_return=5", (None, 8000, None)),
        ("experiment=thesis_cartpole_1 budget={steps:5000}", (5000, None, None)),
    ]:
        budget = config_of(line).budget
        assert (budget.steps, budget.episodes, budget.seconds) == limits, line


@pytest.mark.parametrize("steps", [100_000, 2_000_000])
def test_a_presets_schedules_follow_the_budget_and_given_ones_stay(steps):
    algo = config_of(f"env=cartpole budget.steps={steps} algo.epsilon.duration=777").algo
    assert (algo.alpha_schedule.duration, algo.epsilon.duration) == (steps, 777)


def test_of_two_limits_a_presets_schedule_follows_its_own():
    [found] = expand(["env=taxi", "budget.steps=1e7", "budget.episodes=8000"], Catalogue())
    assert found.config.algo == config_of("env=taxi").algo
    assert "algo.epsilon follows budget.episodes" in found.notes[0]


def test_a_short_budget_leaves_time_to_learn(train):
    assert train("env=cartpole budget.steps=500 eval.episodes=1").results["updates"][0] > 0
    study = train("env=cartpole budget.episodes=2 eval.episodes=1")
    assert "before the first update" in study.collection.notes()[0]


def test_a_schedule_can_follow_a_budget_of_seconds(train):
    epsilon = curves(train("env=taxi budget.seconds=0.5"))["epsilon"]
    assert epsilon.iloc[0] == 1 and epsilon.iloc[-1] == 0 and epsilon.is_monotonic_decreasing


def test_a_number_counts_steps_whatever_the_preset_counts(train):
    with pytest.warns(rlbench.StudyWarning, match="counts steps.*algo.epsilon.unit=episodes"):
        episodes = curves(train("env=taxi algo.epsilon.duration=100000"))
    expected = np.maximum(0, 1 - (episodes["step"] - 1) / 100_000)
    np.testing.assert_allclose(episodes["epsilon"], expected, atol=1e-6)
    for limit in ("steps", "episodes"):
        line = f"budget.{limit}=5000 algo.alpha_schedule.duration=${{budget.{limit}}}"
        schedule = config_of(line).algo.alpha_schedule
        assert (schedule.duration, schedule.unit) == (5000, limit)
    with pytest.raises(rlbench.UserError, match="as a number of updates"):
        config_of("env=taxi algo.epsilon.unit=updates")


def test_eval_takes_new_keywords_and_refuses_what_it_would_ignore(train):
    study = train("env=blackjack budget.episodes=50 eval.every=null eval.episodes=300")
    natural = rlbench.evaluate(study, ["env.kwargs.natural=true", "env.kwargs.sab=false"])
    assert natural["eval_return"][0] != rlbench.evaluate(study)["eval_return"][0]
    with pytest.raises(rlbench.UserError, match=r"eval\.keep=best is about training"):
        rlbench.evaluate(study, ["eval.keep=best"])
