"""Which keys matter, alone, in pairs and across tasks, against planted truths."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import simulation
from scipy import stats

import rlbench
from rlbench.analysis import aggregate, tables
from rlbench.analysis.ranking import Ranking
from rlbench.analysis.verdict import findings, verdict

GRID = list(itertools.product(range(3), range(2), range(4)))


def planted(truth, seed=0, cells=GRID, seeds=20, noise=1, **options):
    rows = [(n, *cell, s) for n, cell in enumerate(cells) for s in range(seeds)]
    keys = list("abcd"[: len(cells[0])])
    trials = pd.DataFrame(rows, columns=["configuration", *keys, "seed"])
    errors = np.random.default_rng(seed).normal(0, noise, len(rows))
    scores = truth(*(trials[key] for key in keys)) + errors
    trials = trials.assign(trial=trials.index, status="finished", steps=1, eval_return=scores)
    return Ranking(trials, keys, **{"margin_setting": 1.0} | options)


def verdicts(ranking):
    return dict(tables.effects(ranking)[["key", "verdict"]].to_numpy())


@pytest.mark.parametrize("cells", [GRID, GRID[3:-2]])
def test_shares_match_an_analysis_of_variance(cells):
    found = planted(lambda a, b, c: a**2 + 2 * b * c + a * b * c, cells=cells)
    trials = found.results

    def residual(*terms):
        x = np.hstack([pd.get_dummies(trials.groupby(list(t)).ngroup()) for t in terms]) * 1.0
        return (
            (x @ np.linalg.lstsq(x, trials["eval_return"])[0] - trials["eval_return"]) ** 2
        ).sum()

    between = trials["eval_return"].var(ddof=0) * len(trials) - residual("abc")
    for key, share in tables.effects(found)[["key", "share"]].to_numpy():
        term = key.replace(" × ", "")
        expected = residual(*(k for k in "abc" if k != term)) - residual(term, *"abc")
        assert share == pytest.approx(expected / between)


def test_planted_effects_are_found_in_order_and_absent_ones_are_not():
    found = planted(lambda a, b, c: 10 * a + 3 * b * (a == 0), seeds=100)
    assert list(verdicts(found).items())[:3] == [(k, "matters") for k in ("a", "a × b", "b")]
    assert [verdicts(found)[k] for k in ("c", "a × c", "b × c")] == ["negligible"] * 3
    said = findings(found)
    assert said[0].startswith("a matters") and "The best a, 2, is at the edge" in said[0]
    assert said[1].startswith("b matters with a=0, but hardly with")
    assert "within the margin of 1" in said[-1]
    table = tables.effects(found).set_index("key")
    assert table["low"]["a × b"] < 3 < table["high"]["a × b"]
    assert table["low"]["c"] >= -1 and table["high"]["c"] <= 1


def test_nothing_is_found_where_there_is_nothing():
    found = [verdicts(planted(lambda a, b, c: 0, s, margin_setting=0)) for s in range(100)]
    assert np.mean(["matters" in each.values() for each in found]) <= 0.07


def test_an_effect_beyond_the_margin_is_seldom_called_negligible():
    found = [
        verdicts(planted(lambda a, b: 1.01 * a, s, [c[1:] for c in GRID[:8]])) for s in range(60)
    ]
    assert np.mean([each["a"] == "negligible" for each in found]) <= 0.05


def test_a_key_that_acts_only_in_an_interaction_is_never_negligible():
    found = verdicts(planted(lambda a, b, c: 3 * (a - 1) * (b - 0.5)))
    assert found["a"] == found["b"] == found["a × b"] == "matters"


def test_a_best_value_inside_its_range_or_on_a_plateau_is_no_edge():
    for truth in (lambda a, b, c: -5 * (a - 1) ** 2, lambda a, b, c: 5 * (a > 0) + 0.01 * a):
        assert "edge" not in " ".join(findings(planted(truth, noise=0.001)))


def test_a_natural_limit_is_no_edge(train):
    line = "env=cliff budget.episodes=30 eval.metric=train_return seeds=10 algo.alpha=0.01,0.1"
    said = [train(f"{line},{best}").collection for best in (0.5, 1.0)]
    assert ["edge" in " ".join(c.findings(c.rankings[0])) for c in said] == [True, False]


def test_a_tie_in_the_end_says_which_learns_sooner():
    found = planted(lambda a: 0 * a, cells=[(0,), (1,)], noise=0.1)
    for gap in (0, 5):
        sooner = found.results["eval_return"] + gap * found.results["a"]
        said = verdict(replace(found, results=found.results.assign(interim_return=sooner)))
        assert (
            "a=1 and a=0 tie in the end, but the first learns sooner" in " ".join(said)
        ) == bool(gap)


def test_keys_that_move_together_are_one_factor():
    found = planted(
        lambda a, b, c: 5 * a, cells=[(a, 10 * a, c) for a in range(3) for c in range(2)]
    )
    assert verdicts(found)["a & b"] == "matters" and "2 & 20 scores" in findings(found)[0]


def sample(seed, count=60):
    grid = list(itertools.product(range(4), repeat=4))
    return [grid[i] for i in np.random.default_rng(seed).choice(len(grid), count, replace=False)]


def test_a_random_sample_finds_effects_and_allows_for_its_luck():
    def truth(a, b, c, d):  # b and c average out over the whole grid
        return 4 * a + 2 * (b - 1.5) * (c - 1.5)

    each = [tables.effects(planted(truth, s, sample(s), 10, is_sample=True)) for s in range(40)]
    found = pd.concat(each).set_index("key")
    assert (found.loc["a", "verdict"] == "matters").all()
    assert (found.loc["b × c", "verdict"] == "matters").mean() > 0.8
    assert (found.loc[["d", "a × d"], "verdict"] == "matters").mean() <= 0.05
    assert ((found.loc["a", "low"] < 12) & (found.loc["a", "high"] > 12)).mean() >= 0.95


def test_aggregates_match_plain_formulas():
    rng = np.random.default_rng(0)
    first, second = rng.random((2, 13, 3)).round(1)
    assert aggregate.interquartile_mean(first) == pytest.approx(stats.trim_mean(first, 0.25, None))
    wins = np.mean((first[:, None] > second[:9]) + 0.5 * (first[:, None] == second[:9]))
    assert aggregate.probability_of_improvement(first, second[:9]) == pytest.approx(wins)
    assert aggregate.profile(first)[25] == np.mean(first > 0.5)
    theirs = stats.bootstrap(
        tuple(first.T),
        lambda *tasks, axis: stats.trim_mean(np.concatenate(tasks, axis), 0.25, axis),
        method="percentile",
        rng=rng,
    )
    ours = aggregate.interval(aggregate.interquartile_mean(aggregate.resampled(first, 0)))
    np.testing.assert_allclose(ours, theirs.confidence_interval, atol=0.015)


def test_one_shared_setting_loses_what_the_tasks_disagree_on():
    tasks = [
        planted(
            lambda a, m=means: np.array(m)[a], 0, [(0,), (1,), (2,)], noise=1e-6, title=str(means)
        )
        for means in ([0, 80, 100], [-1, -1.4, -3])
    ]
    whole = aggregate.Aggregate(tasks)
    assert whole.table["a"].iat[0] == 1 and whole.table["iqm"].iat[0] == pytest.approx(0.8, 1e-4)
    assert whole.sharing() == pytest.approx((1, 0.8, 0.2), 1e-3)


def test_a_study_across_environments_has_one_answer_beside_the_separate_ones():
    line = (
        "env=cliff,taxi budget.episodes=200 algo.alpha=0.01,0.9 eval.metric=train_return seeds=10"
    )
    study = rlbench.train(f"{line} mlflow.enabled=false")
    whole, scores, effects = (
        pd.read_csv(study.folder / f"{n}.csv") for n in ("aggregate", "normalised", "effects")
    )
    assert whole["algo.alpha"].tolist() == [0.9, 0.01] and whole["leader_wins"][1] == 1
    iqms = scores.groupby("algo.alpha")["normalised"].apply(stats.trim_mean, 0.25)
    np.testing.assert_allclose(whole["iqm"], iqms[::-1])
    np.testing.assert_allclose(scores["score"], study.results["train_return"])
    assert effects["task"].tolist() == ["All environments", "env=cliff", "env=taxi"]
    assert set(effects["verdict"]) == {"matters"}


@pytest.mark.parametrize(
    "name",
    [
        "Two alike, normal",
        "Two apart, skewed opposite ways",
        "The same but for one's failures, 1 in 20",
    ],
)
def test_looking_again_and_again_is_seldom_wrong(name):
    case = simulation.CASES[name]
    found = [simulation.staged(case.draw(study), case.margin) for study in range(20)]
    assert sum(simulation.is_wrong(each, case) for each in found) <= 2
    assert np.mean([each.is_open.any() for each in found]) < 0.2
