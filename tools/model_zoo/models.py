"""The reference models: their networks, inputs and error limits, and how to export them.

Only the pretrained ones need timm and a download, and only the dynamo exporter needs onnxscript.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
import torchvision
from numpy.typing import NDArray
from torch import Tensor, nn

from model_zoo import networks
from model_zoo.networks import HEIGHT, TOKENS, VOCABULARY, WIDTH
from model_zoo.weights import normalised_images, pictures, randomise, seeded

Inputs = dict[str, Tensor]
Exporter = Literal["torchscript", "dynamo"]

# The value of saliconc's --precision for each precision that the models are held to.
PRECISIONS = {"fp32": "model", "fp16": "fp16"}


@dataclass(frozen=True)
class Workload:
    """A network with one output, seeded inputs for a batch size, and limits on relative error."""

    build: Callable[[], nn.Module]
    inputs: Callable[[int], Inputs]
    fp32_limit: float = 1e-4
    fp16_limit: float = 1e-2

    def limit(self, precision: str) -> float:
        return {"fp32": self.fp32_limit, "fp16": self.fp16_limit}[precision]


@dataclass(frozen=True)
class Export:
    """An ONNX file, inputs for it, and PyTorch's output for those."""

    path: Path
    inputs: dict[str, NDArray[Any]]
    expected: NDArray[Any]


def export(
    workload: Workload,
    path: Path,
    *,
    batch: int = 1,
    exporter: Exporter = "torchscript",
    open_axes: dict[int, str] | None = None,
) -> Export:
    """The dynamo exporter puts the weights in a second file, whose name adds `.data`.

    `open_axes` names the axes that every input leaves open.
    """
    network, inputs = workload.build().eval(), workload.inputs(batch)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Each exporter warns of its own deprecations.
        expected = network(*inputs.values())
        torch.onnx.export(
            network,
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=["output"],
            dynamic_axes=dict.fromkeys(inputs, open_axes) if open_axes else None,
            opset_version=18,
            dynamo=exporter == "dynamo",
            do_constant_folding=False,  # Leaves the batch norms for the compiler to fold.
            verbose=False,
        )
    return Export(path, {name: value.numpy() for name, value in inputs.items()}, expected.numpy())


def _generator_inputs(batch: int) -> Inputs:
    return {"image": 255 * pictures(batch, 3, HEIGHT, WIDTH, seed=0)}


def _discriminator_inputs(batch: int) -> Inputs:
    return {"saliency": pictures(batch, 1, HEIGHT, WIDTH, seed=1)} | _generator_inputs(batch)


def _sentences(batch: int) -> Inputs:
    """Four padding ids, 5 to 56 random words, then padding."""
    random = seeded(0)
    words = torch.randint(1, VOCABULARY, (batch, TOKENS), generator=random)
    length = torch.randint(5, TOKENS - 7, (batch, 1), generator=random)
    position = torch.arange(TOKENS) - 4
    return {"tokens": words * ((position >= 0) & (position < length))}


def untrained(construct: Callable[[], nn.Module], side: int = 224) -> Workload:
    """A deep stock network on square images. It amplifies rounding more than a trained one."""

    def build() -> nn.Module:
        return randomise(construct(), normalised_images(4, side, seed=1)["image"])

    return Workload(build, partial(normalised_images, side=side), fp16_limit=1e-1)


def pretrained(name: str) -> Workload:
    """A timm model, whose weights are downloaded from Hugging Face on first use."""

    def build() -> nn.Module:
        import timm

        network: nn.Module = timm.create_model(name, pretrained=True)
        return network

    return Workload(build, normalised_images)


WORKLOADS = {
    "resnet18": pretrained("resnet18.a1_in1k"),
    "resnet50": pretrained("resnet50.a1_in1k"),
    "resnet18_untrained": untrained(torchvision.models.resnet18),
    "resnet50_untrained": untrained(torchvision.models.resnet50),
    "mobilenet_v2": untrained(torchvision.models.mobilenet_v2),
    "generator": Workload(networks.Generator, _generator_inputs, fp32_limit=1e-3, fp16_limit=1e-1),
    "discriminator": Workload(networks.Discriminator, _discriminator_inputs, fp32_limit=1e-3),
    "sentence": Workload(networks.SentenceClassifier, _sentences),
}
