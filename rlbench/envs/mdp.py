"""A finite problem from the user's own arrays."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from rlbench.core.jit import Array
from rlbench.core.state import FAILED, RUNNING, SUCCEEDED
from rlbench.envs.base import Env
from rlbench.envs.finite import OUTCOME, Model
from rlbench.envs.floor_plan import floor_plan
from rlbench.envs.task import Task
from rlbench.errors import UserError, suggest
from rlbench.sections import Count

_PLACES = ("action", "state", "next")  # of each entry of a sparse P
_NAMES = ("P", "R", "start", "terminal", "mask", "grid", *_PLACES)
_TOLERANCE = 1e-5  # float32 rounds a long row about this much
_MOST_OUTCOMES = 2**27
_MOST_NAMED = 5


class Mdp(Env):
    name: Literal["mdp"]
    file: str
    max_steps: Count
    termination: Literal["failure", "success"]

    @property
    def label(self) -> str:
        return Path(self.file).stem

    @property
    def may_be_grid(self) -> bool:
        return True

    def task(self) -> Task:
        try:
            arrays = _read(Path(self.file).expanduser())
            model, masks = _model(arrays, FAILED if self.termination == "failure" else SUCCEEDED)
            plan = floor_plan(model, arrays.get("grid"))
            if "grid" in arrays and not plan:
                raise UserError(
                    "grid should be a number of rows and of columns, with a cell a state."
                )
        except UserError as error:
            raise UserError(f"env.file={self.file}: {error}") from None
        return Task.finite(model, self.max_steps, masks, has_rate=True, **plan)


def save(file: Any, P: Any, R: Any, **others: Any) -> None:
    """`P`, and an `R` like it, may be a SciPy sparse matrix for each action."""
    from scipy import sparse

    R = R.toarray() if sparse.issparse(R) else np.asarray(R) if isinstance(R, np.matrix) else R
    if any(map(sparse.issparse, P)):
        each = [sparse.coo_array(matrix) for matrix in P]
        places = [[np.full(m.nnz, action), m.row, m.col] for action, m in enumerate(each)]
        if np.ndim(R[0]) == 2:
            pairs = zip(map(sparse.csr_array, R), each, strict=True)
            R = np.concatenate([r[m.row, m.col] if m.nnz else [] for r, m in pairs])
        P = np.concatenate([m.data for m in each])
        others |= dict(zip(_PLACES, np.concatenate(places, axis=1), strict=True))
    np.savez_compressed(file, P=P, R=R, **others)


def _read(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file))
    except OSError as error:
        raise UserError(f"{error.strerror}.") from None
    except zipfile.BadZipFile:
        raise UserError(
            "this isn't an .npz file. Make one with np.savez(file, P=P, R=R)."
        ) from None
    except ValueError:
        raise UserError(
            "it holds Python objects, which aren't safe to load. For sparse matrices, use "
            "rlbench.save_mdp(file, P, R)."
        ) from None
    for name in ("P", "R"):
        if name not in arrays:
            raise UserError(f"it has no array {name}, only {', '.join(arrays) or 'nothing'}.")
    for name, array in arrays.items():
        if name not in _NAMES:
            raise UserError(f"{name} isn't one of the arrays. {suggest(name, _NAMES)}")
        if np.asarray(array).dtype.kind not in "biuf":
            raise UserError(f"{name} should hold numbers.")
    return arrays


def _entries(arrays: Mapping[str, Array]) -> tuple[Array, Array, int, int]:
    """The places of P's entries, their values, and the numbers of states and actions."""
    chances, rewards = arrays["P"], arrays["R"]
    if chances.ndim == 3:
        if chances.shape[1] != chances.shape[2] or not chances.size:
            hint = " Try P.swapaxes(0, 1)." * (chances.shape[0] == chances.shape[2])
            raise UserError(f"P has the shape {chances.shape}, not [action, state, next].{hint}")
        places = np.nonzero(chances)
        return np.array(places), chances[places], chances.shape[1], len(chances)
    if chances.ndim != 1 or not all(np.shape(arrays.get(n, 0)) == chances.shape for n in _PLACES):
        raise UserError(
            "P should be indexed [action, state, next], or be a list of entries beside lists of "
            "their action, state and next."
        )
    listed = np.array([arrays[name] for name in _PLACES])
    if not listed.size or (listed < 0).any() or (listed % 1).any():
        raise UserError("action, state and next should be whole numbers from 0.")
    actions, *states = listed.max(axis=1).astype(int) + 1
    if rewards.ndim == 2:
        states, actions = [*states, len(rewards)], max(actions, rewards.shape[1])
    return listed.astype(int), chances, int(max(states)), int(actions)


