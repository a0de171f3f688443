"""Traces, n-step returns, Monte Carlo, Dyna, softmax, UCB and tiles, against their equations."""

import functools
import re
from collections import Counter

import gymnasium
import loop_path
import numpy as np
import probes
import pytest
from helpers import assert_same_study, config_of, weights
from test_learning import PROBE, assert_probes

import rlbench
from rlbench.envs.base import optimal_return, task_for
from rlbench.envs.spaces import Encoding
from rlbench.q.tiles import row_of

GAMMA, ALPHA, EPSILON = 0.9, 0.3, 0.6
EXPLORING = f"algo.epsilon.kind=constant algo.epsilon.start={EPSILON}"
SOFTMAX = "algo.exploration=softmax algo.temperature.kind=constant algo.temperature.start=0.7"


def recorded(train, line, env="Spy"):
    """The learned table, and the steps that it was learned from. Some episodes are cut off."""
    probes.Spy.steps.clear()
    study = train(PROBE, f"env.id=probes:{env}-v0 algo.alpha={ALPHA} budget.episodes=40", line)
    steps = probes.Spy.steps[: study.results["steps"][0]]
    return rlbench.load(study), steps


def future(rule, values, played_next):
    if rule == "softmax":
        return np.average(values, weights=np.exp(values / 0.7))
    if rule == "expected_sarsa":
        return (1 - EPSILON) * values.max() + EPSILON * values.mean()
    return values[played_next] if rule == "sarsa" else values.max()


def targets(q, steps, rule):
    """Each step with its one-step target, from `q` as it is when that step is reached."""
    for i, (state, action, reward, after, ended, cut) in enumerate(steps):
        ahead = 0 if ended else future(rule, q[after], steps[i + 1][1] if rule == "sarsa" else None)
        yield state, action, reward, reward + GAMMA * ahead, ended or cut


def unlimited(algo):
    """At a time limit, SARSA's next action is never played, so a record can't show it."""
    return "env.max_steps=100000" * (algo == "sarsa")


def whole_episodes(steps, algo):
    return [(*step[:5], False) for step in steps] if algo == "sarsa" else steps


@pytest.mark.parametrize("kind", ["replacing", "accumulating"])
@pytest.mark.parametrize(
    "algo", ["sarsa", "expected_sarsa", "q_learning", "q_learning algo.cut=false"]
)
def test_traces_follow_their_equations(train, algo, kind):
    policy, steps = recorded(
        train, f"algo={algo} algo.trace=0.7 algo.traces={kind} {EXPLORING} {unlimited(algo)}"
    )
    q, traces = np.zeros((2, 5, 3))
    for state, action, _, target, is_over in targets(q, whole_episodes(steps, algo), algo):
        traces *= algo != "q_learning" or q[state, action] == q[state].max()
        traces[state, action] = 1 + traces[state, action] * (kind == "accumulating")
        q += ALPHA * (target - q[state, action]) * traces
        traces *= GAMMA * 0.7 * (not is_over)
    np.testing.assert_allclose(policy.weights["table"], q, atol=1e-5)


def n_step(steps, rule, n, first_visit=False, averaging=False):
    q, visits, waiting, last = np.zeros((5, 3)), Counter(), [], 0

    def learn(count):
        seen = set()
        for _ in range(count):
            rewards = [*(reward for *_, reward in waiting[:-1]), last]
            entry = waiting.pop(0)[:2]
            if not (first_visit and entry in seen):
                seen.add(entry), visits.update([entry])
                total = sum(GAMMA**k * reward for k, reward in enumerate(rewards))
                q[entry] += (1 / visits[entry] if averaging else ALPHA) * (total - q[entry])

    for state, action, reward, target, is_over in targets(q, steps, rule):
        if rule == "q_learning" and q[state, action] < q[state].max():
            learn(len(waiting))
        waiting.append((state, action, reward))
        last = target
        learn(len(waiting) if is_over else len(waiting) == n)
    return q


