"""The sections that every study has. Each environment and algorithm brings its own."""

import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny, model_validator

from rlbench.algos.base import Algo
from rlbench.envs.base import Env
from rlbench.errors import suggest
from rlbench.sections import (
    Count,
    Number,
    Positive,
    Reference,
    Section,
    Share,
    Unit,
    Varying,
    Whole,
    kinds,
)

Episodes = Annotated[int, Field(ge=1, le=10_000_000)] | Literal["auto"]
FIRST_STAGE = 10  # seeds
USUAL_EVALUATION = 100  # episodes
ABOUT_CLAIMS = ("claims", "claims_in_all", "readings", "reading", "reproduce")
METRICS = (
    "eval_return",
    "interim_return",
    "train_return",
    "eval_efficiency",
    "eval_reward_per_step",
)


def _is_a_share(text: str) -> str:
    if text != "auto" and not re.fullmatch(r"(\d+\.?\d*|\.\d+)%", text):
        raise ValueError("should be a share such as 2%, or auto")
    return text


def _is_a_tag(name: str) -> str:
    if not re.fullmatch(r"(?!mlflow\.|rlbench\.)\w[\w. -]{0,200}", name):
        raise ValueError(f"{name!r} can't name a tag; use letters, digits, _ and -")
    return name


Margin = Annotated[Number, Field(ge=0)] | Annotated[str, AfterValidator(_is_a_share)]


class Reward(Section):
    name: str
    step: Number
    approach: Number
    failure: Number | None
    by_time: bool
    bonus: Number
    bonus_step: Count
    scale: Number
    clip: Positive | None
    function: Reference | None = None


class Budget(Section):
    steps: Count | None
    episodes: Count | None
    seconds: Annotated[float, Field(gt=0, le=1e9)] | None
    stop_at_return: Number | None

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if self.steps is None and self.episodes is None and self.seconds is None:
            raise ValueError(
                "training might never end; set budget.steps, budget.episodes or budget.seconds"
            )
        return self


class Evaluation(Section):
    episodes: Episodes
    every: Varying[Count | Literal["auto"] | None]
    unit: Varying[Unit]
    interim_episodes: Episodes
    epsilon: Share
    exact: bool = True
    keep: Varying[Literal["last", "best"]]
    threshold: Varying[Number | None]
    metric: Varying[str]
    margin: Varying[Margin] = "auto"


class Curves(Section):
    whole_episodes: Count


class Auto(Section):
    max_seeds: Annotated[int, Field(ge=10, le=1_000_000)]
    max_seconds: Positive | None
    min_seeds: Annotated[int, Field(ge=10, le=1_000_000)] = 75


class Sweep(Section):
    zip: list[str] | list[list[str]]
    sample: Count | None

    @property
    def zipped(self) -> list[list[str]]:
        groups = [each for each in self.zip if isinstance(each, list)]
        return groups or [list(map(str, self.zip))] * bool(self.zip)


class Checkpoint(Section):
    every_seconds: Positive | None


class Mlflow(Section):
    enabled: bool
    uri: str | None
    experiment: Annotated[str, Field(min_length=1, max_length=256)]
    name: Annotated[str, Field(min_length=1, max_length=180)] | None = None
    note: Annotated[str, Field(max_length=2000)] | None = None
    tags: dict[
        Annotated[str, AfterValidator(_is_a_tag)], Annotated[str, Field(max_length=5000)]
    ] = Field(default_factory=dict)
    per_seed: bool = False
    intervals: bool = False


class Launcher(Section):
    cluster: Literal["slurm", "local"]
    jobs: Annotated[int, Field(ge=1, le=10_000)]
    cpus_per_task: Count
    timeout_min: Count
    signal_delay_s: Whole
    max_num_timeout: Count
    name: str | None = None
    partition: str | None = None
    account: str | None = None
    qos: str | None = None
    constraint: str | None = None
    exclude: str | None = None
    comment: str | None = None
    gres: str | None = None
    gpus_per_node: Whole | None = None
    mem_gb: Positive | None = None
    array_parallelism: Count | None = None
    setup: list[str] | None = None
    additional_parameters: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _has_time_to_train(self) -> Self:
        if self.signal_delay_s >= 60 * self.timeout_min:
            raise ValueError("a job would stop at once; raise timeout_min or lower signal_delay_s")
        return self


