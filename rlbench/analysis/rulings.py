"""Gives each of a study's claims one verdict, from its findings under all the readings."""

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rlbench.analysis import claim_metrics, claims
from rlbench.analysis.claims import HOLDS, INCONCLUSIVE, TYPICAL, Finding
from rlbench.analysis.collection import Collection
from rlbench.analysis.settings import is_of_the_task
from rlbench.analysis.statistics import Estimate
from rlbench.analysis.wording import listed, number, percent, within
from rlbench.config.readings import PREFIX
from rlbench.config.schema import Claim
from rlbench.config.trees import as_cell

ALL, SOME, NONE = "holds under all readings", "holds under some readings", "holds under no reading"


@dataclass(frozen=True)
class Ruling:
    findings: Sequence[Finding]

    @property
    def claim(self) -> Claim:
        return self.findings[0].claim

    @property
    def has_readings(self) -> bool:
        return len(self.findings) > 1

    @property
    def _settled(self) -> list[tuple[dict[str, str], bool]]:
        """Those readings, and whether the claim holds under each."""
        settled = (each for each in self.findings if each.verdict != INCONCLUSIVE)
        return [(each.reading, each.verdict in (HOLDS, TYPICAL)) for each in settled]

    @property
    def verdict(self) -> str:
        answers = [holds for _, holds in self._settled]
        if not self.has_readings:
            return self.findings[0].verdict
        if len(set(answers)) > 1:
            return SOME
        return INCONCLUSIVE if len(answers) < len(self.findings) else ALL if answers[0] else NONE

    @property
    def deciding(self) -> tuple[str, ...]:
        """The fewest choices that tell the readings under which it holds from the others."""
        choices, settled = list(self.findings[0].reading), self._settled
        subsets = (s for n in range(len(choices) + 1) for s in itertools.combinations(choices, n))
        for subset in subsets:
            cases = {(_label(reading, subset), holds) for reading, holds in settled}
            if len(cases) == len(dict(cases)):
                return subset
        return tuple(choices)

    @property
    def reason(self) -> str:
        tally = Counter(each.verdict for each in self.findings)
        if not self.has_readings or list(tally) == [INCONCLUSIVE]:
            return ""
        said = ", ".join(f"{verdict} under {count}" for verdict, count in tally.items())
        said = f"Of {len(self.findings)} readings: {said}."
        if self.verdict != SOME:
            return said
        choices = self.deciding
        good = dict.fromkeys(_label(reading, choices) for reading, holds in self._settled if holds)
        return f"{said} Decided by {' and '.join(choices)}: it holds with {listed(list(good), 6)}."

    @property
    def measured(self) -> str:
        known = [each for each in self.findings if np.isfinite(each.estimate.value)]
        if not (self.has_readings and known):
            return self.findings[0].measured
        values = [each.estimate.value for each in known]
        if not self.claim.single_run:
            half = float(np.median([each.estimate.high - each.estimate.low for each in known])) / 2
            return _range(within(end, end - half, end + half) for end in (min(values), max(values)))
        means = [each.mean for each in known if each.values] or [np.nan]
        shares = _range([percent(min(values)), percent(max(values))])
        return f"{shares} of seeds do as well; mean {_range(map(number, (min(means), max(means))))}"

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
        return said | found | {"seeds": min(f.seeds for f in self.findings), "reason": self.reason}


def _range(ends: Iterable[str]) -> str:
    return " to ".join(dict.fromkeys(ends))


def _label(reading: dict[str, str], choices: Sequence[str]) -> str:
    return " ".join(f"{choice}={reading[choice]}" for choice in choices)


def by_reading(rulings: Sequence[Ruling]) -> pd.DataFrame:
    """A row for each claim under each reading."""
    return pd.DataFrame(
        {PREFIX + choice: name for choice, name in each.reading.items()}
        | {key: value for key, value in Ruling([each]).row.items() if key != "reason"}
        | {"mean": each.mean}
        for ruling in rulings
        for each in ruling.findings
    )


def of_study(collection: Collection) -> Iterator[Ruling]:
    config, cases = collection.members[0].config, list(_cases(collection))
    keys = [key for key in collection.keys if key.startswith(PREFIX)]
    measured = functools.cache(lambda metric: claim_metrics.measured(metric, collection))
    for claim, trials in cases:
        readings = list(_split(trials.assign(value=measured(claim.metric)), keys))
        verdicts = max(len(cases), config.claims_in_all or 0) * len(readings)
        yield Ruling(
            [
                claims.judge(claim, some, config, verdicts, _as_choices(reading))
                for reading, some in readings
            ]
        )


def _as_choices(values: dict[str, Any]) -> dict[str, str]:
    return {key.removeprefix(PREFIX): name for key, name in values.items()}


def _cases(collection: Collection) -> Iterator[tuple[Claim, pd.DataFrame]]:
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
        for where, task in _split(trials, unnamed):
            yield claim.model_copy(update={"of": claim.of | where}), task


def _split(trials: pd.DataFrame, keys: list[str]) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    for values, some in trials.groupby(keys, sort=False) if keys else [((), trials)]:
        yield dict(zip(keys, map(as_cell, values), strict=True)), some
