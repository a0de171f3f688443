import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rlbench.config.schema import Claim
from rlbench.report import statistics
from rlbench.report.claims import Finding
from rlbench.report.ranking import Ranking, rank
from rlbench.report.statistics import Estimate

SHAPES = {
    "normal": (lambda rng: rng.normal(size=30), 0),
    "skewed": (lambda rng: rng.exponential(size=30), 1),
    "one in five fails": (
        lambda rng: np.where(rng.random(30) < 0.2, 100, 500) - rng.exponential(10, 30),
        410,
    ),
}


def ranking(scores, **columns):
    rows = [
        {
            "trial": 0,
            "configuration": i,
            "key": i,
            "seed": seed,
            "status": "finished",
            "steps": 1,
            "eval_return": score,
            "optimal_return": np.nan,
        }
        for i, row in enumerate(scores)
        for seed, score in enumerate(row)
    ]
    return Ranking(pd.DataFrame(rows).assign(**columns), ["key"])


@pytest.mark.parametrize("shape", SHAPES)
def test_intervals_cover_the_truth(shape):
    (draw, truth), rng = SHAPES[shape], np.random.default_rng(0)
    intervals = [statistics.mean_interval(draw(rng)) for _ in range(1000)]
    assert 0.92 <= np.mean([low <= truth <= high for _, low, high in intervals]) <= 0.98


@pytest.mark.parametrize("count", [2, 6])
def test_identical_configurations_rarely_have_a_winner(count, monkeypatch):
    monkeypatch.setattr(
        statistics, "mean_interval", statistics.student
    )  # quicker, and plays no part
    rng = np.random.default_rng(0)
    assert (
        np.mean([ranking(rng.normal(size=(count, 30))).winner is not None for _ in range(500)])
        <= 0.065
    )


def test_a_real_difference_is_found_through_shared_noise():
    rng = np.random.default_rng(0)
    found = ranking(rng.normal(0, 50, 30) + rng.normal([[0], [2], [0]], 1, (3, 30)))
    assert found.winner == 1 and "key=1 beats every other" in found.verdict()[0]
    assert found.effect("key").startswith("key matters")


def test_few_seeds_support_no_claim():
    found = ranking([[1, 2, 3], [101, 102, 103]])
    assert found.winner is None and "Too few seeds (3)" in found.verdict()[0]


def test_differences_match_scipy():
    first, second = np.random.default_rng(0).normal(size=(2, 12))
    assert statistics.difference(first, second, 5)[1:] == pytest.approx(
        stats.ttest_rel(first, second).confidence_interval(0.99)
    )
    assert statistics.interquartile_mean(first) == pytest.approx(stats.trim_mean(first, 0.25))


def test_the_winners_score_loses_its_luck():
    rng = np.random.default_rng(0)
    sweeps = rng.normal(size=(100, 40, 30))
    assert sweeps.mean(axis=2).max(axis=1).mean() > 0.35
    assert abs(np.mean([statistics.winners_score(scores) for scores in sweeps])) < 0.04


def test_lost_trials_count_against_a_configuration():
    found = ranking(
        [[9.0] * 11 + [np.nan], [5.0] * 6 + [1.0] * 6],
        status=["finished"] * 11 + ["diverged"] + ["finished"] * 12,
        threshold=4,
    )
    assert found.table[["key", "lost"]].to_numpy().tolist() == [[1, 0], [0, 1]]
    assert found.table["failure_rate"].tolist() == [0.5, 1 / 12] and found.winner is None


def test_different_tasks_are_ranked_apart():
    results = ranking([[1], [2]], env=["taxi", "maze"]).results
    assert [r.title for r in rank(results, ["env"])] == ["env=taxi", "env=maze"]


@pytest.mark.parametrize(
    ("rule", "interval", "seeds", "verdict"),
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
def test_a_verdict_follows_its_rule(rule, interval, seeds, verdict):
    assert (
        Finding(Claim(source="", says="", **rule), Estimate(0, *interval), seeds).verdict == verdict
    )


def test_a_lone_configurations_verdict_counts_its_seeds(train):
    verdict = train("env=cliff budget.episodes=20 seeds=10").collection.rankings[0].verdict()
    assert verdict[0].startswith("Over 10 seeds,")
