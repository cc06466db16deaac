"""`saliconc verify`."""

import numpy as np

from support import saliconc
from support.compiler import to_file

# In fp32 the sum rounds x away, and in float64 it does not.
CANCELS = """g (float[n] x) => (float[] y) <float large = {1e8}> {
  sum = Add (x, large)
  y = Sub (sum, large)
}"""


def test_a_match_is_reported_for_the_largest_and_the_smallest_shapes(tmp_path):
    model = to_file("g (float[n] x) => (float[] y) { y = Softmax (x) }", tmp_path)
    lines = saliconc("verify", model, "--target=cpu", "--dim=n=1..50").stdout.splitlines()
    assert [line.split(":")[0] for line in lines[:2]] == ["matches with n=50", "matches with n=1"]


def test_a_mismatch_names_the_output_and_the_shape(tmp_path):
    arguments = ["verify", to_file(CANCELS, tmp_path), "--target=cpu", "--dim=n=1..5"]
    assert "output 'y' differs from the reference with n=5" in saliconc(*arguments, status=1).stderr
    saliconc(*arguments, "--absolute-tolerance=1")
    np.save(tmp_path / "x.npy", np.float32([8, 16]))
    assert saliconc(*arguments, f"--input=x={tmp_path / 'x.npy'}").stdout.count("matches") == 1
