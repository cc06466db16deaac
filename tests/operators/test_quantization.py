"""Quantised operators give onnxruntime's results to the bit, and their weights stay narrow."""

from functools import partial

import numpy as np
import pytest
from ml_dtypes import int4

from support import compile_model
from support.operator_model import OperatorModel

RANDOM = np.random.default_rng(0)


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return RANDOM.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def scales(*shape, around=0.02, dtype=np.float32):
    return np.asarray(around * RANDOM.uniform(0.5, 1.5, shape), dtype)


def test_quantising_and_dequantising_are_exact(target):
    model = OperatorModel()
    x = model.random_input(3, 10, 7)
    for dtype in (np.uint8, np.int8, np.uint16, np.int16):
        q = model.input(integers(dtype, 3, 10, 7))
        for shape, attributes in [
            ((), {}),
            ((10,), {}),
            ((7,), {"axis": -1}),
            ((3, 3, 7), {"axis": 1, "block_size": 4}),
        ]:
            scale = scales(*shape, around=4 / np.iinfo(dtype).max)
            zero = integers(dtype, *shape)
            model.output("QuantizeLinear", x, scale, zero, **attributes)
            model.output("DequantizeLinear", q, scale, zero, **attributes)
    halves = model.input(np.arange(-300, 300, 0.5, dtype=np.float32))
    model.output("QuantizeLinear", halves, 1.0, np.int8(3))
    model.output("QuantizeLinear", halves, 1.0)
    model.output("DequantizeLinear", model.input(integers(np.int32, 9)), scales(9), axis=0)
    model.check(target, tolerance=0)


def test_half_precision_operands_follow_the_precision_and_the_output_type(target):
    text = """<ir_version: 11, opset_import: ["" : 23]>
    g (float16[40,50] x, float16[50] scale) => (narrow, wide, half, single) {
      narrow = QuantizeLinear<output_dtype = 5>(x, scale)
      wide = QuantizeLinear<output_dtype = 5, precision = 1>(x, scale)
      half = DequantizeLinear(wide, scale)
      single = DequantizeLinear<output_dtype = 1>(wide, scale)
    }"""
    x, scale = scales(40, 50, around=3, dtype=np.float16), scales(50, dtype=np.float16)
    narrow, wide, half, single = compile_model(text, target).run({"x": x, "scale": scale})
    assert not np.array_equal(narrow, wide)
    exactly = partial(np.testing.assert_array_equal, strict=True)
    exactly(narrow, np.rint(x / scale).astype(np.int16))
    exactly(wide, np.rint(x.astype(np.float32) / scale).astype(np.int16))
    exactly(single, wide * scale.astype(np.float32))
    exactly(half, single.astype(np.float16))


def test_dynamic_quantising_covers_zero_and_every_element(target):
    model = OperatorModel()
    x = model.random(5, 33)
    for values in (x, np.abs(x) + 1, -np.abs(x) - 1, 0 * x):
        model.output("DynamicQuantizeLinear", model.input(values), results=3)
    model.check(target, tolerance=0)


def test_integer_products_are_exact(target):
    model = OperatorModel()
    # Two unsigned or two signed operands: onnxruntime's own mixed products saturate on some CPUs.
    for dtype in (np.uint8, np.int8):
        lhs, weights = model.input(integers(dtype, 2, 19, 70)), integers(dtype, 70, 37)
        zero = integers(dtype)
        model.output("MatMulInteger", lhs, weights)
        model.output("MatMulInteger", lhs, weights, model.input(zero), integers(dtype, 37))
        model.output("MatMulInteger", lhs, model.input(integers(dtype, 2, 70, 5)), zero, zero)
        for columns in ((), (37,)):
            right = (weights, scales(*columns), integers(dtype, *columns))
            model.output("QLinearMatMul", lhs, scales(), zero, *right, scales(around=1), zero)
    model.check(target, tolerance=0)


def test_integer_products_take_mixed_signs_vectors_and_a_zero_point_for_each_row(target):
    model = OperatorModel()
    lhs, weights = model.input(integers(np.uint8, 6, 40)), integers(np.int8, 40, 6)
    model.output("MatMulInteger", lhs, weights, integers(np.uint8, 6, 1), integers(np.int8, 6))
    model.output("MatMulInteger", lhs, weights[:, 0].copy(), np.uint8(7), np.int8(-3))
    model.output("MatMulInteger", model.input(integers(np.uint8, 40)), weights, np.uint8(7))
    model.check(target, tolerance=0, by_specification=True)


