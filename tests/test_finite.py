"""Finite problems that users bring, against plain dynamic programming."""

import re
import warnings

import numpy as np
import pytest
from helpers import config_of, curves
from scipy import sparse

import rlbench
from rlbench.envs.grid import GOAL, HOLE, START

MDP = "env=mdp env.file=m.npz env.max_steps=12"


def random_mdp(seed, states=7, actions=3):
    rng = np.random.default_rng(seed)
    P = rng.random((actions, states, states)) * (rng.random((actions, states, states)) < 0.5)
    P[..., -1] += 0.1
    mask = rng.random((states, actions)) < 0.6
    mask[np.arange(states), rng.integers(actions, size=states)] = True
    return P / P.sum(axis=2, keepdims=True), rng.normal(size=P.shape), mask


def backups(P, R, mask, is_terminal, gamma, count, epsilon=None, actions=None):
    """The values after so many. With `actions`, those of playing them ε-greedily."""
    values = np.zeros(len(is_terminal))
    for _ in range(count):
        q = (P * (R + gamma * values * ~is_terminal)).sum(axis=2).T
        if actions is None:
            values = np.where(mask, q, -np.inf).max(axis=1)
        else:
            values = (1 - epsilon) * q[np.arange(len(q)), actions] + epsilon * q.mean(1, where=mask)
    return values


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("form", ["dense", "sparse", "by pair", "masked"])
def test_arrays_give_the_values_of_dynamic_programming(train, seed, form):
    P, R, mask = random_mdp(seed)
    mask, is_terminal = mask | (form != "masked"), np.arange(7) == 6
    start = np.array([0.2, 0.3, 0.5, 0, 0, 0, 0])
    given = {"P": P, "R": (P * R).sum(axis=2).T if form == "by pair" else R}
    if form == "sparse":
        given = {name: list(map(sparse.csr_matrix, array)) for name, array in given.items()}
    if form == "by pair" and seed % 2:
        given = {"P": list(map(sparse.csr_matrix, P)), "R": sparse.csr_matrix(given["R"])}
    given |= {"mask": mask} if form == "masked" else {}
    rlbench.save_mdp("m.npz", start=start, terminal=[6] if seed % 2 else is_terminal, **given)
    study = train(MDP, "algo=value_iteration,policy_iteration algo.gamma=0.9 eval.epsilon=0.3")
    best = start @ backups(P, R, mask, is_terminal, 1, 12)
    np.testing.assert_allclose(study.results["optimal_return"], best, atol=1e-8)
    for trial in (0, 1):
        values, actions = rlbench.load(study, trial).tabulate()
        truth = backups(P, R, mask, is_terminal, 0.9, 400)
        np.testing.assert_allclose(values.max(axis=1)[:6], truth[:6], atol=1e-5)
        assert mask[np.arange(7), actions].all()
        played = start @ backups(P, R, mask, is_terminal, 1, 12, 0.3, actions)
        assert study.results["eval_return"][trial] == pytest.approx(played, abs=1e-8)


def test_q_learning_finds_the_values_of_a_masked_problem_with_long_rows(train):
    P, R, mask = random_mdp(0, states=24)
    np.savez("m.npz", P=P.astype(np.float32), R=R, mask=mask)
    values, _ = rlbench.load(train(MDP, "algo.gamma=0.5 algo.epsilon.end=1")).tabulate()
    truth = backups(P, R, mask, np.zeros(24, bool), 0.5, 60)
    np.testing.assert_allclose(values.max(axis=1), truth, atol=0.06)


def _with_row(factor):
    P = random_mdp(0)[0]
    P[1, 4] *= factor
    return P