@pytest.mark.parametrize(
    "algo", ["sarsa", "expected_sarsa", "q_learning", "q_learning algo.cut=false"]
)
def test_n_step_returns_follow_their_equations(train, algo):
    policy, steps = recorded(train, f"algo={algo} algo.n_step=4 {EXPLORING} {unlimited(algo)}")
    np.testing.assert_allclose(
        policy.weights["table"], n_step(whole_episodes(steps, algo), algo, 4)
    )


@pytest.mark.parametrize(("first_visit", "alpha"), [(True, "1/N"), (False, ALPHA)])
def test_monte_carlo_averages_whole_returns(train, first_visit, alpha):
    policy, steps = recorded(
        train, f"algo=monte_carlo algo.first_visit={first_visit} algo.alpha={alpha} {EXPLORING}"
    )
    assert any(cut for *_, cut in steps)
    expected = n_step(steps, "expected_sarsa", np.inf, first_visit, alpha == "1/N")
    np.testing.assert_allclose(policy.weights["table"], expected)


def test_softmax_plays_and_expects_by_its_formula(train):
    policy, steps = recorded(train, f"algo=expected_sarsa {SOFTMAX} budget.episodes=600")
    q, chances, played = np.zeros((5, 3)), np.zeros(3), np.zeros(3)
    for state, action, _, target, _ in targets(q, steps, "softmax"):
        order, shares = q[state].argsort(), np.exp(q[state] / 0.7)
        chances, played = chances + shares[order] / shares.sum(), played + (order == action)
        q[state, action] += ALPHA * (target - q[state, action])
    np.testing.assert_allclose(policy.weights["table"], q)
    assert (abs(played - chances) < 4 * np.sqrt(chances)).all() and chances[2] > 2 * chances[0]


def test_ucb_plays_the_highest_bound(train):
    policy, steps = recorded(train, "algo=q_learning algo.exploration=ucb algo.ucb=2")
    q, plays = np.zeros((2, 5, 3))
    for state, action, _, target, _ in targets(q, steps, "max"):
        doubt = np.log(max(1, plays[state].sum())) / plays[state].clip(1)
        bounds = np.where(plays[state], q[state] + 2 * np.sqrt(doubt), np.inf)
        assert bounds[action] == pytest.approx(bounds.max())
        plays[state, action] += 1
        q[state, action] += ALPHA * (target - q[state, action])
    np.testing.assert_allclose(policy.weights["table"], q)


def test_dyna_plans_on_the_last_outcomes_that_it_saw(train):
    """With α = 1, enough planning is value iteration on its model."""
    policy, steps = recorded(
        train,
        f"algo=dyna_q algo.alpha=1 algo.planning_steps=8000 {EXPLORING}"
        " budget.episodes=3 algo.outcomes=1",
    )
    model, q = {step[:2]: step[2:5] for step in steps}, np.zeros((5, 3))
    for _ in range(400):
        for entry, (reward, after, ended) in model.items():
            q[entry] = reward + GAMMA * q[after].max() * (not ended)
    np.testing.assert_allclose(policy.weights["table"], q, atol=1e-6)


@pytest.mark.parametrize(
    "line",
    ["algo.trace=0", "algo.trace=1e-300", "algo.n_step=1", "algo=dyna_q algo.planning_steps=0"],
)
def test_the_shortest_versions_are_the_one_step_learner(train, line):
    shared = "env=cliff budget.episodes=50 algo=q_learning"
    np.testing.assert_array_equal(weights(train(shared, line)), weights(train(shared)))


def tile_of(state, tiling):
    """Four tilings of three bins, over [0, 4] and [−1, 1]."""
    offsets = tiling / 4, 3 * tiling % 4 / 4
    places = min(state / 4 * 3, 3 - 1e-6), 1.5 + 1.5 * (state % 2 - 0.5)
    return tiling, *(int(place + offset) for place, offset in zip(places, offsets, strict=True))


