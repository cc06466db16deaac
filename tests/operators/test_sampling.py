import itertools

import numpy as np
import torch

from support import compile_model
from support.operator_model import OperatorModel

PADDINGS = ["zeros", "border", "reflection"]


def test_grid_samples_match_pytorch(target):
    kinds = list(itertools.product(["nearest", "linear", "cubic"], PADDINGS, [0, 1]))
    results = ", ".join(f"float[n,3,4,5] y{i}" for i in range(len(kinds)))
    nodes = "\n".join(
        f'y{i} = GridSample<mode = "{mode}", padding_mode = "{padding}", align_corners = {aligned}>'
        "(x, grid)"
        for i, (mode, padding, aligned) in enumerate(kinds)
    )
    source = f"g (float[n,3,h,6] x, float[n,4,5,2] grid) => ({results}) {{ {nodes} }}"
    random = np.random.default_rng(0)
    x = random.standard_normal((2, 3, 7, 6), np.float32)
    grid = random.standard_normal((2, 4, 5, 2), np.float32) * 1.5
    model = compile_model(source, target, "--dim", "n=1..3", "--dim", "h=1..9")
    for actual, kind in zip(model.run({"x": x, "grid": grid}), kinds, strict=True):
        mode, padding, aligned = kind
        mode = mode if mode == "nearest" else f"bi{mode}"
        expected = torch.nn.functional.grid_sample(
            torch.from_numpy(x), torch.from_numpy(grid), mode, padding, bool(aligned)
        )
        np.testing.assert_allclose(actual, expected, atol=2e-5, err_msg=str(kind))


def test_regions_may_be_tiny_huge_or_outside_the_image(target):
    model = OperatorModel()
    image = model.input(model.random(2, 5, 9, 11), [2, 5, "h", 11])
    corners = np.float32(
        [[1, 2, 17, 15], [4, 4, 4, 4], [-70, -95, 160, 133], [30, 40, 55, 60], [3.3, 0, 4, 17.9]]
    )
    regions = model.input(corners, ["regions", 4])
    images = model.input(np.int64([0, 1, 1, 0, 1]), ["regions"])
    shape = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    for mode, ratio in itertools.product(["avg", "max"], [0, 2]):
        model.output("RoiAlign", image, regions, images, mode=mode, sampling_ratio=ratio, **shape)
    shape["coordinate_transformation_mode"] = "output_half_pixel"
    model.output("RoiAlign", image, regions, images, **shape)
    numbered = model.input(np.float32(np.c_[[0, 1, 1, 0, 1], corners]))
    model.output("MaxRoiPool", image, numbered, pooled_shape=[2, 3], spatial_scale=0.5)
    model.check(target, "--dim", "regions=0..8", "--dim", "h=1..9")


def test_deformable_convolutions_take_groups_and_masks(target):
    model = OperatorModel()
    x = model.random_input(2, 4, 6, 5)
    offsets, mask = model.random_input(2, 24, 3, 4), model.random_input(2, 12, 3, 4)
    geometry = {"strides": [2, 1], "pads": [1, 0, 0, 1], "dilations": [1, 2], "offset_group": 2}
    filters = model.random(6, 2, 3, 2)
    model.output("DeformConv", x, filters, offsets, model.random(6), mask, group=2, **geometry)
    model.output("DeformConv", x, model.random(3, 4, 3, 2), offsets, **geometry)
    model.check(target, by_specification=True)


def test_regions_are_pooled_by_one_kernel_that_waits_for_nothing(target):
    model = OperatorModel()
    image = model.random(2, 48, 12, 10)
    image[0, 3, 11, 9] = np.inf
    corners = model.input(np.float32([[1, 2, 7, 9], [0.5, 0.5, 4.5, 4.5], [6, 1, 2, 0]]))
    images = model.input(np.int64([1, 0, 1]))
    model.output("RoiAlign", model.input(image), corners, images, output_height=4, output_width=4)
    templates = [kernel["template"] for kernel in model.check(target).report["kernels"]]
    assert templates[1:] == ["roi_align"]


def test_grid_samples_of_many_channels_match_onnxruntime(target):
    model = OperatorModel()
    model.output("GridSample", model.random_input(2, 20, 7, 6), model.random_input(2, 5, 9, 2))
    model.check(target)
