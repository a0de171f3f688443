"""Tests stored policies again, on episodes that no earlier test has used."""

import contextlib
from collections.abc import Iterator, Sequence

from rlbench.config.overrides import read_changes
from rlbench.core.random import Purpose
from rlbench.errors import UserError
from rlbench.study.design import design
from rlbench.study.evaluation import exact_score, make_tester
from rlbench.study.folder import Folder, Result
from rlbench.study.policy import Policy, named_by
from rlbench.study.revision import stored_configuration
from rlbench.study.tasks import facts, forget_tasks, threshold


def retest(folder: Folder, lines: Sequence[str], only: int | None) -> Iterator[Result]:
    forget_tasks()
    changes = {"device": "cpu", "backend": "auto"} | read_changes(
        lines, ("eval", "env", "seed"), "eval"
    )
    entries = folder.entries if only is None else [folder.entry_of(only)]
    found = False
    for entry in entries:
        config = stored_configuration(folder, entry.number, changes).config
        checked = design(config)
        round_number = config.seed if "seed" in changes else 0
        with contextlib.closing(make_tester(checked, 1, config.eval.episodes)) as tester:
            for trial, seed in zip(entry.trials, entry.seeds, strict=True):
                if only not in (None, trial):
                    continue
                stored = folder.result(trial)
                row = {"trial": trial, "configuration": entry.number, "seed": seed, **entry.swept}
                row |= {"status": stored["status"], "steps": stored.get("steps")}
                row |= entry.marks | facts(checked.task)
                if not folder.file("policies", trial).exists():
                    yield row
                    continue
                policy, found = Policy(folder.file("policies", trial), named_by(config)), True
                policy.check_fits(checked)
                if checked.task.model is None:
                    score = tester.test(policy.q, {0: (seed, Purpose.RETEST, round_number)})[0]
                else:
                    score = exact_score(checked.task, policy.tabulate()[1], config.eval.epsilon)
                yield row | {
                    **{f"eval_{name}": value for name, value in score.items()},
                    "threshold": threshold(config),
                }
    if not found:
        raise UserError(f"{folder.path} holds no such policy yet. Finish it with `rlbench resume`.")
