"""Numbers as the terminal and the report show them."""

from collections.abc import Sequence

import numpy as np

from rlbench.analysis import statistics


def number(value: float) -> str:
    if np.isnan(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{round(value, 9) + 0:.4g}"


def span(low: float, high: float) -> str:
    if number(low) == number(high) and high - low > 1e-9:  # rounding mustn't look like certainty
        decimals = 1 - int(np.floor(np.log10(high - low)))
        return f"{low:,.{max(0, decimals)}f} to {high:,.{max(0, decimals)}f}"
    return "–" if np.isnan(low) else f"{number(low)} to {number(high)}"


def percent(share: float) -> str:
    return "–" if np.isnan(share) else f"{share:.1%}" if 0 < share < 0.01 else f"{share:.0%}"


def unseen_failures(seeds: int) -> str:
    rate = percent(float(statistics.highest_rate(0, seeds)))
    return f"{seeds:,} seeds can't rule out a failure rate of up to {rate}"


def listed(items: Sequence[str], most: int) -> str:
    more = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return ", ".join([*items[:most], *more])
