"""What each config key may hold. The values and their meanings are in conf/.

A key with a default here is one that studies already stored may lack.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _names_a_function(value: str) -> str:
    module, _, function = value.partition(":")
    if module.endswith(".py") or not all(n.isidentifier() for n in (*module.split("."), function)):
        raise ValueError("should be module:function, such as my_code:shape for my_code.py")
    return value


Number = Annotated[float, BeforeValidator(_not_a_switch)]
Whole = Annotated[int, Field(ge=0, le=2**60), BeforeValidator(_not_a_switch)]
Count = Annotated[int, Field(ge=1, le=2**60), BeforeValidator(_not_a_switch)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_not_a_switch)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_not_a_switch)]
Reference = Annotated[str, AfterValidator(_names_a_function)]
Unit = Literal["steps", "episodes", "updates"]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )


class Symbols(Section):
    wall: str | None
    floor: str | None
    start: str | None
    goal: str | None
    hole: str | None
    bonus: str | None


class MazeRewards(Section):
    step: Number
    wall: Number
    goal: Number
    hole: Number | None
    bonus: Number


class Maze(Section):
    name: Literal["maze"]
    layout: str
    size: Annotated[int, Field(ge=5, le=2048)] | None
    seed: Whole
    loops: Share
    holes: Whole
    bonuses: Whole
    file: str | None
    symbols: Symbols
    start: tuple[Whole, Whole] | None
    goal: tuple[Whole, Whole] | None
    rewards: MazeRewards
    slip: Share
    max_steps: Count | None


class Taxi(Section):
    name: Literal["taxi"]
    map: Literal["v4", "v2", "thesis"]
    rainy: bool
    max_steps: Count


class Cliff(Section):
    name: Literal["cliff"]
    slippery: bool
    max_steps: Count


class FrozenLake(Section):
    name: Literal["frozenlake"]
    size: Literal[4, 8]
    slippery: bool
    max_steps: Count | None


class CartPole(Section):
    name: Literal["cartpole"]
    version: Literal["v0", "v1", 0, 1]
    max_steps: Count | None


class Snake(Section):
    name: Literal["snake"]
    size: Annotated[int, Field(ge=2, le=256)]
    observation: Literal["rays", "compact", "board"]
    starvation: Count | None
    slip: Share


class Fruit(Section):
    name: Literal["fruit"]
    size: Annotated[int, Field(ge=2, le=64)]
    sites: Annotated[int, Field(ge=1, le=12)]
    fruits: Annotated[int, Field(ge=1, le=12)]
    seed: Whole
    observation: Literal["sites", "state", "features"]
    max_steps: Count

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if not self.fruits <= self.sites < self.size**2:
            raise ValueError("each fruit needs a site, and the player a cell that isn't one")
        return self


class Bias(Section):
    name: Literal["bias"]
    actions: Annotated[int, Field(ge=2, le=1000, multiple_of=2)]


class Atari(Section):
    name: Literal["atari"]
    game: str
    frame_size: tuple[Count, Count]
    frame_stack: Annotated[int, Field(ge=1, le=64)]
    frame_skip: Count
    sticky_actions: Share
    noop_max: Whole
    life_ends_episode: bool
    max_steps: Annotated[int, Field(ge=1, le=10_000_000)]
    observation: Literal["pixels", "objects"] = "pixels"
    fire_at_start: bool = True


class Gym(Section):
    name: Literal["gym"]
    id: str
    kwargs: dict[str, Any]
    rescale: bool
    termination: Literal["failure", "success"]
    max_steps: Count | None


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


class Schedule(Decay):
    start: Share

    @model_validator(mode="after")
    def _falls(self) -> Self:
        if self.kind == "exponential" and self.start < self.end:
            raise ValueError("an exponential schedule can't start below its end; lower its end")
        return self


class Planner(Section):
    family: Literal["planner"]
    name: Literal["value_iteration", "q_iteration", "policy_iteration"]
    gamma: Share
    tolerance: Annotated[float, Field(ge=0)]
    max_sweeps: Count


class Baseline(Section):
    family: Literal["baseline"]
    name: Literal["random", "greedy"]


class Learner(Section):
    name: str
    rule: Literal["max", "double", "sarsa", "expected", "mean"] | Reference
    gamma: Share
    alpha: Positive
    alpha_schedule: Decay
    epsilon: Schedule


class Tabular(Learner):
    family: Literal["table"]
    alpha: Annotated[float, Field(gt=0, le=1), BeforeValidator(_not_a_switch)]
    initial_value: Number | Literal["optimistic"]


class Objects(Section):
    replays: Count
    pellet: Number
    power_pellet: Number
    fruit: Number
    edible_ghost: Number
    novelty: Number
    ghost: Number
    room: Number
    margin: Number
    ghost_pace: Positive
    last_steps: Whole


class Hybrid(Learner):
    family: Literal["hybrid"]
    rule: Literal["max", "sarsa", "expected", "mean", "own"] | Reference
    alpha: Annotated[float, Field(gt=0, le=1), BeforeValidator(_not_a_switch)]
    focus: bool
    envs: Annotated[int, Field(ge=1, le=1024)]
    objects: Objects


class Network(Learner):
    hidden: tuple[Count, ...]
    conv: tuple[tuple[Count, Count, Count, Whole], ...] | None
    dueling: bool
    quantiles: Annotated[int, Field(ge=1, le=1000)]
    layer_norm: bool
    batch_size: Count
    loss: Literal["mse", "huber"]
    huber_delta: Positive
    max_grad_norm: Positive | None
    adam_epsilon: Positive
    envs: Annotated[int, Field(ge=1, le=65536)]
    mixed_precision: bool | Literal["auto"]
    network: Reference | None = None


class Priority(Section):
    exponent: Share
    correction: Schedule


class Replaying(Network):
    family: Literal["replay"]
    buffer_size: Count
    warmup: Whole
    train_every: Count
    gradient_steps: Count
    n_step: Count
    replay: Literal["uniform", "prioritised", "prioritized", "consecutive"]
    priority: Priority
    target_sync: Whole | None
    target_sync_unit: Unit
    tau: Annotated[float, Field(gt=0, le=1)]


class Parallel(Network):
    family: Literal["rollout"]
    rollout: Count
    epochs: Count
    trace: Share

    @model_validator(mode="after")
    def _fills_a_batch(self) -> Self:
        if self.batch_size > self.envs * self.rollout:
            raise ValueError(
                f"algo.batch_size can't exceed algo.envs × algo.rollout, {self.envs * self.rollout}"
            )
        return self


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
    episodes: Annotated[int, Field(ge=1, le=10_000_000)]
    every: Count | Literal["auto"] | None
    unit: Unit
    interim_episodes: Annotated[int, Field(ge=1, le=10_000_000)]
    epsilon: Share
    keep: Literal["last", "best"]
    threshold: Number | None
    metric: Literal["eval_return", "interim_return", "train_return", "eval_efficiency"]


class Checkpoint(Section):
    every_seconds: Positive | None


class Mlflow(Section):
    enabled: bool
    uri: str | None
    experiment: Annotated[str, Field(min_length=1, max_length=256)]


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
    final_seeds: Annotated[int, Field(ge=1, le=10_000)] | None


class Claim(Section):
    source: str
    says: str
    metric: str = "eval_return"
    of: dict[str, Any] = {}
    minus: dict[str, Any] = {}
    at_least: Number | None = None
    at_most: Number | None = None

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


Env = Annotated[
    Maze | Taxi | Cliff | FrozenLake | CartPole | Snake | Fruit | Bias | Atari | Gym,
    Field(discriminator="name"),
]
Algo = Annotated[
    Planner | Baseline | Tabular | Hybrid | Replaying | Parallel, Field(discriminator="family")
]


class Config(Section):
    env: Env
    algo: Algo
    reward: Reward
    budget: Budget
    eval: Evaluation
    terms: str | None = None
    seed: Whole
    seeds: Count
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda|cuda:\d+)$")]
    backend: Literal["auto", "compiled", "torch"]
    threads: Count
    workers: Count | None
    out: str | None
    checkpoint: Checkpoint
    mlflow: Mlflow
    claims: list[Claim]
    reproduce: Reproduction | None
    launcher: Launcher | None = None  # a copy of hydra.launcher, if that is one of ours

    @model_validator(mode="after")
    def _has_the_tests_it_needs(self) -> Self:
        if self.eval.every is None and self.budget.stop_at_return is not None:
            raise ValueError("budget.stop_at_return needs tests during training; set eval.every")
        return self
