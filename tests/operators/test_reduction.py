import numpy as np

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


def test_log_cum_sum_exp_holds_over_any_range_and_length(target):
    model = OperatorModel(opset=29)
    x = 300 * model.random(3, 37)
    x[0, :3], x[1, 20], x[2, 30] = -np.inf, np.inf, np.nan
    model.output("LogCumSumExp", model.input(x, [3, "n"]), axis=-1)
    model.output("LogCumSumExp", model.random_input(9, 2))
    model.check(target, "--dim", "n=0..100", by_specification=True)
