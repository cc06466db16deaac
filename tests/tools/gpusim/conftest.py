import pytest

from support import require_nvcc
from support.simulated_gpu import SimulatedGpu


@pytest.fixture
def hopper(monkeypatch):
    """A simulated H100, with its context current."""
    require_nvcc()
    monkeypatch.setenv("SALICON_SIM_ARCH", "sm_90")
    with SimulatedGpu() as gpu:
        yield gpu
