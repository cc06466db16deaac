"""The short forms of activations whose results are rounded to 16 bits."""

import math

import ml_dtypes
import numpy as np
import pytest

from support import compile_library, compile_model

pytestmark = pytest.mark.usefixtures("cuda")


def logistic(x):
    return 1 / (1 + np.exp(-x))


ACTIVATIONS = {
    "gelu": ("Gelu", lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2),
    "tanh_gelu": (
        'Gelu <approximate = "tanh">',
        lambda x: x * logistic(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)),
    ),
    "sigmoid": ("Sigmoid", logistic),
    "silu": ("Swish", lambda x: x * logistic(x)),
}


@pytest.mark.parametrize(
    ("name", "dtype", "smallest"),
    # Below this, only the absolute error counts. Fp32's own GELU cancels to nothing far above it.
    [("float16", np.float16, 0), ("bfloat16", ml_dtypes.bfloat16, 1e-10)],
)
def test_every_16_bit_input_is_within_a_twentieth_of_a_last_place_of_rounding(
    name, dtype, smallest, tmp_path
):
    inputs = ", ".join(f"{name}[65536] x_{each}" for each in ACTIVATIONS)
    outputs = ", ".join(f"{name}[] {each}" for each in ACTIVATIONS)
    nodes = "\n".join(f"{each} = {node} (x_{each})" for each, (node, _) in ACTIVATIONS.items())
    text = f"""<ir_version: 10, opset_import: ["" : 24]>
    g ({inputs}) => ({outputs}) {{ {nodes} }}"""
    model = compile_model(text, "cuda", f"--emit-source={tmp_path}")
    kernels = (tmp_path / "model.cu").read_text().split('extern "C"', 1)[1]
    assert "erff" not in kernels
    assert "expf" not in kernels

    x = np.arange(65536, dtype=np.uint16).view(dtype)
    results = model.run({f"x_{each}": x for each in ACTIVATIONS})
    for result, (_, exact) in zip(results, ACTIVATIONS.values(), strict=True):
        with np.errstate(all="ignore"):
            actual, expected = result.astype(np.float64), exact(x.astype(np.float64))
        finite = np.isfinite(expected)
        assert np.array_equal(actual[~finite], expected[~finite], equal_nan=True)
        actual, expected = actual[finite], expected[finite]
        limits = ml_dtypes.finfo(dtype)
        sizes = np.maximum(np.abs(expected), float(limits.smallest_normal))
        last_place = np.exp2(np.floor(np.log2(sizes))) * float(limits.eps)
        allowed = np.where(np.abs(expected) < smallest, smallest, 0.55 * last_place)
        assert (np.abs(actual - expected) <= allowed).all()
        assert np.array_equal(np.signbit(actual), np.signbit(expected))


def test_a_result_in_fp32_or_before_a_sum_keeps_the_long_form(tmp_path):
    text = """<ir_version: 10, opset_import: ["" : 24]>
    g (float[64] x, float[32] z) => (float[] wide, float16[] narrow) {
      wide = Gelu (x)
      gate = Sigmoid (z)
      difference = Sub (gate, z)
      narrow = Cast <to = 10> (difference)
    }"""
    compile_library(text, "cuda", tmp_path / "libmodel.so", f"--emit-source={tmp_path}")
    kernels = (tmp_path / "model.cu").read_text().split('extern "C"', 1)[1]
    assert "erff" in kernels
    assert "expf" in kernels
