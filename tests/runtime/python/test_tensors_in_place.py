"""DLPack tensors, `out=` and `stream=`, and pickles."""

import contextlib
import ctypes
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import salicon
from salicon import _abi, _dlpack
from support import compile_library, compile_model
from support.simulated_gpu import SimulatedGpu

DOUBLE = """g (float[2, 3] x) => (float[2, 3] y, int64[2, ?] places) {
  y = Add (x, x)
  places = NonZero (x)
}"""
X = np.float32([[1, 0, 2], [0, 0, 3]])


@pytest.fixture(scope="module")
def double():
    return compile_model(DOUBLE, "cpu")


def test_dense_tensors_are_not_copied(double):
    tensor = torch.ones(3, 3, requires_grad=True)[1:]
    y, places = torch.empty(2, 3), np.empty((2, 6), np.int64)
    for x, pointer in [(tensor, tensor.data_ptr()), (X, X.ctypes.data)]:
        call = double._bind("main", {"x": x}, [y, places], stream=0)
        found = [each.data for each in (_abi.Tensor * 3).from_address(call.address())]
        assert found == [pointer, y.data_ptr(), places.ctypes.data]


def test_a_run_keeps_no_reference_whether_or_not_it_fails(double):
    x, y, turned = X.copy(), np.empty_like(X), np.empty((3, 2), np.float32)
    before = [sys.getrefcount(each) for each in (x, y, turned)]
    for out in [None, {"y": y}, {"y": turned}, {"y": x}, {"y": turned.T}]:
        with contextlib.suppress(salicon.Error):
            double.run({"x": x}, out=out)
    del out
    assert [sys.getrefcount(each) for each in (x, y, turned)] == before
    results = [weakref.ref(each) for each in double.run({"x": x})]
    assert [each() for each in results] == [None, None]


def test_an_array_of_the_other_byte_order_is_refused(double):
    with pytest.raises(salicon.Error, match="has type >f4, and must have type float32"):
        double.run({"x": X.astype(">f4")})


def test_pytorch_tensors_of_any_layout_are_inputs(double):
    turned = torch.from_numpy(X.T.copy()).T
    np.testing.assert_array_equal(double.run({"x": turned})[0], 2 * X)
    with pytest.raises(salicon.Error, match="has type float64, and must have type float32"):
        double.run({"x": turned.double()})


def test_a_view_with_the_negative_bit_keeps_its_sign(double):
    negated = torch._neg_view(torch.from_numpy(X.copy()))
    np.testing.assert_array_equal(double.run({"x": negated})[0], -2 * X)
    with pytest.raises(salicon.Error, match="output 'y' is a negated view"):
        double.run({"x": X}, out={"y": negated})


def test_autograd_learns_that_an_output_was_written(double):
    y = torch.ones(2, 3)
    loss = (torch.ones(2, 3, requires_grad=True) * y).sum()
    double.run({"x": X}, out={"y": y})
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        double.run({"x": X}, out={"y": torch.ones(2, 3)})


def test_bf16_crosses_from_pytorch_and_back():
    model = compile_model(DOUBLE, "cpu", "--io-type=*=bf16")
    y = torch.empty(2, 3, dtype=torch.bfloat16)
    model.run({"x": torch.from_numpy(X).bfloat16()}, out={"y": y})
    np.testing.assert_array_equal(y.float(), 2 * X)


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_outputs_are_written_where_they_are_asked_for(double, convert):
    y, room = convert(np.empty((2, 3), np.float32)), convert(np.empty((2, 6), np.int64))
    first, places = double.run({"x": X}, out=[y, room])
    assert first is y
    np.testing.assert_array_equal(y, 2 * X)
    np.testing.assert_array_equal(places, np.nonzero(X))
    assert np.shares_memory(np.asarray(places), np.asarray(room))


@pytest.mark.parametrize(
    ("y", "words"),
    [
        (np.empty((3, 2), np.float32), r"needs a tensor of shape \(2, 3\), not \(3, 2\)"),
        (np.empty((2, 3)), "has type float64"),
        (np.empty((3, 2), np.float32).T, "dense and writable"),
        (np.frombuffer(X.tobytes(), np.float32).reshape(2, 3), "dense and writable"),
        (torch.empty(3, 2).T, "is not dense"),
        (torch.empty(2, 3, requires_grad=True), "cannot be used in place"),
        (X, "overlaps input 'x'"),
    ],
)
def test_unfit_output_is_refused(double, y, words):
    with pytest.raises(salicon.Error, match=words):
        double.run({"x": X}, out={"y": y})


