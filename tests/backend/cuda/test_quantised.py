"""CUDA's products of bytes, and with 4-bit weights."""

import numpy as np
import pytest

from support import compile_model
from support.operator_model import OperatorModel

pytestmark = pytest.mark.usefixtures("cuda")


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(0).integers(limits.min, limits.max + 1, shape, dtype)


def counters_of(model, **options):
    """Checks the model on the simulator."""

    def compiler(proto, target):
        compiled = compile_model(proto, target, simulate=True)
        compiled.simulator.reset_counters()
        return compiled

    return model.check("cuda", compiler=compiler, **options).simulator.counters()


def test_bytes_are_multiplied_exactly_on_tensor_cores():
    m = OperatorModel()
    rows, image = m.input(integers(np.uint8, 50, 4000)), m.input(integers(np.uint8, 1, 20, 9, 9))
    m.output("MatMulInteger", rows, integers(np.int8, 4000, 70), np.uint8(3))
    m.output(
        "ConvInteger",
        image,
        integers(np.uint8, 24, 20, 3, 3),
        np.uint8(7),
        np.uint8(120),
        pads=[1] * 4,
    )
    counters = counters_of(m, by_specification=True)
    assert counters["tensor_core_flops"] >= 2 * (50 * 4000 * 70 + 81 * 24 * 180)


@pytest.mark.parametrize("rows", [1, 16])
def test_four_bit_weights_are_read_as_they_are_packed(rows):
    m, columns, depth, block = OperatorModel(), 512, 1024, 64
    x = m.random_input(rows, depth, dtype=np.float16)
    codes = integers(np.uint8, columns, depth // block, block // 2)
    scales = (m.random(columns * depth // block) / 200).astype(np.float16)
    m.output(
        "com.microsoft.MatMulNBits", x, codes, scales, K=depth, N=columns, bits=4, block_size=block
    )
    counters = counters_of(m, tolerance=4e-3)
    assert counters["launches"] == 1
    assert (counters["tensor_core_flops"] > 0) == (rows > 1)
