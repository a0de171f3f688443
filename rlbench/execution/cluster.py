"""Sends shares of a study's trials to a cluster, and sends them again until they have finished."""

import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlbench.config.schema import Launcher
from rlbench.errors import UserError
from rlbench.execution import cluster_job, slurm
from rlbench.store.folder import Folder
from rlbench.trial.progress import DONE, STEPS, Progress
from rlbench.trial.spec import Trial, by_spec, numbers_of

_TICK = 0.2  # seconds
_TICKS_BETWEEN_LOOKS = {"local": 2, "slurm": 15}
_MOST_REFUSALS = 4  # by sbatch, in a row, with no job left running
_COMMON = {"name", "timeout_min", "mem_gb", "cpus_per_task", "gpus_per_node"}


@dataclass
class _Share:
    trials: list[Trial]  # those still unfinished
    seat: cluster_job.Seat
    job: Any = None
    standing: tuple[int, float] = (0, 0)  # as it stood when the job was sent
    fruitless: int = 0


@dataclass(frozen=True)
class ClusterPlan:
    trials: Sequence[Trial]
    launcher: Launcher

    def __post_init__(self) -> None:
        if any(spec.needs_this_process for spec, _ in by_spec(self.trials)):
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

    def execute(self, folder: Folder, progress: Progress) -> Iterator[list[int]]:
        results = folder.results(numbers_of(self.trials))
        if failed := results["trial"][results["status"] == "failed"].tolist():
            folder.blocks.set_status("stopped", dict.fromkeys(failed))  # so that new failures show
        parts = np.array_split(range(len(self.trials)), self._jobs)
        shares = [
            _Share([self.trials[i] for i in part], cluster_job.Seat.new(folder)) for part in parts
        ]
        executor, refusals = self._executor(folder), 0
        try:
            while shares and not progress.stopping:
                # A job's files are final only if it was gone before they were read.
                ended = self._whose_job_has_ended(shares)
                yield _collect(shares, folder, progress)
                yield self._give_up_on(ended, folder, progress)
                shares = [share for share in shares if share.trials]
                unsent = [share for share in shares if share.job is None]
                refusal = _send(unsent, executor, folder, progress)
                refusals = refusals + 1 if refusal else 0
                if refusals >= _MOST_REFUSALS and all(share.job is None for share in shares):
                    raise UserError(
                        f"The jobs were refused: {refusal}. Try again with "
                        f"`rlbench resume {folder.path} hydra.launcher.KEY=VALUE`."
                    )
                pause = _TICKS_BETWEEN_LOOKS[self.launcher.cluster] << min(refusals // 2, 5)
                for _ in range(pause * bool(shares)):
                    time.sleep(_TICK * (not progress.stopping))
                    yield []
        finally:
            cluster_job.recall(folder)
            self._cancel([share.job for share in shares if share.job is not None])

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
            executor: Any = submitit.AutoExecutor(folder.jobs, cluster)
            given = {(k if k in _COMMON else f"slurm_{k}"): v for k, v in given.items()}
        else:
            executor = submitit.LocalExecutor(folder.jobs)
        executor.update_parameters(**given)
        return executor

    def _whose_job_has_ended(self, shares: list[_Share]) -> list[_Share]:
        """Should the cluster be wrong about one, that job has lost its permit, and does nothing."""
        sent = [share for share in shares if share.job is not None]
        if self.launcher.cluster == "local":
            gone = [share for share in sent if share.job.done()]
        else:
            queued = slurm.queued(self.launcher) if sent else None
            gone = [b for b in sent if queued is not None and b.job.job_id not in queued]
        return [share for share in gone if share.seat.vacate()]

    def _give_up_on(self, ended: list[_Share], folder: Folder, progress: Progress) -> list[int]:
        """Fails the shares whose jobs keep ending with nothing done."""
        lost = []
        for share in ended:
            numbers = [trial.number for trial in share.trials]
            standing = len(numbers), progress.rows[numbers, STEPS].sum()
            share.fruitless = share.fruitless + 1 if standing == share.standing else 0
            if numbers and share.fruitless >= self.launcher.max_num_timeout:
                error = f"{share.fruitless} jobs in a row got nowhere. {_last_words(share.job)}"
                folder.blocks.set_status("failed", dict.fromkeys(numbers, error))
                progress.rows[numbers, DONE], share.trials = 1, []
                lost += numbers
            share.job = None
        return lost


def _collect(shares: list[_Share], folder: Folder, progress: Progress) -> list[int]:
    """Takes the trials that have ended out of their shares, and returns their numbers."""
    results = folder.results(numbers_of([trial for share in shares for trial in share.trials]))
    progress.rows[results["trial"], STEPS] = results["steps"].fillna(0)
    ended = results["trial"][results["status"] != "stopped"].tolist()
    progress.rows[ended, DONE] = 1
    for share in shares:
        share.trials = [trial for trial in share.trials if progress.rows[trial.number, DONE] < 1]
    return ended


def _send(shares: list[_Share], executor: Any, folder: Folder, progress: Progress) -> str:
    """Returns why they were refused, if they were."""
    from submitit.core.utils import FailedJobError, FailedSubmissionError

    if not shares:
        return ""
    try:
        with executor.batch():
            for share in shares:
                numbers = [trial.number for trial in share.trials]
                share.standing = len(numbers), progress.rows[numbers, STEPS].sum()
                order = cluster_job.Order.of(folder, share.trials, share.seat)
                share.job = executor.submit(cluster_job.work, order)
    except (FailedJobError, FailedSubmissionError) as error:
        for share in shares:  # an sbatch that timed out may have queued them all the same
            share.job = None
            share.seat.withdraw_permit()
        return " ".join(str(error).split())
    return ""


def _last_words(job: Any) -> str:
    log = job.paths.stderr
    lines = log.read_text(errors="replace").strip().splitlines() if log.exists() else []
    return f"{log} ends: {lines[-1]}" if lines else f"See {log.parent}."