@pytest.mark.parametrize("trace", [0, 0.7])
def test_tiles_are_linear_values_over_offset_grids(train, trace):
    tiles = "algo.tiles.tilings=4 algo.tiles.bins=3 algo.tiles.bounds=[[0,4],null]"
    policy, steps = recorded(
        train, f"algo=expected_sarsa algo.trace={trace} {tiles} {EXPLORING}", "SpyInABox"
    )
    features = np.zeros((5, 4, 4, 4))
    for state, tiling in np.ndindex(5, 4):
        features[state][tile_of(state, tiling)] = 1
    features, q = features.reshape(5, -1), np.zeros((5, 3))
    w, traces = np.zeros((2, 64, 3))
    for state, action, _, target, is_over in targets(q, steps, "expected_sarsa"):
        traces[features[state] > 0, action] = 1
        w += ALPHA / 4 * (target - q[state, action]) * traces
        traces *= GAMMA * trace * (not is_over)
        q[:] = features @ w
    found = [policy.q_values(np.array([state, state % 2 - 0.5])) for state in range(5)]
    np.testing.assert_allclose(found, q, atol=1e-5)


@pytest.mark.parametrize("tilings", [3, 5, 8, 10])
def test_every_feature_gets_every_offset(tilings):
    box = Encoding(gymnasium.spaces.Box(0, 1, (6,)), False, is_tiled=True)
    offsets = config_of(f"algo.tiles.tilings={tilings}").algo.tiles.tiles(box).offsets
    np.testing.assert_allclose(np.sort(offsets.T), [np.arange(tilings) / tilings] * 6)


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("env=blackjack algo=monte_carlo eval.episodes=5", "algo.alpha"),
        ("env=cliff algo=dyna_q", "algo.gamma"),
        ("env=taxi algo.exploration=ucb", "algo.ucb"),
        ("env=taxi algo.exploration=softmax", "algo.temperature.end"),
    ],
)
def test_each_can_be_tuned(train, line, key):
    limits = "budget.episodes=9 tune.candidates=2 tune.final_seeds=1 seeds=1 mlflow.enabled=false"
    assert key in rlbench.tune(f"{line} {limits}").best


def test_too_many_tiles_share_their_rows_evenly():
    box = Encoding(gymnasium.spaces.Box(0, 1, (12,)), False, is_tiled=True)
    tiles = config_of("algo.tiles.max_rows=100").algo.tiles.tiles(box)
    points = np.random.default_rng(0).random((1000, 12), np.float32)
    counts = np.bincount([row_of(tiles, point, k) for point in points for k in range(8)])
    assert len(counts) == 100 and counts.min() > 50 and counts.max() < 115


@pytest.mark.parametrize(
    "line",
    [
        "algo=sarsa algo.trace=0.8 algo.traces=accumulating algo.alpha=0.2",
        "algo=q_learning algo.trace=0.8",
        "algo=sarsa algo.n_step=3",
        "algo=double_q algo.n_step=2",
        "algo=monte_carlo",
        "algo=dyna_q",
        "algo=sarsa algo.exploration=ucb",
        f"algo=expected_sarsa {SOFTMAX} algo.temperature.start=100",
    ],
)
def test_each_bootstraps_through_time_limits(train, line):
    exploring = "algo.epsilon.end=1" * ("exploration" not in line) or "algo.ucb=100" * (
        "ucb" in line
    )
    assert_probes(train, f"algo.alpha=0.5 budget.steps=5000 {exploring} {line}", 1e-6)


@pytest.mark.parametrize("line", ["algo.exploration=ucb", SOFTMAX])
def test_ties_favour_no_action(train, line):
    probes.Tie.actions.clear()
    train(PROBE, "env.id=probes:Tie-v0 algo=q_learning budget.steps=2000", line)
    assert min(np.bincount(probes.Tie.actions[:2000], minlength=4)) > 430


