"""Products that leave their loop."""

import numpy as np

from support import compile_model, reference_outputs, relative_error

SCAN = """g (float[t, 2, 6] xs, float[2, 5] h0, float[11, 5] w) => (float[] last, float[] all) {
  last, all = Scan (h0, xs) <num_scan_inputs = 1, scan_input_directions = [1],
      body = b (float[2, 5] h, float[2, 6] x) => (float[2, 5] next, float[2, 5] row) {
    soft = Tanh (x)
    joined = Concat <axis = 1> (soft, h)
    mixed = MatMul (joined, w)
    next = Sin (mixed)
    row = Identity (next)
  }>
}"""


def test_the_part_of_a_product_that_needs_no_state_is_done_for_all_iterations(target):
    model = compile_model(SCAN, target, "--dim", "t=1..9")
    assert ["t", 2, 5] in [
        buffer["shape"] for buffer in model.report["buffers"] if buffer["name"] == "mixed"
    ]
    random = np.random.default_rng(0)
    for iterations in (1, 9):
        shapes = {"xs": (iterations, 2, 6), "h0": (2, 5), "w": (11, 5)}
        inputs = {name: random.random(shape, np.float32) / 2 for name, shape in shapes.items()}
        for actual, expected in zip(
            model.run(inputs), reference_outputs(SCAN, inputs), strict=True
        ):
            assert relative_error(actual, expected) < 1e-5
