"""Which settings can't change a configuration's results, given its other settings."""

from collections.abc import Iterator

from rlbench.config.schema import USUAL_EVALUATION, Config
from rlbench.sections import Idle


def idle_settings(config: Config) -> Iterator[Idle]:
    yield from config.env.idle()
    yield from config.algo.idle(config)
    if not config.reward.bonus:
        yield Idle("reward.bonus_step", "reward.bonus is 0", "reward.bonus")
    if config.algo.name != "fixed":
        yield Idle("policy", "only algo=fixed plays it")
    if config.seeds != "auto":
        yield Idle("auto", "seeds isn't auto", "seeds")
    if not config.claims:
        yield Idle("auto.min_seeds claims_in_all", "there are no claims", "claims")
    yield from _of_evaluation(config)


def _of_evaluation(config: Config) -> Iterator[Idle]:
    settings = config.eval
    best = " eval.keep" * (settings.keep == "best")
    metric = " eval.metric" * (settings.metric == "interim_return")
    if not isinstance(settings.every, int):
        yield Idle("eval.unit", "eval.every isn't a number", "eval.every")
    if settings.every is None:
        why = "there are no evaluations during training (eval.every)"
        yield Idle("eval.interim_episodes", why, "eval.every")
        yield Idle(f"{best}{metric}", why)
    elif isinstance(settings.every, int):
        limit = getattr(config.budget, settings.unit, None)
        if limit and settings.every > limit:
            why = f"the first evaluation would come after the budget of {limit:,} {settings.unit}"
            yield Idle(f"eval.every eval.interim_episodes{best}{metric}", why, "budget")
    most = USUAL_EVALUATION if settings.episodes == "auto" else settings.episodes
    if settings.interim_episodes != "auto" and settings.interim_episodes > most:
        why = f"it can't exceed eval.episodes, {most:,}"
        yield Idle("eval.interim_episodes", why, "eval.episodes")
