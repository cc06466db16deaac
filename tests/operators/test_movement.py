import numpy as np
import pytest

import salicon
from support import compile_model
from support.operator_model import OperatorModel


def test_layout_operators_move_elements_exactly(target):
    model = OperatorModel()
    x = model.random_input(2, 8, 4, 6)
    model.output("Transpose", x)
    model.output("Reshape", model.node("Transpose", x, perm=[0, 2, 3, 1]), [0, -1, 4])
    model.output("Flatten", x, axis=-1)
    model.output("Squeeze", model.node("Unsqueeze", x, [0, -2]))
    model.output("Tile", x, [2, 1, 1, 3])
    model.output("Concat", x, model.random(2, 8, 1, 6), model.node("Neg", x), axis=-2)
    model.output("Split", x, axis=1, num_outputs=3, results=3)
    model.output("Split", x, [1, 0, 5], axis=3, results=3)
    model.output("Slice", x, [1, -1], [100, -6], [1, -1], [3, -2])
    model.output("SpaceToDepth", x, blocksize=2)
    for mode in ["DCR", "CRD"]:
        model.output("DepthToSpace", x, blocksize=2, mode=mode)
    model.output("Trilu", x)
    model.output("Trilu", x, model.input(np.array(-1)), upper=0)
    model.output("Dropout", x)
    model.output("CenterCropPad", x, [7, 3], axes=[2, 3])
    model.check(target, tolerance=0)


def test_pads_work_in_every_mode(target):
    model = OperatorModel()
    x = model.random_input(2, 4, 5)
    for mode in ["constant", "reflect", "edge", "wrap"]:
        model.output("Pad", x, [0, 1, 3, 0, 2, 0], mode=mode)
        model.output("Pad", x, [2, 1], None, [-1], mode=mode)
    model.output("Pad", x, [0, -1, 2, 0, 1, -2], 1.5)
    model.output("Pad", x, [0, -1, 2, 0, 1, -2], mode="edge")
    model.output("Pad", x, [1, 0, 0, 0, 0, 2], model.random_input())
    model.check(target, tolerance=0)


def test_gathers_wrap_negative_indices(target):
    model = OperatorModel()
    x = model.random_input(3, 4, 5)
    for indices in [-1, [3, 2, 1], [[0, -1], [2, 2]], model.input(np.int32([[1, -4, 3]]))]:
        model.output("Gather", x, indices, axis=1)
    model.output("Gather", model.random(9, 4), model.input(np.int64([[8, -9], [0, 4]])))
    model.output("GatherElements", x, model.input(np.int64([[[1, -1], [0, 3]]] * 2)), axis=1)
    model.output("GatherND", x, model.input(np.int64([[2, -1], [0, 1]])))
    model.output("GatherND", x, model.input(np.int64([[1], [-2], [0]])), batch_dims=1)
    model.output("OneHot", model.input(np.int64([1, -1, 7])), 4, [0.5, 2.0], axis=0)
    model.check(target, tolerance=0)


def test_an_index_out_of_range_fails_that_run_only(target):
    model = compile_model(
        "g (float[3] x, int64[2] i) => (float[2] y) { [lookup] y = Gather(x, i) }", target
    )
    x = np.float32([5, 6, 7])
    with pytest.raises(salicon.Error, match="index is out of range"):
        model.run({"x": x, "i": np.int64([0, 3])})
    assert model.run({"x": x, "i": np.int64([-3, 2])})[0].tolist() == [5, 7]


def test_operators_follow_dimensions_known_only_at_run_time(target):
    model = OperatorModel()
    x = model.input(model.random(3, 4, 7, 6), ["n", 4, "h", 6])
    shape = model.node("Shape", x)
    height = model.node("Gather", shape, 2)
    model.output("Reshape", x, model.node("Concat", model.node("Shape", x, end=1), [-1], axis=0))
    model.output("Range", 1, height, 2)
    model.output("Size", x)
    model.output("ConstantOfShape", shape)
    model.output("Slice", x, [1], [-2], [2])
    model.output("Pad", x, [2, 1], None, [2], mode="reflect")
    model.output("Resize", x, None, [1, 1, 2, 2.0])
    model.output("Resize", x, None, [1, 1, 1.5, 1], mode="linear")
    model.output("AveragePool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1)
    model.output("Conv", x, model.random(2, 4, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER")
    model.output("ConvTranspose", x, model.random(4, 2, 4, 4), strides=[2, 2], pads=[1] * 4)
    model.check(target, "--dim", "n=1..4", "--dim", "h=4..16")
