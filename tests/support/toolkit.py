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


def nvcc_for_old_drivers(folder):
    """This nvcc under the name of CUDA 12.0's, so that the simulator may pose as any driver."""
    nvcc = folder / "nvcc"
    version = 'test "$1" = --version && exec echo "release 12.0, V12.0.0"'
    nvcc.write_text(f'#!/bin/sh\n{version}\nexec {shutil.which("nvcc")} "$@"\n')
    nvcc.chmod(0o755)
    return nvcc
