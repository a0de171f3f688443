"""Both kinds of network against torch's own layers, losses and optimisers."""

import functools
import gc
import itertools
import json
import os
import re
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import slow, weights
from hypothesis import given, settings
from hypothesis import strategies as st
from llvmlite import binding as llvm
from torch import nn
from torch.nn import functional

import rlbench
from rlbench.algos.base import Layout
from rlbench.algos.dqn import Replaying
from rlbench.core.jit import _Dispatcher
from rlbench.core.state import ONLINE, TARGET, TRIAL, UPDATES, Block, Log, new_batch
from rlbench.envs.spaces import Encoding
from rlbench.q.architecture import Architecture
from rlbench.q.mlp.network import Mlp
from rlbench.q.mlp.optimiser import OPTIMISERS
from rlbench.q.mlp.target_cache import TargetCache
from rlbench.q.torch import device, differences
from rlbench.q.torch import network as torch_network
from rlbench.q.torch.population import CONTROLS, Population
from rlbench.trial.checkpoint import weights_of
from rlbench.trial.spec import make_env_batch


def device_population(net, first):
    """The optimiser that a GPU uses, run on the CPU."""
    population = Population(net, first, True)
    population.host_optimiser = False
    return population


MAKERS = {
    "compiled": lambda net, first: Mlp.of(net, first, 70, True),
    "torch": lambda net, first: Population(net, first, True),
    "torch, as on a GPU": device_population,
}


def reference(net, first):
    """Its parameters are in the order of ours."""
    layers = []
    for i in range(len(net.hidden) + 1):
        layer = nn.Linear(*first[f"dense{i}.weight"].shape)
        layer.weight.data = torch.tensor(first[f"dense{i}.weight"].T.copy())
        layer.bias.data = torch.tensor(first[f"dense{i}.bias"])
        norm = nn.Identity()
        if f"dense{i}.gain" in first:
            norm = nn.LayerNorm(layer.out_features)
            norm.weight.data = torch.tensor(first[f"dense{i}.gain"])
            norm.bias.data = torch.tensor(first[f"dense{i}.shift"])
        layers += [layer, norm, nn.ReLU()]
    return nn.Sequential(*layers[:-2], nn.Unflatten(1, (-1, net.quantiles))).double()


def reference_losses(taken, targets, delta):
    """Each sample's loss and error."""
    count = taken.shape[1]
    if count > 1:
        ours, theirs = torch.broadcast_tensors(taken[:, :, None], targets[:, None])
        levels = torch.linspace(0.5 / count, 1 - 0.5 / count, count)[:, None]
        tilt = (levels - (theirs < ours).double()).abs()
        pairs = tilt * functional.huber_loss(ours, theirs, "none", delta)
        return pairs.sum((1, 2)) / count, pairs.mean((1, 2))
    error = (taken - targets)[:, 0]
    each = error**2 if delta == np.inf else functional.huber_loss(error, 0 * error, "none", delta)
    return each, error


TORCH_OPTIMISERS = {
    "adam": lambda parameters: torch.optim.Adam(parameters, 0.01, eps=1e-3),
    "rmsprop": lambda parameters: torch.optim.RMSprop(parameters, 0.001, eps=1e-3),
    "sgd": lambda parameters: torch.optim.SGD(parameters, 0.01, momentum=0.8),
}
EXTRAS = {
    "plain": {},
    "dueling": {"dueling": True},
    "everything": {"dueling": True, "layer_norm": True, "quantiles": (2, 8, 16, 21)},
}


def setting(net, rows, count=1):
    layout = Layout(Encoding(spaces.Box(0, 1, net.inputs), False), net.quantiles, net)
    envs = make_env_batch(layout, net.actions, count, count, 1)
    trials = np.zeros(count, TRIAL)
    trials[["alpha", "adam_epsilon", "huber_delta", "max_gradient_norm", "learning"]] = (
        0.01,
        1e-3,
        np.inf,
        np.inf,
        True,
    )
    return Block(trials, envs, Log.of(1)), new_batch(envs, rows)


