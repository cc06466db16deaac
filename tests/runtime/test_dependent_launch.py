"""From sm_90 on a kernel may start while the one before it runs, but only after one of our own.

The simulator refuses such a start beside a node that is switched off.
"""

from ctypes import byref, c_ulonglong, c_void_p

import numpy as np
import pytest

import salicon
from support import compile_library, compile_model, reference_outputs
from support.counted import with_weights
from support.toolkit import nvcc_for_old_drivers

NO_GRAPH = 2
LAYERS = with_weights(
    """g (float[N, 8] x) => (float[N, 8] y) {
        first = MatMul(x, a)
        second = MatMul(first, b)
        y = MatMul(second, c)
    }""",
    a=(8, 12),
    b=(12, 4),
    c=(4, 8),
)
# Its state grows, so each matmul has a second kernel for one token.
DECODER = with_weights(
    """g (float[N, 64] x, float[P, 64] past) => (float[N, 64] y, float[?, 64] present) {
        present = Concat <axis = 0> (past, x)
        first = MatMul(x, a)
        second = MatMul(first, b)
        y = MatMul(second, c)
    }""",
    a=(64, 64),
    b=(64, 64),
    c=(64, 64),
)


@pytest.fixture(autouse=True)
def no_gpu_is_named(monkeypatch):
    monkeypatch.delenv("SALICON_SIM_ARCH", raising=False)


@pytest.fixture(scope="module")
def layers(cuda):
    flags = ["--arch=sm_80,sm_90", "--dim=N=1..4", "--tune-for=N=1"]
    with compile_model(LAYERS, cuda, *flags, simulate=True) as model:
        yield model


@pytest.fixture
def hopper(monkeypatch):
    monkeypatch.setenv("SALICON_SIM_ARCH", "sm_90")


def rows(count, width=8):
    return np.random.default_rng(count).normal(size=(count, width)).astype(np.float32)


def counted_run(model, count):
    model.simulator.reset_counters()
    (y,) = model.run({"x": rows(count)})
    np.testing.assert_allclose(y, reference_outputs(LAYERS, {"x": rows(count)})[0], atol=1e-4)
    counters = model.simulator.counters()
    return counters["graph_launches"], counters["launches"], counters["programmatic_launches"]


class WithoutGraph(salicon.Model):
    def _create(self, options):
        options.flags = NO_GRAPH
        super()._create(options)


def test_every_kernel_but_the_first_starts_early_in_each_variant(layers, hopper):
    with salicon.load(layers.path, simulate=True) as model:
        assert [counted_run(model, count) for count in (4, 1, 3)] == [(1, 3, 2)] * 3
    with WithoutGraph(layers.path, simulate=True) as model:
        assert [counted_run(model, count) for count in (4, 1)] == [(0, 3, 2)] * 2


def test_an_older_gpu_gets_full_dependencies(layers):
    with salicon.load(layers.path, simulate=True) as model:
        assert counted_run(model, 4) == (1, 3, 0)


def test_a_driver_before_12_3_gets_full_dependencies(cuda, monkeypatch, tmp_path):
    flags = ["--arch=sm_90", "--dim=N=4", "--nvcc", nvcc_for_old_drivers(tmp_path)]
    library = compile_library(LAYERS, cuda, tmp_path / "liblayers.so", *flags)
    for driver, early in (("12020", 0), ("12030", 2)):
        monkeypatch.setenv("SALICON_SIM_DRIVER", driver)
        for kind in (salicon.Model, WithoutGraph):
            with kind(library, simulate=True) as model:
                assert counted_run(model, 4)[2] == early


def test_a_driver_that_refuses_the_edges_gets_full_dependencies(layers, hopper):
    layers.simulator.inject_failure("cuGraphAddNode", code=801)
    with salicon.load(layers.path, simulate=True) as model:
        assert counted_run(model, 4) == (1, 3, 0)


def test_the_first_kernel_of_each_captured_run_waits_for_the_callers_work(layers, hopper, gpu):
    stream, graph = gpu.handle_from("cuStreamCreate", 1), c_void_p()
    x, y = gpu.upload(rows(2)), gpu.upload(rows(2))
    with salicon.load(layers.path, simulate=True) as model:
        gpu.call("cuStreamBeginCapture_v2", stream, 0)
        for _ in range(2):
            model.enqueue({"x": x}, [y], stream.value)
        gpu.call("cuStreamEndCapture", stream, byref(graph))
        executable = gpu.handle_from("cuGraphInstantiateWithFlags", graph, c_ulonglong(0))
        gpu.simulator.reset_counters()
        gpu.call("cuGraphLaunch", executable, stream)
        gpu.call("cuStreamSynchronize", stream)
        counters = gpu.simulator.counters()
    assert (counters["launches"], counters["programmatic_launches"]) == (6, 4)


def test_a_kernel_that_may_have_no_task_has_full_dependencies(cuda):
    with compile_model(LAYERS, cuda, "--arch=sm_90", "--dim=N=0..4", simulate=True) as model:
        assert [counted_run(model, count) for count in (2, 0)] == [(1, 3, 0), (0, 0, 0)]


@pytest.mark.slow
def test_the_kernels_for_one_token_start_early_too(cuda):
    flags = ["--arch=sm_90", "--precision=fp16", "--state=present=past"]
    flags += ["--dim=N=1..64", "--dim=P=0..128"]
    with compile_model(DECODER, cuda, *flags, simulate=True) as model:
        assert any("guarded" in kernel for kernel in model.report["kernels"])
        for count in (16, 1, 1, 5):
            model.simulator.reset_counters()
            (y,) = model.run({"x": rows(count, 64)})
            counters = model.simulator.counters()
            inputs = {"x": rows(count, 64), "past": rows(0, 64)}
            np.testing.assert_allclose(y, reference_outputs(DECODER, inputs)[0], atol=2e-2)
            assert counters["programmatic_launches"] == counters["launches"] - 1
