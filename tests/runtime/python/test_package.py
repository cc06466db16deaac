"""The `salicon` package."""

import ctypes
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import salicon
from support import compile_library, compile_model, has_gpu
from support.tiny_models import AFFINE, PICK, affine

X = np.arange(-4, 12, dtype=np.float32).reshape(8, 2)


@pytest.fixture(scope="module")
def model(target):
    return compile_model(AFFINE, target, "--dim", "N=0..8")


@pytest.fixture(scope="module")
def simulated(cuda):
    return compile_model(AFFINE, cuda, "--dim", "N=0..8", simulate=True)


@pytest.fixture(scope="module")
def pick_library(tmp_path_factory):
    return compile_library(PICK, "cpu", tmp_path_factory.mktemp("pick") / "libpick.so")


def test_a_model_describes_itself(model, target):
    batch = salicon.Dimension("N", 0, 8)
    assert (model.name, model.target) == ("model", target)
    assert [(x.name, x.dtype, x.shape) for x in model.inputs] == [("x", np.float32, (batch, 2))]
    assert [(y.name, y.dtype, y.shape) for y in model.outputs] == [("y", np.float32, (batch, 3))]
    assert model.output_shapes({"x": (5, 2)}) == [(5, 3)]


def test_each_run_returns_new_arrays_of_its_own_batch_size(model):
    results = {batch: model.run({"x": X[:batch] + batch})[0] for batch in (8, 0, 1, 5)}
    for batch, result in results.items():
        np.testing.assert_array_equal(result, affine(X[:batch] + batch), strict=True)


def test_inputs_may_be_lists_or_arrays_in_any_layout(model):
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    for x in (X.tolist(), np.asfortranarray(X), X[::-1].copy()[::-1], unaligned):
        np.testing.assert_array_equal(model.run({"x": x})[0], affine(X))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "input 'x' is missing"),
        ({"x": X, "z": X}, "no input 'z'"),
        ({"x": X.astype(np.float64)}, "has type float64, and must have type float32"),
        ({"x": "words"}, "not an array of float32"),
        ({"x": X.T}, r"has shape \[2, 8\], and must have shape \[N=0..8, 2\]"),
        ({"x": np.zeros((1,) * 20, np.float32)}, "must have shape"),
    ],
)
def test_wrong_inputs_raise_an_error_that_names_the_fault(model, inputs, message):
    with pytest.raises(salicon.Error, match=message):
        model.run(inputs)


def test_threads_may_share_a_model(model):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: model.run({"x": X[: n % 8] + n})[0], range(40)))
    for n, result in enumerate(results):
        np.testing.assert_array_equal(result, affine(X[: n % 8] + n))


def test_dimensions_are_bound_across_inputs_and_give_the_output_shape():
    text = """join (float[A, C] a, float[B, C] b, float[D] d) => (float[?, ?] y) {
        sum = Add(a, d)
        y = Concat<axis = 0>(sum, b, b)
    }"""
    model = compile_model(text, "cpu", *(f"--dim={name}=2..6" for name in "ABCD"))
    assert model.output_shapes({"a": (3, 4), "b": (5, 4), "d": (4,)}) == [(13, 4)]
    with pytest.raises(salicon.Error, match="input 'b' has C=5, but an earlier extent has C=4"):
        model.output_shapes({"a": (3, 4), "b": (5, 5), "d": (4,)})
    with pytest.raises(salicon.Error, match="Add") as refusal:
        model.output_shapes({"a": (3, 4), "b": (5, 4), "d": (3,)})
    assert refusal.value.status == salicon.Status.INVALID_SHAPE


def test_scalars_and_narrow_types_cross_the_interface():
    text = """narrow (bfloat16[2] x, bool flag) => (bfloat16[2] y, bool other) {
        y = Add(x, x)
        other = Not(flag)
    }"""
    x = np.array([1.5, -3], ml_dtypes.bfloat16)
    y, other = compile_model(text, "cpu").run({"x": x, "flag": True})
    np.testing.assert_array_equal(y, x + x, strict=True)
    np.testing.assert_array_equal(other, np.array(False), strict=True)


