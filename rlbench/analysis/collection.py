"""One study, or several side by side, as a single table of trials."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from rlbench.analysis import settings
from rlbench.analysis.aggregate import Aggregate
from rlbench.analysis.evidence import LOST
from rlbench.analysis.ranking import Ranking
from rlbench.analysis.settings import ABSENT, GROUP_NAMES, Settings
from rlbench.analysis.verdict import findings, verdict
from rlbench.analysis.wording import listed
from rlbench.config import readings
from rlbench.config.schema import Config
from rlbench.config.trees import as_cell, flatten
from rlbench.config.validation import Validator, changed, revised, validate
from rlbench.errors import UserError, suggest
from rlbench.store.folder import Folder
from rlbench.store.manifest import Entry

if TYPE_CHECKING:
    from rlbench.analysis.rulings import Ruling


@dataclass(frozen=True)
class Member:
    """A configuration, and the first study that has it."""

    folder: Folder
    entry: Entry
    config: Config

    @cached_property
    def settings(self) -> Settings:
        found = settings.acting_settings(self.config)
        found |= {"sees": self.entry.marks["sees"]} if "sees" in self.entry.marks else {}
        for setting, hashes in self.folder.manifest.get("code", {}).items():
            key, _, reference = setting.partition("=")
            if found.get(key) == reference:
                found[f"{key}.code"] = hashlib.sha256(
                    repr(sorted(hashes.items())).encode()
                ).hexdigest()[:6]
        return found

    def allows(self, key: str, value: float) -> bool:
        try:
            validate(changed(self.config.model_dump(mode="json"), {key: value}))
        except UserError:
            return False
        return True

    def value(self, key: str) -> Any:
        """A key that only other studies swept still has a value here."""
        if key in self.entry.swept:
            return self.entry.swept[key]
        if key in GROUP_NAMES or key in self.settings:
            return self.settings[GROUP_NAMES.get(key, key)]
        return as_cell(dict(flatten(self.config.model_dump())).get(key, ABSENT))


class Collection:
    def __init__(self, folders: Sequence[Folder], changes: Settings | None = None) -> None:
        self.folders, self.changes, self._validate = folders, changes or {}, Validator()

    def _config(self, folder: Folder, entry: Entry) -> Config:
        if self.changes:
            return revised(folder.config(entry.number), self.changes)
        return self._validate(folder.config(entry.number))

    @cached_property
    def _pools(self) -> list[list[Member]]:
        """Equal configurations of different studies are one."""
        pools: dict[object, list[Member]] = defaultdict(list)
        for folder in self.folders:
            for entry in folder.entries:
                member = Member(folder, entry, self._config(folder, entry))
                is_alone = len(self.folders) == 1
                pools[entry.number if is_alone else frozenset(member.settings.items())].append(
                    member
                )
        return list(pools.values())

    @cached_property
    def members(self) -> list[Member]:
        """Indexed by the `configuration` column of `results`."""
        return [pool[0] for pool in self._pools]

    @cached_property
    def results(self) -> pd.DataFrame:
        if len(self.folders) == 1:
            return self.folders[0].results()
        tables = []
        for number, pool in enumerate(self._pools):
            columns = {key: pool[0].value(key) for key in self.keys} | {"configuration": number}
            trials = pd.concat(
                member.folder.results(member.entry.trials).assign(
                    study=self._name(member), **columns
                )
                for member in pool
            )
            # A seed that several studies ran is the same trial, and counts once.
            progress = trials["status"].map({"stopped": 2, "failed": 1}).fillna(0)
            trials = trials.iloc[progress.argsort(kind="stable")].drop_duplicates("seed")
            tables.append(trials.sort_values("seed"))
        return pd.concat(tables, ignore_index=True)

    def _name(self, member: Member) -> str:
        """A search's final evaluation is named for the search."""
        homes = [f.path.parent if f.swept_keys == ["settings"] else f.path for f in self.folders]
        home = homes[self.folders.index(member.folder)]
        name = home.name if len({each.name for each in homes}) == len(homes) else str(home)
        return f"{name} {member.entry.swept.get('settings', '')}".strip()

    def folder_of(self, row: Mapping[str, Any]) -> Folder:
        """The study that has this row of `results`."""
        pool = self._pools[row["configuration"]]
        return next(m.folder for m in pool if len(pool) == 1 or self._name(m) == row["study"])

    @cached_property
    def _rows_of(self) -> dict[Any, Any]:
        return self.results.groupby("configuration").indices

    def trials_of(self, configuration: int) -> list[tuple[Folder, pd.DataFrame]]:
        """Its rows of `results`, by the study that has them."""
        rows = self.results.iloc[self._rows_of[configuration]]
        studies = [each for _, each in rows.groupby("study")] if len(self.folders) > 1 else [rows]
        return [(self.folder_of(each.iloc[0].to_dict()), each) for each in studies]

    @cached_property
    def keys(self) -> list[str]:
        """The swept keys and, between studies, the other keys that differ."""
        keys = list(dict.fromkeys(key for folder in self.folders for key in folder.swept_keys))
        if len(self.folders) == 1:
            return keys
        varying = settings.differing([member.settings for member in self.members])
        typed = {
            line.lstrip("+").partition("=")[0]
            for folder in self.folders
            for line in folder.manifest["overrides"]
        }
        keys = [key for key in keys if key not in ("settings", "experiment", "terms", "seeds")]
        keys += [group for group in ("algo", "reward") if GROUP_NAMES[group] in varying]
        keys += [key for key in varying if key in typed and not settings.is_of_the_task(key)]
        alike: dict[object, list[Settings]] = defaultdict(list)
        for member in self.members:
            alike[settings.task_of(member.settings), *map(member.value, keys)].append(
                member.settings
            )
        keys += [key for group in alike.values() for key in settings.differing(group)]
        return list(dict.fromkeys(keys))

    def _names_a_task(self, key: str) -> bool:
        """It may, if it moves with the environment."""
        zipped = (group for group in self.members[0].config.sweep.zipped if key in group)
        is_of_the_task = any(map(settings.is_of_the_task, next(zipped, [key])))
        return is_of_the_task or key.startswith(readings.PREFIX)

    @cached_property
    def rankings(self) -> list[Ranking]:
        tasks: dict[Any, list[int]] = defaultdict(list)
        for number in self.results["configuration"].unique().tolist():
            tasks[settings.task_of(self.members[number].settings)].append(number)
        groups = list(tasks.values())
        firsts = [self.members[numbers[0]] for numbers in groups]
        named = [
            key
            for key in filter(self._names_a_task, self.keys)
            if all(len({self.members[n].value(key) for n in numbers}) == 1 for numbers in groups)
        ]
        swept = [{k: _cell(m.value(k)) for k in named if m.value(k) != ABSENT} for m in firsts]
        titles = settings.titles(list(map(dict, tasks)), swept)
        keys = [key for key in self.keys if key not in named]
        results = self.results.assign(**{key: self.results[key].map(_cell) for key in keys})
        return [
            self._ranking(results[results["configuration"].isin(numbers)], numbers, keys, title)
            for numbers, title in zip(groups, titles, strict=True)
        ]

    def _ranking(
        self, results: pd.DataFrame, numbers: list[int], keys: list[str], title: str
    ) -> Ranking:
        members = [self.members[number] for number in numbers]
        metric, *others = {member.config.eval.metric for member in members}
        column = metric.removeprefix("-")
        if others or column not in results or results[column].isna().all():
            if "eval.metric" in self.changes and not isinstance(self, Reevaluated):
                raise UserError(f"eval.metric={metric}: {title or 'this study'} has no such score.")
            metric = "eval_return"
        best = {n for n in numbers if self.members[n].settings.get("eval.keep") == "best"}
        columns = [{key: _cell(member.value(key)) for key in keys} for member in members]
        unswept = settings.unswept_differences([member.settings for member in members], columns)
        learners = {
            row.get("algo"): None
            for m, row in zip(members, columns, strict=True)
            if "algo.alpha" in m.settings
        }
        can_equalise = len(learners) > 1 and not any(member.config.terms for member in members)
        can_equalise &= not any("searches" in folder.manifest for folder in self.folders)
        is_by_algo = can_equalise and any(each.column == "algo" for each in unswept)
        equaliser = next(iter(learners)) if is_by_algo else None
        config = members[0].config
        return Ranking(
            results,
            keys,
            title,
            metric,
            best,
            unswept,
            equaliser,
            margin_setting=config.eval.margin,
            is_staged=any(member.config.seeds == "auto" for member in members),
            is_sample=config.sweep.sample is not None,
            allows=members[0].allows,
        )

    @cached_property
    def aggregate(self) -> Aggregate | None:
        """If there are several tasks, and some setting ran in them all."""
        found = Aggregate(self.rankings)
        return found if len(self.rankings) > 1 and found.is_possible else None

    @property
    def judged(self) -> list[Ranking]:
        """The rankings in which keys are judged."""
        return [self.aggregate.ranking, *self.rankings] if self.aggregate else self.rankings

    @cached_property
    def claims(self) -> "list[Ruling]":
        """Judged once, since some of them read every trial's whole curve."""
        from rlbench.analysis import rulings

        return list(rulings.of_study(self))

    def findings(self, ranking: Ranking) -> list[str]:
        return [] if self.space else findings(ranking)

    def verdict(self, ranking: Ranking) -> list[str]:
        if not self.space:
            return verdict(ranking)
        from rlbench.analysis.search import conclusion

        return conclusion(self.folders[0], ranking)

    @property
    def space(self) -> dict[str, Any]:
        """Empty unless this is one search."""
        only = self.folders[0].manifest if len(self.folders) == 1 else {}
        return only.get("search", {}).get("space", {})

    @property
    def axis(self) -> str:
        return "episode" if all(f.manifest["axis"] == "episode" for f in self.folders) else "step"

    def problems(self) -> list[str]:
        """Names each trial that failed or diverged."""
        lines = []
        for row in self.results[self.results["status"].isin(LOST)].to_dict("records"):
            label = " ".join(f"{key}={row[key]}" for key in [*self.keys, "seed"])
            lines.append(f"Trial {row['trial']} ({label}) {row['status']}: {row['error']}")
        return lines

    def remarks(self) -> list[str]:
        """What the user was told as each study began."""
        return list(dict.fromkeys(r for f in self.folders for r in f.manifest.get("remarks", [])))

    def notes(self) -> list[str]:
        total, stopped = len(self.results), int((self.results["status"] == "stopped").sum())
        notes = self.results["note"].dropna().value_counts() if "note" in self.results else {}
        lines = [f"{count} of {total} trials: {note}" for note, count in notes.items()]
        lines += [line for folder in self.folders for line in folder.manifest.get("searches", ())]
        lines += [f"{stopped} of {total} trials have yet to finish."] if stopped else []
        if unequal := settings.differing([folder.manifest["versions"] for folder in self.folders]):
            lines.append(f"These studies ran with different versions of {', '.join(unequal)}.")
        return lines


