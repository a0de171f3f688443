"""Saves and restores what a block's trials need to go on exactly. Each part says what that is."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import recfunctions

from rlbench.core.jit import Array
from rlbench.core.loop import Memory, QFunction
from rlbench.core.state import POINT, SAVED_FIELDS, STEPS, TRAINING, Block, InUse, State
from rlbench.envs.task import VectorEnv
from rlbench.q.architecture import Weights
from rlbench.store.checkpoints import Checkpoints
from rlbench.trial.history import History

_PIECE_BYTES = 2**26


class Parts(NamedTuple):
    block: Block
    env: VectorEnv
    memory: Memory
    q: QFunction


class Past(NamedTuple):
    """What Python holds of a block's trials."""

    episodes: History
    evaluations: History
    best: dict[int, Weights]  # by place in the block
    restarted: Array  # whether the trial's episodes once had to begin anew


def _state(parts: Parts, past: Past) -> State:
    envs = parts.block.envs
    return {
        "timesteps": envs.timesteps,
        "observations": envs.observations,
        "restarted": past.restarted,
        **_prefixed("q/", parts.q.state()),
        **_prefixed("memory/", parts.memory.state()),
        **_prefixed("explorer/", parts.block.explorer.state() if parts.block.explorer else {}),
    }


def in_use(memory: Memory) -> Iterator[Any]:
    """Views of as much of a memory as a checkpoint holds."""
    for view in memory.state().values():
        if isinstance(view, InUse):
            yield from (view.array[:, first:stop] for first, stop in view.spans)
        else:
            yield view


def _prefixed(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {prefix + name: array for name, array in arrays.items()}


def save(checkpoints: Checkpoints, parts: Parts, past: Past, places: Array) -> str:
    """Returns the checkpoint's name."""
    records = parts.block.trials[places]
    numbers = records["number"].copy()

    def arrays() -> Iterator[tuple[str, Array]]:
        yield "records", recfunctions.repack_fields(records[SAVED_FIELDS])
        yield "episodes", past.episodes.of(numbers)
        yield "evaluations", past.evaluations.of(numbers)
        yield from _prefixed("env/", parts.env.save(places)).items()
        if past.best.keys() & set(places.tolist()):
            yield from _prefixed("best/", kept_weights(parts.q, past, places)).items()
        for name, view in _state(parts, past).items():
            yield from _pieces(name, view, places)

    return checkpoints.write(numbers, records["counters"][:, STEPS], arrays())


def kept_weights(q: QFunction, past: Past, places: Array) -> Weights:
    """The best of each trial that keeps its best, and the latest of the others."""
    if not past.best.keys() & set(places.tolist()):
        return q.export(places)
    each = [past.best.get(t) or weights_of(q, t) for t in places.tolist()]
    return {name: np.stack([weights[name] for weights in each]) for name in each[0]}


def weights_of(q: QFunction, t: int) -> Weights:
    return {name: array[0] for name, array in q.export(np.array([t])).items()}


def _pieces(name: str, view: Any, places: Array) -> Iterator[tuple[str, Array]]:
    """Small enough to copy. After an @, a name says where on the second axis its piece starts."""
    is_run = places[-1] - places[0] == len(places) - 1  # then a slice needs no copy
    chosen = slice(int(places[0]), int(places[-1]) + 1) if is_run else places.tolist()
    if not isinstance(view, InUse):
        yield name, _on_host(view[chosen])
        return
    rows = max(1, _PIECE_BYTES // (len(places) * view.array[0, 0].nbytes))
    for first, stop in view.spans:
        for start in range(first, stop, rows):
            piece = view.array[:, start : min(start + rows, stop)]
            yield f"{name}@{start}", _on_host(piece[chosen])


def _on_host(array: Any) -> Array:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def restore(checkpoints: Checkpoints, parts: Parts, past: Past) -> bool:
    """Says whether any trial had a checkpoint. It needn't have been in the same block then."""
    numbers = parts.block.trials["number"].copy()
    found = checkpoints.furthest(numbers)
    for name, trials in found.items():
        with checkpoints.read(name) as saved:
            order = saved["trials"].argsort()  # a study that has grown has renumbered them
            rows = order[np.searchsorted(saved["trials"], trials, sorter=order)]
            _restore(saved, rows, parts, past, np.searchsorted(numbers, trials))
    return bool(found)


def _restore(
    saved: Mapping[str, Array], rows: Array, parts: Parts, past: Past, places: Array
) -> None:
    block, state = parts.block, _state(parts, past)
    _assign(block.trials, (places,), saved["records"][SAVED_FIELDS][rows])
    block.trials["phase"][places] = TRAINING
    for member in saved:
        name, _, start = member.partition("@")
        if isinstance(view := state.get(name), InUse):
            piece, first = saved[member][rows], int(start or 0)
            _assign(view.array, (places, slice(first, first + piece.shape[1])), piece)
        elif view is not None:
            _assign(view, (places,), saved[member][rows])
    for name in ("episodes", "evaluations"):
        points = saved[name]
        is_wanted = np.isin(points["trial"], block.trials["number"][places])
        getattr(past, name).add(points[is_wanted].astype(POINT))

    env, best = (
        {n.removeprefix(prefix): saved[n] for n in saved if n.startswith(prefix)}
        for prefix in ("env/", "best/")
    )
    for t, row in zip(places.tolist(), rows.tolist(), strict=True):
        if block.trials["keeps_best"][t] and block.trials["evaluations"][t]:
            past.best[t] = {name: array[row] for name, array in best.items()}
        if not parts.env.restore(block.envs, t, {name: array[row] for name, array in env.items()}):
            past.restarted[t] = True
            for e in np.flatnonzero(block.envs.timesteps["episode_step"][t] == 0).tolist():
                parts.memory.cut_episode(block, t, e)


def _assign(view: Any, where: tuple[Any, ...], saved: Array) -> None:
    if not isinstance(view, np.ndarray):
        view[where[0].tolist(), *where[1:]] = view.new_tensor(saved)
    elif saved.dtype.names:  # by name, so that a later version may add or move fields
        for name in saved.dtype.names:
            _assign(view[name], where, saved[name])
    else:
        view[where] = saved
