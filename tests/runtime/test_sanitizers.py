"""The C programs again, with the runtime in their libraries built under the sanitizers."""

import os
import shlex
import shutil
import subprocess

import pytest

import salicon
from support import compile_library
from support.c_programs import ROOT, build_libraries, run_program
from support.toolkit import toolkit_root

pytestmark = pytest.mark.slow

PROGRAMS = ["two_models", "tensors", "checks", "state", "options", "threads", "overlaps", "reloads"]

# Stands in for `cc`, and links its own runtime in place of the one that saliconc holds.
COMPILER = """#!/bin/sh
for word; do
  shift
  case $word in */runtime.a) word={archive} ;; esac
  set -- "$@" "$word"
done
exec {command} "$@"
"""

# Its kernels have enough tasks for the pool to share out.
LARGE = """
large (float[64, 256] x, float[256, 256] w) => (float[64, 256] y) {
    product = MatMul(x, w)
    y = Softmax(product)
}"""


def install_compiler(folder, target, sanitizer):
    command = [shutil.which("cc"), "-g", "-O1", f"-fsanitize={sanitizer}"]
    command.append("-fno-sanitize-recover=all")
    sources = [
        source
        for part in ("core", "checkpoint", target)
        for source in ROOT.glob(f"runtime/{part}/*.c")
    ]
    flags = ["-c", "-D_GNU_SOURCE", "-fPIC", "-fvisibility=hidden", "-I", ROOT]
    flags += ["-I", toolkit_root() / "include"] if target == "cuda" else []
    subprocess.run([*command, *flags, *sources], cwd=folder, check=True)
    subprocess.run(["ar", "rcs", "sanitized.a", *folder.glob("*.o")], cwd=folder, check=True)
    archive = shlex.quote(str(folder / "sanitized.a"))
    (folder / "cc").write_text(COMPILER.format(archive=archive, command=shlex.join(command)))
    (folder / "cc").chmod(0o755)


@pytest.mark.parametrize("sanitizer", ["thread", "address,undefined"])
def test_the_runtime_is_clean(target, sanitizer, tmp_path, monkeypatch):
    install_compiler(tmp_path, target, sanitizer)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    build_libraries(tmp_path, target)
    hook = b"__tsan_write8" if sanitizer == "thread" else b"__asan_report_store8"
    assert hook in (tmp_path / "libaffine.so").read_bytes()

    # The simulator keeps a record for each thread to the end.
    (tmp_path / "leaks").write_text("leak:libcuda.so.1\n")
    monkeypatch.setenv("LSAN_OPTIONS", "suppressions=leaks:print_suppressions=0")
    monkeypatch.setenv("ASAN_OPTIONS", "detect_stack_use_after_return=1")
    driver = salicon.Simulator().path if target == "cuda" else None
    programs = PROGRAMS
    if target == "cpu":
        compile_library(LARGE, target, tmp_path / "liblarge.so")
        programs = [*PROGRAMS, "pools"]
    for name in programs:
        assert run_program(name, tmp_path, driver) == (0, ""), name
