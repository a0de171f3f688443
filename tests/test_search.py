import os
import signal
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_study, config_of

import rlbench
from rlbench.analysis.search import FinalEvaluation
from rlbench.config.catalogue import Catalogue
from rlbench.config.search import read_request
from rlbench.config.sweep import expand
from rlbench.report import page
from rlbench.store.folder import Folder
from rlbench.store.tables import no_records, result_table
from rlbench.study import proposing, searching
from rlbench.trial import training

TAXI = "env=taxi budget.episodes=1500 seeds=2 tune.final_seeds=3 workers=1"


@pytest.fixture
def tune(monkeypatch):
    monkeypatch.setattr(page, "build", lambda collection, out: None)
    return lambda *lines: rlbench.tune(["mlflow.enabled=false", *" ".join(lines).split()])


def test_the_winner_is_measured_afresh_and_written_as_an_experiment(tune, train):
    search = tune(
        TAXI,
        "algo.gamma=0.05 algo.gamma=0,0.1,0.9 algo.epsilon.end=interval(0,0.1) tune.candidates=11",
    )
    results, fresh = search.results, search.winner.results
    assert search.best["algo.gamma"] == 0.9 and len(search.ranking) == 11
    assert "algo.alpha" not in results and len(results) == 22
    assert not set(results["seed"]) & set(fresh["seed"]) and len(fresh) == 6
    lines = ["experiment=tuned", f"seed={fresh['seed'][0]}", "seeds=3", "mlflow.enabled=false"]
    again = rlbench.train(lines, search.folder / "conf").results
    others = expand(
        ["experiment=tuned", "algo=sarsa", "reward=clip"], Catalogue(search.folder / "conf")
    )
    assert (others[0].config.algo.rule, others[0].config.reward.clip) == ("sarsa", 1)
    for column in ("steps", "eval_return"):
        assert again[column].tolist() == fresh.query("settings == 'tuned'")[column].tolist()


def test_a_stopped_or_extended_search_goes_the_way_that_it_would_have(tune, monkeypatch):
    whole = tune(TAXI, "tune.candidates=24")
    conclude = training.Training._conclude

    def stop_in_the_second_batch(self, poll):
        if 21 in self.numbers:
            os.kill(os.getpid(), signal.SIGTERM)
            while True:
                poll()
        conclude(self, poll)

    with monkeypatch.context() as patch, pytest.raises(rlbench.Interrupted) as raised:
        patch.setattr(training.Training, "_conclude", stop_in_the_second_batch)
        tune(TAXI, "tune.candidates=16")
    assert len(rlbench.resume(raised.value.folder).ranking) == 16
    resumed = rlbench.resume(raised.value.folder, ["tune.candidates=24"])
    assert_same_study(resumed, whole)
    assert_same_study(resumed.winner, whole.winner)


def test_diverged_candidates_rank_last_and_a_small_space_runs_out(tune):
    short = "env=cartpole budget.steps=2000 eval.every=null eval.episodes=1 seeds=1"
    search = tune(short, "algo.alpha=1e30,0.001,0.002 tune.final_seeds=1")
    assert search.ranking["lost"].tolist() == [0, 0, 1] and search.best["algo.alpha"] < 1


def test_time_ends_a_search_with_room_for_the_final_test(tune, monkeypatch):
    ticks = iter(range(0, 10**6, 100))
    clock = type("Clock", (), {"monotonic": lambda: time.monotonic() + next(ticks)})
    monkeypatch.setattr(searching, "time", clock)
    search = tune(TAXI, "tune.seconds=600")
    assert len(search.ranking) == 16
    assert len(rlbench.resume(search, ["tune.candidates=18"]).ranking) == 18


