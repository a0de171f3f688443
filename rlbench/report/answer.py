"""What a study ran and what it found, for the top of its report, for a notebook and for MLflow."""

import shlex
from typing import Any

from rlbench.analysis import doubts
from rlbench.analysis.collection import Collection
from rlbench.analysis.tables import display_effects
from rlbench.analysis.wording import listed
from rlbench.store.folder import Folder

_MOST_EFFECTS = 12
_MOST_ANSWERED = 12  # tasks


def answer(collection: Collection) -> dict[str, Any]:
    results, whole = collection.results, collection.aggregate
    members = [collection.members[number] for number in results["configuration"].unique()]
    envs = dict.fromkeys(member.config.env.label for member in members)
    algos = dict.fromkeys(member.config.algo.name for member in members)
    seeds = results["configuration"].value_counts()
    counts = " to ".join(f"{n:,}" for n in sorted({seeds.min(), seeds.max()}))
    each = f" for each of {len(members):,} configurations"
    parts = [
        {
            "title": ranking.title,
            "effects": {} if collection.space else display_effects(ranking, _MOST_EFFECTS),
            "findings": collection.findings(ranking),
            "verdict": list(whole.sentences())
            if whole and ranking is whole.ranking
            else collection.verdict(ranking),
        }
        for ranking in collection.judged
    ]
    return {
        "heading": f"{listed(list(algos), 4)} on {listed(list(envs), 4)}",
        "size": f"{counts} seed{'s' * (counts != '1')}{each * (len(members) > 1)}",
        "varying": collection.keys,
        "commands": [line for folder in collection.folders for line in _commands(folder)],
        "parts": parts,
        "claims": collection.claims if len(collection.folders) == 1 else [],
        "advice": doubts.advice(collection),
    }


def _commands(folder: Folder) -> list[str]:
    """None for a study that no command made, such as a search's final evaluation."""
    manifest = folder.manifest
    verb = "tune" if manifest.keys() & {"search", "searches"} else "train"
    own = ["--config-dir", manifest["config_dir"]] if manifest.get("config_dir") else []
    is_made = manifest["overrides"] or folder.swept_keys != ["settings"]
    later = [["resume", folder.path.name, *lines] for lines in manifest.get("extensions", ())]
    commands = [[verb, *own, *manifest["overrides"]], *later] if is_made else []
    return [shlex.join(["rlbench", *words]) for words in commands]


def as_text(found: dict[str, Any]) -> str:
    paragraphs = [
        "\n".join(
            [*[f"{part['title']}:"] * bool(part["title"]), *part["findings"], *part["verdict"]]
        )
        for part in found["parts"][:_MOST_ANSWERED]
    ]
    paragraphs += [
        f"{each.claim.says} Verdict: {each.verdict}. {each.reason}".strip()
        for each in found["claims"]
    ]
    return "\n\n".join(paragraphs) + "\n"
