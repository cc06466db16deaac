"""Triton's sm_90a kernels, a second opinion beside CUTLASS's. Triton compiles with no GPU."""

import ctypes
from ctypes import c_int, c_int64, c_uint32, c_uint64, c_void_p

import ml_dtypes
import numpy as np
import pytest

triton = pytest.importorskip("triton")
tl = triton.language

pytestmark = pytest.mark.slow

TYPE_NAMES = {
    np.float32: "fp32",
    np.float16: "fp16",
    ml_dtypes.bfloat16: "bf16",
    ml_dtypes.float8_e4m3fn: "fp8e4nv",
    ml_dtypes.float8_e5m2: "fp8e5",
    np.int8: "i8",
    np.int32: "i32",
}


@triton.jit
def pointer_gemm(a, b, c, n: tl.constexpr, k: tl.constexpr, step: tl.constexpr):
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    columns = tl.arange(0, n)[None, :]
    total = tl.zeros((64, n), c.dtype.element_ty)
    for first in range(0, k, step):
        along = first + tl.arange(0, step)
        left = tl.load(a + rows * k + along[None, :])
        right = tl.load(b + along[:, None] * n + columns)
        total = tl.dot(left, right, total, out_dtype=total.dtype)
    tl.store(c + rows * n + columns, total)


@triton.jit
def descriptor_gemm(a, b, c, k: tl.constexpr, step: tl.constexpr):
    row, column = tl.program_id(0) * 64, tl.program_id(1) * 64
    total = tl.zeros((64, 64), tl.float32)
    for first in range(0, k, step):
        total = tl.dot(a.load([row, first]), b.load([first, column]), total)
    c.store([row, column], total.to(tl.float16))


@triton.jit
def attention(q, k, v, out, tokens: tl.constexpr):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    queries = tl.load(q + tl.program_id(0) * 64 * 64 + tile)
    row_max = tl.full((64,), -float("inf"), tl.float32)
    row_sum = tl.zeros((64,), tl.float32)
    total = tl.zeros((64, 64), tl.float32)
    for first in range(0, tokens, 64):
        scores = tl.dot(queries, tl.load(k + first * 64 + tile).T)
        new_max = tl.maximum(row_max, tl.max(scores, 1))
        weights, rescale = tl.exp(scores - new_max[:, None]), tl.exp(row_max - new_max)
        row_max, row_sum = new_max, row_sum * rescale + tl.sum(weights, 1)
        values = tl.load(v + first * 64 + tile)
        total = tl.dot(weights.to(tl.float16), values, total * rescale[:, None])
    tl.store(out + tl.program_id(0) * 64 * 64 + tile, total / row_sum[:, None])


def descriptor_arguments(gpu, tensor, dtype, facts):
    """A tensor map, and the shape and the strides that Triton passes after it."""
    storage = ctypes.create_string_buffer(128 + 64)
    tensor_map = (ctypes.c_char * 128).from_buffer(storage, -ctypes.addressof(storage) % 64)
    (rows, columns), float16 = tensor.shape, 6
    gpu.call(
        "cuTensorMapEncodeTiled",
        *(tensor_map, float16, 2, c_void_p(tensor.pointer)),
        *((c_uint64 * 2)(columns, rows), (c_uint64 * 1)(columns * dtype.itemsize)),
        *((c_uint32 * 2)(*facts["block_size"][::-1]), (c_uint32 * 2)(1, 1)),
        *(0, facts["swizzle"], 0, 0),
    )
    return [tensor_map, c_int(rows), c_int(columns), c_int64(columns), c_int64(1)]