def test_integer_convolutions_pad_with_the_zero_point(target):
    model = OperatorModel()
    image, zero = model.input(integers(np.uint8, 2, 8, 9, 7)), np.uint8(121)
    for shape, attributes in [
        ((12, 8, 3, 3), {"pads": [1, 2, 0, 1]}),
        ((6, 4, 2, 3), {"group": 2, "strides": [2, 1], "dilations": [1, 2]}),
        ((8, 1, 3, 3), {"group": 8, "auto_pad": "SAME_UPPER"}),
    ]:
        filters, count = integers(np.uint8, *shape), shape[0]
        model.output("ConvInteger", image, filters, zero, np.uint8(130), **attributes)
        right = (filters, scales(count), np.full(count, 125, np.uint8))
        bias = integers(np.int16, count).astype(np.int32)
        result = (scales(around=0.3), np.uint8(100))
        model.output("QLinearConv", image, scales(), zero, *right, *result, bias, **attributes)
    model.check(target, tolerance=0)


def test_filters_may_each_have_their_own_zero_point(target):
    model = OperatorModel()
    image, filters = model.input(integers(np.uint8, 1, 4, 5, 5)), integers(np.int8, 6, 4, 3, 3)
    model.output("ConvInteger", image, filters, np.uint8(9), integers(np.int8, 6), pads=[1] * 4)
    model.check(target, tolerance=0, by_specification=True)


def test_onnxruntime_fused_integer_products(target):
    model = OperatorModel()
    weights, bias = integers(np.uint8, 48, 20), model.random(20)
    x, q = model.random_input(2, 5, 48), model.input(integers(np.uint8, 2, 5, 48))
    scale, zero = scales(20), integers(np.uint8, 20)
    model.output("com.microsoft.DynamicQuantizeMatMul", x, weights, scale, zero, bias)
    operands = (q, weights, scales(), scale, np.uint8(99), zero, bias)
    model.output("com.microsoft.MatMulIntegerToFloat", *operands)
    model.check(target)


def test_onnxruntime_quantised_layers(target):
    model = OperatorModel()

    def operand(*shape):
        return model.input(integers(np.uint8, *shape)), scales(), integers(np.uint8)

    x, y, result = operand(2, 3, 6, 6), operand(3, 1, 1), (scales(around=0.03), np.uint8(120))
    model.output("com.microsoft.QLinearAdd", *x, *y, *result)
    model.output("com.microsoft.QLinearMul", *x, *y, *result)
    model.output("com.microsoft.QLinearLeakyRelu", *x, *result, alpha=0.3)
    model.output("com.microsoft.QLinearSigmoid", *x, 1 / 256, np.uint8(0))
    model.output("com.microsoft.QLinearSoftmax", *x, 1 / 256, np.uint8(0), axis=1, opset=13)
    model.output("com.microsoft.QLinearGlobalAveragePool", *x, *result, channels_last=0)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
    model.output("com.microsoft.QLinearAveragePool", *x, *result, **window)
    model.output("com.microsoft.QLinearConcat", *result, *x, *operand(2, 1, 6, 6), axis=1)
    weights = (integers(np.uint8, 9, 30), scales(9, around=0.002), integers(np.uint8, 9))
    layer = (*operand(4, 30), *weights, integers(np.int16, 9).astype(np.int32))
    model.output("com.microsoft.QGemm", *layer, *result, transB=1)
    model.output("com.microsoft.QGemm", *layer, transB=1, alpha=0.5)
    model.check(target)


def test_onnxruntime_quantised_layers_with_channels_last_and_where(target):
    model = OperatorModel()

    def operand(*shape):
        return model.input(integers(np.uint8, *shape)), scales(), integers(np.uint8)

    x, result = operand(2, 6, 5, 3), (scales(around=0.03), np.uint8(120))
    window = {"kernel_shape": [3, 3], "strides": [2, 1]}
    model.output("com.microsoft.QLinearGlobalAveragePool", *x, *result, channels_last=1)
    model.output("com.microsoft.QLinearAveragePool", *x, *result, channels_last=1, **window)
    model.output("com.microsoft.NhwcMaxPool", x[0], **window)
    filters = integers(np.uint8, 4, 3, 2, 2), scales(around=0.002), np.uint8(128)
    model.output("com.microsoft.QLinearConv", *x, *filters, *result, channels_last=1)
    condition = model.input(model.random(2, 6, 5, 3) > 0)
    model.output("com.microsoft.QLinearWhere", condition, *x, *operand(5, 3), *result)
    model.check(target)


