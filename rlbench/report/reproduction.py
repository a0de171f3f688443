"""The page that gathers several studies' claims."""

from collections.abc import Sequence
from typing import Any

from rlbench.analysis import doubts
from rlbench.analysis.collection import Collection
from rlbench.report import claims, html
from rlbench.report.page import build
from rlbench.store.folder import Folder


def report(folder: Folder, captions: dict[str, str]) -> dict[str, Any]:
    """Writes a study's own report, and returns its section. Only the captioned plots are saved."""

    def is_called(stem: str, name: str) -> bool:
        return f"_{stem}".endswith(f"_{name}")  # a stem starts with its task's title

    collection, names = Collection([folder]), [*captions, "readings"]
    folder.write_results(collection.results)
    build(collection, folder.path, lambda stem: any(is_called(stem, name) for name in names))
    plots = sorted((folder.path / "plots").glob("*.svg"))
    return {
        "problems": collection.problems(),
        "advice": doubts.advice(collection),
        "is_cut_short": collection.members[0].config.seeds == "auto"
        and bool(doubts.next_stage(collection)),
        "rows": [ruling.row for ruling in collection.claims],
        "charts": list(map(claims.of_claim, collection.claims)),
        "readings": list(claims.of_readings(collection.claims)),
        "figures": [
            (html.embed(file.read_bytes()), caption)
            for name, caption in captions.items()
            for file in plots
            if is_called(file.stem, name)
        ],
    }


def page(sections: Sequence[dict[str, Any]], quick: bool) -> str:
    made = html.Page()
    shown = [
        section
        | {
            "rows": [
                row | {"figure": made.figure(chart)}
                for row, chart in zip(section["rows"], section["charts"], strict=True)
            ],
            "readings": list(map(made.figure, section["readings"])),
        }
        for section in sections
    ]
    title = "The papers' claims, measured"
    return made.render("reproduction.html", title=title, sections=shown, quick=quick)
