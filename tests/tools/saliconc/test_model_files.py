"""Models as people have them on disk, and the files that they mistake for one."""

import codecs
import json
import os
import pickle
import struct
import subprocess

import numpy as np
import onnx
import pytest

import salicon
from support import compile_library, compile_model, saliconc
from support.compiler import to_proto
from support.tiny_models import affine

AFFINE = """affine (float[N, 2] x) => (float[N, 3] y)
    <float[2, 3] w = {1, 2, 3, 4, 5, 6}, float[3] floor = {0, 0, 0}> {
    product = MatMul(x, w)
    y = Max(product, floor)
}"""
X = np.arange(6, dtype=np.float32).reshape(3, 2)
FLAGS = ("--target=cpu", "--dim=N=3")
BINARY = to_proto(AFFINE).SerializeToString()
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 102400000\n"


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """The library that the plain binary form gives."""
    path = tmp_path_factory.mktemp("plain") / "libm.so"
    compile_library(AFFINE, "cpu", path, *FLAGS[1:])
    np.testing.assert_array_equal(salicon.load(path).run({"x": X})[0], affine(X))
    return path.read_bytes()


def library_of(folder, model, **options):
    saliconc(model, "-o", "libm.so", *FLAGS, **options)
    return (folder / "libm.so").read_bytes()


def text_of(form):
    return onnx.serialization.registry.get(form).serialize_proto(to_proto(AFFINE)).decode()


SAVED = {
    "utf-8": lambda text: text.encode(),
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("form", ["onnxtxt", "textproto", "json"])
def test_each_text_form_gives_the_same_library(folder, expected, form, saved):
    comment = "\n" if form == "json" else "# Modèle exporté\n\n"
    (folder / "model.txt").write_bytes(SAVED[saved](comment + text_of(form)))
    assert library_of(folder, "model.txt") == expected


@pytest.mark.parametrize("name", ["MODEL.ONNX", "model", "model.json", "-o.onnx", "--x.onnx"])
def test_a_model_may_have_any_name(folder, expected, name):
    (folder / name).write_bytes(BINARY)
    assert library_of(folder, name) == expected


@pytest.fixture
def pipe():
    """The end from which the model can be read, once."""
    reader, writer = os.pipe()
    os.write(writer, BINARY)
    os.close(writer)
    yield reader
    os.close(reader)


def test_a_model_may_come_through_a_pipe(folder, expected, pipe):
    assert library_of(folder, f"/dev/fd/{pipe}", pass_fds=[pipe]) == expected


@pytest.mark.parametrize("command", [["inspect"], ["verify", "--dim=N=3", "--target=cpu"]])
def test_a_pipe_serves_a_command_that_reads_the_model_twice(command, pipe):
    assert saliconc(*command, f"/dev/fd/{pipe}", pass_fds=[pipe]).stdout


def test_paths_may_hold_anything(folder, target):
    name = '-l\'été "2" $(touch x) `a`;@,'
    (folder / name).mkdir()
    (folder / name / f"{name}.onnx").write_bytes(BINARY)
    flags = ["--target", target, "--dim=N=3", "--weights=external"]
    saliconc(f"{name}/{name}.onnx", "-o", f"{name}/{name}.so", *flags)
    assert {path.name for path in folder.rglob("*")} == {
        name + suffix for suffix in ("", ".onnx", ".so", ".h", ".weights")
    }
    assert saliconc("run", f"{name}/{name}.so", "--simulate").stdout.startswith("y: 3x3 f32")
    model = salicon.load(folder / name / f"{name}.so", simulate=target == "cuda")
    np.testing.assert_array_equal(model.run({"x": X})[0], affine(X))


def save_with_external_weights(path, **options):
    model = to_proto(AFFINE)
    for tensor in model.graph.initializer:
        tensor.CopyFrom(
            onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name)
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, save_as_external_data=True, size_threshold=0, **options)


