"""Finished work is never lost or mixed."""

import importlib
import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_study, curves, stored_file, wait_for, weights

import rlbench
from rlbench.execution import scheduling
from rlbench.store.folder import Folder
from rlbench.store.tables import SCHEMAS
from rlbench.trial.strides import Strides

SHORT = "env=cartpole budget.steps=3000 eval.every=1000 eval.episodes=2 seeds=2"
COMMAND = [sys.executable, "-m", "rlbench", "train", "mlflow.enabled=false", "out=s"]


def contents(study):
    parts = ("configs", "trials", "curves", "tests", "summaries", "policies")
    files = (file for part in parts for file in Path(study, part).iterdir())
    return {file.relative_to(study): file.read_bytes() for file in files}


def test_finished_results_stand_until_an_extension_has_ended(train, stopping, capsys):
    study = train(SHORT)
    before, table = contents(study), (study.folder / "results.csv").read_text()
    with stopping(after_evaluations=7), pytest.raises(rlbench.Interrupted) as raised:
        rlbench.resume(study, ["budget.steps=5000"])
    said = capsys.readouterr().err
    assert "algo.alpha_schedule reaches" in said and "after 3,000 steps" in said
    assert raised.value.folder == study.folder and "budget.steps=3000" in said
    assert contents(study) == before and (study.folder / "results.csv").read_text() == table

    assert rlbench.resume(study, ["budget.steps=3000"]).results["steps"].tolist() == [3000] * 2
    assert contents(rlbench.resume(study).folder) == before
    longer = contents(rlbench.resume(study, ["budget.steps=5000"]).folder)
    assert rlbench.resume(study).results["steps"].tolist() == [5000] * 2
    assert contents(rlbench.resume(study, ["budget.steps=3000"]).folder) == before
    assert contents(rlbench.resume(study, ["budget.steps=5000"]).folder) == longer


@pytest.mark.parametrize(
    ("line", "larger"),
    [
        ("env=taxi,cliff", "budget.episodes=9000"),
        ("env=taxi budget.episodes=100", "budget.episodes=300 budget.steps=1e7"),
        ("env=taxi budget.episodes=100", "budget.steps=1e5"),
    ],
)
def test_the_printed_way_back_leads_back(train, capsys, line, larger):
    study = train(line)
    before = contents(study)
    assert contents(rlbench.resume(study, larger).folder) != before
    back = capsys.readouterr().err.partition("To go back: ")[2].splitlines()[0].split()[3:]
    assert contents(rlbench.resume(study, back).folder) == before


def test_a_refused_resume_changes_nothing(train):
    study = train(SHORT)
    stored_file(study, "policies", 0).unlink()
    before = contents(study)
    with pytest.raises(rlbench.UserError, match="only grow"):
        rlbench.resume(study, ["budget.steps=10"])
    assert contents(study) == before


def test_a_plain_resume_goes_on_with_a_stopped_extension(train, stopping):
    study = train(SHORT)
    with stopping(after_evaluations=2), pytest.raises(rlbench.Interrupted):
        rlbench.resume(study, ["budget.steps=5000"])
    assert_same_study(rlbench.resume(study), rlbench.resume(train(SHORT), ["budget.steps=5000"]))


def test_an_extension_that_diverges_leaves_the_study_as_it_was(train):
    study = train("env=taxi budget.steps=3 reward.function=own:fatal_fare seeds=2")
    before = contents(study)
    with pytest.warns(rlbench.StudyWarning) as said:
        extended = rlbench.resume(study, ["budget.episodes=2000"])
    assert set(extended.results["status"]) == {"diverged"} and "as it was" in str(said[-1].message)
    assert contents(study) == before
    assert rlbench.resume(study).folder == study.folder
    assert set(rlbench.resume(study, ["budget.steps=3"]).results["status"]) == {"finished"}


@pytest.mark.parametrize("renames", [0, 1, 4])
def test_a_crash_while_budgets_change_places_mixes_nothing(train, monkeypatch, renames):
    study, done, rename = train(SHORT), [], Path.rename

    def rename_or_crash(self, target):
        if len(done) == renames:
            raise KeyboardInterrupt
        done.append(rename(self, target))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", rename_or_crash)
        rlbench.resume(study, ["budget.steps=5000"])
    assert_same_study(rlbench.compare(study), rlbench.resume(train(SHORT), ["budget.steps=5000"]))


def test_trials_with_and_without_a_checkpoint_are_extended_alike(train, monkeypatch):
    monkeypatch.setattr(Strides, "worth_keeping_seconds", -1)
    monkeypatch.setattr(scheduling, "_JOB_TRIALS", 1)
    study = train("env=taxi budget.steps=2000 seeds=2")
    stored_file(study, "checkpoints", 1).unlink()
    steps = curves(rlbench.resume(study, ["budget.steps=3000"]), "tests").groupby("trial")["step"]
    assert steps.get_group(0).tolist() == steps.get_group(1).tolist()


