"""`saliconc tune` and `--tuning`. No test here depends on which kernel is faster."""

import json
import os

import pytest

import salicon
from support import compile_model, reference_outputs, relative_error, saliconc, to_file
from support.counted import random_inputs, with_weights
from support.tuning import listed_groups, pinned

CPU = "--target=cpu"
LAYERS = with_weights(
    """g (float[n, 48] x) => (float[] y) {
      a = MatMul (x, u)  b = Relu (a)  c = MatMul (b, v)  d = Relu (c)  y = MatMul (d, w)
    }""",
    u=(48, 48),
    v=(48, 48),
    w=(48, 40),
)


def notes_of(folder, *flags):
    process = saliconc(to_file(LAYERS, folder), "-o", folder / "libmodel.so", CPU, *flags)
    return [line for line in process.stderr.splitlines() if line.startswith("note:")]


def test_equal_layers_are_one_group_and_take_its_kernel(tmp_path):
    flags = pinned(LAYERS, tmp_path, {"a": "register_tile=1x"}, CPU, "--dim=n=1..60")
    assert len(json.loads((tmp_path / "tuning.json").read_text())["groups"]) == 2
    compiled = compile_model(LAYERS, "cpu", *flags[1:])
    heights = [kernel["config"]["register_tile"][0] for kernel in compiled.report["kernels"]]
    assert heights[:2] == [1, 1]
    assert heights[2] > 1
    inputs = random_inputs(x=(37, 48))
    assert relative_error(compiled.run(inputs)[0], reference_outputs(LAYERS, inputs)[0]) < 1e-5


def test_a_file_with_nothing_timed_changes_no_byte(tmp_path):
    path, _ = listed_groups(LAYERS, tmp_path, CPU, "--dim=n=60")
    assert notes_of(tmp_path, "--dim=n=60") == []
    plain = (tmp_path / "libmodel.so").read_bytes()
    # As an editor on Windows would save it.
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert notes_of(tmp_path, "--dim=n=60", f"--tuning={path}") == []
    assert (tmp_path / "libmodel.so").read_bytes() == plain


def test_a_group_that_does_not_fit_is_ignored_with_a_note(tmp_path):
    path, tuning = listed_groups(LAYERS, tmp_path, CPU, "--dim=n=60")
    (note,) = notes_of(tmp_path, "--dim=n=61", f"--tuning={path}")
    assert "ignored 2 of the tuning file's 2 groups, for shapes" in note

    tuning["groups"][0]["processor"] = "sm_80 with 108 multiprocessors"
    tuning["groups"][1]["kernel"] = "vector_tiles block_tile=0x0x0 register_tile=999x1x1"
    path.write_text(json.dumps(tuning))
    processor, kernel = notes_of(tmp_path, "--dim=n=60", f"--tuning={path}")
    assert "for another processor, sm_80" in processor
    assert "whose kernel is not a candidate" in kernel


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": "salicon-tuning", "version": 1, "gro', "is not a tuning file: parse error"),
        ('{"format": "salicon-tuning", "version": 2}', "of version 2"),
        ('{"format": "salicon-tuning", "version": 1, "groups": [{}]}', "'processor' not found"),
        ('{"kernels": []}', "is not a file that `saliconc tune` wrote"),
    ],
)
def test_another_file_is_refused_and_never_overwritten(tmp_path, text, cause):
    path, model = tmp_path / "other.json", to_file(LAYERS, tmp_path)
    path.write_text(text)
    assert cause in saliconc(model, CPU, "--dim=n=4", "--tuning", path, status=1).stderr
    assert cause in saliconc("tune", model, CPU, "--dim=n=4", "-o", path, status=1).stderr
    assert path.read_text() == text


def test_the_simulator_is_not_timed(cuda, tmp_path):
    environment = os.environ | {"LD_LIBRARY_PATH": str(salicon.Simulator().path.parent)}
    command = ("tune", to_file(LAYERS, tmp_path), "--arch=sm_80", "--dim=n=64")
    process = saliconc(*command, "-o", tmp_path / "t.json", status=1, env=environment)
    assert "does not time the simulator" in process.stderr


@pytest.mark.slow
def test_tuning_goes_on_where_its_budget_ended_and_keeps_other_groups(tmp_path):
    path, others = listed_groups(LAYERS, tmp_path, CPU, "--dim=n=7")

    def timed():
        flags = (CPU, "--dim=n=1..200", "--tune-for=n=30", "--budget=1")
        process = saliconc("tune", to_file(LAYERS, tmp_path), "-o", path, *flags)
        assert "round 1" in process.stderr
        assert "the same command goes on" in process.stderr
        groups = json.loads(path.read_text())["groups"]
        assert groups[:2] == others["groups"]
        return [sum("ratio" in each for each in group["candidates"]) for group in groups[2:]]

    first = timed()
    assert len(first) == 4
    assert set(first) == {1}
    assert max(timed()) == 2
