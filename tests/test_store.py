"""Blocks on disk, against a dictionary, with crashes at any moment."""

import contextlib
import itertools
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlbench.core.state import POINT
from rlbench.store.folder import Folder
from rlbench.store.manifest import with_configurations
from rlbench.store.points import curve_tables
from rlbench.store.tables import policy_table, result_table


def records(trials, steps):
    points = np.zeros(len(trials), POINT)
    points["trial"], points["step"], points["count"] = trials, steps, 1
    results = {"trial": trials, "status": ["stopped"] * len(trials), "steps": points["step"]}
    return {
        "trials": result_table(results),
        "policies": policy_table(trials, {}, {"steps": points["step"]}),
        **curve_tables(points, points, {}, "step"),
    }


class Crash(BaseException):
    pass


@contextlib.contextmanager
def crashing_after(changes):
    count = itertools.count()

    def counted(action):
        def act(path, *args, **options):
            if next(count) >= changes:
                raise Crash
            return action(path, *args, **options)

        return act

    crashing = {name: counted(getattr(Path, name)) for name in ("replace", "unlink")}
    with mock.patch.multiple(Path, **crashing), contextlib.suppress(Crash):
        yield


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sets(st.integers(0, 5), min_size=1), st.integers(0, 25)), max_size=5))
def test_each_trial_keeps_exactly_one_record_and_never_an_older_one(writes):
    with tempfile.TemporaryDirectory() as scratch, mock.patch("os.fsync"):
        folder, known = Folder(Path(scratch)), {}
        folder.make_parts()
        blocks = folder.blocks
        for steps, (trials, changes) in enumerate(writes):
            has_ended = False
            with crashing_after(changes):
                blocks.write(records(np.array(sorted(trials)), steps))
                has_ended = True
            found = {row["trial"]: row["steps"] for row in blocks.results().to_pylist()}
            assert found in [known | dict.fromkeys(trials, steps), *[known] * (not has_ended)]
            known = found
            policies = list(blocks.policies(np.arange(6)))
            assert sorted(policy.trial for policy in policies) == sorted(known)
            assert all(policy.weights["steps"] >= known[policy.trial] for policy in policies)
        blocks.tidy()
        for kind in ("trials", "curves", "tests", "policies") if known else ():
            assert pd.read_parquet(Path(scratch, kind))["trial"].tolist() == sorted(known)
        assert {row["trial"]: row["steps"] for row in blocks.results().to_pylist()} == known


def test_a_study_has_room_for_more_seeds_and_configurations(tmp_path):
    folder = Folder(tmp_path)
    added = [({"swept": {"a": a}}, {"a": a}, [3, 4, 9]) for a in (1, 2)]
    manifest = with_configurations({}, added[:1])
    manifest = with_configurations(
        manifest | {"trials": [*manifest["trials"], [0, 20, 2]]}, added[1:]
    )
    folder.write_manifest(manifest)
    first, second = Folder.open(tmp_path).entries
    assert (first.trials.tolist(), first.seeds.tolist()) == ([0, 1, 2, 3, 4], [3, 4, 9, 20, 21])
    assert folder.entry_of(5).number == second.number and folder.config(1) == {"a": 2}
    with pytest.raises(Exception, match="trials 0 to 7"):
        folder.entry_of(8)
