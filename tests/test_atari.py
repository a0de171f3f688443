import numpy as np
import pytest
from helpers import config_of, curves, weights

import rlbench
from rlbench.core import loop
from rlbench.core.state import FAILED, LIFE_LOST
from rlbench.envs.task import Use
from rlbench.trial.spec import specify

TINY = (
    "env=mspacman algo.conv=[[4,8,8,0]] algo.hidden=[8] algo.warmup=100 algo.buffer_size=500 "
    "algo.train_every=20 eval.episodes=1 eval.every=null"
)


def specified(line):
    return specify(config_of(line))


def test_a_game_is_whole_raw_and_four_frames_a_step():
    checked = specified("env=mspacman env.noop_max=0 env.sticky_actions=0")
    envs = checked.env_batch(1, 1)
    env = checked.task.make(envs, Use(checked.encoding))
    timestep = envs.timesteps[0, 0]
    rng = np.random.default_rng(0)
    timestep["active"] = True
    env.reset(envs)
    endings, rewards, frames = [], [], []
    while FAILED not in endings:
        timestep["action"] = rng.integers(9)
        env.step(envs)
        frames.append(env.pending[0][4]["episode_frame_number"][0])
        env.wait(envs)
        endings.append(timestep["ending"]), rewards.append(timestep["reward"])
        before = envs.observations.reshape(4, -1)
        after = envs.next_observations.reshape(4, -1)
        np.testing.assert_array_equal(before[1:], after[:-1])
        loop.follow(envs, 0, 0)
    assert frames[100] - frames[0] == 400
    assert endings.count(LIFE_LOST) == 2 and max(rewards) >= 10
    assert (envs.observations.reshape(4, -1) == envs.observations.reshape(4, -1)[0]).all()


def test_scores_are_of_whole_games_and_overlap_changes_nothing(train):
    alone, overlapped = (
        train(TINY, f"algo.envs=1 budget.steps=null budget.episodes=1 workers={n}") for n in (1, 2)
    )
    np.testing.assert_array_equal(weights(alone), weights(overlapped))
    game, result = curves(alone).iloc[0], alone.results.iloc[0]
    assert game["episode_steps"] > 300 and game["reward"] == 20 * game["shaped_reward"] > 0
    assert result["eval_return"] == pytest.approx(3 * result["eval_return_per_life"])
    assert rlbench.load(alone).q_values(np.zeros((4, 84, 84), np.uint8)).shape == (9,)
    assert rlbench.play(alone, max_steps=3).steps == 3


def test_replay_stores_each_frame_once():
    for stack in (1, 4):
        thesis = specified(f"experiment=thesis_mspacman env.frame_stack={stack}")
        assert 4.4e9 < thesis.footprint.frames + thesis.footprint.host < 4.6e9
    assert specified("env=atari algo.buffer_size=1e6").footprint.frames / 2**30 == pytest.approx(
        6.6, abs=0.05
    )


def test_a_buffer_that_cannot_fit_is_refused_with_the_estimate(train, tmp_path):
    with pytest.raises(rlbench.UserError, match=r"7,1\d\d\.\d GB.*algo.buffer_size"):
        train("env=mspacman device=cpu algo.buffer_size=1e9")
    assert not list(tmp_path.iterdir())


def test_actions_are_sticky_by_default():
    assert specified("env=atari env.game=SpaceInvaders").config.env.sticky_actions == 0.25
