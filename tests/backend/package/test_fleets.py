"""One library for several processors, for an old glibc, and for another host."""

import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support import (
    compile_library,
    compile_model,
    reference_outputs,
    relative_error,
    saliconc,
    to_file,
)
from support.c_programs import build_libraries, run_program
from support.counted import random_inputs, with_weights
from support.processors import ForeignModel, needs_qemu
from support.random_graphs import RandomGraph
from support.tiny_models import AFFINE

pytestmark = needs_qemu

FLEET = "x86-64-v2,x86-64-v3,x86-64-v4"
NETWORK = with_weights(
    """m (float[1, 64, 28, 28] x) => (float[] y, float[] z) <int64[3] shape = {8, 1, 125}> {
        a = Conv <pads = [1, 1, 1, 1]> (x, w)
        b = Conv(a, v)
        c = GlobalAveragePool(b)
        d = Flatten(c)
        y = MatMul(d, u)
        steps = Reshape(y, shape)
        z = LSTM <hidden_size = 100> (steps, input, recurrent)
    }""",
    w=(64, 64, 3, 3),
    v=(200, 64, 1, 1),
    u=(200, 1000),
    input=(1, 400, 125),
    recurrent=(1, 400, 100),
)
IMAGE = random_inputs(x=(1, 64, 28, 28))


def test_the_weights_are_stored_once(tmp_path):
    sizes = {}
    for arch in (FLEET, "x86-64-v3"):
        compile_library(
            NETWORK, "cpu", tmp_path / "libm.so", f"--arch={arch}", "--weights=external"
        )
        sizes[arch] = (tmp_path / "m.weights").stat().st_size
    assert sizes[FLEET] < 1.1 * sizes["x86-64-v3"]


@pytest.mark.parametrize(("cpu", "arch"), [("Nehalem", "x86-64-v2"), ("Haswell", "x86-64-v3")])
def test_each_processor_takes_its_best_plan_and_says_so(tmp_path, cpu, arch):
    library = compile_library(NETWORK, "cpu", tmp_path / "libm.so", f"--arch={FLEET}")
    np.save(tmp_path / "x.npy", IMAGE["x"])
    command = ["qemu-x86_64", "-cpu", cpu, shutil.which("saliconc"), "run", library]
    command += ["--input=x=x.npy", "--output-dir=."]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert f"takes the kernels for {arch}\n" in process.stderr
    for name, expected in zip("yz", reference_outputs(NETWORK, IMAGE), strict=True):
        assert relative_error(np.load(tmp_path / f"{name}.npy"), expected) < 1e-4


def test_the_order_of_the_list_does_not_matter():
    with compile_model(AFFINE, "cpu", "--dim=N=1") as native:
        best = native.arch
    with compile_model(AFFINE, "cpu", "--dim=N=1", "--arch=native,x86-64-v2,native") as model:
        assert (model.arch.split(",")[0], model.chosen_arch) == ("x86-64-v2", best)


@pytest.mark.parametrize("arch", ["x86-64-v2,x86-64-v4+vnni+bf16", FLEET])
@pytest.mark.parametrize(("precision", "limit"), [("model", 1e-4), ("bf16", 5e-2)])
def test_random_graphs_are_right_on_shared_weights(arch, precision, limit):
    graph = RandomGraph(7, chains=8)
    with compile_model(graph.model(), "cpu", f"--arch={arch}", f"--precision={precision}") as model:
        pairs = zip(model.run(graph.inputs), graph.expected(), strict=True)
        assert max(relative_error(*pair) for pair in pairs) < limit


def test_an_arm_processor_without_dot_products_reads_their_weights():
    model = with_weights("m (uint8[9, 70] x) => (int32[] y) { y = MatMulInteger(x, w) }")
    random = np.random.default_rng(0)
    weights = random.integers(-128, 128, (70, 21), np.int8)
    model.graph.initializer.add(name="w", data_type=3, dims=[70, 21], raw_data=weights.tobytes())
    x = random.integers(256, size=(9, 70), dtype=np.uint8)
    (y,) = ForeignModel(model, "aarch64,aarch64+i8mm", cpu="cortex-a57").run({"x": x})
    np.testing.assert_array_equal(y, x.astype(np.int32) @ weights)


def test_the_summary_points_to_a_wider_list(tmp_path):
    process = saliconc(to_file(AFFINE, tmp_path), "--dim=N=1", "--arch=x86-64-v4", cwd=tmp_path)
    assert f"--arch {FLEET} widens that" in process.stdout + process.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--arch=x86-64-v3,aarch64"], "for x86-64 or for Arm"),
        (["--host=aarch64", "--target=cpu"], "--arch aarch64"),
        (["--host=sparc"], "aarch64 or x86-64"),
    ],
)
def test_machines_that_do_not_go_together_are_refused(tmp_path, flags, message):
    assert message in saliconc(to_file(AFFINE, tmp_path), *flags, cwd=tmp_path, status=2).stderr


def test_a_cuda_library_for_an_arm_host_reports_the_missing_driver(cuda, tmp_path):
    flags = "--dim=N=1", "--host=aarch64", "--arch=sm_87"
    library = compile_library(AFFINE, cuda, tmp_path / "libmodel.so", *flags)
    root = Path(__file__).parents[3]
    source, options = root / "tests/support/run_raw.c", [f"-I{root}", "-Wl,-rpath,$ORIGIN"]
    subprocess.run(["aarch64-linux-gnu-gcc", source, library, *options], cwd=tmp_path, check=True)
    command = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "./a.out"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 3
    assert "needs NVIDIA's driver" in process.stderr


@pytest.mark.parametrize("flag", ["--arch=x86-64-v2", "--arch=aarch64", "--arch=sm_80"])
def test_no_symbol_is_newer_than_glibc_2_28(tmp_path, flag, request):
    target = request.getfixturevalue("cuda") if "sm_" in flag else "cpu"
    library = compile_library(AFFINE, target, tmp_path / "libm.so", "--dim=N=1", flag)
    text = subprocess.check_output(["readelf", "--version-info", library], text=True)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", text))) <= 28
    assert "File: libdl.so.2" in text


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the root is for x86-64")
def test_libraries_run_in_a_root_with_glibc_2_28(target, tmp_path):
    installed = Path(sys.prefix).with_name("glibc-2.28") / "x86_64-conda-linux-gnu/sysroot"
    if not installed.exists():
        pytest.skip("glibc 2.28 is not installed; `make test-all` does that")
    root = tmp_path / "root"
    shutil.copytree(installed / "lib64", root / "lib64", symlinks=True)
    compiler = root / "cc"
    options = f"--sysroot={installed} -B{installed}/usr/lib64 -Wl,-rpath-link,{installed}/lib64"
    compiler.write_text(f'#!/bin/sh\nexec cc {options} "$@" -Wl,-rpath,/\n')
    compiler.chmod(0o755)
    build_libraries(root, target)
    chroot = ["unshare", "--map-root-user", "chroot", root]
    banner = subprocess.check_output([*chroot, "/lib64/libc.so.6"], text=True)
    assert "version 2.28" in banner
    if target == "cuda":
        # The simulator needs a newer glibc, so the last of its checks cannot pass.
        assert '"no GPU 99"' in run_program("no_driver", root, cc=compiler, emulator=chroot)[1]
        return
    for name in ("two_models", "threads", "state", "overlaps"):
        assert run_program(name, root, cc=compiler, emulator=chroot) == (0, "")
