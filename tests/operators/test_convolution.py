import numpy as np

from support.operator_model import OperatorModel


def test_convolutions_match_onnxruntime(target):
    model = OperatorModel()
    image = model.random_input(2, 6, 9, 8)
    model.output("Conv", image, model.random(5, 6, 3, 2), model.random(5), pads=[2, 0, 1, 3])
    model.output("Conv", image, model.random(4, 3, 2, 3), group=2, dilations=[3, 2])
    model.output("Conv", image, model.random(12, 1, 3, 3), group=6, strides=[2, 3])
    model.output("Conv", image, model.random_input(3, 6, 1, 1), model.random_input(3))
    for padding in ["SAME_UPPER", "SAME_LOWER", "VALID"]:
        model.output("Conv", image, model.random(3, 6, 2, 3), auto_pad=padding, strides=[2, 2])
    model.output("Conv", model.random_input(2, 3, 11), model.random(4, 3, 4), pads=[1, 2])
    volume = model.random_input(1, 2, 4, 5, 6)
    model.output("Conv", volume, model.random(3, 2, 2, 3, 2), strides=[1, 2, 2], pads=[1] * 6)
    model.check(target)


def test_transposed_convolutions_match_onnxruntime(target):
    model = OperatorModel()
    image = model.random_input(2, 4, 4, 5)
    for window, attributes in [
        ((2, 2), {"strides": [2, 2]}),
        ((4, 4), {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
        ((3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 1]}),
        ((1, 2), {"strides": [3, 3], "output_padding": [2, 0]}),
        ((3, 2), {"dilations": [2, 3], "pads": [0, 2, 1, 0]}),
        ((3, 2), {"strides": [2, 3], "dilations": [2, 2], "group": 2}),
        ((2, 3), {"strides": [2, 1], "pads": [5, 3, 0, 3], "group": 4}),
        ((3, 4), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((3, 4), {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
        ((3, 3), {"strides": [2, 2], "output_shape": [8, 9]}),
    ]:
        bias = model.random(3 * attributes.get("group", 1))
        model.output("ConvTranspose", image, model.random(4, 3, *window), bias, **attributes)
    model.output("ConvTranspose", model.random_input(1, 2, 5), model.random(2, 3, 5), strides=[3])
    volume = model.random_input(1, 2, 2, 3, 2)
    model.output("ConvTranspose", volume, model.random(2, 2, 2, 3, 2), strides=[2, 2, 1])
    model.check(target)


def test_a_transposed_convolution_keeps_what_is_not_finite_within_its_window(target):
    model = OperatorModel()
    pixels = model.random(1, 2, 6, 7)
    pixels[0, 0, 1, 1], pixels[0, 1, 4, 5] = np.nan, np.inf
    image = model.input(pixels)
    for window, attributes in [
        ((3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 1]}),
        ((1, 2), {"strides": [3, 3]}),
        ((3, 4), {"strides": [2, 4], "dilations": [2, 3], "group": 2}),
    ]:
        model.output("ConvTranspose", image, model.random(2, 3, *window), **attributes)
    model.check(target)


def test_col2im_sums_the_windows_that_cover_each_pixel(target):
    model = OperatorModel()
    for window, strides, dilations, pads in [
        ((3, 3), (1, 1), (1, 1), (1, 1, 1, 1)),
        ((3, 2), (2, 3), (1, 1), (0, 2, 1, 0)),
        ((2, 3), (1, 2), (3, 2), (2, 0, 0, 1)),
        ((1, 5), (4, 2), (1, 1), (0, 0, 0, 0)),
    ]:
        image = np.array([8, 11])
        span = (np.array(window) - 1) * dilations + 1
        count = ((image + pads[:2] + pads[2:] - span) // strides + 1).prod()
        columns = model.random_input(2, 3 * window[0] * window[1], count)
        attributes = {"strides": strides, "dilations": dilations, "pads": pads}
        model.output("Col2Im", columns, image, np.array(window), **attributes)
    model.check(target)


def test_pools_match_onnxruntime(target):
    model = OperatorModel()
    image = model.random_input(2, 3, 7, 8)
    for attributes in [
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        {"kernel_shape": [3, 2], "pads": [2, 0, 1, 1]},
        {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1},
        {"kernel_shape": [2, 2], "strides": [2, 3], "pads": [1, 1, 1, 1], "ceil_mode": 1},
        {"kernel_shape": [2, 3], "dilations": [3, 2], "pads": [1, 1, 0, 2]},
        {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_LOWER"},
    ]:
        model.output("MaxPool", image, **attributes)
        model.output("AveragePool", image, **attributes)
        model.output("AveragePool", image, count_include_pad=1, **attributes)
    for order in [0, 1]:
        model.output("MaxPool", image, results=2, kernel_shape=[2, 3], storage_order=order)
    model.output("LpPool", image, kernel_shape=[2, 3], p=3)
    for each in [model.random_input(2, 3, 9), image, model.random_input(1, 2, 4, 3, 5)]:
        for operator in ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"]:
            model.output(operator, each)
    model.output("AveragePool", model.random_input(1, 2, 4, 3, 5), kernel_shape=[2, 2, 3])
    model.check(target)
