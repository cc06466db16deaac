"""A run is one launch of a CUDA graph. The simulator counts what the driver is asked to do."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_ulonglong, c_void_p

import numpy as np
import pytest

import salicon
from support import compile_model, reference_outputs
from support.tiny_models import CACHE, CACHE_FLAGS, COUNT, PICK

NO_GRAPH = 2
GLOBAL, RELAXED = 0, 2

# Only its first kernel reads the input, and only its last writes the output.
LAYERS = """
layers (float[N, 2] x) => (float[N, 2] y)
    <float[2, 3] a = {1, 2, 3, 4, 5, 6}, float[3, 3] b = {1, 0, 2, 0, 1, 0, 3, 0, 1},
     float[3, 2] c = {1, 2, 0, 1, 1, 0}> {
    first = MatMul(x, a)
    hidden = Relu(first)
    second = MatMul(hidden, b)
    deep = Abs(second)
    y = MatMul(deep, c)
}"""

RECURRENCE = """
recurrence (float[3] start, float[T, 3] x) => (float[3] last) {
    last = Scan <num_scan_inputs = 1, body = step (float[3] old, float[3] row) => (float[3] new) {
        squashed = Tanh(old)
        new = Add(squashed, row)
    }> (start, x)
}"""


@pytest.fixture(scope="module")
def layers(cuda):
    with compile_model(
        LAYERS, cuda, "--dim", "N=0..8", "--tune-for", "N=1", simulate=True
    ) as model:
        yield model


def rows(count, seed=0):
    return np.random.default_rng(seed).integers(-4, 5, (count, 2)).astype(np.float32)


def expected(x):
    return reference_outputs(LAYERS, {"x": x})[0]


def counted_run(model, inputs):
    model.simulator.reset_counters()
    return model.run(inputs), model.simulator.counters()


def test_every_shape_and_variant_is_one_launch_of_one_graph(layers):
    for count in (8, 1, 3, 1, 8):
        (y,), counters = counted_run(layers, {"x": rows(count, seed=count)})
        np.testing.assert_array_equal(y, expected(rows(count, seed=count)))
        assert (counters["graph_launches"], counters["launches"]) == (1, 3)
        assert counters["allocations_in_run"] == 0
    assert counted_run(layers, {"x": rows(8)})[1]["graph_updates"] == 0
    assert counted_run(layers, {"x": rows(0)})[1]["launches"] == 0


def test_enqueue_waits_for_nothing_and_follows_the_callers_pointers(layers, gpu):
    stream = gpu.handle_from("cuStreamCreate", 1)
    pairs = [(gpu.upload(rows(4, seed)), gpu.upload(rows(4))) for seed in range(3)]
    layers.run({"x": rows(4)})
    gpu.simulator.reset_counters()
    for x, y in pairs:
        layers.enqueue({"x": x}, [y], stream.value)
    counters = gpu.simulator.counters()
    assert (counters["host_waits"], counters["allocations_in_run"]) == (0, 0)
    assert (counters["graph_launches"], counters["graph_updates"]) == (3, 3 * 2)
    layers.wait()
    for seed, (_, y) in enumerate(pairs):
        np.testing.assert_array_equal(gpu.download(y), expected(rows(4, seed)))
    gpu.call("cuStreamDestroy_v2", stream)


def test_a_run_joins_the_graph_that_its_caller_is_capturing(layers, gpu):
    stream = gpu.handle_from("cuStreamCreate", 1)
    x, y = gpu.upload(rows(5)), gpu.upload(np.zeros((5, 2), np.float32))
    graph = c_void_p()
    gpu.call("cuStreamBeginCapture_v2", stream, 0)
    layers.enqueue({"x": x}, [y], stream.value)
    gpu.call("cuStreamEndCapture", stream, byref(graph))
    layers.wait()
    assert not gpu.download(y).any()

    executable = gpu.handle_from("cuGraphInstantiateWithFlags", graph, c_ulonglong(0))
    gpu.call("cuGraphLaunch", executable, stream)
    gpu.call("cuStreamSynchronize", stream)
    np.testing.assert_array_equal(gpu.download(y), expected(rows(5)))


@contextlib.contextmanager
def capturing(gpu, flags=1):
    """A stream that is captured in the default mode, and whose capture must stay sound."""
    stream = gpu.handle_from("cuStreamCreate", flags)
    gpu.call("cuStreamBeginCapture_v2", stream, GLOBAL)
    yield stream.value
    gpu.call("cuStreamEndCapture", stream, byref(c_void_p()))
    gpu.call("cuStreamDestroy_v2", stream)


def test_a_model_lives_and_dies_without_spoiling_another_threads_capture(layers, gpu):
    def use():
        with salicon.load(layers.path, simulate=True) as model:
            return model.run({"x": rows(3)})[0]

    with capturing(gpu, flags=0), ThreadPoolExecutor(1) as pool:
        np.testing.assert_array_equal(pool.submit(use).result(), expected(rows(3)))


def test_a_captured_run_leaves_no_check_to_wait_for(cuda, gpu):
    indices, picked = gpu.upload(np.array([0, 1])), gpu.upload(np.zeros(2, np.float32))
    with compile_model(PICK, cuda, simulate=True) as model:
        with capturing(gpu) as stream:
            model.enqueue({"indices": indices}, [picked], stream)
            model.wait()
        assert model.run({"indices": [2, 0]})[0].tolist() == [30, 10]


def test_wait_reports_a_check_that_fails_in_the_callers_graph(cuda, gpu):
    indices, picked = gpu.upload(np.array([0, 7])), gpu.upload(np.zeros(2, np.float32))
    stream, graph = gpu.handle_from("cuStreamCreate", 1), c_void_p()
    with compile_model(PICK, cuda, simulate=True) as model:
        gpu.call("cuStreamBeginCapture_v2", stream, GLOBAL)
        model.enqueue({"indices": indices}, [picked], stream.value)
        gpu.call("cuStreamEndCapture", stream, byref(graph))
        model.wait()
        executable = gpu.handle_from("cuGraphInstantiateWithFlags", graph, c_ulonglong(0))
        for _ in range(2):
            gpu.call("cuGraphLaunch", executable, stream)
            gpu.call("cuStreamSynchronize", stream)
            with pytest.raises(salicon.Error, match="out of range"):
                model.wait()
            model.wait()
        gpu.call("cuGraphLaunch", executable, stream)
        gpu.call("cuStreamSynchronize", stream)
        model.reset()
        model.wait()


def test_the_callers_graph_does_not_erase_an_enqueued_runs_failure(cuda, gpu):
    good, bad = ({"indices": gpu.upload(np.array([0, index]))} for index in (1, 7))
    picked = gpu.upload(np.zeros(2, np.float32))
    stream, graph = gpu.handle_from("cuStreamCreate", 1), c_void_p()
    with compile_model(PICK, cuda, simulate=True) as model:
        gpu.call("cuStreamBeginCapture_v2", stream, GLOBAL)
        model.enqueue(good, [picked], stream.value)
        gpu.call("cuStreamEndCapture", stream, byref(graph))
        executable = gpu.handle_from("cuGraphInstantiateWithFlags", graph, c_ulonglong(0))
        model.enqueue(bad, [picked], stream.value)
        gpu.call("cuGraphLaunch", executable, stream)
        with pytest.raises(salicon.Error, match="out of range"):
            model.wait()


def test_what_must_wait_is_refused_in_a_capture_and_leaves_it_sound(cuda, gpu):
    inputs = {"count": gpu.upload(np.array(3)), "scale": gpu.upload(np.ones(1, np.float32))}
    outputs = [gpu.upload(np.zeros(shape, np.float32)) for shape in ((8,), (2, 8))]
    with compile_model(COUNT, cuda, "--dim", "count=0..8", simulate=True) as model:
        with capturing(gpu) as stream, pytest.raises(salicon.Error, match="data decides a step"):
            model.enqueue(inputs, outputs, stream)

        stream = gpu.handle_from("cuStreamCreate", 1)
        model.enqueue(inputs, outputs, stream.value)
        gpu.call("cuStreamBeginCapture_v2", stream, GLOBAL)
        with pytest.raises(salicon.Error, match="wait before the capture, or after it"):
            model.wait()
        gpu.call("cuStreamEndCapture", stream, byref(c_void_p()))
        model.wait()
        assert gpu.download(outputs[0])[:3].tolist() == [0, 1, 2]


def test_a_run_whose_state_grows_is_refused_in_a_capture(cuda, gpu):
    tokens = {"tokens": gpu.upload(np.array([[1]]))}
    outputs = [gpu.upload(np.zeros(1, np.float32)) for _ in range(2)]
    with compile_model(CACHE, cuda, *CACHE_FLAGS, simulate=True) as model:
        assert model.run({"tokens": [[1]]})[0] == [10]
        with capturing(gpu) as stream, pytest.raises(salicon.Error, match="its extent past from"):
            model.enqueue(tokens, outputs, stream)
        assert model.run({"tokens": [[1]]})[0] == [20]


def test_state_that_keeps_its_shape_advances_in_each_replay(cuda, gpu):
    text = """g (float[N] x, float[N] old) => (float[N] y, float[N] new) {
        new = Add(old, x)
        y = Identity(new)
    }"""
    x, y = gpu.upload(np.float32([4])), gpu.upload(np.float32([0]))
    stream, graph = gpu.handle_from("cuStreamCreate", 1), c_void_p()
    with compile_model(text, cuda, "--dim=N=1..2", "--state=new=old", simulate=True) as model:
        gpu.call("cuStreamBeginCapture_v2", stream, GLOBAL)
        model.enqueue({"x": x}, [y], stream.value)
        gpu.call("cuStreamEndCapture", stream, byref(graph))
        executable = gpu.handle_from("cuGraphInstantiateWithFlags", graph, c_ulonglong(0))
        for total in (4, 8, 12):
            gpu.call("cuGraphLaunch", executable, stream)
            gpu.call("cuStreamSynchronize", stream)
            assert gpu.download(y) == [total]
        assert model.run({"x": [4]})[0] == [16]


def test_a_context_can_do_without_a_graph(layers):
    class WithoutGraph(salicon.Model):
        def _create(self, options):
            options.flags = NO_GRAPH
            super()._create(options)

    with WithoutGraph(layers.path, simulate=True) as model:
        (y,), counters = counted_run(model, {"x": rows(3)})
    np.testing.assert_array_equal(y, expected(rows(3)))
    assert (counters["graph_launches"], counters["launches"]) == (0, 3)


def test_each_step_of_decoding_replays_the_graph(cuda):
    with compile_model(CACHE, cuda, *CACHE_FLAGS, simulate=True) as model:
        for tokens, total in (([1, 2], 110), ([3], 1110), ([0], 1111)):
            outputs, counters = counted_run(model, {"tokens": np.array([tokens])})
            assert outputs[0] == [total]
            assert (counters["graph_launches"], counters["host_waits"]) == (1, 1)


@pytest.mark.parametrize("most", [6, 5000])
def test_a_loop_over_a_dimension_is_unrolled_or_if_long_is_counted_by_the_gpu(cuda, most):
    with compile_model(RECURRENCE, cuda, "--dim", f"T=1..{most}", simulate=True) as model:
        for iterations in (6, 2, 5):
            x = np.linspace(-1, 1, 3 * iterations, dtype=np.float32).reshape(iterations, 3)
            inputs = {"start": np.ones(3, np.float32), "x": x}
            (last,), counters = counted_run(model, inputs)
            np.testing.assert_allclose(last, reference_outputs(RECURRENCE, inputs)[0], atol=1e-5)
            assert counters["graph_launches"] == 1
            kernels = {kernel["name"] for kernel in counters["kernels"]}
            assert ("test_loop" in kernels) == (most == 5000)


def test_a_run_that_waits_for_a_size_launches_a_graph_after_the_wait(cuda):
    with compile_model(COUNT, cuda, "--dim", "count=0..8", simulate=True) as model:
        outputs, counters = counted_run(model, {"count": 3, "scale": np.ones(1, np.float32)})
    assert outputs[0].tolist() == [0, 1, 2]
    assert (counters["graph_launches"], counters["host_waits"]) == (1, 2)


def test_a_failure_in_any_driver_call_is_a_status_and_leaks_nothing(cuda, gpu):
    library = compile_model(CACHE, cuda, *CACHE_FLAGS, simulate=True)
    simulator = gpu.simulator

    def live():
        counters = simulator.counters()
        return counters["live_bytes"], counters["live_handles"]

    def use():
        """Returns the number of driver calls before the model is destroyed."""
        simulator.reset_counters()
        with salicon.load(library.path, simulate=True) as model:
            assert model.run({"tokens": np.array([[1, 2]])})[0] == [110]
            model.reset()
            return simulator.counters()["driver_calls"]

    before = live()
    calls = use()
    assert calls > 40
    for spared in range(calls):
        simulator.inject_failure(calls_to_spare=spared)
        try:
            use()
            # Leaving the context cannot be reported: the call's work is done by then.
            if simulator.last_error().startswith("cuCtxPopCurrent"):
                gpu.call("cuCtxPopCurrent_v2", None)
            elif simulator.last_error().startswith("cuGraph"):
                # A graph whose kernels overlap is built again without that.
                assert os.environ.get("SALICON_SIM_ARCH") == "sm_90", simulator.last_error()
            else:
                mode = c_int(GLOBAL)
                gpu.call("cuThreadExchangeStreamCaptureMode", byref(mode))
                assert mode.value == RELAXED, simulator.last_error()
        except salicon.Error as error:
            assert error.status in (salicon.Status.DEVICE_ERROR, salicon.Status.UNSUPPORTED)
        assert live() == before, simulator.last_error()


def test_a_full_gpu_is_refused_with_the_bytes_needed_and_free(layers, gpu):
    before = gpu.simulator.counters()
    for spared, needed in enumerate([layers.report["weights_bytes"], layers.report["arena_bytes"]]):
        gpu.simulator.inject_failure("cuMemAlloc", calls_to_spare=spared, code=2)
        with pytest.raises(salicon.Error, match=rf"room for {needed} bytes: \d+ of its") as raised:
            salicon.load(layers.path, simulate=True)
        assert raised.value.status == salicon.Status.OUT_OF_MEMORY
        after = gpu.simulator.counters()
        assert all(after[key] == before[key] for key in ("live_bytes", "live_handles"))
