"""CUTLASS's sm_90a kernels on the simulator. Each takes a minute to compile, so it is kept."""

import ctypes
import hashlib
import importlib.metadata
import importlib.util
import subprocess
import sys
import tempfile
from ctypes import byref, c_int, c_void_p
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

from support.toolkit import toolkit_root

ROOT = Path(__file__).resolve().parents[2]
KERNELS = ROOT / "tests/tools/gpusim/kernels"
CACHE = Path(sys.prefix).with_name("cutlass-kernels")
H100_MULTIPROCESSORS = 132
# CUTLASS's names for numpy's types. It multiplies float operands as tf32.
TYPE_NAMES = {
    np.float32: "float",
    np.float16: "half_t",
    ml_dtypes.bfloat16: "bfloat16_t",
    ml_dtypes.float8_e4m3fn: "float_e4m3_t",
    np.int8: "int8_t",
    np.int32: "int32_t",
}
# The schedule of the main loop, and the epilogue that goes with it.
SCHEDULES = {
    "cooperative": ("KernelTmaWarpSpecializedCooperative", "TmaWarpSpecializedCooperative"),
    "pingpong": ("KernelTmaWarpSpecializedPingpong", "TmaWarpSpecialized"),
}


class LaunchShape(ctypes.Structure):
    _fields_ = (
        ("multiprocessors", c_int),
        ("grid", c_int * 3),
        ("threads", c_int),
        ("shared_bytes", c_int),
    )


def build(name, macros, simulator):
    """The folder with the kernel's PTX, and the library that makes its parameters."""
    nvcc = toolkit_root() / "bin/nvcc"
    source = KERNELS / f"{name}.cu"
    flags = [
        *("-std=c++17", "-gencode=arch=compute_90a,code=compute_90a", "--expt-relaxed-constexpr"),
        *("-shared", "-Xcompiler=-fPIC", "-DNDEBUG", "-DCUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL"),
        *(f"-D{macro}={value}" for macro, value in macros.items()),
    ]
    inputs = (
        flags,
        source.read_text(),
        (KERNELS / "cutlass_hopper.h").read_text(),
        importlib.metadata.version("nvidia-cutlass"),
        subprocess.check_output([nvcc, "--version"]),
    )
    folder = CACHE / hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
    if (folder / "host.so").exists():
        return folder

    cutlass = Path(importlib.util.find_spec("cutlass_library").origin).with_name("source")
    includes = [f"-I{path}" for path in (ROOT, cutlass / "include", cutlass / "tools/util/include")]
    driver = [f"-L{simulator.path.parent}", f"-l:{simulator.path.name}"]
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        command = [nvcc, *flags, *includes, source, *driver, "--keep", "-o", "host.so"]
        subprocess.run(command, cwd=work, check=True)
        Path(work, f"{name}.ptx").replace(folder / "kernel.ptx")
        Path(work, "host.so").replace(folder / "host.so")
    return folder


def run(gpu, folder, operands, result, sizes, multiprocessors):
    """Returns what the kernel makes of an array like `result`, and its counters."""
    tensors = [gpu.upload(np.ascontiguousarray(array)) for array in (*operands, result)]
    prepare = ctypes.CDLL(str(folder / "host.so")).prepare
    prepare.restype = ctypes.c_bool
    parameters, shape = ctypes.create_string_buffer(4096), LaunchShape(multiprocessors)
    pointers = [c_void_p(tensor.pointer) for tensor in tensors]
    assert prepare(*pointers, (c_int * len(sizes))(*sizes), parameters, byref(shape))
    ptx = (folder / "kernel.ptx").read_text()
    counters = gpu.launch(ptx, "run", shape.grid, shape.threads, shape.shared_bytes, [parameters])
    return gpu.download(tensors[-1], result.dtype), counters


@dataclass(frozen=True)
class Gemm:
    """A persistent, warp-specialised GEMM, whose stages are 128 bytes deep."""

    operand: type = np.float16
    result: type = np.float16
    tile: tuple[int, int] = (128, 128)
    cluster: tuple[int, int] = (2, 1)
    schedule: str = "cooperative"
    k_major: bool = True

    def __call__(self, gpu, a, b, multiprocessors=H100_MULTIPROCESSORS):
        """`a @ b` and its counters. `gpu` is an entered SimulatedGpu, and an sm_90."""
        macros = {
            "OPERAND": TYPE_NAMES[self.operand],
            "RESULT": TYPE_NAMES[self.result],
            "LAYOUT_A": "RowMajor" if self.k_major else "ColumnMajor",
            "LAYOUT_B": "ColumnMajor" if self.k_major else "RowMajor",
            **dict(zip(("TILE_M", "TILE_N"), self.tile, strict=True)),
            **dict(zip(("CLUSTER_M", "CLUSTER_N"), self.cluster, strict=True)),
            **dict(zip(("SCHEDULE", "EPILOGUE"), SCHEDULES[self.schedule], strict=True)),
        }
        folder = build("cutlass_hopper_gemm", macros, gpu.simulator)
        (m, k), n = a.shape, b.shape[1]
        operands = [each.astype(self.operand) for each in ((a, b.T) if self.k_major else (a.T, b))]
        result = np.zeros((m, n), self.result)
        return run(gpu, folder, operands, result, (m, n, k), multiprocessors)


def convolve(gpu, image, weights, result, window):
    """In fp16, channels last. `window` is the lower and upper pads, strides and dilations."""
    folder = build("cutlass_hopper_convolution", {}, gpu.simulator)
    sizes = (*image.shape, *weights.shape, *window)
    return run(gpu, folder, (image, weights), result, sizes, H100_MULTIPROCESSORS)
