"""Products of bytes, of bf16 and of quantised weights, on each kind of dot product."""

import subprocess

import ml_dtypes
import numpy as np
import pytest

from support import compile_library
from support.operator_model import OperatorModel
from support.processors import ARCHS, UNSUPPORTED, ForeignModel, foreign, needs_qemu

RANDOM = np.random.default_rng(0)


def codes(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return RANDOM.integers(limits.min, limits.max + 1, shape).astype(dtype)


def scales(*shape):
    return RANDOM.uniform(0.001, 0.002, shape).astype(np.float32)


def add_integer_products(m):
    for left, right, depth, columns in [
        (np.uint8, np.int8, 64, 40),
        (np.int8, np.uint8, 37, 5),
        (np.int8, np.int8, 9001, 19),
    ]:
        x, weights = m.input(codes(left, 13, depth)), codes(right, depth, columns)
        m.output("MatMulInteger", x, weights)
        m.output("MatMulInteger", x, weights, m.input(codes(left)), codes(right, columns))
    for extreme in (64, -64, 65):
        # Pairs of these products are just within 16 bits, and just beyond.
        m.output(
            "MatMulInteger",
            m.input(np.full((5, 12), 255, np.uint8)),
            np.full((12, 40), extreme, np.int8),
        )
    for quads in ([32] * 8, [-64, -64, 1, 64, 64, 64, 63, 0], [33, 32, 0, 0, 32, 32, 0, 0]):
        # So are the sums of two pairs that are four terms apart.
        weights = np.tile(np.int8(quads)[:, None], (2, 40))
        m.output("MatMulInteger", m.input(np.full((5, 16), 255, np.uint8)), weights)
    image, filters = m.input(codes(np.uint8, 1, 16, 6, 5)), codes(np.int8, 24, 16, 3, 3) // 4
    m.output("ConvInteger", image, filters, np.uint8(9), pads=[1] * 4)
    image, filters = m.input(codes(np.uint8, 1, 3, 6, 5)), codes(np.int8, 24, 3, 3, 3) // 2
    m.output("ConvInteger", image, filters, np.uint8(9), pads=[1] * 4)
    pair = m.input(codes(np.uint8, 2, 7, 10)), m.input(codes(np.uint8, 2, 10, 9))
    m.output("MatMulInteger", *pair, np.uint8(3), np.uint8(200))
    for dtype, zero, channels, groups in [
        (np.uint8, 0, 16, 1),
        (np.uint8, 117, 3, 1),
        (np.int8, -128, 12, 2),
        (np.int8, 5, 8, 8),
    ]:
        image = m.input(codes(dtype, 2, channels, 6, 5))
        filters = codes(np.int8, 24, channels // groups, 3, 3)
        m.output(
            "ConvInteger",
            image,
            filters,
            dtype(zero),
            np.int8(zero % 7),
            pads=[1, 0, 1, 2],
            group=groups,
        )


def add_dequantised_products(m):
    def requantised(x, zero):
        return m.node("DequantizeLinear", m.node("QuantizeLinear", x, 0.03, zero), 0.03, zero)

    for zero in (np.uint8(0), np.int8(-9)):
        filters = m.node("DequantizeLinear", codes(np.int8, 20, 8, 3, 3), scales(20), axis=0)
        m.output("Conv", requantised(m.random_input(1, 8, 7, 6), zero), filters, pads=[1] * 4)
    x = requantised(m.random_input(9, 24), np.uint8(130))
    weights = codes(np.uint8, 17, 24)
    m.output(
        "Gemm",
        x,
        m.node("DequantizeLinear", weights, scales(17), codes(np.uint8, 17), axis=0),
        transB=1,
    )
    # A scale for each term cannot wait until after the sum.
    m.output("Gemm", x, m.node("DequantizeLinear", weights, scales(24), axis=1), transB=1)


def add_quantised_weights(m, rows):
    for dtype, depth, block in [
        (ml_dtypes.int4, 96, 32),
        (ml_dtypes.uint4, 1001, 16),
        (np.int8, 50, 16),
    ]:
        blocks = -(-depth // block)
        parameters = scales(blocks, 21), codes(dtype, blocks, 21)
        weights = m.node(
            "DequantizeLinear", codes(dtype, depth, 21), *parameters, axis=0, block_size=block
        )
        m.output("MatMul", m.random_input(rows, depth), weights)
    filters = m.node("DequantizeLinear", codes(np.int8, 12, 6, 3, 3), scales(12), axis=0)
    m.output("Conv", m.random_input(1, 12, rows + 2, 3), filters, group=2)


@needs_qemu
@pytest.mark.parametrize("arch", ARCHS)
def test_quantised_products_are_exact_on_every_processor(arch):
    m = OperatorModel()
    add_integer_products(m)
    add_dequantised_products(m)
    add_quantised_weights(m, 20)
    m.check("cpu", by_specification=True, compiler=foreign(arch))


def test_quantised_products_are_exact_on_each_target(target):
    m = OperatorModel()
    add_integer_products(m)
    add_dequantised_products(m)
    add_quantised_weights(m, 1)
    m.check(target, by_specification=True)


@needs_qemu
@pytest.mark.parametrize("arch", [arch for arch in ARCHS if "bf16" in arch])
def test_bf16_products_of_numbers_that_it_holds_are_exact(arch):
    def whole(*shape):
        return RANDOM.integers(-3, 4, shape).astype(np.float32)

    m = OperatorModel()
    m.output("MatMul", m.input(whole(13, 5000)), whole(5000, 40))
    m.output("MatMul", m.node("Abs", m.input(whole(7, 33))), m.input(whole(33, 9)))
    image = m.node("Conv", m.input(whole(1, 3, 9, 8)), whole(16, 3, 3, 3), pads=[1] * 4)
    m.output("Conv", image, whole(20, 16, 3, 3), pads=[1] * 4)
    m.check("cpu", "--precision=bf16", tolerance=0, compiler=foreign(arch))


def layer():
    m = OperatorModel()
    x = m.input(codes(np.uint8, 16, 256))
    m.output("MatMulInteger", x, codes(np.int8, 256, 64), np.uint8(7))
    m.output("MatMul", m.random_input(16, 256), m.random(256, 64))
    return m


@needs_qemu
@pytest.mark.parametrize(
    ("arch", "instructions"),
    [
        ("x86-64-v3", ["vpmaddwd"]),
        ("x86-64-v3+vnni", ["{vex} vpdpbusd"]),
        ("x86-64-v4+bf16+vnni", ["vpdpbusd", "vdpbf16ps"]),
    ],
)
def test_an_extension_is_used(arch, instructions, tmp_path):
    flags = f"--arch={arch}", "--precision=bf16"
    library = compile_library(layer().proto(), "cpu", tmp_path / "liblayer.so", *flags)
    listing = subprocess.check_output(["objdump", "-d", library], text=True)
    assert [each for each in instructions if each in listing] == instructions


@needs_qemu
def test_a_processor_without_an_extension_is_told_the_flag():
    model = ForeignModel(
        "g (float[2] x) => (float[2] y) { y = Neg(x) }", "aarch64+i8mm", cpu="cortex-a72"
    )
    process = model.start({"x": np.zeros(2, np.float32)})
    assert process.returncode == UNSUPPORTED
    assert process.stderr.endswith(b"try: compile it with --arch aarch64")


@pytest.mark.parametrize("rows", [1, 64])
def test_weights_of_four_bits_are_never_expanded_in_memory(rows):
    m = OperatorModel()
    packed = codes(np.uint8, 512, 16, 16)
    sizes = {"K": 512, "N": 512, "bits": 4, "block_size": 32}
    m.output(
        "com.microsoft.MatMulNBits", m.random_input(rows, 512), packed, scales(512 * 16), **sizes
    )
    report = m.check("cpu").report
    assert len(report["kernels"]) == 1
    assert report["arena_bytes"] == 0
    assert report["weights_bytes"] < 1.3 * packed.nbytes


def test_large_winograd_filters_are_partly_transformed_as_they_are_read():
    m = OperatorModel()
    filters = m.random(256, 256, 3, 3) / 48
    m.output("Conv", m.random_input(1, 256, 19, 24), filters, pads=[1] * 4)
    assert 1.3 < m.check("cpu").report["weights_bytes"] / filters.nbytes < 2.01
