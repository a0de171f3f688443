"""The charts of learning curves."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rlbench.analysis import curves
from rlbench.analysis.collection import Collection
from rlbench.analysis.curves import Curve
from rlbench.analysis.ranking import Ranking
from rlbench.analysis.wording import number
from rlbench.report.chart import Axis, Chart, Series, look

TITLES = {  # and what the values are
    "eval/reward": ("Evaluation return during training", "return (reward per episode)"),
    "train/reward": ("Training return", "return (reward per episode)"),
    "train/loss": ("Loss", "mean loss of an update"),
    "train/episode_steps": ("Length of a training episode", "steps per episode"),
    "eval/length": ("Length of an evaluation episode", "steps per episode"),
    "train/shaped_reward": ("Shaped return", "shaped reward per episode"),
    "train/epsilon": ("Exploration", "ε (chance of a random action)"),
}
MOST_NAMED = 16
_ACROSS = {"episode": "training episodes", "step": "environment steps"}

Curves = dict[int, dict[str, Curve]]
"""By row of a ranking, and then by name."""


def read(collection: Collection, ranking: Ranking, places: Sequence[int], points: int) -> Curves:
    numbers, summaries = ranking.table["configuration"].to_numpy(), curves.Summaries()
    found = {
        place: curves.mean_curves(
            collection.trials_of(numbers[place]), collection.axis, points, summaries.of
        )
        for place in sorted(places, key=numbers.__getitem__)
    }
    return {place: found[place] for place in places}


def first_shown(count: int) -> list[int]:
    """Of more than a legend can name, the best few and the worst."""
    return list(range(count)) if count <= MOST_NAMED else [*range(7), count - 1]


def worth_drawing(found: Curves) -> Iterator[str]:
    """Leaves out a curve that only repeats another, or that a planner lacks."""
    names = {name for each in found.values() for name in each}
    twins = {"train/shaped_reward": "train/reward", "eval/length": "eval/reward"}
    for name in [*TITLES, *sorted(names - TITLES.keys())]:
        having = [each for each in found.values() if name in each]
        is_repeat = name in twins and all(
            np.array_equal(each[name].mean, each[twins[name]].mean) for each in having
        )
        is_empty = name == "train/episode_steps" and not any(e[name].mean.any() for e in having)
        if having and not (is_repeat or is_empty or name == "train/epsilon"):
            yield name


def frame(name: str, found: Sequence[Curve], axis: str, ranking: Ranking) -> Chart:
    """The axes that suit these curves, and the optimum."""
    info = name.removeprefix("eval/")
    title, values = TITLES.get(name, (f"{info} in an evaluation episode", f"{info} per episode"))
    optima, series = ranking.results["optimal_return"].dropna().unique(), []
    if name == "eval/reward" and len(optima) == 1:
        ends = np.array([min(c.x[0] for c in found), max(c.x[-1] for c in found)])
        series = [
            Series(f"optimum, {number(optima[0])}", ends, optima[[0, 0]], "guide", colour="black")
        ]
    up = Axis.for_values(values, np.concatenate([curve.mean for curve in found]))
    return Chart(name, title, Axis(_ACROSS[axis]), up, series)


def chart(name: str, named: Mapping[str, Curve], axis: str, ranking: Ranking) -> Chart:
    empty = frame(name, list(named.values()), axis, ranking)
    series = [
        Series(label, curve.x, curve.mean, "line", curve.low, curve.high, **look(place))
        for place, (label, curve) in enumerate(named.items())
    ]
    return dataclasses.replace(empty, series=[*series, *empty.series])
