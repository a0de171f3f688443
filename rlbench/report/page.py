"""Builds report.html, with its plots and tables beside it."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from rlbench.analysis.aggregate import Aggregate
from rlbench.analysis.collection import Collection
from rlbench.analysis.effects import ordered
from rlbench.analysis.ranking import Ranking
from rlbench.analysis.rulings import by_reading
from rlbench.analysis.tables import combined, combined_effects, display_columns, other_measures
from rlbench.analysis.wording import number, short_label
from rlbench.report import answer, claims, comparisons, drawing, html, learning, policy_maps, search
from rlbench.report.chart import Chart
from rlbench.store.files import write_csv, write_text
from rlbench.store.folder import ANSWER

_MOST_ROWS = 1000  # in all the tasks' tables, each with its curves
_FEWEST_ROWS = 30  # in one of them
_ALL_POINTS, _FEWEST_POINTS = 16_000, 40  # in one kind of curve, and in each configuration's
_MOST_PLOTTED = 12  # tasks; the rest get only their tables
_MOST_MAPS, _ALL_CELLS = 24, 100_000  # in one task


def build(collection: Collection, out: Path, is_saved: Callable[[str], bool] = bool) -> Path:
    """`is_saved` picks, by their names, the charts that are also files."""
    page, found = html.Page(), answer.answer(collection)
    (out / "plots").mkdir(parents=True, exist_ok=True)
    _write_tables(collection, out)
    write_text(out / ANSWER, answer.as_text(found))
    most = max(_FEWEST_ROWS, _MOST_ROWS // len(collection.rankings))
    sections = [_across(page, collection.aggregate)] if collection.aggregate else []
    for place, ranking in enumerate(collection.rankings):
        sections.append(_section(page, collection, ranking, most, place < _MOST_PLOTTED))
    readings = list(claims.of_readings(found["claims"]))
    if readings:
        write_csv(out / "readings.csv", by_reading(found["claims"]).drop(columns="measured"))
    _write_plots([*sections, {"title": "", "saved": readings}], out / "plots", is_saved)
    text = page.render(
        "report.html",
        title=" against ".join(folder.path.name for folder in collection.folders),
        answer=found,
        problems=collection.problems(),
        notes=collection.remarks() + collection.notes(),
        sections=sections,
        claims=[
            each.row | {"figure": page.figure(claims.of_claim(each))} for each in found["claims"]
        ],
        readings=list(map(page.figure, readings)),
        studies=[
            (
                f.path.name,
                f.manifest,
                yaml.safe_dump(f.config(0), sort_keys=False, allow_unicode=True),
            )
            for f in collection.folders
        ],
    )
    write_text(out / "report.html", text)
    return out / "report.html"


def _write_tables(collection: Collection, out: Path) -> None:
    write_csv(out / "ranking.csv", combined(collection.rankings))
    if not collection.space:
        write_csv(out / "effects.csv", combined_effects(collection.judged))
    if whole := collection.aggregate:
        write_csv(out / "aggregate.csv", whole.table)
        write_csv(out / "normalised.csv", whole.trials)
        write_csv(out / "profiles.csv", whole.profiles)


def _write_plots(
    sections: Sequence[dict[str, Any]], home: Path, is_saved: Callable[[str], bool]
) -> None:
    """A study that has grown no longer has some of its plots. Other files are the user's."""
    listing, stems = home / ".drawn", []
    for section in sections:
        for chart in section["saved"]:
            stem = re.sub(r"[^\w.-]+", "_", f"{section['title']} {chart.name}".strip())[-200:]
            if is_saved(stem):
                stems.append(stem)
                drawing.save(chart, home / stem, section["title"])
    before = listing.read_text(encoding="utf-8").split() if listing.exists() else []
    for file in list(home.iterdir()):
        if file.stem in set(before) - set(stems) and file.suffix in (".png", ".svg"):
            file.unlink()
    write_text(listing, "\n".join(stems))


def _across(page: html.Page, whole: Aggregate) -> dict[str, Any]:
    charts = [*comparisons.of_ranking(whole.ranking)]
    charts += [comparisons.profiles(whole)] if whole.scores else []
    return {
        "title": whole.ranking.title,
        "table": whole.display_columns(_MOST_ROWS),
        "left_out": max(0, len(whole.table) - _MOST_ROWS),
        "figures": list(map(page.figure, charts)),
        "saved": charts,
    }


def _section(
    page: html.Page, collection: Collection, ranking: Ranking, most: int, is_plotted: bool
) -> dict[str, Any]:
    section: dict[str, Any] = {
        "title": ranking.title,
        "measure": ranking.measure,
        "table": display_columns(ranking, most) | other_measures(ranking, most),
        "left_out": max(0, len(ranking.table) - most),
        "threshold": ", ".join(map(number, ranking.table["threshold"].dropna().unique()[:5])),
        "saved": [],
    }
    if not is_plotted:
        return section
    space, labels = collection.space, comparisons.labels(ranking, most)
    compared = list(search.charts(ranking, space) if space else comparisons.of_ranking(ranking))
    points = max(_ALL_POINTS // len(labels), _FEWEST_POINTS)
    found = learning.read(collection, ranking, range(len(labels)), points)
    shown, frames, learned = learning.first_shown(len(labels)), {}, []
    for name in learning.worth_drawing(found):
        having = [each[name] for each in found.values() if name in each]
        frames[name] = learning.frame(name, having, collection.axis, ranking)
        if named := {labels[place]: found[place][name] for place in shown if name in found[place]}:
            learned.append(learning.chart(name, named, collection.axis, ranking))
    maps = dict(_maps(collection, ranking, labels, shown))
    keys = [key for key in ranking.keys if not space or "choices" in space.get(key, ())]
    rows = [
        {
            "label": label,
            "lost": int(ranking.table["lost"].iat[place]),
            "curves": {
                name: curve._asdict() for name, curve in found[place].items() if name in frames
            },
            "maps": maps.get(place, []),
        }
        for place, label in enumerate(labels)
    ]
    explorer = {"rows": rows, "keys": _keys(ranking, keys, most), "frames": frames, "picked": shown}
    return section | {
        "figures": list(map(page.figure, compared)),
        "explorer": page.explorer(explorer),
        "curves": frames,
        "keys": explorer["keys"],
        "has_maps": bool(maps),
        "saved": [*compared, *learned, *maps.get(0, [])],
    }


def _keys(ranking: Ranking, keys: Sequence[str], most: int) -> dict[str, dict[str, Any]]:
    """For each key that varies: its values, their labels, and each row's place among them."""
    found = {}
    for key in keys:
        if len(values := ordered(ranking.results[key])) > 1:
            found[key] = {
                "values": list(map(str, values)),
                "labels": [short_label({key: value}) for value in values],
                "places": pd.Index(values).get_indexer(ranking.table[key].head(most)),
            }
    return found


def _maps(
    collection: Collection, ranking: Ranking, labels: Sequence[str], shown: Sequence[int]
) -> Iterator[tuple[int, list[Chart]]]:
    cells = 0
    for place in list(dict.fromkeys([*shown, *range(len(labels))]))[:_MOST_MAPS]:
        charts = policy_maps.charts(collection, ranking, place, labels[place])
        if charts:
            yield place, charts
        cells += sum(chart.heat.values.size for chart in charts if chart.heat)
        if cells > _ALL_CELLS:
            return
