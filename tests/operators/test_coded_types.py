"""The types of 8 bits and fewer that are not plain integers. ml_dtypes is the reference."""

import ctypes

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from support import compile_model, saliconc, to_file

EIGHT_BITS = [
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
]
SIX_BITS = [ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn]
FP4 = ml_dtypes.float4_e2m1fn
POWER = ml_dtypes.float8_e8m0fnu
INTEGERS = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
ALL = [*EIGHT_BITS, *SIX_BITS, FP4, POWER, *INTEGERS]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def every_value(dtype):
    bits = (ml_dtypes.iinfo if dtype in INTEGERS else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits, dtype=np.uint8).view(dtype)


class Cases:
    """Operators whose results must have the expected bits, except within a NaN."""

    def __init__(self, frozen=False):
        self._graph = helper.make_graph([], "cases", [], [])
        self._frozen = frozen
        self._inputs = {}
        self._expected = []

    def given(self, array, shape=None):
        """An input or, where the cases are frozen, a constant."""
        if self._frozen:
            return self.constant(array)
        name = f"x{len(self._inputs)}"
        self._inputs[name] = array
        info = helper.make_tensor_value_info(name, code_of(array.dtype), shape or array.shape)
        self._graph.input.append(info)
        return name

    def constant(self, array):
        name = f"c{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def node(self, operator, *operands, **attributes):
        name = f"{operator}{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(operator, operands, [name], **attributes))
        return name

    def expect(self, expected, operator, *operands, **attributes):
        self._graph.output.add(name=self.node(operator, *operands, **attributes))
        self._expected.append((expected, f"{operator}{operands} {attributes}"))

    def expect_cast(self, expected, operand, **attributes):
        self.expect(expected, "Cast", operand, to=code_of(expected.dtype), **attributes)

    def check(self, target, *flags):
        model = helper.make_model(self._graph, opset_imports=[helper.make_opsetid("", 28)])
        compiled = compile_model(model, target, *flags)
        for actual, (expected, label) in zip(
            compiled.run(self._inputs), self._expected, strict=True
        ):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
            is_nan = np.isnan(expected.astype(np.float64))
            np.testing.assert_array_equal(np.isnan(actual.astype(np.float64)), is_nan, label)
            bits = f"u{actual.itemsize}"
            np.testing.assert_array_equal(
                actual.view(bits)[~is_nan], expected.view(bits)[~is_nan], label
            )
        return compiled


@pytest.fixture(params=["cpu", "cuda", pytest.param("sm_89", marks=pytest.mark.slow), "folded"])
def checked(request):
    """Cases for each target's kernels, for a GPU's own conversions, and for the evaluator."""
    target = {"sm_89": "cuda", "folded": "cpu"}.get(request.param, request.param)
    if target == "cuda":
        request.getfixturevalue("cuda")
    cases = Cases(frozen=request.param == "folded")
    return cases, lambda: cases.check(target, *["--arch=sm_89"] * (request.param == "sm_89"))


def near_each_tie(dtype, source):
    """Every value, each point half way to the next and its neighbours, and what is out of range."""
    values = np.unique(np.abs(every_value(dtype).astype(source)))
    values = values[np.isfinite(values)]
    values = np.append(values, 2 * values[-1] - values[-2])
    ties = (values[:-1] + values[1:]) / 2
    info = np.finfo(source)
    extremes = np.array([info.smallest_subnormal, info.max, np.inf, np.nan], source)
    sizes = [values, ties, np.nextafter(ties, source(0)), np.nextafter(ties, source(np.inf))]
    sizes = np.concatenate([*sizes, extremes])
    return np.concatenate([sizes, -sizes])


def test_every_code_has_its_value(checked):
    cases, check = checked
    for dtype in ALL:
        values = every_value(dtype)
        x = cases.given(values)
        cases.expect_cast(values.astype(np.float32), x)
        if dtype in EIGHT_BITS:
            cases.expect(np.isnan(values), "IsNaN", x)
            cases.expect(np.isinf(values), "IsInf", x)
        if dtype in INTEGERS:
            cases.expect_cast(values.astype(np.int64), x)
    check()


def test_floats_round_to_even_and_saturate_if_asked(checked):
    cases, check = checked
    for dtype in [*EIGHT_BITS, *SIX_BITS, FP4]:
        values = near_each_tie(dtype, np.float32)
        x = cases.given(values)
        cases.expect_cast(values.astype(dtype), x, saturate=0)
        cases.expect_cast(numpy_helper.saturate_cast(values, dtype), x)
    check()


