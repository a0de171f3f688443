"""Values that change during training, such as ε and α."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rlbench.core.state import UNITS
from rlbench.sections import Count, Idle, Positive, Section, Share, Unit


class Decay(Section):
    """A schedule without its first value."""

    kind: Literal["constant", "linear", "exponential"]
    end: Share
    duration: Count | Positive
    decay: Annotated[float, Field(gt=0, le=1)] | None
    unit: Unit | Literal["seconds"]

    @model_validator(mode="after")
    def _has_a_rate(self) -> Self:
        if self.duration % 1 and self.unit != "seconds":
            raise ValueError("its duration should be a whole number, or a share such as 50%")
        if self.kind == "exponential" and self.decay is None and self.end == 0:
            raise ValueError(
                "an exponential schedule never reaches 0; raise its end, or set its decay"
            )
        if self.kind != "exponential" and self.decay is not None:
            raise ValueError("decay applies only with kind=exponential; set that, or decay=null")
        return self

    def as_record(self, start: float, scale: float = 1.0) -> tuple[float, ...]:
        end = start if self.kind == "constant" else self.end
        rate = 1 / self.duration
        if self.kind == "exponential":
            rate = math.log(self.decay) if self.decay else math.log(end / start) / self.duration
        rate /= 1000 if self.unit == "seconds" else 1
        return start * scale, end * scale, rate, 0, 0, UNITS[self.unit], self.kind == "exponential"

    def idle(self, name: str) -> Iterator[Idle]:
        if self.kind == "constant":
            keys = f"{name}.end {name}.duration {name}.unit"
            yield Idle(keys, f"{name}.kind is constant", f"{name}.kind")
        elif self.decay is not None:
            yield Idle(f"{name}.duration", f"{name}.decay sets the pace", f"{name}.decay")
        elif self.end == getattr(self, "start", 1):
            keys, causes = f"{name}.duration {name}.unit", f"{name}.start {name}.end"
            yield Idle(keys, f"{name} starts at its end, {self.end:g}", causes)


class Schedule(Decay):
    start: Share

    @model_validator(mode="after")
    def _falls(self) -> Self:
        if self.kind == "exponential" and self.start < self.end:
            raise ValueError(
                f"an exponential schedule can't start below its end, {self.end:g}; lower its end"
            )
        return self


class Temperature(Schedule):
    start: Positive
    end: Positive