@pytest.mark.parametrize("line", loop_path.TEXTBOOK.values(), ids=loop_path.TEXTBOOK)
def test_each_resumes_exactly_and_is_the_same_alone(train, stopped, line):
    """test_gpu_loop.py has these on a GPU."""
    whole = train(line, "seeds=2")
    assert_same_study(rlbench.resume(stopped(line, "seeds=2")), whole)
    np.testing.assert_array_equal(weights(train(line, "seed=1")), weights(whole, 1))


def test_a_network_explores_by_softmax(train):
    line = "env=cartpole budget.steps=40000 eval.every=null"
    hot, warm = train(line, SOFTMAX, "algo.temperature.start=1e6,1").results["train_return"]
    assert 20 < hot < 25 and warm > 40  # random play lasts 22 steps


def best_blackjack_return():
    cards = [*range(1, 10), 10, 10, 10, 10]

    def total(points, has_ace):
        return points + 10 * (has_ace and points <= 11)

    @functools.cache
    def stick(mine, points, has_ace):
        if (theirs := total(points, has_ace)) >= 17:
            return 1 if theirs > 21 else np.sign(mine - theirs)
        return np.mean([stick(mine, points + card, has_ace or card == 1) for card in cards])

    @functools.cache
    def value(points, has_ace, shown):
        if points > 21:
            return -1
        hit = np.mean([value(points + card, has_ace or card == 1, shown) for card in cards])
        return max(hit, stick(total(points, has_ace), shown, shown == 1))

    def dealt(a, b, shown):  # a natural wins, unless the dealer has one too
        return (
            1 - {1: 4 / 13, 10: 1 / 13}.get(shown, 0)
            if {a, b} == {1, 10}
            else value(a + b, 1 in (a, b), shown)
        )

    return np.mean([dealt(a, b, shown) for a in cards for b in cards for shown in cards])


@pytest.mark.slow
def test_the_defaults_learn(train):
    assert best_blackjack_return() == pytest.approx(-0.043, abs=5e-4)
    for line, least in [
        ("env=mountaincar algo=sarsa", -115),
        ("env=cartpole algo=q_learning", 400),
        ("env=blackjack algo=monte_carlo", best_blackjack_return() - 0.01),
        ("env=taxi algo.exploration=softmax,ucb", 7.5),
        ("env=windy algo=sarsa", -15.5),
        ("env=frozenlake algo=dyna_q", 0.6),
    ]:
        assert train(line, "seeds=5 eval.every=null").ranking["mean"].min() > least, line


def test_the_books_grids_have_their_known_shortest_paths():
    lines = "env=windy", "env=windy env.diagonals=true", "env.layout=dyna env.rewards.goal=-1"
    assert [optimal_return(task_for(config_of(line).env)) for line in lines] == [-15, -7, -14]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("env=gym env.id=CartPole-v1 algo=sarsa", "algo.tiles.bounds=[null,[-1,1],null,[-1,1]]"),
        ("env=cartpole algo=sarsa algo.tiles.bins=[2,2]", "2 entries, for 4 features"),
        ("env=mountaincar algo=sarsa algo.tiles.bounds=[[1,0],null]", "low bound"),
        ("env=mountaincar algo=dyna_q", "discrete states"),
        ("env=mountaincar algo=sarsa algo.exploration=ucb", "discrete states"),
        ("env=cartpole algo.exploration=ucb", "algo.exploration=ucb"),
        ("algo.trace=0.5 algo.n_step=2", "not both"),
        ("algo=double_q algo.trace=0.5", "no traces"),
        ("algo=dyna_q algo.n_step=2", "would change nothing"),
        ("algo.temperature.start=2", "isn't softmax"),
        ("algo.exploration=softmax algo.temperature.end=0", "algo.temperature.end=0"),
        ("algo.tiles.bins=4", "discrete"),
    ],
)
def test_what_cannot_work_is_refused_by_name(train, line, cause):
    with pytest.raises(rlbench.UserError, match=re.escape(cause)):
        train(line)
