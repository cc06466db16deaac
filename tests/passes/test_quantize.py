"""`--quantize` and `--calibrate`."""

from itertools import pairwise

import numpy as np
import pytest

import salicon
from support import compile_model, reference_outputs, relative_error, saliconc, to_file
from support.operator_model import OperatorModel

RANDOM = np.random.default_rng(1)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def calibrate(folder, **arrays):
    np.savez(folder / "samples.npz", **arrays)
    return f"--calibrate={folder / 'samples.npz'}"


def matmul(weights, rows="n"):
    m = OperatorModel()
    m.output("MatMul", m.input(normal(1, len(weights)), [rows, len(weights)]), weights)
    return m.proto()


def as_rounded(weights, *flags, target="cpu"):
    """A row of the identity is exact in int8, and so reads a row of the weights."""
    model = compile_model(matmul(weights), target, f"--dim=n=1..{len(weights)}", *flags)
    return model.run({"x0": np.eye(len(weights), dtype=np.float32)})[0], model.report


def plainly_rounded(weights, levels, centred):
    groups = weights.reshape(-1, 32, weights.shape[1])
    low, high = groups.min(1, keepdims=True), groups.max(1, keepdims=True)
    if centred:
        low = -(high := np.maximum(-low, high))
    step = (high - low) / levels
    return (np.round((groups - low) / step) * step + low).reshape(weights.shape)


def summary_of(proto, folder, *flags, status=0):
    process = saliconc(to_file(proto, folder), "--target=cpu", *flags, cwd=folder, status=status)
    return process.stdout + process.stderr


@pytest.mark.parametrize(
    ("kind", "levels", "bits"), [("int4", 15, 4.75), ("int8", 254, 8.5)], ids=["int4", "int8"]
)
def test_weights_are_small_and_nearer_than_plain_rounding_puts_them(kind, levels, bits, target):
    weights = normal(256, 128)
    rounded, report = as_rounded(weights, f"--quantize={kind}", target=target)
    plain = plainly_rounded(weights, levels, centred=kind == "int8")
    assert relative_error(rounded, weights) < 0.96 * relative_error(plain, weights)
    assert report["weights_bytes"] <= weights.size * bits / 8 + 1024


def test_fp8_keeps_three_bits_of_each_weight(target):
    weights = normal(64, 48) * np.logspace(-6, 6, 48, dtype=np.float32)
    rounded, report = as_rounded(weights, "--quantize=fp8", target=target)
    assert 0.02 < np.linalg.norm((rounded - weights) / np.abs(weights).max(0)) / 16 < 0.05
    assert report["weights_bytes"] < weights.nbytes / 2


@pytest.mark.parametrize("kind", ["int4", "int8"])
@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
def test_awkward_groups_keep_their_values_at_any_size(kind, size):
    weights = normal(64, 16)
    weights[:, 0], weights[:, 1], weights[:, 2] = 0, 0.7, -0.7
    weights[:, 3] = np.abs(weights[:, 3]) + 5
    weights[:, 4] *= 1e-6
    weights *= np.float32(size)
    rounded, _ = as_rounded(weights, f"--quantize={kind}")
    assert not rounded[:, 0].any()
    errors = [relative_error(rounded[:, i], weights[:, i]) for i in range(1, 16)]
    assert max(errors) < (0.11 if kind == "int4" else 0.007)


def test_a_layer_with_an_infinite_weight_is_left_as_it_is(tmp_path):
    weights = normal(32, 16)
    weights[3, 3] = np.inf
    assert "nothing: no layer" in summary_of(matmul(weights, 1), tmp_path, "--quantize=int8")


def test_samples_spend_precision_on_the_channels_that_they_use(tmp_path):
    weights = normal(128, 64)
    x = normal(50, 128) * np.where(np.arange(128) % 16, 1, 30).astype(np.float32)
    blind, _ = as_rounded(weights, "--quantize=int4")
    informed, _ = as_rounded(weights, "--quantize=int4", calibrate(tmp_path, x0=x))
    assert relative_error(x @ informed, x @ weights) < 0.6 * relative_error(x @ blind, x @ weights)


def layers(*widths):
    m = OperatorModel()
    x = m.input(normal(1, widths[0]), ["n", widths[0]])
    for index, shape in enumerate(pairwise(widths)):
        x = m.node("Tanh", m.node("MatMul", x, normal(*shape) / 12, name=f"layer{index}"))
    m.output("Identity", x)
    return m.proto()


