"""Studies that were stored in format 1 open, report and resume."""

import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from helpers import curves, weights

import rlbench
from rlbench.store.folder import Folder
from rlbench.trial import checkpoint

STORED = Path(__file__).parent / "stored"


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def test_reading_changes_nothing():
    before = contents(folder := shutil.copytree(STORED / "format_1", "stored"))
    study = rlbench.compare(folder, out="report")
    assert study.results["status"].tolist() == ["finished", "finished", "stopped"]
    assert 'value="train/reward"' in study.report.read_text()
    assert [rlbench.load(folder, trial).act(36) for trial in range(2)] == [0, 0]
    assert rlbench.evaluate(folder, trial=0)["eval_return"].tolist() == [-13]
    assert contents(folder) == before


@pytest.mark.parametrize("renames", [None, 0, 3])
def test_resuming_keeps_all_that_was_stored_even_after_a_crash(monkeypatch, renames):
    folder, done, rename = shutil.copytree(STORED / "format_1", "stored"), [], Path.rename

    def rename_or_crash(self, target):
        if len(done) == renames:
            raise KeyboardInterrupt
        done.append(rename(self, target))

    if renames is not None:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Path, "rename", rename_or_crash)
            rlbench.resume(folder)
    resumed = rlbench.resume(folder)
    assert Folder.open(folder).manifest["format"] == 2 and not list(Path(folder).rglob("*.npz"))
    assert resumed.results["status"].tolist() == ["finished"] * 3
    old = pd.read_csv(STORED / "format_1" / "results.csv")[:2]
    new = pd.read_csv("stored/results.csv")[:2]
    pd.testing.assert_frame_equal(new[old.columns], old, check_dtype=False, check_exact=True)
    for kind in ("curves", "tests"):
        before = pd.read_parquet(STORED / "format_1" / kind)
        after = curves(resumed, kind)[before.columns][: len(before)]
        pd.testing.assert_frame_equal(after, before, check_dtype=False, check_exact=True)
    for trial in range(2):
        np.testing.assert_array_equal(weights(folder, trial), weights(STORED / "format_1", trial))


def test_checkpoints_go_on_to_what_the_same_study_gives_today():
    stored = shutil.copytree(STORED / "format_1_stopped", "stored")
    assert len(list(Path(stored).glob("checkpoints/*.npz"))) == 2
    afresh = shutil.copytree(stored, "afresh", ignore=shutil.ignore_patterns("*.npz"))
    with mock.patch.object(checkpoint, "_restore", wraps=checkpoint._restore) as restore:
        resumed, fresh = rlbench.resume(stored), rlbench.resume(afresh)
    assert sum(len(call.args[1]) for call in restore.call_args_list) == 2
    pd.testing.assert_frame_equal(
        *(s.results.drop(columns="train_seconds") for s in (resumed, fresh))
    )
    for kind in ("curves", "tests", "policies"):
        pd.testing.assert_frame_equal(curves(resumed, kind), curves(fresh, kind))


def test_a_stale_view_or_an_interrupted_upgrade_loses_nothing(monkeypatch):
    stale, rename = Folder.open(shutil.copytree(STORED / "format_1", "stored")), Path.rename
    before = stale.results()
    Path("stored/errors").mkdir(), Path("stored/errors/mine.txt").write_text("precious")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "rename", lambda a, b: 1 / 0 if a.name == "tests" else rename(a, b))
        Folder.open("stored").upgrade()
    stale.upgrade()
    pd.testing.assert_frame_equal(stale.results(), before)
    assert Path("stored/errors/mine.txt").read_text() == "precious"