def _model(arrays: Mapping[str, Array], ending: int) -> tuple[Model, Array | None]:
    places, chances, states, actions = _entries(arrays)
    rewards = _rewards(arrays, places, states, actions)
    is_terminal = _flags("terminal", arrays.get("terminal", np.zeros(0)), states)
    masks = arrays.get("mask", np.ones((states, actions))) != 0
    if masks.shape != (states, actions):
        raise UserError(
            f"mask has the shape {masks.shape}, not [state, action], {states, actions}."
        )
    for state in np.flatnonzero(~masks.any(axis=1) & ~is_terminal)[:1]:
        raise UserError(f"mask allows no action in state {state}, which isn't terminal.")
    is_live = masks & ~is_terminal[:, None]
    is_kept = is_live[places[1], places[0]] & (chances != 0)
    places, chances, rewards = places[:, is_kept], chances[is_kept], rewards[is_kept]
    _check_entries(places, chances, rewards)
    rows = places[1] * actions + places[0]
    sums = np.bincount(rows, chances, is_live.size).reshape(is_live.shape)
    _check_sums(sums, is_live)

    counts, order = np.bincount(rows, minlength=1), np.lexsort((-chances, rows))
    if is_live.size * counts.max() > _MOST_OUTCOMES:
        raise UserError(
            f"{states:,} states × {actions:,} actions × {counts.max():,} outcomes are too many."
        )
    outcomes = np.zeros((states, actions, int(counts.max(initial=1))), OUTCOME)
    outcomes["state"], outcomes["ending"] = np.arange(states)[:, None, None], SUCCEEDED
    outcomes["probability"][~is_live, 0] = 1
    rows, after = rows[order], places[2, order]
    ranks = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    where = *np.divmod(rows, actions), ranks
    outcomes["probability"][where] = chances[order] / sums.flat[rows]
    outcomes["reward"][where], outcomes["state"][where] = rewards[order], after
    outcomes["ending"][where] = np.where(is_terminal[after], ending, RUNNING)
    model = Model.of(outcomes, _start(arrays.get("start"), is_terminal))
    return model, masks if "mask" in arrays else None


def _rewards(arrays: Mapping[str, Array], places: Array, states: int, actions: int) -> Array:
    """One for each entry of P."""
    rewards = arrays["R"].astype(float)
    if rewards.shape == (states, actions):
        return rewards[places[1], places[0]]
    if rewards.shape == (actions, states, states):
        return rewards[tuple(places)]
    if rewards.shape == arrays["P"].shape:
        return rewards
    raise UserError(
        f"R has the shape {rewards.shape}. It should be [state, action], {states, actions}, or "
        f"like P, {arrays['P'].shape}."
    )


def _check_entries(places: Array, chances: Array, rewards: Array) -> None:
    for i in np.flatnonzero(~(chances >= 0) | ~np.isfinite(rewards))[:1]:
        action, state, after = places[:, i]
        if not chances[i] >= 0:
            raise UserError(f"P[{action}, {state}, {after}] is {chances[i]:g}, which is no chance.")
        raise UserError(f"the reward for action {action} in state {state} is {rewards[i]}.")


def _check_sums(sums: Array, is_live: Array) -> None:
    wrong = np.argwhere(is_live & ~(abs(sums - 1) <= _TOLERANCE)).tolist()
    if wrong:
        named = [
            f"P[{a}, {s}] (action {a}, state {s}) sums to {sums[s, a]:.6g}"
            for s, a in wrong[:_MOST_NAMED]
        ]
        more = f", and {len(wrong) - _MOST_NAMED:,} more rows are wrong" * (
            len(wrong) > _MOST_NAMED
        )
        hint = " A row may be empty only if its state is terminal or its action is masked."
        raise UserError(
            f"each row of P should sum to 1, but {'; '.join(named)}{more}."
            + hint * (sums[is_live] == 0).any().item()
        )


def _flags(name: str, given: Array, states: int) -> Array:
    """From a flag for each state, or a list of states."""
    if given.shape == (states,) and np.isin(given, (0, 1)).all():
        return given != 0
    if given.ndim > 1 or given.dtype == bool or not np.isin(given, np.arange(states)).all():
        raise UserError(
            f"{name} should list states from 0 to {states - 1}, or have an entry for each."
        )
    return np.isin(np.arange(states), given)


def _start(given: Array | None, is_terminal: Array) -> Array:
    if given is None:
        chances = ~is_terminal
    elif given.dtype.kind in "iu" and given.tolist() == [0, 1] and len(is_terminal) == 2:
        raise UserError("start=[0, 1] may mean both states or the second. Write [0.5, 0.5] or 1.")
    elif given.shape == is_terminal.shape and ((given > 0) & (given < 1)).any():
        if given.min() < 0 or not abs(given.sum() - 1) <= _TOLERANCE:
            raise UserError(
                f"start should be chances that sum to 1, and sums to {given.sum():.6g}."
            )
        chances = given
    else:
        chances = _flags("start", given, len(is_terminal))
    if not chances.any() or chances[is_terminal].any():
        raise UserError("an episode must start in a state that isn't terminal.")
    return chances.astype(float)
