"""Runs jobs on threads where they release the GIL, and in processes where they don't."""

import contextlib
import dataclasses
import os
import signal
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterator
from concurrent import futures
from typing import Any

import gymnasium
import psutil

from rlbench.config import schema
from rlbench.study.board import DONE, Board
from rlbench.study.folder import Folder, write_text
from rlbench.study.scheduling import Wave
from rlbench.study.solving import solve
from rlbench.study.training import Job, Training

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def run_job(job: Job, folder: Folder, board: Board) -> None:
    """A trial that raises is marked as failed, and takes no other with it."""
    design = job.trials[0].design
    if board.stopping:
        return
    try:
        if isinstance(design.config.algo, schema.Planner):
            solve(list(job.trials), folder, board)
            return
        with contextlib.ExitStack() as stack:
            if design.backend == "torch":
                from rlbench.q import torch_device

                stack.enter_context(torch_device.using(job.device, design.config.threads))
            Training(job, folder, board).run()
    except Exception as error:
        if len(job.trials) == 1:
            _fail(job, folder, board, error)
            return
        for trial in job.trials:
            run_job(dataclasses.replace(job, trials=[trial]), folder, board)


def _fail(job: Job, folder: Folder, board: Board, error: BaseException) -> None:
    message = " ".join(f"{type(error).__name__}: {error}".split())
    for trial in job.trials:
        # On a full disk this raises in turn, which stops the study.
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

    def work(device: str) -> None:
        with contextlib.closing(_Process()) as process:
            while not board.stopping:
                try:
                    job = queues[device].popleft()
                except IndexError:
                    return
                (run_job if wave.in_threads else process.run)(job, folder, board)
                ended.append(job)

    with futures.ThreadPoolExecutor(len(devices)) as pool:
        running = {pool.submit(work, device) for device in devices}
        try:
            while running:
                done, running = futures.wait(running, 0.1, futures.FIRST_EXCEPTION)
                for future in done:
                    future.result()
                yield [ended.popleft() for _ in range(len(ended))]
        except BaseException:
            board.stop()
            raise


class _Process:
    """A worker process, started when first needed and again after a crash."""

    def __init__(self) -> None:
        self.pool: Any = None

    def run(self, job: Job, folder: Folder, board: Board) -> None:
        import loky
        from loky.process_executor import BrokenProcessPool

        self.pool = self.pool or loky.ProcessPoolExecutor(
            1, initializer=_follow, initargs=(os.getpid(),), env=_ONE_THREAD
        )
        env = job.trials[0].design.config.env
        spec = gymnasium.registry.get(env.id) if isinstance(env, schema.Gym) else None
        try:
            self.pool.submit(_run_registered, spec, job, folder, board).result()
        except BrokenProcessPool as error:
            self.close()
            if not board.stopping:
                _fail(job, folder, board, error)

    def close(self) -> None:
        if self.pool is not None:
            self.pool.shutdown()
        self.pool = None


def _run_registered(spec: Any, job: Job, folder: Folder, board: Board) -> None:
    """An environment registered in a notebook or script is unknown to a new process."""
    if spec is not None:
        gymnasium.registry[spec.id] = spec
    run_job(job, folder, board)


def _follow(leader: int) -> None:
    """A worker stops through the board when asked, and at once if its leader is killed."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)

    def watch() -> None:
        while psutil.Process().ppid() == leader:
            time.sleep(0.05)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
