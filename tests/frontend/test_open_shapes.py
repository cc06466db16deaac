"""Models whose meaning depends on the extents of a run, compiled and against onnxruntime."""

import numpy as np
import pytest

import salicon
from support import compile_model, reference_outputs


def inputs_of(**shapes):
    random = np.random.default_rng(0)
    return {name: random.standard_normal(each, np.float32) for name, each in shapes.items()}


def check(text, target, runs, *flags):
    model = compile_model(text, target, *flags)
    for inputs in runs:
        pairs = zip(model.run(inputs), reference_outputs(text, inputs), strict=True)
        for actual, expected in pairs:
            np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, strict=True)
    return model


def dims(**ranges):
    return [f"--dim={name}={each}" for name, each in ranges.items()]


def test_an_open_extent_is_broadcast_in_the_runs_where_it_is_1(target):
    text = """g (float[n,k] a, float[m,l] b) => (sum, again, chosen, spread, row)
        <float[3] three = {1, 2, 3}, int64[1] zero = {0}> {
      sum = Add (a, b)
      again = Max (b, sum, a)
      less = Less (a, b)
      chosen = Where (less, a, sum)
      shape = Shape (b)
      spread = Expand (a, shape)
      column = ReduceSum (a, zero)
      row = Mul (three, column)
    }"""
    extents = [(2, 3, 2, 3), (1, 3, 4, 1), (4, 1, 1, 5), (1, 1, 1, 1), (0, 3, 1, 3), (1, 1, 0, 2)]
    runs = [inputs_of(a=each[:2], b=each[2:]) for each in extents]
    model = check(text, target, runs, *dims(n="0..4", m="0..4", k="1..3", l="1..5"))
    for shape in [(4, 3), (0, 3), (2, 2)]:
        with pytest.raises(salicon.Error, match="to be broadcast"):
            model.run(inputs_of(a=(2, 3), b=shape))


def test_open_batches_of_matmuls_and_masks_are_broadcast(target):
    text = """<ir_version: 10, opset_import: ["" : 23]>
    g (float[n,2,3,4] q, float[m,1,4,3] w, float[k,1,3,3] mask) => (product, attended) {
      product = MatMul (q, w)
      attended = Attention (q, q, q, mask)
    }"""
    batches = [(3, 3, 3), (3, 1, 1), (1, 2, 1)]
    runs = [inputs_of(q=(n, 2, 3, 4), w=(m, 1, 4, 3), mask=(k, 1, 3, 3)) for n, m, k in batches]
    check(text, target, runs, *dims(n="1..3", m="1..3", k="1..3"))


def test_a_mask_of_its_own_batch_leaves_attention_one_kernel(target):
    text = """g (float[n,2,s,16] q, float[m,1,1,t] mask) => (y) <float scale = {0.25}> {
      k = Transpose <perm = [0, 1, 3, 2]> (q)
      product = MatMul (q, k)
      scores = Mul (product, scale)
      masked = Add (mask, scores)
      weights = Softmax (masked)
      y = MatMul (weights, q)
    }"""
    runs = [inputs_of(q=(3, 2, 9, 16), mask=(m, 1, 1, t)) for m, t in [(3, 9), (1, 9), (3, 1)]]
    model = check(text, target, runs, *dims(n="1..4", m="1..4", s="1..32", t="1..32"))
    assert any("attention" in each["template"] for each in model.report["kernels"])


CROSS = """g (float[batch,seq,4] target, float[batch,seq,4] memory, float[batch,1,seq] mask)
    => (y) {
  keys = Transpose <perm = [0, 2, 1]> (memory)
  scores = MatMul (target, keys)
  masked = Add (scores, mask)
  y = MatMul (masked, memory)
}"""


@pytest.mark.parametrize("longest", [8, 12])
def test_a_shape_for_each_input_parts_a_name_that_the_model_does_not_tie(target, longest):
    flags = ["--shape=target=1..2x1..8x4", f"--shape=memory=1..2x1..{longest}x4"]
    flags += [f"--shape=mask=1..2x1x1..{longest}", "--tune-for=batch=1,seq=1,memory_1=3"]
    lengths = [(2, 5, 5), (2, 1, 7), (1, 1, 3)]
    runs = [inputs_of(target=(n, t, 4), memory=(n, m, 4), mask=(n, 1, m)) for n, t, m in lengths]
    model = check(CROSS, target, runs, *flags)
    with pytest.raises(salicon.Error, match="memory_1"):
        model.run(inputs_of(target=(1, 2, 4), memory=(1, 3, 4), mask=(1, 1, 4)))