@pytest.mark.parametrize(
    "changes, words",
    [
        ({"P": _with_row(0.9)}, r"P\[1, 4\] \(action 1, state 4\) sums to 0.9\."),
        ({"P": _with_row(0)}, "sums to 0. A row may be empty only if"),
        ({"P": _with_row(np.nan)}, r"P\[1, 4, 0\] is nan"),
        ({"P": _with_row(-1)}, "which is no chance"),
        ({"P": _with_row(1).swapaxes(0, 1)}, "swapaxes"),
        ({"P": np.array([sparse.eye(7)] * 3)}, "save_mdp"),
        ({"R": np.zeros((3, 7))}, r"R has the shape \(3, 7\)"),
        ({"R": np.full((7, 3), np.inf)}, "reward for action 0 in state 0 is inf"),
        ({"start": np.full(7, 0.1)}, "sums to 0.7"),
        ({"start": 7}, "states from 0 to 6"),
        ({"start": 2, "terminal": [2]}, "isn't terminal"),
        ({"terminals": [2]}, "Did you mean terminal"),
        ({"mask": np.zeros((7, 3))}, "no action in state 0"),
        ({"grid": [2, 3]}, "rows and of columns"),
    ],
)
def test_wrong_arrays_are_named(train, changes, words):
    np.savez("m.npz", **{"P": _with_row(1), "R": np.zeros((7, 3))} | changes)
    with pytest.raises(rlbench.UserError, match=words):
        train(MDP)


@pytest.mark.parametrize(
    "id, optimum",
    [
        ("FrozenLake8x8-v1", 0.9132),
        ("Taxi-v4", 7.93),
        ("homemade:Lake", 0.8235),
        ("homemade:short_lake", 0),
    ],
)
def test_a_table_that_agrees_with_its_step_is_the_model(train, id, optimum):
    with warnings.catch_warnings(action="error", category=rlbench.StudyWarning):
        study = train(f"env=gym env.id={id} algo=value_iteration")
    assert study.results["optimal_return"][0] == pytest.approx(optimum, abs=5e-5)


@pytest.mark.parametrize(
    "line, words",
    [
        ("homemade:Lake env.kwargs.lie=reward", r"paid 1, and P\[14\]\[0\] can't"),
        ("homemade:Lake env.kwargs.lie=odds", "doesn't follow the chances"),
        ("homemade:Timed", "cuts episodes short"),
        ("Taxi-v4 env.kwargs.fickle_passenger=true", "its step went to"),
    ],
)
def test_a_table_that_doesnt_is_not_used(line, words):
    task = config_of(f"env=gym env.id={line}").env.task()
    assert task.model is None and task.dynamics is None
    assert re.search(words, task.notes[0])


def test_a_tables_grid_is_the_built_in_one():
    ours, theirs = (
        config_of(line).env.task() for line in ("env=frozenlake", "env=gym env.id=FrozenLake-v1")
    )
    assert (ours.grid == theirs.grid).all() and ours.moves == theirs.moves
    cliff = config_of("env=gym env.id=CliffWalking-v1").env.task()
    assert cliff.moves == config_of("env=cliff").env.task().moves
    assert cliff.grid[3, [0, -1]].tolist() == [START, GOAL]


def test_a_lake_of_ones_own(train, tmp_path):
    (tmp_path / "lake.txt").write_bytes(b"\xef\xbb\xbfsfh\r\nhff\r\nhhg\r\n")
    for given in ("env.map=[SFH,HFF,HHG]", "env.file=lake.txt"):
        study = train("env=frozenlake env.slippery=false algo=value_iteration", given)
        assert study.results[["eval_return", "eval_length"]].iloc[0].tolist() == [1, 4]
        assert config_of(f"env=frozenlake {given}").env.task().grid[0, 2] == HOLE
    with pytest.raises(rlbench.UserError, match="rows of equal length"):
        train("env=frozenlake env.map=[SFF,FG]")


def test_taxis_mask_leaves_no_illegal_move(train):
    line = "env=taxi env.mask=true algo.epsilon.kind=constant algo.epsilon.start=1"
    study = train(line, "budget.episodes=20 eval.epsilon=0.5")
    episodes = curves(study)
    assert (episodes["reward"] >= -episodes["episode_steps"]).all()
    assert study.results["eval_illegal_moves"][0] == 0
    assert rlbench.load(study).act(328) in (0, 1, 2)
