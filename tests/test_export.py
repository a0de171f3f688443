"""Exported policies act as the stored ones do."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import slow

import rlbench
from rlbench.envs.spaces import parts_of

BRIEF = "budget.steps=40 eval.every=null eval.episodes=1"
CUE = f"env=gym env.id=probes:Cue-v0 {BRIEF} env.kwargs.guise="
UNITS = f"env=gym env.id=homemade:Units env.max_steps=9 {BRIEF} env.kwargs.guise="
EVERYTHING = "algo.dueling=true algo.quantiles=3 algo.layer_norm=true backend=torch"


def leaves(space, value):
    parts = parts_of(space)
    return [leaf for key in parts for leaf in leaves(parts[key], value[key])] if parts else [value]


@pytest.mark.parametrize(
    "line",
    [
        "env=taxi budget.episodes=300",
        "env=taxi env.mask=true algo=value_iteration",
        "env=blackjack budget.steps=9000",
        "env=fruit budget.steps=900",
        f"env=mountaincar {BRIEF} backend=torch",
        f"{CUE}discrete",
        f"{CUE}dict algo=q_learning",
        f"{CUE}multi",
        f"{CUE}mixed {EVERYTHING}",
        f"{CUE}image algo.conv=[[4,3,2,1],[3,2,1,0]] {EVERYTHING}",
        f"{UNITS}offset",
        f"{UNITS}huge algo.network=own:two_layers",
        f"{UNITS}floats algo.conv=null",
        slow(f"{UNITS}codes"),
        "env=gym env.id=homemade:Levers algo=q_learning budget.steps=900 env.max_steps=30",
        f"env=gym env.id=homemade:Forbidden env.max_steps=5 algo=q_learning {BRIEF}",
    ],
)
def test_onnxruntime_gives_the_same_values_and_actions(train, line):
    study = train(line)
    policy = rlbench.load(study, network="own:two_layers")
    session = onnxruntime.InferenceSession(rlbench.export(study, "out/policy.onnx"))
    space, rng = policy.encoding.space, np.random.default_rng(0)
    space.seed(0)
    seen = [space.sample() for _ in range(60)]
    columns = list(zip(*(leaves(space, each) for each in seen), strict=True))
    masks = [None] * len(seen)
    if "Forbidden" in line:
        columns.append(masks := rng.permuted(np.tile([True, True, False], (60, 1)), axis=1))
    kinds = {"float": np.float32, "uint8": np.uint8, "int64": np.int64, "bool": bool}
    inputs = zip(session.get_inputs(), columns, strict=True)
    values, actions = session.run(
        None, {i.name: np.array(c, kinds[i.type[7:-1]]) for i, c in inputs}
    )
    ours, is_allowed = np.array(list(map(policy.q_values, seen))), np.isfinite(values)
    np.testing.assert_allclose(values[is_allowed], ours[is_allowed], rtol=1e-3, atol=1e-4)
    np.testing.assert_array_equal(actions, list(map(policy.act, seen, masks)))


def test_a_table_is_written_in_the_environments_own_terms(train):
    study = train("env=blackjack budget.steps=9000")
    table, policy = pd.read_csv(rlbench.export(study, "q.csv")), rlbench.load(study)
    assert list(table) == ["state_0", "state_1", "state_2", "action", "q_0", "q_1"]
    for *state, action, stick, hit in table.itertuples(index=False):
        assert action == policy.act(tuple(state))
        np.testing.assert_allclose([stick, hit], policy.q_values(tuple(state)))
    masked = train("env=taxi env.mask=true algo=value_iteration")
    row = pd.read_csv(rlbench.export(masked, "q.csv")).iloc[328]
    assert row.filter(like="q_").notna().tolist() == [True, True, True, False, False, False]


@pytest.mark.parametrize(
    "line, file, words",
    [
        ("env=cliff algo=value_iteration", "policy.pt", "ends in .onnx or .csv"),
        ("env=cliff algo=random", "policy.onnx", "Only a table or a network"),
        (f"{UNITS}offset", "policy.csv", "no table"),
    ],
)
def test_what_cant_be_exported_is_refused(train, tmp_path, line, file, words):
    with pytest.raises(rlbench.UserError, match=words):
        rlbench.export(train(line), file)
    assert not (tmp_path / file).exists()
