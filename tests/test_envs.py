from collections import Counter, deque

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

import rlbench
from rlbench.envs import grid, snake
from rlbench.envs.cartpole import CartPole
from rlbench.envs.single import SingleEnv
from rlbench.envs.taxi import Taxi

UP, RIGHT, DOWN, LEFT = range(4)


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize("version", ["v0", "v1"])
def test_cartpole_matches_gymnasium_step_for_step(version):
    ours = SingleEnv(CartPole(name="cartpole", version=version, max_steps=None).task())
    theirs = gymnasium.make(f"CartPole-{version}")
    rng = np.random.default_rng(0)
    endings = set()
    for seed in range(20):
        seen, over = ours.reset(seed=seed)[0], False
        theirs.reset(seed=seed)
        assert np.abs(seen).max() <= 0.05
        while not over:
            theirs.unwrapped.state = (
                ours._state.copy()
            )  # the pole is unstable, so rounding would grow
            action = int(seen @ [0.1, 0.5, 10, 2] > 0) if seed % 2 else int(rng.integers(2))
            (seen, *outcome, _) = ours.step(action)
            (expected, *due, _) = theirs.step(action)
            np.testing.assert_allclose(ours._state, theirs.unwrapped.state, rtol=0, atol=1e-14)
            np.testing.assert_allclose(seen, expected, rtol=1e-6)
            assert outcome == due
            over = any(outcome[1:])
        endings.add(tuple(outcome[1:]))
    assert endings == {(True, False), (False, True)}


def test_sampling_follows_gymnasiums_table():
    env = SingleEnv(Taxi(name="taxi", map="v4", rainy=True, max_steps=200).task())
    theirs = gymnasium.make("Taxi-v4", is_rainy=True).unwrapped
    starts = Counter(env.reset(seed=seed)[0] for seed in range(6000))
    assert set(starts) == set(np.flatnonzero(theirs.initial_state_distrib))
    landed, expected = Counter(), Counter()
    for _ in range(6000):
        env._state[0] = 241
        landed[env.step(0)[0]] += 1 / 6000
    for probability, after, _, _ in theirs.P[241][0]:
        expected[after] += probability
    assert landed == pytest.approx(expected, abs=0.02) and len(expected) > 1


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Maze", {}),
        ("MsPacmanObjects", {}),
        *(("Fruit", {"size": 5, "observation": o}) for o in ("state", "sites", "features")),
        ("Maze", {"size": 9, "slip": 0.1}),
        *(("Snake", {"size": 6, "observation": o}) for o in snake.OBSERVATIONS),
    ],
)
def test_registered_environments_pass_gymnasiums_checks(name, options):
    check_env(gymnasium.make(f"rlbench/{name}-v0", **options).unwrapped)


def test_the_maze_pays_as_the_thesis_says(tmp_path):
    (tmp_path / "m.txt").write_text("#####\n#S$.G\n#H###\n")
    env = gymnasium.make("rlbench/Maze-v0", file=tmp_path / "m.txt", rewards={"hole": -7})
    start, _ = env.reset(seed=0)
    steps = [env.step(action)[:3] for action in (UP, RIGHT, LEFT, RIGHT, RIGHT, RIGHT)]
    assert [reward for _, reward, _ in steps] == [-100, 50, -1, -1, -1, 100]
    assert [ended for *_, ended in steps] == [False] * 5 + [True]
    assert steps[0][0] == start != steps[2][0], (
        "the same cell is another state once the bonus is gone"
    )
    env.reset()
    assert env.step(DOWN)[1:3] == (-7, True)


def test_a_slip_goes_to_either_side(tmp_path):
    (tmp_path / "m.txt").write_text("...\n.S.\n..G\n")
    env = gymnasium.make("rlbench/Maze-v0", file=tmp_path / "m.txt", slip=0.3)
    landed = Counter((env.reset(seed=seed), env.step(UP))[1][0] for seed in range(3000))
    assert {cell: n / 3000 for cell, n in landed.items()} == pytest.approx(
        {1: 0.7, 3: 0.15, 5: 0.15}, abs=0.025
    )


