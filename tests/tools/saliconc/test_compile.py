"""saliconc compile."""

import json
import os
import platform
import shutil

import numpy as np
import pytest

import salicon
from support import has_gpu, saliconc, to_file
from support.tiny_models import AFFINE, PICK, affine

CPU = ("--target", "cpu")


@pytest.fixture(autouse=True)
def model_file(folder):
    """Each test's folder starts with only model.onnx in it."""
    to_file(AFFINE, folder)


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def test_the_outputs_are_named_after_the_model_and_summarised(folder):
    process = saliconc("--dim", "N=1..8", "model.onnx", *CPU)
    assert files_in(folder) == ["libmodel.so", "model.h", "model.onnx"]
    assert process.stdout == ""
    for label in ("target", "runs on", "input", "output", "kernels", "weights", "arena"):
        assert f"\n  {label} " in process.stderr
    assert "N=1..8" in process.stderr


def test_the_summary_says_if_the_model_takes_only_some_shapes_in_range(folder):
    assert "refuses" not in saliconc("--dim", "N=1..8", "model.onnx", *CPU).stderr
    text = "g (float[n] x) => (float[] y) <int64[1] five = {5}> { y = Reshape (x, five) }"
    summary = saliconc("--dim", "n=1..8", to_file(text, folder), *CPU).stderr
    assert "refuses  some shapes" in summary
    assert "Reshape 'y': {n} cannot be reshaped to 5" in summary


@pytest.mark.skipif(has_gpu(), reason="needs a machine with no GPU")
def test_without_a_gpu_the_summary_says_why_each_default_was_taken(cuda):
    summary = saliconc("model.onnx", "--dim", "N=1").stderr
    assert "target   cpu" in summary
    assert "no GPU was found" in summary
    summary = saliconc("model.onnx", "--dim", "N=1", "--target", cuda).stderr
    assert "cuda sm_80 (the default, as no GPU was found)" in summary
    assert "--arch sm_75,sm_80 widens that" in summary


def test_the_report_adds_up_and_the_source_names_its_kernels(folder, target):
    flags = ["--report", "out/report.json", "--emit-source", "out", "--target", target]
    saliconc("compile", "model.onnx", "--shape", "x=1..8x2", *flags)
    report = json.loads((folder / "out/report.json").read_text())
    staging = report["caller_bytes"] if target == "cuda" else 0
    assert report["caller_bytes"] == 8 * (2 + 3) * 4
    assert report["total_bytes"] == report["weights_bytes"] + report["arena_bytes"] + staging
    assert report["arena_lower_bound_bytes"] <= report["arena_bytes"]
    assert "MatMul" in [node["op"] for kernel in report["kernels"] for node in kernel["nodes"]]
    source = (folder / "out" / ("model.cu" if target == "cuda" else "model.ll")).read_text()
    assert all(kernel["name"] in source for kernel in report["kernels"])


def test_a_frozen_input_leaves_the_interface():
    x = np.array([[1, 2]], np.float32)
    np.save("x.npy", x)
    saliconc("model.onnx", "--const", "x=x.npy", *CPU)
    np.testing.assert_array_equal(salicon.load("libmodel.so").run({})[0], affine(x))


def test_output_cuts_the_graph_to_an_inner_tensor():
    saliconc("model.onnx", "--dim", "N=1", "--output", "product", *CPU)
    model = salicon.load("libmodel.so")
    assert [info.name for info in model.outputs] == ["product"]
    assert model.run({"x": [[-1, 0]]})[0].tolist() == [[-1, -2, -3]]


def test_print_ir_shows_the_stages():
    printed = saliconc("model.onnx", "--dim", "N=1", "--print-ir", *CPU).stderr
    assert printed.startswith("// after import\n")
    for name in ("simplify", "select-kernels", "fuse", "share-storage", "place-buffers"):
        assert f"// after {name}\n" in printed
    assert "stores it" in printed
    assert " by general" in printed


