"""Sends blocks of trials to a cluster, and sends them again until they have finished."""

import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlbench.config.schema import Launcher
from rlbench.errors import UserError
from rlbench.study import cluster_job, slurm
from rlbench.study.board import DONE, STEPS, Board
from rlbench.study.folder import Folder
from rlbench.study.trial import Trial

_TICK = 0.2  # seconds
_TICKS_BETWEEN_LOOKS = {"local": 2, "slurm": 15}
_MOST_REFUSALS = 4  # by sbatch, in a row, with no job left running
_COMMON = {"name", "timeout_min", "mem_gb", "cpus_per_task", "gpus_per_node"}


@dataclass
class _Block:
    trials: list[Trial]  # those still unfinished
    seat: cluster_job.Seat
    job: Any = None
    progress: tuple[int, float] = (0, 0)  # as it stood when the job was sent
    fruitless: int = 0


@dataclass(frozen=True)
class ClusterPlan:
    trials: Sequence[Trial]
    launcher: Launcher

    def __post_init__(self) -> None:
        if any(trial.design.needs_this_process for trial in self.trials):
            raise UserError("A job can't import a function from __main__. Move it to a module.")
        if self.launcher.cluster == "slurm" and not shutil.which("sbatch"):
            raise UserError(
                "hydra/launcher=submitit_slurm needs sbatch, which isn't on this machine's PATH. "
                "Run this on a login node, or rehearse with hydra/launcher=submitit_local."
            )

    @property
    def _jobs(self) -> int:
        return min(self.launcher.jobs, len(self.trials))

    def describe(self) -> str:
        return f"Sending {len(self.trials):,} trials in {self._jobs} {self.launcher.cluster} jobs."

    def execute(self, folder: Folder, board: Board) -> Iterator[list[int]]:
        for trial in self.trials:  # so that a failure from now on can be told from an earlier one
            if (result := folder.result(trial.number))["status"] == "failed":
                del result["error"]
                folder.write_result(trial.number, result | {"status": "stopped"})
        parts = np.array_split(range(len(self.trials)), self._jobs)
        blocks = [
            _Block([self.trials[i] for i in part], cluster_job.Seat.new(folder)) for part in parts
        ]
        executor, refusals = self._executor(folder), 0
        try:
            while blocks and not board.stopping:
                # A job's files are final only if it was gone before they were read.
                ended = self._whose_job_has_ended(blocks)
                yield _collect(blocks, folder, board)
                yield self._give_up_on(ended, folder, board)
                blocks = [block for block in blocks if block.trials]
                unsent = [block for block in blocks if block.job is None]
                refusal = _send(unsent, executor, folder, board)
                refusals = refusals + 1 if refusal else 0
                if refusals >= _MOST_REFUSALS and all(block.job is None for block in blocks):
                    raise UserError(
                        f"The jobs were refused: {refusal}. Try again with "
                        f"`rlbench resume {folder.path} hydra.launcher.KEY=VALUE`."
                    )
                pause = _TICKS_BETWEEN_LOOKS[self.launcher.cluster] << min(refusals // 2, 5)
                for _ in range(pause * bool(blocks)):
                    time.sleep(_TICK * (not board.stopping))
                    yield []
        finally:
            cluster_job.recall(folder)
            self._cancel([block.job for block in blocks if block.job is not None])

    def _cancel(self, jobs: list[Any]) -> None:
        if self.launcher.cluster == "slurm":
            slurm.cancel(self.launcher, [job.job_id for job in jobs])
        else:
            for job in jobs:
                job.cancel(check=False)

    def _executor(self, folder: Folder) -> Any:
        import submitit

        cluster = self.launcher.cluster
        given = self.launcher.model_dump(
            exclude={"cluster", "jobs", "max_num_timeout"}, exclude_none=True
        )
        if cluster == "slurm":  # if Slurm sent a job again too, two would train the same trials
            given["additional_parameters"] = {"no-requeue": True} | given["additional_parameters"]
            executor: Any = submitit.AutoExecutor(folder.path / cluster_job.JOBS, cluster)
            given = {(k if k in _COMMON else f"slurm_{k}"): v for k, v in given.items()}
        else:
            executor = submitit.LocalExecutor(folder.path / cluster_job.JOBS)
        executor.update_parameters(**given)
        return executor

    def _whose_job_has_ended(self, blocks: list[_Block]) -> list[_Block]:
        """Should the cluster be wrong about one, that job has lost its permit, and does nothing."""
        sent = [block for block in blocks if block.job is not None]
        if self.launcher.cluster == "local":
            gone = [block for block in sent if block.job.done()]
        else:
            queued = slurm.queued(self.launcher) if sent else None
            gone = [b for b in sent if queued is not None and b.job.job_id not in queued]
        return [block for block in gone if block.seat.vacate()]

    def _give_up_on(self, ended: list[_Block], folder: Folder, board: Board) -> list[int]:
        """Fails the blocks whose jobs keep ending with nothing done."""
        lost = []
        for block in ended:
            numbers = [trial.number for trial in block.trials]
            progress = len(numbers), board.rows[numbers, STEPS].sum()
            block.fruitless = block.fruitless + 1 if progress == block.progress else 0
            if numbers and block.fruitless >= self.launcher.max_num_timeout:
                error = f"{block.fruitless} jobs in a row got nowhere. {_last_words(block.job)}"
                for number in numbers:
                    failure = {"status": "failed", "error": error}
                    folder.write_result(number, folder.result(number) | failure)
                board.rows[numbers, DONE], block.trials = 1, []
                lost += numbers
            block.job = None
        return lost


def _collect(blocks: list[_Block], folder: Folder, board: Board) -> list[int]:
    """Takes the trials that have ended out of their blocks, and returns their numbers."""
    ended, started = [], folder.started_trials()
    for block in blocks:
        for number in (trial.number for trial in block.trials if trial.number in started):
            result = folder.result(number)
            board.rows[number, STEPS] = result.get("steps", 0)
            if result["status"] != "stopped":
                board.rows[number, DONE] = 1
                ended.append(number)
        block.trials = [trial for trial in block.trials if board.rows[trial.number, DONE] < 1]
    return ended


def _send(blocks: list[_Block], executor: Any, folder: Folder, board: Board) -> str:
    """Returns why they were refused, if they were."""
    from submitit.core.utils import FailedJobError, FailedSubmissionError

    if not blocks:
        return ""
    try:
        with executor.batch():
            for block in blocks:
                numbers = [trial.number for trial in block.trials]
                block.progress = len(numbers), board.rows[numbers, STEPS].sum()
                order = cluster_job.Order.of(folder, block.trials, block.seat)
                block.job = executor.submit(cluster_job.work, order)
    except (FailedJobError, FailedSubmissionError) as error:
        for block in blocks:  # an sbatch that timed out may have queued them all the same
            block.job = None
            block.seat.withdraw_permit()
        return " ".join(str(error).split())
    return ""


def _last_words(job: Any) -> str:
    log = job.paths.stderr
    lines = log.read_text(errors="replace").strip().splitlines() if log.exists() else []
    return f"{log} ends: {lines[-1]}" if lines else f"See {log.parent}."
