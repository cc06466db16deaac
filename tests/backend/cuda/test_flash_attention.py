"""The `attention` template."""

import numpy as np
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from support import compile_model, reference_outputs, relative_error
from support.attention import AttentionCase
from support.compiler import to_proto
from support.counted import check_counted, random_inputs, run_counted

pytestmark = pytest.mark.usefixtures("cuda")
OPSET = '<ir_version: 10, opset_import: ["" : 23]>\n'
FP16 = "--precision=fp16"
TF32 = "--precision=tf32", "--arch=sm_80"
# These give a small run the tiles of a large one.
LARGE_BATCH = "--dim=batch=1..256", "--no-size-classes"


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


@pytest.mark.parametrize(("keys", "flags"), [(40, [FP16]), (2000, [FP16]), (40, [])])
def test_a_query_that_sees_no_key_gives_zeros_and_a_nan_stays(keys, flags):
    text = f"""
    g (float[1, 1, 4, 16] q, float[1, 1, {keys}, 16] k, float[4, {keys}] bias) => (float[] y) {{
      y = Attention (q, k, k, bias)
    }}"""
    inputs = random_inputs(q=(1, 1, 4, 16), k=(1, 1, keys, 16), bias=(4, keys))
    inputs["bias"][:2] = -np.inf
    inputs["q"][0, 0, 1:3] = np.nan
    (y,) = compile_model(OPSET + text, "cuda", *flags, simulate=True).run(inputs)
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


def test_constant_masks_that_are_not_quite_bands_are_obeyed():
    behind = np.arange(70)[:, None] - np.arange(200) + 100
    masks = np.stack([(behind >= 0) & (behind < 40)] * 3)
    masks[1, 50, 140] = False
    masks[2, 60, 5] = True
    calls = "\n".join(f"y{i} = Attention (q, k, v, mask{i})" for i in range(3))
    model = to_proto(f"""{OPSET}
    g (float[1, 1, 70, 8] q, float[1, 1, 200, 8] k, float[1, 1, 200, 8] v)
        => (float[] y0, float[] y1, float[] y2) {{ {calls} }}""")
    model.graph.initializer.extend(numpy_helper.from_array(masks[i], f"mask{i}") for i in range(3))
    inputs = random_inputs(q=(1, 1, 70, 8), k=(1, 1, 200, 8), v=(1, 1, 200, 8))
    check_counted(model, inputs, limit=1e-6)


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


def test_fp32_is_fused_and_loses_no_accuracy():
    case = AttentionCase("batch", 2, 2, 256, 256, 64)
    model = case.compile(*LARGE_BATCH, "--arch=sm_90")
    counts = case.run(model, 1e-6, batch=1)
    assert model.report["arena_bytes"] == 0
    assert counts.shared_excess < 1.02
    # A thread's 8 x 4 products take 12 words, and a warp's multiply-add is 64 FLOPs.
    assert counts["shared_wavefronts"] < 12 / 32 * counts["scalar_flops"] / 64


def test_tf32_is_fused_on_tensor_cores():
    case = AttentionCase(1, 2, 1, 40, 100, 40, 48, mask="bool")
    counts = case.run(case.compile(*TF32), 1e-3)
    assert counts.tensor_core_share > 0.85
    assert counts.shared_excess < 1.05


@pytest.mark.slow
def test_a_window_skips_the_keys_on_both_sides():
    case = AttentionCase("batch", 1, 1, 1024, 1024, 16, causal=True, window=100, cap=2)
    counts = case.run(case.compile(FP16, *LARGE_BATCH), 2e-3, batch=1)
    assert counts["tensor_core_flops"] < 0.3 * 2 * 1024 * 1024 * (16 + 16)


@pytest.mark.slow
def test_a_constant_mask_is_read_only_where_it_changes_scores():
    def bytes_read_with(bias):
        model = to_proto(
            OPSET + "g (float[1, 1, 1024, 16] q) => (float[] y) { y = Attention (q, q, q, mask) }"
        )
        mask = np.where(np.tri(1024, dtype=bool), bias, -np.inf).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(mask, "mask"))
        inputs = random_inputs(q=(1, 1, 1024, 16))
        return check_counted(model, inputs, FP16, limit=2e-3)["global_bytes_requested"]

    below_the_diagonal = 1024 * 1024 * 4 / 2
    assert bytes_read_with(0.5) - bytes_read_with(np.eye(1024)) > 0.8 * below_the_diagonal


@pytest.mark.slow
def test_scores_too_large_to_scale_before_the_shift_keep_their_weights():
    case = AttentionCase(1, 1, 1, 16, 200, 16, dtype="float16")
    inputs = case.inputs()
    inputs["q"][..., ::2, :] *= 10_000
    inputs["k"] *= 10_000
    run_counted(case.compile(), inputs, [case.expected(inputs)], 1e-3)


@pytest.mark.slow
def test_decoding_in_fp32_reads_shared_heads_once_and_fills_the_gpu():
    case = AttentionCase(1, 8, 2, 1, 2048, 64)
    model = case.compile()
    counts = case.run(model, 1e-6)
    assert model.report["kernels"][0]["tasks"] >= 32
    assert counts["global_bytes_moved"] < 2.2 * 2 * (2 * 2048 * 64 * 4)


