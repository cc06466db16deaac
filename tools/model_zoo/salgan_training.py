"""The losses of SalGAN's three steps of training. Their weights have the same names in each."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from model_zoo import models, networks

FROZEN_STACKS = 3


def content_loss(saliency: Tensor, target: Tensor) -> Tensor:
    """Mean binary cross-entropy after 4x4 average pooling."""
    ours, theirs = (functional.avg_pool2d(each, 4) for each in (saliency, target))
    return -(theirs * ours.log() + (1 - theirs) * (1 - ours).log()).mean()


class ContentLoss(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.generator = networks.Generator()
        self.generator.encoder[:FROZEN_STACKS].requires_grad_(False)

    def forward(self, image: Tensor, target: Tensor) -> Tensor:
        return content_loss(self.generator(image), target)


class GeneratorLoss(ContentLoss):
    def __init__(self) -> None:
        super().__init__()
        self.discriminator = networks.Discriminator().requires_grad_(False)

    def forward(self, image: Tensor, target: Tensor) -> Tensor:
        saliency = self.generator(image)
        believed: Tensor = self.discriminator(saliency, image)
        return content_loss(saliency, target) / 20 - believed.log().mean()


class DiscriminatorLoss(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.generator = networks.Generator().requires_grad_(False)
        self.discriminator = networks.Discriminator()

    def forward(self, image: Tensor, target: Tensor) -> Tensor:
        true: Tensor = self.discriminator(target, image)
        generated: Tensor = self.discriminator(self.generator(image), image)
        return -(true.log() + (1 - generated).log()).mean()


def pictures(batch: int) -> dict[str, Tensor]:
    inputs = models.WORKLOADS["discriminator"].inputs(batch)
    return {"image": inputs["image"], "target": inputs["saliency"]}


def export(network: nn.Module, path: Path) -> str:
    """With an open batch. Returns the flag that names what the network trains."""
    example = pictures(1)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            tuple(example.values()),
            path,
            input_names=list(example),
            dynamic_axes={name: {0: "batch"} for name in example},
            dynamo=False,
            do_constant_folding=False,
        )
    trained = [name for name, each in network.named_parameters() if each.requires_grad]
    return f"--trainable={','.join(trained)}"


def export_adversarial(
    discriminator: DiscriminatorLoss, generator: GeneratorLoss, folder: Path, optimiser: str
) -> tuple[Path, list[str]]:
    """The file and the flags of one library, whose entries are `main` and `generator`."""
    first, second = folder / "main.onnx", folder / "generator.onnx"
    train = f"--train={optimiser}"
    flags = [train, export(discriminator, first)]
    return first, [*flags, f"--entry=generator={second}", train, export(generator, second)]
