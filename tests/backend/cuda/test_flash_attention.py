"""Attention on tensor cores."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from support import compile_model, reference_outputs
from support.compiler import to_proto
from support.counted import check_counted, random_inputs, run_counted

pytestmark = pytest.mark.usefixtures("cuda")
OPSET = '<ir_version: 10, opset_import: ["" : 23]>\n'
FP16 = "--precision=fp16"


def attention(queries, keys, width, attributes=""):
    shapes = {"q": queries, "k": keys, "v": (*keys[:-1], width)}
    ports = ", ".join(f"float{list(shape)} {name}" for name, shape in shapes.items())
    text = f"g ({ports}) => (float[] y) {{ y = Attention {attributes} (q, k, v) }}"
    return OPSET + text, random_inputs(**shapes)


def test_grouped_heads_with_masks_at_any_length():
    text = """
    g (float[2, 4, n, 12] q, float[2, 2, m, 12] k, float[2, 2, m, 20] v, float[n, m] bias)
        => (float[] plain, float[] causal) {
      plain = Attention (q, k, v, bias)
      causal = Attention <is_causal = 1> (q, k, v)
    }"""
    model = compile_model(
        OPSET + text, "cuda", FP16, "--dim=n=1..70", "--dim=m=1..300", simulate=True
    )
    assert model.report["arena_bytes"] == 0
    # onnxruntime lets a lone query see every key, which the specification does not.
    reference = ReferenceEvaluator(to_proto(OPSET + text))
    for n, m in [(1, 1), (1, 300), (33, 129), (70, 70)]:
        inputs = random_inputs(q=(2, 4, n, 12), k=(2, 2, m, 12), v=(2, 2, m, 20), bias=(n, m))
        counts = run_counted(model, inputs, reference.run(None, inputs), 2e-3)
        assert counts["launches"] == 2


@pytest.mark.parametrize("keys", [40, 2000])
def test_a_query_that_sees_no_key_gives_zeros_and_a_nan_stays(keys):
    text = f"""
    g (float[1, 1, 4, 16] q, float[1, 1, {keys}, 16] k, float[4, {keys}] bias) => (float[] y) {{
      y = Attention (q, k, k, bias)
    }}"""
    inputs = random_inputs(q=(1, 1, 4, 16), k=(1, 1, keys, 16), bias=(4, keys))
    inputs["bias"][:2] = -np.inf
    inputs["q"][0, 0, 1:3] = np.nan
    (y,) = compile_model(OPSET + text, "cuda", FP16, simulate=True).run(inputs)
    assert not y[0, 0, :2].any()
    assert np.isnan(y[0, 0, 2]).all()
    assert np.isfinite(y[0, 0, 3]).all()


def test_blocks_share_out_a_long_sequence_of_keys():
    text = """g (float[1, 4, 1, 18] q, float[1, 2, m, 18] k, float[1, 2, m, 18] v) => (float[] y) {
      y = Attention (q, k, v)
    }"""
    model = compile_model(OPSET + text, "cuda", FP16, "--dim=m=1..3000", simulate=True)
    (kernel,) = model.report["kernels"]
    assert kernel["tasks"] > 2 * 4
    for m in (1, 700, 3000):
        inputs = random_inputs(q=(1, 4, 1, 18), k=(1, 2, m, 18), v=(1, 2, m, 18))
        run_counted(model, inputs, reference_outputs(OPSET + text, inputs), 2e-3)


def test_causal_attention_skips_the_keys_that_it_hides():
    text, inputs = attention((1, 1, 512, 32), (1, 1, 512, 32), 32, "<is_causal = 1>")
    counts = check_counted(text, inputs, FP16, limit=2e-3)
    assert counts["tensor_core_flops"] < 0.65 * 2 * 512 * 512 * (32 + 32)
    assert counts.shared_excess == 1


def test_a_mask_of_the_lowest_float_leaves_weights_even():
    text = """
    g (float[16, 16] q, float[16, 40] k, float[40, 16] v, float[16, 40] mask) => (float[] y) {
      products = MatMul (q, k)
      scores = Add (products, mask)
      weights = Softmax (scores)
      y = MatMul (weights, v)
    }"""
    inputs = random_inputs(q=(16, 16), k=(16, 40), v=(40, 16), mask=(16, 40))
    inputs["mask"][3] = np.finfo(np.float32).min
    inputs["mask"][4, :33] = -np.inf
    inputs["mask"][5] = -np.inf
    counts = check_counted(text, inputs, FP16, limit=3e-3)
    assert counts["tensor_core_flops"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("queries", "keys", "width", "flags", "limit"),
    [
        ((8, 12, 200, 64), (8, 12, 200, 64), 64, [FP16], 2e-3),
        ((2, 8, 130, 128), (2, 2, 190, 128), 128, [FP16, "--arch=sm_75"], 2e-3),
        ((4, 12, 100, 80), (4, 12, 77, 80), 48, ["--precision=bf16", "--arch=sm_80"], 2e-2),
        ((1, 32, 1, 128), (1, 8, 500, 128), 128, [FP16], 2e-3),
    ],
)
def test_each_tiling_is_right_and_free_of_bank_conflicts(queries, keys, width, flags, limit):
    counts = check_counted(*attention(queries, keys, width), *flags, limit=limit)
    assert counts["launches"] == 1
    assert counts.shared_excess < 1.02
