"""Flags as people type them, and mistype them."""

import json

import pytest

from support import saliconc, to_file

MODEL = """g (float[batch_size,2] pixel_values) => (float[] logits) {
    hidden = Neg (pixel_values)
    logits = Relu (hidden)
}"""
BOUND = "--dim batch_size=1..4"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("words")
    saliconc(to_file(MODEL, folder), "--target=cpu", *BOUND.split(), cwd=folder)
    return folder


def report_with(built, tmp_path, *flags):
    saliconc(built / "model.onnx", "--target=cpu", "--report=r.json", *flags, cwd=tmp_path)
    return json.loads((tmp_path / "r.json").read_text())


@pytest.mark.parametrize(
    ("size", "count"),
    [("2GiB", 2 << 30), ("2G", 2 << 30), ("2 GB", 2 * 10**9), ("1.5g", 3 << 29), ("8Mi", 8 << 20)],
)
def test_sizes(built, tmp_path, size, count):
    report = report_with(built, tmp_path, *BOUND.split(), "--memory-limit", size)
    assert report["memory_limit_bytes"] == count


@pytest.mark.parametrize("shape", ["1..4x2", "1..4X2", "1..4,2", "[1..4, 2]", "(1..4, 2,)"])
def test_shapes(built, tmp_path, shape):
    report = report_with(built, tmp_path, "--shape", f"pixel_values={shape}")
    assert report["dimensions"] == {"batch_size": {"min": 1, "max": 4}}


@pytest.mark.parametrize(
    ("words", "status", "advice"),
    [
        ("model.onnx --dim batch=1", 1, "did you mean 'batch_size'?"),
        ("model.onnx --dim Batch-Size=1", 1, "did you mean 'batch_size'?"),
        ("model.onnx --shape pixel_value=1x2", 1, "did you mean 'pixel_values'?"),
        (f"model.onnx {BOUND} --tune-for bacth_size=1", 1, "did you mean 'batch_size'?"),
        (f"model.onnx {BOUND} --output hiden", 1, "did you mean 'hidden'?"),
        (f"model.onnx {BOUND} --state logit=pixel_values", 1, "did you mean 'logits'?"),
        ("model.onnx --shape pixel_values=-1,2", 2, "try: a range such as 1..32"),
        ("model.onnx --precison fp16", 2, "has no flag --precison\n  did you mean '--precision'?"),
        ("model.onnx --memory_limit=2G", 2, "did you mean '--memory-limit'?"),
        ("model.onnx -target cpu", 2, "did you mean '--target'?"),
        ("verfy model.onnx", 2, "did you mean 'verify'?"),
        ("rnu libmodel.so", 2, "did you mean 'run'?"),
        ("insepct", 2, "did you mean 'inspect'?"),
        ("run libmodel.so --thread 2", 2, "did you mean '--threads'?"),
        ("run libmodel.so --input pixels_values=x.npy", 1, "did you mean 'pixel_values'?"),
        ("run libmodel.so --dim batchsize=1", 1, "did you mean 'batch_size'?"),
    ],
)
def test_a_slip_gets_the_nearest_right_word(built, words, status, advice):
    before = {path: path.read_bytes() for path in built.iterdir()}
    assert advice in saliconc(*words.split(), status=status, cwd=built).stderr
    assert {path: path.read_bytes() for path in built.iterdir()} == before


@pytest.mark.parametrize(("words", "status"), [("--dim height=1", 1), ("--frobnicate", 2)])
def test_a_word_that_is_near_nothing_gets_no_guess(built, words, status):
    message = saliconc("model.onnx", *words.split(), status=status, cwd=built).stderr
    assert "did you mean" not in message
