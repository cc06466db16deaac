"""A library of several entries has one plan."""

import numpy as np

from support import compile_model

LOOK_UP = """g (float[4] x, int64[1] index) => (float[1] y) <float[4] w = {1, 2, 3, 4}> {
  scaled = Mul (x, w)
  y = Gather (scaled, index)
}"""


def test_entries_share_weights_and_each_reports_its_own_buffers(target):
    alone = compile_model(LOOK_UP, target).report
    with compile_model(LOOK_UP, target, "--entry=scale", "--output=scaled") as model:
        x = np.full(4, 10, np.float32)
        assert model.run({"x": x, "index": np.array([2])})[0].tolist() == [30]
        assert model.run({"x": x}, entry="scale")[0].tolist() == [10, 20, 30, 40]
    assert model.report["weights_bytes"] == alone["weights_bytes"]
    assert model.report["buffers"] == alone["buffers"]
    scale = model.report["entries"]["scale"]
    (kernel,) = scale["kernels"]
    assert [scale["buffers"][index]["name"] for index in kernel["buffers"]] == ["x", "w", "scaled"]