def test_a_quantised_mean_is_that_of_the_real_numbers(target):
    text = """<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
    g (uint8[2,3] x) => (y) <float from = {0.5}, float to = {0.25}, uint8 zero = {10}> {
      y = com.microsoft.QLinearReduceMean <axes = [1], keepdims = 0> (x, from, zero, to, zero)
    }"""
    (y,) = compile_model(text, target).run({"x": np.uint8([[10, 12, 20], [7, 8, 9]])})
    assert y.tolist() == [18, 6]


def test_onnxruntime_quantised_attention_and_embeddings(target):
    model = OperatorModel()
    x, weights = model.input(integers(np.uint8, 2, 5, 16)), integers(np.uint8, 16, 48)
    layer = x, weights, model.random(48), scales()
    lengths, past = model.input(np.int32([5, 3])), model.random_input(2, 2, 2, 3, 8)
    columns = scales(48, around=0.002), lengths, np.uint8(120), integers(np.uint8, 48)
    model.output("com.microsoft.QAttention", *layer, *columns, num_heads=2)
    whole = scales(around=0.002), None, np.uint8(120), np.uint8(130), past
    model.output(
        "com.microsoft.QAttention", *layer, *whole, num_heads=2, unidirectional=1, results=2
    )

    tokens, flags = model.input(np.int32([[3, 6, 0], [1, 2, 2]])), np.int32([[1, 1, 0], [1, 0, 0]])
    tables = [integers(np.uint8, *rows, 16) for rows in ([7], [4], [2], [], [])]
    parameters = [*(scales() for _ in tables), *(integers(np.uint8) for _ in tables)]
    operands = tokens, model.input(flags), *tables, model.input(flags), *parameters
    model.output("com.microsoft.QEmbedLayerNormalization", *operands, epsilon=1e-5, results=2)
    model.check(target, tolerance=1e-4)


