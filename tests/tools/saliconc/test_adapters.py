"""`export` merges a checkpoint's LoRA adapters into another export of the model."""

import numpy as np
import onnx
import pytest

from support import compile_model, reference_outputs, relative_error, saliconc, to_file
from support.tiny_tagger import FLAGS, batch, draw, with_weights

QUERY, VALUE = draw(24, 4), draw(5, 24)
ADAPTED = """g (float[B,T,4] x) => (float[B,T,5] logits) {
    qt = Transpose (q)  base = MatMul (x, qt)  biased = Add (base, bias)
    share = Constant <value_float = 0.1> ()  kept = Dropout (x, share)
    at = Transpose (q_lora_a)  low = MatMul (kept, at)  bt = Transpose (q_lora_b)
    high = MatMul (low, bt)  scale = Constant <value_float = 2.5> ()  scaled = Mul (high, scale)
    sum = Add (biased, scaled)  h = Tanh (sum)
    vt = Transpose (v)  out = MatMul (h, vt)
    few = MatMul (h, v_lora_a)  change = MatMul (few, v_lora_b)  logits = Add (change, out)
}"""
# The first layer is joined to another, and all have other names.
JOINED = """g (float[B,T,4] x) => (float[B,T,5] logits) {
    both = MatMul (x, joined)  other, base = Split <axis = 2, num_outputs = 2> (both)
    biased = Add (base, offset)  h = Tanh (biased)  logits = MatMul (h, second)
}"""
TIED = """g (float[B,T,4] x) => (float[B,T,24] y) {
    t = Transpose (q)  first = MatMul (x, t)  n = Neg (x)  second = MatMul (n, t)
    y = Mul (first, second)
}"""


def joined(first=QUERY, beside=None, **more):
    beside = draw(4, 24) if beside is None else beside.T
    weights = {"joined": np.hstack([beside, first.T]), "offset": draw(24), "second": VALUE.T}
    return with_weights(JOINED, **weights, **more)


def train(folder, *flags, text=ADAPTED):
    """Returns the checkpoint, and the trained model's logits."""
    adapters = {"q_lora_a": draw(2, 4), "q_lora_b": draw(24, 2)}
    adapters |= {"v_lora_a": draw(24, 3), "v_lora_b": draw(3, 5)}
    proto = with_weights(text, q=QUERY, v=VALUE, bias=draw(24), **adapters)
    flags = *FLAGS, "--train=sgd:lr=0.1", "--mode=train", "--trainable=*lora*", *flags
    with compile_model(proto, "cpu", *flags, "--entry=eval") as model:
        model.run(batch(0))
        model.save_checkpoint(folder / "trained")
        return folder / "trained", model.run({"x": batch(1)["x"]}, entry="eval")[0], proto


def export(model, checkpoint, status=0):
    merged = checkpoint.with_name("merged.onnx")
    path = to_file(model, checkpoint.parent)
    return merged, saliconc("export", path, checkpoint, "-o", merged, status=status).stderr


@pytest.mark.parametrize("merges", [True, False])
def test_an_export_gives_the_trained_results(tmp_path, merges):
    checkpoint, expected, own = train(tmp_path)
    merged, summary = export(joined() if merges else own, checkpoint)
    assert ("2 adapters merged" in summary) == merges
    (logits,) = reference_outputs(onnx.load(merged), {"x": batch(1)["x"]})
    assert relative_error(logits, expected) < 1e-6


@pytest.mark.parametrize(
    ("model", "flags", "words"),
    [
        (joined(first=draw(25, 4)[1:]), [], "no weights like those that 'q_lora_a' adapts"),
        (joined(first=QUERY * 1.1), [], "no weights like those"),
        (with_weights(TIED, q=QUERY, v=VALUE), [], "several of the model's have the weights 'q'"),
        (joined(a=draw(4, 2), b=draw(2, 24)), [], "'q_lora_a' already"),
        (joined(beside=QUERY), [], "several of the model's have the weights 'joined'"),
        (joined(), ["--trainable=bias"], "'bias' was trained beside the adapters"),
    ],
)
def test_a_merge_that_would_be_wrong_is_refused(tmp_path, model, flags, words):
    merged, message = export(model, train(tmp_path, *flags)[0], status=1)
    assert words in message
    assert not merged.exists()


def test_an_adapter_of_two_layers_is_not_merged_into_one(tmp_path):
    again = "more = MatMul (sum, v_lora_a) rest = MatMul (more, v_lora_b) out = Add (plain, rest)"
    text = ADAPTED.replace("out = MatMul (h, vt)", f"plain = MatMul (sum, vt) {again}")
    _, message = export(joined(), train(tmp_path, text=text)[0], status=1)
    assert "does not record it as an adapter" in message
