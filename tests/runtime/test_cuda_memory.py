"""The caller's memory, as a CUDA library checks it and copies it."""

import ctypes

import numpy as np
import pytest

import salicon
from support import compile_model

INCREMENT = "g (float[N] x) => (float[N] y) <float one = {1}> { y = Add(x, one) }"
# Over twice what a context has of pinned memory.
LONGEST = 2_200_000
PAGEABLE_MEMORY_ACCESS = 88


@pytest.fixture(scope="module")
def increment(cuda):
    flags = f"--dim=N=1..{LONGEST}", "--arch=sm_90"
    with compile_model(INCREMENT, cuda, *flags, simulate=True) as model:
        yield model


def refusal(model, gpu, x):
    y = gpu.upload(np.zeros(x.shape, np.float32))
    gpu.simulator.reset_counters()
    with pytest.raises(salicon.Error) as raised:
        model.enqueue({"x": x}, [y], 0)
    assert gpu.simulator.counters()["launches"] == 0
    assert model.run({"x": [1]})[0] == [2]
    return str(raised.value)


def test_a_host_address_is_refused_even_by_a_gpu_that_could_reach_it(increment, gpu):
    with salicon.load(increment.path, simulate=True) as model:
        assert gpu.handle_from("cuDeviceGetAttribute", PAGEABLE_MEMORY_ACCESS, 0).value == 1
        host = np.zeros(64, np.float32)
        x = salicon.DeviceTensor(host.ctypes.data // 16 * 16 + 16, (4,))
        assert "input 'x' is said to be in device memory" in refusal(model, gpu, x)


def test_a_tensor_that_runs_past_its_allocation_is_refused(increment, gpu):
    x = salicon.DeviceTensor(gpu.upload(np.zeros(8, np.float32)).pointer + 16, (5,))
    assert "needs 20 bytes, and its allocation ends after 16" in refusal(increment, gpu, x)


def test_another_gpus_memory_is_refused(increment, gpu):
    x = gpu.upload(np.zeros(4, np.float32))
    gpu.driver.gpusim_give_to_another_gpu(ctypes.c_ulonglong(x.pointer))
    assert "input 'x' is on GPU 1, and the model on 0" in refusal(increment, gpu, x)


@pytest.mark.parametrize("length", [3, LONGEST])
def test_enqueue_with_host_tensors_waits_for_nothing(increment, length):
    x = np.arange(length, dtype=np.float32)
    first, second = np.zeros_like(x), np.zeros_like(x)
    increment.simulator.reset_counters()
    increment.enqueue({"x": x}, [first])
    increment.enqueue({"x": first}, [second])
    counters = increment.simulator.counters()
    assert counters["host_waits"] == counters["pageable_copies"] == 0
    assert counters["allocations_in_run"] == 0
    increment.wait()
    np.testing.assert_array_equal([first, second], [x + 1, x + 2])


def test_any_number_of_runs_on_host_tensors_may_share_a_wait(cuda):
    values = np.zeros((601, 4), np.float32)
    with compile_model(INCREMENT, cuda, "--dim=N=4") as model:
        for step in range(600):
            model.enqueue({"x": values[step]}, [values[step + 1]])
        model.wait()
    np.testing.assert_array_equal(values[:, 0], np.arange(601))


def test_pinned_tensors_are_copied_directly(increment, gpu):
    pointer = gpu.handle_from("cuMemAllocHost_v2", ctypes.c_size_t(32))
    x, y = np.ctypeslib.as_array(ctypes.cast(pointer, ctypes.POINTER(ctypes.c_float)), (2, 4))
    x[:] = 5
    gpu.simulator.inject_failure("cuLaunchHostFunc")
    increment.enqueue({"x": x}, [y])
    increment.wait()
    assert y.tolist() == [6] * 4
    with pytest.raises(salicon.Error, match="copying a tensor failed"):
        increment.enqueue({"x": x.copy()}, [y])
    gpu.call("cuMemFreeHost", pointer)
