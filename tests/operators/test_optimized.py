"""What onnxruntime's optimiser writes."""

import numpy as np
import onnx
import onnxruntime

from support import compile_model, reference_outputs
from support.operator_model import OperatorModel

MS = "com.microsoft."


def test_convolutions_and_gemms_apply_their_activations(target):
    model = OperatorModel()
    image, filters = model.random_input(2, 3, 5, 5), model.random(4, 3, 3, 3) / 3
    for name in ["Relu", "Tanh", "Sigmoid"]:
        model.output(MS + "FusedConv", image, filters, activation=name, strides=[2, 1])
    for name, listed in [("LeakyRelu", [0.2]), ("Clip", [-0.5, 1.0]), ("HardSigmoid", [0.3, 0.4])]:
        operands = image, filters, model.random(4), model.random_input(2, 4, 3, 3)
        model.output(MS + "FusedConv", *operands, activation=name, activation_params=listed)
    operands = model.random_input(3, 5), model.random(4, 5), model.random(4)
    for name, parameters in {
        "Relu": [],
        "Softplus": [],
        "Softsign": [],
        "Elu": ["alpha"],
        "ThresholdedRelu": ["alpha"],
        "Selu": ["alpha", "gamma"],
        "ScaledTanh": ["alpha", "beta"],
        "ParametricSoftplus": ["alpha", "beta"],
    }.items():
        named = {f"activation_{each}": 0.3 + i for i, each in enumerate(parameters)}
        model.output(MS + "FusedGemm", *operands, transB=1, alpha=0.5, activation=name, **named)
    model.output(MS + "TransposeMatMul", *operands[:2], transB=1, alpha=0.5)
    for metric in ["euclidean", "sqeuclidean"]:
        model.output(MS + "CDist", *operands[:2], metric=metric)
    model.check(target)


def test_operators_that_onnx_has_since_adopted_keep_their_first_names(target):
    model = OperatorModel(opset=13)
    image = model.random_input(2, 3, 5, 4)
    model.output(MS + "Trilu", image, np.int64(1), upper=0)
    model.output(MS + "GridSample", image, model.random_input(2, 3, 3, 2), mode="bilinear")
    model.check(target)


def test_a_model_that_onnxruntime_has_optimised_gives_the_same_results(target, tmp_path):
    model = OperatorModel()
    x = model.random(1, 3, 6, 6)
    image = model.node("Relu", model.node("Conv", model.input(x), model.random(4, 3, 3, 3)))
    layer = model.node("Gemm", model.node("Flatten", image), model.random(64, 5), model.random(5))
    model.output("Identity", model.node("LeakyRelu", layer))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = path = str(tmp_path / "optimised.onnx")
    session = onnxruntime.InferenceSession(model.proto().SerializeToString(), options)
    assert {"FusedConv", "FusedGemm"} <= {node.op_type for node in onnx.load(path).graph.node}
    (y,) = compile_model(path, target).run({"x0": x})
    np.testing.assert_allclose(y, session.run(None, {"x0": x})[0], 1e-4, 1e-4)


def test_the_layers_of_diffusion_models_equal_what_they_were_fused_from(target):
    """onnxruntime has no CPU kernels for these."""
    start = """<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
    g (float[2,3,5,4] x, float[2,4] skip, float[4] u, float[4] v, float[6,2,3,2] w, float[4,4] m)
      => (norm, first, skipped, sum, convolved, added, gated, gelu) <int64[2] axes = {1, 2}> {
      planes = Transpose <perm = [0, 3, 1, 2]> (x)"""
    fused = """
      norm = com.microsoft.GroupNorm <groups = 2, activation = 1> (x, u, v)
      first = com.microsoft.GroupNorm <groups = 2, activation = 0, channels_last = 0> (planes, u, v)
      skipped, sum = com.microsoft.SkipGroupNorm <groups = 1, activation = 0, epsilon = 0.1>
          (x, u, v, skip, u)
      convolved = com.microsoft.NhwcConv <group = 2, pads = [1, 0, 0, 1]> (x, w)
      added = com.microsoft.BiasAdd (x, u, norm)
      gated = com.microsoft.BiasSplitGelu (x, u)
      gelu = com.microsoft.GemmFastGelu (x, m, v) }"""
    plain = """
      first = GroupNormalization <num_groups = 2> (planes, u, v)
      last = Transpose <perm = [0, 2, 3, 1]> (first)
      gate = Sigmoid (last)
      norm = Mul (last, gate)
      each = Unsqueeze (skip, axes)
      sum = Sum (x, each, u)
      a = Transpose <perm = [0, 3, 1, 2]> (sum)
      b = GroupNormalization <num_groups = 1, epsilon = 0.1> (a, u, v)
      skipped = Transpose <perm = [0, 2, 3, 1]> (b)
      filters = Transpose <perm = [0, 3, 1, 2]> (w)
      c = Conv <group = 2, pads = [1, 0, 0, 1]> (planes, filters)
      convolved = Transpose <perm = [0, 2, 3, 1]> (c)
      biased = Add (x, u)
      added = Add (biased, norm)
      left, right = Split <axis = 3, num_outputs = 2> (biased)
      d = Gelu (right)
      gated = Mul (left, d)
      e = MatMul (x, m)
      f = Add (e, v)
      gelu = Gelu <approximate = "tanh"> (f) }"""
    model = compile_model(start + fused, target)
    random = OperatorModel().random
    inputs = {each.name: random(*each.shape) for each in model.inputs}
    pairs = zip(model.run(inputs), reference_outputs(start + plain, inputs), strict=True)
    for actual, expected in pairs:
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, strict=True)
