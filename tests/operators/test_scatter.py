import numpy as np
import pytest

import salicon
from support import compile_model, saliconc, to_file
from support.operator_model import OperatorModel

REDUCTIONS = ["add", "mul", "min", "max"]


def test_scatters_match_onnxruntime(target):
    model = OperatorModel()
    x = model.input(model.random(3, 4, 5), ["n", 4, 5])
    repeated = model.input(np.int32([[[1, -1, 1], [1, 3, 0]]] * 2))
    rows = model.input(np.int64([[[2, -1], [0, 1]], [[2, 3], [0, 1]]]))
    for reduction in REDUCTIONS:
        updates = model.random_input(2, 2, 3)
        model.output("ScatterElements", x, repeated, updates, axis=1, reduction=reduction)
        model.output("ScatterND", x, rows, model.random_input(2, 2, 5), reduction=reduction)
    model.output("ScatterElements", x, repeated, model.random_input(2, 2, 3), axis=-1)
    model.output("ScatterND", x, model.input(np.int64([[2], [-3]])), model.random_input(2, 4, 5))
    model.output("ScatterND", x, [[0, 1, 2], [2, 1, 0]], model.random_input(2))
    model.output("ScatterND", x, model.input(np.zeros((0, 2), np.int64)), model.random_input(0, 5))
    model.output("Neg", x)
    model.check(target, "--dim", "n=3..8", tolerance=1e-6)


@pytest.mark.parametrize("indices", [[[0, 3], [1, 1]], [[-3, 0], [5, 7]]])
def test_a_scatter_out_of_range_fails_that_run_only(target, indices):
    model = compile_model(
        "g (float[2,3] x, int64[2,2] i, float[2] u) => (float[2,3] y) { y = ScatterND(x, i, u) }",
        target,
    )
    inputs = {"x": np.zeros((2, 3), np.float32), "u": [1, 2]}
    with pytest.raises(salicon.Error, match="index is out of range"):
        model.run({**inputs, "i": indices})
    assert model.run({**inputs, "i": [[0, 2], [-1, 0]]})[0].tolist() == [[0, 0, 1], [2, 0, 0]]


def test_a_constant_index_out_of_range_is_refused_at_its_node(tmp_path):
    source = """g (float[3] x, float[1] u) => (float[3] y) <int64[1,1] i = {5}> {
      [put] y = ScatterND(x, i, u)
    }"""
    flags = ["--target", "cpu", "-o", tmp_path / "libput.so"]
    message = saliconc(to_file(source, tmp_path), *flags, status=1).stderr
    assert "ScatterND 'put': an index is out of range" in message


def test_cumulative_sums_follow_strided_and_flattened_views(target):
    model = OperatorModel()
    x = model.input(model.random(5, 6, 40), [5, 6, "n"])
    strided = model.node("Slice", x, [0, -1], [5, -100], [0, 2], [2, -3])
    for source in [x, strided]:
        for axis in [0, 1, -1]:
            model.output("CumSum", source, axis)
        model.output("CumSum", model.node("Reshape", source, [-1]), 0)
    for exclusive, reverse in [(1, 0), (0, 1), (1, 1)]:
        model.output("CumSum", x, 2, exclusive=exclusive, reverse=reverse)
    model.output("CumSum", model.input(np.int64([2**60, 1, -5])), 0)
    model.check(target, "--dim", "n=1..64", tolerance=1e-4)


def test_folds_and_unpools_put_elements_back(target):
    model = OperatorModel()
    columns = model.random_input(2, 3 * 6, 4 * 3)
    geometry = {"strides": [2, 3], "pads": [1, 0, 0, 2], "dilations": [2, 1]}
    model.output("Col2Im", columns, [8, 7], [2, 3], **geometry)
    x = model.random_input(2, 3, 7, 7)
    for size in [2, 3]:
        window = {"kernel_shape": [size, size], "strides": [2, 2]}
        pooled, places = model.nodes("MaxPool", x, results=2, **window)
        model.output("MaxUnpool", pooled, places, [2, 3, 7, 7], **window)
    model.output("ReverseSequence", x, model.input(np.int64([2, 1, 2])))
    model.output("ReverseSequence", x, model.input(np.int64([3, 2])), batch_axis=0, time_axis=1)
    model.check(target)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64, np.float32, np.float64])
def test_a_scattered_mean_rounds_down_and_never_overflows(target, dtype):
    is_float = np.issubdtype(dtype, np.floating)
    limits = (np.finfo if is_float else np.iinfo)(dtype)
    groups = [[limits.max] * 3, [limits.min, limits.min, 1], [limits.min, limits.max, 0], [7, 0, 0]]
    groups = np.array(groups, dtype)
    means = [sum(map(int, group)) // 3 for group in groups]
    if is_float:
        means = [sum(map(int, group)) / 3 for group in groups]
    name = {np.float32: "float", np.float64: "double"}.get(dtype, np.dtype(dtype).name)
    text = f"""<ir_version: 14, opset_import: ["" : 29]>
        g ({name}[5] x, int32[8] i, {name}[8] u) => ({name}[5] y) {{
            y = ScatterElements <reduction = "mean"> (x, i, u)
        }}"""
    inputs = {"x": np.append(groups[:, 0], dtype(5)), "u": groups[:, 1:].ravel()}
    (y,) = compile_model(text, target).run({**inputs, "i": [0, 0, 1, 1, 2, -3, 3, 3]})
    if is_float:
        np.testing.assert_allclose(y, [*means, 5], rtol=limits.eps)
    else:
        assert y.tolist() == [*means, 5]
