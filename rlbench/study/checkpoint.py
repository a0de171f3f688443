"""Everything that one trial needs to go on exactly, as named arrays in an .npz file."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlbench.core.jit import Array, size
from rlbench.core.loop import Memory
from rlbench.core.online import Rollout
from rlbench.core.replay import Replay
from rlbench.core.state import EPISODE, RUNNING, STEPS, TRUNCATED, Block
from rlbench.envs.task import Lanes
from rlbench.study.assembly import StoredQ
from rlbench.study.folder import FORMAT, atomic
from rlbench.study.trial import History

_PIECE_BYTES = 2**26
RESTARTED = "Resumed from the start of an episode, since this environment's state can't be saved."


class Damaged(Exception):
    """Its argument is the checkpoint's path. The parts may have been half restored."""


class Parts(NamedTuple):
    block: Block
    env: Lanes
    memory: Memory
    q: StoredQ


def _views(parts: Parts, t: int) -> dict[str, Any]:
    """Arrays or tensors that alias the trial's state."""
    world, memory = parts.block.world, parts.memory
    views = {
        "trial": parts.block.trials[t : t + 1],
        "lanes": world.lanes[t],
        "observations": world.observations[t],
        **_prefixed("q", parts.q.state(t)),
    }
    if isinstance(memory, Rollout):
        names = ("observations", "next_observations", "continued", "order")
        kept = {name: getattr(memory, name)[t] for name in names}
        views |= _prefixed("rollout", kept | {"samples": memory.batch.samples[t]})
    if isinstance(memory, Replay):
        kept = {name: getattr(memory.ledger, name)[t] for name in ("slots", "rings", "priorities")}
        views |= _prefixed("replay", kept)
    return views


def _frames(memory: Memory, t: int) -> dict[str, Any]:
    """The part of the replay's store that is in use, in pieces small enough to copy."""
    if not isinstance(memory, Replay):
        return {}
    ledger, frames = memory.ledger, memory.store.frames[t]
    rows = max(1, _PIECE_BYTES // (frames.shape[1] * frames.itemsize))
    pieces = {}
    for lane, used in enumerate(ledger.rings["used"][t].tolist()):
        first = lane * ledger.length
        count = min(used + size(ledger.stack), ledger.length)
        for start in range(first, first + count, rows):
            pieces[f"frames/{start}"] = frames[start : min(start + rows, first + count)]
    return pieces


def _prefixed(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def save(path: Path, parts: Parts, t: int, history: History) -> None:
    arrays = {
        "format": np.array(FORMAT),
        "episodes": history.all_episodes(),
        "tests": np.array(history.tests, float).reshape(-1, 4),
        "test_clock": np.array(history.test_clock),
        "note": np.array(history.note),
        **_prefixed("best", history.best),
        **_prefixed("env", parts.env.save(t)),
        **_views(parts, t),
        **_frames(parts.memory, t),
    }
    # Unlike np.savez, this holds only one piece of a GPU's replay on the host at a time.
    with atomic(path, durable=True) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                on_host = array if isinstance(array, np.ndarray) else array.cpu().numpy()
                np.lib.format.write_array(member, on_host, allow_pickle=False)


def restore(path: Path, parts: Parts, t: int) -> History:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as saved:
            for name, view in _views(parts, t).items():
                _assign(view, saved[name])
            for name, view in _frames(parts.memory, t).items():
                _assign(view, saved[name])

            def under(prefix: str) -> dict[str, Array]:
                return {n.removeprefix(prefix): saved[n] for n in saved if n.startswith(prefix)}

            exact = parts.env.restore(parts.block.world, t, under("env/"))
            if not exact:
                _cut_episodes(parts, t)
            return History(
                [saved["episodes"].astype(EPISODE)],
                [(int(row[0]), int(row[1]), row[2], row[3]) for row in saved["tests"].tolist()],
                under("best/"),
                saved["test_clock"].tolist(),
                str(saved["note"]) if exact else RESTARTED,
            )
    except (zipfile.BadZipFile, EOFError) as error:
        raise Damaged(path) from error


def _cut_episodes(parts: Parts, t: int) -> None:
    """Keeps multi-step returns from running on into the episodes that have just begun."""
    memory, lanes = parts.memory, parts.block.world.lanes[t]
    for e in np.flatnonzero(lanes["age"] == 0).tolist():
        if isinstance(memory, Rollout):
            latest = parts.block.trials["clock"][t, STEPS] - len(lanes) + e
            memory.continued[t, latest % size(memory.batch.size)] = False
        if isinstance(memory, Replay):
            ledger, ring = memory.ledger, memory.ledger.rings[t, e]
            last = ledger.slots[t, e * ledger.length + (ring["head"] - 1) % ledger.length]
            if last["filled"] and last["ending"] == RUNNING:
                last["ending"], ring["head"] = TRUNCATED, (ring["head"] + 1) % ledger.length


def _assign(view: Any, saved: Array) -> None:
    if not isinstance(view, np.ndarray):
        view.copy_(view.new_tensor(saved))
    elif saved.dtype.names:  # by name, so that a later version may add or move fields
        for name in saved.dtype.names:
            _assign(view[name], saved[name])
    else:
        view[...] = saved
