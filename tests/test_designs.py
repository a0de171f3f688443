"""Spaced values, keys that move together, and random samples."""

import re

import numpy as np
import pytest

import rlbench
from rlbench.config.catalogue import Catalogue
from rlbench.config.sweep import expand


def swept(line):
    return [tuple(each.swept.values()) for each in expand(line.split(), Catalogue())]


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("algo.alpha=geomspace(1e-4,1e-1,4)", [1e-4, 1e-3, 1e-2, 1e-1]),
        ("algo.alpha=geomspace(1,0.01,5)", [1, 0.316, 0.1, 0.0316, 0.01]),
        ("budget.steps=geomspace(16,256,5)", [16, 32, 64, 128, 256]),
        ("algo.gamma=linspace(0,1,5)", [0, 0.25, 0.5, 0.75, 1]),
        ("algo.initial_value=linspace(-0.3,0.3,3)", [-0.3, 0, 0.3]),
        ("budget.steps=linspace(1001,3003,3)", [1001, 2002, 3003]),
    ],
)
def test_spaced_values_are_round(line, values):
    assert [value for (value,) in swept(line)] == values


def test_close_values_stay_apart():
    found = np.ravel(swept("algo.gamma=geomspace(0.99,0.999,40)"))
    np.testing.assert_allclose(found, np.geomspace(0.99, 0.999, 40), atol=1e-5)


def test_zipped_keys_move_together_and_are_crossed_with_the_rest():
    line = "algo.alpha=0.1,0.2 algo=sarsa,q_learning algo.gamma=0.5,0.9"
    assert swept(f"{line} sweep.zip=[algo.gamma,algo.alpha]") == [
        (alpha, algo, gamma)
        for alpha, gamma in [(0.1, 0.5), (0.2, 0.9)]
        for algo in ("sarsa", "q_learning")
    ]
    assert (
        len(swept(f"{line} reward.step=1,2 sweep.zip=[[algo,algo.alpha],[algo.gamma,reward.step]]"))
        == 4
    )


def test_a_sample_of_a_huge_grid_is_even_and_runs_in_every_environment():
    keys = "algo.alpha", "algo.gamma", "algo.initial_value", "reward.step"
    line = " ".join(f"{key}=linspace(0.001,1,1000)" for key in keys)
    found = swept(f"env=taxi,cliff {line} sweep.sample=300")
    assert len(set(found)) == 600 and [f[1:] for f in found[:300]] == [f[1:] for f in found[300:]]
    np.testing.assert_allclose(np.mean([f[1:] for f in found], axis=0), 0.5, atol=0.06)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("algo.alpha=geomspace(0,1,3)", "above 0"),
        ("algo.alpha=geomspace(0.1,1,1)", "count from 2"),
        ("algo.alpha=logspace(-3,-1,3)", "geomspace(1e-4"),
        ("algo.alpha=tag(log,range(0.1,1,0.1))", "geomspace"),
        (
            "algo.alpha=0.1,0.2 algo.gamma=0.1,0.2,0.3 sweep.zip=[algo.alpha,algo.gamma]",
            "algo.gamma has 3",
        ),
        ("algo.alpha=0.1,0.2 sweep.zip=[algo.alpha,algo.gamma]", "algo.gamma, which isn't swept"),
        ("algo.alpha=0.1,0.2 sweep.zip=[algo.alpha]", "at least two"),
        ("algo.alpha=0.1,0.2 sweep.sample=3", "only 2"),
        ("seeds=auto seed=1,2", "seed can't be swept"),
        ("seeds=auto,10", "seeds=auto"),
        ("auto.max_seeds=50", "seeds isn't auto"),
        ("eval.margin=wide", "eval.margin=wide"),
    ],
)
def test_a_bad_design_is_refused_by_name(train, line, cause):
    with pytest.raises(rlbench.UserError, match=re.escape(cause)):
        train(line)
