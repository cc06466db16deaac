"""Outputs whose rank depends on the run."""

import numpy as np

from support import compile_model, reference_outputs, saliconc, to_file

SQUEEZES = """
g (float[n,m,3] x) => (same, summed, stacked, found, joined)
  <int64[1] first = {0}, int64[1] flat = {-1}, float zero = {0}> {
  same = Squeeze (x)
  summed = CumSum (same, first)
  stacked = ReduceSum <keepdims = 0> (same, first)
  joined = Reshape (summed, flat)
  line = Reshape (x, flat)
  positive = Greater (line, zero)
  places = NonZero (positive)
  found = Squeeze (places)
}"""
RANGES = ("--dim", "n=1..3", "--dim", "m=1..2")


def test_a_squeeze_without_axes_drops_those_that_are_1_in_a_run(target):
    model = compile_model(SQUEEZES, target, *RANGES, "--tune-for", "n=2,m=2")
    assert [each.rank_varies for each in model.outputs] == [True, True, True, True, False]
    assert [len(each.shape) for each in model.outputs] == [3, 3, 2, 1, 1]
    assert model.output_shapes({"x": (1, 2, 3)})[0] == (2, 3)
    for shape in [(1, 1, 3), (3, 1, 3), (1, 2, 3), (2, 2, 3)]:
        for positives in range(3):
            x = np.arange(np.prod(shape), dtype=np.float32)
            x = (x - x[-1] + positives).reshape(shape)
            pairs = zip(model.run({"x": x}), reference_outputs(SQUEEZES, {"x": x}), strict=True)
            for actual, expected in pairs:
                np.testing.assert_array_equal(actual, expected, strict=True)


def test_verify_takes_an_output_whose_rank_varies(tmp_path):
    model = to_file("g (float[n,3] x) => (y) { y = Squeeze (x) }", tmp_path)
    assert "matches with n=1" in saliconc("verify", model, "--target", "cpu", *RANGES[:2]).stdout


def test_state_has_one_rank(tmp_path):
    model = to_file("g (float[n,3] x) => (y) { y = Squeeze (x) }", tmp_path)
    flags = ("-o", tmp_path / "libmodel.so", "--target", "cpu", *RANGES[:2], "--state", "y=x")
    assert "its rank depends on the run" in saliconc(model, *flags, status=1).stderr
