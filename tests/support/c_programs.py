"""Builds and runs the C programs of tests/runtime/programs, against a few tiny libraries."""

import os
import subprocess
import sys
from pathlib import Path

from support.compiler import compile_library
from support.tiny_models import AFFINE, CACHE, CACHE_FLAGS, COUNT, PICK, STEP, STEP_FLAGS

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / "tests/runtime/programs"
LIBRARIES = "affine", "pick", "cache", "count", "step"


def build_libraries(folder, target, *flags):
    compile_library(AFFINE, target, folder / "libaffine.so", "--dim", "N=0..8", *flags)
    compile_library(PICK, target, folder / "libpick.so", *flags)
    compile_library(CACHE, target, folder / "libcache.so", *CACHE_FLAGS, *flags)
    compile_library(COUNT, target, folder / "libcount.so", "--dim", "count=0..8", *flags)
    compile_library(STEP, target, folder / "libstep.so", "--weights=external", *flags, *STEP_FLAGS)
    return folder


def build_line(folder):
    """A step in two calls."""
    line = "g (float[1] x) => (float[1] y) <float[1] w = {1}> { y = Mul (x, w) }"
    flags = "--loss=mse", "--train=sgd:lr=0.25", "--trainable=w", "--split-step", "--loss-only"
    compile_library(line, "cpu", folder / "libline.so", *flags)


def run_program(name, folder, driver=None, cc="cc", emulator=(), libraries=LIBRARIES):
    """Builds the program against the libraries in `folder`, and returns its status and errors."""
    command = [cc, "-std=c11", "-Wall", "-Wextra", "-Werror", PROGRAMS / f"{name}.c", "-o", name]
    command += ["-I.", "-I", ROOT, "-L.", "-Wl,--as-needed,-rpath,$ORIGIN"]
    command += [f"-l{each}" for each in libraries]
    subprocess.run([*command, "-pthread", "-ldl"], cwd=folder, check=True)
    environment = os.environ | ({"TEST_DRIVER": str(driver)} if driver else {})
    process = subprocess.run(
        [*emulator, f"./{name}"], cwd=folder, env=environment, capture_output=True, timeout=120
    )
    return process.returncode, process.stderr.decode()


if __name__ == "__main__":
    build_libraries(Path(sys.argv[1]), "cpu")
    build_line(Path(sys.argv[1]))
