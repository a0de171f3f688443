"""Pictures of what was learned: a grid world's values and path, or the action in each state."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Tuple

from rlbench.analysis.collection import Collection
from rlbench.analysis.ranking import Ranking
from rlbench.analysis.statistics import Array
from rlbench.analysis.wording import number
from rlbench.core.state import RUNNING
from rlbench.envs import spaces
from rlbench.envs.base import task_for
from rlbench.envs.grid import BONUS, GOAL, HOLE, START, reachable
from rlbench.envs.task import Task
from rlbench.errors import UserError
from rlbench.report.chart import Axis, Chart, Heat, Series
from rlbench.store.manifest import in_words
from rlbench.store.revision import stored_configuration
from rlbench.trial.policy import Policy, named_by

_MOST_ARROWS = 25**2
_MOST_CELLS = 400  # along a side of a floor plan that is drawn whole
_SIDE = 40  # of a map over continuous features
_MARKS = {START: "S", GOAL: "G", HOLE: "H", BONUS: "$"}
_ARROWS = {(-1, 0): "↑", (0, 1): "→", (1, 0): "↓", (0, -1): "←"}
_ARROWS |= {(-1, 1): "↗", (1, 1): "↘", (1, -1): "↙", (-1, -1): "↖"}
_NAMES = {  # of the features, and of the actions
    "MountainCar-v0": (("position", "velocity"), ("push left", "coast", "push right")),
    "Blackjack-v1": (("player's total", "dealer's card (1 is an ace)"), ("stick", "hit")),
}


class _Path(NamedTuple):
    states: list[int]
    total: float
    end: str  # in words, unless the episode ends there


def charts(collection: Collection, ranking: Ranking, place: int, label: str) -> list[Chart]:
    """Of the median trial of this row of the ranking. Empty if its states can't be laid out."""
    if (row := ranking.median_row(place)) is None:
        return []
    config = collection.members[row["configuration"]].config
    if named_by(config) or config.algo.name == "random" or config.env.sees:
        return []
    folder, trial = collection.folder_of(row), int(row["trial"])
    entry, label = folder.entry_of(trial), label if ranking.keys else config.algo.name
    said = "; ".join([f"Trial {trial}, the median of {label}", *in_words(entry.marks)])
    task = None
    if config.env.may_be_grid:
        try:
            task = task_for(stored_configuration(folder, entry.number).config.env)
        except UserError:  # the user's code isn't here, and nothing else in a report needs it
            return []
    elif config.env.name not in ("gym", "own"):
        return []
    for stored in folder.stored.policies(np.array([trial])):
        if task and task.grid is not None:
            return [_floor_plan(task, Policy(stored), row, label, said)]
        space = spaces.restore(stored.description["observations"])
        if (sides := _sides(space, config.env.label)) and not stored.description.get("masked"):
            return list(_action_maps(Policy(stored), sides, config.env.label, label, said))
    return []


