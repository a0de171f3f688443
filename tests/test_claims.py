"""Claims are judged under every reading, and single runs by the share of seeds that match them."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats

import rlbench
from rlbench.analysis import claims, rulings
from rlbench.analysis.statistics import Estimate
from rlbench.config.catalogue import BUILT_IN, Catalogue
from rlbench.config.schema import Claim
from rlbench.config.sweep import expand
from rlbench.report import console

READINGS = {
    "length": {"short": ["budget.episodes=5"], "long": ["budget.episodes=500"]},
    "discount": {"usual": [], "none": ["algo.gamma=1.0"]},
}
CLIFF = "env=cliff algo=q_learning eval.every=null"


def experiment(**tree):
    Path("mine.yaml").write_text(json.dumps(tree))
    return "experiment=mine.yaml"


def claim(**rule):
    return {"source": "A paper", "says": "It is so.", **rule}


def configurations(*lines):
    return expand(" ".join(lines).split(), Catalogue())


def test_readings_multiply_the_sweep_and_set_what_they_say():
    found = configurations(experiment(readings=READINGS), CLIFF, "algo.alpha=0.1,0.2")
    usual = configurations(CLIFF)[0].config.algo.gamma
    assert len(found) == 8
    for each in found:
        assert (
            each.config.budget.episodes == {"short": 5, "long": 500}[each.swept["reading.length"]]
        )
        assert each.config.algo.gamma == {"usual": usual, "none": 1}[each.swept["reading.discount"]]


def test_a_choice_can_be_fixed_or_left_out():
    line = f"{experiment(readings=READINGS)} {CLIFF}"
    assert [c.config.budget.episodes for c in configurations(line, "reading.length=short")] == [
        5,
        5,
    ]
    left_out = configurations(line, "readings.length=null budget.episodes=7")
    assert [c.config.budget.episodes for c in left_out] == [7, 7]
    assert len(configurations(line, "readings=null")) == 1


@pytest.mark.parametrize(
    "readings, line, words",
    [
        (READINGS, "budget.episodes=7", "both set budget.episodes.*readings.length=null"),
        (READINGS, "algo.gamma=0.5", "such as reading.discount=usual"),
        (READINGS, "reading.length=shrot", "no such option.*short"),
        (READINGS, "reading.lenght=short", "no such choice.*length"),
        ({"a": {"only": []}}, "", "at least two options"),
        ({"a": {"b": "algo.gamma=1", "c": []}}, "", "readings.a.b should be a list"),
        ({"a": {"b": ["algo.gamma=0.5,1"], "c": []}}, "", "sweeps algo.gamma"),
        ({"a": {"b": ["seeds=3"], "c": []}}, "", "isn't a setting of the trials"),
        ({"a": {"b": ["algo.gama=1"], "c": []}}, "", "algo.gamma"),
        ({"a": {"0.1": [], "c": []}}, "", "Use a word"),
    ],
)
def test_a_mistake_in_the_readings_is_named(readings, line, words):
    with pytest.raises(rlbench.UserError, match=words):
        configurations(experiment(readings=readings), CLIFF, line)


def test_a_verdict_says_under_which_readings_a_claim_holds():
    bounds = [claim(at_least=-13), claim(at_most=-13), claim(at_least=-12)]  # −13 is the optimum
    line = f"{experiment(readings=READINGS, claims=bounds)} {CLIFF} seeds=20 mlflow.enabled=false"
    study = rlbench.train(line)
    some, every, none = study.collection.claims
    assert [each.verdict for each in (some, every, none)] == [
        rulings.SOME,
        rulings.ALL,
        rulings.NONE,
    ]
    assert "Decided by length. It held under 0 of 2 with length=short, 2 of 2 with" in some.reason
    table = pd.read_csv(study.folder / "readings.csv")[:4]
    assert ((table["verdict"] == "holds") == (table["reading.length"] == "long")).all()
    assert "long, none" in (study.folder / "plots" / "readings.svg").read_text()
    assert len(configurations(f"experiment={study.folder}/configs/000001.yaml")) == 1
    assert rlbench.resume(study, "seeds=21").collection.claims[0].row["seeds"] == 21


def finding(low, high, **reading):
    estimate = Estimate((low + high) / 2, low, high)
    return claims.Finding(Claim(**claim(at_least=0)), estimate, 30, reading=reading)


@pytest.mark.parametrize(
    "intervals, verdict",
    [
        ([(1, 2), (-1, 1)], "inconclusive"),
        ([(-2, -1), (-1, 1)], "inconclusive"),
        ([(1, 2), (-2, -1), (-1, 1)], rulings.SOME),
    ],
)
def test_an_open_reading_keeps_a_claim_from_all_and_from_none(intervals, verdict):
    findings = [finding(*each, choice=str(each)) for each in intervals]
    assert rulings.Ruling(findings).verdict == verdict


def test_two_choices_can_decide_together():
    cases = [{"a": a, "b": b, "c": c} for a in "xy" for b in "xy" for c in "xy"]
    findings = [finding(*((1, 2) if r["a"] == r["c"] else (-2, -1)), **r) for r in cases]
    assert rulings.Ruling(findings).deciding == [("a", "c")]


def test_every_choice_that_could_be_the_deciding_one_is_named():
    findings = [finding(1, 2, a="x", b="x"), finding(-2, -1, a="y", b="y")]
    findings += [finding(-1, 1, a="x", b="y"), finding(-1, 1, a="y", b="x")]
    assert "Decided by a, or by b." in rulings.Ruling(findings).reason


def test_no_choice_decides_between_verdicts_that_differ_by_chance():
    shares = [
        replace(judged([1.0] * hits + [0.0] * (200 - hits), single_run=True, at_least=1), reading=r)
        for hits, r in ((42, {"a": "x"}), (38, {"a": "y"}))
    ]
    assert [each.verdict for each in shares] == ["typical", "lucky"]
    assert "no choice clearly decides" in rulings.Ruling(shares).reason
    rare = judged([1.0] * 20 + [0.0] * 180, single_run=True, at_least=1)  # its interval overlaps
    assert rulings.Ruling([shares[0], replace(rare, reading={"a": "y"})]).deciding == [("a",)]


def judged(values, verdicts=1, missing="diverged", **rule):
    trials = pd.DataFrame({"value": values, "configuration": 0, "seed": range(len(values))})
    trials["status"] = np.where(trials["value"].isna(), missing, "finished")
    config = configurations(CLIFF)[0].config
    return claims.judge(Claim(**claim(**rule)), trials, config, verdicts, {})


@pytest.mark.parametrize(
    "as_good, seeds, verdict",
    [(50, 100, "typical"), (3, 100, "lucky"), (0, 100, "out of reach"), (2, 12, "inconclusive")],
)
def test_a_single_run_is_placed_among_the_seeds(as_good, seeds, verdict):
    found = judged([10.0] * as_good + [0.0] * (seeds - as_good), 5, single_run=True, at_least=10)
    exact = stats.binomtest(as_good, seeds).proportion_ci(1 - 0.05 / 5)
    assert found.verdict == verdict
    assert found.estimate == pytest.approx((as_good / seeds, *exact))


@pytest.mark.parametrize("missing", ["diverged", "finished"])
def test_a_seed_without_a_score_did_not_do_as_well(missing):
    found = judged([10.0] * 5 + [np.nan] * 95, missing=missing, single_run=True, at_least=10)
    assert found.estimate.value == 0.05 and found.verdict == "lucky"
    assert found.measured.endswith("95 had no score") and np.isnan(found.mean)


def test_crashes_and_gaps_settle_nothing():
    crashed = judged([np.nan] * 100, missing="failed", single_run=True, at_least=10)
    unsolved = judged([*range(20), *[np.nan] * 80], missing="finished", at_most=100)
    assert crashed.verdict == unsolved.verdict == "inconclusive"
    assert "100 trials lost" in rulings.Ruling([finding(1, 2), crashed]).measured


def test_rare_failures_widen_an_interval_whichever_way_they_lie():
    values = np.r_[np.linspace(0, 1, 28), 30, 30]
    upper, lower = judged(values, at_most=9).estimate, judged(-values, at_least=-9).estimate
    assert upper.high == pytest.approx(-lower.low)
    assert upper.high - upper.value > upper.value - upper.low


def test_a_fixed_choice_is_named_and_its_other_option_can_be_added():
    better = claim(of={"reading.length": "long"}, minus={"reading.length": "short"}, at_least=0)
    line = f"{experiment(readings=READINGS, claims=[better])} {CLIFF} seeds=10 mlflow.enabled=false"
    study = rlbench.train(f"{line} reading.discount=usual")
    [ruling] = study.collection.claims
    assert (ruling.verdict, ruling.reason) == ("holds", "Only discount=usual was run.")
    assert (
        rlbench.resume(study, "reading.discount=usual,none").collection.claims[0].verdict
        == rulings.ALL
    )


def test_a_file_cannot_choose_a_reading():
    with pytest.raises(rlbench.UserError, match="can't set `reading`"):
        configurations(experiment(readings=READINGS, reading={"length": "long"}), CLIFF)


def test_many_claims_together_err_at_most_one_time_in_twenty():
    random = np.random.default_rng(0)

    def share_that_err(verdicts):
        papers = random.normal(size=(60, 6, 12))
        errs = [
            any(judged(v, verdicts, at_least=0).verdict != "inconclusive" for v in paper)
            for paper in papers
        ]
        return np.mean(errs)

    assert share_that_err(6) <= 0.1 < share_that_err(1)


@pytest.mark.parametrize("paper", ["thesis", "snake", "revisiting"])
def test_a_papers_claims_are_all_counted(paper):
    files = list(BUILT_IN.glob(f"experiment/{paper}_*.yaml"))
    made = {f.stem: yaml.safe_load(f.read_bytes()).get("claims", []) for f in files}
    made = {name: found for name, found in made.items() if found}
    tasks = {"revisiting_loss": 3}
    total = sum(len(found) * tasks.get(name, 1) for name, found in made.items())
    counted = {configurations(f"experiment={name}")[0].config.claims_in_all for name in made}
    assert counted == {total}


def test_played_evaluations_are_samples_around_the_exact_one(train):
    exact = train("env=taxi seeds=40").results["eval_return"].mean()
    played = train("env=taxi seeds=40 eval.exact=false eval.episodes=100").results["eval_return"]
    assert played.std() == pytest.approx(0.26, rel=0.3)  # one episode's is 2.6
    assert played.mean() == pytest.approx(exact, abs=0.15)


def test_each_task_is_named_beside_its_verdict(train, capsys):
    line = f"{experiment(claims=[claim(at_least=-1000)])} {CLIFF} budget.episodes=5 seeds=2"
    rows = [ruling.row for ruling in train(line, "env.max_steps=50,60").collection.claims]
    assert [row["task"] for row in rows] == ["env.max_steps=50", "env.max_steps=60"]
    console.print_claims(rows)
    assert "env.max_steps=60" in capsys.readouterr().out
