"""What a study has yet to settle, and which configurations need more seeds for that."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rlbench.analysis import claims, stages, statistics
from rlbench.analysis.evidence import Contrast
from rlbench.analysis.ranking import Ranking
from rlbench.analysis.stages import PLENTY
from rlbench.analysis.statistics import ENOUGH_SEEDS
from rlbench.config.overrides import MAX_TRIALS

if TYPE_CHECKING:
    from rlbench.analysis.collection import Collection

_POWER = 1.25  # an interval must be about this much narrower than a gap, to show it most times
_FAR = 100_000  # seeds


class Doubt(NamedTuple):
    """An open question."""

    counts: dict[int, int]  # the seeds of each configuration that bears on it
    is_open: bool = True  # or else it lacks only the seeds that would show a rare outcome
    plenty: int = PLENTY  # for that

    def next_stage(self, most: int) -> dict[int, int]:
        """Those with the fewest seeds catch up first."""
        fewest = min(self.counts.values())
        count = min(stages.next_count(fewest) if self.is_open else self.plenty, most)
        return {number: count for number, seeds in self.counts.items() if seeds < count}


def of_ranking(ranking: Ranking) -> Doubt | None:
    """Settled by a winner, or by leaders that are equal within the margin."""
    table, counts = ranking.table, ranking.evidence.counts
    if ranking.is_exact.all() or not table["seeds"].iat[0]:
        return None
    if len(table) == 1:
        reach = statistics.t_quantile(counts[0] - 1, 0.05 * ranking.evidence.share[0])
        error = np.nanstd(ranking.evidence.scores, ddof=1) / np.sqrt(counts[0])
        is_open = np.array([reach * error > ranking.margin and not table["lost"].iat[0]])
    else:
        is_open = ranking.is_open & (table["seeds"] + table["lost"] == counts).to_numpy()
    is_leader = table.index == 0
    is_sampled = ~ranking.is_exact[ranking.scores.index.get_indexer(table["configuration"])]
    is_untried = ((table.index < 2) | ranking.is_equal) & (counts < PLENTY) & is_sampled
    wanted = is_open | is_leader if is_open.any() else is_untried
    seeds = dict(zip(table["configuration"][wanted], counts[wanted].tolist(), strict=True))
    return Doubt(seeds, bool(is_open.any())) if seeds else None


def of_study(collection: "Collection") -> Iterator[Doubt]:
    """An experiment with claims asks about those, and any other about its rankings."""
    counts = collection.results["configuration"].value_counts().to_dict()
    if collection.claims:
        least = collection.members[0].config.auto.min_seeds
        for each in (each for ruling in collection.claims for each in ruling.findings):
            seeds = {number: counts[number] for number in each.configurations}
            if each.can_be_settled and (each.verdict == claims.INCONCLUSIVE or each.seeds < least):
                yield Doubt(seeds, each.verdict == claims.INCONCLUSIVE, least)
        return
    yield from filter(None, map(of_ranking, collection.rankings))
    is_sampled = not all(ranking.is_exact.all() for ranking in collection.rankings)
    if is_sampled and (whole := collection.aggregate) and (doubt := of_ranking(whole.ranking)):
        numbers = whole.trials["configuration"][whole.trials["setting"].isin(doubt.counts)]
        yield Doubt({number: counts[number] for number in numbers.unique().tolist()}, doubt.is_open)


def next_stage(collection: "Collection") -> dict[int, int]:
    """For each configuration that needs more seeds, how many it is to have."""
    wanted: dict[int, int] = {}
    for doubt in of_study(collection):
        for number, count in doubt.next_stage(collection.members[0].config.auto.max_seeds).items():
            wanted[number] = max(count, wanted.get(number, 0))
    had = collection.results["configuration"].value_counts()  # some of these may have no score
    return {number: count for number, count in sorted(wanted.items()) if count > had[number]}


def seeds_to_settle(ranking: Ranking) -> float:
    """For each configuration, if the present estimates are right."""
    places = np.flatnonzero(ranking.is_open & np.isfinite(ranking.gaps.value))
    can_be_settled = len(places) and ranking.has_enough
    return _seeds_to_settle(ranking.gaps.pick(places), ranking.margin) if can_be_settled else 0


def _seeds_to_settle(gaps: Contrast, margin: float) -> float:
    """An interval narrows as the root of the seeds, and its allowance for failures as the seeds."""
    now, size = np.minimum(gaps.first_trials, gaps.second_trials), np.abs(gaps.value)
    seeds = np.c_[np.geomspace(now.max() * 1.2, max(_FAR, 2 * now.max()), 200)]
    reach = _POWER * (gaps.high - gaps.low) / 2 * np.sqrt(now / seeds)
    below, above = (
        (gaps.low - gaps.safe_low) * now / seeds,
        (gaps.safe_high - gaps.high) * now / seeds,
    )
    is_equal = size + reach + np.maximum(below, above) * (seeds < PLENTY) < margin
    is_settled = ((reach + below < size) | is_equal).all(axis=1)
    return float(seeds[is_settled.argmax(), 0]) if is_settled.any() else np.inf


def advice(collection: "Collection") -> list[str]:
    """What to do about a study that has ended with its question open."""
    config, results = collection.members[0].config, collection.results
    if len(collection.folders) > 1 or collection.space or collection.changes:
        return []
    resume = f"rlbench resume {shlex.quote(str(collection.folders[0].path))}"
    if (results["status"] == "stopped").any() or "seeds" in collection.keys:
        return []
    if config.seeds == "auto":
        return _about_stages(collection, resume)
    now = int(results["configuration"].value_counts().max())
    if now < ENOUGH_SEEDS:
        is_sampled = any(
            r.table["seeds"].any() and not r.is_exact.all() for r in collection.rankings
        )
        return [f"To add seeds: {resume} seeds=30"] * is_sampled
    if found := collection.claims:
        needed = max(each.seeds_to_settle for ruling in found for each in ruling.findings)
    else:
        needed = max(map(seeds_to_settle, collection.judged))
    if not needed:
        return []
    if needed > _FAR:
        return [f"Even {_FAR:,} seeds may not settle this. A wider eval.margin would."]
    count = max(now + 10, int(float(f"{needed:.2g}")))
    question = "claims" if found else "ranking"
    more = f"About {count - now:,} more seeds for each configuration would settle the {question}."
    if "seed=" in " ".join(
        line for line in collection.folders[0].manifest["overrides"] if "," in line
    ):
        return [more]
    if count * len(collection.members) > MAX_TRIALS:
        return [f"{more} To give them only to those in doubt: {resume} seeds=auto"]
    return [
        f"{more} To add them: {resume} seeds={count}",
        "With seeds=auto there, only those in doubt get more, and the verdict allows for that.",
    ]


def _about_stages(collection: "Collection", resume: str) -> list[str]:
    limits, counts = (
        collection.members[0].config.auto,
        collection.results["configuration"].value_counts(),
    )
    used = f"{counts.min():,} to {counts.max():,}" if counts.nunique() > 1 else f"{counts.max():,}"
    said = f"seeds=auto gave each configuration {used} seeds"
    if next_stage(collection):
        limit = f" of {limits.max_seconds:g} seconds" if limits.max_seconds else ""
        return [f"{said}, and stopped at its time limit{limit}. To go on: {resume}"]
    left = list(of_study(collection))
    if any(doubt.is_open for doubt in left):
        return [
            f"{said}, and reached its limit with the question open. "
            f"To go on: {resume} auto.max_seeds={4 * limits.max_seeds}"
        ]
    if left:
        return [f"{said}, its limit. It takes {left[0].plenty} to rule out most rare failures."]
    return [f"{said}, and stopped with nothing left in doubt."]