def test_a_failed_check_raises_and_leaves_the_model_usable(pick_library):
    with salicon.load(pick_library) as model:
        with pytest.raises(salicon.Error, match="Gather") as failure:
            model.run({"indices": [0, 7]})
        assert failure.value.status == salicon.Status.CHECK_FAILED
        assert model.run({"indices": [0, 2]})[0].tolist() == [10, 30]


def test_the_callers_thread_counts_among_the_threads(pick_library):
    tasks = Path("/proc/self/task")
    before = set(tasks.iterdir())
    with salicon.load(pick_library, threads=3):
        assert len(set(tasks.iterdir()) - before) == 2


def test_closing_unloads_the_library_and_refuses_further_runs(pick_library):
    with salicon.load(pick_library) as model:
        assert str(pick_library) in Path("/proc/self/maps").read_text()
    model.close()
    assert str(pick_library) not in Path("/proc/self/maps").read_text()
    with pytest.raises(salicon.Error, match="closed"):
        model.run({"indices": [0, 1]})


def test_a_library_compiled_again_at_the_same_path_loads_afresh(tmp_path):
    path = tmp_path / "libpick.so"
    first = salicon.load(compile_library(PICK, "cpu", path))
    second = salicon.load(compile_library(PICK.replace("10", "11"), "cpu", path))
    assert [model.run({"indices": [0, 0]})[0][0] for model in (first, second)] == [10, 11]


def test_other_files_are_refused(tmp_path):
    with pytest.raises(salicon.Error, match="no such file"):
        salicon.load(tmp_path / "libnone.so")
    source = tmp_path / "other.c"
    source.write_text("int other;")
    with pytest.raises(salicon.Error, match="cannot load"):
        salicon.load(source)
    subprocess.run(["cc", "-shared", source, "-o", tmp_path / "libother.so"], check=True)
    with pytest.raises(salicon.Error, match="not compiled by saliconc"):
        salicon.load(tmp_path / "libother.so")


@pytest.mark.skipif(has_gpu(), reason="needs a machine with no GPU")
def test_the_simulator_never_stands_in_unasked(simulated):
    with pytest.raises(salicon.Error, match="simulate=True") as refusal:
        salicon.load(simulated.path)
    assert refusal.value.status == salicon.Status.UNSUPPORTED


def test_enqueue_works_in_place_on_device_memory_and_the_callers_stream(simulated):
    driver = ctypes.CDLL(str(simulated.simulator.path))
    context, stream, x, y = (ctypes.c_void_p() for _ in range(4))
    result = np.empty((8, 3), np.float32)

    def call(name, *arguments):
        assert getattr(driver, name)(*arguments) == 0, name

    def enqueue(offset):
        inputs = {"x": salicon.DeviceTensor(x.value + offset, X.shape)}
        simulated.enqueue(inputs, [salicon.DeviceTensor(y.value, result.shape)], stream.value)

    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxPushCurrent_v2", context)
    call("cuStreamCreate", ctypes.byref(stream), 1)
    call("cuMemAlloc_v2", ctypes.byref(x), ctypes.c_size_t(X.nbytes))
    call("cuMemAlloc_v2", ctypes.byref(y), ctypes.c_size_t(result.nbytes))
    call("cuMemcpyHtoD_v2", x, X.ctypes, ctypes.c_size_t(X.nbytes))
    call("cuCtxSynchronize")  # The copy may still be on its way, and this stream would not wait.
    with pytest.raises(salicon.Error, match="not aligned to 16 bytes"):
        enqueue(offset=4)
    enqueue(offset=0)
    simulated.wait()
    call("cuMemcpyDtoH_v2", result.ctypes, y, ctypes.c_size_t(result.nbytes))
    call("cuMemFree_v2", x)
    call("cuMemFree_v2", y)
    call("cuStreamDestroy_v2", stream)
    call("cuCtxPopCurrent_v2", ctypes.byref(context))
    call("cuDevicePrimaryCtxRelease_v2", 0)
    np.testing.assert_array_equal(result, affine(X))
