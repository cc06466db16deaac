"""`saliconc verify`."""

import re
import shlex

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import (
    compile_library,
    compile_model,
    has_gpu,
    reference_outputs,
    relative_error,
    saliconc,
)
from support.compiler import DEFAULT_PREAMBLE, to_file, to_proto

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


def test_a_nan_that_the_reference_has_too_is_traced_to_its_node(tmp_path):
    model = "g (float[4] x) => (float[4] y) { n = Neg (x) root = Sqrt (n) y = Softmax (root) }"
    errors = saliconc("verify", to_file(model, tmp_path), "--target=cpu").stderr
    assert "the outputs have NaN, as the reference has; the first is in Sqrt 'root'" in errors


def test_onnxruntime_is_a_second_reference(tmp_path):
    path = tmp_path / "model.onnxtxt"
    path.write_text(DEFAULT_PREAMBLE + "g (float[n] x) => (float[n] y) { y = Exp (x) }")
    process = saliconc("verify", path, "--target=cpu", "--dim=n=1..5")
    assert "agrees with onnxruntime" in process.stdout


DISAGREES = """
from unittest.mock import MagicMock
SessionOptions = GraphOptimizationLevel = InferenceSession = MagicMock()
InferenceSession().run = lambda names, feed: [feed["x"]]
"""


@pytest.mark.parametrize(
    ("module", "status", "words"),
    [
        (DISAGREES, 1, "output 'y' differs from onnxruntime's"),
        ("raise ImportError('absent')", 0, "onnxruntime has not checked the import: absent"),
    ],
    ids=["disagrees", "absent"],
)
def test_what_onnxruntime_does_not_confirm_is_reported(
    tmp_path, monkeypatch, module, status, words
):
    (tmp_path / "onnxruntime.py").write_text(module)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    command = "verify", to_file("g (float[2] x) => (float[2] y) { y = Neg (x) }", tmp_path)
    assert words in saliconc(*command, "--target=cpu", status=status).stderr
    assert saliconc(*command, "--target=cpu", "--no-onnxruntime").stderr == ""


def write_test_folder(folder, *pairs):
    to_file("g (float[n] x) => (float[] y) { y = Neg (x) }", folder)
    for index, pair in enumerate(pairs):
        data = folder / f"test_data_set_{index}"
        data.mkdir()
        for side, values in zip(("input", "output"), pair, strict=False):
            onnx.save_tensor(numpy_helper.from_array(np.float32(values)), data / f"{side}_0.pb")
    return folder


def test_a_nan_matches_one_of_the_other_sign(tmp_path):
    saliconc("verify", write_test_folder(tmp_path, ([np.nan, 1], [np.nan, -1])), "--target=cpu")


def test_a_test_folder_gives_the_shapes_and_the_expected_outputs(tmp_path):
    folder = write_test_folder(tmp_path, ([1, 2], [-1, -2]), ([3], [-3]), ([4], [5]))
    process = saliconc("verify", folder, "--target=cpu", status=1)
    assert re.findall(r"matches in test_data_set_(\d)", process.stdout) == ["0", "1"]
    assert "output 'y' differs from the reference in test_data_set_2" in process.stderr


def test_an_incomplete_test_folder_is_named_for_what_it_lacks(tmp_path):
    assert "with 0 .onnx files" in saliconc("verify", tmp_path, status=1).stderr
    errors = saliconc("verify", write_test_folder(tmp_path, ([1],)), status=1).stderr
    assert re.search("output 'y' needs .*test_data_set_0/output_0.pb", errors)


def layers(**scales):
    """Four products, whose weights are about 1 unless they are scaled."""
    model = to_proto("""g (float[n, 32] x) => (float[n, 32] y) {
      a = MatMul (x, wa)  first = Relu (a)
      b = MatMul (first, wb)  second = Relu (b)
      c = MatMul (second, wc)  third = Relu (c)
      y = MatMul (third, wy)
    }""")
    random = np.random.default_rng(0)
    for name in "abcy":
        weights = random.uniform(0, scales.get(name, 1) / 16, (32, 32)).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, f"w{name}"))
    return model


def verify_on(target, model, folder, *flags, status=0):
    simulate = [] if has_gpu() else ["--simulate"]
    arguments = [to_file(model, folder), "--target", target, *simulate, *flags]
    return saliconc("verify", *arguments, status=status).stderr


