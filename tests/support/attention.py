"""Models of one ONNX Attention, and what it should give in float64."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

from support.compiler import compile_model
from support.counted import random_inputs, run_counted
from support.machine_code import resources_of

TYPES = {"float": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


@dataclass(frozen=True)
class AttentionCase:
    """An extent that is a string is an open dimension."""

    batch: int | str
    heads: int
    key_heads: int
    queries: int | str
    keys: int | str
    depth: int
    width: int | None = None
    causal: bool = False
    window: int | None = None
    cap: float = 0
    mask: str | None = None
    """The type of a mask that is an input: "bool" or "bias"."""
    dtype: str = "float"

    def shapes(self):
        keys = (self.batch, self.key_heads, self.keys)
        shapes = {
            "q": (self.batch, self.heads, self.queries, self.depth),
            "k": (*keys, self.depth),
            "v": (*keys, self.width or self.depth),
        }
        return shapes | ({"mask": (self.batch, 1, self.queries, self.keys)} if self.mask else {})

    def text(self):
        ports = [
            f"{'bool' if (name, self.mask) == ('mask', 'bool') else self.dtype}"
            f"[{', '.join(map(str, shape))}] {name}"
            for name, shape in self.shapes().items()
        ]
        window = -1 if self.window is None else self.window
        return f"""<ir_version: 10, opset_import: ["" : 25]>
        g ({", ".join(ports)}) => ({self.dtype}[] y) {{
          y = Attention <is_causal = {self.causal:d}, left_window_size = {window},
                         softcap = {self.cap:.1f}> ({", ".join(self.shapes())})
        }}"""

    def inputs(self, **dimensions):
        shapes = {k: [dimensions.get(e, e) for e in shape] for k, shape in self.shapes().items()}
        inputs = {k: v.astype(TYPES[self.dtype]) for k, v in random_inputs(**shapes).items()}
        return inputs | ({"mask": inputs["mask"] > -1} if self.mask == "bool" else {})

    def expected(self, inputs):
        q, k, v = (inputs[name].astype(np.float64) for name in "qkv")
        k, v = (np.repeat(each, self.heads // self.key_heads, 1) for each in (k, v))
        scores = q @ k.swapaxes(2, 3) / np.sqrt(self.depth)
        if self.cap:
            scores = self.cap * np.tanh(scores / self.cap)
        if self.mask == "bias":
            scores = scores + inputs["mask"].astype(np.float64)
        behind = np.arange(q.shape[2])[:, None] - np.arange(k.shape[2])
        shows = (behind >= 0) | (not self.causal)
        if self.window is not None:
            shows &= behind <= self.window
        if self.mask == "bool":
            shows = shows & inputs["mask"]
        scores = np.where(shows, scores, -np.inf)
        largest = scores.max(-1, keepdims=True)
        weights = np.exp(scores - np.where(largest == -np.inf, 0, largest))
        return weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1)

    def compile(self, *flags, template="attention"):
        """Asserts that the model is one kernel of that template, which spills no register."""
        model = compile_model(self.text(), "cuda", *flags, simulate=True)
        assert [kernel["template"] for kernel in model.report["kernels"]] == [template]
        assert {(stack, local) for _, stack, local in resources_of(model.path)} == {(0, 0)}
        return model

    def run(self, model, limit, **dimensions):
        inputs = self.inputs(**dimensions)
        return run_counted(model, inputs, [self.expected(inputs)], limit)