def test_a_double_is_rounded_once(checked):
    cases, check = checked
    for dtype in (EIGHT_BITS[0], EIGHT_BITS[3]):
        # The two lists match place for place, and F32 tells those of the first apart.
        expected = near_each_tie(dtype, np.float32).astype(dtype)
        cases.expect_cast(expected, cases.given(near_each_tie(dtype, np.float64)), saturate=0)
    check()


def test_powers_of_two_follow_the_rounding_mode(checked):
    cases, check = checked
    values = np.array([1, 1.0001, 1.4999, 1.5, 1.9999, 2.0**-127, 1.5 * 2.0**-127, 2.0**127], "f")
    x = cases.given(values)
    for mode in ("up", "down", "nearest"):
        exponents = {
            "up": [0, 1, 1, 1, 1, -127, -126, 127],
            "down": [0, 0, 0, 0, 0, -127, -127, 127],
            "nearest": [0, 0, 0, 1, 1, -127, -126, 127],
        }[mode]
        cases.expect_cast((np.array(exponents) + 127).astype("u1").view(POWER), x, round_mode=mode)
    outside = cases.given(np.array([0, 2.0**-130, 1.9 * 2.0**127, np.inf, np.nan], "f"))
    cases.expect_cast(np.array([0, 0, 254, 254, 255], "u1").view(POWER), outside)
    cases.expect_cast(np.full(5, 255, "u1").view(POWER), outside, saturate=0, round_mode="nearest")
    check()


def test_a_cast_to_a_small_integer_wraps_and_quantising_saturates(checked):
    cases, check = checked
    values = np.arange(-20, 20.25, 0.25, dtype=np.float32)
    x = cases.given(values)
    for dtype in INTEGERS:
        info = ml_dtypes.iinfo(dtype)
        cases.expect_cast(np.rint(values).astype(np.int8).astype(dtype), x)
        steps = np.clip(np.rint(values / 0.5) + 1, info.min, info.max).astype(dtype)
        parameters = cases.constant(np.float32(0.5)), cases.constant(np.array(1, dtype))
        cases.expect(steps, "QuantizeLinear", x, *parameters)
    check()


def test_bitcast_keeps_every_bit(checked):
    cases, check = checked
    halves = np.arange(0, 2**16, 7, dtype=np.uint16)
    words = np.random.default_rng(0).integers(0, 2**63, 33)
    for array, dtype in [
        (halves, np.float16),
        (halves.view(ml_dtypes.bfloat16)[:4000], np.int16),
        (words, np.float64),
        (words.view(np.float32), np.uint32),
        (np.array([True, False]), np.int8),
        (every_value(EIGHT_BITS[0]), EIGHT_BITS[2]),
        (every_value(FP4), ml_dtypes.int4),
    ]:
        cases.expect(array.view(dtype), "BitCast", cases.given(array), to=code_of(dtype))
    check()


def test_packed_tensors_of_any_shape_cross_the_interface_and_move(target):
    cases = Cases()
    for dtype in (ml_dtypes.int4, ml_dtypes.uint2, SIX_BITS[0]):
        grid = np.resize(every_value(dtype)[::-1], (3, 5))
        x = cases.given(grid, ["rows", 5])
        cases.expect(grid.T, "Transpose", x)
        fill = np.array(1, dtype)
        padded = np.pad(grid, [(0, 0), (1, 1)], constant_values=fill)
        cases.expect(padded, "Pad", x, cases.constant([0, 1, 0, 1]), cases.constant(fill))
        cases.expect(fill, "Identity", cases.given(fill))
    # Both of its lengths fill one byte.
    pair = np.array([-3, 2], ml_dtypes.int4)
    cases.expect_cast(pair.astype(np.int8), cases.given(pair, ["few"]))
    cases.check(target, "--dim", "rows=0..4", "--dim", "few=1..2", "--tune-for", "few=1")


@pytest.mark.parametrize(
    ("dtype", "scale_type"), [(ml_dtypes.int4, np.float32), (FP4, POWER), (SIX_BITS[0], POWER)]
)
def test_sub_byte_weights_stay_packed(target, dtype, scale_type):
    random = np.random.default_rng(0)
    weights = random.choice(every_value(dtype), (256, 192))  # Whole panels, of any width.
    scales = (2.0 ** random.integers(-2, 3, (2, 192))).astype(scale_type)
    x = random.integers(-3, 4, (3, 256)).astype(np.float32)
    cases = Cases()
    operands = cases.constant(weights), cases.constant(scales)
    real = cases.node("DequantizeLinear", *operands, axis=0, block_size=128, output_dtype=1)
    expected = x @ (weights.astype("f") * scales.astype("f").repeat(128, axis=0))
    cases.expect(expected, "MatMul", cases.given(x), real)
    packed = weights.size * np.log2(len(every_value(dtype))) / 8
    assert cases.check(target).report["weights_bytes"] < packed + scales.nbytes + 504


