import itertools
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from getpass import getuser
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import pytest
from helpers import curves, slow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

import rlbench
from rlbench import tracking
from rlbench.store.folder import Folder
from rlbench.tracking import process, writer

QUICK = ["env=taxi", "budget.episodes=50"]
CURVES = [
    "train/reward",
    "train/shaped_reward",
    "train/loss",
    "train/episode_steps",
    "train/epsilon",
    "eval/reward",
]


def runs_in(uri=None, experiment="rlbench"):
    client = MlflowClient(tracking.resolve_uri(uri))
    return client, client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def history(client, run, name):
    return sorted(
        (point.step, point.value) for point in client.get_metric_history(run.info.run_id, name)
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(words, port):
    server = psutil.Popen(
        [sys.executable, "-m", *words],
        env=tracking.environment() | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )
    try:
        for _ in range(600):
            try:
                urllib.request.urlopen(f"http://127.0.0.1:{port}/health").close()
                break
            except OSError:
                time.sleep(0.2)
        yield server
    finally:
        for child in [*server.children(recursive=True), server]:
            child.kill()
        server.wait()


def test_a_sweep_is_a_parent_with_a_run_for_each_configuration(browser):
    name = 'it\'s "mine" <b>'
    study = rlbench.train(
        [
            *QUICK,
            "algo.gamma=0.5,0.9",
            "seeds=3",
            f"mlflow.experiment={name}",
            "mlflow.tags.chapter=3",
            "mlflow.name=Mine",
            "mlflow.note=γ, at last",
        ]
    )
    client, runs = runs_in(experiment=name)
    parent, low, high = sorted(runs, key=lambda run: run.data.params.get("algo.gamma", ""))
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert (
        low.data.tags["mlflow.parentRunId"]
        == high.data.tags["mlflow.parentRunId"]
        == parent.info.run_id
    )
    assert {
        "env": "taxi",
        "algo.gamma": "0.9",
        "budget.episodes": "50",
    }.items() <= high.data.params.items()
    assert {name for name in high.data.metrics if "/" in name} == {*CURVES, "eval/length"}
    assert [run.info.run_name for run in (parent, low, high)] == ["Mine", "γ=0.5", "γ=0.9"]
    assert {(run.info.user_id, run.data.tags["chapter"]) for run in runs} == {(getuser(), "3")}
    assert (
        parent.data.params["env"] == "taxi"
        and "Too few seeds" in parent.data.tags["rlbench.verdict"]
    )
    note = parent.data.tags["mlflow.note.content"]
    assert note.startswith("γ, at last") and "report.html" in note and "Too few seeds" in note
    client.set_tag(parent.info.run_id, "mlflow.note.content", "edited")
    expected = curves(study).query("trial >= 3").groupby("episode")["reward"].mean()
    np.testing.assert_allclose(history(client, high, "train/reward"), list(expected.items()))
    assert "report.html" in [file.path for file in client.list_artifacts(parent.info.run_id)]

    rlbench.resume(study, ["budget.episodes=80"])
    rlbench.log(study)
    assert len(runs_in(experiment=name)[1]) == 3
    assert [step for step, _ in history(client, high, "train/reward")] == list(range(1, 81))

    port = free_port()
    with serving(["rlbench", "ui", "--port", str(port)], port) as server:
        listening = [
            c.laddr.ip
            for p in [server, *server.children(True)]
            for c in p.net_connections()
            if c.status == "LISTEN"
        ]
        assert set(listening) == {"127.0.0.1"}
        remote, runs = runs_in(f"http://127.0.0.1:{port}", name)
        assert (
            len(runs) == 3
            and remote.get_run(parent.info.run_id).data.tags["mlflow.note.content"] == "edited"
        )
        manual = (
            Path(rlbench.__file__)
            .parent.parent.joinpath("docs", "mlflow.md")
            .read_text(encoding="utf-8")
        )
        query = manual.partition("```text\n")[2].partition("\n")[0]
        [found] = remote.search_runs([parent.info.experiment_id], query)
        assert found.info.run_id == high.info.run_id
        page = browser().new_page(viewport={"width": 1800, "height": 1400})
        page.goto(server.stdout.readline().split()[-1])
        drawn = "[...document.querySelectorAll('.js-plotly-plot')].slice(0, 4)"
        drawn += ".map(chart => [...new Set(chart.data?.map(trace => trace.name))].sort().join())"
        page.wait_for_function(
            f"() => {drawn}.join(';') == Array(4).fill('γ=0.5,γ=0.9').join(';')", timeout=90_000
        )


def test_each_seed_can_have_a_run_and_each_curve_its_interval():
    study = rlbench.train([*QUICK, "seeds=3", "mlflow.per_seed=true", "mlflow.intervals=true"])
    client, runs = runs_in()
    whole, *seeds = sorted(runs, key=lambda run: (run.data.tags["rlbench.kind"], run.info.run_name))
    assert [run.info.run_name for run in seeds] == ["seed 0", "seed 1", "seed 2"]
    assert {run.data.tags["mlflow.parentRunId"] for run in seeds} == {whole.info.run_id}
    own = curves(study).query("trial == 1")[["episode", "reward"]]
    np.testing.assert_allclose(history(client, seeds[1], "train/reward"), own)
    assert {"train/reward_low", "train/reward_high"} <= set(whole.data.metrics)


@pytest.mark.slow
def test_a_study_is_logged_later_if_the_server_was_down(monkeypatch, command):
    port = free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:s3cret@127.0.0.1:{port}")
    done = command("train", *QUICK, "out=study")
    assert (
        done.returncode == 0
        and "rlbench log" in done.stderr
        and "s3cret" not in done.stderr + done.stdout
    )
    assert not [
        file
        for file in Path("study").rglob("*.*")
        if file.is_file() and b"s3cret" in file.read_bytes()
    ]
    with serving(
        [
            "mlflow",
            "server",
            "--host",
            "127.0.0.1",
            "--port",
            str(port),
            "--workers",
            "1",
            "--backend-store-uri",
            "sqlite:///server.db",
        ],
        port,
    ):
        assert command("log", "study").returncode == 0
        client, (run,) = runs_in()
        assert run.info.status == "FINISHED" and len(history(client, run, "train/reward")) == 50


@pytest.mark.slow
def test_a_locked_store_loses_nothing():
    rlbench.train(QUICK)
    with closing(sqlite3.connect("outputs/mlflow.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.warns(rlbench.StudyWarning, match="locked.*rlbench log"):
            study = rlbench.train(QUICK)
    rlbench.log(study)
    client, (run, _) = runs_in()
    assert len(history(client, run, "train/reward")) == 50


def test_commands_started_together_do_not_collide(command):
    with ThreadPoolExecutor(4) as pool:
        done = list(pool.map(lambda seed: command("train", *QUICK, f"seed={seed}"), range(4)))
    assert [(each.returncode, "warning" in each.stderr) for each in done] == [(0, False)] * 4
    assert len(list(Path("outputs").glob("*/results.csv"))) == 4
    client, runs = runs_in()
    assert [(run.info.status, len(history(client, run, "train/reward"))) for run in runs] == [
        ("FINISHED", 50)
    ] * 4


def test_a_failed_configuration_is_marked_and_the_rest_finish(command):
    done = command(
        "train",
        "env=gym",
        "env.id=probes:Faulty-v0",
        "algo=q_learning",
        "budget.steps=50",
        "env.kwargs.fault=raise,crash,garbage,none",
        "workers=2",
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert (
        "Trial 0 (env.kwargs.fault=raise seed=0) failed: RuntimeError: the wheels came off"
        in done.stderr
    )
    assert (
        "Trial 1 (env.kwargs.fault=crash seed=0) failed" in done.stderr
        and "fault=garbage seed=0) failed: EnvironmentFault" in done.stderr
    )
    statuses = {run.data.params.get("env.kwargs.fault"): run.info.status for run in runs_in()[1]}
    assert statuses == {
        None: "FAILED",
        "raise": "FAILED",
        "crash": "FAILED",
        "garbage": "FAILED",
        "none": "FINISHED",
    }


def test_a_retried_trial_counts_in_its_configurations_score():
    study = rlbench.train([*QUICK, "seeds=2"])
    folder = Folder.open(study)
    folder.blocks.set_status("failed", {1: "a passing fault"})
    rlbench.log(study, ["mlflow.uri=other.db"])
    rlbench.resume(study, ["mlflow.uri=other.db"])
    (run,) = runs_in("other.db")[1]
    assert run.info.status == "FINISHED"
    assert run.data.metrics["eval_return"] == pytest.approx(study.results["eval_return"].mean())


@pytest.mark.parametrize("signal", [2, 15])
def test_a_signal_saves_and_marks_the_run_as_killed(signal):
    words = [
        "train",
        "env=cartpole",
        "budget.steps=1e9",
        "checkpoint.every_seconds=0.2",
        "out=my study",
    ]
    child = subprocess.Popen(
        [sys.executable, "-m", "rlbench", *words], stderr=subprocess.PIPE, text=True
    )
    while child.poll() is None and not list(Path("my study").glob("trials/0*")):
        time.sleep(0.1)
    (writer,) = psutil.Process(child.pid).children()
    child.send_signal(signal)
    assert f"rlbench resume '{Path.cwd() / 'my study'}'" in child.communicate()[1]
    assert (
        child.returncode == 128 + signal and Path("my study/checkpoints/000000-000000.npz").exists()
    )
    while writer.is_running() and writer.status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.1)
    assert [run.info.status for run in runs_in()[1]] == ["KILLED"]


def test_a_search_and_its_winners_test_are_logged_and_reported():
    limits = ["tune.candidates=3", "tune.batch=2", "tune.final_seeds=2", "seeds=2", "out=found"]
    search = rlbench.tune([*QUICK, *limits])
    client, runs = runs_in()
    parents = {run.info.run_name: run for run in runs if "mlflow.parentRunId" not in run.data.tags}
    assert set(parents) == {"found", search.winner.folder.name} and len(runs) == 2 + 3 + 2
    assert {run.info.status for run in runs} == {"FINISHED"}
    files = {file.path for file in client.list_artifacts(parents["found"].info.run_id)}
    assert {"tuned.yaml", "report.html"} <= files
    page = search.report.read_text()
    assert (
        "On 2 fresh seeds, the tuned settings" in page
        and 'aria-label="candidates algo.gamma"' in page
    )


@pytest.mark.slow
def test_a_copy_gets_its_own_runs_and_a_moved_project_keeps_its(monkeypatch, tmp_path):
    Path("project").mkdir(), monkeypatch.chdir("project")
    rlbench.train([*QUICK, "out=s"])
    shutil.copytree("s", "t")
    monkeypatch.chdir(tmp_path), Path("project").rename("moved")
    rlbench.resume("moved/t", ["budget.episodes=80"])
    rlbench.resume("moved/s", ["budget.episodes=60"])
    monkeypatch.chdir("moved")
    rlbench.log("t"), rlbench.train([*QUICK, "out=u"])
    assert [path.name for path in tmp_path.iterdir()] == ["moved"]
    client, runs = runs_in()
    lengths = {
        Path(run.data.tags["rlbench.folder"]).relative_to(tmp_path).as_posix(): len(
            history(client, run, "train/reward")
        )
        for run in runs
    }
    assert {run.info.run_name for run in runs} == {"s", "t", "u"}
    assert len(runs) == 3 and lengths == {"moved/s": 60, "moved/t": 80, "moved/u": 50}
    assert all(client.list_artifacts(run.info.run_id) for run in runs)


def test_curves_arrive_while_later_seeds_have_yet_to_start(train):
    study = train(*QUICK, "seeds=9")
    folder, uri = Folder.open(study), tracking.resolve_uri(None)
    live, seen = writer.Writer(folder, uri, {"experiment": "rlbench"}), []
    results = folder.results()
    for finished in (2, 3, 5):
        so_far = results.copy()
        so_far.loc[finished:, ["status", "steps", "episodes"]] = "stopped", np.nan, np.nan
        with mock.patch.object(Folder, "results", return_value=so_far):
            live.log_live([0])
        client, (preview, _) = runs_in()
        seen.append((preview.info.run_name, history(client, preview, "train/reward")))
    assert [name for name, _ in seen] == [f"preview, {n} of 9 seeds" for n in (2, 2, 5)]
    live.finish()
    client, (run,) = runs_in()
    for points, count in ((seen[-1][1], 5), (history(client, run, "train/reward"), 9)):
        expected = curves(study).query(f"trial < {count}").groupby("episode")["reward"].mean()
        np.testing.assert_allclose(points, list(expected.items()))


def test_a_very_large_sweep_gets_runs_for_its_best_configurations(monkeypatch):
    study = rlbench.train([*QUICK, "algo.alpha=0.01,0.9,0.5", "mlflow.enabled=false"])
    monkeypatch.setattr(writer, "_MOST_RUNS", 2)
    start = {
        "folder": str(study.folder),
        "uri": tracking.resolve_uri(None),
        "experiment": "rlbench",
    }
    assert process._serve(start, iter([[0], [1], [2]])) is None
    logged = {run.data.params.get("algo.alpha") for run in runs_in()[1]}
    assert logged == {None, *map(str, study.ranking["algo.alpha"][:2])}


def test_logging_goes_on_after_passing_failures(monkeypatch):
    study = rlbench.train([*QUICK, "algo.gamma=0.5,0.9", "mlflow.enabled=false"])
    log_batch, calls = MlflowClient.log_batch, itertools.count()

    def flaky(*args, **kwargs):
        if next(calls) in (1, 2):
            raise MlflowException("too many 503 error responses")
        return log_batch(*args, **kwargs)

    monkeypatch.setattr(MlflowClient, "log_batch", flaky)
    start = {
        "folder": str(study.folder),
        "uri": tracking.resolve_uri(None),
        "experiment": "rlbench",
    }
    assert process._serve(start, iter([[0], [1]])) is None
    client, runs = runs_in()
    assert [run.info.status for run in runs] == ["FINISHED"] * 3
    assert sorted(len(history(client, run, "train/reward")) for run in runs) == [0, 50, 50]


@pytest.mark.parametrize("password", [slow("s3cret"), "s3c/r@et#"])
def test_no_command_shows_or_stores_a_password(command, password):
    uri = f"http://me:{password}@127.0.0.1:{free_port()}"
    lines = [
        f"reproduce book_cliff --quick --out papers mlflow.uri={uri} mlflow.enabled=false",
        f"train mlflow.uri={uri} --cfg job",
        f"train mlflow.url={uri}",
        f"train mlflow.uri={uri.removeprefix('http://')}",
        f"eval papers/book_cliff mlflow.uri={uri}",
        f"list {uri}",
        f"ui --uri {uri}",
    ]
    for line in lines:
        done = command(*line.split())
        assert "s3c" not in done.stdout + done.stderr and "Traceback" not in done.stderr, line
    assert Path("papers/report.html").exists()
    assert not [f for f in Path().rglob("*") if f.is_file() and password.encode() in f.read_bytes()]
