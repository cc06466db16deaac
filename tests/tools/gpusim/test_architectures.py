"""Which GPU is simulated."""

import contextlib
import os

import numpy as np
import pytest

from support import compile_library, compile_model, relative_error, saliconc
from support.counted import random_inputs, with_weights
from support.tiny_models import PICK

LAYER = with_weights("g (float[32, 64] x) => (float[] y) { y = MatMul(x, w) }", w=(64, 32))
INPUTS = random_inputs(x=(32, 64))


@pytest.fixture(autouse=True)
def no_gpu_is_named(monkeypatch):
    monkeypatch.delenv("SALICON_SIM_ARCH", raising=False)


@pytest.mark.parametrize(
    "archs",
    [
        ["sm_75", "sm_90"],
        pytest.param(["sm_86", "sm_87", "sm_89", "sm_100", "sm_103"], marks=pytest.mark.slow),
        pytest.param(["sm_110", "sm_120", "sm_121", "sm_80,sm_90"], marks=pytest.mark.slow),
    ],
)
def test_each_library_gets_the_gpu_that_it_was_compiled_for(cuda, archs):
    weights = np.frombuffer(LAYER.graph.initializer[0].raw_data, np.float32).reshape(64, 32)
    with contextlib.ExitStack() as alive:
        models = [
            alive.enter_context(
                compile_model(LAYER, cuda, "--precision=fp16", f"--arch={arch}", simulate=True)
            )
            for arch in archs
        ]
        for model in models:
            assert relative_error(model.run(INPUTS)[0], INPUTS["x"] @ weights) < 1e-3
        assert saliconc("run", models[-1].path, "--simulate").stdout.startswith("y: 32x32")


def test_a_library_for_sm_90a_runs_only_on_sm_90(cuda, tmp_path):
    library = compile_library(PICK, cuda, tmp_path / "libpick.so", "--arch=sm_90a")
    assert b".target sm_90a" in library.read_bytes()
    assert saliconc("run", library, "--simulate").stdout.startswith("picked: ")
    for gpu in ("sm_89", "sm_100"):
        environment = os.environ | {"SALICON_SIM_ARCH": gpu}
        errors = saliconc("run", library, "--simulate", status=1, env=environment).stderr
        assert f"runs only on sm_90, and the GPU is {gpu}" in errors
        assert f"--arch {gpu}" in errors