@pytest.mark.slow
def test_one_query_of_the_widest_head_fits_the_smallest_gpu():
    case = AttentionCase(1, 2, 2, 1, 100, 256)
    case.run(case.compile("--arch=sm_75"), 1e-6)


def test_a_decoder_has_a_kernel_for_one_token():
    text = """
    g (float[1, 4, n, 16] q, float[1, 2, n, 16] k, float[1, 2, past, 16] keys,
       float[1, 2, past, 16] values) => (float[] y, float[] more_keys, float[] more_values) {
      y, more_keys, more_values = Attention <is_causal = 1> (q, k, k, "", keys, values)
    }"""
    state = "--state=more_keys=keys", "--state=more_values=values"
    bounds = "--dim=n=1..2048", "--dim=past=0..8192"
    model = compile_model(OPSET + text, "cuda", *bounds, *state, simulate=True)
    case = AttentionCase(1, 4, 2, 301, 301, 16, causal=True)
    inputs = case.inputs()
    expected = case.expected(inputs | {"v": inputs["k"]})
    for tokens in (slice(0, 300), slice(300, 301)):
        step = {name: inputs[name][:, :, tokens] for name in "qk"}
        counts = run_counted(model, step, [expected[:, :, tokens]], 1e-6)
    assert counts["scalar_flops"] < 10 * 2 * 4 * 301 * (16 + 16)


@pytest.mark.parametrize(("target", "flags"), [("cpu", []), ("cuda", [FP16])])
def test_sinks_take_their_share_of_the_weight(target, flags):
    text = """<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
    g (float[1, 20, 64] q, float[1, 20, 32] k, float[4] sinks) => (float[] y)
        <int32[1] last = {19}, int32 total = {20}> {
      y, keys, values = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2>
          (q, k, k, "", "", last, total, "", "", "", "", sinks)
    }"""
    inputs = random_inputs(q=(1, 20, 64), k=(1, 20, 32))
    inputs["sinks"] = np.array([2, -np.inf, 0, 6], np.float32)
    q = inputs["q"].reshape(20, 4, 16).swapaxes(0, 1)
    k = inputs["k"].reshape(20, 2, 16).swapaxes(0, 1).repeat(2, 0)
    weights = np.tril(np.exp(q @ k.swapaxes(1, 2) / 4))
    weights /= weights.sum(-1, keepdims=True) + np.exp(inputs["sinks"])[:, None, None]
    model = compile_model(text, target, *flags)
    assert "attention" in [kernel["template"] for kernel in model.report["kernels"]]
    (y,) = model.run(inputs)
    expected = (weights @ k).swapaxes(0, 1).reshape(y.shape)
    assert relative_error(y, expected) < (2e-3 if flags else 1e-6)


@pytest.mark.slow
def test_a_token_of_group_query_attention_reads_only_its_window():
    text = """<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
    g (float[1, n, 64] q, float[1, n, 32] k, float[1, 2, past, 16] cache, int32[1] last,
       int32 total) => (float[] y) {
      y, keys, values = com.microsoft.GroupQueryAttention
          <num_heads = 4, kv_num_heads = 2, local_window_size = 100>
          (q, k, k, cache, cache, last, total)
    }"""
    model = compile_model(text, "cuda", "--dim=n=1..2", "--dim=past=0..4000", simulate=True)
    inputs = random_inputs(q=(1, 1, 64), k=(1, 1, 32), cache=(1, 2, 4000, 16))
    inputs |= {"last": np.array([4000], np.int32), "total": np.array(4001, np.int32)}
    counts = run_counted(model, inputs, reference_outputs(text, inputs), 1e-6)
    assert counts["scalar_flops"] < 0.5 * 2 * 4 * 4000 * (16 + 16)


def test_heads_too_wide_to_fuse_have_a_softmax_of_one_kernel():
    case = AttentionCase(1, 1, 1, 8, 40, 272, mask="bool")
    inputs = case.inputs()
    inputs["mask"][..., 3, :] = False
    model = compile_model(case.text(), "cuda", simulate=True)
    templates = [kernel["template"] for kernel in model.report["kernels"]]
    assert templates.count("rows") == 1
    # The two matmuls each pack their right operand.
    assert len(templates) <= 5
    run_counted(model, inputs, [case.expected(inputs)], 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("depth", [24, 64, 80, 128, 256])
@pytest.mark.parametrize(
    ("flags", "limit"),
    [
        (["--arch=sm_75"], 1e-6),
        (["--arch=sm_90"], 1e-6),
        (TF32, 1e-3),
        ([FP16, "--arch=sm_75"], 2e-3),
        (["--precision=bf16", "--arch=sm_86"], 1e-2),
    ],
)
def test_open_shapes_with_a_mask_are_right_and_spill_nothing(depth, flags, limit):
    case = AttentionCase("batch", 4, 2, "n", "n", depth, causal=depth > 64, mask="bias")
    model = case.compile(*flags, "--dim=batch=1..64", "--dim=n=1..1024")
    for batch, n in [(2, 1), (1, 137)]:
        counts = case.run(model, limit, batch=batch, n=n)
    assert counts.shared_excess < 1.1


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