def test_a_dynamically_quantised_lstm_rounds_its_input_and_each_hidden_state(target):
    model = OperatorModel()
    x = model.input(model.random(5, 1, 6), ["steps", 1, 6])

    def add(directions, columns, *optional, **attributes):
        matrices = [integers(np.int8, directions, rows, 16) // 2 for rows in (6, 4)]
        shape = (directions, *columns)
        parameters = [scales(*shape, around=0.01), np.zeros(shape, np.int8)] * 2
        operands = x, *matrices, *optional, *[None] * (5 - len(optional)), *parameters
        lstm = "com.microsoft.DynamicQuantizeLSTM"
        model.output(lstm, *operands, hidden_size=4, results=3, **attributes)

    add(1, [])
    add(1, [16], model.random(1, 32), direction="reverse", input_forget=1)
    states = model.random_input(2, 1, 4), model.random_input(2, 1, 4)
    optional = model.random(2, 32), model.input(np.int32([3])), *states, model.random(2, 12)
    add(2, [], *optional, direction="bidirectional")
    model.check(target, "--dim", "steps=1..8")


def test_only_the_rows_that_are_looked_up_are_dequantised(target):
    model, indices = OperatorModel(), np.array([[3, 999], [-1, 0]])
    for parameters, attributes in [
        ((scales(), np.int8(5)), {}),
        ((scales(1000), integers(np.int8, 1000)), {"axis": 0}),
        ((scales(1000, 4), integers(np.int8, 1000, 4)), {"axis": 1, "block_size": 16}),
    ]:
        table = integers(np.int8, 1000, 64)
        real = model.node("DequantizeLinear", table, *parameters, **attributes)
        model.output("Gather", real, model.input(indices))
    assert model.check(target, tolerance=0).report["arena_bytes"] < 4096


def test_rows_are_looked_up_in_a_table_of_quantised_blocks(target):
    model, indices = OperatorModel(), np.array([[3, 99], [-1, 0], [100, -101]])
    for bits, has_zeros, dtype in [(4, False, "f"), (4, True, "f"), (8, True, "e"), (2, True, "f")]:
        table = integers(np.uint8, 100, 80 * bits // 8)
        zeros = integers(np.uint8, 100, -(-3 * bits // 8)) if has_zeros else None
        operands = table, model.input(indices), scales(100, 3, dtype=dtype), zeros
        model.output("com.microsoft.GatherBlockQuantized", *operands, bits=bits, block_size=32)
    for along, axis, blocks in [(0, 0, (7, 40)), (1, 0, (7, 40)), (0, -1, (100, 3))]:
        table, zeros = (RANDOM.integers(-8, 8, each).astype(int4) for each in [(100, 40), blocks])
        operands = table, model.input(indices.astype(np.int32) % 40), scales(*blocks), zeros
        attributes = {"gather_axis": along, "quantize_axis": axis, "block_size": 16}
        model.output("com.microsoft.GatherBlockQuantized", *operands, **attributes)
    report = model.check(target, tolerance=1e-3).report
    assert report["arena_bytes"] < 4096 and report["weights_bytes"] < 50_000


@pytest.mark.parametrize("kind", ["same tensor", "transposed copy", "int4"])
def test_an_embedding_that_is_tied_to_the_output_layer_is_stored_once(target, kind):
    model = OperatorModel()
    tokens = model.input(np.array([[3, 1000, 517]]))
    if kind == "int4":
        codes, steps = integers(np.uint8, 1001, 2, 16), scales(1001, 2)
        table = codes.reshape(1001, 32)
        x = model.node("com.microsoft.GatherBlockQuantized", table, tokens, steps, block_size=32)
        model.output("com.microsoft.MatMulNBits", x, codes, steps, K=64, N=1001, block_size=32)
        size = codes.nbytes + steps.nbytes
    else:
        table = model.random(1001, 64)
        given = model.node("Identity", table)
        weights = model.node("Transpose", given) if kind == "same tensor" else table.T.copy()
        model.output("MatMul", model.node("Gather", given, tokens), weights)
        size = table.nbytes
    assert model.check(target, tolerance=1e-4).report["weights_bytes"] < 1.2 * size


def packed_product(model, x, depth, columns, bits, block, zeros=None, bias=None, dtype=np.float32):
    blocks = -(-depth // block)
    zero = {
        None: None,
        "packed": integers(np.uint8, columns, -(-blocks * bits // 8)),
        "real": scales(columns, blocks, around=2 ** (bits - 1)),
    }[zeros]
    weights = integers(np.uint8, columns, blocks, block * bits // 8)
    operands = (
        x,
        weights,
        scales(columns, blocks, around=2.0**-bits, dtype=dtype),
        zero,
        None,
        bias,
    )
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    model.output("com.microsoft.MatMulNBits", *operands, **attributes)


def test_products_with_packed_weights(target):
    model = OperatorModel()
    rows, row = model.random_input(2, 9, 72), model.random_input(1, 72)
    packed_product(model, rows, 72, 21, 4, 32)
    packed_product(model, rows, 72, 21, 4, 32, "packed", model.random(21))
    packed_product(model, row, 72, 21, 4, 16, "packed")
    packed_product(model, row, 72, 21, 4, 32, "real")
    packed_product(model, rows, 72, 21, 8, 32, "packed")
    packed_product(model, rows, 72, 21, 2, 16)
    model.check(target)


def test_products_with_packed_weights_in_half_precision(target):
    model = OperatorModel()
    for rows in (1, 20):
        x = model.random_input(rows, 64, dtype=np.float16)
        packed_product(model, x, 64, 40, 4, 32, "packed", dtype=np.float16)
    model.check(target, tolerance=4e-3)


@pytest.mark.parametrize("rows", [1, 24])
def test_weights_stay_quantised_in_the_library(target, rows):
    model, side = OperatorModel(), 256
    x, q = model.random_input(rows, side), model.input(integers(np.uint8, rows, side))
    image = model.input(integers(np.uint8, 1, side, rows, 1))
    square = [integers(np.uint8, side, side) for _ in range(4)]
    zero = np.uint8(128)
    model.output("MatMulInteger", q, square[0], zero, zero)
    model.output("ConvInteger", image, square[1].reshape(side, side, 1, 1), zero, zero)
    # onnxruntime would quantise the left operand of a MatMul here.
    weights = model.node("DequantizeLinear", square[2], 0.001, zero)
    model.output("Einsum", x, weights, equation="ik,kj")
    table = model.node("DequantizeLinear", square[3], 0.001, zero)
    model.output("Gather", table, model.input(np.arange(rows)))
    packed_product(model, x, side, side, 4, 128, "packed")
    report = model.check(target).report
    assert 4.5 * side**2 <= report["weights_bytes"] < 4.7 * side**2
