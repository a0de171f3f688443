"""Figures and tables for a paper, other rankings, and configs by their paths."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_study, curves, weights
from PIL import Image

import rlbench
from rlbench import cli
from rlbench.report import comparisons, policy_maps

NASTY = "a_b & 5% $x$ | <i>"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    line = "env=taxi budget.episodes=200 algo.alpha=0.1,0.9 algo.gamma=0.5,0.99 seeds=10"
    out = tmp_path_factory.mktemp("publishing") / "study"
    return rlbench.train(f"{line} mlflow.enabled=false out={out}")


def test_a_figure_has_the_chosen_curves(study):
    options = {"by": "algo.alpha", "metric": "train/reward", "size": (3.4, 2.5)}
    figure = rlbench.plot(study, labels={"α=0.9": NASTY}, ylabel="Return", **options)
    assert [text.get_text() for text in figure.legends[0].texts] == ["α=0.1", NASTY]
    assert tuple(figure.get_size_inches()) == (3.4, 2.5) and figure._repr_png_()[1:4] == b"PNG"
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == (
        "training episodes",
        "Return",
    )
    episodes = curves(study).merge(study.results[["trial", "algo.alpha", "algo.gamma"]])
    means = episodes.groupby(["algo.alpha", "episode"])["reward"].mean()
    np.testing.assert_allclose(figure.axes[0].lines[1].get_ydata(), means[0.9])
    smooth = rlbench.plot(study, where={"algo.gamma": 0.5}, smooth=5, **options).axes[0].lines[0]
    means = (
        episodes.query("`algo.gamma` == 0.5 and `algo.alpha` == 0.1")
        .groupby("episode")["reward"]
        .mean()
    )
    np.testing.assert_allclose(smooth.get_ydata()[2:-2], means.rolling(5).mean()[4:])


@pytest.mark.parametrize(
    ("words", "start"),
    [
        ("--by algo.alpha --where algo.gamma=0.99 --out f.pdf", b"%PDF"),
        ("--kind effect --by algo.gamma --out f.svg", b"<?xml"),
        ("--kind heat --by algo.gamma,algo.alpha --size 4x3 --out f.png", b"\x89PNG"),
        ("eval.metric=train_return --kind ranking --out f.PDF", b"%PDF"),
    ],
)
def test_the_command_writes_each_format(study, words, start):
    assert cli.run(["plot", str(study.folder), *words.split()]) == 0
    assert Path(words.split()[-1]).read_bytes().startswith(start)
    assert "--size" not in words or Image.open("f.png").size == (1200, 900)


def test_panels_share_their_colours_and_groups_their_company(train):
    study = train(
        "env=cliff,taxi budget.episodes=150 algo=q_learning,sarsa algo.alpha=0.1,0.5,0.9",
        "eval.metric=train_return",
    )
    legend = rlbench.plot(study, top=3, metric="train/reward").legends[0]
    assert len({line.get_color() for line in legend.get_lines()}) == len(legend.texts) > 3
    part = train("env=cliff budget.episodes=20 algo.alpha=0.1,0.5 algo.gamma=0.5,1 sweep.sample=3")
    shared = part.results["algo.alpha"].mode()[0]
    figures = (
        rlbench.plot(part, by="algo.gamma", metric="train/reward", where=w)
        for w in ({}, {"algo.alpha": shared})
    )
    np.testing.assert_array_equal(
        *([line.get_ydata() for line in f.axes[0].lines] for f in figures)
    )


def test_a_table_is_typeset_and_its_text_stays_text(study):
    for kind in ("tex", "md", "csv"):
        found = rlbench.table(
            study, f"t.{kind}", top=3, labels={"seeds": NASTY}, overrides="eval.metric=train_return"
        )
    means = study.results.groupby("configuration")["train_return"].mean().nlargest(3)
    assert list(found.columns[:4]) == ["rank", "α", "γ", NASTY] and found["rank"].iat[-1] == "3†"
    np.testing.assert_allclose(pd.read_csv("t.csv")["mean"], means)
    np.testing.assert_allclose(
        found.iloc[:, 4].str.replace("−", "-").astype(float), means, atol=0.5
    )
    tex, md = (Path(f"t.{kind}").read_text(encoding="utf-8") for kind in ("tex", "md"))
    assert tex.isascii() and r"$\alpha$ & $\gamma$ & a\_b \& 5\% \$x\$ $|$ $<$i$>$" in tex
    assert len({len(re.findall(r"(?<!\\)\|", line)) for line in md.splitlines()[:5]}) == 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("plot --by algo.alpah", "Did you mean algo.alpha"),
        ("plot --where algo.alpha=0.5", "Choose from 0.1, 0.9"),
        ("plot --metric train/rewrd", "Did you mean train/reward"),
        ("plot --out f.jpg", ".pdf, .svg or .png"),
        ("plot --size big", "--size big"),
        ("plot --kind heat --by algo.alpha", "two --by keys"),
        ("plot --kind policy", "grid worlds"),
        ("plot --label x y", "no label 'x'"),
        ("plot algo.alpha=0.1", "--where"),
        ("table --out t.xlsx", ".tex, .md or .csv"),
        ("report eval.metric=speed", "eval.metric=speed"),
        ("report eval.metric=eval_efficiency", "no such score"),
    ],
)
def test_a_bad_request_is_refused_by_name(study, words, cause):
    command, *rest = words.split()
    with pytest.raises(rlbench.UserError, match=re.escape(cause)):
        cli.run([command, str(study.folder), *rest])


def test_a_study_is_ranked_again_as_if_it_had_asked_for_that_metric(study, train):
    copy = shutil.copytree(study.folder, "copy")
    assert cli.run(["report", copy, "eval.metric=interim_return"]) == 0
    line = "env=taxi budget.episodes=200 algo.alpha=0.1,0.9 algo.gamma=0.5,0.99 seeds=10"
    whole = train(line, "eval.metric=interim_return")
    pd.testing.assert_frame_equal(
        rlbench.compare(copy, overrides="eval.metric=interim_return").ranking, whole.ranking
    )


def test_a_notebook_shows_the_answer(study):
    shown = study._repr_html_()
    assert (
        "q_learning on taxi" in shown and "algo.alpha matters" in shown and "<script" not in shown
    )


def test_a_heat_map_does_not_spread_noise_over_its_colours(train):
    line = "env=cliff budget.episodes=50 eval.metric=train_return seeds=10"
    [ranking] = train(line, "algo.alpha=0.5,0.5001 algo.gamma=0.99,0.9901").collection.rankings
    heat = comparisons.heat_map(ranking, "algo.alpha", "algo.gamma").heat
    assert np.ptp(heat.values) < np.ptp(heat.limits) / 4


def test_a_policy_map_shows_the_policys_own_actions(train):
    study = train("env=blackjack budget.episodes=50000 eval.every=null")
    hard, soft = policy_maps.charts(study.collection, study.collection.rankings[0], 0, "")
    assert (
        hard.heat.classes[0] == "stick"
        and not hard.heat.values[-2:].any()
        and soft.heat.values[0].mean() > 0.5
    )
    study = train(
        "env=mountaincar budget.steps=1500 algo.hidden=[8] algo.batch_size=8 eval.episodes=1"
    )
    [chart], policy = (
        policy_maps.charts(study.collection, study.collection.rankings[0], 0, ""),
        rlbench.load(study),
    )
    acts = [[policy.act(np.array([x, y])) for x in chart.heat.x] for y in chart.heat.y]
    assert (
        (chart.heat.values == acts).all() and chart.x.title == "position" and chart.heat.x[0] < -1
    )


def test_an_experiment_is_found_by_its_path_and_read_afresh(train):
    file = Path("my files/one.yml")
    file.parent.mkdir()
    for alphas in ("0.1,0.2", "0.3,0.4,0.5"):
        file.write_text(
            "defaults: [{override /env: cliff}]\nbudget: {episodes: 20}\n"
            f"hydra: {{sweeper: {{params: {{algo.alpha: '{alphas}'}}}}}}\n",
            encoding="utf-8-sig",
        )
        study = rlbench.train([f"experiment=./{file}", "mlflow.enabled=false"])
        assert_same_study(study, train(f"env=cliff budget.episodes=20 algo.alpha={alphas}"))
    assert len(rlbench.resume(study, "algo.alpha=0.6 mlflow.enabled=false").results) == 4
    for line, cause in (("./none.yaml", "no such file"), (study.folder, "configs/")):
        with pytest.raises(rlbench.UserError, match=cause):
            train(f"experiment={line}")


@pytest.mark.parametrize(
    "line",
    [
        "env=maze env.file=m.txt algo=sarsa budget.episodes=9 algo.alpha=0.1,0.3 "
        "algo.gamma=0.5,0.6 sweep.zip=[algo.alpha,algo.gamma]",
        "env=cartpole budget.steps=1500 algo.hidden=[8] algo.batch_size=8 eval.episodes=4 "
        "reward=default,clip",
        "env=taxi algo=q_learning,value_iteration",
    ],
)
@pytest.mark.filterwarnings("ignore::rlbench.StudyWarning")
def test_a_stored_config_runs_again(train, line):
    Path("m.txt").write_text("S...G\n")
    study = train(line, "seed=3,7" if "taxi" in line else "seed=3 seeds=2")
    Path("m.txt").unlink()
    again = train(f"experiment={study.folder}/configs/000001.yaml")
    assert again.results["eval_return"].tolist() == study.results["eval_return"][2:].tolist()
    np.testing.assert_array_equal(weights(again, 1), weights(study, 3))
