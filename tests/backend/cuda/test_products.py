"""CUDA's matrix products and convolutions."""

import numpy as np
import pytest

from support import compile_model, reference_outputs
from support.counted import check_counted, random_inputs, run_counted, with_weights

pytestmark = pytest.mark.usefixtures("cuda")
FP16 = "--precision=fp16"
slow = pytest.mark.slow


def layer(rows, columns, depth):
    text = f"""g (float[{rows}, {depth}] x) => (float[] y) {{
      sums = Gemm (x, weights, bias)
      y = Relu (sums)
    }}"""
    return with_weights(text, weights=(depth, columns), bias=(columns,)), random_inputs(
        x=(rows, depth)
    )


def convolution(image, filters, attributes):
    text = f"g (float{list(image)} x) => (float[] y) {{ y = Conv <{attributes}> (x, filters) }}"
    return with_weights(text, filters=filters), random_inputs(x=image)


@pytest.mark.parametrize(("precision", "limit"), [("model", 1e-5), ("fp16", 1e-3)])
def test_a_deep_product_is_split_within_one_kernel_and_repeats_exactly(precision, limit):
    model, inputs = layer(40, 72, 4000)
    compiled = compile_model(model, "cuda", f"--precision={precision}", simulate=True)
    assert compiled.report["arena_bytes"] >= 2 * 40 * 72 * 4, "there are no partial sums"
    assert run_counted(compiled, inputs, reference_outputs(model, inputs), limit)["launches"] == 1
    first = compiled.run(inputs)[0]
    assert all(np.array_equal(compiled.run(inputs)[0], first) for _ in range(3))


@pytest.mark.parametrize(
    ("flags", "limit"),
    [
        (["--precision=tf32"], 1e-3),
        pytest.param(["--precision=bf16"], 1e-2, marks=slow),
        pytest.param([FP16, "--arch=sm_75"], 1e-3, marks=slow),
    ],
)
def test_each_precision_multiplies_on_tensor_cores(flags, limit):
    counts = check_counted(*layer(100, 136, 200), *flags, limit=limit)
    assert counts.tensor_core_share > 0.95
    assert counts.shared_excess == 1


def test_rows_of_odd_length_are_written_in_whole_sectors():
    counts = check_counted(*layer(64, 1001, 32), FP16, limit=1e-3)
    assert counts.global_efficiency > 0.75
    assert counts.shared_excess == 1


@slow
@pytest.mark.parametrize("shape", [(1800, 2048, 96), (27000, 64, 72), (17, 40, 24), (5, 8, 3)])
def test_large_and_small_tiles(shape):
    assert check_counted(*layer(*shape), FP16, limit=1e-3).shared_excess == 1


def test_three_colours_are_padded_with_their_taps():
    attributes = "pads = [3, 3, 3, 3], strides = [2, 2]"
    counts = check_counted(
        *convolution((1, 3, 32, 32), (32, 3, 7, 7), attributes), FP16, limit=1e-3
    )
    assert counts["launches"] == 2
    assert counts["tensor_core_flops"] <= 1.35 * 2 * 16 * 16 * 32 * 3 * 7 * 7


@slow
@pytest.mark.parametrize(
    ("image", "filters", "attributes"),
    [
        ((2, 1, 50), (40, 1, 5), "pads = [4, 1], dilations = [2]"),
        ((1, 20, 9, 9), (16, 20, 3, 3), "pads = [1, 1, 1, 1], strides = [2, 1]"),
        ((1, 2, 6, 7, 8), (8, 2, 3, 2, 3), "strides = [1, 2, 3]"),
    ],
)
def test_other_channel_counts_are_padded(image, filters, attributes):
    check_counted(*convolution(image, filters, attributes), FP16, limit=1e-3)


def test_products_of_one_operand_are_one_kernel():
    text = """g (float[24, 32] x) => (float[] y) {
      q = Gemm <transB = 1> (x, wq, bq)
      k = Gemm <transB = 1> (x, wk)
      v = Gemm <transB = 1> (x, wv, bv)
      keys = Transpose (k)
      scores = MatMul (q, keys)
      weights = Softmax (scores)
      y = MatMul (weights, v)
    }"""
    model = with_weights(text, wq=(16, 32), wk=(16, 32), wv=(40, 32), bq=(16,), bv=(40,))
    assert check_counted(model, random_inputs(x=(24, 32)), FP16, limit=1e-2)["launches"] == 2


@pytest.mark.parametrize(
    "shape",
    [
        (1, 300, 776),
        pytest.param((3, 17001, 64), marks=slow),
        pytest.param((2, 5, 4099), marks=slow),
    ],
)
def test_a_few_rows_read_each_weight_once(shape):
    rows, columns, depth = shape
    counts = check_counted(*layer(*shape), limit=1e-5)
    assert counts["launches"] == 1
    assert counts["global_bytes_moved"] < (1.5 + rows) * 4 * columns * depth


@pytest.mark.parametrize("stride", [1, pytest.param(2, marks=slow)])
def test_neighbours_in_a_depthwise_convolution_share_their_loads(stride):
    attributes = f"pads = [1, 1, 1, 1], group = 64, strides = [{stride}, {stride}]"
    model, inputs = convolution((1, 64, 52 * stride, 52 * stride), (64, 1, 3, 3), attributes)
    kernels = check_counted(model, inputs, "--arch=sm_75", limit=1e-5)["kernels"]
    (kernel,) = (each for each in kernels if "Conv" in each["name"])
    # Alone, each result would load nine pixels and nine weights.
    assert kernel["global_bytes_requested"] < 11 * 4 * 64 * 52 * 52
