"""The fused backward pass of attention, beside PyTorch in float64."""

import numpy as np
import onnx
import pytest
import torch

from support import compile_model, relative_error
from support.compiler import to_proto

LOWEST = np.finfo(np.float32).min
SPELLED_OUT = """
    across = Transpose <perm = [0, 1, 3, 2]> (k)
    products = MatMul (q, across)
    scale = Constant <value_float = 0.25> ()
    scaled = Mul (products, scale)
    fill = Constant <value_float = -1e9> ()
    scores = Where (mask, scaled, fill)
    weights = Softmax <axis = -1> (scores)
    y = MatMul (weights, v)"""
# The attention, the heads of its keys, and the type of its mask.
FORMS = {
    "causal": ("y = Attention <is_causal = 1, scale = 0.25> (q, k, v)", 2, "bool"),
    "hidden": ("y = Attention <scale = 0.25> (q, k, v, mask)", 4, "bool"),
    "biased": ("y = Attention <scale = 0.25> (q, k, v, mask)", 1, "float"),
    "filled": (SPELLED_OUT, 4, "bool"),
}


def model_of(form, depth, width):
    attention, heads, mask = FORMS[form]
    model = to_proto(f"""g (float[B,4,Q,8] x, float[B,{heads},K,8] m, {mask}[B,1,Q,K] mask,
        float[B,4,Q,{width}] seed) => (float loss) {{
        q = MatMul (x, wq)  k = MatMul (m, wk)  v = MatMul (m, wv)
        {attention}
        terms = Mul (y, seed)
        loss = ReduceSum <keepdims = 0> (terms)
    }}""")
    random = np.random.default_rng(0)
    for name, columns in {"wq": depth, "wk": depth, "wv": width}.items():
        weights = random.standard_normal((8, columns), np.float32) / 3
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    return model


def inputs_of(form, batch, queries, keys, width, window=np.inf):
    """The mask hides every key from the last query."""
    _, heads, kind = FORMS[form]
    random = np.random.default_rng(1)
    shows = random.random((batch, 1, queries, keys)) < 0.7
    shows &= np.abs(np.arange(queries)[:, None] - np.arange(keys)) < window
    shows[:, :, 0, 0], shows[:, :, -1] = True, queries == 1
    bias = np.where(shows, random.standard_normal(shows.shape), LOWEST).astype(np.float32)
    return {
        "x": random.standard_normal((batch, 4, queries, 8), np.float32),
        "m": random.standard_normal((batch, heads, keys, 8), np.float32),
        "mask": shows if kind == "bool" else bias,
        "seed": random.standard_normal((batch, 4, queries, width), np.float32),
    }


def their_gradients(form, model, inputs):
    x, m, mask, seed = map(torch.from_numpy, inputs.values())
    weights = [
        torch.tensor(onnx.numpy_helper.to_array(each), dtype=torch.float64, requires_grad=True)
        for each in model.graph.initializer
    ]
    m = m.double().repeat_interleave(4 // m.shape[1], 1)
    scores = (x.double() @ weights[0]) @ (m @ weights[1]).mT / 4
    if form == "causal":
        mask = torch.ones(scores.shape[2:], dtype=torch.bool).tril()
    scores = scores + mask if form == "biased" else scores.where(mask, -1e9)
    chances = scores.softmax(-1) * (mask if form == "hidden" else 1)
    (chances @ (m @ weights[2]) * seed).sum().backward()
    return [each.grad.numpy() for each in weights]


def worst_error(form, target, depth, width, *flags):
    model = model_of(form, depth, width)
    bounds = "--dim=B=1..2", "--dim=Q=1..200", "--dim=K=1..200"
    with compile_model(model, target, *bounds, "--gradients=w*", *flags) as compiled:
        templates = [each["template"] for each in compiled.report["kernels"]]
        assert templates.count("attention_gradient") == 3
        stored = [each for each in compiled.report["buffers"] if each["region"] == "arena"]
        assert not any({"Q", "K"} <= set(each["shape"]) and 4 in each["shape"] for each in stored)
        errors = []
        # The first causal query sees one key, and has no gradient to compare with.
        shapes = (2, 37, 83), (1, 150, 19), (1, 2 if form == "causal" else 1, 5)
        runs = [inputs_of(form, *shape, width) for shape in shapes]
        # The CPU leaves out the rows that turn out to have no weight.
        runs += [inputs_of(form, 1, 190, 200, width, window=20)] * (target == "cpu")
        for inputs in runs:
            _, *ours = compiled.run(inputs)
            errors += map(relative_error, ours, their_gradients(form, model, inputs))
    return np.max(errors)


@pytest.mark.parametrize(
    ("form", "depth", "width"),
    [("causal", 64, 64), ("hidden", 20, 36), ("biased", 16, 7), ("filled", 128, 32)],
)
def test_gradients_are_right_and_no_scores_are_stored(target, form, depth, width):
    assert worst_error(form, target, depth, width) < 1e-5


@pytest.mark.parametrize(
    ("precision", "form", "limit"),
    [("bf16", "causal", 3e-2), ("fp16", "biased", 4e-3), ("tf32", "hidden", 4e-3)],
)
def test_gradients_are_near_on_tensor_cores(cuda, precision, form, limit):
    assert worst_error(form, cuda, 64, 40, f"--precision={precision}", "--arch=sm_80") < limit
