import time
import typing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlbench
from rlbench.algos.base import Algo
from rlbench.config.catalogue import Catalogue
from rlbench.config.sweep import expand
from rlbench.envs.base import Env
from rlbench.sections import Section, kinds
from rlbench.store.names import names_in


def slow(*values):
    """A case that `make test` leaves out."""
    return pytest.param(*values, marks=pytest.mark.slow)


def slow_if_in(some, cases):
    return [slow(case) if case in some else case for case in cases]


def config_of(line):
    return expand(line.split(), Catalogue())[0].config


def weights(study, trial=0, network=None):
    return np.concatenate(
        [array.ravel() for _, array in sorted(rlbench.load(study, trial, network).weights.items())]
    )


def curves(study, kind="curves"):
    return pd.read_parquet(study.folder / kind)


def assert_same_study(first, second):
    """Everything but the timings."""
    pd.testing.assert_frame_equal(
        *(s.results.drop(columns="train_seconds") for s in (first, second)), check_exact=True
    )
    for kind in ("curves", "tests"):
        pd.testing.assert_frame_equal(curves(first, kind), curves(second, kind), check_exact=True)
    for trial in first.results.query("status != 'diverged'")["trial"]:
        np.testing.assert_array_equal(weights(first, trial), weights(second, trial))


def stored_file(study, kind, trial):
    """The file of this kind that holds the trial."""
    suffix = "npz" if kind == "checkpoints" else "parquet"
    [name] = names_in(Path(study, kind), np.array([trial]), suffix)
    return Path(study, kind, f"{name}.{suffix}")


def schema_keys(annotation, prefix):
    """Every key that the schema takes under `prefix`."""
    if annotation in (Env, Algo):
        found = kinds(annotation, "name" if annotation is Env else "family")
        return set().union(*(schema_keys(kind, prefix) for kind in found.values()))
    if isinstance(annotation, type) and issubclass(annotation, Section):
        fields = annotation.model_fields.items()
        return set().union(*(schema_keys(field.annotation, f"{prefix}.{n}") for n, field in fields))
    inner = [schema_keys(member, prefix) for member in typing.get_args(annotation)]
    return set().union(*inner) or {prefix}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found
