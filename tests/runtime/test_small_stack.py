"""Kernels keep their large arrays in the context, and not on the caller's stack."""

import subprocess
import sys

import numpy as np

from support import compile_model, reference_outputs, relative_error
from support.counted import random_inputs

ATTENTION = """<ir_version: 11, opset_import: ["" : 23]>
g (float[1, 2, 64, 16] q, float[1, 2, 3000, 16] k, float[2, 30000] row) => (float[] y, float[] z) {
  y = Attention (q, k, k)
  z = Softmax (row)
}"""

ON_A_SMALL_STACK = """
import sys, threading, numpy, salicon
def run():
    with salicon.load(sys.argv[1], threads=2) as model:
        numpy.savez("outputs.npz", *model.run(inputs))
inputs = dict(numpy.load("inputs.npz"))
threading.stack_size(64 << 10)
threading.Thread(target=run).start()
"""


def test_a_stack_of_64_kib_is_enough(tmp_path):
    model = compile_model(ATTENTION, "cpu", f"--emit-source={tmp_path}")
    assert 64 << 10 < model.report["thread_scratch_bytes"] <= 256 << 10
    assert '"probe-stack"="inline-asm"' in (tmp_path / "model.ll").read_text()
    inputs = random_inputs(q=(1, 2, 64, 16), k=(1, 2, 3000, 16), row=(2, 30000))
    np.savez(tmp_path / "inputs.npz", **inputs)
    subprocess.run([sys.executable, "-c", ON_A_SMALL_STACK, model.path], cwd=tmp_path, check=True)
    outputs = np.load(tmp_path / "outputs.npz").values()
    for pair in zip(outputs, reference_outputs(ATTENTION, inputs), strict=True):
        assert relative_error(*pair) < 1e-5
