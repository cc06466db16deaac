"""Quantised weights times activations that may be rounded to int8 in blocks."""

import numpy as np
import pytest

from support import compile_model, reference_outputs, relative_error
from support.operator_model import OperatorModel
from support.processors import ARCHS, foreign, needs_qemu

RANDOM = np.random.default_rng(0)


def exactly_int8(rows, depth):
    """Each 16 are whole numbers, one of which is ±127. Each 32 share a power of two."""
    steps = RANDOM.integers(-127, 128, (rows, depth))
    steps[:, ::16] = RANDOM.choice([-127, 127], steps[:, ::16].shape)
    scales = 2.0 ** RANDOM.integers(-9, -5, (rows, depth // 32 + 1))
    return (steps * scales.repeat(32, 1)[:, :depth]).astype(np.float32)


def add_matmul(m, x, depth, columns, bits=4, block=32, zeros=False, level=4, codes=None):
    blocks = -(-depth // block)
    shape = columns, blocks, block * bits // 8
    codes = RANDOM.integers(0, 256, shape) if codes is None else np.full(shape, codes)
    scales = RANDOM.uniform(-0.02, 0.02, (columns, blocks)).astype(np.float32)
    points = RANDOM.integers(0, 256, (columns, -(-blocks * bits // 8))).astype(np.uint8)
    operands = x, codes.astype(np.uint8), scales / 2**bits, points if zeros else None
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    m.output("com.microsoft.MatMulNBits", *operands, **sizes, accuracy_level=level)


def in_floats(m):
    proto = m.proto()
    for node in proto.graph.node:
        next(each for each in node.attribute if each.name == "accuracy_level").i = 1
    return proto


def templates(model):
    return [kernel["template"] for kernel in model.report["kernels"]]


@needs_qemu
@pytest.mark.parametrize("arch", ARCHS)
def test_activations_that_int8_holds_give_the_product_on_every_processor(arch):
    m, inputs = OperatorModel(), []
    for rows, depth, columns, bits, block, zeros in [
        (1, 96, 70, 4, 32, False),
        (9, 256, 33, 4, 128, True),
        (2, 48, 5, 4, 16, True),
        (7, 64, 40, 8, 32, False),
        (3, 64, 17, 8, 64, True),
        (5, 64, 36, 2, 32, False),
    ]:
        inputs.append(exactly_int8(rows, depth))
        add_matmul(m, m.input(inputs[-1]), depth, columns, bits, block, zeros)
    for bits in (4, 8):  # The largest sums of pairs, which 16 bits must hold.
        inputs.append(np.full((2, 32), 127 / 128, np.float32))
        add_matmul(m, m.input(inputs[-1]), 32, 16, bits, codes=255)
    feed = {f"x{i}": x for i, x in enumerate(inputs)}
    actual = foreign(arch)(m.proto(), "cpu").run(feed)
    for ours, theirs in zip(actual, reference_outputs(in_floats(m), feed), strict=True):
        assert relative_error(ours, theirs) < 1e-5


@pytest.fixture(scope="module")
def open_rows():
    m = OperatorModel()
    add_matmul(m, m.input(np.zeros((1, 1, 128), np.float32), [1, "n", 128]), 128, 50, zeros=True)
    return compile_model(m.proto(), "cpu", "--dim=n=0..200", "--tune-for=n=1"), in_floats(m)


def test_any_number_of_rows_is_near_the_product_and_each_row_is_by_itself(open_rows):
    model, exact = open_rows
    assert set(templates(model)) == {"block_dots"}
    x = RANDOM.standard_normal((1, 200, 128), np.float32)
    (whole,) = model.run({"x0": x})
    assert 1e-4 < relative_error(whole, reference_outputs(exact, {"x0": x})[0]) < 8e-3
    for rows in [*range(14), 97]:
        np.testing.assert_array_equal(model.run({"x0": x[:, :rows]})[0], whole[:, :rows])


def test_zeros_give_zeros_and_what_is_not_finite_spoils_only_its_row(open_rows):
    x = np.ones((1, 4, 128), np.float32)
    x[0, 0], x[0, 1, 77], x[0, 2, 5] = 0, np.nan, -np.inf
    (y,) = open_rows[0].run({"x0": x})[0]
    assert not y[0].any() and np.isnan(y[1:3]).all() and np.isfinite(y[3]).all()


@pytest.mark.parametrize(
    ("depth", "level", "flags"), [(64, 0, []), (64, 3, []), (40, 4, []), (64, 4, ["--keep-fp32=*"])]
)
def test_activations_stay_floats_unless_they_may_and_can_be_rounded(depth, level, flags):
    m = OperatorModel()
    x = m.random(3, depth)
    add_matmul(m, m.input(x), depth, 40, level=level)
    (actual,) = compile_model(m.proto(), "cpu", *flags).run({"x0": x})
    assert relative_error(actual, reference_outputs(in_floats(m), {"x0": x})[0]) < 1e-5
