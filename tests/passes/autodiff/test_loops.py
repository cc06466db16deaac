"""What the backward pass of a loop costs, on a small tracker."""

import numpy as np
import pytest

from model_zoo import tracker
from support import compile_model, relative_error
from support.tracker_loss import LOSS_FLAGS, loss_and_gradients

BATCH, STEPS, FRAME, FILTERS, UNITS = 3, 5, 10, 8, 12
FEATURES = FILTERS * FRAME * FRAME
FLAGS = *LOSS_FLAGS, "--gradients=filters,update_*,reset_*,fresh_*,head*"


@pytest.fixture(autouse=True)
def small_tracker(monkeypatch):
    for name, size in {"STEPS": STEPS, "FRAME": FRAME, "FILTERS": FILTERS, "UNITS": UNITS}.items():
        monkeypatch.setattr(tracker, name, size)


def flops_of(report, *, in_loops):
    kernels = [each for each in report["kernels"] if ("within" in each) == in_loops]
    return sum(each["flops"] for each in kernels) * (STEPS if in_loops else 1)


def test_the_trackers_gradients_are_pytorchs_and_its_large_products_leave_the_loops(target):
    shapes = {
        "frames": (BATCH, STEPS, 1, FRAME, FRAME),
        "start": (BATCH, 4),
        "target": (BATCH, STEPS, 4),
    }
    random = np.random.default_rng(0)
    inputs = {name: random.random(shape, np.float32) for name, shape in shapes.items()}
    step = compile_model(tracker.build(BATCH, history=True), target, *FLAGS)
    ours = dict(zip((each.name for each in step.outputs), step.run(inputs), strict=True))
    loss, gradients = loss_and_gradients(inputs)
    assert ours["loss"] == pytest.approx(loss, rel=1e-4)
    for name, expected in gradients.items():
        assert relative_error(ours[f"{name}.grad"], expected) < 1e-3, name

    # Each gate's product is done once forwards and twice backwards, and the convolution twice.
    gate = 2 * BATCH * STEPS * FEATURES * UNITS
    convolution = 2 * BATCH * STEPS * FEATURES * 81
    assert flops_of(step.report, in_loops=False) < 1.05 * (9 * gate + 2 * convolution)
    assert flops_of(step.report, in_loops=True) < gate / 2


def test_a_history_that_the_loss_does_not_read_costs_nothing():
    def costs(history):
        report = compile_model(tracker.build(BATCH, history=history), "cpu", *FLAGS).report
        return report["total_bytes"], [each["flops"] for each in report["kernels"]]

    assert costs(history=True) == costs(history=False)


RECURRENCE = """g (float[6, 512, 200] xs, float[512, 200] start, float[200, 200] w)
    => (float[] last) {
  last = Scan (start, xs) <num_scan_inputs = 1, body = iteration (h, x) => (next) {
    product = MatMul (h, w)
    sum = Add (product, x)
    next = Tanh (sum)
  }>
}"""


def test_weights_that_are_not_constant_are_packed_before_the_loop(target):
    report = compile_model(RECURRENCE, target).report
    (weights,) = (i for i, each in enumerate(report["buffers"]) if each["name"] == "w")
    (reader,) = (each for each in report["kernels"] if weights in each["buffers"])
    assert "within" not in reader


ROWS = """g (float[200, 16] xs, float[16] start) => (float loss) <float gain = {0.5}> {
  scaled = Mul (xs, gain)
  last = Scan (start, scaled) <num_scan_inputs = 1, body = iteration (h, x) => (next) {
    sum = Add (h, x)
    next = Tanh (sum)
  }>
  loss = ReduceSum <keepdims = 0> (last)
}"""


def test_the_gradient_by_an_iterations_row_is_no_sum_over_all_rows():
    report = compile_model(ROWS, "cpu", "--gradients=gain").report
    assert max(each["flops"] for each in report["kernels"] if "within" in each) < 10 * 16
