import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rlbench.analysis import statistics
from rlbench.analysis.claims import Finding
from rlbench.analysis.effects import Effect
from rlbench.analysis.evidence import Evidence, contrast
from rlbench.analysis.ranking import Ranking
from rlbench.analysis.statistics import Estimate
from rlbench.analysis.verdict import verdict
from rlbench.analysis.wording import span, with_span
from rlbench.config.schema import Claim

SHAPES = {
    "normal": (lambda rng: rng.normal(size=30), 0),
    "skewed": (lambda rng: rng.exponential(size=30), 1),
    "one in five fails": (
        lambda rng: np.where(rng.random(30) < 0.2, 100, 500) - rng.exponential(10, 30),
        410,
    ),
}
LOST = -np.inf


def ranking(scores, **columns):
    """`scores` is [key, seed] or [key, other, seed]; NaN where no trial ran."""
    scores = np.array(scores, float)
    grid = scores if scores.ndim == 3 else scores[:, None]
    key, other, seed = np.nonzero(~np.isnan(grid))
    values = grid[key, other, seed]
    trials = {
        "trial": 0,
        "configuration": key * grid.shape[1] + other,
        "key": key,
        "other": other,
        "seed": seed,
        "status": np.where(values == LOST, "diverged", "finished"),
        "steps": 1,
        "eval_return": np.where(values == LOST, np.nan, values),
    }
    return Ranking(pd.DataFrame(trials | columns), ["key", "other"][: scores.ndim - 1])


def effect(found):
    return Effect(found, "key").sentence


@pytest.mark.parametrize("shape", SHAPES)
def test_intervals_cover_the_truth(shape):
    (draw, truth), rng = SHAPES[shape], np.random.default_rng(0)
    intervals = [statistics.mean_interval(draw(rng)) for _ in range(1000)]
    assert 0.92 <= np.mean([low <= truth <= high for _, low, high in intervals]) <= 0.98


def failing(rng, shape, rate, usual=0.0, noise=1.0):
    return np.where(rng.random(shape) < rate, -100, usual + noise * rng.normal(size=shape))


def losing(rng, scores, rate):
    return np.where(rng.random(scores.shape) < rate, LOST, scores)


def unbalanced(rng):
    """The other key matters greatly. Each value lacks one of its combinations, and some seeds."""
    scores = rng.normal([[0], [50], [100], [150]], 5, (2, 4, 40)) + rng.normal(0, 5, 40)
    scores[0, 0], scores[1, 3], scores[0, 1, 12:], scores[1, 2, :20] = (
        np.nan,
        np.nan,
        np.nan,
        np.nan,
    )
    return scores


def worst_are_lost(rng):
    """Both values are the same, but one's bad seeds diverge where the other's finish."""
    scores = rng.normal(size=(2, 30))
    scores[1, scores[1] < -1] = LOST
    return scores


EQUALS = {  # in each, the key's values have the same true mean
    "two alike": lambda rng: rng.normal(size=(2, 30)),
    "six alike": lambda rng: rng.normal(size=(6, 30)),
    "rare failures in both": lambda rng: failing(rng, (2, 30), 0.05),
    "one fails now and then": lambda rng: [failing(rng, 30, 0.1), rng.normal(-10, 1, 30)],
    "one is steady but for rare failures": lambda rng: [failing(rng, 30, 0.05, noise=0), [-5] * 30],
    "lost trials": lambda rng: losing(rng, rng.normal(size=(2, 30)), 0.03),
    "many lost trials": lambda rng: losing(rng, rng.normal(size=(2, 3, 20)), 0.2),
    "an unbalanced grid": unbalanced,
}


@pytest.mark.parametrize("case", EQUALS)
def test_verdicts_on_equals_are_seldom_wrong(case):
    rng = np.random.default_rng(0)
    rankings = [ranking(EQUALS[case](rng), worst_return=-100) for _ in range(300)]
    assert np.mean(["key matters" in effect(found) for found in rankings]) <= 0.07
    if "other" not in rankings[0].keys:
        assert np.mean([found.winner is not None for found in rankings]) <= 0.07


