import numpy as np

from support import compile_model
from support.operator_model import OperatorModel


def test_reductions_match_onnxruntime(target):
    model = OperatorModel()
    x = model.random_input(3, 4, 37)
    for kind in ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp"]:
        model.output(f"Reduce{kind}", x, [-1], keepdims=0)
        model.output(f"Reduce{kind}", x, [1, 0])
    model.output("ReduceLogSum", model.node("Abs", x))
    model.output("ReduceLogSumExp", model.node("Mul", x, 200.0), [2])
    model.output("ReduceSum", x, noop_with_empty_axes=1)
    model.output("ReduceSum", model.random_input(2, 0, 3), [1])
    model.output("ReduceMax", model.node("Less", x, -2.0), [2])
    ties = model.input(np.int32([[1, 5, 5, 1], [-2, -2, -2, -2], [1, 0, 5, 0]]))
    model.output("ReduceSum", ties, [0])
    for operator in ["ArgMax", "ArgMin"]:
        model.output(operator, x, axis=-1, keepdims=0)
        model.output(operator, ties)
        model.output(operator, ties, axis=1, select_last_index=1)
    model.check(target)


def test_normalizations_match_onnxruntime(target):
    model = OperatorModel()
    x = model.random_input(2, 6, 5, 7)
    scale, shift = model.random(6), model.random(6)
    moments = model.random(6), np.abs(model.random(6))
    model.output("BatchNormalization", x, scale, shift, *moments, epsilon=0.01)
    model.output("BatchNormalization", model.random_input(3, 6), scale, shift, *moments)
    model.output("InstanceNormalization", x, scale, shift)
    model.output("GroupNormalization", x, scale, shift, num_groups=2)
    model.output("LayerNormalization", x, model.random(7))
    model.output("LayerNormalization", x, model.random(5, 7), model.random(5, 7), axis=2, results=3)
    model.output("MeanVarianceNormalization", x)
    model.output("LRN", x, size=3, alpha=0.5, bias=2.0)
    for p in [1, 2]:
        model.output("LpNormalization", x, p=p, axis=1)
    for operator in ["Softmax", "LogSoftmax", "Hardmax"]:
        model.output(operator, x)
        model.output(operator, x, axis=1)
    model.check(target)


def test_opset_11_flattens_for_softmax_and_takes_axes_as_attributes(target):
    model = OperatorModel(opset=11)
    x = model.random_input(2, 3, 4)
    for operator in ["Softmax", "LogSoftmax", "Hardmax"]:
        model.output(operator, x)
        model.output(operator, x, axis=0)
    model.output("ReduceSum", x, axes=[0, -1])
    model.output("Split", x, axis=-1, split=[1, 3], results=2)
    model.output("Unsqueeze", x, axes=[-1, 1])
    model.check(target)


def test_before_opset_14_batch_normalization_trains_if_it_returns_statistics(target):
    source = """<ir_version: 4, opset_import: ["" : 9]>
    g (float[2,1] x) => (float[2,1] y, float[1] mean, float[1] variance, float[1] m, float[1] v)
        <float[1] one = {1}, float[1] zero = {0}> {
      y, mean, variance, m, v =
          BatchNormalization<epsilon = 0.0, momentum = 0.5>(x, one, zero, zero, one)
    }"""
    results = compile_model(source, target).run({"x": [[2], [6]]})
    assert [each.ravel().tolist() for each in results] == [[-1, 1], [2], [2.5], [4], [4]]


def test_mean_variance_normalization_takes_doubles_with_a_large_mean(target):
    source = """g (double[1,4] x) => (double[1,4] y) {
      y = MeanVarianceNormalization<axes = [1]>(x)
    }"""
    (y,) = compile_model(source, target).run({"x": np.float64([[1, 3, 1, 3]]) + 1e12})
    np.testing.assert_allclose(y, [[-1, 1, -1, 1]], rtol=1e-8)
