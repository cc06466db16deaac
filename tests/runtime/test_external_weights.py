"""Weights in a file beside the library, and weights too large for 32-bit offsets."""

import os
import shutil

import numpy as np
import onnx
import pytest

import salicon
from support import compile_library, has_gpu, saliconc
from support.compiler import to_proto
from support.tiny_models import AFFINE, affine

EXTERNAL = ("--dim", "N=1", "--weights", "external")
X = np.array([[1, 2]], np.float32)


def load(library, **options):
    return salicon.load(library, simulate=not has_gpu(), **options)


@pytest.fixture(scope="module")
def original(target, tmp_path_factory):
    return compile_library(AFFINE, target, tmp_path_factory.mktemp("a") / "libaffine.so", *EXTERNAL)


@pytest.fixture
def library(original, tmp_path):
    """A copy to spoil, in another folder than it was compiled in."""
    return shutil.copytree(original.parent, tmp_path / "moved") / original.name


def test_the_weights_are_found_beside_the_library(library, tmp_path):
    assert np.float32(6).tobytes() in library.with_name("affine.weights").read_bytes()
    (tmp_path / "liblink.so").symlink_to(library)
    np.testing.assert_array_equal(load(tmp_path / "liblink.so").run({"x": X})[0], affine(X))
    saliconc("run", "libaffine.so", "--simulate", cwd=library.parent)


def test_an_option_names_weights_that_are_elsewhere(library, tmp_path):
    weights = library.with_name("affine.weights").rename(tmp_path / "elsewhere")
    with pytest.raises(salicon.Error, match=r"moved/affine\.weights: No such file"):
        load(library)
    np.testing.assert_array_equal(load(library, weights=weights).run({"x": X})[0], affine(X))
    saliconc("run", library, "--simulate", "--weights", weights)


def flip(contents, position):
    return contents[:position] + bytes([contents[position] ^ 1]) + contents[position:][1:]


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda contents: b"", "cut short"),
        (lambda contents: contents[:-1], "cut short"),
        (lambda contents: flip(contents, 0), "not a file of weights"),
        (lambda contents: flip(contents, 8), "another version"),
        (lambda contents: flip(contents, 4096), "damaged"),
        (lambda contents: flip(contents, -1), "damaged"),
    ],
)
def test_a_spoilt_file_is_a_status(library, spoil, fault):
    weights = library.with_name("affine.weights")
    weights.write_bytes(spoil(weights.read_bytes()))
    with pytest.raises(salicon.Error, match=fault) as failure:
        load(library)
    assert failure.value.status == salicon.Status.INVALID_WEIGHTS


def test_what_is_not_this_librarys_file_is_a_status(tmp_path):
    library = compile_library(AFFINE, "cpu", tmp_path / "libone.so", *EXTERNAL)
    compile_library(AFFINE.replace("5, 6", "5, 7"), "cpu", tmp_path / "libtwo.so", *EXTERNAL)
    with pytest.raises(salicon.Error, match="another library's"):
        load(library, weights=tmp_path / "two.weights")
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(salicon.Error, match="not a regular file"):
            load(library, weights=path)
    whole = compile_library(AFFINE, "cpu", tmp_path / "libwhole.so", "--dim", "N=1")
    with pytest.raises(salicon.Error, match="holds its own"):
        load(whole, weights=tmp_path / "one.weights")


@pytest.mark.slow
@pytest.mark.parametrize("place", ["embedded", "external"])
def test_weights_may_pass_four_gibibytes(target, place, tmp_path):
    """Rows are read from both sides of 2 GiB and of 4 GiB, and so is a weight that follows them."""
    rows, width = 2**20 + 8, 1024
    picks = np.array([0, 2**19 - 1, 2**19, 2**20 - 1, 2**20, rows - 1])
    marks = np.random.default_rng(0).random((len(picks), width), np.float32)
    with (tmp_path / "table").open("wb") as file:
        for pick, mark in zip(picks, marks, strict=True):
            file.seek(pick * mark.nbytes)
            file.write(mark)
    model = to_proto(f"""
        large (int64[{len(picks)}] picks) => (float[{len(picks)}, {width}] y) {{
            found = Gather(table, picks)
            y = Add(found, bias)
        }}""")
    table = model.graph.initializer.add(name="table", dims=[rows, width], data_type=1)
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table")
    model.graph.initializer.append(onnx.numpy_helper.from_array(marks[0], "bias"))
    (tmp_path / "large.onnx").write_bytes(model.SerializeToString())

    library = tmp_path / "built/liblarge.so"
    try:
        compile_library(tmp_path / "large.onnx", target, library, "--weights", place)
        assert (library.stat().st_size > 2**32) == (place == "embedded")
        with load(library) as loaded:
            np.testing.assert_array_equal(loaded.run({"picks": picks})[0], marks + marks[0])
    finally:
        shutil.rmtree(library.parent, ignore_errors=True)
