"""The charts that compare scores: of configurations, of a key's values and of tasks."""

import itertools
from collections.abc import Iterator

import numpy as np

from rlbench.analysis import statistics
from rlbench.analysis.aggregate import Aggregate
from rlbench.analysis.effects import Effect
from rlbench.analysis.ranking import Ranking
from rlbench.analysis.wording import short_label, within
from rlbench.report.chart import COLOURS, GREY, Axis, Chart, Heat, Series, look

_MOST_RANKED = 25
_MOST_DOTS = 100  # seeds of one configuration
_MOST_HEAT_MAPS = 6


def labels(ranking: Ranking, most: int | None = None) -> list[str]:
    """Short, and with any lost trials counted."""
    rows = ranking.table[[*ranking.keys, "lost"]][:most].to_dict("records")
    return [
        (short_label({key: row[key] for key in ranking.keys}) or "this configuration")
        + f" ({row['lost']} lost)" * bool(row["lost"])
        for row in rows
    ]


def score_title(ranking: Ranking) -> str:
    is_return = "return" in ranking.measure
    return f"{ranking.measure}{' (reward per episode)' * is_return}"


def of_ranking(ranking: Ranking) -> Iterator[Chart]:
    if len(ranking.table) < 2 or not ranking.table["seeds"].any():
        return
    yield ranked(ranking)
    # A key that never varies alone has no effect of its own to show.
    found = [effect for effect in ranking.effects if not effect.is_confounded]
    yield from map(sensitivity, sorted(found, key=lambda effect: -np.nan_to_num(effect.share)))
    shares = {frozenset(each.keys): np.nan_to_num(each.share) for each in ranking.interactions}
    pairs = itertools.combinations([effect.key for effect in found], 2)
    for down, across in sorted(pairs, key=lambda pair: -shares[frozenset(pair)])[:_MOST_HEAT_MAPS]:
        yield heat_map(ranking, down, across)


def dots(scores: statistics.Array) -> Series:
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, scores.shape)
    rows = np.c_[np.arange(len(scores))] + jitter
    return Series("", scores.ravel(), rows.ravel(), "dots", colour=GREY)


def ranked(ranking: Ranking) -> Chart:
    table, names = ranking.table.head(_MOST_RANKED), labels(ranking, _MOST_RANKED)
    scores = ranking.scores.loc[table["configuration"]].to_numpy()[:, :_MOST_DOTS]
    mean, low, high = table[["mean", "low", "high"]].to_numpy().T
    rows = np.arange(len(table))
    return Chart(
        "ranking",
        "Ranking" if len(ranking.table) <= _MOST_RANKED else f"The best {_MOST_RANKED}",
        Axis.for_values(score_title(ranking), scores),
        Axis.of_names("", names, downward=True),
        [dots(scores), Series("", mean, rows, "points", low, high, is_across=True, notes=names)],
        caption="Means with 95% intervals. A grey dot is a seed.",
    )


def sensitivity(effect: Effect) -> Chart:
    ranking, values = effect.ranking, effect.values
    mean, low, high = statistics.mean_intervals(effect.by_seed)
    low, high = np.clip([low, high], ranking.floor, np.fmax.reduce(ranking.scores.to_numpy(), None))
    x, rows = np.arange(len(values)), ranking.table.groupby(ranking.codes[effect.key])
    style = "points" if any(isinstance(value, str) for value in values) else "linked"
    series = [Series("", x, mean, style, low, high)]  # type: ignore[arg-type]
    if len(ranking.factors) > 1:
        best = rows["mean"].max().to_numpy()
        series = [
            Series("averaged over the other settings", x, mean, style, low, high),  # type: ignore[arg-type]
            Series("with the best of them", x, best, style, colour=COLOURS[1], dash=2),  # type: ignore[arg-type]
        ]
    names = [
        f"{v}{f' ({n} lost)' * bool(n)}" for v, n in zip(values, rows["lost"].sum(), strict=True)
    ]
    return Chart(
        f"sensitivity {effect.key}",
        f"The effect of {effect.key}",
        Axis.of_names(effect.key, names),
        Axis.for_values(score_title(ranking), mean),
        series,
        caption=effect.sentence
        + " In the chart, each value has its own draw of the other settings." * ranking.is_sample,
    )


def heat_map(ranking: Ranking, down: str, across: str) -> Chart:
    rows, columns, table = ranking.levels[down], ranking.levels[across], ranking.table
    cells = table.assign(reach=(table["high"] - table["low"]) / 2).groupby(
        [ranking.codes[down], ranking.codes[across]]
    )
    # A cell has a mean only if it has one for every combination of the other keys.
    wanted = cells.size() if ranking.is_sample else cells.size().max()
    means, lost, reach = (
        column.unstack()
        .reindex(index=range(len(rows)), columns=range(len(columns)))
        .to_numpy(float)
        for column in (
            cells["mean"].mean().where(cells["mean"].count() == wanted),
            cells["lost"].sum(),
            cells["reach"].mean(),
        )
    )
    known = means[np.isfinite(means)] if np.isfinite(means).any() else np.zeros(1)
    # One disastrous cell mustn't leave all the others one colour, nor may noise span all colours.
    lower, upper = np.quantile(known, [0.25, 0.75], method="nearest")
    noise = statistics.medians(np.where(means >= lower, reach, np.nan).reshape(1, -1))[0]
    least = max(8 * np.nan_to_num(noise), 4 * ranking.margin, 1e-9)
    floor = min(max(known.min(), lower - 3 * (upper - lower)), known.max() - least)
    text = [
        [
            f"{n:.0f} lost" if n > 0 else within(m, m - r, m + r)
            for m, n, r in zip(*row, strict=True)
        ]
        for row in zip(means, lost, reach, strict=True)
    ]
    averaged = ", averaged over the other settings" if len(ranking.factors) > 2 else ""
    return Chart(
        f"heat {down} {across}",
        f"{ranking.measure.capitalize()}{averaged}",
        Axis.of_names(across, columns),
        Axis.of_names(down, rows),
        heat=Heat(means, (floor, known.max()), ranking.measure, text * (max(means.shape) <= 12)),
        caption="The colours span at least four margins, and four widths of a typical interval."
        + " The darkest also stands for anything lower." * bool(known.min() < floor),
    )


def profiles(whole: Aggregate) -> Chart:
    names, series = labels(whole.ranking), []
    places = dict(zip(whole.table["setting"], whole.table.index, strict=True))
    for place, (setting, rows) in enumerate(whole.profiles.groupby("setting", sort=False)):
        x, share, low, high = rows[["threshold", "share", "low", "high"]].to_numpy().T
        series.append(Series(names[places[setting]], x, share, "line", low, high, **look(place)))
    return Chart(
        "profiles",
        "Performance profiles",
        Axis("normalised score"),
        Axis("share of the trials that score more", limits=(-0.02, 1.02)),
        series,
        caption="The leading settings, over all environments. Higher is better.",
    )
