"""One configuration with one seed, and what is kept of its progress."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from rlbench.core.jit import Array
from rlbench.core.state import EPISODE
from rlbench.q.architecture import Weights
from rlbench.study.design import Design
from rlbench.study.evaluation import Score
from rlbench.study.folder import COUNTS, Folder, Result
from rlbench.study.policy import write_policy
from rlbench.study.tasks import facts, threshold

_WORTH_SYNCING_SECONDS = 5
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
    # What is quick to do again isn't worth a wait for the disk.
    is_dear = result["train_seconds"] > _WORTH_SYNCING_SECONDS
    durable = result["status"] != "stopped" and (
        is_dear or folder.file("checkpoints", trial.number).exists()
    )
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
        folder.write_table(kind, trial.number, {"trial": owner, **columns}, durable)
    if weights is not None:
        write_policy(folder.file("policies", trial.number), trial.design, weights, durable)
    scores = {f"eval_{name}": value for name, value in (score or {}).items()}
    result = result | scores | _measures(trial, history)
    notes = [history.note, folder.manifest.get("note"), *_caveats(trial, result)]
    if note := " ".join(filter(None, notes)):
        result["note"] = note
    folder.write_result(trial.number, result, durable)


def _caveats(trial: Trial, result: Result) -> Iterator[str]:
    task = trial.design.task
    is_cut = result.get("eval_truncated", 0) > 1e-6 and result["eval_longest"] >= task.max_steps
    if is_cut and not task.has_own_limit:
        yield f"Test episodes were cut off at the cap of {task.max_steps:,} steps (env.max_steps)."
    if result["status"] == "finished" and result["steps"] and not result["updates"]:
        yield "The budget ran out before the first update, so nothing was learned."


def _measures(trial: Trial, history: History) -> Result:
    """How good a score can be, and how quickly this trial learned."""
    rewards, tests = history.all_episodes()["reward"], history.tests
    solved = threshold(trial.design.config)
    return {
        **facts(trial.design.task),
        "train_return": float(rewards.mean()) if len(rewards) else np.nan,
        "interim_return": sum(test[2] for test in tests) / len(tests) if tests else np.nan,
        "worst_return": min((test[2] for test in tests), default=np.nan),
        "threshold": solved,
        "steps_to_threshold": next((test[0] for test in tests if test[2] >= solved), np.nan),
    }


def counts(steps: int = 0, episodes: int = 0, updates: int = 0, syncs: int = 0) -> Result:
    return dict(zip(COUNTS, (steps, episodes, updates, syncs), strict=True))
