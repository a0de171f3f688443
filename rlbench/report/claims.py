"""The charts of a study's claims: what each was judged on, and its verdict under each reading."""

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from rlbench.analysis import claims
from rlbench.analysis.claims import Finding
from rlbench.analysis.rulings import Ruling
from rlbench.report.chart import COLOURS, GREY, Axis, Chart, Heat, Series
from rlbench.report.comparisons import dots

_MOST_DOTS = 300  # seeds under one reading
_LETTERS_ACROSS = 70
_CLASSES = (  # each with its verdict on a mean, its verdict on a single run, and its colour
    (claims.HOLDS, claims.TYPICAL, COLOURS[0]),
    (claims.FAILS, claims.OUT_OF_REACH, COLOURS[1]),
    (claims.NO_EFFECT, claims.LUCKY, COLOURS[4]),
    (claims.INCONCLUSIVE, claims.INCONCLUSIVE, GREY),
)


def _readings(findings: Sequence[Finding]) -> Axis:
    names = [", ".join(each.reading.values()) or "seeds" for each in findings]
    return Axis.of_names(", ".join(findings[0].reading), names, downward=True)


def of_claim(ruling: Ruling) -> Chart:
    """The very quantity that judged it."""
    claim, findings = ruling.claim, ruling.findings
    values, rows = np.full((len(findings), _MOST_DOTS), np.nan), np.arange(len(findings))
    for row, each in zip(values, findings, strict=True):
        row[: len(each.values)] = each.values[:_MOST_DOTS]
    series = [dots(values[:, np.isfinite(values).any(axis=0)])]
    if not claim.single_run:
        mean, low, high = np.array([each.estimate for each in findings]).T
        series.append(Series("mean and interval", mean, rows, "points", low, high, is_across=True))
    for words, bound, colour in zip(("least", "most"), claim.bounds, COLOURS[1:], strict=False):
        if np.isfinite(bound):
            name, ends = f"claimed: at {words} {bound:g}", [-0.5, len(rows) - 0.5]
            series.append(Series(name, [bound] * 2, ends, "guide", colour=colour))
    found = f"Measured: {ruling.measured}. Verdict: {ruling.verdict}. {ruling.reason}"
    caption = f"{claim.says} {ruling.rule} {found}".strip()
    return Chart(
        "claim", "", Axis(claims.quantity(claim)), _readings(findings), series, None, caption
    )


def of_readings(rulings: Sequence[Ruling]) -> Iterator[Chart]:
    """One chart, if there are readings."""
    if not (shown := [ruling for ruling in rulings if ruling.has_readings]):
        return
    readings = [each.reading for each in shown[0].findings]
    shown = [ruling for ruling in shown if [f.reading for f in ruling.findings] == readings]
    cells = list(zip(*(ruling.findings for ruling in shown), strict=True))
    places = {verdict: place for place, each in enumerate(_CLASSES) for verdict in each[:2]}
    kinds = sorted({ruling.claim.single_run for ruling in shown})
    heat = Heat(
        np.array([[places[each.verdict] for each in row] for row in cells], float),
        (-0.5, len(_CLASSES) - 0.5),
        "",
        [[each.figure for each in row] for row in cells],
        classes=[", or ".join(dict.fromkeys(each[kind] for kind in kinds)) for each in _CLASSES],
        colours=[each[2] for each in _CLASSES],
    )
    width = max(10, _LETTERS_ACROSS // len(shown) - 3)
    wrapper = textwrap.TextWrapper(min(width, 20), break_on_hyphens=False, max_lines=7)
    wrapper.placeholder, wrapper.break_long_words = "…", False
    names = [wrapper.fill(ruling.claim.says) for ruling in shown]
    figures = ["the measured mean", "the share of seeds that do as well as the single run"]
    yield Chart(
        "readings",
        "Each claim under each reading",
        Axis.of_names("", names),
        _readings(shown[0].findings),
        heat=heat,
        caption=f"A cell gives {', or '.join(figures[kind] for kind in kinds)}.",
    )
