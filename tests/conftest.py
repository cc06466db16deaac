"""Fixtures for every test. Plain helpers are in tests/support."""

import os

import pytest

from support import require_nvcc

# Has saliconc run its verifier after every stage.
os.environ["SALICON_VERIFY"] = "1"
# Has the simulator fail a run for a mistake that a GPU would let pass.
os.environ.setdefault("SALICON_SIM_HAZARDS", "fail")


@pytest.fixture(scope="session")
def cuda():
    """The name of the CUDA target, for a test that needs that one."""
    require_nvcc()
    return "cuda"


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def target(request):
    """Each target in turn. CUDA runs on the GPU if there is one, else on the simulator."""
    if request.param == "cuda":
        require_nvcc()
    return request.param
