"""One figure of a study, as its user chooses it."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from rlbench.analysis.collection import Selection
from rlbench.analysis.curves import Curve, averaged
from rlbench.analysis.effects import ordered
from rlbench.analysis.ranking import Ranking
from rlbench.analysis.wording import listed, short_label
from rlbench.errors import UserError, suggest
from rlbench.report import comparisons, learning, policy_maps
from rlbench.report.chart import Axis, Chart, look
from rlbench.store.tables import SUMMARY_POINTS

KINDS = ("curves", "ranking", "effect", "heat", "policy", "profiles")
_MOST_PANELS = 12
_MOST_CURVES = 24  # so many differ in colour or dash


@dataclass(frozen=True)
class Request:
    kind: str = "curves"
    by: list[str] = field(default_factory=list)
    metric: str | None = None  # which curve
    top: int | None = None
    smooth: int = 1
    labels: Mapping[str, str] = field(default_factory=dict)
    title: str | None = None
    xlabel: str | None = None
    ylabel: str | None = None


def charts(selection: Selection, request: Request) -> list[Chart]:
    """A panel for each task, since their scores can't be mixed."""
    _check(selection, request)
    if request.kind == "profiles":
        if not (selection.aggregate and selection.aggregate.scores):
            raise UserError("Profiles need a setting that finished in several environments.")
        found = [dataclasses.replace(comparisons.profiles(selection.aggregate), title="")]
    else:
        is_alone = len(selection.rankings) == 1
        found = [
            dataclasses.replace(chart, title=" ".join(filter(None, titles)))
            for ranking in selection.rankings
            for chart in _of_task(selection, ranking, request)
            for titles in [
                (ranking.title * (not is_alone), chart.title * (request.kind == "policy"))
            ]
        ]
    if not found:
        raise UserError(
            f"These configurations have no {request.kind} chart. "
            + "Only grid worlds and states of two features have one." * (request.kind == "policy")
        )
    if len(found) > _MOST_PANELS:
        raise UserError(f"That would take {len(found)} panels. Choose fewer with --where or --top.")
    return _relabelled(_on_one_key(found), request)


def _on_one_key(found: list[Chart]) -> list[Chart]:
    """The panels share a legend, so a name must have one look, and a colour one value."""
    lines = (series.name for chart in found for series in chart.series if series.style == "line")
    looks = {name: look(place) for place, name in enumerate(dict.fromkeys(lines))}
    plans = [chart.heat.limits for chart in found if chart.heat and chart.heat.is_plan]
    if len(looks) > _MOST_CURVES:
        raise UserError(f"That would draw {len(looks)} curves. Choose fewer with --where or --top.")

    def restyled(chart: Chart) -> Chart:
        series = [dataclasses.replace(each, **looks.get(each.name, {})) for each in chart.series]
        heat = chart.heat
        if heat and heat.is_plan:
            heat = dataclasses.replace(heat, limits=(min(map(min, plans)), max(map(max, plans))))
        return dataclasses.replace(chart, series=series, heat=heat)

    return list(map(restyled, found))


def _check(selection: Selection, request: Request) -> None:
    kind, by = request.kind, list(map(selection.swept, request.by))
    if kind not in KINDS:
        raise UserError(f"There is no kind of figure {kind!r}. {suggest(kind, KINDS)}")
    counts = {"effect": [1], "heat": [2], "curves": range(9)}.get(kind, [0])
    if len(by) not in counts:
        wanted = {0: "no --by", 1: "one --by key", 2: "two --by keys"}[counts[-1] % 8]
        raise UserError(f"A figure of the kind {kind} takes {wanted}.")
    if kind != "curves" and (request.metric or request.smooth != 1):
        raise UserError(
            "--metric and --smooth are for curves. To change the score, set eval.metric."
        )
    if request.top is not None and (kind not in ("curves", "policy") or by or request.top < 1):
        raise UserError(
            "--top takes a count of 1 or more, and is for policies and ungrouped curves."
        )
    if request.smooth < 1:
        raise UserError("--smooth takes the number of points to average, which is 1 or more.")


