"""A session answers for the model that it was given, whatever has happened since."""

import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import salicon
from salicon import backend
from support import to_file
from support.compiler import to_proto

SCALE = "g (float[n] x) => (float[n] y) <float[1] w = {%s}> { y = Mul (x, w) }"
NOISE = "g (float[n] x) => (float[n] y) { y = RandomUniformLike (x) }"


def ones(count):
    return {"x": np.ones(count, np.float32)}


def test_files_and_arrays_are_read_when_the_session_is_made(tmp_path):
    model = to_proto("g (float[n] x, float a, float b) => (float[n] y) { y = Sum (x, w, a, b) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([10]), "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    np.save(tmp_path / "a.npy", np.float32(100))
    b = np.array(1000, np.float32)
    session = salicon.InferenceSession(
        tmp_path / "m.onnx", constants={"a": tmp_path / "a.npy", "b": b}
    )
    b[...] = 0
    for path in tmp_path.iterdir():
        path.write_bytes(bytes(path.stat().st_size))
    assert [session.run(None, ones(n))[0].tolist() for n in (1, 2)] == [[1111], [1111, 1111]]


def test_data_outside_the_models_folder_is_still_refused(tmp_path):
    model = to_proto(SCALE % 0)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([2]), "w"))
    (tmp_path / "in").mkdir()
    path = tmp_path / "in/m.onnx"
    onnx.save(model, path, save_as_external_data=True, size_threshold=0, location="data")
    (tmp_path / "in/data").rename(tmp_path / "data")
    (tmp_path / "in/data").symlink_to(tmp_path / "data")
    with pytest.raises(salicon.Error, match="its data is in data"):
        salicon.InferenceSession(path).run(None, ones(1))


def test_random_numbers_go_on_across_compiles():
    model = to_proto(NOISE)
    once = salicon.InferenceSession(model.SerializeToString(), dims={"n": (1, 4)})
    adapting = salicon.InferenceSession(model.SerializeToString())
    prepared = backend.prepare(model)
    model.Clear()
    for count in (2, 2, 3):
        (expected,) = once.run(None, ones(count))
        np.testing.assert_array_equal(adapting.run(None, ones(count))[0], expected)
        np.testing.assert_array_equal(prepared.run(ones(count))[0], expected)


def test_trained_weights_go_on_across_compiles():
    text = """g (float[n, 1] x) => (float y) <float[1, 1] w = {9}> {
      products = MatMul (x, w)
      y = ReduceSum <keepdims = 0> (products)
    }"""
    session = salicon.InferenceSession(to_proto(text).SerializeToString(), train="sgd:lr=1")
    assert [session.run(None, {"x": [[1]] * n})[0] for n in (1, 2)] == [9, 16]


def test_shapes_that_only_fixed_sizes_allow_still_run_after_others():
    text = "g (float[n] x, float[m] z) => (float[?] y) { y = Add (x, z) }"
    session = salicon.InferenceSession(to_proto(text).SerializeToString())
    for n, m in [(3, 1), (4, 4), (3, 1), (2, 2)]:
        assert session.run(None, ones(n) | {"z": [2] * m})[0].tolist() == [3] * n


@pytest.mark.parametrize("options", [{}, {"dims": {"n": 1}}])
def test_added_initializers_replace_the_files(tmp_path, options):
    settings = onnxruntime.SessionOptions()
    settings.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    weight = onnxruntime.OrtValue.ortvalue_from_numpy(np.float32([7]))
    settings.add_initializer("w", weight)
    session = salicon.InferenceSession(to_proto(SCALE % 2).SerializeToString(), settings, **options)
    assert session.run(None, ones(1))[0] == 7
    assert list(tmp_path.iterdir()) == []


def test_external_initializers_are_refused():
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4
    weight = onnxruntime.OrtValue.ortvalue_from_numpy(np.float32([7]))
    settings.add_external_initializers(["w"], [weight])
    with pytest.raises(salicon.Error, match="try: constants="):
        salicon.InferenceSession(to_proto(SCALE % 2).SerializeToString(), settings)


@pytest.mark.parametrize("has_driver", [False, True])
def test_providers_are_the_same_before_and_after_the_first_run(monkeypatch, has_driver):
    """A driver alone is not enough for CUDA."""
    if has_driver:
        monkeypatch.setattr(salicon.session, "has_driver", lambda: True)
    model = to_proto(SCALE % 2).SerializeToString()
    session = salicon.InferenceSession(model, providers=["CUDAExecutionProvider"])
    before = session.get_providers()
    session.run(None, ones(1))
    assert session.get_providers() == before


FORKS = """
import os, sys, salicon
session = salicon.InferenceSession(open(sys.argv[1], "rb").read())
if os.fork():
    os.wait()
print(session.run(None, {"x": [1]})[0])
"""


def test_session_outlives_a_forked_worker(tmp_path):
    command = [sys.executable, "-c", FORKS, to_file(SCALE % 2, tmp_path)]
    assert subprocess.check_output(command, text=True).split() == ["[2.]", "[2.]"]


def test_a_name_that_the_exporter_gave_two_lengths_is_parted():
    text = "g (float[n] x, float[n] z) => (float[?] y) { y = Concat<axis = 0>(x, z) }"
    session = salicon.InferenceSession(to_proto(text).SerializeToString())
    for n, m in [(2, 2), (3, 3), (3, 5), (4, 1)]:
        assert session.run(None, ones(n) | {"z": [2] * m})[0].tolist() == [1] * n + [2] * m


def test_a_later_session_finds_the_libraries_of_an_earlier(library_cache):
    text = """g (int64 n) => (int64[?] y) <int64 zero = {0}, int64 one = {1}> {
      y = Range(zero, n, one)
    }"""
    written = []
    for _ in range(2):
        session = salicon.InferenceSession(to_proto(text).SerializeToString())
        assert [len(session.run(None, {"n": n})[0]) for n in (5, 3000, 7)] == [5, 3000, 7]
        written.append({it: it.stat().st_mtime_ns for it in library_cache.glob("*.so")})
    assert len(written[0]) == 2 and written[0] == written[1]
    assert library_cache.stat().st_mode & 0o077 == 0


def test_other_weights_or_options_get_another_library():
    models = [to_proto(SCALE % it).SerializeToString() for it in (2, 3)]
    assert [salicon.InferenceSession(it).run(None, ones(1))[0] for it in models] == [2, 3]
    sessions = [
        salicon.InferenceSession(models[0], constants={"w": np.float32([w])}) for w in (4, 5)
    ]
    assert [it.run(None, ones(1))[0] for it in sessions] == [4, 5]