@pytest.mark.parametrize("in_one_file", [True, False])
def test_external_weights_are_found_also_through_a_cache_of_links(folder, expected, in_one_file):
    snapshot = folder / "snapshots/abc/onnx"
    save_with_external_weights(snapshot / "model.onnx", all_tensors_to_one_file=in_one_file)
    assert len(list(snapshot.iterdir())) == (2 if in_one_file else 3)
    assert library_of(folder, snapshot / "model.onnx") == expected
    (folder / "blobs").mkdir()
    for index, path in enumerate(sorted(snapshot.iterdir())):
        path.rename(folder / f"blobs/{index}")
        path.symlink_to(f"../../../blobs/{index}")
    assert library_of(folder, snapshot / "model.onnx") == expected


def refusal(folder, model, *flags):
    """The message, having checked that it is short and that the earlier library is as it was."""
    (folder / "libm.so").write_bytes(b"earlier")
    before = sorted(folder.rglob("*"))
    message = saliconc(model, "-o", "libm.so", *(flags or FLAGS), status=1).stderr
    assert (sorted(folder.rglob("*")), (folder / "libm.so").read_bytes()) == (before, b"earlier")
    assert len(message.splitlines()) <= 5
    assert "bug" not in message
    return message


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (None, "weights.bin, which is missing\n  try: copy that file to"),
        (LFS_POINTER, "weights.bin, but it is a Git LFS pointer\n  try: git lfs pull"),
        (b"<!DOCTYPE html>" + b" " * 100, "weights.bin, but it is a web page"),
        (b"1234", "of weights.bin, which has only 4\n  the file may be cut short"),
    ],
    ids=["missing", "pointer", "page", "short"],
)
def test_a_wrong_file_of_weights_is_named(folder, contents, words):
    save_with_external_weights(folder / "model.onnx", location="weights.bin")
    (folder / "weights.bin").unlink()
    if contents:
        (folder / "weights.bin").write_bytes(contents)
    message = refusal(folder, "model.onnx")
    assert message.startswith("error: Initializer '")
    assert words in message


def without_opsets():
    model = to_proto(AFFINE)
    del model.opset_import[:]
    return model.SerializeToString()


WRONG_FILES = {
    "empty": (b"", "it is empty"),
    "cut in the graph": (BINARY[:40], "it is cut short, with 40 of at least"),
    "cut after the graph": (without_opsets(), "it names no opset, so it may be cut short"),
    "cut in the opsets": (BINARY[:-1], "damaged or cut short"),
    "pointer": (LFS_POINTER, "Git LFS pointer\n  try: git lfs pull"),
    "page": (b"\r\n<!doctype HTML>\n<script>x => x</script>", "it is a web page"),
    "checkpoint": (b"PK\x03\x04 data.pkl", "PyTorch checkpoint\n  try: unpack it, or export"),
    "pickle": (pickle.dumps({"w": 1}), "Python pickle, such as a PyTorch checkpoint"),
    "safetensors": (struct.pack("<Q", 32) + b'{"w":{}}'.ljust(32), "it is a safetensors file"),
    "ort": (b"\x14\0\0\0ORTM\0\0", "onnxruntime's own format, .ort"),
    "configuration": (json.dumps({"hidden_size": 8}).encode(), "it is JSON with no graph"),
    "json": (text_of("json")[:-20].encode(), "it is not valid JSON for a model"),
    "textproto": (b"ir_version: 10\ngraph {\n  nmae: 1\n}", "valid protobuf text\n  line 3,"),
    "text": (text_of("onnxtxt").replace("MatMul (", "MatMul )").encode(), "not valid ONNX text"),
    "no header": (AFFINE.encode(), "ONNX text begins with a line such as <ir_version"),
}


