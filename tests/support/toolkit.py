"""The CUDA toolkits that tests use."""

import os
import shutil
import sys
from pathlib import Path

import pytest


def toolkit_root():
    return Path(os.environ.get("CUDA_HOME") or Path(shutil.which("nvcc")).resolve().parents[1])


def cuda_12_nvcc():
    """The one that `tools/setup.sh test-all` installs. Skips the test without it."""
    nvcc = Path(sys.prefix).with_name("cuda12") / "bin/nvcc"
    if not nvcc.exists():
        pytest.skip("CUDA 12's nvcc is not installed; `make test-all` does that")
    return nvcc
