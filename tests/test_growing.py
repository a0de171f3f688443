"""A study that grows equals the one run whole, and `seeds=auto` grows it until it answers."""

import os
import re
import shlex
import shutil
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_study, curves, wait_for, weights
from mlflow import MlflowClient

import rlbench
from rlbench.analysis import doubts
from rlbench.store import renumbering
from rlbench.store.folder import Folder
from rlbench.trial import training

CLIFF = "env=cliff budget.episodes=40"
ZIP = "sweep.zip=[algo.alpha,algo.gamma]"
NETWORK = "env=cartpole budget.steps=3000 algo.hidden=[8] algo.batch_size=8 eval.episodes=4"


def resume(study, line=""):
    return rlbench.resume(study, f"mlflow.enabled=false {line}")


def assert_as_whole(grown, whole):
    assert_same_study(grown, whole)
    pd.testing.assert_frame_equal(curves(grown, "summaries"), curves(whole, "summaries"))
    pd.testing.assert_frame_equal(grown.effects, whole.effects)
    ours, theirs = Folder.open(grown), Folder.open(whole)
    for number in range(len(theirs.entries)):
        assert ours.config(number) | {"out": None} == theirs.config(number) | {"out": None}


@pytest.mark.parametrize(
    ("first", "more", "whole"),
    [
        ("algo.alpha=0.1,0.5 seeds=2", "seeds=5", "algo.alpha=0.1,0.5 seeds=5"),
        (
            "algo.alpha=0.1,0.5 seeds=2",
            "seeds=3 algo.alpha=0.5,0.3,0.1",
            "algo.alpha=0.5,0.3,0.1 seeds=3",
        ),
        (
            "algo.alpha=0.1,0.5 algo.gamma=0.9,1",
            "algo.alpha=0.3",
            "algo.alpha=0.1,0.5,0.3 algo.gamma=0.9,1",
        ),
        ("algo.gamma=0.9 seeds=2", "algo.gamma=0.5,0.7", "algo.gamma=0.9,0.5,0.7 seeds=2"),
        (
            f"algo.alpha=0.1,0.5 algo.gamma=0.9,1 {ZIP}",
            "algo.alpha=0.1,0.7 algo.gamma=0.8,1",
            f"algo.alpha=0.1,0.5,0.1,0.7 algo.gamma=0.9,1,0.8,1 {ZIP}",
        ),
        ("seeds=2", "algo=sarsa,q_learning", "algo=sarsa,q_learning seeds=2"),
        ("seeds=2", "env=cliff,taxi", "env=cliff,taxi seeds=2"),
        ("seed=1,10 seeds=2", "seeds=4", "seed=1,10 seeds=4"),
        ("seed=1,10", "seed=1,5,10", "seed=1,5,10"),
        ("seeds=2", "budget.episodes=40,90", "budget.episodes=40,90 seeds=2"),
        (
            "algo.alpha=0.1,0.2,0.3 algo.gamma=0.5,0.9,1 sweep.sample=3",
            "sweep.sample=6",
            "algo.alpha=0.1,0.2,0.3 algo.gamma=0.5,0.9,1 sweep.sample=6",
        ),
    ],
)
def test_a_grown_study_equals_the_whole_one_and_trains_only_what_is_new(train, first, more, whole):
    small = train(CLIFF, first)
    seconds = set(small.results["train_seconds"])
    grown = resume(small, more)
    assert_as_whole(grown, train(CLIFF, whole))
    assert seconds < set(grown.results["train_seconds"])


def test_curves_are_summarised_anew_if_they_now_run_over_steps(train):
    line = "env=taxi algo.initial_value=0 seeds=2"
    Path("conf/algo").mkdir(parents=True)
    Path("conf/algo/timed.yaml").write_text("defaults: [sarsa, _self_]\nname: timed\n")
    Path("conf/preset/taxi").mkdir(parents=True)
    Path("conf/preset/taxi/timed.yaml").write_text("budget: {steps: 9000, episodes: null}\n")
    small, whole = (
        rlbench.train(f"{line} {more} mlflow.enabled=false", "conf")
        for more in ("algo=sarsa", "algo=sarsa,timed")
    )
    assert Folder.open(small).manifest["axis"] != Folder.open(whole).manifest["axis"]
    assert_as_whole(resume(small, "algo=sarsa,timed"), whole)


def test_it_grows_from_checkpoints_and_survives_a_stop(train, stopped, stopping):
    folder = stopped(NETWORK, "algo.gamma=0.9,0.99 seeds=2")
    assert list(folder.glob("checkpoints/*.npz"))
    with stopping(after_evaluations=3), pytest.raises(rlbench.Interrupted):
        resume(folder, "algo.gamma=0.99,0.5,0.9 seeds=3")
    assert_as_whole(resume(folder), train(NETWORK, "algo.gamma=0.99,0.5,0.9 seeds=3"))


