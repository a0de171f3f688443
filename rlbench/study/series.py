"""Trains a series of studies: one after another on a CPU, and all together on a GPU."""

import contextlib
import functools
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rlbench.config.catalogue import Catalogue
from rlbench.config.sweep import expand
from rlbench.config.validation import validate
from rlbench.errors import UserError, without_passwords
from rlbench.execution import running
from rlbench.report import console
from rlbench.store import revision
from rlbench.store.folder import Folder
from rlbench.study import creation, growing, resuming, staging
from rlbench.study.outcome import Interrupted
from rlbench.study.runner import StudyRunner, plan, prepare
from rlbench.study.sharing import Trained
from rlbench.trial.spec import Trial

_HOW_TO_RUN = ("workers=", "device=", "threads=", "checkpoint.", "mlflow.", "mlflow=")


@dataclass(eq=False)
class _Member:
    runner: StudyRunner
    trials: Sequence[Trial]
    left: Sequence[Trial]


def command(lines: Sequence[str]) -> str:
    return f"rlbench train {shlex.join(map(without_passwords, lines))}"


def train(commands: dict[Path, list[str]], locks: contextlib.ExitStack) -> Iterator[StudyRunner]:
    """Yields each study once it is trained, and leaves its folder locked."""
    settings = (line.lstrip("+") for lines in commands.values() for line in lines)
    members = (_open(lines, path, locks) for path, lines in commands.items())
    if any(line.startswith("device=cuda") for line in settings):
        yield from _together(list(members))
        return
    trained = Trained()
    for member in members:
        lacking = functools.partial(trained.copy_to, member.runner.folder)
        member.runner.see_through(plan(lacking(member.left)), member.trials, lacking)
        yield member.runner


def _together(members: list[_Member]) -> Iterator[StudyRunner]:
    """One study is too small to fill a GPU, so they all go through their stages in step."""
    going = [(m, staging.stages(m.runner.folder, m.trials, m.runner.began)) for m in members]
    while going:
        looping = [(m.runner.folder, [t for t in m.left if t.spec.loops_on_gpu]) for m, _ in going]
        if looping := [(folder, trials) for folder, trials in looping if trials]:
            _share_the_gpus(looping)
        for member, stages in list(going):
            if others := [trial for trial in member.left if not trial.spec.loops_on_gpu]:
                member.runner.train(plan(others))
            member.left, _ = next(stages, ([], ""))
            if not member.left:
                going.remove((member, stages))
                yield member.runner


def _share_the_gpus(studies: Sequence[tuple[Folder, Sequence[Trial]]]) -> None:
    count, several = sum(len(trials) for _, trials in studies), len(studies) > 1
    whose = f"{len(studies)} studies together" if several else studies[0][0].path.name
    console.say(f"Training {count:,} trials of {whose}, on the GPU.")
    signal = running.run_together(studies, console.progress_bar)
    for folder, _ in studies:
        folder.write_results(folder.results()) if signal else folder.tidy()
    if signal:
        raise Interrupted(studies[0][0].path, signal)


def _open(lines: list[str], path: Path, locks: contextlib.ExitStack) -> _Member:
    print(f"{path.name}: {command(lines)}", flush=True)
    if Folder(path).is_study:
        return _reopen(lines, Folder.open(path), locks)
    lines = [*lines, f"out={path}"]
    configurations = expand(lines, Catalogue())
    work, folder, notes = prepare(configurations)
    locks.enter_context(folder.lock())
    runner = StudyRunner.of(folder, None, configurations[0].config.mlflow)
    runner.create(configurations, work.trials, lines, remarks=notes)
    return _Member(runner, work.trials, work.trials)


def _reopen(lines: list[str], folder: Folder, locks: contextlib.ExitStack) -> _Member:
    def settings(words: list[str]) -> list[str]:
        return [without_passwords(word) for word in words if not _is_how_to_run(word)]

    # `rlbench resume` may have raised the limits of seeds=auto.
    stored = [s for s in folder.manifest["overrides"] if s in lines or not s.startswith("auto.")]
    locks.enter_context(folder.lock())
    if settings(stored) != settings(lines) or folder.manifest.get(growing.INTENT):
        raise UserError(
            f"{folder.path} holds this study with other settings. Choose another --out."
        )
    if validate(folder.config(0)).claims != expand(lines, Catalogue())[0].config.claims:
        raise UserError(f"{folder.path} holds an older form of this study. Choose another --out.")
    configurations = resuming.reopen(folder, changes := list(filter(_is_how_to_run, lines)))
    revision.keep_labels(folder, resuming.read_resumable(changes)[0])
    trials = creation.stored_trials(folder, configurations)
    runner = StudyRunner.of(folder, None, configurations[0].config.mlflow)
    return _Member(runner, trials, resuming.admit(folder, trials, force=False))


def _is_how_to_run(line: str) -> bool:
    return line.lstrip("+").startswith(_HOW_TO_RUN)
