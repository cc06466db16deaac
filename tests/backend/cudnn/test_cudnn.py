"""`--cudnn`, on the simulator, with double.cpp in cuDNN's place."""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

import salicon
from support import compile_library, reference_outputs, relative_error, saliconc
from support.compiler import to_proto
from support.toolkit import toolkit_root

# cuDNN has the first five. It has no Erf, so the last is never offered.
NETWORK = """
network (float[2, 8, 11, 9] x) => (float[2, 8, 3, 2] y) {
    scaled = MaxPool <kernel_shape = [2, 2]> (x)
    a = Conv <pads = [1, 1, 1, 1]> (scaled, wa, ba)
    skip = Relu(a)
    b = Conv <pads = [2, 2, 2, 2], dilations = [2, 2]> (skip, wb, bb)
    joined = Add(b, skip)
    block = Relu(joined)
    c = Conv <pads = [0, 0, 1, 1], strides = [2, 2]> (block, wc)
    d = Conv <strides = [2, 2]> (c, wd, bd)
    e = Conv <group = 2, pads = [1, 0, 1, 0]> (d, we)
    f = Conv(e, wf)
    y = Erf(f)
}"""
WEIGHTS = {
    **{"wa": (16, 8, 3, 3), "ba": (16,), "wb": (16, 16, 3, 3), "bb": (16,), "wc": (8, 16, 3, 3)},
    **{"wd": (16, 8, 1, 1), "bd": (16,), "we": (16, 8, 3, 1), "wf": (8, 16, 1, 1)},
}
OFFERS = 5
TOLERANCES = {"model": 1e-5, "fp16": 5e-3}


class Bench:
    """The network's libraries, and the double."""

    def __init__(self, folder):
        self.folder = folder
        random = np.random.default_rng(0)
        self.model = to_proto(NETWORK)
        for name, shape in WEIGHTS.items():
            weights = random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)
            self.model.graph.initializer.append(numpy_helper.from_array(weights, name))
        self.x = random.normal(size=(2, 8, 11, 9)).astype(np.float32)
        np.save(folder / "x.npy", self.x)
        self.library = functools.cache(self._compile)

    def _compile(self, precision):
        flags = ["--cudnn", "--precision", precision, "--report", self.folder / f"{precision}.json"]
        return compile_library(self.model, "cuda", self.folder / f"lib{precision}.so", *flags)

    def run(self, precision="model", status=0, **settings):
        """Checks the result, and returns each offer's (winner, reason), the counters and stderr."""
        environment = os.environ | {"LD_LIBRARY_PATH": str(self.folder)} | settings
        counters = self.folder / "counters.json"
        errors = saliconc(
            *("run", self.library(precision), "--simulate", "--counters", counters),
            *("--input", f"x={self.folder / 'x.npy'}", "--output-dir", self.folder),
            status=status,
            env=environment,
        ).stderr
        if status == 0:
            (expected,) = reference_outputs(self.model, {"x": self.x})
            assert relative_error(np.load(self.folder / "y.npy"), expected) < TOLERANCES[precision]
        choices = re.findall(r"^note: (cuDNN|a kernel) runs Conv.*?: (.*)$", errors, re.MULTILINE)
        assert len(choices) == OFFERS, errors
        return choices, json.loads(counters.read_text()) if status == 0 else None, errors


@pytest.fixture(scope="module")
def toolkit(cuda):
    root = toolkit_root()
    if not (root / "include/cudnn_graph.h").exists():
        pytest.skip("the CUDA toolkit does not have cuDNN 9")
    return root


