"""Draws charts with Matplotlib."""

import io
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from rlbench.report.chart import Axis, Chart, Heat, Series
from rlbench.store.files import atomic

_MOST_BANDS = 8
_BELOW: Any = "outside lower center"
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)))
_STYLES: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 1.3},
    "points": {"linestyle": "", "marker": "o", "markersize": 4},
    "linked": {"marker": "o", "markersize": 4},
    "dots": {"linestyle": "", "marker": ".", "markersize": 3, "zorder": 1},
    "guide": {"linestyle": "--", "linewidth": 0.8},
    "path": {"linewidth": 2.5},
}
STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "rlbench",
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titley": 1.02,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
}

Legend = dict[str, Any]
"""What is drawn under each name."""


class NotebookFigure(Figure):
    """A figure that pyplot didn't make needs this to show in a notebook."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", dpi=110)
        return image.getvalue()


def draw(chart: Chart, axes: Axes, inches: tuple[float, float] = (6, 3.8)) -> Legend:
    legend = _heat(chart.heat, axes) if chart.heat else {}
    has_bands = sum(each.style == "line" for each in chart.series) <= _MOST_BANDS
    for series in chart.series:
        legend[series.name] = _series(series, axes, has_bands)
    for letter, axis, length in zip("xy", (chart.x, chart.y), inches, strict=True):
        _axis(axis, letter, axes, length)
    axes.set_title(chart.title)
    axes.tick_params(labelsize=7.5 if chart.y.names else 8.5)
    if not chart.heat:
        axes.grid(alpha=0.25)
    elif chart.heat.is_plan:
        axes.set(aspect="equal", facecolor="#3a3a3a", xticks=[], yticks=[])
    return {name: drawn for name, drawn in legend.items() if name}


def _series(series: Series, axes: Axes, has_bands: bool) -> Any:
    style: dict[str, Any] = {"color": series.colour, "linestyle": _DASHES[series.dash]}
    style |= _STYLES[series.style]
    style |= {"marker": "o"} if series.style == "line" and len(series.x) < 3 else {}
    [line] = axes.plot(series.x, series.y, **style)
    if series.low is None or not np.isfinite(series.low).any():
        return line
    if series.style != "line":
        bars = axes.hlines if series.is_across else axes.vlines
        places = series.y if series.is_across else series.x
        bars(places, series.low, series.high, color=series.colour, linewidth=1.8)
    elif has_bands:
        axes.fill_between(series.x, series.low, series.high, color=series.colour, alpha=0.16, lw=0)
    return line


def _heat(heat: Heat, axes: Axes) -> Legend:
    (low, high), (rows, columns) = heat.limits, heat.values.shape
    x, y = (np.arange(n) if at is None else at for n, at in ((columns, heat.x), (rows, heat.y)))
    halves = [np.ptp(at) / max(1, len(at) - 1) / 2 or 0.5 for at in (x, y)]
    colours = [heat.colours[place % len(heat.colours)] for place in range(len(heat.classes))]
    image = axes.imshow(
        heat.values,
        cmap=ListedColormap(colours) if colours else "viridis",
        vmin=low,
        vmax=high,
        aspect="auto",
        origin="lower",
        interpolation="none",
        extent=(x[0] - halves[0], x[-1] + halves[0], y[0] - halves[1], y[-1] + halves[1]),
    )
    for (row, column), text in np.ndenumerate(np.array(heat.text, ndmin=2)):
        value = heat.values[row, column]
        is_dark = heat.is_plan if np.isnan(value) else value < low + 0.55 * (high - low)
        if text:
            ink = "white" if is_dark else "black"
            axes.text(column, row, text, ha="center", va="center", size=7, color=ink, zorder=4)
    if not colours:
        is_cut = np.fmin.reduce(heat.values, axis=None) < low
        axes.figure.colorbar(
            image, ax=axes, fraction=0.07, label=heat.title, extend="min" if is_cut else "neither"
        )
    return {name: Patch(color=colour) for name, colour in zip(heat.classes, colours, strict=True)}


def _axis(axis: Axis, letter: str, axes: Axes, inches: float) -> None:
    own = getattr(axes, f"{letter}axis")
    own.set_label_text(textwrap.fill(axis.title, max(12, int(15 * (inches - 0.8)))))
    if axis.scale != "linear":
        scale = getattr(axes, f"set_{letter}scale")
        scale("log") if axis.scale == "log" else scale("asinh", linear_width=axis.bend)
        own.set_minor_locator(NullLocator())
    low, high = own.get_data_interval()
    if len(ticks := [tick for tick in axis.ticks if low <= tick <= high]) > 2:
        own.set_ticks(ticks[:: -(-len(ticks) // max(4, int(2.5 * inches)))])
    elif axis.ticks:
        own.set_major_locator(MaxNLocator(4))
    elif letter == "x" and axis.scale == "linear":  # counts of steps make wide labels
        own.set_major_locator(MaxNLocator(max(3, int(1.3 * inches)), steps=[1, 2, 2.5, 5, 10]))
    if axis.names:
        step = -(-len(axis.names) // (12 if letter == "x" else 25))
        names = [cut(name, 20 if letter == "x" else 40) for name in axis.names[::step]]
        is_crowded = sum(map(len, names)) > 60 and "\n" not in "".join(names)
        slant = {"rotation": 20} if letter == "x" and is_crowded else {}
        own.set_ticks(range(0, len(axis.names), step), names, **slant)
    else:
        own.set_major_formatter(FuncFormatter(_tick))
    if axis.limits:
        getattr(axes, f"set_{letter}lim")(axis.limits)


def _tick(value: float, _: int) -> str:
    text = f"{value / 1e6:g}M" if 1e6 <= abs(value) < 1e9 else f"{round(value, 12) + 0:,.6g}"
    return text.replace("-", "−")


def cut(text: str, most: int) -> str:
    lines = text.split("\n")
    return "\n".join(line if len(line) <= most else f"{line[: most - 1]}…" for line in lines)


def _columns(names: Sequence[str], inches: float) -> int:
    return int(np.clip(16 * inches // (8 + max(map(len, names))), 1, 4))


def save(chart: Chart, stem: Path, corner: str = "") -> None:
    """Writes a PNG and an SVG. Matplotlib's own layout would take as long again."""
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(6, 3.8))
        axes = figure.add_axes((0, 0, 1, 1))
        legend = draw(chart, axes)
        names = [cut(name, 85) for name in legend] if len(legend) > 1 else []
        columns = _columns(names or [""], 6)
        height = 3.8 + 0.19 * -(-len(names) // columns)
        height += 0.12 * max((name.count("\n") for name in chart.x.names), default=0)
        left = 0.13 + 0.0105 * np.clip(max(map(len, chart.y.names), default=0) - 5, 0, 35)
        figure.set_figheight(height)
        right = 0.84 if len(figure.axes) > 1 else 0.96
        axes.set_position((left, 1 - 3.25 / height, right - left, 2.9 / height))
        for bar in figure.axes[1:]:
            bar.set_position((0.86, 1 - 3.25 / height, 0.03, 2.9 / height))
        if names:
            figure.legend(legend.values(), names, loc="lower center", ncols=columns)
        figure.text(0.99, 0.995, cut(corner, 90), ha="right", va="top", size=7, color="#555555")
        write(figure, stem.with_name(f"{stem.name}.png"), dpi=130)
        write(figure, stem.with_name(f"{stem.name}.svg"))


def figure_of(charts: Sequence[Chart], size: tuple[float, float] | None) -> Figure:
    """For print: the charts side by side, with one legend."""
    across = min(len(charts), 3, max(1, int(size[0] / 2.2)) if size else 3)
    down = -(-len(charts) // across)
    size = size or (3.5 + 2 * across, 0.4 + 2.9 * down)
    with matplotlib.rc_context(STYLE):
        figure, legend = NotebookFigure(figsize=size, layout="constrained"), Legend()
        for place, chart in enumerate(charts, 1):
            legend |= draw(
                chart, figure.add_subplot(down, across, place), (size[0] / across, size[1] / down)
            )
        if legend:
            columns = _columns(list(legend), size[0])
            figure.legend(legend.values(), legend, loc=_BELOW, ncols=columns)
    return figure


def write(figure: Figure, path: Path, dpi: int = 300) -> None:
    kind = path.suffix[1:].lower()
    options: dict[str, Any] = {
        "png": {"pil_kwargs": {"compress_level": 3}},
        "svg": {"metadata": {"Date": None, "Creator": None}},
        "pdf": {"metadata": {"CreationDate": None}},
    }
    with matplotlib.rc_context(STYLE), atomic(path) as file:
        figure.savefig(file, format=kind, dpi=dpi, **options[kind])
