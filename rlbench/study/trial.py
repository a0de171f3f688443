"""One configuration with one seed, and what is kept of its progress."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlbench.core.jit import Array
from rlbench.core.state import EPISODE
from rlbench.q.architecture import Weights
from rlbench.study.design import Design
from rlbench.study.evaluation import Score
from rlbench.study.folder import COUNTS, Folder, Result
from rlbench.study.policy import write_policy
from rlbench.study.tasks import facts, threshold

_TEST = {"step": np.int64, "episode": np.int64, "reward": float, "length": float}


@dataclass(frozen=True)
class Trial:
    number: int
    seed: int
    design: Design


@dataclass
class History:
    episodes: list[Array] = field(default_factory=lambda: [np.zeros(0, EPISODE)])
    tests: list[tuple[int, int, float, float]] = field(default_factory=list)
    best: Weights = field(default_factory=dict)
    test_clock: list[int] = field(default_factory=lambda: [0] * 4)
    """The clock at the last test."""
    note: str = ""

    def all_episodes(self) -> Array:
        if len(self.episodes) > 1:
            self.episodes = [
                np.concatenate([rows.view(np.uint8) for rows in self.episodes]).view(EPISODE)
            ]
        return self.episodes[0]


def store(
    folder: Folder,
    trial: Trial,
    history: History,
    result: Result,
    weights: Weights | None = None,
    score: Score | None = None,
) -> None:
    """The result goes last: once it says that a trial has finished, all its files are there."""
    episodes = history.all_episodes()
    curves = {
        "episode": np.arange(1, len(episodes) + 1),
        **{n: episodes[n] for n in episodes.dtype.names},
    }
    tests = {
        n: np.array([row[i] for row in history.tests], kind)
        for i, (n, kind) in enumerate(_TEST.items())
    }
    for kind, columns in (("curves", curves), ("tests", tests)):
        owner = np.full(len(columns["step"]), trial.number)
        folder.write_table(kind, trial.number, {"trial": owner, **columns})
    if weights is not None:
        write_policy(folder.file("policies", trial.number), trial.design, weights)
    scores = {f"eval_{name}": value for name, value in (score or {}).items()}
    task, note = trial.design.task, history.note
    if not task.has_own_limit and scores.get("eval_truncated", 0) > 1e-6:
        note += (
            f" Test episodes were cut off at the cap of {task.max_steps:,} steps (env.max_steps)."
        )
    notes: dict[str, Any] = {"note": note.strip()} if note else {}
    folder.write_result(trial.number, result | scores | _measures(trial, history) | notes)


def _measures(trial: Trial, history: History) -> Result:
    """How good a score can be, and how quickly this trial learned."""
    rewards, tests = history.all_episodes()["reward"], history.tests
    solved = threshold(trial.design.config)
    return {
        **facts(trial.design.task),
        "train_return": float(rewards.mean()) if len(rewards) else np.nan,
        "interim_return": sum(test[2] for test in tests) / len(tests) if tests else np.nan,
        "threshold": solved,
        "steps_to_threshold": next((test[0] for test in tests if test[2] >= solved), np.nan),
    }


def counts(steps: int = 0, episodes: int = 0, updates: int = 0, syncs: int = 0) -> Result:
    return dict(zip(COUNTS, (steps, episodes, updates, syncs), strict=True))
