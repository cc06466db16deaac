"""Inputs as NumPy and ONNX save them."""

import io
import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest

import salicon
from support import compile_library, saliconc

A = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 7
B = np.array([1, -2, 3 << 40])
MODEL = """g (float[2,3,4] first, int64[3] second) => (float[] a, int64[] b) {
    a = Identity (first)
    b = Identity (second)
}"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_library(MODEL, "cpu", tmp_path_factory.mktemp("echo") / "libecho.so")


def saved(save, *arrays, **more):
    stream = io.BytesIO()
    save(stream, *arrays, **more)
    return stream.getvalue()


def npy(array, version=1):
    return saved(np.lib.format.write_array, array, version=(version, 0))


def zip64(array):
    """With the records that an archive of over 4 GiB has."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 8)
        return saved(np.savez_compressed, other=np.zeros(3), first=array, second=array)


def swapped(array):
    return array.astype(array.dtype.newbyteorder(">"))


FORMS = {
    "version 2": lambda array: npy(array, 2),
    "version 3": lambda array: npy(array, 3),
    "big-endian": lambda array: npy(swapped(array)),
    "big-endian columns": lambda array: npy(np.asfortranarray(swapped(array))),
    "python 2": lambda array: npy(array).replace(b"(2, 3, 4)", b"(2L,3L,4)"),
    "only array": lambda array: saved(np.savez, array),
    "named array": lambda array: saved(np.savez_compressed, z=B, first=array, second=array),
    "zip64": zip64,
    "proto": lambda array: onnx.numpy_helper.from_array(array).SerializeToString(),
}


def check_outputs():
    np.testing.assert_array_equal(np.load("a.npy"), A, strict=True)
    np.testing.assert_array_equal(np.load("b.npy"), B, strict=True)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_known_by_its_contents(library, folder, form):
    (folder / "A = 1.BIN").write_bytes(FORMS[form](A))
    (folder / "-b.pb").write_bytes(FORMS[form](B))
    saliconc("run", library, "--input=first=A = 1.BIN", "--input=second=-b.pb", "--output-dir=.")
    check_outputs()


def test_an_archive_alone_gives_each_input_its_array(library):
    np.savez("all.npz", second=B, first=A)
    assert saliconc("run", library, "--input", "all.npz", "--output-dir=.").stderr == ""
    check_outputs()


def test_an_input_is_frozen_to_its_array_in_an_archive():
    np.savez("all.npz", first=A, second=B)
    compile_library(MODEL, "cpu", "libfrozen.so", "--const", "second=all.npz")
    np.testing.assert_array_equal(salicon.load("libfrozen.so").run({"first": A})[1], B)


def test_one_8_bit_float_is_not_taken_for_another():
    text = "g (float8e4m3fn[2] x) => (float8e5m2[2] y) { y = Cast <to = 19> (x) }"
    compile_library(text, "cpu", "libbytes.so")
    np.save("e4m3.npy", np.array([1, 2], ml_dtypes.float8_e4m3fn))
    np.save("e5m2.npy", np.array([1, 2], ml_dtypes.float8_e5m2))
    saliconc("run", "libbytes.so", "--input=x=e4m3.npy", "--output-dir=.")
    assert np.load("y.npy").view(ml_dtypes.float8_e5m2).tolist() == [1, 2]
    for file in ("e5m2.npy", "y.npy"):
        assert "f8e5m2" in saliconc("run", "libbytes.so", f"--input=x={file}", status=1).stderr


def checkpoint(stream):
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("archive/data.pkl", b"")


def with_method(archive, method):
    """Changes the method of compression in the directory's first entry."""
    at = archive.index(b"PK\x01\x02") + 10
    return archive[:at] + bytes([method]) + archive[at + 1 :]


ARCHIVE = saved(np.savez, first=A)
WRONG_FILES = {
    "empty": (b"", "it is empty"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    "image": (b"\x89PNG\r\n\x1a\n", "it is an image"),
    "objects": (saved(np.save, np.array([{}])), "pickled Python objects"),
    "records": (npy(np.zeros(2, [("a", "f4")])), "it holds records"),
    "complex": (npy(A.astype(np.complex64)), "'<c8' is not a real number"),
    "overflow": (
        npy(A).replace(b"(2, 3, 4), }" + b" " * 13, b"(4294967296,4294967296),}"),
        "larger",
    ),
    "checkpoint": (saved(checkpoint), "such as torch.save writes\n  try: numpy.save"),
    "empty archive": (saved(np.savez), "it is an empty archive"),
    "unknown method": (with_method(ARCHIVE, 77), "cannot be unpacked"),
    "short archive": (ARCHIVE[:-30], "damaged or cut short"),
    "changed archive": (ARCHIVE.replace(A.tobytes(), (A + 1).tobytes()), "damaged or cut short"),
    "other names": (saved(np.savez, frist=A, z=A), "are: frist, z\n  did you mean 'frist'?"),
}


@pytest.mark.parametrize("kind", WRONG_FILES)
def test_a_wrong_file_is_named_for_what_it_is(library, folder, kind):
    contents, words = WRONG_FILES[kind]
    (folder / "x.npy").write_bytes(contents)
    message = saliconc("run", library, "--input=first=x.npy", "--output-dir=out", status=1).stderr
    assert "x.npy" in message
    assert words in message
    assert not (folder / "out").exists()
