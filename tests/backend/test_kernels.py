"""What the kernels promise beyond right results on static shapes."""

import math

import numpy as np
import pytest

from support import compile_library, compile_model, reference_outputs, relative_error

LAYERS = """
g (float[n,8,h,w] x, float[16,8,3,3] filters, float[16,1,3,3] taps, float[n,k,m] a, float[n,m,k] b)
    => (float[] image, float[] pooled, float[] product) {
  features = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, filters)
  active = Relu(features)
  smooth = Conv<pads = [1, 1, 1, 1], group = 16>(active, taps)
  image = Concat<axis = 1>(smooth, active)
  pooled = GlobalAveragePool(image)
  scores = MatMul(a, b)
  product = Softmax(scores)
}"""
RANGES = ["n=1..3", "h=1..20", "w=1..20", "k=1..70", "m=1..40"]

LAYER = """
g (float[1,64,16,16] x, float[64,64,3,3] filters) => (float[] y) {
  features = Conv<pads = [1, 1, 1, 1]>(x, filters)
  y = Relu(features)
}"""


def random_inputs(**shapes):
    random = np.random.default_rng(0)
    return {name: random.normal(0, 0.5, shape).astype("f") for name, shape in shapes.items()}


@pytest.mark.parametrize(("precision", "limit"), [("model", 1e-5), ("fp16", 1e-2)])
def test_one_library_serves_every_size_in_range(target, precision, limit):
    bounds = [f"--dim={each}" for each in RANGES]
    model = compile_model(LAYERS, target, "--precision", precision, *bounds)
    for n, h, w, k, m in [(1, 1, 1, 1, 1), (2, 7, 12, 33, 17), (3, 20, 20, 70, 40)]:
        inputs = random_inputs(
            x=(n, 8, h, w), filters=(16, 8, 3, 3), taps=(16, 1, 3, 3), a=(n, k, m), b=(n, m, k)
        )
        for actual, expected in zip(
            model.run(inputs), reference_outputs(LAYERS, inputs), strict=True
        ):
            assert relative_error(actual, expected) < limit, (n, h, w, k, m)


@pytest.mark.parametrize("arch", ["sm_75", "sm_80"])
def test_an_fp16_convolution_multiplies_on_tensor_cores(cuda, arch):
    model = compile_model(LAYER, cuda, "--precision=fp16", f"--arch={arch}", simulate=True)
    inputs = random_inputs(x=(1, 64, 16, 16), filters=(64, 64, 3, 3))
    model.simulator.reset_counters()
    assert relative_error(model.run(inputs)[0], reference_outputs(LAYER, inputs)[0]) < 1e-3
    counters = model.simulator.counters()
    assert counters["tensor_core_flops"] == 2 * (16 * 16) * 64 * (64 * 3 * 3)
    assert counters["shared_wavefronts"] == counters["shared_wavefronts_ideal"]


def test_an_elementwise_kernel_moves_sixteen_bytes_at_a_time(cuda, tmp_path):
    text = "g (float[3,100] x) => (float[3,100] y) { y = Relu(x) }"
    machine_code = compile_library(text, cuda, tmp_path / "librelu.so").read_bytes()
    # A kernel that may start before its predecessor ends cannot use the read-only cache.
    assert b"ld.global.nc.v4." in machine_code or b"ld.global.v4." in machine_code
    assert b"st.global.v4." in machine_code


@pytest.mark.parametrize(
    ("operator", "reference"),
    [("Exp", np.exp), ("Tanh", np.tanh), ("Erf", np.vectorize(math.erf))],
)
def test_vector_math_is_within_four_units_in_the_last_place(operator, reference):
    sizes = np.concatenate([np.geomspace(1e-20, 87, 20_000), np.linspace(0, 5, 20_000)])
    x = np.concatenate([sizes, -sizes, [np.inf, -np.inf, np.nan]]).astype("f")
    text = f"g (float[{x.size}] x) => (float[] y) {{ y = {operator}(x) }}"
    (y,) = compile_model(text, "cpu").run({"x": x})
    np.testing.assert_allclose(y, reference(x.astype("d")), rtol=4 * np.finfo("f").eps)
