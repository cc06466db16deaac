import functools

import pytest

import salicon
from support import has_gpu
from support.c_programs import build_libraries, run_program
from support.simulated_gpu import SimulatedGpu

# They fail the process's allocations or count its resources, and NVIDIA's driver has its own.
ONLY_SIMULATED = {"allocations", "reloads", "soak"}


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Runs a C program against a target's libraries, and returns its status and errors."""
    libraries = functools.cache(lambda name: build_libraries(tmp_path_factory.mktemp(name), name))

    def run_on(target, name):
        simulate = target == "cuda" and (name in ONLY_SIMULATED or not has_gpu())
        return run_program(name, libraries(target), salicon.Simulator().path if simulate else None)

    return run_on


@pytest.fixture
def gpu(cuda):
    with SimulatedGpu() as entered:
        yield entered
