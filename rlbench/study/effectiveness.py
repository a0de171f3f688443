"""Makes sure that what the user wrote takes effect, before a study starts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from gymnasium import spaces

from rlbench.config import schema
from rlbench.config.idle import Idle, idle_settings
from rlbench.config.origins import Level, Origin, Origins
from rlbench.config.overrides import overlap
from rlbench.config.sweep import Configuration
from rlbench.config.validation import flatten, show
from rlbench.envs.grid import BONUS, HOLE
from rlbench.envs.spaces import Space
from rlbench.errors import UserError
from rlbench.study import own_code
from rlbench.study.design import Design
from rlbench.study.tasks import atari_game


def idle_in(design: Design) -> Iterator[Idle]:
    """All the idle settings, including those that only the environment can reveal."""
    config, task, net = design.config, design.task, design.net
    env, algo, reward = config.env, config.algo, config.reward
    yield from idle_settings(config)
    if reward.failure is not None and not task.can_fail:
        hint = " (env.termination)" * isinstance(env, schema.Gym)
        yield Idle("reward.failure", f"no episode of this environment ends in failure{hint}")
    if reward.approach and not isinstance(env, schema.Snake):
        yield Idle("reward.approach", "only Snake has food to approach")
    if reward.bonus and reward.bonus_step > task.max_steps:
        why = f"no episode reaches step {reward.bonus_step:,} (reward.bonus_step)"
        yield Idle("reward.bonus reward.bonus_step", why)
    if task.model is not None:
        why = "returns here are exact, as if from endless episodes"
        yield Idle("eval.episodes eval.interim_episodes", why, is_harmless=True)
    if isinstance(env, schema.Maze):
        for kind, name in ((HOLE, "hole"), (BONUS, "bonus")):
            if not np.any(task.grid == kind):
                yield Idle(f"env.rewards.{name}", f"this maze has no {name}", "env")
    if isinstance(env, schema.Atari):
        if not (env.life_ends_episode or task.can_fail):
            yield Idle("env.life_ends_episode", "this game has no lives", "env.game")
        if env.fire_at_start and not atari_game(env).has_fire():
            yield Idle("env.fire_at_start", "this game has no FIRE button", "env.game")
    if isinstance(env, schema.Gym):
        if reward.failure is None:
            why = "it says only what reward.failure pays for"
            yield Idle("env.termination", why, is_harmless=True)
        is_vector = not (design.encoding.is_index or design.encoding.is_image)
        if env.rescale and not (is_vector and _has_bounds(task.observations)):
            yield Idle("env.rescale", "the agent sees no vector with bounds")
    if isinstance(algo, schema.Network) and net and not net.conv:
        if algo.mixed_precision is True:
            yield Idle("algo.mixed_precision", "this network has no convolutions")
        if algo.layer_norm and not net.hidden and not algo.network:
            yield Idle("algo.layer_norm", "this network has no hidden layer", "algo.hidden")


def _has_bounds(space: Space) -> bool:
    flat = spaces.flatten_space(space)
    return bool(np.any(flat.bounded_below & flat.bounded_above))  # type: ignore[union-attr]


def check(configurations: Sequence[Configuration], designs: Sequence[Design]) -> list[str]:
    """Refuses a setting that acts nowhere. Returns a note on each that acts only in places."""
    uses: Counter[str] = Counter()
    misses: dict[str, list[Idle]] = defaultdict(list)
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    for configuration, design in zip(configurations, designs, strict=True):
        if not configuration.origins:
            continue
        idle, values = list(idle_in(design)), dict(flatten(design.config.model_dump()))
        for key, origin in configuration.origins.items():
            found = next((each for each in idle if each.covers(key)), None)
            if found and _is_excused(key, found, configuration.origins):
                if key == "algo.rule":  # Double DQN is then DQN, whoever made it so
                    reasons[key][found.why] += 1
                continue
            setting = _as_written(key, values.get(key), origin)
            uses[setting] += 1
            if found:
                misses[setting].append(found)
                reasons[key][found.why] += 1
    for setting, causes in misses.items():
        if len(causes) == uses[setting] and not any(idle.is_harmless for idle in causes):
            raise UserError(f"{setting} would change nothing: {causes[0].why}. Leave it out.")
    return [_note(key, counts, len(configurations)) for key, counts in reasons.items()]


def _as_written(key: str, value: object, origin: Origin) -> str:
    """A chosen file, such as a reward scheme, acts if any of its keys does."""
    if origin.level == Level.PART:
        return origin.name
    return f"{key}={show(value)}{f' in {origin.name}' if origin.name else ''}"


def _is_excused(key: str, idle: Idle, origins: Origins) -> bool:
    """A file isn't to blame for what a later choice has made of it."""
    level = origins[key].level
    if level == Level.PART and key.startswith("env."):  # it describes the environment
        return True
    causes = idle.causes.split()
    return any(o.level > level and any(overlap(k, c) for c in causes) for k, o in origins.items())


def _note(key: str, counts: Counter[str], total: int) -> str:
    where = "" if counts.total() == total else f" in {counts.total()} of {total} configurations"
    return f"{key} changes nothing{where}: {counts.most_common(1)[0][0]}."


def check_learns(design: Design, origins: Origins) -> None:
    config, algo = design.config, design.config.algo
    if "algo.rule" in own_code.references(config) and getattr(algo, "quantiles", 1) > 1:
        raise UserError(
            f"algo.rule={getattr(algo, 'rule', '')} gives one value, and algo.quantiles needs a "
            "distribution. Set algo.quantiles=1, or use a built-in rule."
        )
    budget = config.budget
    most = min(budget.steps or np.inf, (budget.episodes or np.inf) * design.task.max_steps)
    first_update = {}
    if isinstance(algo, schema.Replaying):
        first_update = {"algo.warmup": algo.warmup, "algo.train_every": algo.train_every}
        needed = algo.warmup + algo.train_every
    elif isinstance(algo, schema.Parallel):
        first_update = {"algo.rollout": algo.rollout, "algo.envs": algo.envs}
        needed = algo.rollout * algo.envs
    if any(key in origins for key in first_update) and needed > most:
        given = " and ".join(f"{key}={value}" for key, value in first_update.items())
        raise UserError(
            f"With {given}, the first update would come at step {needed:,}, after the budget's "
            f"{most:,.0f} steps. Lower one of them, or raise the budget."
        )
