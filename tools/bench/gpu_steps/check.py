"""Compiles a case, and compares its results with PyTorch's, from host and from device memory.

This calls the driver itself, so that the very same code runs on a GPU and on the simulator.
"""

import ctypes
import subprocess
import sys
from collections.abc import Mapping
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import salicon
from bench.gpu_steps.case import Case
from bench.measure import relative_error


class Driver:
    """The first GPU's primary context. What it allocates lasts until the process ends."""

    def __init__(self, path: Path | str) -> None:
        self._library = ctypes.CDLL(str(path))
        self._device = c_int()
        context = c_void_p()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", byref(self._device), 0)
        self._call("cuDevicePrimaryCtxRetain", byref(context), self._device)
        self._call("cuCtxSetCurrent", context)

    def name(self) -> str:
        text = ctypes.create_string_buffer(256)
        self._call("cuDeviceGetName", text, len(text), self._device)
        return text.value.decode()

    def create_stream(self) -> int:
        """A blocking stream, whose work comes after the copies that `upload` started."""
        stream = c_void_p()
        self._call("cuStreamCreate", byref(stream), 0)
        return stream.value or 0

    def upload(self, array: NDArray[Any]) -> salicon.DeviceTensor:
        dense = np.ascontiguousarray(array)
        pointer, size = c_uint64(), c_size_t(dense.nbytes)
        self._call("cuMemAlloc_v2", byref(pointer), size)
        self._call("cuMemcpyHtoD_v2", pointer, c_void_p(dense.ctypes.data), size)
        return salicon.DeviceTensor(pointer.value, array.shape)

    def download(self, tensor: salicon.DeviceTensor) -> NDArray[np.float32]:
        array = np.empty(tensor.shape, np.float32)
        host, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        self._call("cuMemcpyDtoH_v2", host, c_uint64(tensor.pointer), size)
        return array

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._library, function)(*arguments):
            raise RuntimeError(f"{function} failed with status {status}")


def run_on_device_memory(
    model: salicon.Model, driver: Driver, inputs: Mapping[str, NDArray[Any]]
) -> NDArray[np.float32]:
    (shape,) = model.output_shapes({name: array.shape for name, array in inputs.items()})
    output = driver.upload(np.full(shape, np.nan, np.float32))
    tensors = {name: driver.upload(array) for name, array in inputs.items()}
    model.enqueue(tensors, [output], driver.create_stream())
    model.wait()
    return driver.download(output)


def main(case: Case) -> None:
    flags = ["--target", "cuda", "--arch", "sm_80" if case.simulate else "native"]
    flags += ["--precision", case.read()["precision_flag"]]
    if subprocess.run(["saliconc", case.model_file, "-o", case.library, *flags]).returncode:
        sys.exit(1)  # Its own message says why.
    inputs = dict(np.load(case.arrays_file))
    expected = inputs.pop("output")
    with salicon.load(case.library, simulate=case.simulate) as model:
        driver = Driver(model.simulator.path if model.simulator else "libcuda.so.1")
        (from_host,) = model.run(inputs)
        from_device = run_on_device_memory(model, driver, inputs)
        error = relative_error(from_host, expected)
        case.record(device=driver.name(), arch=model.arch, error=error)
    if error >= case.read()["limit"]:
        sys.exit(f"the error, {error:.1e}, is over the limit")
    if not np.array_equal(from_host, from_device):
        sys.exit("a run on device memory differs from one on host memory")
    case.record(correct=True)


if __name__ == "__main__":
    main(Case.from_command_line())
