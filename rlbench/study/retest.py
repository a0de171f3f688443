"""Tests stored policies again, on episodes that no earlier test has used."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rlbench.config.origins import Level, Origin
from rlbench.config.overrides import read_changes
from rlbench.config.validation import show
from rlbench.core.random import Purpose
from rlbench.errors import UserError
from rlbench.study import effectiveness
from rlbench.study.design import design
from rlbench.study.evaluation import exact_score, make_tester
from rlbench.study.folder import Folder, Result
from rlbench.study.policy import Policy, named_by
from rlbench.study.revision import stored_configuration
from rlbench.study.tasks import facts, forget_tasks, threshold

_OF_TRAINING = ("eval.every", "eval.unit", "eval.interim_episodes", "eval.keep")
_FINAL_METRICS = ("eval_return", "eval_efficiency")


def retest(folder: Folder, lines: Sequence[str], only: int | None) -> Iterator[Result]:
    forget_tasks()
    given = read_changes(lines, ("eval", "env", "seed"), "eval")
    for key, value in given.items():
        if key in _OF_TRAINING or (key == "eval.metric" and value not in _FINAL_METRICS):
            raise UserError(f"{key}={show(value)} is about training, which `eval` doesn't repeat.")
    changes = {"device": "cpu", "backend": "auto"} | given
    entries = folder.entries if only is None else [folder.entry_of(only)]
    origins = dict.fromkeys(given, Origin(Level.COMMAND))
    stored_ones = (stored_configuration(folder, entry.number, changes) for entry in entries)
    configurations = [replace(each, origins=origins) for each in stored_ones]
    designs = [design(each.config) for each in configurations]
    effectiveness.check(configurations, designs)
    found = False
    for entry, checked in zip(entries, designs, strict=True):
        config = checked.config
        round_number = config.seed if "seed" in changes else 0
        with contextlib.closing(make_tester(checked, 1, config.eval.episodes)) as tester:
            for trial, seed in zip(entry.trials, entry.seeds, strict=True):
                if only not in (None, trial):
                    continue
                stored = folder.result(trial)
                row = {"trial": trial, "configuration": entry.number, "seed": seed, **entry.swept}
                row |= {"status": stored["status"], "steps": stored.get("steps")}
                row |= {"worst_return": stored["worst_return"]} if "worst_return" in stored else {}
                row |= entry.marks | facts(checked.task)
                if not folder.file("policies", trial).exists():
                    yield row
                    continue
                policy, found = Policy(folder, trial, named_by(config)), True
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
