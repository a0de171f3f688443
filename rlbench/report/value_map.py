"""A grid world's learned values, with the policy's arrows and its path."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from rlbench.analysis.statistics import Array
from rlbench.core.state import RUNNING
from rlbench.envs.grid import BONUS, GOAL, HOLE, START, WALL, reachable
from rlbench.envs.task import Task
from rlbench.trial.policy import Policy

_MOST_ARROWS = 45**2
_BADGE = {"boxstyle": "circle,pad=0.12", "facecolor": "white", "linewidth": 0}
_MARKS = {START: "S", GOAL: "G", HOLE: "H", BONUS: "$"}


def draw(axes: Axes, task: Task, policy: Policy, title: str) -> None:
    """With bonus tiles, a cell has many states: its first on the path is shown, or else the one
    before any bonus."""
    grid = task.grid
    assert grid is not None
    values, actions = policy.tabulate()
    path, states = np.array(_likeliest_path(task, actions)), np.arange(grid.size)
    floor = reachable(np.where(grid == BONUS, HOLE, grid))
    cells, first = np.unique(path % grid.size, return_index=True)
    states[cells], floor.flat[cells] = path[first], reachable(grid).flat[cells]
    axes.set_position((0.03, 0.04, 0.84, 0.86))
    best = np.where(floor, values[states].max(axis=1).reshape(grid.shape), np.nan)
    image = axes.imshow(best, cmap="YlGnBu_r", interpolation="none", alpha=0.85)
    axes.imshow(
        np.where(grid == WALL, 1, np.nan), cmap=ListedColormap(["#3a3a3a"]), interpolation="none"
    )
    axes.figure.colorbar(image, ax=axes, fraction=0.06, label="value")
    if grid.size <= _MOST_ARROWS:
        rows, columns = np.nonzero(floor & (grid != START) & (grid != BONUS))
        down, across = np.array(task.moves)[actions[states[rows * grid.shape[1] + columns]]].T
        axes.quiver(
            columns,
            rows,
            across,
            down,
            angles="xy",
            scale_units="xy",
            scale=1.8,
            pivot="middle",
            zorder=3,
        )
    rows, columns = np.divmod(path % grid.size, grid.shape[1])
    axes.plot(columns, rows, color="#ff7f0e", linewidth=max(0.7, min(3, 60 / max(grid.shape))))
    for kind, mark in _MARKS.items():
        for row, column in np.argwhere(grid == kind)[:200]:
            axes.text(column, row, mark, ha="center", va="center", weight="bold", bbox=_BADGE)
    axes.set_title(title)
    axes.set_axis_off()


def _likeliest_path(task: Task, actions: Array) -> list[int]:
    """Ends at a loop, or where no outcome is more likely than not."""
    assert task.model is not None
    path = {int(task.model.starts[0]): None}
    while True:
        state = next(reversed(path))
        outcomes = task.model.outcomes[state, actions[state]]
        outcome = outcomes[outcomes["probability"].argmax()]
        if outcome["probability"] <= 0.5 or outcome["state"] in path:
            return list(path)
        path[int(outcome["state"])] = None
        if outcome["ending"] != RUNNING:
            return list(path)