@pytest.mark.parametrize("kind", MAKERS)
@pytest.mark.parametrize("extras", EXTRAS)
@settings(max_examples=25)
@given(
    widths=st.lists(st.integers(1, 70), min_size=2, max_size=5),
    rows=st.integers(1, 70),
    delta=st.sampled_from([np.inf, 0.5]),
    clip=st.sampled_from([np.inf, 0.05]),
    optimiser=st.sampled_from(OPTIMISERS),
)
def test_gradients_and_steps_match_torch(kind, extras, widths, rows, delta, clip, optimiser):
    check_against_torch(kind, extras, widths, rows, delta, clip, optimiser)


@pytest.mark.parametrize("kind", ["compiled", "torch"])
@pytest.mark.parametrize("rows", [3, 16, 37])
@pytest.mark.parametrize(
    "widths", [(600, 128, 3), (608, 144, 3), (12, 12, 12, 2), (5, 300, 272, 90, 2)]
)
def test_large_layers_with_many_dead_units_match_torch(kind, rows, widths):
    check_against_torch(kind, "plain", widths, rows, np.inf, np.inf, "sgd", dead_share=0.7)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("rows", "clip"), [(1, np.inf), (38, 0.05)])
def test_threads_share_large_layers_and_the_optimiser(threads, rows, clip):
    widths = 592, 192, 384, 2
    with device.using("cpu", threads):
        check_against_torch("torch", "plain", widths, rows, np.inf, clip, "adam", dead_share=0.4)


@pytest.mark.parametrize("extras", ["plain", "everything"])
@pytest.mark.parametrize("rows", [1, 17, 70])
def test_layers_with_many_zeros_match_torch(extras, rows):
    check_against_torch("compiled", extras, (20, 64, 131, 97, 3), rows, np.inf, np.inf, "sgd")


@pytest.mark.parametrize("extras", [{}, {"layer_norm": True}])
@pytest.mark.parametrize("hidden", [(5, 7), (20, 3), (70, 67, 6), (128, 24)])
def test_a_trial_that_diverges_leaves_nothing_in_the_scratch_memory(hidden, extras):
    net, rows = Architecture((3,), False, 2, hidden, **extras), 35
    observations = np.random.default_rng(0).normal(size=(2, rows, 3)).astype(np.float32)

    def second_trial(factor):
        first = {name: factor * array for name, array in net.initial_weights(0).items()}
        second = net.initial_weights(1)
        second["dense1.bias"][::2] = -50  # dead units lead to other kernels
        q = MAKERS["compiled"](net, [first, second])
        block, batch = setting(net, rows, count=2)
        block.trials["max_gradient_norm"], batch.samples["weight"] = 0.1, 1
        for learner, count in itertools.product((0, 1), (1, rows)):
            block.trials["learning"] = np.arange(2) == learner
            q.values(block.envs.shape, observations[[0, 0]], count, ONLINE, batch.next_values)
            q.fit(block, observations, batch)
        return weights_of(q, 1)

    np.testing.assert_equal(second_trial(np.nan), second_trial(1))


