"""Where a function has no slope, the gradient is the one that PyTorch takes."""

import numpy as np
import torch
from torch.nn import functional

from support import compile_model

KINKS = {
    "Clip (%s, zero, one)": lambda x: x.clamp(0, 1),
    "Clip (%s, zero)": lambda x: x.clamp(min=0),
    'Clip (%s, "", limit)': lambda x: x.clamp(max=torch.tensor(1.0)),
    "Clip (%s, one, zero)": lambda x: x.clamp(1, 0),
    "Relu (%s)": functional.relu,
    "LeakyRelu (%s)": functional.leaky_relu,
    "PRelu (%s, half)": lambda x: functional.prelu(x, torch.tensor(0.5)),
    "Elu <alpha = 0.5> (%s)": lambda x: functional.elu(x, 0.5),
    "Selu (%s)": functional.selu,
    "Softplus (%s)": functional.softplus,
    "Mod (%s, one)": lambda x: x.remainder(1),
    "Abs (%s)": torch.abs,
}


def test_gradients_at_kinks_are_pytorchs(target):
    indices = range(len(KINKS))
    text = f"""g (float limit) => (float loss)
      <float zero = {{0}}, float one = {{1}}, float half = {{0.5}},
       {", ".join(f"float[4] w{i} = {{-1, 0, 1, 2}}" for i in indices)}> {{
      {" ".join(f"y{i} = {node % f'w{i}'}" for i, node in enumerate(KINKS))}
      all = Sum ({", ".join(f"y{i}" for i in indices)})
      loss = ReduceSum <keepdims = 0> (all)
    }}"""
    _, *gradients = compile_model(text, target, "--gradients=w*").run({"limit": 1})
    for (node, function), gradient in zip(KINKS.items(), gradients, strict=True):
        x = torch.tensor([-1.0, 0, 1, 2], requires_grad=True)
        function(x).sum().backward()
        np.testing.assert_allclose(gradient, x.grad, rtol=1e-5, err_msg=node)
