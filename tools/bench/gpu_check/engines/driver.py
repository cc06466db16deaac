"""The driver calls that jobs make themselves, the same on a GPU and on the simulator."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import byref, c_float, c_int, c_size_t, c_uint64, c_ulonglong, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import salicon

NON_BLOCKING = 1
THREAD_LOCAL_CAPTURE = 1
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76


class Driver:
    """The first GPU's primary context. What it makes lasts until the process ends."""

    def __init__(self, path: Path | str = "libcuda.so.1") -> None:
        self._library = ctypes.CDLL(str(path))
        self.call("cuInit", 0)
        self._context = self.create("cuDevicePrimaryCtxRetain", 0)
        self.call("cuCtxSetCurrent", self._context)

    @property
    def is_simulator(self) -> bool:
        return hasattr(self._library, "gpusim_last_error")

    def call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._library, function)(*arguments):
            name = ctypes.c_char_p()
            self._library.cuGetErrorString(status, byref(name))
            raise RuntimeError(f"{function} failed: {(name.value or b'').decode()} ({status})")

    def create(self, function: str, *arguments: object) -> c_void_p:
        """For a function whose first argument is where its result goes."""
        handle = c_void_p()
        self.call(function, byref(handle), *arguments)
        return handle

    def name(self) -> str:
        text = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", text, len(text), 0)
        return text.value.decode()

    def capability(self) -> int:
        """90 for sm_90."""
        major, minor = c_int(), c_int()
        self.call("cuDeviceGetAttribute", byref(major), CAPABILITY_MAJOR, 0)
        self.call("cuDeviceGetAttribute", byref(minor), CAPABILITY_MINOR, 0)
        return 10 * major.value + minor.value

    def version(self) -> str:
        number = c_int()
        self.call("cuDriverGetVersion", byref(number))
        return f"{number.value // 1000}.{number.value % 1000 // 10}"

    def create_stream(self) -> int:
        return self.create("cuStreamCreate", NON_BLOCKING).value or 0

    def upload(self, array: NDArray[Any]) -> salicon.DeviceTensor:
        dense = np.ascontiguousarray(array)
        pointer = self.create("cuMemAlloc_v2", c_size_t(dense.nbytes))
        self.call("cuMemcpyHtoD_v2", pointer, c_void_p(dense.ctypes.data), c_size_t(dense.nbytes))
        self.call("cuCtxSynchronize")
        return salicon.DeviceTensor(pointer.value or 0, array.shape)

    def download(self, tensor: salicon.DeviceTensor, dtype: DTypeLike) -> NDArray[Any]:
        array = np.empty(tensor.shape, dtype)
        host, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
        self.call("cuCtxSynchronize")
        self.call("cuMemcpyDtoH_v2", host, c_uint64(tensor.pointer), size)
        return array

    def capture(self, stream: int, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Returns a function that launches, as one graph, what `enqueue` puts on the stream."""
        handle, graph = c_void_p(stream), c_void_p()
        self.call("cuStreamBeginCapture_v2", handle, THREAD_LOCAL_CAPTURE)
        try:
            enqueue()
        finally:
            self.call("cuStreamEndCapture", handle, byref(graph))
        executable = self.create("cuGraphInstantiateWithFlags", graph, c_ulonglong(0))
        return lambda: self.call("cuGraphLaunch", executable, handle)

    def elapsed_milliseconds(self, start: c_void_p, end: c_void_p) -> float:
        elapsed = c_float()
        self.call("cuEventElapsedTime", byref(elapsed), start, end)
        return elapsed.value

    def run_warp(self, ptx: str, name: str, tensors: Sequence[salicon.DeviceTensor]) -> None:
        """Runs a kernel that takes these tensors, on one block of 32 threads."""
        module = self.create("cuModuleLoadData", ptx.encode())
        kernel = self.create("cuModuleGetFunction", module, name.encode())
        pointers = [c_uint64(tensor.pointer) for tensor in tensors]
        parameters = (c_void_p * len(pointers))(*map(ctypes.addressof, pointers))
        self.call("cuLaunchKernel", kernel, 1, 1, 1, 32, 1, 1, 0, None, parameters, None)
