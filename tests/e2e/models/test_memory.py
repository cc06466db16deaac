"""Whole models under a memory limit, and the memory of their processes."""

import numpy as np
import pytest

from bench import memory
from bench.benchmark_set import BENCHMARK_SET
from model_zoo.models import WORKLOADS
from support import compile_model, relative_error

pytestmark = pytest.mark.slow


def test_salgan_at_batch_8_runs_in_200_mib(exported, target):
    export = exported(WORKLOADS["generator"], "torchscript", 8)
    with compile_model(export.path, target, "--memory-limit", "200MiB") as model:
        assert model.report["total_bytes"] <= 200 << 20
        (output,) = model.run(export.inputs)
    error = np.max(list(map(relative_error, output, export.expected)))
    print(f"{model.report['total_bytes']} bytes on {target}, error {error:.1e}")
    print(*model.report["trades"], sep="\n")
    assert error < WORKLOADS["generator"].fp32_limit


@pytest.mark.parametrize("name", BENCHMARK_SET)
def test_a_process_needs_less_memory_than_with_onnxruntime(name, tmp_path):
    figures = memory.measure(name, tmp_path, threads=2)
    print(figures)
    assert figures.salicon < figures.onnxruntime
