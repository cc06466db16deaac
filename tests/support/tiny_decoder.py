"""A small seeded language model with the ports of an export, and what onnxruntime makes of it."""

from dataclasses import dataclass

import numpy as np

from support.counted import with_weights
from support.reference import reference_outputs

PREAMBLE = '<ir_version: 10, opset_import: ["" : 23, "com.microsoft" : 1]>'
VOCABULARY = 50
POSITIONS = 256

LAYER = """
  normed{n} = {norm}(x{n}, gain)
  q{n} = MatMul(normed{n}, wq{n})
  k{n} = MatMul(normed{n}, wk{n})
  v{n} = MatMul(normed{n}, wv{n})
  heads{n}, present_{n}_key, present_{n}_value = com.microsoft.GroupQueryAttention<
      num_heads = {heads}, kv_num_heads = {shared}, do_rotary = 1{attributes}>(
      q{n}, k{n}, v{n}, past_{n}_key, past_{n}_value, last, total, cosines, sines{more})
  mixed{n} = MatMul(heads{n}, wo{n})
  added{n} = {after}
  h{n} = Add(x{n}, added{n})
  again{n} = {norm}(h{n}, gain)
  gate{n} = MatMul(again{n}, wg{n})
  open{n} = Tanh(gate{n})
  up{n} = MatMul(again{n}, wu{n})
  gated{n} = Mul(open{n}, up{n})
  down{n} = MatMul(gated{n}, wd{n})
  x{next} = Add(h{n}, down{n})
"""


@dataclass(frozen=True)
class TinyDecoder:
    layers: int = 2
    hidden: int = 64
    inner: int = 96
    heads: int = 4
    shared: int = 2
    size: int = 16
    norm: str = "RMSNormalization"
    # As Gemma does, before the residual.
    normalises_after: bool = False
    has_sinks: bool = False
    attributes: str = ""

    @property
    def caches(self):
        return [f"{n}_{part}" for n in range(self.layers) for part in ("key", "value")]

    def model(self):
        layers = "".join(
            LAYER.format(
                **vars(self),
                n=n,
                next=n + 1,
                more=", , , sinks" * self.has_sinks,
                after=f"{self.norm}(mixed{n}, gain)" if self.normalises_after else f"Neg(mixed{n})",
            )
            for n in range(self.layers)
        )
        past = (f"float[batch, {self.shared}, before, {self.size}] past_{it}" for it in self.caches)
        present = (f"float[] present_{it}" for it in self.caches)
        text = f"""{PREAMBLE}
        g (int64[batch, n] input_ids, int64[batch, all] attention_mask, {", ".join(past)})
            => (float[] logits, {", ".join(present)}) <int64[1] one = {{1}}> {{
          count = ReduceSum<keepdims = 0>(attention_mask, one)
          fewer = Sub(count, one)
          last = Cast<to = 6>(fewer)
          longest = ReduceMax<keepdims = 0>(count)
          total = Cast<to = 6>(longest)
          x0 = Gather(table, input_ids)
          {layers}
          final = {self.norm}(x{self.layers}, gain)
          logits = MatMul(final, head)
        }}""".replace("float[] ", "float ")
        wide, narrow = self.heads * self.size, self.shared * self.size
        shapes = {"q": wide, "k": narrow, "v": narrow, "g": self.inner, "u": self.inner}
        shapes = {name: (self.hidden, columns) for name, columns in shapes.items()}
        shapes |= {"o": (wide, self.hidden), "d": (self.inner, self.hidden)}
        weights = {f"w{name}{n}": it for n in range(self.layers) for name, it in shapes.items()}
        weights |= {"table": (VOCABULARY, self.hidden), "head": (self.hidden, VOCABULARY)}
        weights |= dict.fromkeys(("cosines", "sines"), (POSITIONS, self.size // 2))
        weights |= {"gain": (self.hidden,)} | ({"sinks": (self.heads,)} if self.has_sinks else {})
        model = with_weights(text, **weights)
        for output in model.graph.output:
            output.type.tensor_type.ClearField("shape")
        # Large enough for attention to prefer some keys.
        for tensor in model.graph.initializer:
            factor = {"gain": self.hidden, "cosines": POSITIONS, "sines": POSITIONS}.get(
                tensor.name
            )
            if factor:
                scaled = np.frombuffer(tensor.raw_data, np.float32) * np.float32(factor**0.5)
                tensor.raw_data = scaled.tobytes()
        return model

    def logits(self, tokens):
        """After each of the tokens."""
        empty = np.zeros((1, self.shared, 0, self.size), np.float32)
        inputs = {f"past_{it}": empty for it in self.caches}
        inputs["input_ids"] = np.array([tokens], np.int64)
        inputs["attention_mask"] = np.ones_like(inputs["input_ids"])
        return reference_outputs(self.model(), inputs)[0][0]


def random_tokens(count, seed=0):
    return np.random.default_rng(seed).integers(0, VOCABULARY, count).tolist()


def logits_by_steps(model, tokens, prompt):
    """After the first `prompt` tokens in one run, and then after each in a run of its own."""
    runs = [tokens[:prompt], *([each] for each in tokens[prompt:])]
    return np.stack([model.run({"input_ids": [new]})[0].ravel() for new in runs])
