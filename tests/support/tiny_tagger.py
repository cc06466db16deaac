"""A network that tags each of its tokens, for tests of training that need uneven batches."""

import numpy as np
from onnx.numpy_helper import from_array

from support.compiler import to_proto

FLAGS = "--dim=B=1..8", "--dim=T=1..6", "--loss=cross-entropy:axis=2"


def with_weights(text, **weights):
    model = to_proto(text)
    model.graph.initializer.extend(from_array(each, name) for name, each in weights.items())
    return model


def draw(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32) / shape[0] ** 0.5


def tagger(width=8, classes=5, dropout=0):
    text = f"""g (float[B,T,4] x) => (float[B,T,{classes}] logits) {{
        first = MatMul (x, w1)
        hidden = Tanh (first)
        share = Constant <value_float = {dropout:.1f}> ()
        trains = Constant <value = bool {{{int(dropout > 0)}}}> ()
        kept = Dropout (hidden, share, trains)
        second = MatMul (kept, w2)
        logits = Add (second, bias)
    }}"""
    return with_weights(text, w1=draw(4, width), w2=draw(width, classes), bias=draw(classes))


def batch(seed, rows=8, tokens=6):
    """A third of its targets are ignored."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((rows, tokens, 4), np.float32)
    return {"x": x, "target": np.where(random.random(x.shape[:2]) < 1 / 3, -100, x.argmax(2))}


def part(data, rows):
    return {name: each[rows] for name, each in data.items()}
