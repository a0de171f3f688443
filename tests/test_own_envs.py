"""Gymnasium environments as people write them."""

import random
import warnings

import homemade
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from helpers import assert_same_study, curves, slow, slow_if_in, weights

import rlbench
from rlbench.envs.actions import Actions
from rlbench.envs.spaces import Encoding
from rlbench.report import drawing, page

TABLE = "env=gym algo=q_learning algo.alpha=0.5 budget.steps=2000 eval.episodes=10 env.id=homemade:"
SHORT = "env.max_steps=30"
BUILD_PAGE = page.build


@pytest.mark.parametrize(
    "line, best",
    [
        ("Stairs", -4),
        ("limited env.kwargs.steps=9", -4),
        ("Antique", -4),
        ("Antique-v0", -4),
        ("Baseless", -4),
        ("SelfResetting", -4),
        ("Stock env.kwargs.own=[4]", -4),
        ("Boxed", -4),
        ("Levers", -4),
        ("Levers env.kwargs.binary=true", -4),
        ("Cornered", -4),
        ("Stairs env.wrappers=[homemade:Scaled,homemade:tipped]", -12),
        ("Stairs env.wrappers=[homemade:tipped,{wrapper:homemade:Scaled,factor:3}]", -24),
    ],
)
def test_each_way_of_writing_one_trains_to_its_best(train, line, best):
    with warnings.catch_warnings(action="error", category=rlbench.StudyWarning):
        study = train(TABLE + line)
    assert study.results["eval_return"][0] == rlbench.evaluate(study)["eval_return"][0] == best


def test_a_policy_gives_several_choices_as_the_environment_takes_them(train):
    assert rlbench.load(train(TABLE + "Levers")).act(2).tolist() == [1, 6]


