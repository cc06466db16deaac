"""Our matmuls and CUTLASS's sm_80 and sm_90a kernels in one simulator. `-rP` shows the counts."""

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

from support import compile_model, relative_error
from support.compiler import to_proto
from support.counted import run_counted
from support.cutlass_hopper import Gemm
from support.simulated_gpu import SimulatedGpu
from support.tuning import pinned

# The rows and columns of results, and the threads, of one block of CUTLASS's `halfGemm`.
TILE, THREADS = 64, 128
BF16 = ml_dtypes.bfloat16
LARGE = Gemm(BF16, BF16, (128, 256), (2, 1))
MEDIUM = Gemm(np.float16, np.float16, (128, 128), (2, 1))
SMALL = Gemm(BF16, BF16, (64, 128), (1, 1), "pingpong")


def operands(rows, columns, depth, dtype):
    """A model that multiplies by weights, its input, those weights and their product."""
    random = np.random.default_rng(0)
    lhs = random.standard_normal((rows, depth)).astype(dtype)
    rhs = random.normal(0, depth**-0.5, (depth, columns)).astype(dtype)
    kind = np.dtype(dtype).name
    model = to_proto(f"g ({kind}[{rows}, {depth}] x) => ({kind}[] y) {{ y = MatMul (x, w) }}")
    model.graph.initializer.append(numpy_helper.from_array(rhs, "w"))
    return model, lhs, rhs, lhs.astype(np.float32) @ rhs.astype(np.float32)


def check_counts(ours, theirs):
    keys = ("instructions", "global_bytes_moved", "shared_wavefronts")
    for key in keys:
        print(f"{key}: {ours[key]} against {theirs[key]}, {ours[key] / theirs[key]:.2f}")
    assert max(ours[key] / theirs[key] for key in keys) <= 1.15


def cutlass_product(simulator, lhs, rhs):
    """Returns `lhs @ rhs` and its counters. The simulator's own tests build the kernel."""
    fatbin = simulator.path.parents[2] / "tests/tools/gpusim/cutlass.fatbin"
    driver = ctypes.CDLL(str(simulator.path))

    def call(name, *arguments):
        assert getattr(driver, name)(*arguments) == 0, name

    context, module, kernel = c_void_p(), c_void_p(), c_void_p()
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxPushCurrent_v2", context)
    call("cuModuleLoadData", byref(module), fatbin.read_bytes())
    call("cuModuleGetFunction", byref(kernel), module, b"halfGemm")
    (rows, depth), columns = lhs.shape, rhs.shape[1]
    product = np.zeros((rows, columns), np.float16)
    pointers = []
    for array in (lhs, np.ascontiguousarray(rhs.T), product):
        pointers.append(c_uint64())
        call("cuMemAlloc_v2", byref(pointers[-1]), c_size_t(array.nbytes))
        call("cuMemcpyHtoD_v2", pointers[-1], c_void_p(array.ctypes.data), c_size_t(array.nbytes))

    values = [*pointers, c_int(rows), c_int(columns), c_int(depth)]
    parameters = (c_void_p * len(values))(*map(ctypes.addressof, values))
    grid = (-(-rows // TILE), -(-columns // TILE), 1)
    simulator.reset_counters()
    call("cuLaunchKernel", kernel, *grid, THREADS, 1, 1, 0, None, parameters, None)
    call("cuMemcpyDtoH_v2", c_void_p(product.ctypes.data), pointers[2], c_size_t(product.nbytes))
    counters = simulator.counters()

    for pointer in pointers:
        call("cuMemFree_v2", pointer)
    call("cuModuleUnload", module)
    call("cuCtxPopCurrent_v2", byref(c_void_p()))
    call("cuDevicePrimaryCtxRelease_v2", 0)
    return product, counters


# Whole tiles only: in others CUTLASS reads shared memory that it never wrote, which fails a run.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "columns", "depth"),
    [
        pytest.param(128, 2304, 768, id="bert-qkv"),
        pytest.param(128, 768, 3072, id="bert-down"),
        pytest.param(128, 3072, 768, id="bert-up"),
    ],
)
def test_a_product_does_no_more_work_than_cutlass(cuda, rows, columns, depth):
    model, lhs, rhs, expected = operands(rows, columns, depth, np.float16)
    with compile_model(model, cuda, "--arch=sm_80", simulate=True) as compiled:
        ours = run_counted(compiled, {"x": lhs}, [expected], 1e-3)
        product, theirs = cutlass_product(compiled.simulator, lhs, rhs)
    assert relative_error(product, expected) < 1e-3
    check_counts(ours, theirs)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "gemm"),
    [
        pytest.param((25088, 512, 128), LARGE, id="resnet-expand-batch-32"),
        pytest.param((128, 2304, 768), SMALL, id="bert-qkv"),
        pytest.param((4096, 768, 3072), LARGE, id="bert-down-batch-32"),
        pytest.param((197, 3072, 768), MEDIUM, id="vit-up"),
        pytest.param((128, 50257, 768), SMALL, id="gpt2-logits"),
        pytest.param((768, 512, 4608), MEDIUM, id="salgan-conv4"),
    ],
)
def test_hopper_does_no_more_work_than_cutlass(cuda, tmp_path, monkeypatch, shape, gemm):
    monkeypatch.setenv("SALICON_SIM_ARCH", "sm_90")
    model, lhs, rhs, expected = operands(*shape, gemm.operand)
    teams = 2 if gemm.schedule == "pingpong" else 1
    tile = "x".join(map(str, gemm.tile))
    kernel = f"warpgroup_tiles block_tile={tile}x64.* teams={teams} cluster={gemm.cluster[0]}"
    flags = pinned(model, tmp_path, {"y": kernel}, "--arch=sm_90a")
    limit = ml_dtypes.finfo(gemm.result).eps
    with compile_model(model, cuda, *flags, simulate=True) as compiled:
        ours = run_counted(compiled, {"x": lhs}, [expected], limit)

    # CUTLASS's bulk stores need rows of a multiple of 16 bytes, so its problem is the easier one.
    columns = rhs.shape[1]
    with SimulatedGpu() as gpu:
        product, theirs = gemm(gpu, lhs, np.pad(rhs, [(0, 0), (0, -columns % 8)]))
    assert relative_error(product[:, :columns], expected) < limit
    check_counts(ours, theirs)
