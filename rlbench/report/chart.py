"""What a chart shows, as plain data. Matplotlib draws it in files, and Plotly on the page."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from rlbench.analysis.statistics import Array

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b3294", "#333333")
"""After Okabe and Ito, so that colour-blind readers can tell them apart."""
GREY = "#b0b0b0"


@dataclass(frozen=True)
class Axis:
    title: str = ""  # without one or names, it isn't drawn
    names: Sequence[str] = ()  # of the places 0, 1, 2…
    scale: Literal["linear", "log", "bent"] = "linear"
    bend: float = 1  # a bent scale is linear up to about this size, and logarithmic beyond
    limits: tuple[float, float] | None = None

    @classmethod
    def for_values(cls, title: str, values: Array) -> "Axis":
        """A few huge values would flatten all the rest on a linear scale."""
        values = values[np.isfinite(values)]
        sizes = np.abs(values[values != 0])
        if not len(sizes) or sizes.max() < 15 * (usual := np.median(sizes)):
            return cls(title)
        if values.min() > 0:
            least = max(values.min(), usual / 1e6)  # a band may reach nearly 0
            return cls(f"{title}, log scale", scale="log", limits=(least / 2, values.max() * 2))
        bend = 10 ** np.round(np.log10(max(usual, sizes.max() / 1e6)))
        return cls(f"{title}, symlog scale", scale="bent", bend=float(bend))

    @property
    def ticks(self) -> list[float]:
        """For a bent scale, about evenly spaced on it."""
        sizes = self.bend * np.array([0.5, 1, 2, 5, 10, 20, 50, 100, 1e3, 1e4, 1e5, 1e6])
        return [*-sizes[::-1], 0.0, *sizes] if self.scale == "bent" else []

    @classmethod
    def of_names(cls, title: str, values: Sequence[Any], downward: bool = False) -> "Axis":
        limits = -0.5, len(values) - 0.5
        return cls(title, list(map(str, values)), limits=limits[::-1] if downward else limits)


@dataclass(frozen=True)
class Series:
    name: str  # for the legend, unless it is empty
    x: Any
    y: Any
    style: Literal["line", "points", "linked", "dots", "guide", "path"] = "line"
    low: Any = None  # a line's band, or the bars of points
    high: Any = None
    colour: str = COLOURS[0]
    dash: int = 0
    is_across: bool = False  # whether the bars run along x
    notes: Sequence[str] = ()  # for each point, when the pointer is over it


@dataclass(frozen=True)
class Heat:
    values: Array  # [row, column]; NaN leaves the background
    limits: tuple[float, float]
    title: str
    text: Sequence[Sequence[str]] = ()
    x: Any = None  # the cells' centres, if they aren't 0, 1, 2…
    y: Any = None
    classes: Sequence[str] = ()  # the names of the values 0, 1, 2…, if they aren't amounts
    is_plan: bool = False  # square cells, with walls for a background
    colours: Sequence[str] = COLOURS  # of the classes


@dataclass(frozen=True)
class Chart:
    name: str  # of its files
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series] = field(default_factory=list)
    heat: Heat | None = None
    caption: str = ""


def look(place: int) -> dict[str, Any]:
    """Once the colours run out, dashes tell lines apart."""
    return {"colour": COLOURS[place % len(COLOURS)], "dash": place // len(COLOURS) % 3}


def as_json(value: Any) -> Any:
    """For `json.dumps`. Five digits are more than a screen shows."""
    if isinstance(value, Axis | Series | Heat | Chart):
        return vars(value) | ({"ticks": value.ticks} if isinstance(value, Axis) else {})
    array = np.asarray(value)
    if array.dtype.kind != "f":
        return array.tolist()
    is_known = np.isfinite(array)
    spread = np.ptp(array[is_known]) if is_known.any() else 0
    sizes = np.abs(np.where(is_known & (array != 0), array, 1)).clip(1e-200, spread or np.inf)
    scale = 10.0 ** (4 - np.floor(np.log10(sizes)).clip(-200, 4))
    return np.ma.array(np.round(array * scale) / scale, mask=~is_known).tolist()
