"""Makes sure that what the user wrote takes effect, before a study starts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from rlbench.algos.base import Learner
from rlbench.config.idle import idle_settings
from rlbench.config.origins import Level, Origin, Origins
from rlbench.config.overrides import overlap
from rlbench.config.sweep import Configuration
from rlbench.config.trees import show
from rlbench.errors import UserError
from rlbench.sections import Idle
from rlbench.streams import counted
from rlbench.trial.spec import Trial, TrialSpec, by_spec


def idle_in(spec: TrialSpec) -> Iterator[Idle]:
    """All the idle settings, including those that only the environment can reveal."""
    config, task, reward = spec.config, spec.task, spec.config.reward
    yield from idle_settings(config)
    if reward.failure is not None and not task.can_fail:
        hint = " (env.termination)" * hasattr(config.env, "termination")
        yield Idle("reward.failure", f"no episode of this environment ends in failure{hint}")
    if reward.approach and not task.has_approach:
        yield Idle("reward.approach", "only Snake has food to approach")
    if reward.bonus and reward.bonus_step > task.max_steps:
        why = f"no episode reaches step {reward.bonus_step:,} (reward.bonus_step)"
        yield Idle("reward.bonus reward.bonus_step", why)
    if task.model is None:
        yield Idle("eval.exact", "this environment has no known model", is_harmless=True)
    elif spec.exact_model is not None:
        if not config.eval.exact:
            yield Idle("eval.exact", "a planner's returns are always exact")
        why = "returns here are exact, as if from endless episodes"
        yield Idle("eval.episodes eval.interim_episodes", why, "eval.exact", is_harmless=True)
    if config.eval.metric == "eval_efficiency" and task.shortest is None:
        yield Idle("eval.metric", "only env=fruit has an efficiency")
    if config.eval.metric == "eval_reward_per_step" and not task.has_rate:
        yield Idle("eval.metric", "only env=gym, env=own and env=mdp have a reward per step")
    yield from config.env.idle_in(spec)
    yield from config.algo.idle_in(spec)


def review(configurations: Sequence[Configuration], trials: Sequence[Trial]) -> list[str]:
    """All the checks of a study that is about to start. Returns what to tell its user."""
    specs = [spec for spec, _ in by_spec(trials)]
    for configuration, spec in zip(configurations, specs, strict=True):
        check_learns(spec, configuration.origins)
    notes = list(dict.fromkeys(note for each in configurations for note in each.notes))
    return notes + check(configurations, specs)


def check(configurations: Sequence[Configuration], specs: Sequence[TrialSpec]) -> list[str]:
    """Refuses a setting that acts nowhere. Returns a note on each that acts only in places."""
    uses: Counter[str] = Counter()
    misses: dict[str, list[Idle]] = defaultdict(list)
    reasons: dict[str, Counter[str]] = defaultdict(Counter)
    pairs = zip(configurations, specs, strict=True)
    for configuration, spec in counted(pairs, len(specs), "checking the settings of"):
        if not configuration.origins:
            continue
        idle = list(idle_in(spec))
        for key, origin in configuration.origins.items():
            found = next((each for each in idle if each.covers(key)), None)
            if found and _is_excused(key, found, configuration.origins):
                if found.is_always_noted:
                    reasons[key][found.why] += 1
                continue
            setting = _as_written(key, spec.config.value_at(key), origin)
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


def check_learns(spec: TrialSpec, origins: Origins) -> None:
    algo, budget = spec.config.algo, spec.config.budget
    needed, first_update = algo.first_update(spec) if isinstance(algo, Learner) else (0, {})
    if not origins.keys() & first_update.keys():
        return
    most = min(budget.steps or np.inf, (budget.episodes or np.inf) * spec.task.max_steps)
    if needed > most:
        given = " and ".join(f"{key}={value}" for key, value in first_update.items())
        raise UserError(
            f"With {given}, the first update would come at step {needed:,}, after the budget's "
            f"{most:,.0f} steps. Lower one of them, or raise the budget."
        )