def run(gpu, function, grid, arrays, constants, stages=1, boxes=None):
    """Returns the last of the arrays. With `boxes` they are passed as tensor descriptors."""
    names = [TYPE_NAMES[array.dtype.type] for array in arrays]
    kinds = [f"*{name}" for name in names]
    if boxes:
        kinds = [f"tensordesc<{name}{box}>" for name, box in zip(names, boxes, strict=True)]
    kinds += ["constexpr"] * len(constants)
    aligned = {} if boxes else {(index,): [["tt.divisibility", 16]] for index in range(len(arrays))}
    signature = dict(zip(function.arg_names, kinds, strict=True))
    kernel = triton.compile(
        triton.compiler.ASTSource(function, signature, constants, aligned),
        target=triton.backends.compiler.GPUTarget("cuda", 90, 32),
        options={"num_warps": 4, "num_stages": stages},
    )
    tensors = [gpu.upload(array) for array in arrays]
    arguments = []
    for index, (tensor, array) in enumerate(zip(tensors, arrays, strict=True)):
        if boxes:
            facts = kernel.metadata.tensordesc_meta[index]
            arguments += descriptor_arguments(gpu, tensor, array.dtype, facts)
        else:
            arguments.append(c_uint64(tensor.pointer))
    scratch = [c_uint64(), c_uint64()]
    shape = (grid, 128, kernel.metadata.shared)
    counters = gpu.launch(kernel.asm["ptx"], kernel.name, *shape, arguments + scratch)
    assert counters["warpgroup_flops"] > 0
    return gpu.download(tensors[-1], arrays[-1].dtype)


def operands(dtype, m, n, k):
    """Small whole numbers, and their exact product."""
    random = np.random.default_rng(0)
    a, b = random.integers(-3, 4, (m, k)), random.integers(-3, 4, (k, n))
    return a.astype(dtype), b.astype(dtype), a @ b


# The rows of the operands' tiles choose their swizzles: 32, 64 or 128 bytes.
@pytest.mark.parametrize(
    ("operand", "result", "n", "step"),
    [
        (np.float16, np.float32, 128, 64),
        (np.float16, np.float32, 32, 32),
        (np.float16, np.float16, 16, 16),
        (ml_dtypes.bfloat16, np.float32, 256, 32),
        (np.float32, np.float32, 64, 16),
        (np.int8, np.int32, 64, 64),
        (ml_dtypes.float8_e4m3fn, np.float32, 64, 128),
        (ml_dtypes.float8_e5m2, np.float32, 32, 32),
    ],
)
def test_a_gemm_through_pointers_is_exact(hopper, operand, result, n, step):
    a, b, expected = operands(operand, 128, n, 256)
    arrays = [a, b, np.zeros(expected.shape, result)]
    product = run(hopper, pointer_gemm, (2, 1, 1), arrays, {"n": n, "k": 256, "step": step})
    np.testing.assert_array_equal(product, expected)


@pytest.fixture
def reporting(monkeypatch):
    monkeypatch.setenv("SALICON_SIM_HAZARDS", "report")


def test_a_cp_async_pipeline_is_exact_but_lacks_a_proxy_fence(reporting, hopper, capfd):
    """Triton has no fence between cp.async and wgmma, though the PTX manual asks for one."""
    a, b, expected = operands(np.float16, 128, 128, 256)
    arrays = [a, b, np.zeros(expected.shape, np.float32)]
    product = run(hopper, pointer_gemm, (2, 1, 1), arrays, {"n": 128, "k": 256, "step": 64}, 3)
    np.testing.assert_array_equal(product, expected)
    assert "hazard: a missing proxy fence" in capfd.readouterr().err


@pytest.mark.parametrize("step", [16, 32, 64])
def test_a_pipelined_gemm_through_tensor_maps_is_exact(hopper, step):
    a, b, expected = operands(np.float16, 100, 72, 328)
    arrays = [a, b, np.zeros(expected.shape, np.float16)]
    boxes = [[64, step], [step, 64], [64, 64]]
    constants = {"k": 328, "step": step}
    product = run(hopper, descriptor_gemm, (2, 2, 1), arrays, constants, stages=3, boxes=boxes)
    np.testing.assert_array_equal(product, expected)


def test_attention_multiplies_weights_that_stay_in_registers(hopper):
    q, k, v = np.random.default_rng(0).normal(0, 0.5, (3, 192, 64)).astype(np.float16)
    weights = np.exp(q.astype(np.float64) @ k.T)
    expected = weights @ v / weights.sum(1, keepdims=True)
    arrays = [q, k, v, np.zeros(expected.shape, np.float32)]
    result = run(hopper, attention, (3, 1, 1), arrays, {"tokens": 192})
    np.testing.assert_allclose(result, expected, atol=5e-4)
