"""The report's plots. Each function draws one onto the axes that it is given."""

import io
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, NullFormatter

from rlbench.analysis import statistics
from rlbench.analysis.curves import Curve
from rlbench.analysis.effects import Effect, ordered
from rlbench.analysis.ranking import Ranking
from rlbench.analysis.wording import number
from rlbench.store.files import atomic

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b3294", "#333333")
"""After Okabe and Ito, so that colour-blind readers can tell them apart."""

_MOST_RANKED = 25
_STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "rlbench",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titley": 1.02,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
}

Draw = Callable[[Axes], None]


def save(draw: Draw, stem: Path, corner: str = "") -> str:
    """Writes a PNG and an SVG, and returns the SVG."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(6, 3.8))
        draw(figure.add_axes((0.12, 0.13, 0.85, 0.78)))
        figure.text(0.99, 0.99, shorten(corner), ha="right", va="top", size=7, color="#555555")
        with atomic(stem.with_name(f"{stem.name}.png")) as file:
            figure.savefig(file, format="png", dpi=130, pil_kwargs={"compress_level": 3})
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    with atomic(stem.with_name(f"{stem.name}.svg")) as file:
        file.write(svg.getvalue())
    return svg.getvalue().decode()


def shorten(label: str, most: int = 90) -> str:
    """Gives up the keys' groups, then the keys, and only then the values."""
    for needless in (r"(?<!\S)algo\.", r"(?<!\S)[\w.]+\.(?=\w+=)", r"(?<!\S)[\w.]+="):
        label = re.sub(needless, "", label)
        if len(label) <= most:
            return label
    return f"{label[: most - 1]}…"


