"""The simulator's driver calls, for tests that hold device memory and streams of their own."""

import ctypes
from ctypes import byref, c_size_t, c_uint64, c_void_p

import numpy as np

import salicon

MAX_DYNAMIC_SHARED_BYTES = 8  # A CUfunction_attribute.


class SimulatedGpu:
    """While it is entered, the primary context is retained and current."""

    def __init__(self):
        self.simulator = salicon.Simulator()
        self.driver = ctypes.CDLL(str(self.simulator.path))
        self._allocations = []

    def call(self, function, *arguments):
        assert getattr(self.driver, function)(*arguments) == 0, self.simulator.last_error()

    def handle_from(self, function, *arguments):
        """For a function whose first argument is where its result goes."""
        handle = c_void_p()
        self.call(function, byref(handle), *arguments)
        return handle

    def __enter__(self):
        self.call("cuInit", 0)
        self.call("cuCtxPushCurrent_v2", self.handle_from("cuDevicePrimaryCtxRetain", 0))
        return self

    def __exit__(self, *exception):
        for pointer in self._allocations:
            self.call("cuMemFree_v2", pointer)
        self.call("cuCtxPopCurrent_v2", None)
        self.call("cuDevicePrimaryCtxRelease_v2", 0)

    def upload(self, array):
        pointer = self.handle_from("cuMemAlloc_v2", c_size_t(max(array.nbytes, 1)))
        self._allocations.append(pointer)
        self.call("cuMemcpyHtoD_v2", pointer, c_void_p(array.ctypes.data), c_size_t(array.nbytes))
        self.call("cuCtxSynchronize")
        return salicon.DeviceTensor(pointer.value, array.shape)

    def launch(self, ptx, name, grid, threads, shared_bytes, arguments):
        """Runs a kernel of `ptx`, and returns its counters. The arguments are ctypes objects."""
        module = self.handle_from("cuModuleLoadData", ptx.encode())
        try:
            kernel = self.handle_from("cuModuleGetFunction", module, name.encode())
            self.call("cuFuncSetAttribute", kernel, MAX_DYNAMIC_SHARED_BYTES, shared_bytes)
            pointers = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
            self.simulator.reset_counters()
            shape = (*grid, threads, 1, 1, shared_bytes)
            self.call("cuLaunchKernel", kernel, *shape, None, pointers, None)
            return self.simulator.counters()
        finally:
            self.call("cuModuleUnload", module)

    def download(self, tensor, dtype=np.float32):
        array = np.empty(tensor.shape, dtype)
        source = c_uint64(tensor.pointer)
        self.call("cuMemcpyDtoH_v2", c_void_p(array.ctypes.data), source, c_size_t(array.nbytes))
        return array
