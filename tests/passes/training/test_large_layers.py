"""Large layers in a step: logits in slices, and frozen weights that are stored once."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from support import compile_model, relative_error
from support.tiny_tagger import batch, draw, tagger, with_weights


def their_gradients(forward, weights, target):
    weights = {name: torch.tensor(each, requires_grad=True) for name, each in weights.items()}
    loss = functional.cross_entropy(forward(**weights).flatten(0, 1), torch.tensor(target).ravel())
    loss.backward()
    return loss.item(), {name: each.grad.numpy() for name, each in weights.items()}


def assert_gradients(model, data, forward, weights, limit=1e-4):
    """After a first step, the momentum is the gradient."""
    loss, gradients = their_gradients(forward, weights, data["target"])
    assert model.run(data) == [pytest.approx(loss, rel=limit)]
    for name, expected in gradients.items():
        assert relative_error(model.read_variable(f"main/momentum_buffer/{name}"), expected) < limit


STEP = "--loss=cross-entropy:axis=2", "--train=sgd:lr=0,momentum=1e-30", "--loss-only"


def test_logits_are_never_whole_under_loss_only(target):
    classes = 20_000
    model = compile_model(tagger(8, classes), target, "--dim=B=1..2", "--dim=T=1..1500", *STEP)
    assert model.report["arena_bytes"] < 2 * 1500 * classes * 4 / 2
    weights = {"w1": draw(4, 8), "w2": draw(8, classes), "bias": draw(classes)}
    for shape in [(2, 3), (1, 190)] + ([(2, 600)] if target == "cpu" else []):
        data = batch(0, *shape)
        x = torch.tensor(data["x"])
        assert_gradients(
            model, data, lambda w1, w2, bias, x=x: (x @ w1).tanh() @ w2 + bias, weights
        )


FROZEN = """<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
g (float[B,T,4] x) => (float[B,T,300] logits) {{
    h = MatMul (x, w)
    {}
    g = Tanh (f)
    logits = MatMul (g, last)
}}"""
BOUNDS = "--dim=B=1..3", "--dim=T=1..50", "--trainable=w"


def assert_frozen_step(model, frozen, limit=1e-4):
    data, last = batch(0, 3, 45), torch.tensor(draw(404, 300))
    x, frozen = torch.tensor(data["x"]), torch.tensor(frozen)
    assert_gradients(
        model, data, lambda w: (x @ w @ frozen).tanh() @ last, {"w": draw(4, 512)}, limit
    )


@pytest.mark.parametrize("is_transposed", [False, True])
def test_frozen_weights_are_stored_once(target, is_transposed):
    frozen = draw(512, 404)
    layer = (
        "t = Transpose (frozen) f = MatMul (h, t)" if is_transposed else "f = MatMul (h, frozen)"
    )
    weights = {"w": draw(4, 512), "frozen": frozen.T if is_transposed else frozen}
    proto = with_weights(FROZEN.format(layer), **weights, last=draw(404, 300))
    model = compile_model(proto, target, *BOUNDS, *STEP)
    assert model.report["weights_bytes"] < 1.01 * 4 * (512 + 300) * 404
    assert_frozen_step(model, frozen)


def test_frozen_weights_of_four_bits_stay_so(target):
    codes = np.random.default_rng(0).integers(16, size=(404, 16, 32), dtype=np.uint8)
    scales = draw(404, 16)
    layer = """f = com.microsoft.MatMulNBits
        <K = 512, N = 404, bits = 4, block_size = 32, accuracy_level = 4> (h, codes, scales)"""
    weights = {"codes": codes[..., ::2] | codes[..., 1::2] << 4, "scales": scales / 8}
    proto = with_weights(FROZEN.format(layer), w=draw(4, 512), last=draw(404, 300), **weights)
    model = compile_model(proto, target, *BOUNDS, *STEP)
    stored = 4 * 404 * 300 + codes.size // 2 + scales.nbytes
    assert model.report["weights_bytes"] < 1.01 * stored
    assert_frozen_step(model, ((codes - np.float32(8)) * scales[..., None] / 8).reshape(404, 512).T)


def test_quantize_rounds_the_weights_that_are_not_trained(target):
    weights = {"w": draw(4, 512), "frozen": draw(512, 404), "last": draw(404, 300)}
    proto = with_weights(FROZEN.format("f = MatMul (h, frozen)"), **weights)
    model = compile_model(proto, target, *BOUNDS, *STEP, "--quantize=int8")
    assert model.report["weights_bytes"] < 0.35 * 4 * (512 + 300) * 404
    assert_frozen_step(model, weights["frozen"], 3e-2)


def test_only_the_argument_of_a_silu_is_kept_for_the_backward_pass():
    layer = """gate{0} = MatMul (h{0}, w)  up{0} = MatMul (h{0}, u)  share{0} = Sigmoid (gate{0})
        silu{0} = Mul (gate{0}, share{0})  wide{0} = Mul (silu{0}, up{0})
        h{1} = MatMul (wide{0}, down)"""
    layers = "\n".join(layer.format(i, i + 1) for i in range(8))
    text = f"g (float[64,4] x) => (float[] h8) {{ h0 = Mul (x, gain) {layers} }}"
    weights = {"gain": draw(4), "w": draw(4, 1024), "u": draw(4, 1024) / 2, "down": draw(1024, 4)}
    model = compile_model(with_weights(text, **weights), "cpu", "--loss=mse", "--gradients=gain")
    assert model.report["arena_bytes"] < (2 * 8 + 6) * 64 * 1024 * 4
