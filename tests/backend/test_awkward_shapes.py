"""Legal shapes that vendor libraries have been reported to refuse."""

import csv
from pathlib import Path

import numpy as np
import pytest

from support.operator_model import OperatorModel

END = 2**40
CONVOLUTIONS = Path(__file__).parents[1] / "fixtures" / "full_convolutions.csv"
CASES = [
    [[int(extent) for extent in cell.split("x")] for cell in row.values()]
    for row in csv.DictReader(CONVOLUTIONS.read_text().splitlines())
]


@pytest.mark.parametrize(
    "cases", [CASES[::14], pytest.param(CASES, marks=pytest.mark.slow)], ids=["some", "all"]
)
def test_full_convolutions_of_strided_images_by_flipped_kernels(target, cases):
    m = OperatorModel()
    for image_shape, kernel_shape, steps in cases:
        image = m.node("Slice", m.random_input(*image_shape), [0, 0], [END, END], [2, 3], steps)
        kernel = m.random_input(*kernel_shape)
        flipped = m.node("Slice", kernel, [-1, -1], [-END, -END], [2, 3], [-1, -1])
        m.output("Conv", image, flipped, pads=[size - 1 for size in kernel_shape[2:]] * 2)
    m.check(target)


def test_padding_nearly_as_wide_as_the_window(target):
    m = OperatorModel()
    m.output("Conv", m.random_input(5, 10, 8, 8), m.random_input(12, 10, 4, 4), pads=[3] * 4)
    pool = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1, 0, 1, 0]}
    m.output("MaxPool", m.random_input(1, 1, 2, 2), **pool)
    m.check(target)


def test_cumulative_sums_of_strided_and_flattened_tensors(target):
    m = OperatorModel()
    for shape in [(9, 14), (5, 6, 7), (2, 3000)]:
        x = m.input(np.abs(m.random(*shape)))
        for step in (1, 2, -1):
            start = [0 if step > 0 else -1] * len(shape)
            axes = list(range(len(shape)))
            view = m.node("Slice", x, start, [step * END] * len(shape), axes, [step] * len(shape))
            for axis in axes:
                m.output("CumSum", view, axis)
            m.output("CumSum", m.node("Reshape", view, [-1]), 0)
    m.check(target)


def test_padded_windows_of_elements_too_wide_for_one_register(target):
    m = OperatorModel()
    for width in [2, 3, 5, 9]:
        x = m.random_input(1, 1, 3, width, dtype=np.float64)
        for pad in [1, 2]:
            m.output("Conv", x, m.random_input(2, 1, 3, 3, dtype=np.float64), pads=[pad] * 4)
        m.output("Neg", m.node("Pad", m.input(np.arange(1, 9).reshape(2, 4)), [0, 0, 1, width]))
    m.check(target, by_specification=True)
