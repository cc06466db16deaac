"""saliconc run and saliconc bench."""

import io
import json
import os
import re
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import salicon
from support import compile_library, compile_model, has_gpu, saliconc
from support.tiny_models import AFFINE, affine

X = np.arange(6, dtype=np.float32).reshape(3, 2)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("affine") / "libaffine.so"
    return compile_library(AFFINE, "cpu", path, "--dim", "N=1..8")


@pytest.fixture(scope="module")
def cuda_model(cuda):
    return compile_model(AFFINE, cuda, "--dim", "N=1..8", simulate=True)


def npy_bytes(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("rows.npy", npy_bytes(X)),
        ("columns.npy", npy_bytes(np.asfortranarray(X))),
        ("tensor.pb", onnx.numpy_helper.from_array(X).SerializeToString()),
    ],
    ids=["rows", "columns", "proto"],
)
def test_inputs_are_read_and_outputs_are_printed_and_written(library, folder, name, contents):
    (folder / name).write_bytes(contents)
    process = saliconc("run", library, "--input", f"x={name}", "--output-dir", "out")
    assert process.stdout == "y: 3x3 f32 [4, 5, 6, 14, 19, 24, 24, 33, 42], largest 42 at 8\n"
    assert process.stderr == ""
    np.testing.assert_array_equal(np.load("out/y.npy"), affine(X), strict=True)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"1 2 3", "try: a .npy, .npz or .pb file"),
        (npy_bytes(X)[:40], "ends too soon"),
        (npy_bytes(X)[:-1], "ends too soon"),
        (npy_bytes(X).replace(b"(3, 2)", b"(3,-2)"), "malformed shape"),
        (npy_bytes(X.astype(np.float64)), "has type f64, and must have type f32"),
        (npy_bytes(X.T), "must have shape [N=1..8, 2]"),
    ],
    ids=["text", "short header", "short data", "negative", "type", "shape"],
)
def test_a_wrong_input_file_is_refused(library, folder, contents, message):
    (folder / "x.npy").write_bytes(contents)
    assert message in saliconc("run", library, "--input", "x=x.npy", status=1).stderr


def test_unknown_names_and_files_are_refused(library):
    assert "inputs are: 'x'" in saliconc("run", library, "--input", "z=z.npy", status=1).stderr
    assert "cannot read x.npy" in saliconc("run", library, "--input", "x=x.npy", status=1).stderr
    assert "no dimension 'M'" in saliconc("run", library, "--dim", "M=1", status=1).stderr
    assert "outside 1..8" in saliconc("run", library, "--dim", "N=9", status=1).stderr
    assert "cannot load" in saliconc("run", "libnone.so", status=1).stderr


def test_a_library_that_is_cut_short_is_not_loaded(library, folder):
    (folder / "libcut.so").write_bytes(library.read_bytes()[:10000])
    assert saliconc("run", "libcut.so", status=1).stderr == "error: libcut.so is cut short\n"


def test_inputs_that_are_not_given_are_seeded(library):
    first = saliconc("run", library)
    assert "input 'x' (8x2 f32) is filled with seeded values" in first.stderr
    assert saliconc("run", library, "--threads", "1").stdout == first.stdout
    assert saliconc("run", library, "--seed", "1").stdout != first.stdout
    assert saliconc("run", library, "--dim", "N=2").stdout.startswith("y: 2x3 f32")


def test_output_files_stay_in_their_folder_and_keep_their_types(folder):
    text = """types (bfloat16[N] x, int32[N] n) => (bfloat16[N] "../y", int32[N] "..:y") {
        "../y" = Add(x, x)
        "..:y" = Neg(n)
    }"""
    compile_library(text, "cpu", "libtypes.so", "--dim", "N=1..99")
    x = np.arange(20).astype(ml_dtypes.bfloat16)
    np.save("x.npy", x)
    saliconc("run", "libtypes.so", "--input", "x=x.npy", "--output-dir", "out")
    assert sorted(path.name for path in (folder / "out").iterdir()) == [".._y.npy", ".._y_.npy"]
    np.testing.assert_array_equal(np.load("out/.._y.npy").view(ml_dtypes.bfloat16), x + x)
    negated = np.load("out/.._y_.npy")
    assert (negated.dtype, negated.shape, set(negated)) == (np.int32, (20,), {-1, 0})


def test_the_simulator_counts_the_memory_and_launches_that_the_report_gives(cuda_model, folder):
    np.save("x.npy", X)
    flags = ["--input", "x=x.npy", "--output-dir", ".", "--simulate", "--counters", "counters.json"]
    assert "on the simulator" in saliconc("run", cuda_model.path, *flags).stderr
    np.testing.assert_array_equal(np.load("y.npy"), affine(X))
    counters = json.loads((folder / "counters.json").read_text())
    assert counters["launches"] == len(cuda_model.report["kernels"])
    assert counters["allocated_bytes"] == cuda_model.report["total_bytes"]
    assert counters["allocations_in_run"] == 0


@pytest.mark.skipif(has_gpu(), reason="needs a machine with no GPU")
def test_without_a_gpu_the_refusal_offers_the_simulator(cuda_model):
    assert "--simulate" in saliconc("run", cuda_model.path, status=1).stderr


def test_bench_prints_the_median_and_the_spread(library):
    printed = saliconc("bench", library, "--runs", "7", "--warm-up", "1").stdout
    assert re.fullmatch(
        r"median \S+ ms over 7 runs on cpu \S+\nfastest .* slowest \S+ ms\n", printed
    )


def test_a_profile_has_a_row_for_each_kernel_with_its_nodes(library):
    header, *rows = saliconc("bench", library, "--runs=2", "--profile").stdout.splitlines()[3:]
    assert header.split()[:5] == ["ms", "share", "GFLOP/s", "GB/s", "calls"]
    assert sum(float(row.split()[1].rstrip("%")) for row in rows) == pytest.approx(100, abs=1)
    assert all(re.search(r" kernel\d\w*: \w+ '", row) for row in rows)


def test_bench_refuses_to_time_the_simulator(cuda_model):
    environment = os.environ | {"LD_LIBRARY_PATH": str(salicon.Simulator().path.parent)}
    for process in (
        saliconc("bench", cuda_model.path, "--simulate", status=1),
        saliconc("bench", cuda_model.path, status=1, env=environment),
    ):
        assert "does not time the simulator" in process.stderr


def test_an_output_keeps_the_file_of_its_own_name():
    text = """g (float x) => (float "a/b", float a_b, float a_b_) {
        "a/b" = Neg (x)
        a_b = Identity (x)
        a_b_ = Add (x, x)
    }"""
    compile_library(text, "cpu", "libnames.so")
    np.save("x.npy", np.float32(1))
    process = saliconc("run", "libnames.so", "--input=x=x.npy", "--output-dir=.")
    assert [np.load(f"{stem}.npy") for stem in ("a_b", "a_b_", "a_b__")] == [1, 2, -1]
    assert process.stderr == "note: output 'a/b' is in a_b__.npy\n"


@pytest.mark.parametrize("command", ["run", "inspect"])
def test_output_that_cannot_be_written_is_a_failure(library, command):
    with Path("/dev/full").open("w") as full:
        process = subprocess.run(
            ["saliconc", command, library], stdout=full, stderr=subprocess.PIPE
        )
    assert process.returncode == 1
    assert b"cannot write standard output: No space left" in process.stderr
