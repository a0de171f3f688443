"""What the config's sections are made of. Environments and algorithms each define their own.

The values and their meanings are in conf/. Stored studies may lack a key that has a default.
"""

import functools
import importlib
import pkgutil
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

T = TypeVar("T")


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def names_a_function(value: str) -> str:
    module, _, function = value.partition(":")
    if module.endswith(".py") or not all(n.isidentifier() for n in (*module.split("."), function)):
        raise ValueError("should be module:function, such as my_code:shape for my_code.py")
    return value


Number = Annotated[float, BeforeValidator(_not_a_switch)]
Whole = Annotated[int, Field(ge=0, le=2**60), BeforeValidator(_not_a_switch)]
Count = Annotated[int, Field(ge=1, le=2**60), BeforeValidator(_not_a_switch)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_not_a_switch)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_not_a_switch)]
Reference = Annotated[str, AfterValidator(names_a_function)]
Unit = Literal["steps", "episodes", "updates"]
Rate = Annotated[float, Field(gt=0, le=1), BeforeValidator(_not_a_switch)]

_VARYING = object()
Varying = Annotated[T, _VARYING]
"""A setting that fixes no shape, so trials that differ in it can share a block."""


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    def value_at(self, key: str, default: Any = None) -> Any:
        """By a key with dots. The default stands for no such setting, or a group of them."""
        value: Any = self
        for name in key.split("."):
            settings = vars(value) if isinstance(value, Section) else value
            if not isinstance(settings, dict) or name not in settings:
                return default
            value = settings[name]
        return default if isinstance(value, Section) else value

    def shapes(self) -> tuple[object, ...]:
        """The settings that aren't `Varying`."""
        values = map(self.__dict__.__getitem__, _fixing_shapes(type(self)))
        return tuple(
            v.shapes() if isinstance(v, Section) else repr(v) if isinstance(v, dict | tuple) else v
            for v in values
        )


@functools.cache
def _fixing_shapes(section: type[Section]) -> list[str]:
    return [name for name, field in section.model_fields.items() if _VARYING not in field.metadata]


@functools.cache
def kinds[Kind: "Section"](base: type[Kind], key: str) -> dict[str, type[Kind]]:
    """The subclasses in the base's package, by each value that they allow for this key."""
    package = importlib.import_module(base.__module__.rpartition(".")[0])
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)

    def below(section: type[Kind]) -> Iterator[type[Kind]]:
        for kind in section.__subclasses__():
            yield from (*below(kind), kind)

    return {name: k for k in below(base) for name in get_args(k.model_fields[key].annotation)}


class Idle(NamedTuple):
    """Settings that can't change a configuration's results, given its other settings."""

    keys: str  # separated by spaces; a section stands for all its keys
    why: str
    causes: str = ""  # the keys whose values make it so
    is_harmless: bool = False  # the user still gets what they asked for
    is_always_noted: bool = False  # even if a later choice has made it so

    def covers(self, key: str) -> bool:
        return f"{key}.".startswith(_prefixes(self.keys))


@functools.cache
def _prefixes(keys: str) -> tuple[str, ...]:
    return tuple(f"{key}." for key in keys.split())
