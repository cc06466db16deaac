"""The tracker's mean squared error and its gradients, by PyTorch."""

import torch
from onnx import numpy_helper
from torch.nn import functional

from bench import tracker

WEIGHTS = [
    "filters",
    *(f"{gate}_{part}" for gate in tracker.GATES for part in ("input", "state", "bias")),
    "head",
    "head_bias",
]
# The history, if the model has one, is then state that nothing reads.
LOSS_FLAGS = "--output=boxes", "--loss=mse"


def loss_and_gradients(model, inputs):
    """By the names of the outputs that `--gradients` gives."""
    w = {
        each.name: torch.tensor(numpy_helper.to_array(each), requires_grad=True)
        for each in model.graph.initializer
        if each.name in WEIGHTS
    }
    frames, box, wanted = (torch.from_numpy(inputs[name]) for name in ("frames", "start", "target"))

    def gate(name, x, state):
        return functional.linear(x, w[f"{name}_input"], w[f"{name}_bias"]) + (
            state @ w[f"{name}_state"].T
        )

    state, boxes = torch.zeros(len(box), tracker.UNITS), []
    for frame in frames.unbind(1):
        features = functional.conv2d(frame, w["filters"], padding=4).relu()
        x = torch.cat([features.flatten(1), box], 1)
        update, reset = (gate(name, x, state).sigmoid() for name in ("update", "reset"))
        state = torch.lerp(state, gate("fresh", x, reset * state).tanh(), update)
        box = functional.linear(state, w["head"], w["head_bias"]).tanh()
        boxes.append(box)
    loss = functional.mse_loss(torch.stack(boxes, 1), wanted)
    loss.backward()
    return {"loss": loss.detach().numpy()} | {
        f"{name}.grad": each.grad.numpy() for name, each in w.items()
    }
