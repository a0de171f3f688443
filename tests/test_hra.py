import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from helpers import config_of, stored_file

import rlbench
from rlbench.algos.base import Layout
from rlbench.algos.hra import maze_map
from rlbench.algos.hra.positions import Positions
from rlbench.core import loop
from rlbench.core.state import ACTING, EVALUATING, NEVER, Block, Log
from rlbench.envs import fruit, grid
from rlbench.envs.atari import objects
from rlbench.envs.spaces import Encoding
from rlbench.store.folder import Folder
from rlbench.trial import settings
from rlbench.trial.spec import Trial, make_env_batch, specify

SPLIT = (
    "env=gym env.id=probes:Split-v0 algo=hra algo.gamma=0.5 algo.alpha=1 algo.epsilon.end=1 "
    "budget.steps=500 eval.every=null eval.episodes=1"
)


@pytest.mark.parametrize(
    ("line", "futures", "now"),
    [
        ("algo.rule=mean", [0.5, 1.5], 0),
        ("algo.rule=own algo.envs=3", [1, 3], 0),
        ("algo.rule=max", [0, 3], 0),
        ("algo.rule=max reward.step=4", [2, 5], 2),
    ],
)
def test_each_head_learns_its_own_part(train, line, futures, now):
    study = train(SPLIT, line)
    policy, expected = rlbench.load(study), np.diag([1, 3]) + futures + now
    np.testing.assert_allclose(policy.weights["table"][0], expected)
    np.testing.assert_allclose(policy.q_values(0), expected.sum(axis=1))
    assert study.results["eval_return"][0] == 15


def test_other_algorithms_learn_from_the_sum_of_the_parts(train):
    study = train(SPLIT.replace("hra", "q_learning"))
    np.testing.assert_allclose(rlbench.load(study).q_values(0), [4, 6])


def test_the_shortest_tour_is_the_best_order_and_what_a_planner_walks(train):
    plan = fruit.orchard(5, 4, seed=3)
    cells, sites = np.argwhere(plan != grid.BONUS), np.argwhere(plan == grid.BONUS)
    tours = [
        min(np.abs(np.diff([cell, *order], axis=0)).sum() for order in itertools.permutations(some))
        for cell in cells
        for some in itertools.combinations(sites, 3)
    ]
    line = "env=fruit env.size=5 env.sites=4 env.fruits=3 env.seed=3 algo=value_iteration"
    result = train(line).results.iloc[0]
    assert result["optimal_length"] == pytest.approx(np.mean(tours))
    assert result["eval_length"] == pytest.approx(np.mean(tours)) and result["eval_return"] == 3


def test_hra_collects_fruit_within_5_percent_of_the_shortest_tour(train):
    study = train("env=fruit")
    result = study.results.iloc[0]
    assert (
        result["eval_return"] == 5 and 1 < result["eval_length"] / result["optimal_length"] < 1.05
    )
    assert study.ranking["mean"][0] == result["eval_efficiency"]
    assert rlbench.play(study).score == 5


def test_a_tour_that_is_cut_short_isnt_efficient(train):
    assert train("env=fruit env.max_steps=5 budget.steps=100").ranking["mean"][0] < 0.01


class Corridor:
    """A player who moves 4 pixels a step along y = 2, between x = 2 and x = 82."""

    def __init__(self):
        config = config_of("env=mspacman algo=hra algo.epsilon.start=1 algo.alpha=1")
        space = spaces.Box(0, 255, (6, objects.COLUMNS), np.int16)
        self.envs = make_env_batch(Layout(Encoding(space, False), maze_map.CELLS), 4, 1, 1, 1)
        self.q = Positions.of(config.algo.objects.model_dump() | {"gamma": 0.9})
        trials = settings.trial_records([Trial(0, 0, specify(config))])
        trials["pause_at"] = NEVER
        block = Block(trials, self.envs, Log.of(2))
        memory, x = maze_map.Moves.of(self.q.maze_map, self.envs, 16), 42
        loop.refresh(trials[0])
        self.envs.observations[0, 0] = self.scene(x)
        for _ in range(3000):
            loop.act(block, self.q)
            x = np.clip(x + 4 * grid.MOVES[self.envs.timesteps["action"][0, 0]][1], 2, 82)
            self.envs.next_observations[0, 0] = self.scene(x)
            loop.observe(block, memory, self.q, True)

    @staticmethod
    def scene(x, *others, steps_edible=0):
        rows = [(0, 1, steps_edible, 0), (objects.PLAYER, x, 2, 1)]
        rows += [(kind, at, 2, 1) for kind, at in others]
        return np.pad(rows, ((0, 6 - len(rows)), (0, 0))).ravel()

    def worths(self, *scene, role=EVALUATING, **header):
        envs = self.envs
        envs.observations[0, 0] = self.scene(*scene, **header)
        self.q.values(envs.shape, envs.observations, envs.shape.copies, role, envs.values)
        return envs.values[0, 0].sum(axis=1)


def test_positions_learn_distances_and_objects_steer_by_them():
    corridor, (right, left) = Corridor(), (1, 3)
    known, xs = corridor.q.maze_map, np.arange(2, 83, 4)
    heads = corridor.q.table[known.states[0, 1, 21, 1], right, known.cells[0, 0, xs // 4]]
    np.testing.assert_allclose(heads, 0.9 ** (1 + np.abs(xs - 46) / 4), rtol=0.01)

    assert corridor.worths(42, (objects.PELLET, 22)).argmax() == left
    assert corridor.worths(42, (objects.FRUIT, 70), (objects.PELLET, 34)).argmax() == right
    assert corridor.worths(42, (objects.GHOST, 26), (objects.PELLET, 34)).argmax() == right
    prey = (objects.EDIBLE_GHOST, 26), (objects.PELLET, 50)
    assert corridor.worths(42, *prey, steps_edible=50).argmax() == left
    assert corridor.worths(42, *prey, steps_edible=1).argmax() == right

    known.tries[known.states[0, 1, 21, 1], 0] = 0
    assert corridor.worths(42, role=ACTING).argmax() == corridor.worths(42).argmin() == 0


def test_an_agent_that_sees_objects_learns_and_is_marked_everywhere(capsys):
    short = ["env=mspacman", "eval.episodes=2", "eval.every=null", "mlflow.enabled=false"]
    ours = rlbench.train([*short, "algo=hra", "algo.envs=2", "budget.steps=30000"])
    assert ours.results["eval_return"][0] > 1000
    pixels = rlbench.train([*short, "algo.buffer_size=100", "budget.steps=4", "env.max_steps=5"])
    both = rlbench.compare([ours, pixels])
    assert pd.read_csv(both.folder / "ranking.csv")["rank"].tolist() == [1, 1]
    for study in (ours, both):
        assert "sees objects, not pixels" in study.report.read_text()
        assert "sees objects" in (study.folder / "ranking.csv").read_text()
    (result := stored_file(ours, "trials", 0)).rename("kept")
    assert Folder.open(ours).results()["sees"][0] == "objects"  # even before it has a result
    Path("kept").rename(result)
    again = rlbench.evaluate(ours, ["eval.episodes=1", "env.sticky_actions=0.25"])
    assert again["sees"][0] == ours.results["sees"][0] == "objects"
    assert again["eval_return"][0] > 300
    assert rlbench.play(ours, max_steps=2).sees == "objects"
