"""Seeded weights and images for untrained networks.

A framework's defaults are zero biases and unit scales, which hide a compiler that drops one, and
they let activations fade until every output is the same. These weights do neither.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

RELU_GAIN = math.sqrt(2.0)


def seeded(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed)


def pictures(batch: int, channels: int, height: int, width: int, seed: int) -> Tensor:
    """Smooth blotches with some noise, in 0..1."""
    random = seeded(seed)
    coarse = torch.rand(batch, channels, height // 16, width // 16, generator=random)
    blotches: Tensor = functional.interpolate(coarse, (height, width), mode="bilinear")
    return 0.8 * blotches + 0.2 * torch.rand(blotches.shape, generator=random)


def normalised_images(batch: int, side: int = 224, seed: int = 0) -> dict[str, Tensor]:
    return {"image": (pictures(batch, 3, side, side, seed) - 0.5) / 0.2}


@torch.no_grad()
def initialise(
    layer: nn.Conv2d | nn.Linear, random: torch.Generator, gain: float, *, centred: bool = False
) -> None:
    """Draws weights of deviation gain / sqrt(fan-in), and small biases that are not zero.

    Centred units have weights that sum to zero, so they ignore an offset common to their inputs.
    """
    weight = layer.weight
    weight.normal_(0.0, gain / math.sqrt(weight[0].numel()), generator=random)
    if centred:
        weight -= weight.mean(dim=tuple(range(1, weight.ndim)), keepdim=True)
    if layer.bias is not None:
        layer.bias.normal_(0.0, 0.05, generator=random)


@torch.no_grad()
def randomise(network: nn.Module, images: Tensor) -> nn.Module:
    """Redraws a stock network's parameters, and takes its running statistics from `images`."""
    random = seeded(0)
    network.eval()
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            initialise(layer, random, RELU_GAIN if isinstance(layer, nn.Conv2d) else 1.0)
        elif isinstance(layer, nn.BatchNorm2d | nn.LayerNorm | nn.GroupNorm):
            layer.weight.uniform_(0.5, 1.5, generator=random)
            layer.bias.normal_(0.0, 0.2, generator=random)
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.train()
    # ConvNeXt's start at 1e-6, which would switch its blocks off.
    for name, parameter in network.named_parameters():
        if name.endswith("layer_scale"):
            parameter.uniform_(0.1, 0.5, generator=random)
    network(images)
    return network.eval()