def check_against_torch(kind, extras, widths, rows, delta, clip, optimiser, dead_share=0):
    rng, options, hidden = np.random.default_rng(rows), dict(EXTRAS[extras]), widths[1:-1]
    if "quantiles" in options:
        options["quantiles"], delta = int(rng.choice(options["quantiles"])), min(delta, 2)
        hidden = [width + 3 for width in hidden]  # normalising fewer amplifies the rounding
    net = Architecture((widths[0],), False, widths[-1], tuple(hidden), **options)
    first = net.initial_weights(1)
    for name in (name for name in first if name.endswith(("gain", "shift"))):
        first[name] += rng.uniform(-0.5, 0.5, first[name].shape)
    for i, width in enumerate(hidden if dead_share else ()):
        first[f"dense{i}.bias"][rng.random(width) < dead_share] = -50
    q, model = MAKERS[kind](net, [first]), reference(net, first)
    theirs = TORCH_OPTIMISERS[optimiser](model.parameters())
    block, batch = setting(net, rows)
    block.trials[["huber_delta", "max_gradient_norm", "momentum"]] = delta, clip, 0.8
    block.trials[["optimiser", "alpha"]] = OPTIMISERS.index(optimiser), theirs.defaults["lr"]
    close = functools.partial(np.testing.assert_allclose, atol=2e-5, rtol=1e-4)
    for _ in range(4):
        observations = rng.normal(size=(1, rows, widths[0])).astype(np.float32)
        batch.samples["action"] = actions = rng.integers(net.actions, size=rows)
        batch.samples["weight"] = importance = rng.random(rows, np.float32)
        batch.td_targets[0] = rng.normal(size=(rows, net.quantiles))
        q.values(block.envs.shape, observations, rows, ONLINE, batch.next_online_values)
        q.fit(block, observations, batch)
        block.trials["counters"][:, UPDATES] += 1

        values = model(torch.tensor(observations[0]).double())
        if net.dueling:
            values = values[:, :1] + values[:, 1:] - values[:, 1:].mean(1, keepdim=True)
        targets = torch.tensor(batch.td_targets[0]).double()
        each, errors = reference_losses(values[range(rows), actions], targets, delta)
        loss = (torch.tensor(importance) * each).mean()
        theirs.zero_grad()
        loss.backward()
        gradients = q.unflatten(q.work.gradient if kind == "compiled" else q.gradient[0])
        for ours, parameter in zip(gradients.values(), model.parameters(), strict=True):
            close(ours, parameter.grad.t())
        nn.utils.clip_grad_norm_(model.parameters(), clip)
        theirs.step()

        close(batch.next_online_values[0], values.detach())
        close(batch.samples["error"][0], errors.detach())
        assert block.trials["loss"][0] == pytest.approx(loss.item(), rel=1e-3, abs=1e-6)
        for ours, parameter in zip(weights_of(q, 0).values(), model.parameters(), strict=True):
            close(ours, parameter.detach().t())


@pytest.mark.parametrize("kind", MAKERS)
def test_only_the_chosen_trials_learn_and_sync(kind):
    net = Architecture((3,), False, 2, (5,))
    q = MAKERS[kind](net, [net.initial_weights(s) for s in range(3)])
    (block, batch) = setting(net, 4, 3)
    before = np.array(q.online.tolist())
    block.trials[["learning", "syncing", "tau"]] = [
        (True, True, 0.25),
        (False, False, 1),
        (True, False, 1),
    ]
    batch.td_targets[:] = np.array([1, 1, np.nan])[:, None, None]
    observations = np.ones((3, 4, 3), np.float32)
    q.fit(block, observations, batch)
    q.sync(block)
    online, target = np.array(q.online.tolist()), np.array(q.target.tolist())
    assert np.isfinite(online[0]).all() and (online[0] != before[0]).any()
    np.testing.assert_allclose(target[0], 0.75 * before[0] + 0.25 * online[0], atol=1e-7)
    np.testing.assert_array_equal([online[1], target[1]], [before[1], before[1]])
    q.values(block.envs.shape, observations, 4, TARGET, batch.next_values)
    q.values(block.envs.shape, observations, 4, ONLINE, batch.next_online_values)
    assert (batch.next_online_values[0] != batch.next_values[0]).any() and not np.isfinite(
        block.trials["loss"][2]
    )


PIXELS = Architecture(
    (3, 12, 10), False, 4, (7,), ((5, 3, 2, 1), (6, 2, 1, 0)), 1 / 255, 3, True, True
)


def test_a_population_of_convolutional_networks_matches_plain_layers():
    first = [PIXELS.initial_weights(seed) for seed in range(2)]
    images = torch.randint(256, (2, 5, 360), dtype=torch.uint8, generator=torch.manual_seed(0))
    population = Population(PIXELS, first, False)
    found = population.predict(population.unflatten(population.online), images)
    for t, arrays in enumerate(first):
        w = {name: torch.tensor(a) for name, a in arrays.items()}
        x = images[t].view(5, 3, 12, 10) / 255
        for i, (*_, stride, padding) in enumerate(PIXELS.conv):
            x = functional.conv2d(
                x, w[f"conv{i}.weight"].permute(0, 3, 1, 2), w[f"conv{i}.bias"], stride, padding
            )
            x = functional.layer_norm(x.movedim(1, 3), x.shape[1:2]).movedim(3, 1).relu()
        x = functional.layer_norm(
            x.movedim(1, 3).flatten(1) @ w["dense0.weight"] + w["dense0.bias"], (7,)
        ).relu()
        value, advantages = (
            (x @ w["dense1.weight"] + w["dense1.bias"]).view(5, 5, 3).split([1, 4], 1)
        )
        torch.testing.assert_close(
            found[t], value + advantages - advantages.mean(1, True), atol=1e-4, rtol=0
        )


