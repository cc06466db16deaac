"""CUDA's softmax, normalisations and transposes."""

import numpy as np
import pytest

from support import compile_model, reference_outputs
from support.counted import check_counted, random_inputs, run_counted
from support.operator_model import OperatorModel

pytestmark = pytest.mark.usefixtures("cuda")


def test_each_softmax_and_normalisation_is_one_kernel():
    m = OperatorModel()
    lengths = (3, 100, 2052, 40_000)
    for length in lengths:
        x = m.input(m.random(3, length) * 4 + 1)
        m.output("Softmax" if length % 8 else "LogSoftmax", x)
        m.output("LayerNormalization", x, m.random(length), m.random(length))
    m.output("LayerNormalization", m.random_input(5, 6, 7), m.random(6, 7), axis=1)
    assert len(m.check("cuda").report["kernels"]) == 2 * len(lengths) + 1


def test_a_row_of_any_length_is_read_once():
    text = "g (float[n, m] x) => (float[] y) { y = Softmax (x) }"
    model = compile_model(text, "cuda", "--dim=n=1..9", "--dim=m=1..2000", simulate=True)
    for shape in [(1, 1), (9, 33), (2, 2000)]:
        inputs = random_inputs(x=shape)
        inputs["x"][0, 1:20] = -np.inf
        counts = run_counted(model, inputs, reference_outputs(text, inputs), 1e-6)
        assert counts["global_bytes_requested"] == 2 * inputs["x"].nbytes


@pytest.mark.parametrize(
    "order", [[0, 2, 3, 1], pytest.param([0, 3, 1, 2], marks=pytest.mark.slow)]
)
def test_a_transpose_moves_whole_sectors_both_ways(order):
    text = f"""g (float[2, 40, 6, 72] x) => (float[] y) {{
      active = Relu (x)
      y = Transpose <perm = {order}> (active)
    }}"""
    counts = check_counted(text, random_inputs(x=(2, 40, 6, 72)), limit=1e-9)
    assert counts.global_efficiency == 1
    assert counts.shared_excess == 1