@pytest.mark.parametrize("branches", [("then", "else"), ("else", "then")])
def test_a_branch_that_does_not_suit_the_shapes_fails_only_its_runs(target, branches):
    text = f"""g (float[n,4] x, bool c) => (y) <float[3,1] w = {{1, 2, 3}}> {{
      y = If (c) <{branches[0]}_branch = bad () => (float[] a) {{ a = MatMul (x, w) }},
                  {branches[1]}_branch = good () => (float[] b) {{ b = Neg (x) }}>
    }}"""
    model = compile_model(text, target, "--dim=n=1..3")
    x = inputs_of(x=(2, 4))["x"]
    takes_bad = branches[0] == "then"
    with pytest.raises(salicon.Error, match="the branch that it takes is refused: MatMul 'a'"):
        model.run({"x": x, "c": np.array(takes_bad)})
    np.testing.assert_array_equal(model.run({"x": x, "c": np.array(not takes_bad)})[0], -x)


def test_resize_takes_scales_that_are_computed_from_shapes(target):
    text = """g (float[1,1,h,w] x, float[H,W] like) => (nearest, linear, smooth)
        <float[2] ones = {1, 1}> {
      from = Shape <start = 2> (x)
      to = Shape (like)
      a = Cast <to = 1> (from)
      b = Cast <to = 1> (to)
      ratio = Div (b, a)
      scales = Concat <axis = 0> (ones, ratio)
      nearest = Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">
          (x, "", scales)
      linear = Resize <mode = "linear"> (x, "", scales)
      smooth = Resize <mode = "linear", antialias = 1> (x, "", scales)
    }"""
    # In floats, 47 * (3 / 47) is less than 3.
    sizes = [(2, 3, 4, 6), (5, 7, 5, 10), (47, 8, 3, 3)]
    runs = [inputs_of(x=(1, 1, *each[:2]), like=each[2:]) for each in sizes]
    model = check(text, target, runs, *dims(h="1..48", w="1..8", H="1..9", W="1..10"))
    assert model.report["arena_bytes"] < 1 << 16


def test_scales_from_data_take_a_bound_on_the_sizes(target):
    text = """<ir_version: 5, opset_import: ["" : 10]>
    g (float[1,1,5,4] x, float[2] given) => (y) <float[2] ones = {1, 1}> {
      scales = Concat <axis = 0> (ones, given)
      y = Resize (x, scales)
    }"""
    x = inputs_of(x=(1, 1, 5, 4))
    runs = [{**x, "given": np.float32(each)} for each in ([2, 1.5], [0.6, 1])]
    model = check(text, target, runs, "--dim=y=0..10")
    for scales in ([3, 1], [-0.1, 1], [np.nan, 1]):
        with pytest.raises(salicon.Error):
            model.run({**x, "given": np.float32(scales)})


def test_a_convolution_takes_filters_of_any_size_in_their_range(target):
    text = """g (float[2,4,h,7] x, float[o,2,k,l] w, float[o] bias) => (plain, spaced, same) {
      plain = Conv <group = 2> (x, w, bias)
      spaced = Conv <group = 2, strides = [2, 1], dilations = [1, 2], pads = [1, 0, 0, 2]> (x, w)
      same = Conv <group = 2, strides = [1, 2], auto_pad = "SAME_LOWER"> (x, w)
    }"""
    sizes = [(8, 4, 3, 2), (4, 2, 4, 4), (5, 6, 1, 1)]
    runs = [inputs_of(x=(2, 4, h, 7), w=(o, 2, k, n), bias=(o,)) for h, o, k, n in sizes]
    runs[0]["x"][0, 0, 4, 4] = np.nan
    check(text, target, runs, *dims(h="4..8", o="2..6", k="1..4", l="1..4"))


@pytest.mark.parametrize(("opset", "count"), [(18, 2), (21, 4)])
def test_the_opset_says_whether_a_group_or_a_channel_has_a_scale(target, opset, count):
    text = f"""<ir_version: 10, opset_import: ["" : {opset}]>
    g (float[1,c,3] x, float[{count}] gain) => (y) {{
      y = GroupNormalization <num_groups = 2> (x, gain, gain)
    }}"""
    check(text, target, [inputs_of(x=(1, 4, 3), gain=(count,))], "--dim=c=2..8")
