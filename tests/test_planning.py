import functools

import gymnasium
import numpy as np
import pytest
from helpers import config_of
from hypothesis import given, settings
from hypothesis import strategies as st

import rlbench
from rlbench.core.random import Purpose
from rlbench.core.state import RUNNING, SUCCEEDED
from rlbench.envs import planning
from rlbench.envs.finite import OUTCOME, Model
from rlbench.trial.evaluation import evaluator_for
from rlbench.trial.spec import specify

PLANNERS = "algo=value_iteration,q_iteration,policy_iteration"


@pytest.mark.parametrize(
    ("env", "best"),
    [
        ("taxi", 7.93),
        ("taxi env.map=thesis", 8.4633),
        ("taxi env.rainy=true", 3.9546),
        ("cliff", -13),
        ("frozenlake env.slippery=false", 1),
        ("maze", 77),
    ],
)
def test_planners_reach_the_known_optimum(train, env, best):
    results = train(f"env={env}", PLANNERS).results
    np.testing.assert_allclose(results[["eval_return", "optimal_return"]], best, atol=1e-4)


@pytest.mark.parametrize(
    ("env", "name", "value"),
    [
        ("taxi", "Taxi-v4", 6.327464),
        ("frozenlake", "FrozenLake-v1", 0.542026),
        ("frozenlake env.size=8", "FrozenLake8x8-v1", 0.414640),
        ("cliff", "CliffWalking-v1", -12.247898),
    ],
)
def test_discounted_start_values(train, env, name, value):
    study = train(f"env={env} algo.gamma=0.99", PLANNERS)
    starts = gymnasium.make(name).unwrapped.initial_state_distrib
    for trial in range(3):
        assert starts @ rlbench.load(study, trial).tabulate()[0].max(axis=1) == pytest.approx(
            value, abs=1e-6
        )


def test_the_optimum_respects_the_time_limit(train):
    results = train("env=frozenlake env.size=4,8", PLANNERS).results
    np.testing.assert_allclose(
        results["optimal_return"], [0.744190] * 3 + [0.913220] * 3, atol=1e-6
    )
    assert (results["eval_return"] <= results["optimal_return"]).all()
    assert (results["eval_return"] > 0.5).all()


def test_a_loop_that_pays_for_ever_is_reported(train):
    with pytest.warns(rlbench.StudyWarning, match="didn't settle"):
        study = train("env=maze reward.step=2 algo.max_sweeps=500", PLANNERS)
    assert set(study.results["status"]) == {"diverged"}


def random_model(rng, states=6, actions=3, branches=3):
    outcomes = np.zeros((states, actions, branches), OUTCOME)
    outcomes["probability"] = rng.dirichlet(np.ones(branches), (states, actions))
    outcomes["reward"], outcomes["state"] = (
        rng.normal(size=outcomes.shape),
        rng.integers(states, size=outcomes.shape),
    )
    outcomes["ending"] = np.where(rng.random(outcomes.shape) < 0.2, SUCCEEDED, RUNNING)
    return Model.of(outcomes, rng.dirichlet(np.ones(states)))


def backup(model, values, gamma):
    o = model.outcomes
    return (
        o["probability"] * (o["reward"] + gamma * values[o["state"]] * (o["ending"] == RUNNING))
    ).sum(axis=2)


@given(st.integers(0, 2**32), st.sampled_from(list(planning.PLANNERS)))
def test_planners_satisfy_the_bellman_equation(seed, name):
    model = random_model(np.random.default_rng(seed))
    q = next(q for change, q in planning.PLANNERS[name](model, 0.9) if change < 1e-12)
    np.testing.assert_allclose(q, backup(model, q.max(axis=1), 0.9), atol=1e-9)


@functools.cache
def an_exact_evaluator():
    with evaluator_for(specify(config_of("env=taxi")), 1, Purpose.FINAL) as evaluator:
        return evaluator


@settings(max_examples=300)
@given(st.integers(0, 2**32), st.integers(1, 60), st.sampled_from([0.0, 0.3]), st.integers(1, 2))
def test_exact_evaluation_matches_backward_induction(seed, limit, epsilon, branches):
    rng = np.random.default_rng(seed)
    model = random_model(rng, branches=branches)
    model.outcomes["illegal"] = rng.random(model.outcomes.shape) < 0.3
    actions = rng.integers(3, size=6)

    def expected(pay, last=0.0):
        paying, values = model._replace(outcomes=model.outcomes.copy()), np.full(6, last)
        paying.outcomes["reward"] = pay
        for _ in range(limit):
            q = backup(paying, values, 1)
            values = (1 - epsilon) * q[np.arange(6), actions] + epsilon * q.mean(axis=1)
        return pytest.approx(model.start_probabilities() @ values, abs=1e-8)

    exact = an_exact_evaluator()._replace(model=model, max_steps=limit, epsilon=epsilon)
    exact.actions[:6] = actions
    for _ in range(2):  # its scratch memory is left clean
        exact.score_actions(score := exact.scores[0])
        assert score["reward"] == expected(model.outcomes["reward"])
        assert score["illegal_moves"] == expected(model.outcomes["illegal"])
        assert (score["length"], score["truncated"]) == (expected(1), expected(0, last=1.0))


@pytest.mark.parametrize(
    ("line", "is_searched"),
    [
        ("env.loops=0.3 env.holes=9", True),
        ("env.holes=9 env.rewards.hole=-3 env.rewards.goal=0 env.rewards.wall=-0.5", True),
        ("env.max_steps=30", False),
        ("env.rewards.goal=-1e6", False),
        ("env.bonuses=2", False),
    ],
)
def test_the_search_for_a_large_mazes_optimum_agrees_with_value_iteration(line, is_searched):
    task = config_of(f"env=maze env.size=21 {line}").env.task()
    expected = planning.optimal_return(task.model, task.max_steps) if is_searched else None
    assert planning._cheapest_way(task.model, task.max_steps) == expected
