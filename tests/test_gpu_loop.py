"""The GPU's code, run by a team of CPU threads, learns what the CPU's does."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import loop_path
import numpy as np
import pytest
from helpers import assert_same_study, curves, slow, slow_if_in, weights
from test_learning import NETWORK, REPLAY, SWITCHES, TABLES, assert_textbook

import rlbench
from rlbench.algos.network import Network
from rlbench.core.state import RUNNING, SUCCEEDED, TRUNCATED
from rlbench.envs.bias import Bias
from rlbench.envs.finite import OUTCOME, Model
from rlbench.envs.task import Task
from rlbench.trial import launches
from rlbench.trial.training import Training

SLOW = ("own dynamics and masks", "Rainbow", "Snake's network", "λ-returns", "a maze")
SLOW += ("Snake's table", "Monte Carlo")
TEAM_SIZE = Network.team_size
PROBE = "env=bias device=cuda algo.gamma=0.9 eval.every=null"
LOOP, AB = ([(0, 1)], 5), ([(1, 0), (1, 1)], 3)  # each state's next one and reward; the time limit


@pytest.fixture
def probe(monkeypatch):
    """Puts a model with four actions in the place of `env=bias`."""

    def use(states, max_steps):
        outcomes = np.zeros((len(states), 4, 1), OUTCOME)
        outcomes["probability"], outcomes["ending"] = 1, RUNNING
        outcomes["state"].T[...], outcomes["reward"].T[...] = zip(*states, strict=True)
        model = Model.of(outcomes, np.eye(len(states))[0])
        monkeypatch.setattr(Bias, "task", lambda self: Task.finite(model, max_steps))
        return outcomes

    return use


@pytest.fixture
def spy(monkeypatch):
    """The first trial's steps. Each launch takes one."""
    steps, stride = [], Training._stride

    def watched(self):
        envs, counters = self.parts.block.envs, self.records["counters"][0]
        before, count = int(envs.observations[0, 0, 0]), counters[0]
        stride(self)
        self.strides.fetch(envs, np.array([0]))
        if counters[0] > count:
            action, reward, ending = envs.timesteps[["action", "reward", "ending"]][0, 0].tolist()
            after = int(envs.next_observations[0, 0, 0])
            steps.append((before, action, reward, after, ending == SUCCEEDED, ending == TRUNCATED))

    monkeypatch.setattr(Training, "_stride", watched)
    monkeypatch.setattr(launches, "_SECONDS", 0)
    monkeypatch.setattr(launches, "_MOST_ITERATIONS", 1)
    return steps


@pytest.mark.parametrize("name", slow_if_in(SLOW, loop_path.STUDIES))
def test_a_team_matches_one_thread_in_either_order(gpu, monkeypatch, name):
    if name == "CartPole":
        monkeypatch.setattr(Network, "team_size", TEAM_SIZE)
    line = loop_path.STUDIES[name]
    alone, rising = loop_path.train(line, "cpu"), loop_path.train(line, "cuda")
    assert gpu.launches and loop_path.difference(rising, alone) < 1e-4
    if name not in ("a wide network", "Rainbow"):  # norms and quantiles are summed in another order
        assert_same_study(rising, alone)
    gpu.order = -1
    assert_same_study(loop_path.train(line, "cuda"), rising)


def test_the_check_sees_a_small_difference(train):
    first, second = (train(loop_path.REPLAY, f"algo.gamma={g}") for g in (0.99, 0.98))
    assert loop_path.difference(first, second) > loop_path.NETWORK_TOLERANCE


@pytest.mark.parametrize("size", [1, 64])
def test_the_size_of_a_team_changes_nothing(gpu, train, monkeypatch, size):
    monkeypatch.setattr(Network, "team_size", lambda self, net: size)
    assert_same_study(*(train(loop_path.REPLAY, f"device={d}") for d in ("cuda", "cpu")))
    assert {threads for _, _, threads in gpu.launches} == {size}


def assert_probes(train, probe, settings, tolerance):
    for model, right in ((LOOP, [10]), (AB, [9, 10])):
        probe(*model)
        policy = rlbench.load(train(PROBE, settings))
        for state, value in enumerate(right):
            np.testing.assert_allclose(policy.q_values(state), [value] * 4, atol=tolerance)