FAULTS = {
    "shape": r"shape \(1,\), but its space has the shape \(3,\)",
    "nan input": "entry 1 of an observation is nan",
    "fraction": r"value 0.75, and Discrete\(5\)",
    "outside": r"observation 7 is outside Discrete\(5\)",
    "text": "'two' isn't numbers",
    "nan reward": "environment's reward is nan",
    "no reward": "environment's reward is None",
    "two rewards": "environment's reward is array",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_before_the_study_or_else_when_it_comes(tmp_path, fault):
    learner = "dqn" if fault in ("shape", "nan input") else "q_learning"
    line = ["env=gym", f"algo={learner}", "env.id=homemade:Broken", f"env.kwargs.fault='{fault}'"]
    line += ["mlflow.enabled=false", "out=study"]
    with pytest.raises(rlbench.UserError, match=FAULTS[fault]):
        rlbench.train(line)
    assert not (tmp_path / "study").exists()
    with pytest.warns(rlbench.StudyWarning, match=FAULTS[fault]):
        late = rlbench.train([*line, "env.kwargs.is_late=true"])
    assert late.results["status"].tolist() == ["failed"]


@pytest.mark.parametrize(
    "line, words",
    [
        ("Stair", "homemade has no Stair. Did you mean Stairs"),
        ("Slippery", "missing 1 required positional argument: 'source'"),
        ("Units env.kwargs.guise=odd", "KeyError: 'odd', at line .* of homemade.py"),
        ("Broken env.kwargs.fault=short", "should return observation, reward, terminated"),
        ("Stock", "its copies disturb each other"),
        ("Stairs env.wrappers=[homemade:Scale]", "Did you mean Scaled"),
        ("Stairs env.info=[descent]", "Did you mean descents"),
        ("Stairs env.info=[profit]", "has no profit"),
        ("Stairs env.info=[tag]", r"info\['tag'\] is 'x'"),
        ("Stairs env.info=[length]", "eval_length is a result of rlbench's own"),
        ("Stairs eval.metric=eval_descents", "neither a metric nor from env.info"),
        ("Forbidden env.kwargs.mask=[0,0,0]", "allows no action"),
        ("Forbidden env.kwargs.mask=[1,0]", "has 2 entries"),
        ("Forbidden env.kwargs.mask=[0,0,-9]", "only 0 and 1"),
        ("Forbidden env.kwargs.by=step", "reset gave no action_mask"),
    ],
)
def test_other_mistakes_are_named(train, line, words):
    with pytest.raises(rlbench.UserError, match=words):
        train(TABLE + line)


def test_a_value_outside_a_box_is_named_and_trains(train):
    with pytest.warns(rlbench.StudyWarning, match="was 3.0, outside its space's 0.0 to 2.0"):
        study = train(
            "env=gym env.id=homemade:Broken env.kwargs.fault=bounds budget.steps=99", SHORT
        )
    assert study.results["status"][0] == "finished"


@pytest.mark.parametrize(
    "source",
    ["random", "numpy", "torch", "module", "attribute", "helper", "space", "dropped", "unseen"],
)
def test_a_seed_gives_one_result_whatever_the_generator(train, stopped, source):
    line = f"{TABLE}Slippery env.kwargs.source={source} {SHORT} budget.steps=600"
    random.seed(source)
    alone = train(line, "seed=1 eval.every=null")
    assert source == "unseen" or random.random() == random.Random(source).random()
    together = train(line, "seeds=3 eval.every=200")
    np.testing.assert_array_equal(weights(alone), weights(together, 1))
    assert alone.results["eval_return"][0] == together.results["eval_return"][1] < -4
    assert (weights(together, 0) != weights(together, 1)).any()
    assert_same_study(rlbench.resume(stopped(line, "seeds=3 eval.every=200")), together)


@pytest.mark.parametrize("guise", slow_if_in(["huge", "codes"], homemade.Units.GUISES))
def test_inputs_of_any_scale_are_learned(train, guise):
    line = f"env=gym env.id=homemade:Units env.kwargs.guise={guise} {SHORT} budget.steps=4000"
    line += " algo.target_sync=100 eval.every=null eval.episodes=1 seeds=4"
    assert train(line).results["eval_return"].tolist() == [-4] * 4
    assert train(line, "env.rescale=false").results["eval_return"].mean() < -4


def test_torch_scales_inputs_as_the_compiled_network_does(train):
    line = f"env=gym env.id=homemade:Units env.kwargs.guise=offset {SHORT} budget.steps=120"
    each = (weights(train(line, f"eval.every=null backend={b}")) for b in ("torch", "compiled"))
    np.testing.assert_allclose(*each, atol=1e-4)


def test_a_reward_function_sees_inputs_unscaled(train):
    line = f"env=gym env.id=homemade:Units env.kwargs.guise=huge {SHORT} budget.steps=200"
    assert curves(train(line, "reward.function=own:first_input"))["shaped_reward"].max() >= 1e5


FORBIDDEN = "env=gym env.id=homemade:Forbidden env.max_steps=5 algo.gamma=0.5 eval.episodes=4"
AT_RANDOM = "algo.epsilon.kind=constant algo.epsilon.start=1 algo.alpha_schedule.kind=linear"
NETWORK = "algo.hidden=[8] algo.alpha=0.03 budget.steps=1500"


@pytest.mark.parametrize(
    "line, value",
    [
        ("algo=q_learning", -2),
        ("algo=q_learning env.kwargs.by=method", -2),
        ("algo=q_learning env.kwargs.by=observation", -2),
        ("algo=double_q", -2),
        ("algo=sarsa", -2.5),
        ("algo=expected_sarsa", -2.5),
        ("algo=q_learning algo.rule=mean", -2.5),
        slow("algo=hra algo.rule=max algo.focus=false env.kwargs.by=parts", -2),
        (f"algo=ddqn {NETWORK} algo.target_sync=20", -2),
        slow(f"algo=dqn {NETWORK} algo.target_sync=20 backend=torch algo.train_every=3", -2),
        slow(f"algo=pqn {NETWORK} algo.trace=0 algo.envs=2 algo.rollout=4 algo.batch_size=8", -2),
    ],
)
def test_a_masked_action_is_neither_played_nor_bootstrapped_from(train, line, value):
    """Its own value stays near 0, which is more than any allowed action's."""
    study = train(FORBIDDEN, AT_RANDOM, "budget.steps=6000 algo.alpha=0.05 eval.every=null", line)
    policy, (seen, info) = rlbench.load(study), homemade.Forbidden(*_by(line)).reset()
    np.testing.assert_allclose(policy.q_values(seen)[:2], [value, value - 1], atol=0.1)
    assert study.results["eval_return"][0] == -5 and policy.act(seen, [1, 1, 0]) == 0
    assert -10 < rlbench.evaluate(study, ["eval.epsilon=1"])["eval_return"][0] < -5
    assert curves(study)["reward"].mean() == pytest.approx(-7.5, abs=0.3)
    if info:
        assert policy.act(seen, info) == 0
        with pytest.raises(ValueError, match="learned with an action mask"):
            policy.act(seen)


def _by(line):
    return [word.partition("=")[2] for word in line.split() if word.startswith("env.kwargs.by")]


def test_a_mask_can_be_ignored_and_masked_training_resumes_exactly(train, stopped):
    line = f"{FORBIDDEN} algo=q_learning budget.steps=500 env.kwargs.by=lenient"
    assert train(line, "env.mask=true,false").results["eval_return"].tolist() == [-5, 500]
    line = f"{FORBIDDEN} {NETWORK} eval.every=333"
    assert_same_study(rlbench.resume(stopped(line)), train(line))


@pytest.mark.parametrize("mask", [([1, 0], [0, 1, 1]), [1, 0, 0, 1, 1], [[0, 1, 1], [0, 0, 0]]])
def test_a_mask_for_several_choices_may_have_a_part_for_each(mask):
    actions = Actions(spaces.MultiDiscrete([2, 3]))
    allowed = actions.allowed(np.array(mask) if isinstance(mask, list) else mask)
    assert [actions[n].tolist() for n in np.flatnonzero(allowed)] == [[0, 1], [0, 2]]


def test_info_values_are_summed_stored_plotted_and_ranked_by(train, monkeypatch):
    """With these ties, a table that hasn't learned goes down for ever."""
    line = f"{TABLE}Stairs {SHORT} env.info=[descents] algo.epsilon.kind=constant seeds=2"
    study = train(line, "reward.scale=1,0 eval.every=500 eval.metric=-eval_descents")
    assert study.results["eval_descents"].tolist() == [0, 0, 30, 30]
    assert study.ranking[["reward.scale", "mean"]].to_numpy().tolist() == [[1, 0], [0, -30]]
    tests = curves(study, "tests")
    assert tests["step"].tolist() == [500, 1000, 1500, 2000] * 4
    assert tests["eval_descents"].tolist() == [0] * 8 + [30] * 8
    noisy = rlbench.evaluate(study, ["eval.epsilon=0.2", "env.max_steps=999"], trial=0).iloc[0]
    assert 0 < noisy["eval_descents"] < noisy["eval_length"] - 4
    drawn = []
    monkeypatch.setattr(drawing, "save", lambda chart, stem, corner: drawn.append(stem.name) or "")
    BUILD_PAGE(study.collection, study.folder)
    assert "eval_descents" in drawn


def test_a_task_with_no_end_gets_few_episodes_and_a_rate(train, monkeypatch):
    import probes

    seeds, reset = [], probes.Probe.reset
    monkeypatch.setattr(
        probes.Probe,
        "reset",
        lambda self, *, seed, **_: seeds.append(seed) or reset(self, seed=seed),
    )
    study = train("env=gym env.id=probes:Endless-v0 algo=sarsa budget.steps=100 eval.every=50")
    assert study.ranking["reward_per_step"][0] == study.results["eval_reward_per_step"][0] == 1
    # Each evaluation episode is followed by a reset.
    assert sum(not probes.is_of_the_check(seed) for seed in seeds) == 1 + 2 * (2 + 10)


@pytest.mark.parametrize(
    "line, rule, score",
    [
        ("env=gym env.id=homemade:Levers", "levers", -4),
        ("env=gym env.id=homemade:Forbidden env.max_steps=5", "last_allowed", -10),
        ("env=gym env.id=homemade:Thermometer", "if_hot", -4),
        ("env=cliff", "along_the_cliff", -13),
    ],
)
def test_a_fixed_policy_is_ranked_beside_random_play(train, line, rule, score):
    with pytest.warns(rlbench.StudyWarning):
        study = train(line, f"algo=fixed,random policy=own:{rule} seeds=2")
    fixed, at_random = study.results.groupby("configuration")["eval_return"].mean()
    assert fixed == score != at_random and len(study.ranking) == 2
    assert rlbench.evaluate(study, trial=1)["eval_return"][0] == score
    with pytest.raises(rlbench.UserError, match="doesn't run unasked"):
        rlbench.load(study, 0)


@pytest.mark.parametrize(
    "rule, words",
    [("always_two", "against the mask"), ("levers", "not in"), ("fickle", "two actions")],
)
def test_a_wrong_fixed_policy_is_named(train, rule, words):
    with pytest.warns(rlbench.StudyWarning, match=words):
        train(f"env=gym env.id=homemade:Forbidden env.max_steps=5 algo=fixed policy=own:{rule}")


@pytest.mark.parametrize("tabular", [False, True])
def test_decoding_undoes_encoding(tabular):
    import probes

    for space, _ in probes.GUISES.values():
        encoding, _ = Encoding(space, tabular), space.seed(0)
        for seen in (space.sample() for _ in range(9) if encoding.shape[0] in range(1, 99)):
            decoded = encoding.decode(np.ravel(encoding.encode(seen)))
            np.testing.assert_array_equal(
                spaces.flatten(space, decoded), spaces.flatten(space, seen)
            )


def test_eval_sweeps_the_environment_and_draws_a_curve(train, capsys):
    from rlbench import cli

    study = train("env=maze algo=value_iteration seeds=2")
    assert cli.run(["eval", str(study.folder), "env.slip=0,0.1,0.3"]) == 0
    table = pd.read_csv(study.folder / "robustness" / "env.slip.csv")
    apart = [rlbench.evaluate(study, [f"env.slip={s}"])["eval_return"][0] for s in (0, 0.1, 0.3)]
    np.testing.assert_allclose(table["eval_return"], apart)
    assert apart == sorted(apart, reverse=True) and (table["optimum"] >= table["eval_return"]).all()
    assert "env.slip.png" in capsys.readouterr().out


def test_an_environment_that_remembers_is_evaluated_on_each_of_its_days(train):
    with pytest.warns(rlbench.StudyWarning, match="depends on those before it"):
        study = train(TABLE + "Diary eval.episodes=21 seeds=2")
    assert study.results["eval_return"].tolist() == [10, 10]
    assert rlbench.evaluate(study)["eval_return"].tolist() == [10, 10]


def test_a_factorys_changes_to_a_classic_environment_count(train):
    assert train("env=gym env.id=homemade:paid_car algo=random").results["eval_return"][0] == 200


def test_a_bare_class_is_recorded_if_it_draws(train):
    study = train("env=gym env.id=homemade:Thermometer algo=fixed policy=own:if_hot")
    assert rlbench.play(study).score == -4
    with pytest.raises(rlbench.UserError, match="draws no pictures"):
        rlbench.play(train(TABLE + "Stairs"))
