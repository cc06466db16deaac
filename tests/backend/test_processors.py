"""A convolutional network on each family of processors, under emulation where it must be."""

import subprocess
from pathlib import Path

import pytest

from support import compile_library
from support.processors import UNSUPPORTED, needs_qemu

DIGITS = Path(__file__).resolve().parents[2] / "examples/digits"

pytestmark = needs_qemu


def classify(folder, arch, cc="cc", emulator=()):
    folder.mkdir()
    library = compile_library(
        DIGITS / "digits.onnx", "cpu", folder / "libdigits.so", "--arch", arch
    )
    program = folder / "classify"
    flags = [f"-I{folder}", f"-Wl,-rpath,{folder}", "-o", program]
    subprocess.run([cc, DIGITS / "classify.c", library, *flags], check=True)
    process = subprocess.run([*emulator, program, DIGITS / "sample.pgm"], capture_output=True)
    if process.returncode == UNSUPPORTED and not emulator:
        pytest.skip(f"this processor is not {arch}, and qemu does not emulate it")
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize(
    ("arch", "cc", "emulator"),
    [
        ("x86-64-v2", "cc", ["qemu-x86_64", "-cpu", "Nehalem"]),
        ("x86-64-v3", "cc", ["qemu-x86_64", "-cpu", "max"]),
        ("x86-64-v4", "cc", []),
        ("aarch64", "aarch64-linux-gnu-gcc", ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]),
    ],
)
def test_the_answer_is_the_native_one(tmp_path, arch, cc, emulator):
    assert classify(tmp_path / arch, arch, cc, emulator) == classify(tmp_path / "native", "native")
