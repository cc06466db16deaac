"""Ten times the nodes cost about ten times as much to compile."""

import onnx
import pytest

from bench.process_cost import cost_of
from support import large_models


def compile_cost(model, folder):
    onnx.save(model, folder / "model.onnx")
    return cost_of("saliconc", folder / "model.onnx", "--target=cpu", "-o", folder / "libmodel.so")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["chain", "layers", "branches"])
def test_time_and_memory_grow_about_linearly(tmp_path, monkeypatch, kind):
    monkeypatch.setenv("SALICON_VERIFY", "0")
    make = getattr(large_models, kind)
    small, large = (compile_cost(make(nodes), tmp_path) for nodes in (10_000, 100_000))
    # A square would be 100. The larger graph also falls out of the processor's caches.
    assert large.processor_seconds < 25 * small.processor_seconds
    assert large.peak_bytes < 11 * small.peak_bytes
