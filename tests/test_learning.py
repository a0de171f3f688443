"""The faults that learners are prone to, each with its right value."""

from collections import Counter

import numpy as np
import probes
import pytest
from helpers import curves, slow, weights

import rlbench
from rlbench.algos.table import TemporalDifference

TABLES = ["q_learning", "sarsa", "expected_sarsa", "double_q"]
PROBE = "env=gym algo.gamma=0.9 eval.every=null eval.episodes=1"
NETWORK = (
    "algo.hidden=[16] algo.batch_size=16 algo.alpha=0.03 algo.epsilon.end=1 "
    "algo.alpha_schedule.kind=linear algo.alpha_schedule.duration=1500 budget.steps=1500"
)
REPLAY = f"algo=dqn {NETWORK} algo.warmup=20 algo.target_sync=10 algo.buffer_size=100"
SWITCHES = [
    "",
    "algo=ddqn",
    "algo.target_sync=null",
    "algo.n_step=3",
    "algo.replay=prioritised algo.buffer_size=100000",
    "algo.replay=consecutive",
    "algo.tau=0.2 algo.target_sync=1",
    "algo.envs=3 algo.n_step=3 algo.replay=prioritised",
]
HEADS = [slow("algo.dueling=true"), slow("algo.quantiles=5"), "algo=rainbow"]


def assert_probes(train, settings, tolerance):
    study = train(PROBE, settings, "env.id=probes:Loop-v0,probes:AB-v0")
    loop, ab = rlbench.load(study, 0), rlbench.load(study, 1)
    found = [loop.q_values(0), ab.q_values(0), ab.q_values(1)]
    np.testing.assert_allclose(found, [[10, 10], [9, 9], [10, 10]], atol=tolerance)


@pytest.mark.parametrize("algo", TABLES)
def test_tables_bootstrap_through_time_limits(train, algo):
    assert_probes(train, f"algo={algo} algo.alpha=0.5 algo.epsilon.end=1 budget.steps=4000", 1e-6)


@pytest.mark.parametrize("backend", ["compiled", slow("torch")])
@pytest.mark.parametrize("switch", SWITCHES + HEADS)
def test_networks_bootstrap_through_time_limits(train, backend, switch):
    assert_probes(train, f"{REPLAY} backend={backend} {switch}", 0.1)


@pytest.mark.parametrize("backend", ["backend=torch", "backend=compiled"])
def test_lambda_returns_bootstrap_through_time_limits(train, backend):
    assert_probes(
        train, f"algo=pqn {NETWORK} algo.envs=2 algo.rollout=8 algo.epochs=10 {backend}", 0.1
    )


@pytest.mark.parametrize("algo", ["algo=q_learning", REPLAY, f"{REPLAY} algo.envs=4"])
def test_restarts_add_no_steps(train, algo):
    study = train(PROBE, algo, "env.id=probes:Loop-v0 budget.steps=100")
    assert study.results[["steps", "episodes"]].to_numpy().tolist() == [[100, 20]]
    assert curves(study)["episode_steps"].tolist() == [5] * 20


@pytest.mark.parametrize("backend", ["compiled", "torch"])
def test_syncs_keep_their_own_time(train, backend):
    study = train(
        PROBE,
        REPLAY,
        f"backend={backend} env.id=probes:Loop-v0 budget.steps=5010 algo.warmup=0",
        "algo.train_every=10 algo.target_sync=501 algo.target_sync_unit=steps,episodes,updates",
    )
    assert study.results["target_syncs"].tolist() == [10, 2, 1]
    assert study.results["updates"].tolist() == [501] * 3


@pytest.mark.parametrize("backend", ["compiled", "torch"])
def test_double_dqn_differs_unless_the_target_is_always_fresh(train, backend):
    study = train(
        f"env=cartpole backend={backend} algo=dqn,ddqn algo.target_sync=1,100",
        "algo.target_sync_unit=updates budget.steps=5000 eval.every=null eval.episodes=1",
    )
    np.testing.assert_array_equal(weights(study, 0), weights(study, 2))
    assert not np.array_equal(weights(study, 1), weights(study, 3))


@pytest.mark.parametrize("algo", TABLES[:3])
def test_tables_match_the_textbook(train, algo):
    probes.Spy.steps.clear()
    study = train(
        PROBE,
        f"env.id=probes:Spy-v0 algo={algo} algo.alpha=0.3 budget.steps=null budget.episodes=60",
        "algo.epsilon.kind=constant algo.epsilon.start=0.6 env.max_steps=100000",
    )
    assert_textbook(study, algo, probes.Spy.steps[: study.results["steps"][0]], actions=3)


