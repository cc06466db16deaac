"""Models of any number of nodes, in the shapes that tempt a compiler to be quadratic."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

WIDTH = 8


def _model(nodes, output, initializers=()):
    def port(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, WIDTH])

    graph = helper.make_graph(nodes, "large", [port("x")], [port(output)], initializers)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def _weights(prefix, count, shape):
    values = np.random.default_rng(0).normal(0, 0.1, (count, *shape)).astype(np.float32)
    return [numpy_helper.from_array(each, f"{prefix}{i}") for i, each in enumerate(values)]


def layers(count):
    """Residual layers, each with weights of its own."""
    nodes, last = [], "x"
    for i in range(count // 4):
        nodes += [
            helper.make_node("MatMul", [last, f"w{i}"], [f"p{i}"]),
            helper.make_node("Add", [f"p{i}", f"b{i}"], [f"s{i}"]),
            helper.make_node("Add", [f"s{i}", last], [f"r{i}"]),
            helper.make_node("Tanh", [f"r{i}"], [last := f"y{i}"]),
        ]
    weights = _weights("w", count // 4, (WIDTH, WIDTH)) + _weights("b", count // 4, (WIDTH,))
    return _model(nodes, last, weights)


def chain(count):
    """Elementwise operators that could all be one kernel."""
    names = ["x", *(f"y{i}" for i in range(count))]
    kinds = ["Neg", "Abs", "Sqrt"]
    nodes = [helper.make_node(kinds[i % 3], [names[i]], [names[i + 1]]) for i in range(count)]
    return _model(nodes, names[-1])


def branches(count):
    """Products of one input, which are all alive until they are summed."""
    names = [f"p{i}" for i in range(count - 1)]
    nodes = [helper.make_node("MatMul", ["x", f"w{i}"], [name]) for i, name in enumerate(names)]
    nodes.append(helper.make_node("Sum", names, ["y"]))
    return _model(nodes, "y", _weights("w", count - 1, (WIDTH, WIDTH)))
