"""`saliconc doctor`, with the simulator in the driver's place, and CUDA 12's nvcc."""

import os
import re
import shutil

import pytest

import salicon
from support import compile_library, has_gpu, saliconc, to_file
from support.tiny_models import PICK
from support.toolkit import cuda_12_nvcc

# Tensor cores with asynchronous copies, and a kernel of rows.
LAYER = """
layer (float[64, 128] x, float[128, 64] w) => (float[64, 64] y) {
    product = MatMul(x, w)
    scaled = Sqrt(product)
    y = Softmax(scaled)
}"""


def doctor(*flags, status=0, **settings):
    """Each part's verdict, and all that was printed."""
    text = saliconc("doctor", *flags, status=status, env=os.environ | settings).stdout
    rows = re.findall(r"^(ok|absent|FAILED) +(\w+(?: \w+)?) ", text, re.MULTILINE)
    return {part: verdict for verdict, part in rows}, text


@pytest.fixture
def machine(cuda, tmp_path):
    """The settings for a machine that has the simulator as its driver, and no cuDNN."""
    (tmp_path / "libcudnn.so.9").write_text("not a library")
    return {"LD_LIBRARY_PATH": f"{tmp_path}:{salicon.Simulator().path.parent}"}


def fake_nvcc(folder, release):
    """It gives its version, and compiles nothing."""
    path = folder / "nvcc"
    path.write_text(
        f'#!/bin/sh\n[ "$1" = --version ] && echo "release {release}, V" && exit\n'
        'echo "error: unsupported GNU version"; exit 1\n'
    )
    path.chmod(0o755)
    return path


def test_a_sound_machine_builds_and_runs_on_both_targets(machine):
    verdicts, text = doctor(**machine)
    sound = ["cc", "CPU run", "driver", "GPU", "nvcc", "CUDA build", "CUDA run"]
    assert verdicts == dict.fromkeys(sound, "ok") | {"cuDNN": "absent"}
    assert "on the simulator; no GPU has run it" in text


@pytest.mark.skipif(has_gpu(), reason="a GPU needs nvcc")
def test_a_machine_without_a_compiler_is_told_what_to_install(tmp_path):
    (tmp_path / "saliconc").symlink_to(shutil.which("saliconc"))
    verdicts, text = doctor(status=1, PATH=str(tmp_path), CUDA_HOME=str(tmp_path))
    assert (verdicts["cc"], verdicts["nvcc"]) == ("FAILED", "absent")
    assert "try: apt install gcc" in text


@pytest.mark.parametrize(
    ("release", "settings", "part", "message"),
    [
        ("13.0", {"SALICON_SIM_DRIVER": "12040"}, "nvcc", "-c conda-forge cuda-nvcc-impl=12"),
        ("12.4", {"SALICON_SIM_ARCH": "sm_120"}, "nvcc", "sm_120 needs the nvcc of CUDA 12.8"),
        ("11.8", {}, "nvcc", "needs the nvcc of CUDA 12.0"),
        ("12.4", {}, "CUDA build", "NVCC_CCBIN"),
        ("12.4", {"SALICON_SIM_DRIVER": "11080"}, "driver", "driver 525 or later"),
        ("12.4", {"SALICON_SIM_ARCH": "none"}, "driver", "does not start: there is no device"),
    ],
)
def test_a_fault_is_named_with_its_remedy(machine, tmp_path, release, settings, part, message):
    verdicts, text = doctor("--nvcc", fake_nvcc(tmp_path, release), status=1, **machine, **settings)
    assert verdicts[part] == "FAILED" and message in text


@pytest.mark.slow
def test_cuda_12_builds_for_older_drivers(machine, tmp_path, monkeypatch):
    nvcc = cuda_12_nvcc()
    verdicts, _ = doctor("--nvcc", nvcc, SALICON_SIM_DRIVER="12000", **machine)
    assert verdicts["CUDA run"] == "ok"

    monkeypatch.setenv("SALICON_SIM_DRIVER", "12000")
    flags = ["--nvcc", nvcc, "--arch", "sm_75,sm_80", "--precision", "fp16"]
    model = to_file(LAYER, tmp_path)
    saliconc("verify", model, *flags, "--simulate")
    library = tmp_path / "libold.so"
    assert "with driver 525 or later" in saliconc(model, "-o", library, *flags).stderr

    # A GPU that has no machine code takes the PTX, which only a driver as new as nvcc can compile.
    monkeypatch.setenv("SALICON_SIM_ARCH", "sm_90")
    errors = saliconc("run", library, "--simulate", status=1).stderr
    assert re.search(r"needs a driver for CUDA 12\.[1-9].*compile for sm_90", errors, re.DOTALL)


def test_the_oldest_driver_follows_the_nvcc(cuda, tmp_path, monkeypatch):
    library = compile_library(PICK, cuda, tmp_path / "libpick.so", "--arch", "sm_80")
    described = saliconc("inspect", library).stdout
    major = int(re.search(r"CUDA (\d+)\.", described)[1])
    assert f"driver {({12: 525, 13: 580})[major]} or later" in described
    monkeypatch.setenv("SALICON_SIM_DRIVER", str(1000 * major))
    saliconc("run", library, "--simulate")
    monkeypatch.setenv("SALICON_SIM_DRIVER", str(1000 * major - 910))
    errors = saliconc("run", library, "--simulate", status=1).stderr
    assert f"needs a driver for CUDA {major}.0, and the driver is for CUDA {major - 1}.9" in errors
