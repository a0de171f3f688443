"""With nothing set but the environment and the algorithm, learning succeeds."""

import gymnasium
import numpy as np
import pytest

import rlbench


def test_every_table_solves_taxi(train):
    study = train("env=taxi algo=q_learning,sarsa,expected_sarsa,double_q seeds=30")
    assert (study.ranking["mean"] >= 7.9).all() and len(study.ranking) == 4


@pytest.mark.parametrize(
    "maze",
    [
        "env.size=5,20,101",
        "env.size=41 env.loops=0.3",
        "env.layout=classic,rooms,bonus,holes",
        "env.slip=0.1",
    ],
)
def test_q_learning_finds_the_best_way_through_a_maze(train, maze):
    results = train("env=maze", maze).results
    np.testing.assert_allclose(results["eval_return"], results["optimal_return"])


@pytest.mark.parametrize("algo", ["dqn", "ddqn"])
def test_cartpole_balances_in_gymnasium(train, algo):
    policy = rlbench.load(train(f"env=cartpole algo={algo}"))
    env = gymnasium.make("CartPole-v1")
    lengths = []
    for seed in range(10):
        observation, length, over = env.reset(seed=seed)[0], 0, False
        while not over:
            observation, _, fell, cut, _ = env.step(policy.act(observation))
            length, over = length + 1, fell or cut
        lengths.append(length)
    assert np.mean(lengths) >= 475


@pytest.mark.slow
def test_snakes_players_rank_as_expected(train):
    scores = train("env=snake algo=random,greedy,sarsa").results["eval_return"]
    assert scores[0] < 1 and scores[1] > 15 and scores[2] > 15
