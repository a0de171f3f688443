import contextlib
import re
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pandas as pd
import pytest
from helpers import curves, slow
from PIL import Image

import rlbench
from rlbench.analysis.curves import mean_curves
from rlbench.store.folder import Folder
from rlbench.store.tables import SCHEMAS, joined
from rlbench.study import series

NASTY = '=1+1<script>alert("x")</script>$\\frac$'


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    names = f"reward.name='{NASTY}',plain"
    out = tmp_path_factory.mktemp("report") / "study"
    return rlbench.train(
        [
            "env=cliff",
            "budget.episodes=60",
            "algo.alpha=0.05,0.9",
            names,
            "seeds=10",
            "mlflow.enabled=false",
            f"out={out}",
        ]
    )


def test_the_report_has_every_plot_and_needs_no_network(sweep):
    stems = [
        "ranking",
        "sensitivity_algo.alpha",
        "heat_algo.alpha_reward.name",
        "train_reward",
        "train_loss",
        "train_episode_steps",
        "eval_reward",
        "values",
    ]
    assert {f"{stem}.{kind}" for stem in stems for kind in ("png", "svg")} <= {
        file.name for file in sweep.folder.glob("plots/*")
    }
    page = sweep.report.read_text()
    assert not re.findall(r'(?:src|href)="|https?://', page)
    assert "algo.alpha matters" in page and "reward.name changed nothing" in page


def test_names_stay_text(sweep):
    assert (
        "<script>alert"
        not in sweep.report.read_text() + (sweep.folder / "plots" / "ranking.svg").read_text()
    )
    assert NASTY in set(sweep.results["reward.name"])
    for table in ("results.csv", "ranking.csv"):
        assert set(pd.read_csv(sweep.folder / table)["reward.name"]) == {f"'{NASTY}", "plain"}


def test_a_curve_is_the_mean_of_its_seeds(sweep):
    trials = [(Folder.open(sweep), sweep.results[:10])]
    episodes = curves(sweep).query("trial < 10")
    whole = mean_curves(trials, "episode", 100)["train/reward"]
    by_episode = episodes.groupby("episode")["reward"]
    np.testing.assert_allclose(whole.mean, by_episode.mean())
    for end, sign in ((whole.low, -1), (whole.high, 1)):  # a band stays within what was seen
        reach = by_episode.mean() + sign * 2.262157 * by_episode.sem()
        seen = episodes["reward"].min(), episodes["reward"].max()
        np.testing.assert_allclose(end, reach.clip(*seen), rtol=1e-5)
    thinned = mean_curves(trials, "episode", 6)["train/reward"]
    np.testing.assert_allclose(thinned.mean, whole.mean.reshape(6, 10).mean(axis=1))


def test_several_studies_are_compared_without_pooling(sweep):
    other = rlbench.train(
        ["env=cliff", "algo=sarsa", "seeds=10", "seed=50", "mlflow.enabled=false", "out=other"]
    )
    both = rlbench.compare([sweep, other])
    assert both.ranking["seeds"].tolist() == [10] * 5 and both.report.exists()
    row = both.ranking.set_index("study").loc["other"]
    assert (row["algo.alpha"], row["mean"]) == (0.5, other.results["eval_return"].mean())


def test_switches_and_nulls_can_be_swept():
    sweep = ["env.rainy=true,false", "reward.clip=null,30", "algo.initial_value=0,1.5", "seeds=10"]
    study = rlbench.train(["env=taxi", "budget.episodes=3000", "mlflow.enabled=false", *sweep])
    assert [r.title for r in study.collection.rankings] == ["env.rainy=true", "env.rainy=false"]
    assert "reward.clip changed nothing" in study.report.read_text()


def test_a_video_has_one_frame_more_than_it_has_steps(train):
    Path("m.txt").write_text("S.....G\n")
    study = train("env=maze env.file=m.txt algo=value_iteration")
    with Image.open(rlbench.play(study).path) as gif:
        assert gif.n_frames == 7
    assert imageio_ffmpeg.count_frames_and_secs(rlbench.play(study, "walk.mp4").path)[0] == 7


@pytest.mark.parametrize(
    "env",
    ["taxi env.map=thesis", "cartpole", "snake algo=sarsa", "frozenlake", "cliff", slow("acrobot")],
)
def test_every_environment_can_be_filmed(train, env):
    video = rlbench.play(
        train(f"env={env} budget.steps=50 eval.every=null eval.episodes=1"), max_steps=4
    )
    with Image.open(video.path) as gif:
        assert gif.n_frames == video.steps + 1 and len(gif.getcolors()) > 3


def test_reproduce_judges_claims_and_picks_up_where_it_left_off(command):
    for _ in range(2):
        done = command(
            "reproduce", "book_cliff", "--out", "papers", "seeds=12", "mlflow.enabled=false"
        )
        assert done.returncode == 0, done.stderr
    assert "Every trial has finished" in done.stderr
    manifest = Path("papers/book_cliff/study.json")
    manifest.write_text(manifest.read_text().replace("SARSA earns more", "SARSA earned more"))
    assert "an older form of this study" in command(*done.args[3:]).stderr
    assert pd.read_csv("papers/claims.csv")["verdict"].tolist() == ["holds", "holds"]
    page = Path("papers/report.html").read_text()
    assert page.count("<img") == 1 and "with algo = sarsa should be higher than with" in page
    assert re.findall(r'href="#(.*?)"', page) == re.findall(r'<figure id="(.*?)"', page) != []


def test_reproduce_copies_the_trials_that_studies_share(capsys):
    names = ["thesis_maze_alpha", "thesis_maze_gamma", "thesis_maze_episodes"]
    changes = ["mlflow.enabled=false", "workers=1", "auto.max_seeds=15"]
    together = series_of(names, "together", changes)[-1]
    assert re.findall(r"Copied (\d+)", capsys.readouterr().err)
    [alone] = series_of(names[-1:], "alone", changes)
    assert "Copied" not in capsys.readouterr().err
    trials = np.arange(alone.trial_count)
    pd.testing.assert_frame_equal(
        *(each.results().drop(columns="train_seconds") for each in (together, alone))
    )
    for kind in SCHEMAS.keys() - {"trials"}:
        tables = (joined(kind, each.stored.pieces(kind, trials)) for each in (together, alone))
        pd.testing.assert_frame_equal(*(table.to_pandas() for table in tables))


def series_of(names, out, changes):
    commands = {Path(out, name).absolute(): [f"experiment={name}", *changes] for name in names}
    with contextlib.ExitStack() as locks:
        return [runner.folder for runner in series.train(commands, locks)]
