"""Gives each of a study's claims one verdict, from its findings under all the readings."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from rlbench.analysis import claim_metrics, claims
from rlbench.analysis.claims import INCONCLUSIVE, Finding
from rlbench.analysis.collection import Collection
from rlbench.analysis.settings import is_of_the_task
from rlbench.analysis.statistics import ENOUGH_SEEDS, Estimate
from rlbench.analysis.wording import listed, number, percent, within
from rlbench.config.readings import PREFIX
from rlbench.config.schema import Claim
from rlbench.config.trees import as_cell

ALL, SOME, NONE = "holds under all readings", "holds under some readings", "holds under no reading"


@dataclass(frozen=True)
class Ruling:
    findings: Sequence[Finding]
    fixed: str = ""  # the options of any choices that the study didn't sweep
    task: str = ""  # if the claim has a ruling for each

    @property
    def claim(self) -> Claim:
        return self.findings[0].claim

    @property
    def has_readings(self) -> bool:
        return len(self.findings) > 1

    @cached_property
    def _sides(self) -> tuple[list[Finding], list[Finding]]:
        """The findings that it holds, and the other settled ones."""
        settled = [each for each in self.findings if each.verdict != INCONCLUSIVE]
        return [each for each in settled if each.holds], [f for f in settled if not f.holds]

    @property
    def verdict(self) -> str:
        good, bad = self._sides
        if not self.has_readings:
            return self.findings[0].verdict
        if good and bad:
            return SOME
        return INCONCLUSIVE if len(good + bad) < len(self.findings) else ALL if good else NONE

    @property
    def deciding(self) -> list[tuple[str, ...]]:
        """The smallest sets of choices that tell apart the readings that clearly differ."""
        pairs = itertools.product(*self._sides)
        apart = [(a.reading, b.reading) for a, b in pairs if _differ(a.estimate, b.estimate)]
        choices = list(self.findings[0].reading)
        for size in range(1, len(choices) + 1) if apart else ():
            subsets = itertools.combinations(choices, size)
            if found := [s for s in subsets if all(_label(a, s) != _label(b, s) for a, b in apart)]:
                return found
        return []

    @property
    def reason(self) -> str:
        said = [f"Only {self.fixed} was run."] * bool(self.fixed)
        if self.has_readings:
            tally = Counter(each.verdict for each in self.findings)
            counts = ", ".join(f"{verdict} under {count}" for verdict, count in tally.items())
            said.append(f"Of {len(self.findings)} readings: {counts}.")
        if self.verdict == SOME and (deciding := self.deciding):
            groups = Counter(_label(each.reading, deciding[0]) for each in self.findings)
            good = Counter(_label(each.reading, deciding[0]) for each in self._sides[0])
            cases = [f"{good[label]} of {count} with {label}" for label, count in groups.items()]
            choices = ", or by ".join(" and ".join(each) for each in deciding)
            said.append(f"Decided by {choices}. It held under {listed(cases, 6)}.")
        elif self.verdict == SOME:
            said.append("The readings may differ by chance, so no choice clearly decides it.")
        return " ".join(said)

    @property
    def measured(self) -> str:
        known = [each for each in self.findings if np.isfinite(each.estimate.value)]
        if not (self.has_readings and known):
            return self.findings[0].measured
        values = [each.estimate.value for each in known]
        if self.claim.single_run:
            means = np.array([each.mean for each in known])
            said = f"{_range(map(percent, (min(values), max(values))))} of seeds do as well"
            if np.isfinite(means).all():
                said += f", with a mean of {_range(map(number, (means.min(), means.max())))}"
        else:
            half = float(np.median([each.estimate.high - each.estimate.low for each in known])) / 2
            said = _range(within(end, end - half, end + half) for end in (min(values), max(values)))
        lost, fewest = sum(sum(f.lost) for f in self.findings), min(f.seeds for f in known)
        notes = [f"{lost} trials lost"] * bool(lost)
        notes += [f"too few seeds ({fewest})"] * (fewest < ENOUGH_SEEDS)
        return "; ".join([f"Across readings, {said}", *notes])

    @property
    def rule(self) -> str:
        margins = sorted({each.margin for each in self.findings if each.margin is not None})
        if not (self.claim.is_comparison and margins):
            return claims.rule(self.claim)
        margin = _range(f"{each:g}" for each in (margins[0], margins[-1]))
        return f"{claims.rule(self.claim)} A gap within {margin} isn't worth having."

    @property
    def row(self) -> dict[str, Any]:
        said = {"source": self.claim.source, "claim": self.claim.says, "rule": self.rule}
        estimate = Estimate(*[np.nan] * 3) if self.has_readings else self.findings[0].estimate
        found = {"measured": self.measured, "verdict": self.verdict, **estimate._asdict()}
        seeds = min(each.seeds for each in self.findings)
        return said | found | {"seeds": seeds, "reason": self.reason, "task": self.task}


def _differ(first: Estimate, second: Estimate) -> bool:
    """Newcombe's (1998) interval for a difference. A verdict from lost trials has none."""
    lower, upper = sorted([first, second])
    reach = np.hypot(lower.high - lower.value, upper.value - upper.low)
    return not upper.value - lower.value <= reach


