"""8-bit floats on the GPUs that convert and multiply them."""

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from support import compile_model
from support.compiler import to_proto
from support.counted import run_counted
from support.machine_code import resources_of
from support.tuning import pinned

pytestmark = pytest.mark.usefixtures("cuda")
E4M3 = ml_dtypes.float8_e4m3fn
slow = pytest.mark.slow


def quantised(operator, x, w, axis, dtype=np.float32):
    """A layer as quantisers export it: one scale for its input, and one for each of its filters."""
    random = np.random.default_rng(0)
    name = "float" if dtype == np.float32 else "float16"
    model = to_proto(f"""g ({name}{list(x)} x) => ({name}[] y) {{
      codes = QuantizeLinear (x, scale, zero)
      a = DequantizeLinear (codes, scale, zero)
      b = DequantizeLinear <axis = {axis}> (w, scales)
      z = {operator} (a, b)
      y = Relu (z)
    }}""")
    constants = {
        "scale": np.array(2**-6, dtype),
        "zero": np.zeros((), E4M3),
        "w": (40 * random.standard_normal(w)).astype(E4M3),
        "scales": random.uniform(1e-3, 2e-3, w[axis]).astype(dtype),
    }
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    inputs = {"x": random.standard_normal(x).astype(dtype)}
    return model, inputs, ReferenceEvaluator(model).run(None, inputs)


def check(layer, *flags, limit=1e-5):
    model, inputs, expected = layer
    with compile_model(model, "cuda", *flags, simulate=True) as compiled:
        assert all(stack == local == 0 for _, stack, local in resources_of(compiled.path))
        # On hardware, tensor cores keep about 14 bits of each short sum.
        counts = run_counted(compiled, inputs, expected, limit, gpu_limit=max(limit, 5e-4))
        return counts, compiled.report


def test_a_quantised_layer_multiplies_its_codes_on_tensor_cores():
    counts, report = check(quantised("MatMul", (70, 200), (200, 136), 1), "--arch=sm_89")
    assert counts.tensor_core_share > 0.95
    assert report["weights_bytes"] < 1.7 * 200 * 136


@slow
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    "kernel", ["tiles block_tile=128x128.*cluster=2", "tiles.*teams=2", "stream"]
)
def test_hopper_multiplies_them_with_wgmma(tmp_path, kernel, dtype):
    layer = quantised("MatMul", (200, 8208), (8208, 136), 1, dtype)
    flags = pinned(layer[0], tmp_path, {"z": "warpgroup_" + kernel}, "--arch=sm_90a")
    counts, _ = check(layer, *flags, limit=1e-5 if dtype == np.float32 else 2e-3)
    assert counts["warpgroup_flops"] >= 2 * 200 * 8208 * 136


@slow
@pytest.mark.parametrize("channels", [3, 128])
@pytest.mark.parametrize("arch", ["sm_89", "sm_90a"])
def test_a_quantised_convolution(arch, channels):
    operator = "Conv <pads = [1, 1, 1, 1]>"
    layer = quantised(operator, (2, channels, 12, 12), (64, channels, 3, 3), 0)
    assert check(layer, f"--arch={arch}")[0].tensor_core_share > 0.9


@slow
def test_one_row_and_a_scale_along_k_convert_the_weights_as_they_are_read():
    for layer in (
        quantised("MatMul", (1, 256), (256, 136), 1),
        quantised("MatMul", (40, 256), (256, 136), 0),
    ):
        counts, report = check(layer, "--arch=sm_89")
        assert counts["tensor_core_flops"] == 0
        assert report["weights_bytes"] < 1.7 * 256 * 136