def legend_below(axes: Axes, lines: Sequence[Any], labels: Sequence[str]) -> None:
    """Grows the figure to make room, so that the legend hides no curve."""
    columns = min(3, max(1, 96 // (8 + max(map(len, labels)))))
    figure: Any = axes.figure
    extra = 0.19 * -(-len(labels) // columns) + 0.05
    height = figure.get_figheight()
    figure.set_figheight(height + extra)
    left, bottom, width, tall = axes.get_position().bounds
    axes.set_position(
        (
            left,
            (bottom * height + extra) / (height + extra),
            width,
            tall * height / (height + extra),
        )
    )
    figure.legend(lines, labels, loc="lower center", ncols=columns)


def curves(
    axes: Axes, named: Mapping[str, Curve], title: str, axis: str, optimum: float = np.nan
) -> None:
    """`named` runs from best to worst. Of many, the best few and the worst get a colour."""
    labels = list(named)
    shown = labels if len(labels) <= len(COLOURS) else [*labels[:5], labels[-1]]
    for label in labels[5:-1] if shown != labels else ():
        axes.plot(named[label].x, named[label].mean, color="#c4c4c4", linewidth=0.5, zorder=1)
    lines = []
    for label, colour in zip(shown, COLOURS, strict=False):
        x, mean, margin = named[label]
        marker = "o" if len(x) < 3 else None
        lines += axes.plot(x, mean, color=colour, linewidth=1.3, marker=marker)
        if np.isfinite(margin).any():
            axes.fill_between(
                x, mean - margin, mean + margin, color=colour, alpha=0.16, linewidth=0
            )
    values = np.concatenate([curve.mean for curve in named.values()])
    if np.isfinite(optimum):
        lines.append(axes.axhline(optimum, color="black", linestyle="--", linewidth=0.8))
        shown = [*shown, f"optimum, {number(optimum)}"]
    _scale_to_fit(axes, values)
    axes.set(title=title, xlabel=f"{axis}s")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.25)
    if len(shown) > 1:
        if len(labels) > len(COLOURS):
            shown[5] = f"last: {shown[5]}"
        legend_below(axes, lines, [shorten(label) for label in shown])


def _scale_to_fit(axes: Axes, values: statistics.Array) -> None:
    """A few huge values would flatten all the rest on a linear scale."""
    sizes = np.abs(values[values != 0])
    if not len(sizes) or sizes.max() < 100 * np.median(sizes):
        return
    if values.min() > 0:
        axes.set_yscale("log")
        axes.set_ylim(values.min() / 1.5, values.max() * 1.5)
    else:
        axes.set_yscale(
            "symlog", linthresh=10 ** np.ceil(np.log10(max(np.median(sizes), sizes.max() / 1e6)))
        )
        axes.set_ylim(values.min() * 1.5, max(values.max() * 1.5, np.median(sizes) / 5))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.set_ylabel("logarithmic scale")


def with_losses(ranked: Ranking, place: int, most: int = 80) -> str:
    lost = ranked.table["lost"].iat[place]
    return shorten(ranked.labels[place], most) + (f" ({lost} lost)" if lost else "")


def ranking(axes: Axes, ranked: Ranking) -> None:
    table = ranked.table[ranked.table["seeds"] + ranked.table["lost"] > 0].head(_MOST_RANKED)
    labels = [with_losses(ranked, place, 40) for place in table.index]
    left = min(0.5, 0.04 + 0.0108 * max(map(len, labels)))
    rows = np.arange(len(table))
    axes.set_position((left, 0.13, 0.97 - left, 0.78))
    scores = ranked.scores.loc[table["configuration"]].to_numpy()[:, :100]
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, scores.shape)
    axes.plot(scores.ravel(), (rows[:, None] + jitter).ravel(), ".", color="#b0b0b0", markersize=3)
    axes.hlines(rows, table["low"], table["high"], color=COLOURS[0], linewidth=2, zorder=3)
    axes.plot(table["mean"], rows, "o", color=COLOURS[0], markersize=4, zorder=4)
    axes.set_yticks(rows, labels, fontsize=7.5)
    axes.set(ylim=(len(table) - 0.5, -0.5), xlabel=f"{ranked.measure}; a grey dot is a seed")
    axes.set_title("Ranking" if len(ranked.table) <= _MOST_RANKED else f"The best {_MOST_RANKED}")


def sensitivity(axes: Axes, effect: Effect) -> None:
    ranked, key, levels = effect.ranking, effect.key, effect.values
    mean, low, high = statistics.mean_intervals(effect.by_seed)
    x, is_numeric = np.arange(len(levels)), not any(isinstance(v, str) for v in levels)
    lost = ranked.table.groupby(key, sort=False)["lost"].sum().loc[levels].to_numpy()
    for place in x[np.isnan(mean) & (lost > 0)][:12]:
        axes.text(
            place, 0.03, f"{lost[place]} lost", ha="center", transform=axes.get_xaxis_transform()
        )
    lines = [
        axes.errorbar(
            x,
            mean,
            np.abs([mean - low, high - mean]),
            color=COLOURS[0],
            marker="o",
            markersize=4,
            capsize=3,
            linestyle="-" if is_numeric else "",
        )
    ]
    label_levels(axes, levels)
    axes.set(title=f"{ranked.measure.capitalize()} by {key}", xlabel=key, xlim=(-0.5, len(x) - 0.5))
    axes.grid(alpha=0.25, axis="y")
    if len(ranked.keys) > 1:
        best = ranked.table.groupby(key, sort=False)["mean"].max().loc[levels]
        lines += axes.plot(
            x, best, color=COLOURS[1], marker="^", markersize=4, linestyle=":" if is_numeric else ""
        )  # type: ignore[arg-type]
        legend_below(axes, lines, ["averaged over the other settings", "with the best of them"])


def label_levels(axes: Axes, levels: list[Any]) -> None:
    step = -(-len(levels) // 12)
    labels = [shorten(str(level), 20) for level in levels[::step]]
    size = 9 if sum(map(len, labels)) < 55 else 6.5
    axes.set_xticks(range(0, len(levels), step), labels, fontsize=size)


def heat_map(axes: Axes, ranked: Ranking, down: str, across: str) -> None:
    rows, columns = ordered(ranked.table[down]), ordered(ranked.table[across])
    cells = ranked.table.groupby([down, across], sort=False)
    # A cell has a mean only if it has one for every combination of the other keys.
    whole = cells["mean"].mean().where(cells["mean"].count() == cells.size().max())
    means, lost = (
        column.unstack().reindex(index=rows, columns=columns).to_numpy(float)
        for column in (whole, cells["lost"].sum())
    )
    axes.set_position((0.2, 0.13, 0.72, 0.78))
    # One disastrous cell shouldn't leave all the others the same colour.
    known = means[np.isfinite(means)] if np.isfinite(means).any() else np.zeros(1)
    floor = np.quantile(known, 0.2) if means.size > 16 else known.min()
    floor = floor if floor < known.max() else known.min()
    image = axes.imshow(
        means, cmap="viridis", aspect="auto", origin="lower", vmin=floor, interpolation="none"
    )
    axes.figure.colorbar(
        image, ax=axes, fraction=0.09, extend="min" if floor > known.min() else "neither"
    )
    if max(means.shape) <= 12:
        for (row, column), value in np.ndenumerate(means):
            colour = "black" if not value < floor + 0.55 * (known.max() - floor) else "white"
            text = f"{value:.3g}" if abs(value) < 100 else f"{value:.0f}"
            if np.isnan(value):
                text = f"{lost[row, column]:.0f} lost" if lost[row, column] > 0 else "–"
            axes.text(column, row, text, ha="center", va="center", fontsize=7, color=colour)
    label_levels(axes, columns)
    step = -(-len(rows) // 15)
    axes.set_yticks(range(0, len(rows), step), [shorten(str(row), 14) for row in rows[::step]])
    averaged = ", averaged over the other settings" if len(ranked.keys) > 2 else ""
    axes.set(title=f"{ranked.measure.capitalize()}{averaged}", xlabel=across, ylabel=down)