@pytest.mark.parametrize("kind", WRONG_FILES)
def test_a_wrong_file_is_named_for_what_it_is(folder, kind):
    contents, words = WRONG_FILES[kind]
    (folder / "model.onnx").write_bytes(contents)
    message = refusal(folder, "model.onnx")
    assert message.startswith("error: model.onnx is not an ONNX model: ")
    assert words in message


@pytest.mark.parametrize("opset", [99, 2**32 + 21])
def test_a_newer_opset_is_refused(folder, opset):
    model = to_proto(AFFINE)
    model.opset_import[0].version = opset
    onnx.save(model, "model.onnx")
    assert "and the newest supported is 29\n  try: export" in refusal(folder, "model.onnx")


@pytest.mark.parametrize("extent", [-1, "?", "-1", "None", None])
def test_open_extents_without_names_are_independent(extent):
    model = to_proto("g (float[1,1] x) => (float[1,1] y) { y = Transpose (x) }")
    for port in (*model.graph.input, *model.graph.output):
        port.CopyFrom(onnx.helper.make_tensor_value_info(port.name, 1, [extent, extent]))
    compiled = compile_model(model, "cpu", "--shape", "x=1..4,1..2")
    np.testing.assert_array_equal(compiled.run({"x": X})[0], X.T)


def test_an_extent_may_be_written_as_an_expression():
    text = """g (float[n] a, float["n + 1"] b) => (float["2*n + 1"] y) {
        y = Concat <axis = 0> (a, b)
    }"""
    model = compile_model(text, "cpu", "--dim", "n=1..4", "--dim", "n + 1=2..5")
    assert model.run({"a": [1], "b": [2, 3]})[0].tolist() == [1, 2, 3]


def test_stale_annotations_and_unsorted_nodes_change_nothing(folder, expected):
    model = to_proto(AFFINE)
    model.graph.node.reverse()
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("product", 7, [9, 9, 9]))
    for shape in ([1, 1000], None):
        model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", 1, shape))
        onnx.save(model, "model.onnx")
        assert library_of(folder, "model.onnx") == expected


NAME = "*/\"\\\n#error x\n??/\r%s%n{}</script>$(touch a)`touch b`'\x1b[2J\\"


def test_names_stay_text_in_code_and_on_the_terminal(folder, target):
    model = to_proto("""g (float[n] x, int64[1] i) => (float[1] y) <float[2] w = {1, 2}> {
        t = Concat <axis = 0> (x, w)
        y = Gather (t, i)
    }""")
    graph = model.graph
    for item in (*graph.input, *graph.output, *graph.initializer, *graph.node, graph):
        item.name = NAME + item.name
    for node in graph.node:
        node.input[:] = [NAME + name for name in node.input]
        node.output[:] = [NAME + name for name in node.output]
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = NAME
    onnx.save(model, "model.onnx")

    advice = saliconc("model.onnx", status=1).stderr.split("try: --dim ")[1].split(", with")[0]
    echoed = subprocess.run(f"printf %s {advice}", shell=True, capture_output=True, check=True)
    assert echoed.stdout.decode() == NAME.replace("\r", r"\x0d").replace("\x1b", r"\x1b") + "=1"

    flags = ["--target", target, "--dim", f"{NAME}=1..4", "--report", "report.html"]
    assert "\x1b" not in saliconc("model.onnx", *flags).stderr
    assert "\x1b" not in saliconc("inspect", "libmodel.so").stdout
    assert "</script>$(" not in (folder / "report.html").read_text()
    subprocess.run(["cc", "-fsyntax-only", "-std=c11", "-Wall", "-Werror", "model.h"], check=True)
    loaded = salicon.load("libmodel.so", simulate=target == "cuda")
    assert loaded.run({NAME + "x": [5], NAME + "i": [2]})[0].tolist() == [2]
    with pytest.raises(salicon.Error, match="%s%n"):
        loaded.run({NAME + "x": [5], NAME + "i": [9]})
    assert len(list(folder.iterdir())) == 4
