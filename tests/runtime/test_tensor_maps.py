"""The tensor maps of Hopper's kernels follow a run's pointers and shapes."""

import numpy as np
import pytest

import salicon
from support import compile_model, relative_error

NO_GRAPH = 2
# The bound makes a warpgroup's kernel pay, which reads the caller's tensor in place.
LAYER = "g (float16[N, 512] x, float16[512, 512] w) => (float16[N, 512] y) { y = MatMul(x, w) }"


@pytest.mark.parametrize("flags", [0, NO_GRAPH])
def test_a_map_is_encoded_again_only_for_a_new_pointer_or_shape(cuda, gpu, monkeypatch, flags):
    monkeypatch.delenv("SALICON_SIM_ARCH", raising=False)

    class Flagged(salicon.Model):
        def _create(self, options):
            options.flags = flags
            super()._create(options)

    random = np.random.default_rng(0)
    x, other, w = (random.normal(size=(rows, 512)).astype(np.float16) for rows in (9, 9, 512))
    weights, y = gpu.upload(w), gpu.upload(x)
    first, second = gpu.upload(x), gpu.upload(other)
    with (
        compile_model(LAYER, cuda, "--arch=sm_90a", "--dim=N=1..4096", simulate=True) as compiled,
        Flagged(compiled.path, simulate=True) as model,
    ):

        def run(tensor, values, rows):
            source, result = (salicon.DeviceTensor(it.pointer, (rows, 512)) for it in (tensor, y))
            model.run({"x": source, "w": weights}, out=[result])
            expected = values[:rows].astype(np.float32) @ w.astype(np.float32)
            assert relative_error(gpu.download(result, np.float16), expected) < 1e-3

        for case in ((first, x, 9), (second, other, 9), (second, other, 4)):
            gpu.simulator.inject_failure("cuTensorMapEncodeTiled")
            with pytest.raises(salicon.Error):
                run(*case)
            run(*case)
        gpu.simulator.inject_failure("cuTensorMapEncodeTiled")
        try:
            run(second, other, 4)
        finally:
            gpu.simulator.inject_failure(code=0)
