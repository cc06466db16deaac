"""What this machine has."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def require_nvcc():
    """Skips the test without nvcc. CI is meant to have it, so there the test fails."""
    home = os.environ.get("CUDA_HOME")
    if shutil.which("nvcc") or (home and Path(home, "bin/nvcc").exists()):
        return
    if os.environ.get("CI") == "true":
        pytest.fail("nvcc was not found, and CI must test the CUDA target")
    pytest.skip("nvcc was not found, so the CUDA target is not tested")


@functools.cache
def has_gpu():
    """As a library would find one. Another process asks, since CUDA does not survive a fork."""
    probe = "import ctypes; raise SystemExit(ctypes.CDLL('libcuda.so.1').cuInit(0) != 0)"
    return subprocess.run([sys.executable, "-S", "-c", probe], capture_output=True).returncode == 0
