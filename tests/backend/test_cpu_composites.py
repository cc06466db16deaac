"""The CPU's templates for Winograd's algorithm, rows and attention."""

import json

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from support import compile_model, reference_outputs, relative_error, saliconc
from support.compiler import to_file, to_proto
from support.counted import with_weights
from support.operator_model import OperatorModel


@pytest.mark.parametrize(
    ("filters", "attributes", "sizes"),
    [
        ((96, 100, 3, 3), "pads = [1, 1, 1, 1]", [(24, 24), (21, 23)]),
        ((128, 128, 3, 3), "pads = [0, 2, 1, 0]", [(9, 8), (7, 7)]),
        ((96, 96, 5, 3), "strides = [1, 2]", [(30, 21), (27, 20)]),
        ((130, 128, 7), "pads = [3, 3]", [(200,), (173,)]),
        ((128, 128, 2), "pads = [1, 0]", [(300,), (299,)]),
    ],
)
def test_winograd_matches_the_direct_convolution_at_any_size(filters, attributes, sizes):
    names = ["h", "w"][: len(sizes[0])]
    text = f"""g (float[2, {filters[1]}, {", ".join(names)}] x) => (float[] y) {{
      sums = Conv <{attributes}> (x, weights, bias)
      y = Relu (sums)
    }}"""
    proto = with_weights(text, weights=filters, bias=filters[:1])
    flags = [f"--dim={name}={low}..{high}" for name, high, low in zip(names, *sizes, strict=True)]
    model = compile_model(proto, "cpu", "--arch=x86-64-v2", *flags)
    assert model.report["weights_bytes"] > 1.1 * 4 * np.prod(filters), "it was convolved directly"
    for size in sizes:
        x = np.random.default_rng(1).standard_normal((2, filters[1], *size), np.float32)
        assert relative_error(model.run({"x": x})[0], reference_outputs(proto, {"x": x})[0]) < 1e-5


def test_rows_of_every_length():
    m = OperatorModel()
    for length in (16, 17, 63, 64, 100, 1000):
        x = m.input(m.random(3, length) * 4 + 1)
        m.output("Softmax", x)
        m.output("LogSoftmax", x)
        m.output("LayerNormalization", x, m.random(length), m.random(length))
    m.check("cpu")


ATTENTION = """<ir_version: 10, opset_import: ["" : 23]>
g (float[2, 4, n, 12] q, float[2, 2, m, 12] k, float[2, 2, m, 20] v, float[n, m] bias)
    => (float[] plain, float[] causal) {
  plain = Attention (q, k, v, bias)
  causal = Attention <is_causal = 1> (q, k, v)
}"""


def test_attention_keeps_its_scores_out_of_the_arena(tmp_path):
    flags = ["--target=cpu", "--dim=n=1..70", "--dim=m=0..90"]
    saliconc("verify", to_file(ATTENTION, tmp_path), *flags, "--shapes=8", "--tolerance=1e-6")
    report = tmp_path / "report.json"
    saliconc(to_file(ATTENTION, tmp_path), "-o", tmp_path / "lib.so", *flags, "--report", report)
    assert json.loads(report.read_text())["arena_bytes"] < 2 * 4 * 70 * 90 * 4


def test_attention_with_a_last_block_of_any_length():
    model = compile_model(ATTENTION, "cpu", "--dim=n=1..90", "--dim=m=1..20")
    # onnxruntime ignores is_causal when there is one query.
    reference, random = ReferenceEvaluator(to_proto(ATTENTION)), np.random.default_rng(0)
    # Either side of one vector and of one block, for vectors of 4, 8 and 16 lanes.
    for n in (1, 4, 5, 8, 9, 16, 17, 24, 25, 64, 65, 80, 81):
        shapes = {"q": (2, 4, n, 12), "k": (2, 2, 13, 12), "v": (2, 2, 13, 20), "bias": (n, 13)}
        inputs = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        for ours, theirs in zip(model.run(inputs), reference.run(None, inputs), strict=True):
            assert relative_error(ours, theirs) < 1e-5, n


def test_winograd_transforms_filters_that_only_a_run_knows():
    text = """g (float[8, 64, 18, 17] x, float[72, 64, 3, 3] weights) => (float[] y) {
      y = Conv <pads = [1, 1, 1, 1]> (x, weights)
    }"""
    model, random = compile_model(text, "cpu", "--arch=x86-64-v2"), np.random.default_rng(0)
    direct = 2 * 8 * 72 * 18 * 17 * 64 * 9
    assert sum(kernel["flops"] for kernel in model.report["kernels"]) < 0.6 * direct
    inputs = {each.name: random.standard_normal(each.shape, np.float32) for each in model.inputs}
    assert relative_error(model.run(inputs)[0], reference_outputs(to_proto(text), inputs)[0]) < 1e-5


def test_a_row_too_long_for_the_scratch_is_still_one_kernel():
    m = OperatorModel()
    x = m.input(m.random(2, 40_001) * 4 + 1)
    m.output("Softmax", x)
    m.output("LogSoftmax", x)
    m.output("LayerNormalization", x, m.random(40_001))
    assert len(m.check("cpu", tolerance=1e-4).report["kernels"]) == 3


def test_the_statistics_of_a_long_flat_row_are_accurate():
    text = """g (float[1,1048576] x, float[1048576] scale) => (float[1,1048576] y) {
      y = LayerNormalization(x, scale)
    }"""
    x = np.where(np.random.default_rng(0).random((1, 1 << 20)) < 0.99, 200.7, 190).astype("f")
    (y,) = compile_model(text, "cpu").run({"x": x, "scale": np.ones(1 << 20, "f")})
    exact = x.astype(np.float64)
    assert relative_error(y, (exact - exact.mean()) / np.sqrt(exact.var() + 1e-5)) < 2e-4


def test_attention_takes_any_number_of_keys_in_parts():
    model = compile_model(ATTENTION, "cpu", "--dim=n=1..300", "--dim=m=1..20000")
    assert model.report["arena_bytes"] < 4 * 300 * 20000 * 4, "it stores scores"
    reference, random = ReferenceEvaluator(to_proto(ATTENTION)), np.random.default_rng(0)
    for n, m in ((1, 700), (3, 256), (2, 257), (20, 132), (70, 133), (300, 280)):
        shapes = {"q": (2, 4, n, 12), "k": (2, 2, m, 12), "v": (2, 2, m, 20), "bias": (n, m)}
        inputs = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        # The largest score keeps growing, and whole parts are hidden.
        inputs["bias"] += np.arange(m, dtype=np.float32) / 8
        inputs["bias"][0, : m - 1] = -np.inf
        for ours, theirs in zip(model.run(inputs), reference.run(None, inputs), strict=True):
            assert relative_error(ours, theirs) < 1e-5, (n, m)


def test_one_query_reads_keys_that_were_given_transposed():
    m = OperatorModel()
    scores = m.node("MatMul", m.random_input(3, 1, 24), m.random_input(3, 24, 301))
    m.output("MatMul", m.node("Softmax", m.node("Mul", scores, 0.2)), m.random_input(3, 301, 40))
    assert [kernel["template"] for kernel in m.check("cpu").report["kernels"]] == ["attention"]