def _of_task(selection: Selection, ranking: Ranking, request: Request) -> Iterator[Chart]:
    kind, places = request.kind, range(len(ranking.table))[: request.top]
    if kind == "curves":
        yield _curves(selection, ranking, request, places)
    elif kind == "ranking":
        yield comparisons.ranked(ranking)
    elif kind == "policy":
        names = comparisons.labels(ranking, request.top)
        for place in places[: _MOST_PANELS + 1]:
            yield from policy_maps.charts(selection, ranking, place, names[place])
    else:
        factors = {key: factor for factor, keys in ranking.factors.items() for key in keys}
        for key in (key for key in request.by if key not in factors):
            raise UserError(
                f"{key} doesn't vary within one task here, so it has no effect to draw."
            )
        by = [factors[key] for key in request.by]
        if kind == "effect":
            yield comparisons.sensitivity(next(e for e in ranking.effects if e.key == by[0]))
        elif by[0] == by[1]:
            raise UserError(f"{' and '.join(request.by)} move together, so they make no grid.")
        else:
            yield comparisons.heat_map(ranking, *by)


def _curves(selection: Selection, ranking: Ranking, request: Request, places: range) -> Chart:
    table = ranking.table.iloc[places]
    keys = [key for key in request.by if key in ranking.keys] if request.by else list(ranking.keys)
    own = {key for each in ranking.factors.values() if set(each) & set(keys) for key in each}
    if keys and (others := [key for key in ranking.keys if key not in {*own, *keys}]):
        # In part of a grid, a value mustn't gain by the company that it keeps.
        sizes = table.groupby(others, dropna=False)["rank"].transform("size")
        table = table[sizes == len(table[keys].drop_duplicates())]
        if table.empty:
            raise UserError(
                f"The values of {' and '.join(keys)} have no other settings in common, so their "
                "curves can't be compared. Choose some of them with --where, or leave out --by."
            )
    codes = [table[key].map(ordered(ranking.results[key]).index) for key in keys]
    groups = [rows for _, rows in table.groupby(codes)] if keys else [table]
    if len(groups) > _MOST_CURVES:
        raise UserError(
            f"That would draw {len(groups):,} curves. Choose fewer with --by, --where or --top."
        )
    found = learning.read(selection, ranking, places, SUMMARY_POINTS)
    known = list(dict.fromkeys(name for each in found.values() for name in each))
    name = request.metric or next(
        (each for each in learning.TITLES if each in known), "eval/reward"
    )
    if name not in known:
        raise UserError(
            f"There is no curve {name!r} here. "
            + (suggest(name, known) if known else "Nothing has trained.")
        )
    named: dict[str, Curve] = {}
    for rows in groups:
        label = short_label({key: rows[key].iat[0] for key in keys})
        lost = f" ({rows['lost'].sum()} lost)" * bool(rows["lost"].any())
        if curves := [found[place][name] for place in rows.index if name in found[place]]:
            named[label + lost] = averaged(curves).smoothed(request.smooth)
    chart = learning.chart(name, named, selection.axis, ranking)
    if len(selection.rankings) > 1:  # the panels share a legend
        renamed = [
            dataclasses.replace(s, name="optimum") if s.style == "guide" else s
            for s in chart.series
        ]
        chart = dataclasses.replace(chart, series=renamed)
    whose = {"eval/reward": "evaluation ", "train/reward": "training "}.get(name, "")
    title = whose + chart.y.title.replace(" (reward per episode)", " per episode")
    title += ", smoothed" * (request.smooth > 1)
    return dataclasses.replace(chart, y=dataclasses.replace(chart.y, title=title))


def _relabelled(found: list[Chart], request: Request) -> list[Chart]:
    names = [
        name
        for chart in found
        for name in (*(s.name for s in chart.series), *chart.x.names, *chart.y.names, chart.title)
    ]
    for old in request.labels.keys() - {*names, *" ".join(names).split()}:
        known = listed(list(dict.fromkeys(map(repr, filter(None, names)))), 24)
        raise UserError(f"This figure has no label {old!r}. It has {known or 'none'}.")

    def new(name: str) -> str:
        words = (request.labels.get(word, word) for word in name.split(" "))
        return request.labels.get(name, " ".join(words))

    def axis(old: Axis, title: str | None) -> Axis:
        note = {"log": ", log scale", "bent": ", symlog scale"}.get(old.scale, "")
        title = old.title if title is None else title + note
        return dataclasses.replace(old, title=title, names=list(map(new, old.names)))

    return [
        dataclasses.replace(
            chart,
            title=" ".join(filter(None, [request.title, new(chart.title)])),
            x=axis(chart.x, request.xlabel),
            y=axis(chart.y, request.ylabel),
            series=[dataclasses.replace(series, name=new(series.name)) for series in chart.series],
        )
        for chart in found
    ]
