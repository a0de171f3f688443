"""Runs jobs on threads where they release the GIL, and in processes where they don't."""

import dataclasses
import errno
import functools
import gc
import os
import signal
import textwrap
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import psutil

from rlbench import streams
from rlbench.config import schema
from rlbench.errors import UserError
from rlbench.study import baselines, checkpoint, provenance
from rlbench.study.board import DONE, SAVING, Board
from rlbench.study.folder import Folder, write_text
from rlbench.study.scheduling import Wave
from rlbench.study.solving import solve
from rlbench.study.training import Job, Training

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_TICK, _PATIENCE = 0.05, 16  # seconds; ticks
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def run_job(job: Job, folder: Folder, board: Board) -> None:
    """A trial that raises is marked as failed, and takes no other with it."""
    try:
        _attempt(job, folder, board)
        return
    except checkpoint.Damaged as damage:
        damage.args[0].unlink()
        run_job(job, folder, board)
        return
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _DISK_FULL:
            raise  # every other trial would fail too, and the checkpoints are still good
        if len(job.trials) == 1:
            _fail(job, folder, board, error)
            return
    # Halving finds the trial at fault, and also cures a population too large for its memory.
    middle = len(job.trials) // 2
    for half in (job.trials[:middle], job.trials[middle:]):
        run_job(dataclasses.replace(job, trials=half), folder, board)


def _attempt(job: Job, folder: Folder, board: Board) -> None:
    design = job.trials[0].design
    if board.stopping:
        return
    if isinstance(design.config.algo, schema.Planner):
        solve(list(job.trials), folder, board)
    elif isinstance(design.config.algo, schema.Baseline):
        baselines.play(job.trials[0], folder, board)
    elif design.backend == "torch":
        from rlbench.q import torch_device

        with torch_device.using(job.device, design.config.threads):
            Training(job, folder, board).run()
    else:
        Training(job, folder, board).run()


def _fail(job: Job, folder: Folder, board: Board, error: BaseException) -> None:
    message = textwrap.shorten(f"{type(error).__name__}: {error}", 500)
    for trial in job.trials:
        write_text(
            folder.file("trials", trial.number).with_suffix(".txt"),
            "".join(traceback.format_exception(error)),
        )
        folder.write_result(
            trial.number, folder.result(trial.number) | {"status": "failed", "error": message}
        )
        board.rows[trial.number, DONE] = 1


def run_wave(wave: Wave, folder: Folder, board: Board) -> Iterator[list[Job]]:
    """Yields the jobs that have ended, a few times a second."""
    # Each worker has a pool of its own, so a crash in one loses only the job that it had.
    queues: dict[str, deque[Job]] = {}
    for job in wave.jobs:
        queues.setdefault(job.device, deque()).append(job)
    devices = list(queues) if "cpu" not in queues else ["cpu"] * wave.workers
    ended: deque[Job] = deque()

    errors: list[Exception] = []
    processes: list[_Process] = []

    def work(device: str) -> None:
        processes.append(process := _Process())
        try:
            while not board.stopping and (job := _take(queues[device])):
                (run_job if wave.in_threads else process.run)(job, folder, board)
                ended.append(job)
        except Exception as error:
            errors.append(error)
            board.stop()

    threads = [threading.Thread(target=work, args=(device,), daemon=True) for device in devices]
    for thread in threads:
        thread.start()
    patience = _PATIENCE
    try:
        while alive := [thread for thread in threads if thread.is_alive()]:
            alive[0].join(_TICK)
            yield [ended.popleft() for _ in range(len(ended))]
            # A worker that neither stops nor saves is compiling, or stuck in an environment.
            patience -= board.stopping and not board.rows[:, SAVING].any()
            if patience < 0:
                break
    except BaseException:
        board.stop()
        raise
    finally:
        for process in processes:
            process.close()
    if errors:
        raise errors[0]


def _take(queue: deque[Job]) -> Job | None:
    try:
        return queue.popleft()
    except IndexError:
        return None


class _Process:
    """A worker process, started when first needed and again after a crash."""

    def __init__(self) -> None:
        self.pool: Any = None
        self._closing = threading.Lock()

    def run(self, job: Job, folder: Folder, board: Board) -> None:
        import loky
        from loky.process_executor import BrokenProcessPool, ShutdownExecutorError

        self.pool = self.pool or loky.ProcessPoolExecutor(
            1, initializer=_follow, initargs=(os.getpid(),), env=_ONE_THREAD
        )
        env = job.trials[0].design.config.env
        spec = gymnasium.registry.get(env.id) if isinstance(env, schema.Gym) else None
        try:
            self.pool.submit(_run_registered, spec, job, folder.path, board).result()
        except (BrokenProcessPool, ShutdownExecutorError) as error:
            self.close()
            if not board.stopping:
                _fail(job, folder, board, error)

    def close(self) -> None:
        with self._closing:
            if self.pool is not None:
                self.pool.shutdown(kill_workers=True)
                self.pool = None
                gc.collect()  # frees the pool's semaphores, which would be reported as leaked


_folder_at = functools.cache(Folder)  # a worker reads the manifest once, however large it is


def _run_registered(spec: Any, job: Job, path: Path, board: Board) -> None:
    """An environment registered in a notebook or script is unknown to a new process."""
    folder = _folder_at(path)
    if spec is not None:
        gymnasium.registry[spec.id] = spec
    try:
        provenance.check_unchanged(folder, (trial.design.config for trial in job.trials))
    except UserError as error:
        _fail(job, folder, board, error)
    else:
        run_job(job, folder, board)


def _follow(leader: int) -> None:
    """A worker stops through the board when asked, and at once if its leader is killed."""
    streams.make_lasting()
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR2"):
        if hasattr(signal, name):  # Windows lacks the last two
            signal.signal(getattr(signal, name), signal.SIG_IGN)

    def watch() -> None:
        while psutil.Process().ppid() == leader:
            time.sleep(0.05)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