def test_survival_never_makes_a_value_the_better_one():
    rng = np.random.default_rng(0)
    rankings = [ranking(worst_are_lost(rng)) for _ in range(200)]
    assert np.mean(["matters: 1 scores" in effect(r) or r.winner == 1 for r in rankings]) < 0.02


def test_a_value_that_diverges_in_its_bad_combinations_is_not_the_better_one():
    scores = np.random.default_rng(0).normal([[[400], [50]], [[390], [0]]], 5, (2, 2, 10))
    scores[1, 1] = LOST
    found = ranking(scores)
    assert effect(found) == "key matters: 10 of 20 trials diverged with 1, and 0 of 20 with 0."
    assert np.isnan(Effect(found, "key").by_seed[1]).all()


@pytest.mark.parametrize("trouble", [lambda rng, s: s, lambda rng, s: losing(rng, s, [[0.1], [0]])])
def test_real_differences_are_still_found(trouble):
    rng = np.random.default_rng(0)
    rankings = [ranking(trouble(rng, rng.normal([[0], [1]], 1, (2, 30)))) for _ in range(100)]
    assert np.mean([found.winner == 1 for found in rankings]) > 0.9


def test_a_real_difference_is_found_through_shared_noise():
    rng = np.random.default_rng(0)
    found = ranking(rng.normal(0, 50, 30) + rng.normal([[0], [2], [0]], 1, (3, 30)))
    assert found.winner == 1 and "key=1 beats every other" in verdict(found)[0]
    assert effect(found).startswith("key matters")


def test_an_unclear_effect_is_bounded_by_its_interval():
    first, second = np.random.default_rng(3).normal(0, 50, (2, 12))
    bound = np.abs(stats.ttest_rel(first, second).confidence_interval()).max()
    assert effect(ranking([first, second])).endswith(f"may be as large as {bound:.0f}.")


def test_opposite_effects_do_not_pass_for_none():
    scores = np.random.default_rng(0).normal([[[500], [100]], [[100], [500]]], 5, (2, 2, 10))
    assert effect(ranking(scores)).startswith("key matters, depending on the other settings")


def test_an_effect_that_reverses_in_one_combination_says_so():
    scores = np.random.default_rng(0).normal([[[500], [100]], [[100], [200]]], 5, (2, 2, 10))
    assert "on average. But with other=1, 1 scores" in effect(ranking(scores))


def test_lost_trials_leave_an_effect_without_a_bound():
    scores = np.random.default_rng(0).normal(500, 5, (2, 10))
    scores[1, :3] = LOST
    assert "no bound on it: 3 of 10 trials diverged with 1" in effect(ranking(scores))


def test_identical_scores_give_no_certainty():
    found = ranking([[-13] * 10, [-17] * 10], worst_return=-1000, threshold=-14)
    assert found.winner is None and found.table["low"].isna().all()
    assert "10 seeds can't rule out a failure rate of up to 26%" in verdict(found)[0]
    assert found.table["failure_rate_high"][0] == pytest.approx(1 - 0.05**0.1)
    assert ranking([[-13] * 1000, [-17] * 1000], worst_return=-1000).winner == 0


def test_rounding_never_closes_an_interval():
    assert span(499.962, 499.998) == "499.962 to 499.998" and span(1.5, 2.5) == "1.5 to 2.5"


def test_numbers_have_only_the_digits_that_their_intervals_support():
    assert with_span(123.456, 80.12, 166.79) == "123 (80 to 167)"
    assert with_span(0.74312, 0.70331, 0.77193) == "0.74 (0.70 to 0.77)"
    assert with_span(45.1, 0.04, 90.2) == "45 (0.04 to 90)"


def test_few_seeds_support_no_claim():
    found = ranking([[1, 2, 3], [101, 102, 103]])
    assert found.winner is None and "Too few seeds (3)" in verdict(found)[0]


