"""The losses of SalGAN's three steps of training. Their weights have the same names in each."""

from torch import nn
from torch.nn import functional

from model_zoo import networks

FROZEN_STACKS = 3


def content_loss(saliency, target):
    """Mean binary cross-entropy after 4x4 average pooling."""
    ours, theirs = (functional.avg_pool2d(each, 4) for each in (saliency, target))
    return -(theirs * ours.log() + (1 - theirs) * (1 - ours).log()).mean()


class ContentLoss(nn.Module):
    def __init__(self):
        super().__init__()
        self.generator = networks.Generator()
        self.generator.encoder[:FROZEN_STACKS].requires_grad_(False)

    def forward(self, image, target):
        return content_loss(self.generator(image), target)


class GeneratorLoss(ContentLoss):
    def __init__(self):
        super().__init__()
        self.discriminator = networks.Discriminator().requires_grad_(False)

    def forward(self, image, target):
        saliency = self.generator(image)
        return (
            content_loss(saliency, target) / 20 - self.discriminator(saliency, image).log().mean()
        )


class DiscriminatorLoss(nn.Module):
    def __init__(self):
        super().__init__()
        self.generator = networks.Generator().requires_grad_(False)
        self.discriminator = networks.Discriminator()

    def forward(self, image, target):
        true = self.discriminator(target, image)
        generated = self.discriminator(self.generator(image), image)
        return -(true.log() + (1 - generated).log()).mean()