@given(st.integers(9, 30), st.integers(0, 1000), st.floats(0, 1))
def test_generated_mazes_are_repeatable_and_solvable(size, seed, loops):
    plan = grid.generate(size, seed, loops, bonuses=2)
    assert plan.shape == (size, size) and grid.goal_is_reachable(plan)
    assert grid.reachable(plan)[plan == grid.BONUS].tolist() == [True, True]
    np.testing.assert_array_equal(plan, grid.generate(size, seed, loops, bonuses=2))
    assert grid.goal_is_reachable(grid.generate(size + 10, seed, loops, holes=3))


def test_too_many_bonus_tiles_are_refused(train):
    with pytest.raises(rlbench.UserError, match="40 bonus tiles"):
        train("env=maze env.size=31 env.bonuses=40")


class PlainSnake:
    """The rules again, with a list of cells. It is told where the food falls."""

    def __init__(self, size):
        self.size, self.heading = size, RIGHT
        self.body = deque((size // 2, size // 2 - back) for back in range(3))

    def ahead(self, action):
        heading = self.heading if action == (self.heading + 2) % 4 else action
        return heading, tuple(np.add(self.body[0], grid.MOVES[heading]).tolist())

    def is_deadly(self, cell):
        return not all(0 <= x < self.size for x in cell) or cell in list(self.body)[:-1]

    def step(self, action, food):
        self.heading, cell = self.ahead(action)
        if self.is_deadly(cell):
            return 0, True
        self.body.appendleft(cell)
        if cell != food:
            self.body.pop()
        return int(cell == food), False

    def rays(self, food):
        seen = []
        for way in [(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)]:
            line = [tuple(np.add(self.body[0], np.multiply(way, n))) for n in range(1, self.size)]
            line = [cell for cell in line if all(0 <= x < self.size for x in cell)]
            body = next((1 / n for n, cell in enumerate(line, 1) if cell in self.body), 0)
            seen += [1 / (len(line) + 1), body, food in line]
        return [*seen, *(self.heading == way for way in range(4))]


def food_of(env):
    return tuple(env._state[[snake.FOOD_ROW, snake.FOOD_COLUMN]].tolist())


@settings(max_examples=30)
@given(st.integers(4, 7), st.integers(0, 2**32))
def test_snake_matches_a_plain_reference(size, seed):
    env = gymnasium.make("rlbench/Snake-v0", size=size).unwrapped
    plain = PlainSnake(size)
    rng = np.random.default_rng(seed)
    seen = env.reset(seed=seed)[0]
    over = False
    while not over:
        food = food_of(env)
        assert food not in plain.body
        np.testing.assert_allclose(seen, plain.rays(food), rtol=1e-6)
        safe = [a for a in range(4) if not plain.is_deadly(plain.ahead(a)[1])]
        action = int(rng.choice(safe or 4))
        seen, reward, ended, cut, _ = env.step(action)
        due, died = plain.step(action, food)
        assert (reward, ended) == (due, died or len(plain.body) == size**2)
        over = ended or cut


def test_snake_wins_on_a_full_board_by_following_its_tail():
    tour = [
        [RIGHT, RIGHT, RIGHT, DOWN],
        [UP, DOWN, LEFT, LEFT],
        [UP, RIGHT, RIGHT, DOWN],
        [UP, LEFT, LEFT, LEFT],
    ]
    env = gymnasium.make("rlbench/Snake-v0", size=4, observation="board")
    board, eaten, ended = env.reset(seed=0)[0], 0, False
    while not ended:
        row, column = np.argwhere(board[0])[0]
        board, reward, ended, cut, _ = env.step(tour[row][column])
        eaten += reward
        assert not cut
    assert eaten == 13 and board[1].all()


def test_snake_survives_entering_the_cell_that_its_tail_leaves():
    env = gymnasium.make("rlbench/Snake-v0", size=8, starvation=12).unwrapped
    env.reset(seed=0)
    env._state[[snake.FOOD_ROW, snake.FOOD_COLUMN]] = 4, 5
    assert env.step(RIGHT)[1] == 1
    env._state[[snake.FOOD_ROW, snake.FOOD_COLUMN]] = 0, 0
    circling = [env.step(action)[2:4] for action in [DOWN, LEFT, UP, RIGHT] * 3]
    assert circling == [(False, False)] * 11 + [(False, True)]
