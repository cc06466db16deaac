"""Backward passes under --memory-limit."""

import numpy as np
import pytest

from support import compile_model, relative_error
from support.counted import random_inputs, with_weights

NETWORK = """g (float[batch, 4, 16, 16] x, float[batch, 8, 1, 1] y) => (float loss) {{
  ratio = Constant <value_float = 0.25> ()
  training = Constant <value = bool {{1}}> ()
  a = Conv <pads = [1, 1, 1, 1]> (x, first, bias)
  {between}
  c = Tanh (b)
  d = Conv <pads = [1, 1, 1, 1]> (c, second)
  {between_again}
  f = Tanh (e)
  g = Conv <pads = [1, 1, 1, 1]> (f, third)
  h = Relu (g)
  pooled = GlobalAveragePool (h)
  error = Sub (pooled, y)
  squares = Mul (error, error)
  loss = ReduceMean <keepdims = 0> (squares)
}}"""
DROPOUT = "{} = Dropout ({}, ratio, training)"
BATCH_NORM = (
    "{0}, m{0}, v{0} = BatchNormalization <training_mode = 1> ({1}, bias, bias, bias, bias)"
)


def steps_with_and_without_a_limit(layer, target, share, *flags):
    text = NETWORK.format(between=layer.format("b", "a"), between_again=layer.format("e", "d"))
    model = with_weights(
        text, first=(8, 4, 3, 3), second=(8, 8, 3, 3), third=(8, 8, 3, 3), bias=(8,)
    )
    free = compile_model(model, "cpu", "--gradients=first,second,third", *flags)
    whole = free if target == "cpu" else compile_model(model, target, "--gradients=*", *flags)
    # The CPU's arena has no workspaces, which are the first thing that a GPU would give up.
    fixed = whole.report["total_bytes"] - whole.report["arena_bytes"]
    limit = fixed + int(share * free.report["arena_bytes"])
    limited = compile_model(
        model, target, "--gradients=first,second,third", f"--memory-limit={limit}", *flags
    )
    assert limited.report["total_bytes"] <= limit
    return free, limited


def assert_same_results(free, limited, batch):
    inputs = random_inputs(x=(batch, 4, 16, 16), y=(batch, 8, 1, 1))
    errors = list(map(relative_error, limited.run(inputs), free.run(inputs)))
    assert np.max(errors) < 1e-4


@pytest.mark.parametrize("bounds", ["12", pytest.param("1..12", marks=pytest.mark.slow)])
def test_gradients_accumulate_over_slices_of_the_batch_with_the_same_dropout(target, bounds):
    free, limited = steps_with_and_without_a_limit(DROPOUT, target, 0.4, f"--dim=batch={bounds}")
    (slicing,) = (each for each in limited.report["trades"] if "slices" in each)
    assert slicing.startswith("sums over the batch")
    for batch in (12, 12 if bounds == "12" else 5):
        assert_same_results(free, limited, batch)


def test_batch_statistics_are_of_the_whole_batch_under_a_limit():
    free, limited = steps_with_and_without_a_limit(BATCH_NORM, "cpu", 0.7, "--dim=batch=12")
    assert_same_results(free, limited, 12)


RECURRENT = """g (float[30, 13, 8] x, float[30, 2, 13, 16] y) => (float loss) {
  all = LSTM <hidden_size = 16, direction = "bidirectional"> (x, w, r, bias)
  error = Sub (all, y)
  squares = Mul (error, error)
  loss = ReduceMean <keepdims = 0> (squares)
}"""


def test_slices_of_the_batch_go_through_a_recurrent_layer_forwards_and_backwards(target):
    model = with_weights(RECURRENT, w=(2, 64, 8), r=(2, 64, 16), bias=(2, 128))
    free = compile_model(model, target, "--gradients=*")
    limit = free.report["total_bytes"] - 2 * free.report["arena_bytes"] // 3
    limited = compile_model(model, target, "--gradients=*", f"--memory-limit={limit}")
    assert limited.report["trades"][0].startswith("sums over the batch")
    inputs = random_inputs(x=(30, 13, 8), y=(30, 2, 13, 16))
    assert np.max(list(map(relative_error, limited.run(inputs), free.run(inputs)))) < 1e-4
