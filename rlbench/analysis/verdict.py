"""Says in plain words what a ranking supports."""

import dataclasses

import numpy as np
import pandas as pd

from rlbench.analysis.effects import MATTERS
from rlbench.analysis.evidence import LOST, TINY
from rlbench.analysis.ranking import Ranking
from rlbench.analysis.wording import listed, number, span, unseen_failures, with_span, within

_COUNTS = ["configuration", "seeds", "lost"]


def verdict(ranking: Ranking) -> list[str]:
    best = ranking.table.iloc[0]
    if not best["seeds"]:
        finished = (ranking.results["status"] == "finished").any()
        nothing = f"No trial has a {ranking.measure}." if finished else "No trial finished."
        return [nothing, *_losses(ranking)]
    optima = ranking.table["optimum"].dropna()
    optimum = f" The optimum is {number(optima.iat[0])}." if len(optima) else ""
    sentences = [_headline(ranking) + optimum, *_differences(ranking), *_losses(ranking)]
    corrected = ranking.corrected_score if ranking.has_enough else np.nan
    if best["mean"] - corrected > max(TINY, (best["mean"] - best["low"]) / 10):
        sentences.append(
            "Being picked as best flatters a score: whichever leads such a study can expect "
            f"about {within(corrected, best['low'], best['high'])} on new seeds."
        )
    return sentences + _quicker(ranking) + _margin(ranking)


def findings(ranking: Ranking) -> list[str]:
    """Which keys matter, the largest first. With too few seeds, the headline says all."""
    if not ranking.table["seeds"].any():
        return []
    effects = [e for e in ranking.effects if not e.is_confounded and e.judgement.sentence]
    said = [(e.share, f"{e.sentence} {e.edge}".strip()) for e in effects]
    said += [(e.share, e.judgement.sentence) for e in ranking.interactions if e.verdict == MATTERS]
    sentences = [text for _, text in sorted(said, key=lambda pair: -np.nan_to_num(pair[0]))]
    tied = [e.key for e in ranking.effects if e.is_confounded or e.key not in ranking.keys]
    if keys := [key for factor in tied for key in ranking.factors[factor]]:
        sentences.append(
            f"No effect can be put down to just {' or '.join(keys)}: none ever varies alone."
        )
    return sentences


def _margin(ranking: Ranking) -> list[str]:
    if len(ranking.table) < 2 or not ranking.has_enough or ranking.is_exact.all():
        return []
    return [f"Differences of up to {number(ranking.margin)} count as negligible (eval.margin)."]


def _quicker(ranking: Ranking) -> list[str]:
    """Settings that tie in the end may differ in how soon they get there."""
    results, table = ranking.results, ranking.table
    is_tied = ~ranking.gaps.first_is_better & (ranking.gaps.value <= ranking.margin)
    tied = results[results["configuration"].isin(table["configuration"][is_tied])]
    if (
        ranking.metric != "eval_return"
        or not ranking.has_enough
        or is_tied.sum() < 2
        or tied.get("interim_return", tied["trial"] * np.nan).isna().any()
        or any(
            k.startswith(("budget", "eval"))
            for k in [*ranking.keys, *(d.key for d in ranking.differences)]
        )
    ):
        return []
    speed = dataclasses.replace(ranking, results=tied, metric="interim_return")
    leads = np.where(speed.gaps.first_is_better, speed.gaps.value, 0)
    if leads.max() <= ranking.margin:
        return []
    gap = speed.gaps.pick(slowest := leads.argmax())
    return [
        f"{speed.labels[0]} and {speed.labels[slowest]} tie in the end, but the first learns "
        f"sooner: its evaluations during training average "
        f"{with_span(gap.value, gap.safe_low, gap.safe_high)} more. "
        "To rank by that, use eval.metric=interim_return."
    ]


