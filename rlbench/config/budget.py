"""The budget, and the defaults that follow it. Each function returns the keys to change."""

import itertools
import re
from collections.abc import Mapping
from typing import Any

from rlbench.config import schema
from rlbench.config.origins import DEFAULT, Origins
from rlbench.config.validation import checked
from rlbench.errors import UserError
from rlbench.sections import Section

LIMITS = ("steps", "episodes", "seconds")
SCHEDULES = ("algo.epsilon", "algo.alpha_schedule", "algo.priority.correction", "algo.temperature")

Values = Mapping[str, Any]
"""By full key."""


class _BudgetOnly(Section):
    budget: schema.Budget


def replaced_limits(values: Values, origins: Origins) -> dict[str, Any]:
    """Whoever gives a limit last gives the whole budget, or an earlier limit could end it first."""
    keys = [key for name in LIMITS if values.get(key := f"budget.{name}") is not None]
    levels = {key: origins.get(key, DEFAULT).level for key in keys}
    replaced = [key for key in keys if levels[key] < max(levels.values())]
    absent = {f"budget.{name}" for name in LIMITS}.difference(keys).union(replaced)
    referring = [key for key in origins if "${" in str(values.get(key))]
    for key, limit in itertools.product(referring, absent):
        if f"${{{limit}}}" in str(values[key]):
            hint = ", or write a share such as 100%" * key.endswith(".duration")
            raise UserError(f"{key} refers to {limit}, which this budget lacks. Give it{hint}.")
    return dict.fromkeys(replaced)


def named_units(values: Values) -> dict[str, Any]:
    """A duration of `${budget.episodes}` counts episodes."""
    return {
        f"{name}.unit": found[1]
        for name in SCHEDULES
        if (found := re.fullmatch(r"\$\{budget\.(\w+)\}", str(values.get(f"{name}.duration"))))
        and values.get(f"{name}.unit") == "auto"
    }


def counted_shares(tree: Mapping[str, Any], values: Values, usual: str = "steps") -> dict[str, Any]:
    """Turns shares of the budget into counts, so that a stored study's schedules never move.

    Of several limits, a share is of the `usual` one, which the defaults were tuned in.
    """
    budget = checked(_BudgetOnly, {"budget": tree.get("budget")}).budget
    limits = {name: limit for name in (usual, *LIMITS) if (limit := getattr(budget, name))}
    changes: dict[str, Any] = {}
    for name in SCHEDULES:
        if f"{name}.duration" in values:
            changes |= _schedule(name, values, limits)
    return changes


def shorter_warmup(values: Values, origins: Origins) -> dict[str, Any]:
    """A default warm-up leaves at least half of a small budget for learning."""
    if "algo.warmup" in origins or "algo.warmup" not in values or not values["budget.steps"]:
        return {}
    return {"algo.warmup": min(values["algo.warmup"], int(float(values["budget.steps"])) // 2)}


def _schedule(name: str, values: Values, limits: dict[str, float]) -> dict[str, Any]:
    duration, unit = values[f"{name}.duration"], values.get(f"{name}.unit")
    share = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?%", str(duration))
    is_timed = values.get(f"{name}.decay") is None and values.get(f"{name}.kind") != "constant"
    first = next(iter(limits))
    if unit == "auto":
        unit = first if share and values.get(f"{name}.decay") is None else "steps"
    if share:
        if is_timed and unit not in limits:
            raise UserError(
                f"{name}.unit={unit}: the schedule lasts {duration} of a budget that counts "
                f"{first}. Give {name}.duration as a number of {unit}."
            )
        duration = float(share[1]) / 100 * limits.get(str(unit), limits[first])
        duration = max(duration, 0.001) if unit == "seconds" else max(round(duration), 1)
    return {f"{name}.duration": duration, f"{name}.unit": unit}


def unit_notes(given: Values, values: Values, origins: Origins) -> list[str]:
    """Says which unit a schedule counts, where the user could well expect the other."""
    if values.get("budget.episodes") is None:
        return []
    if values.get("budget.steps") is not None:
        return [
            f"{name} follows budget.{values[f'{name}.unit']}, of your two limits. "
            f"To follow the other, set {name}.unit."
            for name in SCHEDULES[:2]
            if "%" in str(given.get(f"{name}.duration")) and given[f"{name}.unit"] == "auto"
            if given[f"{name}.kind"] != "constant" and given[f"{name}.decay"] is None
        ]
    return [
        f"{key} counts steps, and the budget episodes. To count episodes, add {name}.unit=episodes."
        for name in SCHEDULES
        for key in (f"{name}.duration", f"{name}.decay")
        if key in origins and f"{name}.unit" not in origins
        if values.get(key) is not None and values[f"{name}.unit"] == "steps"
    ]
