"""The tracker in PyTorch, with the weights and the names that its ONNX form has."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from model_zoo import tracker


class Tracker(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        for name, value in tracker.weights().items():
            self.register_parameter(name, nn.Parameter(torch.from_numpy(value)))

    def forward(self, frames: Tensor, box: Tensor) -> Tensor:
        w = dict(self.named_parameters())

        def gate(name: str, x: Tensor, state: Tensor) -> Tensor:
            seen = functional.linear(x, w[f"{name}_input"], w[f"{name}_bias"])
            return seen + functional.linear(state, w[f"{name}_state"])

        state, boxes = torch.zeros(len(box), tracker.UNITS), []
        for frame in frames.unbind(1):
            features = functional.conv2d(frame, w["filters"], padding=4).relu()
            x = torch.cat([features.flatten(1), box], 1)
            update, reset = (gate(name, x, state).sigmoid() for name in ("update", "reset"))
            state = torch.lerp(state, gate("fresh", x, reset * state).tanh(), update)
            box = functional.linear(state, w["head"], w["head_bias"]).tanh()
            boxes.append(box)
        return torch.stack(boxes, 1)
