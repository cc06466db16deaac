"""Networks from Keras by way of tf2onnx: channels last, and loops for recurrent layers."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from e2e.exports import cached
from support import compile_model, reference_outputs, relative_error

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).with_name("keras_networks.py")
RANDOM = np.random.default_rng(0)
# Each one's bounds, and inputs within them.
NETWORKS = {
    "mobilenet_v3": ("1..4x64x64x3", [RANDOM.standard_normal((2, 64, 64, 3), np.float32)]),
    "text_classifier": (
        "1..4x1..30",
        [RANDOM.integers(100, size=size, dtype=np.int32) for size in [(4, 30), (1, 1), (2, 7)]],
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_network_matches_onnxruntime(name, target):
    def convert(folder):
        subprocess.run([sys.executable, SCRIPT, name, folder / "model.onnx"], check=True)

    path = cached(SCRIPT, convert, name) / "model.onnx"
    bounds, samples = NETWORKS[name]
    expected = [reference_outputs(path, {"x": x})[0] for x in samples]
    assert expected[0].std(axis=0).mean() > 1e-2, "the output must depend on the input"
    with compile_model(path, target, "--shape", f"x={bounds}") as model:
        actual = [model.run({"x": x})[0] for x in samples]
    error = max(map(relative_error, actual, expected))
    print(f"{name} by tf2onnx on {target}: error {error:.1e}")
    assert error < 1e-4
