import sys

import numpy as np
import own
import pytest
from helpers import curves, weights

import rlbench

CARTPOLE = "env=cartpole budget.steps=3000 algo.target_sync=500 eval.every=null eval.episodes=1"
AB = "env=gym env.id=probes:AB-v0 eval.every=null eval.episodes=1 algo.gamma=0.9"


def test_a_reward_function_is_the_scheme_that_it_copies_compiled_or_not(train, recwarn):
    built_in = train(CARTPOLE, "reward.scale=0.5 reward.failure=-20")
    compiled = train(CARTPOLE, "reward.function=own:halved")
    assert not recwarn.list
    with pytest.warns(rlbench.StudyWarning, match="halved_slowly can't be compiled"):
        interpreted = train(CARTPOLE, "reward.function=own:halved_slowly")
    for study in (compiled, interpreted):
        np.testing.assert_array_equal(weights(study), weights(built_in))
        assert curves(study).equals(curves(built_in))


def test_a_reward_function_sees_states_and_actions_as_numbers(train):
    line = "algo=q_learning algo.gamma=0 algo.alpha=1 budget.steps=100 reward.function=own:digits"
    assert rlbench.load(train(AB, line)).weights["table"].tolist() == [[-90, -89], [10, 11]]
    planned = train("env=cliff algo=q_iteration algo.gamma=0 reward.function=own:digits")
    assert rlbench.load(planned).q_values(0).tolist() == [-100, -89, 22, -97]


def test_a_function_from_a_notebook_works_with_any_workers(train, monkeypatch):
    def tripled(observation, action, reward, next_observation, terminated):
        return 3 * reward

    monkeypatch.setattr(sys.modules["__main__"], "tripled", tripled, raising=False)
    line = "algo=q_learning budget.steps=30 reward.function=__main__:tripled seeds=2 workers=2"
    assert curves(train(AB, line))["shaped_reward"].tolist() == [6] * 20


def test_a_function_sees_its_globals_as_they_are_at_each_study(train, monkeypatch):
    for weight in (2.0, 3.0):
        monkeypatch.setattr(own, "WEIGHT", weight)
        study = train(AB, "algo=q_learning budget.steps=3 reward.function=own:weighted")
        assert curves(study)["shaped_reward"].tolist() == [2 * weight]


def test_a_function_that_returns_nothing_fails_planners_and_learners(train):
    with pytest.warns(rlbench.StudyWarning):
        study = train("env=cliff algo=q_iteration,sarsa reward.function=own:silent")
    assert study.results["error"].str.startswith("TypeError").all()


@pytest.mark.parametrize(
    ("line", "rule"), [(CARTPOLE, "double"), ("env=cliff budget.episodes=50", "expected")]
)
def test_a_rule_is_the_built_in_one_that_it_copies(train, line, rule):
    study = train(line, f"algo.rule=own:{rule},{rule},max")
    np.testing.assert_allclose(weights(study, 0), weights(study, 1), rtol=1e-9)
    assert not np.allclose(weights(study, 0), weights(study, 2))


def test_an_error_in_a_compiled_function_fails_its_trial_with_the_cause(train):
    with pytest.warns(rlbench.StudyWarning, match="IndexError: index 4 is out of bounds"):
        study = train(CARTPOLE, "reward.function=own:out_of_range,null")
    assert study.results["status"].tolist() == ["failed", "finished"]
    assert "own.py" in (study.folder / "errors" / "000000.txt").read_text()


def test_an_own_network_learns_alone_or_stacked_and_is_loaded_only_by_name(train):
    line = (
        "algo.network=own:Dense budget.steps=1200 algo.warmup=0 algo.target_sync=10 "
        "algo.alpha=0.05 algo.train_every=1 algo.loss=mse algo.alpha_schedule.kind=constant"
    )
    stacked, alone = train(AB, line, "seeds=2"), train(AB, line, "seed=1")
    policies = [rlbench.load(*which, "own:Dense") for which in ((stacked, 1), (alone, 0))]
    for policy in policies:
        np.testing.assert_allclose([policy.q_values(s) for s in (0, 1)], [[9, 9], [10, 10]], 0.02)
    assert policies[0].weights["unused.weight"] == policies[1].weights["unused.weight"]
    assert rlbench.evaluate(stacked)["eval_return"].tolist() == [2, 2]
    with pytest.raises(rlbench.UserError, match="network='own:Dense'"):
        rlbench.load(alone)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("reward.function=own.py:halved", "my_code:shape for my_code.py"),
        ("reward.function=own:halfed", r"Did you mean halved\?"),
        ("reward.function=nowhere:f", "No module named 'nowhere'"),
        ("algo.rule=own:halved", r"should take \(online, target, epsilon\)"),
        ("algo.rule=maxx", "'max'.*module:function"),
        ("algo.network=own:too_wide", r"shape \(3, 2\), and gives \(3, 3\)"),
        ("algo.network=own:forgetful", "dropout"),
    ],
)
def test_a_fault_is_named_before_anything_is_made(train, line, message, tmp_path):
    with pytest.raises(rlbench.UserError, match=message):
        train(CARTPOLE, line)
    assert not list(tmp_path.iterdir())
