"""What the compiler says of the bounds that a model needs, and of the shapes that it refuses."""

import re

import pytest

import salicon
from support import compile_model, saliconc, to_file
from support.tiny_decoder import TinyDecoder

TWO_SIZES = """g (float[n] x, int64 a, int64 b) => (float[n] y, int64[?] p, int64[?] q)
    <int64 zero = {0}, int64 one = {1}> {
  y = Neg(x)
  twice = Add(a, a)
  square = Mul(b, b)
  p = Range(zero, twice, one)
  q = Range(zero, square, one)
}"""


def refusal_of(model, folder):
    return saliconc(to_file(model, folder), "--target=cpu", status=1, cwd=folder).stderr


def test_sizes_from_data_are_named_with_the_inputs_dimensions(tmp_path):
    bounds = re.findall(r"--dim (\w+=[\w.]+)", refusal_of(TWO_SIZES, tmp_path))
    assert bounds == ["n=1", "a=0..N", "b=0..N"]
    model = compile_model(TWO_SIZES, "cpu", *(f"--dim={it.replace('N', '9')}" for it in bounds))
    assert model.run({"x": [1.0], "a": 1, "b": 2})[2].tolist() == [0, 1, 2, 3]


def test_inputs_that_are_alike_share_a_line(tmp_path):
    refusal = refusal_of(TinyDecoder(layers=4).model(), tmp_path)
    assert "input 'past_0_key' and 7 more are" in refusal and "past_1_key" not in refusal


def test_a_summary_does_not_call_a_full_cache_a_refused_shape(tmp_path):
    model = to_file(TinyDecoder(layers=1).model(), tmp_path)
    summary = saliconc(model, "--target=cpu", "--decoder=8", cwd=tmp_path).stderr
    assert "state" in summary and "refuses" not in summary


def test_a_side_that_is_halved_and_doubled_must_be_a_multiple(tmp_path):
    halve = "MaxPool<kernel_shape = [3], pads = [1, 1], strides = [2]>"
    down = " ".join(f"d{n + 1} = {halve}(d{n})" for n in range(5))
    up = " ".join(f"r{n} = Resize(u{n + 1}, , s) u{n} = Add(r{n}, d{n})" for n in range(4, -1, -1))
    text = f"""g (float[1, 1, height] d0) => (float[] u0) <float[3] s = {{1, 1, 2}}> {{
      {down} u5 = Relu(d5) {up}
    }}"""
    summary = saliconc(to_file(text, tmp_path), "--target=cpu", "--dim=height=1..512", cwd=tmp_path)
    assert summary.stderr.count("height must be a multiple of 32\n") == 1
    model = salicon.load(tmp_path / "libmodel.so")
    assert model.run({"d0": [[[1.0] * 64]]})[0].shape == (1, 1, 64)
    with pytest.raises(salicon.Error, match="height must be a multiple of 32"):
        model.run({"d0": [[[1.0] * 48]]})


def test_a_summary_names_a_branch_that_no_run_can_take(tmp_path):
    text = """g (bool c, float[2] a, float[3] b) => (float[] y) {
      y = If(c) <then_branch = t () => (float[] sum) { sum = Add(a, b) },
                 else_branch = e () => (float[] same) { same = Neg(a) }>
    }"""
    summary = saliconc(to_file(text, tmp_path), "--target=cpu", cwd=tmp_path).stderr
    assert re.search(r"fails .* takes a branch.*\n.*Add 'sum'", summary)
