"""Transposes, strided accesses, scans and pools, at sizes either side of their tiles."""

import numpy as np
import pytest

from support import compile_model
from support.operator_model import OperatorModel


def templates_of(model):
    return [kernel["template"] for kernel in model.report["kernels"]]


def transposes():
    m = OperatorModel()
    for dtype in (np.float32, np.float64, np.float16, np.uint8):
        m.output("Transpose", m.input((np.abs(m.random(37, 50)) * 20).astype(dtype)))
    m.output("Transpose", m.input(m.random(64, 32) > 0))
    m.output("Transpose", m.random_input(2, 3, 19, 21), perm=[0, 2, 3, 1])
    m.output("Transpose", m.random_input(2, 9, 7, 40), perm=[0, 3, 1, 2])
    m.output("Transpose", m.random_input(18, 5, 33))
    m.output("Relu", m.node("Add", m.node("Transpose", m.random_input(48, 70)), m.random(70, 1)))
    return m


@pytest.mark.parametrize("arch", ["native", "x86-64-v2"])
def test_the_cpu_transposes_tiles_in_registers(arch):
    assert set(templates_of(transposes().check("cpu", f"--arch={arch}"))) == {"transpose"}


def test_a_transpose_of_open_extents(target):
    text = "g (float[2, h, w] x) => (float[] y) { y = Transpose<perm = [0, 2, 1]>(x) }"
    model = compile_model(text, target, "--dim=h=0..100", "--dim=w=1..100")
    assert templates_of(model) == ["transpose"]
    for h, w in ((0, 3), (1, 1), (16, 32), (17, 15), (100, 67)):
        x = np.arange(2 * h * w, dtype=np.float32).reshape(2, h, w)
        assert np.array_equal(model.run({"x": x})[0], x.transpose(0, 2, 1))


@pytest.mark.parametrize("arch", ["native", "x86-64-v2"])
def test_elements_that_lie_close_are_reached_by_shuffles(arch):
    m = OperatorModel()
    for dtype in (np.float32, np.float64, np.uint8):
        x = m.input((np.abs(m.random(3, 211)) * 20).astype(dtype))
        for start, end, step in ((1, 211, 2), (0, 211, 3), (210, -212, -1), (209, 0, -4)):
            m.output("Slice", x, [start], [end], [1], [step])
    m.output("Tile", m.random_input(3, 50), [2, 3])
    m.output("Concat", *(m.random_input(77, 1) for _ in range(3)), axis=1)
    m.output("DepthToSpace", m.random_input(1, 32, 5, 12), blocksize=4, mode="CRD")
    image = m.random_input(1, 2, 9, 75)
    m.output("MaxPool", image, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    m.output("ReduceMean", m.random_input(101, 3), [1])
    m.output("Softmax", m.random_input(101, 2))
    m.check("cpu", f"--arch={arch}")


def test_scans_along_every_axis(target):
    m = OperatorModel()
    for shape in ((3, 70, 5), (2, 9, 300), (140, 1, 2)):
        x = m.input(m.random(*shape).round())
        for axis in range(3):
            m.output("Relu", m.node("CumSum", x, axis, reverse=axis % 2))
    m.output("CumSum", m.input(np.arange(12000).reshape(6000, 2)), 0, exclusive=1)
    m.output("CumSum", m.input(m.random(5, 37, dtype=np.float64)), 1)
    assert "scan" in templates_of(m.check(target))


def test_a_scan_of_an_open_length(target):
    text = "g (int64[2, n] x) => (int64[] y) <int64 axis = {1}> { y = CumSum(x, axis) }"
    model = compile_model(text, target, "--dim=n=0..10000000")
    for n in (0, 1, 127, 1024, 1025, 5000):
        x = np.random.default_rng(n).integers(-9, 10, (2, n))
        assert np.array_equal(model.run({"x": x})[0], x.cumsum(1))


def test_sums_down_columns(target):
    m = OperatorModel()
    for width in (64, 100, 257, 300):
        m.output("ReduceSum", m.input(m.random(90, width).round()), [0])
    m.check(target)


def test_large_windows_are_pooled_an_axis_at_a_time(target):
    m = OperatorModel()
    image = m.random_input(2, 3, 20, 23)
    m.output("MaxPool", image, kernel_shape=[13, 9], pads=[6, 4, 6, 2])
    m.output("AveragePool", image, kernel_shape=[11, 11], pads=[5] * 4, strides=[2, 1])
    m.output("MaxPool", m.random_input(1, 2, 6, 7, 9), kernel_shape=[3, 3, 3], dilations=[2, 1, 1])
    assert len(m.check(target).report["kernels"]) == 7