def test_a_kill_at_any_moment_of_renumbering_loses_nothing(train, monkeypatch):
    class Killed(BaseException):
        pass

    small, whole = (train(CLIFF, f"algo.alpha=0.1,0.5 seeds={n}") for n in (2, 3))
    Path(small.folder, "curves", "notes.txt").write_text("mine")
    for moment in range(1000):
        copy, calls = shutil.copytree(small.folder, f"copy{moment}"), iter(range(1000))

        def dying(move, calls=calls, moment=moment):
            def step(*paths):
                if next(calls) == moment:
                    raise Killed
                move(*paths)

            return step

        def rearrange(*arguments, rearrange=renumbering.rearrange):
            with monkeypatch.context() as patch:
                for name in ("rename", "replace"):
                    patch.setattr(os, name, dying(getattr(os, name)))
                rearrange(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(renumbering, "rearrange", rearrange)
            try:
                resume(copy, "seeds=3")
                break
            except Killed:
                kept = Folder.open(copy).results().query("status == 'finished'")
        assert kept["train_seconds"].tolist() == small.results["train_seconds"].tolist()
        assert Path(copy, "curves", "notes.txt").read_text() == "mine"
        Path(copy, "curves", "notes.txt").unlink()
        if moment % 6 == 0:
            assert_same_study(resume(copy), whole)
    assert moment > 20


def test_new_values_take_the_defaults_that_the_study_had(train):
    small = train(CLIFF, "algo.alpha=0.1,0.5 algo.gamma=0.77")
    folder = Folder.open(small)  # as if 0.77 had been the default then
    folder.write_manifest(folder.manifest | {"overrides": folder.manifest["overrides"][:-1]})
    assert_as_whole(
        resume(small, "algo.alpha=0.3"), train(CLIFF, "algo.alpha=0.1,0.5,0.3 algo.gamma=0.77")
    )


def test_a_file_is_known_by_its_given_name_and_need_not_last(train):
    Path("a.txt").write_text("S..G\n"), Path("b.txt").write_text("S.G\n")
    line = "env=maze budget.episodes=5"
    whole, study = (
        train(line, "env.file=a.txt,b.txt algo.alpha=1,0.5"),
        train(line, "env.file=a.txt"),
    )
    resume(study, "env.file=a.txt,b.txt")
    Path("a.txt").unlink()
    assert_same_study(resume(study, "algo.alpha=1,0.5"), whole)


def test_the_other_budgets_grow_too(train):
    study = resume(train(CLIFF, "algo.alpha=0.1,0.5"), "budget.episodes=60")
    assert resume(study, "algo.alpha=0.3 seeds=2").results["episodes"].tolist() == [60] * 6
    assert_same_study(
        resume(study, "budget.episodes=40"), train(CLIFF, "algo.alpha=0.1,0.5,0.3 seeds=2")
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("seeds=1", "can only grow"),
        ("algo.alpha=0.1,7", "algo.alpha=7"),
        ("algo.alpah=0.1,0.3", "Did you mean algo.alpha"),
        ("algo.gamma=0.5", "can sweep one"),
        ("reward.bonus_step=1,2", "would change nothing"),
        ("auto.max_seeds=50", "seeds isn't auto"),
        ("sweep.sample=2", "random sample"),
        ("experiment=book_cliff,book_windy", "another experiment"),
        ("algo.alpha=0.2 algo.alpha=0.3", "given twice"),
        ("seeds=1e9", "1,000,000"),
        ("seeds=5 budget.stepz=3", "budget.stepz"),
    ],
)
def test_bad_growth_is_refused_and_changes_nothing(train, line, cause):
    study = train(CLIFF, "algo.alpha=0.1,0.5 seeds=2")
    before = Path(study, "study.json").read_bytes()
    with pytest.raises(rlbench.UserError, match=re.escape(cause)):
        resume(study, line)
    assert Path(study, "study.json").read_bytes() == before


@pytest.mark.filterwarnings("ignore::rlbench.StudyWarning")
def test_a_study_in_format_1_grows(train):
    old = shutil.copytree(Path(__file__).parent / "stored" / "format_1_stopped", "old")
    command = " ".join(Folder.open(old).manifest["overrides"])
    grown = resume(old, "seeds=4 algo.gamma=0.5,0.9")
    gammas = ",".join(map(str, grown.results["algo.gamma"].unique()))
    whole = train(command, f"seeds=4 algo.gamma={gammas}")
    pd.testing.assert_frame_equal(curves(grown), curves(whole))
    for trial in whole.results["trial"]:
        np.testing.assert_array_equal(weights(grown, trial), weights(whole, trial))