@pytest.fixture(scope="module")
def bench(toolkit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cudnn")
    kernel = folder / "double_kernel.ptx"
    source = Path(__file__).with_name("double_kernel.cu")
    subprocess.run(["nvcc", "--ptx", "-arch=sm_75", source, "-o", kernel], check=True)
    command = [
        "c++",
        f'-DDOUBLE_KERNEL="{kernel}"',
        "-std=c++20",
        "-shared",
        "-fPIC",
        "-w",
        Path(__file__).with_name("double.cpp"),
    ]
    command += ["-I", toolkit / "include", salicon.Simulator().path, "-ldl"]
    subprocess.run([*command, "-o", folder / "libcudnn.so.9"], check=True)
    (folder / "libcudnn_graph.so.9").symlink_to("libcudnn.so.9")
    return Bench(folder)


@pytest.fixture(scope="module")
def real_cudnn(toolkit):
    found = list(toolkit.glob("lib*/libcudnn_graph.so.9"))
    if not found:
        pytest.skip("the CUDA toolkit does not have cuDNN's libraries")
    return found[0]


@pytest.mark.parametrize("precision", TOLERANCES)
def test_cudnn_runs_what_it_is_faster_at_within_the_planned_memory(bench, precision):
    choices, counters, errors = bench.run(precision)
    assert all(winner == "cuDNN" and "and the kernel" in why for winner, why in choices)
    launches = {kernel["name"]: kernel["launches"] for kernel in counters["kernels"]}
    assert launches.pop("convolve") == OFFERS and sum(launches.values()) < 5
    assert (counters["graph_launches"], counters["allocations_in_run"]) == (1, 0)
    report = json.loads((bench.folder / f"{precision}.json").read_text())
    assert counters["allocated_bytes"] == report["total_bytes"]
    assert "0 descriptors are left" in errors


@pytest.mark.parametrize(
    ("behaviour", "reason"),
    [
        ("broken", "cuDNN did not start"),
        ("declines", "cuDNN declined: CUDNN_STATUS_NOT_SUPPORTED"),
        ("greedy", "no engine that keeps the precision and fits the workspace"),
        ("rounds", "no engine that keeps the precision and fits the workspace"),
        ("winograd", "no engine that keeps the precision and fits the workspace"),
        ("fails", "cuDNN failed in"),
        pytest.param("slow", "and the kernel", marks=pytest.mark.slow),
    ],
)
def test_the_kernels_run_as_one_graph_when_cudnn_is_no_use(bench, behaviour, reason):
    choices, counters, errors = bench.run(CUDNN_DOUBLE=behaviour)
    assert all(winner == "a kernel" and reason in why for winner, why in choices)
    assert counters["graph_launches"] == 1
    assert behaviour == "broken" or "0 descriptors are left" in errors


@pytest.mark.parametrize("behaviour", ["waits", pytest.param("copies", marks=pytest.mark.slow)])
def test_a_call_that_cannot_be_captured_runs_between_two_graphs(bench, behaviour):
    choices, counters, _ = bench.run(CUDNN_DOUBLE=behaviour)
    assert all(winner == "cuDNN" for winner, _ in choices)
    assert counters["graph_launches"] == 2
    assert "convolve" not in [kernel["name"] for kernel in counters["kernels"]]


def test_an_engine_whose_relu_drops_a_nan_is_passed_over(bench):
    choices, _, _ = bench.run(CUDNN_DOUBLE="drops NaN")
    assert [winner for winner, _ in choices] == ["a kernel"] * 2 + ["cuDNN"] * 3
    assert all("ReLU was not seen to keep a NaN" in why for _, why in choices[:2])


def test_trying_an_engine_leaves_a_trained_image_as_it_was(bench, tmp_path):
    model = to_proto("""g () => (float y) {
        c = Conv (image, w)  r = Relu (c)  e = Conv (r, v)  y = ReduceSum <keepdims = 0> (e)
    }""")
    for name, shape in {"image": (1, 1, 6, 6), "w": (8, 1, 1, 1), "v": (8, 8, 3, 3)}.items():
        model.graph.initializer.append(numpy_helper.from_array(np.ones(shape, np.float32), name))
    flags = ["--cudnn", "--train=sgd", "--trainable=image"]
    library = compile_library(model, "cuda", tmp_path / "libdream.so", *flags)
    environment = os.environ | {"LD_LIBRARY_PATH": str(bench.folder)}
    assert f"[{8 * 16 * 72}]" in saliconc("run", library, "--simulate", env=environment).stdout


def test_the_library_runs_without_cudnn(bench, tmp_path):
    (tmp_path / "libcudnn.so.9").write_text("not a library")
    choices, _, _ = bench.run(LD_LIBRARY_PATH=str(tmp_path))
    assert all(winner == "a kernel" and "cuDNN is absent" in why for winner, why in choices)


def test_a_convolution_of_the_callers_tensors_follows_their_pointers(bench, tmp_path):
    model = """one (float[1, 1, 8, 8] x) => (float[1, 1, 8, 8] y)
        <float[1, 1, 3, 3] w = {0, 0, 0, 0, 3, 0, 0, 0, 0}> {
        y = Conv <pads = [1, 1, 1, 1]> (x, w)
    }"""
    library = compile_library(model, "cuda", tmp_path / "libone.so", "--cudnn")
    script = Path(__file__).with_name("own_pointers.py")
    environment = os.environ | {"LD_LIBRARY_PATH": str(bench.folder)}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    subprocess.run([sys.executable, script, library], env=environment, check=True)


def test_a_failure_of_cudnn_in_a_run_is_a_status(bench):
    _, _, errors = bench.run(status=1, CUDNN_DOUBLE="fails later")
    assert "error: cuDNN failed in Conv" in errors


@pytest.mark.slow
@pytest.mark.parametrize("precision", TOLERANCES)
def test_the_real_library_finalises_every_descriptor_and_plan(bench, real_cudnn, precision):
    path = f"{bench.folder}:{real_cudnn.parent}"
    choices, _, _ = bench.run(precision, CUDNN_REAL=str(real_cudnn), LD_LIBRARY_PATH=path)
    assert all("cuDNN took" in why for _, why in choices), choices


@pytest.mark.slow
def test_the_real_library_gives_way_where_it_finds_no_gpu(bench, real_cudnn):
    choices, _, _ = bench.run(LD_LIBRARY_PATH=str(real_cudnn.parent))
    assert all(winner == "a kernel" and "did not start" in why for winner, why in choices)


@pytest.mark.slow
def test_an_incomplete_cudnn_does_not_abort_the_process(bench, real_cudnn, tmp_path):
    shutil.copy(real_cudnn.with_name("libcudnn.so.9"), tmp_path)
    (tmp_path / "libcudnn_graph.so.9").write_text("not a library")
    choices, _, _ = bench.run(LD_LIBRARY_PATH=str(tmp_path))
    assert all(winner == "a kernel" and "cuDNN is incomplete" in why for winner, why in choices)


def test_doctor_runs_a_convolution_through_cudnn(bench):
    path = f"{bench.folder}:{salicon.Simulator().path.parent}"
    environment = os.environ | {"LD_LIBRARY_PATH": path}
    assert "it is right; cuDNN took" in saliconc("doctor", env=environment).stdout
    broken = saliconc("doctor", status=1, env=environment | {"CUDNN_DOUBLE": "broken"}).stdout
    assert re.search("FAILED +cuDNN run +cuDNN did not start", broken)


def test_cudnn_is_only_for_cuda(tmp_path):
    errors = saliconc("missing.onnx", "--target", "cpu", "--cudnn", status=1, cwd=tmp_path).stderr
    assert "--cudnn" in errors
