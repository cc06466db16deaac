"""Runs libraries for other processors than this one, under qemu where it emulates them."""

import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from support.compiler import compile_library, compile_model

ROOT = Path(__file__).resolve().parents[2]
# One with each kind of dot product, and two that read weights which are packed for such a one.
ARCHS = [
    "x86-64-v2",
    "x86-64-v3",
    "x86-64-v3+vnni",
    "x86-64-v4",
    "x86-64-v4+vnni+bf16",
    "x86-64-v2,x86-64-v4+vnni+bf16",
    "x86-64-v3,x86-64-v4+vnni+bf16",
    "aarch64",
    "aarch64+i8mm+bf16",
]
UNSUPPORTED = 3

needs_qemu = pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-aarch64"), reason="needs qemu-user"
)


class ForeignModel:
    """A model of fixed shapes, in a process of its own. `cpu` is one of qemu's names."""

    def __init__(self, model, arch, *flags, cpu="max"):
        self._folder = tempfile.TemporaryDirectory(prefix="salicon-test-")
        folder = Path(self._folder.name)
        self.path = compile_library(model, "cpu", folder / "libmodel.so", f"--arch={arch}", *flags)
        self._native = compile_model(model, "cpu", *flags)
        is_arm = arch.startswith("aarch64")
        cc = "aarch64-linux-gnu-gcc" if is_arm else "cc"
        program = folder / "run"
        options = [f"-I{ROOT}", f"-Wl,-rpath,{folder}", "-o", program]
        subprocess.run([cc, Path(__file__).with_name("run_raw.c"), self.path, *options], check=True)
        emulator = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", cpu] if is_arm else []
        self._command = [*emulator, program]

    def start(self, inputs):
        """Returns the finished process."""
        data = b"".join(inputs[each.name].tobytes() for each in self._native.inputs)
        return subprocess.run(self._command, input=data, capture_output=True)

    def run(self, inputs):
        """Skips the test if this processor cannot run the library."""
        process = self.start(inputs)
        if process.returncode == UNSUPPORTED and len(self._command) == 1:
            pytest.skip(f"qemu does not emulate it, and {process.stderr.decode().splitlines()[0]}")
        assert process.returncode == 0, process.stderr
        outputs, offset = [], 0
        for like in self._native.run(inputs):
            outputs.append(
                np.frombuffer(process.stdout, like.dtype, like.size, offset).reshape(like.shape)
            )
            offset += like.nbytes
        return outputs


def foreign(arch):
    """A stand-in for `compile_model`."""
    return lambda model, _target, *flags: ForeignModel(model, arch, *flags)