@pytest.mark.parametrize("contents", [b"", b"not a model\n", bytes(range(256))])
def test_a_file_that_is_not_onnx_is_refused_and_nothing_is_written(folder, contents):
    (folder / "model.onnx").write_bytes(contents)
    message = saliconc("model.onnx", "-o", "new/libx.so", "--report", "r.json", status=1).stderr
    assert message.startswith("error: ")
    assert "ONNX" in message
    assert "bug" not in message
    assert files_in(folder) == ["model.onnx"]


def test_missing_operators_are_all_listed_and_nothing_is_written(folder):
    to_file(
        """<ir_version: 10, opset_import: ["" : 21, "acme" : 1]>
        unknown (float[2] x) => (float[2] y) {
            t = acme.Frobnicate(x)
            y = acme.Transmogrify(t)
        }""",
        folder,
    )
    message = saliconc("model.onnx", status=1).stderr
    assert "Frobnicate" in message
    assert "Transmogrify" in message
    assert files_in(folder) == ["model.onnx"]


def test_a_failing_tool_shows_its_first_error_and_the_old_library_stays(folder, tmp_path_factory):
    saliconc("model.onnx", "--dim", "N=1", *CPU)
    nvcc = folder / "nvcc"
    nvcc.write_text(
        '#!/bin/sh\nif [ "$1" = --version ]; then echo "release 13.0, V13"; exit; fi\n'
        'printf "a warning\\nk.cu(3): error: first\\nx\\n^\\nk.cu(9): error: second\\n"; exit 2\n'
    )
    nvcc.chmod(0o755)
    before = files_in(folder), (folder / "libmodel.so").read_bytes()
    flags = ["--target", "cuda", "--nvcc", nvcc, "--report", "new/report.json"]
    environment = os.environ | {"TMPDIR": str(tmp_path_factory.mktemp("kept"))}
    message = saliconc("model.onnx", "--dim", "N=1", *flags, status=1, env=environment).stderr
    assert "error: first" in message
    assert "second" not in message
    assert (files_in(folder), (folder / "libmodel.so").read_bytes()) == before


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--target", "cuda"], "--nvcc PATH"),
        (["--arch", "aarch64" if platform.machine() == "x86_64" else "x86-64-v3"], "install gcc-"),
        (CPU, "apt install gcc"),
    ],
)
def test_a_missing_tool_is_refused_with_what_to_do(folder, flags, advice):
    to_file(PICK, folder)
    (folder / "saliconc").symlink_to(shutil.which("saliconc"))
    environment = os.environ | {"PATH": str(folder), "CUDA_HOME": str(folder)}
    assert advice in saliconc("model.onnx", *flags, status=1, env=environment).stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "model.onnx --frobnicate",
        "model.onnx other.onnx",
        "model.onnx --target tpu",
        "model.onnx --arch sm_35",
        "model.onnx --arch pentium",
        "model.onnx --target cpu --arch sm_80",
        "model.onnx --arch sm_80,aarch64",
        "model.onnx --dim N",
        "model.onnx --dim N=8..1",
        "model.onnx --dim N=-1",
        "model.onnx --dim N=1 --dim N=2",
        "model.onnx --shape x=1xx2",
        "model.onnx --precision fp8",
        "model.onnx --weights inside",
        "model.onnx --state y",
        "model.onnx --state y*=x",
        "model.onnx --output y --output y",
        "model.onnx --output libmodel.so",
        "model.onnx -o model.onnx",
        "model.onnx --report model.onnx",
        "run",
        "run libmodel.so --threads 0",
        "run libmodel.so --counters counters.json",
    ],
)
def test_wrong_usage_exits_with_2(folder, arguments):
    assert saliconc(*arguments.split(), status=2).stderr.startswith("error: ")
    assert files_in(folder) == ["model.onnx"]


def test_no_shared_library_is_loaded_from_the_current_folder(folder):
    for name in ("libc.so.6", "libstdc++.so.6"):
        (folder / name).write_bytes(b"not a library")
    assert saliconc("--version").stdout.startswith("saliconc")
