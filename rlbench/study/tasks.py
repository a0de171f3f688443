"""From an `env` config to its task."""

import functools
import importlib
import warnings
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from rlbench import planning
from rlbench.config import schema
from rlbench.core.jit import Array
from rlbench.core.state import FAILED, NEVER, SUCCEEDED, World
from rlbench.envs import fruit, grid, maze, maze_file, painting, snake, toy_text
from rlbench.envs.cartpole import CartPole
from rlbench.envs.gym_adapter import GymLanes, part_count
from rlbench.envs.spaces import describe
from rlbench.envs.task import Lanes, Task, Use
from rlbench.errors import UserError, suggest
from rlbench.importing import allow_local_modules

GYM_STEP_CAP = 10_000

_tasks: dict[str, Task] = {}
_MOST_KEPT = 16


def task_for(env: schema.Env) -> Task:
    key = env.model_dump_json()
    task = _tasks.get(key) or build_task(env)
    if len(_tasks) >= _MOST_KEPT:
        _tasks.clear()
    _tasks[key] = task
    return task


def forget_tasks() -> None:
    """A maze file or a registered environment may have changed since the last study."""
    _tasks.clear()


@functools.lru_cache(_MOST_KEPT)
def optimal_return(task: Task) -> float:
    return np.nan if task.model is None else planning.optimal_return(task.model, task.max_steps)


def facts(task: Task) -> dict[str, Any]:
    """How good a result on this task can be."""
    known = {"optimal_return": optimal_return(task), "optimal_length": task.shortest}
    return {name: fact for name, fact in known.items() if fact is not None}


def threshold(config: schema.Config) -> float:
    """The return that counts as solving the task; NaN if nothing says."""
    task = task_for(config.env)
    for given in (config.eval.threshold, task.threshold):
        if given is not None:
            return given
    return optimal_return(task) - 0.05 * abs(optimal_return(task))


def build_task(env: schema.Env) -> Task:
    match env:
        case schema.Maze():
            return _maze(env)
        case schema.Taxi():
            return Task.finite(toy_text.taxi(env.map != "v4", env.rainy), env.max_steps)
        case schema.Cliff():
            model, plan = toy_text.cliff(env.slippery)
            return Task.finite(
                model, env.max_steps, has_own_limit=False, grid=plan, moves=grid.MOVES
            )
        case schema.FrozenLake():
            model, plan = toy_text.frozen_lake(env.size, env.slippery)
            return Task.finite(
                model, env.max_steps or 25 * env.size, grid=plan, moves=grid.MOVES[::-1]
            )
        case schema.CartPole():
            high = np.array([4.8, np.inf, np.radians(24), np.inf], np.float32)
            limit = env.max_steps or (200 if env.version in ("v0", 0) else 500)
            return Task.simulated(
                CartPole(),
                spaces.Box(-high, high),
                2,
                limit,
                threshold=195 if limit == 200 else 0.95 * limit,
                can_fail=True,
            )
        case schema.Snake():
            return _snake(env)
        case schema.Fruit():
            return _fruit(env)
        case schema.Bias():
            return Task.finite(toy_text.maximisation_bias(env.actions), 2)
        case schema.Atari():
            return _atari(env) if env.observation == "pixels" else _pacman(env)
        case schema.Gym():
            return _gym(env)


def _floor_plan(env: schema.Maze) -> Array:
    if env.size is None and (env.loops or env.holes or env.bonuses):
        raise UserError(
            "env.loops, env.holes and env.bonuses shape a generated maze. Set env.size."
        )
    if env.file is not None:
        if env.size is not None:
            raise UserError("env.file and env.size each give a maze. Set one of them to null.")
        return maze_file.read(
            Path(env.file).expanduser(), env.symbols.model_dump(), env.start, env.goal
        )
    if env.size is not None:
        plan = grid.generate(env.size, env.seed, env.loops, env.holes, env.bonuses)
    else:
        layouts = {file.stem: file for file in maze_file.LAYOUTS.glob("*.txt")}
        if env.layout not in layouts:
            raise UserError(
                f"env.layout={env.layout}: no such layout. {suggest(env.layout, layouts)}"
            )
        plan = maze_file.read(layouts[env.layout])
    return maze_file.mark(plan, env.start, env.goal)


def _maze(env: schema.Maze) -> Task:
    plan = _floor_plan(env)
    limit = env.max_steps or maze.step_limit(plan)
    hole = -limit if env.rewards.hole is None else env.rewards.hole
    rewards = maze.Rewards(**env.rewards.model_dump() | {"hole": hole})
    model = maze.build(plan, rewards, env.slip)
    paint = functools.partial(painting.paint_maze, plan)
    return Task.finite(model, limit, has_own_limit=False, paint=paint, grid=plan, moves=grid.MOVES)


