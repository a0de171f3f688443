"""Numbers and names as the terminal and the report show them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rlbench.analysis import statistics

_SYMBOLS = {"algo.alpha": "α", "algo.gamma": "γ", "algo.tau": "τ", "algo.trace": "λ"}
_SPEAKING = ("algo", "env", "reward", "settings", "experiment")  # their values need no key


def number(value: float) -> str:
    if np.isnan(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{round(value, 9) + 0:.4g}"


def within(value: float, low: float, high: float) -> str:
    """With only the digits that this interval supports."""
    if np.isnan(value) or not 1e-9 < high - low < np.inf:
        return number(value)
    decimals = max(0, -int(np.floor(np.log10((high - low) / 2 / 3))))
    if value and value in (low, high) and not round(value, decimals):  # which side of 0 matters
        return f"{value:.1g}"
    return f"{round(value, decimals) + 0:,.{decimals}f}"


def span(low: float, high: float) -> str:
    return "–" if np.isnan(low) else f"{within(low, low, high)} to {within(high, low, high)}"


def with_span(value: float, low: float, high: float) -> str:
    return f"{within(value, low, high)} ({span(low, high)})"


def percent(share: float) -> str:
    return "–" if np.isnan(share) else f"{share:.1%}" if 0 < share < 0.01 else f"{share:.0%}"


def unseen_failures(seeds: int) -> str:
    rate = percent(float(statistics.highest_rate(0, seeds)))
    return f"{seeds:,} seeds can't rule out a failure rate of up to {rate}"


def listed(items: Sequence[str], most: int) -> str:
    more = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return ", ".join([*items[:most], *more])


def short_key(key: str, keys: Sequence[str] = ()) -> str:
    """As short as still tells it from the other keys."""
    short = key.removeprefix("algo.").removeprefix("env.kwargs.").removeprefix("env.")
    is_taken = any(other != key and f".{other}".endswith(f".{short}") for other in keys)
    return _SYMBOLS.get(key) or (key if is_taken else short.replace("epsilon.", "ε."))


def short_label(values: Mapping[str, Any]) -> str:
    keys = list(values)
    return " ".join(
        str(value) if key in _SPEAKING else f"{short_key(key, keys)}={value}"
        for key, value in values.items()
    )


def as_markdown(text: str) -> str:
    """One line, in which nothing is markup."""
    return re.sub(
        r"[\\`*\[\]|<>&$~]|(?<![^\W_])_|_(?![^\W_])|^#", r"\\\g<0>", " ".join(text.split())
    )
