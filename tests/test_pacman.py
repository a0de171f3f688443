"""What is read from MsPacman's memory, against what the emulator draws."""

from collections import Counter, deque

import numpy as np
import pytest
from scipy import ndimage

from rlbench.envs.atari import objects
from rlbench.envs.atari.emulator import Game
from rlbench.envs.atari.objects import EDIBLE_GHOST, FRUIT, GHOST, PELLET, PLAYER, POWER_PELLET
from rlbench.envs.atari.pacman import SCREEN_X, SCREEN_Y, Pacman

EDIBLE_COLOURS = [(66, 114, 194), (214, 214, 214)]  # they flash
GHOST_COLOURS = [(180, 122, 48), (84, 184, 153), (198, 89, 179), (200, 72, 72)]
DOWN = 2
PLAYER_X, PLAYER_Y, EATEN, LIVES = 10, 16, 119, 123


def game(**changes):
    settings = {"frame_skip": 4, "sticky_actions": 0, "noop_max": 30, "max_steps": 27000} | changes
    return Pacman(
        Game("ms_pacman", (84, 84), 4, life_ends_episode=False, fire_at_start=False, **settings)
    )


def tour():
    """Cheats its way through the levels, and yields each step's objects and its four frames."""
    env, rng, frames = game(frame_skip=1), np.random.default_rng(0), deque(maxlen=4)
    env.reset(seed=0)
    ale, played, mazes = env.ale, 0, Counter()
    while mazes[objects.MAPS - 1] < 70:
        if ale.getEpisodeFrameNumber() % 24 == 0 or not frames:
            action = int(rng.integers(4))
        seen = env.step(DOWN if 500 <= played < 510 else action)[0]
        ram = ale.getRAM()
        ale.setRAM(LIVES, ram[LIVES] & 0xF0 | 2)
        if not seen[0, objects.PLAYING]:
            frames.clear()
            played *= played < 1500 or ram[EATEN] > 0
            continue
        played += 1
        if played in (300, 1500):  # brings on the fruit, and then the level's end
            ale.setRAM(EATEN, 47 if played == 300 else 149)
        if played == 500:  # just above a power pellet
            ale.setRAM(PLAYER_X, 18), ale.setRAM(PLAYER_Y, 10)
            frames.clear()
            continue
        frames.append(ale.getScreenRGB()[:172])
        if len(frames) == 4 and played % 20 == 0:
            mazes[seen[0, objects.MAP]] += 1
            yield seen, np.array(frames)


def places(seen, *kinds):
    rows = seen[1:][np.isin(seen[1:, objects.KIND], kinds)]
    return rows[:, [objects.Y, objects.X]] + (SCREEN_Y, SCREEN_X)


def is_near(points, others, reach):
    gaps = np.abs(points[:, None] - others)
    gaps[..., 1] = np.minimum(gaps[..., 1] % 160, -gaps[..., 1] % 160)  # the tunnels
    return (gaps.max(axis=2) <= reach).any(axis=1)


def drawn(frames, *colours):
    """Sprites take turns, so each is in at least one frame of the four."""
    packed = frames @ (1 << 16, 1 << 8, 1)
    return np.argwhere(np.isin(packed, np.array(colours) @ (1 << 16, 1 << 8, 1)).any(axis=0))


def islands(frame, height):
    """The middles of the small patches of wall colour, which are pellets."""
    labels, _ = ndimage.label((frame == frame[1, 0]).all(axis=2))
    boxes = np.array([[r.start, c.start, r.stop, c.stop] for r, c in ndimage.find_objects(labels)])
    boxes = boxes[(boxes[:, 2:] - boxes[:, :2] == (height, 4)).all(axis=1)]
    return (boxes[:, :2] + boxes[:, 2:]) // 2


def test_every_object_is_where_it_is_drawn_on_every_map():
    checked, missed = Counter(), Counter()

    def check(name, found):
        checked[seen[0, objects.MAP], name] += len(found)
        missed[seen[0, objects.MAP], name] += int((~found).sum())

    for seen, frames in tour():
        sprites = places(seen, PLAYER, GHOST, EDIBLE_GHOST, FRUIT)
        pellets, shown = places(seen, PELLET), islands(frames[-1], 2)
        check("drawn pellets are read", is_near(shown[~is_near(shown, sprites, 9)], pellets, 1))
        check("pellets", is_near(pellets, shown, 1) | is_near(pellets, sprites, 9))
        check("power", is_near(islands(frames[-1], 7), places(seen, POWER_PELLET), 2))
        background = (frames == frames[0, 1, 0]).all(axis=3) | (frames == frames[0, 2, 8]).all(3)
        check("player", is_near(places(seen, PLAYER), np.argwhere(~background[-1]), 1))
        check("ghosts", is_near(places(seen, GHOST), drawn(frames, *GHOST_COLOURS), 3))
        check("fruit", is_near(places(seen, FRUIT), np.argwhere(~background.all(axis=0)), 3))
        if seen[0, objects.STEPS_EDIBLE] > 16:  # frames: they are about to turn
            check("edible", is_near(places(seen, EDIBLE_GHOST), drawn(frames, *EDIBLE_COLOURS), 3))
    assert len(+checked) == 7 * objects.MAPS
    # Sprites hide each other now and then, and change colour between the four frames.
    for (maze, name), count in checked.items():
        share = 0.05 if name in ("ghosts", "edible", "fruit") else 0.001
        assert missed[maze, name] <= share * count, (maze, name)


@pytest.mark.parametrize("sticky", [0, 0.25])
def test_a_seed_fixes_a_game_of_four_frames_a_step(sticky):
    env = game(sticky_actions=sticky)

    def play(seed):
        env.reset(seed=seed)
        idle = env.ale.getEpisodeFrameNumber()
        seen = np.array([env.step(step // 3 % 4)[0] for step in range(150)])
        assert env.ale.getEpisodeFrameNumber() - idle == 600
        return idle, seen.tobytes()

    games = [play(seed) for seed in (0, 1, 2, 3, 0)]
    assert games[0] == games[-1] and len(set(games)) > 2 and max(games)[0] <= 30
