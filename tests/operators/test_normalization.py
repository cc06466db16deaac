import numpy as np

from support import compile_model
from support.operator_model import OperatorModel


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


def test_log_softmax_keeps_a_confident_classs_small_log_probability(target):
    x = np.full((3, 40), -25, np.float32)
    x[:, 7], x[1, 9], x[2, 3] = 0, 0, -np.inf
    text = "g (float[3, 40] x) => (float[3, 40] y) { y = LogSoftmax(x) }"
    expected = x - np.log1p(np.exp(np.delete(x, 7, 1), dtype=np.float64).sum(1, keepdims=True))
    np.testing.assert_allclose(compile_model(text, target).run({"x": x})[0], expected, rtol=1e-5)
