"""What one job of a cluster does: it trains a block of a study's trials, in the shared folder.

A job works only while the folder holds its permit. So a new command can take a study over from
jobs that an earlier one left behind, without asking the cluster anything.
"""

import contextlib
import itertools
import signal
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from filelock import FileLock

from rlbench.study import running
from rlbench.study.board import Board
from rlbench.study.design import design
from rlbench.study.folder import Folder
from rlbench.study.revision import stored_configuration
from rlbench.study.scheduling import Hardware, schedule
from rlbench.study.trial import Trial

JOBS = "jobs"


class Order(NamedTuple):
    folder: Path
    permit: str
    trials: list[int]
    changes: dict[int, dict[str, Any]]  # by configuration: what `rlbench resume` may have set
    cores: int
    memory: float

    @classmethod
    def of(cls, folder: Folder, trials: Sequence[Trial], permit: str) -> "Order":
        changes = {}
        for _, (first, *_) in itertools.groupby(trials, lambda trial: id(trial.design)):
            config = first.design.config
            changes[folder.entry_of(first.number).number] = {
                "device": config.device,
                "threads": config.threads,
                "checkpoint.every_seconds": config.checkpoint.every_seconds,
            }
        assert config.launcher is not None
        memory = 2**30 * (config.launcher.mem_gb or float("inf"))
        numbers = [trial.number for trial in trials]
        return cls(folder.path, permit, numbers, changes, config.launcher.cpus_per_task, memory)


def issue_permit(folder: Folder) -> str:
    permit = folder.path / JOBS / f"{uuid.uuid4().hex}.permit"
    permit.parent.mkdir(exist_ok=True)
    permit.touch()
    return permit.name


def recall(folder: Folder) -> None:
    """Withdraws every permit, and waits while the jobs that are running save their trials."""
    for permit in folder.path.glob(f"{JOBS}/*.permit"):
        permit.unlink()
    for lock in folder.path.glob(f"{JOBS}/*.lock"):
        with FileLock(lock):
            lock.unlink(missing_ok=True)


def work(order: Order) -> None:
    # Slurm warns of the time limit with SIGUSR2, and of pre-emption with SIGTERM.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGUSR2, lambda *_: signal.raise_signal(signal.SIGTERM))
    folder, permit = Folder.open(order.folder), order.folder / JOBS / order.permit

    @contextlib.contextmanager
    def watch_permit(board: Board) -> Iterator[Callable[[], None]]:
        looked = time.monotonic()

        def look() -> None:
            nonlocal looked
            if time.monotonic() - looked > 0.5:
                looked = time.monotonic()
                if not permit.exists():
                    board.stop()

        yield look

    with FileLock(permit.with_name(f"{uuid.uuid4().hex}.lock")):
        if permit.exists() and (trials := running.unfinished(_trials(folder, order), folder)):
            found = Hardware.detect(order.cores, {trial.design.device for trial in trials})
            room = min(found.free_bytes, order.memory - psutil.Process().memory_info().rss)
            hardware = Hardware(found.cores, int(room), found.gpu_bytes)
            plan = running.LocalPlan(trials, schedule(trials, hardware)).isolated()
            running.run(plan, folder, watch_permit, lambda news: None)


def _trials(folder: Folder, order: Order) -> list[Trial]:
    """Designed here, where the hardware is."""
    trials, wanted = [], set(order.trials)
    for number, changes in order.changes.items():
        entry = folder.entries[number]
        config = stored_configuration(folder, number, changes).config
        checked = design(config.model_copy(update={"launcher": None}))
        pairs = zip(entry.trials, entry.seeds, strict=True)
        trials += [Trial(trial, seed, checked) for trial, seed in pairs if trial in wanted]
    return trials
