"""Builds report.html, with its plots and tables beside it."""

import base64
import itertools
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import yaml

from rlbench.analysis import claims, curves
from rlbench.analysis.collection import Collection
from rlbench.analysis.ranking import Ranking
from rlbench.analysis.tables import combined, combined_effects, display_columns
from rlbench.analysis.wording import number
from rlbench.errors import UserError
from rlbench.report import plots, search
from rlbench.store.files import write_csv, write_text
from rlbench.store.manifest import in_words

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
CURVE_TITLES = {
    "train/reward": "Training return",
    "eval/reward": "Evaluation return during training",
    "train/loss": "Loss",
    "train/episode_steps": "Steps in an episode",
    "eval/length": "Steps in an evaluation episode",
    "train/shaped_reward": "Shaped return",
}
_ALL_POINTS, _FEWEST_POINTS = 4000, 150  # in a plot, and in each of its curves
_MOST_DRAWN = 100  # configurations in a plot of curves
_MOST_ROWS = 500
_MOST_PLOTTED = 12  # tasks; the rest get only their tables
_READERS = 2  # decoding Parquet releases the GIL, and is about half of the work

Plot = tuple[str, plots.Draw, str]
"""A file name, how to draw it, and a caption."""


def build(collection: Collection, out: Path) -> Path:
    (out / "plots").mkdir(parents=True, exist_ok=True)
    write_csv(out / "ranking.csv", combined(collection.rankings))
    if not collection.space:
        write_csv(out / "effects.csv", combined_effects(collection.judged))
    if whole := collection.aggregate:
        write_csv(out / "aggregate.csv", whole.table)
        write_csv(out / "normalised.csv", whole.trials)
        write_csv(out / "profiles.csv", whole.profiles)
    sections = [
        _section(collection, ranking, out / "plots" if place < _MOST_PLOTTED else None)
        for place, ranking in enumerate(collection.rankings)
    ]
    page = TEMPLATES.get_template("report.html").render(
        title=" against ".join(folder.path.name for folder in collection.folders),
        trials=len(collection.results),
        configurations=len(collection.members),
        problems=collection.problems(),
        notes=collection.remarks() + collection.notes(),
        sections=sections,
        claims=claims.rows(collection) if len(collection.folders) == 1 else [],
        studies=[
            (
                f.path.name,
                f.manifest,
                yaml.safe_dump(f.config(0), sort_keys=False, allow_unicode=True),
            )
            for f in collection.folders
        ],
    )
    write_text(out / "report.html", page)
    return out / "report.html"


def embed(svg: str) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


def _section(collection: Collection, ranking: Ranking, out: Path | None) -> dict[str, Any]:
    def render(wanted: Iterator[Plot]) -> list[tuple[str, str, str]]:
        figures = []
        for name, draw, caption in wanted if out else ():
            assert out is not None
            stem = re.sub(r"[^\w.-]+", "_", f"{ranking.title} {name}".strip())[-200:]
            figures.append((embed(plots.save(draw, out / stem, ranking.title)), name, caption))
        return figures

    columns = display_columns(ranking, _MOST_ROWS)
    thresholds = ranking.table["threshold"].dropna().unique()
    return {
        "title": ranking.title,
        "measure": ranking.measure,
        "verdict": collection.findings(ranking) + collection.verdict(ranking),
        "columns": list(columns),
        "rows": list(zip(*columns.values(), strict=True)),
        "left_out": max(0, len(ranking.table) - _MOST_ROWS),
        "threshold": ", ".join(map(number, thresholds[:5])),
        "groups": {
            "Does each setting matter?": render(
                _candidates(collection, ranking) if collection.space else _comparisons(ranking)
            ),
            "Learning curves": render(_curves(collection, ranking)),
            "What was learned": render(_value_map(collection, ranking)),
        },
    }


def _candidates(collection: Collection, ranking: Ranking) -> Iterator[Plot]:
    yield "progress", partial(search.progress, ranked=ranking), ""
    for key, dimension in collection.space.items():
        draw = partial(search.scatter, ranked=ranking, key=key, is_log=dimension.get("log"))
        yield f"candidates {key}", draw, ""


def _comparisons(ranking: Ranking) -> Iterator[Plot]:
    if len(ranking.table) < 2 or not ranking.table["seeds"].any():
        return
    yield "ranking", partial(plots.ranking, ranked=ranking), ""
    # A key that never varies alone has no effect of its own to show.
    found = [effect for effect in ranking.effects if not effect.is_confounded]
    for effect in found:
        yield (
            f"sensitivity {effect.key}",
            partial(plots.sensitivity, effect=effect),
            effect.sentence,
        )
    keys = [effect.key for effect in found]
    for down, across in itertools.combinations(keys, 2):
        yield (
            f"heat {down} {across}",
            partial(plots.heat_map, ranked=ranking, down=down, across=across),
            "",
        )


def _curves(collection: Collection, ranking: Ranking) -> Iterator[Plot]:
    table = ranking.table
    if len(table) > _MOST_DRAWN:
        table = table.iloc[[*range(_MOST_DRAWN - 1), -1]]

    points = max(_ALL_POINTS // len(table), _FEWEST_POINTS)

    def summarise(number: int) -> dict[str, curves.Curve]:
        return curves.mean_curves(collection.trials_of(number), collection.axis, points)

    with ThreadPoolExecutor(_READERS) as pool:
        summaries = pool.map(summarise, table["configuration"].tolist())
        labels = (plots.with_losses(ranking, place, 1000) for place in table.index)
        found = dict(zip(labels, summaries, strict=True))
    optima = table["optimum"].dropna().unique()
    infos = sorted({n for each in found.values() for n in each} - curves.CURVES.keys())
    titles = {n: f"{n.removeprefix('eval/')} in an evaluation episode" for n in infos}
    for name, title in (CURVE_TITLES | titles).items():
        named = {label: each[name] for label, each in found.items() if name in each}
        is_unshaped = name == "train/shaped_reward" and all(
            (curve.mean == found[label]["train/reward"].mean).all()
            for label, curve in named.items()
        )
        is_planner = name == "train/episode_steps" and not any(c.mean.any() for c in named.values())
        is_repeat = name == "eval/length" and all(
            np.array_equal(curve.mean, found[label]["eval/reward"].mean)
            for label, curve in named.items()
        )
        if named and not (is_unshaped or is_planner or is_repeat):
            optimum = {"optimum": optima[0]} if name == "eval/reward" and len(optima) == 1 else {}
            yield (
                name,
                partial(plots.curves, named=named, title=title, axis=collection.axis, **optimum),
                "",
            )


def _value_map(collection: Collection, ranking: Ranking) -> Iterator[Plot]:
    if (row := ranking.typical_row) is None:
        return
    config = collection.members[row["configuration"]].config
    from rlbench.trial.policy import load_policy, named_by

    if not config.env.may_be_grid or named_by(config):
        return
    folder, trial = collection.folder_of(row), int(row["trial"])
    entry = folder.entry_of(trial)
    from rlbench.envs.base import task_for
    from rlbench.report import value_map
    from rlbench.store.revision import stored_configuration

    try:
        task = task_for(stored_configuration(folder, entry.number).config.env)
    except UserError:  # the user's code isn't here, and nothing else in a report needs it
        return
    if task.grid is None or config.algo.name == "random":
        return
    policy = load_policy(folder, trial)
    median = f"Trial {trial}, the median of {entry.label or 'the study'}"
    caption = f"{'; '.join([median, *in_words(entry.marks)])}."
    yield (
        "values",
        partial(value_map.draw, task=task, policy=policy, title="Values, policy and path"),
        caption,
    )