def test_small_layers_get_more_bits_and_named_ones_are_exempt(tmp_path):
    flags = "--dim=n=1", "--quantize=int4:group=16", "--keep-fp32=layer3"
    summary = summary_of(layers(32, 32, 256, 256, 64, 4), tmp_path, *flags)
    assert "2 layers to int4 in groups of 16" in summary
    assert "1 layer to int8 in groups of 16" in summary
    assert "branches or loops" not in summary


def test_a_tied_embedding_is_stored_once_and_a_table_of_angles_is_exact(target):
    m, table, angles = OperatorModel(), normal(512, 64), normal(512, 32)
    tokens = m.input(np.array([3, 511, 0]))
    m.output("MatMul", m.node("Gather", table, tokens), table.T.copy())
    m.output("Gather", angles, tokens)
    model = compile_model(m.proto(), target, "--quantize=int8")
    logits, looked_up = model.run({"x0": [3, 511, 0]})
    assert relative_error(logits, table[[3, 511, 0]] @ table.T) < 0.01
    np.testing.assert_array_equal(looked_up, angles[[3, 511, 0]])
    assert model.report["weights_bytes"] - angles.nbytes < 1.15 * table.size


def test_tables_that_are_no_embeddings_are_exact():
    m, angles, styles = OperatorModel(), normal(4096, 128), normal(20, 1, 256)
    rows, x = m.input(np.array([7])), normal(1, 128)
    m.output("Mul", m.node("Gather", angles, rows), m.input(x))
    m.output("Gather", styles, rows)
    m.check("cpu", "--quantize=int4", tolerance=0)


def test_weights_that_layers_share_are_stored_once(tmp_path):
    m, weights = OperatorModel(), normal(64, 64) / 8
    x, shared = m.random_input(1, 64), m.node("Identity", weights)
    for _ in range(3):
        x = m.node("Relu", m.node("MatMul", x, shared))
    m.output("Identity", x)
    model = compile_model(
        m.proto(), "cpu", "--quantize=int4", calibrate(tmp_path, x0=normal(9, 64))
    )
    assert model.report["weights_bytes"] < weights.size


def test_only_a_residual_connection_adds_a_convolutions_rounded_input(tmp_path):
    m, x = OperatorModel(), normal(1, 16, 4, 4)
    image = m.input(x)
    m.output("Add", image, m.node("Neg", image))
    m.output("Conv", image, normal(16, 16, 1, 1))
    model = compile_model(m.proto(), "cpu", "--quantize=int8", calibrate(tmp_path, x0=x))
    assert not model.run({"x0": x})[0].any()


def test_an_overflow_that_the_samples_show_but_cannot_place_is_refused(tmp_path):
    proto = """g (float[1, 2] x, bool c) => (float[1, 2] y) {
        y = If (c) <else_branch = e () => (float[1, 2] b) { b = Neg (x) },
          then_branch = t () => (float[1, 2] a) <float[2, 2] w = {900, 1, 2, 900}> {
            h = MatMul (x, w)
            a = MatMul (h, w) }> }"""
    samples = calibrate(tmp_path, x=np.full((1, 2), 300.0), c=np.array([True]))
    assert "not finite" in summary_of(proto, tmp_path, "--precision=fp16", samples, status=1)


def test_the_weights_in_a_loop_are_quantised_too():
    weights = normal(64, 64) / 8
    proto = f"""g (float[2, 64] x) => (float[2, 64] y) <int64 n = {{3}}, bool go = {{1}},
          float[64, 64] w = {{{", ".join(map(str, weights.ravel()))}}}> {{
        y = Loop (n, go, x)
          <body = b (int64 i, bool c, float[2, 64] h) => (bool d, float[2, 64] k) {{
          d = Identity (c)
          k = MatMul (h, w) }}> }}"""
    x = normal(2, 64)
    model = compile_model(proto, "cpu", "--quantize=int8")
    assert relative_error(model.run({"x": x})[0], x @ weights @ weights @ weights) < 0.02
    assert model.report["weights_bytes"] < weights.nbytes / 3


def residual_network():
    m = OperatorModel()
    x = m.node("Relu", m.node("Conv", m.random_input(1, 3, 12, 12), normal(32, 3, 3, 3) / 5))
    y = m.node("Conv", x, normal(32, 32, 3, 3) / 17, pads=[1] * 4)
    statistics = normal(32), normal(32), normal(32), 1 + normal(32) ** 2
    y = m.node("Relu", m.node("BatchNormalization", y, *statistics))
    y = m.node("Conv", y, normal(32, 1, 3, 3) / 3, pads=[1] * 4, group=32)
    y = m.node("Add", m.node("Conv", y, normal(32, 32, 1, 1) / 6), x)
    m.output("Gemm", m.node("Flatten", m.node("GlobalAveragePool", y)), normal(20, 32), transB=1)
    return m.proto()


