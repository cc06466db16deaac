"""What a step trains when no flag says."""

import re
import shlex
import warnings

import onnx
import pytest
import torch
from torch import nn

from support import compile_model, saliconc, to_file
from support.counted import with_weights


def trained(model, *flags):
    with compile_model(model, "cpu", "--loss=mse", "--train=sgd", *flags) as step:
        return {name for name in step.variables if not name.startswith("main/")}


def refusal(model, folder):
    """The tensors in doubt, and the flag that is suggested."""
    flags = "--target=cpu", "--loss=mse", "--train=sgd"
    text = saliconc(to_file(model, folder), *flags, status=1, cwd=folder).stderr
    names, flag = re.search(r"learnt or fixed: (.*)\n  try: (.*)", text).groups()
    return set(names.split(", ")), shlex.split(flag)


def graph(nodes, producer="", **shapes):
    model = with_weights(f"g (float[1, 3, 4] x) => (float[] y) {{ {nodes} }}", **shapes)
    model.producer_name = producer
    return model


RMS_NORM = """squares = Mul (x, x) mean = ReduceMean (squares) root = Sqrt (mean)
  inverse = Reciprocal (root) normal = Mul (x, inverse) y = Mul (v, normal)"""


@pytest.mark.parametrize(
    "nodes",
    [RMS_NORM, "h = MatMul (x, w) y = Add (v, h)", "h = MatMul (x, w) y = PRelu (h, v)"],
    ids=["scale", "bias", "slope"],
)
def test_a_layers_own_vector_is_trained(nodes):
    assert "v" in trained(graph(nodes, "pytorch", w=(4, 4), v=(4,)))


@pytest.mark.parametrize(
    ("nodes", "shape"),
    [
        ("h = MatMul (x, w) y = Mul (h, v)", (4,)),
        ("h = MatMul (x, w) y = Mul (h, v)", (1,)),
        ("h = MatMul (x, w) y = Add (h, v)", (3, 4)),
        ("h = Add (x, v) y = MatMul (h, w)", (4,)),
        ("h = Concat <axis = 1> (v, x) y = MatMul (h, w)", (1, 1, 4)),
        ("angles = MatMul (v, x) h = Cos (angles) y = MatMul (h, w)", (1, 2, 3)),
    ],
    ids=["gain", "temperature", "positions", "input's shift", "token", "frequencies"],
)
def test_any_other_tensor_is_in_doubt(tmp_path, nodes, shape):
    model = graph(nodes, "pytorch", w=(4, 4), v=shape)
    assert refusal(model, tmp_path) == ({"v"}, ["--trainable", "w"])


def test_a_tensor_that_the_loss_has_no_gradient_by_raises_no_doubt():
    nodes = "h = MatMul (x, w) kept = Less (x, v) y = Where (kept, h, x)"
    with compile_model(graph(nodes, w=(4, 4), v=(4,)), "cpu", "--loss=mse", "--train=sgd") as step:
        before = step.read_variable("v")
        step.run({"x": torch.ones(1, 3, 4), "target": torch.ones(1, 3, 4)})
        assert (step.read_variable("v") == before).all()


def test_the_flag_for_many_layers_is_short(tmp_path):
    layers = " ".join(f"h{i + 1} = MatMul (h{i}, w{i})" for i in range(12))
    weights = {f"w{i}": (4, 4) for i in range(12)}
    model = graph(f"h0 = Neg (x) {layers} y = Mul (h12, v)", v=(4,), **weights)
    assert refusal(model, tmp_path) == ({"v"}, ["--trainable", "w*"])


def test_the_exporters_record_overrules_use():
    model = graph("h = MatMul (x, w) y = Mul (h, v)", w=(4, 4), v=(1,))
    for name, kind in {"w": "BUFFER", "v": "PARAMETER"}.items():
        key = "pkg.torch.export.graph_signature.InputSpec.kind"
        model.graph.value_info.add(name=name).metadata_props.add(key=key, value=kind)
    assert trained(model) == {"v"}


class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        self.dense = nn.Linear(4, 4)
        self.gain = nn.Parameter(torch.tensor(0.5))
        self.register_buffer("inv_freq", torch.rand(4))
        self.register_buffer("mixer", torch.rand(4, 4))

    def forward(self, x):
        angles = self.inv_freq[None, :, None].expand(1, -1, 1) @ x[:, None, :, 0]
        return (self.dense(x) * angles.transpose(1, 2).cos()) @ self.mixer.T * self.gain


@pytest.mark.slow
@pytest.mark.parametrize("optimize", [False, True])
def test_pytorchs_parameters_are_trained_and_its_buffers_are_not(tmp_path, optimize):
    path = tmp_path / "model.onnx"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(Rotary().eval(), (torch.rand(1, 3, 4),), path, optimize=optimize)
    # The optimizer transposes the matrix, and renames it.
    first = next(
        node
        for node in onnx.load(path).graph.node
        if node.op_type == "MatMul" and node.input[0] == "x"
    )
    assert trained(path) == {first.input[1] if optimize else "dense.weight", "dense.bias", "gain"}
