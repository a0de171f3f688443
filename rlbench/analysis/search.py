"""What a hyperparameter search has shown."""

import shlex
from collections.abc import Iterator

import numpy as np

from rlbench.analysis.collection import Collection
from rlbench.analysis.evidence import TINY, contrast
from rlbench.analysis.ranking import Ranking
from rlbench.analysis.verdict import score
from rlbench.analysis.wording import number, with_span
from rlbench.errors import UserError
from rlbench.store.folder import TUNED, Folder


def final_evaluation(folder: Folder) -> Folder:
    """What stands for a study in a comparison. A search's candidates are flattered."""
    if "search" not in folder.manifest:
        return folder
    if (final := _finished_evaluation(folder, Collection([folder]).rankings[0])) is None:
        raise UserError(f"{folder.path} is an unfinished search. Finish it with `rlbench resume`.")
    return final


def _finished_evaluation(search: Folder, candidates: Ranking) -> Folder | None:
    final = search.winner(int(candidates.table["configuration"].iat[0]))
    return final if final.is_study and (final.results()["status"] != "stopped").all() else None


class FinalEvaluation:
    """The winner against the starting settings, on fresh seeds."""

    def __init__(self, folder: Folder) -> None:
        [self.ranking] = Collection([folder]).rankings
        table, evidence = self.ranking.table, self.ranking.evidence
        places = [int(table.index[table["settings"] == name][0]) for name in ("tuned", "starting")]
        self.rows = table.loc[places]
        tuned, starting = (evidence.at([place]) for place in places)
        self.gain, self.loss = contrast(tuned, starting), contrast(starting, tuned)

    @property
    def is_worse(self) -> bool:
        """Clearly or not: nothing speaks for leaving the starting settings."""
        tuned, starting = self.rows["lost"]
        scores_less = self.gain.value < -TINY and not self.gain.second_is_lost_more
        return bool(tuned > starting or scores_less)

    def sentences(self) -> Iterator[str]:
        for _, row in self.rows.iterrows():
            count, name = int(row["seeds"] + row["lost"]), row["settings"]
            if row["lost"]:
                yield f"On {count} fresh seeds, the {name} settings lost {row['lost']} trials."
                continue
            solved = f"; {count * (1 - row['failure_rate']):.0f} reach {number(row['threshold'])}"
            yield (
                f"On {count} fresh seeds, the {name} settings' {self.ranking.measure} is "
                f"{score(row)}{solved if np.isfinite(row['threshold']) else ''}."
            )
        is_gain, is_loss = (
            self.ranking.has_enough and gap.first_is_better for gap in (self.gain, self.loss)
        )
        finding = "a gain" if is_gain else "a loss" if is_loss else "no clear difference"
        if self.ranking.is_equal.any():
            finding = f"no difference beyond the margin of {number(self.ranking.margin)}"
        if self.rows["lost"].any():
            yield f"Counting the lost trials, tuning made {finding}."
        else:
            safe = self.gain.safe_low, self.gain.safe_high
            ends = self.gain.bounds if self.ranking.is_equal.any() else safe
            gain = with_span(self.gain.value, *map(float, ends))
            yield f"Tuned minus starting is {gain}: {finding}."


def conclusion(search: Folder, candidates: Ranking) -> list[str]:
    said = [
        f"The best of {len(candidates.table)} candidates is {candidates.labels[0]}. It scored "
        f"{number(candidates.table['mean'].iat[0])} in the search, which being picked flatters."
    ]
    if (folder := _finished_evaluation(search, candidates)) is None:
        return [*said, "It has yet to be measured on fresh seeds."]
    final, own = FinalEvaluation(folder), shlex.quote(str(search.path / TUNED.parts[0]))
    advice = f"To use it: rlbench train --config-dir {own} experiment={TUNED.stem}"
    if final.is_worse:
        advice = "It did worse on fresh seeds, so keep the starting settings."
    return [*said, *final.sentences(), advice]
