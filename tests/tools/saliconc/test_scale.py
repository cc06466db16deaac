"""Ten times the nodes cost about ten times as much to compile."""

import os
import subprocess

import onnx
import pytest

from support import large_models


def cost_of(model, folder):
    """CPU seconds and peak KiB, of saliconc and the tools that it runs."""
    onnx.save(model, folder / "model.onnx")
    environment = os.environ | {"SALICON_VERIFY": "0"}
    command = ["saliconc", "model.onnx", "--target=cpu"]
    with subprocess.Popen(command, cwd=folder, env=environment) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["chain", "layers", "branches"])
def test_time_and_memory_grow_about_linearly(tmp_path, kind):
    make = getattr(large_models, kind)
    small, large = (cost_of(make(nodes), tmp_path) for nodes in (10_000, 100_000))
    # A square would be 100. The larger graph also falls out of the processor's caches.
    assert large[0] < 25 * small[0]
    assert large[1] < 11 * small[1]