@pytest.mark.parametrize(("kind", "tolerance"), [("int8", 0.02), ("fp8", 0.08)])
def test_a_calibrated_network_is_near_its_original_on_other_inputs(
    kind, tolerance, target, tmp_path
):
    proto = residual_network()
    samples = calibrate(tmp_path, x0=normal(8, 3, 12, 12))
    model = compile_model(proto, target, f"--quantize={kind}", samples)
    inputs = {"x0": normal(1, 3, 12, 12)}
    error = relative_error(model.run(inputs)[0], reference_outputs(proto, inputs)[0])
    assert 1e-4 < error < tolerance


def test_the_summary_gives_the_error_on_the_samples(tmp_path):
    proto, samples = residual_network(), normal(3, 1, 3, 12, 12)
    flags = "--quantize=int8", calibrate(tmp_path, x0=samples.astype(np.float64))
    summary = summary_of(proto, tmp_path, *flags)
    assert "4 layers to int8 by channel, with a fixed range" in summary
    model = salicon.load(tmp_path / "libmodel.so")
    pairs = [(model.run({"x0": x})[0], reference_outputs(proto, {"x0": x})[0]) for x in samples]
    assert f"{relative_error(*zip(*pairs, strict=True)):.1e} in 'y" in summary
    assert "over 3 runs" in summary


def test_an_input_with_outliers_gets_no_fixed_range(tmp_path):
    weights, x = normal(256, 32), normal(16, 256)
    x[:, 0] *= 300
    weights[0] /= 300
    flags = "--quantize=int8", calibrate(tmp_path, x0=x)
    assert "1 layer to int8 in groups of 32" in summary_of(matmul(weights, 1), tmp_path, *flags)


def test_samples_find_what_fp16_has_no_range_for(target, tmp_path):
    m, x = OperatorModel(), normal(4, 32)
    large = m.node("MatMul", m.input(x), normal(32, 32) * 3e4)
    small = m.node("Tanh", m.node("MatMul", large, normal(32, 32) * 1e-6))
    m.output("MatMul", small, normal(32, 32))
    (expected,) = reference_outputs(m.proto(), {"x0": x})

    def error(*flags):
        model = compile_model(m.proto(), target, "--precision=fp16", *flags)
        return relative_error(model.run({"x0": x})[0], expected)

    assert error() == np.inf
    assert 1e-5 < error(calibrate(tmp_path, x0=normal(8, 32))) < 2e-3


def test_verify_checks_the_kernels_and_names_the_layers_that_cost_most(tmp_path):
    model = to_file(layers(32, 32, 256, 256), tmp_path)
    flags = "--target=cpu", "--dim=n=1..3", "--quantize=int4"
    lines = saliconc("verify", model, *flags).stdout.splitlines()
    assert lines[0].startswith("matches") and "beside the model as it was" in lines[-5]
    assert "int4" in lines[-3] and lines[-1].endswith("MatMul 'layer0': int8 in groups of 32")


@pytest.mark.parametrize(
    ("flags", "arrays", "status", "message"),
    [
        (["--quantize=int3"], None, 2, "int8, int4"),
        (["--quantize=int4:group=24"], None, 2, "power of two"),
        (["--quantize=int4:wide=2"], None, 2, "from 0 to 1"),
        (["--quantize=fp8:group=32"], None, 2, "no setting 'group'"),
        (["--quantize=int8", "--loss=mse", "--gradients=c0"], None, 2, "for inference"),
        ([], {"x0": normal(2, 32)}, 2, "--calibrate is for --quantize or --precision"),
        (["--quantize=int8"], {"a": normal(2), "b": normal(2)}, 1, "no samples of input 'x0'"),
        (["--quantize=int8"], {"x0": normal(32)}, 1, "has 32 f32 for input 'x0'"),
        (["--quantize=int8"], {"x0": normal(0, 32)}, 1, "has 0 samples"),
        (["--quantize=int8"], {"x0": normal(2, 31)}, 1, "--calibrate's run 1: "),
    ],
)
def test_what_cannot_be_done_is_refused_with_its_cause(flags, arrays, status, message, tmp_path):
    flags = [*flags, *([calibrate(tmp_path, **arrays)] if arrays else [])]
    assert message in summary_of(matmul(normal(32, 16), 1), tmp_path, *flags, status=status)
