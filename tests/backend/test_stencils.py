"""Convolutions with few filters in a group."""

import numpy as np
import pytest

from support import compile_model, reference_outputs, relative_error
from support.operator_model import OperatorModel

# An image's shape, the filters' shape, and attributes.
CASES = [
    ((2, 20, 15, 17), (20, 1, 3, 3), {"pads": [1, 0, 1, 2]}),
    ((1, 24, 19, 23), (24, 1, 5, 5), {"pads": [2] * 4, "strides": [2, 3]}),
    ((1, 18, 12, 11), (18, 1, 13, 13), {"pads": [6] * 4}),
    ((1, 16, 14, 14), (32, 1, 3, 2), {"pads": [3] * 4, "dilations": [3, 2]}),
    ((2, 17, 70), (17, 1, 35), {"pads": [34, 0]}),
    ((1, 16, 4, 6, 9), (16, 1, 3, 3, 3), {"pads": [1] * 6}),
    ((1, 3, 21, 50), (3, 1, 7, 7), {"pads": [3] * 4}),
    ((1, 6, 9, 40), (2, 3, 3, 3), {"pads": [1] * 4}),
]


def convolve(m, image, channels, filters, attributes, live=False):
    weights = m.random_input(*filters) if live else m.random(*filters)
    group = channels // filters[1]
    return m.node("Conv", image, weights, m.random(filters[0]), group=group, **attributes)


def pointwise(m, image, channels, rank):
    return m.node("Conv", image, m.random(channels, channels, *[1] * (rank - 2)) / channels)


def test_a_stencil_stays_within_padding_that_is_stored(target):
    m = OperatorModel()
    padded = m.node("Pad", m.random_input(1, 1, 20, 37), [0, 0, 1, 1] * 2)
    m.output("Identity", padded)
    m.output("Conv", padded, m.random_input(1, 1, 3, 3))
    m.check(target)


@pytest.mark.parametrize("live", [False, True])
def test_stencils_read_an_input_as_it_lies(target, live):
    m = OperatorModel()
    for shape, filters, attributes in CASES:
        m.output("Relu", convolve(m, m.random_input(*shape), shape[1], filters, attributes, live))
    kernels = m.check(target, tolerance=1e-4).report["kernels"]
    if target == "cpu":
        assert [each["template"] for each in kernels if "schedule" in each] == ["stencil"] * len(
            CASES
        )


def test_stencils_between_layers(target):
    m = OperatorModel()
    for shape, filters, attributes in CASES:
        image = m.node("Relu", pointwise(m, m.random_input(*shape), shape[1], len(shape)))
        result = convolve(m, image, shape[1], filters, attributes)
        m.output("Relu", pointwise(m, result, filters[0], len(shape)))
    m.check(target, tolerance=1e-4)


def test_what_is_not_finite_stays_within_its_windows(target):
    m = OperatorModel()
    pixels = m.random(1, 16, 12, 20)
    pixels[0, 3, 5, 19], pixels[0, 15, 11, 0] = np.nan, np.inf
    for image in (
        m.input(pixels),
        m.node("Transpose", m.input(pixels.transpose(0, 2, 3, 1).copy()), perm=[0, 3, 1, 2]),
    ):
        m.output("Conv", image, m.random(16, 1, 5, 5), group=16, pads=[2] * 4)
    m.check(target)


@pytest.mark.parametrize(("precision", "limit"), [("model", 1e-5), ("bf16", 2e-2)])
def test_one_stencil_serves_every_size_in_range(target, precision, limit):
    m = OperatorModel()
    x = m.input(m.random(1, 24, 1, 1), ["n", 24, "h", "w"])
    for image in (x, m.node("Relu", pointwise(m, x, 24, 4))):
        m.output("Conv", image, m.random(24, 1, 7, 7), group=24, pads=[3] * 4)
        m.output("Conv", image, m.random(24, 1, 3, 3), group=24, pads=[1] * 4, strides=[2, 2])
    bounds = "--dim=n=1..2", "--dim=h=1..300", "--dim=w=1..300"
    model = compile_model(m.proto(), target, "--precision", precision, *bounds)
    for n, h, w in [(1, 1, 1), (2, 9, 17), (1, 35, 4)] + [(1, 131, 150)] * (target == "cpu"):
        inputs = {"x0": m.random(n, 24, h, w)}
        for actual, expected in zip(
            model.run(inputs), reference_outputs(m.proto(), inputs), strict=True
        ):
            assert relative_error(actual, expected) < limit, (n, h, w)