class Reevaluated(Collection):
    """The results of evaluating a study's policies again, with some settings changed."""

    def __init__(self, folders: Sequence[Folder], results: pd.DataFrame, changes: Settings) -> None:
        super().__init__(folders, changes)
        self.results = results

    @property
    def space(self) -> dict[str, Any]:
        """A search's conclusion is about its own evaluations, not these."""
        return {}

    def _names_a_task(self, key: str) -> bool:
        return key not in self.changes and super()._names_a_task(key)


class Selection(Collection):
    """The configurations that have one of the wanted values of each of some keys."""

    def __init__(
        self, folder: Folder, wanted: Mapping[str, Sequence[Any]], changes: Settings
    ) -> None:
        super().__init__([folder], changes)
        results = folder.results()
        for key, values in wanted.items():
            cells, given = results[self.swept(key)].map(_cell), [_cell(as_cell(v)) for v in values]
            for value in (value for value in given if value not in set(cells)):
                known = listed(list(map(str, cells.unique())), 20)
                raise UserError(f"No configuration has {key}={value}. Choose from {known}.")
            results = results[cells.isin(given)]
        self.results = results
        self.fixed = {key: values[0] for key, values in wanted.items() if len(values) == 1}
        self.keys = [k for k in self.keys if self._names_a_task(k) or k not in self.fixed]

    def swept(self, key: str) -> str:
        if key not in (keys := self.folders[0].swept_keys):
            hint = suggest(key, keys) if keys else "It sweeps nothing."
            raise UserError(f"This study doesn't sweep {key}. {hint}")
        return key


def _cell(value: Any) -> Any:
    """As an index, a list of switches would be read as a mask."""
    return str(value).lower() if isinstance(value, bool) else value