def test_kept_nodes_are_computed_in_fp32_and_no_others_are(target):
    flags = ["--dim=n=8", "--precision=fp16"]
    x = {"x": np.random.default_rng(1).random((8, 32), np.float32)}
    model = layers(b=4e5, c=1e-3)
    (expected,) = reference_outputs(model, x)
    with compile_model(model, target, *flags) as narrow:
        assert not np.isfinite(narrow.run(x)[0]).all()
    with compile_model(model, target, *flags, "--keep-fp32=b,c") as mended:
        assert 1e-6 < relative_error(mended.run(x)[0], expected) < 2e-3
        assert narrow.report["weights_bytes"] < mended.report["weights_bytes"] < 4 * 4 * 32 * 32
    with compile_model(model, target, *flags, "--keep-fp32=*") as wide:
        assert relative_error(wide.run(x)[0], expected) < 1e-6


def test_a_name_that_keeps_nothing_is_refused(tmp_path):
    model = to_file(layers(), tmp_path)
    errors = saliconc(model, "--dim=n=1", "--keep-fp32=b", status=2, cwd=tmp_path).stderr
    assert "--precision, which is not given" in errors
    flags = ["--dim=n=1", "--precision=fp16", "--keep-fp32=b,d*"]
    assert "'d*' matches no node" in saliconc(model, *flags, status=1, cwd=tmp_path).stderr


def departure(errors):
    """The kernel, its nodes, what is wrong with it, and the flags that are suggested."""
    found = re.search(r"departs is (\w+).*\n  it computes (.*)\n  (.*)(?:\n  try: (.*))?", errors)
    assert found, errors
    return *found.groups()[:3], shlex.split(found[4] or "")


def test_an_overflow_is_found_in_the_shipped_kernel_and_mended(target, tmp_path):
    model = layers(b=4e5, c=1e-3)
    flags = ["--dim=n=1..8", "--precision=fp16", "--shapes=2"]
    kernel, nodes, fault, remedy = departure(verify_on(target, model, tmp_path, *flags, status=1))
    assert nodes == "MatMul 'b', Relu 'second'"
    assert "8x32 f16, has 256 infinite or NaN elements" in fault
    library = compile_library(model, target, tmp_path / "libshipped.so", *flags[:2])
    assert f"{kernel}: {nodes}" in saliconc("inspect", library).stdout

    assert remedy == ["--keep-fp32", "b,c"]
    verify_on(target, model, tmp_path, *flags, *remedy)


def test_weights_that_overflow_are_blamed(tmp_path):
    flags = ["--dim=n=2", "--precision=fp16"]
    errors = verify_on("cpu", layers(b=1e-2, c=4e6), tmp_path, *flags, status=1)
    _, nodes, fault, remedy = departure(errors)
    assert nodes.startswith("MatMul 'c'") and "its weights are too large" in fault
    verify_on("cpu", layers(b=1e-2, c=4e6), tmp_path, *flags, *remedy)


# The running sum loses x once `rows` has made it large, which is in the third iteration.
CANCELS_LATE = """g (float[3] x, float[T, 3] rows) => (float[3] other, float[T, 3] y)
    <float[3] zero = {0, 0, 0}> {
  other = Softmax (x)
  last, y = Scan <num_scan_inputs = 1, body = iteration (float[3] old, float[3] row)
      => (float[3] new, float[3] rest) {
    new = Add (old, row)
    sum = Add (new, x)
    rest = Sub (sum, new)
  }> (zero, rows)
}"""


def test_a_kernel_in_a_loop_is_found_with_its_iteration(target, tmp_path):
    np.save(tmp_path / "rows.npy", np.float32([[0] * 3, [0] * 3, [1e9] * 3, [0] * 3]))
    flags = ["--dim=T=1..6", f"--input=rows={tmp_path / 'rows.npy'}"]
    errors = verify_on(target, CANCELS_LATE, tmp_path, *flags, status=1)
    _, nodes, fault, remedy = departure(errors)
    assert "in its run 3" in errors and "Sub 'rest'" in nodes
    assert "relative error of 1.0e+00" in fault and not remedy


# The images are channels-last, and the first two results are written straight into the third.
CONVOLVES = """g (float[n, 8, 6, 5] x, float[8, 8, 3, 3] w, float[4, 16, 1, 1] v)
    => (float[n, 4, 6, 5] y) <float large = {1e10}> {
  left = Conv <pads = [1, 1, 1, 1]> (x, w)
  right = Conv <pads = [1, 1, 1, 1]> (left, w)
  joined = Concat <axis = 1> (left, right)
  mixed = Conv (joined, v)
  sum = Add (mixed, large)
  y = Sub (sum, large)
}"""


@pytest.mark.parametrize("flags", [[], ["--tune-for=n=3"]])
def test_the_kernels_before_it_are_not_blamed_whatever_their_layout(target, tmp_path, flags):
    errors = verify_on(target, CONVOLVES, tmp_path, "--dim=n=1..3", *flags, status=1)
    assert "Sub 'y'" in departure(errors)[1]