@pytest.mark.parametrize("algo", TABLES)
def test_tables_bootstrap_through_time_limits(gpu, train, probe, algo):
    line = f"algo={algo} algo.alpha=0.5 algo.epsilon.end=1 budget.steps=8000"
    assert_probes(train, probe, line, 1e-6)


@pytest.mark.parametrize(
    "learner",
    [
        *(f"{REPLAY} {switch}" for switch in SWITCHES),
        f"algo=pqn {NETWORK} algo.envs=2 algo.rollout=8 algo.epochs=10 algo.layer_norm=false",
    ],
    ids=[*SWITCHES, "pqn"],
)
@pytest.mark.slow
def test_networks_bootstrap_through_time_limits(gpu, train, probe, learner):
    gpu.order = -1
    assert_probes(train, probe, learner, 0.1)


@pytest.mark.parametrize(
    "algo",
    ["algo=q_learning", REPLAY, slow(f"{REPLAY} algo.envs=4")],
)
def test_restarts_add_no_steps(gpu, train, probe, algo):
    probe(*LOOP)
    study = train(PROBE, algo, "budget.steps=100")
    assert study.results[["steps", "episodes"]].to_numpy().tolist() == [[100, 20]]
    assert curves(study)["episode_steps"].tolist() == [5] * 20


def test_syncs_keep_their_own_time(gpu, train, probe):
    probe(*LOOP)
    line = "budget.steps=5010 algo.warmup=0 algo.train_every=10 algo.target_sync=501"
    study = train(PROBE, REPLAY, line, "algo.target_sync_unit=steps,episodes,updates")
    assert study.results["target_syncs"].tolist() == [10, 2, 1]


def test_double_dqn_differs_unless_the_target_is_always_fresh(gpu, train):
    line = "device=cuda algo=dqn,ddqn algo.target_sync=1,100 algo.target_sync_unit=updates"
    study = train(loop_path.REPLAY, line, "algo.alpha=0.01")
    assert study.results["algo"].tolist() == ["dqn", "ddqn"] * 2
    np.testing.assert_array_equal(weights(study, 0), weights(study, 1))
    assert not np.array_equal(weights(study, 2), weights(study, 3))


@pytest.mark.parametrize("algo", TABLES[:3])
def test_tables_match_the_textbook(gpu, train, probe, spy, algo):
    corridor = probe([(0, 0)] * 5, 10**5)[..., 0]
    corridor["state"] = (np.arange(5)[:, None] + [-1, 0, 1, 1]).clip(0, 4)
    corridor["noisy"], corridor["ending"][corridor["state"] == 4] = True, SUCCEEDED
    study = train(
        PROBE,
        f"algo={algo} algo.alpha=0.3 algo.alpha_schedule.kind=constant budget.episodes=20",
        "algo.epsilon.kind=constant algo.epsilon.start=0.6 algo.initial_value=0",
    )
    assert len(spy) == study.results["steps"][0]
    assert_textbook(study, algo, spy, actions=4)


def test_tied_actions_are_taken_equally_often(gpu, train, probe, spy):
    probe([(0, 0)], 5)
    train(PROBE, "algo.epsilon.kind=constant algo.epsilon.start=0 budget.steps=800")
    counts = Counter(action for _, action, *_ in spy)
    assert len(counts) == 4 and all(150 < count < 250 for count in counts.values())


def test_evaluating_changes_nothing(gpu, train):
    study = train(loop_path.REPLAY, "device=cuda eval.every=null,20 seeds=2")
    np.testing.assert_array_equal(weights(study, 0), weights(study, 2))
    assert not np.array_equal(weights(study, 0), weights(study, 1))


@pytest.mark.slow
def test_leaving_out_a_barrier_or_a_transfer_shows():
    line = [sys.executable, Path(__file__).parent / "mutations.py", "--sample"]
    done = subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True)
    (barriers, spare), (transfers, idle) = json.loads(done.stdout.splitlines()[-1]).values()
    assert barriers and transfers and not spare and not idle
