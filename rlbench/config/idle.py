"""Which settings can't change a configuration's results, given its other settings."""

from collections.abc import Iterator
from typing import NamedTuple

from rlbench.config import schema
from rlbench.config.schema import Config


class Idle(NamedTuple):
    keys: str  # separated by spaces; a section stands for all its keys
    why: str
    causes: str = ""  # the keys whose values make it so
    is_harmless: bool = False  # the user still gets what they asked for

    def covers(self, key: str) -> bool:
        return f"{key}.".startswith(tuple(f"{idle}." for idle in self.keys.split()))


def idle_settings(config: Config) -> Iterator[Idle]:
    algo = config.algo
    yield from _of_env(config.env)
    yield from _of_evaluation(config)
    if not config.reward.bonus:
        yield Idle("reward.bonus_step", "reward.bonus is 0", "reward.bonus")
    if not isinstance(algo, schema.Network) and config.backend == "torch":
        yield Idle("backend", f"algo={algo.name} has no network")
    if isinstance(algo, schema.Learner):
        yield from _of_schedule("algo.epsilon", algo.epsilon)
        yield from _of_schedule("algo.alpha_schedule", algo.alpha_schedule)
    else:
        yield Idle("budget terms", f"algo={algo.name} plays no training episodes")
    if isinstance(algo, schema.Baseline):
        yield Idle("reward", f"algo={algo.name} doesn't learn")
    if isinstance(algo, schema.Network):
        yield from _of_network(algo)
    if isinstance(algo, schema.Replaying):
        yield from _of_replay(algo, config.budget)
    if isinstance(algo, schema.Hybrid):
        if isinstance(config.env, schema.Atari):
            yield Idle("algo.focus reward", "on MsPacman, algo=hra learns distances, not rewards")
        else:
            yield Idle("algo.objects", "only MsPacman is seen as objects")


def _of_schedule(name: str, schedule: schema.Decay) -> Iterator[Idle]:
    if schedule.kind == "constant":
        keys = f"{name}.end {name}.duration {name}.unit"
        yield Idle(keys, f"{name}.kind is constant", f"{name}.kind")
    elif schedule.decay is not None:
        yield Idle(f"{name}.duration", f"{name}.decay sets the pace", f"{name}.decay")
    elif schedule.end == getattr(schedule, "start", 1):
        keys, causes = f"{name}.duration {name}.unit", f"{name}.start {name}.end"
        yield Idle(keys, f"{name} starts at its end, {schedule.end:g}", causes)


def _of_network(algo: schema.Network) -> Iterator[Idle]:
    if algo.quantiles > 1 and algo.loss == "mse":
        yield Idle("algo.loss", "quantiles always use Huber's loss", "algo.quantiles")
    if algo.quantiles == 1 and algo.loss == "mse":
        yield Idle("algo.huber_delta", "algo.loss is mse", "algo.loss algo.quantiles")
    if algo.network:
        keys = f"algo.hidden algo.conv{' algo.layer_norm' * algo.layer_norm}"
        yield Idle(keys, "algo.network replaces it", "algo.network")


def _of_replay(algo: schema.Replaying, budget: schema.Budget) -> Iterator[Idle]:
    if not algo.target_sync:
        keys = f"algo.tau algo.target_sync_unit{' algo.rule' * (algo.rule == 'double')}"
        yield Idle(keys, "there is no target network (algo.target_sync)", "algo.target_sync")
    elif algo.target_sync > (getattr(budget, algo.target_sync_unit, None) or algo.target_sync):
        yield Idle("algo.tau", "the budget ends before the first sync", "algo.target_sync budget")
    if algo.replay in ("uniform", "consecutive"):
        yield Idle("algo.priority", "algo.replay isn't prioritised", "algo.replay")
    elif not algo.priority.exponent:
        why = "algo.priority.exponent is 0"
        yield Idle("algo.priority.correction", why, "algo.priority.exponent")
    else:
        yield from _of_schedule("algo.priority.correction", algo.priority.correction)


def _of_evaluation(config: Config) -> Iterator[Idle]:
    settings, algo = config.eval, config.algo
    best = " eval.keep" * (settings.keep == "best")
    metric = " eval.metric" * (settings.metric == "interim_return")
    if not isinstance(algo, schema.Learner):
        is_planner = isinstance(algo, schema.Planner)  # it is tested after sweep 1, 2, 4, ...
        keys = f"eval.unit eval.interim_episodes{best}{metric * (not is_planner)}"
        keys += " eval.every" * (settings.every not in (None, "auto"))
        keys += " eval.metric" * (settings.metric == "train_return")
        yield Idle(keys, f"algo={algo.name} plays no training episodes")
    if not isinstance(settings.every, int):
        yield Idle("eval.unit", "eval.every isn't a number", "eval.every")
    if settings.every is None:
        why = "there are no tests during training (eval.every)"
        yield Idle("eval.interim_episodes", why, "eval.every")
        yield Idle(f"{best}{metric}", why)
    elif isinstance(settings.every, int):
        limit = getattr(config.budget, settings.unit, None)
        if limit and settings.every > limit:
            why = f"the first test would come after the budget of {limit:,} {settings.unit}"
            yield Idle(f"eval.every eval.interim_episodes{best}{metric}", why, "budget")
    if settings.interim_episodes > settings.episodes:
        why = f"it can't exceed eval.episodes, {settings.episodes:,}"
        yield Idle("eval.interim_episodes", why, "eval.episodes")
    if settings.metric == "eval_efficiency" and not isinstance(config.env, schema.Fruit):
        yield Idle("eval.metric", "only env=fruit has an efficiency")


def _of_env(env: schema.Env) -> Iterator[Idle]:
    if isinstance(env, schema.Maze):
        if env.size is not None or env.file is not None:
            yield Idle("env.layout", "env.size or env.file gives the maze", "env.size env.file")
        if env.size is None:
            yield Idle("env.seed", "it seeds a generated maze (env.size)", "env.size")
        if env.file is None:
            yield Idle("env.symbols", "there is no env.file to read", "env.file")
    if isinstance(env, schema.CartPole) and env.max_steps:
        yield Idle("env.version", "env.max_steps replaces its time limit", "env.max_steps")
    if isinstance(env, schema.Atari) and env.observation == "objects":
        keys = "env.frame_size env.frame_stack env.life_ends_episode"
        yield Idle(keys, "the agent sees objects, not frames", "env.observation")