def test_threads_share_a_model(double):
    def run(factor):
        return all((double.run({"x": factor * X})[0] == 2 * factor * X).all() for _ in range(100))

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(run, range(8)))


class Lender:
    """Lends a NumPy array through DLPack's versioned capsule alone."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, max_version):
        return self.array.__dlpack__(max_version=max_version)


def test_a_versioned_capsule_says_whether_it_may_be_written(double):
    frozen, y = X.copy(), np.zeros_like(X)
    frozen.flags.writeable = False
    double.run({"x": Lender(frozen)}, out={"y": Lender(y)})
    np.testing.assert_array_equal(y, 2 * X)
    with pytest.raises(salicon.Error, match="output 'y' is lent read-only"):
        double.run({"x": y}, out={"y": Lender(frozen)})


class GpuTensor:
    """Lends the simulator's memory as PyTorch lends a GPU's: a host capsule, pointed there."""

    def __init__(self, tensor, ordinal=0):
        self.tensor, self.ordinal, self.streams = tensor, ordinal, []

    def __dlpack_device__(self):
        return 2, self.ordinal

    def __dlpack__(self, stream):
        self.streams.append(stream)
        capsule = np.empty(self.tensor.shape, np.float32).__dlpack__()
        fields = _dlpack._pointer_of(capsule, b"dltensor").contents
        fields.data, fields.device_type = ctypes.c_void_p(self.tensor.pointer), 2
        return capsule


def test_device_tensors_are_used_in_place_on_the_callers_stream(cuda):
    model = compile_model(DOUBLE, cuda, "--output=y", simulate=True)
    with SimulatedGpu() as gpu:
        x, y = GpuTensor(gpu.upload(X)), GpuTensor(gpu.upload(np.zeros_like(X)))
        stream = gpu.handle_from("cuStreamCreate", 1)
        assert model.run({"x": x}, out=y, stream=SimpleNamespace(cuda_stream=stream.value)) == [y]
        np.testing.assert_array_equal(gpu.download(y.tensor), 2 * X)
        np.testing.assert_array_equal(model.run({"x": y})[0], 4 * X)
        assert y.streams == [stream.value, 1]
        with pytest.raises(salicon.Error, match="is on GPU 1, and the model on 0"):
            model.run({"x": GpuTensor(x.tensor, 1)})
        gpu.call("cuStreamDestroy_v2", stream)


def test_pytorch_lends_a_tensor_from_a_gpu_that_is_not_its_current_one(monkeypatch):
    current = [0]

    @contextlib.contextmanager
    def select(ordinal):
        current.append(ordinal)
        yield
        current.pop()

    class OnSecondGpu(torch.Tensor):
        def __dlpack_device__(self):
            return 2, 1

        def __dlpack__(self, stream):
            if current[-1] != 1:
                raise BufferError("Can't export tensors on a different CUDA device index")
            return X.__dlpack__()

    monkeypatch.setattr(torch.cuda, "device", select)
    lent = _dlpack.borrow(torch.zeros(2, 3).as_subclass(OnSecondGpu), stream=0)
    assert (lent.gpu, lent.pointer, current) == (1, X.ctypes.data, [0])


def test_device_is_named_as_pytorch_names_it(double):
    salicon.load(double.path, device=torch.device("cpu")).close()
    with pytest.raises(salicon.Error, match="no device 1"):
        salicon.load(double.path, device=torch.device("cuda:1"))
    with pytest.raises(salicon.Error, match="the device is 'tpu'"):
        salicon.load(double.path, device="tpu")


@pytest.mark.parametrize("weights", ["embedded", "external"])
def test_pickle_carries_the_library_and_what_it_has_learnt(tmp_path, weights):
    text = """g (float[1, 1] x) => (float[1, 1] y) <float[1, 1] w = {5}> { y = MatMul (x, w) }"""
    flags = "--train=sgd:lr=1", f"--weights={weights}"
    model = salicon.load(compile_library(text, "cpu", tmp_path / "libx.so", *flags), threads=1)
    model.run({"x": [[1]]})
    for path in tmp_path.iterdir():
        path.unlink()
    pickled = pickle.dumps(pickle.loads(pickle.dumps(model)))
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).run({'x': [[1]]})[0].item())"
    assert subprocess.check_output([sys.executable, "-c", script], input=pickled) == b"4.0\n"
