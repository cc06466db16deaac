"""onnxruntime's mixtures of experts."""

import numpy as np
import pytest

from support import compile_model, relative_error, saliconc, to_file
from support.operator_model import OperatorModel

TOKENS, EXPERTS, HIDDEN, INNER = 5, 6, 32, 64
GPT_OSS = {
    "activation_type": "swiglu",
    "swiglu_fusion": 1,
    "activation_alpha": 1.702,
    "activation_beta": 1.0,
    "swiglu_limit": 1.5,
}


def routed(m):
    return m.random_input(1, TOKENS, HIDDEN), m.random_input(TOKENS, EXPERTS)


def layer(m, outputs, inputs):
    return m.random(EXPERTS, outputs, inputs) / 6, m.random(EXPERTS, outputs)


def quantised_layer(m, outputs, inputs, bits, block):
    random = np.random.default_rng(outputs)
    codes = random.integers(0, 256, (EXPERTS, outputs, inputs * bits // 8), np.uint8)
    groups = (EXPERTS, outputs, inputs // block) if block else (EXPERTS, outputs)
    return codes, (random.uniform(0.3, 0.6, groups) / 2**bits).astype("f"), m.random(*groups[:2])


def test_experts_match_onnxruntime(target):
    m = OperatorModel()
    for activation in ("relu", "gelu", "silu", "identity"):
        weights = *layer(m, INNER, HIDDEN), *layer(m, HIDDEN, INNER)
        m.output("com.microsoft.MoE", *routed(m), *weights, activation_type=activation)
    weights = *layer(m, 2 * INNER, HIDDEN), *layer(m, HIDDEN, INNER)
    m.output("com.microsoft.MoE", *routed(m), *weights, k=3, normalize_routing_weights=1, **GPT_OSS)
    m.check(target, tolerance=1e-4)


def test_quantised_experts_match_onnxruntime(target):
    m = OperatorModel()
    for bits, block, has_zeros in [(4, 0, False), (8, 0, False), (4, 16, False), (4, 16, True)]:
        first = quantised_layer(m, 2 * INNER, HIDDEN, bits, block)
        second = quantised_layer(m, HIDDEN, INNER, bits, block)
        zeros = [codes[..., : scales.shape[-1] // 2] for codes, scales, _ in (first, second)]
        operands = *routed(m), *first, *second, *([None] * 3 + zeros) * has_zeros
        sizes = {"k": 2, "expert_weight_bits": bits} | ({"block_size": block} if block else {})
        m.output("com.microsoft.QMoE", *operands, normalize_routing_weights=1, **sizes, **GPT_OSS)
    m.check(target, tolerance=1e-4)


def test_a_third_layer_or_the_halves_of_the_first_multiply_the_gate():
    m = OperatorModel()
    x, scores = m.random(TOKENS, HIDDEN), m.random(TOKENS, EXPERTS)
    gate, up, down = (layer(m, *it)[0] for it in [(INNER, HIDDEN)] * 2 + [(HIDDEN, INNER)])
    inputs = m.input(x), m.input(scores)
    m.output("com.microsoft.MoE", *inputs, gate, None, down, None, up, k=2, activation_type="silu")
    halves = np.concatenate([gate, up], 1)
    fused = {"activation_type": "swiglu", "swiglu_fusion": 2}
    m.output("com.microsoft.MoE", *inputs, halves, None, down, k=2, **fused)

    shares = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
    shares *= scores >= np.sort(scores)[:, -2:-1]
    gated, linear = (np.einsum("th,eih->tei", x, each) for each in (gate, up))
    expected = np.einsum("te,tei,ehi->th", shares, gated / (1 + np.exp(-gated)) * linear, down)
    for actual in compile_model(m.proto(), "cpu").run({"x0": x, "x1": scores}):
        assert relative_error(actual, expected) < 1e-5


@pytest.mark.parametrize("operator", ["MoE", "QMoE"])
def test_only_the_chosen_experts_are_multiplied_and_none_is_copied(operator, target):
    m = OperatorModel()
    make = layer if operator == "MoE" else lambda *sizes: quantised_layer(*sizes, 4, 32)
    weights = *make(m, 512, 256), *make(m, 256, 512)
    inputs = m.random_input(2, 256), m.random_input(2, EXPERTS)
    m.output(f"com.microsoft.{operator}", *inputs, *weights)
    report = compile_model(m.proto(), target).report
    assert report["arena_bytes"] < 256 * 512 / 4
    assert report["weights_bytes"] < 1.1 * sum(each.nbytes for each in weights)


def test_scales_of_another_shape_are_refused(tmp_path):
    m = OperatorModel()
    codes, scales, bias = quantised_layer(m, INNER, HIDDEN, 4, 0)
    second = quantised_layer(m, HIDDEN, INNER, 4, 0)
    m.output("com.microsoft.QMoE", *routed(m), codes, scales.T, bias, *second)
    errors = saliconc(to_file(m.proto(), tmp_path), status=1, cwd=tmp_path).stderr
    assert "does not go with weights" in errors


def test_weights_that_may_be_laid_out_for_another_runtime_are_refused(tmp_path):
    m = OperatorModel()
    weights = *quantised_layer(m, INNER, HIDDEN, 4, 0), *quantised_layer(m, HIDDEN, INNER, 4, 0)
    m.output("com.microsoft.QMoE", *routed(m), *weights, weights_prepacked=1)
    errors = saliconc(to_file(m.proto(), tmp_path), status=1, cwd=tmp_path).stderr
    assert "layout of onnxruntime's CUDA kernels" in errors