def _snake(env: schema.Snake) -> Task:
    starvation = env.starvation or 2 * env.size**2
    game = snake.Snake(env.size, snake.OBSERVATIONS.index(env.observation), starvation, env.slip)
    paint = functools.partial(painting.paint_snake, env.size)
    limit = min(starvation * env.size**2, NEVER)
    return Task.simulated(game, game.space(), 4, limit, paint=paint, can_fail=True)


def _fruit(env: schema.Fruit) -> Task:
    plan = fruit.orchard(env.size, env.sites, env.seed)
    game = fruit.Fruit.of(plan, env.fruits, env.observation)
    return Task.simulated(
        game,
        game.space(),
        len(grid.MOVES),
        env.max_steps,
        model=game.model if env.observation == "state" else None,
        threshold=env.fruits,
        parts=env.sites,
        shortest=fruit.shortest_tour(plan, env.fruits),
        paint=functools.partial(painting.paint_maze, plan),
    )


def atari_game(env: schema.Atari) -> Any:
    from ale_py import roms

    from rlbench.envs.atari import Game, is_playable

    names = {rom.replace("_", ""): rom for rom in roms.get_all_rom_ids()}
    rom = names.get(env.game.lower().replace("_", ""))
    if rom is None:
        raise UserError(f"env.game={env.game}: no such game. {suggest(env.game, names.values())}")
    if not is_playable(rom):
        raise UserError(f"env.game={env.game}: ALE has no one-player version of this game.")
    return Game(rom, **env.model_dump(exclude={"name", "game", "observation"}))


def _atari(env: schema.Atari) -> Task:
    from rlbench.envs.atari import AtariLanes

    game = atari_game(env)

    def make(world: World, use: Use) -> Lanes:
        return AtariLanes(game, world, use.spare_threads, use.testing)

    frames = spaces.Box(0, 255, (env.frame_stack, *env.frame_size), np.uint8)
    sample = game.open(1)
    return Task(
        frames,
        sample.single_action_space,
        env.max_steps,
        make,
        has_lives=True,
        can_fail=bool(sample.reset(seed=0)[1]["lives"][0]),
        frame_stack=env.frame_stack,
        test_lanes=10,
    )


def _pacman(env: schema.Atari) -> Task:
    from rlbench.envs.pacman import ACTIONS, SPACE, Pacman

    game = atari_game(env)
    if game.rom != "ms_pacman":
        raise UserError(f"env.observation=objects can read only MsPacman, not {env.game}.")

    def make(world: World, use: Use) -> Lanes:
        return GymLanes(lambda: Pacman(game), use.encoding, FAILED, world, first_seeds=2**63)

    return Task(SPACE, ACTIONS, env.max_steps, make, sees="objects", test_lanes=5)


def open_gym(env: schema.Gym, **options: Any) -> gymnasium.Env[Any, Any]:
    if ":" in env.id:
        allow_local_modules()
    elif env.id not in gymnasium.registry:
        importlib.import_module("ale_py")  # registers the Atari games, under old names too
    limit = {"max_episode_steps": env.max_steps} if env.max_steps else {}
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return gymnasium.make(env.id, disable_env_checker=True, **limit | env.kwargs | options)


def _own_limit(spec: EnvSpec) -> int | None:
    """ALE keeps its own limit, in frames."""
    frames, skip = spec.kwargs.get("max_num_frames_per_episode"), spec.kwargs.get("frameskip", 1)
    return spec.max_episode_steps or (frames and -(-frames // int(np.min(skip))))


def _gym(env: schema.Gym) -> Task:
    try:
        with open_gym(env) as sample:
            observations, actions = sample.observation_space, sample.action_space
            parts = part_count(sample)
            assert sample.spec is not None
            own_limit, threshold = _own_limit(sample.spec), sample.spec.reward_threshold
    except Exception as error:  # the user's own code may raise anything
        cause = " ".join(
            str(error).partition(" was raised from the environment creator")[0].split()
        )
        raise UserError(f"env.id={env.id}: {cause or type(error).__name__}") from error
    if not isinstance(actions, spaces.Discrete):
        kind = "continuous" if isinstance(actions, spaces.Box) else type(actions).__name__
        raise UserError(
            f"env.id={env.id} has {kind} actions, and Q-learning needs one Discrete choice. "
            "Wrap it to offer a few fixed actions, and give env.id=module:Name-v0."
        )
    describe(observations)
    limit = own_limit or GYM_STEP_CAP
    ending = FAILED if env.termination == "failure" else SUCCEEDED

    def make(world: World, use: Use) -> Lanes:
        return GymLanes(lambda: open_gym(env, max_episode_steps=limit), use.encoding, ending, world)

    return Task(
        observations,
        actions,
        limit,
        make,
        threshold=threshold,
        has_own_limit=bool(own_limit),
        can_fail=ending == FAILED,
        parts=parts,
        test_lanes=10,
    )
