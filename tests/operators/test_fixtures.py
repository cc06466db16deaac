"""Small models, each showing a kind of fault that ONNX compilers are prone to.

`NAME.onnxtxt` is the model. `NAME.json` has its `inputs` and expected `outputs` as flat lists, and
may name inputs that are `frozen` with --const, or an absolute `tolerance`.
"""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import compile_model

MODELS = sorted((Path(__file__).parents[1] / "fixtures").glob("*.onnxtxt"))


def to_array(info, values):
    tensor = info.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return np.array(values, dtype).reshape([extent.dim_value for extent in tensor.shape.dim])


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_fixture_gives_its_recorded_outputs(path, target, tmp_path):
    graph = onnx.parser.parse_model(path.read_text()).graph
    data = json.loads(path.with_suffix(".json").read_text())
    inputs = {info.name: to_array(info, data["inputs"][info.name]) for info in graph.input}
    flags = []
    for name in data.get("frozen", []):
        np.save(tmp_path / f"{name}.npy", inputs.pop(name))
        flags += ["--const", f"{name}={tmp_path / name}.npy"]

    outputs = compile_model(path, target, *flags).run(inputs)

    for actual, info, values in zip(outputs, graph.output, data["outputs"], strict=True):
        expected = to_array(info, values)
        if expected.dtype.kind == "f":
            tolerance = data.get("tolerance", 2e-5)
            np.testing.assert_allclose(actual, expected, 1e-4, tolerance, strict=True)
        else:
            np.testing.assert_array_equal(actual, expected, strict=True)
