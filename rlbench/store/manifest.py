"""How study.json lists a study's configurations and their trials."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rlbench.config.trees import differences
from rlbench.store.files import Array


def in_words(marks: Mapping[str, str]) -> list[str]:
    words = {"sees": "sees {}, not pixels", "weights": "{} checkpoint, not last weights"}
    return [words[name].format(value) for name, value in marks.items()]


class Entry(NamedTuple):
    """A configuration, as its study lists it."""

    number: int
    swept: dict[str, Any]
    marks: dict[str, str]  # what must stand beside each of its scores
    trials: Array
    seeds: Array

    @property
    def label(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.swept.items())


def roster(manifest: Mapping[str, Any]) -> tuple[Array, Array]:
    """Each trial's configuration and seed. The manifest lists runs of consecutive seeds."""
    configurations, first_seeds, counts = np.array(manifest["trials"]).T
    offsets = np.repeat(first_seeds - (counts.cumsum() - counts), counts)
    return np.repeat(configurations, counts), np.arange(counts.sum()) + offsets


def entries_of(manifest: Mapping[str, Any]) -> list[Entry]:
    configurations, seeds = roster(manifest)
    trials = configurations.argsort(kind="stable")
    seeds, spans = seeds[trials], itertools.pairwise([0, *np.bincount(configurations).cumsum()])
    return [
        Entry(number, listed["swept"], listed.get("marks", {}), trials[a:b], seeds[a:b])
        for number, (listed, (a, b)) in enumerate(
            zip(manifest["configurations"], spans, strict=True)
        )
    ]


def with_configurations(
    manifest: Mapping[str, Any],
    added: Iterable[tuple[dict[str, Any], dict[str, Any], Iterable[int]]],
) -> dict[str, Any]:
    """Each comes as its listing, its config and its seeds. Its trials follow all earlier ones."""
    listed, runs = list(manifest.get("configurations", ())), list(manifest.get("trials", ()))
    base = manifest.get("config")
    for listing, tree, seeds in added:
        base = base or tree
        for seed in seeds:
            if runs and runs[-1][0] == len(listed) and runs[-1][1] + runs[-1][2] == seed:
                runs[-1][2] += 1
            else:
                runs.append([len(listed), seed, 1])
        listed.append(listing | {"config": dict(differences(base, tree))})
    return {**manifest, "config": base, "configurations": listed, "trials": runs}


def with_seeds(manifest: Mapping[str, Any], counts: Mapping[int, int]) -> dict[str, Any]:
    """Brings some configurations up to so many seeds. The new trials follow all earlier ones."""
    entries = entries_of(manifest)
    runs = [
        [number, int(entries[number].seeds.max()) + 1, count - len(entries[number].seeds)]
        for number, count in counts.items()
    ]
    return {**manifest, "trials": [*manifest["trials"], *runs]}


def with_configs(manifest: Mapping[str, Any], trees: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Gives each configuration another config."""
    pairs = zip(manifest["configurations"], trees, strict=True)
    listed = [each | {"config": dict(differences(trees[0], tree))} for each, tree in pairs]
    return {**manifest, "config": trees[0], "configurations": listed}
