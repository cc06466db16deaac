"""Builds and runs the C programs of tests/runtime/programs, against a few tiny libraries."""

import os
import subprocess
import sys
from pathlib import Path

from support.compiler import compile_library
from support.tiny_models import AFFINE, CACHE, CACHE_FLAGS, COUNT, PICK, STEP, STEP_FLAGS

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / "tests/runtime/programs"


def build_libraries(folder, target, *flags):
    compile_library(AFFINE, target, folder / "libaffine.so", "--dim", "N=0..8", *flags)
    compile_library(PICK, target, folder / "libpick.so", *flags)
    compile_library(CACHE, target, folder / "libcache.so", *CACHE_FLAGS, *flags)
    compile_library(COUNT, target, folder / "libcount.so", "--dim", "count=0..8", *flags)
    compile_library(STEP, target, folder / "libstep.so", "--weights=external", *flags, *STEP_FLAGS)
    return folder


def run_program(name, folder, driver=None, cc="cc", emulator=()):
    """Builds the program against the libraries in `folder`, and returns its status and errors."""
    command = [cc, "-std=c11", "-Wall", "-Wextra", "-Werror", PROGRAMS / f"{name}.c", "-o", name]
    command += ["-I.", "-I", ROOT, "-L.", "-Wl,--as-needed,-rpath,$ORIGIN"]
    command += ["-laffine", "-lpick", "-lcache", "-lcount", "-lstep"]
    subprocess.run([*command, "-pthread", "-ldl"], cwd=folder, check=True)
    environment = os.environ | ({"TEST_DRIVER": str(driver)} if driver else {})
    process = subprocess.run(
        [*emulator, f"./{name}"], cwd=folder, env=environment, capture_output=True, timeout=120
    )
    return process.returncode, process.stderr.decode()


if __name__ == "__main__":
    build_libraries(Path(sys.argv[1]), "cpu")
