"""Saving, loading and exporting what a library has learnt."""

import json
import os
import resource
import signal
import stat
import struct
import subprocess
import sys

import numpy as np
import onnx
import pytest
import safetensors.torch
import torch
from onnx.numpy_helper import from_array
from safetensors.numpy import load_file, save_file
from torch import nn

import salicon
from support import (
    compile_library,
    compile_model,
    has_gpu,
    reference_outputs,
    relative_error,
    saliconc,
)
from support.compiler import to_proto
from support.training import batch, export, small_network, variables_of

FLAGS = "--loss=cross-entropy", "--train=adam", "--entry=eval"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    network = small_network(nn.BatchNorm2d(4), nn.Dropout(0.3))
    return export(network, tmp_path_factory.mktemp("source") / "model.onnx")


@pytest.fixture(scope="module")
def library(source, target):
    return compile_library(source, target, source.with_name(f"lib{target}.so"), *FLAGS)


@pytest.fixture(scope="module")
def cpu_library(source):
    return compile_library(source, "cpu", source.with_name("libstep.so"), *FLAGS)


@pytest.fixture
def trained(cpu_library):
    with salicon.load(cpu_library) as model:
        train(model, range(3))
        yield model


def train(model, steps):
    return [model.run(batch(step))[0].tobytes() for step in steps]


def test_resumed_run_equals_an_unbroken_one(library, tmp_path):
    """The other seed and thread count must not matter, and nor must an evaluation in between."""
    path = tmp_path / "half way.safetensors"
    with salicon.load(library, seed=1, threads=2, simulate=not has_gpu()) as unbroken:
        unbroken.set_learning_rate(0.02)
        train(unbroken, range(3))
        unbroken.save_checkpoint(path)
        losses, end = train(unbroken, range(3, 6)), variables_of(unbroken)
    with salicon.load(library, seed=2, threads=1, simulate=not has_gpu()) as resumed:
        resumed.load_checkpoint(path)
        resumed.run({"x": batch(0)["x"]}, entry="eval")
        assert train(resumed, range(3, 6)) == losses
        assert variables_of(resumed) == end


def test_models_of_one_library_learn_apart(cpu_library, trained):
    with salicon.load(cpu_library) as fresh:
        assert fresh.read_variable("main/steps") == 0
        assert (fresh.read_variable("0.weight") != trained.read_variable("0.weight")).all()


def test_external_weights_hold_the_first_values(source, trained, tmp_path):
    library = compile_library(source, "cpu", tmp_path / "libx.so", "--weights=external", *FLAGS)
    with salicon.load(library) as model:
        train(model, range(3))
        assert variables_of(model) == variables_of(trained)


def test_other_tools_read_a_checkpoint(trained, tmp_path):
    trained.save_checkpoint(tmp_path / "saved")
    tensors = load_file(tmp_path / "saved")
    assert {name: each.tobytes() for name, each in tensors.items()} == variables_of(trained)
    assert tensors["main/exp_avg/0.weight"].shape == (4, 2, 3, 3)
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]


def test_weights_alone_need_a_partial_load(trained, tmp_path):
    weights = {"0.bias": np.arange(4, dtype=np.float32), "extra": np.zeros(3, np.uint8)}
    save_file(weights, tmp_path / "weights", {"format": "pt"})
    before = variables_of(trained)
    with pytest.raises(salicon.Error, match=r"lacks \d+ of the model's \d+ variables.*\n.*partial"):
        trained.load_checkpoint(tmp_path / "weights")
    assert variables_of(trained) == before
    with pytest.warns(UserWarning, match="lacks these weights: 0.weight, 1.weight"):
        missing, unexpected = trained.load_checkpoint(tmp_path / "weights", partial=True)
    assert (set(missing), unexpected) == (before.keys() - {"0.bias"}, ["extra"])
    note = trained._interface.last_error(trained._context).decode()
    assert f"such as 'extra'\nskipped {len(missing)} of the model's {len(before)}" in note
    assert variables_of(trained) == before | {"0.bias": weights["0.bias"].tobytes()}


def with_header(contents, edit):
    (length,) = struct.unpack("<Q", contents[:8])
    header = json.loads(contents[8 : 8 + length])
    edit(header)
    text = json.dumps(header, indent=1).encode()
    return struct.pack("<Q", len(text)) + text + contents[8 + length :]


def edited(name, **fields):
    return lambda contents: with_header(contents, lambda header: header[name].update(fields))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda contents: b"", "it is empty"),
        (lambda contents: b"PK\x03\x04" + contents, "not a safetensors file"),
        (lambda contents: contents[:100], "cut short"),
        (lambda contents: contents[:-1], "cut short"),
        (lambda contents: contents.replace(b'"shape"', b'"shape ', 1), "header is damaged"),
        (edited("0.bias", shape=[2**40, 2**40]), "header is damaged"),
        (edited("0.bias", shape=[2, 2]), "its '0.bias' has another type or shape"),
        (edited("0.bias", dtype="I32"), "its '0.bias' has another type or shape"),
        (edited("__metadata__", salicon_checkpoint="2"), "newer version"),
        (lambda contents: with_header(contents, dict.clear), "none of the model's variables"),
    ],
)
def test_bad_checkpoint_is_refused_whole(trained, tmp_path, damage, words):
    path = tmp_path / "saved"
    trained.save_checkpoint(path)
    path.write_bytes(damage(path.read_bytes()))
    train(trained, [3])
    before = variables_of(trained)
    with pytest.raises(salicon.Error, match=words) as error:
        trained.load_checkpoint(path)
    assert error.value.status == salicon.Status.INVALID_WEIGHTS
    assert variables_of(trained) == before


