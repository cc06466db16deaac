"""The C interface, used by the C programs in programs/."""

import platform
import shutil
import subprocess

import pytest

from support import compile_library
from support.c_programs import build_libraries, run_program
from support.tiny_models import PICK


def test_two_models_link_into_one_program(run, target):
    assert run(target, "two_models") == (0, "")


def test_wrong_tensors_get_statuses_and_every_batch_size_runs(run, target):
    assert run(target, "tensors") == (0, "")


def test_a_failed_check_is_reported_once(run, target):
    assert run(target, "checks") == (0, "")


def test_state_and_computed_shapes_settle_at_the_wait(run, target):
    assert run(target, "state") == (0, "")


def test_options_are_read_by_their_size(run, target):
    assert run(target, "options") == (0, "")


def test_contexts_run_on_separate_threads(run, target):
    assert run(target, "threads") == (0, "")


def test_calls_that_overlap_get_a_status(run, target):
    assert run(target, "overlaps") == (0, "")


def test_a_cpu_run_allocates_nothing(run):
    assert run("cpu", "no_allocation") == (0, "")


def test_a_cuda_library_loads_without_a_driver(run, cuda):
    status, errors = run(cuda, "no_driver")
    assert status == 0, errors


@pytest.mark.skipif(
    not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")),
    reason="needs gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user",
)
def test_a_library_for_arm_runs_under_emulation(tmp_path):
    build_libraries(tmp_path, "cpu", "--arch", "aarch64")
    emulator = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
    for name in ("two_models", "threads", "state"):
        assert run_program(name, tmp_path, cc="aarch64-linux-gnu-gcc", emulator=emulator) == (0, "")


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user"
)
def test_an_older_processor_is_refused_before_any_kernel_runs(tmp_path):
    library = compile_library(PICK, "cpu", tmp_path / "libpick.so", "--arch", "x86-64-v4")
    command = ["qemu-x86_64", "-cpu", "Nehalem", shutil.which("saliconc"), "run", library]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 1
    assert "needs x86-64-v4, and this processor is x86-64-v2" in process.stderr
