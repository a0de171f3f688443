"""Puts the parts of a block together: world, Q-function and memory."""

from collections.abc import Sequence
from typing import Any, Protocol, cast

import numpy as np

from rlbench.config import schema
from rlbench.core.jit import extent, fixed
from rlbench.core.loop import Memory, QFunction
from rlbench.core.online import Divided, Latest, Rollout
from rlbench.core.random import Purpose, seeds
from rlbench.core.replay import SAMPLINGS, ForeignReplay, HostStore, Ledger, Replay
from rlbench.core.state import Shape, World, new_batch, new_observations, new_world
from rlbench.envs.grid import BONUS
from rlbench.envs.spaces import Encoding
from rlbench.envs.task import Lanes, PaysInParts
from rlbench.q.architecture import Architecture, Weights
from rlbench.q.atlas import HEADS, Moves
from rlbench.q.memo import Memo
from rlbench.q.mlp import Mlp
from rlbench.q.positions import Positions
from rlbench.q.table import Heads, Table, TwinTables
from rlbench.study.design import Design

_TYPICAL_EPISODE = 100  # steps


class StoredQ(QFunction, Protocol):
    def export(self, t: int) -> Weights:
        """A copy of the weights that the trial acts on."""

    def state(self, t: int) -> dict[str, Any]:
        """Writable views of everything that the trial's training has changed."""


def make_world(encoding: Encoding, actions: int, heads: int, trials: int, lanes: int) -> World:
    # A table's step is so short that a loop over a run-time number of actions would dominate it.
    choices = fixed(actions) if actions <= 8 and (encoding.tabular or heads == HEADS) else actions
    shape = Shape(extent(trials), extent(lanes), extent(encoding.features), choices, extent(heads))
    world = new_world(shape, encoding.dtype, encoding.tabular)
    world.lanes["promised"] = -1
    return world


def q_from_weights(
    net: Architecture | None,
    weights: list[Weights],
    backend: str,
    device: str = "cpu",
    rows: int = 64,
    has_target: bool = False,
    mixed_precision: bool = False,
) -> StoredQ:
    if "cell_of" in weights[0]:
        return Positions.restored(weights[0])
    if net is None:
        tables = np.stack([trial["table"] for trial in weights])
        return Heads(tables) if tables.ndim == 4 else Table(tables)
    if backend == "compiled":
        return Mlp.of(net, weights, rows, has_target)
    from rlbench.q.torch_population import Population

    return Population(net, weights, has_target, device, mixed_precision)


def make_q(designs: Sequence[Design], trial_seeds: Sequence[int], device: str) -> StoredQ:
    first = designs[0]
    algo, net = first.config.algo, first.net
    if isinstance(algo, schema.Hybrid):
        if first.encoding.tabular:
            return Heads(np.zeros((1, *first.encoding.shape, first.actions, first.heads)))
        return Positions.of(algo.objects.model_dump() | {"gamma": algo.gamma})
    if isinstance(algo, schema.Tabular):
        table = np.full((1, *first.encoding.shape, first.actions), _initial_value(first, algo))
        if algo.rule == "double":
            return TwinTables(np.stack([table, table], axis=1), np.zeros(1, np.int64))
        return Table(table)
    assert net is not None and isinstance(algo, schema.Network)
    weights = [net.initial_weights(seeds(seed, Purpose.WEIGHTS)) for seed in trial_seeds]
    has_target = isinstance(algo, schema.Replaying) and bool(algo.target_sync)
    mixed = _is_mixed(algo, device)
    return q_from_weights(net, weights, first.backend, device, algo.batch_size, has_target, mixed)


def _is_mixed(algo: schema.Network, device: str) -> bool:
    if algo.mixed_precision != "auto" or device == "cpu":
        return algo.mixed_precision is True
    from rlbench.q.torch_device import has_bfloat16

    return has_bfloat16(device)


def _initial_value(design: Design, algo: schema.Tabular) -> float:
    if algo.initial_value != "optimistic":
        return algo.initial_value
    env, reward = design.config.env, design.config.reward
    assert isinstance(env, schema.Maze)

    def shaped(amount: float) -> float:
        return max(0.0, min((amount + reward.step) * reward.scale, reward.clip or np.inf))

    return shaped(env.rewards.goal) + shaped(env.rewards.bonus) * np.sum(design.task.grid == BONUS)


def make_memory(
    design: Design, world: World, env: Lanes, q: StoredQ, store_device: str, spare_threads: int
) -> Memory:
    algo = design.config.algo
    if isinstance(algo, schema.Hybrid):
        if isinstance(q, Positions):
            return Moves.of(q.atlas, world, algo.objects.replays)
        return Divided.of(world, cast(PaysInParts, env).parts())
    if isinstance(algo, schema.Parallel):
        return Rollout.of(world, algo.rollout, algo.batch_size, algo.epochs)
    if not isinstance(algo, schema.Replaying):
        return Latest.of(world)
    stack = extent(design.frame_stack)
    count = algo.batch_size
    features = design.encoding.features
    sampling = SAMPLINGS.index(algo.replay.replace("ized", "ised"))
    ledger = Ledger.of(world, algo.buffer_size, count, stack, sampling)
    batch = new_batch(world, count)
    shape = (len(world.lanes), design.replay_slots, features // design.frame_stack)
    if store_device == "cpu":
        store = HostStore(np.zeros(shape, design.encoding.dtype), stack)
        return Replay(ledger, store, batch, *(new_observations(world, count) for _ in range(2)))
    from rlbench.q.torch_device import DeviceStore

    frames = DeviceStore(shape, design.encoding.dtype, store_device)
    replay = ForeignReplay(
        ledger, frames, batch, *(frames.new_observations(count, features) for _ in range(2))
    )
    replay.helpers = spare_threads
    return replay


def with_memo(q: StoredQ, memory: Memory, design: Design) -> StoredQ:
    """A memo pays if, between syncs, a transition is likely to be drawn again."""
    algo = design.config.algo
    if not (
        isinstance(q, Mlp) and isinstance(memory, Replay) and isinstance(algo, schema.Replaying)
    ):
        return q
    per_step = algo.gradient_steps / algo.train_every
    per_unit = {"updates": 1, "steps": per_step, "episodes": _TYPICAL_EPISODE * per_step}
    draws = (algo.target_sync or 0) * per_unit[algo.target_sync_unit] * algo.batch_size
    if (
        draws < min(algo.buffer_size, design.config.budget.steps or np.inf) / 4
        or design.frame_stack > 1
    ):
        return q
    ledger = memory.ledger
    return q._replace(memo=Memo.of(ledger.next_reads[0, :, 0], ledger.stamps[0], design.actions))


def population_key(design: Design) -> tuple[object, ...]:
    """Trials can train as one stacked model if they agree on this."""
    config, algo = design.config, design.config.algo
    shapes = {
        "family",
        "batch_size",
        "envs",
        "mixed_precision",
        "buffer_size",
        "replay",
        "rollout",
        "epochs",
    }
    return (
        design.net,
        design.device,
        config.threads,
        config.env.model_dump_json(),
        algo.model_dump_json(include=shapes),
        isinstance(algo, schema.Replaying) and bool(algo.target_sync),
        config.eval.episodes,
        config.eval.interim_episodes,
        config.eval.epsilon,
        config.checkpoint.every_seconds,
    )
