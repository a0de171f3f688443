"""The faults that make a score mean something other than it says."""

import gymnasium
import numpy as np
import pandas as pd
import probes
import pytest
from helpers import assert_same_study, curves, weights

import rlbench
from rlbench.analysis.verdict import findings

SHORT = "env=cartpole budget.steps=4000 eval.episodes=5"
LEARNERS = ["env=taxi algo=double_q budget.episodes=200", SHORT, f"{SHORT} backend=torch"]


@pytest.mark.parametrize(
    ("scheme", "total"),
    [
        ("default", lambda n: n),
        ("fail_penalty", lambda n: n - 1 - 10),
        ("time_scaled", lambda n: n * (n - 1) / 2 + n - 500),
        ("survival_bonus reward.bonus_step=20", lambda n: n + 200 * (n >= 20)),
        ("scale", lambda n: n / 10),
        ("clip reward.failure=-10", lambda n: n - 2),
    ],
)
def test_both_raw_and_shaped_returns_are_logged(train, scheme, total):
    study = train(SHORT, f"budget.steps=1000 reward={scheme}")
    episodes = curves(study)
    np.testing.assert_array_equal(episodes["reward"], episodes["episode_steps"])
    np.testing.assert_allclose(episodes["shaped_reward"], total(episodes["episode_steps"]))
    assert study.results["eval_return"][0] == study.results["eval_length"][0]


def test_neither_success_nor_a_time_limit_is_a_failure(train):
    episodes = curves(train(SHORT, "env.max_steps=5 reward=fail_penalty"))
    np.testing.assert_array_equal(episodes["reward"], episodes["shaped_reward"])
    episodes = curves(train("env=frozenlake budget.episodes=2000 reward=fail_penalty"))
    assert set(episodes.query("reward == 1")["shaped_reward"]) == {1}
    assert -10 in set(episodes["shaped_reward"])


def test_no_reset_seed_is_shared(train):
    probes.Spy.seeds.clear()
    train("env=gym env.id=probes:Spy-v0 algo=q_learning budget.steps=500 eval.every=100 seeds=4")
    assert None not in probes.Spy.seeds
    assert len(set(probes.Spy.seeds)) == len(probes.Spy.seeds) > 400


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_trial_is_the_same_alone_and_in_a_sweep(train, learner):
    alone = train(learner, "seed=2 algo.gamma=0.9")
    sweep = train(learner, "seeds=3 algo.gamma=0.5,0.9")
    np.testing.assert_allclose(
        weights(alone), weights(sweep, 5), rtol=0, atol=1e-4 * ("torch" in learner)
    )
    assert not np.array_equal(weights(sweep, 4), weights(sweep, 5))


@pytest.mark.parametrize(
    "learner",
    [*LEARNERS, "env=acrobot env.compiled=false budget.steps=1500 eval.every=null eval.episodes=1"],
)
def test_workers_make_no_difference(train, learner):
    sweep = f"{learner} seeds=3 algo.gamma=0.5,0.9"
    assert_same_study(train(sweep), train(sweep, "workers=2"))


@pytest.mark.parametrize("learner", [*LEARNERS, f"{SHORT} algo=pqn"])
def test_testing_does_not_change_training(train, learner):
    off, on = (train(learner, f"eval.keep=last eval.every={every}") for every in ("null", 777))
    np.testing.assert_array_equal(weights(off), weights(on))
    pd.testing.assert_frame_equal(curves(off), curves(on))
    assert off.results["eval_return"][0] == on.results["eval_return"][0]
    assert len(curves(off, "tests")) == 0 < len(curves(on, "tests"))


def test_the_best_weights_are_kept_and_tested_on_new_episodes(train):
    line = (
        "env=cartpole algo.n_step=1 algo.alpha=0.05 algo.alpha_schedule.kind=constant "
        "algo.epsilon.duration=5e4"
    )
    study = train(line, "budget.steps=60000 eval.keep=best")
    tests = curves(study, "tests")
    best = tests[tests["reward"] == tests["reward"].max()].iloc[-1]
    assert best["step"] < 60000
    assert best["step"] == study.results["kept_step"][0]
    stopped_there = train(line, f"budget.steps={best['step']:.0f}")
    np.testing.assert_array_equal(weights(study), weights(stopped_there))
    assert (
        study.results["eval_return"][0] == stopped_there.results["eval_return"][0] != best["reward"]
    )


def test_the_last_weights_can_be_the_best(train):
    scores = train("env=taxi budget.steps=59000 eval.every=30000 eval.keep=best,last").results
    assert scores["eval_return"][0] == scores["eval_return"][1]


def test_parallel_tests_do_not_favour_short_episodes(train):
    study = train(
        "env=gym env.id=probes:Coin-v0 algo=q_learning budget.steps=1 "
        "eval.every=null eval.episodes=10 seeds=100"
    )
    assert study.results["eval_length"].mean() == pytest.approx(50.5, abs=4)


def test_an_endless_test_stops_at_a_stated_cap(train):
    study = train(
        "env=gym env.id=probes:Endless-v0 algo=q_learning budget.steps=5 "
        "eval.every=null eval.episodes=1"
    )
    assert study.results["eval_length"][0] == 10_000
    assert "cap of 10,000 steps" in study.collection.notes()[0]


def test_configurations_are_never_pooled_but_seeds_are(train):
    study = train("env=taxi budget.episodes=300 algo.alpha=0.1,0.9 seed=3,5,8")
    means = study.results.groupby("algo.alpha")["eval_return"].mean()
    assert study.ranking["seeds"].tolist() == [3, 3]
    assert study.ranking.set_index("algo.alpha")["mean"].to_dict() == pytest.approx(means.to_dict())


def test_a_setting_with_no_effect_is_reported(train):
    study = train("env=taxi budget.episodes=300 reward.clip=null,30 algo.alpha=0.1,0.9")
    said = " ".join(findings(study.collection.rankings[0]))
    assert "reward.clip changed nothing" in said and "algo.alpha changed nothing" not in said


def test_each_budget_ends_training(train):
    assert train("env=taxi budget.steps=1234").results["steps"][0] == 1234
    assert train("env=taxi budget.episodes=12").results["episodes"][0] == 12
    assert (
        train("env=taxi budget.episodes=null budget.seconds=0.05").results["train_seconds"][0]
        >= 0.05
    )
    reached = curves(train("env=taxi budget.stop_at_return=5"), "tests")["reward"].tolist()
    assert max(reached[:-1]) < 5 <= reached[-1]


def test_the_exact_return_is_what_gymnasium_pays(train):
    study = train("env=taxi budget.episodes=250")
    policy, env, returns = rlbench.load(study), gymnasium.make("Taxi-v4"), []
    for start in np.flatnonzero(env.unwrapped.initial_state_distrib):
        env.reset(seed=0)
        env.unwrapped.s, state, total, over = start, start, 0, False
        while not over:
            state, reward, ended, cut, _ = env.step(policy.act(state))
            total, over = total + reward, ended or cut
        returns.append(total)
    assert min(returns) <= -200 and max(returns) > 0
    assert study.results["eval_return"][0] == pytest.approx(np.mean(returns))