@pytest.mark.parametrize(
    ("line", "file", "edit"),
    [
        ("env=taxi reward.function=mine:pay", "mine.py", ("* rate()", "+ rate()")),
        ("env=taxi reward.function=mine:pay", "mine_too.py", ("2.0", "3.0")),
        ("env=gym env.id=mine:Mine-v0 algo=sarsa", "mine.py", ("1.0, False", "5.0, False")),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(Overriding|compiled)")
def test_changed_code_is_refused_by_name_unless_forced(stopped, line, file, edit, monkeypatch):
    Path("mine_too.py").write_text("def rate():\n    return 2.0\n")
    Path("mine.py").write_text(
        "import probes\nfrom mine_too import rate\n"
        "def pay(a, b, reward, c, d):\n    return reward * rate()\n"
        "@probes.register(5)\nclass Mine(probes.Probe):\n"
        "    def move(self, action):\n        return 1.0, False\n"
    )
    for name in ("mine", "mine_too"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.syspath_prepend(Path.cwd())
    importlib.invalidate_caches()
    folder = stopped(line, "budget.steps=3000 eval.every=1000 seeds=2")
    source = Path(file).read_text()
    Path(file).write_text(source.replace(*edit))
    with pytest.raises(rlbench.UserError, match=f"code of {file[:-3]} .*--force"):
        rlbench.resume(folder)
    forced = rlbench.resume(folder, force=True)
    assert f"Trained after the code of {file[:-3]}" in forced.results["note"][1]

    Path(file).write_text(source)
    folder = stopped(line, "budget.steps=3000 eval.every=1000 seeds=2")
    Path(file).write_text(f"# A comment changes nothing.\n{source}")
    assert "note" not in rlbench.resume(folder).results


def test_a_changed_function_in_a_notebook_is_refused(stopped, monkeypatch):
    def define(rate):
        cell = f"RATE = np.ones(2) * {rate}\ndef pay(a, b, reward, c, d): return reward * RATE[0]"
        exec(cell, names := {"__name__": "__main__", "np": np})
        for name in ("RATE", "pay"):
            monkeypatch.setattr(sys.modules["__main__"], name, names[name], raising=False)

    define(2.0)
    folder = stopped("env=taxi reward.function=__main__:pay budget.steps=3000 eval.every=1000")
    define(3.0)
    with pytest.raises(rlbench.UserError, match="__main__:pay"):
        rlbench.resume(folder)
    define(2.0)
    assert rlbench.resume(folder).results["status"][0] == "finished"


def test_a_change_of_library_is_noted_in_the_results(stopped):
    folder = Folder.open(stopped(SHORT))
    folder.write_manifest(folder.manifest | {"versions": {"numpy": "1.0"}})
    assert (
        f"numpy {np.__version__} (first 1.0)" in rlbench.resume(folder.path).collection.notes()[0]
    )
    assert "numpy" in pd.read_csv(folder.path / "results.csv")["note"][1]


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: bytes(len(b)), lambda b: b[:30] + bytes(40) + b[70:]],
    ids=["empty", "zeros", "a hole"],
)
@pytest.mark.parametrize("kind", [*SCHEMAS, "configs"])
def test_resuming_redoes_what_a_power_cut_damaged(train, kind, damage):
    study, whole = (train(SHORT, "algo.gamma=0.5,0.9") for _ in range(2))
    file = (
        study.folder / "configs/000001.yaml" if kind == "configs" else stored_file(study, kind, 1)
    )
    file.write_bytes(damage(sound := file.read_bytes()))
    if kind == "policies":
        with pytest.raises(rlbench.UserError, match=rf"{file.name} is damaged.*rlbench resume"):
            weights(study, 1)
    assert_same_study(rlbench.resume(study), whole)
    assert kind != "configs" or file.read_bytes() == sound


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:900] + bytes(900) + b[1800:]])
def test_a_damaged_checkpoint_means_training_that_trial_afresh(train, stopped, damage):
    file = stopped(SHORT) / "checkpoints" / "000000-000000.npz"
    file.write_bytes(damage(file.read_bytes()))
    assert_same_study(rlbench.resume(file.parent.parent), train(SHORT))


def test_results_are_on_disk_before_their_checkpoint_goes(stopped, monkeypatch):
    folder, synced, fsync = stopped(SHORT, "seeds=1"), [], os.fsync

    def record(descriptor):
        fsync(descriptor)
        if (folder / "checkpoints" / "000000-000000.npz").exists():
            synced.append(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", record)
    rlbench.resume(folder)
    parts = [folder / kind for kind in ("trials", "curves", "tests", "policies")]
    files = [file for part in parts for file in part.iterdir()]
    assert {path.stat().st_ino for path in parts + files} <= set(synced)


def test_stored_files_are_plain_json_and_counts_are_whole(stopped):
    folder = stopped(SHORT)
    assert ",2000," in (folder / "results.csv").read_text()
    json.loads(
        curves(rlbench.compare(folder), "policies")["description"][0], parse_constant=pytest.fail
    )


WAITING = (
    "env=gym env.id=probes:Waiting-v0 algo=sarsa budget.steps=1e9 budget.stop_at_return=1 "
    "eval.every=100 eval.episodes=1"
).split()


def test_a_hangup_signal_saves(request):
    def heed():  # the tests themselves may be running under nohup
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    process = subprocess.Popen(COMMAND + WAITING, stdin=subprocess.DEVNULL, preexec_fn=heed)
    request.addfinalizer(process.kill)
    wait_for(Path("waiting").exists)
    process.send_signal(signal.SIGHUP)
    assert process.wait(60) == 129 and Path("s/checkpoints/000000-000000.npz").exists()


def test_training_outlives_its_terminal():
    terminal, line = pty.openpty()
    process = subprocess.Popen(COMMAND + WAITING, preexec_fn=lambda: os.login_tty(line))
    os.close(line)
    wait_for(Path("waiting").exists)
    os.close(terminal)
    wait_for(Path("s/checkpoints/000000-000000.npz").exists)
    Path("go").touch()
    assert process.wait(120) == 0 and Path("s/report.html").exists()


@pytest.mark.parametrize("ending", ["2>&1 | true", ">&- 2>&- <&-"])
def test_training_outlives_its_reader(ending):
    line = " ".join([*COMMAND, "algo=value_iteration", ending])
    done = subprocess.run(["bash", "-o", "pipefail", "-c", line])
    assert done.returncode == 0 and Path("s/report.html").exists()