def expand(m, image, channels, expanded, window=1):
    filters = m.random(expanded, channels, window, window) / channels
    result = m.node("Conv", image, filters, m.random(expanded), pads=[window // 2] * 4)
    return m.node("Mul", result, m.node("Sigmoid", result))


def stages(compiled):
    """The number of convolutions in each stencil."""
    kernels = [each for each in compiled.report["kernels"] if each["template"] == "stencil"]
    return [[node["op"] for node in each["nodes"]].count("Conv") for each in kernels]


@pytest.mark.parametrize(
    ("shape", "expanded", "window", "attributes"),
    [
        ((1, 8, 56, 56), 96, 3, {"pads": [1] * 4, "strides": [2, 2]}),
        ((2, 5, 45, 61), 53, 5, {"pads": [2, 0, 3, 4], "strides": [2, 2]}),
        ((1, 4, 300, 11), 96, 3, {"strides": [3, 2]}),
        ((1, 6, 70, 70), 48, 3, {"pads": [2] * 4, "dilations": [2, 2]}),
    ],
)
def test_a_stencil_computes_the_large_image_that_only_it_reads(shape, expanded, window, attributes):
    m = OperatorModel()
    image = expand(m, m.random_input(*shape), shape[1], expanded)
    result = convolve(m, image, expanded, (expanded, 1, window, window), attributes)
    m.output("Conv", m.node("Relu", result), m.random(8, expanded, 1, 1) / expanded)
    assert stages(m.check("cpu", tolerance=1e-4)) == [2]


def test_an_image_that_another_node_reads_is_stored():
    m = OperatorModel()
    image = expand(m, m.random_input(1, 8, 56, 56), 8, 96)
    m.output("Conv", image, m.random(96, 1, 3, 3), group=96, pads=[1] * 4, strides=[2, 2])
    m.output("GlobalMaxPool", image)
    assert stages(m.check("cpu", tolerance=1e-4)) == [1]


@pytest.mark.parametrize("window", [1, 3])
def test_two_stages_serve_every_size_in_range(window):
    m = OperatorModel()
    image = expand(m, m.input(m.random(1, 3, 1, 1), ["n", 3, "h", "w"]), 3, 40, window)
    m.output("Conv", image, m.random(40, 1, 3, 3), group=40, pads=[1] * 4, strides=[2, 2])
    model = compile_model(m.proto(), "cpu", "--dim=n=1..2", "--dim=h=1..200", "--dim=w=1..200")
    assert stages(model) == [2]
    assert model.report["arena_bytes"] < 2 * 200 * 200 * 40 * 4 / 2
    for n, h, w in [(1, 1, 1), (2, 9, 17), (1, 35, 4), (2, 200, 199)]:
        inputs = {"x0": m.random(n, 3, h, w)}
        (expected,) = reference_outputs(m.proto(), inputs)
        assert relative_error(model.run(inputs)[0], expected) < 1e-5, (n, h, w)


@pytest.mark.parametrize(
    ("shape", "window", "attributes"),
    [
        ((1, 32, 23, 31), (3, 13), {"pads": [1, 6, 1, 6]}),
        ((1, 3, 8001), (25,), {"pads": [24, 0], "dilations": [2]}),
        ((1, 16, 5, 14, 61), (3, 3, 3), {"pads": [1] * 6, "strides": [1, 1, 2]}),
    ],
)
def test_a_gpu_shares_loads_in_any_window_and_width(cuda, shape, window, attributes):
    m = OperatorModel()
    image = m.random_input(*shape)
    m.output("Relu", convolve(m, image, shape[1], (shape[1], 1, *window), attributes))
    kernels = m.check(cuda, "--arch=sm_75", tolerance=1e-4).report["kernels"]
    assert kernels[-1]["template"] == "depthwise"