def test_a_search_keeps_no_password_and_retries_failed_trials(tune, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(rlbench.UserError, match="No candidate"):
        patch.setattr(training.Training, "run", lambda self: 1 / 0)
        tune(TAXI, "tune.candidates=2 out=found ++mlflow.uri=http://me:secret@127.0.0.1:9")
    assert not any(b"secret" in file.read_bytes() for file in Path("found").rglob("*.*"))
    assert set(rlbench.resume("found").results["status"]) == {"finished"}


def test_proposals_home_in_on_the_best_ranks():
    space = {"x": {"low": 1e-4, "high": 1.0, "log": True}, "n": {"choices": list(range(10))}}
    tried = []
    for _ in range(6):
        loss = pd.Series(
            [abs(p["x"] - 0.003) / min(p["x"], 0.003) + abs(p["n"] - 7) for p in tried]
        )
        asked = proposing.proposals(space, list(tried), loss.rank().tolist(), 0)
        tried += [next(asked) for _ in range(8)]
    last = pd.DataFrame(tried[-16:])
    assert last["x"].between(0.001, 0.01).mean() > 0.6 and (last["n"] - 7).abs().median() <= 1


def test_a_space_is_read_as_people_write_it():
    Path("mine.yaml").write_text(
        "\ufeffalgo:\r\n  hidden: [[8], [8, 8]]\r\n  alpha: [1e-3, 0.01]\r\n"
        "algo.target_sync: tag(log, interval(10, 1e3))\r\nalgo.gamma: 0.9, 0.99\r\n"
        "algo.n_step: range(1, 4)\r\n"
    )
    lines = ["env=cartpole", "space=mine.yaml", "algo.gamma=0.5", "algo.tau=interval(0.5,1)"]
    assert read_request(lines, Catalogue()).space == {
        "algo.hidden": {"choices": [[8], [8, 8]]},
        "algo.alpha": {"choices": [0.001, 0.01]},
        "algo.target_sync": {"low": 10, "high": 1000, "log": True},
        "algo.n_step": {"choices": [1, 2, 3]},
        "algo.tau": {"low": 0.5, "high": 1, "log": False},
    }


@pytest.mark.parametrize("line", ["env=cliff", "env=fruit", "env=snake", "env=cartpole algo=pqn"])
def test_each_default_space_fits_its_algorithms(line):
    _, start, space, _ = read_request(line.split(), Catalogue())
    assert len(searching._propose(start, space, [], [], 8)[1]) == 8


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("algo=value_iteration", "nothing to tune"),
        ("budget.steps=10,20", "only keys under algo and reward"),
        ("algo=sarsa,value_iteration", "nothing to tune"),
        ("algo.gama=0.1,0.2", r"Did you mean algo.gamma\?"),
        ("algo.gamma=interval(0.5,2)", "algo.gamma=2"),
        ("algo.alpha=tag(log,interval(0,1))", "above 0"),
        ("algo.alpha=glob(*)", "[Gg]lob|ConfigLoader"),
        ("space=tabel", r"Did you mean table\?"),
        ("tune.second=3", r"Did you mean tune.seconds\?"),
        ("tune.candidates=0", "tune.candidates=0"),
        ("experiment=book_cliff", "sweeps algo"),
        ("env=cartpole algo.huber_delta=interval(1,9)", "algo.huber_delta would change nothing"),
    ],
)
def test_bad_input_is_named_before_anything_is_made(tune, line, message, tmp_path):
    with pytest.raises(rlbench.UserError, match=message):
        tune(line)
    assert not list(tmp_path.iterdir())


def test_the_final_test_sees_rare_failures_and_no_loser_is_recommended(tune):
    search = tune("env=cliff algo=sarsa tune.candidates=16")
    scores = search.winner.results.groupby("settings")["eval_return"]
    assert scores.size().tolist() == [100, 100] and scores.min()["tuned"] < -100
    said = " ".join(search.collection.verdict(search.collection.rankings[0]))
    assert "a gain" not in said and "keep the starting settings" in said and "To use" not in said
    advised = expand(["experiment=tuned"], Catalogue(search.folder / "conf"))[0].config.algo
    assert advised == config_of("env=cliff algo=sarsa").algo and search.best["algo.alpha"] == 0.5


def test_two_searches_are_compared_by_their_final_tests(tune):
    searches = [tune(TAXI, f"algo={algo} tune.candidates=2") for algo in ("sarsa", "q_learning")]
    both = rlbench.compare(searches)
    assert set(both.results["seed"]) == set(searches[0].winner.results["seed"])
    assert sorted(name.split()[-1] for name in both.ranking["study"]) == [
        *["starting"] * 2,
        *["tuned"] * 2,
    ]


def test_a_narrow_interval_is_searched_whole():
    line = "env=taxi algo.epsilon.kind=exponential algo.epsilon.decay=interval(0.999,0.99999)"
    request = read_request(line.split(), Catalogue())
    batch = searching._propose(request.base, request.space, [], [], 20)[1]
    assert len({each.config.algo.epsilon.decay for each in batch}) == 20


def test_a_searched_duration_counts_steps_and_an_idle_key_leaves_the_default_space():
    request = read_request(["env=taxi", "algo.epsilon.duration=interval(10,99)"], Catalogue())
    assert [c.config.algo.epsilon.unit for c in request[:2]] == ["episodes", "steps"]
    space = read_request(
        ["env=cartpole", "algo=rainbow", "algo.epsilon.kind=constant"], Catalogue()
    ).space
    assert "algo.alpha" in space and not {"algo.loss", "algo.epsilon.end"} & space.keys()


def test_one_crash_of_the_starting_settings_does_not_make_a_loser_the_winner(tune):
    test = Folder.open(tune(TAXI, "tune.candidates=1 tune.final_seeds=20").winner)
    scores = {
        "trial": range(20),
        "status": ["finished"] * 20,
        "eval_return": -500.0 - np.arange(20),
    }
    test.blocks.write(no_records() | {"trials": result_table(scores)})
    test.blocks.set_status("failed", {20: "a passing fault"})
    assert FinalEvaluation(test).is_worse