def test_six_bit_floats_are_read_from_raw_data_and_from_a_list(tmp_path):
    values = every_value(SIX_BITS[1])[3:62]
    cases = Cases()
    cases.expect_cast(values.astype(np.float32), cases.given(values))
    model = cases.check("cpu")
    listed = onnx.TensorProto(data_type=code_of(values.dtype), dims=[59], int32_data=range(3, 62))
    for tensor in (numpy_helper.from_array(values), listed):
        onnx.save_tensor(tensor, tmp_path / "x.pb")
        saliconc("run", model.path, f"--input=x0={tmp_path / 'x.pb'}", "--output-dir", tmp_path)
        assert np.load(tmp_path / "Cast0.npy").tolist() == values.astype(np.float32).tolist()


def test_a_quantised_product_takes_eight_bit_floats(target):
    dtype = EIGHT_BITS[0]
    lhs, rhs = np.random.default_rng(0).integers(-8, 9, (2, 5, 5)).astype(dtype)
    cases = Cases()
    half, zero = cases.constant(np.float32(0.5)), cases.constant(np.array(0, dtype))
    expected = (lhs.astype("f") @ rhs.astype("f") / 2).astype(dtype)
    operands = cases.given(lhs), half, zero, cases.constant(rhs), half, zero, half, zero
    cases.expect(expected, "QLinearMatMul", *operands)
    cases.check(target)


@pytest.fixture(scope="module")
def nibbles():
    """Takes five i4 and returns them backwards as u2."""
    cases = Cases()
    values = np.array([1, -2, 3, -4, 7], ml_dtypes.int4)
    wide = cases.node("Cast", cases.given(values), to=code_of(np.int8))
    backwards = cases.node("Gather", wide, cases.constant([4, 3, 2, 1, 0]))
    cases.expect_cast(np.array([3, 0, 3, 2, 1], ml_dtypes.uint2), backwards)
    return cases.check("cpu"), values


def test_the_c_interface_packs_as_onnx_does(nibbles):
    library = ctypes.CDLL(str(nibbles[0].path))
    model, context = ctypes.c_void_p(), ctypes.c_void_p()
    assert library.model_model_create(None, ctypes.byref(model), None) == 0
    assert library.model_context_create(model, None, ctypes.byref(context), None) == 0
    result = ctypes.create_string_buffer(b"\xff" * 3, 3)
    assert library.model_infer(context, b"\xe1\xc3\x07", result) == 0
    assert result.raw == bytes([0b10_11_00_11, 0b01, 0xFF])
    library.model_context_destroy(context)
    library.model_model_destroy(model)


def test_saliconc_run_reads_and_writes_such_tensors(nibbles, tmp_path):
    model, values = nibbles
    np.save(tmp_path / "x.npy", values)
    onnx.save_tensor(numpy_helper.from_array(values), tmp_path / "raw.pb")
    listed = helper.make_tensor("", code_of(values.dtype), [5], values.tolist())
    onnx.save_tensor(listed, tmp_path / "listed.pb")
    for file in ("x.npy", "raw.pb", "listed.pb"):
        flags = ["--input", f"x0={tmp_path / file}", "--output-dir", tmp_path / "out"]
        assert "5 u2 [3, 0, 3, 2, 1]" in saliconc("run", model.path, *flags).stdout
    (written,) = (tmp_path / "out").iterdir()
    assert np.load(written).view(ml_dtypes.uint2).tolist() == [3, 0, 3, 2, 1]
    assert "(5 i4) is filled with seeded values" in saliconc("run", model.path).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(float8e5m2[2] x) => (float8e5m2[2] y) { y = Add(x, x) }", "add does not take f8e5m2"),
        ("(int4[2] x) => (uint8[2] y) { y = BitCast <to = 2> (x) }", "i4 has 4 bits, and u8 has 8"),
    ],
)
def test_what_has_no_meaning_is_refused(tmp_path, text, message):
    model = to_file(f'<ir_version: 13, opset_import: ["" : 26]> wrong {text}', tmp_path)
    assert message in saliconc(model, "--target", "cpu", status=1, cwd=tmp_path).stderr