def test_mlflow_shows_the_grown_study_as_the_whole_one():
    def logged(experiment):
        runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
        return {
            run.data.tags["rlbench.configuration"]: (
                run.info.status,
                {k: v for k, v in run.data.params.items() if not k.startswith(("out", "mlflow"))},
                {
                    name: [
                        (p.step, p.value) for p in client.get_metric_history(run.info.run_id, name)
                    ]
                    for name in run.data.metrics.keys() - {"train_seconds"}
                },
            )
            for run in runs
        }, runs

    small = rlbench.train(f"{CLIFF} seeds=2 algo.alpha=0.5,0.9 mlflow.experiment=grown")
    client = MlflowClient(small.mlflow_uri)
    for run in logged("grown")[1]:
        client.set_tag(run.info.run_id, "mine", run.info.run_name)
    rlbench.resume(small, "seeds=3 algo.alpha=0.1,0.5,0.9")
    rlbench.train(f"{CLIFF} seeds=3 algo.alpha=0.1,0.5,0.9 mlflow.experiment=whole")
    (grown, runs), (whole, _) = logged("grown"), logged("whole")
    assert grown == whole and len(runs) == 4
    assert [run.data.tags.get("mine") == run.info.run_name for run in runs].count(True) == 3


AUTO = (
    "env=cliff budget.episodes=100 eval.metric=train_return algo.alpha=0.01,0.1,0.5,0.9 seeds=auto"
)


def counts(study):
    return study.results["configuration"].value_counts().sort_index().tolist()


def test_seeds_go_only_to_those_in_doubt_and_a_stop_changes_nothing(train, monkeypatch):
    study = train(AUTO)
    assert study.collection.rankings[0].winner == 3 and counts(study) == [10, 10, 75, 75]
    assert "nothing left in doubt" in doubts.advice(study.collection)[0]
    assert counts(resume(study)) == counts(study)
    with monkeypatch.context() as patch, pytest.raises(rlbench.Interrupted):
        stride = training.Training._stride

        def dying(self):
            if self.records["seed"].max() > 10:
                os.kill(os.getpid(), signal.SIGTERM)
                wait_for(lambda: self.progress.stopping)
            stride(self)

        patch.setattr(training.Training, "_stride", dying)
        train(AUTO, "out=stopped")
    assert_same_study(resume("stopped"), study)
    assert_same_study(resume(study, "seeds=75"), train(AUTO, "seeds=75"))


def test_it_says_which_limit_ended_it_and_goes_on_from_there(train):
    close = f"{AUTO} algo.alpha=0.5,0.501 eval.margin=0.01"
    study = train(close, "auto.max_seconds=1e-6")
    assert counts(study) == [10, 10] and "time limit" in doubts.advice(study.collection)[0]
    study = resume(study, "auto.max_seconds=null auto.max_seeds=20")
    assert counts(study) == [20, 20] and "auto.max_seeds=80" in doubts.advice(study.collection)[0]
    study = resume(study, "auto.max_seeds=1000 eval.margin=5")
    [ranking] = study.collection.rankings
    assert "equal within the margin of 5" in study.collection.verdict(ranking)[0]


def test_an_unclear_study_gives_the_command_that_settles_it(train):
    study = train(AUTO, "algo.alpha=0.5,0.53 seeds=10 eval.margin=0")
    [ranking] = study.collection.rankings
    command = shlex.split(doubts.advice(study.collection)[0].partition("rlbench resume")[2])
    assert ranking.winner is None
    grown = resume(*command)
    assert grown.collection.rankings[0].winner == 1 and doubts.advice(grown.collection) == []


def test_claims_get_the_seeds_that_they_need(train):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/mine.yaml").write_text(
        "claims:\n"
        + "".join(
            f"- {{source: s, says: s, metric: train_return, of: {{algo.alpha: {better}}}, "
            "minus: {algo.alpha: 0.5}, at_least: 0}\n"
            for better in (0.9, 0.501, 0.1)
        )
    )
    line = f"experiment=mine {AUTO} algo.alpha=0.01,0.1,0.5,0.501,0.9 mlflow.enabled=false"
    study = rlbench.train(line, "conf")
    verdicts = [ruling.verdict for ruling in study.collection.claims]
    assert verdicts == ["holds", "no effect worth having", "doesn't hold"]
    assert counts(study)[0] == 10 and min(counts(study)[1:]) >= 75


def test_several_searches_are_compared_by_their_final_evaluations(train, stopping):
    line = "env=cliff,taxi algo=sarsa,q_learning budget.episodes=60 tune.candidates=3 seeds=auto"
    line += " auto.max_seeds=15 mlflow.enabled=false workers=1 out=all"
    with stopping(after_evaluations=300), pytest.raises(rlbench.Interrupted, match=r"all$"):
        rlbench.tune(line)
    study = resume("all")
    assert sorted(study.aggregate["algo"]) == ["q_learning", "sarsa"]
    searches = sorted(Path("all").glob("[0-9]_*"))
    assert [len(Folder.open(search).entries) for search in searches] == [3] * 4
    for number, search in enumerate(searches):
        final = pd.read_csv(next(search.glob("winner_*/results.csv"))).query("settings == 'tuned'")
        ours = study.results.query(f"configuration == {number}")
        assert len(final) == 15 and ours["seed"].min() == 1_000_004
        np.testing.assert_allclose(ours["eval_return"], final["eval_return"])