def _range(ends: Iterable[str]) -> str:
    return " to ".join(dict.fromkeys(ends))


def _label(reading: dict[str, str], choices: Sequence[str]) -> str:
    return " ".join(f"{choice}={reading[choice]}" for choice in choices)


def by_reading(rulings: Sequence[Ruling]) -> pd.DataFrame:
    """A row for each claim under each reading."""
    return pd.DataFrame(
        {PREFIX + choice: name for choice, name in each.reading.items()}
        | {
            key: value
            for key, value in Ruling([each], task=ruling.task).row.items()
            if key != "reason"
        }
        | {"mean": each.mean}
        for ruling in rulings
        for each in ruling.findings
    )


def of_study(collection: Collection) -> Iterator[Ruling]:
    config, cases = collection.members[0].config, list(_cases(collection))
    keys = [key for key in collection.keys if key.startswith(PREFIX)]
    fixed = [choice for choice in config.reading if PREFIX + choice not in keys]
    measured = cache(lambda metric: claim_metrics.measured(metric, collection))
    for claim, task, trials in cases:
        own = [key for key in keys if key not in claim.of | claim.minus]
        readings = list(_split(trials.assign(value=measured(claim.metric)), own))
        verdicts = max(len(cases), config.claims_in_all or 0) * len(readings)
        findings = [
            claims.judge(claim, some, config, verdicts, _as_choices(reading))
            for reading, some in readings
        ]
        yield Ruling(findings, _label(config.reading, fixed), task)


def _as_choices(values: dict[str, Any]) -> dict[str, str]:
    return {key.removeprefix(PREFIX): name for key, name in values.items()}


def _cases(collection: Collection) -> Iterator[tuple[Claim, str, pd.DataFrame]]:
    """Each claim is judged on its own experiment's configurations, one task at a time."""
    made: dict[str, list[int]] = defaultdict(list)
    for place, member in enumerate(collection.members):
        for claim in member.config.claims:
            made[claim.model_dump_json()].append(place)
    for text, numbers in made.items():
        claim = Claim.model_validate_json(text)
        trials = collection.results[collection.results["configuration"].isin(numbers)]
        tasks = [] if claim.metric == claim_metrics.ACROSS_TASKS else collection.keys
        unnamed = [k for k in tasks if is_of_the_task(k) and k not in claim.of | claim.minus]
        for where, some in _split(trials, unnamed):
            yield claim.model_copy(update={"of": claim.of | where}), _label(where, unnamed), some


def _split(trials: pd.DataFrame, keys: list[str]) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    for values, some in trials.groupby(keys, sort=False) if keys else [((), trials)]:
        yield dict(zip(keys, map(as_cell, values), strict=True)), some
