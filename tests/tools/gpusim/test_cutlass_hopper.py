"""CUTLASS's sm_90a kernels are our evidence that descriptors, swizzles, tensor maps and the
asynchronous rules are read as the hardware reads them: each is exact, and has no hazard."""

import ml_dtypes
import numpy as np
import pytest

from support.cutlass_hopper import Gemm, convolve

pytestmark = pytest.mark.slow


def whole_numbers(*shapes):
    """Small enough for every type to hold, and for every sum in fp32 to be exact."""
    random = np.random.default_rng(0)
    return [random.integers(-3, 4, shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize(
    "gemm",
    [
        pytest.param(Gemm(), id="fp16"),
        pytest.param(
            Gemm(ml_dtypes.bfloat16, np.float32, (64, 256), (1, 2), "pingpong", k_major=False),
            id="bf16-pingpong-mn-major",
        ),
        pytest.param(Gemm(np.float32, np.float32, (128, 64), k_major=False), id="tf32-mn-major"),
        pytest.param(Gemm(np.int8, np.int32, (128, 32), (2, 2)), id="int8"),
    ],
)
def test_a_gemm_is_exact(hopper, gemm):
    # No extent is a whole number of tiles, each block takes several, and the stages wrap round.
    a, b = whole_numbers((400, 720), (720, 528))
    product, counters = gemm(hopper, a, b, multiprocessors=4)
    np.testing.assert_array_equal(product, (a @ b).astype(gemm.result))
    assert counters["warpgroup_flops"] == counters["tensor_core_flops"] >= 2 * 400 * 720 * 528


def test_a_cluster_reads_its_shared_operand_once(hopper):
    m, n, k = 256, 128, 512
    _, counters = Gemm(tile=(128, 128), cluster=(2, 1))(hopper, *whole_numbers((m, k), (k, n)))
    assert counters["distinct_bytes_read"] == 2 * (m * k + k * n)
    assert counters["distinct_bytes_written"] == 2 * m * n
    assert counters["global_bytes_moved"] == 2 * (m * k + k * n + m * n)
    assert counters["busiest_block_tensor_core_flops"] == m * n * k


@pytest.mark.parametrize(
    ("lower", "upper", "strides", "dilations"),
    [
        ((1, 1), (1, 1), (1, 1), (1, 1)),
        ((0, 2), (1, 0), (2, 3), (1, 1)),
        ((3, 1), (2, 2), (1, 2), (2, 3)),
    ],
)
def test_a_convolution_is_exact(hopper, lower, upper, strides, dilations):
    image, weights = whole_numbers((3, 11, 14, 72), (128, 3, 2, 72))
    padded = np.pad(image, [(0, 0), *zip(lower, upper, strict=True), (0, 0)])
    spans = (np.array(weights.shape[1:3]) - 1) * dilations + 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, axis=(1, 2))
    taps = windows[:, :: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]]
    expected = np.einsum("nhwcrs,krsc->nhwk", taps, weights).astype(np.float16)
    operands = (image.astype(np.float16), weights.astype(np.float16), np.zeros_like(expected))
    result, _ = convolve(hopper, *operands, (*lower, *upper, *strides, *dilations))
    np.testing.assert_array_equal(result, expected)
