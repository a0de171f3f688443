"""A user's reset and step functions, compiled into the loop."""

import itertools
import sys
import textwrap
import warnings
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_study, config_of, curves, slow
from scipy import stats

import rlbench
from rlbench.core.state import TIMESTEP
from rlbench.envs.own import dynamics

EXAMPLES = Path(__file__).parent.parent / "examples"
SHOP = "env=own env.module=inventory"
_numbers = itertools.count()


@pytest.fixture(autouse=True)
def _examples(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


@pytest.fixture
def module(tmp_path, monkeypatch):
    """Writes one, and returns the settings that name it."""
    monkeypatch.syspath_prepend(tmp_path)

    def write(code):
        name = f"problem{next(_numbers)}"
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(code))
        sys.path_importer_cache.clear()
        return f"env=own env.module={name}"

    return write


def shop_return(orders=None):
    """Over a year, by dynamic programming: the best there is, or that of these orders."""
    stock, order, demand = np.ogrid[:11, :6, :5]
    sold = np.minimum(stock + order, demand)
    left, values = (stock + order - sold).clip(max=10), np.zeros(11)
    for _ in range(365):
        q = (4 * sold - order - 3 * (order > 0) - 0.2 * left + values[left]).mean(axis=2)
        q[(stock + order)[..., 0] > 10] = -np.inf
        values = q.max(axis=1) if orders is None else q[np.arange(11), orders]
    return values[0]


def test_q_learning_comes_within_a_hundredth_of_the_shops_optimum(train):
    study = train(SHOP, "algo=q_learning seed=100 seeds=3 eval.episodes=2000")
    for trial, row in study.results.iterrows():
        policy = rlbench.load(study, trial)
        exact = shop_return([policy.act(s, s + np.arange(6) <= 10) for s in range(11)])
        assert exact > 0.99 * shop_return()
        assert row["eval_return"] == pytest.approx(
            exact, abs=4 * row["eval_return_std"] / 2000**0.5
        )


def test_the_shop_is_its_gymnasium_twin(train):
    """In Python they draw the same numbers, so they agree to the last bit of the weights."""
    line = "algo=q_learning algo.alpha=0.1 algo.epsilon.end=0.1 algo.epsilon.duration=500"
    line += " algo.alpha_schedule.kind=constant budget.steps=2000 eval.episodes=3 eval.every=null"
    line += " env.kwargs.capacity=7"
    ours = train(SHOP, "env.compiled=false", line)
    twin = train("env=gym env.id=inventory_gym:Inventory-v0", line)
    np.testing.assert_allclose(*(rlbench.load(s).weights["table"] for s in (ours, twin)))
    np.testing.assert_allclose(*(curves(s)["reward"] for s in (ours, twin)))
    ruled = train(SHOP, "algo=fixed policy=inventory:top_up").results.iloc[0]
    exact = shop_return((4 - np.arange(11)).clip(0))
    assert ruled["eval_return"] == pytest.approx(exact, abs=0.4 * ruled["eval_return_std"])


def test_a_sweep_of_settings_compiles_once_and_resumes_exactly(train, stopped):
    line = f"{SHOP} algo=q_learning env.kwargs.price=0.5,4.5 env.kwargs.capacity=6,9"
    line += " budget.steps=9000 eval.every=3000"
    study = train(line)
    assert dynamics._hook.cache_info().misses == 1
    assert (study.results["eval_return"] > 100).tolist() == [False, False, True, True]
    assert [len(rlbench.load(study, t).weights["table"]) for t in range(4)] == [7, 10, 7, 10]
    assert_same_study(rlbench.resume(stopped(line)), study)


@pytest.mark.parametrize(
    "learner",
    ["algo=sarsa", slow("algo.hidden=[8] algo.batch_size=4")],
)
def test_a_gpu_runs_them_as_a_cpu_does(train, gpu, learner):
    line = f"{SHOP} {learner} budget.steps=60 env.max_steps=9 eval.episodes=2 eval.every=30 seeds=2"
    line += " eval.keep=best" * (learner == "algo=sarsa")
    assert_same_study(train(line, "device=cuda"), train(line, "device=cpu"))
    assert gpu.launches


DRAWS = {
    "rng.uniform(1, 3)": stats.uniform(1, 2),
    "rng.normal(scale=2)": stats.norm(0, 2),
    "rng.exponential(3)": stats.expon(0, 3),
    "rng.integers(4)": stats.randint(0, 4),
    "rng.integers(-1, 2, endpoint=True)": stats.randint(-1, 3),
    "rng.poisson(2.5)": stats.poisson(2.5),
    "rng.poisson(1200)": stats.poisson(1200),
    "rng.binomial(9, 0.3)": stats.binom(9, 0.3),
    "rng.choice((3, 4, 5))": stats.randint(3, 6),
    "rng.choice((0, 7, 1), p=(0.8, 0.0, 0.2))": stats.bernoulli(0.2),
}


