"""What this machine has."""

import functools
import os
import shutil
import subprocess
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
    if not shutil.which("nvidia-smi"):
        return False
    listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True)
    return listing.returncode == 0 and "GPU" in listing.stdout
