"""Permutations along axes too short for a transpose, as in packing and updating filters."""

import numpy as np
import pytest

from support import compile_model
from support.counted import Counts, random_inputs, with_weights
from support.operator_model import OperatorModel
from support.reference import relative_error

pytestmark = pytest.mark.usefixtures("cuda")


def templates_of(model):
    return [kernel["template"] for kernel in model.report["kernels"]]


def taps_outward(m, x):
    return m.node("Transpose", x, perm=[2, 3, 0, 1])


def test_types_flips_pads_and_several_sources():
    m = OperatorModel()
    for dtype in (np.float32, np.float64, np.float16, np.int8, np.int64):
        x = m.input((m.random(24, 64, 3, 3) * 20).astype(dtype))
        m.output("Transpose", x, perm=[2, 3, 0, 1])
    m.output("Transpose", m.input(m.random(16, 96, 2, 2) > 0), perm=[2, 3, 0, 1])
    flipped = m.node("Slice", m.random_input(40, 32, 3, 3), [-1, -1], [-9, -9], [2, 3], [-1, -1])
    m.output("Transpose", flipped, perm=[2, 3, 1, 0])
    m.output("Pad", taps_outward(m, m.random_input(30, 40, 3, 3)), [0, 0, 1, 0, 0, 0, 1, 8])
    first, second = (taps_outward(m, m.random_input(20, 32, 3, 3)) for _ in range(2))
    m.output("Mul", m.node("Sub", first, second), m.random_input(3, 3, 20, 32))
    assert set(templates_of(m.check("cuda"))) == {"permute"}


@pytest.mark.parametrize("seed", range(2))
def test_random_permutations(seed):
    random, m = np.random.default_rng(seed), OperatorModel()
    for _ in range(16):
        shape = [*random.choice([8, 12, 24, 37, 64], 2), *random.choice([2, 3, 5, 7], 3)]
        x = m.random_input(*random.permutation(shape))
        moved = m.node("Transpose", x, perm=random.permutation(5).tolist())
        m.output("Neg", m.node("Reshape", moved, [shape[2], -1, shape[3] * shape[0]]))
    assert "permute" in templates_of(m.check("cuda"))


@pytest.mark.parametrize(("precision", "limit"), [("model", 1e-5), ("fp16", 1e-2)])
def test_a_step_packs_and_updates_filters_in_whole_sectors(precision, limit):
    text = """g (float[2, 128, 4, 4] x) => (float[2, 64, 4, 4] y) {
      wide = Conv <pads = [1, 1, 1, 1]> (x, first)
      bent = Tanh (wide)
      y = Conv <pads = [1, 1, 1, 1]> (bent, second)
    }"""
    model = with_weights(text, first=(128, 128, 3, 3), second=(64, 128, 3, 3))
    flags = "--loss=mse", "--train=sgd:lr=0.1,momentum=0.9"
    inputs = random_inputs(x=(2, 128, 4, 4), target=(2, 64, 4, 4))
    ours = compile_model(model, "cuda", *flags, f"--precision={precision}", simulate=True)
    reference = compile_model(model, "cpu", *flags)
    ours.simulator.reset_counters()
    for step in (ours, reference) * 2:
        step.run(inputs)
    for name in ("first", "second", "main/momentum_buffer/first", "main/momentum_buffer/second"):
        assert relative_error(ours.read_variable(name), reference.read_variable(name)) < limit
    assert "permute" in templates_of(ours)
    counts = Counts(ours.simulator.counters())
    assert counts.global_efficiency > 0.9
    assert counts.shared_excess < 1.05