@pytest.mark.parametrize("layer_norm", [False, True])
@settings(max_examples=20)
@given(
    conv=st.lists(
        st.tuples(*map(st.sampled_from, ([16, 32, 48, 64], [1, 2, 3], [1, 2], [0, 1]))),
        min_size=1,
        max_size=3,
    ),
    channels=st.integers(1, 5),
    count=st.sampled_from([1, 3, 8, 13]),
)
def test_convolving_differences_matches_torch(layer_norm, conv, channels, count):
    net = Architecture(
        (channels, 17, 19), False, 3, (8,), tuple(conv), 1 / 255, layer_norm=layer_norm
    )
    rng = np.random.default_rng(count)
    background, sprites = (rng.integers(256, size=(2, n, net.features)) for n in (1, count))
    frames = np.where(rng.random(sprites.shape) < 0.02, sprites, background)
    frames[:, -1] = frames[:, count // 2]
    images, weights = torch.tensor(frames).to(torch.uint8), list(map(net.initial_weights, (0, 1)))
    lessons = torch.tensor(np.stack([frames[..., 0] % 3, rng.random((2, count))], 2)).float()
    found = []
    for threads in (3, 1, 2):
        with device.using("cpu", threads):
            assert differences.suits(images, [16]) == (threads < 3)
            population, controls = Population(net, weights, False), torch.ones(2, CONTROLS)
            errors = population.learn(images, lessons, torch.ones(2, count, 1), controls)
        found.append((errors, population.gradient))
        torch.testing.assert_close(found[-1], found[0], atol=1e-4, rtol=1e-3)


def test_convolving_leaves_the_weights_alone():
    net = Architecture((1, 5, 5), False, 2, (), ((16, 1, 1, 0),), 1 / 255)
    population = Population(net, [net.initial_weights(0)], False)
    before = population.online.clone()
    with device.using("cpu", 1):
        population.predict(population.leaves, torch.ones(1, 2, 25, dtype=torch.uint8))
    assert torch.equal(population.online, before)


def test_two_threads_stay_two_and_leave_no_warning():
    code = (
        "import os, loky, torch; from rlbench.q.torch.device import using\n"
        "with using('cpu', 2): print(torch.get_num_threads(), flush=True); os._exit(0)"
    )
    many_cores = os.environ | {"NUMBA_NUM_THREADS": "8"}
    done = subprocess.run([sys.executable, "-c", code], env=many_cores, capture_output=True)
    assert (done.stdout, done.stderr) == (b"2\n", b"")


def test_quantile_loss_is_least_at_the_quantiles():
    targets = torch.arange(400.0).view(1, 100, 4)
    predicted = torch.tensor([50.0, 150, 250, 350]).sub(0.5).requires_grad_()
    each, _ = torch_network.losses(predicted.expand(1, 100, 4), targets, torch.tensor([0.1]))
    assert torch.autograd.grad(each.mean(), predicted)[0].abs().max() < 1e-7


@pytest.mark.parametrize("net", [PIXELS, Architecture((9,), True, 2, (4,))])
def test_captured_code_stays_on_the_device_and_never_waits_for_it(net):
    """Meta tensors have no values to read, and refuse to mix with the CPU's."""
    population = Population(net, [net.initial_weights(0)] * 2, True, "meta", mixed_precision=True)
    observations = torch.zeros(2, 5, 1 if net.one_hot else 360, dtype=torch.uint8, device="meta")
    lessons, targets, controls = (
        torch.zeros(2, *s, device="meta") for s in [(5, 2), (5, net.quantiles), (CONTROLS,)]
    )
    results = [
        population.predict(population.unflatten(population.target), observations),
        population.learn(observations, lessons, targets, controls),
        population.approach(controls[:, 0]),
    ]
    assert [(r.device.type, r.dtype) for r in results] == [("meta", torch.float32)] * 3
    assert results[1].shape == (2, 6)


SHORT = (
    "env=cartpole budget.steps=2500 algo.warmup=500 algo.target_sync=300 "
    "eval.every=null eval.episodes=1"
)


@pytest.mark.parametrize(
    "switch",
    [
        "algo=ddqn algo.optimiser=sgd algo.momentum=0.5",
        "algo.n_step=3 algo.loss=huber algo.max_grad_norm=0.5",
        "algo.tau=0.1 algo.optimiser=rmsprop algo.alpha=0.0005",
        slow("algo=rainbow algo.layer_norm=true"),
    ],
)
def test_the_backends_agree_over_a_short_run(train, switch):
    study = train(SHORT, switch, "backend=compiled,torch")
    np.testing.assert_allclose(weights(study, 0), weights(study, 1), atol=2e-4)


def test_a_study_that_torch_began_goes_on_compiled(train, stopped):
    line = f"{SHORT} algo=rainbow algo.layer_norm=true eval.every=800 backend=torch"
    folder = stopped(line)
    manifest = json.loads((folder / "study.json").read_text())
    manifest["config"]["backend"] = "auto"
    for key in ("optimiser", "momentum"):
        del manifest["config"]["algo"][key]
    (folder / "study.json").write_text(json.dumps(manifest))
    with mock.patch.object(Population, "__init__", None):
        resumed = weights(rlbench.resume(folder))
    np.testing.assert_allclose(resumed, weights(train(line)), atol=2e-4)


def test_each_member_of_a_population_has_its_own_settings(train):
    settings = {
        "algo.gamma": (0.5, 0.9),
        "algo.alpha": (0.001, 0.003),
        "algo.target_sync": (50, 400),
        "reward": ("default", "fail_penalty"),
        "budget.steps": (900, 1500),
    }
    common = f"{SHORT} backend=torch algo.max_grad_norm=0.5"
    together = train(common, *(f"{key}={a},{b}" for key, (a, b) in settings.items()))
    for trial in (0, 13, 31):
        row = together.results.iloc[trial]
        alone = train(common, *(f"{key}={row[key]}" for key in settings))
        np.testing.assert_allclose(weights(together, trial), weights(alone), atol=1e-4)
        assert (
            row[["steps", "updates", "target_syncs"]].tolist()
            == alone.results.loc[0, ["steps", "updates", "target_syncs"]].tolist()
        )


def compile_for_arm():
    """Takes what this process has compiled, and makes ARM64 code of it."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine()
    [fit] = (d for d in gc.get_objects() if type(d) is _Dispatcher and d.__name__ == "fit")
    text = fit.inspect_llvm(fit.signatures[0])
    module = llvm.parse_assembly(re.sub(r'"target-\w+"="[^"]*"', "", text))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    assert re.search(r"fmla\s+v\d+\.4s", machine.emit_assembly(module))


def test_the_other_vector_width_matches_torch_too_and_compiles_for_arm(tmp_path):
    """This CPU has 8 or 16 floats in a register. LLVM can make code for either width on both."""
    code = (
        "from rlbench.q.mlp import simd; simd.WIDTH = 24 - simd.WIDTH; "
        "import conftest, test_networks; "
        "test_networks.test_gradients_and_steps_match_torch('compiled', 'everything'); "
        "test_networks.compile_for_arm()"
    )
    apart = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=apart, check=True)


@pytest.mark.parametrize(
    "switch", ["algo.n_step=3", "algo=ddqn algo.replay=prioritised", "algo.envs=3 algo.tau=0.5"]
)
def test_the_target_cache_changes_no_bit(train, monkeypatch, switch):
    line = (
        f"env=cartpole {switch} budget.steps=6000 env.max_steps=30 algo.buffer_size=300 "
        "algo.train_every=2 algo.target_sync=700 eval.every=null eval.episodes=1"
    )
    caches, new = [], TargetCache.of
    monkeypatch.setattr(TargetCache, "of", lambda *a: caches.append(new(*a)) or caches[-1])
    cached = train(line)
    monkeypatch.setattr(Replaying, "_repeats_samples", lambda *_: False)
    assert caches[-1].stamps.any()
    np.testing.assert_array_equal(weights(cached), weights(train(line)))
