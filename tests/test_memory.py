"""Replay and rollouts against plain lists."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlbench.core import sum_tree
from rlbench.core.jit import extent
from rlbench.core.replay import PRIORITISED, ForeignReplay, HostStore, Replay, ReplayIndex
from rlbench.core.rollout import Rollout
from rlbench.core.state import (
    FAILED,
    LIFE_LOST,
    NEVER,
    RUNNING,
    STEPS,
    TRIAL,
    TRUNCATED,
    Block,
    Log,
    Shape,
    new_batch,
    new_env_batch,
    new_observations,
)
from rlbench.q.torch.device import DeviceStore

COPIES, GAMMA = 2, 0.5


def block_of(features):
    envs = new_env_batch(Shape(extent(1), COPIES, features, 2, extent(1)), 1, np.float32, False)
    trials = np.zeros(1, TRIAL)
    trials[["gamma", "n_step", "running", "learning", "priority_exponent"]] = (
        GAMMA,
        1,
        True,
        True,
        1,
    )
    envs.timesteps["active"] = True
    return Block(trials, envs, Log.of(1))


def replay_of(block, capacity, stack, sampling, rows=64, on_device=False):
    envs = block.envs
    index = ReplayIndex.of(envs, capacity, rows, stack, sampling)
    batch = new_batch(envs, rows)
    shape = (1, index.slots.shape[1], 1)
    if on_device:
        store = DeviceStore(shape, np.float32, "cpu")
        return ForeignReplay(
            index, store, batch, *(store.new_observations(rows, stack) for _ in "ab")
        )
    store = HostStore(np.zeros(shape, np.float32), stack)
    return Replay(index, store, batch, *(new_observations(envs, rows) for _ in "ab"))


def play(block, memory, endings, stack=1):
    """Every frame and every action is a new number. Yields each copy's history after each step."""
    envs = block.envs
    numbers = iter(range(1, 10**6))
    histories = [[] for _ in range(COPIES)]
    stacks = [[next(numbers)] * stack for _ in range(COPIES)]
    for row in endings:
        for e, ending in enumerate(row):
            timestep, after = envs.timesteps[0, e], [*stacks[e][1:], next(numbers)]
            timestep["action"], timestep["shaped"], timestep["ending"] = (
                after[-1],
                after[-1] % 7,
                ending,
            )
            timestep["episode_step"] += 1
            envs.observations[0, e], envs.next_observations[0, e] = stacks[e], after
            histories[e].append((stacks[e], after[-1], after[-1] % 7, ending, after))
            stacks[e] = after if ending in (RUNNING, LIFE_LOST) else [next(numbers)] * stack
        block.trials["counters"][0, STEPS] += COPIES
        memory.add(block)
        envs.timesteps["episode_step"] *= np.isin(row, (RUNNING, LIFE_LOST))
        yield histories


ENDINGS = st.sampled_from([RUNNING] * 4 + [TRUNCATED, FAILED, LIFE_LOST])


