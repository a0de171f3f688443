"""A study's ranking as a table for a paper, in LaTeX or Markdown."""

import re
from collections.abc import Mapping

import pandas as pd

from rlbench.analysis.collection import Collection, Selection
from rlbench.analysis.ranking import Ranking
from rlbench.analysis.tables import display_columns
from rlbench.analysis.wording import as_markdown, short_key, short_label
from rlbench.errors import UserError, suggest

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after a line break they would be its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "–": "--",
    "−": "$-$",
    "†": r"$^\dagger$",
    **{
        s: f"$\\{n}$"
        for s, n in zip("αγελτ", "alpha gamma varepsilon lambda tau".split(), strict=True)
    },
}
_IQM = "IQM is the interquartile mean."
_LEFT_OUT = ("short by", "vs best", "corrected interval", "steps to solve", "optimum")


def table(collection: Collection, top: int | None, labels: Mapping[str, str]) -> pd.DataFrame:
    """Its cells are text, rounded as the intervals allow."""
    if top is not None and top < 1:
        raise UserError("--top takes a count of 1 or more.")
    found = pd.concat([_of_task(each, top) for each in collection.rankings], ignore_index=True)
    found = found.fillna("–")
    known = {*found.columns, *found.to_numpy().ravel()}
    for old in labels.keys() - known:
        raise UserError(f"This table has no heading or cell {old!r}. {suggest(old, found.columns)}")
    return found.replace(dict(labels)).rename(columns=dict(labels))


def _of_task(ranking: Ranking, top: int | None) -> pd.DataFrame:
    columns = display_columns(ranking, top or len(ranking.table))
    is_worse = ranking.gaps.first_is_better & ranking.has_enough
    columns["rank"] = [
        rank + "†" * bool(worse) for rank, worse in zip(columns["rank"], is_worse, strict=False)
    ]
    found = {"task": [ranking.title] * len(columns["rank"])} if ranking.title else {}
    for name, cells in columns.items():
        if name in ranking.keys:
            found[short_key(name, ranking.keys)] = cells
        elif name not in _LEFT_OUT:
            found[ranking.measure if name == ranking.metric else name] = [
                re.sub(r"(?<![\w.])-(?=\d)", "−", cell) for cell in cells
            ]
    return pd.DataFrame(found)


def caption(selection: Selection, found: pd.DataFrame) -> str:
    measures = " or ".join(dict.fromkeys(ranking.measure for ranking in selection.rankings))
    only = f"With {short_label(selection.fixed)}. " * bool(selection.fixed)
    has_dagger = any("†" in cell for cell in found.to_numpy().ravel())
    dagger = " † Clearly worse than the first, at 5% corrected for all pairs." * has_dagger
    return f"{only}Ranked by the {measures}, averaged over seeds. {_IQM}{dagger}"


def latex(found: pd.DataFrame, words: str) -> str:
    def escaped(text: str) -> str:
        return "".join(_LATEX.get(sign, sign) for sign in " ".join(text.split()))

    head, *body = (
        " & ".join(map(escaped, row)) + r" \\" for row in [found.columns, *found.to_numpy()]
    )
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{escaped(words)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",  # only ever shrinks
        rf"\begin{{tabular}}{{{'r' * found.shape[1]}}}",
        *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def markdown(found: pd.DataFrame, words: str) -> str:
    head, *body = (
        f"| {' | '.join(map(as_markdown, row))} |" for row in [found.columns, *found.to_numpy()]
    )
    return "\n".join([head, "|--:" * found.shape[1] + "|", *body, "", as_markdown(words), ""])