def assert_textbook(study, algo, record, actions):
    q = np.zeros((5, actions))
    for i, (state, action, reward, after, ended, _) in enumerate(record):
        if ended:
            future = 0
        elif algo == "sarsa":
            future = q[after, record[i + 1][1]]
        else:
            future = (
                q[after].max()
                if algo == "q_learning"
                else 0.4 * q[after].max() + 0.6 * q[after].mean()
            )
        q[state, action] += 0.3 * (reward + 0.9 * future - q[state, action])
    np.testing.assert_allclose(rlbench.load(study).weights["table"], q, atol=1e-12)


@pytest.mark.parametrize("algo", TABLES)
def test_ties_are_broken_evenly(train, algo):
    probes.Tie.actions.clear()
    train(
        PROBE,
        f"env.id=probes:Tie-v0 algo={algo} algo.epsilon.start=0 "
        "algo.epsilon.end=0 budget.steps=4000",
    )
    counts = Counter(probes.Tie.actions[:4000])
    assert all(900 < counts[action] < 1100 for action in range(4))


def test_an_environment_may_reuse_its_array(train):
    study = train(PROBE, REPLAY, "env.id=probes:Drift-v0 env.kwargs.reuse=false,true")
    np.testing.assert_array_equal(weights(study, 0), weights(study, 1))


@pytest.mark.parametrize(
    ("guise", "algo"),
    [(guise, "algo=q_learning") for guise in list(probes.GUISES)[:5]]
    + [(guise, f"{REPLAY} algo.alpha=0.005") for guise in probes.GUISES],
)
def test_every_kind_of_space_trains(train, guise, algo):
    study = train(
        PROBE,
        algo,
        f"env.id=probes:Cue-v0 env.kwargs.guise={guise} budget.steps=400 eval.episodes=20",
    )
    policy, dress = rlbench.load(study), probes.GUISES[guise][1]
    assert [policy.act(dress(0)), policy.act(dress(1))] == [-1, 1]
    assert study.results["eval_return"][0] == 1


def test_blackjack_works_with_a_table(train):
    study = train(
        "env=gym env.id=Blackjack-v1 budget.episodes=20000 eval.every=null eval.episodes=10"
    )
    policy, stick, hit = rlbench.load(study), 0, 1
    assert [policy.act((20, 10, 0)), policy.act((11, 10, 0))] == [stick, hit]


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("kind=constant start=0.3", lambda n: 0.3 + 0 * n),
        ("kind=linear end=0.2 duration=10", lambda n: np.maximum(0.2, 1 - 0.08 * n)),
        ("kind=exponential end=0.3 decay=0.9", lambda n: np.maximum(0.3, 0.9**n)),
        ("kind=exponential end=0.01 duration=10", lambda n: np.maximum(0.01, 0.01 ** (n / 10))),
    ],
)
def test_epsilon_follows_its_schedule(train, schedule, expected):
    unit = ["unit=episodes"] * ("constant" not in schedule)
    study = train(
        "env=taxi budget.episodes=20", *(f"algo.epsilon.{s}" for s in schedule.split() + unit)
    )
    np.testing.assert_allclose(curves(study)["epsilon"], expected(np.arange(20)), rtol=1e-6)


def test_alpha_follows_its_schedule(train):
    study = train(
        PROBE,
        "env.id=probes:Loop-v0 algo=q_learning algo.gamma=0 algo.alpha=0.5 budget.steps=4",
        "algo.epsilon.start=0 algo.epsilon.end=0 algo.alpha_schedule.kind=exponential "
        "algo.alpha_schedule.decay=0.5",
    )
    left = np.prod([1 - 0.5 * 0.5**step for step in range(4)])
    assert rlbench.load(study).q_values(0).max() == pytest.approx(1 - left)


def test_double_q_matches_the_textbook(train, monkeypatch):
    """The coin isn't recorded, so each step must be one of the two updates that it could choose."""
    probes.Spy.steps.clear()
    tables, move = [], probes.Spy.move

    def keep(self, setup, parts=TemporalDifference.parts):
        memory, q = parts(self, setup)
        tables.append(q)
        return memory, q

    def move_and_look(self, action):
        tables.append(tables[0].tables[0].copy())
        return move(self, action)

    monkeypatch.setattr(TemporalDifference, "parts", keep)
    monkeypatch.setattr(probes.Spy, "move", move_and_look)
    train(PROBE, "env.id=probes:Spy-v0 algo=double_q algo.alpha=0.3 budget.steps=600")
    coins = []
    for step, old, new in zip(probes.Spy.steps[:600], tables[1:], tables[2:], strict=False):
        state, action, reward, after, ended, _ = step
        options = np.array([old, old])
        for mine, q in enumerate(options):
            future = 0 if ended else old[1 - mine, after, old[mine, after].argmax()]
            q[mine, state, action] += 0.3 * (reward + 0.9 * future - old[mine, state, action])
        [coin] = [i for i, q in enumerate(options) if np.allclose(q, new, rtol=0, atol=1e-12)]
        coins.append(coin)
    assert len(coins) == 600 and 0.43 < np.mean(coins) < 0.57