@pytest.mark.parametrize("on_device", [False, True])
@settings(max_examples=120)
@given(
    endings=st.lists(st.tuples(ENDINGS, ENDINGS), min_size=1, max_size=40),
    capacity=st.integers(1, 24),
    stack=st.integers(1, 4),
    n_step=st.integers(1, 4),
    sampling=st.integers(0, 2),
)
def test_every_sample_is_a_true_recent_transition(
    on_device, endings, capacity, stack, n_step, sampling
):
    block = block_of(stack)
    block.trials["n_step"] = n_step
    replay = replay_of(block, capacity, stack, sampling, on_device=on_device)
    for histories in play(block, replay, endings, stack):
        replay.sample(block)
        places = {step[1]: (history, i) for history in histories for i, step in enumerate(history)}
        drawn = zip(
            replay.batch.samples[0],
            replay.observations[0].tolist(),
            replay.next_observations[0].tolist(),
            strict=True,
        )
        for sample, seen, following in drawn:
            history, i = places[sample["action"]]
            window = history[i : i + n_step]
            window = window[
                : next((n for n, step in enumerate(window, 1) if step[3] != RUNNING), n_step)
            ]
            assert seen == history[i][0] and len(history) - i <= -(-capacity // COPIES) + 1
            assert sample["reward"] == sum(GAMMA**n * step[2] for n, step in enumerate(window))
            if window[-1][3] in (FAILED, LIFE_LOST):
                assert sample["discount"] == 0
            else:
                assert (sample["discount"], following) == (GAMMA ** len(window), window[-1][4])


def test_uniform_replay_draws_all_that_it_holds_equally():
    block = block_of(1)
    replay = replay_of(block, 20, 1, 0, rows=40_000)
    list(play(block, replay, [(RUNNING, FAILED)] * 50))
    replay.sample(block)
    counts = np.unique(replay.batch.samples["action"], return_counts=True)[1]
    assert len(counts) >= 20
    np.testing.assert_allclose(counts, counts.mean(), rtol=0.1)


def test_prioritised_replay_draws_by_error_and_corrects_for_it():
    block = block_of(1)
    block.trials["correction_schedule"][["value", "stale_at"]] = 1, NEVER
    replay = replay_of(block, 100, 1, PRIORITISED, rows=1000)
    list(play(block, replay, [(RUNNING, RUNNING)] * 2))
    samples = replay.batch.samples
    replay.sample(block)
    samples["error"] = 2 - samples["action"].astype(int)
    replay.replay_index.reprioritise(block, replay.batch)
    replay.sample(block)
    actions, first, counts = np.unique(samples["action"], return_index=True, return_counts=True)
    assert actions.tolist() == [3, 4, 5, 6]
    np.testing.assert_allclose(counts, [100, 200, 300, 400], atol=2)
    np.testing.assert_allclose(samples["weight"][0, first], [1, 1 / 2, 1 / 3, 1 / 4], rtol=1e-4)


@given(
    st.lists(st.sampled_from([0, 1e-9, 1, 3.5]), min_size=1, max_size=20).filter(any),
    st.floats(0, 1),
)
def test_the_sum_tree_never_finds_an_empty_slot(weights, share):
    tree = sum_tree.new_trees(1, len(weights))[0]
    for index, weight in enumerate(weights):
        sum_tree.set_weight(tree, index, weight)
    found = sum_tree.find(tree, share)
    assert weights[found] > 0
    assert sum(weights[:found]) - 1e-12 <= share * sum(weights) <= sum(weights[: found + 1]) + 1e-12


@given(st.lists(st.tuples(ENDINGS, ENDINGS), min_size=1, max_size=8), st.floats(0, 1))
def test_lambda_returns_are_a_mixture_of_n_step_returns(endings, trace):
    block = block_of(1)
    block.trials["trace"] = trace
    rollout = Rollout.of(block.envs, len(endings), 1, 1)
    *_, histories = play(block, rollout, endings)
    samples = rollout.batch.samples[0]  # an observation's number stands in for its value
    rollout.batch.td_targets[0, :, 0] = (
        samples["reward"] + samples["discount"] * rollout.next_observations[0, :, 0]
    )
    rollout.lambda_returns(block)
    for e, history in enumerate(histories):
        for i in range(len(history)):
            returns, rewards = [], 0
            for n, (_, _, reward, ending, after) in enumerate(history[i:]):
                rewards += GAMMA**n * reward
                returns.append(
                    rewards + GAMMA ** (n + 1) * after[0] * (ending in (RUNNING, TRUNCATED))
                )
                if ending != RUNNING:
                    break
            shares = [(1 - trace) * trace**n for n in range(len(returns) - 1)] + [
                trace ** (len(returns) - 1)
            ]
            assert rollout.batch.td_targets[0, i * COPIES + e, 0] == pytest.approx(
                np.dot(shares, returns), abs=1e-4
            )
