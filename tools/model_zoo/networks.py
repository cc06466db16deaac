"""SalGAN, which predicts where people look in an image, and a sentence classifier. Untrained."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from model_zoo.weights import RELU_GAIN, initialise, seeded

HEIGHT, WIDTH = 192, 256
TOKENS, VOCABULARY, EMBEDDING = 64, 18_766, 300


def _stack(inputs: int, width: int, depth: int, random: torch.Generator) -> nn.Sequential:
    """3x3 convolutions that keep the image's size, each followed by ReLU."""
    stack = nn.Sequential()
    for index in range(depth):
        convolution = nn.Conv2d(width if index else inputs, width, 3, padding=1)
        initialise(convolution, random, 1.65, centred=True)
        stack.extend([convolution, nn.ReLU()])
    return stack


class Generator(nn.Module):
    """An RGB image in 0..255, [N, 3, H, W], to saliency in 0..1, [N, 1, H, W]."""

    ENCODER = ((3, 64, 2), (64, 128, 2), (128, 256, 3), (256, 512, 3), (512, 512, 3))
    DECODER = ((512, 512, 3), (512, 512, 3), (512, 256, 3), (256, 128, 2), (128, 64, 2))

    bgr_mean: Tensor

    def __init__(self) -> None:
        super().__init__()
        random = seeded(0)
        self.register_buffer("bgr_mean", torch.tensor([103.939, 116.779, 123.68]).view(3, 1, 1))
        self.encoder = nn.ModuleList(_stack(*sizes, random) for sizes in self.ENCODER)
        self.decoder = nn.ModuleList(_stack(*sizes, random) for sizes in self.DECODER)
        self.head = nn.Conv2d(64, 1, 1)
        first = next(layer for layer in self.modules() if isinstance(layer, nn.Conv2d))
        initialise(first, random, RELU_GAIN / 64)  # Pixels are not of unit size.
        initialise(self.head, random, 1.0, centred=True)

    def forward(self, image: Tensor) -> Tensor:
        x = image.flip(1) - self.bgr_mean
        for index, stack in enumerate(self.encoder):
            x = stack(functional.max_pool2d(x, 2) if index else x)
        for index, stack in enumerate(self.decoder):
            x = stack(functional.interpolate(x, scale_factor=2.0, mode="nearest") if index else x)
        return torch.sigmoid(self.head(x))


class _UnitNormConvolution(nn.Conv2d):
    """A 3x3 convolution whose filters are scaled to unit length each time that they are used."""

    def __init__(self, width: int) -> None:
        super().__init__(width, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        length = (self.weight.square().sum(dim=(1, 2, 3), keepdim=True) + 1e-6).sqrt()
        return functional.conv2d(x, self.weight / length, self.bias, padding=1)


class Discriminator(nn.Module):
    """A saliency map and an RGB image to the probability, [N, 1], that the map is a human one."""

    def __init__(self) -> None:
        super().__init__()
        random = seeded(0)
        self.merge = nn.Conv2d(4, 3, 1)
        self.stack1 = _stack(3, 32, 1, random)
        self.stack2 = _stack(32, 64, 2, random)
        self.normed1 = _UnitNormConvolution(64)
        self.normed2 = _UnitNormConvolution(64)
        self.dense1 = nn.Linear(64 * (HEIGHT // 16) * (WIDTH // 16), 100)
        self.dense2 = nn.Linear(100, 2)
        self.dense3 = nn.Linear(2, 1)
        for layer in (self.normed1, self.normed2):
            initialise(layer, random, 1.0, centred=True)
        initialise(self.dense1, random, 4.0, centred=True)  # Unit-length filters shrink its input.
        initialise(self.dense2, random, 1.5)
        initialise(self.dense3, random, 2.0)
        initialise(self.merge, random, 2.0)
        with torch.no_grad():
            self.merge.weight.abs_()  # Inputs are positive: keep all three ReLU channels alive.
            self.merge.weight[:, 1:] /= 255  # Let the 0..1 map count as much as 0..255 pixels.

    def forward(self, saliency: Tensor, image: Tensor) -> Tensor:
        x = self.merge(torch.cat([saliency, image], dim=1)).relu()
        x = functional.max_pool2d(self.stack1(x), 4)
        x = functional.max_pool2d(self.stack2(x), 2)
        x = functional.max_pool2d(self.normed2(self.normed1(x).relu()).relu(), 2)
        x = self.dense2(self.dense1(x.flatten(1)).tanh()).tanh()
        return torch.sigmoid(self.dense3(x))


class SentenceClassifier(nn.Module):
    """Token ids, [N, 64], to the probabilities of two classes."""

    WINDOWS = (3, 4, 5)
    DROPOUT_KEEP_RATE = 0.5

    def __init__(self) -> None:
        super().__init__()
        random = seeded(0)
        words = torch.empty(VOCABULARY, EMBEDDING).uniform_(-0.25, 0.25, generator=random)
        words[0] = 0.0
        self.words = nn.Parameter(words)
        convolutions = [nn.Conv2d(1, 100, (window, EMBEDDING)) for window in self.WINDOWS]
        self.convolutions = nn.ModuleList(convolutions)
        self.dense = nn.Linear(300, 2)
        for convolution in convolutions:
            initialise(convolution, random, 5.0)
        initialise(self.dense, random, 3.0, centred=True)

    def forward(self, tokens: Tensor) -> Tensor:
        x = functional.embedding(tokens, self.words).unsqueeze(1)
        pooled = [
            functional.max_pool2d(convolution(x).relu(), (TOKENS - window + 1, 1)).flatten(1)
            for window, convolution in zip(self.WINDOWS, self.convolutions, strict=True)
        ]
        return torch.softmax(self.dense(torch.cat(pooled, dim=1) * self.DROPOUT_KEEP_RATE), dim=1)
