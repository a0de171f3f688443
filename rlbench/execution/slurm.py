"""Asks Slurm about our jobs. submitit asks sacct, which knows nothing without accounting."""

import os
import subprocess
from collections.abc import Sequence

from rlbench.config.schema import Launcher


def queued(launcher: Launcher) -> set[str] | None:
    """The ids of this user's jobs, waiting or running. None if Slurm didn't answer."""
    options = ["--noheader", "--array", "--all", "--format=%i", f"--user={os.getuid()}"]
    listing = _run("squeue", options, launcher)
    return set(listing.stdout.split()) if listing.returncode == 0 else None


def cancel(launcher: Launcher, ids: Sequence[str]) -> None:
    if ids:
        _run("scancel", ids, launcher)


def _run(
    program: str, arguments: Sequence[str], launcher: Launcher
) -> subprocess.CompletedProcess[str]:
    """Addresses the cluster that sbatch does, without filters such as SQUEUE_PARTITION."""
    extras = launcher.additional_parameters or {}
    clusters = extras.get("clusters") or extras.get("cluster") or os.environ.get("SBATCH_CLUSTERS")
    line = [program, *([f"--clusters={clusters}"] if clusters else []), *arguments]
    unfiltered = {k: v for k, v in os.environ.items() if not k.startswith(f"{program.upper()}_")}
    return subprocess.run(line, capture_output=True, text=True, env=unfiltered)