def test_failed_save_leaves_the_older_checkpoint(trained, tmp_path):
    path = tmp_path / "saved"
    trained.save_checkpoint(path)
    older = path.read_bytes()
    train(trained, [3])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(older) - 1, limits[1]))
    try:
        with pytest.raises(salicon.Error, match=r"cannot write .*saved: File too large") as error:
            trained.save_checkpoint(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert error.value.status == salicon.Status.WRITE_FAILED
    assert path.read_bytes() == older
    assert list(tmp_path.iterdir()) == [path]


def test_save_follows_links_and_keeps_permissions(trained, tmp_path):
    link, real = tmp_path / "latest", tmp_path / "runs/saved"
    real.parent.mkdir()
    link.symlink_to("runs/saved")
    trained.save_checkpoint(link)
    for mode in (0o600, 0o664):
        real.chmod(mode)
        train(trained, [3])
        trained.save_checkpoint(link)
        assert link.is_symlink()
        assert stat.S_IMODE(real.stat().st_mode) == mode
        assert load_file(real)["main/steps"] == trained.read_variable("main/steps")


def test_save_replaces_nothing_but_a_regular_file(trained, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(salicon.Error, match="cannot write"):
        trained.save_checkpoint(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()


KILLED_WHILE_SAVING = """
import resource, signal, sys, salicon
model = salicon.load(sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
model.save_checkpoint(sys.argv[2])
"""


def test_killed_save_leaves_nothing(cpu_library, tmp_path):
    command = [sys.executable, "-c", KILLED_WHILE_SAVING, cpu_library, tmp_path / "saved"]
    assert subprocess.run(command).returncode == -signal.SIGXFSZ
    assert list(tmp_path.iterdir()) == []


def test_names_are_any_text(tmp_path):
    name = 'a "wéight"\\\n😀'
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
      g (float[1, 1] x) => (float[1, 1] y) <float[1, 1] w = {2}> { y = MatMul (x, w) }""")
    model.graph.initializer[0].name = model.graph.node[0].input[1] = name
    path = tmp_path / "saved"
    with salicon.load(compile_library(model, "cpu", tmp_path / "libx.so", "--train=sgd")) as step:
        step.save_checkpoint(path)
        assert load_file(path)[name] == 2
        # Python's JSON escapes all that is not ASCII.
        path.write_bytes(with_header(path.read_bytes(), lambda header: None))
        step.write_variable(name, [[5]])
        step.load_checkpoint(path)
        assert step.read_variable(name) == 2


@pytest.mark.parametrize("external", [False, True])
def test_export_writes_a_checkpoint_into_the_model(tmp_path, external):
    source = export(small_network(nn.BatchNorm2d(4)).eval(), tmp_path / "model.onnx")
    onnx.save(onnx.load(source), source, save_as_external_data=external, size_threshold=100)
    library = compile_library(source, "cpu", tmp_path / "libx.so", "--mode=train", *FLAGS)
    x = {"x": batch(9)["x"]}
    with salicon.load(library) as model:
        model.set_learning_rate(0.1)
        train(model, range(3))
        model.save_checkpoint(tmp_path / "saved")
        (expected,) = model.run(x, entry="eval")
    result = tmp_path / "out/trained.onnx"
    process = saliconc("export", source, tmp_path / "saved", "-o", result)
    assert "with 8 initializers" in process.stderr
    assert result.with_name("trained.onnx.data").exists() == external
    onnx.checker.check_model(result)
    assert relative_error(reference_outputs(onnx.load(result), x)[0], expected) < 1e-5


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        ({"other": np.zeros(4, np.float32)}, "has none of the weights of"),
        ({"0.bias": np.zeros(5, np.float32)}, "'0.bias' is 5 f32 in the checkpoint"),
    ],
)
def test_export_refuses_another_models_checkpoint(source, tmp_path, tensors, words):
    save_file(tensors, tmp_path / "saved")
    process = saliconc("export", source, tmp_path / "saved", "-o", tmp_path / "out.onnx", status=1)
    assert words in process.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["saved"]


def test_wrong_calls_are_refused(trained):
    with pytest.raises(salicon.Error, match=r"no variable '0.wieght'\n  try: '0.weight'"):
        trained.read_variable("0.wieght")
    with pytest.raises(salicon.Error, match=r"has shape \(4,\), not \(3,\)"):
        trained.write_variable("0.bias", [1, 2, 3])
    with pytest.raises(salicon.Error, match="entry 1 is not a training step"):
        trained.set_learning_rate(0.1, entry="eval")
    with pytest.raises(salicon.Error, match="finite and not negative"):
        trained.set_learning_rate(np.nan)
    with pytest.raises(salicon.Error, match=r"no entry 'test'\n  it has: main, eval"):
        trained.run({}, entry="test")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_weights_from_pytorch_are_widened(target, tmp_path, dtype):
    """Every code, and more than one piece of the file."""
    weights = torch.arange(5 << 16).to(torch.int16).view(dtype)
    model = to_proto("g (float[1] x) => (float loss) { y = Mul (x, w) loss = ReduceSum (y) }")
    model.graph.initializer.append(from_array(np.ones(len(weights), np.float32), "w"))
    safetensors.torch.save_file({"w": weights}, tmp_path / "narrow")
    with compile_model(model, target, "--train=sgd", "--trainable=w") as step:
        step.load_checkpoint(tmp_path / "narrow", partial=True)
        np.testing.assert_array_equal(step.read_variable("w"), weights.float())
