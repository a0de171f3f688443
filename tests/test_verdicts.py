"""A comparison shows all that differs, counts what was lost, and never crosses tasks."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import curves, weights

import rlbench
from rlbench import cli

TAXI = "env=taxi budget.episodes=300"


def said(study):
    collection = study.collection
    return " ".join(
        s for r in collection.rankings for s in collection.findings(r) + collection.verdict(r)
    )


@pytest.mark.slow
def test_the_discount_matters_on_cartpole_and_the_table_agrees_with_the_curves(train):
    study = train(
        "env=cartpole algo.gamma=0.9,0.99 algo.target_sync=100,2000 reward=default,fail_penalty",
        "budget.steps=1e5 seeds=10",
    )
    assert "algo.gamma matters: 0.99" in said(study)
    ends = curves(study, "tests").groupby("trial")["reward"].last()
    ends = ends.groupby(study.results["configuration"]).mean()
    table = study.ranking.set_index("configuration")["mean"].sort_index()
    np.testing.assert_allclose(table, ends, rtol=0.1)


def test_no_preset_keeps_the_best_checkpoint():
    presets = Path(rlbench.__file__).parent.parent.glob("conf/**/*.yaml")
    assert not [file for file in presets if "keep: best" in file.read_text(encoding="utf-8")]


def test_a_best_checkpoint_is_labelled_and_has_the_last_weights_beside_it(train, capsys):
    line = "env=cartpole budget.steps=20000 algo.alpha=0.05 eval.episodes=5 seeds=10"
    best, last = train(line, "eval.keep=best"), train(line)
    assert best.results["last_return"].tolist() == last.results["eval_return"].tolist()
    assert set(best.results["weights"]) == {"best"} and "last_return" not in last.results
    cli._show(best)
    shown = capsys.readouterr().out
    assert "return of the best checkpoint" in shown and "return of the last weights" in shown
    assert "final return" not in shown and f"{last.ranking['mean'][0]:.4g}" in shown


def test_hidden_differences_are_listed_and_one_switch_removes_them(train):
    line = "env=taxi algo=q_learning,sarsa eval.metric=train_return seeds=10"
    text = said(train(line))
    assert "algo=sarsa beats" in text and "algo.alpha (0.9 for q_learning, 0.2 for sarsa)" in text
    assert all(
        f"algo.{key} (" in text for key in ("initial_value", "epsilon.start", "epsilon.duration")
    )
    text = said(train(line, re.search(r"terms=\w+", text)[0]))
    assert "algo=q_learning beats" in text and "differ" not in text


def test_budgets_of_different_kinds_are_listed_too(train):
    text = said(train("env=maze algo=q_learning,dqn"))
    assert "budget.steps (null for q_learning, 200000 for dqn)" in text
    equal = train("env=maze algo=q_learning,dqn terms=dqn")
    assert equal.results["steps"].tolist() == [200_000] * 2
    assert "algo.alpha (1.0 for q_learning, 0.01 for dqn)" in said(equal)
    assert "budget" not in said(equal)


def test_only_a_learner_lends_its_terms(train):
    assert "terms=" not in said(train("env=taxi algo=value_iteration,q_learning"))
    with pytest.raises(rlbench.UserError, match="doesn't learn"):
        train("env=taxi terms=value_iteration")


def test_the_same_share_of_each_budget_is_no_difference(train):
    assert "differ" not in said(train("env=taxi budget.episodes=100,333"))


def test_divergence_is_a_finding():
    with pytest.warns(rlbench.StudyWarning):
        study = rlbench.train(
            "env=cartpole algo.alpha=0.001,1e30 algo.gamma=0.9,0.99 algo.max_grad_norm=null "
            "budget.steps=5000 eval.episodes=5 seeds=10 mlflow.enabled=false"
        )
    text = said(study)
    assert "algo.alpha matters: 20 of 20 trials diverged with 1e+30, and 0 of 20" in text
    assert "Training diverged with algo.alpha=1e+30" in text and "Too few" not in text
    assert "beats every other" in text or "2 are clearly worse" in text or "3 are" in text
    drawn = "".join(file.read_text() for file in study.folder.glob("plots/*.svg"))
    assert ">10 lost<" in drawn and ">nan<" not in drawn


@pytest.mark.parametrize(
    "sweep",
    [
        "env=cartpole env.version=v0,v1",
        "env=snake algo=sarsa env.size=6,10",
        "env=blackjack env.kwargs.sab=true,false",
        "env=maze env.rewards.goal=10,100",
        "experiment=book_cliff,thesis_taxi",
    ],
)
@pytest.mark.filterwarnings("ignore::rlbench.StudyWarning")
def test_any_key_that_changes_the_task_splits_the_ranking(train, sweep):
    rankings = train(sweep, "budget.steps=200 eval.episodes=1 seeds=1").collection.rankings
    assert [len(ranking.table) for ranking in rankings] == [1, 1]
    assert len({ranking.title for ranking in rankings} - {""}) == 2


@pytest.mark.slow
def test_another_view_of_one_task_is_ranked_with_it(train):
    study = train("env=snake env.observation=rays,compact budget.steps=200 eval.episodes=1")
    assert [len(ranking.table) for ranking in study.collection.rankings] == [2]


def test_the_order_of_environments_changes_nothing(train):
    tables = [
        train(f"env={envs} algo=q_learning env.max_steps=50 budget.steps=500")
        .ranking.set_index("task")
        .sort_index()[["measure", "mean"]]
        for envs in ("fruit,taxi", "taxi,fruit")
    ]
    pd.testing.assert_frame_equal(*tables)
    assert tables[0]["measure"].tolist() == ["efficiency", "final return"]


def test_equal_configurations_pool_their_seeds_and_differences_become_columns(train):
    first, more = train(TAXI, "seeds=10"), train(TAXI, "seed=5 seeds=10")
    other = train(TAXI, "seeds=10 algo.alpha=0.1")
    pooled = rlbench.compare([first, more])
    assert pooled.ranking["seeds"].tolist() == [15]
    assert pooled.ranking["mean"][0] == pytest.approx(train(TAXI, "seeds=15").ranking["mean"][0])
    three = rlbench.compare([first, more, other])
    assert three.ranking[["algo.alpha", "seeds"]].to_numpy().tolist() == [[0.9, 15], [0.1, 10]]
    assert "algo.alpha matters" in said(three) and "study matters" not in said(three)


def test_keys_that_only_change_together_are_given_no_effect(train):
    studies = [
        train(TAXI, f"seeds=10 algo.alpha={a} algo.gamma={g}") for a, g in [(1, 1), (0.1, 0)]
    ]
    assert "none ever varies alone" in said(rlbench.compare(studies))


def test_scores_that_were_always_alike_are_not_yet_equal(train):
    [ranking] = train("env=cliff algo.alpha=0.5,0.9 seeds=10").collection.rankings
    assert ranking.margin == 0.65 and ranking.is_open[1]


def test_without_a_threshold_there_is_no_failure_rate(train):
    study = train("env=snake algo=sarsa budget.steps=100 eval.episodes=1 seeds=2")
    assert study.ranking["failure_rate"].isna().all()


def test_load_gives_the_trial_that_play_picks(train):
    study = train("env=cliff budget.episodes=1,500 seeds=3")
    trial = int(re.search(r"trial_(\d+)", rlbench.play(study, max_steps=1).path.name)[1])
    assert trial >= 3
    np.testing.assert_array_equal(weights(study, None), weights(study, trial))


def test_a_claim_is_judged_on_each_task_apart(train):
    study = train("experiment=book_cliff env.slippery=false,true budget.episodes=500 seeds=10")
    rows = [each.row for each in study.collection.claims if "shortest" in each.claim.says]
    assert [row["verdict"] for row in rows] == ["holds", "doesn't hold"]
    assert "can't rule out" in rows[0]["measured"]
