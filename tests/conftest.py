"""Fixtures for every test. Plain helpers are in tests/support."""

import os
import shutil
import uuid

import pytest

from support import require_nvcc

# Has saliconc run its verifier after every stage.
os.environ["SALICON_VERIFY"] = "1"
# Has the simulator fail a run for a mistake that a GPU would let pass.
os.environ.setdefault("SALICON_SIM_HAZARDS", "fail")
# Keeps onnxruntime from reporting on the tests to its makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(autouse=True)
def library_cache(tmp_path_factory, monkeypatch):
    """Where a session keeps what it compiles. Each test starts with none."""
    folder = tmp_path_factory.getbasetemp() / f"libraries-{uuid.uuid4()}"
    monkeypatch.setenv("SALICON_LIBRARY_CACHE", str(folder))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`-m cuda` picks the tests that the GPU script runs."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        named = [each for each in parameters if isinstance(each, str)]
        if "cuda" in (*item.fixturenames, *named):
            item.add_marker("cuda")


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
