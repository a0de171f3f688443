"""Reads overrides with Hydra's parser, and spells out what a sweep runs over."""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, cast

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, Override, Quote, QuotedString, Sweep
from hydra.errors import HydraException

from rlbench.config.trees import flatten
from rlbench.errors import UserError

MAX_TRIALS = 1_000_000

_TEXT_KEYS = re.compile(
    r"out|hydra\.(run\.dir|sweep\.dir|job\.name)|env\.symbols\.\w+"
    r"|mlflow\.(uri|experiment|name|note|tags\.[\w.-]+)"
)
_PATH_KEYS = ("env.file", "env.id")


@dataclass(frozen=True)
class Setting:
    """One key with one value."""

    key: str
    value: Any
    text: str  # as Hydra takes it


@dataclass(frozen=True)
class Axis:
    key: str
    settings: list[Setting]
    swept: bool


def overlap(key: str, other: str) -> bool:
    """Whether they are the same key, or one holds the other."""
    return f"{key}.".startswith(f"{other}.") or f"{other}.".startswith(f"{key}.")


def new_parser(loader: Any = None) -> OverridesParser:
    """Hydra's, with NumPy's ways to space values evenly."""
    parser = OverridesParser.create(loader)
    for function in (geomspace, linspace, logspace):
        parser.functions.register(function.__name__, function)
    return parser


def geomspace(start: int | float, stop: int | float, num: int) -> ChoiceSweep:
    if min(start, stop) <= 0:
        raise ValueError("both ends should be above 0")
    values = _spaced(math.log(start), math.log(stop), num, math.exp)
    return _rounded(values, start, stop, whole=type(start) is type(stop) is int)


def linspace(start: int | float, stop: int | float, num: int) -> ChoiceSweep:
    values = [round(value, 12) for value in _spaced(start, stop, num, float)]
    return _rounded(values, start, stop, whole=all(value.is_integer() for value in values))


def logspace(start: int | float, stop: int | float, num: int) -> ChoiceSweep:
    raise ValueError("give the values themselves to geomspace, as in geomspace(1e-4,1e-1,4)")


def _spaced(start: float, stop: float, count: int, scale: Callable[[float], float]) -> list[float]:
    if not (2 <= count <= MAX_TRIALS and math.isfinite(stop - start)):
        raise ValueError(f"it takes two finite ends, and a count from 2 to {MAX_TRIALS:,}")
    return [scale(start + (stop - start) * i / (count - 1)) for i in range(count)]


def _rounded(values: list[float], start: float, stop: float, whole: bool) -> ChoiceSweep:
    """To as few digits as keep each value within a twentieth of a step, and at least three."""
    step = min(abs(b - a) / max(abs(a), abs(b), 1e-300) for a, b in itertools.pairwise(values))
    digits = max(3, 2 - math.floor(math.log10(step or 1)))
    inner = [round(value) if whole else float(f"{value:.{digits}g}") for value in values[1:-1]]
    kind = int if whole else float
    return ChoiceSweep(list=[kind(start), *inner, kind(stop)])


def read_axis(parser: OverridesParser, line: str) -> Axis:
    override = parse(parser, line)
    key = override.key_or_group
    if not override.is_sweep_override():
        return Axis(key, [Setting(key, override.value(), override.input_line or line)], False)
    if not override.is_discrete_sweep():
        raise UserError(f"{line}: a sweep needs a list of values, such as 1,2,3 or range(1,4).")
    if override.is_range_sweep() and "log" in cast(Sweep, override._value).tags:
        raise UserError(f"{line}: a range takes equal steps. Write geomspace(first,last,count).")
    prefix = override.get_key_element()
    singles = [parse(parser, f"{prefix}={value}") for value in _values(override, line)]
    if not singles:
        raise UserError(f"{line}: this sweep has no values.")
    return Axis(key, [Setting(key, one.value(), one.input_line or "") for one in singles], True)


def read_changes(lines: Sequence[str], allowed: Sequence[str], command: str) -> dict[str, Any]:
    return read_sweep(lines, allowed, command, ())[0][0]


def read_sweep(
    lines: Sequence[str], allowed: Sequence[str], command: str, may_vary: Sequence[str]
) -> tuple[list[dict[str, Any]], list[str]]:
    """The changes for each combination, and the swept keys. Only `may_vary` can be swept."""
    parser, axes = new_parser(), {}
    for line in lines:
        axis = read_axis(parser, line)
        if axis.swept and not any(overlap(axis.key, key) for key in may_vary):
            but = f", but for {' and '.join(may_vary)}" * bool(may_vary)
            raise UserError(f"{line}: `rlbench {command}` takes one value for each key{but}.")
        if axis.key.partition(".")[0] not in allowed:
            raise UserError(f"{line}: `rlbench {command}` can change only {', '.join(allowed)}.")
        axes[axis.key] = axis
    choices = itertools.product(*(axis.settings for axis in axes.values()))
    changes = [dict(flatten({s.key: s.value for s in settings})) for settings in choices]
    return changes, [key for key, axis in axes.items() if axis.swept]


def parse(parser: OverridesParser, line: str) -> Override:
    key, equals, value = line.partition("=")
    if not (bare_key := key.lstrip("+")).lstrip("~"):
        raise UserError(f"{line!r} isn't key=value: it has no key.")
    is_plain = value not in ("null", "") and value[0] not in "'\""
    if is_plain and _TEXT_KEYS.fullmatch(bare_key):
        line = f"{key}={_quote(value)}"  # `out=1e3` names a folder, and `#` is a wall
    elif (
        is_plain
        and (bare_key in _PATH_KEYS or names_a_file(bare_key, value))
        and not re.match(r"\$\{|choice\(", value)
    ):
        line = f"{key}={','.join(map(_quote, value.split(',')))}"
    try:
        return parser.parse_overrides([line])[0]
    except HydraException as error:
        if not equals:
            raise UserError(
                f"{line!r} isn't key=value. If it belongs to the setting before it, "
                "remove the space or put the whole setting in quotes."
            ) from None
        if found := re.search(r"ValueError while evaluating '\w+space\(.*\)': (.*)", str(error)):
            raise UserError(f"{line}: {found[1]}.") from None
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UserError(
            f"Can't read {line} ({cause}). If the value is text, quote it: \"{key}='{value}'\"."
        ) from None


def names_a_file(key: str, value: Any) -> bool:
    return key == "experiment" and bool(re.search(r"\.ya?ml$|^[./~]", str(value)))


def _quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _values(override: Override, line: str) -> list[str]:
    sweep: Any = override._value
    if not override.is_range_sweep():
        return [str(value) for value in override.sweep_string_iterator()]
    if sweep.step == 0 or not all(map(math.isfinite, (sweep.start, sweep.stop, sweep.step))):
        raise UserError(f"{line}: a range needs finite ends and a step other than 0.")
    # In binary, range(0.1,0.4,0.1) would hold 0.30000000000000004 and 0.4.
    start, stop, step = (
        Decimal(f"{x:.15g}" if isinstance(x, float) else x)
        for x in (sweep.start, sweep.stop, sweep.step)
    )
    count = math.ceil((stop - start) / step)
    if count > MAX_TRIALS:
        raise UserError(
            f"{line}: {count:,} values are too many; a study has at most {MAX_TRIALS:,} trials."
        )
    kind = float if float in map(type, (sweep.start, sweep.stop, sweep.step)) else int
    return [str(kind(start + i * step)) for i in range(count)]