def score(row: pd.Series) -> str:
    """A row's mean, with how sure it is."""
    seeds, last = int(row["seeds"]), row.get("last_return", np.nan)
    if np.isfinite(row["low"]):
        sureness = f"95% interval {span(row['low'], row['high'])}"
    else:
        sureness = f"on every seed, but {unseen_failures(seeds)}" if seeds > 1 else "one seed"
    beside = f"; its last weights' return is {number(last)}" if np.isfinite(last) else ""
    return f"{within(row['mean'], row['low'], row['high'])} ({sureness}{beside})"


def _headline(ranking: Ranking) -> str:
    table, best, leader = ranking.table, ranking.table.iloc[0], ranking.labels[0]
    if ranking.is_exact.all():
        return f"These returns are exact, and the best is {number(best['mean'])}."
    if best["lost"]:
        whose = "Every configuration lost trials" if len(table) > 1 else "Trials were lost"
        return f"{whose}, so there is no fair mean: the survivors' would flatter."
    is_finished = ranking.results["status"] == "finished"
    if (unscored := is_finished & ranking.results[ranking.metric.lstrip("-")].isna()).any():
        configuration = ranking.results["configuration"][unscored].iat[0]
        label = ranking.labels[table["configuration"].tolist().index(configuration)]
        return f"No winner can be named, since {label} has no {ranking.measure}."
    if not ranking.has_enough:
        aim = "rank these" if len(table) > 1 else "say how well this does in general"
        is_unfinished = (ranking.results["status"] == "stopped").any()
        remedy = "finish the study with `rlbench resume`" if is_unfinished else "try seeds=30"
        return f"Too few seeds ({ranking.fewest_seeds}) to {aim}: {remedy}."
    if len(table) == 1:
        mean = score(best)
        return f"Over {best['seeds']:.0f} seeds, the {ranking.measure} averages {mean}."
    has = f"a {ranking.measure} of {score(best)}".replace("a eff", "an eff")
    if ranking.winner is not None:
        is_untried = best["high"] > best["low"] and not best["failure_rate"] > 0
        risk = f" Note that {unseen_failures(int(best['seeds']))}." if is_untried else ""
        return f"{leader} beats every other configuration, with {has}.{risk}"
    is_worse = ranking.gaps.first_is_better[1:]
    worse = int(is_worse.sum())
    rest = f"; {worse} {'is' if worse == 1 else 'are'} clearly worse" if worse else ""
    if not ranking.is_open.any():
        equals = [ranking.labels[place] for place in np.flatnonzero(ranking.is_equal)]
        return (
            f"The leaders are equal within the margin of {number(ranking.margin)}. "
            f"{leader} has {has}, and is matched by {listed(equals, 4)}{rest}."
        )
    if (is_worse | (ranking.gaps.low[1:] > TINY)).all():
        return (
            f"No clear winner. {leader} did best on these seeds, with {has}. "
            "Rare failures could undo a lead of this size."
        )
    return (
        f"No clear winner. {leader} leads with {has}, but the data can't tell it "
        f"from {len(table) - 1 - worse} of the others{rest}."
    )


def _differences(ranking: Ranking) -> list[str]:
    if not ranking.differences:
        return []
    said = "; ".join(f"{each.key} ({each.values})" for each in ranking.differences)
    name = ranking.equaliser
    hint = f" For equal terms, terms={name} gives each its tuned values." if name else ""
    return [f"These settings differ too: {said}.{hint}"]


def _losses(ranking: Ranking) -> list[str]:
    """Divergence is a finding about a setting."""
    table, results, sentences = ranking.table, ranking.results, []
    for status in LOST[::-1]:
        counts = results[results["status"] == status].groupby("configuration").size()
        rows = table[table["configuration"].isin(counts.index)][::-1]
        cases = [
            f"{ranking.labels[place]} on {counts[configuration]} of {seeds + lost} seeds"
            for place, configuration, seeds, lost in rows[_COUNTS].itertuples()
        ]
        sentences += [f"Training {status} with {listed(cases, 3)}."] if cases else []
    return sentences
