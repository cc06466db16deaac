import numpy as np
import pytest
from onnx import helper

import salicon
from salicon import backend
from support.compiler import to_proto

RESHAPE = """g (float[n,4] x, int64[2] "new shape", float scale) => (float[a,b] y) {
  moved = Reshape(x, "new shape")
  y = Mul(moved, scale)
}"""


def test_only_what_decides_a_shape_is_frozen_and_a_change_compiles_again():
    prepared = backend.prepare(to_proto(RESHAPE))
    for rows, shape, scale in [(3, [2, 6], 1), (3, [2, 6], 2), (3, [6, 2], 2), (1, [2, 2], 3)]:
        x = np.arange(rows * 4, dtype=np.float32).reshape(rows, 4)
        results = prepared.run([x, np.int64(shape), np.float32(scale)])
        np.testing.assert_array_equal(results["y"], x.reshape(shape) * scale, strict=True)
    assert prepared.frozen == ["new shape"]


def test_inputs_may_be_one_array_a_list_or_a_mapping():
    prepared = backend.prepare(to_proto("g (float[2] x) => (float[2] y) { y = Neg(x) }"))
    x = np.float32([1, -2])
    for inputs in [x, [x], {"x": x}]:
        assert prepared.run(inputs)[0].tolist() == [-1, 2]
    for inputs in [[x, x], {"z": x}, x[:1]]:
        with pytest.raises(salicon.Error):
            prepared.run(inputs)


def test_a_single_node_runs_with_an_operand_left_out(target):
    node = helper.make_node("Clip", ["x", "", "most"], ["y"])
    inputs = [np.float32([1, 5]), np.float32(2)]
    (y,) = backend.run_node(node, inputs, target.upper(), simulate=True)
    assert y.tolist() == [1, 2]


def test_a_refusal_is_raised_with_the_compilers_message():
    with pytest.raises(salicon.Error, match="Frobnicate: 1 node"):
        backend.prepare(to_proto("g (float x) => (float y) { y = Frobnicate(x) }"))
