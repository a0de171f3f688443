"""A policy as an ONNX model, from the environment's own observations to its own actions."""

import itertools
from typing import Any

import numpy as np
import onnx
from gymnasium import spaces
from onnx import TensorProto, compose, helper, numpy_helper

from rlbench.envs.spaces import digits_of, leaves_of
from rlbench.q.architecture import Architecture, Weights
from rlbench.trial.policy import Policy

_OPSET, _IR_VERSION = 17, 8  # the first with layer normalisation


class _Graph:
    """Each node has one output. An array in place of an input's name is a constant."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: list[Any] = []
        self._names = map("value_{}".format, itertools.count())

    def __call__(self, operation: str, *inputs: Any, out: str = "", **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        out = out or next(self._names)
        self.nodes.append(helper.make_node(operation, names, [out], **attributes))
        return out

    def _constant(self, array: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.array(array), name := next(self._names)))
        return name

    def input(self, name: str, kind: int, shape: tuple[int, ...]) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, kind, ["batch", *shape]))
        return name


def model_of(policy: Policy) -> onnx.ModelProto:
    graph, encoding, net = _Graph(), policy.encoding, policy.net
    state = _state_numbers(graph, policy) if encoding.is_index else ""
    if net and not state:
        values = _network(graph, net, policy.weights, _features(graph, policy))
    elif encoding.by_head:
        table = policy.weights["table"].transpose(2, 0, 1)  # [head, state, action]
        rows = graph("Add", state, np.arange(len(table)) * table.shape[1])
        heads = graph("Gather", table.reshape(-1, table.shape[2]), rows)
        values = graph("ReduceSum", heads, [1], keepdims=0)
    else:  # over numbered states, a network is a table too
        values = graph("Gather", policy.tabulate()[0], state)
    dtype, count = np.float32 if net else np.float64, len(policy.actions)
    if policy.is_masked and policy.masks is None:
        mask = graph.input("action_mask", TensorProto.BOOL, (count,))
        values = graph("Where", mask, values, dtype(-np.inf))
    values = graph("Identity", values, out="q_values")
    if "actions" in policy.weights:
        best = graph("Gather", policy.weights["actions"].astype(np.int64), state)
    else:
        best = graph("ArgMax", values, axis=1, keepdims=0)
    choices = np.array([policy.actions[number] for number in range(count)], np.int64)
    graph("Gather", choices, best, out="action")
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    outputs = [
        helper.make_tensor_value_info("q_values", kind, ["batch", count]),
        helper.make_tensor_value_info("action", TensorProto.INT64, ["batch", *choices.shape[1:]]),
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", graph.inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="rlbench",
    )
    onnx.checker.check_model(model)
    return model


def _choices(graph: _Graph, name: str, space: Any) -> str:
    """[batch, entry], each counted from 0."""
    sizes, firsts = digits_of(space)
    given = graph.input(name, TensorProto.INT64, space.shape)
    return graph("Sub", graph("Reshape", given, [-1, len(sizes)]), firsts)


def _state_numbers(graph: _Graph, policy: Policy) -> str:
    leaves = leaves_of("observation", policy.encoding.space)
    digits = graph("Concat", *(_choices(graph, *leaf) for leaf in leaves), axis=1)
    if policy.encoding.by_head:
        return digits
    sizes = [size for _, space in leaves for size in digits_of(space)[0]]
    places = np.cumprod([1, *sizes[:0:-1]])[::-1]
    return graph("ReduceSum", graph("Mul", digits, places), [1], keepdims=0)


def _features(graph: _Graph, policy: Policy) -> str:
    encoding, parts = policy.encoding, []
    for name, space in leaves_of("observation", encoding.space):
        if isinstance(space, spaces.Box):
            kind = TensorProto.UINT8 if encoding.dtype == np.uint8 else TensorProto.FLOAT
            x = graph.input(name, kind, space.shape)
            x = graph("Transpose", x, perm=[0, 3, 1, 2]) if encoding.channels_last else x
            x = graph("Flatten", x)
        else:
            x = _choices(graph, name, space)
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            sizes = digits_of(space)[0]
            entries = graph("Gather", x, np.repeat(np.arange(len(sizes)), sizes), axis=1)
            x = graph("Equal", entries, np.concatenate([np.arange(size) for size in sizes]))
        parts.append(graph("Cast", x, to=TensorProto.FLOAT))
    x = graph("Concat", *parts, axis=1)
    if encoding.rescale and not encoding.is_image:
        middles, half_widths = np.array(encoding.range, np.float32)
        x = graph("Div", graph("Sub", x, middles), half_widths)
    return x


def _network(graph: _Graph, net: Architecture, weights: Weights, x: str) -> str:
    middles, factors = net.scaling()
    x = graph("Mul", graph("Sub", x, middles), factors * np.float32(net.input_scale))
    x = graph("Reshape", x, [-1, *net.inputs])
    x = (
        _own_layers(graph, net, weights, x)
        if hasattr(net, "function")
        else _layers(graph, net, weights, x)
    )
    x = graph("Reshape", x, [-1, net.actions + net.dueling, net.quantiles])
    x = graph("ReduceMean", x, axes=[2], keepdims=0)
    if not net.dueling:
        return x
    value, advantages = (
        graph("Slice", x, [a], [b], [1]) for a, b in ((0, 1), (1, net.actions + 1))
    )
    return graph("Add", advantages, graph("Sub", value, graph("ReduceMean", advantages, axes=[1])))


def _layers(graph: _Graph, net: Architecture, weights: Weights, x: str) -> str:
    def activate(x: str, layer: str) -> str:
        if net.layer_norm:
            x = graph("LayerNormalization", x, weights[f"{layer}.gain"], weights[f"{layer}.shift"])
        return graph("Relu", x)

    for i, (*_, stride, padding) in enumerate(net.conv):
        filters = weights[f"conv{i}.weight"].transpose(0, 3, 1, 2)
        x = graph("Transpose", x, perm=[0, 3, 1, 2]) if i else x
        x = graph(
            "Conv", x, filters, weights[f"conv{i}.bias"], strides=[stride] * 2, pads=[padding] * 4
        )
        x = activate(graph("Transpose", x, perm=[0, 2, 3, 1]), f"conv{i}")
    x = graph("Flatten", x)
    for i in range(len(net.hidden) + 1):
        x = graph("Gemm", x, weights[f"dense{i}.weight"], weights[f"dense{i}.bias"])
        x = activate(x, f"dense{i}") if i < len(net.hidden) else x
    return x


def _own_layers(graph: _Graph, net: Any, weights: Weights, x: str) -> str:
    inner = compose.add_prefix_graph(
        onnx.load_from_string(net.as_onnx(weights, _OPSET)).graph, "own_"
    )
    graph("Identity", x, out=inner.input[0].name)
    graph.nodes += inner.node
    graph.constants += inner.initializer
    return inner.output[0].name