def test_differences_match_scipy():
    def interval(first, second, comparisons):
        both = Evidence.of(np.array([first, second]), np.zeros((2, len(first)), bool), np.zeros(2))
        return contrast(both.at([0]), both.at([1]), comparisons)[1:3]

    first, second = np.random.default_rng(0).normal(size=(2, 12))
    paired = stats.ttest_rel(first, second).confidence_interval(0.99)
    assert interval(first, second, 5) == pytest.approx(paired)
    low, high = interval([*first, *first * np.nan], [*first * np.nan, *second], 1)
    error = (first.mean() - second.mean()) / stats.ttest_ind(first, second, equal_var=False)[0]
    assert (high - low) / 2 == pytest.approx(stats.t.ppf(0.975, 11) * error)
    assert statistics.interquartile_means(first[None])[0] == pytest.approx(
        stats.trim_mean(first, 0.25)
    )
    exact = stats.binomtest(2, 30, alternative="less").proportion_ci()
    assert statistics.highest_rate(2, 30) == pytest.approx(exact.high)


def test_the_winners_score_loses_its_luck():
    rng = np.random.default_rng(0)
    sweeps = rng.normal(size=(100, 40, 30))
    assert sweeps.mean(axis=2).max(axis=1).mean() > 0.35
    assert abs(np.mean([statistics.winners_score(scores) for scores in sweeps])) < 0.04


def test_lost_trials_count_against_a_configuration():
    found = ranking([[9.0] * 11 + [LOST], [5.0] * 6 + [1.0] * 6], threshold=4)
    assert found.table[["key", "lost"]].to_numpy().tolist() == [[1, 0], [0, 1]]
    assert found.table["failure_rate"].tolist() == [0.5, 1 / 12] and found.winner is None
    assert np.isnan(found.table["mean"][1]) and found.table["survivors_mean"][1] == 9


@pytest.mark.parametrize(
    ("lost", "expected"), [((0, 9), "holds"), ((9, 0), "doesn't hold"), ((0, 1), "inconclusive")]
)
def test_a_claim_is_never_judged_on_survivors(lost, expected):
    claim = Claim(source="", says="", at_least=0, minus={"a": 1})
    assert Finding(claim, Estimate(5, 4, 6), 20, lost, (30, 30)).verdict == expected


@pytest.mark.parametrize(
    ("rule", "interval", "seeds", "expected"),
    [
        ({"at_least": 1, "at_most": 3}, (1, 2), 30, "holds"),
        ({"at_least": 1, "at_most": 3}, (2, 4), 30, "inconclusive"),
        ({"at_least": 1, "at_most": 3}, (4, 5), 30, "doesn't hold"),
        ({"at_most": 3}, (1, 2), 3, "inconclusive"),
        ({"at_least": 0, "minus": {"a": 1}}, (0, 0), 30, "doesn't hold"),
        ({"at_least": 0, "minus": {"a": 1}}, (-1, 1), 30, "inconclusive"),
        ({"at_least": 0, "minus": {"a": 1}}, (0.1, 1), 30, "holds"),
    ],
)
def test_a_verdict_follows_its_rule(rule, interval, seeds, expected):
    assert (
        Finding(Claim(source="", says="", **rule), Estimate(0, *interval), seeds).verdict
        == expected
    )


def test_a_lone_configurations_verdict_counts_its_seeds(train):
    found = train("env=cliff budget.episodes=20 seeds=10").collection.rankings[0]
    assert verdict(found)[0].startswith("Over 10 seeds,")


@pytest.mark.parametrize("count", [10, 31, 400])
def test_bootstrap_intervals_match_scipys(count):
    rows = np.random.default_rng(count).exponential(size=(3, count))
    reach = np.sqrt(count / (count - 1)) * stats.t.ppf(0.975, count - 1)
    padded = np.pad(rows, ((0, 0), (2, 0)), constant_values=np.nan)
    for row, (_, *ends) in zip(rows, statistics.mean_intervals(padded).T, strict=True):
        theirs = stats.bootstrap(
            (np.sort(row),),
            np.mean,
            n_resamples=statistics.RESAMPLES,
            confidence_level=2 * stats.norm.cdf(reach) - 1,
            rng=np.random.default_rng(0),
        )
        np.testing.assert_allclose(ends, theirs.confidence_interval, rtol=1e-3)
