import numpy as np
import pytest

from support import compile_model
from support.operator_model import OperatorModel

COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"]
COORDINATES += ["asymmetric"]


def test_nearest_picks_the_same_pixels_as_onnxruntime(target):
    model = OperatorModel()
    x = model.random_input(1, 2, 5, 6)
    for coordinates in COORDINATES:
        for rounding in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]:
            method = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
            model.output("Resize", x, None, [1, 1, 2, 0.5], **method)
            model.output("Resize", x, None, None, [1, 2, 8, 24], **method)
    model.check(target, tolerance=0)


def test_interpolation_matches_onnxruntime(target):
    model = OperatorModel()
    x = model.random_input(1, 2, 5, 6)
    for mode in ["linear", "cubic"]:
        for coordinates in COORDINATES:
            method = {"coordinate_transformation_mode": coordinates, "mode": mode}
            model.output("Resize", x, None, [1, 1, 2, 0.7], **method)
        model.output("Resize", x, None, None, [1, 2, 1, 9], mode=mode)
    model.output("Resize", model.random_input(1, 2, 5), None, [1, 1, 3.0], mode="linear")
    volume = model.random_input(1, 1, 2, 3, 4)
    model.output("Resize", volume, None, None, [1, 1, 4, 5, 3], mode="linear")
    model.check(target)


def test_rarer_resize_attributes_follow_the_specification(target):
    model = OperatorModel()
    x = model.random_input(1, 1, 6, 7)
    model.output("Resize", x, None, [1, 1, 0.5, 0.4], mode="linear", antialias=1)
    model.output("Resize", x, None, None, [4], axes=[3], mode="cubic", antialias=1)
    cubic = {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5}
    model.output("Resize", x, None, [2.0], axes=[2], **cubic)
    for policy in ["not_larger", "not_smaller"]:
        model.output("Resize", x, None, None, [9, 4], axes=[2, 3], keep_aspect_ratio_policy=policy)
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    model.output(
        "Resize", x, [0.3, 0.2, 1.3, 0.7], None, [4, 3], axes=[2, 3], mode="linear", **crop
    )
    model.check(target, by_specification=True)


@pytest.mark.parametrize(("opset", "operator"), [(9, "Upsample"), (10, "Resize")])
def test_resizing_before_opset_11_is_asymmetric(target, opset, operator):
    model = OperatorModel(opset)
    x = model.random_input(1, 2, 3, 4)
    for mode in ["nearest", "linear"]:
        model.output(operator, x, [1, 1, 2, 1.5], mode=mode)
    model.check(target)


def test_antialiasing_and_aspect_ratios_follow_dimensions(target):
    model = OperatorModel()
    x = model.input(model.random(1, 2, 23, 9), [1, 2, "h", "w"])
    for policy in ["stretch", "not_larger", "not_smaller"]:
        method = {"mode": "linear", "antialias": 1, "keep_aspect_ratio_policy": policy}
        model.output("Resize", x, None, None, [6, 12], axes=[2, 3], **method)
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "mode": "linear"}
    model.output("Resize", x, model.input(np.float32([0.1, 0.9])), None, [4], axes=[2], **crop)
    model.check(target, "--dim", "h=2..40", "--dim", "w=2..40", by_specification=True)


def test_the_first_upsample_takes_a_scale_for_each_side(target):
    source = """<ir_version: 3, opset_import: ["" : 6]>
    g (float[1,1,1,2] x) => (float[1,1,2,4] y) {
      y = Upsample<height_scale = 2.0, width_scale = 2.0, mode = "bilinear">(x)
    }"""
    (y,) = compile_model(source, target).run({"x": [[[[1, 3]]]]})
    assert y.tolist() == [[[[1, 2, 3, 3]] * 2]]


def test_opset_10_rounds_up_where_an_axis_shrinks(target):
    model = OperatorModel(opset=10)
    x = model.random_input(1, 1, 5, 7)
    for scales in ([1, 1, 0.6, 0.6], [1, 1, 1.7, 0.3]):
        model.output("Resize", x, scales, mode="nearest")
    model.check(target)


@pytest.mark.parametrize("antialias", [0, 1])
def test_an_open_axis_takes_few_kernels_for_its_indices_and_weights(antialias):
    model = OperatorModel()
    image = model.input(model.random(1, 2, 30, 41), [1, 2, "h", "w"])
    model.output("Resize", image, None, None, [1, 2, 12, 20], mode="linear", antialias=antialias)
    assert len(model.check("cpu", "--dim=h=1..64", "--dim=w=1..64").report["kernels"]) <= 10