class Tune(Section):
    candidates: Annotated[int, Field(ge=1, le=10_000)] | None
    seconds: Positive | None
    batch: Annotated[int, Field(ge=1, le=10_000)] | None
    final_seeds: Annotated[int, Field(ge=1, le=10_000)] | Literal["auto"] | None


class Claim(Section):
    source: str
    says: str
    metric: str = "eval_return"
    of: dict[str, Any] = Field(default_factory=dict)
    minus: dict[str, Any] = Field(default_factory=dict)
    at_least: Number | None = None
    at_most: Number | None = None
    margin: Annotated[Number, Field(ge=0)] | None = None
    single_run: bool = False

    @property
    def bounds(self) -> tuple[float, float]:
        least, most = self.at_least, self.at_most
        return -math.inf if least is None else least, math.inf if most is None else most

    @property
    def is_comparison(self) -> bool:
        """Whether it says only that one side is better."""
        return bool(self.minus) and self.bounds == (0, math.inf) and not self.single_run

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if self.at_least is None and self.at_most is None:
            raise ValueError("each claim needs at_least or at_most")
        return self


class Reproduction(Section):
    order: int
    on_request: bool
    quick: list[str]
    charts: dict[str, str]


def _as_its_kind(base: type[Section], key: str) -> BeforeValidator:
    def validate(tree: Any) -> Any:
        if not isinstance(tree, dict):
            return tree
        known = kinds(base, key)
        if str(tree.get(key)) not in known:
            raise ValueError(f"its {key} should be one of {', '.join(sorted(known))}")
        return known[tree[key]].model_validate(tree)

    return BeforeValidator(validate)


AnyEnv = Annotated[SerializeAsAny[Env], _as_its_kind(Env, "name")]
AnyAlgo = Annotated[SerializeAsAny[Algo], _as_its_kind(Algo, "family")]


class Config(Section):
    env: AnyEnv
    algo: AnyAlgo
    reward: Varying[Reward]
    budget: Varying[Budget]
    eval: Evaluation
    curves: Varying[Curves] = Curves(whole_episodes=300_000)
    terms: Varying[str | None] = None
    policy: Reference | None = None
    seed: Varying[Whole]
    seeds: Varying[Count | Literal["auto"]]
    auto: Varying[Auto] = Auto(max_seeds=1000, max_seconds=3600)
    sweep: Varying[Sweep] = Sweep(zip=[], sample=None)
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda|cuda:\d+)$")]
    backend: Literal["auto", "compiled", "torch"]
    threads: Count
    workers: Varying[Count | None]
    out: Varying[str | None]
    checkpoint: Checkpoint
    mlflow: Varying[Mlflow]
    claims: Varying[list[Claim]]
    claims_in_all: Varying[Count | None] = None
    readings: Varying[dict[str, dict[str, list[str]] | None] | None] = None
    reading: Varying[dict[str, str]] = Field(default_factory=dict)
    reproduce: Varying[Reproduction | None]
    launcher: Varying[Launcher | None] = None  # a copy of hydra.launcher, if that is one of ours

    @property
    def first_seeds(self) -> range:
        return range(self.seed, self.seed + (FIRST_STAGE if self.seeds == "auto" else self.seeds))

    @model_validator(mode="after")
    def _has_the_evaluations_it_needs(self) -> Self:
        if self.eval.every is None and self.budget.stop_at_return is not None:
            raise ValueError(
                "budget.stop_at_return needs evaluations during training; set eval.every"
            )
        return self

    @model_validator(mode="after")
    def _has_its_metric(self) -> Self:
        infos = [f"{sign}eval_{key}" for key in self.env.info_keys for sign in ("", "-")]
        if self.eval.metric not in (*METRICS, *infos):
            hint = suggest(self.eval.metric, (*METRICS, *infos)).rstrip(".")
            raise ValueError(
                f"eval.metric={self.eval.metric} is neither a metric nor from env.info. {hint}"
            )
        return self