def test_rng_draws_from_each_distribution(module):
    code = f"""
        actions, max_steps = 1, 5
        def draw(rng): return ({", ".join(DRAWS)})
        def reset(rng): return draw(rng)
        def step(state, action, rng): return draw(rng), 0, False
    """
    made = config_of(module(code)).env.task().dynamics
    state, timestep, drawn = (
        made.blank_state(),
        np.zeros(1, TIMESTEP)[0],
        np.zeros((4000, 10), "f4"),
    )
    for row in drawn:
        made.move(timestep, state, row)
    for column, truth in zip(drawn.T, DRAWS.values(), strict=True):
        points = truth.ppf(np.linspace(0.02, 0.98, 25))
        assert abs((column[:, None] <= points).mean(axis=0) - truth.cdf(points)).max() < 0.03
    assert abs(np.corrcoef(drawn.T, np.roll(drawn, 1, 0).T) - np.eye(20)).max() < 0.07


WALK = """
    import random
    import numpy as np
    actions, states, max_steps = 2, (4, 2), 20
    def towards(place, action):
        {helper}
    def reset():
        return {first}
    def step(state, action, costs=(1, 2), name="walk"):
        place = towards(state[0], action)
        return {after}, -costs[state[1]] * (name == "walk"), place == 3
"""
SOUND = {"helper": "return max(0, place + 2 * action - 1)", "first": "0, 0", "after": "(place, 1)"}
TABLE = "algo=q_learning budget.steps=2000 eval.episodes=2"


@pytest.mark.parametrize(
    "first, after", [("0, 0", "(place, 1)"), ("np.zeros(2, int)", "np.array([place, 1])")]
)
def test_states_of_several_entries_helpers_and_other_settings_compile(train, module, first, after):
    first = first.replace("int", "np.int64")
    line = module(WALK.format(**SOUND | {"first": first, "after": after}))
    with warnings.catch_warnings(action="error", category=rlbench.StudyWarning):
        assert train(line, TABLE, "env.kwargs.costs=[2,3]").results["eval_return"][0] == -8


@pytest.mark.parametrize(
    "helper, words",
    [
        ("return max(0, place + int(f'{2 * action - 1:+d}'))", r"stopped at line 6 .*: return max"),
        ("return max(0, place + 2 * action - 1 - (random.random() > 2))", "from `rng`.* line 6"),
        (
            "return max(0, place + int(2 * 2 ** (action - 1) * 2) - 3)",
            "other numbers than in Python",
        ),
    ],
)
def test_what_cant_be_compiled_still_runs_and_its_line_is_named(train, module, helper, words):
    with pytest.warns(rlbench.StudyWarning, match=words):
        study = train(module(WALK.format(**SOUND | {"helper": helper})), TABLE)
    assert study.results["eval_return"][0] == -5


LATE = """
    actions, states, max_steps = 2, 1000, 2000
    def reset(): return 0
    def step(day, action): return {after}, {reward}, False
    def mask(day, action): return {allowed}
"""


@pytest.mark.parametrize(
    "fault, words",
    [
        ({"after": "day + 1"}, "outside the module's `states`"),
        ({"reward": "1 // (day - 900)"}, "ZeroDivisionError"),
        ({"reward": "1e308 * (day > 900) * 9"}, "isn't a finite number"),
        ({"allowed": "day < 900"}, "allows no action"),
    ],
)
def test_a_fault_that_comes_late_fails_the_trial_by_name(train, module, fault, words):
    code = LATE.format(**{"after": "min(day + 1, 999)", "reward": 0, "allowed": True} | fault)
    with pytest.warns(rlbench.StudyWarning, match=words):
        assert train(module(code), TABLE).results["status"][0] == "failed"


@pytest.mark.parametrize(
    "code, setting, words",
    [
        ("def reset(): return 0", "", "has no function step"),
        ("reset = step = lambda s=0, a=0: 0", "", "how many actions"),
        ("actions = 2; reset = lambda: 0; step = lambda s, a: (0, 1)", "", "not a next state"),
        ("actions = 2; reset = lambda n: 0; step = lambda s, a: 0", "", "n has no default"),
        (
            "actions = 2; reset = lambda n=1: 0; step = lambda s, a, n=2: 0",
            "",
            "different defaults",
        ),
        (
            "actions = 2; reset = lambda size=1: 0; step = lambda s, a: 0",
            "env.kwargs.sise=2",
            "size",
        ),
        ("actions = states = 2; reset = lambda: 5; step = lambda s, a: 0", "", "5 is outside"),
    ],
)
def test_mistakes_are_named(train, module, code, setting, words):
    with pytest.raises(rlbench.UserError, match=words):
        train(module(code), setting)


def test_a_fixed_policy_gets_the_state_as_the_functions_do(train, module):
    line = module("""
        actions, max_steps = 2, 3
        def reset(): return 0, 0.1
        def step(state, action): return (state[0] + 1, 0.1), action, False
        def rule(state): return [1, 0, 1, 1][state[0]] * (state[1:] == (0.1,))
    """)
    study = train(line, f"algo=fixed policy={line.rpartition('=')[2]}:rule")
    assert study.results["eval_return"][0] == 2


def test_eval_refuses_as_many_states_in_another_shape(train, module):
    line = module("""
        actions, max_steps = 2, 3
        def states(sides=(3, 4)): return sides
        def reset(): return 0, 1
        def step(state, action): return state, action, False
    """)
    with pytest.raises(rlbench.UserError, match="observations or actions differ"):
        rlbench.evaluate(train(line, TABLE), ["env.kwargs.sides=[4,3]"])
