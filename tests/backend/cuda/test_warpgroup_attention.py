"""Attention on Hopper's `wgmma`."""

import re

import numpy as np
import pytest

from support import compile_model, relative_error
from support.attention import AttentionCase
from support.counted import run_counted
from support.machine_code import cuobjdump, resources_of

pytestmark = pytest.mark.usefixtures("cuda")
OPEN = "--dim=batch=1..16", "--dim=n=1..2048"


def compile_for_hopper(case, *flags):
    """A small run takes the tiles of the largest."""
    model = case.compile(
        "--arch=sm_90a", "--no-size-classes", *flags, template="warpgroup_attention"
    )
    # Where ptxas serialises `wgmma`, it waits for each, and never leaves a group in flight.
    assert "WARPGROUP.DEPBAR.LE gsb0, 0x1" in cuobjdump("-sass", model.path)
    return model


def test_causal_grouped_heads_at_any_length():
    case = AttentionCase("batch", 4, 2, "n", "n", 128, causal=True, dtype="bfloat16")
    model = compile_for_hopper(case, *OPEN)
    for batch, n in [(2, 1), (1, 130), (1, 384)]:
        counts = case.run(model, 4e-3, batch=batch, n=n)
    assert counts["tensor_core_flops"] < 0.7 * 2 * 4 * 384 * 384 * (128 + 128)
    assert counts.global_efficiency > 0.95


@pytest.mark.slow
def test_the_exponentials_run_while_the_values_are_added():
    case = AttentionCase(4, 16, 16, 2048, 2048, 128, dtype="float16")
    model = compile_for_hopper(case)
    code = cuobjdump("-sass", model.path)
    (softmax,) = re.findall(r"gsb0, 0x1(.*?)gsb0, 0x0", code, re.DOTALL)
    exponentials = softmax.count("MUFU.EX2")
    assert exponentials >= 64
    # A maximum, a multiply-add, an exponential and a sum, and a large shift's subtraction.
    assert softmax.count(";") < 5.6 * exponentials


@pytest.mark.slow
@pytest.mark.parametrize("causal", [False, True])
def test_a_block_takes_one_tile_after_another(causal):
    case = AttentionCase("batch", 7, 7, "n", "n", 32, causal=causal, dtype="float16")
    model = compile_for_hopper(case, "--dim=batch=1..64", "--dim=n=1..8192")
    for batch, n in [(60, 20), (13, 400)]:
        case.run(model, 1e-3, batch=batch, n=n)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"depth": 16},
        {"depth": 64},
        {"depth": 64, "mask": "bias"},
        {"depth": 80, "width": 24, "causal": True, "window": 700, "cap": 5},
        {"depth": 128, "mask": "bool", "causal": True},
        {"depth": 192, "width": 128, "causal": True},
        {"depth": 256},
        {"depth": 256, "mask": "bias", "causal": True},
        # No bulk copy can read these: their rows are misaligned, or must be rounded.
        {"depth": 60},
        {"depth": 64, "mask": "bias", "dtype": "float"},
        {"depth": 128, "causal": True, "dtype": "float"},
        {"depth": 256, "mask": "bool", "dtype": "float"},
    ],
    ids=str,
)
def test_each_head_and_mask_is_right_and_spills_nothing(settings):
    case = AttentionCase("batch", 2, 1, "n", "n", **{"dtype": "float16"} | settings)
    model = compile_for_hopper(case, "--precision=fp16", "--dim=batch=1..128", "--dim=n=1..2048")
    for n in (3, 900 if case.window else 270):
        counts = case.run(model, 1e-3, batch=1, n=n)
    assert counts.shared_excess < 1.02


@pytest.mark.slow
def test_queries_beyond_their_window_give_zeros_and_a_nan_stays():
    case = AttentionCase("batch", 4, 4, 1024, 600, 64, causal=True, window=400, dtype="float16")
    model = compile_for_hopper(case, "--dim=batch=1..64")
    inputs = case.inputs(batch=1)
    inputs["q"][0, 0, 5] = np.nan
    expected = case.expected(inputs)
    assert not expected[:, :, 1001:].any()
    run_counted(model, inputs, [expected], 1e-3)


def test_few_queries_keep_the_template_that_splits_their_keys():
    AttentionCase(1, 8, 2, 1, 4096, 64, dtype="float16").compile("--arch=sm_90a")


@pytest.mark.slow
def test_heads_that_an_exporter_splits_and_repeats_are_still_boxes():
    text = """<ir_version: 10, opset_import: ["" : 23]>
    g (float16[batch, n, 6, 64] q, float16[batch, n, 2, 64] kv) => (float16[] y)
        <int64[1] two = {2}, int64[5] thrice = {1, 1, 3, 1, 1}, int64[4] six = {0, 6, -1, 64}> {
      queries = Transpose <perm = [0, 2, 1, 3]> (q)
      shared = Transpose <perm = [0, 2, 1, 3]> (kv)
      single = Unsqueeze (shared, two)
      repeated = Expand (single, thrice)
      keys = Reshape (repeated, six)
      y = Attention (queries, keys, keys)
    }"""
    model = compile_model(text, "cuda", "--arch=sm_90a", "--no-size-classes", *OPEN, simulate=True)
    assert not re.search(r"\bLDG", cuobjdump("-sass", model.path))
    case = AttentionCase(2, 6, 2, 150, 150, 64, dtype="float16")
    inputs = case.inputs()
    expected = case.expected(inputs | {"v": inputs["k"]})
    q, kv = (np.ascontiguousarray(inputs[name].swapaxes(1, 2)) for name in "qk")
    run_counted(model, {"q": q, "kv": kv}, [expected], 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("depth", [64, 128])
@pytest.mark.parametrize("keeps_cache", [False, True])
def test_a_prompt_and_then_a_token_against_a_cache_of_fp32(depth, keeps_cache):
    text = f"""<ir_version: 10, opset_import: ["" : 23]>
    g (float[1, 16, n, {depth}] x, float[1, 16, past, {depth}] keys,
       float[1, 16, past, {depth}] values) => (float[] y, float[] more_keys, float[] more_values) {{
      q = Neg (x)
      y, more_keys, more_values = Attention <is_causal = 1> (q, q, q, "", keys, values)
    }}"""
    flags = ["--arch=sm_90a", "--precision=fp16", "--dim=n=1..4096", "--dim=past=0..4096"]
    flags.append("--no-size-classes")
    flags += ["--state=more_keys=keys", "--state=more_values=values"] * keeps_cache
    model = compile_model(text, "cuda", *flags, simulate=True)
    assert "warpgroup_attention" in [kernel["template"] for kernel in model.report["kernels"]]
    assert {(stack, local) for _, stack, local in resources_of(model.path)} == {(0, 0)}
    case = AttentionCase(1, 16, 16, 141, 141, depth, causal=True)
    q = case.inputs()["q"]
    expected = case.expected(dict.fromkeys("qkv", q))
    for first, end in [(0, 140), (140, 141)]:
        cache = {} if keeps_cache else dict.fromkeys(["keys", "values"], q[:, :, :first].copy())
        y, *_ = model.run({"x": -q[:, :, first:end]} | cache)
        assert relative_error(y, expected[:, :, first:end]) < 1e-3
