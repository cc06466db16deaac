"""A faster algorithm for a convolution differs from the direct one only by rounding."""

import numpy as np
import pytest

from support import compile_model, reference_outputs
from support.counted import with_weights
from support.operator_model import OperatorModel


def test_a_mask_is_dilated_and_counted_exactly():
    m = OperatorModel()
    mask = np.zeros((1, 32, 16, 16), np.float32)
    mask[0, :, 5, 6] = 1
    counts = m.node("Conv", m.input(mask), np.ones((32, 32, 3, 3), np.float32), pads=[1] * 4)
    m.output("Greater", counts, 0.0)
    m.check("cpu")


@pytest.mark.parametrize(
    ("filters", "image", "attributes"),
    [
        ((36, 48, 3, 3), (18, 17), "pads = [1, 1, 1, 1]"),
        ((96, 96, 5, 3), (30, 21), "strides = [1, 2]"),
        ((256, 256, 3, 3), (19, 24), "pads = [1, 1, 1, 1]"),
        ((384, 384, 5), (90,), "pads = [2, 2]"),
    ],
)
def test_what_is_not_finite_stays_within_its_window(filters, image, attributes):
    shape = (1, filters[1], *image)
    text = f"""g (float{list(shape)} x) => (float[] y) {{ y = Conv <{attributes}> (x, w, bias) }}"""
    proto = with_weights(text, w=filters, bias=filters[:1])
    with compile_model(proto, "cpu", "--arch=x86-64-v2") as model:
        assert len(model.report["kernels"]) >= 3, "it was convolved directly"
        for odd in (np.nan, np.inf, -np.inf):
            x = np.random.default_rng(1).standard_normal(shape, np.float32)
            x[(0, 3, *(5 for _ in image))] = x[(0, -1, *(-1 for _ in image))] = odd
            (expected,) = reference_outputs(proto, {"x": x})
            np.testing.assert_allclose(model.run({"x": x})[0], expected, atol=2e-4)


def test_filters_that_only_a_run_knows_have_the_same_fallback():
    m = OperatorModel()
    x = m.random(8, 64, 18, 17)
    x[2, 7, 9, 9], x[5, 0, 0, 16] = np.nan, np.inf
    m.output("Conv", m.input(x), m.input(m.random(72, 64, 3, 3) / 24), pads=[1] * 4)
    m.check("cpu", "--arch=x86-64-v2", tolerance=1e-4)
