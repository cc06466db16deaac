"""Each gradient rule agrees with finite differences, in float64."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support import compile_model, saliconc
from support.compiler import to_file, to_proto
from support.operator_model import OperatorModel

RANDOM = np.random.default_rng(0)


def weights(*shape):
    return RANDOM.standard_normal(shape)


def positive(*shape):
    return RANDOM.uniform(0.5, 2, shape)


def integers(*values):
    return np.array(values, np.int64)


def with_loss(model):
    """The loss is the sum of the sines of all outputs, so that no two elements weigh the same."""
    graph, terms = model.graph, []
    for output in graph.output:
        terms.append(f"{output.name}.term")
        graph.node.append(helper.make_node("Sin", [output.name], [f"{output.name}.sine"]))
        graph.node.append(
            helper.make_node("ReduceSum", [f"{output.name}.sine"], terms[-1:], keepdims=0)
        )
    graph.node.append(helper.make_node("Sum", terms, ["loss"]))
    del graph.output[:]
    graph.output.add(name="loss")
    return model


def check_gradients(model, inputs=None, *flags):
    """Compares the slope along a random direction of each weight."""
    model, inputs = with_loss(model), inputs or {}
    compiled = compile_model(model, "cpu", "--gradients=*", *flags)
    gradients = dict(
        zip((each.name for each in compiled.outputs), compiled.run(inputs), strict=True)
    )

    values = {}
    for tensor in list(model.graph.initializer):
        if tensor.data_type == onnx.TensorProto.DOUBLE:
            values[tensor.name] = numpy_helper.to_array(tensor)
            model.graph.input.append(
                helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            )
            model.graph.initializer.remove(tensor)
    forward = compile_model(model, "cpu", *flags)
    assert np.isclose(forward.run(inputs | values)[0], gradients["loss"], rtol=1e-9)
    wrong = []
    for name, value in values.items():
        step = 1e-6 * RANDOM.standard_normal(value.shape)
        above, below = (
            forward.run(inputs | values | {name: value + each})[0] for each in (step, -step)
        )
        assert gradients[f"{name}.grad"].shape == value.shape
        if not np.isclose(
            (above - below) / 2, np.sum(gradients[f"{name}.grad"] * step), 1e-5, 1e-12
        ):
            wrong += [
                f"{name} of {node.op_type}" for node in model.graph.node if name in node.input
            ]
    assert values
    assert not wrong


def test_elementwise_operators():
    m = OperatorModel()
    activations = "Relu", "Sigmoid", "Softplus", "Elu", "Gelu", "Mish"
    for operator in (
        "Neg",
        "Abs",
        "Exp",
        "Tanh",
        "Erf",
        "Sin",
        "Cos",
        "Atan",
        "Floor",
        *activations,
    ):
        m.output(operator, weights(7))
    for operator in ("Sqrt", "Log", "Reciprocal"):
        m.output(operator, positive(7))
    for operator in ("Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "PRelu"):
        m.output(operator, positive(2, 3, 4), positive(3, 1))
    m.output("Pow", positive(5), np.array(2.0))
    m.output("Mod", 5 * weights(6), positive(6), fmod=1)
    m.output("Where", weights(5) > 0, weights(5), weights(1))
    x = m.node("Identity", weights(4))
    m.output("Mul", x, x)
    check_gradients(m.proto())


def test_movement():
    m = OperatorModel()
    m.output("Transpose", m.node("Reshape", weights(4, 6), integers(2, 3, 4)), perm=[2, 0, 1])
    m.output("Expand", weights(3, 1), integers(2, 3, 4))
    m.output(
        "Slice", weights(7, 9), integers(1, 7), integers(7, 0), integers(0, 1), integers(2, -3)
    )
    m.output("Pad", weights(3, 4), integers(1, 0, 2, 3))
    m.output("Pad", weights(3, 4), integers(1, 0, 2, 3), mode="reflect")
    m.output("Concat", weights(2, 3), weights(2, 1), weights(2, 4), axis=1)
    m.output("Gather", weights(2, 5, 3), np.array([[4, 0], [4, -3]]), axis=1)
    m.output("GatherElements", weights(3, 4), np.array([[0, 0], [3, 1], [2, 2]]), axis=1)
    for reduction in ("none", "add"):
        places = np.array([[1, 1, 3], [0, 2, 0]])
        m.output(
            "ScatterElements", weights(2, 4), places, weights(2, 3), axis=1, reduction=reduction
        )
    m.output("Resize", weights(1, 2, 3, 4), None, None, integers(1, 2, 6, 7), mode="linear")
    m.output("TopK", weights(3, 6), integers(2), results=[True, False])
    check_gradients(m.proto())


def test_reductions_and_products():
    m = OperatorModel()
    for kind in ("Sum", "Mean", "Max", "Min", "Prod", "L2", "LogSumExp"):
        m.output(f"Reduce{kind}", weights(3, 4, 2), integers(0, 2), keepdims=0)
    m.output("ReduceProd", np.array([[2.0, 0, 3], [0, 0, 1]]), integers(1))
    m.output("CumSum", weights(3, 5), integers(1)[0], exclusive=1)
    m.output("MatMul", weights(2, 1, 3, 4), weights(5, 4, 2))
    m.output("MatMul", weights(4), weights(4, 3))
    m.output("Gemm", weights(4, 3), weights(5, 4), weights(5), transA=1, transB=1, alpha=0.5)
    m.output("Einsum", weights(2, 3, 4), weights(4, 2, 5), equation="abc,cad->dba")
    m.output("Softmax", weights(3, 5), axis=0)
    m.output("LogSoftmax", weights(3, 5))
    m.output("LayerNormalization", weights(3, 6), weights(6), weights(6))
    m.output("InstanceNormalization", weights(2, 3, 5), weights(3), weights(3))
    statistics = weights(3), weights(3), weights(3), positive(3)
    m.output("BatchNormalization", weights(4, 3, 2), *statistics, training_mode=1, results=3)
    check_gradients(m.proto())


def test_convolutions_and_pools():
    m = OperatorModel()
    for filters, attributes in [
        ((5, 4, 3, 3), {"pads": [1, 0, 2, 1]}),
        ((6, 2, 2, 3), {"group": 2, "dilations": [2, 1]}),
        ((4, 1, 3, 3), {"group": 4, "strides": [2, 2], "pads": [1] * 4}),
        ((3, 4, 1, 1), {"strides": [3, 2]}),
        ((3, 4, 2, 2), {"pads": [3, 0, 0, 2], "dilations": [1, 3]}),
    ]:
        m.output(
            "Conv", weights(2, 4, 6, 7), weights(*filters) / 3, weights(filters[0]), **attributes
        )
    m.output("ConvTranspose", weights(1, 2, 3, 4), weights(2, 3, 3, 2), strides=[2, 2])
    m.output("MaxPool", weights(1, 2, 7, 6), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    m.output("MaxPool", weights(1, 1, 2, 2), kernel_shape=[2, 2], strides=[2, 2], pads=[1, 0, 1, 0])
    m.output("AveragePool", weights(1, 2, 7, 6), kernel_shape=[2, 3], strides=[2, 1], ceil_mode=1)
    check_gradients(m.proto())


def test_recurrent_layers_and_attention():
    m = OperatorModel(23)
    for layer, gates, direction in [("LSTM", 4, "bidirectional"), ("GRU", 3, "reverse")]:
        count = 2 if direction == "bidirectional" else 1
        parameters = (
            weights(count, gates * 3, 4),
            weights(count, gates * 3, 3),
            weights(count, gates * 6),
        )
        m.output(
            layer, weights(5, 2, 4), *parameters, hidden_size=3, direction=direction, results=2
        )
    m.output(
        "Attention", weights(1, 4, 3, 5), weights(1, 2, 3, 5), weights(1, 2, 3, 2), is_causal=1
    )
    check_gradients(m.proto())


def test_transforms_determinants_and_regions():
    m = OperatorModel()
    for length, inverse in [(40, 0), (300, 1), (131, 0)]:
        m.output("DFT", weights(2, length, 2) / length**0.5, inverse=inverse)
    m.output("STFT", weights(1, 100, 1) / 8, 20, weights(48))
    m.output("Det", weights(2, 3, 3))
    corners = m.node(
        "Cast", np.float32([[0.2, 1, 4, 4.7], [1, 0, 3, 2]]), to=onnx.TensorProto.DOUBLE
    )
    m.output("RoiAlign", weights(1, 2, 6, 5), corners, integers(0, 0), output_height=2)
    check_gradients(m.proto())


def with_weights(text, **shapes):
    model = to_proto(text)
    model.graph.initializer.extend(
        numpy_helper.from_array(weights(*shape), name) for name, shape in shapes.items()
    )
    return model


BRANCHES_IN_A_LOOP = """g (double[T,3] x) => (double[3] last, double[T,3] all) {
    scaled = Mul(x, gain)
    last, unused, all = Scan(start, start, scaled) <num_scan_inputs = 1, body = iteration
        (double[3] state, double[3] other, double[3] row) => (next, more, seen) {
        total = ReduceSum<keepdims = 0>(row)
        zero = Constant<value = double {0}>()
        isPositive = Greater(total, zero)
        mixed = If(isPositive) <
            then_branch = yes () => (product) { product = MatMul(state, matrix) },
            else_branch = no () => (moved) { moved = Mul(state, row) }>
        sum = Add(mixed, row)
        next = Tanh(sum)
        more = Add(other, next)
        seen = Mul(next, gain)
    }>
}"""


@pytest.mark.parametrize("iterations", [1, 6])
def test_branches_in_a_loop_of_any_length(iterations):
    model = with_weights(BRANCHES_IN_A_LOOP, gain=[3], start=[3], matrix=[3, 3])
    check_gradients(model, {"x": weights(iterations, 3)}, "--dim=T=1..8")


LOOPS_IN_A_LOOP = """g (double[T,2,3] x, int64[T,2] words) => (double[] last, double[] all) {
    scaled = Mul(x, gain)
    last, all = Scan(start, scaled, words) <num_scan_inputs = 2, scan_input_directions = [1, 0],
        body = iteration (state, row, word) => (next, seen) {
        embedded = Gather(table, word)
        joined = Concat<axis = 1>(row, state, embedded)
        mixed = MatMul(joined, matrix)
        next = Scan(mixed, layers) <num_scan_inputs = 1, body = deeper (below, layer) => (above) {
            product = MatMul(below, layer)
            gated = MatMul(shuffle, product)
            above = Tanh(gated)
        }>
        seen = MatMul(next, head)
    }>
}"""


@pytest.mark.parametrize("bounds", ["5", "0..8"])
def test_products_rows_and_tables_in_nested_loops(bounds):
    shapes = {"gain": [3], "start": [2, 4], "table": [6, 2], "matrix": [9, 4], "head": [4, 2]}
    model = with_weights(LOOPS_IN_A_LOOP, layers=[3, 4, 4], shuffle=[2, 2], **shapes)
    inputs = {"x": weights(5, 2, 3), "words": RANDOM.integers(6, size=(5, 2))}
    check_gradients(model, inputs, f"--dim=T={bounds}")


def test_weights_that_start_out_equal_have_gradients_of_their_own():
    m = OperatorModel()
    m.output("Add", m.node("Exp", np.ones(2)), m.node("Neg", np.ones(2)))
    check_gradients(m.proto())


@pytest.mark.parametrize("seed", range(4))
def test_random_graphs(seed):
    random, m = np.random.default_rng(seed), OperatorModel()
    values = [m.node("Identity", weights(2, 4, 4, 4))]
    steps = [
        lambda x, y: m.node(str(random.choice(["Add", "Mul", "Max", "Sub"])), x, y),
        lambda x, _: m.node(str(random.choice(["Tanh", "Sigmoid", "LeakyRelu", "Softmax"])), x),
        lambda x, _: m.node("Transpose", x, perm=[0, *(1 + random.permutation(3)).tolist()]),
        lambda x, _: m.node("Conv", x, weights(4, 4, 3, 3) / 6, pads=[1] * 4),
        lambda x, _: m.node("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4),
        lambda x, y: m.node("Tanh", m.node("MatMul", x, y)),
        lambda x, y: m.node("Add", x, m.node("ReduceMean", y, integers(random.integers(4)))),
        lambda x, _: m.node("Gather", x, random.integers(4, size=4), axis=2),
        lambda x, _: m.node("Mul", x, weights(4, 1)),
    ]
    for _ in range(16):
        values.append(
            steps[random.integers(len(steps))](values[-1], values[random.integers(len(values))])
        )
    m.output("Identity", values[-1])
    check_gradients(m.proto())


QUANTISED = """g (float[2] x) => (float loss) <float[2] w = {1, 2}, float after = {3}> {
    step = Constant<value_float = 0.1>()
    product = Mul(w, x)
    codes = QuantizeLinear(product, step)
    [back] real = DequantizeLinear(codes, step)
    y = Mul(real, after)
    loss = ReduceSum<keepdims = 0>(y)
}"""


def test_what_has_no_gradient_is_refused_by_name(tmp_path):
    command = [to_file(QUANTISED, tmp_path), "--target=cpu", "-o", tmp_path / "lib.so"]
    assert (
        "DequantizeLinear 'back' has no gradient"
        in saliconc(*command, "--gradients=w", status=1).stderr
    )
    assert "the model has: w, after" in saliconc(*command, "--gradients=v*", status=1).stderr
    assert "try: --loss" in saliconc(*command, "--gradients=after", "--output=y", status=1).stderr
    model = compile_model(QUANTISED, "cpu", "--gradients=after")
    assert model.run({"x": np.ones(2, np.float32)})[1] == pytest.approx(3)
