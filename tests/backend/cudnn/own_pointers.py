"""Run by test_cudnn.py, where the loader finds the double. The library triples an 8 x 8 image."""

import sys
from ctypes import byref, c_ulonglong, c_void_p

import numpy as np

import salicon
from support.simulated_gpu import SimulatedGpu

DEVICE_TENSORS_ONLY = 1


class WithoutStaging(salicon.Model):
    def _create(self, options):
        options.flags = DEVICE_TENSORS_ONLY
        super()._create(options)


for kind, winner, reason in [(salicon.Model, "cuDNN", "took"), (WithoutStaging, "kernel", "timed")]:
    with SimulatedGpu() as gpu, kind(sys.argv[1], simulate=True) as model:
        ((chosen, nodes, why),) = model.choices()
        assert chosen == winner and nodes.startswith("Conv") and reason in why, model.choices()
        for value in (1, 2):
            image = np.full((1, 1, 8, 8), value, np.float32)
            result = gpu.upload(0 * image)
            model.enqueue(
                {"x": gpu.upload(image)}, [result], gpu.handle_from("cuStreamCreate", 1).value
            )
            model.wait()
            np.testing.assert_array_equal(gpu.download(result), 3 * image)

# In a capture the kernel stands in for cuDNN.
with SimulatedGpu() as gpu, salicon.Model(sys.argv[1], simulate=True) as model:
    x, result = gpu.upload(image), gpu.upload(0 * image)
    stream, graph = gpu.handle_from("cuStreamCreate", 0), c_void_p()
    gpu.call("cuStreamBeginCapture_v2", stream, 0)
    model.enqueue({"x": x}, [result], stream.value)
    gpu.call("cuStreamEndCapture", stream, byref(graph))
    executable = gpu.handle_from("cuGraphInstantiateWithFlags", graph, c_ulonglong(0))
    gpu.call("cuGraphLaunch", executable, stream)
    np.testing.assert_array_equal(gpu.download(result), 3 * image)