def _floor_plan(task: Task, policy: Policy, row: pd.Series, label: str, said: str) -> Chart:
    """Of a cell's states, with bonus tiles, the first on the path is shown, or the plain one."""
    grid = task.grid
    assert grid is not None
    values, actions = policy.tabulate()
    walk = _likeliest_path(task, actions)
    path, states = np.array(walk.states), np.arange(grid.size)
    floor = reachable(np.where(grid == BONUS, HOLE, grid))
    cells, first = np.unique(path % grid.size, return_index=True)
    states[cells], floor.flat[cells] = path[first], reachable(grid).flat[cells]
    best = np.where(floor, values[states].max(axis=1).reshape(grid.shape), np.nan)
    arrows = np.array([_ARROWS.get(move, "·") for move in task.moves])
    text = np.where(floor, arrows[actions[states]].reshape(grid.shape), "")
    for kind, mark in _MARKS.items():
        text[grid == kind] = mark
    rows, columns = np.divmod(path % grid.size, grid.shape[1])
    step = -(-max(grid.shape) // _MOST_CELLS) | 1  # odd, since a maze's walls and cells alternate
    heat = Heat(
        best[::step, ::step].astype(float),
        (float(np.nanmin(best)), float(np.nanmax(best)) + 1e-9),
        "learned value",
        text.tolist() * (grid.size <= _MOST_ARROWS),
        x=np.arange(0, grid.shape[1], step),
        y=np.arange(0, grid.shape[0], step),
        is_plan=True,
    )
    optimum = row["optimal_return"]
    caption = (
        f"{said}. Its likeliest path takes {len(path) - 1:,} steps{walk.end}, for a return of "
        f"{number(walk.total)}. Its mean return is {number(row['eval_return'])}"
        f"{f', and the optimum is {number(optimum)}' * bool(np.isfinite(optimum))}."
    )
    across, down = (
        Axis(limits=(-0.5, grid.shape[1] - 0.5)),
        Axis(limits=(grid.shape[0] - 0.5, -0.5)),
    )
    line = Series("", columns, rows, "path", colour="#ff7f0e")
    title = (
        f"{label}: {len(path) - 1:,} steps, return {number(walk.total)}" if not walk.end else label
    )
    return Chart("values", title, across, down, [line], heat, caption)


def _likeliest_path(task: Task, actions: Array) -> _Path:
    assert task.model is not None
    path, total = {int(task.model.starts[0]): None}, 0.0
    while True:
        state = next(reversed(path))
        outcomes = task.model.outcomes[state, actions[state]]
        outcome = outcomes[outcomes["probability"].argmax()]
        if outcome["probability"] <= 0.5:
            return _Path(list(path), total, " before no move is more likely than not")
        if outcome["state"] in path and outcome["ending"] == RUNNING:
            return _Path(list(path), total, " before it goes in circles")
        total += outcome["reward"]
        if outcome["ending"] != RUNNING:
            return _Path([*path, int(outcome["state"])], total, "")
        path[int(outcome["state"])] = None


def _sides(space: Any, env: str) -> list[Array]:
    """The values to try for each feature, if there are two."""
    ends: Any
    if env == "Blackjack-v1":
        return [np.arange(12, 22), np.arange(1, 11)]
    if (
        isinstance(space, Box)
        and space.shape == (2,)
        and np.abs([space.low, space.high]).max() < 1e6
    ):
        if space.dtype is not None and space.dtype.kind == "f":
            return list(np.linspace(space.low, space.high, _SIDE).T.astype(float))
        ends = zip(space.low.tolist(), space.high.tolist(), strict=True)
    elif isinstance(space, MultiDiscrete) and space.shape == (2,):
        ends = zip(space.start, space.start + space.nvec - 1, strict=True)
    elif isinstance(space, Tuple) and [type(part) for part in space] == [Discrete] * 2:
        ends = ((part.start, part.start + part.n - 1) for part in space)
    else:
        return []
    return [np.arange(low, high + 1, (high - low) // _SIDE + 1) for low, high in ends]


def _action_maps(
    policy: Policy, sides: list[Array], env: str, label: str, said: str
) -> Iterator[Chart]:
    choices = [str(policy.actions[place]) for place in range(len(policy.actions))]
    features, actions = _NAMES.get(
        env, (("feature 0", "feature 1"), [f"action {c}" for c in choices])
    )
    panels: dict[str, tuple[int, ...]] = {"": ()}
    if env == "Blackjack-v1":
        panels = {"no usable ace": (0,), "usable ace": (1,)}
    is_tuple = isinstance(policy.encoding.space, Tuple)
    for panel, rest in panels.items():
        states = [(a, b, *rest) for a in sides[0].tolist() for b in sides[1].tolist()]
        acts = [choices.index(str(policy.act(s if is_tuple else np.array(s)))) for s in states]
        table, order = np.reshape(acts, (len(sides[0]), -1)).astype(float), [1, 0]
        if not rest:  # the book has the player's total upward
            table, order = table.T, [0, 1]
        x, y = (sides[i] for i in order)
        heat = Heat(table, (-0.5, len(actions) - 0.5), "action", x=x, y=y, classes=actions)
        across, up = (Axis(features[i]) for i in order)
        caption = f"{said}. States that it never met show only its first guesses."
        yield Chart(
            f"policy {panel}".strip(),
            f"{label}{f': {panel}' * bool(panel)}",
            across,
            up,
            [],
            heat,
            caption,
        )
