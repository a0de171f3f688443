"""The charts of a hyperparameter search."""

from collections.abc import Iterator, Mapping

import numpy as np

from rlbench.analysis.effects import ordered
from rlbench.analysis.ranking import Ranking
from rlbench.config.search import Dimension
from rlbench.report.chart import COLOURS, Axis, Chart, Series
from rlbench.report.comparisons import labels, score_title


def charts(ranking: Ranking, space: Mapping[str, Dimension]) -> Iterator[Chart]:
    table, names = ranking.table, labels(ranking)
    means, numbers = table["mean"].to_numpy(), table["configuration"].to_numpy() + 1
    score = Axis.for_values(score_title(ranking), means)
    best = np.fmax.accumulate(means[numbers.argsort()])
    series = [
        Series("", numbers, means, "points", notes=names),
        Series("", np.sort(numbers), best, colour=COLOURS[1]),
    ]
    yield Chart("progress", "Each candidate, and the best so far", Axis("candidate"), score, series)
    for key, dimension in space.items():
        x, axis = (
            table[key].to_numpy(),
            Axis(key, scale="log" if dimension.get("log") else "linear"),
        )
        if "choices" in dimension:
            levels = ordered(table[key])
            jitter = np.random.default_rng(0).uniform(-0.15, 0.15, len(x))
            x, axis = np.array(list(map(levels.index, x))) + jitter, Axis.of_names(key, levels)
        series = [
            Series("the others", x[1:], means[1:], "points", notes=names[1:]),
            Series("the best", x[:1], means[:1], "points", colour=COLOURS[1], notes=names[:1]),
        ]
        yield Chart(f"candidates {key}", f"Candidates by {key}", axis, score, series)
