"""Models for the tests of everything but the kernels. Their results are exact."""

import numpy as np

# Has weights and a symbolic dimension.
AFFINE = """
affine (float[N, 2] x) => (float[N, 3] y) <float[2, 3] w = {1, 2, 3, 4, 5, 6}> {
    product = MatMul(x, w)
    y = Relu(product)
}"""


def affine(x):
    return np.maximum(x @ np.arange(1, 7, dtype=np.float32).reshape(2, 3), 0)


# Has fixed shapes, and can fail on its data.
PICK = """
pick (int64[2] indices) => (float[2] picked) <float[3] table = {10, 20, 30}> {
    picked = Gather(table, indices)
}"""

# A step on x = 1 takes 1 from its weight. Its second entry only multiplies.
STEP = "step (float[1, 1] x) => (float[1, 1] y) <float[1, 1] w = {5}> { y = MatMul(x, w) }"
STEP_FLAGS = "--train=sgd:lr=1", "--entry=eval"

# The length of its outputs is an input's value. It needs `--dim count=0..N`.
COUNT = """
count (int64 count, float[1] scale) => (float[?] steps, float[2, ?] twice) {
    zero = Constant <value = int64 {0}> ()
    one = Constant <value = int64 {1}> ()
    axes = Constant <value = int64[1] {0}> ()
    indices = Range(zero, count, one)
    reals = Cast <to = 1> (indices)
    steps = Mul(reals, scale)
    row = Unsqueeze(steps, axes)
    twice = Concat <axis = 0> (row, row)
}"""

# Appends each token's entry in a table to a cache, and sums the cache. `calls` counts the runs.
CACHE = """
cache (int64[batch, seq] tokens, float[batch, past] past_0, float[1] past_calls)
    => (float[batch] total, float[batch, ?] present_0, float[1] present_calls, float[1] calls)
    <float[4] table = {1, 10, 100, 1000}, int64[1] axes = {1}, float[1] one = {1}> {
    entries = Gather(table, tokens)
    present_0 = Concat <axis = 1> (past_0, entries)
    total = ReduceSum <keepdims = 0> (present_0, axes)
    present_calls = Add(past_calls, one)
    calls = Identity(present_calls)
}"""
CACHE_FLAGS = (
    *("--dim", "batch=1..2", "--dim", "seq=0..4", "--dim", "past=0..6"),
    *("--state", "present_*=past_*"),
)
