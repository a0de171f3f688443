"""Runs jobs on threads where they release the GIL, and in processes where they don't."""

import errno
import functools
import gc
import itertools
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gymnasium
import psutil

from rlbench import streams
from rlbench.algos.base import Learner
from rlbench.envs.generators import Redo
from rlbench.errors import UserError
from rlbench.execution.jobs import Job, Wave
from rlbench.gpu.driver import GpuError
from rlbench.store.checkpoints import Spoiled
from rlbench.store.folder import Folder
from rlbench.trial import provenance
from rlbench.trial.assembly import Placement
from rlbench.trial.progress import DONE, LAUNCHING, SAVING, Progress
from rlbench.trial.records import Recorder
from rlbench.trial.solving import solve
from rlbench.trial.spec import Trial, by_spec, numbers_of
from rlbench.trial.training import Training

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_TICK, _PATIENCE, _PATIENCE_WITH_A_GPU = 0.05, 0.8, 60  # seconds
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def run_job(job: Job, folder: Folder, progress: Progress) -> None:
    recorder = Recorder(folder)
    for block in job.blocks:
        _run_block(block, job.place, recorder, progress)
    with progress.saving(job.blocks[0][0].number):
        recorder.flush()


def _run_block(
    trials: Sequence[Trial], place: Placement, recorder: Recorder, progress: Progress
) -> None:
    """A trial that raises is marked as failed, and takes no other with it."""
    if progress.stopping or not (trials := [t for t in trials if t.number not in recorder.ended]):
        return
    try:
        _attempt(trials, place, recorder, progress)
        return
    except (Spoiled, Redo):
        parts = [trials]
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _DISK_FULL:
            raise  # every other trial would fail too, and the checkpoints are still good
        if len(trials) == 1 or isinstance(error, GpuError):
            _fail(trials, recorder, progress, error)
            return
        # Halving finds the trial at fault, and also cures a population too large for its memory.
        parts = [trials[: len(trials) // 2], trials[len(trials) // 2 :]]
    for some in parts:
        _run_block(some, place, recorder, progress)


def _attempt(
    trials: Sequence[Trial], place: Placement, recorder: Recorder, progress: Progress
) -> None:
    spec = trials[0].spec
    if not isinstance(spec.config.algo, Learner):
        solve(trials, recorder, progress)
    elif spec.backend == "torch":
        from rlbench.q.torch.device import using

        with using(place.device, spec.config.threads):
            Training(trials, place, recorder, progress).run()
    else:
        Training(trials, place, recorder, progress).run()


def _fail(
    trials: Sequence[Trial], recorder: Recorder, progress: Progress, error: BaseException
) -> None:
    recorder.fail(trials, error)
    progress.rows[numbers_of(trials), DONE] = 1


def _fail_at_once(job: Job, folder: Folder, progress: Progress, error: BaseException) -> None:
    recorder = Recorder(folder)
    _fail(unfinished(job.trials, folder), recorder, progress, error)
    recorder.flush()


def unfinished(trials: Sequence[Trial], folder: Folder) -> list[Trial]:
    return list(itertools.compress(trials, folder.unfinished(numbers_of(trials))))


def run_wave(wave: Wave, folders: Sequence[Folder], progress: Progress) -> Iterator[list[Job]]:
    """Yields the jobs that have ended, a few times a second. `progress` covers all the studies."""
    parts = progress.parts([folder.trial_count for folder in folders])
    # Each worker has a pool of its own, so a crash in one loses only the job that it had.
    queues: dict[str, deque[Job]] = {}
    for job in wave.jobs:
        queues.setdefault(job.place.device, deque()).append(job)
    devices = itertools.islice(itertools.cycle(queues), wave.workers)
    ended: deque[Job] = deque()

    errors: list[Exception] = []
    processes: list[_Process] = []

    def work(device: str) -> None:
        processes.append(process := _Process())
        try:
            while not progress.stopping and (job := _take(queues[device])):
                (run_job if wave.in_threads else process.run)(
                    job, folders[job.study], parts[job.study]
                )
                ended.append(job)
        except Exception as error:
            errors.append(error)
            progress.stop()

    threads = [threading.Thread(target=work, args=(device,), daemon=True) for device in devices]
    for thread in threads:
        thread.start()
    patience = 1.0
    try:
        while alive := [thread for thread in threads if thread.is_alive()]:
            alive[0].join(_TICK)
            yield [ended.popleft() for _ in range(len(ended))]
            # A worker that neither stops nor saves is compiling, or stuck in an environment.
            if progress.stopping and not progress.rows[:, SAVING].any():
                is_launching = progress.rows[:, LAUNCHING].any()
                patience -= _TICK / (_PATIENCE_WITH_A_GPU if is_launching else _PATIENCE)
            if patience < 0:
                break
    except BaseException:
        progress.stop()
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


def process_pool(size: int) -> Any:
    import loky

    following = {"initializer": _follow, "initargs": (os.getpid(),)}
    return loky.ProcessPoolExecutor(size, env=_ONE_THREAD, **following)


class _Process:
    """A worker process, started when first needed and again after a crash."""

    def __init__(self) -> None:
        self.pool: Any = None
        self._closing = threading.Lock()

    def run(self, job: Job, folder: Folder, progress: Progress) -> None:
        from loky.process_executor import BrokenProcessPool, ShutdownExecutorError

        self.pool = self.pool or process_pool(1)
        ids = {block[0].spec.config.value_at("env.id") for block in job.blocks}
        known = {name: gymnasium.registry[name] for name in ids & gymnasium.registry.keys()}
        try:
            self.pool.submit(_run_registered, known, job, folder.path, progress).result()
        except (BrokenProcessPool, ShutdownExecutorError) as error:
            self.close()
            if len(job.blocks) > 1:  # only the block at fault should be lost
                for block in job.blocks:
                    if not progress.stopping and (left := unfinished(block, folder)):
                        self.run(job._replace(blocks=[left]), folder, progress)
            elif not progress.stopping:
                _fail_at_once(job, folder, progress, error)

    def close(self) -> None:
        with self._closing:
            if self.pool is not None:
                self.pool.shutdown(kill_workers=True)
                self.pool = None
                gc.collect()  # frees the pool's semaphores, which would be reported as leaked


_folder_at = functools.cache(Folder)  # a worker reads the manifest once, however large it is


def _run_registered(known: dict[str, Any], job: Job, path: Path, progress: Progress) -> None:
    """An environment registered in a notebook or script is unknown to a new process."""
    folder = _folder_at(path)
    gymnasium.registry.update(known)
    try:
        provenance.check_unchanged(folder, (spec.config for spec, _ in by_spec(job.trials)))
    except UserError as error:
        _fail_at_once(job, folder, progress, error)
    else:
        run_job(job, folder, progress)


def _follow(leader: int) -> None:
    """A worker stops through the shared flag when asked, and at once if its leader is killed."""
    streams.make_lasting()
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR2"):
        if hasattr(signal, name):  # Windows lacks the last two
            signal.signal(getattr(signal, name), signal.SIG_IGN)

    def watch() -> None:
        while psutil.Process().ppid() == leader:
            time.sleep(0.05)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
