import numpy as np
from onnx import TensorProto

from support import compile_model
from support.operator_model import OperatorModel

ACTIVATIONS = ["Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Relu", "Selu"]
ACTIVATIONS += ["Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"]
COMPARISONS = ["Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"]


def test_activations_hold_from_tiny_to_huge_inputs(target):
    model = OperatorModel()
    values = np.concatenate([3 * model.random(30), [0, 1e-6, -1e-6, 100, -100]], dtype=np.float32)
    x = model.input(values.reshape(5, 7))
    for operator in ACTIVATIONS:
        model.output(operator, x)
    for operator in ["Celu", "Elu", "HardSigmoid", "LeakyRelu", "Selu", "ThresholdedRelu"]:
        model.output(operator, x, alpha=0.3)
    model.output("Gelu", x, approximate="tanh")
    model.output("PRelu", x, model.random(5, 1))
    model.output("Shrink", x, bias=0.5, lambd=1.5)
    model.output("Clip", x, None, 1.5)
    model.output("Clip", x, model.random_input(), 6.0)
    model.check(target)


def test_half_precision_activations_round_once(target):
    model = OperatorModel()
    x = model.input(4 * model.random(3, 16, dtype=np.float16))
    for operator in ACTIVATIONS:
        model.output(operator, x)
    model.check(target, tolerance=2e-3)


def test_float_functions_match_onnxruntime(target):
    model = OperatorModel()
    x, y = model.random_input(3, 1, 5), model.random_input(4, 1)
    for operator in ["Abs", "Neg", "Floor", "Ceil", "Sign", "Reciprocal", "Sqrt", "Exp", "Log"]:
        model.output(operator, x)
    for operator in ["Erf", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"]:
        model.output(operator, x)
    for operator in ["Add", "Sub", "Mul", "Div", *COMPARISONS]:
        model.output(operator, x, y)
    for operator in ["Min", "Max", "Sum", "Mean"]:
        model.output(operator, x, y, model.random(5))
    for exponent in [2.0, 3, 0.5, -2.0, [[[[2.0]]]], y]:
        model.output("Pow", x, exponent)
    model.output("Where", model.node("Less", x, y), x, 7.0)
    special = model.input(np.float32([np.nan, np.inf, -np.inf, 0.5, 1.5, 2.5, -2.5]))
    for operator in ["IsNaN", "IsInf", "Round"]:
        model.output(operator, special)
    model.output("IsInf", special, detect_positive=0)
    model.check(target)


def test_integer_and_logical_operators_are_exact(target):
    model = OperatorModel()
    for dtype in [np.int32, np.int64]:
        x = model.input(np.array([[-9], [7], [0], [3]], dtype))
        y = model.input(np.array([2, -3, 7], dtype))
        for operator in ["Add", "Mul", "Div", "Mod", "Min", "Less", "Equal", "BitwiseXor"]:
            model.output(operator, x, y)
        for operator in ["Abs", "Sign", "BitwiseNot"]:
            model.output(operator, x)
        model.output("Pow", x, model.input(np.array([0, 2, 5], dtype)))
    small = model.input(np.uint8([200, 1, 255]))
    for direction in ["LEFT", "RIGHT"]:
        model.output("BitShift", small, model.input(np.uint8([1, 7, 0])), direction=direction)
    for operator in ["Add", "BitwiseAnd", "BitwiseOr"]:
        model.output(operator, small, np.uint8([99]))
    p, q = model.input(np.array([[True], [False]])), model.input(np.array([True, False]))
    for operator in ["And", "Or", "Xor", "Equal"]:
        model.output(operator, p, q)
    model.output("Not", p)
    model.check(target)


def test_casts_reach_every_type_and_come_back(target):
    model = OperatorModel()
    x = model.input(np.float32([0, 0.4, 1.5, 2.7, 100.9, 127]))
    integers = [f"{sign}INT{bits}" for sign in ["", "U"] for bits in [8, 16, 32, 64]]
    for name in ["BOOL", "FLOAT16", "DOUBLE", *integers]:
        code = TensorProto.DataType.Value(name)
        model.output("Cast", x, to=code)
        if name != "FLOAT16":  # onnxruntime drops that round trip.
            model.output("CastLike", model.node("Cast", x, to=code), x)
    model.output("Cast", model.node("Cast", x, to=TensorProto.BFLOAT16), to=TensorProto.DOUBLE)
    model.check(target, tolerance=0)


def test_expm1_and_log1p_keep_their_digits_near_zero(target):
    sizes = np.float32([0, *np.geomspace(1e-44, 80, 400)])
    x = np.concatenate([sizes, -sizes])
    text = """<ir_version: 14, opset_import: ["" : 29]>
        g (float[802] x) => (float[802] e, float[802] l) { e = Expm1(x) l = Log1p(x) }"""
    results = compile_model(text, target).run({"x": x})
    for actual, function in zip(results, [np.expm1, np.log1p], strict=True):
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(actual, function(x.astype(np.float64)), rtol=1e-6)
        assert np.signbit(actual[[0, 401]]).tolist() == [False, True]


def test_signed_shifts_extend_the_sign(target):
    model = OperatorModel(opset=28)
    for dtype in (np.int8, np.int64):
        info = np.iinfo(dtype)
        x = model.input(np.array([[info.min], [-5], [-1], [0], [5], [info.max]], dtype))
        amounts = model.input(np.array([-1, 0, 1, info.bits - 1, info.bits, info.max], dtype))
        for direction in ("LEFT", "RIGHT"):
            model.output("BitShift", x, amounts, direction=direction)
    model.check(target, by_specification=True)


def test_withdrawn_operators_match_onnxruntime(target):
    model = OperatorModel(opset=8)
    x = model.random_input(2, 3, 5, 6)
    model.output("ImageScaler", x, scale=0.25, bias=[-1.0, 0.5, 2.0])
    model.output("Scale", x, scale=1.5)
    for operator in ["Affine", "ParametricSoftplus", "ScaledTanh"]:
        model.output(operator, x, alpha=0.7, beta=1.3)
    model.output("Crop", x, border=[1, 2, 2, 0])
    model.output("Crop", x, border=[2, 1, 0, 0], scale=[3, 2])
    model.output("DynamicSlice", x, [1], [-1], [3])
    model.check(target)
