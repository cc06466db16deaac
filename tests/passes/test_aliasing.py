"""Values that share memory, in loops within loops."""

import numpy as np
import pytest

from support import compile_model, reference_outputs, relative_error
from support.counted import random_inputs, with_weights

# The inner loop stacks the carried value's rows in reverse, so it reads rows that it has passed.
REVERSED_ROWS = """g (float[8] x, int64 n) => (float[8] y)
    <int64 four = {4}, int64[4, 2] rows = {6, 7, 4, 5, 2, 3, 0, 1}, int64[1] flat = {8}> {
  y = Loop (n, , x) <body = outer (int64 i, bool go, float[8] v) => (bool on, float[8] next) {
    on = Identity (go)
    stack = Loop (four, ) <body = inner (int64 j, bool going) => (bool more, float[2] row) {
      more = Identity (going)
      positions = Gather (rows, j)
      taken = Gather (v, positions)
      row = Neg (taken)
    }>
    next = Reshape (stack, flat)
  }>
}"""


def test_an_inner_loop_leaves_the_carried_value_that_it_reads(target):
    x = np.arange(8, dtype=np.float32)
    with compile_model(REVERSED_ROWS, target, "--dim=n=0..3") as model:
        expected = x
        for n in range(4):
            np.testing.assert_array_equal(model.run({"x": x, "n": np.array(n)})[0], expected)
            expected = -expected.reshape(4, 2)[::-1].ravel()


BLURS = """g (float[64, 8] x) => (float[64, 8] y) <int64 three = {3}> {
  y = Loop (three, , x) <body = body (int64 i, bool go, float[64, 8] v) => (bool on, float[] next) {
    on = Identity (go)
    keys = Transpose (v)
    scores = MatMul (v, keys)
    weights = Tanh (scores)
    mixed = MatMul (weights, values)
    next = Tanh (mixed)
  }>
}"""


@pytest.mark.parametrize("arena", [6000, 10000])
def test_slices_within_a_loop_leave_its_carried_value(arena):
    proto, inputs = with_weights(BLURS, values=(64, 8)), random_inputs(x=(64, 8))
    with compile_model(proto, "cpu") as free:
        limit = free.report["total_bytes"] - free.report["arena_bytes"] + arena
    with compile_model(proto, "cpu", f"--memory-limit={limit}") as model:
        assert "slices" in " ".join(model.report["trades"])
        assert relative_error(model.run(inputs)[0], reference_outputs(proto, inputs)[0]) < 1e-4
